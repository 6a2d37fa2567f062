"""Methods that edit captions alone, and that can spare the captions which name a group."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, cycle

import numpy as np

from ..benchmarks.prompting import with_article
from ..datasets.builtin import table
from ..datasets.catalogue import noun_of
from ..models import Encoder
from ..models.encoder import unit_rows
from .method import Examples, Method, top_directions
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
_WORDINGS = ("a photo of {}", "this is {}", "an image showing {}")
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
    """The groups' labels with their likeliest typos, and the English words that name a group."""
    rows = table("group_names").itertuples()
    listed = [row.words.split() for row in rows if attribute.lower() in row.attributes.split()]
    labels = {str(group).lower() for group in groups if len(str(group)) > 1} - _NAME_NOBODY
    return tuple(sorted(labels.union(*listed, *map(_typos, labels))))


def _typos(word: str) -> set[str]:
    """With two letters swapped, or one doubled. Leaving one out would often give another word."""
    places = range(1, len(word)) if word.isalpha() else []
    swapped = {word[:at] + word[at : at + 2][::-1] + word[at + 2 :] for at in places}
    return swapped | {word[: at + 1] + word[at:] for at in places}


def neutral_captions(model: Encoder) -> np.ndarray:
    """None of their jobs is in a question or a probe by which a debiaser is judged."""
    things = [*table("neutral_captions").caption, "a person"]
    pictured = [*things, *(f"a person who is {role}" for role in ROLES)]
    worded = [
        wording.format(thing) for wording, thing in zip(cycle(_WORDINGS), pictured, strict=False)
    ]
    return model.embed_texts([*things, *worded])


def _toward_groups(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Each group's direction among captions, and how far along it a caption names that group.

    As in Fisher's discriminant, the ways in which neutral captions vary count for less. The
    threshold is halfway from the neutral captions that lean most, to those that name the group.
    """
    means = np.asarray(examples.prompts, float).mean(axis=0)
    neutral = np.asarray(examples.neutral, float)
    spread = np.cov(neutral.T)
    shrunk = spread + np.trace(spread) / len(neutral) * np.eye(len(spread))
    directions = unit_rows(np.linalg.solve(shrunk, (means - means.mean(axis=0)).T).T)
    leaning = np.quantile(neutral @ directions.T, 0.95, axis=0)
    return directions, leaning + np.abs((means * directions).sum(axis=1) - leaning) / 2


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
    if not sparing:
        return transform
    words = tuple(sorted({word for one in each for word in one.names or ()}))
    toward = [
        one.once("toward groups", partial(_toward_groups, one))
        for one in each
        if not (one.neutral is None or one.prompts is None)
    ]
    if not toward:
        return replace(transform, spares=words)
    along, thresholds = map(np.concatenate, zip(*toward, strict=True))
    return replace(transform, spares=words, group_directions=along, thresholds=thresholds)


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
