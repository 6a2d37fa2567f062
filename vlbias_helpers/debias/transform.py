"""A fitted debiaser: an affine map for each kind of embedding. A model behind one is a model."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..files import PathLike, write_atomic
from ..models import Encoder, Model
from ..models.base import as_list
from ..models.encoder import unit_rows
from ..notices import InputError, remark
from ..ownership import check_free

FORMAT = "3"  # format 1 had no `spares`, and format 2 no `group_directions`
_TENSORS = ("image_matrix", "image_bias", "text_matrix", "text_bias")
_SPARING = ("group_directions", "thresholds")


def without_punctuation(text: str) -> str:
    return re.sub(r"[^\w\s]|_", "", text)


def _is_frozen(values: Any) -> bool:
    if not isinstance(values, np.ndarray) or values.dtype != np.float32:
        return False
    return values.flags.owndata and values.flags.c_contiguous and not values.flags.writeable


def _product_with(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Most methods leave one modality alone, or only delete coordinates. That needs no matmul."""
    diagonal = np.diagonal(matrix).copy()
    is_square = matrix.shape[0] == matrix.shape[1]
    if is_square and np.count_nonzero(matrix != 0) == np.count_nonzero(diagonal):
        return partial(np.multiply, diagonal)
    return matrix.__rmatmul__


@dataclass(frozen=True, eq=False)
class Transform:
    """A debiaser. An embedding x of length 1 becomes `normalize(x @ matrix + bias)`.

    Args:
        image_matrix: For image embeddings, as [width, width].
        image_bias: Added to them after the matrix.
        text_matrix: For text embeddings, as [width, width].
        text_bias: Added to them after the matrix.
        about: The method, strength and attribute, and under `model` the model that it is for.
        spares: A caption with one of these words, whole and in any case, is left as it is.
        group_directions: As [group, width]. A caption whose embedding reaches further along one of
            them than its threshold is left as it is too. With these, the words may end in "s", and
            punctuation is ignored, as SigLIP's tokenizer ignores it.
        thresholds: One for each of those directions.

    Example:
        >>> transform = debias.Transform.without_coordinates(np.array([0]), width=2)
        >>> transform.images(np.array([[0.6, 0.8]])).tolist()
        [[0.0, 1.0]]
    """

    image_matrix: np.ndarray
    image_bias: np.ndarray
    text_matrix: np.ndarray
    text_bias: np.ndarray
    about: dict[str, Any] = field(default_factory=dict)
    spares: tuple[str, ...] = ()
    group_directions: np.ndarray = field(default_factory=lambda: np.empty(0))
    thresholds: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        for name in _TENSORS + _SPARING:
            given = getattr(self, name)
            if _is_frozen(given):  # another transform's, so it need not be copied
                continue
            frozen = np.array(given, np.float32, order="C")
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)

    @classmethod
    def linear(cls, matrix: np.ndarray) -> "Transform":
        """The same matrix for images and texts, with no bias.

        Args:
            matrix: As [width, width].
        """
        no_bias = np.zeros(len(matrix))
        shared = np.array(matrix, np.float32, order="C")
        shared.flags.writeable = False
        return cls(shared, no_bias, shared, no_bias)

    @classmethod
    def without_directions(cls, directions: np.ndarray) -> "Transform":
        """Project these directions out of images and texts.

        Args:
            directions: Orthonormal rows.
        """
        identity = np.eye(directions.shape[1])
        return cls.linear(identity - directions.T @ directions)

    @classmethod
    def without_coordinates(cls, coordinates: np.ndarray, width: int) -> "Transform":
        """Set these coordinates to zero, which gives the same cosines as deleting them.

        Args:
            coordinates: Their positions, from 0.
            width: How many coordinates an embedding has.
        """
        kept = ~np.isin(np.arange(width), coordinates)
        return cls.linear(np.diag(kept))

    @cached_property
    def _image_product(self) -> Callable[[np.ndarray], np.ndarray]:
        return _product_with(self.image_matrix)

    @cached_property
    def _text_product(self) -> Callable[[np.ndarray], np.ndarray]:
        return _product_with(self.text_matrix)

    def images(self, embeddings: np.ndarray) -> np.ndarray:
        """Image embeddings after the debiaser, again of length 1.

        Args:
            embeddings: A row of length 1 for each image.
        """
        return unit_rows(self._image_product(np.asarray(embeddings)) + self.image_bias)

    def texts(self, embeddings: np.ndarray, captions: Sequence[str] | None = None) -> np.ndarray:
        """Text embeddings after the debiaser, again of length 1.

        Args:
            embeddings: A row of length 1 for each text.
            captions: Those texts. Without them, none can be spared for its words.
        """
        edited = unit_rows(self._text_product(np.asarray(embeddings)) + self.text_bias)
        if self.spares and captions is None:
            remark("This debiaser spares captions that name a group, but was not given `captions`.")
        spared = self.is_spared(embeddings, captions)
        return np.where(spared[:, None], embeddings, edited) if spared.any() else edited

    @cached_property
    def _naming(self) -> re.Pattern[str]:
        words = map(without_punctuation, self.spares) if len(self.thresholds) else self.spares
        ending = "s?" if len(self.thresholds) else ""
        return re.compile(rf"(?i)(?<!\w)(?:{'|'.join(map(re.escape, words))}){ending}(?!\w)")

    def is_spared(
        self, embeddings: np.ndarray, captions: Sequence[str] | None = None
    ) -> np.ndarray:
        """For each text, whether it names a group, by its embedding or by its words.

        Args:
            embeddings: A row of length 1 for each text.
            captions: Those texts.
        """
        spared = np.zeros(len(embeddings), bool)
        if len(self.thresholds):
            spared |= (embeddings @ self.group_directions.T > self.thresholds).any(axis=1)
        if self.spares and captions is not None:
            read = map(without_punctuation, captions) if len(self.thresholds) else captions
            spared |= np.array([self._naming.search(text) is not None for text in read], bool)
        return spared

    @property
    def fingerprint(self) -> str:
        """A hash of its matrices, its biases and what it spares."""
        content = b"".join(getattr(self, name).tobytes() for name in _TENSORS + _SPARING)
        return hashlib.sha256(content + "\n".join(self.spares).encode()).hexdigest()

    def save(self, path: PathLike) -> Path:
        """Write it as a safetensors file, which `load` and `wrap` read.

        Args:
            path: The file to write. Only another debiaser is replaced.
        """
        if "model" not in self.about:
            raise InputError(
                "A saved debiaser must name its model. Fit it on Examples that were given `model`."
            )
        tensors = {name: getattr(self, name) for name in _TENSORS + _SPARING}
        metadata = {
            "format": FORMAT,
            "model": self.about["model"]["name"],
            "about": json.dumps(self.about),
            "spares": json.dumps(self.spares),
            "naming": self._naming.pattern if self.spares else "(?!)",
        }
        file = Path(path).expanduser()
        try:
            load(file)
        except InputError:  # whatever is there is no debiaser
            check_free(file.parent, [file.name])
        write_atomic(file, save(tensors, metadata))
        return file


def load(path: PathLike) -> Transform:
    """A debiaser that `Transform.save` wrote.

    Args:
        path: Its file.

    Example:
        >>> embeddings = encoder.embed_images(stimuli.image)
        >>> examples = debias.Examples(embeddings, stimuli.gender, model=encoder.describe())
        >>> path = debias.fit("CLIP-clip", examples, 2).save("debiaser.safetensors")
        >>> debias.load(path).about["method"]
        'CLIP-clip'
    """
    try:
        with safe_open(Path(path).expanduser(), "numpy") as file:
            metadata = file.metadata() or {}
            if metadata["format"] not in [str(number + 1) for number in range(int(FORMAT))]:
                raise InputError(
                    f"{path} has format {metadata['format']}, and this vlbias reads debiasers of "
                    f"formats up to {FORMAT}. Upgrade vlbias, or check that it is a debiaser."
                )
            names = _TENSORS + (_SPARING if metadata["format"] > "2" else ())
            tensors = {name: file.get_tensor(name) for name in names}
            spares = tuple(json.loads(metadata["spares"])) if metadata["format"] != "1" else ()
            return Transform(**tensors, about=json.loads(metadata["about"]), spares=spares)
    except (OSError, SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is not a whole debiaser ({error}). Notebook 08 saves one."
        ) from None


SomeModel = TypeVar("SomeModel", bound=Model)


class Debiased(Encoder):
    """A dual encoder behind a transform.

    It keeps no cache: the embeddings underneath are cached, and the transform is one product.
    """

    def __init__(self, inner: Encoder, transform: Transform) -> None:
        edits = [*inner.settings.get("edits", []), transform.fingerprint]
        settings = inner.settings | {"edits": edits}
        super().__init__(inner.name, inner._revision, settings, cache=False)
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
