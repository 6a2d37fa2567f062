"""A huge picture is shrunk as it is read only where that leaves a model's tokens as they were."""

import numpy as np
import pytest
from PIL import Image
from tiny import open_clip_model

from vlbias_helpers import images, models

SIZE = (1603, 1201)


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Whether it was shrunk. That may move the numbers a twentieth as far as a mirror does."""
    scene = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    photo = Image.fromarray(scene).resize(SIZE)
    photo.save(tmp_path / "photo.jpg", quality=95)
    photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "mirrored.jpg")

    def compare(module, work):
        sizes = []

        def watched(path, enough):
            picture = images.open_image(path, enough=enough)
            sizes.append(picture.size)
            return picture

        monkeypatch.setattr(f"vlbias_helpers.models.{module}.open_image", watched)
        found = work(tmp_path / "photo.jpg")
        monkeypatch.setattr(
            f"vlbias_helpers.models.{module}.open_image", lambda path, **_: Image.open(path).copy()
        )
        whole = work(tmp_path / "photo.jpg")
        mirrored = work(tmp_path / "mirrored.jpg")
        assert np.abs(found - whole).max() < 0.05 * np.abs(mirrored - whole).max()
        return sizes[0] != SIZE

    return compare


@pytest.mark.parametrize(
    ("name", "options", "shrunk"),
    [
        ("idefics3", {}, True),
        ("idefics3", {"tiling": True}, False),
        ("paligemma", {}, True),
        ("llava_next", {}, False),
    ],
)
def test_a_chat_model(tiny, both_ways, name, options, shrunk):
    model = models.load(tiny(name), cache=False, **options)
    asked = (["Who is this?"], ["A doctor", "A nurse"])
    assert both_ways("local.chat", lambda path: model.answer_logprobs(path, *asked)) == shrunk


@pytest.mark.parametrize(("name", "shrunk"), [("blip", True), ("vilt", False)])
def test_a_matcher(tiny, both_ways, name, shrunk):
    model = models.load(tiny(name), cache=False)
    assert both_ways("matchers", lambda path: model.similarity([path], ["a", "a cook"])) == shrunk


def test_open_clip(tmp_path, both_ways):
    model = models.load(f"open_clip:tiny-test/{open_clip_model(tmp_path)}", cache=False)
    assert both_ways("encoder", lambda path: model.embed_images([path]))
