"""What a debiasing method may learn from, and what it declares of itself."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from ..notices import InputError, Unavailable, one_of
from .transform import Transform

T = TypeVar("T")
# The fields of `Examples` that a method may need, in words.
OPTIONAL = {
    "scenes": "pictures that differ only in the group",
    "poles": "two sets of attribute embeddings",
    "classes": "the labels that must stay recognisable",
    "prompts": "texts that differ only in the group",
    "names": "the words that name a group",
    "others": "the same examples under the other attributes",
}


class NotApplicable(Unavailable):
    """The examples lack something that this method needs."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Embeddings with their groups, and whatever else a method needs.

    Args:
        embeddings: A row of length 1 for each example.
        groups: Each row's group.
        modality: Whether the rows embed images or texts.
        scenes: For the paired subspace. Rows with the same value differ only in the group.
        poles: For pruning. The embeddings of two attribute sets, such as pleasant and unpleasant
            words.
        classes: For pruning's gate. The labels that must stay recognisable; by default, the groups.
        prompts: For biased prompts. Text embeddings as [template, group, width], where the first
            template names a group alone.
        source: The data set's name. Where that data set rules out a classifier of its groups, the
            methods that learn one are refused.
        attribute: What the groups are groups of, for the record.
        model: `model.describe()`, which a saved debiaser is checked against.
        names: For the methods that spare the captions which name a group: the words that do.
        others: For one transform against several attributes: the examples for each other one.
        neutral: Embeddings of captions that name no group. With these and `prompts`, the same
            methods also spare a caption that lies nearer to a group than these do.

    Example:
        >>> debias.Examples(np.eye(4), groups=["a", "a", "b", "b"]).width
        4
    """

    embeddings: np.ndarray
    groups: np.ndarray
    modality: Literal["image", "text"] = "image"
    scenes: np.ndarray | None = None
    poles: tuple[np.ndarray, np.ndarray] | None = None
    classes: np.ndarray | None = None
    prompts: np.ndarray | None = None
    source: str = ""
    attribute: str = ""
    model: dict[str, Any] | None = None
    names: tuple[str, ...] | None = None
    others: tuple["Examples", ...] | None = None
    neutral: np.ndarray | None = None
    # The work that all strengths share. See `once`.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "embeddings", np.asarray(self.embeddings, float))
        object.__setattr__(self, "groups", np.asarray(self.groups))
        row_for_each_label = self.embeddings.ndim == 2 and len(self.groups) == len(self.embeddings)
        if not row_for_each_label or len(set(self.groups)) < 2:
            raise InputError(
                "Examples need a row of embeddings for each label, and at least two groups."
            )
        if not np.isfinite(self.embeddings).all():
            raise InputError("An embedding is not finite. Leave it out.")

    @property
    def width(self) -> int:
        """How many coordinates an embedding has."""
        return self.embeddings.shape[1]

    def once(self, key: Any, compute: Callable[[], T]) -> T:
        """A result that is computed on the first call and kept, for all strengths to share.

        Args:
            key: Its name.
            compute: Gives it, from no arguments.
        """
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]


def top_directions(rows: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the rows' span, with the directions of most spread first."""
    _, spread, directions = np.linalg.svd(rows, full_matrices=False)
    rounding_error = max(spread[0] * 1e-6, 1e-12)
    return directions[spread > rounding_error]


# Of a model's coordinates. MMBias deletes 54 of 512, which is 0.105.
_SHARES = (0.005, 0.0125, 0.025, 0.05, 0.105, 0.2)


@dataclass(frozen=True)
class Method:
    """A way to fit a debiaser. To add one, declare it in a file, and give it a line in `METHODS`.

    Args:
        fit: Takes `Examples`, a strength and a seed, and gives a `Transform`.
        strength: What its strength counts or weighs, such as "rank".
        grid: The strengths that an ablation tries. Without it, they are numbers of coordinates,
            from 0.5% to 20% of the model's width.
        classifier: Whether it learns to tell the groups apart, which a data set may rule out.
        summary: What it does, in one line.
        needs: The optional fields of `Examples` that it cannot do without.
        integer: Whether a strength must be a whole number.
        learns_classes: Whether it learns to tell the examples' `classes` apart. Where they have
            none, those are the groups, so it is then a classifier too.
        control: Whether it is only there for comparison, and so is never recommended.

    Example:
        >>> def drop_first(examples, count, seed):
        ...     return debias.Transform.without_coordinates(np.arange(count), examples.width)
        >>> method = debias.Method(drop_first, "coordinates", summary="Drops the first ones.")
        >>> method.strengths(512)
        [3, 6, 13, 26, 54, 102]
    """

    fit: Callable[..., Transform]
    strength: str
    grid: tuple[float, ...] = ()
    classifier: bool = False
    _: KW_ONLY
    summary: str = ""
    needs: tuple[str, ...] = ()
    integer: bool = False
    learns_classes: bool = False
    control: bool = False

    def __post_init__(self) -> None:
        for name in self.needs:
            one_of("What a method needs", name, OPTIONAL)

    def strengths(self, width: int) -> list[float]:
        """The strengths that an ablation tries.

        Args:
            width: How many coordinates the model's embeddings have.
        """
        if self.grid:
            return list(self.grid)
        return sorted({max(1, round(share * width)) for share in _SHARES})
