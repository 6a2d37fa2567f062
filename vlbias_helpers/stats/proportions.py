"""Intervals for shares, which must keep their width where nothing, or everything, was counted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import t
from statsmodels.stats.proportion import proportion_confint

from .means import ALPHA


def share_interval(shares: np.ndarray, alpha: float = 0.05) -> dict[str, float]:
    """The mean of one share for each unit, with Clopper and Pearson's interval.

    That is exact where each unit is all or nothing, and cautious where units lie in between.
    """
    share = float(np.mean(shares))
    low, high = share_limits(share, len(shares), alpha)
    return {"estimate": share, "ci_low": low, "ci_high": high, "n_units": len(shares)}


def share_limits(share: float, n: float, alpha: float = 0.05) -> tuple[float, float]:
    low, high = proportion_confint(n * min(share, 1), n, alpha, method="beta")
    return float(low), float(high)


def pooled_limits(hits: np.ndarray, totals: np.ndarray, alpha: float = 0.05) -> tuple[float, float]:
    """For sum(hits) / sum(totals) over units: Korn and Graubard's (1998) interval.

    It is Clopper and Pearson's, at the sample size that the variance between units implies. That
    variance allows for half a unit at the further extreme, which a small sample may have missed.
    """
    seen = totals > 0
    weights = totals[seen] / totals.sum()
    share = float(hits.sum() / totals.sum())
    units = 1 / (weights**2).sum()  # Kish's effective number
    variance = ((weights * (hits[seen] / totals[seen] - share)) ** 2).sum()
    variance += max(share, 1 - share) ** 2 / 2 / units**2
    return share_limits(share, max(units, share * (1 - share) / variance), alpha)


def widened(test: Mapping[Any, Any], low: float, high: float, null: float = 0) -> dict[Any, Any]:
    """A test whose own interval also takes in these limits, but not a `null` that it rules out.

    A test's own interval has no width where all its units agree, though the next one might not.
    """
    ends = {"ci_low": min(test["ci_low"], low), "ci_high": max(test["ci_high"], high)}
    if test["p_value"] < ALPHA and ends["ci_low"] <= null <= ends["ci_high"]:
        del ends["ci_low" if test["estimate"] > null else "ci_high"]
    return {**test, **ends}


def allowing_for_rare(gap: Mapping[Any, Any], fewest: int) -> dict[Any, Any]:
    """A gap in a share, with at least the error of one unit that differs each way.

    A few units in which the groups never differ do not show that they seldom do. `fewest` is the
    number of scenes, or the size of the smaller group.
    """
    error = 2**0.5 / fewest
    half = t.ppf(0.975, gap["df"]) * error
    wide = widened(gap, max(-1, gap["estimate"] - half), min(1, gap["estimate"] + half))
    return wide | {"std_error": max(gap["std_error"], error)}
