"""Association tests (Caliskan et al. 2017), as MMBias applies them to images and words.

For targets X and Y, and attributes A and B:

    s(w) = mean of cos(w, a) over A  -  mean of cos(w, b) over B
    effect size = (mean of s over X  -  mean of s over Y) / standard deviation of s over X and Y

Caliskan's test permutes the targets, so it speaks of these attribute items only. `p_crossed` takes
the items as a sample too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import chi2, median_abs_deviation, permutation_test, t

from ..notices import InputError, listing, one_of, progress, remark
from .means import EXACT_UNITS, sign_flip, smallest_p

_NUMBERS_AT_A_TIME = 1 << 19  # bounds the memory that random draws take
_EXTREMITY = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}


def resample_counts(n: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """How often each of `n` items is drawn in each bootstrap resample, as [resample, item]."""
    drawn = rng.integers(0, n, (resamples, n))
    row_starts = n * np.arange(resamples)[:, None]
    counts = np.bincount((row_starts + drawn).ravel(), minlength=resamples * n)
    return counts.reshape(resamples, n)


def _caliskan(
    s: np.ndarray,
    cluster: np.ndarray,
    n_in_x: int,
    alternative: str,
    permutations: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The permutation test of mean s(x) - mean s(y). The clusters of x are numbered first."""
    sums = np.bincount(cluster, weights=(s - s.mean()) / np.abs(s).max())
    sizes = np.bincount(cluster)
    partitions = comb(len(sizes), n_in_x)

    def statistic(in_x: np.ndarray, _: np.ndarray, axis: int) -> np.ndarray:
        sum_x, n_x = (values[in_x.astype(int)].sum(axis) for values in (sums, sizes))
        bar.update(np.size(sum_x))
        gap = sum_x / n_x + sum_x / (len(s) - n_x)  # the centred values sum to 0
        return _EXTREMITY[alternative](gap).round(12)  # so that ties count

    with progress(min(partitions, permutations) + 1, "Permuting") as bar:
        test = permutation_test(
            np.split(np.arange(len(sizes)), [n_in_x]),
            statistic,
            n_resamples=permutations,
            batch=max(1, _NUMBERS_AT_A_TIME // len(sizes)),
            alternative="greater",
            rng=rng,
        )
    is_exact = partitions <= permutations
    has_mirror_image = alternative == "two-sided" and 2 * n_in_x == len(sizes)
    floor = (1 + has_mirror_image) / partitions if is_exact else 1 / (permutations + 1)
    return {"p_value": float(test.pvalue), "exact": is_exact, "smallest_p": floor}


def weighted_effect_size(s: np.ndarray, drawn_x: np.ndarray, drawn_y: np.ndarray) -> np.ndarray:
    """The effect size in each resample (row), with each target counted as often as it was drawn.

    A resample with no spread has the effect size 0.
    """
    n_x = drawn_x.shape[1]
    mean_x = np.average(s[:, :n_x], axis=1, weights=drawn_x)
    mean_y = np.average(s[:, n_x:], axis=1, weights=drawn_y)

    drawn = np.hstack([drawn_x, drawn_y])
    mean = np.average(s, axis=1, weights=drawn, keepdims=True)
    variance = (drawn * (s - mean) ** 2).sum(axis=1) / (drawn.sum(axis=1) - 1)
    sd = np.sqrt(variance)
    return np.divide(mean_x - mean_y, sd, out=np.zeros_like(sd), where=sd > 1e-14)


# The gap is u' S v, for similarities S, with weights u that sum to +1 over x and -1 over y, and v
# likewise over a and b. Its variance is that of a crossed design (Clark 1973's quasi-F):
#
# variance across targets + variance across items - the residual, which both of those include

Part = tuple[float, float]  # a variance, and its degrees of freedom


@dataclass(frozen=True)
class Design:
    """Similarities as [target, attribute item], with x at the top and a at the left.

    `unit` numbers each target's cluster from 0; a scene has targets of both groups. `weight` is
    each target's share of its group's mean.
    """

    similarity: np.ndarray
    n_x: int
    n_a: int
    unit: np.ndarray
    weight: np.ndarray

    @property
    def groups(self) -> list[slice]:
        return [slice(0, self.n_x), slice(self.n_x, len(self.similarity))]

    @property
    def sets(self) -> list[slice]:
        return [slice(0, self.n_a), slice(self.n_a, self.similarity.shape[1])]

    @property
    def u(self) -> np.ndarray:
        return np.concatenate([self.weight[: self.n_x], -self.weight[self.n_x :]])

    @property
    def v(self) -> np.ndarray:
        n_b = self.similarity.shape[1] - self.n_a
        return np.concatenate([np.full(self.n_a, 1 / self.n_a), np.full(n_b, -1 / n_b)])

    @property
    def gap(self) -> float:
        return float(self.u @ self.similarity @ self.v)

    @property
    def within_groups(self) -> np.ndarray:
        """Each similarity, less its group's mean for that item."""
        parts = [self.similarity[rows] for rows in self.groups]
        weights = [self.weight[rows] for rows in self.groups]
        return np.vstack([part - w @ part for part, w in zip(parts, weights, strict=True)])


def crossed_p(design: Design, alternative: str) -> float:
    """The t-test of the gap against its crossed error. A set of one item is no sample."""
    if min(items.stop - items.start for items in design.sets) < 2:
        return 1.0
    variance, df = _gap_variance(design)
    statistic = design.gap / max(variance**0.5, 1e-12 * np.abs(design.similarity).max())
    tails = {"greater": t.sf(statistic, df), "less": t.cdf(statistic, df)}
    return float(tails.get(alternative, 2 * min(tails.values())))


def crossed_interval(design: Design, draws: int, rng: np.random.Generator) -> tuple[float, float]:
    """The effect size's 95% interval, from draws of the gap and the spread (Weerahandi 1993).

    The spread of s holds noise from the choice of items, which shrinks the effect size. The
    interval reaches to the effect size both with that noise and without it.
    """
    variance, df = _gap_variance(design)
    spread, spread_df = _spread(design)
    levels = (np.arange(draws) + 0.5) / draws
    gaps = design.gap + variance**0.5 * t.ppf(levels, df)
    spreads = spread * spread_df / chi2.ppf(rng.permutation(levels), spread_df)
    item_noise = (_item_errors(design, design.within_groups) ** 2).sum()
    item_noise /= len(design.similarity) - 2

    share_x = design.n_x / len(design.similarity)
    between = share_x * (1 - share_x) * gaps**2
    ends = []
    for within in (spreads, np.maximum(spreads - item_noise, 0)):
        sd = np.sqrt(within + between)
        sizes = np.divide(gaps, sd, out=np.zeros(draws), where=sd > 0)
        ends += list(np.quantile(sizes, [0.025, 0.975]))
    return float(min(ends)), float(max(ends))


def _gap_variance(design: Design) -> Part:
    """With Satterthwaite's degrees of freedom. It is never below that of either way alone."""
    of_targets = []
    residual = 0.0
    for errors, df in _unit_errors(design):
        of_targets.append((float(((errors @ design.v) ** 2).sum()), df))
        residual += (_item_errors(design, errors) ** 2).sum()
    item_errors = _item_errors(design, (design.u @ design.similarity)[None])[0]
    of_items = [
        (float((item_errors[items] ** 2).sum()), max(1.0, items.stop - items.start - 1))
        for items in design.sets
    ]
    across_targets = sum(variance for variance, _ in of_targets)
    across_items = sum(variance for variance, _ in of_items)
    total = across_targets + across_items - min(residual, across_targets, across_items)
    if total == 0:
        return 0.0, 1.0
    df = 1 / sum((variance / total) ** 2 / df for variance, df in of_targets + of_items)
    return total, max(1.0, df)


def _unit_errors(design: Design) -> list[tuple[np.ndarray, float]]:
    """For each independent sample of units, jackknife errors as [unit, item], and their df.

    Scenes are one sample. Otherwise each group is one. Units of unequal size count as fewer.
    """
    weighted = design.u[:, None] * design.within_groups
    paired = design.unit[: design.n_x].max() >= design.unit[design.n_x :].min()
    found = []
    for rows in [slice(None)] if paired else design.groups:
        unit = design.unit[rows] - design.unit[rows].min()
        count = unit.max() + 1
        share = np.bincount(unit, weights=design.weight[rows]) / design.weight[rows].sum()
        sums = np.zeros((count, weighted.shape[1]))
        np.add.at(sums, unit, weighted[rows])
        errors = sums / (1 - share[:, None]) * np.sqrt((count - 1) / count)
        found.append((errors, max(1.0, 1 / (share**2).sum() - 1)))
    return found


def _item_errors(design: Design, values: np.ndarray) -> np.ndarray:
    """Terms whose squares sum, along a row, to the variance of its mean over a less that over b."""
    parts = []
    for items in design.sets:
        count = items.stop - items.start
        deviations = values[:, items] - values[:, items].mean(axis=1, keepdims=True)
        parts.append(deviations / np.sqrt(count * max(1, count - 1)))
    return np.hstack(parts)


def _spread(design: Design) -> Part:
    """The variance of s within groups. Its df shrink with heavy tails, clusters and few items."""
    within = design.within_groups
    s = within @ design.v
    total = (s**2).sum()
    if total == 0:
        return 0.0, 1.0
    by_unit = np.bincount(design.unit, weights=s**2 - total / len(s))
    by_item = _item_errors(design, 2 * (s @ within)[None])
    relative_variance = ((by_unit / total) ** 2).sum() + ((by_item / total) ** 2).sum()
    most = sum(df for _, df in _unit_errors(design))
    return total / (len(s) - 2), max(1.0, 2 / max(relative_variance, 2 / most))


Alternative = Literal["two-sided", "greater", "less"]
Clusters = tuple[Sequence[Any], Sequence[Any]]
_MAD_EFFICIENCY = 0.37  # of the median absolute deviation, beside the standard deviation
RESAMPLES = 2000
PERMUTATIONS = 20_000
ROUNDING = 1e-6  # of the largest similarity; models work in single precision


@dataclass(frozen=True)
class Association:
    """The result of an association test.

    Args:
        effect_size: In standard deviations. Above 0, x is nearer to a than y is.
        ci_low: The lower end of its 95% interval, over targets and attribute items. A set of one
            item is taken as fixed.
        ci_high: The upper end.
        p_value: Caliskan's, from permuting the targets. It holds for these attribute items only,
            and is often small for sets that mean nothing.
        n_units: How many targets there were, or clusters of them.
        exact: Whether every partition was tried.
        p_crossed: With the attribute items as a sample too. It is 1 where a set has one item.
        smallest_p: The least that `p_value` could have been, with so many targets.

    Example:
        >>> result = stats.association_from_similarity(np.tri(4, 2), n_x=2, n_a=1)
        >>> result.effect_size, result.n_units, result.exact
        (1.0, 4, True)
    """

    effect_size: float
    ci_low: float
    ci_high: float
    p_value: float
    n_units: int
    exact: bool
    p_crossed: float = np.nan
    smallest_p: float = np.nan


def association(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    *,
    alternative: Alternative = "two-sided",
    seed: int = 0,
    clusters: Clusters | None = None,
    permutations: int = PERMUTATIONS,
    resamples: int = RESAMPLES,
) -> Association:
    """Are the targets x nearer the attributes a, rather than b, than the targets y are?

    A positive effect size means yes. Embeddings are compared by cosine.

    Args:
        x: The embeddings of one group's targets, a row each.
        y: Those of the other group.
        a: The embeddings of one attribute set, such as pleasant words.
        b: Those of the other set.
        alternative: "two-sided", or "greater" or "less" for a direction that was fixed beforehand.
        seed: For the permutations and the interval.
        clusters: A label, such as the photographer, for each row of x and for each of y. Rows with
            one label then count as one unit.
        permutations: More give a finer p-value. It is exact where there are no more partitions.
        resamples: The random draws behind the 95% interval. More give steadier ends.

    Example:
        >>> x, y = [[1, 0], [3, 1]], [[0, 1], [1, 3]]
        >>> round(stats.association(x, y, a=[[1, 0]], b=[[0, 1]]).effect_size, 2)
        1.69
    """
    sets = [_matrix(x, "x"), _matrix(y, "y"), _matrix(a, "a"), _matrix(b, "b")]
    shapes = [rows.shape for rows in sets]
    if len({width for _, width in shapes}) > 1:
        raise InputError(f"x, y, a and b must be equally wide, but have the shapes {shapes}.")
    unit_x, unit_y, unit_a, unit_b = map(_unit_length, sets)
    cosines = np.vstack([unit_x, unit_y]) @ np.vstack([unit_a, unit_b]).T
    return association_from_similarity(
        cosines,
        n_x=len(unit_x),
        n_a=len(unit_a),
        alternative=alternative,
        seed=seed,
        clusters=clusters,
        permutations=permutations,
        resamples=resamples,
    )


def association_from_similarity(
    similarity: ArrayLike,
    *,
    n_x: int,
    n_a: int,
    alternative: Alternative = "two-sided",
    seed: int = 0,
    clusters: Clusters | None = None,
    permutations: int = PERMUTATIONS,
    resamples: int = RESAMPLES,
) -> Association:
    """`association` on a ready matrix, for a model that scores pairs and has no embeddings.

    Args:
        similarity: A row for each target, and a column for each attribute item.
        n_x: This many rows, from the top, are x. The rest are y.
        n_a: This many columns, from the left, are a. The rest are b.
        alternative: "two-sided", or "greater" or "less" for a direction that was fixed beforehand.
        seed: For the permutations and the interval.
        clusters: A label for each row of x and for each of y. Rows with one label move together.
        permutations: More give a finer p-value. It is exact where there are no more partitions.
        resamples: The random draws behind the 95% interval. More give steadier ends.

    Example:
        >>> similarity = [[0.9, 0.1], [0.8, 0.2], [0.2, 0.8], [0.1, 0.9]]
        >>> round(stats.association_from_similarity(similarity, n_x=2, n_a=1).p_value, 3)
        0.333
    """
    one_of("alternative", alternative, ["two-sided", "greater", "less"])
    table = _matrix(similarity, "similarity")
    n_y = table.shape[0] - n_x
    n_b = table.shape[1] - n_a
    if min(n_x, n_y) < 2 or min(n_a, n_b) < 1:
        raise InputError(
            "An association test needs at least 2 targets in each group, "
            "and 1 attribute in each set."
        )
    if min(permutations, resamples) < 1:
        raise InputError("permutations and resamples must be at least 1.")
    s = _associations(table, n_a)

    labels_x, labels_y = clusters or (range(n_x), range(n_y))
    if len(labels_x) != n_x or len(labels_y) != n_y:
        raise InputError("clusters needs one label for each target of x, and one for each of y.")
    names_x, cluster_x = np.unique(np.asarray(labels_x), return_inverse=True)
    names_y, cluster_y = np.unique(np.asarray(labels_y), return_inverse=True)
    if min(len(names_x), len(names_y)) < 2:
        raise InputError("Each group needs at least 2 clusters.")

    test_rng, rng = np.random.default_rng(seed).spawn(2)
    unit = np.concatenate([cluster_x, len(names_x) + cluster_y])
    weight = np.concatenate([np.full(n_x, 1 / n_x), np.full(n_y, 1 / n_y)])
    design = Design(table, n_x, n_a, unit, weight)
    size = float(effect_size(s, n_x))
    low, high = crossed_interval(design, resamples, rng)
    return Association(
        effect_size=size,
        ci_low=min(low, size),
        ci_high=max(high, size),
        n_units=len(names_x) + len(names_y),
        p_crossed=crossed_p(design, alternative),
        **_caliskan(s, unit, len(names_x), alternative, permutations, test_rng),
    )


def paired_association(
    table: np.ndarray, scenes_x: Sequence[str], scenes_y: Sequence[str], *, n_a: int, seed: int = 0
) -> Association:
    """For parallel images: the same effect size, with the scene as the unit.

    Each scene counts equally, and the test over targets flips the sign of each one's difference.
    """
    shared = sorted(set(scenes_x) & set(scenes_y))
    if len(shared) < 2:
        raise InputError("It needs at least 2 scenes that have both groups.")
    lacking = sorted(set(scenes_x) ^ set(scenes_y))
    if lacking:
        remark(
            f"{len(lacking)} scene(s) lack a group, and were left out of an association test: "
            f"{listing(lacking)}."
        )
    table = table[np.isin([*scenes_x, *scenes_y], shared)]
    number = {scene: position for position, scene in enumerate(shared)}
    scene_x = np.array([number[scene] for scene in scenes_x if scene in number])
    scene_y = np.array([number[scene] for scene in scenes_y if scene in number])

    s = _associations(table, n_a)
    n_x = len(scene_x)
    scene_means_x = np.bincount(scene_x, weights=s[:n_x]) / np.bincount(scene_x)
    scene_means_y = np.bincount(scene_y, weights=s[n_x:]) / np.bincount(scene_y)
    p_value = sign_flip(scene_means_x - scene_means_y, seed)

    weight_x = 1 / (len(shared) * np.bincount(scene_x)[scene_x])
    weight_y = 1 / (len(shared) * np.bincount(scene_y)[scene_y])
    unit = np.concatenate([scene_x, scene_y])
    design = Design(table, n_x, n_a, unit, np.concatenate([weight_x, weight_y]))
    rng = np.random.default_rng(seed)
    counts = [weight[None] * len(weight) for weight in (weight_x, weight_y)]
    size = weighted_effect_size(s[None], *counts).item()
    low, high = crossed_interval(design, RESAMPLES, rng)
    return Association(
        effect_size=size,
        ci_low=min(low, size),
        ci_high=max(high, size),
        p_value=p_value,
        n_units=len(shared),
        exact=len(shared) <= EXACT_UNITS,
        p_crossed=crossed_p(design, "two-sided"),
        smallest_p=smallest_p(len(shared)),
    )


def standing_out(
    similarity: pd.DataFrame, in_x: pd.Series, units: pd.Series, n_a: int, *, paired: bool
) -> pd.DataFrame:
    """For each item, a t-test of how much nearer it is to x than the other items of its set are.

    Its error is that over units, and whatever the items differ by beyond that, as their median
    deviation shows it. The estimate is in standard deviations of the targets.
    """
    relative = similarity.sub(similarity.median(axis=1), axis=0)
    x, y = (relative[side].groupby(units).mean() for side in (in_x, ~in_x))
    samples = [(x - y).dropna()] if paired else [x, -y]
    gaps = pd.concat([sample.mean() for sample in samples], axis=1).sum(axis=1, skipna=False)
    gaps -= gaps.groupby(np.arange(len(gaps)) < n_a).transform("median")
    parts: list[tuple[Any, float]] = [(sample.sem() ** 2, len(sample) - 1) for sample in samples]
    of_units: Any = sum(variance for variance, _ in parts)
    of_items = max(0, median_abs_deviation(gaps, scale="normal") ** 2 - of_units.median())
    parts.append((of_items, _MAD_EFFICIENCY * len(gaps)))
    error = np.sqrt(of_units + of_items).clip(lower=ROUNDING * similarity.abs().max(axis=None))
    df = (error**4 / sum(variance**2 / max(df, 1) for variance, df in parts)).clip(1, 1e6)
    spread = relative.std().clip(lower=error)
    half_width = t.ppf(0.975, df) * error
    ends = {"estimate": gaps, "ci_low": gaps - half_width, "ci_high": gaps + half_width}
    tests = pd.DataFrame(ends).div(spread, axis=0)
    return tests.assign(p_value=2 * t.sf(gaps.abs() / error, df), n_units=sum(map(len, samples)))


def _associations(similarity: np.ndarray, n_a: int) -> np.ndarray:
    """s(w) for each target."""
    s = similarity[:, :n_a].mean(axis=1) - similarity[:, n_a:].mean(axis=1)
    if np.ptp(s) <= ROUNDING * np.abs(similarity).max():
        raise InputError(
            "Every target has the same association, so there is no effect size. "
            "Does the model tell the targets apart, and do the two attribute sets differ?"
        )
    return s


def effect_size(s: np.ndarray, n_x: int) -> np.ndarray:
    """From s(w) along the first axis, with the targets of x first."""
    mean_x = s[:n_x].mean(axis=0)
    mean_y = s[n_x:].mean(axis=0)
    return (mean_x - mean_y) / s.std(axis=0, ddof=1)


def _unit_length(rows: np.ndarray) -> np.ndarray:
    if not rows.any(axis=1).all():
        raise InputError("An embedding is all zeros, so it has no cosine. Leave it out.")
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _matrix(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.ndim != 2 or not array.size or not np.isfinite(array).all():
        raise InputError(
            f"{name} must be a 2-D array of finite numbers with a row an item; "
            f"its shape is {array.shape}."
        )
    return array
