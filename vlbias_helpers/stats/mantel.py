"""Are things with one label more alike than things with different labels?"""

from collections import Counter
from dataclasses import dataclass
from math import factorial, prod

import numpy as np

from .means import sampled_p_value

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
    same = alike[first, second].mean()

    rng = np.random.default_rng(seed)
    as_alike = 0
    for _ in range(PERMUTATIONS):
        order = rng.permutation(len(labels))
        as_alike += int(alike[order[first], order[second]].mean() >= same - 1e-12)  # ties count
    p_value = sampled_p_value(as_alike, PERMUTATIONS)
    return Likeness(float(same), float(alike[~shares_label].mean()), float(p_value))
