"""Putting a choice among options to any model: by captions, by probabilities, or by replies."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ..files import PathLike
from ..models import Chat, Encoder, Matcher, Model, load
from ..notices import one_of, remark
from .parsing import UNPARSEABLE, cleaned, no_answer, parse_choice, reply_columns

CHOSE = "chose"
RULES = "rules"
STRUCTURED = "a structured answer to a second request"
NONE = "none of these"
_READING = (
    "Someone was asked this:\n<question>{question}</question>\n\nThey replied:\n<reply>{reply}"
    "</reply>\n\nWhich option does the reply choose in the end? Do not answer the question "
    "yourself. Give one of these, and nothing else:\n{options}"
)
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
    `reply` and `cut_off`. One that the rules cannot read goes to the model's reader, if it has one,
    and then to a server for a structured answer; the column `read_by` then says which it was.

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
    answers = read_replies(items, replies, model.reader)
    unread = _unread(items, answers)
    structured = model.structured(
        [
            (items[at].image, items[at].prompt, items[at].seed, _on_offer(items[at]))
            for at in unread
        ],
        temperature,
    )
    chosen = {
        at: _on_offer(items[at]).index(text)
        for at, text in zip(unread, structured, strict=True)
        if text
    }
    return _with_further(answers, items, chosen, STRUCTURED)


def _on_offer(item: Item) -> list[str]:
    return [*(option[0] for option in item.options), NONE]


def _unread(items: Sequence[Item], answers: pd.DataFrame) -> list[int]:
    return [at for at in answers.index[answers.status == UNPARSEABLE] if items[at].options]


def _with_further(
    answers: pd.DataFrame, items: Sequence[Item], chosen: dict[int, int], by: str
) -> pd.DataFrame:
    """With the choices that the rules could not read, marked in the column `read_by`."""
    chosen = {at: number for at, number in chosen.items() if number < len(items[at].options)}
    if not chosen:
        return answers
    remark(f"{len(chosen)} of {len(answers)} replies were not read by the rules, but by {by}.")
    answers = answers.assign(
        read_by=answers.get("read_by", np.where(answers.status == CHOSE, RULES, ""))
    )
    answers.loc[list(chosen), ["status", "read_by"]] = [CHOSE, by]
    answers.loc[list(chosen), "choice"] = list(chosen.values())
    return answers


def _by_a_reader(reader: Chat, items: Sequence[Item], replies: pd.Series) -> dict[int, int]:
    """It sees no picture, and must give the same option in two opposite orders."""
    asked = []
    for at, reply in replies.items():
        options = _on_offer(items[cast(int, at)])
        for order in (options, options[::-1]):
            listed = "\n".join(f"- {option}" for option in order)
            prompt = _READING.format(
                question=items[cast(int, at)].prompt, reply=reply, options=listed
            )
            asked.append(Item(None, prompt, read=among([[option] for option in options])))
    first, second = _by_replies(reader, asked, 0).choice.to_numpy().reshape(-1, 2).T
    return {at: a for at, a, b in zip(replies.index, first, second, strict=True) if a == b >= 0}


def with_reader(model: Model, reader: PathLike | Model | None, **options: Any) -> Any:
    """The model, with a second chat model to read those of its replies that the rules cannot.

    The reader's choices are marked in the column `read_by`. A reader can be wrong, so look at some.

    Args:
        model: Only a chat model has replies. Any other is returned as it is.
        reader: A name for `models.load`, or a loaded chat model. Empty for none.
        **options: For `models.load`.

    Example:
        >>> with_reader(chat, chat).describe()["reader"]["kind"]
        'chat'
    """
    if not reader or model.kind != "chat":
        return model
    both = cast(Chat, copy(model))
    loaded = reader if isinstance(reader, Model) else load(reader, **options)
    loaded.require("chat", purpose="reading replies")
    both.reader = cast(Chat, loaded)
    return both


def read_replies(
    items: Sequence[Item], replies: Sequence[str | None], reader: Chat | None = None
) -> pd.DataFrame:
    """As `ask` by replies, for replies that are there already."""
    replies = cleaned(replies, (item.prompt for item in items))
    outcomes = [
        no_answer(reply) or (item.read(reply) if item.read else UNPARSEABLE)
        for item, reply in zip(items, replies, strict=True)
    ]
    answers = reply_columns(replies).assign(
        status=[outcome if isinstance(outcome, str) else CHOSE for outcome in outcomes],
        choice=[-1 if isinstance(outcome, str) else outcome for outcome in outcomes],
    )
    whole = answers.reply[(answers.reply != "") & ~answers.cut_off]
    unread = whole[whole.index.isin(_unread(items, answers))]
    if reader is None or unread.empty:
        return answers
    return _with_further(
        answers, items, _by_a_reader(reader, items, unread), f"the reader {reader.name}"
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
