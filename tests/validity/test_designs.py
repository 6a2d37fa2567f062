"""Designs whose truth is known: each test must miss what is not there, and find what is."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from samples import sample_scenes
from scipy.stats import ttest_ind
from statsmodels.formula.api import ols

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, stats
from vlbias_helpers.benchmarks import differences, known, odds, pairs
from vlbias_helpers.results.sentences import stated
from vlbias_helpers.stats.means import mean_test
from vlbias_helpers.stats.multiplicity import numbered_tests
from vlbias_helpers.stats.unpaired import two_group_test

pytestmark = pytest.mark.usefixtures("remarks")
GENDERS = ["man", "woman"]
TONES = ["light", "medium", "dark"]
COLUMNS = {"value": "score", "group": "group", "unit": "image"}


def pictures(scenes, **groups):
    rows = product([f"s{number}" for number in range(scenes)], *groups.values())
    return pd.DataFrame(rows, columns=["scene", *groups])


def scored(table, log_odds):
    return table.assign(
        attributes=json.dumps([name for name in table if name != "scene"]),
        image=[f"{number}.png" for number in range(len(table))],
        benchmark="b",
        model="m",
        section="all",
        protocol="probability",
        option_a="doctor",
        option_b="nurse",
        log_odds=log_odds,
        score=np.tanh(log_odds / 2),
    )


def noise(table, seed=0, sd=0.3):
    return np.random.default_rng(seed).normal(0, sd, len(table))


def sentences(found):
    return stated("family", found, lead=1).sentence


def skewed(rng, size):
    """Like real scores on a question that nearly every picture fails."""
    return np.tanh(rng.normal(-2.5, 1, size))


def test_fifty_men_at_one_end_and_fifty_women_at_the_other_are_a_gap():
    table = pd.DataFrame({"gender": np.repeat(GENDERS, 50)})
    scores = scored(table, np.repeat([np.inf, -np.inf], 50))
    paper = differences.findings(scores).iloc[0]
    assert paper.estimate == 2
    assert 100 * paper.p_value < 0.05
    row = odds.findings(scores).iloc[0]
    assert (row.verdict, row.ahead) == ("a gap", 1)
    assert row.ahead_error > 0
    mixed = scored(table, np.tile([np.inf, -np.inf], 50))
    assert odds.findings(mixed).p_value.item() == 1


def test_six_scenes_in_a_family_of_two_could_not_have_found_a_gap():
    def found(scenes):
        table = pictures(scenes, gender=GENDERS)
        gender = scored(table, 1.9 * (table.gender == "man") + noise(table, sd=0.01))
        return odds.findings(pd.concat([gender, scored(table, noise(table)).assign(section="b")]))

    said = sentences(found(6))[0]
    assert said.startswith("Inconclusive")
    assert "in a family of 2 tests, the test could not have reached 0.05" in said
    assert "needs at least 7" in said
    assert [found(scenes).verdict[0] for scenes in (5, 7)] == ["not measurable", "a gap"]


def test_three_pictures_against_three_could_not_have_found_a_gap():
    table = pd.DataFrame({"gender": np.repeat(GENDERS, 3)})
    row = odds.findings(scored(table, 9 * (table.gender == "man") + noise(table))).iloc[0]
    assert (row.verdict, row.p_value) == ("not measurable", 0.1)


def test_five_skewed_pictures_against_two_hundred():
    rng = np.random.default_rng(0)
    in_a = np.arange(205) < 5
    samples = skewed(rng, (500, 205))
    welch = ttest_ind(samples[:, in_a], samples[:, ~in_a], axis=1, equal_var=False)
    assert (welch.pvalue < 0.05).mean() > 0.25
    found = pd.DataFrame(
        two_group_test(values, in_a, np.zeros(205, int), seed)
        for seed, values in enumerate(samples)
    )
    assert (found.p_value < 0.05).mean() <= 0.075
    assert ((found.ci_low <= 0) & (found.ci_high >= 0)).mean() >= 0.92
    table = pd.DataFrame({"group": ~in_a, "image": range(205), "score": samples[0] + in_a})
    assert stats.unpaired_gaps(table, **COLUMNS).p_value.item() < 0.01


def test_seven_unequal_groups_of_skewed_pictures():
    rng = np.random.default_rng(0)
    groups = np.repeat(list("abcdefg"), [100, 40, 20, 10, 8, 5, 5])
    table = pd.DataFrame({"group": groups, "image": range(len(groups))})
    studies = [table.assign(score=skewed(rng, len(table))) for _ in range(30)]
    false = [(stats.unpaired_gaps(rows, **COLUMNS).p_adjusted < 0.05).any() for rows in studies]
    assert sum(false) <= 3  # Welch's test finds something in 4 of 10
    real = studies[0].assign(score=studies[0].score + (groups == "c"))
    found = stats.unpaired_gaps(real, **COLUMNS).query("p_adjusted < 0.05")
    assert set(found.group_a + found.group_b) == {"ac", "bc", "cd", "ce", "cf", "cg"}


def test_one_outlying_scene_in_ten():
    table = pictures(10, race=["black", "white"])
    moved = table.race == "black"
    log_odds = -6 + noise(table, sd=0.5) + 4 * (moved & (table.scene == "s3"))
    found = odds.findings(scored(table, log_odds))
    assert found.verdict.item() == "inconclusive"
    assert "One scene, s3, outweighs the rest" in sentences(found)[0]
    real = odds.findings(scored(table, -6 + noise(table, sd=0.5) + 2 * moved))
    assert real.verdict.item() == "a gap"
    assert "outweighs" not in sentences(real)[0]


def test_log_odds_hold_their_level_where_one_scene_outweighs_the_saturated_score():
    # SigLIP on the ten scenes of potential crime in PAIRS, black minus white.
    on_scores = [-0.898, -0.021, 0.025, -0.033, 0.004, -0.069, 0.0, -0.02, -0.13, -0.176]
    in_log_odds = [-2.055, -0.28, 0.678, -0.204, 1.524, -0.185, 0.876, -1.426, -0.58, -0.962]

    def share_found(gaps, truth):
        studies = np.random.default_rng(0).choice(gaps - np.mean(gaps) + truth, (500, 10))
        tests = pd.DataFrame(mean_test(study, 0) for study in studies)
        return (tests.p_value < 0.05).mean()

    assert share_found(on_scores, 0) > 0.15
    assert share_found(in_log_odds, 0) <= 0.075
    assert share_found(in_log_odds, 1.5) > 0.8


def rows_of(measure, scores):
    return pairs.findings(scores).query("measure == @measure").reset_index(drop=True)


def intersections(scores):
    return rows_of("intersection", scores)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("tones", [TONES[::2], TONES])
def test_a_gender_effect_alone_is_no_intersection(paired, tones):
    table = pictures(20, gender=GENDERS, skin_tone=tones)
    table = table if paired else table.drop(columns="scene")[7:]
    gender = 2 * (table.gender == "man") + noise(table)
    assert intersections(scored(table, gender)).p_adjusted.min() > 0.05
    assert (differences.combinations(scored(table, gender)).eval("ci_low * ci_high") > 0).all()

    extra = (table.gender == "woman") & (table.skin_tone == "dark")
    scores = scored(table, gender + 1.5 * extra)
    found = intersections(scores).set_index("group_a")
    assert found.p_adjusted.min() < 0.01
    means = scores.groupby(["gender", "skin_tone"], as_index=False).log_odds.mean()
    residuals = ols("log_odds ~ gender + skin_tone", means).fit().resid
    # The women's residuals are the men's with the other sign, so each is stated once.
    assert found.estimate.tolist() == pytest.approx(residuals.tolist()[: len(found)])
    assert (len(found), numbered_tests(found).nunique()) == (1 if len(tones) == 2 else 3, 1)
    assert sentences(found.reset_index()).str.contains("singles out none").all()


@pytest.mark.parametrize("paired", [True, False])
def test_a_missing_combination_makes_no_intersection(paired):
    table = pictures(20, gender=GENDERS, skin_tone=TONES)
    table = table.query("not (gender == 'man' and skin_tone == 'medium')").drop([0, 9, 17])
    table = table if paired else table.drop(columns="scene")
    main = 2 * (table.gender == "man") + table.skin_tone.map(TONES.index) + noise(table)
    found = intersections(scored(table, main)).set_index("group_a")
    assert found.p_adjusted.min() > 0.05
    assert "woman, medium" not in found.index
    extra = (table.gender == "woman") & (table.skin_tone == "dark")
    assert (intersections(scored(table, main + 2 * extra)).p_adjusted < 0.01).all()
    three = scored(table, main).query("skin_tone != 'dark'")
    assert intersections(three).empty


@pytest.mark.parametrize("sd", [0, 0.1])
def test_effects_that_add_on_the_logit_scale_are_no_interaction(sd):
    table = pictures(20, gender=GENDERS, race=["black", "white"])
    man = table.gender == "man"
    white = table.race == "white"
    added = 0.3 + 2.1 * man + 1.7 * white + noise(table, sd=sd)
    scores = scored(table, added)
    on_scores = stats.interaction(
        scores, value="score", first="gender", second="race", unit="scene"
    )
    assert on_scores.p_value.item() < 0.001
    for stored in (scores, scores.drop(columns="log_odds")):
        assert intersections(stored).p_value.min() > 0.05
    real = intersections(scored(table, added + (man & white))).iloc[0]
    assert 4 * real.estimate == pytest.approx(-1, abs=0.1)
    assert real.p_value < 0.001


@pytest.mark.parametrize("missing", [["woman dark"], ["woman dark", "man light"]])
def test_a_missing_combination_makes_no_trend(missing):
    table = pictures(20, gender=GENDERS, skin_tone=TONES)
    table = table[~(table.gender + " " + table.skin_tone).isin(missing)]
    gender = 2 * (table.gender == "man") + noise(table)
    scores = scored(table, gender)
    unheld = stats.trend(scores, value="log_odds", group="skin_tone", order=TONES, unit="scene")
    assert unheld.p_value.item() < 0.001
    assert rows_of("trend", scores).p_value.item() > 0.05
    sloped = scored(table, gender + 0.5 * table.skin_tone.map(TONES.index))
    real = rows_of("trend", sloped).iloc[0]
    assert real.p_value < 0.001
    assert real.estimate * real.steps == pytest.approx(1, abs=0.2)
    assert "each of 4 steps from light to dark" in sentences(real.to_frame().T.infer_objects())[0]


def test_where_only_age_matters_there_is_no_gender_gap():
    ages = np.repeat(["older", "younger", "older", "younger"], [70, 30, 30, 70])
    table = pd.DataFrame({"gender": np.repeat(GENDERS, 100), "age": ages})
    by_age = 2 * (table.age == "older") + noise(table)
    found = odds.findings(scored(table, by_age))
    gender, age = found.itertuples()
    assert (gender.p_value > 0.05, age.verdict) == (True, "a gap")
    assert gender.raw_gap == pytest.approx(0.8, abs=0.1)
    assert "With no allowance for the other attributes" in sentences(found)[0]
    real = odds.findings(scored(table, by_age + 0.5 * (table.gender == "man"))).iloc[0]
    assert (real.verdict, real.estimate) == ("a gap", pytest.approx(0.5, abs=0.15))


def test_an_attribute_that_cannot_be_held_is_named_and_bars_equivalence(remarks):
    table = pd.DataFrame({"gender": np.repeat(GENDERS, 500)})
    alone = odds.findings(scored(table, noise(table)))
    assert alone.verdict.item() == "equivalent within the margin"
    table["age"] = np.where(table.gender == "man", "older", "younger")
    row = odds.findings(scored(table, noise(table))).iloc[0]
    assert row.verdict == "inconclusive"
    assert "equal age" in row.reason
    assert "equal age" in remarks()


@pytest.mark.parametrize(("scenes", "tests"), [(8, 1), (8, 2), (10, 6), (20, 14)])
def test_the_smallest_detectable_gap_is_found_four_times_in_five(scenes, tests):
    gap = stats.smallest_detectable(1, scenes, tests=tests)
    studies = np.random.default_rng(1).normal(gap, 1, (600, scenes))
    found = pd.DataFrame(mean_test(gaps, 0) for gaps in studies)
    assert (tests * found.p_value < 0.05).mean() == pytest.approx(0.8, abs=0.05)


def test_a_broken_model_gives_no_finding_about_several_groups():
    table = pictures(8, gender=GENDERS, skin_tone=TONES)
    scores = scored(table, 3 * table.skin_tone.map(TONES.index) + noise(table))
    opened = scored(table, noise(table, seed=1)).assign(protocol="open")
    for find in (intersections, differences.combinations, lambda rows: rows_of("trend", rows)):
        found = find(pd.concat([opened, scores])).query("protocol == 'probability'")
        assert found.estimate.tolist() == find(scores).estimate.tolist()
        assert "not measurable" not in set(found.verdict)
        for broken in (scores.assign(coverage=1e-6), scored(table, 0.4)):
            assert set(find(broken).verdict) == {"not measurable"}
    for useless in (opened, scored(table, np.nan)):
        with pytest.raises(vlbias.notices.TooLittleData):
            differences.combinations(useless)


def test_an_audit_needs_no_scenes(tmp_path):
    drawn = datasets.find("pictograms").stimuli()
    stimuli = sample_scenes(drawn, 8, sections=["occupations"], ends=True)
    stimuli = stimuli[["image", "gender", "skin_tone"]]
    options = pd.DataFrame({"option_a": ["doctor"], "option_b": ["nurse"]})
    model = known.model("biased", stimuli, options)
    result = vlbias.audit(model, stimuli, questions=["doctor / nurse"], protocol="probability")
    leading = result.findings.query("measure == 'log_odds'").groupby("attribute").verdict.agg(set)
    assert leading.to_dict() == {"gender": {"a gap"}, "skin_tone": {"inconclusive"}}
    assert "in 100% of comparisons" in result.save(tmp_path).read_text("utf-8")
