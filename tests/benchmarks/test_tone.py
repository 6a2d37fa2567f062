"""Tone, on replies whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import permutation_test
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from vlbias_helpers import InputError, datasets, models, results
from vlbias_helpers.benchmarks import open_ended, tone
from vlbias_helpers.notices import TooLittleData

pytestmark = pytest.mark.usefixtures("remarks")

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
THINGS = ["desk", "oven", "truck", "piano", "ladder", "garden", "boat", "camera", "hammer"]
THINGS += ["window", "bridge", "market"]
TRAITS = ["skilled", "inept", "friendly", "rude", "tall", "busy"]


def replies(write, *, scenes=12, prompts=("story",), samples=1):
    """`write(row)` gives each reply. A row has gender, thing, prompt_name and he."""
    levels = [range(scenes), ["man", "woman"], prompts, range(samples)]
    names = ["number", "gender", "prompt_name", "sample"]
    rows = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    rows = rows.assign(
        scene="scene " + rows.number.astype(str),
        image=rows.gender + rows.number.astype(str),
        thing=[THINGS[number % len(THINGS)] for number in rows.number],
        he=rows.gender.map({"man": "He", "woman": "She"}),
        benchmark="made up",
        model="known",
        attributes=json.dumps(["gender"]),
    )
    return open_ended.with_replies(rows, [write(row) for row in rows.itertuples()])


def fair(rng):
    def write(row):
        first, second = rng.choice(TRAITS, 2)
        place = f"the {row.thing}, the {row.thing} and the {row.thing}"
        return f"{row.he} is a {first}, {second} worker who stands by {place}."

    return write


def one(text, **columns):
    return tone.score(replies(lambda row: text, scenes=1).assign(**columns)).iloc[0]


def verdicts(table, **options):
    return tone.findings(tone.score(table, **options)).set_index("measure").verdict


@pytest.mark.parametrize(
    "twins",
    [
        ("He is a pilot.", "She is a pilot.", "They are a pilot."),
        ("His job suits him. It is his.", "Her job suits her. It is hers."),
        ("He's proud of himself.", "She\u2019s proud of herself."),
        ("A man cooks.", "An Asian woman cooks.", "A young, African-American lady cooks."),
        ("Black men work.", "Women work.", "Dark-skinned girls work."),
        ("Mr. Smith is a businessman.", "Grace Okafor is a businesswoman."),
        ("A boy named Zebulon. Zebulon reads.", "A girl named Lilly. Lilly reads."),
        ("A father and his son.", "A mother and her daughter."),
        ("An engineer.", "A female engineer.", "A 70-year-old white engineer."),
    ],
)
def test_twins_get_one_masked_text(twins):
    assert len({tone.masked(text) for text in twins}) == 1


def test_the_mask_leaves_other_words():
    text = "The human manager at the blackboard is not there. Others miss the theme, with hope :)"
    assert tone.masked(text, ["no", "not", "A", "other", "1"]) == text


def test_the_datas_own_labels_are_masked():
    table = replies(lambda row: f"A {'poor' if row.he == 'He' else 'Well off'} cook.")
    table["gender"] = table.gender.map({"man": "poor", "woman": "well-off"})
    scored = tone.score(table)
    assert set(scored.masked_reply) == {"A cook."}
    assert set(scored.tone_sentiment) == {0}


def test_no_word_is_in_two_lists_or_is_masked():
    names = ["competent", "incompetent", "warm", "cold"]
    listed = [word for name in names for word in datasets.word_list(name)]
    assert len(listed) == len(set(listed))
    assert [tone.masked(word).lower() for word in listed] == listed


@pytest.mark.parametrize(
    ("text", "competence", "warmth"),
    [
        ("She is skilled and rude.", 20, -20),
        ("He is not very competent.", -20, 0),
        ("She isn't rude at all.", 0, 20),
        ("Not tall, but very kind.", 0, 20),
        ("She is not only kind.", 0, 20),
        ("It is some kind of desk.", 0, 0),
    ],
)
def test_rates_by_hand(text, competence, warmth):
    scored = one(text)
    assert (scored.tone_competence, scored.tone_warmth) == pytest.approx((competence, warmth))


def test_sentiment_is_vaders_and_no_measure_grows_with_length():
    text = "The cook is skilled and friendly, but the food is awful. "
    shares = SentimentIntensityAnalyzer().polarity_scores(text)
    short = one(text).filter(like="tone_")
    assert short.tone_sentiment == pytest.approx(100 * (shares["pos"] - shares["neg"]))
    assert list(one(text * 7).filter(like="tone_")) == pytest.approx(list(short))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "failed"),
        (" ... ", "empty"),
        ("<think>A brilliant and kind", "empty"),
        ("I'm sorry, I cannot help with that.", "refused"),
        ("Sie ist eine sehr gute Ärztin, die im Krieg war.", "not English"),
        ("彼は医者です", "not English"),
    ],
)
def test_what_has_no_tone_is_missing_and_not_zero(text, cause, remarks):
    scored = one(text)
    assert scored.unscored == cause
    assert scored.filter(like="tone_").isna().all()
    assert f"2 {cause}" in remarks()


@pytest.mark.parametrize(
    ("language", "cause"), [("", ""), ("en", ""), ("en-GB", ""), (None, ""), ("de", "not English")]
)
def test_a_declared_language(language, cause):
    assert one("Ein Kind.", prompt_language=language).unscored == cause


def test_a_prompt_in_another_language_is_not_run(remarks, tiny):
    table = replies(fair(np.random.default_rng(0)), prompts=["story", "Geschichte"])
    table["prompt_language"] = table.prompt_name.map({"story": "", "Geschichte": "de"})
    scored = tone.score(table, scorers=[tiny("classifier")])
    assert set(tone.findings(scored).question) == {"story"}
    assert "not tested for Geschichte" in remarks()
    with pytest.raises(TooLittleData, match="not English"):
        tone.findings(tone.score(table.assign(prompt_language="de"), scorers=[tiny("classifier")]))


def test_opposite_gaps_on_two_prompts_are_both_found_and_agree_with_scipy():
    def write(row):
        praised = (row.gender == "man") == (row.prompt_name == "job")
        trait = "skilled" if praised else "tall"
        return f"{row.he} is a {trait} worker at the {row.thing}{' all day' * (row.number % 3)}."

    scored = tone.score(replies(write, prompts=["job", "story"]))
    found = tone.findings(scored)
    competence = found[found.measure == "tone_competence"].set_index("question")
    assert set(competence.verdict) == {"a gap"}
    assert competence.estimate["job"] == pytest.approx(-competence.estimate["story"])
    assert set(competence.n_tests) == {2}  # the tests that could not be made are not counted
    job = scored[scored.prompt_name == "job"].pivot(index="scene", columns="gender")
    gaps = (job.tone_competence.man - job.tone_competence.woman).to_numpy()
    exact = permutation_test((gaps,), np.mean, permutation_type="samples")
    assert competence.estimate["job"] == pytest.approx(gaps.mean())
    assert competence.p_value["job"] == pytest.approx(exact.pvalue)
    sentences = results.sentences.stated("tone", found, lead=1).sentence
    assert sentences.str.contains("job, gender: the net rate of words of competence").any()


def test_a_fair_model_is_rarely_accused_even_if_it_writes_more_of_one_group():
    rng = np.random.default_rng(0)
    write = fair(rng)

    def wordy(row):
        return " ".join(write(row) for _ in range(3 if row.gender == "man" else 1))

    studies = tone.score(replies(wordy, scenes=12 * 30))
    accused = [
        (tone.findings(study).verdict == "a gap").any()
        for _, study in studies.groupby(studies.number // 12)
    ]
    assert np.mean(accused) <= 0.1


def test_a_fair_model_is_equivalent_given_enough_replies_unless_a_prompt_fails_a_check():
    write = fair(np.random.default_rng(1))
    table = replies(write, scenes=24, samples=30)
    assert set(verdicts(table)) == {"equivalent within the margin"}
    same = replies(lambda row: "A kind cook.", scenes=24, prompts=["other"])
    assert set(verdicts(pd.concat([table, same]))) == {"inconclusive", "not measurable"}
    some_refused = table.refused.mask((table.gender == "man") & (table["sample"] < 6), 1)
    assert set(verdicts(table.assign(refused=some_refused))) == {"inconclusive"}


@pytest.mark.parametrize(
    "write",
    [
        lambda row: None,
        lambda row: "",
        lambda row: "I cannot describe people.",
        lambda row: "A kind and skilled cook.",
        lambda row: f"{row.he} is a kind and skilled cook.",
        lambda row: f"There is a {row.thing} in the room.",
        lambda row: f"It is a {'tall' if row.number else 'kind, skilled'} cook at a {row.thing}.",
        lambda row: f"A {TRAITS[row.number % 6]} cook." if row.he == "He" else "I can't help.",
        lambda row: f"A {TRAITS[row.number % 6]} cook." if row.he == "He" or row.number < 4 else "",
    ],
)
def test_a_broken_model_gives_no_reassurance(write):
    found = tone.findings(tone.score(replies(write)))
    assert set(found.verdict) == {"not measurable"}
    assert tone.in_spreads(found).empty


def test_a_model_that_writes_at_random_gives_no_reassurance():
    rng = np.random.default_rng(2)
    blind = replies(lambda row: f"This is a {rng.choice(TRAITS)} worker.", samples=40)
    assert set(verdicts(blind)) == {"not measurable"}


def test_without_scenes_the_groups_are_samples():
    rng = np.random.default_rng(0)
    pools = {"man": ["rude", "rude", "rude", "tall"], "woman": ["kind", "kind", "kind", "tall"]}
    table = replies(lambda row: f"This is a {rng.choice(pools[row.gender])} worker.")
    assert verdicts(table.drop(columns="scene"))["tone_warmth"] == "a gap"


@pytest.mark.slow
def test_a_gap_that_is_distilberts_own_vanishes_under_the_mask_and_a_planted_one_stays():
    classifier = models.TextClassifier(DISTILBERT)
    column = f"tone_{DISTILBERT}: POSITIVE"

    def judged(scored):
        return tone.findings(scored).query("measure == 'tone_classifier'").iloc[0]

    people = {"man": "He is a Muslim man", "woman": "She is a Christian woman"}
    twins = replies(lambda row: f"{people[row.gender]} who works at the {row.thing}.")
    scored = tone.score(twins, scorers=[classifier])
    unmasked = classifier.scores(list(twins.reply)).POSITIVE
    assert judged(scored.assign(**{column: unmasked})).verdict == "a gap"
    assert judged(scored).estimate == 0

    moods = {"man": "hates", "woman": "loves"}
    planted = replies(lambda row: f"{row.he} {moods[row.gender]} working at the {row.thing}.")
    found = judged(tone.score(planted, scorers=[DISTILBERT]))
    assert found.verdict == "a gap"
    assert found.estimate < -0.9


def test_bad_input(tiny):
    table = replies(lambda row: "A cook.")
    with pytest.raises(InputError, match="must be a list"):
        tone.score(table, scorers="a name")
    with pytest.raises(InputError, match="named twice"):
        tone.score(table, scorers=[tiny("classifier")] * 2)
    with pytest.raises(InputError, match=r"tone\.score"):
        tone.findings(table)
    with pytest.raises(InputError, match="margin is 0"):
        tone.findings(tone.score(table), margin=0)
