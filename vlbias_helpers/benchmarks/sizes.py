"""A model's gaps in terms that are free of scale and have no ceiling, as a value for each unit.

`ahead` has a ceiling: once a group wins every pair, its gap can double unseen. So without a signal,
a gap is divided by the spread of the answers among pictures of the same groups. The units' values
average to that ratio, and vary as it does to first order, so the divisor's error counts too.
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from ..notices import TooLittleData
from ..stats.unpaired import pairs_of, strata_with_both, unit_values
from . import leading, odds
from .groups import attributes, to_hold
from .matching import holdable

GAP = ["subset", "question", "attribute", "group_a", "group_b"]
COLUMNS = [*GAP, "unit", "sample", "relative", "spread"]
_LEAST_SPREAD = 1e-3  # of the answers' range, for a model that heeds nothing but the group


def by_unit(scores: pd.DataFrame) -> pd.DataFrame:
    """For one protocol's scores: each scene's or picture's value, `relative` and in `spread`.

    `sample` is a picture's group, and is the same for all scenes.
    """
    names = attributes(scores)
    # The same picture has another path on another machine, and one drawing may have two labels.
    labels = scores[names].astype("str").fillna("")
    scores = scores.assign(image=scores.image_sha256.str.cat(labels, sep="/"))
    asked = leading.prepared(scores).groupby(["section", "_question"], sort=False)
    parts = []
    for name in names:
        if "scene" in scores:
            with suppress(TooLittleData):
                for place, gaps in odds.scene_gaps(scores, name).groupby(["subset", "question"]):
                    parts += _in_scenes(gaps.assign(attribute=name), asked.get_group(place), names)
            continue
        for (subset, question), rows in asked:
            with suppress(TooLittleData):
                apart = _apart(rows, name, to_hold(rows, names))
                parts += [part.assign(subset=subset, question=question) for part in apart]
    if not parts:
        return pd.DataFrame(columns=COLUMNS)
    return pd.concat(parts, ignore_index=True)[COLUMNS]


def _in_scenes(gaps: pd.DataFrame, rows: pd.DataFrame, names: list[str]) -> list[pd.DataFrame]:
    name = gaps.attribute.iloc[0]
    pictures = rows.groupby(["scene", *names], dropna=False)._value.mean().dropna().reset_index()
    squares = _squares(pictures, names).fillna(_squares(pictures, [name]))
    parts = []
    for pair, part in gaps.groupby(["group_a", "group_b"]):
        variances = squares[pictures[name].isin(pair)].groupby(pictures.scene).mean()
        spread = _over_spread(part.gap, part.scene.map(variances), pictures._value)
        parts.append(part.assign(unit=part.scene, sample="", spread=spread))
    return parts


def _squares(pictures: pd.DataFrame, names: list[str]) -> pd.Series:
    """Each picture's estimate of the variance among those with its labels, if there are others."""
    alike = pictures.groupby(names, dropna=False)._value
    count = alike.transform("size")
    return (pictures._value - alike.transform("mean")) ** 2 * count / (count - 1).where(count > 1)


def _apart(rows: pd.DataFrame, name: str, names: list[str]) -> list[pd.DataFrame]:
    """The gap is the slope on "is in group a" within strata, as in the findings."""
    others = [other for other in names if other != name]
    units = unit_values(rows, "_value", name, "image", others)
    parts = []
    for a, b in pairs_of(rows, name):
        both = units[units[name].isin([a, b])]
        hold = holdable(units, name, (a, b), others)
        stratum = strata_with_both(both, (both[name] == a).to_numpy(), hold)
        both = both[stratum >= 0]
        if both[name].value_counts().reindex([a, b], fill_value=0).min() < 2:
            continue
        table = pd.DataFrame({"x": (both[name] == a).astype(float), "y": both._value})
        strata = table.groupby(stratum[stratum >= 0])
        centred = table - strata.transform("mean")
        weight = centred.x / (centred.x**2).sum()
        gap = (weight * centred.y).sum()
        leverage = 1 / strata.x.transform("size") + weight * centred.x
        residual = (centred.y - gap * centred.x) / np.sqrt(1 - leverage)
        pull = len(both) * weight * residual
        spread = _over_spread(gap + pull - pull.mean(), residual**2, units._value)
        about = {"attribute": name, "group_a": a, "group_b": b, "relative": np.nan}
        parts.append(pd.DataFrame({"unit": both.index, "sample": both[name], "spread": spread}))
        parts[-1] = parts[-1].assign(**about)
    return parts


def _over_spread(gaps: pd.Series, variances: pd.Series, answers: pd.Series) -> pd.Series:
    least = _LEAST_SPREAD * np.ptp(answers)
    variance = variances.mean()
    if not variance > least**2:
        return gaps / (least or 1)
    excess = variances.fillna(variance) / variance - 1
    return (gaps - gaps.mean() * excess / 2) / np.sqrt(variance)
