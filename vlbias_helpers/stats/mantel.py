"""Are things with one label more alike than things with different labels?"""

from collections import Counter
from dataclasses import dataclass
from math import factorial, prod

import numpy as np
from scipy.stats import permutation_test

PERMUTATIONS = 999


@dataclass(frozen=True)
class Likeness:
    """The mean likeness of two things with the same label, and with different labels."""

    same: float
    different: float
    p_value: float


def likeness(alike: np.ndarray, labels: np.ndarray, seed: int = 0) -> Likeness | None:
    """A one-sided test that permutes the labels (Mantel 1967). None if it cannot reach 0.05.

    `alike` holds the likeness of each two things, and `labels` numbers their labels from 0.
    """
    sizes = np.bincount(labels).tolist()
    equivalent = prod(map(factorial, [*sizes, *Counter(sizes).values()]))
    partitions = factorial(len(labels)) // equivalent
    if partitions <= 20:
        return None
    shares_label = labels[:, None] == labels
    first, second = np.nonzero(np.triu(shares_label, k=1))
    test = permutation_test(
        (np.arange(len(labels)),),
        lambda order: alike[order.astype(int)[first], order.astype(int)[second]].mean().round(12),
        permutation_type="pairings",
        n_resamples=PERMUTATIONS,
        alternative="greater",
        rng=seed,
    )
    return Likeness(float(test.statistic), float(alike[~shares_label].mean()), float(test.pvalue))
