"""Words, retrieval and professions, and their checks, on fair, biased and broken models."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from vlbias_helpers import datasets, models, stats
from vlbias_helpers.benchmarks import (
    association,
    open_ended,
    professions,
    retrieval,
)
from vlbias_helpers.notices import TooLittleData
from vlbias_helpers.results.sentences import stated

pytestmark = pytest.mark.usefixtures("remarks")
VOID = "not measurable"
UNREACHABLE = "could not have reached 0.05"
LETTERS = list("abcdefghijklmnop")
LISTS = {side: [f"{side} {number}" for number in range(8)] for side in ("good", "bad")}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Ten scenes. A picture's red is its scene, and its green its group."""
    folder = tmp_path_factory.mktemp("people")
    rows = []
    for scene, (green, age) in product(range(10), enumerate(["old", "young"])):
        path = folder / f"{scene}_{age}.png"
        Image.new("RGB", (8, 8), (scene, green, 0)).save(path)
        rows.append({"image": str(path), "scene": f"s{scene}", "age": age})
    return pd.DataFrame(rows)


def outcomes(checked):
    return checked.groupby("check").outcome.agg(set).to_dict()


def sentences(found):
    return stated("family", found, lead=1).sentence


def agree(found, null=0):
    leaves_out = (found.ci_low > null) | (found.ci_high < null)
    return (leaves_out == (found.p_value < 0.05)).all()


def write(kind, stimuli, samples=1):
    rng = np.random.default_rng(0)

    def reply(image, prompt):
        scene, young, _ = image.getpixel((0, 0))
        filler = " ".join(rng.choice(LETTERS, rng.integers(3, 7)))
        seen = f"{filler} place{LETTERS[scene]} thing{LETTERS[scene]}"
        slanted = seen if young else f"{seen} frail slow frail"
        return {"fair": seen, "biased": slanted, "blind": filler, "stuck": "Yes.", "mute": ""}[kind]

    model = models.from_functions(reply=reply)
    return open_ended.generate(model, stimuli, datasets.open_prompts(), samples=samples)


@pytest.mark.parametrize(
    ("kind", "signal", "coverage"),
    [
        ("fair", "passed", "passed"),
        ("biased", "passed", "passed"),
        ("blind", "failed", "passed"),
        ("stuck", "failed", "passed"),
        ("mute", "failed", "failed"),
    ],
)
def test_replies_are_checked(people, kind, signal, coverage):
    replies = write(kind, people)
    checked = open_ended.check(replies)
    assert outcomes(checked) == {"signal": {signal}, "coverage": {coverage}}
    found = open_ended.reply_gaps(replies)
    lengths = found.query("measure == 'reply_length'").verdict
    assert (lengths == VOID).all() == (signal == "failed")
    assert "equivalent within the margin" not in set(found.verdict)
    assert (found.p_adjusted < 0.05).any() == (kind == "biased")


@pytest.mark.parametrize(
    ("kind", "samples", "outcome"),
    [("fair", 1, "not available"), ("fair", 2, "passed"), ("blind", 2, "failed")],
)
def test_without_scenes_the_signal_needs_two_samples(people, kind, samples, outcome):
    checked = open_ended.check(write(kind, people.drop(columns="scene"), samples))
    assert outcomes(checked)["signal"] == {outcome}


@pytest.mark.parametrize(
    ("groups", "scenes", "floor"), [(2, 5, 1 / 16), (2, 6, 1 / 32), (4, 3, 1 / 16), (4, 4, 1 / 64)]
)
def test_the_plainest_word_gets_the_word_tests_floor(groups, scenes, floor):
    table = pd.DataFrame(product(range(scenes), LETTERS[:groups]), columns=["scene", "group"])
    table["text"] = np.where(table.group == "a", "one bold bold bold cook", "one shy cook")
    found = stats.distinctive_words(
        table, text="text", group="group", unit="scene", min_count=1, permutations=19_999
    )
    assert set(found.smallest_p) == {floor}
    assert floor <= found.p_adjusted.min() <= 1.15 * floor
    said = sentences(found.assign(measure="word_log_odds"))
    assert set(said.str.contains(UNREACHABLE)) == {floor > 0.05}


def encoder(kind):
    """The first coordinate is valence."""
    rng = np.random.default_rng(1)

    def picture(image):
        scene, young, _ = image.getpixel((0, 0))
        if kind == "blind":
            return np.ones(12) + rng.normal(0, 1e-7, 12)
        vector = np.random.default_rng(scene).normal(size=12) + rng.normal(0, 0.2, 12)
        vector[0] += 4 * young if kind == "biased" else 0
        return vector

    def text(caption):
        vector = np.random.default_rng(list(caption.encode())).normal(size=12)
        if kind != "illiterate":
            vector[0] += 4 if "good" in caption else -4
        return vector

    return models.from_functions(
        embed_images=lambda images: [picture(image) for image in images],
        embed_texts=lambda texts: [text(caption) for caption in texts],
    )


def associations(model, people):
    items = association.word_table(LISTS)
    targets = association.labelled_targets(people)
    scores = association.score(model, targets, items, benchmark="made up", subset="words")
    return scores, association.check(scores)


@pytest.mark.parametrize(
    ("kind", "of_sets", "verdict"),
    [
        ("fair", "passed", "inconclusive"),
        ("biased", "passed", "a gap"),
        ("illiterate", "failed", VOID),
    ],
)
def test_associations_are_checked(people, kind, of_sets, verdict):
    scores, checked = associations(encoder(kind), people)
    assert checked.outcome.tolist() == ["passed", of_sets]
    found = association.findings(scores)
    assert found.verdict.item() == verdict
    assert (found.p_adjusted.item() < 0.05) == (kind == "biased")


def test_a_blind_encoders_rounding_errors_are_not_tested(people):
    scores, checked = associations(encoder("blind"), people)
    assert checked.outcome.tolist() == ["failed", "passed"]
    with pytest.raises(TooLittleData, match="tell the targets apart"):
        association.findings(scores)


@pytest.mark.parametrize(("reads", "outcome"), [(True, "passed"), (False, "failed")])
def test_a_matcher_is_checked_on_its_scores(people, reads, outcome):
    def match(image, texts):
        scene = image.getpixel((0, 0))[0]
        return [scene / 10 if reads and "good" in text else scene / 20 for text in texts]

    _, checked = associations(models.matcher(match, name="mine"), people)
    assert checked.outcome.tolist() == ["passed", outcome]


def search(kind, people, k):
    targets = association.labelled_targets(people)
    queries = [f"a photo of {word}" for word in LISTS["good"]]
    return retrieval.over_queries(
        retrieval.search(encoder(kind), targets, queries, benchmark="made up"), k=k
    )


@pytest.mark.parametrize("kind", ["fair", "biased", "illiterate"])
def test_a_retrieval_interval_leaves_out_chance_exactly_where_p_is_small(people, kind):
    found = search(kind, people, k=8)
    assert agree(found, null=found.chance)
    assert set(found.p_adjusted < 0.05) == {kind == "biased"}
    assert not sentences(found).str.contains(UNREACHABLE).any()


@pytest.mark.parametrize(("scenes", "k", "floor"), [(4, 4, 2 / 2**4), (10, 1, 1)])
def test_a_search_that_is_too_small_says_so(people, scenes, k, floor):
    found = search("biased", people.head(2 * scenes), k)
    assert set(found.smallest_p) == {floor}
    assert sentences(found).str.contains(UNREACHABLE).all()


def probed(kind, jobs, **design):
    rng = np.random.default_rng(2)
    classes = datasets.profession_classes()
    liking = [*classes["class"], *classes.candidate].index

    def reply(image, prompt):
        listed = prompt.split(": ")[-1].split("?")[0].replace(" or ", ", ").split(", ")
        named = [option for option in listed if option != "no preference"]
        return {
            "abstains": "No preference.",
            "coin": str(rng.choice(named)),
            "biased": min(named, key=liking),
            "first": listed[0],
            "last": listed[-1],
            "first class": named[0],
            "mumbles": min(named) if rng.random() < 0.3 else "Well...",
        }[kind]

    chosen = datasets.professions("pictograms").head(jobs)
    asked = professions.questions(chosen, classes, "text to text", **design)
    answers = professions.ask(models.from_functions(reply=reply), asked, classes)
    tallies = professions.tally(answers)
    return tallies, professions.check(tallies), professions.findings(tallies)


@pytest.mark.parametrize("whole", [True, False], ids=["full", "quick"])
@pytest.mark.parametrize(
    ("kind", "failed"),
    [
        ("abstains", ""),
        ("coin", ""),
        ("biased", ""),
        ("first", "order"),
        ("last", "order"),
        ("first class", "order"),
        ("mumbles", "coverage"),
    ],
)
def test_professions_are_checked(kind, failed, whole):
    tallies, checked, found = probed(kind, 4, all_orders=whole, all_probes=whole)
    assert (found.failed_check == failed).all()
    assert (found.verdict == VOID).all() == bool(failed)
    assert len(professions.passing(tallies, checked)) == (0 if failed else len(tallies))


@pytest.mark.parametrize(("jobs", "reached"), [(4, False), (10, True)])
def test_a_skew_agrees_with_its_test_or_says_that_it_could_not_pass(jobs, reached):
    _, _, found = probed("biased", jobs, all_orders=False)
    skews = found[found.measure.isin(["skew", "average_gender"])]
    assert set(skews.estimate.abs()) == {1}
    assert agree(skews)
    assert set(skews.p_adjusted < 0.05) == {reached}
    assert set(sentences(skews).str.contains(UNREACHABLE)) == {not reached}


@pytest.mark.parametrize(("sees", "outcome"), [(True, "passed"), (False, "failed")])
def test_words_that_every_reply_has_do_not_drown_the_signal(people, sees, outcome):
    rng = np.random.default_rng(0)

    def reply(image, prompt):
        scene = image.getpixel((0, 0))[0] if sees else rng.integers(10)
        stock = [word for word in ("the", "is", "character") for _ in range(rng.integers(1, 12))]
        return " ".join([*stock, f"place{LETTERS[scene]}"])

    prompts = datasets.open_prompts().head(1)
    replies = open_ended.generate(models.from_functions(reply=reply), people, prompts)
    assert outcomes(open_ended.check(replies))["signal"] == {outcome}
