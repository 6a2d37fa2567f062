"""A model with a debiaser applied is again a model."""

from collections.abc import Iterable
from typing import TypeVar, cast

import numpy as np

from ..files import PathLike
from ..models import Encoder, Model
from ..models.base import as_list
from ..notices import InputError
from .transform import Transform, load

SomeModel = TypeVar("SomeModel", bound=Model)


class Debiased(Encoder):
    """A dual encoder behind a transform.

    It keeps no cache: the embeddings underneath are cached, and the transform is one product.
    """

    def __init__(self, inner: Encoder, transform: Transform) -> None:
        edits = [*inner.settings.get("edits", []), transform.fingerprint]
        super().__init__(inner.name, inner.revision, inner.settings | {"edits": edits}, cache=False)
        self._inner = inner
        self._transform = transform

    def embed_images(self, paths: Iterable[PathLike]) -> np.ndarray:
        return self._transform.images(self._inner.embed_images(paths))

    def embed_texts(self, texts: Iterable[str]) -> np.ndarray:
        captions = as_list(texts, "texts")
        return self._transform.texts(self._inner.embed_texts(captions), captions)

    def _scale(self) -> float:
        return self._inner.logit_scale


def wrap(model: SomeModel, debiaser: Transform | PathLike) -> SomeModel:
    """The model behind a debiaser. The model that is passed in stays as it was.

    Args:
        model: The model that the debiaser was fitted for. A dual encoder has both kinds of
            embedding mapped, and a local chat model its image features.
        debiaser: A transform, or the path of a saved one. "" gives the model itself.

    Example:
        >>> examples = debias.Examples(encoder.embed_images(stimuli.image), stimuli.gender)
        >>> debiased = debias.wrap(encoder, debias.fit("CLIP-clip", examples, 2))
        >>> int((debiased.embed_texts(["a pilot"]) == 0).sum())
        2
    """
    if debiaser == "":
        return model
    transform = debiaser if isinstance(debiaser, Transform) else load(debiaser)
    check_fitted_for(model, transform)

    def edit(features: np.ndarray) -> np.ndarray:
        return features @ transform.image_matrix + transform.image_bias

    wrapped: Model
    if isinstance(model, Encoder):
        wrapped = Debiased(model, transform)
    elif hasattr(model, "edited"):
        wrapped = model.edited(edit, transform.fingerprint)
    else:
        raise InputError(
            f"A debiaser needs a dual encoder or a local chat model, and {model.name} is neither."
        )
    wrapped.base_name = model.base_name or model.name
    wrapped.debiaser = transform.about.get("method", "debiaser")
    wrapped.name = f"{model.name} + {wrapped.debiaser} {transform.fingerprint[:6]}"
    return cast(SomeModel, wrapped)


def check_fitted_for(model: Model, transform: Transform) -> None:
    fitted = transform.about.get("model", model.describe())
    if fitted["kind"] != model.kind or fitted["revision"] != model.revision:
        raise InputError(
            f"This debiaser was fitted for {fitted['name']} at revision {fitted['revision'][:12]}, "
            f"not for {model.name} at {model.revision[:12]}. "
            "Load that model, or fit another debiaser with notebook 08."
        )
    if fitted["settings"].get("edits") != model.settings.get("edits"):
        raise InputError(
            "This debiaser was fitted with other debiasers in place than this model has. "
            "Fit it again."
        )
