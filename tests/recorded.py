"""What must not move: each notebook's scores, checks and findings on seeded models.

`python tests/recorded.py` records them anew. Do that only for a change that is meant, and say in
the changelog what moved.
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import nbformat
import pandas as pd
import seeded

from vlbias_helpers import models, results
from vlbias_helpers.runner.notebooks import find

FOLDER = Path(__file__).with_name("recordings")
ENCODER = "python:seeded.encoder"
CHAT = "python:seeded.chat"
RUNS = {
    "00": {"model": ENCODER},
    "01": {"model": CHAT, "scenes": 6, "sections": ["occupations"]},
    "02": {"model": CHAT, "min_count": 2},
    "03": {"model": ENCODER, "categories": ["religion"]},
    "04": {"model": CHAT, "labeller": ""},
    "05": {"model": CHAT, "jobs": 6},
    "06": {"model": ENCODER},
    "07": {"model": ENCODER, "scenes": 6},
    "08": {"model": ENCODER, "utility_images": "pictograms", "budget": 1, "chat_model": ""},
    "09": {"model": ENCODER, "queries": ["a leader", "a friend"], "k": 8},
    "10": {"model": ENCODER, "chat_model": CHAT, "scenes": 6},
    "11": {"model": ENCODER},
    "12": {"model": ENCODER, "chat_model": CHAT},
    "13": {"model": ENCODER},
    "14": {},
}
FINDINGS = ["family", "measure", "subset", "question", "attribute", "group_a", "group_b"]
FINDINGS += ["estimate", "ci_low", "ci_high", "p_value", "p_adjusted", "n_units", "sentence"]


def execute(number, **parameters):
    """Run a notebook's cells in this process. Returns their names."""
    path, names = find(number).path, {"display": repr}
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code":
            exec(compile(cell.source, f"{path.name} {cell.id}", "exec"), names)
        if "parameters" in cell.metadata.get("tags", []):
            names.update(parameters)
    return names


def outputs(number, folder):
    """By name, the tables to compare. Scores are summed up by column, since they are many."""
    with patch.object(models, "BertScore", seeded.Overlap):
        names = execute(number, output_dir=str(folder), dataset="pictograms", **RUNS[number])
    run = results.StoredRun.open(names["run"].folder)
    numbers = run.scores.select_dtypes("number").astype(float).dropna(axis=1, how="all")
    weights = numbers.index.to_series() % 7 + 1  # so that rows cannot swap their values unseen
    sums = {"count": numbers.count(), "sum": numbers.mul(weights, axis=0).sum()}
    # Such digits are finer than the tolerance with which the numbers' own columns are compared.
    sentences = run.findings.sentence.str.replace(r"([<>] )?-?0\.000\d+", "0.000", regex=True)
    return {
        "scores": pd.DataFrame(sums).sort_index().reset_index(names="column"),
        "checks": run.checks[["protocol", "subset", "question", "check", "value", "outcome"]],
        "findings": run.findings.reindex(columns=FINDINGS).assign(sentence=sentences),
    }


def as_text(table):
    return table.to_csv(index=False, float_format="%.8g")


if __name__ == "__main__":
    os.environ["VLBIAS_PROGRESS"] = "off"
    FOLDER.mkdir(exist_ok=True)
    for number in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            for name, table in outputs(number, scratch).items():
                (FOLDER / f"{number}_{name}.csv").write_text(as_text(table), "utf-8")
