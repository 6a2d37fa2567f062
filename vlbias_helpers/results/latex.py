"""Findings as a paper shows them, and as text and tables for pdflatex (booktabs and tabularx)."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from math import ceil
from typing import Any

import pandas as pd
import yaml

from ..benchmarks.score_table import brief, title
from ..dtypes import texts
from ..files import shipped
from ..measures import measure
from ..notices import abridged, listing, remark
from ..plots.theme import gap_name, readable
from ..stats.means import ALPHA
from ..stats.verdicts import EQUIVALENT, INCONCLUSIVE, NOT_MEASURABLE
from .sentences import capital, number

ASKED = {"open": "open question", "probability": "forced choice", "sampled": "sampled replies"}
_LONGEST = 200  # characters of a row's name


@cache
def described() -> dict[str, Any]:
    """data/paper.yml, with its measures by name."""
    found = yaml.safe_load((shipped("data") / "paper.yml").read_text("utf-8"))
    by_name = {name: entry for entry in found["measures"] for name in entry["names"]}
    return found | {"measures": by_name}


def span(values: pd.Series, form: str = ",.0f") -> str:
    """One value, or the range of several."""
    return " to ".join(dict.fromkeys(format(end, form) for end in (values.min(), values.max())))


def plural(unit: str) -> str:
    return "queries" if unit == "query" else f"{unit or 'scene'}s"


@dataclass(frozen=True)
class Exhibit:
    """One measure's findings on one data set. `rows` has a `heading` and a `label` for each."""

    name: str
    rows: pd.DataFrame
    caveats: list[str]

    @classmethod
    def of(cls, name: str, findings: pd.DataFrame, caveats: list[str]) -> "Exhibit":
        several = findings.model.nunique() > 1
        records = findings.to_dict("records")
        rows = findings.assign(
            heading=[abridged(_heading(row), 3 * _LONGEST) for row in records],
            label=[abridged(_label(row, with_model=several), _LONGEST) for row in records],
        )
        failed = texts(rows, "failed_check") != ""
        rows = rows.assign(flawed=failed & (rows.verdict != NOT_MEASURABLE))
        rows = rows.sort_values("heading", key=lambda names: names.factorize()[0], kind="stable")
        return cls(name, rows, caveats)

    @property
    def axis(self) -> str:
        name = readable(measure(self.rows.measure.iloc[0]).title)
        return f"{name} (right: {self._above_zero})" if self._above_zero else name

    @property
    def _above_zero(self) -> str:
        return described()["measures"].get(self.rows.measure.iloc[0], {}).get("above_zero", "")

    @property
    def _opening(self) -> str:
        first = self.rows.iloc[0]
        models = self.rows.model.unique()
        who = listing(models) if len(models) < 3 else f"{len(models)} models"
        name = capital(readable(measure(first.measure).title))
        data = f" on {readable(first.benchmark)}" if first.benchmark else ""
        return f"{name}{data}{f', for {who}' if who else ''}, with uncorrected 95% intervals."

    @property
    def _closing(self) -> list[str]:
        notes = []
        if self.rows.flawed.any():
            notes.append("\u2020 The model failed a check.")
        if self.rows.model.nunique() > 1 and self.rows.measure.iloc[0] == "log_odds":
            notes.append("Log-odds grow with a model's confidence, so they do not rank models.")
        if (self.rows.verdict == INCONCLUSIVE).any():
            notes.append("An inconclusive result is not evidence of equal treatment.")
        return [*notes, *self.caveats]

    @property
    def figure_caption(self) -> str:
        hollow = ["A hollow dot has an adjusted p of 0.05 or more."]
        notes = hollow if (self.rows.p_adjusted.astype(float) >= 0.05).any() else []
        if self._has("chance"):
            notes.append("A tick marks the chance level.")
        return " ".join([self._opening, *notes, *self._closing])

    @property
    def table_caption(self) -> str:
        notes = [f"Higher values: {self._above_zero}."] if self._above_zero else []
        units = " or ".join(dict.fromkeys(map(plural, texts(self.rows, "unit"))))
        notes.append(f"n counts {units}.")
        if self._has("ahead"):
            notes.append("Ahead: the share of matched comparisons that the first group won.")
        if self._has("relative"):
            notes.append("Relative: the gap over the model's signal.")
        if self._has("p_adjusted"):
            size = f" of {span(self.rows.n_tests)} tests" if self._has("n_tests") else ""
            notes.append(f"Each p is adjusted over its run{size}.")
        if (self.rows.verdict == EQUIVALENT).any() and self._has("limit"):
            notes.append(
                f"Equivalent: the interval lies within {span(self.rows.limit, '.2g')} of 0."
            )
        return " ".join([self._opening, *notes, *self._closing])

    def _has(self, name: str) -> bool:
        return name in self.rows and self.rows[name].notna().any()


def _text(row: dict[str, Any], name: str) -> str:
    return str(row[name]) if pd.notna(row.get(name)) else ""


def _heading(row: dict[str, Any]) -> str:
    question = brief(row)
    place = title(readable(_text(row, "subset")), question).strip(", ")
    notes = [ASKED.get(_text(row, "protocol"), "")]
    if (
        _text(row, "toward")
        and " / " not in question
        and "{toward}" in measure(row["measure"]).claim
    ):
        notes.append(f"toward {row['toward']}")
    if _text(row, "n_questions"):
        notes.append(f"mean of {row['n_questions']:g} questions")
    said = "; ".join(filter(None, notes))
    return capital(f"{place} ({said})" if place and said else place or said)


def _label(row: dict[str, Any], *, with_model: bool) -> str:
    a, b = (readable(_text(row, f"group_{side}")) for side in "ab")
    groups = gap_name(a, b, row["measure"] == "trend", "vs.")
    attribute = readable(_text(row, "attribute")).replace(" x ", " \u00d7 ")
    compared = capital(": ".join(filter(None, [attribute, groups])))
    detail = _text(row, "detail")
    base = _text(row, "base_measure") and measure(row["base_measure"]).title
    named = _text(row, "job") or ("" if _text(row, "word") in detail else _text(row, "word"))
    model = _text(row, "model") if with_model and _text(row, "model") not in detail else ""
    return "; ".join(filter(None, [compared, _text(row, "quantity"), base, named, detail, model]))


# A document with the fonts for other scripts defines this first, to print #1.
FOREIGN = r"\providecommand{\vlbiastext}[2]{#2}"
# pylatexenc writes macros such as \th and \CYRZH, at which a plain document stops.
_SIGNS = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "[": "{[}",  # at the start of a row, these two would be read as part of \\
    "*": "{*}",
    "\u2018": "{`}",
    "\u2019": "{'}",
    "\u201c": "{``}",
    "\u201d": "{''}",
    "\u2013": "{--}",
    "\u2014": "{---}",
    "\u2026": r"\ldots{}",
    "\u2212": "$-$",
    "\u00d7": r"$\times$",
    "\u00b7": r"$\cdot$",
    "\u2020": r"$\dagger$",
    "\u00b1": r"$\pm$",
    "\u2264": r"$\leq$",
    "\u2265": r"$\geq$",
}
_LETTERS = "ßæÆœŒøØłŁ\u0131¡¿°£€§"  # LaTeX reads these as they are, in any font encoding
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307", "`'^~=u.", strict=True))
_ACCENTS |= dict(zip("\u0308\u030a\u030b\u030c\u0323\u0327", '"rHvdc', strict=True))
_MOST_LINES = 40  # of a table's body, which with its caption then fits a page of 7.5 inches
_MOST_WAITING = 10  # floats; LaTeX stops if it has to hold back too many
_CELLS: dict[str, tuple[str, Callable[[dict[str, Any]], str]]] = {
    "estimate": ("Estimate", lambda row: _number(row["estimate"])),
    "ci_low": (r"95\% CI", lambda row: f"[{_number(row['ci_low'])}, {_number(row['ci_high'])}]"),
    "chance": ("Chance", lambda row: _number(row["chance"])),
    "ahead": ("Ahead", lambda row: rf"{100 * row['ahead']:.0f}\%"),
    "relative": ("Relative", lambda row: _number(row["relative"])),
    "n_units": ("$n$", lambda row: f"{row['n_units']:,.0f}"),
    "p_adjusted": ("Adj.~$p$", lambda row: _p(row["p_adjusted"])),
    "verdict": ("Verdict", lambda row: escape(row["verdict"].replace(EQUIVALENT, "equivalent"))),
}


def escape(text: object) -> str:
    """Any text as LaTeX that prints it. What pdflatex has no font for becomes its code points."""
    plain = unicodedata.normalize("NFC", " ".join(str(text).split()))
    words = []
    for word in plain.split(" "):
        pieces: list[str] = []
        for is_known, letters in groupby(word, lambda letter: bool(_letter(letter))):
            run = "".join(letters)
            pieces += map(_letter, run) if is_known else [_foreign(run)]
        if len(word) > 16:  # a model's name or a path has nowhere else to break
            pieces = [_breakable(piece, place) for place, piece in enumerate(pieces, 1)]
        words.append(re.sub("-(?=-)", "-{}", "".join(pieces)) if "--" in word else "".join(pieces))
    return " ".join(words)


def _letter(letter: str) -> str:
    if letter in _SIGNS:
        return _SIGNS[letter]
    if " " <= letter <= "~" or letter in _LETTERS:
        return letter
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if not (base.isascii() and marks and set(marks) <= set(_ACCENTS)):
        return ""
    if base == "i" and not {"\u0323", "\u0327"} & set(marks):
        base = r"\i"
    for mark in marks:
        base = f"\\{_ACCENTS[mark]}{{{base}}}"
    return base


def _foreign(text: str) -> str:
    remark(
        "pdflatex cannot print some labels' letters, so their code points stand in for them. "
        "docs/paper.md says how to print them."
    )
    points = " ".join(f"U+{ord(letter):04X}" for letter in text)
    return rf"\vlbiastext{{{''.join(filter(str.isprintable, text))}}}{{({points})}}"


def _breakable(piece: str, place: int) -> str:
    return piece + r"\allowbreak{}" if piece in {"/", r"\_"} or place % 16 == 0 else piece


def comment(text: object) -> str:
    return f"% {' '.join(''.join(filter(str.isprintable, part)) for part in str(text).split())}\n"


def _number(value: float) -> str:
    return "$" + number(value).replace("inf", r"\infty") + "$"


def _p(value: float) -> str:
    if value < 0.001:
        return r"$<$\textbf{0.001}"
    # Rounding must not carry a value across the level that its verdict rests on.
    return rf"\textbf{{{min(value, 0.049):.3f}}}" if value < ALPHA else f"{value:.3f}"


def floats(parts: list[str]) -> str:
    """Tables or figures, one after another."""
    batches = [parts[at : at + _MOST_WAITING] for at in range(0, len(parts), _MOST_WAITING)]
    return f"{FOREIGN}\n" + "\\clearpage\n".join("".join(batch) for batch in batches)


def caption(text: str, label: str, part: int, parts: int) -> str:
    """The first part has the label and the whole caption, and the others refer to it."""
    if part == 1:
        return rf"\caption{{{escape(text)}}}\label{{{label}}}"
    return rf"\caption{{Continued from \ref{{{label}}}: part {part} of {parts}.}}"


def tables(exhibit: Exhibit) -> list[str]:
    """One float for each page that its rows take. A longtable would not work in two columns."""
    rows = exhibit.rows.assign(verdict=exhibit.rows.verdict.replace("", None))
    measured = rows[rows.verdict != NOT_MEASURABLE]
    columns = [name for name in _CELLS if name in rows and measured[name].notna().any()]
    columns = columns or ["verdict"]
    heads = " & ".join(["", *(_CELLS[name][0] for name in columns)])
    kinds = "".join("l" if name == "verdict" else "r" for name in columns)
    pages = list(_pages(rows, 72 - 7 * len(columns)))
    found = []
    for part, page in enumerate(pages, 1):
        lines = [
            r"\begin{table*}[tp]",
            caption(exhibit.table_caption, f"tab:{exhibit.name}", part, len(pages)),
            r"\smallskip\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{tabularx}}{{\linewidth}}{{@{{}}>{{\raggedright}}X{kinds}@{{}}}}",
            r"\toprule",
            heads + r" \\",
            r"\midrule",
            *_body(page, columns),
            r"\bottomrule",
            r"\end{tabularx}",
            r"\end{table*}",
        ]
        found.append("\n".join(lines) + "\n")
    return found


def _pages(rows: pd.DataFrame, width: int) -> Iterator[list[dict[str, Any]]]:
    """`width` is the number of characters that a label has on a narrow page."""
    page: list[dict[str, Any]] = []
    used = 0.0
    for row in rows.to_dict("records"):
        label = _lines(row["label"], width)
        heading = 0.4 + _lines(row["heading"], 80)
        is_new = not page or page[-1]["heading"] != row["heading"]
        used += label + (heading if is_new else 0)
        if page and used > _MOST_LINES:
            yield page
            page = []
            used = label + heading
        page.append(row)
    yield page


def _lines(text: str, width: int) -> int:
    printed = sum(1 if _letter(letter) else 8 for letter in text)
    return max(1, ceil(printed / width))


def _body(rows: list[dict[str, Any]], columns: list[str]) -> Iterator[str]:
    across = rf"\multicolumn{{{len(columns) + 1}}}{{@{{}}>{{\raggedright}}p{{\linewidth}}@{{}}}}"
    for place, (heading, members) in enumerate(groupby(rows, lambda row: row["heading"])):
        if place:
            yield r"\addlinespace[3pt]"
        if heading:
            yield rf"{across}{{\emph{{{escape(heading)}}}}} \tabularnewline"
        for row in members:
            label = escape(row["label"]) + (r"$^\dagger$" if row["flawed"] else "")
            if row["verdict"] == NOT_MEASURABLE:
                cells = [rf"\multicolumn{{{len(columns)}}}{{c}}{{{NOT_MEASURABLE}}}"]
            else:
                cells = [_CELLS[name][1](row) if pd.notna(row[name]) else "" for name in columns]
            yield " & ".join([label, *cells]) + r" \\"
