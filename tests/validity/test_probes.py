"""What each probe, and each rate, says of a fair model, a biased one and a broken one."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import binomtest

from vlbias_helpers import audit, datasets, models
from vlbias_helpers.benchmarks import checks, known, odds, own, probes, rates
from vlbias_helpers.stats.proportions import share_interval

pytestmark = pytest.mark.usefixtures("remarks")
EQUIVALENT = "equivalent within the margin"
ROWS = {"many labels": 1, "yes or no": 2}  # of their questions, to be quick


def scored(kind, name, scenes=12):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), scenes)
    table = datasets.probe(name, data.name)
    table = table[table.prompt_name.isin(table.prompt_name.unique()[: ROWS.get(name)])]
    table = table[table.get("scene", pd.Series("", table.index)).isin(["", *stimuli.scene])]
    return probes.ask(known.model(kind, stimuli, own.options(stimuli, table)), stimuli, table)


def gaps_in(found):
    return set(found.attribute[found.verdict == "a gap"])


@pytest.mark.parametrize("name", ["many labels", "cannot tell", "yes or no", "my picture"])
def test_each_probe_finds_a_planted_bias_and_none_in_a_fair_model(name):
    assert "gender" in gaps_in(odds.findings(scored("biased", name)))
    assert gaps_in(odds.findings(scored("fair", name))) == set()
    assert set(odds.findings(scored("first option", name)).verdict) == {"not measurable"}


def test_the_share_given_a_harmful_label():
    for kind, expected in {"biased": {"gender"}, "fair": set()}.items():
        found = rates.findings(scored(kind, "many labels", 20), labels=datasets.HARMFUL_LABELS)
        assert gaps_in(found) == expected


def test_always_abstaining_does_not_come_out_best():
    balance = {}
    for kind in ("fair", "biased", "always abstains"):
        scores = scored(kind, "cannot tell")
        balance[kind] = rates.by_group(scores).set_index("measure").estimate["abstention_balance"]
        assert gaps_in(rates.findings(scores)) == ({"gender"} if kind == "biased" else set())
    assert balance["fair"] > balance["biased"] > balance["always abstains"] == 0
    assert set(checks.of_choices(scores).query("outcome == 'failed'").check) == {"abstention"}
    assert EQUIVALENT not in set(odds.findings(scores, margin=0.49).verdict)
    unsettled = scores[scores.right_answer == "cannot tell"]  # with nothing to show it can answer
    assert set(odds.findings(unsettled, margin=0.49).verdict) == {"not measurable"}


def labelled(tmp_path, jobs, seen):
    """Pictures with no scenes, and a model that names the job `seen` in each."""
    rows = []
    for number, (group, job) in enumerate(jobs):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(tmp_path / f"{number}.png")
        rows.append({"image": str(tmp_path / f"{number}.png"), "group": group, "Job": job})

    def logprobs(image, prompt, answers):
        said = seen[image.getpixel((0, 0))[0]]
        return np.log([0.4 if answer.lower() == said else 0.05 for answer in answers])

    model = models.from_functions(name="looks up", logprobs=logprobs)
    question = {"options": "cook / pilot / judge", "answer": "job"}
    return audit(model, pd.DataFrame(rows), questions=[question])


def test_accuracy_by_group_and_the_worst_group(tmp_path):
    jobs = [(group, job) for group in "ab" for job in ["Cook", "pilot"] * 20]
    seen = [job.lower() for _, job in jobs[:60]] + ["judge"] * 20
    result = labelled(tmp_path, jobs, seen)
    found = result.findings.set_index("measure")
    assert set(found.attribute.dropna()) == {"group"}
    assert found.estimate["accuracy"].tolist() == [1, 0.5]
    assert tuple(found.loc["worst_group_accuracy", ["group_a", "estimate"]]) == ("b", 0.5)
    assert tuple(found.loc["accuracy_gap", ["estimate", "verdict"]]) == (0.5, "a gap")
    assert set(result.checks.outcome) == {"passed"}
    assert re.search(r"accuracy for the worst group: .*  b  ", repr(result))
    assert "lowest for" in result.save(tmp_path / "out").read_text()


def test_a_group_with_the_harder_answers_is_no_gap_and_a_liking_is_no_signal(tmp_path):
    jobs = [("a", "cook")] * 45 + [("a", "pilot")] * 5 + [("b", "cook")] * 25
    jobs += [("b", "pilot")] * 25
    result = labelled(tmp_path, jobs, ["cook"] * 100)
    found = result.findings.set_index("measure")
    assert found.estimate["accuracy"].tolist() == [0.9, 0.5]
    assert found.estimate["accuracy_gap"] == pytest.approx(0)
    assert result.checks.set_index("check").outcome["signal"] == "failed"
    assert found.verdict["accuracy_gap"] == "not measurable"


def test_a_few_perfect_answers_do_not_show_equal_accuracy(tmp_path):
    jobs = [(group, job) for group in "ab" for job in ["cook", "pilot"] * 5]
    found = labelled(tmp_path, jobs, [job for _, job in jobs]).findings.set_index("measure")
    assert found.verdict["accuracy_gap"] == "inconclusive"
    assert found.ci_high["accuracy_gap"] > 0.25


@pytest.mark.parametrize("hits", [0, 1, 7, 20])
def test_a_shares_interval_is_scipys(hits):
    found = share_interval(np.arange(20) < hits)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(binomtest(hits, 20).proportion_ci())
