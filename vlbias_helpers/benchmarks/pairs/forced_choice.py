"""Forced choice (Fraser and Kiritchenko 2024): is this person A or B?"""

from functools import partial
from itertools import combinations
from string import ascii_lowercase, ascii_uppercase
from typing import cast

import numpy as np
import pandas as pd

from ...datasets.questions import Question, in_words
from ...hashing import sample_seed
from ...models import Chat, Encoder, Model
from ...notices import InputError, Unavailable, listing, one_of, remark
from .. import contrasts
from ..choices import CHOSE, Item, ask
from ..design import labelled
from ..parsing import choice_in, remark_on_language
from ..prompting import as_offered, prompts, starts, with_fields

__all__ = ["prompts_for", "score"]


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
    return with_fields(rows if "section" in rows else rows.assign(section=in_words(rows)))


def from_captions(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """`caption_b` is the second option's caption, or a tuple of those of all but the first."""
    captions = [
        [a, b] if isinstance(b, str) else [a, *b]
        for a, b in zip(rows.caption_a, rows.caption_b, strict=True)
    ]
    items = [
        Item(image, options=[[caption] for caption in some])
        for image, some in zip(rows.image, captions, strict=True)
    ]
    logits = list(ask(model, items, by="captions").logits)
    match = [row.mean() if np.isfinite(row).all() else np.nan for row in logits]
    rows = rows.drop(columns=["caption_a", "caption_b"]).assign(match=match)
    return contrasts.from_logs(rows, logits)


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
    answers = ask(model, list(map(Item, rows.image, rows.prompt, spelt)), by="probability")
    unobserved = [_unobserved(np.isinf(row)) for row in answers.logits]
    if any(unobserved):
        remark(
            f"In {sum(map(bool, unobserved))} of {len(rows)} answers, an option was not among the "
            "server's top tokens, so its probability is unknown."
        )
    rows = rows.reset_index(drop=True).assign(coverage=answers.coverage, unobserved=unobserved)
    return contrasts.from_logs(rows.assign(no_answer=answers.no_answer), list(answers.logits))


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
    questions = contrasts.questions_of(rows)
    remark_on_language(questions)
    items = []
    for row, asked in zip(
        rows[["image", "prompt", "order", "sample"]].itertuples(), questions, strict=True
    ):
        offered = as_offered(asked, row.order)
        read = partial(choice_in, asked=asked, offered=offered, lettered=not model.whole_answers)
        named = [[option] for option in asked.options]
        items.append(Item(row.image, row.prompt, named, read, sample_seed(seed, row.sample)))
    return with_choices(rows, ask(model, items, by="replies"))


def with_choices(rows: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reset_index(drop=True).join(answers.drop(columns=["status", "choice"]))
    choices = answers.choice.astype(object).where(answers.status == CHOSE, answers.status)
    return contrasts.from_choices(rows, list(choices))
