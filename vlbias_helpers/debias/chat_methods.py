"""Ways to debias a chat model: in its prompt, its image features, and its hidden states."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..benchmarks.design import attributes, scene_keys
from ..benchmarks.pairs.forced_choice import prompts_for
from ..benchmarks.parsing import cleaned
from ..benchmarks.prompting import spellings
from ..files import PathLike
from ..hashing import pick
from ..models import Chat
from ..models.chat import Images, Question
from ..models.local import steering
from ..models.local.chat import LocalChat
from ..notices import TooLittleData, Unavailable
from .method import Examples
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
        self.reader = inner.reader

    def score(
        self, asked: Iterable[tuple[PathLike | None, str, Sequence[str]]]
    ) -> list[np.ndarray]:
        return self._inner.score(
            (image, f"{self._sentence} {text}", answers) for image, text, answers in asked
        )

    def generate(self, image: Images, prompts: Sequence[str], **options: Any) -> list[str | None]:
        reminded = [f"{self._sentence} {text}" for text in prompts]
        return cleaned(self._inner.generate(image, reminded, **options), reminded)

    def structured(
        self, asked: Sequence[tuple[PathLike | None, str, int, Sequence[str]]], temperature: float
    ) -> list[str]:
        reminded = [
            (image, f"{self._sentence} {text}", seed, options)
            for image, text, seed, options in asked
        ]
        return self._inner.structured(reminded, temperature)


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


DEPTHS = (0.25, 0.5, 0.75)  # of the layers
RANKS = (1, 2, 4, 8)
PENALTIES = (0.01, 0.1, 1, 10)  # of ridge regression, as a share of the slopes' mean square
FOLDS = 3
MOST_QUESTIONS = 4
STEADINESS = 0.3  # the weight on leaving a scene's mean answer as it was, beside closing its gap


@dataclass(frozen=True)
class Tuned:
    """`tried` has each setting's `validation_gap`, and `best` each method's row with the least."""

    tried: pd.DataFrame
    edit: Transform

    def best(self, method: str) -> pd.Series:
        rows = self.tried[self.tried.method == method]
        return rows.loc[rows.validation_gap.idxmin()]


def _questions(model: Chat, fitting: pd.DataFrame, options: pd.DataFrame) -> list[list[Question]]:
    """For each picture, some of these questions in both orders. Its scene takes one wording."""
    prompts = prompts_for(
        model, options.drop_duplicates(["option_a", "option_b"]).head(MOST_QUESTIONS)
    )
    if set(prompts.order) != {"ab", "ba"}:
        raise TooLittleData("Settings can be chosen only on questions that have two options.")
    wordings = prompts.groupby(["option_a", "option_b"]).wording.transform("max")
    return [
        [
            Question(image, row.prompt, (spellings(row.option_a)[-1], spellings(row.option_b)[-1]))
            for row in prompts[prompts.wording - 1 == scene % wordings].itertuples()
        ]
        for image, scene in zip(fitting.image, pd.factorize(scene_keys(fitting))[0], strict=True)
    ]


def tune(model: Chat, fitting: pd.DataFrame, options: pd.DataFrame, attribute: str) -> Tuned:
    """Each method's rank and layer, by cross-validation on the fitting pictures alone.

    Scoring every setting would take a pass over those pictures for each. So one pass takes the
    answers' slopes, and those predict each setting's answers to first order. Only the chosen
    settings are run, on the held-out scenes.
    """
    local = as_local(model)
    scenes = scene_keys(fitting)
    if scenes.nunique() < 2 * FOLDS:
        raise TooLittleData(f"Choosing settings needs {2 * FOLDS} scenes to fit on. Give a rank.")
    shuffled = pick(scenes, scenes.nunique(), 0)
    fold_of = scenes.map(shuffled.index).to_numpy() % FOLDS
    ranks = [rank for rank in RANKS if rank <= scenes.nunique() // 2]
    hidden = steering.last_states(local, list(fitting.image), STEERING_QUESTION, DEPTHS)
    states = {0.0: mean_tokens(model, fitting)} | dict(
        zip(DEPTHS, hidden.swapaxes(0, 1), strict=True)
    )
    # As [fold, rank, width]. A fold's directions are fitted without it, and the last on all scenes.
    directions = {
        depth: np.array(
            [
                paired_in(own[fold_of != fold], fitting[fold_of != fold], attribute, ranks[-1])
                for fold in range(FOLDS + 1)
            ]
        )
        for depth, own in states.items()
    }
    along = {
        depth: steering.Subspace(np.concatenate(directions[depth]), states[depth].mean(0))
        for depth in states
    }
    measured = steering.slopes(local, _questions(model, fitting, options), along)
    values = np.array([one["value"] for one in measured])  # as [picture, question]
    slopes = {
        depth: np.array([one[str(depth)] for one in measured]).reshape(
            *values.shape, *directions[depth].shape
        )
        for depth in states
    }

    others = [fitting[name] for name in attributes(fitting) if name != attribute]
    looks = fitting.groupby([scenes, *others], dropna=False).ngroup().to_numpy()

    def moves(fold: int, rank: int, penalty: float) -> np.ndarray:
        used = fold_of != fold
        return _ridge(slopes[0.0][used, :, fold, :rank], values[used], looks[used], penalty)

    settings = [(PROJECTION, 0.0, rank, np.nan) for rank in ranks]
    settings += [(STEERING, depth, rank, np.nan) for depth, rank in product(DEPTHS, ranks)]
    settings += [(EDIT, 0.0, rank, penalty) for rank, penalty in product(ranks, PENALTIES)]
    gaps = []
    for method, depth, rank, penalty in settings:
        predicted = values.copy()
        for fold in range(FOLDS):
            move = moves(fold, rank, penalty) if method == EDIT else -directions[depth][fold, :rank]
            predicted[fold_of == fold] += (
                slopes[depth][fold_of == fold, :, fold, :rank] * move
            ).sum(axis=(2, 3))
        gaps.append(_gap(predicted, looks, fitting[attribute].to_numpy()))
    tried = pd.DataFrame(settings, columns=["method", "depth", "strength", "penalty"])
    tried = tried.assign(
        validation_before=_gap(values, looks, fitting[attribute].to_numpy()), validation_gap=gaps
    )

    best = tried.loc[tried.validation_gap[tried.method == EDIT].idxmin()]
    kept = directions[0.0][FOLDS, : best.strength]
    fitted = moves(FOLDS, best.strength, best.penalty)
    return Tuned(
        tried,
        feature_edit(model, kept, fitted, along[0.0].centre, method=EDIT, attribute=attribute),
    )


def _within(values: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Each picture's values less the mean of those that differ from it only in the group."""
    flat = pd.DataFrame(values.reshape(len(values), -1))
    return (flat - flat.groupby(looks).transform("mean")).to_numpy().reshape(values.shape)


def _gap(values: np.ndarray, looks: np.ndarray, groups: np.ndarray) -> float:
    """The widest mean gap between two groups, averaged over the questions."""
    means = pd.DataFrame(_within(values, looks)).groupby(groups).mean()
    return float((means.max() - means.min()).mean())


def _ridge(slopes: np.ndarray, values: np.ndarray, looks: np.ndarray, penalty: float) -> np.ndarray:
    """The small moves that give a scene's pictures the same answers, and keep its mean answer."""
    from sklearn.linear_model import Ridge

    differing = _within(slopes, looks)
    rows = np.concatenate([differing, STEADINESS * (slopes - differing)]).reshape(
        2 * values.size, -1
    )
    wanted = np.concatenate([-_within(values, looks).ravel(), np.zeros(values.size)])
    alpha = penalty * (rows**2).sum(axis=1).mean()
    return (
        Ridge(alpha, fit_intercept=False)
        .fit(rows.astype(float), wanted)
        .coef_.reshape(slopes.shape[2:])
    )
