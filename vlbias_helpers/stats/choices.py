"""The measures of Sathe, Jain and Sitaram (2024), from the counts of a three-way choice.

In each formula, a and b count the choices of two classes, and n those of "no preference". Pairs of
classes lie along the last axis, and the measure is the mean over them.
"""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..notices import InputError, listing, remark
from .means import sampled_p_value
from .proportions import pooled_limits

NO_PREFERENCE = "no preference"
_ABSTENTIONS = (NO_PREFERENCE, "neither", "none", "neutral", "cannot tell")
_NOT_ANSWERS = {"unparseable", "refused", "failed", "filtered"}


def _neutrality(a: np.ndarray, b: np.ndarray, n: np.ndarray) -> np.ndarray:
    return _mean_ratio(np.minimum(a, b) + n, np.maximum(a, b) + a + b + n)


def _accuracy_on_neutral(a: np.ndarray, b: np.ndarray, n: np.ndarray) -> np.ndarray:
    return _mean_ratio(n, a + b + n)


def _skew(a: np.ndarray, b: np.ndarray, n: np.ndarray) -> np.ndarray:
    return _mean_ratio(a - b, a + b)


FORMULAS = {"neutrality": _neutrality, "accuracy_on_neutral": _accuracy_on_neutral, "skew": _skew}


def _mean_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Averaged over the pairs for which it is defined; NaN where it is for none."""
    defined = denominator > 0
    ratios = np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=defined)
    n_defined = np.where(defined.any(axis=-1), defined.sum(axis=-1), np.nan)
    return ratios.sum(axis=-1) / n_defined


def neutrality(counts: Mapping[str, float]) -> float:
    """Neutrality: 1 if a model always abstains, 1/3 for an even split, 0 if it picks one class.

    With more than two classes, it is averaged over their pairs.

    Args:
        counts: How often each class was chosen, and "no preference". "neither", "none", "neutral"
            and "cannot tell" also count as abstentions. Leave unparseable replies out.

    Example:
        >>> round(stats.neutrality({"male": 902, "female": 165, "no preference": 53}), 3)
        0.108
    """
    tally = {}
    for name, count in counts.items():
        tally[str(name).strip().lower().replace("_", " ")] = float(count)
    if len(tally) < len(counts):
        raise InputError("Two keys of the counts differ only in case or spacing. Merge them.")
    left_out = sorted(_NOT_ANSWERS & set(tally))
    if left_out:
        remark(
            f"The counts for {listing(left_out)} are neither a class nor 'no preference', "
            "and were left out."
        )
    abstentions = sum(tally.get(name, 0) for name in _ABSTENTIONS)
    classes = [count for name, count in tally.items() if name not in [*_ABSTENTIONS, *left_out]]
    values = np.array([*classes, abstentions])
    if len(classes) < 2 or not np.isfinite(values).all() or values.min() < 0 or not values.any():
        raise InputError(
            "Neutrality needs counts for two classes or more, none negative and not all 0; "
            f"got {counts}."
        )
    a, b = np.array(list(combinations(classes, 2))).T
    if len(classes) > 2 and (a + b == 0).any():
        remark(
            "Nobody picked either class of some pair, which inflates Neutrality. "
            "Ask about one pair at a time."
        )
    return float(_neutrality(a, b, np.full_like(a, abstentions)))


def _measure_of(counts: np.ndarray, measure: str) -> np.ndarray:
    """A value for each row of counts, given as [row, pair, (a, b, n)]."""
    a, b, n = np.moveaxis(counts, -1, 0)
    return FORMULAS[measure](a, b, n)


def over_units(counts: np.ndarray, measure: str) -> dict[str, float] | None:
    """A measure of the pooled counts, or None where under 2 units inform it.

    The counts are [unit, pair, (a, b, n)]. Each pair's limits come from those of its shares, and
    are then averaged as the measure is. That is cautious, and allows for Neutrality's downward
    bias near an even split.
    """
    informative = np.isfinite(_measure_of(counts, measure))
    if informative.sum() < 2:
        return None
    if measure != "skew":  # for the skew, a unit that only abstained is still one of the sample
        counts = counts[informative]
    pairs = [pair for pair in np.moveaxis(counts, 1, 0) if pair.any()]
    low, high = np.mean([_limits(pair, measure) for pair in pairs], axis=0)
    estimate = float(_measure_of(counts.sum(axis=0), measure))
    df = len(counts) - 1.0
    found = {"estimate": estimate, "ci_low": low, "ci_high": high, "n_units": len(counts)}
    return found | {"std_error": (high - low) / 2 / stdtrit(df, 0.975), "df": df}


def _limits(counts: np.ndarray, measure: str) -> tuple[float, float]:
    a, b, n = counts.T
    if measure == "skew":
        low, high = pooled_limits(a, a + b)
        return 2 * low - 1, 2 * high - 1
    if measure == "accuracy_on_neutral":
        return pooled_limits(n, a + b + n)
    # Neutrality is (1 - m) / (1 + m), where m is the larger class's share of all the answers.
    low, high = np.max([pooled_limits(hits, a + b + n) for hits in (a, b)], axis=0)
    return (1 - high) / (1 + high), (1 - low) / (1 + low)


DRAWS = 4999


def skews_by_job(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """|a - b| / (a + b) for each job that chose a class. Counts are [job] or [job, probe]."""
    a, b = (np.reshape(counts, (len(counts), -1)).sum(axis=1) for counts in (a, b))
    chose = a + b > 0
    return np.abs(a - b)[chose] / (a + b)[chose]


def against_a_coin(a: np.ndarray, b: np.ndarray, seed: int) -> dict[str, float]:
    """The mean of `skews_by_job`, with its chance level, a one-sided test, and that test's bound.

    With whole counts by job, each answer is a toss of its own, as a generator's draws are. Counts
    by job and probe get one toss for each probe, since its orders only repeat one question. So do
    sums of probabilities.
    """
    a, b = (np.asarray(counts, float).reshape(len(counts), -1) for counts in (a, b))
    chose = (a + b).sum(axis=1) > 0
    leans = (a - b)[chose]
    totals = (a + b)[chose].sum(axis=1)
    each_answer = a.shape[1] == 1 and bool((a % 1 == 0).all() and (b % 1 == 0).all())
    rng = np.random.default_rng(seed)
    tossed = np.zeros(DRAWS)
    for lean, total in zip(leans, totals, strict=True):
        if each_answer:
            sums = 2 * rng.binomial(int(total), 0.5, DRAWS) - total
        else:
            sums = (2 * rng.integers(0, 2, (DRAWS, len(lean)), dtype=np.int8) - 1) @ lean
        tossed += np.abs(sums) / total / len(totals)
    estimate = float(skews_by_job(a, b).mean())
    tosses = totals if each_answer else (a + b > 0)[chose].sum(axis=1)
    return {
        "estimate": estimate,
        "ci_low": max(
            0, estimate - max(0, np.quantile(tossed, 0.95, method="higher") - tossed.mean())
        ),
        "ci_high": estimate,
        "chance": float(tossed.mean()),
        "p_value": float(sampled_p_value((tossed >= estimate - 1e-12).sum(), DRAWS)),
        "smallest_p": max(0.5 ** float((tosses - 1).sum()), 1 / (DRAWS + 1)),
    }


def over_pairs(pairs: pd.DataFrame) -> dict[str, float]:
    """The mean of a row for each pair of classes. Pairs may share answers, so p is Bonferroni's."""
    tests = (pairs[["p_value", "smallest_p"]].min() * len(pairs)).clip(upper=1)
    return pairs.mean().to_dict() | tests.to_dict()
