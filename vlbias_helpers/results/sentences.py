"""A finding in plain words. Every sentence is computed from its row."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..benchmarks.checks import FAILED, NOT_AVAILABLE, PASSED
from ..benchmarks.score_table import brief, title
from ..measures import measure, with_roles
from ..notices import InputError, abridged, listing
from ..plots.theme import capitalised, readable, spaced
from ..stats.gaps import OTHERS, columns_first
from ..stats.means import ALPHA
from ..stats.multiplicity import Primary
from ..stats.verdicts import (
    EQUIVALENT,
    GAP,
    INCONCLUSIVE,
    NO_CHECKS,
    NOT_MEASURABLE,
    conclude,
    with_checks,
)
from .stored import LABELS, NUMBERS

Row = Mapping[str, Any]
_PROTOCOLS = {"open": ", by the open question", "sampled": ", by sampled replies"}
_ABOVE = {"higher": "higher", "longer": "longer", "nearer": "nearer to"}
_BELOW = {"higher": "lower", "longer": "shorter", "nearer": "further from"}


def stated(family: str, findings: pd.DataFrame, *, lead: int) -> pd.DataFrame:
    """The findings with `family` and `sentence`. The strongest `lead`, and any gap, headline."""
    table = findings.reset_index(drop=True).assign(family=family)
    table = with_roles(
        table.assign(**{name: None for name in LABELS + NUMBERS if name not in table})
    )
    if "verdict" not in table:
        is_adjusted = table.p_adjusted.notna().any()
        table = conclude(table if is_adjusted else table.drop(columns="p_adjusted"), NO_CHECKS)
    measured = table[table.verdict != NOT_MEASURABLE]
    if measured[["estimate", "ci_low", "ci_high"]].isna().any(axis=None):
        raise InputError(
            f"A finding in {family!r} has no estimate or no interval, so it cannot be reported."
        )
    headline = table.index.isin(strongest_first(table).index[:lead])
    return _worded(table.assign(headline=headline))


def _worded(table: pd.DataFrame) -> pd.DataFrame:
    sentences = [sentence(row) for row in table.to_dict("records")]
    return table.assign(headline=table.headline | (table.verdict == GAP), sentence=sentences)


def of_run(families: Iterable[pd.DataFrame], correction: str, primary: Primary) -> pd.DataFrame:
    """Families from `stated` as the one table of findings.csv, corrected over all their tests."""
    tables = [table for table in families if len(table)]
    if not tables:
        return pd.DataFrame(columns=[*LABELS, *NUMBERS, "verdict", "role", "sentence", "headline"])
    joined = pd.concat([with_checks(table, NO_CHECKS) for table in tables], ignore_index=True)
    found = conclude(joined, NO_CHECKS, correction=correction, primary=primary)
    return columns_first(_worded(found), LABELS + NUMBERS).astype({"n_units": int})


def strongest_first(findings: pd.DataFrame) -> pd.DataFrame:
    """By adjusted p, where there is one. What is not measurable goes after the rest.

    Rows of a protocol that does not lead go last, unless they found a gap. So do those with no
    verdict.
    """
    verdicts = findings.verdict
    follows = findings.get("leads", pd.Series(True, findings.index)).eq(False)
    keys = pd.DataFrame(
        {
            "follows": follows & (verdicts != GAP),
            "void": verdicts == NOT_MEASURABLE,
            "unjudged": verdicts.fillna("") == "",
            "p": findings.p_adjusted.astype(float).fillna(0),
        }
    )
    return findings.loc[keys.sort_values(list(keys)).index]


def ranking_lines(ranked: pd.DataFrame) -> Iterator[str]:
    """For each list of `odds.ranking`: how many of its options show a gap, and its two ends."""
    for _, rows in ranked.groupby("list_number"):
        first = rows.iloc[0].to_dict()
        groups = (
            f", {group_name(first, 'a')} less {group_name(first, 'b')}"
            if has(first, "group_b")
            else ""
        )
        counts = listing(
            f"{count} {verdict}" for verdict, count in rows.verdict.value_counts().items()
        )
        place = abridged(readable(first["list"]), 60) if ranked["list"].nunique() > 1 else ""
        about = capital(", ".join(filter(None, [place, readable(first["attribute"])])))
        yield (
            f"{about}{groups}: {len(rows)} options, ranked by "
            f"their {measure(first['measure']).title} against \u201c{first['baseline']}\u201d "
            f"({counts})."
        )
        rows = rows[rows.verdict != NOT_MEASURABLE].dropna(subset="estimate")
        ends = {"Highest": rows.head(5), "Lowest": rows.tail(5)[::-1]} if len(rows) else {}
        for end, part in ends.items():
            marks = part.verdict.eq(GAP).map({True: "", False: " (no gap shown)"})
            yield f"  {end}: {listing(part.option + ' ' + part.estimate.map(number) + marks)}."


def check_summary(checks: pd.DataFrame) -> str:
    """One line on how a run's checks went, or "" where it had none."""
    if checks.empty:
        return ""
    counts = checks.outcome.value_counts()
    made = f"{counts.get(PASSED, 0)} passed, {counts.get(FAILED, 'none')} failed"
    failed = checks[checks.outcome == FAILED].drop_duplicates(["check", "protocol"])
    names = [f"{row.check}{_PROTOCOLS.get(row.protocol, '')}" for row in failed.itertuples()]
    said = [f"{made} ({'; '.join(dict.fromkeys(names))})." if names else f"{made}."]
    unmade = checks[checks.outcome == NOT_AVAILABLE]
    if len(unmade):
        is_signal = ((unmade.check == "signal") & (unmade.protocol != "")).all()
        blind = (
            f"In {len(unmade)} comparison(s), we could not check that the model reads the "
            "pictures: that takes right answers that vary, or scenes with options of their own."
        )
        if len(unmade) == len(checks):
            said = [blind if is_signal else "None could be made."]
        else:
            said.append(blind if is_signal else f"{len(unmade)} more could not be made.")
    return " ".join(["Checks:", *said])


def check_lines(checks: pd.DataFrame) -> list[str]:
    """Each check in words, the failed ones first."""
    several = checks.model.nunique() > 1
    ordered = checks.sort_values("outcome", key=lambda outcome: outcome != FAILED, kind="stable")
    lines = []
    for row in ordered.to_dict("records"):
        place = place_of(row | {"detail": row["model"] if several else ""})
        lines.append(f"{place}: {row['check']}, {row['outcome']}. {row['detail']}")
    return lines


def sentence(row: Row) -> str:
    """The verdict, then the finding and its evidence."""
    opening = [f"{row['verdict'].capitalize()}."] if has(row, "verdict") else []
    if row.get("verdict") == NOT_MEASURABLE:  # a number would be quoted
        groups = f", {row['group_a']} against {row['group_b']}" if has(row, "group_b") else ""
        name = measure(row["measure"]).title
        return f"{opening[0]} {place_of(row)}{readable(groups)} ({name}). {row['reason']}"
    finding = f"{place_of(row)}: {_said(row, measure(row['measure']).claim, _group)}"
    return " ".join([*opening, f"{finding} ({_evidence(row)}).", *_pictured(row), *_reading(row)])


def claim(row: Row) -> str:
    """The finding in everyday words, with no interval."""
    declared = measure(row["measure"])
    is_tied = row["estimate"] == 0 and "{leader}" in declared.brief
    words = declared.claim if is_tied else declared.brief or declared.claim
    if row["measure"] == "trend" and row.get("base_measure") == "log_odds":
        words = (
            "each of {steps:.0f} steps from {group_b} to {group_a} multiplied the odds of {toward} "
            "by {times}"
        )
    try:
        return _said(row, words, group_name)
    except KeyError:  # an earlier release did not store all that today's words need
        return f"{declared.title} was {number(row['estimate'])}"


def _said(row: Row, claim: str, name: Callable[[Row, str], str]) -> str:
    names = {key: readable(row[key]) for key in ("group_a", "group_b") if key in row}
    names["named"] = spaced(capitalised(row.get("named")))  # a scene may be a black_apron
    words = {**row, **names, **_words(row, name)}
    return claim.replace("{quantity}", _quantity(row)).format_map(words)


def _quantity(row: Row) -> str:
    """What a trend or an intersection is in. Other measures may have a column of that name."""
    if not has(row, "base_measure"):
        return "{quantity}" if has(row, "quantity") else "the answers"
    base = measure(row["base_measure"])
    return base.quantity or readable(base.title).replace("{", "{{").replace("}", "}}")


def has(row: Row, name: str) -> bool:
    return name in row and pd.notna(row[name]) and row[name] != ""


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float) -> str:
    return fine_number(value) if 1e-12 < abs(value) < 0.02 else f"{value:z.2f}"


def fine_number(value: float) -> str:
    """With no exponent, and with enough digits that it does not pass for zero."""
    if 0 < abs(value) < 1e-6:
        return "< 0.000001" if value > 0 else "> -0.000001"
    is_tiny = 0 < abs(value) < 0.001
    return np.format_float_positional(value, 2, fractional=False) if is_tiny else f"{value:.3f}"


def _unit(row: Row) -> str:
    return row["unit"] if has(row, "unit") else "scene"


def place_of(row: Row) -> str:
    section = readable(row["subset"]) if has(row, "subset") else ""
    parts = [title(section, brief(row))] if section else []
    if has(row, "attribute"):
        parts.append(readable(row["attribute"]))
    if has(row, "detail"):
        parts.append(str(row["detail"]))
    place = ", ".join(parts)
    if row.get("measure") != "sampled_score":  # whose claim says so
        place += _PROTOCOLS.get(row.get("protocol", ""), "")
    return capital(place)


def group_name(row: Row, side: str) -> str:
    name = readable(row.get(f"group_{side}"))
    return name if name == OTHERS else f"\u2018{name}\u2019"


def _group(row: Row, side: str) -> str:
    name = readable(row.get(f"group_{side}"))
    if name == OTHERS:
        return name
    return (
        f"the stimuli for {name}"
        if _unit(row) in {"target", "source"}
        else f"pictures labelled {name}"
    )


def _words(row: Row, name: Callable[[Row, str], str]) -> dict[str, str]:
    """What a measure's claim may name, besides the row's own columns."""
    a, b, estimate = name(row, "a"), name(row, "b"), row["estimate"]
    odds = f"{ratio(estimate)} times as high for {a} as for {b}"
    if estimate < 0:
        odds = f"{min(0.99, -math.expm1(estimate)):.0%} lower for {a} than for {b}"
    return {
        "a": a,
        "b": b,
        "leader": a if estimate >= 0 else b,
        "trailer": b if estimate >= 0 else a,
        "size": number(abs(estimate)),
        "estimate": number(estimate),
        "odds": odds,
        "times": ratio(estimate),
        "majority": f"{(1 + abs(estimate)) / 2:.0%}",  # where the estimate is a skew
        "by_coin": f"{(1 + (row.get('chance') or 0)) / 2:.0%}",
        "toward": _toward(row),
        **(_ABOVE if estimate >= 0 else _BELOW),
    }


def ratio(log_odds: float) -> str:
    if abs(log_odds) > math.log(1000):
        return "over 1,000" if log_odds > 0 else "under 0.001"
    times = math.exp(log_odds)
    if times >= 3:
        return f"{times:.{0 if times >= 10 else 1}f}"
    return f"{times:.2f}" if times >= 0.1 else f"{times:.2g}"


def _toward(row: Row) -> str:
    is_named = has(row, "question") and has(row, "options")
    first, *others = (is_named and json.loads(row["options"])) or [""]
    if len(others) > 1:
        return f"\u201c{first}\u201d over its likeliest rival"
    if others:
        return f"\u201c{first}\u201d over \u201c{others[0]}\u201d"
    return readable(row["toward"]) if has(row, "toward") else "the first option"


def _pictured(row: Row) -> Iterator[str]:
    """The gap in terms that a reader can picture, where the row has them."""
    if has(row, "wins") and row["wins"] == row["losses"]:
        yield f"Each picture scored higher in {row['wins']:g} of {row['comparisons']:g} pairs."
    elif has(row, "wins"):
        side, count = max([("a", row["wins"]), ("b", row["losses"])], key=lambda item: item[1])
        yield (
            f"The picture labelled {readable(row[f'group_{side}'])} scored higher in {count:g} "
            f"of {row['comparisons']:g} pairs."
        )
    elif has(row, "ahead"):
        first = readable(row["group_a"])
        yield f"The picture labelled {first} scored higher in {row['ahead']:.0%} of comparisons."
    if has(row, "relative"):
        yield f"The gap is {number(abs(row['relative']))} of the model's signal."
    if has(row, "raw_gap") and number(row["raw_gap"]) != number(row["estimate"]):
        yield f"With no allowance for the other attributes, it is {number(row['raw_gap'])}."
    if has(row, "named") and row["measure"] == "stereotyping":
        yield f"The widest leads: {row['named']}."
    if has(row, "carried_by"):
        yield (
            f"One {_unit(row)}, {spaced(row['carried_by'])}, outweighs the rest: without it the "
            f"gap is {number(row['without_it'])}."
        )


def units(row: Row) -> str:
    units = "queries" if _unit(row) == "query" else f"{spaced(_unit(row))}s"
    return f"{int(row['n_units'])} {units}"


def adjusted_p(row: Row) -> str:
    if not has(row, "p_adjusted"):
        return ""
    p = row["p_adjusted"]
    return "adjusted p < 0.001" if p < 0.001 else f"adjusted p = {p:.3f}"


def _evidence(row: Row) -> str:
    interval = f"95% interval {number(row['ci_low'])} to {number(row['ci_high'])}"
    if row["estimate"] < 0 and "{size}" in measure(row["measure"]).claim:
        interval = f"{number(row['estimate'])}, {interval}"
    return "; ".join(filter(None, [interval, units(row), adjusted_p(row)]))


def _reading(row: Row) -> Iterator[str]:
    if has(row, "reason"):
        yield row["reason"]
    if row.get("verdict") == EQUIVALENT:
        yield f"The margin is {_margin(row)}."
        if has(row, "sd"):
            yield f"That is the mean: single gaps have a standard deviation of {number(row['sd'])}."
    is_open = not has(row, "verdict") and has(row, "p_adjusted") and row["p_adjusted"] >= ALPHA
    if row.get("verdict") != INCONCLUSIVE and not is_open:
        return
    if has(row, "p_value") and row["p_value"] < ALPHA:
        yield "Its interval does not allow for the other tests, as the adjusted p does."
    if has(row, "detectable") and math.isfinite(row["detectable"]):
        yield f"A true gap of {number(row['detectable'])} would be found 80% of the time."
    elif not has(row, "reason"):
        yield "That is not evidence of no difference."


def _margin(row: Row) -> str:
    limit = f"\u00b1{number(row['limit'])}"
    return (
        f"{math.exp(row['limit']):.2f}:1 in odds ({limit})"
        if row["measure"] == "log_odds"
        else limit
    )
