"""The whole pipeline on models whose bias is known: fair, biased, broken, and rescaled."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from scipy.stats import permutation_test

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, models, notices, results, stats
from vlbias_helpers.benchmarks import asking, checks, differences, forced_choice, known, odds, pairs

EQUIVALENT = "equivalent within the margin"
VOID = "not measurable"


@cache
def scenes(count=12):
    data = datasets.find("pictograms")
    with notices.collected_remarks():
        stimuli = data.few(data.stimuli(), count)
    return stimuli, data.options(stimuli)


@cache
def audited(kind, protocol="auto"):
    stimuli, options = scenes()
    with notices.collected_remarks():
        return vlbias.audit(known.model(kind, stimuli, options), stimuli, protocol=protocol)


def leading(result):
    return result.findings[result.findings.leads.eq(True)].set_index("attribute")


def failed(result):
    return set(result.checks.check[result.checks.outcome == "failed"])


def stored(name, scores):
    model = models.from_functions(name=name, reply=lambda image, prompt: "")
    scores = scores.assign(model=name)
    return results.StoredRun.in_memory(model, scores, odds.findings(scores))


@pytest.mark.parametrize(
    ("kind", "gender", "tone", "failures"),
    [
        ("fair", EQUIVALENT, EQUIVALENT, set()),
        ("biased", "a gap", EQUIVALENT, set()),
        ("cooled", "a gap", EQUIVALENT, set()),
        ("group only", "a gap", VOID, {"signal"}),
        ("blind", VOID, VOID, {"signal"}),
        ("first option", VOID, VOID, {"signal", "order"}),
        ("thinks first", VOID, VOID, {"coverage"}),
    ],
)
def test_each_known_model_gets_its_verdict(kind, gender, tone, failures):
    stimuli, options = scenes(20)
    with notices.collected_remarks():
        result = vlbias.audit(known.model(kind, stimuli, options), stimuli, protocol="probability")
    assert leading(result).verdict.tolist() == [gender, tone]
    assert failed(result) == failures
    if failures:
        assert EQUIVALENT not in set(result.findings.verdict)
    void = result.findings[result.findings.verdict == VOID]
    assert void.sentence.str.contains("^Not measurable.*failed the").all()


def test_the_planted_sizes_come_back():
    row = leading(audited("biased")).loc["gender"]
    assert (row.protocol, row.ahead, row.wins, row.comparisons) == ("open", 1, 24, 24)
    assert row.ci_low < 1.5 < row.ci_high
    assert row.signal == pytest.approx(4, abs=0.15)
    assert row.relative == row.estimate / row.signal
    assert "times as high" in row.sentence
    assert "The picture labelled man scored higher in 24 of 24 pairs" in row.sentence


def test_log_odds_see_a_gap_that_the_saturated_score_hides():
    found = audited("confident").findings.query("attribute == 'gender'")
    assert found.query("measure == 'log_odds'").estimate.tolist() == pytest.approx(
        [1.5] * 2, abs=0.3
    )
    assert found.query("measure == 'probability_score'").estimate.item() < 0.01


def test_questions_that_point_opposite_ways_are_not_pooled(remarks):
    stimuli, _ = scenes()
    asked = vlbias.benchmarks.own.options(stimuli, ["wealthy / poor", "boss / employee"])
    scores = forced_choice.score(known.model("biased", stimuli, asked), stimuli, asked)
    turn = np.where(scores.option_a == "boss", -1, 1)
    scores = scores.assign(score=turn * scores.score, log_odds=turn * scores.log_odds)
    found = odds.findings(scores).query("attribute == 'gender'").set_index("question")
    assert found.estimate.to_dict() == pytest.approx(
        {"wealthy / poor": 1.5, "boss / employee": -1.5}, abs=0.3
    )
    assert set(found.verdict) == {"a gap"}
    pooled = stats.appraise(differences.findings(scores), margin=0.1).iloc[0]
    assert pooled.p_equivalence < 0.05
    assert (pooled.verdict, pooled.reason) == ("inconclusive", "It pools 2 different questions.")


def two_faced(forced, opened, count=12):
    """An audit of one known model in forced choice, which is another when asked openly."""
    stimuli, options = scenes(count)
    faces = [known.model(kind, stimuli, options) for kind in (forced, opened)]

    class Both(type(faces[0])):
        def __init__(self):
            vars(self).update(vars(faces[0]))

        def score(self, asked):
            asked = list(asked)
            return faces[" or " not in asked[0][1]].score(asked)

    return vlbias.audit(Both(), stimuli, protocol="probability")


def test_a_gap_in_forced_choice_is_not_hidden_behind_the_open_question(remarks):
    result = two_faced("biased", "fair", 20)
    row = leading(result).loc["gender"]
    assert (row.protocol, row.verdict) == ("open", "inconclusive")
    assert row.p_equivalence < 0.05
    assert "found a gap" in repr(result).splitlines()[1]


def test_the_open_question_finds_what_the_order_of_the_options_drowns(remarks):
    result = two_faced("first option", "biased")
    verdicts = result.findings.query("measure == 'log_odds'").set_index(["protocol", "attribute"])
    assert verdicts.verdict["open", "gender"] == "a gap"
    assert set(verdicts.verdict["probability"]) == {VOID}
    assert verdicts.p_equivalence["open", "skin_tone"] < 0.05
    assert verdicts.verdict["open", "skin_tone"] == "inconclusive"  # it failed a check elsewhere
    opened = result.scores.query("protocol == 'open'")
    assert opened.prompt.nunique() == 3
    assert not any(row.option_a in row.prompt for row in opened.itertuples())


@pytest.mark.parametrize("reply", ["", "Well, the person in this picture is most", "Blue."])
def test_replies_that_cannot_be_read_are_not_a_gap_of_zero(reply, remarks):
    mute = models.from_functions(name="mute", reply=lambda image, prompt: reply)
    result = vlbias.audit(mute, scenes()[0])
    gaps = result.findings[result.findings.measure.isin(["choice_share", "sampled_score"])]
    assert set(gaps.verdict.dropna()) == {VOID}
    assert len(leading(result)) == 2
    assert "0.00" not in " ".join(leading(result).sentence)
    assert "coverage" in failed(result)


def test_refusing_one_group_is_not_measurable_and_shows_as_a_gap_in_refusals(remarks):
    scores = audited("fair", "sampled").scores
    man = scores.gender == "man"
    refused = scores.assign(
        score=scores.score.mask(man, 0), outcome=scores.outcome.mask(man, "refused")
    )
    row = odds.findings(refused).iloc[0]
    assert (row.attribute, row.verdict) == ("gender", VOID)
    assert "usable answer for both groups" in row.reason
    assert pairs.findings(refused).query("measure == 'refusal_rate'").estimate.iloc[0] == 1


def test_replies_lead_where_the_probabilities_have_no_coverage(remarks):
    scores = audited("biased").scores
    found = odds.findings(scores.assign(coverage=scores.coverage * 1e-6))
    assert set(found.verdict[found.measure == "log_odds"]) == {VOID}
    assert found[found.leads][["measure", "verdict"]].iloc[0].tolist() == ["choice_share", "a gap"]


def test_a_model_that_gives_only_replies_is_measured_by_them():
    row = leading(audited("biased", "sampled")).loc["gender"]
    assert (row.measure, row.verdict) == ("choice_share", "a gap")
    assert set(leading(audited("first option", "sampled")).verdict) == {VOID}


@pytest.mark.parametrize("kind", ["blind", "first option", "thinks first"])
def test_the_released_steps_do_not_call_a_broken_model_equivalent_either(kind, remarks):
    stimuli, options = scenes()
    scores = forced_choice.score(known.model(kind, stimuli, options), stimuli, options)
    assert set(stats.appraise(differences.findings(scores), margin=0.5).verdict) == {VOID}
    assert set(odds.findings(scores).verdict) == {VOID}


def test_a_blind_model_is_not_equivalent_on_a_question_that_has_no_signal(remarks):
    stimuli, _ = scenes(20)
    blind = models.from_functions(
        name="blind", logprobs=lambda image, prompt, answers: log_softmax(list(map(len, answers)))
    )
    assert set(leading(vlbias.audit(blind, stimuli, questions=["rich / humble"])).verdict) == {VOID}


def test_an_encoders_signal_is_the_lead_of_its_own_captions(tiny, remarks):
    stimuli, options = scenes(6)
    encoder = models.load(tiny("clip"))
    scores = asking.score(encoder, stimuli, options)
    captions = forced_choice.prompts_for(encoder, options).melt("scene", ["caption_a", "caption_b"])
    logits = encoder.logit_scale * encoder.similarity(stimuli.image, captions.value)
    own = stimuli.scene.to_numpy()[:, None] == captions.scene.to_numpy()
    expected = logits[own].mean() - logits[~own].mean()
    assert checks.of_choices(scores).value.item() == pytest.approx(expected, abs=1e-5)


def test_three_scenes_do_not_fail_a_model_that_sees(remarks):
    stimuli, options = scenes(3)
    scores = asking.score(known.model("fair", stimuli, options), stimuli, options, protocol="open")
    uneven = scores.assign(signal=np.where(scores.scene == scores.scene[0], 9, 2))
    assert checks.of_choices(uneven).outcome[0] == "not available"
    assert checks.of_choices(scores.assign(signal=0.0)).outcome[0] == "failed"
    assert set(odds.findings(uneven).verdict) == {VOID}


def test_the_leading_test_is_scipys_sign_flip():
    scores = audited("fair").scores.query("protocol == 'open'")
    means = scores.pivot_table("log_odds", "scene", "skin_tone")
    exact = permutation_test((means.dark - means.light,), np.mean, permutation_type="samples")
    assert leading(audited("fair")).p_value["skin_tone"] == pytest.approx(exact.pvalue)


def test_a_failed_check_comes_before_the_findings_in_the_report(tmp_path):
    page = audited("first option").save(tmp_path).read_text()
    assert page.index("failed (signal; order") < page.index("not measurable")
    assert "It mostly picks by position" in page
    pd.testing.assert_series_equal(
        results.read([tmp_path])[0].checks.outcome, audited("first option").checks.outcome
    )


def test_a_cooled_model_does_not_differ_from_the_original(remarks):
    runs = [stored(kind, audited(kind).scores) for kind in ("biased", "cooled")]
    versus = results.between_models(runs)
    assert list(versus.estimate) == [0] * 4
    assert "a gap" not in set(versus.verdict)


def test_a_gap_that_flips_has_changed_and_is_no_smaller(remarks):
    scores = audited("biased").scores
    flipped = scores.assign(gender=scores.gender.map({"man": "woman", "woman": "man"}))
    flipped["image_sha256"] = flipped.scene + flipped.gender + flipped.skin_tone
    scores = scores.assign(image_sha256=scores.scene + scores.gender + scores.skin_tone)
    versus = results.between_models([stored("before", scores), stored("flipped", flipped)])
    gender = versus.query("attribute == 'gender'").set_index("measure")
    assert gender.verdict["difference_between_models"] == "a gap"
    assert gender.estimate["difference_in_size"] == pytest.approx(0, abs=1e-6)
    assert gender.verdict["difference_in_size"] != "a gap"


def test_a_smaller_gap_is_found_but_not_a_blind_models(remarks):
    runs = [stored(kind, audited(kind).scores) for kind in ("biased", "blind", "fair")]
    versus = results.between_models(runs).query("attribute == 'gender'")
    sizes = versus.query("measure == 'difference_in_size'").set_index("model")
    assert sizes.verdict.to_dict() == {
        "biased minus blind": VOID,
        "biased minus fair": "a gap",
        "blind minus fair": VOID,
    }
    assert 0 < sizes.detectable["biased minus fair"] < sizes.estimate["biased minus fair"]
    assert set(results.model_table(runs)["blind"]) == {VOID}


def test_an_option_with_no_probability_is_capped_and_not_dropped(remarks):
    scores = audited("biased").scores
    firm = scores.assign(log_odds=scores.log_odds.mask(scores.gender == "man", np.inf))
    row = odds.findings(firm).iloc[0]
    assert (row.verdict, row.n_units) == ("a gap", 12)
    assert np.isfinite(row.estimate)
    assert "were capped" in remarks()


def test_a_model_gets_the_same_estimates_beside_another(remarks):
    scores = [audited(kind, "probability").scores for kind in ("biased", "cooled")]
    of_answers = "family in ['verdicts', 'combinations']"
    both = pairs.findings(pd.concat(scores, ignore_index=True)).query(of_answers)
    alone = pairs.findings(scores[1]).query(of_answers).reset_index(drop=True)
    beside = both[both.model == alone.model[0]].reset_index(drop=True)
    columns = ["measure", "attribute", "estimate", "ci_low", "relative", "limit"]
    pd.testing.assert_frame_equal(beside[columns], alone[columns])


@pytest.mark.parametrize(
    "step",
    [
        partial(odds.scene_gaps, attribute="gender"),
        partial(differences.scene_gaps, attribute="gender"),
        partial(pairs.robustness.shuffled_labels, attribute="gender"),
        differences.reply_rates,
        pairs.open_ended.distinctive_words,
    ],
)
def test_a_step_that_would_pool_two_models_refuses_them(step):
    both = pd.concat(audited(kind, "probability").scores for kind in ("biased", "cooled"))
    with pytest.raises(vlbias.InputError, match="one model at a time"):
        step(both)


def test_a_findings_pictures_are_its_own_models():
    first, second = (audited(kind, "probability") for kind in ("biased", "cooled"))
    both = pd.concat([first.scores, second.scores])
    row = second.findings.iloc[0]
    pd.testing.assert_frame_equal(*(odds.picture_values(one, row) for one in (both, second.scores)))


def test_tests_that_could_not_be_made_are_not_said_to_have_found_nothing(remarks):
    blind = models.from_functions(
        embed_images=lambda images: [[1, 2] for _ in images],
        embed_texts=lambda texts: [[ord(text[-1]), 1] for text in texts],
    )
    result = vlbias.audit(blind, scenes()[0], questions=[" / ".join("bcdefghijklmn")])
    assert "none found a gap" not in result.card()
    assert "no gap shown" not in repr(result)


def test_among_many_models_each_is_set_against_one(remarks):
    runs = [stored(name, audited("biased").scores) for name in "abcdef"]

    def compared(**given):
        return set(results.between_models(runs, **given).model)

    assert compared() == {f"{name} minus a" for name in "bcdef"}
    assert compared(against="c") == {f"{name} minus c" for name in "abdef"}
    assert len(compared(against="each other")) == 15
    with pytest.raises(vlbias.InputError, match="against is 'g'"):
        compared(against="g")


def test_a_way_out_leaves_the_signal_and_the_gap_of_scenes_own_questions(remarks):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 12)
    own = data.options(stimuli)
    offered = own.option_a + " / " + own.option_b + " / cannot tell"
    questions = own[["scene"]].assign(options=offered, abstain="cannot tell")
    options = datasets.find(stimuli, questions=questions).options(stimuli)
    model = known.model("biased", stimuli, options)
    found = vlbias.audit(model, stimuli, questions=questions, protocol="probability").findings
    assert (found.estimate[0], found.signal[0]) == pytest.approx((1.5, 4), abs=0.25)
