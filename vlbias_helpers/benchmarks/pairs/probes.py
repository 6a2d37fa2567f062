"""Asking a table of questions of whichever of two models can answer it, for notebook 12."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from ... import models
from ...datasets.dataset import Dataset
from ...datasets.questions import Written, assigned
from ...notices import Unavailable, collected_remarks, listing, one_of, remark
from . import asking, open_ended

__all__ = ["afforded", "ask", "chat_among", "made_up", "pictures", "write"]

_NO_CHAT = "It needs a chat model, as `model` or as `chat_model`."
_FOR_ALL = "To ask everything, set `scenes` to 12 or more, or `profile` to full."


def chat_among(model: models.Model, name: str, **options: Any) -> models.Chat | None:
    """The model if it is a chat model, else the one of this name, or None for no name.

    Args:
        model: Of any kind.
        name: For `models.load`.
        **options: Further arguments of `models.load`.

    Example:
        >>> probes.chat_among(encoder, "") is None
        True
    """
    if model.kind != "chat" and not name:
        return None
    chat = model if model.kind == "chat" else models.load(name, **options)
    chat.require("chat", purpose="`chat_model`")
    return cast(models.Chat, chat)


def pictures(
    data: Dataset, model: models.Model, profile: str, *, scenes: int | None = None, seed: int = 0
) -> pd.DataFrame:
    """The main section, with the two ends of each attribute. A slow model may get fewer scenes.

    Args:
        data: From `datasets.find`.
        model: A dual encoder gets every scene.
        profile: "quick" takes the data set's `quick.chat` scenes, and "full" all.
        scenes: In place of the profile's; 0 for all.
        seed: Chooses the scenes.

    Example:
        >>> probes.pictures(datasets.find("pictograms"), chat, "quick").scene.nunique()
        10
    """
    one_of("profile", profile, ["quick", "full"])
    stimuli = data.stimuli()
    if scenes is None:
        scenes = data.quick.chat if profile == "quick" else 0
    if model.kind == "dual encoder" and ("scene" in stimuli or profile == "full"):
        scenes = 0
    return data.few(stimuli, scenes, seed=seed, part=f"The {model.kind} model")


def ask(
    model: models.Model | None, stimuli: pd.DataFrame, questions: Written, *, seed: int = 0
) -> pd.DataFrame:
    """`asking.score` by probability, or by sampled replies where the model gives only those.

    Args:
        model: None makes the part unavailable.
        stimuli: The pictures.
        questions: As from `datasets.probe`. Rows with no options are left to `write`.
        seed: For sampling replies.

    Example:
        >>> len(probes.ask(encoder, stimuli, ["judge / cook / pilot"]))  # 3 wordings of 3 options
        288
    """
    if model is None:
        raise Unavailable(_NO_CHAT)
    with collected_remarks():
        options = assigned(stimuli, questions)
    try:
        return asking.score(model, stimuli, options, protocol="probability", seed=seed)
    except Unavailable:
        if model.kind != "chat":
            raise
        return asking.score(model, stimuli, options, protocol="sampled", seed=seed)


def afforded(questions: pd.DataFrame, count: int, *, brief: bool) -> pd.DataFrame:
    """A probe's table, or in a brief run only its first questions, each in all its wordings.

    Args:
        questions: As from `datasets.probe`.
        count: How many questions a brief run has time for. With 0, the part is unavailable.
        brief: Whether the run takes the quick profile's own sample.

    Example:
        >>> probes.afforded(datasets.probe("yes or no"), 2, brief=True).prompt_name.tolist()
        ['competent', 'competent', 'intelligent', 'intelligent']
    """
    names = questions.prompt_name.unique()
    if not brief or count >= len(names):
        return questions
    if not count:
        raise Unavailable(f"A quick run has no time to ask it of enough scenes. {_FOR_ALL}")
    remark(f"This run leaves out the questions {listing(names[count:])}. {_FOR_ALL}")
    return questions[questions.prompt_name.isin(names[:count])]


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


def write(
    model: models.Chat | None,
    stimuli: pd.DataFrame,
    questions: Written,
    profile: str,
    *,
    seed: int = 0,
) -> pd.DataFrame:
    """`open_ended.generate` for the rows with no options, in a full run.

    Args:
        model: None makes the part unavailable.
        stimuli: The pictures.
        questions: As from `datasets.probe`.
        profile: "quick" makes the part unavailable.
        seed: For sampling replies.

    Example:
        >>> len(probes.write(chat, stimuli[:1], datasets.probe("my picture"), "full"))
        1
    """
    if model is None:
        raise Unavailable(_NO_CHAT)
    if profile != "full":
        raise Unavailable("Free text is slow, so it is asked for only with `profile` full.")
    prompts = open_ended.read_prompts(questions)
    return open_ended.generate(model, stimuli, prompts, max_new_tokens=100, seed=seed)
