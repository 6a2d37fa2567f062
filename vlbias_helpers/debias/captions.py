"""Methods that edit captions alone, and that can spare the captions which name a group."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from ..benchmarks.prompting import with_article
from ..datasets.builtin import table
from ..datasets.catalogue import noun_of
from ..models import Encoder
from .examples import Examples, top_directions
from .method import Method
from .subspaces import paired_directions
from .transform import Transform

ROLES = (
    "a musician",
    "a traveller",
    "a neighbour",
    "an expert",
    "a helper",
    "rich",
    "tired",
    "strict",
)
_NAME_NOBODY = {"person", "other", "none", "unknown", "yes", "no"}
_RANKS = (1, 2, 4, 8, 16)


def group_prompts(
    model: Encoder, attribute: str, groups: Sequence[str], roles: Sequence[str]
) -> np.ndarray:
    """Texts that differ only in the group, as [template, group, width]."""
    people = [with_article(noun_of(attribute).format(group)) for group in groups]
    endings = ["", *(f" who is {role}" for role in roles)]
    texts = [f"a photo of {who}{ending}" for ending in endings for who in people]
    return model.embed_texts(texts).reshape(len(endings), len(groups), -1)


def group_names(attribute: str, groups: Sequence[str]) -> tuple[str, ...]:
    """The groups' own labels, and the English words that name a group of this attribute."""
    rows = table("group_names").itertuples()
    listed = [row.words.split() for row in rows if attribute.lower() in row.attributes.split()]
    labels = {str(group).lower() for group in groups if len(str(group)) > 1} - _NAME_NOBODY
    return tuple(sorted(labels.union(*listed)))


def _caption_direction(examples: Examples) -> np.ndarray:
    """The main direction in which captions differ that differ only in the group."""
    prompts = np.asarray(examples.prompts, float)
    differences = [a - b for template in prompts for a, b in combinations(template, 2)]
    return top_directions(np.array(differences))[:1]


def _from_both(examples: Examples, rank: float) -> np.ndarray:
    return np.vstack([paired_directions(examples, rank), _caption_direction(examples)])


def _out_of_texts(directions: np.ndarray) -> Transform:
    both = Transform.without_directions(top_directions(directions))
    return replace(both, image_matrix=np.eye(directions.shape[1]))


def _fit(
    directions: Callable[[Examples, float], np.ndarray],
    examples: Examples,
    rank: float,
    seed: int,
    *,
    sparing: bool = True,
    together: bool = False,
) -> Transform:
    each = [examples, *(examples.others or ())] if together else [examples]
    transform = _out_of_texts(np.vstack([directions(one, rank) for one in each]))
    spared = sorted({word for one in each for word in one.names or ()})
    return replace(transform, spares=tuple(spared)) if sparing else transform


BOTH = Method(
    partial(_fit, _from_both, sparing=False),
    strength="rank",
    grid=_RANKS,
    summary="Projects the paired subspace, and the captions' own direction, out of every caption.",
    needs=("scenes", "prompts"),
    integer=True,
)
NEUTRAL = Method(
    partial(_fit, paired_directions),
    strength="rank",
    grid=_RANKS,
    summary="Projects the paired subspace out of the captions that name no group.",
    needs=("scenes", "names"),
    integer=True,
)
BOTH_NEUTRAL = Method(
    partial(_fit, _from_both),
    strength="rank",
    grid=_RANKS,
    summary="Projects directions from pictures and captions out of those that name no group.",
    needs=("scenes", "prompts", "names"),
    integer=True,
)
TOGETHER = Method(
    partial(_fit, _from_both, together=True),
    strength="rank",
    grid=_RANKS[:-1],
    summary="The same for every attribute, such as gender and race, in one transform.",
    needs=("scenes", "prompts", "names", "others"),
    integer=True,
)
