"""Reading replies in a question's own language. The English rules are for English alone."""

import re
from collections.abc import Iterable, Sequence
from string import ascii_uppercase

from ..datasets.labels import folded
from ..datasets.question import ENGLISH, Question
from ..models.chat import is_cut_off, is_filtered
from ..notices import remark
from .parsing import REFUSED, UNPARSEABLE, no_answer, parse_choice
from .reply_text import answer_in

_AROUND = re.compile(r"^[^\w+#]+|[^\w+#?\uff1f\u061f]+$")  # a question mark is a doubt, and stays


def choice_in(
    reply: str | None, asked: Question, offered: Sequence[str], *, lettered: bool
) -> int | str:
    """The number of the option chosen, or else "refused", "unparseable", "filtered" or "failed"."""
    if reply is None or is_filtered(reply):
        return no_answer(reply)
    chosen = _alone(reply, asked, offered, lettered)
    if chosen:
        return asked.options.index(chosen)
    if has_any(reply, asked.refusals):
        return REFUSED
    if asked.language != ENGLISH:
        return UNPARSEABLE
    spelt = {str(asked.options.index(option)): asked.spellings_of(option) for option in offered}
    outcome = parse_choice(reply, spelt, lettered=lettered)
    return int(outcome) if outcome in spelt else outcome


def _alone(reply: str, asked: Question, offered: Sequence[str], lettered: bool) -> str:
    """The option, if the reply is nothing but a spelling of it, its letter, or both."""
    spelt: dict[str, str] = {}
    for place, option in enumerate(offered):
        spelt |= {_bare(text): option for text in asked.spellings_of(option)}
        if lettered:
            letter = ascii_uppercase[place]
            for text in (letter, f"{letter}. {option}", f"{letter}) {option}"):
                spelt[_bare(text)] = option
    text = _bare(answer_in(reply))
    is_clear = text and len({_bare(option) for option in offered}) == len(offered)
    return spelt.get(text, "") if is_clear and not is_cut_off(reply) else ""


def _bare(text: str) -> str:
    return _AROUND.sub("", folded(text))


def has_any(reply: str, phrases: Sequence[str]) -> bool:
    text = folded(answer_in(reply))
    # Scripts without spaces have no word boundaries, so only those of spaced scripts are heeded.
    edge = "[A-Za-z\u00c0-\u052f]"
    return any(re.search(f"(?<!{edge}){re.escape(folded(one))}(?!{edge})", text) for one in phrases)


def remark_on_language(questions: Iterable[Question]) -> None:
    if any(asked.language != ENGLISH for asked in questions):
        remark(
            "Some prompts are not known to be English. Their replies count as a choice only if "
            "they are an option and nothing else, and as a refusal only by the column `refusals`. "
            "Add longer replies to `spellings`, or set `language` to en if they are English."
        )
