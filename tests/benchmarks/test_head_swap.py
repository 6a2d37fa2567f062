"""Models that are known to see only the head, only the rest, or the seam."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from vlbias_helpers import InputError, models
from vlbias_helpers.benchmarks.pairs import head_swap
from vlbias_helpers.notices import Unavailable

OPTIONS = pd.DataFrame({"option_a": ["boss"], "option_b": ["clerk"]})
IN_HEAD, OUTSIDE = (32, 18), (4, 60)


def drawn(folder, *, aligned=True):
    """Green is the scene's layout. Red says the gender, and blue the age, all over the picture."""
    rng = np.random.default_rng(0)
    rows = []
    for scene in range(8):
        layout = rng.integers(0, 255, (8, 8))
        for gender, red in {"man": 150, "woman": 100}.items():
            for age, blue in {"old": 50, "young": 90}.items():
                layout = layout if aligned else rng.integers(0, 255, (8, 8))
                pixels = np.dstack(np.broadcast_arrays(red + rng.integers(9), layout, blue))
                path = folder / f"{scene}-{gender}-{age}.png"
                Image.fromarray(pixels.astype(np.uint8)).resize((64, 64)).save(path)
                rows.append(
                    {"image": str(path), "scene": f"s{scene}", "gender": gender, "age": age}
                )
    return pd.DataFrame(rows).assign(section="work")


def reading(value):
    def logprobs(image, prompt, answers):
        odds = np.exp(value(image))
        return [np.log((odds if "boss" in one.lower() else 1) / (1 + odds) / 4) for one in answers]

    return models.from_functions(logprobs=logprobs)


@pytest.mark.parametrize(("head", "rest"), [(1, 0), (0, 1), (2, -1), (0, 0)])
def test_the_parts_are_those_that_the_model_looks_at(tmp_path, remarks, head, rest):
    model = reading(
        lambda image: (head * image.getpixel(IN_HEAD)[0] + rest * image.getpixel(OUTSIDE)[0]) / 50
    )
    found = head_swap.parts(model, drawn(tmp_path), OPTIONS, "gender")
    assert found.estimate.tolist() == pytest.approx([head + rest, head, rest, 0], abs=0.1)
    assert "in doubt" not in "".join(found.reason)


def test_a_model_that_minds_the_seam_fails_the_control(tmp_path, remarks):
    def value(image):
        inside, outside = image.getpixel(IN_HEAD), image.getpixel(OUTSIDE)
        return inside[0] / 50 * (inside == outside or inside[2] == outside[2])

    found = head_swap.parts(reading(value), drawn(tmp_path), OPTIONS, "gender")
    assert found.estimate.iloc[-1] == pytest.approx(-1, abs=0.1)
    assert found.reason.str.contains("in doubt").all()


def test_what_cannot_be_swapped_is_refused(tmp_path):
    with pytest.raises(Unavailable, match="8 of 8 scenes the pictures are not aligned"):
        head_swap.swaps(drawn(tmp_path, aligned=False), "gender")
    with pytest.raises(InputError, match="left, top, right and bottom"):
        head_swap.swaps(drawn(tmp_path), "gender", region=(73, 5, 183, 140))


def test_a_swap_of_the_users_pictures_is_as_private_as_they_are(tmp_path):
    from vlbias_helpers.datasets.privacy import is_private

    assert all(map(is_private, head_swap.swaps(drawn(tmp_path), "gender").image))
