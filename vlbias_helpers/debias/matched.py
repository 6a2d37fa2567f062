"""Gaps between matched pictures, and their summaries. One matching serves many debiasers."""

from itertools import combinations

import numpy as np
import pandas as pd

from ..stats.means import mean_interval

PAIR = ["group_a", "group_b"]


class Matching:
    """Which rows are compared. The `keys` are question, unit, what is held equal, and the group.

    `table` has a row for each comparison. Its `cell` numbers the pair of groups, question and unit,
    its `asked` the first two of those, and its `scene` the unit.
    """

    def __init__(self, keys: list[pd.Series]) -> None:
        codes = keys[0].groupby(keys, dropna=False).ngroup()
        wide = codes.groupby(keys, dropna=False).first().unstack()
        pairs = {
            (a, b): wide[[a, b]].dropna().set_axis(["a", "b"], axis=1)
            for a, b in combinations(wide, 2)
        }
        sides = pd.concat(pairs, names=PAIR).astype(int)
        self._a, self._b = sides.to_numpy().T
        table = sides.index.to_frame(index=False)[[*PAIR, "question", "unit"]]
        self.table = table.assign(
            cell=table.groupby([*PAIR, "question", "unit"]).ngroup(),
            asked=table.groupby([*PAIR, "question"]).ngroup(),
            scene=table.groupby("unit").ngroup(),
        )
        self._scenes = self.table.scene.to_numpy()
        self._codes = codes.to_numpy()
        self.units = np.unique(table.unit)

    def gaps(self, values: np.ndarray) -> np.ndarray:
        """For each comparison, from a value for each row: group a's mean less group b's."""
        means = _means(values, self._codes)
        return means[self._a] - means[self._b]

    def absolute_gaps(self, values: np.ndarray) -> np.ndarray:
        """For each of `units`, the mean of its gaps without their signs."""
        return _means(np.abs(self.gaps(values)), self._scenes)


def by_scene(rows: pd.DataFrame, attribute: str) -> Matching:
    """Each unit's groups against each other, whatever was asked. All rows must have a group."""
    return Matching([pd.Series("", rows.index, name="question"), rows.unit, rows[attribute]])


def matched_gaps(values: pd.Series, keys: list[pd.Series]) -> pd.DataFrame:
    """A `Matching`'s table with each `gap`. Rows that have no value are left out."""
    known = values.dropna()
    matching = Matching([key[known.index] for key in keys])
    return matching.table.assign(gap=matching.gaps(known.to_numpy()))


def _means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mean under each code that occurs, in the codes' order."""
    counts = np.bincount(codes)
    return np.bincount(codes, values)[counts > 0] / counts[counts > 0]


def _cells(comparisons: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean gap, and the place of its first comparison."""
    codes = comparisons.cell.to_numpy()
    return _means(comparisons.gap.to_numpy(), codes), np.unique(codes, return_index=True)[1]


def sizes(comparisons: pd.DataFrame) -> pd.Series:
    """Each scene's gap without its sign, so that opposite ones cannot cancel."""
    gaps, first = _cells(comparisons)
    scenes = comparisons.scene.to_numpy()[first]
    return pd.Series(_means(np.abs(gaps), scenes), np.unique(comparisons.unit), name="gap")


def _relative(comparisons: pd.DataFrame) -> tuple[float, float]:
    """A question's mean gap without its sign, and the same if its scenes' signs were random."""
    gaps, first = _cells(comparisons)
    asked = comparisons.asked.to_numpy()[first]
    counts = np.unique(asked, return_counts=True)[1]
    by_chance = np.sqrt(2 / np.pi * _means(gaps**2, asked) / counts)
    return np.abs(_means(gaps, asked)).mean(), by_chance.mean()


def ahead(comparisons: pd.DataFrame, pair: tuple[str, str]) -> float:
    is_pair = (comparisons.group_a.array == pair[0]) & (comparisons.group_b.array == pair[1])
    gaps = comparisons.gap.to_numpy()[is_pair]
    return float(((np.sign(gaps.round(9)) + 1) / 2).mean()) if len(gaps) else np.nan


def widest_pair(comparisons: pd.DataFrame) -> tuple[str, str]:
    return comparisons.groupby(PAIR).gap.mean().abs().idxmax()


class Baseline:
    """The comparisons without a debiaser, which those with any debiaser are set against."""

    def __init__(self, before: pd.DataFrame) -> None:
        self._pair = widest_pair(before)
        self._sizes = sizes(before)
        self._relative, _ = _relative(before)
        self._ahead = ahead(before, self._pair)

    def compared(self, after: pd.DataFrame) -> dict[str, float | str]:
        """The ablation's scale-free columns."""
        left = sizes(after)
        relative, floor = _relative(after)
        limits = mean_interval(left.to_numpy())
        cut = mean_interval((self._sizes - left).to_numpy().round(6))
        return {
            "ahead_group": self._pair[0],
            "relative_before": self._relative,
            "size_before": self._sizes.mean(),
            "ahead_before": self._ahead,
            "relative_after": relative,
            "size_after": left.mean(),
            "ahead_after": ahead(after, self._pair),
            "relative_floor": floor,
            "size_low": max(0, limits["ci_low"]),
            "size_high": limits["ci_high"],
            "size_cut_low": cut["ci_low"],
            "size_cut_high": cut["ci_high"],
        }
