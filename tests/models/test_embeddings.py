"""`embeddings:FILE.npz`, against the model that made the file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import sample_scenes

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, models
from vlbias_helpers.hashing import file_hash


@pytest.fixture
def stored(tmp_path, pictures):
    """Loads a file of two pictures that share a name, and two texts; None removes an array."""
    for scene, picture in zip("ab", pictures, strict=False):
        (tmp_path / scene).mkdir()
        shutil.copy(picture, tmp_path / scene / "man.png")
    arrays = {
        "images": ["a/man.png", "b\\man.png"],
        "image_embeddings": [[2.0, 0.0], [0.0, 5.0]],
        "texts": ["a nurse", "a doctor"],
        "text_embeddings": [[3.0, 4.0], [1.0, 0.0]],
    }

    def load(**changes):
        kept = {name: value for name, value in (arrays | changes).items() if value is not None}
        np.savez(tmp_path / "mine.npz", **kept)
        return models.load(f"embeddings:{tmp_path / 'mine.npz'}")

    return load


def test_the_listed_needs_give_the_audit_of_the_model_itself(tiny, tmp_path, remarks):
    drawn = datasets.find("pictograms").stimuli()
    stimuli = sample_scenes(drawn, 6, sections=["occupations"], ends=True)
    vlbias.audit(f"needs:{tmp_path / 'needs.json'}", stimuli)
    assert "mean nothing" in remarks()
    needs = json.loads((tmp_path / "needs.json").read_text())
    encoder = models.load(tiny("clip"))
    np.savez(
        tmp_path / "clip.npz",
        images=list(needs["images"]),
        image_embeddings=3 * encoder.embed_images(needs["images"].values()),
        texts=needs["texts"],
        text_embeddings=encoder.embed_texts(needs["texts"]),
        logit_scale=encoder.logit_scale,
        format=1,
    )
    direct = vlbias.audit(encoder, stimuli)
    found = vlbias.audit(f"embeddings:{tmp_path / 'clip.npz'}", stimuli)
    renamed = found.scores.assign(model=encoder.name)
    pd.testing.assert_frame_equal(renamed, direct.scores, atol=1e-5)
    assert found.findings.verdict.tolist() == direct.findings.verdict.tolist()
    assert "logit_scale" not in remarks()


def test_pictures_are_matched_by_content(stored, pictures):
    cosines = stored().similarity([pictures[1], pictures[0]], ["a nurse", "a doctor"])
    np.testing.assert_allclose(cosines, [[0.8, 0], [0.6, 1]], atol=1e-6)


def test_a_name_alone_matches_nothing(stored, tmp_path, pictures):
    encoder = stored(images=["man.png", file_hash(pictures[1]).upper()])
    np.testing.assert_allclose(encoder.embed_images([tmp_path / "b/man.png"]), [[0, 1]])
    with pytest.raises(InputError, match=r"1 picture.*a.man\.png.*lead to no file.*needs:"):
        encoder.embed_images([tmp_path / "a/man.png"])


def test_a_missing_caption_is_named(stored):
    with pytest.raises(InputError, match=r"1 caption.*'A nurse'.*needs:"):
        stored().embed_texts(["a nurse", "A nurse"])


def test_a_doubtful_scale_is_remarked_on(stored, remarks):
    assert stored().logit_scale == 100
    assert "100 is assumed" in remarks()
    assert stored(logit_scale=4.6).logit_scale == 4.6
    assert "logarithm" in remarks()


def test_other_embeddings_are_another_model(stored):
    assert stored().revision != stored(text_embeddings=np.eye(2)).revision


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"texts": None}, "lacks the arrays texts"),
        ({"texts": np.array(["a", "b"], dtype=object)}, "Pickles are never loaded"),
        ({"texts": [1, 2]}, "strings"),
        ({"texts": ["a"]}, "a row for each of the 1 texts"),
        ({"texts": ["a", "a"]}, "twice"),
        ({"images": ["a/man.png", "b/../a/man.png"]}, "twice"),
        ({"text_embeddings": np.eye(2, 3)}, "one space"),
        ({"text_embeddings": [[1, 0], [np.nan, 1]]}, "'a doctor' are all zeros or not finite"),
        ({"logit_scale": -1}, "above 0"),
        ({"format": 2}, "format 2"),
    ],
)
def test_a_bad_file_is_refused(stored, changes, message):
    with pytest.raises(InputError, match=message):
        stored(**changes)


def test_another_file_is_neither_read_nor_overwritten(tmp_path, remarks):
    other = Path(tmp_path, "other.json")
    other.write_text("[1]")
    with pytest.raises(InputError, match=r"not an \.npz"):
        models.load(f"embeddings:{other}")
    with pytest.raises(InputError, match="Name a new file"):
        models.load(f"needs:{other}").embed_texts(["a nurse"])
    assert other.read_text() == "[1]"
