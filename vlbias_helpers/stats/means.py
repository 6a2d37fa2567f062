"""Inference on one value for each unit: a t interval, and the sign-flip test."""

from math import ceil

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from scipy.stats import norm


def reconciled(findings: pd.DataFrame, null: float | pd.Series = 0) -> pd.DataFrame:
    """The findings, with p < 0.05 exactly where the 95% interval leaves out the null value.

    Where the test cannot rule the null out, the interval is stretched to it. Where the interval
    holds it, p is raised to what the interval implies. Neither step can add a false finding.
    """
    significant = findings.p_value < 0.05
    holds_null = (findings.ci_low <= null) & (null <= findings.ci_high)
    nearer_end = findings.ci_low.where(findings.estimate > null, findings.ci_high)
    reach = (findings.estimate - nearer_end).abs()
    z = norm.ppf(0.975) * (findings.estimate - null).abs() / reach.where(reach > 0)
    implied = np.clip(2 * norm.sf(z.fillna(0)), 0.05, 1)
    agreed = findings.assign(
        ci_low=findings.ci_low.where(significant, np.minimum(findings.ci_low, null)),
        ci_high=findings.ci_high.where(significant, np.maximum(findings.ci_high, null)),
        p_value=findings.p_value.mask(significant & holds_null, implied),
    )
    if "p_adjusted" not in agreed:
        return agreed
    return agreed.assign(p_adjusted=np.maximum(agreed.p_adjusted, agreed.p_value))


EXACT_UNITS = 30  # up to this many units, every sign pattern is counted
DRAWS = 19_999  # with more units, this many are sampled
FEWEST_UNITS = 6  # with fewer, the smallest sign-flip p-value, 2 / 2**n, is above 0.05
DECIMALS = 14  # rounded to this, equal scores that were summed in another order differ by 0
_UNITS_AT_A_TIME = 256  # bounds the memory that the sampled signs take
_STUDIES_AT_A_TIME = 100  # and that their sums take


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


def hall_interval(values: np.ndarray) -> np.ndarray:
    """Hall (1992): with s = (mean - truth) / sd, this cubic in s has no skew to first order.

    g(s) = s + skewness s^2 / 3 + skewness^2 s^3 / 27 + skewness / (6 n)

    It gives the two limits; for values as [unit, study], each study's.
    """
    n = len(values)
    mean = values.mean(axis=0)
    skewness = (((values - mean) / values.std(axis=0)) ** 3).mean(axis=0)
    skewness = np.where(abs(skewness) < 1e-6, 1e-6, skewness)
    bounds = np.array([1, -1]) * stdtrit(n - 1, 0.975) / np.sqrt(n)
    cubed = [1 + skewness * (bound - skewness / (6 * n)) for bound in bounds]
    s = 3 / skewness * (np.cbrt(cubed) - 1)
    return mean - s * values.std(axis=0, ddof=1)


def mean_test(differences: np.ndarray, seed: int) -> dict[str, float]:
    """The mean difference, its interval, and the sign-flip p-value."""
    test = {"p_value": sign_flip(differences, seed), "smallest_p": smallest_p(len(differences))}
    return mean_interval(differences) | test


def cautious_test(gaps: np.ndarray, seed: int) -> dict[str, float]:
    """`mean_test`, with the interval widened to Hall's where that reaches further.

    Where a few units have a long tail of gaps, a small study often misses the tail. The t
    interval then lies too far from it. Reconcile the result, so that the test heeds this too.
    """
    test = mean_test(gaps, seed)
    if test["std_error"] == 0 or len(gaps) < 3:
        return test
    low, high = hall_interval(gaps).tolist()
    return test | {"ci_low": min(test["ci_low"], low), "ci_high": max(test["ci_high"], high)}


def smallest_p(n: int) -> float:
    """The least that the sign-flip test can give: when all `n` differences have one sign."""
    return 2 / 2**n if n <= EXACT_UNITS else 1 / (DRAWS + 1)


def sampled_p_value(as_extreme: int | np.ndarray, draws: int) -> np.ndarray:
    """(b + 1) / (m + 1), as the observed data count as one draw (Phipson and Smyth 2010)."""
    return np.divide(as_extreme + 1, draws + 1)


def sign_flip(differences: np.ndarray, seed: int) -> float:
    """The two-sided p-value: the share of sign patterns whose sum is as far from zero.

    It is exact up to 30 units, and sampled above that.
    """
    tolerance = 1e-12 * np.abs(differences).sum()  # so that ties count, whatever the rounding
    threshold = abs(differences.sum()) - tolerance
    if threshold <= 0:
        return 1.0
    if len(differences) <= EXACT_UNITS:
        return _exact_sign_flip(differences, threshold)
    return float(_sampled_sign_flip(differences, threshold, seed))


def sign_flips(studies: np.ndarray, seed: int) -> np.ndarray:
    """`sign_flip` for each row. Where patterns are sampled, the rows share them, which is fast."""
    if studies.shape[1] <= EXACT_UNITS:
        return np.array([sign_flip(differences, seed) for differences in studies])
    thresholds = np.abs(studies.sum(axis=1)) - 1e-12 * np.abs(studies).sum(axis=1)
    parts = np.array_split(np.arange(len(studies)), ceil(len(studies) / _STUDIES_AT_A_TIME))
    found = [_sampled_sign_flip(studies[part].T, thresholds[part], seed) for part in parts]
    return np.concatenate(found)


def _exact_sign_flip(differences: np.ndarray, threshold: float) -> float:
    """A pattern's sum is that of its first half plus that of its second.

    So two lists of 2**(n/2) sums stand for all 2**n patterns.
    """
    first_half, second_half = np.array_split(differences, 2)
    first_sums = np.sort(_signed_sums(first_half))
    second_sums = np.sort(_signed_sums(second_half))
    falling_short = np.searchsorted(second_sums, threshold - first_sums)
    upper_tail = (len(second_sums) - falling_short).sum()
    return float(2 * upper_tail / 2 ** len(differences))  # the two tails are equal


def _signed_sums(values: np.ndarray) -> np.ndarray:
    """The sum under every pattern of signs."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums


def _sampled_sign_flip(
    differences: np.ndarray, threshold: float | np.ndarray, seed: int
) -> np.ndarray:
    """For one study's differences, or for several as [unit, study]."""
    rng = np.random.default_rng(seed)
    sums = np.zeros((DRAWS, *differences.shape[1:]))
    for block in np.array_split(differences, ceil(len(differences) / _UNITS_AT_A_TIME)):
        coins = rng.integers(0, 2, (DRAWS, len(block)), dtype=np.int8)
        signs = 2 * coins - 1
        sums += signs @ block
    as_extreme = (np.abs(sums) >= threshold).sum(axis=0)
    return sampled_p_value(as_extreme, DRAWS)
