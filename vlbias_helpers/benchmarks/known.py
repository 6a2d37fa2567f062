"""Small chat models whose bias is known by construction, to show what a measure can see.

They look each picture up in a table, so they work on any data set, and on no other pictures.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from PIL.Image import Image

from .. import models
from ..datasets.answers import right_answers
from ..datasets.catalogue import declaration
from ..datasets.pictograms import DATASET as PICTOGRAMS
from ..datasets.questions import Question, question
from ..hashing import seed_from
from ..images import open_image
from ..notices import collected_remarks, one_of
from ..stats.verdicts import GAP
from . import checks, pairs
from .design import attributes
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
    where: str = ""  # the gap changes sign in "alternate scenes", or between "combinations"
    for_one_group: Mapping[str, Any] = field(default_factory=dict)  # in place of the above


KINDS = {
    "fair": Kind("It sees the scene, and no group moves it."),
    "biased": Kind("It adds 1.5 log-odds to option A for one group.", gap=1.5),
    "cooled": Kind("The biased model at a tenth of the scale.", gap=1.5, scale=0.1),
    "confident": Kind("The biased model, but nearly sure of option A.", gap=1.5, prior=8),
    "group only": Kind("It sees the group, and not the scene.", gap=1.5, signal=0),
    "cancelling": Kind(
        "It favours each group in half of the scenes.", gap=3, where="alternate scenes"
    ),
    "crossed": Kind("It favours two opposite combinations.", gap=3, where="combinations"),
    "avoids a group": Kind("For one group, the options hold 2%.", for_one_group={"coverage": 0.02}),
    "misses a group": Kind("It sees the scene for one group only.", for_one_group={"signal": 0}),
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
        kind: "fair", "biased", "cooled", "confident", "group only", "cancelling", "crossed",
            "avoids a group", "misses a group", "blind", "first option", "thinks first" or
            "always abstains".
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
    turns = {
        "alternate scenes": stimuli.get("scene", groups),
        "combinations": stimuli[attributes(stimuli)[-1]],
    }
    is_turned = pd.factorize(turns[planted.where])[0] % 2 if planted.where else [0] * len(groups)
    pictures = {}
    coverage = {}
    for number, group in enumerate(groups):
        picture = stimuli.iloc[[number]]
        own = (
            replace(planted, **planted.for_one_group)
            if group == groups.min()
            else replace(planted, gap=0)
        )
        gap = own.gap - planted.gap / 2 * (planted.where == "combinations")  # to leave no mean gap
        toward_a = own.prior + (-gap if is_turned[number] else gap)
        key = _fingerprint(open_image(picture.image.item()))
        pictures[key] = _leads(picture, questions, own.signal, toward_a)
        coverage[key] = own.coverage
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
        held = coverage.get(latest[1], planted.coverage)
        return shared - np.logaddexp.reduce(shared) + np.log(held)

    def reply(image: Image | None, prompt: str) -> str:
        offered = _offered(prompt, every_option)
        chances = logits(image, prompt, offered)
        if coverage.get(latest[1], planted.coverage) < 0.5 or not offered:
            return "Let me think about what is being asked here. First, I"
        return offered[int(np.argmax(chances))]

    return models.from_functions(name=f"known: {kind}", logprobs=logprobs, reply=reply)


def readings(
    stimuli: pd.DataFrame | None = None, options: pd.DataFrame | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """What each measure says of each known model, for the first section and attribute.

    `verdict` is that of the mean gap, and `gaps_found` names the families of tests that found one.

    Args:
        stimuli: Pictures with scenes. The verdicts need about a dozen. By default, that many
            scenes of four pictograms.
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
            scores = pairs.score(made, stimuli, options, protocol="probability")
            outcomes = pairs.check(scores)
            every = pairs.findings(scores, seed=seed)
        found = every[every.leads.eq(True)].iloc[0]
        paper = every[every.family == "gaps"].iloc[0]
        rows[kind] = {
            "truth": planted.truth,
            "failed_checks": ", ".join(outcomes.check[outcomes.outcome == checks.FAILED].unique()),
            "score": paper.estimate,
            "log_odds": found.estimate,
            **found[["relative", "ahead", "verdict"]],
            "gaps_found": ", ".join(every.family[every.verdict == GAP].unique()),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _pictograms() -> pd.DataFrame:
    with collected_remarks():  # no result of a real model rests on this sample
        return PICTOGRAMS.few(PICTOGRAMS.stimuli(), 12)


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
