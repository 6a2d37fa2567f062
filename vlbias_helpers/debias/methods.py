"""The methods by name, and fitting one of them."""

from dataclasses import replace
from typing import Any

from ..datasets import DATASETS
from ..notices import InputError, one_of
from . import captions, controls, coordinates, subspaces
from .method import OPTIONAL, Examples, Method, NotApplicable
from .transform import Transform

METHODS: dict[str, Method] = {
    "random coordinates": coordinates.RANDOM,
    "MMBias pruning": coordinates.PRUNING,
    "MMBias pruning, no gate": coordinates.UNGATED_PRUNING,
    "MMBias pruning, re-ranked": coordinates.RERANKED_PRUNING,
    "CLIP-clip": coordinates.CLIP_CLIP,
    "biased prompts": subspaces.BIASED_PROMPTS,
    "INLP": subspaces.INLP,
    "LEACE": subspaces.LEACE,
    "paired subspace": subspaces.PAIRED_SUBSPACE,
    "SFID": coordinates.SFID,
    "pictures and captions": captions.BOTH,
    "neutral captions only": captions.NEUTRAL,
    "pictures and captions, neutral only": captions.BOTH_NEUTRAL,
    "all attributes, neutral only": captions.TOGETHER,
    "temperature": controls.TEMPERATURE,
    "added noise": controls.NOISE,
}


def fit(
    method: str, examples: Examples, strength: float, *, seed: int = 0, **options: Any
) -> Transform:
    """Fit a debiaser, as a frozen transform.

    Args:
        method: A name in `METHODS`.
        examples: What it learns from. Leave out whatever it will be judged on.
        strength: In the method's own unit, `METHODS[method].strength`. More removes more of the
            gap, and of everything else.
        seed: For the methods that draw at random.
        **options: For the method's fitting function. MMBias pruning takes `gate`: the share of
            coordinates that it may choose from.

    Example:
        >>> examples = debias.Examples(np.eye(2), ["a", "b"], scenes=np.array(["cook", "cook"]))
        >>> debias.fit("paired subspace", examples, 1).image_matrix.tolist()
        [[0.5, 0.5], [0.5, 0.5]]
    """
    one_of("method", method, METHODS)
    chosen = METHODS[method]
    if not strength >= 0 or (chosen.integer and strength % 1 != 0):
        raise InputError(
            f"The strength of {method} is its {chosen.strength}, which cannot be {strength}."
        )
    _check_examples(method, examples)
    transform = chosen.fit(examples, strength, seed, **options)
    about = {
        "method": method,
        "strength": float(strength),
        "attribute": examples.attribute,
        "source": examples.source,
        **options,
    }
    if examples.model:
        about["model"] = examples.model
    return replace(transform, about=about)


def _check_examples(method: str, examples: Examples) -> None:
    """Raise NotApplicable where the method may not, or cannot, learn from these examples."""
    chosen = METHODS[method]
    learns_groups = chosen.classifier or (chosen.learns_classes and examples.classes is None)
    dataset = DATASETS.get(examples.source)
    if learns_groups and dataset is not None and not dataset.allows_classifier:
        raise NotApplicable(
            f"{method} learns to tell groups apart, which the data sheet of {dataset.name} "
            "or respect for the people shown rules out. Use other data."
        )
    for name in chosen.needs:
        if getattr(examples, name) is None:
            raise NotApplicable(f"The method {method!r} needs `{name}`: {OPTIONAL[name]}.")
