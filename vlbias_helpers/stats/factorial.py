"""More than two groups at once: interactions, trends, and what main effects do not explain."""

from collections.abc import Sequence
from itertools import combinations, product
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ..notices import TooLittleData, listing, remark
from .gaps import need_columns, usable
from .means import interval, is_constant, mean_test, sampled_p_value, without_rounding
from .multiplicity import adjust
from .unpaired import DRAWS, MOST_DRAWS, large_from, unit_values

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
        test = mean_test(differences, seed)
        names = {"group_a": f"{a} - {b} among {c}", "group_b": f"{a} - {b} among {d}"}
        found.append(names | test | {"n_units": len(cells)})
    return adjust(pd.DataFrame(found))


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
    test = mean_test(slopes, seed)
    found = pd.DataFrame([{"group_a": present[-1], "group_b": present[0], **test}])
    return adjust(found)


def unit_slopes(y: pd.DataFrame, steps: np.ndarray) -> pd.Series:
    """Least squares in each unit, with an intercept for each of its rows. Groups are columns."""
    x = y * 0 + steps  # missing where y is
    x = x.sub(x.mean(axis=1), axis=0)
    products = (x * y).groupby(level=0).sum().sum(axis=1)
    squares = (x**2).groupby(level=0).sum().sum(axis=1)
    units = squares.index[squares > 0]
    if len(units) < 2:
        raise TooLittleData(f"A trend needs 2 units with two groups each; there are {len(units)}.")
    if len(units) < len(squares):
        remark(f"A trend: {len(squares) - len(units)} of {len(squares)} units lack two groups.")
    slopes = products.loc[units] / squares.loc[units]
    return pd.Series(without_rounding(slopes.to_numpy(), y.to_numpy()), units)


# The main effects are fitted to the combinations' means by least squares. A combination's estimate
# is its residual. Residuals that the design ties to each other, as all four of a two-by-two design
# are, make one test, and one row.
_ZERO = 1e-9


def residual_maker(dummies: np.ndarray) -> np.ndarray:
    """The matrix that takes combinations' means to their residuals from the main effects."""
    maker = np.eye(len(dummies)) - dummies @ np.linalg.pinv(dummies, 1e-10)
    return np.where(np.abs(maker) < _ZERO, 0, maker)


def _dummies(
    frame: pd.DataFrame, group: str, parts: Sequence[str], names: Sequence[str]
) -> np.ndarray:
    labels = frame.drop_duplicates(group).set_index(group).loc[list(names), list(parts)]
    return pd.get_dummies(labels.astype(str)).to_numpy(float)


def paired_residuals(
    cells: pd.DataFrame, frame: pd.DataFrame, parts: Sequence[str], seed: int
) -> pd.DataFrame:
    """From `cell_means` of a group that crosses the `parts`. Each unit has main effects of its own.

    They are fitted to the combinations that it has, so a lost picture cannot pass for a residual.
    """
    by_unit, ties = unit_residuals(cells, frame, parts)
    columns = (column.dropna().to_numpy() for _, column in by_unit.items())
    tests = [mean_test(own, seed) if len(own) > 1 else {} for own in columns]
    return _table(list(by_unit.columns), tests, ties)


def unit_residuals(
    cells: pd.DataFrame, frame: pd.DataFrame, parts: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """From `cell_means`: the residuals as [unit, combination], and their covariance by design."""
    group = cells.columns.name
    dummies = _dummies(frame, group, parts, list(cells.columns))
    means = cells.to_numpy()
    residuals = np.full(means.shape, np.nan)
    ties = np.zeros((len(dummies), len(dummies)))
    patterns, pattern_of_row = np.unique(np.isfinite(means), axis=0, return_inverse=True)
    for number, present in enumerate(patterns):
        block = np.ix_(pattern_of_row.ravel() == number, present)
        maker = residual_maker(dummies[present])
        residuals[block] = np.where(maker.diagonal() > 0, means[block] @ maker, np.nan)
        ties[np.ix_(present, present)] += maker
    by_unit = pd.DataFrame(residuals, cells.index, cells.columns).groupby(level=0).mean()
    by_unit[:] = without_rounding(by_unit.to_numpy(), means)
    return by_unit, ties


def unpaired_residuals(
    frame: pd.DataFrame, *, value: str, group: str, parts: Sequence[str], unit: str, seed: int = 0
) -> pd.DataFrame:
    """The same where each unit is in one combination."""
    units = unit_values(frame, value, group, unit, [])
    samples = {name: rows.to_numpy() for name, rows in units.groupby(group)[value]}
    single = [name for name, values in samples.items() if len(values) < 2]
    if single:
        remark(f"{len(single)} combination(s) have one {unit}, and no test: {listing(single)}.")
    names = [name for name in samples if name not in single]
    if not names:
        raise TooLittleData(f"An intersection needs at least 2 values of {unit}.")
    maker = residual_maker(_dummies(frame, group, parts, names))
    tests = contrast_tests([samples[name] for name in names], maker, seed)
    return _table(names, tests, maker)


def contrast_tests(samples: list[np.ndarray], maker: np.ndarray, seed: int) -> list[dict[str, Any]]:
    """For each row of weights on the samples' means, the more cautious of two answers.

    Welch's allows for unequal spreads. The bootstrap of his t, from all the samples' deviations
    from their means, allows for a skew that a small sample cannot show by itself.
    """
    sizes = np.array([len(values) for values in samples])
    means = np.array([values.mean() for values in samples])
    deviations = [(x - x.mean()) * np.sqrt(len(x) / (len(x) - 1)) for x in samples]
    pool = without_rounding(np.concatenate(deviations), means)
    variances = np.array([x.var(ddof=1) if pool.any() else 0.0 for x in samples]) / sizes
    estimates = without_rounding(maker @ means, means)
    errors = np.sqrt(maker**2 @ variances)
    least_error = 1e-9 * np.abs(np.concatenate(samples)).max() or 1.0
    observed = estimates / np.maximum(errors, least_error)

    rng = np.random.default_rng(seed)
    drawn = _bootstrap_t(pool, sizes, maker, least_error, rng)
    if _two_sided(drawn, observed).min() < 0.01:
        batches = range(MOST_DRAWS // DRAWS - 1)
        more = [_bootstrap_t(pool, sizes, maker, least_error, rng) for _ in batches]
        drawn = np.hstack([drawn, *more])
    p_values = _two_sided(drawn, observed)
    lowest, highest = np.quantile(drawn, [0.025, 0.975], axis=1)

    tests: list[dict[str, Any]] = []
    for row, weights in enumerate(maker):
        if not weights.any():
            tests.append({})
            continue
        used = weights != 0
        shares = weights**2 * variances
        df = (sizes[used] - 1).sum()
        if shares.any():
            df = shares.sum() ** 2 / (shares**2 / (sizes - 1)).sum()  # Satterthwaite
        test = interval(estimates[row], errors[row], df)
        test["ci_low"] = min(test["ci_low"], estimates[row] - highest[row] * errors[row])
        test["ci_high"] = max(test["ci_high"], estimates[row] - lowest[row] * errors[row])
        # No test can be surer than the ways to choose the smallest sample's units allow.
        ways = comb(int(sizes[used].sum()), int(min(sizes[used].min(), 20)))
        floor = 2 / min(ways, MOST_DRAWS + 1)
        p_value = max(p_values[row], 2 * stdtr(df, -abs(observed[row])), floor)
        test |= {"p_value": p_value, "smallest_p": floor, "n_units": sizes[used].sum()}
        tests.append(test | {"pooled_sd": pool.std()})
    return tests


def _bootstrap_t(
    pool: np.ndarray,
    sizes: np.ndarray,
    maker: np.ndarray,
    least_error: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each contrast's t in studies drawn from the pool, as [contrast, study]."""
    large = large_from(pool)
    means = np.empty((len(sizes), DRAWS))
    variances = np.empty((len(sizes), DRAWS))
    for row, size in enumerate(sizes):
        if size >= large:
            variances[row] = pool.var() / size
            means[row] = rng.normal(0, np.sqrt(variances[row]))
        else:
            drawn = rng.choice(pool, (size, DRAWS))
            variances[row] = drawn.var(axis=0, ddof=1) / size
            means[row] = drawn.mean(axis=0)
    return maker @ means / np.maximum(np.sqrt(maker**2 @ variances), least_error)


def _two_sided(drawn: np.ndarray, observed: np.ndarray) -> np.ndarray:
    as_high = (drawn >= observed[:, None]).sum(axis=1)
    as_low = (drawn <= observed[:, None]).sum(axis=1)
    return np.minimum(1, 2 * sampled_p_value(np.minimum(as_high, as_low), drawn.shape[1]))


def _table(names: list[str], tests: list[dict[str, Any]], ties: np.ndarray) -> pd.DataFrame:
    """`ties` is the residuals' covariance by design. A correlation of 1 or -1 makes one test."""
    variances = ties.diagonal()
    tied = (ties**2 > (1 - _ZERO) * np.outer(variances, variances)) | np.eye(len(names), dtype=bool)
    rows = []
    for place, (name, test) in enumerate(zip(names, tests, strict=True)):
        first, *others = np.flatnonzero(tied[place])
        if test and first == place:
            tied_to = listing(f"({names[other]})" for other in others)
            rows.append({"group_a": name, "group_b": "the main effects", "tied_to": tied_to} | test)
    if not rows:
        raise TooLittleData("Too few combinations are there to tell one from the main effects.")
    return pd.DataFrame(rows)
