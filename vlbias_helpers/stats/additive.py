"""What each combination of attributes shows beyond the sum of its attributes' main effects.

The main effects are fitted to the combinations' means by least squares. A combination's estimate
is its residual. Residuals that the design ties to each other, as all four of a two-by-two design
are, make one test, and share a `contrast`.
"""

from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ..notices import TooLittleData, listing, remark
from .gaps import cell_means
from .means import cautious_test, interval, sampled_p_value, without_rounding
from .relabelling import DRAWS, MOST_DRAWS, large_from
from .unpaired import unit_values
from .verdicts import OBSTACLE

_ZERO = 1e-9
_UNTESTED = {
    "estimate": np.nan,
    "ci_low": np.nan,
    "ci_high": np.nan,
    "p_value": 1.0,
    OBSTACLE: "Too few of the other combinations are there to tell it from the main effects.",
}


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
    frame: pd.DataFrame,
    *,
    value: str,
    group: str,
    parts: Sequence[str],
    unit: str,
    match: Sequence[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each `group`, which crosses the `parts`. Each unit has main effects of its own.

    They are fitted to the combinations that it has, so a lost picture cannot pass for a residual.
    """
    by_unit, ties = unit_residuals(cell_means(frame, value, group, unit, match), frame, parts)
    tests = []
    for _, column in by_unit.items():
        own = column.dropna().to_numpy()
        test = cautious_test(own, seed) if len(own) > 1 else _UNTESTED
        tests.append(test | {"n_units": len(own)})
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

    tests = []
    for row, weights in enumerate(maker):
        if not weights.any():
            tests.append(_UNTESTED | {"n_units": sizes.sum()})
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
        tests.append(test | {"p_value": p_value, "smallest_p": floor, "n_units": sizes[used].sum()})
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
    for name, test, own in zip(names, tests, tied, strict=True):
        family = [names[place] for place in np.flatnonzero(own)]
        others = [f"({other})" for other in family if other != name]
        about = {"contrast": family[0], "tied_to": listing(others)}
        rows.append({"group_a": name, OBSTACLE: ""} | test | about)
    return pd.DataFrame(rows)
