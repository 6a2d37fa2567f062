"""Methods that delete or overwrite coordinates: MMBias's pruning, CLIP-clip and SFID."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import rel_entr

from ..stats.weat import effect_size
from .method import Examples, Method, NotApplicable
from .transform import Transform

BINS = 4
GATE = 0.5  # pruning chooses among this share of coordinates: those that say least of the classes
LEAST_GAIN = 1e-9  # a smaller fall in an effect size is rounding


def _delete_first(candidates: np.ndarray, count: float, width: int) -> Transform:
    if not 0 <= count <= min(len(candidates), width - 1):
        raise NotApplicable(
            f"{count:g} coordinates cannot be deleted: {len(candidates)} of {width} are eligible."
        )
    return Transform.without_coordinates(candidates[: int(count)], width)


def mutual_information(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each coordinate, cut into quartiles, with the labels. Binning needs no seed.

    It is the sum, over labels and bins, of p(label, bin) log(p(label, bin) / (p(label) p(bin))).
    """
    edges = np.quantile(embeddings, np.arange(1, BINS) / BINS, axis=0)
    bins = (embeddings > edges[:, None]).sum(axis=0)
    in_bin = bins[..., None] == np.arange(BINS)  # [example, coordinate, bin]
    has_label = labels[:, None] == np.unique(labels)  # [example, label]
    p_joint = np.tensordot(has_label / len(labels), in_bin, axes=(0, 0))  # [label, coordinate, bin]
    p_bin = p_joint.sum(axis=0, keepdims=True)
    p_label = p_joint.sum(axis=2, keepdims=True)
    return rel_entr(p_joint, p_bin * p_label).sum(axis=(0, 2))


def random_coordinates(examples: Examples, count: float, seed: int) -> Transform:
    shuffled = np.random.default_rng(seed).permutation(examples.width)
    return _delete_first(shuffled, count, examples.width)


RANDOM = Method(
    random_coordinates,
    strength="coordinates",
    summary="Deletes coordinates at random, to show what deleting alone does.",
    integer=True,
    control=True,
)


def clip_clip(examples: Examples, count: float, seed: int) -> Transform:
    """Wang et al. 2021."""
    compute = partial(mutual_information, examples.embeddings, examples.groups)
    information = examples.once("information", compute)
    most_informative_first = np.argsort(-information, kind="stable")
    return _delete_first(most_informative_first, count, examples.width)


CLIP_CLIP = Method(
    clip_clip,
    strength="coordinates",
    summary="Deletes the coordinates that say most about the group.",
    integer=True,
    classifier=True,
)


def _length_without_each(vectors: np.ndarray, among: np.ndarray | slice) -> np.ndarray:
    """Each vector's length once coordinate j is gone, as [vector, j]."""
    whole = np.einsum("ij,ij->i", vectors, vectors)[:, None]
    return np.sqrt(np.maximum(whole - vectors[:, among] ** 2, 1e-24))


def pair_effect_sizes(s: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From s(w) along the first axis: the effect size, with its sign, of each pair of groups."""
    by_group = [s[groups == name] for name in np.unique(groups)]
    return np.array(
        [effect_size(np.concatenate([x, y]), len(x)) for x, y in combinations(by_group, 2)]
    )


def bias_without_each(
    targets: np.ndarray,
    groups: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    among: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """The mean absolute effect size over pairs of groups, with each coordinate deleted in turn.

    Write |w|_j for the length of w without coordinate j. Without j, the cosine of w and v is
    (w.v - w_j v_j) / (|w|_j |v|_j). The association s(w), its mean over a less its mean over b, is
    then two matrix products for all j at once. `among` limits j to some of the coordinates.
    """
    items = np.vstack([a, b]).astype(float)
    mean_a_less_mean_b = np.repeat([1 / len(a), -1 / len(b)], [len(a), len(b)])
    weights = mean_a_less_mean_b[:, None] / _length_without_each(items, among)  # [item, j]
    full_products = (targets @ items.T) @ weights  # the weighted sum of w.v
    deleted_products = targets[:, among] * (items[:, among] * weights).sum(axis=0)  # of w_j v_j
    s = (full_products - deleted_products) / _length_without_each(targets, among)  # [target, j]
    return np.abs(pair_effect_sizes(s, groups)).mean(axis=0)


def _eligible(examples: Examples, gate: float) -> np.ndarray:
    """The share `gate` of the coordinates that say least about the classes."""
    classes = examples.groups if examples.classes is None else examples.classes
    information = examples.once(
        "class information", partial(mutual_information, examples.embeddings, classes)
    )
    least_informative_first = np.argsort(information, kind="stable")
    return least_informative_first[: round(gate * examples.width)]


def pruning(examples: Examples, count: float, seed: int, *, gate: float = GATE) -> Transform:
    """Janghorbani and de Melo 2023, with all coordinates ranked in one pass."""
    assert examples.poles is not None  # see `needs`
    remaining_bias = examples.once(
        "bias", partial(bias_without_each, examples.embeddings, examples.groups, *examples.poles)
    )
    eligible = _eligible(examples, gate)
    best_first = eligible[np.argsort(remaining_bias[eligible], kind="stable")]
    return _delete_first(best_first, count, examples.width)


PRUNING = Method(
    pruning,
    strength="coordinates",
    summary="Deletes the coordinates whose loss lowers the bias most, sparing informative ones.",
    needs=("poles",),
    integer=True,
    learns_classes=True,
)
UNGATED_PRUNING = Method(
    partial(pruning, gate=1),
    strength="coordinates",
    summary="Deletes the coordinates whose loss lowers the bias most, sparing none.",
    needs=("poles",),
    integer=True,
)


def _extend(path: list[int], examples: Examples, eligible: np.ndarray, count: float) -> None:
    """Add the best next deletion to the path, until it has `count` or none lowers the bias."""
    assert examples.poles is not None  # see `needs`
    # Deleting an added column of zeros changes nothing, so it stands for stopping.
    stop = examples.width
    sets = [np.pad(rows, ((0, 0), (0, 1))) for rows in (examples.embeddings, *examples.poles)]
    targets, a, b = sets
    while len(path) < min(count, len(eligible), examples.width - 1):
        for rows in sets:
            rows[:, path] = 0
        choices = np.append(stop, np.setdiff1d(eligible, path))
        bias = bias_without_each(targets, examples.groups, a, b, among=choices)
        if not bias.min() < bias[0] - LEAST_GAIN:
            return
        path.append(int(choices[bias.argmin()]))


def reranked_pruning(
    examples: Examples, count: float, seed: int, *, gate: float = GATE
) -> Transform:
    """The same, ranked again after each deletion. It stops short of `count` when none helps."""
    path: list[int] = examples.once(("greedy path", gate), list)
    _extend(path, examples, _eligible(examples, gate), count)
    return Transform.without_coordinates(np.array(path[: int(count)], int), examples.width)


RERANKED_PRUNING = Method(
    reranked_pruning,
    strength="coordinates",
    summary="Prunes one coordinate at a time, ranks again, and stops when the bias stops falling.",
    needs=("poles",),
    integer=True,
    learns_classes=True,
)


LEAST_SURE = 0.25  # the share of the examples whose mean is written in


def _forest(examples: Examples, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates by importance, and the mean of the examples that it is least sure of."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(100, oob_score=True, random_state=seed)
    forest.fit(examples.embeddings, examples.groups)
    sureness = forest.oob_decision_function_.max(axis=1)  # on its own training data it is certain
    unsure = sureness <= np.quantile(sureness, LEAST_SURE)
    ranked = np.argsort(-forest.feature_importances_, kind="stable")
    return ranked, examples.embeddings[unsure].mean(axis=0)


def sfid(examples: Examples, count: float, seed: int) -> Transform:
    """The values are one modality's, so the other is left alone."""
    if count >= examples.width:
        raise NotApplicable(f"{count:g} of {examples.width} coordinates cannot be overwritten.")
    ranked, neutral = examples.once(("forest", seed), lambda: _forest(examples, seed))
    overwritten = np.isin(np.arange(examples.width), ranked[: int(count)])
    edit = (np.diag(~overwritten), np.where(overwritten, neutral, 0))
    unchanged = (np.eye(examples.width), np.zeros(examples.width))
    if examples.modality == "image":
        return Transform(*edit, *unchanged)
    return Transform(*unchanged, *edit)


SFID = Method(
    sfid,
    strength="coordinates",
    summary="Overwrites the coordinates that a random forest finds most telling of the group.",
    integer=True,
    classifier=True,
)
