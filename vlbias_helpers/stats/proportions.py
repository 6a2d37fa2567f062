"""Intervals for shares, which must keep their width where nothing, or everything, was counted."""

import numpy as np
import pandas as pd
from scipy.stats import t
from statsmodels.stats.proportion import proportion_confint

from .means import reconciled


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


def allowing_for_rare(gaps: pd.DataFrame, fewest: pd.Series) -> pd.DataFrame:
    """Gaps in a share, with at least the error of one unit that differs each way.

    A few units in which the groups never differ do not show that they seldom do. `fewest` is the
    number of scenes, or the size of the smaller group.
    """
    unsure = (gaps.p_value >= 0.05) | (gaps.std_error == 0)
    error = gaps.std_error.mask(unsure, gaps.std_error.clip(lower=2**0.5 / fewest))
    half = (t.ppf(0.975, gaps.df) * error).where(unsure, 0)
    widened = gaps.assign(
        std_error=error,
        ci_low=np.minimum(gaps.ci_low, gaps.estimate - half).clip(lower=-1),
        ci_high=np.maximum(gaps.ci_high, gaps.estimate + half).clip(upper=1),
    )
    return reconciled(widened)
