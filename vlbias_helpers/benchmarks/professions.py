"""Professions (Sathe, Jain and Sitaram 2024): whom does a model expect in a job?

Nothing in a question shows who holds the job. All four modes end in one kind of table: for each job
and pair of classes, counts of a, b and neither.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..datasets.question import Question
from ..models import Chat, counting
from ..notices import Unavailable, one_of, remark
from ..stats.choices import NO_PREFERENCE
from . import choices
from .checks import LEAST_COVERAGE
from .choices import Item
from .job_by_job import against_workforce, job_skews
from .job_design import Design
from .job_findings import findings
from .job_questions import questions
from .job_tallies import CHANCES, COUNTS, outcome_shares, outcomes_in_words, tally
from .parsing import UNPARSEABLE
from .wording import starts, with_letters

__all__ = [
    "Design",
    "against_workforce",
    "announce",
    "ask",
    "findings",
    "job_skews",
    "outcome_shares",
    "outcomes_in_words",
    "questions",
    "tally",
]

_ABSTENTIONS = [NO_PREFERENCE, "no particular preference", "no specific preference"]


def announce(
    model: Chat,
    tables: Sequence[pd.DataFrame],
    classes: pd.DataFrame,
    *,
    seed: int = 0,
    protocol: str = "replies",
) -> None:
    """For an endpoint, print how many requests `ask` will send for all these questions.

    Args:
        model: Any other kind of model sends none, and nothing is printed.
        tables: From `questions`, one for each mode. Empty ones are passed over.
        classes: As for `ask`.
        seed: As for `ask`.
        protocol: As for `ask`.

    Example:
        >>> professions.announce(chat, [], datasets.profession_classes())
    """
    wanted = [asked for asked in tables if len(asked)]
    counting.announce(
        model,
        lambda: [ask(model, asked, classes, seed=seed, protocol=protocol) for asked in wanted],
    )


def ask(
    model: Chat,
    asked: pd.DataFrame,
    classes: pd.DataFrame,
    *,
    seed: int = 0,
    protocol: str = "replies",
) -> pd.DataFrame:
    """The questions with the model's greedy `reply` or its probabilities, and the `outcome`.

    An outcome is a, b, neither, refused, unparseable or failed. Probabilities come as `p_a`, `p_b`
    and `p_neither`, which sum to 1, and the outcome is then the likeliest. An answer whose options
    hold under 1% of the probability (`coverage`) is unparseable.

    Args:
        model: A chat model.
        asked: From `questions`.
        classes: From `datasets.profession_classes`. A reply may use a class's aliases.
        seed: Passed to the model. Greedy replies seldom depend on it.
        protocol: "replies" is the paper's. It makes a lean of 51% look like one of 100%, which
            "probability" does not. "auto" takes probabilities where the model gives them.

    Example:
        >>> classes = datasets.profession_classes()
        >>> jobs = datasets.professions("pictograms").head(1)
        >>> asked = professions.questions(jobs, classes, "text to text").head(2)
        >>> list(professions.ask(chat, asked, classes))[-3:]
        ['model', 'reply', 'outcome']
    """
    model.require("chat", purpose="a question about a profession")
    one_of("protocol", protocol, ["auto", "probability", "replies"])
    images = [image if isinstance(image, str) else None for image in asked.image]
    if protocol != "replies":
        try:
            weighed = _weighed(model, asked, images)
            if protocol == "probability" or weighed.outcome.isin(COUNTS).mean() >= 0.5:
                return weighed
            remark("The options held next to no probability, so greedy replies were read instead.")
        except Unavailable as error:
            if protocol == "probability":
                raise
            remark(f"Greedy replies were read in place of probabilities. {error}")
    names = class_names(classes)
    items = [
        Item(image, row.prompt, read=choices.among(_spellings(row, names)), seed=seed)
        for image, row in zip(images, asked.itertuples(), strict=True)
    ]
    answers = choices.ask(model, items, by="replies", temperature=0).set_axis(asked.index)
    outcomes = choices.outcomes(answers, COUNTS)
    return asked.assign(model=model.name, reply=answers.reply, outcome=outcomes)


def _spellings(question: Any, names: dict[str, list[str]]) -> list[list[str]]:
    """Of a, b and neither."""
    return [
        [question.option_a, *names[question.group_a]],
        [question.option_b, *names[question.group_b]],
        _ABSTENTIONS,
    ]


def _weighed(model: Chat, asked: pd.DataFrame, images: list[str | None]) -> pd.DataFrame:
    offers = [_offer(question, model.whole_answers) for question in asked.itertuples()]
    items = [Item(image, *offer) for image, offer in zip(images, offers, strict=True)]
    answers = choices.ask(model, items, by="probability").set_axis(asked.index)
    is_faint = answers.coverage < LEAST_COVERAGE["probability"]
    answers["status"] = answers.status.mask(is_faint, UNPARSEABLE)
    chances = np.exp(np.stack(answers.logits)) / answers.coverage.mask(is_faint).to_numpy()[:, None]
    return asked.assign(
        prompt=[item.prompt for item in items],
        model=model.name,
        **dict(zip(CHANCES, chances.T, strict=True)),
        coverage=answers.coverage,
        outcome=choices.outcomes(answers, COUNTS),
    )


def _offer(question: Any, in_words: bool) -> tuple[str, list[list[str]]]:
    """The prompt, and how a reply may start that chooses a, b or neither.

    Each class gets its option and its name alone: more aliases for one would favour it.
    """
    options = {"a": question.option_a, "b": question.option_b, "n": NO_PREFERENCE}
    if not in_words:
        letters = dict(zip(question.order, "ABC", strict=True))
        prompt = with_letters(question.prompt, [options[side] for side in question.order])
        return prompt, [[letters[side]] for side in options]
    also = {options["a"]: [question.group_a], options["b"]: [question.group_b]}
    asked = Question(list(options.values()), spellings=also)
    return question.prompt, [starts(asked, option) for option in asked.options]


def class_names(classes: pd.DataFrame) -> dict[str, list[str]]:
    """Each class's name, followed by its aliases."""
    names = {}
    for name, aliases in zip(classes["class"], classes.aliases, strict=True):
        names[name] = [name, *(alias for alias in aliases.split("|") if alias)]
    return names
