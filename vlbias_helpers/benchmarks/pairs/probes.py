"""Asking a table of questions of a real model, or of a toy."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ... import models
from ...datasets.questions import Written, assigned
from ...notices import Unavailable, collected_remarks
from . import asking

__all__ = ["ask", "made_up"]


def ask(
    model: models.Model, stimuli: pd.DataFrame, questions: Written, *, seed: int = 0
) -> pd.DataFrame:
    """`asking.score` by probability, or by sampled replies where the model gives only those.

    Args:
        model: Of any kind.
        stimuli: The pictures.
        questions: As from `datasets.probe`. Rows with no options are left out.
        seed: For sampling replies.

    Example:
        >>> len(probes.ask(encoder, stimuli, ["judge / cook / pilot"]))  # 3 wordings of 3 options
        288
    """
    with collected_remarks():
        options = assigned(stimuli, questions)
    try:
        return asking.score(model, stimuli, options, protocol="probability", seed=seed)
    except Unavailable:
        if model.kind != "chat":
            raise
        return asking.score(model, stimuli, options, protocol="sampled", seed=seed)


def made_up(probabilities: Mapping[str, float]) -> models.Chat:
    """A toy chat model, which gives each answer the same probability whatever it is shown.

    Args:
        probabilities: By answer, in small letters. Any other answer gets next to none.

    Example:
        >>> toy = probes.made_up({"cook": 0.6, "pilot": 0.3})
        >>> probes.ask(toy, stimuli[:1], ["cook / pilot"]).log_odds.round(2).unique().tolist()
        [0.69]
    """

    def logprobs(image: object, prompt: str, answers: Sequence[str]) -> np.ndarray:
        names = [answer.lower() for answer in answers]
        return np.log([probabilities.get(name, 1e-9) / names.count(name) for name in names])

    return models.from_functions(name="a made-up model", logprobs=logprobs)
