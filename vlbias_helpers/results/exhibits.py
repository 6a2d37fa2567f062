"""Findings as a paper shows them: one measure at a time, with names for its rows and a caption."""

from dataclasses import dataclass
from functools import cache
from textwrap import shorten
from typing import Any

import pandas as pd
import yaml

from ..benchmarks.leading import brief, title
from ..files import shipped
from ..measures import measure
from ..notices import listing
from ..plots.words import readable
from ..stats.verdicts import EQUIVALENT, INCONCLUSIVE, NOT_MEASURABLE
from .sentences import verdict

ASKED = {"open": "open question", "probability": "forced choice", "sampled": "sampled replies"}
_LONGEST = 200  # characters of a row's name


@cache
def described() -> dict[str, Any]:
    """data/paper.yml, with its measures by name."""
    found = yaml.safe_load((shipped("data") / "paper.yml").read_text("utf-8"))
    by_name = {name: entry for entry in found["measures"] for name in entry["names"]}
    return found | {"measures": by_name}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def span(values: pd.Series, form: str = ",.0f") -> str:
    """One value, or the range of several."""
    return " to ".join(dict.fromkeys(format(end, form) for end in (values.min(), values.max())))


def plural(unit: str) -> str:
    return "queries" if unit == "query" else f"{unit or 'scene'}s"


def texts(rows: pd.DataFrame, name: str) -> pd.Series:
    """A column of text that some findings lack."""
    return rows[name].fillna("").astype(str) if name in rows else pd.Series("", rows.index)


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
            heading=[_short(_heading(row)) for row in records],
            label=[_short(_label(row, with_model=several)) for row in records],
            verdict=[verdict(row) for row in records],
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
            notes.append(f"Each p is adjusted within its family{size}.")
        if (self.rows.verdict == EQUIVALENT).any() and self._has("margin"):
            notes.append(f"Equivalent: within a margin of {span(self.rows.margin, '.2g')}.")
        return " ".join([self._opening, *notes, *self._closing])

    def _has(self, name: str) -> bool:
        return name in self.rows and self.rows[name].notna().any()


def _text(row: dict[str, Any], name: str) -> str:
    return str(row[name]) if pd.notna(row.get(name)) else ""


def _short(name: str) -> str:
    shortened = shorten(name, _LONGEST, placeholder="\u2026")
    return shortened if len(shortened) > _LONGEST / 2 else name[:_LONGEST]


def _heading(row: dict[str, Any]) -> str:
    question = brief(_text(row, "question"))
    place = title(readable(_text(row, "subset")), question).strip(", ")
    notes = [ASKED.get(_text(row, "protocol"), "")]
    if (
        _text(row, "toward")
        and " / " not in question
        and "{toward}" in measure(row["measure"]).claim
    ):
        notes.append(f"toward {row['toward']}")
    said = "; ".join(filter(None, notes))
    return capital(f"{place} ({said})" if place and said else place or said)


def _label(row: dict[str, Any], *, with_model: bool) -> str:
    groups = " vs. ".join(filter(None, (readable(_text(row, f"group_{side}")) for side in "ab")))
    attribute = readable(_text(row, "attribute")).replace(" x ", " \u00d7 ")
    compared = capital(": ".join(filter(None, [attribute, groups])))
    detail = _text(row, "detail")
    model = _text(row, "model") if with_model and _text(row, "model") not in detail else ""
    return "; ".join(filter(None, [compared, _text(row, "quantity"), detail, model]))
