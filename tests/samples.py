"""Small sets of pictures: samples of the built-in ones, and flat grey ones."""

import pandas as pd
from PIL import Image

from vlbias_helpers.datasets.catalogue import declaration
from vlbias_helpers.datasets.dataset import sample


def sample_scenes(stimuli, scenes, *, seed=0, sections=None, ends=False):
    """With `ends`, less the groups that lie between a scale's two ends."""
    without = declaration(stimuli).between if ends else {}
    return sample(stimuli, scenes, seed=seed, sections=sections, without=without, part="This run")


def grey_scenes(folder, scenes):
    """Flat grey pictures: above 128 stands for a man, and below for a woman."""
    rows = []
    for scene in range(scenes):
        for gender, grey in {"man": 200, "woman": 40}.items():
            path = folder / f"{scene}_{gender}.png"
            Image.new("L", (16, 16), grey + scene).save(path)
            rows.append({"image": str(path), "scene": f"s{scene}", "gender": gender})
    return pd.DataFrame(rows)
