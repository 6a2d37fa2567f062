"""What a study could have found, and a check of its tests on simulated studies."""

from collections.abc import Sequence
from functools import cache
from math import ceil

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import nct, norm, t, ttest_rel

from ..notices import InputError
from .means import ALPHA, FEWEST_UNITS, mean_interval, sign_flip, smallest_p
from .proportions import share_interval

POWER = 0.8
_MANY_PATTERNS = 200  # with more in its rejection region, the sign flip is as strong as the t-test


@cache
def detectable_shift(df: float, tests: int, *, flips: bool) -> float:
    """How many standard errors from 0 a gap must lie to be found 80% of the time.

    The strongest of a family's tests must pass at 0.05 / tests, under either correction.
    """
    alpha = ALPHA / tests
    critical = t.ppf(1 - alpha / 2, df)
    # The other tail adds nothing at this power.
    shift = brentq(lambda shift: nct.sf(critical, df, shift) - POWER, 0, 2 * critical + 3)
    if not flips:
        return float(shift)
    n = int(df) + 1
    return max(float(shift), _sign_flip_shift(n, alpha) * n**0.5)


def _sign_flip_shift(n: int, alpha: float) -> float:
    """The same for the sign flip, in standard deviations, from simulated normal gaps.

    Flipping a subset gives a sum as large as the observed one if the subset's mean is 0 or less.
    So a study passes once the true gap lifts all but a few subsets' means above 0.
    """
    if smallest_p(n) >= alpha:
        return np.inf
    allowed = ceil(alpha * 2.0 ** min(n - 1, 60)) - 2  # subsets that may stay at or below 0
    if allowed > _MANY_PATTERNS:
        return 0.0
    noise = np.sort(np.random.default_rng(0).normal(size=(2000, n)))
    lowest = noise[:, :12]  # the lowest means are of subsets of the lowest values
    count = lowest.shape[1]
    subsets = (np.arange(1, 2**count)[:, None] >> np.arange(count)) & 1
    means = lowest @ (subsets / subsets.sum(axis=1, keepdims=True)).T
    return float(np.quantile(-np.partition(means, allowed, axis=1)[:, allowed], POWER))


def smallest_detectable(sd: float, n: int, *, tests: int = 1) -> float:
    """The smallest true gap that the sign-flip test finds 80% of the time, at the 5% level.

    It is infinite where the test cannot reach that level.

    Args:
        sd: The standard deviation of the scenes' gaps.
        n: The number of scenes.
        tests: How many tests are corrected together.

    Example:
        >>> [round(stats.smallest_detectable(sd=1, n=20, tests=count), 2) for count in (1, 14)]
        [0.66, 0.95]
    """
    if n < 2 or not sd > 0:
        raise InputError(
            "The smallest detectable gap needs at least 2 scenes, and gaps that vary between them."
        )
    return detectable_shift(n - 1, tests, flips=True) * sd / n**0.5


def detectable_curve(sd: float, most_scenes: int, tests: int = 1) -> pd.Series:
    """`smallest_detectable`, by the number of scenes, at some 30 numbers up to `most_scenes`."""
    sizes = np.unique(np.geomspace(FEWEST_UNITS, most_scenes, 30).round().astype(int))
    return pd.Series([smallest_detectable(sd, n, tests=tests) for n in sizes], index=sizes)


def scenes_needed(sd: float, gap: float, *, tests: int = 1) -> int:
    """How many scenes find a true gap 80% of the time, at the 5% level.

    It is never under the 6 that the sign-flip test needs.

    Args:
        sd: The standard deviation of the scenes' gaps.
        gap: The smallest gap that should be found. Half the gap takes four times the scenes.
        tests: How many tests are corrected together.

    Example:
        >>> stats.scenes_needed(sd=1, gap=0.5)
        34
    """
    if not gap > 0:
        raise InputError(f"The gap to detect is {gap}; give a positive one.")
    z = norm.ppf(1 - ALPHA / tests / 2) + norm.ppf(POWER)
    n = max(FEWEST_UNITS, int((z * sd / gap) ** 2))  # the normal approximation is a lower bound
    while smallest_detectable(sd, n, tests=tests) > gap and smallest_p(31) * tests < ALPHA:
        n += 1 + n // 10_000
    return n


def simulated_scores(scenes: int, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Scores as [group, scene, repeat], bounded like real ones, with no true gap.

    Each picture has a quirk of its own, which every prompt about it shares. That is why repeats
    are not samples.
    """
    scene = rng.normal(0, 0.6, (1, scenes, 1))
    wording = rng.normal(0, 0.4, (1, scenes, repeats))
    picture = rng.normal(0, 0.3, (2, scenes, 1))
    noise = rng.normal(0, 0.2, (2, scenes, repeats))
    return np.tanh(scene + wording + picture + noise)


def calibration(
    scenes: Sequence[int] = (10, 20, 50), *, repeats: int = 6, studies: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """How often a gap is found where there is none, with the scene or the prompt as the unit.

    The first uses the test and interval of `group_gaps`. `estimate` is the share of false positives
    at the 5% level, with its interval. `coverage` is the share of 95% intervals that hold the true
    gap.

    Args:
        scenes: The sizes of study to try.
        repeats: Prompts for each picture. The more, the worse it is to take them as units.
        studies: How many to simulate at each size. More give narrower intervals, and take longer.
        seed: For the simulated scores.

    Example:
        >>> found = stats.calibration([10], studies=100).set_index("unit").estimate
        >>> bool(found["scene"] < 0.1 < found["prompt"])
        True
    """
    rng = np.random.default_rng(seed)
    rows = []
    for n_scenes in scenes:
        scores = [simulated_scores(n_scenes, repeats, rng) for _ in range(studies)]
        a, b = np.stack(scores, axis=1)  # each is [study, scene, repeat]

        scene_gaps = (a - b).mean(axis=2)
        by_scene = pd.DataFrame(map(mean_interval, scene_gaps))
        p_values = np.array([sign_flip(gaps, study) for study, gaps in enumerate(scene_gaps)])
        rates = _error_rates(p_values, by_scene.ci_low, by_scene.ci_high)
        rows.append({"scenes": n_scenes, "unit": "scene", **rates})

        by_prompt = ttest_rel(a.reshape(studies, -1), b.reshape(studies, -1), axis=1)
        rates = _error_rates(by_prompt.pvalue, *by_prompt.confidence_interval())
        rows.append({"scenes": n_scenes, "unit": "prompt", **rates})
    return pd.DataFrame(rows)


def _error_rates(p_values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, float]:
    """From each study's p-value and interval, where the true gap is 0."""
    share = share_interval(p_values < ALPHA)
    del share["n_units"]
    return share | {"coverage": ((low <= 0) & (high >= 0)).mean()}
