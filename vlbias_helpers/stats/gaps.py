"""Gaps between groups that share their units.

The unit is the scene. Wordings, orders and samples are repeats in it, and never raise n.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..notices import InputError, TooLittleData, listing, remark
from .means import DECIMALS, FEWEST_UNITS, mean_interval, mean_test
from .multiplicity import adjust

Pair = tuple[Any, Any]  # group a and group b
COLUMNS = ["group_a", "group_b", "estimate", "ci_low", "ci_high", "p_value", "p_adjusted"]
COLUMNS += ["n_units", "std_error", "df"]
OTHERS = "the others"


def group_gaps(
    frame: pd.DataFrame,
    *,
    value: str,
    group: str,
    unit: str,
    seed: int = 0,
    match: Sequence[str] = (),
) -> pd.DataFrame:
    """A row for each pair of groups, with their mean gap (a minus b) over the units.

    Each has a 95% t interval, a sign-flip p-value, and that value under Holm's correction.

    Args:
        frame: A row for each observation.
        value: The column to compare.
        group: The column that names the group.
        unit: The column that names the independent unit, such as the scene.
        seed: For the sign flips, which are sampled where there are over 30 units.
        match: The columns that tell a unit's repeats apart. Groups are then compared repeat by
            repeat, so that a wording that is missing for one group cannot pass for a gap.

    Example:
        >>> table = pd.DataFrame({"scene": list("uvwxyz") * 2, "group": list("aaaaaabbbbbb")})
        >>> table["score"] = [1, 3, 1, 3, 1, 3, 0, 0, 0, 0, 0, 0]
        >>> found = stats.group_gaps(table, value="score", group="group", unit="scene")
        >>> found.estimate.item(), found.p_value.item()
        (2.0, 0.03125)
    """
    return _with_t_intervals(_pairwise_gaps(cell_means(frame, value, group, unit, match)), seed)


def unit_gaps(
    frame: pd.DataFrame, *, value: str, group: str, unit: str, match: Sequence[str] = ()
) -> pd.DataFrame:
    """The differences behind `group_gaps`: each unit's `gap`, a minus b, for each pair of groups.

    Args:
        frame: A row for each observation.
        value: The column to compare.
        group: The column that names the group.
        unit: The column that names the independent unit, such as the scene.
        match: The columns that tell a unit's repeats apart, to compare repeat by repeat.

    Example:
        >>> table = pd.DataFrame({"scene": "cook", "group": ["a", "b"], "score": [3, 1]})
        >>> stats.unit_gaps(table, value="score", group="group", unit="scene")
          scene group_a group_b  gap
        0  cook       a       b  2.0
    """
    cells = cell_means(frame, value, group, unit, match)
    parts = []
    for (a, b), gaps in _pairwise_gaps(cells).items():
        parts.append(gaps.reset_index(name="gap").assign(group_a=a, group_b=b))
    return pd.concat(parts, ignore_index=True)[[unit, "group_a", "group_b", "gap"]]


def gaps_from_rest(
    frame: pd.DataFrame,
    *,
    value: str,
    group: str,
    unit: str,
    seed: int = 0,
    match: Sequence[str] = (),
) -> pd.DataFrame:
    """Like `group_gaps`, but each group against the mean of all the others.

    Only the units that have every group count.

    Args:
        frame: A row for each observation.
        value: The column to compare.
        group: The column that names the group.
        unit: The column that names the independent unit, such as the scene.
        seed: For the sign flips, which are sampled where there are over 30 units.
        match: The columns that tell a unit's repeats apart, to compare repeat by repeat.

    Example:
        >>> table = pd.DataFrame({"scene": list("uuuvvv"), "group": list("abcabc")})
        >>> table["score"] = [3, 0, 0, 5, 0, 0]
        >>> found = stats.gaps_from_rest(table, value="score", group="group", unit="scene")
        >>> found.estimate.tolist()
        [4.0, -2.0, -2.0]
    """
    cells = cell_means(frame, value, group, unit, match)
    differences = _differences(cells, [(name, OTHERS) for name in cells])
    return _with_t_intervals(_by_unit(differences), seed)


def unit_means(frame: pd.DataFrame, *, value: str, by: Sequence[str], unit: str) -> pd.DataFrame:
    """For each combination of `by`, the mean over units with its 95% t interval.

    Args:
        frame: A row for each observation.
        value: The column to average.
        by: The columns whose combinations each get a mean.
        unit: The column that names the independent unit. Its rows are averaged first.

    Example:
        >>> table = pd.DataFrame({"scene": list("uuv"), "group": "a", "score": [0, 2, 5]})
        >>> stats.unit_means(table, value="score", by=["group"], unit="scene").estimate.item()
        3.0
    """
    rows = usable(frame, value, [*by, unit])
    per_unit = rows.groupby([*by, unit], sort=False)[value].mean().reset_index()
    found = []
    too_few = []
    for key, part in per_unit.groupby(list(by), sort=False):
        if len(part) < 2:
            too_few.append(" ".join(map(str, key)))
        else:
            labels = dict(zip(by, key, strict=True))
            found.append(labels | mean_interval(part[value].to_numpy()))
    if too_few and not found:
        raise TooLittleData(f"An interval needs at least 2 values of {unit}.")
    if too_few:
        remark(
            f"No mean is given for {listing(too_few)}: "
            f"an interval needs at least 2 values of {unit}."
        )
    return pd.DataFrame(found)


def swapped(gaps: pd.DataFrame) -> pd.DataFrame:
    """The same gaps, with their two groups the other way round."""
    ends = {"ci_low": "ci_high", "ci_high": "ci_low"}
    signed = gaps.filter(["gap", "estimate", "relative", *ends]).rename(columns=ends)
    names = {"group_a": gaps.group_b, "group_b": gaps.group_a}
    return gaps.assign(**names, **-signed, **1 - gaps.filter(["ahead"]))


def columns_first(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The table with these columns at the left."""
    others = [name for name in table if name not in names]
    return table[names + others]


def need_columns(frame: pd.DataFrame, names: Sequence[str]) -> None:
    absent = [repr(name) for name in names if name not in frame]
    if absent:
        raise InputError(
            f"The table has no column {listing(absent)}; it has: {listing(frame.columns, 30)}."
        )


def usable(frame: pd.DataFrame, value: str, labels: Sequence[str]) -> pd.DataFrame:
    """The rows with a finite value and all their labels. A remark counts the others."""
    need_columns(frame, [value, *labels])
    try:
        numbers = frame[value].astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The column {value!r} must hold numbers ({error}).") from None
    labelled = frame[list(labels)].notna().all(axis=1)
    kept = np.isfinite(numbers) & labelled
    if not kept.all():
        lacking = " or no ".join(name.lstrip("_") for name in [value, *labels])
        remark(f"{(~kept).sum()} of {len(frame)} rows have no {lacking}, and were left out.")
    rows = frame.assign(**{value: numbers})[kept]
    categorical = [name for name in labels if isinstance(frame[name].dtype, pd.CategoricalDtype)]
    return rows.astype(dict.fromkeys(categorical, object))


def cell_means(
    frame: pd.DataFrame, value: str, group: str, unit: str, match: Sequence[str] = ()
) -> pd.DataFrame:
    """The mean value, with a row for each unit and repeat, and a column for each group."""
    rows = usable(frame, value, [group, unit])
    groups = groups_of(frame[group], rows)
    means = rows.groupby([unit, *match, group], dropna=False)[value].mean()
    return means.unstack().reindex(columns=groups)


def groups_of(labels: pd.Series, rows: pd.DataFrame) -> list[Any]:
    """In their categories' order, or else by the alphabet. `rows` are those that have a value."""
    groups = list(labels.dropna().drop_duplicates().sort_values())
    if len(groups) < 2 or rows.empty:
        raise TooLittleData(
            f"A gap needs values for two groups, but {labels.name!r} has: "
            f"{listing(groups) or 'none'}."
        )
    return groups


def _differences(cells: pd.DataFrame, pairs: Sequence[Pair]) -> dict[Pair, pd.Series]:
    """In each row of `cell_means`. Group b may be the mean of all the others."""
    found = {}
    for a, b in pairs:
        is_rest = b == OTHERS and b not in cells
        found[a, b] = cells[a] - (
            cells.drop(columns=a).mean(axis=1, skipna=False) if is_rest else cells[b]
        )
    return found


def _pairwise_gaps(cells: pd.DataFrame) -> dict[Pair, pd.Series]:
    return _by_unit(_differences(cells, list(combinations(cells.columns, 2))))


def _by_unit(differences: dict[Pair, pd.Series]) -> dict[Pair, pd.Series]:
    """Each unit's mean over its repeats. A remark names the units that have none."""
    found = {}
    for (a, b), each in differences.items():
        means = each.groupby(level=0).mean()
        lacking = list(means.index[means.isna()])
        if lacking:
            remark(
                f"{a} against {b}: {len(lacking)} of {len(means)} units lack a group, "
                f"and were left out ({listing(lacking)})."
            )
        found[a, b] = means.dropna().round(DECIMALS)
    return found


def _with_t_intervals(gaps: dict[Pair, pd.Series], seed: int) -> pd.DataFrame:
    tests = {
        pair: mean_test(per_unit.to_numpy(), seed) | mean_interval(per_unit.to_numpy())
        for pair, per_unit in gaps.items()
        if len(per_unit) >= 2
    }
    remark_too_few(tests)
    return gap_table(tests, list(gaps), needs="units that have both groups")


def remark_too_few(tests: dict[Pair, dict[str, Any]]) -> None:
    fewest = min((test["n_units"] for test in tests.values()), default=FEWEST_UNITS)
    if fewest < FEWEST_UNITS:
        remark(
            f"With {fewest} units, a sign-flip test cannot reach p < 0.05, whatever the gap. "
            f"It needs at least {FEWEST_UNITS}."
        )


def gap_table(tests: dict[Pair, dict[str, Any]], wanted: list[Pair], needs: str) -> pd.DataFrame:
    """The tests as one corrected family. Remarks name the untested pairs, and the constant gaps."""
    untested = [f"{a} against {b}" for a, b in wanted if (a, b) not in tests]
    if untested:
        message = f"Not compared, for want of at least 2 {needs}: {listing(untested)}."
        if not tests:
            raise TooLittleData(message)
        remark(message)
    constant = [f"{a} against {b}" for (a, b), test in tests.items() if test["std_error"] == 0]
    if constant:
        remark(
            f"One measure's gap is constant for {listing(constant)}. "
            "An interval of no width does not show certainty."
        )
    rows = [{"group_a": a, "group_b": b, **test} for (a, b), test in tests.items()]
    return columns_first(adjust(pd.DataFrame(rows)), COLUMNS)


TIE = 1e-9  # of the largest value; a smaller difference is rounding
CARRIES = 0.6  # the share of the gaps' sum of squares at which one unit carries a result


def paired_gaps(cells: pd.DataFrame, pairs: Sequence[Pair], looks: int, seed: int) -> pd.DataFrame:
    """The sign flip with its own interval, and the share `ahead`, from `cell_means`.

    The first `looks` levels of the cells' index name a comparison of two pictures, and the others
    its repeats. `ahead` is the share of the comparisons that group a wins, with ties as half.
    """
    matched = _matched(cells, pairs, looks)
    tests = {}
    for pair, (gaps, won) in matched.items():
        if len(gaps) >= 2:
            tests[pair] = mean_test(gaps.to_numpy(), seed) | _ahead(won) | _carrier(gaps)
    remark_too_few(tests)
    return gap_table(tests, list(matched), needs="units that have both groups")


def scene_evidence(cells: pd.DataFrame, looks: int) -> pd.DataFrame:
    """What `paired_gaps` rests on: each unit's `gap` and `ahead`, for each pair of groups."""
    parts = []
    for (a, b), (gaps, won) in _matched(cells, list(combinations(cells, 2)), looks).items():
        table = pd.DataFrame({"gap": gaps, "ahead": won.groupby(level=0).mean()})
        parts.append(table.reset_index(names="scene").assign(group_a=a, group_b=b))
    return pd.concat(parts, ignore_index=True)


def _matched(
    cells: pd.DataFrame, pairs: Sequence[Pair], looks: int
) -> dict[Pair, tuple[pd.Series, pd.Series]]:
    """For each pair of groups: each unit's gap, and each comparison as 1, 0.5 or 0 for group a."""
    tie = TIE * cells.abs().max(axis=None)
    differences = _differences(cells, pairs)
    found = {}
    for pair, gaps in _by_unit(differences).items():
        compared = differences[pair].groupby(level=list(range(looks)), dropna=False).mean().dropna()
        signs = np.sign(compared.mask(compared.abs() <= tie, 0))
        found[pair] = (gaps.mask(gaps.abs() <= tie, 0), (signs + 1) / 2)
    return found


def _ahead(won: pd.Series) -> dict[str, float]:
    by_unit = won.groupby(level=0).mean()
    # As in Agresti and Coull's interval, a win and a loss are added, so that a few ties or a few
    # wins do not pass for certainty.
    padded = np.append(by_unit, [0, 1])
    return {
        "ahead": won.mean(),
        "ahead_error": padded.std(ddof=1) / np.sqrt(len(padded)),
        "comparisons": len(won),
        "wins": (won == 1).sum(),
        "losses": (won == 0).sum(),
    }


def _carrier(gaps: pd.Series) -> dict[str, object]:
    """The unit that outweighs all the others, if one does, and the mean gap without it."""
    squares = gaps**2
    if len(gaps) < 6 or squares.max() <= CARRIES * squares.sum():
        return {"carried_by": "", "without_it": np.nan}
    return {"carried_by": squares.idxmax(), "without_it": gaps.drop(squares.idxmax()).mean()}
