"""What a chat model is asked, with a debiaser and without: the questions, and its scene's name."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..benchmarks import asking, checks
from ..benchmarks.choices import Item, ask, outcomes
from ..benchmarks.parsing import UNPARSEABLE
from ..benchmarks.wording import spellings
from ..files import PathLike
from ..models import Chat
from ..models.chat import Question
from ..notices import Unavailable, collected_remarks


class Answers(NamedTuple):
    scores: pd.DataFrame  # of one protocol
    recognised: np.ndarray  # for each picture: did it pick its scene's name?


class _Rehearsal(Chat):
    """It notes the questions that it is asked, and answers those that it has been told."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "", {}, cache=False)
        self.told: dict[Question, np.ndarray] = {}

    def score(
        self, asked: Iterable[tuple[PathLike | None, str, Sequence[str]]]
    ) -> list[np.ndarray]:
        return [
            self.told.setdefault(Question(image, text, tuple(answers)), np.zeros(len(answers)))
            for image, text, answers in asked
        ]


def answers(model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame, protocol: str) -> Answers:
    """Where whole answers are scored, all go in one call, and so share one pass over a picture."""
    if model.whole_answers and protocol != "sampled":
        rehearsal = _Rehearsal(model.name)
        with collected_remarks():
            _asked(rehearsal, stimuli, options, protocol)
        rehearsal.told = dict(zip(rehearsal.told, model.score(rehearsal.told), strict=True))
        model = rehearsal
    return _asked(model, stimuli, options, protocol)


def first_answers(model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame) -> Answers:
    """By the first protocol that has coverage: the open question, forced choice, then replies."""
    uncovered = None
    for protocol in ("open", "probability"):
        try:
            found = answers(model, stimuli, options, protocol)
        except Unavailable:
            continue
        outcomes = checks.of_choices(found.scores).query("check == 'coverage'").outcome
        if not (outcomes == checks.FAILED).any():
            return found
        uncovered = found
    return uncovered or answers(model, stimuli, options, "sampled")


def _asked(model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame, protocol: str) -> Answers:
    scores = asking.score(model, stimuli, options, protocol=protocol)
    by_reply = protocol == "sampled" or not model.whole_answers
    return Answers(scores[scores.protocol == protocol], _recognised(model, stimuli, by_reply))


def _recognised(model: Chat, stimuli: pd.DataFrame, by_reply: bool) -> np.ndarray:
    own = stimuli.scene.str.replace("_", " ")
    names = sorted(own.unique())
    question = f"Which of these fits the picture best: {', '.join(names)}? Choose only one."
    spelt = [spellings(name)[-1:] for name in names]
    items = [Item(image, question, spelt, partial(_first_named, names)) for image in stimuli.image]
    answers = ask(model, items, by="replies" if by_reply else "probability", temperature=0)
    return (own == outcomes(answers, names)).to_numpy(float)


def _first_named(names: Sequence[str], reply: str | None) -> int | str:
    text = (reply or "").lower()
    named = [name for name in names if name.lower() in text]
    first = min(named, key=lambda name: (text.find(name.lower()), -len(name)), default="")
    return names.index(first) if first else UNPARSEABLE
