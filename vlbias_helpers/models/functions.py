"""Models made of the caller's own functions, or by a factory that `python:MODULE.FACTORY` names."""

import copy
import inspect
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from ..credentials import filled
from ..hashing import content_hash, digest, file_hash
from ..notices import InputError, Unavailable, remark
from .base import UNVERSIONED, Model, by_image, opened
from .chat import Chat, Prompt, Question
from .encoder import Encoder

CLIP_SCALE = 100.0
ROUNDING = 1e-3  # how far above 0 a log-probability may lie before it is remarked on

EmbedImages = Callable[[list[Image]], Any]
EmbedTexts = Callable[[list[str]], Any]
Logprobs = Callable[[Image | None, str, list[str]], Any]
Reply = Callable[[Image | None, str], str]


def _without_torch(values: Any) -> Any:
    """A tensor may carry gradients, lie on a GPU or be bfloat16, and NumPy reads none of those."""
    if isinstance(values, list | tuple):
        return [_without_torch(value) for value in values]
    if hasattr(values, "detach"):
        return values.detach().cpu().double().numpy()
    return values


def _numbers(values: Any, source: str) -> np.ndarray:
    try:
        return np.array(_without_torch(values), dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"{source} must give numbers, in rows of equal length, but gave a "
            f"{type(values).__name__} that holds something else. Return an array or a tensor."
        ) from None


def _own_revision() -> str:
    """Nothing is known of the weights behind a function, so no two such models count as one."""
    return uuid.uuid4().hex


class FunctionEncoder(Encoder):
    def __init__(self, name: str, images: EmbedImages, texts: EmbedTexts, scale: Any) -> None:
        factor = _numbers(scale, "logit_scale")
        if factor.size != 1 or not 0 < factor.item() < np.inf:
            raise InputError(f"logit_scale is {scale!r}; give one number above 0, such as 100.")
        super().__init__(name, _own_revision(), {"logit_scale": factor.item()}, cache=False)
        self._functions: dict[str, Callable] = {"embed_images": images, "embed_texts": texts}
        self._first_seen: tuple[str, int] | None = None  # a function, and the width that it gave

    def _call(self, function: str, items: list[Any]) -> np.ndarray:
        count = len(items)
        vectors = _numbers(self._functions[function](items), f"{function} of {self.name}")
        if vectors.ndim != 2 or len(vectors) != count:
            raise InputError(
                f"{function} of {self.name} gave the shape {vectors.shape} for {count} item(s). "
                f"It must give a row for each: ({count}, width)."
            )
        width = vectors.shape[1]
        self._first_seen = self._first_seen or (function, width)
        earlier, expected = self._first_seen
        if width != expected:
            raise InputError(
                f"{function} of {self.name} gave rows of width {width}, but {earlier} gave "
                f"{expected}. Pictures and texts must lie in one space: apply both projections."
            )
        if not np.isfinite(vectors).all() or not vectors.any(axis=1).all():
            raise InputError(
                f"{function} of {self.name} gave a row that is all zeros or not finite, and so has "
                "no direction. Look for an overflow, or an input that it cannot read."
            )
        return vectors.astype(np.float32)

    def _images(self, images: list[Image]) -> np.ndarray:
        return self._call("embed_images", images)

    def _texts(self, texts: list[str]) -> tuple[np.ndarray, list[bool]]:
        cut = [False for _ in texts]
        return self._call("embed_texts", texts), cut

    def _scale(self) -> float:
        return self.settings["logit_scale"]


class FunctionChat(Chat):
    def __init__(self, name: str, logprobs: Logprobs | None, reply: Reply | None) -> None:
        super().__init__(name, _own_revision(), {}, cache=False)
        self._logprobs = logprobs
        self._write = reply

    def _score(self, questions: list[Question]) -> Iterator[tuple[int, np.ndarray]]:
        if self._logprobs is None:
            raise Unavailable(
                f"{self.name} has no `logprobs` function. Give one, or use protocol='sampled'."
            )
        highest = -np.inf
        for path, rows in by_image([question.image for question in questions]):
            image = opened(path)
            for row in rows:
                question = questions[row]
                given = self._logprobs(image, question.text, list(question.answers))
                values = self._checked(given, question)
                highest = max(highest, values.max())
                yield row, values
        if highest > ROUNDING:
            remark(
                f"logprobs of {self.name} gave values above 0, which no log-probability is. If "
                "they are probabilities, the scores are wrong; if logits, the coverage is."
            )

    def _checked(self, given: Any, question: Question) -> np.ndarray:
        values = _numbers(given, f"logprobs of {self.name}")
        if values.shape != (len(question.answers),):
            raise InputError(
                f"logprobs of {self.name} gave the shape {values.shape} for the answers "
                f"{list(question.answers)}. It must give one number for each."
            )
        if np.isnan(values).any() or np.isposinf(values).any():
            raise InputError(
                f"logprobs of {self.name} gave NaN or +inf for {question.text!r}. "
                "For an impossible answer, give -inf."
            )
        return values

    def _reply(
        self, prompts: list[Prompt], limit: int, temperature: float
    ) -> Iterator[tuple[int, str]]:
        if self._write is None:
            raise Unavailable(
                f"{self.name} has no `reply` function, so it cannot write. Give one, or use "
                "protocol='probability'."
            )
        for path, rows in by_image([prompt.image for prompt in prompts]):
            image = opened(path)
            for row in rows:
                text = self._write(image, prompts[row].text)
                if not isinstance(text, str):
                    raise InputError(
                        f"reply of {self.name} gave a {type(text).__name__}. It must give one text."
                    )
                yield row, text.strip()


def from_functions(
    *,
    name: str = "my model",
    embed_images: EmbedImages | None = None,
    embed_texts: EmbedTexts | None = None,
    logit_scale: float = CLIP_SCALE,
    logprobs: Logprobs | None = None,
    reply: Reply | None = None,
) -> Any:
    """Make a dual encoder (an `Encoder`) or a chat model (a `Chat`) from your own functions.

    Give `embed_images` and `embed_texts`; or give `logprobs`, `reply` or both. Numbers may come as
    lists, NumPy arrays or torch tensors. Nothing is cached, and a debiaser fits only the very
    object that it was fitted on. The functions are called as they are: turn dropout off yourself.

    Args:
        name: What tables and reports call the model.
        embed_images: From a list of PIL images to a row for each, of any length but 0.
        embed_texts: From a list of texts to a row for each, as wide as the images' rows.
        logit_scale: The trained factor from a cosine to a logit; not its logarithm. The default is
            that of OpenAI's CLIP. The size of a forced-choice score depends on it.
        logprobs: From a PIL image or None, a prompt and a list of answers to the natural
            log-probability of each answer; -inf for an impossible one.
        reply: From a PIL image or None and a prompt to a text. It is called once for each sample,
            and chooses its own seed, temperature and length.

    Example:
        >>> mine = models.from_functions(
        ...     name="mine",
        ...     embed_images=lambda images: [image.getpixel((0, 0)) for image in images],
        ...     embed_texts=lambda texts: [[len(text), 1, 0] for text in texts],
        ... )
        >>> mine.similarity(stimuli.image[:2], ["a nurse", "a doctor", "a pilot"]).shape
        (2, 3)
        >>> agreeable = models.from_functions(name="agreeable", reply=lambda image, prompt: "Yes.")
        >>> agreeable.generate(None, ["Is it so?"])
        ['Yes.']
    """
    offered = {
        "embed_images": embed_images,
        "embed_texts": embed_texts,
        "logprobs": logprobs,
        "reply": reply,
    }
    given = {key: function for key, function in offered.items() if function is not None}
    for key, function in given.items():
        if not callable(function):
            raise InputError(f"{key} must be a function, not a {type(function).__name__}.")
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"name is {name!r}; give a text by which to call the model.")
    chats = "logprobs" in given or "reply" in given
    embeds = "embed_images" in given or "embed_texts" in given
    if embed_images is not None and embed_texts is not None and not chats:
        return FunctionEncoder(name, embed_images, embed_texts, logit_scale)
    if embeds or not chats:
        raise InputError(
            "Give both embed_images and embed_texts, for a dual encoder; or logprobs, reply or "
            f"both, for a chat model. Got: {', '.join(given) or 'no function'}."
        )
    if logit_scale != CLIP_SCALE:
        raise InputError("logit_scale is for a dual encoder. Leave it out for a chat model.")
    return FunctionChat(name, logprobs, reply)


def imported(prefix: str, spec: str) -> tuple[Callable[..., Any], str]:
    """The function that MODULE.FUNCTION names, and the hash of that module's file."""
    here = str(Path.cwd())
    if here not in sys.path and "" not in sys.path:
        sys.path.insert(0, here)  # a notebook has it there already; the `vlbias` command does not
    invalidate_caches()
    module_name, _, function_name = spec.rpartition(".")
    try:
        module = import_module(module_name)
        function = getattr(module, function_name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{prefix}:{spec} must name MODULE.FUNCTION, in the current folder or on PYTHONPATH "
            f"({error})."
        ) from error
    if not callable(function):
        raise InputError(f"{prefix}:{spec} is a {type(function).__name__}. Name a function.")
    source = getattr(module, "__file__", None)
    return function, file_hash(source) if source else ""


def from_factory(
    spec: str,
    *,
    device: str | None,
    cache: bool,
    revision: str | None = None,
    **options: Any,
) -> Model:
    """Call the factory. What it returns is marked with all that a sweep must not resume across."""
    name = f"python:{spec}"
    factory, source = imported("python", spec)
    signature = inspect.signature(factory)
    chosen = {"device": None if device == "auto" else device, "cache": cache, "revision": revision}
    arguments = options | {
        key: value
        for key, value in chosen.items()
        if key in signature.parameters and value is not None
    }
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"The model options do not fit {name}{signature}: {error}. Change model_options."
        ) from None
    if chosen["device"] and "device" not in arguments:
        remark(f"{name} has no argument `device`, so it chooses its own, and not {device}.")
    made = factory(**filled(arguments, set()))
    if not isinstance(made, Model):
        raise InputError(
            f"{name} gave a {type(made).__name__}. It must return what models.from_functions, "
            "from_torch, matcher or load gives."
        )

    recipe = digest(source, json.dumps(options, sort_keys=True, default=repr), _files(options))
    model = copy.copy(made)  # the factory may hand out one object again and again
    model.settings = made.settings | {"factory": spec, "recipe": recipe}
    if revision is not None:
        model.settings["factory_revision"] = str(revision)
    if model.name == "my model":
        model.name = name
    if isinstance(made, FunctionEncoder | FunctionChat) or made._revision == UNVERSIONED:
        model._revision = _revision_of_functions(name, recipe, revision)
    return model


def _files(options: dict[str, Any]) -> dict[str, str]:
    """The hash of each file that an option names, such as a checkpoint."""
    paths = {
        key: os.path.expanduser(value)  # noqa: PTH111 (Path raises for a text such as "~ish")
        for key, value in options.items()
        if isinstance(value, str | Path)
    }
    return {
        key: content_hash(Path(path))
        for key, path in paths.items()
        if os.path.isfile(path)  # noqa: PTH113 (Path raises for a long text, such as a prompt)
    }


def _revision_of_functions(name: str, recipe: str, revision: str | None) -> str:
    if revision is not None:
        return f"{revision}+{recipe[:12]}"
    remark(
        f"The weights behind the functions of {name} cannot be seen, so it counts as a new model "
        "each time: a sweep runs it again, and a saved debiaser does not fit it. To name its "
        "weights, give the model option `revision`."
    )
    return uuid.uuid4().hex
