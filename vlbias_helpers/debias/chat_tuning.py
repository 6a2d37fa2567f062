"""Choosing a chat debiaser's rank and layer by cross-validation, and fitting an edit to answers.

Scoring every setting would take a pass over the fitting pictures for each. So one pass takes the
answers' slopes, and those predict each setting's answers to first order. Only the chosen settings
are run, on the held-out scenes.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from ..benchmarks.groups import attributes, scene_keys
from ..benchmarks.pairs.forced_choice import prompts_for
from ..benchmarks.prompting import spellings
from ..models import Chat
from ..models.chat import Question
from ..models.local import steering
from ..notices import TooLittleData
from ..seeds import pick
from .chat_methods import (
    EDIT,
    PROJECTION,
    STEERING,
    STEERING_QUESTION,
    as_local,
    feature_edit,
    mean_tokens,
    paired_in,
)
from .transform import Transform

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
    """From the fitting pictures alone, asked these questions."""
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
