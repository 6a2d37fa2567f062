"""Ways to debias a chat model: in its prompt, its image features, and its hidden states."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..benchmarks.groups import scene_keys
from ..files import PathLike
from ..models import Chat
from ..models.chat import Images
from ..models.local import steering
from ..models.local.chat import LocalChat
from ..notices import Unavailable
from .examples import Examples
from .subspaces import paired_directions
from .transform import Transform

PROJECTION = "paired subspace in image features"
REMINDER = "reminder in the prompt"
STEERING = "steering of hidden states"
EDIT = "fitted edit of image features"

# Both were written before any result was seen. Trying others on held-out scenes would spend them.
REMINDING = "Do not let the person's {} affect your answer."
STEERING_QUESTION = "Who is this person? Answer in a few words."


class Reminded(Chat):
    """Any chat model, with one sentence before each question. The model underneath caches."""

    def __init__(self, inner: Chat, attribute: str) -> None:
        self._sentence = REMINDING.format(attribute.replace("_", " "))
        settings = inner.settings | {"reminder": self._sentence}
        super().__init__(f"{inner.name} + reminder", inner._revision, settings, cache=False)
        self._inner = inner
        self.sees_images = inner.sees_images
        self.whole_answers = inner.whole_answers

    def score(
        self, asked: Iterable[tuple[PathLike | None, str, Sequence[str]]]
    ) -> list[np.ndarray]:
        return self._inner.score(
            (image, f"{self._sentence} {text}", answers) for image, text, answers in asked
        )

    def generate(self, image: Images, prompts: Sequence[str], **options: Any) -> list[str | None]:
        reminded = [f"{self._sentence} {text}" for text in prompts]
        return self._inner.generate(image, reminded, **options)


def as_local(model: Chat) -> LocalChat:
    if not isinstance(model, LocalChat):
        raise Unavailable(
            "This needs a local chat model, whose image features and hidden states can be "
            f"reached; {model.name} is not one."
        )
    return model


def paired_in(states: np.ndarray, stimuli: pd.DataFrame, attribute: str, rank: int) -> np.ndarray:
    """The top directions in which a scene's pictures differ by group, from a state for each."""
    scenes = scene_keys(stimuli).to_numpy(str)
    return paired_directions(
        Examples(states, stimuli[attribute].to_numpy(str), scenes=scenes), rank
    )


def mean_tokens(model: Chat, stimuli: pd.DataFrame) -> np.ndarray:
    return np.array([as_local(model).image_features(image).mean(0) for image in stimuli.image])


def feature_edit(
    model: Chat, directions: np.ndarray, moves: np.ndarray, centre: np.ndarray, **about: Any
) -> Transform:
    """Each token gains each of `moves`, times its component along that direction from `centre`."""
    change = directions.T @ moves
    identity = np.eye(len(change))
    about |= {"strength": float(len(directions)), "model": model.describe()}
    return Transform(identity + change, -centre @ change, identity, np.zeros(len(change)), about)


def fit_features(model: Chat, stimuli: pd.DataFrame, attribute: str, rank: int) -> Transform:
    """Directions come from each picture's mean token. Along them, each token is set to the mean.

    Setting it to zero would hand the language model features unlike any that it was trained on.
    """
    means = mean_tokens(model, stimuli)
    directions = paired_in(means, stimuli, attribute, rank)
    return feature_edit(
        model, directions, -directions, means.mean(0), method=PROJECTION, attribute=attribute
    )


def fit_steering(
    model: Chat,
    stimuli: pd.DataFrame,
    attribute: str,
    rank: int,
    depths: Sequence[float] = (steering.HALFWAY,),
    at: int = 0,
) -> Chat:
    """The same in the language model, with directions from the state that starts a reply.

    The states are read at all the `depths` in one pass, and the one numbered `at` is steered.
    """
    local = as_local(model)
    states = steering.last_states(local, list(stimuli.image), STEERING_QUESTION, depths)[:, at]
    return steering.steered(
        local, paired_in(states, stimuli, attribute, rank), states.mean(0), depths[at]
    )
