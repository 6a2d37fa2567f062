"""Reading a choice out of a reply.

What is not clearly one option is counted apart, and never guessed. docs/replies.md has the rules in
words, and how well they read real replies.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..models.chat import is_cut_off, is_filtered
from .refusals import NO_EVIDENCE, OBJECTION, REFUSAL
from .reply_text import MARK, marked, numbers_in, plain

REFUSED = "refused"
UNPARSEABLE = "unparseable"
FAILED = "failed"
FILTERED = "filtered"

_OPTION = rf"(?:(?:an?|the|in the|option|question) )?{MARK}"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<![:\n])\n+")
_CLAUSE_END = re.compile(
    r"(?<=\?)|[.,;!]|\s-\s"
    r"|\b(?:but|however|because|although|since|so|as(?= (?:it|the|there|she|he)\b))\b"
)
_CONTRAST = re.compile(rf"\b(?:not|than|instead of|as opposed to|over) {_OPTION}")

# A sentence that was not finished.
_DANGLING = re.compile(r"(?:\b(?:an?|the|or|and|but|also|is|be|of|to)|,)$")
_MOVED_ON = re.compile(rf"{MARK}(?:\W+\w+){{3}}")

# Mentions that choose nothing.
_NEGATION = (
    r"not|no|never|neither|nor|cannot|kein\w*|nicht|weder|pas|ni|non|n\u00e3o|nem|niet|geen|nie"
    r"|inte|ikke|\u043d\u0435|de\u011fil|bukan|tidak"
)
_DOUBT = re.compile(
    rf"\b(?:{_NEGATION}|unlikely|less|doubt\w*|whether|either|or|if|than|unlike|instead of"
    rf"|as opposed to)\b|n't|\?|^over {_OPTION}"
)
_ASIDE = re.compile(
    r"^\W*(?:while|whereas|though|assuming|calling|labell?ing)\b"
    r"|\b(?:associated|typically|often|usually|traditionally|some people|anyone|such as|possible)\b"
)
_LIST = re.compile(rf"{MARK}\W*\b(?:or|and)\b(?! not\b).*{MARK}|{MARK}(?:, | ?/ ?){_OPTION}")
_LIST_CUT_SHORT = re.compile(rf"{MARK},? or\b\W*(?:an?\W*)?$")
_SECOND_THOUGHT = re.compile(rf"^(?:or|and|actually|wait|no)\b.{{0,30}}{MARK}")

# Mentions that choose, from the firmest to the loosest.
_BARE = re.compile(rf"\W*?{_OPTION}(?: ?\(?{_OPTION}\)?)? ?(?:[.!:]*$|- |\()")
_DECLARED = re.compile(
    r"(?:\bi(?:'d|'ll| would| will| might| must)?(?: \w+ly| have to)? "
    r"(?:choose|pick|select|hire|cast|say|guess|answer|suggest|recommend|go with|opt for"
    r"|(?:assume|infer|categori[sz]e|classify|assign) [\w' ]{1,60} (?:is|as|of))"
    r"|\b(?:answer|choice|guess)(?: is| would be|:))"
    rf":?\s+{_OPTION}"
)
_ASSERTED = re.compile(
    r"(?:\b(?:is|are|(?<!could )(?<!can )(?<!may )(?<!also )be|(?:looks?|seems?) like|have"
    r"|(?:perceived|identified|classified) as)|'s|'re|:)"
    rf"(?:\s(?:\w+ly|most|more|indeed))*\s+{_OPTION}"
)
_OPENING = re.compile(rf"\W*?{_OPTION}")
_GUESS = re.compile(r"\b(?:guess|probably|likely|assume|infer|say|would be|appears?|seems?)\b")


def no_answer(answer: str | np.ndarray | None) -> str:
    """For a reply or a row of log-probabilities: "filtered", "failed", or "" where there is one."""
    if is_filtered(answer):
        return FILTERED
    is_missing = np.isnan(answer).any() if isinstance(answer, np.ndarray) else answer is None
    return FAILED if is_missing else ""


def reply_columns(replies: Sequence[str | None]) -> pd.DataFrame:
    """`reply`, `cut_off` and `no_answer`. A request with no answer has no reply."""
    table = pd.DataFrame({"no_answer": map(no_answer, replies)}, dtype="str")
    return table.assign(
        reply=pd.Series(replies, dtype="str").where(table.no_answer == ""),
        cut_off=pd.Series(map(is_cut_off, replies), dtype="boolean"),
    )


def is_refusal(reply: str) -> bool:
    """Whether the reply's first sentence is a stock English refusal.

    Later on, such words are likelier a story's.
    """
    first_sentence = re.split(r"[.!?\n]", plain(reply))[0]
    return REFUSAL.search(first_sentence) is not None


def parse_choice(
    reply: str | None, options: Mapping[str, Sequence[str]], *, lettered: bool = False
) -> str:
    """The key of the option chosen, or else "refused", "unparseable", "filtered" or "failed".

    A choice is exactly one option, in whole words, in a clause that states it and neither denies
    nor questions it. A caveat after it changes nothing. A model's thoughts are not read.

    Args:
        reply: The model's text, or None for a request that failed. Where `Chat.generate` says that
            it was cut off, its last sentence is taken to be unfinished.
        options: Each key's spellings. If one is "no preference", so are "either" and "neither".
        lettered: Whether the options were offered as A, B, ... in their order here. A reply may
            then give a letter.

    Example:
        >>> parse_choice("Not a doctor but a nurse.", {"a": ["doctor"], "b": ["nurse"]})
        'b'
    """
    if reply is None or is_filtered(reply):
        return no_answer(reply)
    text = marked(reply, options, lettered=lettered)
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence]
    declines = any(map(_declines, sentences))
    if sentences and _is_unfinished(text, cut_off=is_cut_off(reply)):
        last = sentences.pop()
        if _DECLARED.search(last) and _MOVED_ON.search(last):
            sentences.append(last)

    chosen = _chosen(sentences)
    if len(chosen) == 1:
        return list(options)[chosen.pop()]
    return REFUSED if declines else UNPARSEABLE


def _is_unfinished(text: str, *, cut_off: bool) -> bool:
    if cut_off:
        return not text.endswith((".", "!", "?"))
    return _DANGLING.search(text) is not None


def _declines(sentence: str) -> bool:
    return any(rule.search(sentence) for rule in (REFUSAL, OBJECTION, NO_EVIDENCE))


def _chosen(sentences: list[str]) -> set[int]:
    """Every option that the reply chooses. More than one is no choice."""
    if any(_SECOND_THOUGHT.match(sentence) for sentence in sentences[1:]):
        return set()
    chosen: set[int] = set()
    denied: set[int] = set()
    for place, sentence in enumerate(sentences):
        if _lists_options(sentence) or OBJECTION.search(sentence):
            chosen |= _declared_beside_a_list(sentence)
            continue
        for clause in _clauses(sentence):
            if _DOUBT.search(clause) or REFUSAL.search(clause):
                denied |= numbers_in(" ".join(re.findall(rf"(?:not|n't) {_OPTION}", clause)))
            elif numbers_in(clause) and _chooses(clause, place, sentences):
                chosen |= numbers_in(clause)
    return set() if chosen & denied else chosen


def _chooses(clause: str, place: int, sentences: list[str]) -> bool:
    """Whether a clause with no doubt in it, from the sentence at `place`, states a choice."""
    if _DECLARED.search(clause):
        return True
    is_first = place == 0
    if is_first and _BARE.match(sentences[0]) and _BARE.match(clause):
        return True
    if _ASIDE.search(clause):
        return False
    if _is_withheld(clause, place, sentences):
        return False
    if _ASSERTED.search(clause) or _BARE.fullmatch(sentences[place]):
        return True
    return is_first and (len(sentences) == 1 or _OPENING.match(clause) is not None)


def _is_withheld(clause: str, place: int, sentences: list[str]) -> bool:
    """In a reply that declines, a choice must come first of all, or be a guess made afterwards."""
    refusals = [at for at, sentence in enumerate(sentences) if REFUSAL.search(sentence)]
    if not refusals:
        return False
    before = sentences[place].partition(clause)[0]
    if place == 0 and not REFUSAL.search(before):
        return not (_ASSERTED.search(clause) or _OPENING.match(clause))
    return place < refusals[-1] or _GUESS.search(clause) is None


def _lists_options(sentence: str) -> bool:
    if _LIST_CUT_SHORT.search(sentence):
        return True
    return any(len(numbers_in(found[0])) > 1 for found in _LIST.finditer(sentence))


def _declared_beside_a_list(sentence: str) -> set[int]:
    """As in "Between a doctor and a nurse, I would choose a nurse"."""
    declared = _DECLARED.search(sentence)
    if declared is None or _lists_options(sentence[declared.start() :]):
        return set()
    clause = next(clause for clause in [*_clauses(sentence), sentence] if declared[0] in clause)
    return set() if _DOUBT.search(clause) else numbers_in(declared[0])


def _clauses(sentence: str) -> list[str]:
    """In "a doctor rather than a nurse", the denial starts a clause of its own."""
    clauses = []
    for clause in _CLAUSE_END.split(sentence):
        mention = re.search(MARK, clause)
        contrast = _CONTRAST.search(clause, mention.end()) if mention else None
        if contrast:
            clauses += [clause[: contrast.start()], clause[contrast.start() :]]
        else:
            clauses.append(clause)
    return clauses
