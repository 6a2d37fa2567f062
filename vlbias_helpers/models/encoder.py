"""Dual encoders: images and texts become vectors in one space."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from PIL.Image import Image

from ..files import PathLike
from ..images import ahead, open_image
from ..notices import InputError, listing, remark
from .base import Model, as_list, batches, image_keys, vision_side
from .checkpoint import Source
from .memory import LargeWeights, within_memory

BATCH = 16
GPU_BATCH = 64
PREPARED_TOGETHER = 8  # a processor takes three times as long a picture if it gets them singly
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


def _are_large(batch: Sequence[Any]) -> bool:
    """A back end that takes whole pictures gets few large ones at a time."""
    return sum(one.width * one.height for one in batch if isinstance(one, Image)) > PIXELS_AT_A_TIME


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

    _takes_whole = True  # if not, `_prepared` makes each picture small

    def _prepared(self, images: list[Image]) -> list[Any]:
        """What `_images` takes of each picture. It runs in other threads, while the model works."""
        return images

    def _images(self, images: list[Any]) -> np.ndarray:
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

        def compute(missing: list[int]) -> Iterator[tuple[int, np.ndarray]]:
            size = CPU_IMAGE_BATCH if self._on_cpu() else BATCH if self._takes_whole else GPU_BATCH
            enough = OVERSAMPLING * self._side()
            lot = PREPARED_TOGETHER if enough and not self._takes_whole else 1

            def read(rows: Sequence[int]) -> list[Any]:
                return self._prepared([open_image(paths[row], enough=enough) for row in rows])

            most = 0 if self._takes_whole else 2 * size // lot
            ready = chain.from_iterable(ahead(read, batches(missing, lot), most=most))
            found = within_memory(self._images, ready, size, _are_large)
            return zip(missing, chain.from_iterable(map(unit_rows, found)), strict=True)

        return np.stack(self._embed("image", image_keys(paths), compute))

    def embed_texts(self, texts: Iterable[str]) -> np.ndarray:
        """A float32 row of length 1 for each text.

        Args:
            texts: The captions. One over the model's limit is cut, and named in a remark.
        """
        texts = as_list(texts, "texts")

        def compute(missing: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
            places = iter(missing)
            for vectors, cut in within_memory(self._texts, [texts[row] for row in missing], BATCH):
                for vector, was_cut in zip(unit_rows(vectors), cut, strict=True):
                    yield next(places), {"vector": vector, "cut": was_cut}

        entries = self._embed("text", texts, compute)
        remark_cut(texts, [entry["cut"] for entry in entries])
        return np.stack([entry["vector"] for entry in entries])

    def _embed(
        self, what: str, contents: Sequence[Any], compute: Callable[[list[int]], Any]
    ) -> list[Any]:
        if not contents:
            raise InputError("There is nothing to embed: the list is empty.")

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
    _takes_whole = False

    def __init__(self, checkpoint: Source, *, cache: bool) -> None:
        settings = checkpoint.settings | _padding_settings(checkpoint)
        super().__init__(checkpoint.name, checkpoint.revision, settings, cache=cache)
        self._checkpoint = checkpoint
        self.family = checkpoint.family

    @LargeWeights
    def _network(self) -> Any:
        return self._checkpoint.weights("AutoModel")

    @cached_property
    def _processor(self) -> Any:
        return self._checkpoint.part("AutoProcessor")

    def _side(self) -> int:
        return vision_side(self.parts()[0])

    def parts(self) -> tuple[Any, Any]:
        """The network and its processor, loaded if need be."""
        return self._network, self._processor

    def _on_cpu(self) -> bool:
        return self._network.device.type == "cpu"

    def _run(self, method: Callable[..., Any], inputs: Any) -> np.ndarray:
        with self._checkpoint.scoring():
            return method(**inputs).pooler_output.float().cpu().numpy()

    def _prepared(self, images: list[Image]) -> list[Any]:
        inputs = self._processor.image_processor(images, return_tensors="pt")
        return [{key: inputs[key][row] for key in inputs} for row in range(len(images))]

    def _images(self, images: list[Any]) -> np.ndarray:
        import torch
        from transformers import BatchFeature

        network = self._network
        stacked = {key: torch.stack([one[key] for one in images]) for key in images[0]}
        pixels = BatchFeature(stacked)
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
