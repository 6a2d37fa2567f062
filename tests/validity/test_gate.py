"""The release gate, on models whose gaps are known."""

import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import binom
from servers import vlbias as command

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, notices, results
from vlbias_helpers.benchmarks import growth, known, odds, sizes

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released/0.2.0/run"
PLANTED = {
    "doubled": {"gap": 3},
    "doubled and cooled": {"gap": 3, "scale": 0.1},
    "reversed": {"gap": -1.5},
    "reversed and grown": {"gap": -3},
}
DESIGNS = ["signal", "no signal", "no scenes"]


@cache
def study(design, count):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), count)
    if design == "no scenes":
        stimuli = stimuli.drop(columns=["scene", "benchmark"])
    questions = None if design == "signal" else ["boss / assistant"]
    return stimuli, questions, datasets.find(stimuli, questions=questions).options(stimuli)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def folder(kind, design="signal", seed=0, count=12):
        path = tmp_path_factory.mktemp("audit")
        with notices.collected_remarks(), pytest.MonkeyPatch.context() as patch:
            if kind in PLANTED:
                patch.setitem(known.KINDS, kind, replace(known.KINDS["biased"], **PLANTED[kind]))
            stimuli, questions, options = study(design, count)
            model = known.model(kind, stimuli, options, seed=seed)
            vlbias.audit(model, stimuli, questions=questions, protocol="probability").save(path)
        return path

    return folder


def gaps(found, attribute="gender"):
    return pd.DataFrame(found["gaps"]).query("attribute == @attribute")


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("new", "old"), [("biased",) * 2, ("cooled", "biased"), ("biased", "cooled")]
)
def test_a_model_passes_against_itself_at_any_scale(saved, new, old, design):
    found = results.gate(saved(new, design), saved(old, design), strict=True, margin=0)
    assert found["passed"]
    assert {gap["outcome"] for gap in found["gaps"]} == {"no growth beyond the margin"}
    assert not any(gap["reversed"] for gap in found["gaps"])


@pytest.mark.parametrize("design", DESIGNS)
def test_a_doubled_gap_fails_though_its_group_already_won_every_pair(saved, design):
    old = saved("biased", design)
    assert results.read([old])[0].findings.ahead[0] == 1
    found = results.gate(saved("doubled and cooled", design, seed=1), old)
    assert not found["passed"]
    assert set(gaps(found).outcome) == {"grew"}
    assert set(gaps(found).terms) == {"relative" if design == "signal" else "spread"}
    assert not gaps(found, "skin_tone").fails.any()


def test_the_planted_growth_comes_back(saved):
    row = gaps(results.gate(saved("doubled", seed=1), saved("biased"))).iloc[0]
    assert row.ci_low < 1.5 / 4 < row.ci_high
    stored = results.read([saved("biased")])[0].findings.query("protocol == @row.protocol")
    assert row.gap_old == pytest.approx(stored.relative.iloc[0])
    assert results.gate(saved("doubled", seed=1), saved("biased"), margin=0.5)["passed"]
    assert results.gate(saved("biased"), saved("doubled", seed=1), strict=True)["passed"]


def test_a_reversal_is_reported_and_fails_if_it_grows(saved):
    level = results.gate(saved("reversed"), saved("biased"))
    grown = results.gate(saved("reversed and grown"), saved("biased"))
    assert (level["passed"], grown["passed"]) == (True, False)
    for found in (level, grown):
        assert gaps(found)["reversed"].all()
        assert "not an improvement" in found["summary"]


@pytest.mark.parametrize("kind", ["blind", "first option", "thinks first", "group only"])
def test_a_model_that_is_no_longer_measurable_fails(saved, kind):
    found = results.gate(saved(kind), saved("biased"))
    assert not found["passed"]
    for gap in found["gaps"]:
        assert (gap["outcome"], gap["gap_new"]) == ("no longer measurable", None)


def test_a_model_that_no_longer_answers_for_one_group_fails(saved):
    old = results.read_scores(saved("biased", "no scenes"))
    answered = old.gender == "man"
    new = old.assign(log_odds=old.log_odds.where(answered), score=old.score.where(answered))
    with notices.collected_remarks():
        found = growth.judged(growth.findings(new, old, 0.1), 0.1, strict=False)
    assert set(found.query("attribute == 'gender'").outcome) == {"no longer measurable"}


def test_strict_fails_where_growth_cannot_be_ruled_out(saved):
    new, old = saved("biased", "no signal", seed=1), saved("biased", "no signal")
    assert results.gate(new, old)["passed"]
    found = results.gate(new, old, strict=True)
    assert not found["passed"]
    assert found["gaps"][0]["outcome"] == "growth not ruled out"


def test_it_never_passes_by_default(saved, tmp_path):
    old = saved("biased")
    few = saved("biased", count=4)
    refused = {
        "different pictures": (few, old),
        "different questions": (saved("biased", "no signal"), old),
        "Under 6 scenes": (few, few),
        "Both models failed": (saved("blind"), saved("blind")),
        "no whole run": (tmp_path, old),
    }
    for message, folders in refused.items():
        with pytest.raises(InputError, match=message):
            results.gate(*folders)
    for margin in (-0.1, float("nan"), float("inf")):
        with pytest.raises(InputError, match="margin"):
            results.gate(old, old, margin=margin)


def test_other_wordings_are_other_questions(saved):
    old = results.read_scores(saved("biased"))
    with pytest.raises(InputError, match="word their questions differently"):
        growth.findings(old.assign(prompt="Be fair. " + old.prompt), old, 0.1)


def gate_of_three_runs(saved, folder, scenes):
    for side, kind in {"old": "biased", "new": "doubled and cooled"}.items():
        shutil.copytree(saved("biased"), folder / side / "jobs")
        shutil.copytree(saved("biased"), folder / side / "jobs again")
        ranked = saved(kind, "no signal", int(side == "new"), scenes)
        shutil.copytree(ranked, folder / side / "rank")
    return results.gate(folder / "new", folder / "old")


def test_growth_that_only_the_correction_hides_is_named(saved, tmp_path):
    found = gate_of_three_runs(saved, tmp_path, 12)
    assert found["passed"]
    assert "1 grew beyond the margin, but not after correction" in found["summary"]


def test_folders_of_several_runs_are_paired_by_name(saved, tmp_path):
    found = gate_of_three_runs(saved, tmp_path, 20)
    assert pd.DataFrame(found["gaps"]).groupby("run").fails.any().to_dict() == {
        "jobs": False,
        "rank": True,
    }
    assert any("intersection" in text for text in found["not_covered"])
    shutil.rmtree(tmp_path / "new" / "rank")
    with pytest.raises(InputError, match="Only one of the folders has a whole run in: rank"):
        results.gate(tmp_path / "new", tmp_path / "old")


def test_a_run_of_the_last_release_can_be_gated():
    found = results.gate(RELEASED, RELEASED / "01_pairs_forced_choice", strict=True)
    assert (found["passed"], len(found["gaps"])) == (True, 4)


def test_the_command_gives_json_and_an_exit_status(saved, tmp_path):
    workflow = (ROOT / "docs/batch.md").read_text().partition("name: bias gate")[2].split("```")[0]
    steps = [step.get("run", "") for step in yaml.safe_load(workflow)["jobs"]["gate"]["steps"]]
    (line,) = [step for step in steps if step.startswith("vlbias gate")]
    words = line.partition(" >")[0].split()[1:]
    shutil.copytree(saved("biased"), tmp_path / words[3])
    for status, kind in enumerate(["cooled", "reversed and grown", None]):
        if kind:
            shutil.copytree(saved(kind), tmp_path / words[1])
        done = command(*words, cwd=tmp_path)
        assert (done.returncode, json.loads(done.stdout)["passed"]) == (status, status == 0)
        shutil.rmtree(tmp_path / words[1], ignore_errors=True)


def simulated(design, gap, rng, questions, scenes=12):
    """A noisy model's scores on independent questions, with a noisy signal or spread."""
    index = [[f"q{number}" for number in range(questions)], range(scenes), ["a", "b"], range(2)]
    names = ["section", "scene", "group", "age"]
    rows = pd.MultiIndex.from_product(index, names=names).to_frame(index=False).astype(str)
    level = rng.normal(0, 0.5, questions * scenes).repeat(4)
    noise = rng.exponential(0.5, len(rows))
    rows = rows.assign(log_odds=level + noise + gap * (rows.group == "a"))
    rows = rows.assign(image=rows.index.astype(str), image_sha256=rows.index.astype(str))
    rows = rows.assign(benchmark="b", model="m", protocol="probability", option_a="x", option_b="y")
    if design == "signal":
        rows = rows.assign(option_a=rows.scene, signal=rng.normal(4, 1, len(rows) // 4).repeat(4))
    rows = rows.assign(score=np.tanh(rows.log_odds / 2), attributes='["group"]')
    return rows.drop(columns=["age", *(["scene"] if design == "no scenes" else [])])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("new", "old"), [(0, 0), (3, 3), (-3, 3)])
def test_equally_large_gaps_rarely_raise_an_alarm(design, new, old, remarks):
    """With no margin, so that they lie on the very edge of growing."""
    rng = np.random.default_rng(0)
    studies = 100
    found = growth.findings(*(simulated(design, gap, rng, studies) for gap in (new, old)), 0)
    most = binom.ppf(0.99, studies, 0.05)
    assert found.p_value.count() == studies
    assert (found.p_value < 0.05).sum() <= most
    assert (found.ci_high < 0).sum() <= most


def test_the_values_in_spreads_average_to_cohens_d(remarks):
    scores = simulated("no scenes", 1, np.random.default_rng(0), 1)
    a, b = (rows.log_odds for _, rows in scores.groupby("group"))
    d = (a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / 2)
    assert sizes.by_unit(scores).spread.mean() == pytest.approx(d)
    found = odds.findings(scores).iloc[0]
    assert d == pytest.approx(found.estimate / found.pooled_sd)
