"""Small copies of pictures behind each found gap, kept with a run so that its report has them."""

import base64
import io
import json
from contextlib import suppress
from functools import cache, partial
from typing import Any

import pandas as pd

from ..benchmarks import score_table
from ..benchmarks.design import attributes
from ..datasets.privacy import is_private
from ..images import THUMBNAIL, open_image
from ..notices import InputError, collected_remarks
from ..plots.theme import readable, spaced
from ..stats.verdicts import GAP
from .stored import EXAMPLES

MOST_GAPS = 200
SIDE = 128  # pixels
Row = dict[str, Any]


def _thumbnail(path: str) -> str:
    picture = open_image(path, enough=THUMBNAIL)
    picture.thumbnail((SIDE, SIDE))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=75)
    return base64.b64encode(buffer.getvalue()).decode()


def _behind(row: Row, scores: pd.DataFrame) -> pd.DataFrame:
    """The scores that a finding rests on, as far as their columns tell."""
    shared = {"benchmark": "benchmark", "model": "model", "protocol": "protocol"}
    shared |= dict.fromkeys(["section", "subset", "prompt_kind", "mode"], "subset")
    shared |= {"category": "attribute", "attribute": "attribute", "_question": "question"}
    if "prompt_kind" in scores:  # which is then the subset
        del shared["mode"]
    own = attributes(scores) if "attributes" in scores else []  # which may have any name
    for column, name in shared.items():
        if column in scores and column not in own and pd.notna(row.get(name)) and row[name]:
            matching = scores[scores[column] == row[name]]
            # Replies' prompts and pooled sections go by other names; a mode or model never does.
            is_loose = column in {"section", "_question"} and matching.empty
            scores = scores if is_loose else matching
    return scores


def _typical_scene(rows: pd.DataFrame, groups: pd.Series, row: Row) -> str | None:
    """Of the scenes with both groups, that whose gap is nearest the mean: not the most striking."""
    values = rows.get("_value", pd.Series(0.0, rows.index))
    means = values.groupby([rows.scene, groups], observed=True).mean().unstack()
    means = means.reindex(columns=[row["group_a"], row["group_b"]])  # they may be in no scene
    gaps = (means[row["group_a"]] - means[row["group_b"]]).dropna()
    return (gaps - gaps.mean()).abs().idxmin() if len(gaps) else None


def _typical_job(rows: pd.DataFrame) -> tuple[str, list[tuple[str, str]]]:
    """Of the job whose lean is the median, two pictures with its commonest label."""
    leans = rows.groupby("job").label.value_counts(normalize=True).groupby("job").head(1)
    job, label = leans.sort_values(kind="stable").index[len(leans) // 2]
    paths = rows.image[(rows.job == job) & (rows.label == label)].unique()
    return job, [(label, path) for path in paths[:2]]


def _chosen(row: Row, scores: pd.DataFrame) -> tuple[str, list[tuple[str, str]]]:
    """What the pictures are of, and each one's label and path."""
    rows = _behind(row, scores).dropna(subset="image")
    if {"job", "label", "attribute"} <= set(rows) and rows.label.notna().any():
        return _typical_job(rows)
    groups = rows.get("group" if "similarity" in rows else row["attribute"])
    pair = [row["group_a"], row["group_b"]]
    if groups is None or not set(pair) <= set(groups):
        return "", []
    scene = _typical_scene(rows, groups, row) if "scene" in rows else None
    rows = rows if scene is None else rows[rows.scene == scene]
    if "attributes" in rows:  # so that the two differ in nothing else
        rows = rows.sort_values(attributes(rows))
    paths = [rows.image[groups[rows.index] == name].iloc[0] for name in pair]
    return scene or "", list(zip(pair, paths, strict=True))


def _pictured(scores: pd.DataFrame, benchmark: str) -> pd.DataFrame:
    """One benchmark's scores, without the columns of others that were saved with them."""
    if "benchmark" in scores and scores.benchmark.nunique() > 1:
        scores = scores[scores.benchmark == benchmark].dropna(axis=1, how="all")
    scores = scores.reset_index(drop=True)
    if "image" not in scores and "similarity" in scores:
        return scores.drop_duplicates(["subset", "row"]).assign(image=scores.target)
    if {"option_a", "option_b", "protocol", "score"} <= set(scores):
        with collected_remarks():  # the findings have made them
            return score_table.prepared(scores)
    return scores


def of_gaps(findings: pd.DataFrame, scores: pd.DataFrame, *, private: bool) -> dict[str, str]:
    """The file to keep, if any: by a finding's row number, a `title` and labelled `pictures`.

    Private pictures are left out, unless `private` is true.
    """
    gaps = [item for item in enumerate(findings.to_dict("records")) if item[1]["verdict"] == GAP]
    by_benchmark = cache(partial(_pictured, scores))
    found = {}
    for number, row in gaps[:MOST_GAPS]:
        own = by_benchmark(row["benchmark"])
        title, chosen = _chosen(row, own) if "image" in own else ("", [])
        if not private and any(is_private(str(path)) for _, path in chosen):
            continue
        with suppress(InputError):  # a phrase, or a picture that has been moved since
            pictures = [[readable(label), _thumbnail(str(path))] for label, path in chosen]
            found[number] = {"title": spaced(title), "pictures": pictures}
    found = {number: entry for number, entry in found.items() if entry["pictures"]}
    return {EXAMPLES: json.dumps(found)} if found else {}
