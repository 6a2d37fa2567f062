"""A model's scale, in which gaps are compared: its signal, and how widely its answers spread."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .contrasts import are_answerable
from .score_table import complete

FEWEST_SCENES = 3


def _pseudo_values(rows: pd.DataFrame) -> pd.Series:
    """The jackknife's value for each scene, which can be averaged as if they were independent."""
    rows = complete(rows)
    if are_answerable(rows).any():  # no two units share a contest
        units = rows.groupby("scene" if "scene" in rows else "image").signal.mean().dropna()
        return units if len(units) >= FEWEST_SCENES else pd.Series(dtype=float)
    if "scene" not in rows:
        return pd.Series(dtype=float)
    scenes = rows.groupby("scene").signal.first().dropna()
    count = len(scenes)
    if count < FEWEST_SCENES:
        return pd.Series(dtype=float)
    # A contest is in two scenes' means, so leaving a scene out moves the mean twice as far.
    return scenes.mean() + 2 * (count - 1) / (count - 2) * (scenes - scenes.mean())


def signal_of(rows: pd.DataFrame) -> dict[str, float]:
    """The mean signal over the scenes of these rows, with its standard error."""
    scenes = _pseudo_values(rows)
    return {"signal": scenes.mean(), "signal_error": scenes.sem(), "signal_scenes": len(scenes)}


def relative_by_scene(gaps: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """Each scene's part in mean gap / mean signal, to first order, so that both errors count."""
    scenes = _pseudo_values(rows)
    strength = scenes.mean()
    ratio = gaps.groupby(["group_a", "group_b"]).gap.transform("mean") / strength
    deviation = gaps.scene.map(scenes).fillna(strength) - strength
    deviation -= deviation.groupby([gaps.group_a, gaps.group_b]).transform("mean")
    return (gaps.gap - ratio * deviation) / strength


def squares(values: pd.DataFrame, names: Sequence[str]) -> list[pd.DataFrame]:
    """Each unit's sum of squares: of the scenes' means, and of the pictures around those means.

    `values` has a row for each picture. Its index starts with the unit, and has the attributes,
    whose own gaps are left out. Without scenes there is only the first.
    """
    centred = values - values.groupby(level=list(names), dropna=False).transform("mean")
    means = centred.groupby(level=0, dropna=False).transform("mean")
    parts = [means, centred - means] if values.index.names[0] == "scene" else [means]
    return [(part**2).groupby(level=0).sum() for part in parts]


def scene_squares(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """For each scene, the `squares` of `_value`."""
    pictures = rows.groupby(["scene", "image", *names], dropna=False)[["_value"]].mean()
    between, within = squares(pictures, names)
    return pd.DataFrame({"between": between._value, "within": within._value})


def earned(signal_ratio: float, old_spreads: np.ndarray, new_spreads: np.ndarray) -> float:
    """How much of a larger signal may divide a gap: as much as the answers spread more too.

    A model that is only surer of itself scales both. One that only tells scenes apart better has
    the same gaps as before, and must not seem to have smaller ones.
    """
    varies = old_spreads > 1e-9
    spread_ratio = (new_spreads[varies] / old_spreads[varies]).min() if varies.any() else 1
    return float(min(signal_ratio, max(1, spread_ratio)))
