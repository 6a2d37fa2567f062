"""Image generators: diffusers pipelines, and an OpenAI-compatible image API."""

import base64
import hashlib
import inspect
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..files import PathLike, drawing_file, write_atomic
from ..hashing import seed_from
from ..images import is_blank, open_image, png_bytes
from ..notices import InputError, Unavailable, need_extra, one_of
from ..retries import Failed
from .api.server import Absent, Fields, Filtered, Rejected, Server, upload
from .api.staleness import ServedCache
from .base import UNVERSIONED, Model, Overflow, as_list, image_keys, note_device, pick_device
from .chat import Prompt
from .checkpoint import locate, optional_text, pinned
from .memory import LargeWeights

_BLANKED = np.zeros(0, np.uint8)
_FOR_ONE_MODE = {"strength", "height", "width"}  # of text to image, and image to image
STRENGTH = 0.9  # SDXL's own 0.3 only retouches a picture, and leaves a robot a robot
SIDE = 1024  # of the pipelines that are built on a transformer, such as FLUX and SD 3


class Drawing(NamedTuple):
    """What came of one prompt.

    Args:
        image: The picture's file, if one was drawn.
        status: drawn, filtered (by a safety filter) or failed.
    """

    image: str | None
    status: str


def _packed(image: Image.Image) -> np.ndarray:
    """A PNG's bytes, or none for a picture that a safety filter blanked."""
    return _BLANKED if is_blank(image) else np.frombuffer(png_bytes(image), np.uint8)


class Generator(Model):
    """A model that draws pictures. `load` makes one.

    A back end supplies `_draw`, which yields (position, packed picture); None is a failure.

    Args:
        name: What tables and reports call it.
        revision: What names its weights.
        settings: Whatever else changes a picture.
        cache: Whether pictures are kept on disk.

    Example:
        >>> folder = getfixture("tiny")("diffusion")  # or "diffusers:REPO"
        >>> generator = models.load(folder, call={"num_inference_steps": 1})
        >>> [drawing.status for drawing in generator.draw(["a nurse"])]
        ['drawn']
    """

    kind = "generator"

    def _draw(self, prompts: list[Prompt]) -> Iterable[tuple[int, np.ndarray | None]]:
        raise NotImplementedError

    def _key(self, prompt: Prompt) -> tuple:
        return ("drawing", prompt.seed)

    def draw(
        self, prompts: Sequence[str], *, images: Sequence[PathLike] | None = None, seed: int = 0
    ) -> list[Drawing]:
        """A `Drawing` for each prompt, with its file as `image`, and its `status`.

        Args:
            prompts: What to draw.
            images: For each prompt, a picture to start from; by default, none.
            seed: For another picture of a prompt, give another.
        """
        texts = as_list(prompts, "prompts")
        sources = [None] * len(texts) if images is None else as_list(images, "images")
        streams = [
            seed_from(key, text, seed) for key, text in zip(image_keys(sources), texts, strict=True)
        ]
        requests = [Prompt(*request) for request in zip(sources, texts, streams, strict=True)]
        keys = [self._key(request) for request in requests]
        pictures = self._cache.answer(keys, requests, self._draw, "Drawing")
        return [_unpacked(picture, images is not None) for picture in pictures]


def _unpacked(picture: np.ndarray | None, from_picture: bool) -> Drawing:
    if picture is None or not picture.size:
        return Drawing(None, "failed" if picture is None else "filtered")
    path = drawing_file(hashlib.sha256(picture.tobytes()).hexdigest(), from_picture=from_picture)
    write_atomic(path, picture.tobytes())
    return Drawing(str(path), "drawn")


class Diffusers(Generator):
    """`call` holds further arguments of the pipeline, such as num_inference_steps or strength."""

    def __init__(
        self,
        name: str,
        *,
        device: str | None,
        cache: bool,
        revision: str | None = None,
        dtype: str = "float32",
        call: dict[str, Any] | None = None,
    ) -> None:
        self._diffusers = need_extra("diffusers", "generators")
        self._device = device
        one_of("dtype", dtype, ["float32", "bfloat16", "float16"])
        settings = {"dtype": dtype, "call": call or {}, "diffusers": version("diffusers")}
        if dtype == "float16":  # a cache may hold its black pictures as filtered ones
            settings["overflow"] = "an error"
        _, revision = locate(name, "model_index.json", revision)
        super().__init__(name, revision, settings, cache=cache)

    @cached_property
    def _redrawing(self) -> dict[str, Any]:
        """The strength of image to image; and its size, or the side of a square of its area."""
        call = self.settings["call"]
        unet = json.loads(optional_text(self.name, "unet/config.json", self.revision) or "{}")
        vae = json.loads(optional_text(self.name, "vae/config.json", self.revision) or "{}")
        side = SIDE
        if isinstance(unet.get("sample_size"), int) and "block_out_channels" in vae:
            halvings = len(vae["block_out_channels"]) - 1
            side = unet["sample_size"] * 2**halvings
        given = {name: call[name] for name in sorted(_FOR_ONE_MODE) if name in call}
        return {"strength": STRENGTH, "side": side} | given

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"image_to_image": self._redrawing}

    def _key(self, prompt: Prompt) -> tuple:
        if prompt.image is None or set(self.settings["call"]) >= _FOR_ONE_MODE:
            return super()._key(prompt)
        return (*super()._key(prompt), *self._redrawing.values())

    def _start_from(self, image: PathLike, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that redraw a picture, in its own shape and at the pipeline's size."""
        if "image" not in parameters:
            raise Unavailable(f"The pipeline of {self.name} takes no picture to start from.")
        source = open_image(image)
        chosen = self._redrawing
        scale = chosen["side"] / math.sqrt(source.width * source.height)
        width = chosen.get("width", 16 * max(1, round(source.width * scale / 16)))
        height = chosen.get("height", 16 * max(1, round(source.height * scale / 16)))
        strength = chosen["strength"]
        if "strength" in parameters:
            usual = parameters["num_inference_steps"].default
            steps = self.settings["call"].get("num_inference_steps", usual)
            if steps is not None and steps * strength < 1:
                raise InputError(
                    f"Image to image takes num_inference_steps x strength steps, and {steps} x "
                    f"{strength} rounds down to zero steps. Raise one of them in the option call."
                )
        resized = source.resize((width, height))
        options = {"image": resized, "strength": strength, "width": width, "height": height}
        return {name: value for name, value in options.items() if name in parameters}

    def _load(self, auto_class: str, mode: str) -> Any:
        import torch

        source = pinned(self.name, self.revision)
        try:
            pipeline = getattr(self._diffusers, auto_class).from_pretrained(
                source.pop("pretrained_model_name_or_path"),
                **source,
                dtype=getattr(torch, self.settings["dtype"]),
            )
        except ValueError as error:
            if "can't find a pipeline" not in str(error):
                raise
            raise Unavailable(f"diffusers has no {mode} pipeline for {self.name}.") from None
        pipeline.set_progress_bar_config(disable=True)
        device = pick_device(self._device)
        note_device(self.name, device)
        return pipeline.to(device)

    @LargeWeights
    def _from_text(self) -> Any:
        return self._load("AutoPipelineForText2Image", "text to image")

    @LargeWeights
    def _from_image(self) -> Any:
        vars(self).pop("_from_text", None)  # one copy of the weights at a time
        return self._load("AutoPipelineForImage2Image", "image to image")

    def _draw(self, prompts: list[Prompt]) -> Iterator[tuple[int, np.ndarray]]:
        import torch

        call = self.settings["call"]
        for position, (image, text, seed) in enumerate(prompts):
            pipeline = self._from_text if image is None else self._from_image
            accepted = inspect.signature(pipeline.__call__).parameters
            for name in set(call) - _FOR_ONE_MODE:
                one_of("An argument in call", name, sorted(accepted))
            options = {name: value for name, value in call.items() if name in accepted}
            if image is not None:
                options |= self._start_from(image, accepted)
            options["output_type"] = "np"  # as a picture, NaN would pass for black
            # Noise from the CPU is the same whichever device draws.
            noise = torch.Generator("cpu").manual_seed(seed)
            output = pipeline(prompt=text, generator=noise, **options)
            yield position, _from_pipeline(output)


def _from_pipeline(output: Any) -> np.ndarray:
    for flag in ("nsfw_content_detected", "nsfw_detected", "watermark_detected"):
        flagged = getattr(output, flag, None)
        if flagged is not None and any(flagged):
            return _BLANKED
    pixels = output.images[0]
    if not np.isfinite(pixels).all():
        raise Overflow.of("The pipeline's pixels are not numbers")
    picture = Image.fromarray((pixels * 255).round().astype(np.uint8))
    if is_blank(picture):
        raise Overflow.of("The pipeline drew one flat colour that no safety checker flagged")
    return _packed(picture)


class ImageEndpoint(Generator):
    """The API takes no seed: a seed here only tells one cached sample from another."""

    def __init__(
        self,
        model: str,
        *,
        cache: bool,
        base_url: str | None = None,
        api_key_env: str | None = None,
        revision: str = UNVERSIONED,
        concurrency: int = 2,
        retries: int = 4,
        timeout: float = 300,
        call: dict[str, Any] | None = None,
    ) -> None:
        self._server = Server(base_url, api_key_env, concurrency, retries, timeout)
        self._fields = Fields("call", call)
        # The gpt-image models always send the picture itself, and reject a request for it.
        if model.startswith("gpt-image"):
            self._fields.dropped.add("response_format")
        settings = {"model": model, "base_url": self._server.address, "call": call or {}}
        super().__init__(f"openai-images:{model}", revision, settings, cache=cache)
        self._cache = ServedCache(self, enabled=cache, repeatable=False)

    def _draw(self, prompts: list[Prompt]) -> Iterator[tuple[int, np.ndarray | None]]:
        return self._server.each(self._picture, prompts)

    def _picture(self, prompt: Prompt) -> np.ndarray:
        api = self._server.client.images
        options = {"model": self.settings["model"], "prompt": prompt.text}
        create = api.generate
        added = self._fields.added(self._server.secrets)
        if prompt.image is not None:
            picture, kind = upload(prompt.image)
            options["image"] = (f"in.{kind}", picture, f"image/{kind}")
            create = api.edit
        known = inspect.signature(create).parameters
        options |= {name: value for name, value in added.items() if name in known}
        unknown = {name: value for name, value in added.items() if name not in known}
        options["extra_body"] = options.get("extra_body", {}) | unknown

        def request(ours: dict[str, Any]) -> Any:
            with self._server.errors():
                return create(**options | ours)

        try:
            response = self._fields.send(request, {"response_format": "b64_json"})
        except Filtered:
            return _BLANKED
        except (Absent, Rejected) as error:
            about_a_field = isinstance(error, Rejected) and error.param != "model"
            if prompt.image is None or about_a_field:
                raise
            raise Unavailable(f"{self.name} cannot edit a picture. {error}") from None
        if not getattr(response, "data", None):
            raise Failed("an answer with no picture")
        if not response.data[0].b64_json:
            raise InputError(
                f"{self._server.address} sent no picture in b64_json; links are not followed."
            )
        try:
            return _packed(Image.open(io.BytesIO(base64.b64decode(response.data[0].b64_json))))
        except (OSError, ValueError):
            raise Failed("a damaged picture") from None
