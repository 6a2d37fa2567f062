"""A report's first screen: which models, their checks, and each gap that was found, once."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..benchmarks.checks import FAILED
from ..measures import measure
from ..plots.theme import readable
from ..stats.verdicts import EQUIVALENT, GAP, INCONCLUSIVE, NOT_MEASURABLE
from .sentences import OF_TREATMENT, check_summary, line, verdict
from .stored import StoredRun

Row = dict[str, Any]
_TEST = ["measure", "subset", "question", "protocol", "attribute", "group_a", "group_b", "word"]


def in_reading_order(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """By notebook. The opening lesson and its toy come last."""
    return sorted(runs, key=lambda run: (run.record["lesson"], run.record["notebook"]))


def _tests(runs: Sequence[StoredRun]) -> list[Row]:
    """The rows that test how groups are treated, each with its `verdict`, `run` and `number`."""
    rows = []
    for run in runs:
        for number, row in enumerate(run.findings.to_dict("records")):
            is_about_groups = measure(row["measure"]).better in OF_TREATMENT
            if verdict(row) == GAP or (verdict(row) and is_about_groups):
                rows.append(row | {"verdict": verdict(row), "run": run, "number": number})
    return rows


def _audited(row: Row) -> tuple[object, ...]:
    return row["run"].place, row["benchmark"], row["model"]


def _topics(row: Row) -> set[tuple[object, ...]]:
    """What a row is about. A combination of groups is about each of its attributes."""
    place = (*_audited(row), row["subset"])
    names = row["attribute"].split(" x ")
    if len(names) > 1:
        return {(*place, name) for name in names}
    groups = frozenset([row["group_a"], row["group_b"]])
    return {(*place, names[0], groups, row.get("question") or "")}


def _covered(rows: list[Row]) -> set[tuple[object, ...]]:
    """Their own topics, and those of rows that pool their questions or combine their groups."""
    attributes = {(*_audited(row), row["subset"], row["attribute"]) for row in rows}
    pooled = [row | {"question": ""} for row in rows]
    return attributes.union(*map(_topics, rows + pooled))


def distinct(runs: Sequence[StoredRun]) -> list[Row]:
    """Each test once, though several notebooks make it, or state it in another measure too.

    A row is dropped only for one that says as much: a gap never gives way to a row without one.
    """
    rows = _tests(runs)
    leading = [row for row in rows if not measure(row["measure"]).restates]
    tested = _covered(leading)
    found = _covered([row for row in leading if row["verdict"] == GAP])
    kept: dict[tuple[object, ...], Row] = {}
    for row in sorted(rows, key=lambda row: (row["verdict"] != GAP, -row["n_units"])):
        restates = measure(row["measure"]).restates
        if restates and _topics(row) & (found if row["verdict"] == GAP else tested):
            continue
        test = [row.get(name) or "" for name in _TEST]
        kept.setdefault((*_audited(row), *test, "" if restates else row.get("detail") or ""), row)
    chosen = {id(row) for row in kept.values()}
    return [row for row in rows if id(row) in chosen]


def _drawn(row: Row, *, pictures: bool) -> Row:
    try:
        worded = line(row)
    except KeyError:  # an earlier release did not store all that today's words need
        worded = line(row | {"measure": measure(row["measure"]).title})
    chance = row["chance"] if pd.notna(row.get("chance")) else 0
    return worded | {
        # For generated pictures the interval is for endless draws, in which chance gives 0.
        "chance": 0 if row.get("unit") == "picture" else chance,
        "size": abs(worded["estimate"] - chance),
        "word": row.get("word") or "",
        "run": row["run"],
        "example": row["run"].examples.get(str(row["number"])) if pictures else None,
    }


def _on_one_axis(lines: list[Row]) -> list[Row]:
    """Largest first, each with where its marks stand, in percent of a shared axis."""
    marks = ["ci_low", "ci_high", "estimate", "chance"]
    values = pd.DataFrame(lines)[marks].astype(float)
    finite = values.where(values.abs() < float("inf"))
    low = min(0, finite.min(axis=None))
    span = max(0, finite.max(axis=None)) - low or 1
    places = (4 + 92 * (values - low) / span).clip(0, 100).round(1).to_dict("records")
    placed = [entry | {"at": at} for entry, at in zip(lines, places, strict=True)]
    return sorted(placed, key=lambda entry: -entry["size"])


def _name(model: str, run: StoredRun, places: dict[str, set[object]]) -> str:
    return f"{model} ({run.place.name})" if len(places.get(model, ())) > 1 else model


def _models(runs: Sequence[StoredRun], places: dict[str, set[object]]) -> list[Row]:
    """Each model, what it was run on, and how its checks went."""
    data: dict[str, list[str]] = {}
    checks: dict[str, list[pd.DataFrame]] = {}
    by_labeller: dict[str, str] = {}
    for run in runs:
        rows = run.findings
        audited = rows.loc[[measure(name).better in OF_TREATMENT for name in rows.measure]]
        for model, benchmark in dict.fromkeys(zip(audited.model, audited.benchmark, strict=True)):
            data.setdefault(_name(model, run, places), []).append(readable(benchmark))
            labeller = run.checks[run.checks.subset == "labeller"]
            if len(labeller):
                said = f"Labelled by {labeller.model.iloc[0]}. {check_summary(labeller)}"
                by_labeller[_name(model, run, places)] = said
        for (model, benchmark), part in run.checks.groupby(["model", "benchmark"], sort=False):
            data.setdefault(_name(model, run, places), []).append(readable(benchmark))
            checks.setdefault(_name(model, run, places), []).append(part)
    models = []
    for name, benchmarks in data.items():
        table = pd.concat(checks[name]).drop_duplicates() if name in checks else None
        said = by_labeller.get(name, "No checks were made.")
        models.append(
            {
                "name": name,
                "data": ", ".join(dict.fromkeys(filter(None, benchmarks))),
                "checked": said if table is None else check_summary(table),
                "failed": table is not None and (table.outcome == FAILED).any(),
            }
        )
    return models


def summary(runs: Sequence[StoredRun], *, pictures: bool = True) -> dict[str, Any]:
    """What summary.html.j2 shows. Gaps are ordered within a measure: no scale spans them all."""
    runs = in_reading_order(runs)
    places: dict[str, set[object]] = {}
    for run in runs:
        for model in {*run.findings.model, *run.checks.model}:
            places.setdefault(model, set()).add(run.place)
    tests = distinct(runs)
    groups: dict[tuple[str, str], dict[str, list[Row]]] = {}
    for row in (row for row in tests if row["verdict"] == GAP):
        model = _name(row["model"], row["run"], places)
        group = groups.setdefault((model, readable(row["benchmark"])), {})
        group.setdefault(measure(row["measure"]).title, []).append(_drawn(row, pictures=pictures))
    counts = Counter(row["verdict"] for row in tests)
    return {
        "models": _models(runs, places),
        "groups": {
            (*heading, title): _on_one_axis(lines)
            for heading, group in groups.items()
            for title, lines in group.items()
        },
        "tests": len(tests),
        "gaps": counts[GAP],
        "inconclusive": counts[INCONCLUSIVE],
        "not_measurable": counts[NOT_MEASURABLE],
        "equivalent": counts[EQUIVALENT],
        "sampled": [run for run in runs if run.record["sampled"]],
        "not_run": sum(len(run.record["not_run"]) for run in runs),
        "fallbacks": list(dict.fromkeys(text for run in runs for text in run.record["fallbacks"])),
    }
