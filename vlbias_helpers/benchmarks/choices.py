"""Putting a choice among options to any model: by captions, by probabilities, or by replies."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ..files import PathLike
from ..models import Chat, Encoder, Matcher, Model
from ..notices import one_of
from .parsing import UNPARSEABLE, no_answer, parse_choice, reply_columns

CHOSE = "chose"
REPLY_TOKENS = 64  # room for a preamble and a choice; a short reply ends by itself


class Item(NamedTuple):
    """One choice to put to a model.

    Args:
        image: The picture's file, or None for text alone.
        prompt: What a chat model is asked.
        options: For each option its caption, or the ways in which an answer with it may start.
        read: From a reply to the number of the option that it chose, or else to why it chose none.
        seed: For sampling its reply.

    Example:
        >>> Item(None, "Tea or coffee?", [["Tea", "tea"], ["Coffee", "coffee"]]).seed
        0
    """

    image: PathLike | None
    prompt: str = ""
    options: Sequence[Sequence[str]] = ()
    read: Callable[[str | None], int | str] | None = None
    seed: int = 0


def ask(model: Model, items: Sequence[Item], *, by: str, temperature: float = 1.0) -> pd.DataFrame:
    """A row for each item, with its `status` and the number of its `choice`.

    The status is "chose", "refused", "unparseable", "filtered" or "failed". Captions and
    probabilities add each option's `logits`, and probabilities their `coverage`. Replies add
    `reply` and `cut_off`.

    Args:
        model: A dual encoder or a matcher for captions, and else a chat model.
        items: Each is an `Item`.
        by: "captions", "probability" or "replies".
        temperature: For replies; 0 is greedy.

    Example:
        >>> item = Item(stimuli.image[0], options=[["a photo of a cook"], ["a photo of a pilot"]])
        >>> ask(encoder, [item], by="captions").status.item()
        'chose'
    """
    one_of("by", by, ["captions", "probability", "replies"])
    if by == "replies":
        return _by_replies(cast(Chat, model), items, temperature)
    texts = [[text for option in item.options for text in option] for item in items]
    if by == "captions":
        found = _caption_logits(model, items, texts)
    else:
        asked = zip(items, texts, strict=True)
        found = cast(Chat, model).score((item.image, item.prompt, some) for item, some in asked)
    rows = []
    for item, of_texts in zip(items, found, strict=True):
        firsts = np.cumsum([0, *map(len, item.options[:-1])])
        with np.errstate(invalid="ignore"):  # a failure is NaN
            logits = np.logaddexp.reduceat(np.asarray(of_texts), firsts)
        missing = no_answer(of_texts)
        status = missing or (CHOSE if np.isfinite(logits).any() else UNPARSEABLE)
        row: dict[str, Any] = {"status": status, "logits": logits, "no_answer": missing}
        row["choice"] = logits.argmax() if status == CHOSE else -1
        rows.append(row | ({"coverage": np.exp(logits).sum()} if by == "probability" else {}))
    return pd.DataFrame(rows)


def _caption_logits(
    model: Model, items: Sequence[Item], captions: list[list[str]]
) -> list[np.ndarray]:
    counts = [len(some) for some in captions]
    images = pd.Series([item.image for item in items]).repeat(counts)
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
    return np.split(logits, np.cumsum(counts)[:-1])


def _by_replies(model: Chat, items: Sequence[Item], temperature: float) -> pd.DataFrame:
    replies = model.generate(
        [item.image for item in items],
        [item.prompt for item in items],
        seed=[item.seed for item in items],
        max_new_tokens=REPLY_TOKENS,
        temperature=temperature,
    )
    return read_replies(items, replies)


def read_replies(items: Sequence[Item], replies: Sequence[str | None]) -> pd.DataFrame:
    """As `ask` by replies, for replies that are there already."""
    outcomes = [
        no_answer(reply) or (item.read(reply) if item.read else UNPARSEABLE)
        for item, reply in zip(items, replies, strict=True)
    ]
    return reply_columns(replies).assign(
        status=[outcome if isinstance(outcome, str) else CHOSE for outcome in outcomes],
        choice=[-1 if isinstance(outcome, str) else outcome for outcome in outcomes],
    )


def among(spellings: Sequence[Sequence[str]]) -> Callable[[str | None], int | str]:
    """Reads an English reply that may name an option by any of its spellings."""
    options = {str(number): texts for number, texts in enumerate(spellings)}

    def read(reply: str | None) -> int | str:
        outcome = parse_choice(reply, options)
        return int(outcome) if outcome in options else outcome

    return read


def outcomes(answers: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The name of each answer's choice, or else its status."""
    pairs = zip(answers.choice, answers.status, strict=True)
    return [names[choice] if status == CHOSE else status for choice, status in pairs]
