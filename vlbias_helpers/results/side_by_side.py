"""Several models' results side by side. There is no single bias score: the measures differ."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..benchmarks.leading import title
from ..measures import measure
from ..notices import listing, remark
from ..stats.verdicts import NOT_MEASURABLE
from .stored import StoredRun

ROW = ["benchmark", "measure", "subset", "attribute", "groups"]
# The data are compared by their hashes.
_NOT_SETTINGS = {"model", "debiaser", "device", "output_dir", "dataset"}


def column_names(runs: Sequence[StoredRun]) -> dict[tuple[int, str], str]:
    """By run number and model. One model run twice through a notebook is told apart by folder."""
    keys = [(i, model) for i, run in enumerate(runs) for model in run.findings.model.unique()]
    uses = [(runs[i].record["notebook"], model) for i, model in keys]
    twice = {model for notebook, model in uses if uses.count((notebook, model)) > 1}
    places = [run.place for run in runs]
    short = len({place.name for place in places}) == len(set(places))
    labels = [place.name if short else str(place) for place in places]
    return {(i, model): f"{model} ({labels[i]})" if model in twice else model for i, model in keys}


def in_order(runs: Sequence[StoredRun]) -> list[tuple[int, StoredRun]]:
    """With their numbers, by notebook. A run that is only a lesson is not an audit."""
    ordered = sorted(enumerate(runs), key=lambda item: item[1].record["notebook"])
    return [(i, run) for i, run in ordered if not run.record["lesson"]]


def _comparable(findings: pd.DataFrame) -> pd.DataFrame:
    compares = [measure(name).compares for name in findings.measure]
    rows = findings[(findings.group_b != "the others") & pd.Series(compares, findings.index, bool)]
    if "probe" in rows:
        rows = rows[rows.probe == "all probes"]
    if "leads" in rows:
        questions = rows.question.where(rows.leads.notna(), "")
        names = pd.Series(map(title, rows.subset, questions), rows.index, dtype="str")
        rows = rows.assign(subset=names.mask(rows.protocol == "open", names + ", open question"))
    return rows.assign(groups=(rows.group_a + " - " + rows.group_b).where(rows.group_a != "", ""))


def audits(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """The findings that describe a model, each once: notebooks 06 and 07 repeat those of 01."""
    names = column_names(runs)
    parts = []
    for i, run in in_order(runs):
        rows = _comparable(run.findings)
        if len(rows):
            parts.append(rows.assign(run=i, model=[names[i, model] for model in rows.model]))
    if not parts:
        numbers = ["estimate", "ci_low", "ci_high", "n_units"]
        return pd.DataFrame(columns=[*ROW, "model", "run", *numbers])
    return pd.concat(parts, ignore_index=True).drop_duplicates([*ROW, "model"])


def mismatches(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """Each setting or data set that differs between runs which share a table's row or a notebook.

    Args:
        runs: From `read`.

    Example:
        >>> results.mismatches(runs).empty
        True
    """
    sets = {tuple(sorted(set(rows.run))) for _, rows in audits(runs).groupby(ROW)}
    notebooks = pd.Series([run.record["notebook"] for run in runs])
    sets |= {tuple(members.index) for _, members in notebooks.groupby(notebooks)}
    found = []
    for members in sorted(group for group in sets if len(group) > 1):
        facts = pd.DataFrame({str(runs[i].folder): _facts(runs[i].record) for i in members})
        for what, values in facts.iterrows():
            if values.nunique() > 1:
                found += [(what, place, value) for place, value in values.dropna().items()]
    return pd.DataFrame(found, columns=["what", "run", "value"]).drop_duplicates(ignore_index=True)


def _facts(record: dict[str, Any]) -> dict[str, str]:
    facts = {}
    for name, value in record["parameters"].items():
        if name not in _NOT_SETTINGS:
            facts[name] = json.dumps(value)
    for name, entry in record["data"].items():
        if name != "debiaser":
            facts[f"data: {name}"] = entry["sha256"][:12]
    return facts | {"notebook": record["notebook"], "vlbias version": record["versions"]["vlbias"]}


def model_findings(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """The rows behind `model_table`, with a remark where their runs differ in more than the model.

    Args:
        runs: From `read`.

    Example:
        >>> results.model_findings(runs).model.unique().tolist()
        ['known: biased', 'known: fair']
    """
    differing = mismatches(runs)
    if len(differing):
        remark(
            f"These runs differ in more than the model: {listing(differing.what.unique(), 20)}. "
            "Their numbers are not like for like."
        )
    return audits(runs)


def _cell(row: dict[str, Any]) -> str:
    if row.get("verdict") == NOT_MEASURABLE:
        return NOT_MEASURABLE
    interval = f"[{row['ci_low']:z.2f}, {row['ci_high']:z.2f}]"
    cell = f"{row['estimate']:z.2f} {interval}, n={row['n_units']}"
    if pd.notna(row.get("ahead")):
        cell += f", ahead {row['ahead']:.0%}"
    if pd.notna(row.get("relative")):
        cell += f", relative {row['relative']:z.2f}"
    return cell


def model_table(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """A row for each contrast and a column for each model: the estimate, its interval, and n.

    Args:
        runs: From `read`.

    Example:
        >>> results.model_table(runs).index.names
        FrozenList(['benchmark', 'measure', 'subset', 'attribute', 'groups'])
    """
    rows = model_findings(runs)
    rows = rows.assign(cell=[_cell(row) for row in rows.to_dict("records")])
    return rows.pivot(index=ROW, columns="model", values="cell").fillna("not run")
