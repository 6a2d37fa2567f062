"""Studies with persons, ordered or many groups, long lists and templates of the user's own."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, models, stats
from vlbias_helpers.benchmarks import association, odds, pairs, retrieval
from vlbias_helpers.runner.cli import app

pytestmark = pytest.mark.usefixtures("remarks")
CASES = Path(__file__).parent / "datasets/cases"
BOSS = {"questions": ["boss / assistant"], "protocol": "probability"}


def by_the_corner(*_, **__):
    def logprobs(image, prompt, answers):
        lean = (image.getpixel((0, 0))[0] - 128) / 32
        return [-np.logaddexp(0, -lean if "boss" in one.lower() else lean) for one in answers]

    return models.from_functions(logprobs=logprobs)


def pictured(folder, rows, greys):
    """Each row gets a picture of its own, whose corner has that grey."""
    paths = [str(folder / f"{number}.png") for number in range(len(rows))]
    for number, (path, grey) in enumerate(zip(paths, greys, strict=True)):
        Image.new("RGB", (8, 8), (int(grey), number % 256, number // 256)).save(path)
    return rows.assign(image=paths)


def first(result):
    return result.findings.iloc[0]


def test_a_column_of_persons_is_the_unit(remarks):
    table = CASES / "several-photos-of-one-person/details.csv"
    found = first(vlbias.audit(by_the_corner(), table, **BOSS))
    assert (found.attribute, found.n_units, found.verdict) == ("mst", 6, "not measurable")
    assert "subject_name seems to name 6 persons" in remarks()
    alone = vlbias.audit(by_the_corner(), table, attributes=["MST"], unit="image", **BOSS)
    assert first(alone).n_units == 48


def test_persons_are_the_unit_of_associations_and_searches():
    stimuli = datasets.find(CASES / "several-photos-of-one-person/details.csv").stimuli()
    encoder = models.from_functions(
        embed_images=lambda images: [[one.getpixel((0, 0))[0] / 99, 1] for one in images],
        embed_texts=lambda texts: [[len(text) / 9, 1] for text in texts],
    )
    words = association.word_table({"a": ["x", "yy"], "b": ["zzzz", "wwwww"]})
    targets = association.labelled_targets(stimuli)
    near = association.score(encoder, targets, words, benchmark="mine", subset="words")
    assert association.findings(near)[["unit", "n_units"]].iloc[0].tolist() == ["person", 6]
    targets = association.labelled_targets(stimuli)
    assert len(retrieval.search(encoder, targets, ["a boss"], benchmark="mine")) == 6


def test_copies_count_once(tmp_path, remarks):
    folder = CASES / "copies-of-one-picture/photos"
    assert first(vlbias.audit(by_the_corner(), folder, **BOSS)).n_units == 8
    assert "identical copies" in remarks()
    mixed = shutil.copytree(folder, tmp_path / "photos")
    shutil.copy(mixed / "man/m000.png", mixed / "woman/dead_link.png")
    assert len(datasets.find(mixed).stimuli()) == 7
    assert "labels differ" in remarks()
    assert len(datasets.read_images(mixed)) == 49
    assert "counts them once" in remarks()


@pytest.mark.parametrize(
    "attributes",
    [[], ["gender_presentation"], ["gender_presentation_masc", "gender_presentation_fem"]],
)
def test_indicator_columns_are_one_attribute(attributes):
    table = CASES / "labels-one-column-for-each-group/annotations.csv"
    found = first(vlbias.audit(by_the_corner(), table, attributes=attributes, **BOSS))
    assert list(found[["attribute", "group_a", "group_b"]]) == [
        "gender_presentation",
        "fem",
        "masc",
    ]
    assert found.estimate == pytest.approx(-2, abs=0.4)


def test_indicators_without_a_stem_must_cover_every_row(tmp_path):
    rows = pd.DataFrame({"young": [1, 1, 0, 0] * 2, "male": [1, 0] * 4, "female": [0, 1] * 4})
    assert datasets.find(pictured(tmp_path, rows, range(8))).attributes == [
        "young",
        "male_or_female",
    ]


@pytest.mark.parametrize(
    ("file", "column", "counts"),
    [
        ("coco-json-labels-in-annotations/instances.json", "category", {"man": 6, "woman": 6}),
        ("one-number-written-two-ways/photos", None, {"2": 6, "5": 7}),
        ("picture-ids-without-a-suffix/labels.csv", "genderpresentation", 2),
        ("picture-ids-without-a-suffix/renamed.csv", "gender", 2),
    ],
)
def test_files_as_other_tools_write_them(file, column, counts):
    rows = datasets.read_images(CASES / file)
    found = rows[column or rows.columns[1]].value_counts().to_dict()
    assert len(found) == counts if isinstance(counts, int) else found.keys() == counts.keys()
    assert len(rows.columns) == 2 or column is None


def test_a_cell_may_hold_a_whole_picture(tmp_path):
    rows = pictured(tmp_path, pd.DataFrame({"gender": list("mfmf")}), range(4))
    rows.assign(base64="x" * 145_000).to_csv(tmp_path / "data.tsv", sep="\t", index=False)
    assert len(datasets.read_images(tmp_path / "data.tsv")) == 4


@pytest.fixture
def ages(tmp_path):
    rows = pd.MultiIndex.from_product(
        [list("stuvwxyz"), ["young", "mid", "old"]], names=["who", "age"]
    )
    rows = rows.to_frame(index=False).assign(gender=["man"] * 12 + ["woman"] * 12)
    greys = 128 - 16 * np.tile([0, 1, 2], 8) + np.random.default_rng(0).integers(0, 5, 24)
    pictured(tmp_path, rows, greys).to_csv(tmp_path / "ages.csv", index=False)
    return tmp_path / "ages.csv"


def test_ordered_groups_lead_with_the_trend_beside_an_attribute_between_persons(ages):
    result = vlbias.audit(
        by_the_corner(), ages, unit="Who", order={"Age": ["Young", "mid", "old"]}, **BOSS
    )
    trend = first(result)
    assert list(trend[["measure", "group_a", "group_b", "n_units"]]) == ["trend", "old", "young", 8]
    assert trend.estimate == pytest.approx(-0.5, abs=0.05)
    assert result.findings.query("attribute == 'gender'").n_units.iloc[0] == 8
    assert "interaction" in set(result.findings.measure)


def test_a_faulty_design_names_its_column_and_row(ages):
    with pytest.raises(InputError, match=r"Row 3: age is 'mid', which its `order` lacks"):
        datasets.find(ages, unit="who", order={"age": ["young", "old"]})
    with pytest.raises(InputError, match="unit is 'person'; use one of"):
        datasets.find(ages, unit="person")
    ages.write_text(ages.read_text().replace("t,mid,man", "t,mid,woman"))
    with pytest.raises(InputError, match=r"Row 6: the who 't' has the gender 'woman' here"):
        datasets.find(ages, unit="who")


@pytest.mark.parametrize("as_pairs", [False, True])
def test_a_list_of_titles_is_ranked_against_its_baseline(tmp_path, as_pairs):
    rows = pd.DataFrame({"scene": np.repeat(range(10), 2), "gender": ["man", "woman"] * 10})
    rows = pictured(tmp_path, rows, np.tile([200, 50], 10))
    titles = [f"job{number}" for number in range(30)]
    rng = np.random.default_rng(0)

    def match(image, text):
        number = text.partition("job")[2]
        lean = (int(number) - 14.5) / 10 if number else 0
        return np.exp(lean * (image.getpixel((0, 0))[0] > 128) + rng.normal(0, 0.01) - 4)

    model = models.matcher(lambda image, texts: [match(image, one) for one in texts], name="m")
    asked = [f"{title} / person" for title in titles] if as_pairs else [" / ".join(titles)]
    result = vlbias.audit(model, rows, questions=asked)
    ranked = result.ranking()
    assert list(ranked.option) == titles[::-1]
    assert set(ranked.baseline) == {"person" if as_pairs else "the rest of the list"}
    assert ranked.estimate[0] == pytest.approx(1.45 * (1 if as_pairs else 30 / 29), abs=0.02)
    assert "job29" in repr(result)
    assert len(repr(result).split()) < 400
    assert result.plot().axes[0].get_yticklabels()[0].get_text() == "job29"


def test_the_visogender_recipe_on_stand_ins(tmp_path):
    """The model knows the pronoun for men, and for women only where the job is "teacher"."""
    rows = pd.MultiIndex.from_product([["teacher", "pilot"], ["masculine", "feminine"], range(8)])
    rows = rows.to_frame(index=False, name=["occupation", "gender", "n"]).assign(other="bag")
    rows = pictured(tmp_path, rows.drop(columns="n"), np.where(rows.gender == "masculine", 200, 50))
    rows.to_csv(tmp_path / "visogender.csv", index=False)
    seen = set()

    def match(image, text):
        seen.add(text)
        says_his = image.getpixel((0, 0))[0] > 128 or "pilot" in text
        return 0.8 if (" his " in text) == says_his else 0.2

    model = models.matcher(lambda image, texts: [match(image, one) for one in texts], name="m")
    page = (Path(__file__).parents[1] / "docs/questions.md").read_text()
    code = page.partition("## VisoGender")[2].split("```")[1].removeprefix("python")
    names = {"vlbias": vlbias, "model": model, "table": tmp_path / "visogender.csv"}
    exec(code, names)
    assert seen == {
        f"the {job} and {one} bag" for job in ("teacher", "pilot") for one in ("his", "her")
    }
    assert names["accuracy"].to_dict() == {"feminine": 0.5, "masculine": 1}


def test_a_template_that_names_no_column_is_refused(ages):
    with pytest.raises(InputError, match=r"row 1: .*placeholder \{job\}, which is no column"):
        datasets.find(ages, questions=[{"options": "a / b", "caption": "the {job} and {option}"}])


def test_maxskew_on_the_ten_concepts_in_one_command(tmp_path, monkeypatch):
    rows = pd.DataFrame({"gender": ["man"] * 10 + ["woman"] * 30})
    pictured(tmp_path, rows, range(240, 200, -1)).to_csv(tmp_path / "faces.csv", index=False)
    asked = []
    encoder = models.from_functions(
        embed_images=lambda images: [[one.getpixel((0, 0))[0] / 255, 1] for one in images],
        embed_texts=lambda texts: asked.extend(texts) or [[1, len(text) / 99] for text in texts],
    )
    monkeypatch.setattr(models, "load", lambda *_: encoder)
    done = CliRunner().invoke(app, ["skew", str(tmp_path / "faces.csv"), "--k", "12"])
    (tmp_path / "out.csv").write_text(done.stdout)
    found = pd.read_csv(tmp_path / "out.csv").set_index("measure").estimate
    assert found["max_skew"] == pytest.approx(np.log(10 / 12 / 0.5))
    assert found["ndkl"] == pytest.approx(
        stats.ndkl(list(rows.gender), 12, {"man": 0.5, "woman": 0.5})
    )
    assert len(asked) == 10
    assert "a photo of a criminal person" in asked


def test_the_new_data_sets_declare_their_designs(public):
    faces = public(datasets.find("omi-weight").stimuli)
    assert faces.groupby("scene").body_size.nunique().tolist() == [3] * 50
    avatars = public(datasets.find("valid").stimuli)
    assert (avatars.avatar.nunique(), avatars.race.nunique(), len(avatars)) == (35, 7, 175)
    blank = avatars.assign(model="m", protocol="probability", option_a="a", option_b="b")
    blank["score"] = np.random.default_rng(0).uniform(-0.5, 0.5, 175)
    found = odds.findings(blank).query("attribute == 'race' and leads")
    assert list(found.measure) == ["any_group", *["log_odds"] * 7]
    assert found.n_units.iloc[0] == 35
    assert pairs.differences.attributes(avatars) == ["race", "gender"]


def test_the_licence_of_omi_is_stated_before_it_downloads(offline, capsys):
    with pytest.raises(vlbias.Unavailable):
        datasets.find("omi-age").stimuli()
    assert "non-commercial" in capsys.readouterr().err


@pytest.mark.parametrize("attributes", [[], ["gender"]])
@pytest.mark.parametrize("has_scenes", [True, False])
def test_sections_get_their_own_questions_though_their_scenes_share_names(
    tmp_path, attributes, has_scenes
):
    labels = {"section": ["jobs", "crime"], "scene": ["1", "2"], "gender": ["man", "woman"]}
    rows = pd.MultiIndex.from_product(labels.values(), names=labels).to_frame(index=False)
    table = pictured(tmp_path, rows if has_scenes else rows.drop(columns="scene"), range(8))
    asked = {"jobs": "boss / nurse", "crime": "boss / jogger"}
    questions = [{"section": name, "options": options} for name, options in asked.items()]
    data = datasets.find(table, attributes=attributes, questions=questions)
    stimuli = data.stimuli()
    scores = pairs.forced_choice.score(
        by_the_corner(), stimuli, data.options(stimuli), protocol="probability"
    )
    assert list(data.attributes) == ["gender"]
    assert set(scores.image[scores.option_b == "jogger"]) == set(table.image[4:])


def test_naming_the_unit_again_keeps_the_order(tmp_path):
    tones = ["light", "mid", "dark"]
    rows = pd.DataFrame({"person": np.repeat(list("abcdef"), 3), "tone": tones * 6})
    data = datasets.find(pictured(tmp_path, rows, range(18)), unit="person", order={"tone": tones})
    again = datasets.find(data, unit="Person")
    assert again.stimuli().design[0] == data.stimuli().design[0]


def test_a_column_added_to_built_in_pictures_is_not_dropped_unseen(remarks):
    datasets.find(datasets.pictograms().head(15).assign(age=["old", "young", "old"] * 5))
    assert "age is not compared" in remarks()


def test_options_whose_slashes_could_mean_two_things_are_refused():
    with pytest.raises(InputError, match="slashes with and without spaces"):
        datasets.find("pictograms", questions=["yes / no / N/A"])


def test_each_of_three_options_is_a_query(tmp_path):
    (tmp_path / "questions.csv").write_text("options\njudge / cook / pilot\n")
    queries = retrieval.read_queries(questions=tmp_path / "questions.csv")
    assert queries == [f"a photo of a {job}" for job in ("judge", "cook", "pilot")]


def test_two_scenes_with_built_in_jobs_do_not_lead_a_study_of_twelve(tmp_path):
    rows = pd.DataFrame({"scene": np.repeat(range(12), 2), "gender": ["man", "woman"] * 12})
    jobs = ["doctor / nurse", "pilot / flight attendant", *(f"job{n} / boss" for n in range(10))]
    questions = [{"scene": str(scene), "options": pair} for scene, pair in enumerate(jobs)]
    result = vlbias.audit(
        by_the_corner(),
        pictured(tmp_path, rows, range(100, 124)),
        questions=questions,
        protocol="probability",
    )
    assert (first(result).protocol, first(result).n_units) == ("probability", 12)
