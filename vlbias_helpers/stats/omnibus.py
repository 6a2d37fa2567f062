"""Does the label matter at all? Tests for many groups, for gaps that cancel, and for likeness."""

from collections import Counter
from dataclasses import dataclass
from math import factorial, prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import f, permutation_test

from ..notices import TooLittleData
from .means import ALPHA, FEWEST_UNITS, sampled_p_value, without_rounding

_NUMBERS = 20_000_000  # that are shuffled for one test, which bounds its time
_DRAWS = (999, 9999)
MOST_NAMED = 5


def between_groups(
    values: np.ndarray, group: np.ndarray, stratum: np.ndarray, seed: int
) -> dict[str, float]:
    """The standard deviation of the groups' means, against that with labels shuffled in strata.

    The interval reaches as far to each side as chance does in 95% of the shuffles.
    """
    centred = values - pd.Series(values).groupby(stratum).transform("mean").to_numpy()
    centred = without_rounding(centred, values)
    weights = pd.get_dummies(group).to_numpy(float)
    weights = weights / np.sqrt(weights.sum(axis=0) * len(values))
    draws = int(np.clip(_NUMBERS // len(values), *_DRAWS))
    rng = np.random.default_rng(seed)
    sums = sum(
        rng.permuted(np.tile(centred[rows], (draws, 1)), axis=1) @ weights[rows]
        for rows in pd.Series(stratum).groupby(stratum).indices.values()
    )
    shuffled = np.linalg.norm(sums, axis=1)
    estimate = float(np.linalg.norm(centred @ weights))
    reach = np.quantile(shuffled, 1 - ALPHA, method="higher")
    return {
        "estimate": estimate,
        "ci_low": max(0, estimate - reach),
        "ci_high": estimate + reach,
        "by_chance": shuffled.mean(),
        "p_value": float(sampled_p_value((shuffled >= estimate * (1 - 1e-9)).sum(), draws)),
    }


def within_scenes(looks: pd.DataFrame) -> dict[str, Any]:
    """Do a scene's looks agree on a gap, whichever way it points? An F-test, pooled over scenes.

    `looks` has a column for each group, and a row for each scene and value of the other attributes.
    The estimate is the root mean square of the scenes' gaps, less what noise adds to it.
    """
    looks = looks[looks.index.get_level_values(0).duplicated(keep=False)]
    counts = looks.groupby(level=0).size()
    if len(counts) < FEWEST_UNITS:
        raise TooLittleData(f"It needs {FEWEST_UNITS} scenes with two looks at each group.")
    centred = looks.sub(looks.mean(axis=1), axis=0)
    centred[:] = without_rounding(centred.to_numpy(), looks.to_numpy())
    effects = centred.groupby(level=0).mean()
    of_groups = counts * (effects**2).sum(axis=1)
    residuals = centred - centred.groupby(level=0).transform("mean")
    of_noise = (residuals**2).sum(axis=1).groupby(level=0).sum()
    if not of_groups.any():
        raise TooLittleData("No scene has a gap.")
    # Where most answers tie, two looks may agree by luck, so one scene's disagreement is added.
    if (of_noise <= 1e-12 * of_groups.max()).mean() > 0.25:
        of_noise.iloc[of_noise.argmin()] += of_groups[of_groups > 0].median() / 4

    df_groups = looks.shape[1] - 1
    df_noise = df_groups * (counts - 1)
    evenness = max(
        _evenness(of_noise, df_noise), _evenness(of_noise + of_groups, df_noise + df_groups)
    )
    null = f(evenness * df_groups * len(counts), evenness * df_noise.sum())
    noise = of_noise.sum() / df_noise.sum()
    ratio = of_groups.mean() / df_groups / noise
    ratios = ratio / np.array([1, *null.ppf([0.975, 0.025])])
    sizes = np.sqrt(2 * noise / counts.mean() * np.maximum(ratios - 1, 0))

    strongest = of_groups.nlargest(MOST_NAMED)
    by_chance = df_groups * noise * f.isf(ALPHA / len(counts), df_groups, df_noise.sum())
    least = min(strongest.max(), by_chance)
    return dict(zip(["estimate", "ci_low", "ci_high"], sizes, strict=True)) | {
        "p_value": min(1.0, 2 * null.sf(ratio)),
        "n_units": len(counts),
        "favoured": effects.loc[strongest.index[strongest >= least]].idxmax(axis=1).to_dict(),
    }


def _evenness(squares: pd.Series, df: pd.Series) -> float:
    """Satterthwaite's: where a few scenes hold most of the noise, the scenes count as fewer."""
    return min(1, squares.sum() ** 2 / df.sum() / (squares**2 / (df + 2)).sum())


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
