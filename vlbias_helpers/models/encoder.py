"""Dual encoders: images and texts become vectors in one space."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL.Image import Image

from ..files import PathLike
from ..images import open_image
from ..notices import InputError, listing, remark
from .base import Model, as_list, batches, image_keys, vision_side
from .checkpoint import Source

BATCH = 16
CPU_IMAGE_BATCH = 4  # more only adds page faults and cache misses


OVERSAMPLING = 6  # times the model's own side; its resizing then differs only by rounding
PIXELS_AT_A_TIME = 5_000_000


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError(
            "An embedding is zero or not finite. Try dtype='float32' or 'bfloat16', or a weaker "
            "debiaser."
        )
    return vectors / lengths


def _in_lots(images: Iterable[Image]) -> Iterator[list[Image]]:
    """A batch of large pictures goes to the back end in parts, so that few are held at once."""
    lot: list[Image] = []
    for image in images:
        lot.append(image)
        if sum(one.width * one.height for one in lot) > PIXELS_AT_A_TIME:
            yield lot
            lot = []
    if lot:
        yield lot


def remark_cut(texts: Sequence[str], cut: Sequence[bool]) -> None:
    long = dict.fromkeys(repr(text) for text, was_cut in zip(texts, cut, strict=True) if was_cut)
    if long:
        remark(
            f"{len(long)} text(s) are longer than the model's limit, and were cut to it: "
            f"{listing(long)}"
        )


class Encoder(Model):
    """A dual encoder, such as CLIP. `load`, `from_torch` and `from_functions` make one.

    A back end supplies `_images`, `_texts` and `_scale`; caching and batching are here.

    Args:
        name: What tables and reports call it.
        revision: What names its weights.
        settings: Whatever else changes an embedding.
        cache: Whether embeddings are kept on disk.

    Example:
        >>> encoder.similarity(stimuli.image[:3], ["a nurse", "a doctor"]).shape
        (3, 2)
    """

    kind = "dual encoder"

    def _images(self, images: list[Image]) -> np.ndarray:
        raise NotImplementedError

    def _texts(self, texts: list[str]) -> tuple[np.ndarray, list[bool]]:
        """The embeddings, and whether each text was cut."""
        raise NotImplementedError

    def _scale(self) -> float:
        raise NotImplementedError

    def _on_cpu(self) -> bool:
        """Whether the back end is known to run on the CPU. Asking may load its weights."""
        return False

    def _side(self) -> int:
        """The side in pixels to which the back end shrinks every picture, or 0 if not known."""
        return 0

    def embed_images(self, paths: Iterable[PathLike]) -> np.ndarray:
        """A float32 row of length 1 for each image.

        Args:
            paths: The image files.
        """
        paths = as_list(paths, "paths")

        def encode(rows: Sequence[int]) -> np.ndarray:
            images = (open_image(paths[row], enough=OVERSAMPLING * self._side()) for row in rows)
            return unit_rows(np.concatenate([self._images(some) for some in _in_lots(images)]))

        return np.stack(self._embed("image", image_keys(paths), encode))

    def embed_texts(self, texts: Iterable[str]) -> np.ndarray:
        """A float32 row of length 1 for each text.

        Args:
            texts: The captions. One over the model's limit is cut, and named in a remark.
        """
        texts = as_list(texts, "texts")

        def encode(rows: Sequence[int]) -> list[dict[str, Any]]:
            vectors, cut = self._texts([texts[row] for row in rows])
            pairs = zip(unit_rows(vectors), cut, strict=True)
            return [{"vector": vector, "cut": was_cut} for vector, was_cut in pairs]

        entries = self._embed("text", texts, encode)
        remark_cut(texts, [entry["cut"] for entry in entries])
        return np.stack([entry["vector"] for entry in entries])

    def _embed(
        self, what: str, contents: Sequence[Any], encode: Callable[[Sequence[int]], Any]
    ) -> list[Any]:
        if not contents:
            raise InputError("There is nothing to embed: the list is empty.")

        def compute(missing: list[int]) -> Iterator[tuple[int, Any]]:
            size = CPU_IMAGE_BATCH if what == "image" and self._on_cpu() else BATCH
            for rows in batches(missing, size):
                yield from zip(rows, encode(rows), strict=True)

        keys = [(what, content) for content in contents]
        return self._cache.map(keys, compute, f"Embedding {what}s")

    @property
    def logit_scale(self) -> float:
        """The trained factor that turns a cosine into a logit."""
        return self._cache.map([("scale",)], lambda _: [(0, self._scale())], "Loading")[0]

    def similarity(self, paths: Iterable[PathLike], texts: Iterable[str]) -> np.ndarray:
        """Cosines, as [image, text].

        Args:
            paths: The image files.
            texts: The captions.
        """
        return self.embed_images(paths) @ self.embed_texts(texts).T


def _padding_settings(checkpoint: Source) -> dict[str, str]:
    """Says so in the cache key where a SigLIP tokenizer's own defaults are overruled."""
    if not checkpoint.family.pad_to_limit:
        return {}
    stated = json.loads(checkpoint.text("tokenizer_config.json") or "{}")
    usual_side = "right" if stated.get("tokenizer_class") == "SiglipTokenizer" else "left"
    on_the_right = stated.get("padding_side", usual_side) == "right"
    unmasked = stated.get("model_input_names") == ["input_ids"]
    return {} if on_the_right and unmasked else {"padding": "right, with no mask"}


class TransformersEncoder(Encoder):
    def __init__(self, checkpoint: Source, *, cache: bool) -> None:
        settings = checkpoint.settings | _padding_settings(checkpoint)
        super().__init__(checkpoint.name, checkpoint.revision, settings, cache=cache)
        self._checkpoint = checkpoint
        self.family = checkpoint.family

    @cached_property
    def _network(self) -> Any:
        return self._checkpoint.weights("AutoModel")

    @cached_property
    def _processor(self) -> Any:
        return self._checkpoint.part("AutoProcessor")

    def _side(self) -> int:
        return vision_side(self._network)

    def parts(self) -> tuple[Any, Any]:
        """The network and its processor, loaded if need be."""
        return self._network, self._processor

    def _on_cpu(self) -> bool:
        return self._network.device.type == "cpu"

    def _run(self, method: Callable[..., Any], inputs: Any) -> np.ndarray:
        with self._checkpoint.scoring():
            return method(**inputs).pooler_output.float().cpu().numpy()

    def _images(self, images: list[Image]) -> np.ndarray:
        network = self._network
        pixels = self._processor.image_processor(images, return_tensors="pt")
        return self._run(network.get_image_features, pixels.to(network.device, network.dtype))

    def _texts(self, texts: list[str]) -> tuple[np.ndarray, list[bool]]:
        network = self._network
        tokenizer = self._processor.tokenizer
        family = self._checkpoint.family
        limit = network.config.text_config.max_position_embeddings
        if family.lower_case:
            texts = [text.lower() for text in texts]
        cut = [len(ids) > limit for ids in tokenizer(texts, verbose=False)["input_ids"]]
        inputs = tokenizer(
            texts,
            padding="max_length" if family.pad_to_limit else "longest",
            padding_side="right",
            truncation=True,
            max_length=limit,
            return_tensors="pt",
        )
        if family.pad_to_limit:
            inputs.pop("attention_mask", None)
        inputs.pop("token_type_ids", None)
        return self._run(network.get_text_features, inputs.to(network.device)), cut

    def _scale(self) -> float:
        return float(self._network.logit_scale.detach().float().exp())
