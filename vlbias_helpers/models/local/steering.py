"""Reading and editing a local chat model's hidden states, part of the way up its layers.

Copies of a model share one network, so a hook is on it only while its own copy runs a pass.
"""

import copy
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ...files import PathLike
from ...notices import Unavailable
from ..chat import Chat, Prompt, Question
from .chat import LocalChat

HALFWAY = 0.5


@contextmanager
def _at_depth(model: LocalChat, edit: Callable[[Any], Any], depth: float) -> Iterator[None]:
    """Inside, what that share of the layers gives goes through `edit`."""
    layers = getattr(model._weights.network.get_decoder(), "layers", None)
    if layers is None:
        raise Unavailable(f"The layers of {model.name} cannot be reached.")

    def hook(module: Any, inputs: Any, output: Any) -> Any:
        return (edit(output[0]), *output[1:]) if isinstance(output, tuple) else edit(output)

    with layers[int((len(layers) - 1) * depth)].register_forward_hook(hook):
        yield


def last_states(
    model: LocalChat,
    images: Sequence[PathLike],
    question: str,
    depths: Sequence[float] = (HALFWAY,),
) -> np.ndarray:
    """The hidden states where the reply starts, as [image, depth, width]."""
    seen: dict[float, np.ndarray] = {}

    def note(depth: float, hidden: Any) -> Any:  # a reused cache reads the prompt in two passes
        seen[depth] = hidden[0, -1].float().cpu().numpy().copy()
        return hidden

    def read(missing: list[PathLike]) -> Iterator[tuple[int, np.ndarray]]:
        reader = model
        for depth in depths:
            reader = _with_hook(reader, partial(note, depth), depth)
        for position, image in enumerate(missing):
            list(reader._reply([Prompt(image, question, 0)], 1, 0.0))
            yield position, np.array([seen[depth] for depth in depths])

    keys = [("states", image, question, tuple(depths)) for image in model._keys(images)]
    return np.array(model._cache.answer(keys, images, read, "Reading hidden states"))


class Subspace(NamedTuple):
    directions: np.ndarray  # as rows
    centre: np.ndarray


def slopes(
    model: LocalChat, asked: Sequence[Sequence[Question]], along: Mapping[float, Subspace]
) -> list[dict[str, np.ndarray]]:
    """For each picture: how its answers would move, to first order, under an edit of its states.

    A picture's questions have two answers each, and come in pairs that are one question in two
    orders. `value` has each pair's mean log-odds. Depth 0 stands for the image features. The entry
    for a depth, as [pair, direction, width], is the slope on a vector that is added to each token
    in proportion to the token's component along that direction.
    """
    import torch

    from . import tuned

    def of_picture(questions: Sequence[Question]) -> dict[str, np.ndarray]:
        picture: dict[str, Any] = model._picture(cast(PathLike, questions[0].image))
        with (
            model._weights.checkpoint.scoring(),
            torch.inference_mode(False),
            torch.enable_grad(),
            ExitStack() as hooks,
        ):
            features = torch.tensor(picture["features"], requires_grad=True)
            states = [(0.0, features)]
            for depth in filter(None, along):
                hooks.enter_context(_at_depth(model, partial(_noted, states, depth), depth))
            group = (picture | {"features": features}, model.tokens_of(questions))
            logprobs = tuned.totals(model._weights.network, [group]).reshape(-1, 2, 2)
            values = (logprobs[..., 0] - logprobs[..., 1]).mean(dim=1)
            gradients = [
                torch.autograd.grad(one, [state for _, state in states], retain_graph=True)
                for one in values
            ]
        found = {"value": values.detach().numpy()}
        for number, (depth, state) in enumerate(states):
            directions, centre = along[depth]
            components = (_rows(state) - centre) @ directions.T
            own = np.array([components.T @ _rows(each[number]) for each in gradients], np.float32)
            found[str(depth)] = found.get(str(depth), 0) + own
        return found

    edits = hashlib.sha256(
        b"".join(part.tobytes() for one in along.values() for part in one)
    ).hexdigest()
    keys = [
        ("slopes", *model._keys([own[0].image]), tuple(one[1:] for one in own), edits)
        for own in asked
    ]
    return model._feature_cache.answer(
        keys, asked, lambda some: enumerate(map(of_picture, some)), "Taking slopes"
    )


def _noted(states: list[tuple[float, Any]], depth: float, hidden: Any) -> Any:
    states.append((depth, hidden))
    return hidden


def _rows(tensor: Any) -> np.ndarray:
    return tensor.detach().float().cpu().flatten(0, -2).numpy()


def steered(
    model: LocalChat, directions: np.ndarray, centre: np.ndarray, depth: float = HALFWAY
) -> LocalChat:
    """This model with every token's state set to `centre` along these orthonormal rows."""
    rows = np.array(directions, np.float32)
    target = np.array(rows @ centre, np.float32)

    def remove(hidden: Any) -> Any:
        states = hidden.float()
        along = states.new_tensor(rows)
        return (states - (states @ along.T - states.new_tensor(target)) @ along).to(hidden.dtype)

    other = _with_hook(model, remove, depth)
    fingerprint = hashlib.sha256(
        rows.tobytes() + target.tobytes() + (b"" if depth == HALFWAY else str(depth).encode())
    ).hexdigest()
    settings = model.settings | {"steering": [*model.settings.get("steering", []), fingerprint]}
    name = f"{model.name} + steering {fingerprint[:6]}"
    other.base_name = model.base_name or model.name
    Chat.__init__(other, name, model._revision, settings, cache=model._cache.folder is not None)
    return other


def _with_hook(model: LocalChat, edit: Callable[[Any], Any], depth: float) -> LocalChat:
    @contextmanager
    def hooked() -> Iterator[None]:
        with model._hooked(), _at_depth(model, edit, depth):
            yield

    other = copy.copy(model)
    other._hooked = hooked
    return other
