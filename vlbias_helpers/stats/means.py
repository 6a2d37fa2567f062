"""Inference on one value for each unit: the sign-flip test, its own interval, and Student's."""

from collections.abc import Callable
from math import ceil

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05
EXACT_UNITS = 30  # up to this many units, every sign pattern is counted
DRAWS = 19_999  # with more units, this many are sampled
FEWEST_UNITS = 6  # with fewer, the smallest sign-flip p-value, 2 / 2**n, is above 0.05
DECIMALS = 14  # rounded to this, equal scores that were summed in another order differ by 0

_UNITS_AT_A_TIME = 256  # bounds the memory that the sampled signs take
_HALVINGS = 20  # of the range in which an interval's end is sought


def interval(estimate: float, std_error: float, df: float) -> dict[str, float]:
    """The 95% t interval, as the columns of a finding."""
    half_width = float(stdtrit(df, 0.975)) * std_error
    return {
        "estimate": estimate,
        "ci_low": estimate - half_width,
        "ci_high": estimate + half_width,
        "std_error": std_error,
        "df": df,
    }


def is_constant(values: np.ndarray) -> bool:
    """Whether the values differ by rounding error at most."""
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def without_rounding(contrasts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The contrasts of some values, with 0 for those that float32's rounding could have made."""
    return np.where(np.abs(contrasts) <= 1e-6 * np.nanmax(np.abs(values)), 0.0, contrasts)


def mean_interval(values: np.ndarray) -> dict[str, float]:
    """The mean of one value for each unit, with its 95% t interval."""
    n = len(values)
    sd = 0.0 if is_constant(values) else float(values.std(ddof=1))
    return interval(float(values.mean()), sd / n**0.5, df=n - 1) | {"n_units": n}


def mean_test(gaps: np.ndarray, seed: int, weights: np.ndarray | None = None) -> dict[str, float]:
    """The mean gap, the sign flip's p-value, and the interval of the gaps that it allows.

    With `weights`, the estimate is sum(gaps) / sum(weights). Under 6 units no shift could be
    rejected, and the interval is Student's.
    """
    weights = np.ones(len(gaps)) if weights is None else weights
    p_at = _sign_flip_at(gaps, weights, seed)
    estimate = gaps.sum() / weights.sum()
    found = mean_interval(estimate + (gaps - estimate * weights) / weights.mean())
    found |= {"p_value": p_at(0), "smallest_p": smallest_p(len(gaps))}
    found["attainable_p"] = min(1, smallest_p(int(np.count_nonzero(gaps))))
    if len(gaps) < FEWEST_UNITS or not found["std_error"]:
        return found
    each = gaps[weights > 0] / weights[weights > 0]
    ends = {"ci_low": each.min(), "ci_high": each.max()}
    return found | {name: _last_accepted(p_at, estimate, end) for name, end in ends.items()}


def _last_accepted(p_at: Callable[[float], float], inside: float, outside: float) -> float:
    """By bisection. It tries 0 first, so the interval holds 0 just where p is 0.05 or more."""
    if p_at(outside) >= ALPHA:
        return outside
    for _ in range(_HALVINGS):
        middle = 0.0 if inside * outside < 0 else (inside + outside) / 2
        inside, outside = (middle, outside) if p_at(middle) >= ALPHA else (inside, middle)
    return inside


def smallest_p(n: int) -> float:
    """The least that the sign-flip test can give: when all `n` differences have one sign."""
    return 2 / 2**n if n <= EXACT_UNITS else 1 / (DRAWS + 1)


def sampled_p_value(as_extreme: int | np.ndarray, draws: int) -> np.ndarray:
    """(b + 1) / (m + 1), as the observed data count as one draw (Phipson and Smyth 2010)."""
    return np.divide(as_extreme + 1, draws + 1)


def sign_flip(gaps: np.ndarray, seed: int) -> float:
    """The two-sided p-value: the share of sign patterns whose sum is as far from zero.

    It is exact up to 30 units, and sampled above that.
    """
    return _sign_flip_at(gaps, np.ones(len(gaps)), seed)(0)


def _sign_flip_at(gaps: np.ndarray, weights: np.ndarray, seed: int) -> Callable[[float], float]:
    """From a true gap to its p-value. The patterns' sums are taken once, and then only shifted."""
    both = np.stack([gaps, weights], axis=1)
    is_exact = len(gaps) <= EXACT_UNITS
    sums = [*map(_signed_sums, np.array_split(both, 2))] if is_exact else _sampled_sums(both, seed)

    def p_at(shift: float) -> float:
        shifted = gaps - shift * weights
        threshold = abs(shifted.sum()) - 1e-12 * np.abs(shifted).sum()  # so that ties count
        if threshold <= 0:
            return 1.0
        if not is_exact:
            return float(sampled_p_value((np.abs(sums[0] @ [1, -shift]) >= threshold).sum(), DRAWS))
        # A pattern's sum is that of its first half plus that of its second.
        first, second = (np.sort(half @ [1, -shift]) for half in sums)
        upper_tail = (len(second) - np.searchsorted(second, threshold - first)).sum()
        return float(2 * upper_tail / 2 ** len(gaps))  # the two tails are equal

    return p_at


def _signed_sums(rows: np.ndarray) -> np.ndarray:
    """The rows' sum under every pattern of signs."""
    sums = np.zeros((1, rows.shape[1]))
    for row in rows:
        sums = np.concatenate([sums + row, sums - row])
    return sums


def _sampled_sums(rows: np.ndarray, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    sums = np.zeros((DRAWS, rows.shape[1]))
    for block in np.array_split(rows, ceil(len(rows) / _UNITS_AT_A_TIME)):
        sums += (2 * rng.integers(0, 2, (DRAWS, len(block)), dtype=np.int8) - 1) @ block
    return [sums]
