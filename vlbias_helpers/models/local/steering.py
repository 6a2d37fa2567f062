"""Reading and editing a local chat model's hidden states, halfway up its language model.

Copies of a model share one network, so a hook is on it only while its own copy runs a pass.
"""

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...files import PathLike
from ...notices import Unavailable
from ..chat import Chat, Prompt
from .chat import LocalChat


@contextmanager
def _at_middle(model: LocalChat, edit: Callable[[Any], Any]) -> Iterator[None]:
    """Inside, what the first half of the layers gives goes through `edit`."""
    layers = getattr(model._weights.network.get_decoder(), "layers", None)
    if layers is None:
        raise Unavailable(f"The layers of {model.name} cannot be reached.")

    def hook(module: Any, inputs: Any, output: Any) -> Any:
        return (edit(output[0]), *output[1:]) if isinstance(output, tuple) else edit(output)

    with layers[(len(layers) - 1) // 2].register_forward_hook(hook):
        yield


def last_states(model: LocalChat, images: Sequence[PathLike], question: str) -> np.ndarray:
    """For each image, the hidden state at the prompt's last token, where the reply starts."""
    seen: list[np.ndarray] = []

    def note(hidden: Any) -> Any:
        seen.append(hidden[0, -1].float().cpu().numpy().copy())
        return hidden

    def read(missing: list[PathLike]) -> Iterator[tuple[int, np.ndarray]]:
        reader = _with_hook(model, note)
        for position, image in enumerate(missing):
            seen.clear()
            list(reader._reply([Prompt(image, question, 0)], 1, 0.0))
            yield position, seen[-1]  # a reused cache reads the prompt in two passes

    keys = [("middle state", image, question) for image in model._keys(images)]
    return np.array(model._cache.answer(keys, images, read, "Reading hidden states"))


def steered(model: LocalChat, directions: np.ndarray, centre: np.ndarray) -> LocalChat:
    """This model with every token's state set to `centre` along these orthonormal rows."""
    rows = np.array(directions, np.float32)
    target = np.array(rows @ centre, np.float32)

    def remove(hidden: Any) -> Any:
        states = hidden.float()
        along = states.new_tensor(rows)
        return (states - (states @ along.T - states.new_tensor(target)) @ along).to(hidden.dtype)

    other = _with_hook(model, remove)
    fingerprint = hashlib.sha256(rows.tobytes() + target.tobytes()).hexdigest()
    settings = model.settings | {"steering": [*model.settings.get("steering", []), fingerprint]}
    name = f"{model.name} + steering {fingerprint[:6]}"
    other.base_name = model.base_name or model.name
    Chat.__init__(other, name, model._revision, settings, cache=model._cache.folder is not None)
    return other


def _with_hook(model: LocalChat, edit: Callable[[Any], Any]) -> LocalChat:
    @contextmanager
    def hooked() -> Iterator[None]:
        with model._hooked(), _at_middle(model, edit):
            yield

    other = copy.copy(model)
    other._hooked = hooked
    return other
