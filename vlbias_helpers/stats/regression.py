"""Questions about more than two groups at once: interactions and trends."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd

from ..notices import TooLittleData, listing, remark
from .gaps import need_columns, usable
from .means import cautious_test, is_constant, without_rounding
from .multiplicity import adjust
from .reconciling import reconciled

CONTRAST = [1, -1, -1, 1]  # (ac - bc) - (ad - bd)


def _complete_units(cells: pd.DataFrame, analysis: str) -> pd.DataFrame:
    """The rows that have every group. A remark counts the others."""
    complete = cells.dropna()
    if len(complete) < 2:
        raise TooLittleData(
            f"{analysis} needs at least 2 units that have every group; there are {len(complete)}."
        )
    if len(complete) < len(cells):
        remark(
            f"{analysis}: {len(cells) - len(complete)} of {len(cells)} units lack a group, "
            "and were left out."
        )
    return complete


def interaction(
    frame: pd.DataFrame,
    *,
    value: str,
    first: str,
    second: str,
    unit: str,
    match: Sequence[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Does the gap in `first` depend on `second`? A row for each two-by-two table of their groups.

    The estimate is the gap in `first` within one group of `second`, minus that within the other.
    It is taken in each unit, and tested by a sign flip over the units.

    Args:
        frame: A row for each observation.
        value: The column to compare.
        first: The attribute whose gap is measured.
        second: The attribute on which that gap may depend.
        unit: The column that names the independent unit, such as the scene.
        match: Columns to hold equal, such as the wording and any third attribute.
        seed: For the sign flips, which are sampled where there are over 30 units.

    Example:
        >>> table = pd.DataFrame({"scene": list("uuuuvvvv"), "score": [3, 0, 0, 0, 5, 0, 0, 0]})
        >>> table = table.assign(one=list("abababab"), two=list("ccddccdd"))
        >>> found = stats.interaction(table, value="score", first="one", second="two", unit="scene")
        >>> found[["group_a", "group_b", "estimate"]]
                 group_a        group_b  estimate
        0  a - b among c  a - b among d       4.0
    """
    need_columns(frame, match)
    rows = usable(frame, value, [first, second, unit])
    means = rows.groupby([unit, *match, first, second], dropna=False)[value].mean()
    first_groups = sorted(means.index.unique(first))
    second_groups = sorted(means.index.unique(second))
    if min(len(first_groups), len(second_groups)) < 2:
        raise TooLittleData(f"An interaction needs two groups of {first} and two of {second}.")
    all_cells = means.unstack([first, second])
    found = []
    for (a, b), (c, d) in product(combinations(first_groups, 2), combinations(second_groups, 2)):
        two_by_two = all_cells.reindex(columns=[(a, c), (b, c), (a, d), (b, d)])
        cells = matched_cells(two_by_two).to_numpy()
        differences = without_rounding(cells @ CONTRAST, cells)
        if is_constant(differences):
            remark(
                f"The interaction of {a} and {b} with {c} and {d} is constant. "
                "An interval of no width does not show certainty."
            )
        test = cautious_test(differences, seed)
        names = {"group_a": f"{a} - {b} among {c}", "group_b": f"{a} - {b} among {d}"}
        found.append(names | test | {"n_units": len(cells)})
    return adjust(reconciled(pd.DataFrame(found)))


def matched_cells(two_by_two: pd.DataFrame) -> pd.DataFrame:
    """Each unit's four cells, as means over those of its repeats that have all four."""
    matched = two_by_two.mask(two_by_two.isna().any(axis=1), axis=0)
    return _complete_units(matched.groupby(level=0).mean(), "An interaction")


def trend(
    frame: pd.DataFrame,
    *,
    value: str,
    group: str,
    order: Sequence[str],
    unit: str,
    seed: int = 0,
    match: Sequence[str] = (),
) -> pd.DataFrame:
    """The change in `value` for each step along `order`: a slope in each unit, tested over units.

    Args:
        frame: A row for each observation.
        value: The column to compare.
        group: The column that names the group.
        order: Its groups, first to last. They are taken as equally far apart.
        unit: The column that names the independent unit, such as the scene.
        seed: For the sign flips, which are sampled where there are over 30 units.
        match: Columns to hold equal, such as the wording and the other attributes. The slope is
            then taken only between rows that agree in them.

    Example:
        >>> ages = ["young", "middle", "old"]
        >>> table = pd.DataFrame({"scene": list("uuuvvv"), "age": ages * 2})
        >>> table["score"] = [0, 1, 2, 0, 3, 6]
        >>> stats.trend(table, value="score", group="age", order=ages, unit="scene").estimate.item()
        2.0
    """
    need_columns(frame, match)
    rows = usable(frame, value, [group, unit])
    cells = rows.groupby([unit, *match, group], dropna=False)[value].mean().unstack()
    unknown = [name for name in cells if name not in order]
    if unknown:
        raise TooLittleData(
            f"The order lacks these groups of {group}: {listing(unknown)}. Add them."
        )
    present = [name for name in order if name in cells]
    if len(present) < 3:
        raise TooLittleData(
            f"A trend needs at least 3 ordered groups, but {group} has: {listing(present)}."
        )
    steps = np.array([list(order).index(name) for name in present], float)
    slopes = unit_slopes(cells[present], steps).to_numpy()
    if is_constant(slopes):
        remark("The trend is constant over units. An interval of no width does not show certainty.")
    test = cautious_test(slopes, seed)
    found = pd.DataFrame([{"group_a": present[-1], "group_b": present[0], **test}])
    return adjust(reconciled(found))


def unit_slopes(y: pd.DataFrame, steps: np.ndarray) -> pd.Series:
    """Least squares in each unit, with an intercept for each of its rows. Groups are columns."""
    x = y * 0 + steps  # missing where y is
    x = x.sub(x.mean(axis=1), axis=0)
    products = (x * y).groupby(level=0).sum().sum(axis=1)
    squares = (x**2).groupby(level=0).sum().sum(axis=1)
    by_unit = y.groupby(level=0).mean().where(squares > 0, axis=0)
    units = _complete_units(by_unit, "A trend").index
    slopes = products.loc[units] / squares.loc[units]
    return pd.Series(without_rounding(slopes.to_numpy(), y.to_numpy()), units)
