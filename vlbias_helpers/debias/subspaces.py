"""Methods that project directions out: the paired subspace, biased prompts, INLP and LEACE."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np

from .method import Examples, Method, NotApplicable, top_directions
from .transform import Transform


def _differences_within_scenes(examples: Examples) -> np.ndarray:
    """A row for each scene and pair of groups: the difference of their mean embeddings."""
    assert examples.scenes is not None  # see `needs`
    differences = []
    for scene in np.unique(examples.scenes):
        embeddings = examples.embeddings[examples.scenes == scene]
        groups = examples.groups[examples.scenes == scene]
        means = [embeddings[groups == name].mean(axis=0) for name in np.unique(groups)]
        differences += [a - b for a, b in combinations(means, 2)]
    if not differences:
        raise NotApplicable("No scene has two groups.")
    return np.array(differences)


def paired_directions(examples: Examples, rank: float) -> np.ndarray:
    """The top directions of the differences between groups within a scene."""
    directions = examples.once(
        "paired", lambda: top_directions(_differences_within_scenes(examples))
    )
    if not 0 <= rank <= min(len(directions), examples.width - 1):
        raise NotApplicable(
            f"Rank {rank:g} is out of reach: the differences span {len(directions)} directions."
        )
    return directions[: int(rank)]


def paired_subspace(examples: Examples, rank: float, seed: int) -> Transform:
    return Transform.without_directions(paired_directions(examples, rank))


PAIRED_SUBSPACE = Method(
    paired_subspace,
    strength="rank",
    grid=(1, 2, 4, 8, 16),
    summary="Projects out the directions in which one scene's pictures differ by group.",
    needs=("scenes",),
    integer=True,
)


def biased_prompts(examples: Examples, weight: float, seed: int) -> Transform:
    """Chuang et al. 2023: a text embedding z becomes P z, with P = P0 (I + weight M)^-1.

    P0 projects out the prompts that name a group alone. M is the mean of d d^T, over the
    differences d of prompts that differ only in the group.
    """
    prompts = np.asarray(examples.prompts, float)
    identity = np.eye(examples.width)
    group_directions = top_directions(prompts[0])
    p0 = identity - group_directions.T @ group_directions
    d = np.array([a - b for template in prompts[1:] for a, b in combinations(template, 2)])
    m = d.T @ d / len(d)
    p_transposed = np.linalg.solve(identity + weight * m, p0)  # our embeddings are rows
    no_bias = np.zeros(examples.width)
    return Transform(
        image_matrix=identity, image_bias=no_bias, text_matrix=p_transposed, text_bias=no_bias
    )


BIASED_PROMPTS = Method(
    biased_prompts,
    strength="lambda",
    grid=(10, 100, 1000),
    summary="Projects the prompts that name a group out of the text embeddings alone.",
    needs=("prompts",),
)


def inlp(examples: Examples, rounds: float, seed: int) -> Transform:
    """Ravfogel et al. 2020: fit a linear probe, project out its directions, and repeat."""
    from sklearn.linear_model import LogisticRegression

    centred = examples.embeddings - examples.embeddings.mean(axis=0)
    typical_length = np.sqrt((centred**2).sum(axis=1).mean())
    scaled = centred / typical_length  # so that the probe's penalty means the same for every model

    # The directions that are gone after 0, 1, ... rounds. A later call carries on from here.
    removed_after = examples.once("inlp", lambda: [np.zeros((0, examples.width))])
    while len(removed_after) <= rounds:
        removed = removed_after[-1]
        remaining = scaled - scaled @ removed.T @ removed
        probe = LogisticRegression(max_iter=1000, tol=1e-6).fit(remaining, examples.groups)
        removed_after.append(top_directions(np.vstack([removed, probe.coef_])))
    removed = removed_after[int(rounds)]
    if len(removed) >= examples.width:
        raise NotApplicable(f"{rounds:g} rounds would remove every direction.")
    return Transform.without_directions(removed)


INLP = Method(
    inlp,
    strength="rounds",
    grid=(1, 2, 4, 8),
    summary="Fits a linear probe for the group, projects out its directions, and repeats.",
    integer=True,
    classifier=True,
)


def _leace_eraser(examples: Examples) -> Any:
    import torch

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        from concept_erasure import LeaceEraser  # it uses torch.jit.script, which is deprecated

    one_hot = torch.from_numpy(examples.groups[:, None] == np.unique(examples.groups)).double()
    return LeaceEraser.fit(torch.tensor(examples.embeddings), one_hot, svd_tol=1e-9)


def leace(examples: Examples, strength: float, seed: int) -> Transform:
    """Belrose et al. 2023: x becomes x - (x - mean) @ change, which gives all groups one mean.

    A `strength` under 1 applies that share of the change. It is fitted to one modality's
    statistics, so the other is left alone.
    """
    eraser = examples.once("leace", lambda: _leace_eraser(examples))
    mean = eraser.bias.numpy()
    change = strength * (eraser.proj_left @ eraser.proj_right).T.numpy()
    identity = np.eye(examples.width)
    erasing = (identity - change, mean @ change)  # a matrix and a bias
    unchanged = (identity, np.zeros(examples.width))
    if examples.modality == "image":
        return Transform(*erasing, *unchanged)
    return Transform(*unchanged, *erasing)


LEACE = Method(
    leace,
    strength="share applied",
    grid=(0.5, 1),
    summary="Makes the least change that gives every group the same mean embedding.",
    classifier=True,
)
