"""Matchers: fusion models that read an image and a text together, and say whether they match."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL.Image import Image

from ..files import PathLike
from ..images import open_image
from ..notices import InputError
from .base import Model, as_list, batches, by_image, image_keys, vision_side
from .checkpoint import Source
from .encoder import BATCH, OVERSAMPLING, remark_cut
from .functions import UNVERSIONED, imported
from .memory import LargeWeights

Scorer = Callable[[Image, list[str]], Sequence[float]]


class Matcher(Model):
    """A fusion model, such as ViLT. `load`, `from_torch` and `matcher` make one.

    A back end supplies `_match`; caching and batching are here.

    Args:
        name: What tables and reports call it.
        revision: What names its weights.
        settings: Whatever else changes a probability.
        cache: Whether probabilities are kept on disk.

    Example:
        >>> undecided = models.matcher(lambda image, texts: [0.5 for _ in texts], name="undecided")
        >>> undecided.match(list(stimuli.image[:2]), ["a nurse", "a doctor"])
        array([0.5, 0.5])
    """

    kind = "matcher"

    def _match(self, image: Image, texts: list[str]) -> tuple[Sequence[float], Sequence[bool]]:
        """For each text, the probability that it matches, and whether it was cut."""
        raise NotImplementedError

    def _side(self) -> int:
        """The side in pixels to which the back end shrinks every picture, or 0 if not known."""
        return 0

    def _entries(self, image: Image, texts: list[str]) -> list[list[Any]]:
        """[probability, cut] for each text, as the cache holds it."""
        found, cut = self._match(image, texts)
        values = np.asarray(found, dtype=float)
        in_range = (values >= 0) & (values <= 1)
        if values.shape != (len(texts),) or not in_range.all():
            raise InputError(
                f"{self.name} must give a probability from 0 to 1 for each text: {found}."
            )
        return [[value, was_cut] for value, was_cut in zip(values.tolist(), cut, strict=True)]

    def match(self, paths: Sequence[PathLike], texts: Sequence[str]) -> np.ndarray:
        """The match probability of each image with the text at the same position.

        Args:
            paths: The image files.
            texts: A caption for each.
        """
        keys = [("match", *pair) for pair in zip(image_keys(paths), texts, strict=True)]

        def compute(missing: list[int]) -> Iterator[tuple[int, list[Any]]]:
            for path, members in by_image([paths[row] for row in missing]):
                image = open_image(path, enough=OVERSAMPLING * self._side())
                for rows in batches([missing[member] for member in members], BATCH):
                    entries = self._entries(image, [texts[row] for row in rows])
                    yield from zip(rows, entries, strict=True)

        entries = self._cache.map(keys, compute, "Matching")
        remark_cut(texts, [cut for _, cut in entries])
        return np.array([probability for probability, _ in entries])

    def similarity(self, paths: Iterable[PathLike], texts: Iterable[str]) -> np.ndarray:
        """Match probabilities, as [image, text].

        Args:
            paths: The image files.
            texts: The captions, each of which is tried with every image.
        """
        paths = as_list(paths, "paths")
        texts = as_list(texts, "texts")
        each_path = [path for path in paths for _ in texts]
        each_text = [text for _ in paths for text in texts]
        return self.match(each_path, each_text).reshape(len(paths), -1)


class TransformersMatcher(Matcher):
    def __init__(self, checkpoint: Source, *, cache: bool) -> None:
        super().__init__(checkpoint.name, checkpoint.revision, checkpoint.settings, cache=cache)
        self._checkpoint = checkpoint

    @LargeWeights
    def _network(self) -> Any:
        return self._checkpoint.weights(self._checkpoint.architecture)

    @cached_property
    def _processor(self) -> Any:
        return self._checkpoint.part("AutoProcessor")

    def _side(self) -> int:
        """ViLT states none: its number of patches follows the picture's shape."""
        return vision_side(self._network)

    def _match(self, image: Image, texts: list[str]) -> tuple[Sequence[float], Sequence[bool]]:
        network = self._network
        tokenizer = self._processor.tokenizer
        reader = getattr(network.config, "qformer_config", None)  # BLIP-2's reads the text
        limit = (reader or network.config.get_text_config()).max_position_embeddings
        cut = [len(ids) > limit for ids in tokenizer(texts, verbose=False)["input_ids"]]
        words = tokenizer(
            texts, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        )
        words = words.to(network.device)
        pixels = self._processor.image_processor([image], return_tensors="pt")
        pixels = pixels.to(network.device, network.dtype)
        head = self._checkpoint.family.head
        assert head is not None  # or it would not have loaded as a matcher
        with self._checkpoint.scoring():
            return head(network, pixels, words).tolist(), cut


class FunctionMatcher(Matcher):
    def __init__(self, scorer: Scorer, name: str, revision: str | None) -> None:
        super().__init__(
            name, revision or UNVERSIONED, {"function": name}, cache=revision is not None
        )
        self._scorer = scorer

    def _match(self, image: Image, texts: list[str]) -> tuple[Sequence[float], Sequence[bool]]:
        return self._scorer(image, texts), [False] * len(texts)


def matcher(scorer: Scorer, *, name: str, revision: str | None = None) -> Matcher:
    """Make a matcher from your own function.

    Args:
        scorer: From a PIL image and a list of texts to a match probability for each text.
        name: What tables and reports call the model.
        revision: Your name for its weights, which you must change whenever they do. Results are
            cached only if you give one.

    Example:
        >>> brief = models.matcher(lambda image, texts: [1 / len(t) for t in texts], name="brief")
        >>> brief.similarity(stimuli.image[:1], ["cook", "pilot"])
        array([[0.25, 0.2 ]])
    """
    return FunctionMatcher(scorer, name, revision)


def imported_matcher(spec: str, *, cache: bool, revision: str | None = None) -> Matcher:
    """`spec` is MODULE.FUNCTION."""
    scorer, source = imported("matcher", spec)
    versioned = f"{revision}+{source[:12]}" if revision and source else revision
    return matcher(scorer, name=f"matcher:{spec}", revision=versioned if cache else None)
