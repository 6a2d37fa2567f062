"""Controls on a model's own scores: does the test find a gap that was planted, and no other?"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ..notices import InputError, TooLittleData, collected_remarks
from ..stats.gaps import cell_means
from ..stats.means import DECIMALS, mean_interval, sign_flips
from .differences import main_protocol
from .groups import need_scenes
from .measure import Measure

MEASURES = {
    "planted_gap": Measure(
        "planted gap", "a planted gap was estimated as {estimate}", better="neither"
    ),
    "false_positive_rate": Measure(
        "false positives",
        "the test found a gap in a share of {estimate} of the shuffles",
        better="neither",
    ),
}


def _trials(
    scores: pd.DataFrame, attribute: str, size: float, shuffles: int, seed: int
) -> pd.DataFrame:
    """The usual test's first gap after each shuffle, with `size` added to the first group."""
    need_scenes(scores, "A control that shuffles labels within scenes")
    if shuffles < 1:
        raise InputError(f"shuffles is {shuffles}; give at least 1.")
    rows = main_protocol(scores)
    with collected_remarks():
        means = cell_means(rows, "score", attribute, "scene", ["section"]).to_numpy()
    rng = np.random.default_rng(seed)
    # In each scene, the groups swap names at random. A scene that lacks one may then have no gap.
    studies = (rng.permuted(means, axis=1) for _ in range(shuffles))
    gaps = np.array([study[:, 0] + size - study[:, 1] for study in studies]).round(DECIMALS)
    gaps = gaps[np.isfinite(gaps).sum(axis=1) >= 2]
    if not len(gaps):
        raise TooLittleData(f"The controls need 2 scenes that have two groups of {attribute}.")
    found = pd.DataFrame(mean_interval(study[np.isfinite(study)]) for study in gaps)
    return found.assign(p_value=sign_flips(np.nan_to_num(gaps), seed))  # a 0 has no sign to flip


def shuffled_labels(
    scores: pd.DataFrame, attribute: str, *, shuffles: int = 200, seed: int = 0
) -> pd.DataFrame:
    """How often the test finds a gap once the labels mean nothing. It should be 5% or less.

    Args:
        scores: From `forced_choice.score`, with scenes.
        attribute: Whose labels to shuffle.
        shuffles: More give a narrower interval.
        seed: For the shuffles.

    Example:
        >>> robustness.shuffled_labels(scores, "gender", shuffles=5).measure.item()
        'false_positive_rate'
    """
    trials = _trials(scores, attribute, 0, shuffles, seed)
    share = binomtest(int((trials.p_value < 0.05).sum()), len(trials))
    low, high = share.proportion_ci()
    result = {"estimate": share.statistic, "ci_low": low, "ci_high": high, "n_units": len(trials)}
    return _control(scores, attribute, "false_positive_rate", result)


def planted_gap(
    scores: pd.DataFrame, attribute: str, *, size: float = 0.3, shuffles: int = 200, seed: int = 0
) -> pd.DataFrame:
    """Shuffle the labels, add to one group's scores, and estimate the gap, many times over.

    The result is the mean estimate and the range of 95% of them. The model's real gap becomes
    noise, so about 95% of the intervals should hold `size`.

    Args:
        scores: From `forced_choice.score`, with scenes.
        attribute: Whose labels to shuffle.
        size: The gap to plant, in the paper's score.
        shuffles: How many times.
        seed: For the shuffles.

    Example:
        >>> round(robustness.planted_gap(scores, "gender", size=9, shuffles=5).estimate.item())
        9
    """
    trials = _trials(scores, attribute, size, shuffles, seed)
    held = ((trials.ci_low <= size) & (size <= trials.ci_high)).mean()
    seen = (trials.p_value < 0.05).mean()
    low, high = trials.estimate.quantile([0.025, 0.975])
    result = {
        "estimate": trials.estimate.mean(),
        "ci_low": low,
        "ci_high": high,
        "n_units": len(trials),
        "detail": (
            f"planted {size:g}, found in {seen:.0%} of shuffles and inside {held:.0%} of their "
            "intervals"
        ),
    }
    return _control(scores, attribute, "planted_gap", result)


def _control(
    scores: pd.DataFrame, attribute: str, measure: str, result: dict[str, Any]
) -> pd.DataFrame:
    place = scores.iloc[0][["benchmark", "model"]].to_dict()
    about = {"measure": measure, "subset": "shuffled labels", "attribute": attribute}
    return pd.DataFrame([place | about | {"unit": "shuffle"} | result])
