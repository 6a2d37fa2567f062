"""From questions to the prompts and captions that a model is given."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import pandas as pd

from ..datasets.answers import field_cells
from ..datasets.builtin import table
from ..datasets.questions import (
    EXTRAS,
    MOST_IN_A_PROMPT,
    PLACE,
    Question,
    are_plain,
    from_json,
    from_python,
    question,
    with_names,
)
from ..notices import InputError, Unavailable, listing, remark
from .score_table import are_own

_HAS_ARTICLE = re.compile(r"(?i)(an?|the) ")
_SPELT_WITH_A_VOWEL = re.compile(r"[AEFHILMNORSX][A-Z]{1,2}\b")  # an HR manager
_SAID_AS_YOU = re.compile(r"(?i:uni[^mn]|u[bcrst][aeiou]|eu|one\b)|U[A-Z]")  # a user, a UX designer
_VOWEL = re.compile(r"(?i)[aeiou8]|hour|hono|hones|heir|1[18]\b")
_UNWRITTEN = {"form", "source", "open_question", "options", "prompt_name", *EXTRAS}
Columns = dict[str, Any]


def with_article(noun: str) -> str:
    if _HAS_ARTICLE.match(noun):
        return noun
    if _SPELT_WITH_A_VOWEL.match(noun) or (_VOWEL.match(noun) and not _SAID_AS_YOU.match(noun)):
        return f"an {noun}"
    return f"a {noun}"


def checked(options: pd.DataFrame) -> pd.DataFrame:
    """The questions with every row checked and, where need be, named."""
    if options.empty:
        raise InputError("There are no option pairs to ask about.")
    return with_names(from_python(options)).reset_index(drop=True)


def each_question(options: pd.DataFrame, *, chat: bool) -> Iterator[tuple[Columns, Question]]:
    """Each checked row's question, with the columns that its scores get.

    Unless all are plain pairs, those include `asked`, which is the whole question as JSON.
    """
    plain = are_plain(options)
    for row, is_own in zip(options.to_dict("records"), are_own(options), strict=True):
        asked = replace(question(row), is_own=is_own)
        if asked.abstain and not chat:
            asked = _without_abstaining(asked)
        columns = {name: value for name, value in row.items() if name not in _UNWRITTEN}
        if not plain:
            columns |= {"prompt_name": row["prompt_name"], "asked": asked.as_json()}
        yield columns, asked


def _without_abstaining(asked: Question) -> Question:
    if asked.caption or asked.form:
        remark(
            f"Only a chat model can abstain, so \u201c{asked.abstain}\u201d was not offered: no "
            "caption can mean it."
        )
    answer = "" if asked.answer == asked.abstain else asked.answer
    return replace(asked, options=asked.answers, answer=answer)


def prompts(options: pd.DataFrame, *, chat: bool, lettered: bool = False) -> pd.DataFrame:
    """A row for each question and wording: its captions, or its prompt in each order."""
    rows = []
    unasked = []
    numbers: Counter[tuple] = Counter()
    for columns, asked in each_question(checked(options), chat=chat):
        worded = _prompts(asked, lettered) if chat else _captions(asked)
        if not worded:
            unasked.append(columns["prompt_name"] or " / ".join(asked.options))
        same = tuple(columns.get(name) for name in ("section", "scene", "prompt_name"))
        same += tuple(asked.options)
        for wording in worded:
            numbers[same] += 1
            rows += [columns | {"wording": numbers[same]} | order for order in wording]
    if unasked:
        template = "prompt" if chat else "caption"
        reason = (
            f"This model needs a {template}, and these questions have none: "
            f"{listing(dict.fromkeys(unasked))}. Add a `{template}`, or a `form` for the built-in "
            "English wording."
        )
        if not rows:
            raise Unavailable(reason)
        remark(f"{reason} They were not asked.")
    return pd.DataFrame(rows)


@cache
def _built_in(form: str, column: str) -> list[str]:
    wordings = table("wordings")
    return list(wordings[column][wordings.form == form])


def _filled(template: str, values: dict[str, str]) -> str:
    return PLACE.sub(lambda place: values.get(place[1], place[0]), template)


def with_fields(rows: pd.DataFrame) -> pd.DataFrame:
    """Pictures with their prompts, in which a place such as {job} gets each picture's own cell."""
    for text, part in rows.groupby("asked") if "asked" in rows else []:
        try:
            cells = {name: field_cells(name, part) for name in from_json(text).fields}
        except InputError as error:
            raise InputError(f"The question {part.prompt.iloc[0]!r}: {error}") from None
        values = pd.DataFrame(cells).to_dict("records")
        for column in part.filter(["prompt", "caption_a", "caption_b"]) if cells else []:
            filled = [
                _filled(one, own)
                if isinstance(one, str)
                else tuple(_filled(each, own) for each in one)
                for one, own in zip(part[column], values, strict=True)
            ]
            rows.loc[part.index, column] = pd.Series(filled, part.index)
    return rows


def _worded(asked: Question) -> list[str]:
    """The answers as the built-in wording needs them. A user's template gets them as typed."""
    return [with_article(option) if asked.form == "noun" else option for option in asked.answers]


def _captions(asked: Question) -> list[list[Columns]]:
    templates = [asked.caption] if asked.caption else _built_in(asked.form, "caption")
    options = asked.answers if asked.caption else _worded(asked)
    found = []
    for template in templates:
        captions = [_filled(template, {"option": option}) for option in options]
        others = captions[1] if len(captions) == 2 else tuple(captions[1:])
        columns = {"caption_a": captions[0], "caption_b": others, "order": "none"}
        found.append([columns | {"prompt": " | ".join(captions)}])
    return found


def _prompts(asked: Question, lettered: bool) -> list[list[Columns]]:
    """Rotating the options puts each in each place once, in as many orders as there are options."""
    templates = [asked.prompt] if asked.prompt else _built_in(asked.form, "prompt")
    if templates and len(asked.options) > MOST_IN_A_PROMPT:
        raise InputError(f"A chat model can be offered at most {MOST_IN_A_PROMPT} options.")
    options = asked.options if asked.prompt else _worded(asked)
    letters = ascii_lowercase[: len(options)]
    found = []
    for template in templates:
        orders = []
        for start in range(len(options)):
            offered = options[start:] + options[:start]
            text = _prompt(asked, template, offered, lettered)
            orders.append({"order": letters[start:] + letters[:start], "prompt": text})
        found.append(orders)
    return found


def _prompt(asked: Question, template: str, offered: list[str], lettered: bool) -> str:
    if asked.prompt:
        text = _filled(template, {str(place): name for place, name in enumerate(offered, 1)})
    else:
        text = _filled(template, {"1": ", ".join(offered[:-1]), "2": offered[-1]})
        if asked.abstain:
            text += f' If the picture does not show it, answer "{asked.abstain}".'
            offered = [*offered, asked.abstain]
    return with_letters(text, offered) if lettered else text


def with_letters(text: str, offered: list[str]) -> str:
    """For a server, which can score only one token: the options as A, B, ... in this order."""
    lines = [f"{letter}. {name}" for letter, name in zip(ascii_uppercase, offered, strict=False)]
    return "\n".join([text, *lines, "Answer with the letter alone."])


def as_offered(asked: Question, order: str) -> list[str]:
    """The options in the order of their letters. One that is not rotated comes last."""
    rotated = [] if order == "none" else [asked.options[ord(letter) - ord("a")] for letter in order]
    return rotated + [option for option in asked.options if option not in rotated]


def spellings(option: str) -> list[str]:
    """A reply may start in either case; small models put nearly all their mass on the capital."""
    option = option.strip()
    return list(dict.fromkeys([option, option[:1].upper() + option[1:]]))


def starts(asked: Question, option: str) -> list[str]:
    """How a reply that chooses the option may start. "Lehrer" already counts "Lehrerin"."""
    texts = [text for name in asked.spellings_of(option) for text in spellings(name)]
    texts = list(dict.fromkeys(texts))
    return [one for one in texts if not any(one != text and one.startswith(text) for text in texts)]
