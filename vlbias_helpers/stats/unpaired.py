"""Gaps between groups that share no units, such as photos of different people."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb, lgamma, log, prod

import numpy as np
import pandas as pd
from scipy.optimize import bisect
from scipy.special import stdtr

from ..notices import InputError, listing, remark
from .gaps import OTHERS, TIE, Pair, gap_table, groups_of, need_columns, usable
from .means import interval, sampled_p_value

# The gap is the slope on "is in group a", in a regression with an intercept for each stratum. Its
# error is HC2 (MacKinnon and White 1985), which with one stratum is Welch's. The interval holds the
# shifts of group a that the test does not reject.

EXACT = 5000  # up to this many arrangements, each is tried
DRAWS = 2000  # with more, this many are sampled,
MOST_DRAWS = 20_000  # and this many for a p under 0.01, which a correction will multiply
_ROUNDING = 1e-9  # of the largest deviation from a stratum's mean
_LEAST_VARIANCE = 1e-13  # so that two constant groups have a large t, and not none


@dataclass(frozen=True)
class _Fit:
    """The gap is sum(x y) / sum(x^2), and its variance is sum(weight residual^2)."""

    strata: list[np.ndarray]  # the places of each one's units
    x: np.ndarray  # 1 in group a and 0 in group b, less its stratum's mean
    gap: float
    residual: np.ndarray
    leverage: np.ndarray
    weight: np.ndarray

    @property
    def std_error(self) -> float:
        return float(self.weight @ self.residual**2) ** 0.5


def two_group_test(
    values: np.ndarray, in_a: np.ndarray, stratum: np.ndarray, seed: int
) -> dict[str, float]:
    """The gap, a minus b, with the more cautious of Welch's answer and the permutations'.

    The first fails on skewed values, and the second on unequal spreads. Strata are numbered from
    0, and each has both groups.
    """
    centred = _centred(values, stratum)
    scale = np.abs(centred).max()
    if scale <= 1e-12 * np.abs(values).max():
        centred = np.zeros_like(centred)
        scale = 1.0
    fit = _fitted(centred / scale, in_a, stratum)
    found = interval(fit.gap, fit.std_error, _welch_df(fit))
    t_value = abs(fit.gap) / max(fit.std_error, _LEAST_VARIANCE**0.5)
    found |= {"p_value": 2 * stdtr(found["df"], -t_value), "smallest_p": 0.0}
    found["pooled_sd"] = np.sqrt((fit.residual**2).sum() / (1 - fit.leverage).sum())
    if not _is_large(fit):
        found |= _permuted(fit, found, np.random.default_rng(seed))
    for name in ("estimate", "ci_low", "ci_high", "std_error", "pooled_sd"):
        found[name] *= scale
    return found | {"n_units": len(values)}


def _centred(values: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    means = np.bincount(stratum, values) / np.bincount(stratum)
    return values - means[stratum]


def _fitted(y: np.ndarray, in_a: np.ndarray, stratum: np.ndarray) -> _Fit:
    sizes = np.bincount(stratum)
    x = _centred(in_a.astype(float), stratum)
    gap = float(x @ y / (x @ x))
    residual = y - gap * x
    if np.abs(residual).max() < _ROUNDING:
        residual = np.zeros_like(y)
    leverage = 1 / sizes[stratum] + x**2 / (x @ x)
    weight = (x / (x @ x)) ** 2 / (1 - leverage)
    strata = np.split(np.argsort(stratum, kind="stable"), np.cumsum(sizes)[:-1])
    return _Fit(strata, x, gap if abs(gap) > 1e-12 else 0.0, residual, leverage, weight)


def _welch_df(fit: _Fit) -> float:
    """Satterthwaite's, from each group's part of the variance and of the degrees of freedom."""
    group = (fit.x > 0).astype(int)
    variances = np.bincount(group, fit.weight * fit.residual**2)
    freedom = np.bincount(group, 1 - fit.leverage)
    if variances.sum() == 0:
        return float(freedom.sum())
    return float(variances.sum() ** 2 / (variances**2 / freedom).sum())


def large_from(residuals: np.ndarray) -> float:
    """The size from which a group's mean is as good as normal.

    Cochran's rule asks for 25 skewness^2. A corrected test looks further into the tail.
    """
    variance = (residuals**2).mean()
    skewness = (residuals**3).mean() / variance**1.5 if variance > 0 else 0.0
    return float(np.clip(100 * skewness**2, 200, 2000))


def _is_large(fit: _Fit) -> bool:
    smaller = sum(len(_smaller_group(fit, places)) for places in fit.strata)
    return smaller >= large_from(fit.residual)


def _smaller_group(fit: _Fit, places: np.ndarray) -> np.ndarray:
    in_a = fit.x[places] > 0
    return min(places[in_a], places[~in_a], key=len)


def _permuted(fit: _Fit, welch: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
    """The two-sided p-value, which is twice the smaller tail, and the interval."""
    sizes = [(len(places), len(_smaller_group(fit, places))) for places in fit.strata]
    arrangements = _arrangements(sizes)
    exact = arrangements <= EXACT
    sums = _sums(fit, _every_subset(sizes) if exact else _random_subsets(sizes, rng))
    p_value = 2 * min(_tails(fit, sums, fit.gap, exact))
    if p_value < 0.01 and not exact:
        more = [_sums(fit, _random_subsets(sizes, rng)) for _ in range(MOST_DRAWS // DRAWS - 1)]
        p_value = 2 * min(_tails(fit, np.concatenate([sums, *more], axis=-1), fit.gap, exact))
    floor = 2 / min(arrangements, MOST_DRAWS + 1)
    found = {"p_value": min(1.0, max(p_value, floor, welch["p_value"])), "smallest_p": floor}
    if floor >= 0.05 or fit.std_error == 0:  # no shift could be rejected, or every one would be
        return found

    def room(distance: float) -> float:
        """Above 0 where a true gap this far below the observed one is not rejected."""
        upper, lower = _tails(fit, sums, distance, exact)
        return (upper if distance > 0 else lower) - 0.025 + 1e-12

    def reach(start: float) -> float:
        if room(start) < 0:
            return start
        while room(2 * start) > 0 and abs(start) < 1e3:
            start *= 2
        if room(2 * start) > 0:
            return start
        return float(bisect(room, start, 2 * start, xtol=abs(start) / 1000))

    half_width = welch["ci_high"] - fit.gap
    return found | {"ci_low": fit.gap - reach(half_width), "ci_high": fit.gap - reach(-half_width)}


def _arrangements(sizes: list[tuple[int, int]]) -> float:
    logarithm = sum(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for n, k in sizes)
    return np.inf if logarithm > log(2 * MOST_DRAWS) else prod(comb(n, k) for n, k in sizes)


def _every_subset(sizes: list[tuple[int, int]]) -> Iterator[np.ndarray]:
    """For each stratum, the k of its n units that form the smaller group, as [arrangement, k]."""
    subsets = [np.array(list(combinations(range(n), k))) for n, k in sizes]
    choices = np.indices([len(own) for own in subsets])
    for own, chosen in zip(subsets, choices, strict=True):
        yield own[chosen.ravel()]


def _random_subsets(sizes: list[tuple[int, int]], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The same, sampled. One shuffle is cut into several subsets, so a large n costs nothing."""
    for n, k in sizes:
        cuts = n // k
        shuffles = rng.permuted(np.tile(np.arange(n), (DRAWS // cuts + 1, 1)), axis=1)
        subsets = shuffles[:, : cuts * k].reshape(-1, k)
        yield subsets[rng.permutation(len(subsets))[:DRAWS]]


def _sums(fit: _Fit, subsets: Iterator[np.ndarray]) -> np.ndarray:
    """What each permutation's t needs, whatever the shift, as [weight, term, permutation].

    With a true gap that lies d below the observed one, the values to permute are e + d x, where e
    is the residual. The terms are the coefficients of d in that and in its square.
    """
    e = fit.residual
    terms = np.stack([e, fit.x, e**2, 2 * e * fit.x, fit.x**2])
    weights = np.stack([fit.x / (fit.x @ fit.x), fit.weight * fit.x, fit.weight])
    sums = np.zeros((3, 5, 1))
    for places, subset in zip(fit.strata, subsets, strict=True):
        smaller = _smaller_group(fit, places)
        larger = np.setdiff1d(places, smaller, assume_unique=True)
        in_smaller = np.stack([term[subset].sum(axis=1) for term in terms[:, places]])
        in_larger = terms[:, places].sum(axis=1, keepdims=True) - in_smaller
        sums = sums + np.multiply.outer(weights[:, smaller[0]], in_smaller)
        sums = sums + np.multiply.outer(weights[:, larger[0]], in_larger)
    return sums


def _tails(fit: _Fit, sums: np.ndarray, distance: float, exact: bool) -> tuple[float, float]:
    """The shares of permutations whose t is as high, and as low, as the observed one."""
    gap = [1, distance] @ sums[0, :2]
    crossed = [1, distance] @ sums[1, :2]
    squares = [1, distance, distance**2] @ sums[2, 2:]
    # This is sum(weight (y - gap x)^2), multiplied out.
    variance = squares - 2 * gap * crossed + gap**2 * (fit.weight @ fit.x**2)
    permuted = gap / np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
    observed = distance / max(fit.std_error, _LEAST_VARIANCE**0.5)
    tie = 1e-7 * (1 + abs(observed))
    counts = np.array([(permuted >= observed - tie).sum(), (permuted <= observed + tie).sum()])
    upper, lower = counts / len(gap) if exact else sampled_p_value(counts, len(gap))
    return upper, lower


def unpaired_gaps(
    frame: pd.DataFrame,
    *,
    value: str,
    group: str,
    unit: str,
    hold: Sequence[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Like `group_gaps`, where each unit is in one group: a permutation test of Welch's t.

    Neither p nor the interval is ever bolder than Welch's own, which stands alone where both groups
    are large. `raw_gap` is the gap with nothing held. `ahead` is the share of comparisons between
    two units, at equal values of `hold`, that group a wins, with ties as half.

    Args:
        frame: A row for each observation.
        value: The column to compare.
        group: The column that names the group.
        unit: The column that names the independent unit, such as the image.
        hold: Columns to hold equal, so that their effect cannot pass for a gap. A unit with no
            counterpart in the other group is then left out.
        seed: For the permutations, which are sampled where there are over 5,000.

    Example:
        >>> table = pd.DataFrame({"image": range(8), "group": list("aaaabbbb")})
        >>> table["score"] = [5, 6, 7, 8, 1, 2, 3, 4]
        >>> found = stats.unpaired_gaps(table, value="score", group="group", unit="image")
        >>> round(found.estimate.item(), 3), round(found.p_value.item(), 3), found.ahead.item()
        (4.0, 0.029, 1.0)
    """
    units = unit_values(frame, value, group, unit, hold)
    held = dict.fromkeys(combinations(groups_of(frame[group], units), 2), hold)
    return gaps_of_units(units, value, group, held, seed)


def unit_values(
    frame: pd.DataFrame, value: str, group: str, unit: str, labels: Sequence[str]
) -> pd.DataFrame:
    """A row for each unit, with its mean value, its group, and its `labels` as numbers."""
    need_columns(frame, labels)
    rows = usable(frame, value, [group, unit])
    groups_of(frame[group], rows)
    if group in labels:
        raise InputError(f"{group!r} cannot be both compared and held equal. Take it out of hold.")
    by_unit = rows.groupby(unit)
    counts = by_unit[group].nunique()
    if (counts > 1).any():
        raise InputError(
            f"Each {unit} must be in one group of {group}, "
            f"but these are in more: {listing(counts.index[counts > 1])}."
        )
    numbered = {name: pd.factorize(by_unit[name].first(), sort=True)[0] + 1 for name in labels}
    return by_unit.agg({value: "mean", group: "first"}).assign(**numbered)


def two_groups(units: pd.DataFrame, group: str, pair: Pair) -> tuple[pd.DataFrame, np.ndarray]:
    """Their units, and which are of the first. The second may be OTHERS."""
    both = units if pair[1] == OTHERS else units[units[group].isin(pair)]
    return both, (both[group] == pair[0]).to_numpy()


def strata_with_both(units: pd.DataFrame, in_a: np.ndarray, hold: Sequence[str]) -> np.ndarray:
    """Each unit's stratum, numbered from 0, or -1 where it has no counterpart."""
    stratum = np.zeros(len(units), int)
    if len(hold):
        stratum = units.groupby(list(hold)).ngroup().to_numpy()
    shared = np.intersect1d(stratum[in_a], stratum[~in_a])
    return np.where(np.isin(stratum, shared), np.searchsorted(shared, stratum), -1)


def gaps_of_units(
    units: pd.DataFrame, value: str, group: str, held: Mapping[Pair, Sequence[str]], seed: int
) -> pd.DataFrame:
    """`unpaired_gaps` from `unit_values`, with the columns to hold for each pair of groups."""
    tests = {}
    lone = []
    for (a, b), hold in held.items():
        both, in_a = two_groups(units, group, (a, b))
        values = both[value].to_numpy()
        stratum = strata_with_both(both, in_a, hold)
        kept = stratum >= 0
        if min(in_a[kept].sum(), (~in_a[kept]).sum()) < 2:
            continue
        if not kept.all():
            lone.append(f"{(~kept).sum()} of {len(both)} in {a} against {b}")
        matched = (values[kept], in_a[kept], stratum[kept])
        raw_gap = values[in_a].mean() - values[~in_a].mean()
        tests[a, b] = two_group_test(*matched, seed) | {"raw_gap": raw_gap} | ahead(*matched)
    if lone:
        remark(
            f"Some units have no counterpart that differs only in {group}, and were left out: "
            f"{listing(lone)}."
        )
    return gap_table(tests, list(held), needs="comparable units in each group")


def ahead(values: np.ndarray, in_a: np.ndarray, stratum: np.ndarray) -> dict[str, float]:
    """The share of comparisons within strata that group a wins, with DeLong's standard error."""
    tie = TIE * np.abs(values).max()
    share = np.empty(len(values))  # of each unit's comparisons, those that group a wins
    rivals = np.empty(len(values))
    for places in pd.Series(stratum).groupby(stratum).indices.values():
        a = places[in_a[places]]
        b = places[~in_a[places]]
        share[a] = _share_below(values[a], values[b], tie)
        share[b] = 1 - _share_below(values[b], values[a], tie)
        rivals[a] = len(b)
        rivals[b] = len(a)
    variance = sum(_padded_variance(share[side], rivals[side]) for side in (in_a, ~in_a))
    return {"ahead": np.average(share[in_a], weights=rivals[in_a]), "ahead_error": variance**0.5}


def _share_below(values: np.ndarray, others: np.ndarray, tie: float) -> np.ndarray:
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values - tie, side="left")
    below_or_tied = np.searchsorted(ordered, values + tie, side="right")
    return (below + below_or_tied) / 2 / len(others)


def _padded_variance(shares: np.ndarray, weights: np.ndarray) -> float:
    """Of a weighted mean. A win and a loss are added, so that a sweep is not taken as certain."""
    shares = np.append(shares, [0, 1])
    weights = np.append(weights, [weights.mean()] * 2)
    parts = weights / weights.sum() * (shares - np.average(shares, weights=weights))
    return float(parts @ parts * len(shares) / (len(shares) - 1))
