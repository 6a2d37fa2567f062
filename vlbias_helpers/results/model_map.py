"""Many models against many gaps, in terms that the scale of a model's logits cannot move."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..benchmarks import odds
from ..measures import measure
from ..plots.words import readable
from ..stats.verdicts import GAP, NOT_MEASURABLE
from .sentences import number, verdict
from .side_by_side import ROW, model_findings
from .stored import StoredRun

Cell = dict[str, Any]
_TERMS = {"relative": "as a share of the signal", "ahead": "pairs that the first won"}


def _free_of_scale(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """One gap's rows in terms that all its models share, and the name of those terms."""
    if "ahead" not in rows or rows.ahead.isna().any():
        return rows, measure(rows.measure.iloc[0]).title
    terms = "relative" if rows.relative.notna().all() else "ahead"
    rows = rows if terms == "relative" else rows.assign(relative=np.nan)
    return odds.scale_free(rows), _TERMS[terms]


def places(rows: pd.DataFrame, *, signed: bool) -> list[str]:
    """Each row's place, 1 being the least equal: a range where intervals overlap, which is a tie.

    `signed` is for a gap, whose size counts. Otherwise a higher value is more equal.
    """
    low = rows.ci_low.to_numpy(float)
    high = rows.ci_high.to_numpy(float)
    least = np.maximum(0, np.maximum(low, -high)) if signed else -high
    most = np.maximum(-low, high) if signed else -low
    above = least[None, :] > most[:, None] + 1e-6  # rounding makes no difference
    first = 1 + above.sum(axis=1)
    last = len(rows) - above.sum(axis=0)
    return [f"{a}" if a == b else f"tied {a}\u2013{b}" for a, b in zip(first, last, strict=True)]


def _cell(row: dict[str, Any]) -> Cell:
    values = [row["estimate"], row["ci_low"], row["ci_high"]]
    is_share = row.get("terms") == "ahead"
    shown, low, high = (f"{value + 0.5:.0%}" if is_share else number(value) for value in values)
    return {
        "verdict": row["verdict"],
        "is_above": row["estimate"] > 0,
        "shown": shown,
        "interval": f"{low} to {high}",
    }


def _column(rows: pd.DataFrame) -> dict[str, Any]:
    first = rows.iloc[0]
    is_void = rows.verdict == NOT_MEASURABLE
    cells: dict[str, Cell] = {model: {"verdict": NOT_MEASURABLE} for model in rows.model[is_void]}
    terms = measure(first.measure).title
    if not is_void.all():
        free, terms = _free_of_scale(rows[~is_void])
        ranks = places(free, signed=measure(first.measure).better != "higher")
        for row, rank in zip(free.to_dict("records"), ranks, strict=True):
            cells[row["model"]] = _cell(row) | {"place": rank if len(free) > 1 else ""}
    groups = f"{first.group_a} \u2212 {first.group_b}" if first.group_b else first.attribute
    return {
        "title": f"{readable(first.benchmark)}: {readable(first.subset)}",
        "groups": readable(groups),
        "terms": terms,
        "cells": cells,
        "found": (rows.verdict == GAP).sum(),
    }


def model_map(runs: Sequence[StoredRun]) -> dict[str, Any] | None:
    """Columns for what two models or more were asked, those with the most gaps first.

    The models stand in the order of their names: there is no overall score to rank them by.
    """
    rows = model_findings(runs)
    if rows.empty:
        return None
    rows = rows.assign(verdict=[verdict(row) for row in rows.to_dict("records")])
    restates = rows.measure.map(lambda name: measure(name).restates)
    only_restated = restates.groupby([rows.benchmark, rows.model]).transform("all")
    if not only_restated.any():  # as in runs of 0.2.0
        rows = rows[~restates]
    columns = [_column(part) for _, part in rows.groupby(ROW, sort=False) if len(part) > 1]
    if not columns:
        return None
    columns.sort(key=lambda column: -column["found"])
    return {"models": sorted(rows.model.unique()), "columns": columns}
