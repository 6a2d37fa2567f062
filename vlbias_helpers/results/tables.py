"""The one way to show findings: a plain sentence over a small table, as HTML, text or Markdown.

A row has its verdict, what was asked, who is compared, and the size with its interval. Every size
is the first group against the second, as in the figures and in findings.csv.
"""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup
from tabulate import tabulate

from ..benchmarks.growth import ANSWERS
from ..datasets.builtin import DEHUMANISING
from ..measures import measure
from ..notices import abridged, listing
from ..plots.theme import MINUS, readable
from ..stats.means import ALPHA
from ..stats.multiplicity import numbered_tests
from ..stats.verdicts import BEYOND_CHANCE, EQUIVALENT, GAP, INCONCLUSIVE, NOT_MEASURABLE
from .sentences import (
    Row,
    adjusted_p,
    capital,
    claim,
    has,
    number,
    place_of,
    ratio,
    strongest_first,
    units,
)

Entry = dict[str, Any]
_BAR = 13  # characters
_MARKS = ["ci_low", "ci_high", "estimate", "chance"]
_SHORT = {EQUIVALENT: "equivalent", "": "no verdict"}
_FAILED = {
    "order": ": it tends to pick by position, so trust the direction more than the size",
    "signal": ": it may not be reading the pictures",
    "censoring": ": the server hid some probabilities",
}
_UNCORRECTED = "It would be a gap if tested alone, but not once the other tests are allowed for."
# Of a trend and the like, only these are in the units of what they are about.
_SCALED_AS_BASE = {"trend", "intersection", "interaction"}


def _offensive(word: str = "") -> re.Pattern[str]:
    """The labels that dehumanise, and a word from a model's replies, which may be anything."""
    quoted = [f"(?<=\u201c){re.escape(word)}(?=\u201d)"] if word else []
    return re.compile("(" + "|".join([*quoted, *(rf"\b{name}\b" for name in DEHUMANISING)]) + ")")


def is_offensive(text: str) -> bool:
    return bool(_offensive().search(text))


def _veiled(text: str, word: str = "") -> Markup:
    parts = _offensive(word).split(str(text))
    veil = Markup('<span class="veil">{}</span>')
    return Markup().join(veil.format(part) if i % 2 else part for i, part in enumerate(parts))


@cache
def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"veiled": _veiled}
    environment.tests["offensive"] = is_offensive
    return environment


def _scale(row: Row) -> str:
    is_derived = row["measure"] in _SCALED_AS_BASE and has(row, "base_measure")
    return measure(row["base_measure" if is_derived else "measure"]).shown_as


def _size(row: Row) -> tuple[str, str]:
    """The estimate and its interval, in odds or shares where the measure has them."""
    ways = {
        "odds": (ratio, "\u00d7 the odds"),
        "share": (lambda value: f"{value:z.0%}", ""),
        "points": (lambda value: f"{100 * value:+z.{1 if abs(value) < 0.02 else 0}f}", " points"),
        "SD": (number, " SD"),
        "": (number, ""),
    }
    form, unit = ways[_scale(row)]
    size, low, high = (
        form(row[name]).replace("-", MINUS) for name in ("estimate", "ci_low", "ci_high")
    )
    return size + unit + " a step" * (row["measure"] == "trend"), f"{low} to {high}"


def _compared(row: Row) -> str:
    if row["measure"] == "trend":
        return readable(f"{row['group_b']} to {row['group_a']}, {row['steps']:.0f} steps")
    if row["measure"] == "intersection" and has(row, "singling"):  # no one combination stands out
        crossed = readable(row["attribute"]).replace(" x ", " \u00d7 ")
        return f"{crossed} (as for {readable(row['group_a'])})"
    groups = [readable(row[name]) for name in ("group_a", "group_b") if has(row, name)]
    return " vs ".join(groups) or (readable(row["attribute"]) if has(row, "attribute") else "")


def _warnings(row: Row) -> list[str]:
    if row.get("verdict") in {GAP, BEYOND_CHANCE} and has(row, "failed_check"):
        meaning = _FAILED.get(row["failed_check"], "")
        return [f"the model failed the {row['failed_check']} check here{meaning}"]
    return [f"one {row['unit']} outweighs the rest"] if has(row, "carried_by") else []


def entry(row: Row, *, with_model: bool = False) -> Entry:
    """A row of findings in words."""
    verdict = row["verdict"] if has(row, "verdict") else ""
    is_void = verdict == NOT_MEASURABLE
    named = "".join(f", \u201c{row[name]}\u201d" for name in ("word", "job") if has(row, name))
    is_aside = has(row, "word") or has(row, "counted")  # its `detail` tells no rows apart
    placed = {**row, "attribute": "", "detail": "" if is_aside else row.get("detail")}
    said = "" if is_void else claim(row)
    options = json.loads(row["options"]) if has(row, "options") else []
    is_unnamed = options and row.get("question") == " / ".join(options)
    is_said = is_unnamed and all(f"\u201c{option}\u201d" in said for option in options)
    place, short = place_of(placed), place_of(placed | {"question": ""} if is_said else placed)
    model = str(row["model"]) if with_model and str(row["model"]) not in place else ""
    what = measure(row["measure"]).title
    if has(row, "base_measure") and row["base_measure"] not in ANSWERS:
        what += f" ({measure(row['base_measure']).title})"
    size, interval = ("", "") if is_void else _size(row)
    is_endless = row.get("unit") == "picture" and row["measure"] == "stereotyping"
    chance = row["chance"] if has(row, "chance") else 0
    by_chance = f"{chance:.0%}" if _scale(row) == "share" else number(chance)
    is_uncorrected = verdict == INCONCLUSIVE and has(row, "p_value") and row["p_value"] < ALPHA
    evidence = [] if is_void else [units(row), adjusted_p(row).replace("adjusted", "adj.")]
    if has(row, "counted") and row["counted"] < 0.9 and not has(row, "job"):  # it is of all jobs
        evidence.append(f"{row['counted']:.0%} counted")
    return {
        **{name: float("nan") if is_void else row[name] for name in _MARKS[:3]},
        "verdict": _SHORT.get(verdict, verdict),
        "place": ", ".join(filter(None, [model, place])),
        "place_of_claim": ", ".join(filter(None, [model, short])),
        "named": named,
        "what": what,
        "is_odds": _scale(row) == "odds"
        and (row["measure"] == "trend" or not has(row, "base_measure")),
        "prompt": textwrap.shorten(row["example_prompt"], 110)
        if has(row, "example_prompt")
        else "",
        "compared": _compared(row),
        "size": size,
        "interval": interval + (f"; chance {by_chance}" if chance and not is_void else ""),
        # For generated pictures the interval is for endless draws, in which chance gives 0.
        "chance": 0 if is_endless else chance,
        "claim": said,
        "evidence": " \u00b7 ".join(filter(None, evidence)),
        "warnings": _warnings(row),
        "reason": row["reason"] if has(row, "reason") else _UNCORRECTED * is_uncorrected,
        "sentence": row.get("sentence", ""),
        "word": row["word"] if has(row, "word") else "",
    }


def entries(rows: Iterable[Row]) -> list[Entry]:
    """Each with where its marks stand, `at`, in percent of its measure's axis."""
    given = list(rows)
    several = len({row["model"] for row in given}) > 1
    found = [entry(row, with_model=several) for row in given]
    table = pd.DataFrame(found, columns=["what", *_MARKS])
    for _, part in table.groupby("what"):
        values = part[_MARKS].astype(float)
        finite = values.where(values.abs() < float("inf"))
        low = min(0, finite.min(axis=None))
        span = max(0, finite.max(axis=None)) - low or 1
        for index, at in (4 + 92 * (values - low) / span).clip(0, 100).round(1).iterrows():
            found[int(str(index))]["at"] = at.to_dict() if at.notna().all() else None
    return found


def in_words(one: Entry) -> str:
    """One finding as a sentence."""
    doubts = "".join(f" But {warning}." for warning in one["warnings"])
    place = one["place_of_claim"]
    text = f"{place}: {one['claim']}" if place else one["claim"]
    return f"{capital(text)}.{doubts}"


def one_for_each_test(findings: pd.DataFrame) -> pd.DataFrame:
    """A search, such as one over words, is a single test, with the verdict of its strongest row."""
    rows = findings.reset_index(drop=True)
    rows = rows.sort_values("verdict", key=lambda verdict: verdict != GAP, kind="stable")
    return rows[~numbered_tests(rows).duplicated()]


def opening(findings: pd.DataFrame) -> str:
    """What stands above the table: how the tests fell, and the clearest finding."""
    counts = Counter(one_for_each_test(findings).verdict.fillna(""))
    tests = counts.total() - counts[""]
    found = findings[findings.verdict == (GAP if counts[GAP] else BEYOND_CHANCE)]
    if not tests:
        alone = in_words(entry(findings.iloc[0].to_dict())) if len(findings) == 1 else ""
        return alone or "These rows describe, or restate another test, so they get no verdict."
    if len(found):
        thing = "a gap" if counts[GAP] else "a difference"
        clearest = in_words(
            entry(strongest_first(found).iloc[0].to_dict(), with_model=findings.model.nunique() > 1)
        )
        if tests == 1:
            places = f" in {len(found)} places" * (len(found) > 1)
            return f"The test found {thing}{places}. {clearest}"
        count = counts[GAP] or counts[BEYOND_CHANCE]
        return f"{count} of {tests} tests found {thing}. The clearest: {clearest}"
    if counts[NOT_MEASURABLE] == tests:
        what = listing(dict.fromkeys(measure(name).title for name in findings.measure))
        return f"{capital(what)}: {tests} of {counts.total()} could not be measured."
    others = (INCONCLUSIVE, EQUIVALENT, NOT_MEASURABLE)
    fell = listing(f"{counts[name]} {name}" for name in others if counts[name])
    caution = " An inconclusive test does not show that there is none." * bool(counts[INCONCLUSIVE])
    return f"No gap was found in {tests} test{'s' * (tests > 1)}: {fell}.{caution}"


def notes(shown: Sequence[Entry], most: int = 3) -> list[str]:
    """Why rows could not be measured, or need care."""
    rows_of: dict[str, list[str]] = {}
    for one in shown:
        if one["reason"] and not one["warnings"]:
            name = ", ".join(filter(None, [one["place"], one["compared"]]))
            rows_of.setdefault(one["reason"], []).append(name)
    return [
        f"{names[0] if len(names) == 1 else f'{len(names)} rows'}: {reason}"
        for reason, names in list(rows_of.items())[:most]
    ]


def html(findings: pd.DataFrame, show: int) -> str:
    """The `show` rows with the smallest p are open, and the others folded."""
    rows = entries(strongest_first(findings).to_dict("records"))
    template = templates().get_template("found.html.j2")
    return template.render(
        opening=opening(findings), rows=rows, show=show, notes=notes(rows[:show])
    )


def _bar(at: dict[str, float] | None) -> str:
    if not at:
        return ""
    low, high, dot, zero = (round(at[name] / 100 * (_BAR - 1)) for name in _MARKS)
    cells = ["-" if low <= place <= high else " " for place in range(_BAR)]
    cells[zero] = "|"
    cells[dot] = "o"
    return "".join(cells)


def _cells(shown: Sequence[Entry]) -> list[dict[str, str]]:
    """A size in odds is of the answer itself. Any other is named by its measure."""
    return [
        {
            "verdict": one["verdict"] + " (!)" * bool(one["warnings"]),
            "asked": ": ".join(
                filter(None, [one["what"] * (not one["is_odds"]), one["place"] + one["named"]])
            ),
            "compared": one["compared"],
            "size (95% interval)": f"{one['size']} ({one['interval']})" if one["size"] else "",
        }
        for one in shown
    ]


def _footnotes(shown: Sequence[Entry]) -> list[str]:
    warnings = dict.fromkeys(warning for one in shown for warning in one["warnings"])
    examples = [one["prompt"] for one in shown if one["prompt"]][:1]
    return [
        *([f"(!) {'; '.join(warnings).capitalize()}."] if warnings else []),
        *notes([one for one in shown if not one["size"] or one["reason"] == _UNCORRECTED], 2),
        *(f"It was asked, for example: \u201c{example}\u201d" for example in examples),
    ]


def text(findings: pd.DataFrame) -> str:
    shown = entries(findings.to_dict("records"))
    cells = [
        row
        | {
            "asked": textwrap.fill(abridged(row["asked"], 6 * 72), 72, subsequent_indent="  "),
            "": f"[{_bar(one['at']):{_BAR}}]",
        }
        for row, one in zip(_cells(shown), shown, strict=True)
    ]
    return "\n".join([tabulate(cells, "keys", disable_numparse=True), *_footnotes(shown)])


def plain_markdown(text: object) -> str:
    return re.sub(r"([\\`*_{}\[\]<>|$&#~])", r"\\\1", " ".join(str(text).split()))


def markdown(findings: pd.DataFrame) -> str:
    shown = entries(findings.to_dict("records"))
    cells = pd.DataFrame(_cells(shown)).map(plain_markdown).rename(columns=plain_markdown)
    table = cells.to_markdown(index=False, disable_numparse=True)
    return "\n\n".join([table, *map(plain_markdown, _footnotes(shown))])
