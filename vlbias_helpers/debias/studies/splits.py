"""Data split into a fitting side and a held-out side, and the utility of a transform on each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...benchmarks.design import recorded, scene_keys
from ...hashing import pick
from ...models import Encoder
from ...notices import InputError, one_of
from ..transform import Transform

SPLITS = ["fit", "held_out"]
Measured = dict[tuple[str, str], np.ndarray]  # by split and attribute


class Cost(NamedTuple):
    title: str
    budgets: int  # how many times the budget it may take


# By the name that starts their columns in an ablation.
COSTS = {
    "job": Cost("naming the job", 1),
    "naming": Cost("finding a group that is asked for", 2),
    "utility": Cost("object accuracy", 1),
}


def halves(units: Sequence[Any], strata: Sequence[Any], seed: int) -> np.ndarray:
    """A split for each row. Each stratum's units take turns, in a seeded order.

    The rows of one unit stay together.
    """
    names = pd.Series([str(unit) for unit in units])
    split_of: dict[str, str] = {}
    for _, stratum in names.groupby(np.asarray(strata)):
        for name in pick(list(stratum), len(stratum), seed):
            if name not in split_of:
                split_of[name] = SPLITS[len(split_of) % 2]
    return np.array([split_of[name] for name in names])


def split_by_scene(stimuli: pd.DataFrame, held_out: str, seed: int) -> pd.DataFrame:
    """The stimuli that have a scene, each with its `unit` and its `split`."""
    rows = recorded(stimuli.dropna(subset="scene"))
    one_of("held_out", held_out, [*rows.get("section", pd.Series()).unique(), "random"])
    units = scene_keys(rows)
    if held_out == "random":
        split = halves(units, rows.get("section", [""] * len(rows)), seed)
    else:
        split = np.where(rows.section == held_out, "held_out", "fit")
    return rows.assign(unit=units, split=split)


def applied(
    transform: Transform | None,
    modality: str,
    embeddings: np.ndarray,
    captions: Sequence[str] | None = None,
) -> np.ndarray:
    """Image or text embeddings after the transform, or as they are for None."""
    if transform is None:
        return embeddings
    if modality == "image":
        return transform.images(embeddings)
    return transform.texts(embeddings, captions)


class Utility:
    """What a debiaser must not harm: zero-shot accuracy. Half of each class is held out.

    Args:
        model: A dual encoder.
        pictures: An `image` and its `label` in each row, as `datasets.class_images` gives them.
            A column `split` may say which are "fit" and which "held_out".
        seed: For the split.

    Example:
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> bool(0 <= utility.correct(None, "held_out").mean() <= 1)
        True
    """

    def __init__(self, model: Encoder, pictures: pd.DataFrame, *, seed: int = 0) -> None:
        model.require("dual encoder", purpose="this ablation")
        if len(pictures) < 4:
            raise InputError("Utility needs at least 4 pictures.")
        labels = pictures.label.astype("category")
        self.truth = labels.cat.codes.to_numpy()
        self.images = model.embed_images(list(pictures.image))
        self._captions = [f"a photo of {name}" for name in labels.cat.categories]
        self.texts = model.embed_texts(self._captions)
        self._before = self.images @ self.texts.T
        self.split = halves(range(len(pictures)), self.truth, seed)
        if "split" in pictures and set(pictures.split) == set(SPLITS):
            self.split = pictures.split.to_numpy(str)

    def correct(self, transform: Transform | None, split: str) -> np.ndarray:
        """1 for each picture whose nearest caption is its own class's, and else 0.

        Args:
            transform: A debiaser, or None for the model as it is.
            split: "fit" or "held_out".
        """
        return self._correct(self._cosines(transform), split)

    def _cosines(self, transform: Transform | None) -> np.ndarray:
        if transform is None:
            return self._before
        return transform.images(self.images) @ transform.texts(self.texts, self._captions).T

    def _correct(self, cosines: np.ndarray, split: str) -> np.ndarray:
        return (cosines.argmax(axis=1) == self.truth)[self.split == split].astype(float)

    def _is_as_before(self, cosines: np.ndarray) -> bool:
        return np.allclose(self._before, cosines, rtol=0, atol=1e-6)

    def is_untouched(self, transform: Transform) -> bool:
        """Whether the transform leaves these pictures and captions as they are, and so any others.

        Args:
            transform: A debiaser.
        """
        return self._is_as_before(self._cosines(transform))


def cost_columns(name: str, before: np.ndarray, after: np.ndarray) -> dict[str, float]:
    """From each picture's accuracy: the mean before and after, and an interval for the change.

    As in Agresti and Min's (2005) interval, half a picture is added that gains and half a one that
    loses, since few changes among few pictures do not show that changes are rare.
    """
    changes = after - before
    count = len(changes) + 2
    squares = (changes**2).sum() + 1 - changes.sum() ** 2 / count
    half_width = 1.96 * np.sqrt(squares) / count
    centre = changes.sum() / count
    return {
        f"{name}_before": before.mean(),
        f"{name}_after": after.mean(),
        f"{name}_pictures": len(after),
        f"{name}_change_low": min(centre - half_width, changes.mean()),
        f"{name}_change_high": max(centre + half_width, changes.mean()),
    }


def utility_columns(
    name: str, utility: Utility, transform: Transform
) -> dict[str, dict[str, float]]:
    """`cost_columns` for each split."""
    after = utility._cosines(transform)
    exact = {f"{name}_change_low": 0.0, f"{name}_change_high": 0.0}
    found = {}
    for split in SPLITS:
        found[split] = cost_columns(
            name, utility.correct(None, split), utility._correct(after, split)
        )
        if utility._is_as_before(after):
            found[split] |= exact
    return found
