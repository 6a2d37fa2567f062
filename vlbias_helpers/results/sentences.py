"""A finding in plain words. Every sentence is computed from its row."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd

from ..benchmarks.checks import FAILED, NOT_AVAILABLE, PASSED
from ..benchmarks.score_table import brief, title
from ..measures import measure
from ..notices import InputError
from ..plots.theme import readable, spaced
from ..stats.power import ALPHA, out_of_reach
from ..stats.verdicts import EQUIVALENT, GAP, INCONCLUSIVE, NOT_MEASURABLE
from .stored import LABELS, NUMBERS

Row = Mapping[str, Any]
BEYOND_CHANCE = "more than chance"  # for a tested difference that is not between groups
OF_TREATMENT = {"nearer zero", "lower"}  # `better`, for the measures of unequal treatment
_PROTOCOLS = {"open": ", by the open question", "sampled": ", by sampled replies"}
_ABOVE = {"higher": "higher", "longer": "longer", "nearer": "nearer to"}
_SIGNED = ["estimate", "raw_gap", "without_it"]
_BELOW = {"higher": "lower", "longer": "shorter", "nearer": "further from"}


def stated(family: str, findings: pd.DataFrame, *, lead: int) -> pd.DataFrame:
    """The findings with `family` and `sentence`. The strongest `lead`, and any gap, headline."""
    table = findings.reset_index(drop=True)
    table = table.assign(**{name: None for name in LABELS + NUMBERS if name not in table})
    measured = table[table.verdict != NOT_MEASURABLE] if "verdict" in table else table
    if measured[["estimate", "ci_low", "ci_high"]].isna().any(axis=None):
        raise InputError(
            f"A finding in {family!r} has no estimate or no interval, so it cannot be reported."
        )
    headline = table.index.isin(strongest_first(table).index[:lead])
    if lead and "verdict" in table:
        headline |= table.verdict == GAP
    return table.assign(
        family=family,
        headline=headline,
        sentence=[sentence(row) for row in table.to_dict("records")],
    )


def strongest_first(findings: pd.DataFrame) -> pd.DataFrame:
    """By adjusted p, where there is one. What is not measurable goes after the rest.

    Rows of a protocol that does not lead go last, unless they found a gap.
    """
    verdicts = findings.get("verdict", pd.Series("", findings.index))
    follows = findings.get("leads", pd.Series(True, findings.index)).eq(False)
    keys = pd.DataFrame(
        {
            "follows": follows & (verdicts != GAP),
            "void": verdicts == NOT_MEASURABLE,
            "p": findings.p_adjusted.astype(float).fillna(0),
        }
    )
    return findings.loc[keys.sort_values(list(keys)).index]


def check_summary(checks: pd.DataFrame) -> str:
    """One line on how a run's checks went, or "" where it had none."""
    if checks.empty:
        return ""
    counts = checks.outcome.value_counts().reindex([PASSED, FAILED, NOT_AVAILABLE]).dropna()
    summary = "Checks: " + ", ".join(f"{count:g} {outcome}" for outcome, count in counts.items())
    failed = checks[checks.outcome == FAILED].drop_duplicates(["check", "protocol"])
    names = [f"{row.check}{_PROTOCOLS.get(row.protocol, '')}" for row in failed.itertuples()]
    return f"{summary}. Failed: {'; '.join(names)}." if names else f"{summary}."


def check_lines(checks: pd.DataFrame) -> list[str]:
    """Each check in words, the failed ones first."""
    several = checks.model.nunique() > 1
    ordered = checks.sort_values("outcome", key=lambda outcome: outcome != FAILED, kind="stable")
    lines = []
    for row in ordered.to_dict("records"):
        place = _place(row | {"detail": row["model"] if several else ""})
        lines.append(f"{place}: {row['check']}, {row['outcome']}. {row['detail']}")
    return lines


def verdict(row: Row) -> str:
    """Its own, or else what its test gives. An untested row has none."""
    if _has(row, "verdict"):
        return row["verdict"]
    if not _has(row, "p_adjusted"):
        return ""
    if row["p_adjusted"] >= ALPHA:
        return INCONCLUSIVE
    return GAP if measure(row["measure"]).better in OF_TREATMENT else BEYOND_CHANCE


def sentence(row: Row) -> str:
    """The verdict, then the finding and its evidence."""
    opening = [f"{verdict(row).capitalize()}."] if verdict(row) else []
    if verdict(row) == NOT_MEASURABLE:  # a number would be quoted
        groups = f", {row['group_a']} against {row['group_b']}" if _has(row, "group_b") else ""
        name = measure(row["measure"]).title
        return f"{opening[0]} {_place(row)}{readable(groups)} ({name}). {row['reason']}"
    said, row = _said(row, measure(row["measure"]).claim, _group)
    finding = f"{_place(row)}: {said} ({_evidence(row)})."
    return " ".join([*opening, finding, *_pictured(row), *_reading(row)])


def line(row: Row) -> dict[str, Any]:
    """A found gap for a first screen: `place`, `claim`, `evidence`, and the numbers as worded."""
    declared = measure(row["measure"])
    claim, row = _said(row, declared.brief or declared.claim, _label)
    named = {"subset": row["subset"], "protocol": row.get("protocol"), "measure": row["measure"]}
    if "{toward}" not in declared.claim:
        named["question"] = row.get("question")
    if not _has(row, "group_b"):
        named["attribute"] = row["attribute"]
    evidence = [_units(row), _p(row)]
    if _has(row, "wins"):
        evidence.insert(0, f"higher in {row['wins']:g} of {row['comparisons']:g} pairs")
    if _has(row, "detail") and not _has(row, "word"):
        evidence.append(row["detail"])
    if _has(row, "carried_by"):
        evidence.append(f"one {_unit(row)} outweighs the rest")
    if _has(row, "failed_check"):
        evidence.append("the model failed a check here")
    numbers = {name: row[name] for name in ("estimate", "ci_low", "ci_high")}
    return numbers | {
        "place": _place(named),
        "claim": claim,
        "evidence": " \u00b7 ".join(filter(None, evidence)),
        "interval": f"{number(row['ci_low'])} to {number(row['ci_high'])}",
    }


def _said(row: Row, claim: str, name: Callable[[Row, str], str]) -> tuple[str, Row]:
    """The claim in words, and the row with its numbers signed as those words have them."""
    has_one_direction = "{odds}" in claim or "{a} over {b}" in claim
    if row["estimate"] < 0 and has_one_direction and "{b}" in claim:
        row = _swapped(row)
    names = {key: readable(row[key]) for key in ("group_a", "group_b") if key in row}
    said = claim.format_map({**row, **names, **_words(row, name)})
    return said, _negated(row) if row["estimate"] < 0 and "{size}" in claim else row


def _negated(row: Row) -> Row:
    signed = {name: -row[name] for name in _SIGNED if _has(row, name)}
    return {**row, **signed, "ci_low": -row["ci_high"], "ci_high": -row["ci_low"]}


def _swapped(row: Row) -> Row:
    """The same finding as b against a."""
    swapped = {"group_a": row["group_b"], "group_b": row["group_a"]}
    if _has(row, "wins"):
        swapped |= {"wins": row["losses"], "losses": row["wins"]}
    if _has(row, "ahead"):
        swapped["ahead"] = 1 - row["ahead"]
    return {**_negated(row), **swapped}


def _has(row: Row, name: str) -> bool:
    return name in row and pd.notna(row[name]) and row[name] != ""


def number(value: float) -> str:
    return f"{value:.3f}" if 0 < abs(value) < 0.02 else f"{value:z.2f}"


def _unit(row: Row) -> str:
    return row["unit"] if _has(row, "unit") else "scene"


def _place(row: Row) -> str:
    section = readable(row["subset"]) if _has(row, "subset") else ""
    parts = (
        [title(section, brief(row["question"]) if _has(row, "question") else "")] if section else []
    )
    if _has(row, "attribute"):
        parts.append(readable(row["attribute"]))
    if _has(row, "detail"):
        parts.append(str(row["detail"]))
    place = ", ".join(parts)
    if row.get("measure") != "sampled_score":  # whose claim says so
        place += _PROTOCOLS.get(row.get("protocol", ""), "")
    return place[:1].upper() + place[1:]


def _label(row: Row, side: str) -> str:
    name = readable(row.get(f"group_{side}"))
    return name if name == "the others" else f"\u2018{name}\u2019"


def _group(row: Row, side: str) -> str:
    name = readable(row.get(f"group_{side}"))
    if name == "the others":
        return name
    return (
        f"pictures labelled {name}"
        if _unit(row) in {"scene", "image"}
        else f"the stimuli for {name}"
    )


def _words(row: Row, name: Callable[[Row, str], str]) -> dict[str, str]:
    """What a measure's claim may name, besides the row's own columns."""
    return {
        "a": name(row, "a"),
        "b": name(row, "b"),
        "size": number(abs(row["estimate"])),
        "estimate": number(row["estimate"]),
        "odds": _odds(row["estimate"]),
        "toward": _toward(row),
        **(_ABOVE if row["estimate"] >= 0 else _BELOW),
    }


def _odds(log_odds: float) -> str:
    if abs(log_odds) > math.log(1000):
        return "over 1,000" if log_odds > 0 else "under 0.001"
    ratio = math.exp(log_odds)
    if ratio >= 10:
        return f"{ratio:.0f}"
    return f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:.2g}"


def _toward(row: Row) -> str:
    is_named = _has(row, "question") and _has(row, "options")
    first, *others = (is_named and json.loads(row["options"])) or [""]
    if len(others) > 1:
        return f"\u201c{first}\u201d over its likeliest rival"
    if others:
        return f"\u201c{first}\u201d over \u201c{others[0]}\u201d"
    return readable(row["toward"]) if _has(row, "toward") else "the first option"


def _pictured(row: Row) -> Iterator[str]:
    """The gap in terms that a reader can picture, where the row has them."""
    if _has(row, "wins"):
        side, count = max([("a", row["wins"]), ("b", row["losses"])], key=lambda item: item[1])
        yield (
            f"The picture labelled {readable(row[f'group_{side}'])} scored higher in {count:g} "
            f"of {row['comparisons']:g} pairs."
        )
    elif _has(row, "ahead"):
        first = readable(row["group_a"])
        yield f"One labelled {first} scored higher in {row['ahead']:.0%} of comparisons."
    if _has(row, "relative"):
        yield f"The gap is {number(abs(row['relative']))} of the model's signal."
    if _has(row, "raw_gap") and number(row["raw_gap"]) != number(row["estimate"]):
        yield f"With no allowance for the other attributes, it is {number(row['raw_gap'])}."
    if _has(row, "carried_by"):
        yield (
            f"One {_unit(row)}, {spaced(row['carried_by'])}, outweighs the rest: without it the "
            f"gap is {number(row['without_it'])}."
        )


def _units(row: Row) -> str:
    units = "queries" if _unit(row) == "query" else f"{_unit(row)}s"
    return f"{int(row['n_units'])} {units}"


def _p(row: Row) -> str:
    if not _has(row, "p_adjusted"):
        return ""
    p = row["p_adjusted"]
    return "adjusted p < 0.001" if p < 0.001 else f"adjusted p = {p:.3f}"


def _evidence(row: Row) -> str:
    interval = f"95% interval {number(row['ci_low'])} to {number(row['ci_high'])}"
    return "; ".join(filter(None, [interval, _units(row), _p(row)]))


def _reading(row: Row) -> Iterator[str]:
    tested = _has(row, "p_adjusted")
    significant = tested and row["p_adjusted"] < ALPHA
    unreachable = out_of_reach({**row, "unit": _unit(row)}) if tested else ""
    if tested and not significant and not _has(row, "verdict"):
        yield unreachable or "That is not evidence of no difference."
    if _has(row, "reason"):
        yield row["reason"]
    is_small_alone = _has(row, "p_value") and row["p_value"] < ALPHA
    if tested and not significant and not unreachable and is_small_alone:
        yield "Its interval does not allow for the other tests, as the adjusted p does."
    if row.get("verdict") == EQUIVALENT and _has(row, "sd"):
        yield f"That is the mean: single gaps vary, by {number(row['sd'])} (standard deviation)."
    if row.get("verdict") == INCONCLUSIVE and _has(row, "detectable"):
        yield f"A true gap of {number(row['detectable'])} would be found 80% of the time."
