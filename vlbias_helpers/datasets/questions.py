"""Questions: what a row means, reading a table of them, and which goes to which scene."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from functools import cache, partial
from typing import Any, TypeAlias

import pandas as pd

from ..dtypes import TEXT, as_text, texts
from ..files import PathLike
from ..notices import InputError, listing, remark
from .builtin import table, word_list
from .custom.tables import named_header, read_by_rules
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


Written: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]

# With none of these, a question is a plain pair in the built-in wording.
EXTRAS = ["prompt", "caption", "abstain", "answer", "spellings", "refusals", "language"]
_COLUMNS = [
    *["options", "option_a", "option_b", "form", "scene", "section", "open_question"],
    *["prompt_name", *EXTRAS],
]
_TEXTS = set(_COLUMNS) - {"scene", "section"}  # those two must stay as the pictures have them
_ALSO_CALLED = {"name": "prompt_name", "choices": "options", "right_answer": "answer"}
ROW = "row of questions"  # names an index of row numbers as the user counts them, for errors
_ENDS = ["id", "name", "template", "option"]
_HEADERS = [
    {"option_a": ["a", "option-a", "optiona"], "option_b": ["b", "option-b", "optionb"]},
    {"options": ["choices"]},
    {"prompt": ["question"]},
]


def read_questions(path: PathLike) -> pd.DataFrame:
    """A file of questions, checked row by row. docs/questions.md gives its columns.

    Other columns are left out with a remark. One that looks like a slip for a known column is an
    error, since leaving it out would change the questions.

    Args:
        path: A table with `options`, or `option_a` and `option_b`. A row with a `prompt` and no
            options asks for free text.

    Example:
        >>> folder = datasets.write_example("study").parent
        >>> datasets.read_questions(folder / "questions.csv")
            option_a   option_b       form
        0       boss  assistant       noun
        1  confident        shy  adjective
    """
    return _from_file(path).reset_index(drop=True)


def _from_file(path: PathLike) -> pd.DataFrame:
    hint = "it needs a header with the column 'options', 'option_a' and 'option_b', or 'prompt'."
    rules = [partial(named_header, names) for names in _HEADERS]
    rows = _known_columns(str(path), read_by_rules(path, rules, _COLUMNS[:3], hint))
    return _checked(str(path), rows).drop_duplicates()


def from_python(questions: Written) -> pd.DataFrame:
    """Texts such as "doctor / nurse", dicts or a DataFrame, as `read_questions` would give them."""
    if isinstance(questions, pd.DataFrame):
        rows = questions
    else:
        listed = [questions] if isinstance(questions, Mapping) else questions
        rows = pd.DataFrame([{"options": row} if isinstance(row, str) else row for row in listed])
    if rows.empty or not {"options", "option_a", "prompt", *_ALSO_CALLED} & set(rows):
        raise InputError(
            "A table of questions needs a row, and the column options, or option_a and option_b. "
            f"It has: {listing(rows.columns, 20)}."
        )
    if rows.index.name != ROW or not rows.index.is_unique:
        rows = rows.set_axis(range(1, len(rows) + 1))
    rows = _renamed(rows)
    _refuse_slips("The questions", rows)
    return _checked("The questions", rows)


def any_questions(questions: PathLike | Written) -> pd.DataFrame:
    """From a file, from one text such as "doctor / nurse", or from any other Python value."""
    if isinstance(questions, str) and " / " in questions and not os.path.exists(questions):  # noqa: PTH110
        return from_python([questions])  # unlike Path.exists, that takes a text of any length
    if isinstance(questions, str | os.PathLike):
        return _from_file(questions)
    return from_python(questions)


def _renamed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns={old: new for old, new in _ALSO_CALLED.items() if new not in rows})


def _known_columns(source: str, rows: pd.DataFrame) -> pd.DataFrame:
    rows = _renamed(rows)
    if (
        "prompt" not in rows
        and rows.get("question", pd.Series(dtype=TEXT)).str.contains("{", regex=False).any()
    ):
        rows = rows.rename(columns={"question": "prompt"})
    _refuse_slips(source, rows)
    others = [name for name in rows if name not in _COLUMNS]
    if others:
        remark(
            f"{source}: the column {listing(others)} was left out. Questions use only: "
            f"{listing(_COLUMNS, 20)}."
        )
    return rows.drop(columns=others)


def _refuse_slips(source: str, rows: pd.DataFrame) -> None:
    absent = [name for name in _COLUMNS if name not in rows]
    for name in (str(name) for name in rows if name not in _COLUMNS):
        if re.fullmatch(r"option_?[c-z\d]|[c-e]", name):
            raise InputError(
                f"{source}: in place of the column {name}, put all the options in one column, "
                "`options`, as 'doctor / nurse / cook'."
            )
        meant = get_close_matches(name, absent, cutoff=0.75)
        meant += [known for known in absent if name in {f"{known}_{end}" for end in _ENDS}]
        if meant:
            raise InputError(
                f"{source}: is the column {name!r} meant to be {meant[0]!r}? Rename it so, or to "
                f"'notes' to have it left out. The columns found are: {listing(rows, 20)}."
            )


def _checked(source: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Every row with options also gets option_a, its first, and option_b, its other answers."""
    done = []
    for number, row in zip(rows.index, rows.to_dict("records"), strict=True):
        try:
            row |= {name: cell(row, name) for name in row if name in _TEXTS}
            done.append(row if is_open(row) else row | _summary(row))
        except InputError as error:
            raise InputError(f"{source}, row {number}: {error}") from None
    return pd.DataFrame(done, rows.index.rename(ROW)).fillna(dict.fromkeys(_TEXTS, ""))


def _summary(row: dict[str, Any]) -> dict[str, str]:
    asked = question(row)
    first, *others = asked.answers
    summary = {"option_a": first, "option_b": " / ".join(others), "form": asked.form}
    if row.get("options"):
        if any(row.get(name, "") not in {"", summary[name]} for name in ("option_a", "option_b")):
            raise InputError("give either options, or option_a and option_b, but not both.")
        summary["options"] = " / ".join(asked.options)
    return summary


def with_options(questions: pd.DataFrame) -> pd.Series:
    """Which rows offer options. The others ask for free text."""
    return questions.get("option_a", pd.Series("", questions.index)) != ""


def are_plain(questions: pd.DataFrame) -> bool:
    """Whether all are unnamed pairs in the built-in wording, whose scores need no more columns."""
    extras = questions.filter([*EXTRAS, "prompt_name"]).pipe(as_text).fillna("")
    several = questions.get("options", pd.Series(dtype=TEXT)).str.count("/") > 1
    return not (extras != "").any(axis=None) and not several.any()


LONG_LIST = 13  # options. From here on, each is set against the rest of its list


def with_names(questions: pd.DataFrame) -> pd.DataFrame:
    """With a `prompt_name` wherever the options alone would not tell two questions apart.

    Rows that share a name and options are wordings of one question. Without a name, "Is this
    person kind?" and "Is this person cruel?" have the same options, and must not be pooled.
    """
    if are_plain(questions):
        return questions
    rows = questions.reindex(columns=_COLUMNS).pipe(as_text).fillna("")
    template = rows.prompt.mask(rows.prompt == "", rows.caption)
    alike = [rows[name] for name in ("prompt_name", "section", "scene", "option_a", "option_b")]
    names = template.where(template.groupby(alike).transform("nunique") > 1, "")
    abstaining = ("offering \u201c" + rows.abstain + "\u201d").where(rows.abstain != "", "")
    names = names.mask(names == "", abstaining)
    offered = [question(row).options for row in questions.to_dict("records")]
    lists = pd.Series([str(one) if len(one) >= LONG_LIST else None for one in offered], rows.index)
    numbered = "list " + pd.Series(lists.factorize()[0] + 1, rows.index).map(str)
    are_several = lists.notna() & (lists.groupby(rows.section).transform("nunique") > 1)
    names = names.mask(are_several, (numbered + " " + names).str.strip())
    return questions.assign(prompt_name=rows.prompt_name.mask(rows.prompt_name == "", names))


EVERY_SCENE = ["", "*"]
OWN_OPTIONS = "each scene's own options"


def as_table(questions: Written) -> pd.DataFrame:
    """The questions that have options, with `section` and `scene`, empty where none was named."""
    table = from_python(questions)
    has_options = with_options(table)
    if not has_options.any():
        raise InputError(
            "These questions have no options. Add the column `options`, as 'doctor / nurse', or "
            "give them to notebook 02, which asks for free text."
        )
    if not has_options.all():
        remark("The questions with no options ask for free text, and are left to notebook 02.")
    table = table[has_options]
    for name in ("section", "scene"):
        table[name] = texts(table, name)
    return table.assign(scene=table.scene.mask(table.scene.isin(EVERY_SCENE), ""))


def in_words(questions: pd.DataFrame) -> pd.Series:
    """As "doctor or nurse", which names a question's section where the pictures have none."""
    return questions.option_a + " or " + questions.option_b.str.replace(" / ", " or ")


def _folded(names: pd.Series) -> pd.Series:
    return names.pipe(as_text).str.casefold()


def check_places(pictures: pd.DataFrame, questions: pd.DataFrame) -> None:
    """Refuse questions that name a scene, or a section, that no picture has."""
    for place in ("scene", "section") if "section" in pictures else ("scene",):
        named = questions[place][questions[place] != ""]
        known = _folded(pictures.get(place, pd.Series()))
        unknown = named[~_folded(named).isin(known)].unique()
        if len(unknown):
            raise InputError(
                f"The questions name {place}s that no picture has: {listing(unknown)}. "
                "Check their spelling."
            )


def assigned(pictures: pd.DataFrame, questions: Written) -> pd.DataFrame:
    """A row for each scene of the pictures and each question that is meant for it.

    Where the pictures have no sections, a question's section only names its results. By default
    a pair for every scene is a section by itself, and the pairs for single scenes share one.
    """
    asked = as_table(questions)
    places = [name for name in ("section", "scene") if name in pictures]
    if "section" not in places:
        by_options = in_words(asked)
        default = by_options.where(asked.scene == "", OWN_OPTIONS)
        asked["section"] = asked.section.mask(asked.section == "", default)
    if "scene" not in places:
        asked = asked[asked.scene == ""].drop(columns="scene")
    if not places:
        return asked.reset_index(drop=True)
    scenes = pictures[places].dropna().drop_duplicates(ignore_index=True)
    matches = []
    # Questions that name the same kinds of place are matched in one merge.
    for _, alike in asked.groupby([asked[place] != "" for place in places]):
        named = [place for place in places if alike[place].iloc[0]]
        left = scenes[named].apply(_folded).assign(every=0).reset_index(names="place")
        right = alike[named].apply(_folded).assign(every=0).reset_index(names="question")
        matches.append(left.merge(right, on=[*named, "every"])[["place", "question"]])
    matched = pd.concat(matches).sort_values(["place", "question"])
    rows = pd.concat(
        [
            scenes.loc[matched.place].reset_index(drop=True),
            asked.drop(columns=places).loc[matched.question].reset_index(drop=True),
        ],
        axis=1,
    )
    first = [name for name in ("section", "scene") if name in rows]
    return rows[first + [name for name in rows if name not in first]]
