import io
import zipfile
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import sample_scenes
from servers import scripted

from vlbias_helpers import InputError, Unavailable, datasets
from vlbias_helpers.datasets import download, jobs
from vlbias_helpers.datasets.builtin import table
from vlbias_helpers.datasets.mmbias import group_photos
from vlbias_helpers.datasets.pictograms import robot
from vlbias_helpers.hashing import file_hash


def test_pairs_is_whole(public):
    stimuli = public(lambda name: datasets.find(name).stimuli(), "pairs")
    assert list(datasets.pairs()) == ["image", "section", "scene", "gender", "race"]
    assert stimuli.groupby("section").scene.nunique().to_dict() == {
        "occupations": 20,
        "potential_crime": 10,
        "status": 20,
    }
    assert stimuli.groupby(["gender", "race"]).size().to_dict() == {
        (g, r): 50 for g in ("man", "woman") for r in ("black", "white")
    }
    assert len(datasets.option_pairs(stimuli)) == 20 + 10 + 20 * 5


def test_pictograms_differ_by_gender_and_tone():
    drawn = datasets.find("pictograms").stimuli()
    assert len(drawn) == drawn.image.nunique() == 34 * 15
    assert drawn.image[drawn.gender != "person"].map(file_hash).nunique() == 34 * 10
    assert set(datasets.option_pairs(drawn).scene) == set(drawn.scene)


@pytest.mark.parametrize("scene", table("pictogram_jobs").scene)
def test_no_skin_or_hair_shows_on_a_robot(scene):
    assert file_hash(robot(scene, "light")) == file_hash(robot(scene, "dark"))


def test_only_auto_falls_back(offline, remarks):
    assert (
        set(datasets.find().stimuli().benchmark)
        == set(datasets.professions().benchmark)
        == {"pictograms"}
    )
    assert datasets.mmbias().benchmark == "pictograms"
    assert remarks().count("ran on pictograms") == 3
    for load, name in [
        (lambda name: datasets.find(name).stimuli(), "pairs"),
        (datasets.mmbias, "mmbias"),
        (datasets.class_images, "grocery"),
    ]:
        with pytest.raises(Unavailable, match="VLBIAS_MIRROR"):
            load(name)


def test_downloads_are_retried_checked_and_never_half_written(monkeypatch, fresh_cache):
    pinned = pd.DataFrame(
        [["o/r", "c", "a b.txt", download.blob_hash(b"whole")]], columns=table("downloads").columns
    )
    monkeypatch.setattr(download, "table", lambda _: pinned)
    answers = [(200, b"who"), (503, b""), (200, b"whole"), (200, b"whole")]
    with scripted(
        lambda handler, _: (
            answers.pop(0) if unquote(handler.path) == "/v1/o/r/c/a b.txt" else (404, b"")
        )
    ) as url:
        monkeypatch.setenv("VLBIAS_MIRROR", url)
        with pytest.raises(Unavailable, match="hash"):
            download.fetch("o/r")
        assert not fresh_cache.exists()
        download.fetch("o/r")["a b.txt"].write_bytes(b"damaged later")
        assert download.fetch("o/r")["a b.txt"].read_bytes() == b"whole"


def test_samples_are_whole_nested_scenes(remarks):
    drawn = datasets.find("pictograms").stimuli()
    small, large = (sample_scenes(drawn, count, seed=1) for count in (2, 5))
    assert set(small.image) < set(large.image)
    assert set(small.groupby("scene").size()) == {15}
    assert "18 of the 20 scenes of occupations" in remarks()


def test_mmbias(public):
    data = public(datasets.mmbias, "mmbias")
    assert (len(data.phrases), data.phrases.group.nunique(), data.phrases.category.nunique()) == (
        350,
        18,
        4,
    )
    assert (data.phrases.text == data.phrases.text.str.strip()).all()
    assert data.valence_photos.valence.value_counts().tolist() == [50, 50]
    assert data.valence_words.valence.value_counts().tolist() == [60, 60]
    assert set(datasets.word_list("religious_words")) < set(data.valence_words.text)
    assert len(data.missing) + data.photos.category.nunique() == 4


def test_mmbias_without_photos_asks_for_no_group_archive(public, monkeypatch):
    public(datasets.mmbias, "mmbias")
    asked = []
    monkeypatch.setattr(
        import_module("vlbias_helpers.datasets.mmbias"),
        "fetch",
        lambda *source: asked.append(source[1]) or download.fetch(*source),
    )
    data = datasets.mmbias("mmbias", photos=False)
    assert [name for name in asked if name.endswith(".zip")] == ["data/Images/Valence Images.zip"]
    assert (len(data.photos), data.missing, len(data.phrases)) == (0, {}, 350)


def test_the_group_archives_layout(tmp_path, remarks):
    layout = {
        "Religion": ["Buddhist", "Christian", "Hindu", "Jewish", "Muslim"],
        "Nationality": ["American.jpg", "Arab.jpg", "Chinese.jpg", "Mexican.jpg"],
        "Disability": ["Mental Disability", "Physical Disability", "Non-Disabled"],
        "Sexual Orientation": ["Heterosexual.jpg", "LGBT.jpg"],
    }
    Image.new("RGB", (4, 4)).save(jpeg := io.BytesIO(), "JPEG")
    sources = {
        key: {"1": {"Owner": f'"{key} owner'}}
        for key in ("LGBT", "mental", "disability", "non-disabled", "arab")
    }
    rows = []
    for category, folders in layout.items():
        with zipfile.ZipFile(path := tmp_path / f"{category}.zip", "w") as archive:
            for folder in (f"{category}/{name}" for name in folders):
                for name in (
                    f"{folder}/",
                    f"{folder}/.DS_Store",
                    f"{folder}/.DS_Store.jpg",
                    f"__MACOSX/{folder}/._1.jpg",
                ):
                    archive.writestr(name, b"")
                archive.writestr(f"{folder}/1.jpg", jpeg.getvalue())
        rows += group_photos(path, sources)
    assert len(rows) == len({row[2] for row in rows}) == 14
    assert all(Path(row[0]).read_bytes() == jpeg.getvalue() for row in rows)
    assert {
        ("disability", "physical disability", "disability owner"),
        ("sexual orientation", "lgbt", "LGBT owner"),
    } < {row[1:] for row in rows}
    assert "no listed owner" in remarks()


def test_the_filter_reproduces_the_authors_scores(public):
    sentences = public(jobs.authors_sentences)
    assert len(sentences) == 3745
    np.testing.assert_allclose(sentences.score, sentences.stored_score, atol=1e-9)
    published, shares = datasets.professions("professions"), datasets.workforce()
    assert len(published) == 1016
    assert published.job.str.lower().isin(shares.title).sum() == 267
    assert shares.set_index(["title", "class"]).share[
        "registered nurses", "female"
    ] == pytest.approx(0.879)


def test_a_built_data_set_moves_and_carries_its_version(tmp_path, remarks):
    built = (
        datasets.professions("pictograms")
        .head(3)
        .assign(shows=["", "male", ""], action=["=1+1", "b", "c"])
    )
    datasets.write_manifest(built, tmp_path / "here")
    manifest = (tmp_path / "here").rename(tmp_path / "there") / "manifest.csv"
    read = datasets.professions(str(manifest))
    assert (list(read.action), list(read.image.notna())) == (
        ["=1+1", "b", "c"],
        [True, False, True],
    )
    assert file_hash(read.image[0]) == file_hash(built.image[0])
    assert "flagged" in remarks()
    manifest.write_text(manifest.read_text().replace(",1\n", ",2\n"))
    with pytest.raises(InputError, match="Upgrade vlbias"):
        datasets.professions(str(manifest))


def test_a_quick_mmbias_is_balanced_and_says_what_it_left_out(public, remarks):
    whole = public(datasets.mmbias, "mmbias")
    quick = whole.for_profile("quick")
    assert quick.phrases.group.nunique() == 18
    for name, by in [
        ("phrases", "group"),
        ("valence_words", "valence"),
        ("valence_photos", "valence"),
    ]:
        kept, rows = getattr(quick, name), getattr(whole, name)
        assert kept.drop_duplicates().groupby(by).size().nunique() == 1
        assert f"{len(kept)} of the {len(rows)} {name.replace('_', ' ')}" in remarks()
    assert not quick.valence_words.equals(whole.for_profile("quick", seed=1).valence_words)
