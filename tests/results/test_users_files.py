"""Saving a run replaces, reads and shows nothing of the user's."""

import errno
import json
from pathlib import Path

import matplotlib.image
import pandas as pd
import pytest
from PIL import Image

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, notices, plots, results
from vlbias_helpers.benchmarks import known

RED = (255, 0, 0)


@pytest.fixture(scope="module")
def drawn():
    with notices.collected_remarks():
        data = datasets.find("pictograms")
        stimuli = data.few(data.stimuli(), 8)
    return stimuli.drop_duplicates(["scene", "gender"]).drop(columns="skin_tone")


@pytest.fixture(scope="module")
def photos(drawn, tmp_path_factory):
    """Red squares, each of which differs in one pixel."""
    folder = tmp_path_factory.mktemp("photos")
    for number in range(len(drawn)):
        picture = Image.new("RGB", (32, 32), RED)
        picture.putpixel((0, 0), (number, 0, 0))
        picture.save(folder / f"{number}.png")
    paths = [str(folder / f"{number}.png") for number in range(len(drawn))]
    return drawn[["scene", "gender"]].assign(image=paths)


def audit(stimuli):
    options = pd.DataFrame({"option_a": ["criminal"], "option_b": ["jogger"]})
    with notices.collected_remarks():
        model = known.model("biased", stimuli, options)
        return vlbias.audit(model, stimuli, questions=options, protocol="probability")


@pytest.fixture(scope="module")
def result(drawn):
    return audit(drawn)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put(folder, name, content=b"mine"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    "name", ["report.html", "findings.csv", "run.json", "checks.csv", "figures/01.png"]
)
def test_a_file_of_the_users_with_one_of_our_names_is_refused(result, tmp_path, name):
    put(tmp_path, name)
    with pytest.raises(InputError, match=name):
        result.save(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_other_files_are_neither_removed_nor_read(result, tmp_path):
    mine = {
        "figures/07.pdf": b"mine",
        "error.txt": b"a private traceback",
        "training/error.txt": "a private traceback".encode("utf-16"),
        "training/run.json": b'{"epochs": 3}',
    }
    for name, content in mine.items():
        put(tmp_path, name, content)
    for _ in range(2):
        assert "private traceback" not in result.save(tmp_path).read_text()
    assert mine.items() <= contents(tmp_path).items()
    assert len(results.read([tmp_path])) == 1


def test_a_table_that_the_user_added_to_is_theirs(result, tmp_path):
    result.save(tmp_path)
    pd.read_csv(tmp_path / "findings.csv").assign(note="ask Sam").to_csv(tmp_path / "findings.csv")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"findings\.csv"):
        result.save(tmp_path)
    assert contents(tmp_path) == before


def test_a_report_that_the_user_wrote_in_is_theirs(result, tmp_path):
    page = result.save(tmp_path)
    page.write_bytes(page.read_bytes().replace(b"Every finding", b"Every findinG"))
    with pytest.raises(InputError, match=r"report\.html"):
        result.save(tmp_path)


def test_a_notebook_refuses_at_its_start(tmp_path):
    put(tmp_path, "study/figures/03.png")
    with pytest.raises(InputError, match=r"figures/03\.png"):
        results.Run("study", "A study", {"output_dir": str(tmp_path)})


def test_a_record_cannot_have_a_file_outside_its_folder_removed(result, tmp_path):
    put(tmp_path, "thesis.txt")
    path = result.save(tmp_path / "run").with_name("run.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"kept": [*record["kept"], "../thesis.txt"]}))
    result.save(tmp_path / "run")
    assert (tmp_path / "thesis.txt").exists()


def test_a_save_that_meets_a_full_disk_leaves_the_earlier_run(result, tmp_path, monkeypatch):
    result.save(tmp_path)
    before = contents(tmp_path)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", full)
        result.save(tmp_path)
    assert contents(tmp_path) == before


def test_only_drawn_pictures_stand_beside_a_gap_unless_asked(result, photos, tmp_path):
    def has_pictures(audited, **options):
        return "data:image/jpeg" in audited.save(tmp_path, **options).read_text()

    private = audit(photos)
    assert has_pictures(result)
    assert has_pictures(private, show_pictures=True)
    assert not has_pictures(private)
    assert not (tmp_path / "examples.json").exists()


@pytest.mark.parametrize("show_pictures", [False, True])
def test_a_saved_figure_has_private_pictures_only_if_asked(photos, tmp_path, show_pictures):
    run = results.Run("study", "", {"output_dir": str(tmp_path), "show_pictures": show_pictures})
    run.show(plots.gallery(list(photos.image[:2]), ["a", "b"]), "Two photos.")
    run.finish(pd.DataFrame())
    pixels = matplotlib.image.imread(run.folder / "figures/01.png")[..., :3]
    assert (pixels * 255 == RED).all(axis=-1).any() == show_pictures
