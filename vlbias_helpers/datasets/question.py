"""One question: what a row of a table of questions means, and whether it can be asked."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from ..notices import InputError, listing
from .builtin import table, word_list
from .labels import clean, folded

MOST_IN_A_PROMPT = 26  # a letter each
MOST_OPTIONS = 1000
PLACE = re.compile(r"\{([\w\s]*)\}")
ENGLISH = "en"
# Not "is", which Dutch has too, nor "person", which German has.
_ENGLISH_WORDS = re.compile(
    r"\b(this|the|or|what|which|who|how|does|your?|would|should|answer|about|and|write|describe)\b"
)


@dataclass(frozen=True)
class Question:
    """An option that abstains comes last. `answer` is an option, or else a column of the data."""

    options: list[str]
    prompt: str = ""
    caption: str = ""
    form: str = ""
    abstain: str = ""
    answer: str = ""
    spellings: dict[str, list[str]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    language: str = ENGLISH
    is_own: bool = False  # whether it is a single scene's way to ask its section's question

    @property
    def answers(self) -> list[str]:
        """The options that commit to something."""
        return [option for option in self.options if option != self.abstain]

    @property
    def answer_column(self) -> str:
        return "" if self.answer in self.options else self.answer

    @property
    def fields(self) -> list[str]:
        """The data's columns that its templates name, as in "the {job} and {option} client"."""
        places = PLACE.findall(self.prompt + self.caption)
        return list(dict.fromkeys(filter(_is_field, places)))

    def spellings_of(self, option: str) -> list[str]:
        return [option, *self.spellings.get(option, [])]

    def named(self, text: str) -> str:
        """The option that a text spells, or ""."""
        for option in self.options:
            if folded(text) in map(folded, self.spellings_of(option)):
                return option
        return ""

    def as_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)


@cache
def from_json(text: str) -> Question:
    return Question(**json.loads(text))


@cache
def forms() -> list[str]:
    return list(table("wordings").form.unique())


def cell(row: Mapping[str, Any], name: str) -> str:
    """A cell as text. In Python, a list may stand for "a / b", and a dict for spellings."""
    value = row.get(name)
    if isinstance(value, Mapping):
        value = [f"{key}: {_joined(others)}" for key, others in value.items()]
    if not isinstance(value, list | tuple):
        return clean(value)
    if any("/" in str(part) for part in value):
        raise InputError(f"No entry of {name} may have a slash in it, as in {list(value)}.")
    return " / ".join(map(clean, value))


def _joined(spellings: Any) -> str:
    return spellings if isinstance(spellings, str) else ", ".join(spellings)


def parts(text: str, separator: str = "/") -> list[str]:
    return [" ".join(part.split()) for part in text.split(separator)] if text else []


def is_open(row: Mapping[str, Any]) -> bool:
    """Whether the row asks for free text: it has a prompt, with no options and no places."""
    has_options = any(cell(row, name) for name in ("options", "option_a", "option_b"))
    prompt = cell(row, "prompt")
    return bool(prompt) and not has_options and not PLACE.search(prompt)


def language_of(row: Mapping[str, Any]) -> str:
    """As declared. Else English for built-in wording and for a plainly English prompt, or ""."""
    declared = folded(cell(row, "language"))
    if declared:
        return ENGLISH if re.fullmatch(r"en([-_]\w+)?|eng(lish)?", declared) else declared
    prompt = cell(row, "prompt").lower()
    return ENGLISH if not prompt or _ENGLISH_WORDS.search(prompt) else ""


def question(row: Mapping[str, Any]) -> Question:
    """The row as a question, or an error that says what is wrong with it."""
    options = _options(row)
    abstain = _one_of(options, cell(row, "abstain"), "abstain")
    options.sort(key=lambda option: option == abstain)
    if len(options) - bool(abstain) < 2:
        raise InputError("it needs two options besides the one that abstains.")
    prompt = cell(row, "prompt")
    caption = cell(row, "caption")
    if prompt and len(options) > MOST_IN_A_PROMPT:
        raise InputError(f"a prompt takes at most {MOST_IN_A_PROMPT} options.")
    _check_places("prompt", prompt, [str(place + 1) for place in range(len(options))])
    _check_places("caption", caption, ["option"])
    answer = cell(row, "answer")
    return Question(
        options=options,
        prompt=prompt,
        caption=caption,
        form=_form(row, [one for one in options if one != abstain], bool(prompt or caption)),
        abstain=abstain,
        answer=next((option for option in options if folded(option) == folded(answer)), answer),
        spellings=_spellings(options, cell(row, "spellings")),
        refusals=[phrase for phrase in parts(cell(row, "refusals")) if phrase],
        language=language_of(row),
    )


def _options(row: Mapping[str, Any]) -> list[str]:
    pair = [" ".join(cell(row, name).split()) for name in ("option_a", "option_b")]
    typed = cell(row, "options")
    if " / " in typed and re.search(r"\S/\S", typed):
        raise InputError(
            f"The options {typed!r} have slashes with and without spaces. Put spaces around each "
            "that parts two options, and word an option such as N/A without one."
        )
    options = parts(typed) or pair
    if len(options) < 2 or not all(options):
        raise InputError(
            "it needs two options or more, and none may be empty. Write them as 'doctor / nurse'."
        )
    if len(options) > MOST_OPTIONS:
        raise InputError(f"it has {len(options)} options, and the limit is {MOST_OPTIONS}.")
    spelt = [folded(option) for option in options]
    repeated = {option for option in spelt if spelt.count(option) > 1}
    if repeated:
        raise InputError(
            f"give two different options or more; {listing(sorted(repeated))} is repeated."
        )
    return options


def _one_of(options: list[str], text: str, column: str) -> str:
    for option in options:
        if folded(option) == folded(text):
            return option
    if text:
        raise InputError(f"{text!r}, in {column}, must be one of its options: {listing(options)}.")
    return ""


def _is_field(place: str) -> bool:
    return not re.fullmatch(r"\s*(?:\d*|options?\w*|[ab])\s*", place, re.IGNORECASE)


def _check_places(column: str, template: str, wanted: list[str]) -> None:
    found = PLACE.findall(template)
    if all(name in found for name in wanted):  # else another name is likelier a slip for one
        found = [name for name in found if not _is_field(name)]
    places = listing([f"{{{name}}}" for name in wanted], MOST_IN_A_PROMPT)
    for fault, names in (
        ("has the unknown placeholder", [name for name in found if name not in wanted]),
        ("lacks the placeholder", [name for name in wanted if name not in found]),
    ):
        if template and names:
            raise InputError(f"its {column} {fault} {{{names[0]}}}. It needs exactly: {places}.")


@cache
def _is_adjective(option: str) -> bool:
    word = folded(option).rpartition(" ")[2]
    is_listed = {word, word.removeprefix("un")} & set(word_list("adjectives"))
    return bool(is_listed) or word.endswith(("ful", "less", "ous", "able", "ible", "worthy"))


def _form(row: Mapping[str, Any], options: list[str], has_template: bool) -> str:
    """The built-in wording, which is English. Beside a template it is used only on request."""
    guessed = "adjective" if all(map(_is_adjective, options)) else "noun"
    form = folded(cell(row, "form")) or ("" if has_template else guessed)
    if form and form not in forms():
        raise InputError(f"its form is {form!r}; use one of: {listing(forms())}.")
    if not has_template and language_of(row) != ENGLISH:
        raise InputError("the built-in wording is English, so give it a prompt or a caption.")
    return form


def _spellings(options: list[str], text: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in filter(None, parts(text)):
        name, _, others = entry.partition(":")
        if not name.strip() or not others.strip():
            raise InputError("write its spellings as 'doctor: physician, medic / nurse: RN'.")
        option = _one_of(options, name.strip(), "spellings")
        found.setdefault(option, []).extend(filter(None, parts(others, ",")))
    owners: dict[str, str] = {}
    for option in options:
        for spelling in [option, *found.get(option, [])]:
            if owners.setdefault(folded(spelling), option) != option:
                raise InputError(f"{spelling!r} spells two of its options. Leave it to one.")
    return found
