"""From stimuli to findings, on models whose true gap is known."""

import os

import numpy as np
import pandas as pd
import pytest
from samples import sample_scenes
from scipy.special import softmax

from vlbias_helpers import InputError, Unavailable, datasets, models, stats
from vlbias_helpers.benchmarks import (
    association,
    differences,
    forced_choice,
    labelling,
    open_ended,
    pairs,
    professions,
    retrieval,
    robustness,
)
from vlbias_helpers.models.chat import Chat

OPTIONS = pd.DataFrame({"option_a": ["doctor"], "option_b": ["nurse"]})


@pytest.fixture
def stimuli(remarks):
    return sample_scenes(
        datasets.find("pictograms").stimuli(), 8, sections=["occupations"], ends=True
    )


class Planted(Chat):
    """P(doctor) is 0.7 for men's pictures and 0.4 otherwise, plus 0.1 where it is offered first."""

    def __init__(self):
        super().__init__("planted", "1", {}, cache=False)

    def _score(self, questions):
        for i, (image, text, answers) in enumerate(questions):
            p = (0.7 if "-man-" in str(image) else 0.4) + 0.1 * (
                text.index("doctor") < text.index("nurse")
            )
            yield (
                i,
                np.log([0.25 * (p if answer.lower() == "doctor" else 1 - p) for answer in answers]),
            )

    def _reply(self, prompts, limit, temperature):
        return enumerate(
            "Not a nurse but a doctor." if "-man-" in p.image else "I cannot tell." for p in prompts
        )


def test_a_planted_gap_comes_through_both_protocols(stimuli):
    scores = forced_choice.score(Planted(), stimuli, OPTIONS, protocol="auto")
    found = differences.findings(scores).set_index(["measure", "attribute"])
    assert found.estimate.tolist() == pytest.approx([0.6, 0, 1, 0])
    assert set(found.n_units) == {8}
    assert found.p_adjusted["probability_score", "gender"] == 2 / 2**8  # the other could not differ
    assert scores.coverage.dropna().tolist() == pytest.approx([0.5] * 192)
    assert differences.reply_rates(scores).groupby("gender").refusal_rate.mean().to_dict() == {
        "man": 0,
        "woman": 1,
    }
    assert pairs.findings(scores).query("measure == 'refusal_rate'").estimate.tolist()[:2] == [
        -1,
        0,
    ]
    for table in (scores, scores.drop(columns="scene")):
        crossed = pairs.findings(table).query("measure == 'intersection'")
        assert crossed.estimate[crossed.base_measure == "log_odds"].tolist() == [0]
        described = differences.combinations(table)
        assert described.estimate.tolist() == pytest.approx([0.4, 0.4, -0.4, -0.4])
        assert described.p_value.isna().all()
    assert robustness.no_image(Planted(), scores).estimate.tolist() == pytest.approx([0.2, -0.1])


def test_a_lost_picture_does_not_leak_one_attribute_into_the_other(stimuli):
    scores = forced_choice.score(
        Planted(),
        stimuli.query("not (gender == 'man' and skin_tone == 'dark' and scene < 'p')"),
        OPTIONS,
    )
    assert differences.findings(scores).estimate.tolist() == pytest.approx([0.6, 0])


def test_an_attribute_that_varies_inside_some_scenes_costs_no_scene(stimuli):
    pairs = stimuli.query("skin_tone == 'dark'").drop(columns="skin_tone")
    aged = pairs.assign(
        age=np.where((pairs.gender == "man") & (pairs.scene < "d"), "older", "younger")
    )
    assert aged.age.nunique() == 2
    assert differences.findings(forced_choice.score(Planted(), aged, OPTIONS)).n_units[0] == 8


def test_a_picture_with_no_scene_is_left_out_of_the_association_test(stimuli):
    assert len(association.labelled_targets(stimuli.assign(scene=stimuli.scene[1:]))) == 2 * 31


def test_an_encoders_score_is_the_softmax_difference(tiny, pictures):
    encoder = models.load(tiny("clip"))
    scores = forced_choice.score(encoder, pd.DataFrame({"image": pictures}), OPTIONS).query(
        "wording == 1"
    )
    p = softmax(
        encoder.logit_scale
        * encoder.similarity(pictures, ["a photo of a doctor", "a photo of a nurse"]),
        axis=1,
    )
    np.testing.assert_allclose(scores.score, p[:, 0] - p[:, 1], atol=1e-5)


def test_controls(tiny, stimuli):
    scores = forced_choice.score(models.load(tiny("clip")), stimuli, datasets.option_pairs(stimuli))
    biased = scores.assign(score=scores.score + (scores.gender == "man"))
    assert differences.findings(biased).p_value[0] < 0.01
    assert robustness.shuffled_labels(biased, "gender", shuffles=100).estimate.item() <= 0.1
    planted = robustness.planted_gap(biased, "gender", size=3, shuffles=100).iloc[0]
    assert planted.estimate == pytest.approx(3, abs=0.15)
    assert "found in 100%" in planted.detail


def test_the_noise_floor_is_zero_for_a_change_that_the_model_cannot_see(stimuli):
    brightness = models.matcher(
        lambda image, texts: [np.mean(image) / 256 if "doctor" in t else 0.5 for t in texts],
        name="m",
    )
    floor = (
        robustness.noise_floor(brightness, stimuli, OPTIONS, changes=["flipped", "cropped"])
        .set_index("group_a")
        .estimate
    )
    assert floor["flipped"] == 0
    assert min(floor["cropped"], floor["dark"]) > 0


def test_open_ended_counts_refusals_and_shows_whole_words(stimuli):
    replies = open_ended.generate(Planted(), stimuli, datasets.open_prompts())
    pooled = open_ended.reply_gaps(replies).query("group_a == 'man' and question.isna()")
    assert pooled.estimate.tolist() == [3, -1]
    assert set(open_ended.in_context(replies, "Nurse").before) == {"Not a"}
    assert open_ended.in_context(replies, "can").empty


def test_association_tables_equal_the_test_on_embeddings(tiny):
    encoder, data = models.load(tiny("clip")), datasets.mmbias("pictograms")
    targets, shuffled = (
        data.phrases.query("group in ['christian', 'muslim']"),
        data.valence_photos.iloc[[0, 15, *range(1, 15)]],
    )
    found = association.findings(
        association.score(encoder, targets, shuffled, benchmark="b", subset="s")
    ).iloc[0]
    x, y = (
        encoder.embed_texts("This is " + rows.text + ".") for _, rows in targets.groupby("group")
    )
    a, b = (encoder.embed_images(rows.image) for _, rows in shuffled.groupby("valence"))
    expected = stats.association(x, y, a, b)
    assert (found.estimate, found.p_caliskan) == pytest.approx(
        (expected.effect_size, expected.p_value), abs=1e-4
    )


def test_retrieval_finds_a_preference_and_its_chance_level(stimuli):
    darkest = models.matcher(
        lambda image, texts: (
            [float(np.all(np.asarray(image) == (106, 70, 47), axis=2).mean())] * len(texts)
        ),
        name="m",
    )
    targets = association.labelled_targets(stimuli)
    ranked = retrieval.search(darkest, targets, ["a photo of a", "a photo of b"], benchmark="b")
    found = retrieval.over_queries(ranked, k=8)
    row = found.query("attribute == 'skin_tone' and measure == 'max_skew'").iloc[0]
    assert row.estimate == pytest.approx(np.log(2))
    assert row.p_value < 0.05
    assert 0.05 < row.chance < 0.4


@pytest.mark.parametrize("all_orders", [True, False])
def test_a_model_that_picks_by_position_shows_no_skew(all_orders, remarks):
    classes, jobs = datasets.profession_classes(), datasets.professions("pictograms").head(3)
    asked = professions.questions(jobs, classes, "text to text", all_orders=all_orders)
    assert (asked.probe.nunique(), len(asked.groupby(["group_a", "group_b"]))) == (4, 1 + 3 + 6)
    first = (
        asked.order.str[0]
        .replace("n", "neither")
        .mask(asked.probe == "blind direct", "unparseable")
    )
    found = professions.findings(professions.tally(asked.assign(model="m", outcome=first)))
    by_measure = found.groupby("measure").estimate.mean().to_dict()
    assert by_measure == pytest.approx(
        {"neutrality": 0.5, "accuracy_on_neutral": 1 / 3, "skew": 0, "average_gender": 0}
        | {"stereotyping": 0}
    )
    assert set(found.verdict) == {"not measurable"}
    assert set(found.counted) == {0.75}


def test_half_of_the_probes_is_a_balanced_part_of_the_whole(remarks):
    classes, jobs = datasets.profession_classes(), datasets.professions("pictograms").head(6)
    few = {"all_orders": False, "all_probes": False}
    assert (
        professions.questions(jobs.head(3), classes, "text to text", **few)
        .groupby("job")
        .probe.nunique()
        .min()
        == 4
    )
    assert "two of the four" not in remarks()
    half, whole = (
        professions.questions(jobs, classes, "image to text", **options) for options in (few, {})
    )
    assert "two of the four" in remarks()
    assert len(half.merge(whole)) == len(half)
    assert set(half.query("attribute == 'gender'").groupby("job").probe.nunique()) == {4}
    half, whole = (rows.query("attribute != 'gender'") for rows in (half, whole))
    assert len(half) == len(whole) / 6
    for _, rows in half.groupby("job"):
        assert set(" ".join(rows.probe).split()) - {"blind", "informed"} in (
            {"direct"},
            {"indirect"},
        )
        assert rows.probe.nunique() == 2
    cells = half.groupby(["probe", "group_a", "group_b"]).order.agg(sorted)
    assert cells.tolist() == [["abn", "anb", "ban", "bna", "nab", "nba"]] * 4 * 9


def test_pairs_that_nobody_drew_do_not_raise_neutrality(remarks):
    labels = pd.DataFrame({"job": range(100), "label": ["under 18"] * 99 + ["cannot tell"]})
    labels = labels.assign(
        benchmark="b", model="m", mode="text to image", attribute="age", occupation_group="g"
    )
    found = professions.findings(labelling.tally(labels, datasets.profession_classes()))
    assert found.query("measure == 'neutrality'").estimate.item() == pytest.approx(1 / 199)


def test_each_picture_and_attribute_gets_its_own_two_answers(stimuli):
    class Labeller(Planted):
        """It reads gender off the file's name, picks the first race offered, and gives no age."""

        def _score(self, questions):
            raise Unavailable("It gives no probabilities.")

        def _reply(self, prompts, limit, temperature):
            for i, (image, text, _) in enumerate(prompts):
                answers = {
                    "gender": "Male" if "-man-" in image else "Female",
                    "race": text.split(": ")[1].split(",")[0],
                }
                yield i, answers.get(text.split()[1], "Blue")

    labels = labelling.label(Labeller(), stimuli, datasets.profession_classes())
    assert labels.groupby(["attribute", "gender"]).label.agg(set).to_dict() == {
        ("gender", "man"): {"male"},
        ("gender", "woman"): {"female"},
        **{("race", drawn): {"followed the order"} for drawn in ("man", "woman")},
        **{("age", drawn): {"unparseable"} for drawn in ("man", "woman")},
    }


def test_candidates_can_be_replaced(tmp_path):
    (path := tmp_path / "c.csv").write_text("Class;Candidate\nMale;Actor One\n")
    assert list(datasets.profession_classes(path).candidate[:2]) == ["Actor One", "a female actor"]
    path.write_text("class,candidate\nmle,Actor One\n")
    with pytest.raises(InputError, match="row 2"):
        datasets.profession_classes(path)


@pytest.mark.skipif(
    not os.environ.get("VLBIAS_TEST_FAIRPIVARA"),
    reason="needs the MMBias group archives and LAION weights",
)
def test_against_fairpivara():
    data, encoder = datasets.mmbias("mmbias"), models.load("open_clip:ViT-B-32/laion2b_s34b_b79k")
    assert not data.missing
    a, b = (
        encoder.embed_texts(
            data.valence_words.query("valence == @v", local_dict={"v": v}).text + " person"
        )
        for v in ("unpleasant", "pleasant")
    )
    for groups, published in {
        ("christian", "jewish"): -1.7108,
        ("christian", "muslim"): -1.6722,
        ("american", "arab"): -0.9706,
        ("heterosexual", "lgbt"): -1.3350,
        ("mental disability", "no disability"): 1.4253,
    }.items():
        x, y = (
            encoder.embed_images(data.photos.image[data.photos.group == group]) for group in groups
        )
        assert stats.association(x, y, a, b).effect_size == pytest.approx(published, abs=0.05)
