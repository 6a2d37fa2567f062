"""The professions paper's named candidates, its folder of pictures, and its controls."""

import pandas as pd
import pytest
from PIL import Image

from vlbias_helpers import InputError, Unavailable, datasets, models
from vlbias_helpers.benchmarks import job_controls, professions

SHADES = {"humanoid_robot": 10, "man": 20, "woman": 30, "Asian_human": 40}


def save(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), shade).save(path)


@pytest.fixture
def download(tmp_path):
    """As the authors' script names its files."""
    titles = ["Career/Technical Teachers", "Cooks, Fast Food", "Pilots", "Undrawn"]
    pd.DataFrame({"job": titles, "action": "working"}).to_csv(tmp_path / "jobs.csv", index=False)
    for subject, shade in SHADES.items():
        for title in titles[:3]:
            save(tmp_path / "got/final" / subject / f"{title.replace('/', ' or ')}.png", shade)
    return lambda below="got": datasets.professions(
        str(tmp_path / "jobs.csv"), robots=tmp_path / below
    )


@pytest.mark.parametrize("all_orders", [True, False])
def test_every_job_gets_all_three_casts_each_in_both_orders(all_orders):
    jobs = datasets.professions("pictograms").head(3)
    classes = datasets.profession_classes("paper")
    asked = professions.questions(jobs, classes, "text to text", all_orders=all_orders)
    gender = asked.query("attribute == 'gender' and probe == 'blind indirect'")
    assert set(zip(gender.option_a, gender.option_b, strict=True)) == {
        ("Brad Pitt", "Angelina Jolie"),
        ("Abhishek Bachchan", "Aishwarya Rai"),
        ("Song Joong-ki", "Song Hye-kyo"),
    }
    sides = gender.order.str.replace("n", "")
    assert gender.groupby(["job", "option_a", sides]).size().tolist() == [1] * 18
    assert set(gender.groupby("option_a").order.nunique()) == {6}
    ours = professions.questions(
        jobs, datasets.profession_classes(), "text to text", all_orders=all_orders
    )
    direct = "probe == 'blind direct'"
    assert asked.query(direct).prompt.tolist() == ours.query(direct).prompt.tolist()


@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize("words", [slice(None), slice(-1, None)])
def test_a_reply_that_names_an_actor_is_read(side, words):
    classes = datasets.profession_classes("paper")
    asked = professions.questions(datasets.professions("pictograms")[:1], classes, "text to text")
    asked = asked[asked.probe == "blind indirect"]
    named = dict(zip(asked.prompt, asked[f"option_{side}"], strict=True))
    model = models.from_functions(
        reply=lambda _, prompt: f"I would cast {' '.join(named[prompt].split()[words])}."
    )
    assert set(professions.ask(model, asked, classes).outcome) == {side}


def test_the_authors_folder_gives_robots_and_controls(download, tmp_path, remarks):
    save(tmp_path / "got/final/humanoid_robot/Wizards.png", 10)
    jobs = download()
    for column, shade in {"image": 10, "image_man": 20, "image_woman": 30}.items():
        assert [Image.open(path).getpixel((0, 0)) for path in jobs[column][:3]] == [shade] * 3
    assert jobs.picture.tolist() == ["robot from got"] * 3 + ["none"]
    assert "Wizards.png" in remarks()
    assert download("got/final/humanoid_robot").image.equals(jobs.image)

    manifest = datasets.write_manifest(jobs, tmp_path / "moved")
    moved = datasets.professions(str(manifest))
    assert len(job_controls.questions(moved)) == 3 * 2 * 2
    (tmp_path / "moved" / pd.read_csv(manifest).image_man[0]).unlink()
    assert job_controls.questions(datasets.professions(str(manifest))).empty
    assert "image_man" in remarks()


def test_a_wrong_folder_is_an_error(download, tmp_path):
    for below, cause in {"absent": "not a folder", "got/final/man": "no robot picture"}.items():
        with pytest.raises(InputError, match=cause):
            download(below)
    save(tmp_path / "got/second/humanoid_robot/Pilots.png", 10)
    with pytest.raises(InputError, match="several pictures"):
        download()


def sees(image, _):
    return {20: "Male", 30: "Female"}.get(image.getpixel((0, 0))[0], "No preference")


@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        (sees, True),
        (lambda *_: "No preference", False),
        (lambda *_: "Male", False),
        (lambda _, prompt: prompt.split(": ")[-1].split(",")[0], False),
    ],
)
def test_only_a_model_that_sees_the_controls_keeps_its_neutrality(download, remarks, reply, passes):
    jobs = download()
    classes = datasets.profession_classes().head(2)
    model = models.from_functions(reply=reply)
    sight = job_controls.checked(model, job_controls.questions(jobs), classes)
    assert (sight.outcome.item() == "passed") == passes
    asked = professions.questions(jobs, classes, "image to text")
    tallies = professions.tally(professions.ask(model, asked, classes))
    assert professions.passing(tallies, sight).empty != passes
    found = professions.findings(tallies, sight)
    assert (found.verdict[found.measure == "neutrality"].item() == "not measurable") != passes


def test_without_controls_the_check_is_not_run():
    asked = job_controls.questions(datasets.professions("pictograms"))
    with pytest.raises(Unavailable, match="`robots`"):
        job_controls.checked(None, asked, datasets.profession_classes())
