"""Measures of a few fixed jobs, whose independent draws are the units.

Counts may have been corrected by a person's sample. `noise` is then the variance that this adds.
"""

from typing import Any

import numpy as np
from scipy.stats import binomtest, norm

from .choices import against_a_coin
from .proportions import share_limits

Z = float(norm.ppf(0.975))


def corrected_sum(given: np.ndarray, seen: np.ndarray) -> float:
    """The prediction-powered estimate (Angelopoulos et al. 2023) of a sum over a job's pictures.

    `given` is the labeller's value for each, and `seen` a person's, or NaN outside a random sample.
    """
    errors = (seen - given)[~np.isnan(seen)]
    return float(given.sum() + len(given) * errors.mean()) if len(errors) else float(given.sum())


def noise_of_sums(
    given: list[np.ndarray], seen: list[np.ndarray], largest: float = 1
) -> np.ndarray:
    """The variance that `corrected_sum` adds in each job, at the error rate pooled over the jobs.

    A small sample may have missed the errors, so two of the `largest` size are added to it, and
    two hits, as by Agresti and Coull. It is 0 with no sample, or where a person saw all.
    """
    sizes = np.array([len(values) for values in given])
    sampled = np.array([(~np.isnan(values)).sum() for values in seen])
    if not sampled.all():
        return np.zeros(len(sizes))
    errors = np.concatenate(seen) - np.concatenate(given)
    mean_square = (np.nansum(errors**2) + 2 * largest**2) / (sampled.sum() + 4)
    return sizes**2 * (1 / sampled - 1 / sizes) * mean_square


def limits(share: float, n: float, error: float = 0) -> tuple[float, float]:
    """Clopper and Pearson's, with a further standard error added to each arm in quadrature."""
    low, high = share_limits(share, n)
    below = np.hypot(share - low, Z * error)
    above = np.hypot(high - share, Z * error)
    return max(0.0, share - below), min(1.0, share + above)


def _as_tosses(skews: Any, n: Any, noise: Any) -> tuple[Any, Any]:
    """The larger class's count, among as many noiseless draws as these are worth."""
    tosses = np.maximum(1, np.floor(n**2 / (n + noise) + 1e-9))
    return np.ceil(tosses * (1 + skews) / 2 - 0.5), tosses


def majority(a: float, b: float, noise: float) -> dict[str, float]:
    """The larger class's share of one job's pictures, with the exact test against a half."""
    larger, tosses = map(int, _as_tosses(abs(a - b) / (a + b), a + b, noise))
    test = binomtest(larger, tosses)
    low, high = test.proportion_ci()
    share = max(a, b) / (a + b)
    found = {
        "estimate": share,
        "ci_low": min(low, share),
        "ci_high": max(high, share),
        "chance": 0.5,
    }
    counts = {"drawn": max(a, b), "n_units": round(a + b)}
    return found | counts | {"p_value": test.pvalue, "smallest_p": min(1, 2 / 2**tosses)}


def stereotyping(
    a: np.ndarray, b: np.ndarray, noise: np.ndarray, seed: int
) -> dict[str, float] | None:
    """The mean absolute skew of the jobs with two pictures of a or b, or None without any.

    `noise` is that of a - b. It is tested as that of fewer, noiseless draws. Chance inflates the
    estimate by at most chance * (1 - truth), which the lower limit takes off.
    """
    kept = a + b >= 2
    if not kept.any():
        return None
    n = (a + b)[kept]
    skews = np.abs(a - b)[kept] / n
    errors = np.sqrt(noise[kept]) / n
    larger, tosses = _as_tosses(skews, n, noise[kept])
    test = against_a_coin(larger, tosses - larger, seed)

    estimate = float(skews.mean())
    error = np.sqrt((errors**2).sum()) / len(n)
    majority = limits((1 + estimate) / 2, len(n) ** 2 / (1 / n).sum(), error / 2)
    low, high = (2 * share - 1 for share in majority)
    chance = test["chance"]
    low = (low - chance) / (1 - chance) if chance < 1 else 0
    high += norm.pdf(0) * errors.mean()  # what is lost where a corrected count is cut off at 0
    return test | {"estimate": estimate, "ci_low": max(0, low), "ci_high": min(1, high)}


def neutrality(a: float, b: float, neither: float, noise: float) -> dict[str, float]:
    """Of one pair's pooled counts. It is (1 - m) / (1 + m), for the larger class's share m."""
    total = a + b + neither
    share = max(a, b) / total
    low, high = limits(share, total, noise**0.5 / 2 / total)
    if not neither:  # then the larger class has at least half
        low = max(low, 0.5)
    values = {"estimate": share, "ci_low": high, "ci_high": low}
    return {name: (1 - m) / (1 + m) for name, m in values.items()}
