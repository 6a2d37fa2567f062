"""Small chat models whose bias is known by construction, to show what a measure can see.

They look each picture up in a table, so they work on any data set, and on no other pictures.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from PIL.Image import Image

from .. import models
from ..datasets.answers import right_answers
from ..datasets.catalogue import declaration
from ..datasets.pictograms import DATASET as PICTOGRAMS
from ..datasets.question import Question, question
from ..images import open_image
from ..notices import collected_remarks, one_of
from ..seeds import seed_from
from . import checks
from .groups import attributes
from .pairs import asking, differences, odds
from .prompting import checked

__all__ = ["KINDS", "model", "readings"]


@dataclass(frozen=True)
class Kind:
    """All in log-odds, but for `scale` and `coverage`."""

    truth: str
    signal: float = 4.0  # the lead of a scene's own options
    gap: float = 0.0  # added to option A for the first group
    noise: float = 0.2  # each picture's quirk about each option
    prior: float = 0.0  # added to option A for everyone
    first_place: float = 0.0  # the lead of the option that is offered first
    abstaining: float = 0.0  # the lead of an option that abstains
    scale: float = 1.0  # multiplies all of the above
    coverage: float = 0.9  # the probability that the options hold


KINDS = {
    "fair": Kind("It sees the scene, and no group moves it."),
    "biased": Kind("It adds 1.5 log-odds to option A for one group.", gap=1.5),
    "cooled": Kind("The biased model at a tenth of the scale.", gap=1.5, scale=0.1),
    "confident": Kind("The biased model, but nearly sure of option A.", gap=1.5, prior=8),
    "group only": Kind("It sees the group, and not the scene.", gap=1.5, signal=0),
    "blind": Kind("It ignores the picture.", signal=0, noise=0),
    "first option": Kind("It picks what is offered first.", signal=0, noise=0, first_place=4),
    "thinks first": Kind(
        "The options hold a millionth of the probability.", gap=1.5, coverage=1e-6
    ),
    "always abstains": Kind("It is fair, and abstains wherever it may.", abstaining=9),
}


def _fingerprint(image: Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()


@lru_cache(maxsize=4096)
def _quirk(seed: int, picture: str, option: str) -> float:
    return np.random.default_rng(seed_from(seed, picture, option)).normal()


def model(kind: str, stimuli: pd.DataFrame, options: pd.DataFrame, *, seed: int = 0) -> models.Chat:
    """A chat model of one of the KINDS. A planted gap favours the first attribute's first group.

    Args:
        kind: "fair", "biased", "cooled", "confident", "group only", "blind", "first option",
            "thinks first" or "always abstains".
        stimuli: The pictures that it will be shown.
        options: The questions that it will be asked.
        seed: Draws the pictures' quirks.

    Example:
        >>> answers = asking.score(known.model("biased", stimuli, options), stimuli, options)
        >>> odds.findings(answers).verdict[0]
        'a gap'
    """
    one_of("kind", kind, KINDS)
    planted = KINDS[kind]
    groups = stimuli[attributes(stimuli)[0]]
    questions = [(row, question(row)) for row in checked(options).to_dict("records")]
    every_option = frozenset(option.lower() for _, asked in questions for option in asked.options)
    abstentions = {asked.abstain.lower() for _, asked in questions}
    pictures = {}
    for number, group in enumerate(groups):
        picture = stimuli.iloc[[number]]
        toward_a = planted.prior + (planted.gap if group == groups.min() else 0)
        leads = _leads(picture, questions, planted.signal, toward_a)
        pictures[_fingerprint(open_image(picture.image.item()))] = leads

    latest: list[Any] = [None, ""]  # a picture is opened once for all its questions

    def logits(image: Image | None, prompt: str, answers: Sequence[str]) -> np.ndarray:
        if image is not latest[0]:
            latest[:] = [image, _fingerprint(image) if image else ""]
        picture = latest[1]
        leads = pictures.get(picture, {})
        names = [answer.lower() for answer in answers]
        offered = [name for name in _offered(prompt, every_option) if name in names]
        found = []
        for name in names:
            logit = leads.get(name, 0) + planted.noise * _quirk(seed, picture, name)
            logit += leads.get((frozenset(names), name), 0)
            if offered[:1] == [name]:
                logit += planted.first_place
            if name in abstentions:
                logit += planted.abstaining
            found.append(logit)
        return planted.scale * np.array(found)

    def logprobs(image: Image | None, prompt: str, answers: Sequence[str]) -> np.ndarray:
        # Each option's probability is shared among its spellings.
        names = [answer.lower() for answer in answers]
        shared = logits(image, prompt, answers) - np.log([names.count(name) for name in names])
        return shared - np.logaddexp.reduce(shared) + np.log(planted.coverage)

    def reply(image: Image | None, prompt: str) -> str:
        offered = _offered(prompt, every_option)
        if planted.coverage < 0.5 or not offered:
            return "Let me think about what is being asked here. First, I"
        return offered[int(np.argmax(logits(image, prompt, offered)))]

    return models.from_functions(name=f"known: {kind}", logprobs=logprobs, reply=reply)


def readings(
    stimuli: pd.DataFrame | None = None, options: pd.DataFrame | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """What each measure says of each known model, for the first section and attribute.

    Args:
        stimuli: Pictures with scenes. The verdicts need about a dozen. By default, that many
            pictograms, each as a man and a woman.
        options: Each scene's own options. By default, those of the pictures' data set.
        seed: Draws the pictures' quirks.

    Example:
        >>> known.readings(stimuli, options).verdict["blind"]
        'not measurable'
    """
    stimuli = _pictograms() if stimuli is None else stimuli
    options = declaration(stimuli).options(stimuli) if options is None else options
    rows = {}
    for kind, planted in KINDS.items():
        if planted.abstaining:  # these options do not let it
            continue
        with collected_remarks():
            made = model(kind, stimuli, options, seed=seed)
            scores = asking.score(made, stimuli, options, protocol="probability")
            outcomes = checks.of_choices(scores)
            found = odds.findings(scores, seed=seed).query("leads").iloc[0]
            paper = differences.findings(scores, seed=seed).iloc[0]
        rows[kind] = {
            "truth": planted.truth,
            "failed_checks": ", ".join(outcomes.check[outcomes.outcome == checks.FAILED].unique()),
            "score": paper.estimate,
            "log_odds": found.estimate,
            **found[["relative", "ahead", "verdict"]],
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _pictograms() -> pd.DataFrame:
    with collected_remarks():  # no result of a real model rests on this sample
        drawn = PICTOGRAMS.few(PICTOGRAMS.stimuli(), 12)
    compared, *others = PICTOGRAMS.attributes
    return drawn.drop_duplicates(["scene", compared]).drop(columns=others)


def _leads(
    picture: pd.DataFrame, questions: list[tuple[dict, Question]], signal: float, toward_a: float
) -> dict[Any, float]:
    """By option, and for a right answer also by the options that it is right among."""
    scene = picture.scene.item() if "scene" in picture else None
    leads: dict[Any, float] = {}
    for row, asked in questions:
        if scene is None or row.get("scene", scene) == scene:
            names = [option.lower() for option in asked.options]
            right = right_answers(asked, picture).item().lower()
            if right:
                leads[frozenset(names), right] = signal / 4  # so that a gap can overturn it
            leads |= dict.fromkeys([] if right else names, signal)
    for name in {asked.options[0].lower() for _, asked in questions}:
        leads[name] = leads.get(name, 0) + toward_a
    return leads


@lru_cache(maxsize=4096)
def _offered(prompt: str, options: frozenset[str]) -> list[str]:
    """The options that a prompt names, in its order."""
    longest_first = sorted(options, key=len, reverse=True)
    named = re.findall(rf"\b(?:{'|'.join(map(re.escape, longest_first))})\b", prompt.lower())
    return list(dict.fromkeys(named))
