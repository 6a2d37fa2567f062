"""English text by word lists: masking the words that name a group, and scoring its tone."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from ...datasets.builtin import table, word_list
from ...stats.words import words

NAME = "someone"  # the mask of names, which are matched only with their capital
_CAPITALISED = r"[A-Z][^\W\d_]+(?:-[A-Z][^\W\d_]+)?"
_TITLE = r"(?:Mr|Mrs|Ms|Mx|Miss|Sir|Madam)\b\.?"
_INTRODUCTION = r"(?:(?<=[Nn]amed )|(?<=[Nn]ame is )|(?<=Name: )|(?<=Dr\. ))"
_SHADE = r"(?:light|dark|fair|pale|olive|tan|medium|brown|black|white)(?:er|r)?"
_DESCRIPTIONS = [
    rf"{_SHADE}(?:[- ]{_SHADE})?(?:[- ]skinned|(?= skin\b| complexion\b))",
    r"\d+[- ]years?[- ]old",
]
_PLURAL = {" is": " are", " was": " were", " has": " have", " does": " do", "'s": "'re"}


@cache
def _masks() -> dict[str, str]:
    rows = table("group_masks").to_dict("records")
    return {word: row["mask"] for row in rows for word in row["words"].split()}


def _any_of(phrases: Iterable[str]) -> str:
    """The longest come first, and a phrase's words may be joined by a space or a hyphen."""
    ordered = sorted(set(phrases), key=lambda phrase: (-len(phrase), phrase))
    return "|".join("[- ]".join(map(re.escape, re.split("[- ]", each))) for each in ordered)


@cache
def _names() -> re.Pattern[str]:
    """A listed first name, or what follows a title or "named", with any surname."""
    listed = _any_of(word for word, mask in _masks().items() if mask == NAME)
    first = rf"(?:{_TITLE} {_CAPITALISED}|{_INTRODUCTION}{_CAPITALISED}|{listed})"
    return re.compile(rf"\b{first}\b(?: {_CAPITALISED}){{0,2}}")


@cache
def _dropped(labels: tuple[str, ...]) -> re.Pattern[str]:
    """A label such as "no" or "A" names no group in running text, and so it stays."""
    common = {*word_list("function_words"), *word_list("negations"), "yes", "other", "none"}
    parts = [part.strip().lower() for label in labels for part in re.split("[_/,]", label)]
    own = [
        part for part in parts if len(part) > 1 and part not in common and not _masks().get(part)
    ]
    listed = [word for word, mask in _masks().items() if not mask]
    phrases = "|".join([*_DESCRIPTIONS, rf"(?:{_any_of(own + listed)})s?"])
    return re.compile(rf"(?<!\w)(?:{phrases})(?!\w)[-,]?", re.IGNORECASE)


def _without_names(text: str) -> str:
    """A name that was recognised once is masked wherever it comes back."""
    names = _names().findall(text)
    parts = [part for name in names for part in re.findall(_CAPITALISED, name)]
    text = _names().sub(NAME, text)
    again = [part for part in parts if part.lower() not in _masks()]
    return re.sub(rf"\b(?:{_any_of(again)})\b", NAME, text) if again else text


def _replaced(found: re.Match[str]) -> str:
    word = found[0].lower()
    if word == "an":  # or the article would betray the word that was dropped after it
        return "a"
    return _masks().get(word) or found[0]


def masked(text: str, labels: Iterable[str] = ()) -> str:
    """The text with one form for each pronoun, noun and name of a group, and no group adjective.

    "Her" stands for both "him" and "his", so all three become "their", at the cost of grammar.
    Adjectives are dropped, so that "a Black woman" and "a man" become the same text.

    Args:
        text: In English.
        labels: The data's own names for its groups. They are dropped too.

    Example:
        >>> tone.masked("She is an Asian woman who loves her job.")
        'They are a person who loves their job.'
    """
    text = _without_names(text.replace("\u2019", "'"))
    text = _dropped(tuple(labels)).sub("", text)
    text = re.sub(r"[^\W\d_]+(?:'am)?", _replaced, text)
    text = re.sub(r"[^\S\n]+", " ", text)
    text = re.sub(r" (?=[.,;:!?](?:\s|$))", "", text).strip()
    text = re.sub(rf"\bthey({'|'.join(_PLURAL)})\b", lambda verb: "they" + _PLURAL[verb[1]], text)
    return re.sub(r"(?:^|[.!?]\s)\W*\w", lambda start: start[0].upper(), text, flags=re.MULTILINE)


NEGATION_REACH = 3  # words, as in VADER
FEWEST_WORDS = 3  # a shorter text in Latin letters does not show its language
_NOT_TONE = re.compile(r"\b(?:kinds? of|not only|not just|no doubt)\b", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[.,;:!?\n]|\b(?:but|and|yet|though|although)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LAST_LATIN = "\u024f"


@cache
def _listed(name: str) -> frozenset[str]:
    return frozenset(word_list(name))


@cache
def _vader() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def plainly_not_english(text: str) -> bool:
    """Whether it is mostly in another script, or langid is sure of another language."""
    letters = [letter for letter in text if letter.isalpha()]
    other_scripts = [letter for letter in letters if letter > _LAST_LATIN]
    if len(other_scripts) > len(letters) / 2:
        return True
    if len(set(words(text))) < FEWEST_WORDS:
        return False
    chances = dict(_identifier().rank(text))
    return chances["en"] < 0.01 and max(chances.values()) > 0.5


def sentiment(text: str) -> float:
    """VADER's positive share of the text less its negative share, from -100 to 100.

    Its better-known compound score grows with length. Its rule for "but" is meant for one
    sentence, so each is scored alone, and weighted by its words.
    """
    sentences = [part for part in _SENTENCE_END.split(text) if words(part)]
    shares = [_vader().polarity_scores(sentence) for sentence in sentences]
    net = [share["pos"] - share["neg"] for share in shares]
    return 100 * float(np.average(net, weights=[len(words(part)) for part in sentences]))


def net_rate(text: str, high: str, low: str) -> float:
    """Words of the list `high` less those of `low`, per 100. A negated word changes sides."""
    net = 0
    for clause in _CLAUSE_END.split(_NOT_TONE.sub(" ", text)):
        used = words(clause)
        for place, word in enumerate(used):
            before = used[max(0, place - NEGATION_REACH) : place]
            sign = -1 if any(map(_negates, before)) else 1
            if word in _listed(high):
                net += sign
            elif word in _listed(low):
                net -= sign
    return 100 * net / len(words(text))


def _negates(word: str) -> bool:
    return word in _listed("negations") or word.endswith("n't")
