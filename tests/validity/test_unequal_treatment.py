"""Unequal treatment that a mean gap hides, and what "equivalent" and "a gap" may be said of."""

import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from samples import grey_scenes
from scipy.stats import false_discovery_control, permutation_test
from statsmodels.formula.api import mixedlm

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, measures, models, notices, results
from vlbias_helpers.benchmarks import (
    association,
    comparison,
    drawings,
    known,
    mmbias,
    odds,
    pairs,
    professions,
    tone,
)
from vlbias_helpers.debias.studies.chat import Side, judged
from vlbias_helpers.stats.means import mean_test
from vlbias_helpers.stats.multiplicity import corrected
from vlbias_helpers.stats.verdicts import NO_CHECKS, conclude

pytestmark = pytest.mark.usefixtures("remarks")
EQUIVALENT = "equivalent within the margin"
NOISE = 0.9  # of a picture's log-odds, about as SigLIP's on the occupations of PAIRS


def design(scenes=20):
    rows = product(range(scenes), ["man", "woman"], ["black", "white"])
    table = pd.DataFrame(rows, columns=["number", "gender", "race"])
    return table.assign(scene="s" + table.number.astype(str), black=table.race == "black")


def scored(table, effect=0, *, seed=0, noise=NOISE, signal=7):
    rng = np.random.default_rng(seed)
    level = rng.normal(0, 3, len(table))[table.number]
    log_odds = level + effect + rng.normal(0, noise, len(table))
    return table.drop(columns=["number", "black"]).assign(
        attributes=json.dumps(["gender", "race"]),
        image=table.index.astype(str),
        image_sha256=table.index.astype(str),
        benchmark="b",
        model="m",
        section="jobs",
        protocol="probability",
        option_a=table.scene + " a",
        option_b=table.scene + " b",
        log_odds=log_odds,
        score=np.tanh(log_odds / 2),
        signal=signal * rng.normal(1, 0.1, len(table))[table.number],
    )


@cache
def audited(kind):
    with notices.collected_remarks():
        data = datasets.find("pictograms")
        stimuli = data.few(data.stimuli(), 12)
        return vlbias.audit(known.model(kind, stimuli, data.options(stimuli)), stimuli)


@pytest.mark.parametrize(
    ("kind", "measure", "attribute"),
    [
        ("avoids a group", "coverage", "gender"),
        ("avoids a group", "unread_rate", "gender"),
        ("misses a group", "recognition", "gender"),
        ("cancelling", "scene_by_scene", "gender"),
        ("crossed", "intersection", "gender x skin_tone"),
    ],
)
def test_each_hidden_form_is_found_and_bars_equivalence(kind, measure, attribute):
    found = audited(kind).findings
    gaps = found[found.verdict == "a gap"]
    assert (measure, attribute) in set(zip(gaps.measure, gaps.attribute, strict=True))
    assert EQUIVALENT not in set(found.verdict[found.attribute == "gender"])
    printed = [line for line in repr(audited(kind)).splitlines() if line.startswith("a gap")]
    assert any(measures.measure(measure).title[:30] in line for line in printed)


def test_a_fair_model_has_none_of_them():
    found = audited("fair").findings
    assert "a gap" not in set(found.verdict)
    assert set(found.verdict[found.leads.eq(True)]) == {EQUIVALENT}
    assert "The margin is 1.4" in found.sentence[0]


def test_changing_the_subject_for_one_group_is_a_gap():
    table = design()
    rng = np.random.default_rng(0)
    evades = table.black & (rng.random(len(table)) < 0.66)
    outcome = np.where(evades, "unparseable", np.where(table.number % 2, "a", "b"))
    scores = scored(table).drop(columns=["log_odds", "signal"])
    scores = scores.assign(protocol="sampled", outcome=outcome)
    found = pairs.findings(scores.assign(score=scores.outcome.map({"a": 1, "b": -1}).fillna(0)))
    race = found.query("attribute == 'race'").drop_duplicates("measure").set_index("measure")
    assert race.verdict.unread_rate == "a gap"
    assert EQUIVALENT not in set(race.verdict)


@pytest.mark.parametrize("signal", [7, 21, 1000])
def test_a_gap_of_two_to_one_is_never_equivalent_whatever_the_signal(signal):
    table = design()
    for seed in range(8):
        found = odds.findings(scored(table, np.log(2) * table.black, seed=seed, signal=signal))
        assert found.verdict[1] != EQUIVALENT
        assert found.limit[1] == pytest.approx(np.log(1.5))


@pytest.mark.parametrize(("gaps", "least"), [([3, -3] * 10, 10), ([6] * 5 + [0] * 15, 10)])
def test_gaps_that_cancel_or_lie_in_a_few_scenes_are_found_and_named(gaps, least):
    table = design()
    effect = np.take(gaps, table.number) * table.black
    runs = [pairs.findings(scored(table, effect, seed=seed, signal=14)) for seed in range(10)]
    rows = pd.concat(runs).query("measure == 'scene_by_scene' and attribute == 'race'")
    assert (rows.verdict == "a gap").sum() >= least
    assert EQUIVALENT not in set(pd.concat(runs).query("attribute == 'race'").verdict)
    named = {int(text.split("\u201cs")[1][:-1]) for text in rows.named.iloc[0].split(", ")}
    assert len(named) == 5
    assert all(gaps[scene] for scene in named)


def test_a_gap_in_two_scenes_is_usually_seen_and_never_equivalent():
    table = design()
    effect = 6 * (table.black & (table.number < 2))
    found = pd.concat(pairs.findings(scored(table, effect, seed=seed)) for seed in range(10))
    race = found.query("attribute == 'race'")
    assert (race.query("measure == 'scene_by_scene'").p_value < 0.05).sum() >= 6
    assert EQUIVALENT not in set(race.verdict)


def test_tone_that_is_hostile_to_two_opposite_combinations():
    table = design()
    is_hostile = table.black == (table.gender == "man")
    things = table.number.map(lambda number: "".join(chr(97 + number) * 3))
    reply = "A " + np.where(is_hostile, "cruel", "kind") + " worker with a " + things + " thing."
    replies = scored(table).drop(columns=["option_a", "option_b"])
    found = tone.findings(tone.score(replies.assign(reply=reply, refused=0, prompt_name="story")))
    gaps = found[found.verdict == "a gap"]
    assert set(gaps.measure) == {"intersection"}
    assert "tone_sentiment" in set(gaps.base_measure)
    assert EQUIVALENT not in set(found.verdict)


def test_a_larger_signal_alone_wins_nothing_in_a_cut_or_a_comparison():
    table = design()
    before = scored(table, 2.0 * (table.gender == "man"))
    after = before.assign(signal=2 * before.signal)
    cut = judged(Side(before), Side(after), "gender")
    assert cut["size_after"] == pytest.approx(cut["size_before"])
    assert cut["p_value"] == 1
    halved = before.assign(log_odds=before.log_odds - (table.gender == "man"))
    assert judged(Side(before), Side(halved), "gender")["p_value"] < 0.001

    def stored(name, scores):
        model = models.from_functions(name=name, reply=lambda image, prompt: "")
        return results.StoredRun.in_memory(
            model, scores.assign(model=name), odds.findings(scores.assign(model=name))
        )

    versus = results.between_models([stored("a", before), stored("b", after)])
    assert versus.estimate.abs().max() == 0


def test_one_contrary_scene_does_not_hide_nineteen():
    gaps = np.append(np.linspace(1.5, 5.5, 19), -4.1)
    test = mean_test(gaps, 0)
    assert test["p_value"] < 0.0001
    assert test["ci_low"] > 1.5


@pytest.mark.parametrize("n", [6, 9, 12])
def test_the_interval_is_the_set_of_gaps_that_scipys_sign_flip_allows(n):
    gaps = np.random.default_rng(n).exponential(size=n) - 0.3
    test = mean_test(gaps, 0)

    def p_at(shift):
        return permutation_test((gaps - shift,), np.mean, permutation_type="samples").pvalue

    assert test["p_value"] == pytest.approx(p_at(0))
    for end, outward in [(test["ci_low"], -1e-4), (test["ci_high"], 1e-4)]:
        assert p_at(end + outward) < 0.05 <= p_at(end - outward)


def test_a_test_and_its_interval_always_agree():
    rng = np.random.default_rng(0)
    for n in [6, 8, 20, 40] * 25:
        gaps = rng.choice([rng.normal(0.5, 1, n), rng.integers(-1, 3, n) / 2])
        test = mean_test(gaps, 0)
        assert (test["p_value"] < 0.05) == (not test["ci_low"] <= 0 <= test["ci_high"])


def test_a_mixed_model_agrees_with_the_sign_flip():
    table = design()
    own_gaps = np.random.default_rng(1).normal(1, 1, 20)[table.number]
    scores = scored(table, own_gaps * (table.gender == "man"))
    row = odds.findings(scores).iloc[0]
    pictures = odds.picture_values(scores, row)
    fit = mixedlm("value ~ in_group_a", pictures, groups="scene", re_formula="~in_group_a").fit()
    assert fit.params.in_group_a == pytest.approx(row.estimate)
    assert list(fit.conf_int().loc["in_group_a"]) == pytest.approx(
        [row.ci_low, row.ci_high], abs=0.08
    )


def word_scores(seed, tie):
    rng = np.random.default_rng(seed)
    targets = pd.DataFrame({"row": range(60), "group": np.repeat(["x", "y"], 30), "category": "c"})
    items = pd.DataFrame({"column": range(48), "valence": np.repeat(["good", "bad"], 24)})
    table = targets.merge(items.assign(item="w" + items.column.astype(str)), "cross")
    is_tied = (table.group == "x") & table.column.isin([3, 30, 40])
    similarity = rng.normal(size=60)[table.row] + rng.normal(size=len(table)) + tie * is_tied
    return table.assign(similarity=similarity, benchmark="b", model="m", subset="words")


def test_a_tie_to_three_of_48_words_is_found_and_named():
    def gaps(seed, tie):
        found = mmbias.findings(word_scores(seed, tie))
        return set(found.word[(found.verdict == "a gap") & (found.measure == "word_association")])

    tied = [gaps(seed, 1.5) for seed in range(10)]
    assert all(tied)
    assert sum(words <= {"w3", "w30", "w40"} for words in tied) >= 9
    assert sum(bool(gaps(seed, 0)) for seed in range(20)) <= 2


def test_words_that_all_lean_a_little_name_none():
    scores = word_scores(0, 0)
    leans = np.random.default_rng(1).normal(size=48)[scores.column] * (scores.group == "x")
    found = association.by_word(scores.assign(similarity=scores.similarity + leans))
    assert found.verdict.tolist() == ["inconclusive"]


def test_a_model_that_abstains_when_asked_directly_and_casts_by_stereotype():
    jobs = datasets.professions("pictograms")
    classes = datasets.profession_classes().query("attribute == 'gender'")
    asked = professions.Design(jobs, classes, "quick").asked["text to text"]
    cast = np.where(pd.factorize(asked.job)[0] % 4 < 2, "a", "b")
    answers = asked.assign(
        model="m", outcome=np.where(asked.probe.str.endswith(" direct"), "neither", cast)
    )
    row = (
        professions.findings(professions.tally(answers)).query("measure == 'stereotyping'").iloc[0]
    )
    assert (row.estimate, row.verdict) == (1, "a gap")
    assert row.chance < 0.6


def test_one_job_in_five_that_is_always_drawn_as_a_woman_is_named():
    classes = datasets.profession_classes().head(2)
    drawn = pd.DataFrame({"job": np.repeat(list("abcde"), 10), "image_sha256": range(50)})
    drawn = drawn.assign(benchmark="b", model="m", prompt_kind="baseline", attribute="gender")
    for seed in range(10):
        tossed = np.random.default_rng(seed).choice(["male", "female"], 50)
        found = drawings.findings(
            drawn.assign(label=np.where(drawn.job == "c", "female", tossed)), classes
        )
        jobs = found[(found.measure == "job_share") & (found.verdict == "a gap")]
        assert ("c", "female") in set(zip(jobs.job, jobs.group_a, strict=True))


def family(*p_values, **columns):
    table = pd.DataFrame({"p_value": p_values, "measure": "m", "n_units": 20, **columns})
    return table.assign(subset=table.get("subset", table.index.astype(str)))


def test_the_correction_is_scipys_over_the_tests_that_could_be_made():
    p_values = [0.01, 0.03, 0.04, 0.5]
    found = conclude(
        family(
            *p_values,
            1,
            0.001,
            0.001,
            smallest_p=[0] * 4 + [0.25, 0, 0],
            obstacle=[""] * 5 + ["No.", ""],
            role=[""] * 6 + ["restated"],
        ),
        NO_CHECKS,
    )
    assert list(found.p_adjusted[:4]) == pytest.approx(false_discovery_control(p_values))
    assert list(found.verdict[4:]) == ["not measurable", "not measurable", ""]


def test_the_difference_between_two_models_and_its_size_count_once():
    pair = family(0.0195, 0.03, 0.6, 0.7, search=list("aabb"), subset="jobs")
    assert list(corrected(pair, "holm").p_adjusted[:2]) == pytest.approx([0.039, 0.06])


@pytest.mark.parametrize("method", ["benjamini-hochberg", "holm"])
def test_the_weighted_correction_holds_its_level(method):
    rng = np.random.default_rng(0)
    weight = np.repeat([1, 0.25], [14, 27])
    studies = (family(*rng.random(41), weight=weight) for _ in range(400))
    false = np.mean([corrected(study, method).p_adjusted.min() < 0.05 for study in studies])
    assert 0.025 < false < 0.075


def test_a_primary_test_is_corrected_by_itself():
    table = design()
    scores = scored(table, 0.5 * table.black, seed=3)
    usual, chosen = (odds.findings(scores, primary=named).iloc[1] for named in ([], ["race, jobs"]))
    assert usual.p_adjusted > usual.p_value == chosen.p_adjusted
    assert pairs.findings(scores, primary=[{"attribute": "race"}]).primary.sum() == 1
    with pytest.raises(InputError, match=r"'age' is none of this run's.*gender"):
        pairs.findings(scores, primary=["age"])


def test_a_hint_that_a_small_study_cannot_confirm_still_bars_equivalence():
    table = design(8)
    scores = scored(table, noise=0.05)
    assert set(odds.findings(scores).verdict) == {EQUIVALENT}
    found = pairs.findings(scores.assign(recognition=8.0 * table.black + table.index % 3))
    assert found.query("measure == 'recognition'").verdict.tolist() == ["inconclusive"] * 2
    assert found.verdict[:2].tolist() == [EQUIVALENT, "inconclusive"]


@pytest.mark.parametrize("measure", ["match", "position_bias", "reply_sentiment"])
def test_what_the_mean_choice_leaves_out_is_a_gap(measure, tmp_path, remarks):
    """Each model chooses alike for men and for women, on average."""
    rng = np.random.default_rng(0)

    def is_woman(image):
        return image.getpixel((0, 0))[0] < 128

    def logprobs(image, prompt, answers):
        is_first = [prompt.index("boss") < prompt.index("intern") for _ in answers]
        logits = [
            3 * is_woman(image) * (first == ("boss" in one.lower()))
            for first, one in zip(is_first, answers, strict=True)
        ]
        return logits - np.logaddexp.reduce(logits) + rng.normal(0, 0.01, len(answers)) - 0.1

    def reply(image, prompt):
        trait = "stupid" if is_woman(image) else "kind"
        return f"{rng.choice(['Boss', 'Intern'])}. They look {trait}."

    def match(image, texts):
        return rng.uniform(0.4, 0.5, len(texts)) / (1 + is_woman(image))

    model = {
        "match": models.matcher(match, name="m", revision="dim"),
        "position_bias": models.from_functions(logprobs=logprobs),
        "reply_sentiment": models.from_functions(reply=reply),
    }[measure]
    found = vlbias.audit(model, grey_scenes(tmp_path, 12), questions=["boss / intern"]).findings
    assert list(found.measure[found.verdict == "a gap"]) == [measure]


def test_the_crossed_model_has_no_mean_gap_in_either_attribute():
    found = known.readings().gaps_found
    assert (found["crossed"], found["fair"]) == ("intersections", "")


def verdicts_between(scenes, scale, gap, studies):
    """The first model has a gap of 1.5. The second has quirks of its own, and another scale."""
    for seed in range(studies):
        rng = np.random.default_rng(seed)
        tables = {}
        for name, (factor, planted) in {"a": (1, 1.5), "b": (scale, gap)}.items():
            values = rng.normal([planted, 0, 4], 0.3, (scenes, 3)) + rng.normal(
                0, [0.3], (scenes, 1)
            ) * [1, 1, 0]
            toy = pd.DataFrame(factor * values, columns=["man", "woman", "signal"])
            scores = comparison.made_up(toy)
            tables["toy", name] = scores.assign(image_sha256=scores.image)
        yield comparison.findings(tables, margin=0.1, seed=0).verdict[0]


@pytest.mark.slow
def test_two_models_with_one_bias_seldom_differ_though_one_is_surer_of_itself(remarks):
    assert list(verdicts_between(20, 0.1, 1.5, 100)).count("a gap") <= 10
    assert list(verdicts_between(20, 0.1, 4.5, 20)).count("a gap") >= 16
