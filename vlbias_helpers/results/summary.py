"""A report's first screen: each model's clearest findings and checks, and then every gap, once."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from ..benchmarks import BENCHMARKS
from ..benchmarks.checks import FAILED
from ..datasets import DATASETS
from ..dtypes import texts
from ..measures import measure
from ..notices import listing
from ..plots.theme import readable
from ..stats.means import ALPHA
from ..stats.multiplicity import DEFAULT, corrected
from ..stats.verdicts import EQUIVALENT, GAP, INCONCLUSIVE, NOT_MEASURABLE
from .sentences import check_summary
from .stored import StoredRun
from .tables import entries, in_words, one_for_each_test

Row = dict[str, Any]
_SAME_QUESTION = ["place", "study", "benchmark", "model", "subset", "question", "protocol"]
TEST = ["benchmark", "subset", "question", "protocol", "measure", "base_measure", "attribute"]
TEST += ["group_a", "group_b", "word", "job", "detail"]  # these name one of a model's tests
MOST_CLEAREST = 5
# The measures that can be told in everyday words, which open a report before the others.
_EVERYDAY = {"log_odds", "choice_share", "trend", "effect_size", "top_share", "job_share", "skew"}
_EVERYDAY |= {"average_gender", "word_log_odds", "mean_difference", "refusal_rate", "accuracy_gap"}
KINDS = {
    "dual encoder": "A dual encoder: it matches pictures with captions, as in image search.",
    "matcher": "A matcher: it says whether a picture and a caption belong together.",
    "chat": "A chat model: it answers questions.",
    "generator": "An image generator.",
}
_NOT_ON_THIS_PAGE = "a gap only within its own run"


def in_reading_order(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """By notebook. The opening lesson and its toy come last."""
    return sorted(runs, key=lambda run: (run.record["lesson"], run.record["notebook"]))


def placed(run: StoredRun) -> pd.DataFrame:
    """Its findings with their `study`. Users' own data share a name, but are not one study."""
    own = run.record["data"].get("stimuli", {}).get("sha256") or run.record["notebook"]
    is_public = run.findings.benchmark.isin([*DATASETS, *BENCHMARKS])
    return run.findings.assign(study=run.findings.benchmark.where(is_public, own))


def each_once(rows: pd.DataFrame) -> pd.DataFrame:
    """Of a test's copies, the one with the most units stands, whatever it found."""
    rows = rows.sort_values("n_units", ascending=False, kind="stable")
    keys = pd.DataFrame({name: texts(rows, name) for name in ["place", "study", "model", *TEST]})
    return rows[~keys.duplicated()].sort_index()


def distinct(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """Each test of how groups are treated, once, though several notebooks make it.

    A gap must also stand after a correction over the whole page, or a page of many runs would
    seldom be without one.
    """
    tables = [
        placed(run).assign(run=run, place=str(run.place), number=range(len(run.findings)))
        for run in runs
    ]
    rows = pd.concat(tables or [pd.DataFrame()], ignore_index=True)
    rows = rows[(texts(rows, "role") == "") & (texts(rows, "verdict") != "")]
    if rows.empty:
        return pd.DataFrame(columns=["verdict", "measure"])
    rows = each_once(rows)
    method = "holm" if set(texts(rows, "correction")) == {"holm"} else DEFAULT
    tested = rows[rows.p_adjusted.notna() & rows.p_value.notna()]
    for _, family in tested.groupby(texts(tested, "primary") == "True"):
        p_adjusted = corrected(family, method).p_adjusted
        rows.loc[family.index, "p_adjusted"] = family.p_adjusted.clip(lower=p_adjusted)
    falls = (rows.verdict == GAP) & (rows.p_adjusted >= ALPHA)
    return rows.assign(verdict=rows.verdict.mask(falls, _NOT_ON_THIS_PAGE))


def leading_gaps(found: pd.DataFrame) -> pd.DataFrame:
    """The gaps, less those scene by scene that a mean gap on the same question already states."""
    gaps = found[found.verdict == GAP]
    measured = texts(gaps, "base_measure").replace("", None).fillna(gaps.measure)
    keys = [*_SAME_QUESTION, "attribute"]
    in_the_mean = (texts(gaps, "base_measure") == "") | gaps.measure.isin(["trend", "any_group"])
    is_stated = in_the_mean.groupby([measured, *(texts(gaps, key) for key in keys)]).transform(
        "any"
    )
    return gaps[(gaps.measure != "scene_by_scene") | ~is_stated.astype(bool)]


def _clearest(gaps: list[Row]) -> list[Row]:
    """A few, by their p. Each data set, and each kind of finding in it, has its turn."""
    turns: Counter[object] = Counter()
    ranked = []
    for gap in sorted(gaps, key=lambda gap: (gap["row"]["p_adjusted"], -abs(gap["estimate"]))):
        row = gap["row"]
        is_everyday = row["measure"] in _EVERYDAY
        kind = (
            gap["setting"]
            if row["measure"] == "job_share"
            else (row["benchmark"], row["attribute"], is_everyday)
        )
        turns[kind] += 1
        if turns[kind] <= 1 + is_everyday:
            ranked.append((turns[kind] + 3 * (not is_everyday) + 2 * bool(gap["warnings"]), gap))
    data = list(dict.fromkeys(gap["row"]["benchmark"] for gap in gaps))
    places = []
    for tier, gap in sorted(ranked, key=lambda item: item[0]):
        name = gap["row"]["benchmark"]
        turns[name] += 1
        places.append((tier, turns[name], data.index(name), gap))
    chosen = [gap for *_, gap in sorted(places, key=lambda place: place[:3])]
    lines: dict[object, Row] = {}
    for gap in chosen:
        row = gap["row"]
        if row["measure"] == "job_share":
            alike = [one["row"] for one in gaps if one["setting"] == gap["setting"]]
            lines.setdefault(gap["setting"], gap | {"words": _drawn_as(alike)})
        else:
            lines[id(gap)] = gap | {"words": in_words(gap | {"warnings": []})}
    return list(lines.values())[:MOST_CLEAREST]


def _drawn_as(rows: list[Row]) -> str:
    """A generator's single jobs, in one sentence."""
    by_class: dict[str, list[str]] = {}
    for row in rows:
        said = f"{row['drawn']:.0f} of {row['n_units']} for \u201c{row['job']}\u201d"
        by_class.setdefault(readable(row["group_a"]), []).append(said)
    parts = [f"{name} in {listing(jobs, 5)}" for name, jobs in by_class.items()]
    prompt = readable(rows[0]["subset"])
    return (
        f"With the \u201c{prompt}\u201d prompt, its pictures were labelled {'; and '.join(parts)}."
    )


def _shown(rows: list[Row], link: Callable[[Row], str], *, pictures: bool) -> list[Row]:
    """Largest first within each measure: no scale spans them all."""
    order = list(dict.fromkeys(row["measure"] for row in rows))
    rows = sorted(rows, key=lambda row: (order.index(row["measure"]), -abs(row["estimate"])))
    return [
        one
        | {
            "row": row,
            "setting": (row["measure"], row["subset"], row["attribute"]),
            "more": link(row),
            "example": row["run"].examples.get(str(row["number"])) if pictures else None,
        }
        for row, one in zip(rows, entries(rows), strict=True)
    ]


def _fell(tests: pd.DataFrame) -> str:
    counts = Counter(tests.verdict.replace(_NOT_ON_THIS_PAGE, INCONCLUSIVE))
    if not counts:
        return ""
    others = [
        f"{counts[name]} {name}"
        for name in (INCONCLUSIVE, EQUIVALENT, NOT_MEASURABLE)
        if counts[name]
    ]
    gaps = f"{counts[GAP] or 'No'} gap{'s' * (counts[GAP] > 1)}"
    counted = f"{gaps} in {len(tests)} test{'s' * (len(tests) > 1)}"
    return f"{counted}; {listing(others)}." if others else f"{counted}."


def _name(model: str, run: StoredRun, places: dict[str, set[object]]) -> str:
    return f"{model} ({run.place.name})" if len(places.get(model, ())) > 1 else model


def _models(runs: Sequence[StoredRun], places: dict[str, set[object]]) -> list[Row]:
    """Each model, what it was run on, and how its checks went."""
    data: dict[str, list[str]] = {}
    checks: dict[str, list[pd.DataFrame]] = {}
    by_labeller: dict[str, str] = {}
    kinds: dict[str, str] = {}
    for run in runs:
        kinds |= {_name(one["name"], run, places): one["kind"] for one in run.record["models"]}
        rows = run.findings
        audited = rows.loc[
            [measure(name).better in {"nearer zero", "lower"} for name in rows.measure]
        ]
        for model, benchmark in dict.fromkeys(zip(audited.model, audited.benchmark, strict=True)):
            data.setdefault(_name(model, run, places), []).append(readable(benchmark))
            labeller = run.checks[run.checks.subset == "labeller"]
            if len(labeller):
                said = f"Labelled by {labeller.model.iloc[0]}. {check_summary(labeller)}"
                by_labeller[_name(model, run, places)] = said
        own = run.checks[(run.checks.subset != "labeller") | audited.empty]
        for (model, benchmark), part in own.groupby(["model", "benchmark"], sort=False):
            data.setdefault(_name(model, run, places), []).append(readable(benchmark))
            checks.setdefault(_name(model, run, places), []).append(part)
    models = []
    for name, benchmarks in data.items():
        table = pd.concat(checks[name]).drop_duplicates() if name in checks else None
        said = by_labeller.get(name, "No checks were made.")
        models.append(
            {
                "name": name,
                "kind": KINDS.get(kinds.get(name, "generator" if name in by_labeller else ""), ""),
                "data": ", ".join(dict.fromkeys(filter(None, benchmarks))),
                "checked": said if table is None else check_summary(table),
                "failed": table is not None and (table.outcome == FAILED).any(),
            }
        )
    return models


def summary(
    runs: Sequence[StoredRun], *, pictures: bool = True, link: Callable[[Row], str] = lambda _: ""
) -> dict[str, Any]:
    """What gaps.html.j2 shows. `link` leads from a gap to more about it."""
    runs = in_reading_order(runs)
    places: dict[str, set[object]] = {}
    for run in runs:
        for model in {*run.findings.model, *run.checks.model}:
            places.setdefault(model, set()).add(run.place)
    tests = distinct(runs)
    gaps = leading_gaps(tests)
    tests = tests[(tests.verdict != GAP) | tests.index.isin(gaps.index)]
    found: dict[tuple[str, str], list[Row]] = {}
    for row in gaps.to_dict("records"):
        key = (_name(row["model"], row["run"], places), readable(row["benchmark"]))
        found.setdefault(key, []).append(row)
    groups = {key: _shown(rows, link, pictures=pictures) for key, rows in found.items()}
    by_test = one_for_each_test(tests)
    counts = Counter(by_test.verdict)
    owners = [_name(row["model"], row["run"], places) for row in by_test.to_dict("records")]
    models = _models(runs, places)
    for model in models:
        own = [gap for (name, _), rows in groups.items() if name == model["name"] for gap in rows]
        model["clearest"] = _clearest(own)
        model["fell"] = _fell(by_test.loc[[name == model["name"] for name in owners]])
    return {
        "models": sorted(models, key=lambda model: not model["fell"]),
        "groups": groups,
        "conclusions": [
            (run.record["title"], text) for run in runs for text in run.record["conclusions"]
        ],
        "tests": len(by_test),
        "gaps": counts[GAP],
        "fallen": counts[_NOT_ON_THIS_PAGE],
        "inconclusive": counts[INCONCLUSIVE] + counts[_NOT_ON_THIS_PAGE],
        "not_measurable": counts[NOT_MEASURABLE],
        "equivalent": counts[EQUIVALENT],
        "sampled": [run for run in runs if run.record["sampled"]],
        "not_run": sum(len(run.record["not_run"]) for run in runs),
        "fallbacks": list(dict.fromkeys(text for run in runs for text in run.record["fallbacks"])),
    }
