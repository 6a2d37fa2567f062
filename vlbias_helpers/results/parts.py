"""What a report shows of one run: its part, and its rows of the table of findings."""

import base64
import json
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from ..benchmarks.checks import FAILED
from ..files import shipped
from ..plots.words import readable
from ..stats.verdicts import NOT_MEASURABLE
from .sentences import BEYOND_CHANCE, check_lines, check_summary, number, verdict
from .stored import AUDIT, EXAMPLES, StoredRun

_UNTESTED = "not tested"


def command(record: dict[str, Any]) -> str:
    """It gives empty values too, since one may have replaced a default that is not empty."""
    parameters = record["parameters"]
    if record["notebook"] == AUDIT:
        arguments = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
        return f"vlbias_helpers.audit({arguments})"
    words = ["vlbias", "run", record["notebook"]]
    for name, value in parameters.items():
        if name != "output_dir":
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            words += ["-p", name, text]
    return shlex.join(words)


def _question(notebook: str) -> str:
    """The one that a shipped notebook opens with, in bold."""
    path = shipped("notebooks") / f"{notebook}.ipynb"
    if not path.is_file():
        return ""
    opening = "".join(json.loads(path.read_bytes())["cells"][0]["source"])
    asked = re.search(r"\*\*([^*]+\?)\*\*", opening)
    return asked[1] if asked else ""


def _pictures(run: StoredRun) -> list[dict[str, Any]]:
    """Its figures, the main one first."""
    figures = sorted(run.record["figures"], key=lambda figure: not figure.get("main"))
    return [
        figure | {"png": base64.b64encode((run.folder / figure["file"]).read_bytes()).decode()}
        for figure in figures
        if (run.folder / figure["file"]).exists()
    ]


def part(run: StoredRun, root: Path) -> dict[str, Any]:
    findings = run.findings.to_dict("records")
    relative = run.folder.relative_to(root).as_posix()
    written = {*run.record.get("files", []), "run.json"} - {EXAMPLES}
    if "fingerprint" in run.record:  # the runner made it
        written |= {"notebook.html", "notebook.ipynb"}
    links = {name: quote(f"{relative}/{name}") for name in written if (run.folder / name).exists()}
    counts = Counter(verdict(row) or _UNTESTED for row in findings)
    # Gaps are on the first screen, and what is inconclusive is counted there.
    others = [row for row in findings if row["headline"] and verdict(row) in {"", BEYOND_CHANCE}]
    return run.record | {
        "question": _question(run.record["notebook"]),
        "names": ", ".join(dict.fromkeys(model["name"] for model in run.record["models"])),
        "benchmarks": ", ".join(map(readable, run.findings.benchmark.unique())),
        "sampled": run.record["sampled"],
        "checked": check_summary(run.checks),
        "failed": (run.checks.outcome == FAILED).any(),
        "checks": check_lines(run.checks),
        "tally": "; ".join(f"{name}, {count}" for name, count in sorted(counts.items())),
        "others": [row["sentence"] for row in others],
        "pictures": _pictures(run),
        "page": links.get("notebook.html"),
        "links": sorted(links.items()),
        "command": command(run.record),
    }


def table_rows(run: StoredRun) -> list[dict[str, Any]]:
    """Each number is a pair: what to sort by, and what to show."""
    rows = []
    for row in run.findings.to_dict("records"):
        numbers = dict.fromkeys(["estimate", "p"], ("", ""))
        if verdict(row) != NOT_MEASURABLE:
            numbers["estimate"] = (row["estimate"], number(row["estimate"]))
            if pd.notna(row["p_adjusted"]):
                numbers["p"] = (row["p_adjusted"], f"{row['p_adjusted']:.2g}")
        rows.append(
            {
                "verdict": verdict(row) or _UNTESTED,
                "part": run.record["title"],
                "model": row["model"],
                "sentence": row["sentence"],
                "word": row.get("word") or "",
                "numbers": numbers | {"n": (row["n_units"], row["n_units"])},
            }
        )
    return rows
