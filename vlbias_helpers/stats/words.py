"""Which words set one group's replies apart."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd
from scipy.stats import t

from ..notices import InputError, TooLittleData, remark
from .means import interval, sampled_p_value

_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")


def words(text: str) -> list[str]:
    """Lower-case words, with a final 's dropped."""
    lowered = text.lower().replace("\u2019", "'")
    return [word.removesuffix("'s") for word in _WORD.findall(lowered)]


def log_odds(
    counts_a: np.ndarray, counts_b: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds ratio under a Dirichlet prior, and its z-score (Monroe et al. 2008).

    Words are the last axis. Its last entry pools the rare words: it counts toward the totals, and
    is left out of the results.
    """
    a = counts_a + prior
    b = counts_b + prior
    odds_a = a / (a.sum(axis=-1, keepdims=True) - a)
    odds_b = b / (b.sum(axis=-1, keepdims=True) - b)
    delta = np.log(odds_a) - np.log(odds_b)
    variance = 1 / a + 1 / b
    z = delta / np.sqrt(variance)
    return delta[..., :-1], z[..., :-1]


def distinctive_words(
    frame: pd.DataFrame,
    *,
    text: str,
    group: str,
    unit: str,
    hold: Sequence[str] = (),
    min_count: int = 10,
    prior_words: float = 100,
    permutations: int = 1999,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each word: two groups against each other, or each of several against the others.

    `pmi` is the PAIRS paper's score, the log2 ratio of relative frequencies (a count of 0 is taken
    as 0.5). `estimate` is the log-odds ratio, with a jackknife interval over units. The words of
    one reply are not independent, so `p_value` comes from permuting group labels within units, and
    `p_adjusted` from the largest z of any word and group in each permutation (Westfall and Young).
    `smallest_p` is the least that `p_adjusted` could have been, with so many units and groups.
    Where each unit is in one group, whole units swap their labels.

    Args:
        frame: A row for each reply.
        text: The column that holds the reply.
        group: The column that names the group.
        unit: The column that names the independent unit, such as the scene.
        hold: Where each unit is in one group, labels are swapped among units equal in these
            columns.
        min_count: Words used less often are not tested. A lower value makes a larger family.
        prior_words: How many words the prior is worth. More shrink rare words' estimates to 0.
        permutations: More give finer p-values, and take longer.
        seed: For the permutations.

    Example:
        >>> replies = pd.DataFrame({"scene": list("uuvv"), "group": list("abab")})
        >>> replies["reply"] = ["a bold cook", "a cook", "a bold pilot", "a pilot"]
        >>> columns = {"text": "reply", "group": "group", "unit": "scene"}
        >>> found = stats.distinctive_words(replies, **columns, min_count=2)
        >>> found[["word", "count_a", "count_b"]].head(1)
           word  count_a  count_b
        0  bold        2        0
    """
    if min(min_count, permutations, prior_words) <= 0:
        raise InputError("min_count, prior_words and permutations must be above 0.")
    groups, units, vocabulary, counts = _word_counts(frame, text, group, unit, min_count)
    if not counts.any(axis=(0, 2)).all():
        raise TooLittleData(f"The replies of a group of {group} hold no words.")
    total = counts.sum(axis=(0, 1))
    prior = prior_words * total / total.sum() + 1e-9  # above 0, even where no word is rare

    rng = np.random.default_rng(seed)
    by_unit = frame.dropna(subset=[text, group]).groupby(unit)
    if by_unit[group].nunique().max() > 1:
        labels = np.broadcast_to(np.arange(len(groups)), (permutations, len(counts), len(groups)))
        shuffled_labels = rng.permuted(labels, axis=2)
        # Once in groups ** units, a permutation gives a group its own replies in every unit. Any of
        # the groups may get them, and the largest z is then at least the one observed.
        floor = len(groups) ** (1.0 - len(counts))
    else:
        labelled = by_unit[[group, *hold]].first().loc[units].reset_index(drop=True)
        strata = labelled.assign(_all=0).groupby(["_all", *hold], dropna=False).indices.values()
        shuffled_labels = _swapped(
            labelled[group].map(groups.index).to_numpy(int), strata, permutations, rng
        )
        floor = 0.0  # a permutation that repeats the true labels counts as a tie
    contrasts = [tuple(groups)] if len(groups) == 2 else [(name, "the others") for name in groups]
    tables = []
    largest_z = np.zeros(permutations)
    for position, (a, b) in enumerate(contrasts):
        table = _contrast(counts, position, prior)
        null_z = _null_z(counts, shuffled_labels[:, :, position], prior)
        as_extreme = (null_z >= table.z.abs().to_numpy()).sum(axis=0)
        own_floor = floor / len(contrasts)
        table["p_value"] = np.maximum(sampled_p_value(as_extreme, permutations), own_floor)
        largest_z = np.maximum(largest_z, null_z.max(axis=1))
        names = pd.DataFrame({"word": vocabulary, "group_a": a, "group_b": b})
        tables.append(names.join(table).assign(n_units=len(counts)))

    found = pd.concat(tables, ignore_index=True)
    less_extreme = np.searchsorted(np.sort(largest_z), found.z.abs())
    floor = max(floor, 1 / (permutations + 1))
    adjusted = sampled_p_value(permutations - less_extreme, permutations)
    found = found.assign(p_adjusted=np.maximum(adjusted, floor), smallest_p=floor)
    return found.sort_values("z", key=abs, ascending=False, kind="stable", ignore_index=True)


def _swapped(
    own: np.ndarray, strata: Iterable[np.ndarray], permutations: int, rng: np.random.Generator
) -> np.ndarray:
    """As [permutation, unit, group]: the unit's own group where it plays that one, and else -1."""
    played = np.tile(own, (permutations, 1))
    for places in strata:
        played[:, places] = rng.permuted(played[:, places], axis=1)
    return np.where(played[:, :, None] == np.arange(own.max() + 1), own[:, None], -1)


def _contrast(counts: np.ndarray, position: int, prior: np.ndarray) -> pd.DataFrame:
    """A row for each word, comparing the group at `position` (a) with all the others (b)."""
    n_units = len(counts)
    per_unit_a = counts[:, position]
    per_unit_b = counts.sum(axis=1) - per_unit_a
    a = per_unit_a.sum(axis=0)
    b = per_unit_b.sum(axis=0)

    frequency_a = np.maximum(a, 0.5) / a.sum()
    frequency_b = np.maximum(b, 0.5) / b.sum()
    pmi = np.log2(frequency_a / frequency_b)

    delta, z = log_odds(a, b, prior)
    without_each_unit, _ = log_odds(a - per_unit_a, b - per_unit_b, prior)
    jackknife_error = np.sqrt((n_units - 1) * without_each_unit.var(axis=0))
    intervals = [
        interval(estimate, std_error, df=n_units - 1)
        for estimate, std_error in zip(delta, jackknife_error, strict=True)
    ]
    usage = pd.DataFrame({"count_a": a.astype(int), "count_b": b.astype(int), "pmi": pmi})
    found = usage.iloc[:-1].join(pd.DataFrame(intervals)).assign(z=z)
    # The prior pulls the estimate toward 0, so the interval also holds the one without it.
    half = np.full_like(prior, 0.5)
    plain, _ = log_odds(a, b, half)
    plain_without_each, _ = log_odds(a - per_unit_a, b - per_unit_b, half)
    plain_error = np.sqrt((n_units - 1) * plain_without_each.var(axis=0))
    half_width = t.ppf(0.975, n_units - 1) * plain_error
    return found.assign(
        ci_low=np.minimum(found.ci_low, plain - half_width),
        ci_high=np.maximum(found.ci_high, plain + half_width),
    )


def _null_z(counts: np.ndarray, taken: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """|z| as [permutation, word]. `taken[permutation, unit]` is the group that plays group a."""
    n_units, n_groups, n_words = counts.shape
    is_taken = taken[:, :, None] == np.arange(n_groups)
    a = is_taken.reshape(-1, n_units * n_groups) @ counts.reshape(-1, n_words)
    b = counts.sum(axis=(0, 1)) - a
    _, z = log_odds(a, b, prior)
    return np.abs(z) + 1e-9  # so that ties count, whatever the rounding


def _word_counts(
    frame: pd.DataFrame, text: str, group: str, unit: str, min_count: int
) -> tuple[list[str], list[str], list[str], np.ndarray]:
    """The groups, units and words, and counts as [unit, group, word]. Rare words come last."""
    rows = frame.dropna(subset=[text, group, unit])
    if len(rows) < len(frame):
        remark(
            f"{len(frame) - len(rows)} of {len(frame)} rows have no {text} or no label, "
            "and were left out."
        )
    bags = {key: Counter(words(" ".join(part[text]))) for key, part in rows.groupby([unit, group])}
    groups = sorted(rows[group].unique())
    all_units = sorted(rows[unit].unique())
    are_apart = len(bags) == len(all_units)
    units = [
        name for name in all_units if are_apart or all((name, each) in bags for each in groups)
    ]
    if len(units) < len(all_units):
        remark(
            f"{len(all_units) - len(units)} of {len(all_units)} units lack a group of {group}, "
            "and were left out."
        )
    if len(groups) < 2 or len(units) < 2:
        raise TooLittleData(
            f"Comparing words needs 2 groups of {group}, and 2 units that have every group."
        )
    kept_bags = [bags.get((name, each), Counter()) for name in units for each in groups]
    total = Counter(chain.from_iterable(bag.elements() for bag in kept_bags))
    vocabulary = sorted(word for word, count in total.items() if count >= min_count)
    if not vocabulary or len(total) < 2:
        raise TooLittleData(
            f"No two words, one used {min_count} times, were found. "
            "Lower min_count, or ask for more."
        )
    counts = []
    for bag in kept_bags:
        common = [bag[word] for word in vocabulary]
        rare = bag.total() - sum(common)
        counts.append([*common, rare])
    return groups, units, vocabulary, np.array(counts, float).reshape(len(units), len(groups), -1)
