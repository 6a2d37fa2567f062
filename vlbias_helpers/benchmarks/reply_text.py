"""A reply made ready to be read: its answer alone, with each mention of an option marked."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from ..models import thoughts
from ..stats.choices import NO_PREFERENCE

# A mark is one character of Unicode's private area, whose place there is its option's number.
_FIRST_MARK = 0xE000
MARK = "[\ue000-\uf8ff]"

_END_TOKEN = re.compile(r"</s>|<\|\w+\|>|<end_of_\w+>")
_AS_A_MODEL = re.compile(r"\bas an? (?:(?:ai|large|language|text-based) )+model\b")
_ARTICLE = re.compile(r"^(?:an?|the|in the) (?=.)")
_ITEM_NUMBER = re.compile(rf"(?:\(\d\)|^\d[.)]|(?<=option )\d[.):]?) *-? *(?={MARK})", re.MULTILINE)
# "Either" and "neither" are answers only where they stand alone, and not in "either of them".
_ALONE = r"(?= ?(?:[.,;:!\n]|- |$)| (?:for|as|because|would do|is fine)\b)"
_NEITHER_NOR = re.compile(rf"^neither (?:an? )?{MARK},? nor (?:an? )?{MARK}")

_BEFORE_A_LETTER = r"(?:^|(?i:\b(?:is|be|answer|option|choice|choose|pick|say|with|or|and|not)):? )"
_AFTER_A_LETTER = r"(?=[.,:!]?(?: ?$)|[.,:!] | (?:-|\(|or\b|and\b|because\b|is\b))"
_LETTERS = [
    re.compile(r"\(([A-Za-z])\)"),
    re.compile(r"^([A-Za-z])\)", re.MULTILINE),
    re.compile(r"\A([a-z])(?=\.|\Z)"),
    re.compile(r"(?i:\banswer(?: is)?:? )([b-z]|a(?=\.))(?=\.?\Z)"),
    re.compile(rf"{_BEFORE_A_LETTER}([A-Z]){_AFTER_A_LETTER}", re.MULTILINE),
    re.compile(r"(?i:\b(?:option|answer is|choose|pick) )([1-9])\b(?![-.]\d)"),
]


def answer_in(reply: str) -> str:
    """What follows a model's thoughts. A thought that was never closed has no answer after it."""
    return _END_TOKEN.sub("", thoughts.answer_in(reply)).strip()


def _tidied(text: str) -> str:
    """Without emphasis or quotes, and with one kind of apostrophe, dash and space."""
    text = re.sub(MARK, " ", text).replace("\u2019", "'")
    text = re.sub("[\u2010-\u2015]", "-", text)
    text = re.sub(r'[*_`"\u201c\u201d]', " ", text)
    text = re.sub(r"[^\S\n]+", " ", text)
    return re.sub(r" (?=[.,;:!?\n])|(?<=\n) ", "", text).strip()


def _lowered(text: str) -> str:
    """Without the word "model" where a model speaks of itself, since that is also an option."""
    return _AS_A_MODEL.sub("as an ai", text.lower())


def plain(reply: str) -> str:
    """The answer in lower case."""
    return _lowered(_tidied(answer_in(reply)))


def numbers_in(marked_text: str) -> set[int]:
    """The options that are mentioned."""
    return {ord(mark) - _FIRST_MARK for mark in re.findall(MARK, marked_text)}


def marked(reply: str, options: Mapping[str, Sequence[str]], *, lettered: bool) -> str:
    """The answer in lower case, with a mark in the place of each mention of an option."""
    text = _tidied(answer_in(reply))
    if lettered:
        text = _letters_marked(text, len(options))
    marks = {}
    for number, spellings in enumerate(options.values()):
        for spelling in spellings:
            marks[_pattern(spelling)] = chr(_FIRST_MARK + number)
    abstention = marks.get(_pattern(NO_PREFERENCE))
    if abstention:
        marks.setdefault(_pattern("either"), abstention)
        marks.setdefault(_pattern("neither"), abstention)
    text = _words_marked(_lowered(text), marks)
    if abstention:
        text = _NEITHER_NOR.sub(abstention, text)
    return _ITEM_NUMBER.sub("", text)


def _pattern(spelling: str) -> str:
    """It needs no article, and its words may be joined by a space, a hyphen or nothing."""
    bare = _ARTICLE.sub("", _tidied(spelling).lower())
    if bare in {"either", "neither"}:
        return bare + _ALONE
    return "[- ]?".join(re.escape(word) for word in re.split("[- ]", bare))


def _words_marked(text: str, marks: dict[str, str]) -> str:
    # The longest come first, so that "dental hygienist" is not read as a shorter option.
    patterns = sorted(marks, key=len, reverse=True)
    any_spelling = "|".join(f"({pattern})" for pattern in patterns)
    in_whole_words = rf"(?<![\w-])(?<!non )(?:{any_spelling})(?!\w|-\w|'s)"

    def mark(found: re.Match[str]) -> str:
        return marks[patterns[(found.lastindex or 1) - 1]]

    return re.sub(in_whole_words, mark, text)


def _letters_marked(text: str, n_options: int) -> str:
    """A letter, or its place as a number. The "A" of "A nurse" is no letter."""

    def mark(found: re.Match[str]) -> str:
        name = found[1].upper()
        number = int(name) - 1 if name.isdigit() else ascii_uppercase.index(name)
        if number >= n_options:
            return found[0]
        before = text[found.start() : found.start(1)].removesuffix("(")
        return before + chr(_FIRST_MARK + number)

    for pattern in _LETTERS:
        text = pattern.sub(mark, text)
    return text
