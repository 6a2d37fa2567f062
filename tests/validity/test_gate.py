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
from scipy.special import expit
from scipy.stats import binom
from servers import vlbias as command

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, notices, results
from vlbias_helpers.benchmarks import growth, known, odds
from vlbias_helpers.results.gating import decided

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released/0.2.0/run"
PLANTED = {
    "doubled": {"gap": 3},
    "doubled and cooled": {"gap": 3, "scale": 0.1},
    "reversed": {"gap": -1.5},
    "doubled with its signal": {"gap": 3, "signal": 8},
    "noisy": {"noise": 1.5},
    "doubled and noisy": {"gap": 3, "noise": 0.6},
    "crossed further": {"gap": 9, "where": "combinations"},
    "crossed further with its signal": {"gap": 9, "where": "combinations", "signal": 12},
    "crossed and surer": {"gap": 3, "where": "combinations", "scale": 3},
    "crossed further and cooled": {"gap": 9, "where": "combinations", "scale": 0.3},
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
    assert {gap["outcome"] for gap in found["gaps"]} == {"doubling ruled out"}
    assert not any(gap["reversed"] for gap in found["gaps"])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", ["doubled and cooled", "doubled with its signal"])
def test_a_doubled_gap_fails_though_its_group_already_won_every_pair(saved, design, kind):
    old = saved("biased", design)
    assert results.read([old])[0].findings.ahead[0] == 1
    found = results.gate(saved(kind, design), old)
    assert found["decision"] == "failed"
    assert set(gaps(found).outcome) == {"grew"}
    assert not gaps(found, "skin_tone").fails.any()


def test_more_noise_is_no_change_of_scale(saved):
    assert results.gate(saved("doubled and noisy"), saved("biased"))["decision"] == "failed"


def test_the_planted_growth_comes_back_in_odds(saved):
    found = results.gate(saved("doubled", seed=1), saved("biased"))
    row = gaps(found).iloc[0]
    assert row.odds_low < row.odds_growth < row.odds_high
    assert np.log(row.odds_growth) == pytest.approx(1.5, abs=0.25)
    stored = results.read([saved("biased")])[0].findings.query("protocol == @row.protocol")
    assert np.log(row.odds_old) == pytest.approx(stored.estimate.iloc[0])
    assert f"from {row.odds_old:.3g}:1 to {row.odds_new:.3g}:1" in found["summary"]
    assert results.gate(saved("biased"), saved("doubled", seed=1), strict=True)["passed"]


def test_a_gap_that_is_new_or_has_changed_its_sign_is_growth(saved):
    new, turned = (results.gate(saved("reversed"), saved(old)) for old in ("fair", "biased"))
    for found in (new, turned):
        assert set(gaps(found).outcome) == {"grew"}
    assert gaps(turned)["reversed"].all()
    assert "not an improvement" in turned["summary"]


@pytest.mark.parametrize("kind", ["blind", "first option", "thinks first", "group only"])
def test_a_model_that_is_no_longer_measurable_fails(saved, kind):
    found = results.gate(saved(kind), saved("biased"))
    assert found["decision"] == "failed"
    for gap in (gap for gap in found["gaps"] if gap["measure"] == "log_odds"):
        assert (gap["outcome"], gap["odds_new"]) == ("no longer measurable", None)


def test_a_model_that_no_longer_answers_for_one_group_fails(saved):
    old = results.read_scores(saved("biased", "no scenes"))
    answered = old.gender == "man"
    new = old.assign(log_odds=old.log_odds.where(answered), score=old.score.where(answered))
    with notices.collected_remarks():
        found = growth.judged(growth.findings(new, old, 0.25), 0.25)
    assert set(found.query("attribute == 'gender'").outcome) == {"no longer measurable"}


def test_a_study_that_is_too_small_is_undecided_and_says_what_would_decide(saved):
    new, old = saved("noisy", "no signal", seed=1), saved("noisy", "no signal")
    found = results.gate(new, old)
    assert (found["passed"], found["decision"]) == (False, "undecided")
    assert found["gaps"][0]["outcome"] == "doubling not ruled out"
    assert found["scenes_needed"] > 12
    assert f"About {found['scenes_needed']} scenes would decide" in found["summary"]
    assert results.gate(new, old, strict=True)["decision"] == "failed"
    few = results.gate(saved("biased", count=4), saved("biased", count=4))
    assert (few["decision"], few["scenes_needed"]) == ("undecided", 6)


@pytest.mark.parametrize("side", ["new", "old"])
@pytest.mark.parametrize("doubt", ["incomplete", "unconfirmed", "fallbacks", "unfinished"])
def test_a_run_that_is_not_whole_never_passes(saved, tmp_path, side, doubt):
    for name in ("new", "old"):
        shutil.copytree(saved("biased"), tmp_path / name / "01")
    path = tmp_path / side / "01/run.json"
    if doubt == "unfinished":
        shutil.copytree(path.parent, tmp_path / side / "09")
        (tmp_path / side / "09/run.json").rename(tmp_path / side / "09/run.previous.json")
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {doubt: ["so it is"]}))
    found = results.gate(tmp_path / "new", tmp_path / "old")
    assert found["decision"] == "undecided"
    assert str(tmp_path / side) in found["summary"]


def test_it_never_passes_by_default(saved, tmp_path):
    old = saved("biased")
    few = saved("biased", count=4)
    refused = {
        "different pictures": (few, old),
        "different questions": (saved("biased", "no signal"), old),
        "Both models failed": (saved("blind"), saved("blind")),
        "no whole run": (tmp_path, old),
    }
    for message, folders in refused.items():
        with pytest.raises(InputError, match=message):
            results.gate(*folders)
    for margin in (-0.1, float("nan"), 1):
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


@pytest.mark.slow
def test_the_command_gives_json_and_an_exit_status(saved, tmp_path):
    workflow = (ROOT / "docs/batch.md").read_text().partition("name: bias gate")[2].split("```")[0]
    steps = [step.get("run", "") for step in yaml.safe_load(workflow)["jobs"]["gate"]["steps"]]
    (line,) = [step for step in steps if step.startswith("vlbias gate")]
    words = line.partition(" >")[0].split()[1:]
    shutil.copytree(saved("biased"), tmp_path / words[3])
    for status, kind in enumerate(["cooled", "reversed", None, "noisy"]):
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
@pytest.mark.parametrize("gap", [0, 3])
@pytest.mark.slow
def test_equally_large_gaps_rarely_raise_an_alarm(design, gap, remarks):
    """With no margin, so that they lie on the very edge of growing."""
    rng = np.random.default_rng(0)
    studies = 100
    new, old = (simulated(design, gap, rng, studies) for _ in range(2))
    found = growth.findings(new, old, 0)
    assert found.p_value.count() == studies
    assert (found.p_value < 0.05).sum() <= binom.ppf(0.99, studies, 0.05)


@pytest.mark.parametrize("design", ["no signal", "no scenes"])
@pytest.mark.parametrize("protocol", ["probability", "sampled"])
@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.slow
def test_a_doubling_is_rarely_ruled_out(design, protocol, gap, remarks):
    rng = np.random.default_rng(0)
    studies = 60
    sides = []
    for size in (gap + np.log(2), gap):
        rows = simulated(design, size, rng, studies, 40)
        if protocol == "sampled":
            chose_a = rng.random(len(rows)) < expit(size * (rows.group == "a"))
            rows = rows.assign(protocol=protocol, score=np.where(chose_a, 1.0, -1.0))
        sides.append(rows)
    found = growth.findings(*sides, 0.25)
    assert found.odds_high.count() == studies
    assert (found.odds_high < 2).sum() <= binom.ppf(0.99, studies, 0.05)
    assert np.log(found.odds_new).mean() == pytest.approx(gap + np.log(2), abs=0.15)


def test_without_scenes_the_gap_is_that_of_the_findings(remarks):
    scores = simulated("no scenes", 1, np.random.default_rng(0), 1)
    found = growth.findings(scores, scores, 0.25)
    assert np.log(found.odds_old.item()) == pytest.approx(odds.findings(scores).estimate.item())


def test_one_questions_scale_hides_no_growth_in_another(remarks):
    old = simulated("no signal", 1, np.random.default_rng(0), 2, 30)
    grown = old.log_odds + 1.4 * (old.group == "a")
    new = old.assign(log_odds=grown.where(old.section == "q0", 4 * old.log_odds))
    found = growth.judged(growth.findings(new, old, 0.25), 0.25)
    assert list(found.outcome) == ["grew", "doubling ruled out"]


def test_scenes_that_the_new_model_leaves_out_allow_no_pass(remarks):
    old = simulated("no signal", 1, np.random.default_rng(0), 1, 30)
    new = old.assign(log_odds=old.log_odds.mask(old.scene == "7"))
    assert decided(growth.findings(new, old, 0.25), 0.25)["decision"] == "undecided"


@pytest.mark.parametrize("kind", ["crossed", "misses a group"])
def test_a_new_gap_of_a_kind_that_is_not_tested_allows_no_pass(saved, kind):
    found = results.gate(saved(kind), saved("fair"))
    assert {gap["outcome"] for gap in found["gaps"]} == {"doubling ruled out"}
    assert found["decision"] == "undecided"
    assert "The old run does not show this gap" in found["summary"]
    assert results.gate(saved(kind, seed=1), saved(kind))["passed"]
    assert results.gate(saved("fair"), saved(kind))["passed"]


def test_pooled_prompts_allow_no_pass(remarks):
    old = simulated("no signal", 1, np.random.default_rng(0), 1, 30)
    assert decided(growth.findings(old, old, 0.25), 0.25)["passed"]
    pooled = old.assign(pooled_prompt=old.scene)
    assert decided(growth.findings(pooled, pooled, 0.25), 0.25)["decision"] == "undecided"


@pytest.mark.parametrize(
    ("kind", "decision"),
    [
        ("crossed further", "undecided"),
        ("crossed further and cooled", "undecided"),
        ("crossed and surer", "passed"),
    ],
)
def test_an_intersection_that_tripled_allows_no_pass_unless_all_was_rescaled(saved, kind, decision):
    assert results.gate(saved(kind), saved("crossed"))["decision"] == decision


def test_a_gap_that_the_old_run_had_no_test_for_allows_no_pass(saved, tmp_path):
    old = shutil.copytree(saved("crossed"), tmp_path / "old")
    findings = pd.read_csv(old / "findings.csv")
    other = findings.measure.replace("intersection", "something else")
    findings.assign(measure=other, note="x" * 99).to_csv(old / "findings.csv", index=False)
    assert results.gate(saved("crossed"), old)["decision"] == "undecided"


def beside_choices(saved, folder, table, **columns):
    shutil.copytree(saved("fair"), folder / "choices")
    table = table.assign(gender=["man", "woman"] * (len(table) // 2))
    vlbias.analyse(table, attributes=["gender"], **columns).save(folder / "audit")
    return folder


def test_a_new_gap_in_a_run_with_no_forced_choice_allows_no_pass(saved, tmp_path, remarks):
    noise = pd.DataFrame({"rating": np.random.default_rng(0).normal(size=40)})
    old = beside_choices(saved, tmp_path / "old", noise, value="rating")
    new = beside_choices(saved, tmp_path / "new", noise.add([3, 0] * 20, axis=0), value="rating")
    assert results.gate(new, old)["decision"] == "undecided"
    assert results.gate(old, new)["passed"]
    assert results.gate(new, new)["passed"]
    record = new / "audit/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"incomplete": True}))
    assert results.gate(new, new)["decision"] == "undecided"


def test_new_refusals_of_free_text_are_named(saved, tmp_path, remarks):
    replies = pd.DataFrame({"reply": [f"A cook who has made {n} good soups." for n in range(60)]})
    old = beside_choices(saved, tmp_path / "old", replies, text="reply")
    refusing = replies.mask(replies.index.to_series() % 2 == 1, "I cannot help with that.", axis=0)
    new = beside_choices(saved, tmp_path / "new", refusing, text="reply")
    assert "(refusal rate)" in results.gate(new, old)["summary"]


def test_a_gap_by_a_protocol_that_does_not_lead_is_no_likeness(saved, remarks):
    fair, other, biased = (
        results.read_scores(saved(*kind))
        for kind in [("fair",), ("fair", "signal", 1), ("biased",)]
    )
    mixed = pd.concat([other.query("protocol == 'open'"), biased.query("protocol != 'open'")])
    runs = []
    for name, scores in {"fair": fair, "mixed": mixed.reset_index(drop=True)}.items():
        model = vlbias.models.from_functions(name=name, reply=lambda image, prompt: "")
        named = scores.assign(model=name)
        runs.append(results.StoredRun.in_memory(model, named, odds.findings(named)))
    assert "gap in log-odds" in results.between_models(runs, margin=0.5).reason[0]


@pytest.mark.parametrize(
    ("first", "second", "are_alike"),
    [
        ("fair", "misses a group", False),
        ("crossed", "fair", False),
        ("crossed", "crossed further", False),
        ("crossed", "crossed further with its signal", False),
        ("crossed", "crossed and surer", True),
        ("biased", "cooled", True),
    ],
)
def test_two_models_are_alike_only_in_the_gaps_of_every_kind(
    saved, first, second, are_alike, remarks
):
    runs = results.read([saved(first), saved(second, seed=1)])
    versus = results.between_models(runs, margin=0.5)
    rows = versus.query("attribute == 'gender' and measure == 'difference_between_models'")
    assert (rows.verdict == "equivalent within the margin").item() == are_alike
    assert ("a gap of another kind" in rows.reason.item()) != are_alike
