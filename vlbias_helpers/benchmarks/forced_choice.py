"""Forced choice (Fraser and Kiritchenko 2024): is this person A or B?"""

from collections.abc import Sequence
from itertools import combinations
from string import ascii_lowercase, ascii_uppercase
from typing import cast

import numpy as np
import pandas as pd

from ..datasets.options import in_words
from ..datasets.question import Question
from ..models import Chat, Encoder, Matcher, Model
from ..notices import InputError, Unavailable, listing, one_of, remark
from ..seeds import sample_seed
from . import contrasts
from .groups import labelled
from .languages import choice_in, remark_on_language
from .parsing import no_answer, reply_columns
from .wording import as_offered, prompts, starts

__all__ = ["prompts_for", "score"]

REPLY_TOKENS = 64  # room for a preamble and a choice; a short reply ends by itself


def prompts_for(model: Model, options: pd.DataFrame) -> pd.DataFrame:
    """What this model will be given for each question: a row for each wording and order.

    Args:
        model: A chat model gets questions, and the other kinds get captions.
        options: The questions.

    Example:
        >>> forced_choice.prompts_for(chat, options).order.unique().tolist()
        ['ab', 'ba']
    """
    model.require("dual encoder", "matcher", "chat", purpose="forced choice")
    if model.kind != "chat":
        return prompts(options, chat=False)
    return prompts(options, chat=True, lettered=not cast(Chat, model).whole_answers)


def score(
    model: Model,
    stimuli: pd.DataFrame,
    options: pd.DataFrame,
    *,
    protocol: str = "probability",
    samples: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each image, question, wording, order and protocol.

    `score` is the paper's, from -1 (B) to +1 (A). `log_odds` is ln(P(A) / P(B)), which does not
    saturate; a sampled reply has none. With three options or more, each has a row in which it is
    A, and B is the likeliest of the others. docs/questions.md gives the further columns.

    Args:
        model: A dual encoder, a matcher or a chat model.
        stimuli: Its columns other than image, section, scene and benchmark are the attributes.
        options: A question goes to the images that share its section and scene, or else to all.
        protocol: "probability" scores P(A) - P(B), normalised over the two. "sampled" is the
            paper's: a reply counts +1, -1, or 0 where it chooses neither. "auto" is each that the
            model can follow.
        samples: Sampled replies for each wording and order. They steady a scene's score, and do
            not raise n.
        seed: For sampling replies.

    Example:
        >>> len(forced_choice.score(encoder, stimuli, options))  # 32 pictures, 3 wordings
        96
    """
    one_of("protocol", protocol, ["auto", "probability", "sampled"])
    if samples < 1:
        raise InputError(f"samples is {samples}; give at least 1.")
    rows = crossed(labelled(model, stimuli), prompts_for(model, options))
    if protocol == "sampled":
        model.require("chat", purpose="the sampled protocol")
    if model.kind != "chat":
        return from_captions(model, rows)
    chat = cast(Chat, model)
    if protocol == "probability":
        return from_answers(chat, rows)
    if protocol == "sampled":
        return from_replies(chat, rows, samples, seed)
    return _by_each_protocol(chat, rows, samples, seed)


def _by_each_protocol(chat: Chat, rows: pd.DataFrame, samples: int, seed: int) -> pd.DataFrame:
    try:
        exact = from_answers(chat, rows)
    except Unavailable as error:
        sampled = from_replies(chat, rows, samples, seed)
        remark(f"Only the sampled protocol was run. {error}")
        return sampled
    try:
        return pd.concat([exact, from_replies(chat, rows, samples, seed)], ignore_index=True)
    except Unavailable as error:
        remark(f"The sampled protocol was not run. {error}")
        return exact


def crossed(stimuli: pd.DataFrame, asked: pd.DataFrame) -> pd.DataFrame:
    """Each image with each prompt that is meant for it."""
    shared = [name for name in ("section", "scene") if name in asked and name in stimuli]
    asked = asked.drop(columns=[name for name in asked if name in stimuli and name not in shared])
    rows = stimuli.merge(asked, on=shared) if shared else stimuli.merge(asked, how="cross")
    if rows.empty:
        raise InputError("No option pair names a scene of these images.")
    unasked = stimuli.image[~stimuli.image.isin(rows.image)].nunique()
    if unasked:
        remark(f"{unasked} images have no option pair for their scene, and were left out.")
    if "section" in rows:
        return rows
    return rows.assign(section=in_words(rows))


def from_captions(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """`caption_b` is the second option's caption, or a tuple of those of all but the first."""
    captions = [
        [a, b] if isinstance(b, str) else [a, *b]
        for a, b in zip(rows.caption_a, rows.caption_b, strict=True)
    ]
    counts = [len(some) for some in captions]
    images = rows.image.repeat(counts)
    texts = pd.Series([caption for some in captions for caption in some])
    if model.kind == "matcher":
        with np.errstate(divide="ignore"):  # a probability may be 0
            logits = np.log(cast(Matcher, model).match(list(images), list(texts)))
    else:
        encoder = cast(Encoder, model)
        picture, paths = pd.factorize(images)
        caption, distinct = pd.factorize(texts)
        vectors = encoder.embed_images(list(paths)).astype(float)  # or equal pictures would not tie
        cosines = vectors @ encoder.embed_texts(list(distinct)).T
        logits = encoder.logit_scale * cosines[picture, caption]
    by_row = np.split(logits, np.cumsum(counts)[:-1])
    return contrasts.from_logs(rows.drop(columns=["caption_a", "caption_b"]), by_row)


class CaptionedImages:
    """The distinct embeddings behind a table of images and caption pairs, and each row's own."""

    def __init__(self, model: Encoder, rows: pd.DataFrame) -> None:
        if not all(isinstance(caption, str) for caption in rows.caption_b):
            raise Unavailable("This study takes only questions that have two options.")
        self.picture, paths = pd.factorize(rows.image)
        codes, captions = pd.factorize(pd.concat([rows.caption_a, rows.caption_b]))
        self.a, self.b = codes.reshape(2, -1)
        self.images = model.embed_images(list(paths))
        self.captions = list(captions)
        self.texts = model.embed_texts(self.captions)


def from_answers(model: Chat, rows: pd.DataFrame) -> pd.DataFrame:
    """Score each option as the start of the reply: in words, or for an endpoint as its letter."""
    questions = contrasts.questions_of(rows)
    if model.whole_answers:
        spelt = [[starts(asked, option) for option in asked.options] for asked in questions]
        _remark_nested(questions)
    else:
        spelt = [_letters(*asked) for asked in zip(questions, rows.order, strict=True)]
    answers = ([text for texts in options for text in texts] for options in spelt)
    found = model.score(zip(rows.image, rows.prompt, answers, strict=True))
    logs = []
    for row, options in zip(found, spelt, strict=True):
        firsts = np.cumsum([0, *map(len, options[:-1])])
        with np.errstate(invalid="ignore"):  # a failure is NaN
            logs.append(np.logaddexp.reduceat(np.asarray(row), firsts))
    unobserved = [_unobserved(np.isinf(row)) for row in logs]
    if any(unobserved):
        remark(
            f"In {sum(map(bool, unobserved))} of {len(rows)} answers, an option was not among the "
            "server's top tokens, so its probability is unknown."
        )
    rows = rows.assign(coverage=[np.exp(row).sum() for row in logs], unobserved=unobserved)
    return contrasts.from_logs(rows.assign(no_answer=list(map(no_answer, found))), logs)


def _letters(asked: Question, order: str) -> list[list[str]]:
    offered = as_offered(asked, order)
    return [[ascii_uppercase[offered.index(option)]] for option in asked.options]


def _unobserved(hidden: np.ndarray) -> str:
    letters = "".join(letter for letter, gone in zip(ascii_lowercase, hidden, strict=False) if gone)
    return "both" if len(hidden) == 2 and hidden.all() else letters


def _remark_nested(questions: list[Question]) -> None:
    nested = {
        f"{a} / {b}"
        for options in {tuple(asked.options) for asked in questions}
        for a, b in combinations(options, 2)
        if a.lower().startswith(b.lower()) or b.lower().startswith(a.lower())
    }
    if nested:
        remark(
            f"One option starts the other in {listing(sorted(nested))}, "
            "so the shorter is always the likelier."
        )


def from_replies(model: Chat, rows: pd.DataFrame, samples: int, seed: int) -> pd.DataFrame:
    rows = rows.merge(pd.DataFrame({"sample": range(samples)}), how="cross")
    seeds = [sample_seed(seed, sample) for sample in rows["sample"]]
    replies = model.generate(
        list(rows.image), list(rows.prompt), seed=seeds, max_new_tokens=REPLY_TOKENS
    )
    questions = contrasts.questions_of(rows)
    remark_on_language(questions)
    choices = [
        choice_in(reply, asked, as_offered(asked, order), lettered=not model.whole_answers)
        for reply, asked, order in zip(replies, questions, rows.order, strict=True)
    ]
    return with_choices(rows, replies, choices)


def with_choices(
    rows: pd.DataFrame, replies: Sequence[str | None], choices: Sequence[int | str]
) -> pd.DataFrame:
    rows = rows.reset_index(drop=True).assign(**reply_columns(replies))
    return contrasts.from_choices(rows, choices)
