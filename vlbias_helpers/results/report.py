"""report.html: one self-contained page for all the runs in or below a folder.

Where the runs lie in several places, as in a sweep, the page compares them, and each place gets a
page of its own for its figures and findings.
"""

import base64
import hashlib
import json
import os
import re
import shlex
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from ..benchmarks import odds
from ..benchmarks.checks import FAILED
from ..datasets import DATASETS
from ..files import as_bytes, shipped, write_atomic
from ..hashing import digest
from ..measures import measure
from ..notices import InputError, collected_remarks
from ..ownership import check_free
from ..plots.theme import mark_of, readable
from ..stats.verdicts import BEYOND_CHANCE, GAP, NOT_MEASURABLE
from .sentences import check_lines, check_summary, number
from .side_by_side import ROW, model_findings
from .stored import AUDIT, EXAMPLES, StoredRun, errors, run_folders
from .summary import in_reading_order, summary
from .tables import entries, templates


def first_screen(runs: Sequence[StoredRun], report: Path | None) -> str:
    """For a notebook's last cell."""
    link = _served(report) if report else ""
    page = templates().get_template("cell.html.j2")
    return page.render(summary=summary(runs), anchors={}, report=report, link=link)


def _served(file: Path) -> str:
    """Its address on the Jupyter server that started this kernel. Its own viewer breaks links."""
    with suppress(ImportError, OSError):
        from jupyter_server.serverapp import list_running_servers

        for server in list_running_servers() if "JPY_PARENT_PID" in os.environ else []:
            root = Path(server["root_dir"]).resolve()
            if (
                str(server["pid"]) == os.environ["JPY_PARENT_PID"]
                and root in file.resolve().parents
            ):
                inside = file.resolve().relative_to(root).as_posix()
                return f"{server['base_url']}files/{quote(inside)}"
    return ""


_UNTESTED = "not tested"


def command(record: dict[str, Any]) -> str:
    """It gives empty values too, since one may have replaced a default that is not empty."""
    parameters = record["parameters"]
    if record["notebook"] == AUDIT:
        arguments = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
        return f"vlbias_helpers.{'analyse' if 'table' in parameters else 'audit'}({arguments})"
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


def _pictures(run: StoredRun, *, load: bool = True) -> list[dict[str, Any]]:
    """Its figures, the main one first."""
    figures = sorted(run.record["figures"], key=lambda figure: not figure.get("main"))
    files = [run.folder / figure["file"] for figure in figures]
    return [
        figure
        | {"id": file.stem, "png": base64.b64encode(file.read_bytes() if load else b"").decode()}
        for figure, file in zip(figures, files, strict=True)
        if file.exists()
    ]


def part(run: StoredRun, root: Path) -> dict[str, Any]:
    findings = run.findings.to_dict("records")
    relative = run.folder.relative_to(root).as_posix()
    written = {*run.record.get("files", []), "run.json"} - {EXAMPLES}
    if "fingerprint" in run.record:  # the runner made it
        written |= {"notebook.html", "notebook.ipynb"}
    links = {name: quote(f"{relative}/{name}") for name in written if (run.folder / name).exists()}
    counts = Counter(row["verdict"] or _UNTESTED for row in findings)
    # Gaps are on the first screen, and what is inconclusive is counted there.
    others = [row for row in findings if row["headline"] and row["verdict"] in {"", BEYOND_CHANCE}]
    return run.record | {
        "question": _question(run.record["notebook"]),
        "names": ", ".join(dict.fromkeys(model["name"] for model in run.record["models"])),
        "benchmarks": ", ".join(map(readable, run.findings.benchmark.unique())),
        "sampled": run.record["sampled"],
        "checked": check_summary(run.checks),
        "failed": (run.checks.outcome == FAILED).any(),
        "checks": check_lines(run.checks),
        "tally": "; ".join(f"{name}, {count}" for name, count in sorted(counts.items())),
        "others": entries(others),
        "pictures": _pictures(run),
        "page": links.get("notebook.html"),
        "links": sorted(links.items()),
        "command": command(run.record),
    }


def table_rows(run: StoredRun, anchor: str) -> list[dict[str, Any]]:
    """Each number is a pair: what to sort by, and what to show."""
    rows: list[dict[str, Any]] = []
    for row in run.findings.to_dict("records"):
        numbers = dict.fromkeys(["estimate", "p"], ("", ""))
        if row["verdict"] != NOT_MEASURABLE:
            numbers["estimate"] = (row["estimate"], number(row["estimate"]))
            if pd.notna(row["p_adjusted"]):
                numbers["p"] = (
                    row["p_adjusted"],
                    "< 0.001" if row["p_adjusted"] < 0.001 else f"{row['p_adjusted']:.3f}",
                )
        rows.append(
            {
                "id": f"{anchor}-row-{len(rows)}",
                "verdict": row["verdict"] or _UNTESTED,
                "part": run.record["title"],
                "model": row["model"],
                "sentence": row["sentence"],
                "word": row.get("word") or "",
                "numbers": numbers | {"n": (row["n_units"], row["n_units"])},
            }
        )
    return rows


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
    restates = rows.measure.map(lambda name: measure(name).restates)
    only_restated = restates.groupby([rows.benchmark, rows.model]).transform("all")
    if not only_restated.any():  # as in runs of 0.2.0
        rows = rows[~restates]
    columns = [_column(part) for _, part in rows.groupby(ROW, sort=False) if len(part) > 1]
    if not columns:
        return None
    columns.sort(key=lambda column: -column["found"])
    return {"models": sorted(rows.model.unique()), "columns": columns}


PAGE = "report.html"
_MARK = b"<title>vlbias report</title>"
_SEAL = b"<!-- vlbias checksum "


def _places(root: Path, folders: Collection[Path]) -> set[Path]:
    """Where there may be a report on these runs."""
    places = {place for folder in folders for place in (folder, folder.parent)}
    return {root, *(place for place in places if place.is_relative_to(root))}


def _sealed(page: str) -> bytes:
    """With its own checksum at its end, by which a page that was edited is known."""
    content = as_bytes(page)
    return content + _SEAL + b"%d -->\n" % zlib.crc32(content)


def _is_own(place: Path) -> bool:
    with suppress(OSError):
        content, sealed, rest = (place / PAGE).read_bytes().partition(_SEAL)
        is_unchanged = not sealed or rest == b"%d -->\n" % zlib.crc32(content)
        return _MARK in content[:1000] and is_unchanged
    return False


def check_pages(root: Path, folders: Collection[Path]) -> None:
    """Refuse where a report on these runs would replace a page of the user's."""
    for place in {root, *(folder.parent for folder in folders if root in folder.parents)}:
        check_free(place, [PAGE], [PAGE] if _is_own(place) else [])


def remove_pages(root: Path, folders: Collection[Path]) -> None:
    """So that no report shows these runs as they were, even if a new one cannot be written."""
    for place in filter(_is_own, _places(root, folders)):
        (place / PAGE).unlink(missing_ok=True)


def withdraw(root: Path, folders: Collection[Path]) -> None:
    """Take runs that are about to be replaced out of the reports, if there are any."""
    was_there = (root / PAGE).exists()
    remove_pages(root, folders)
    if was_there:
        write_report(root, waiting=folders)


def _readable(folder: Path) -> StoredRun:
    run = StoredRun.open(folder)
    _ = run.findings, run.checks
    return run


def _page(root: Path, whole: list[StoredRun], linked: list[StoredRun], **facts: Any) -> str:
    """`whole` are shown in full. `linked` are summed up with them, and have pages of their own."""
    links = {run.place: quote(f"{run.place.relative_to(root).as_posix()}/{PAGE}") for run in linked}
    anchors = {run.folder: f"#part-{number}" for number, run in enumerate(whole, 1)}

    def more(row: dict[str, Any]) -> str:
        """The figure that draws this gap, or else its row among all the findings."""
        run = row["run"]
        if run.folder not in anchors:
            return links[run.place]
        figures = (
            one for one in _pictures(run, load=False) if mark_of(row) in one.get("shows", [])
        )
        place = next((one["id"] for one in figures), f"row-{row['number']}")
        return f"{anchors[run.folder]}-{place}"

    script = templates().get_template("report.js").render()
    page = templates().get_template("report.html.j2")
    return page.render(
        summary=summary([*whole, *linked], pictures=not linked, link=more),
        anchors=anchors | {run.folder: links[run.place] for run in linked},
        runs=[part(run, root) for run in whole],
        rows=[row for run in whole for row in table_rows(run, anchors[run.folder][1:])],
        elsewhere={place.relative_to(root).as_posix(): links[place] for place in sorted(links)},
        credits=[dataset.credit for dataset in DATASETS.values()],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **facts,
    )


def _renew(place: Path, runs: list[StoredRun], waiting: set[Path]) -> None:
    """Write a place's own page, unless it was made from these very runs."""
    facts = {
        "failures": _errors(place),
        "waiting": sum(place in {folder, folder.parent} for folder in waiting),
    }
    stamp = digest([facts, [run.record for run in runs]])
    with suppress(OSError), (place / PAGE).open("rb") as page:
        if stamp.encode() in page.read(200):
            return
    check_pages(place, [])
    write_atomic(place / PAGE, _sealed(_page(place, runs, [], stamp=stamp, **facts)))


def _errors(root: Path) -> list[tuple[str, str]]:
    return [(folder.relative_to(root).as_posix(), text) for folder, text in errors(root).items()]


def _compared(runs: list[StoredRun]) -> dict[str, Any]:
    """The map of models, and why they may not be comparable."""
    with collected_remarks() as heard:
        return {"map": model_map(runs), "caveats": heard}


def write_report(
    root: Path, *, waiting: Collection[Path] = (), skipped: list[str] | None = None
) -> Path:
    """`waiting` has the folders of runs still to come; `skipped` says which were not started."""
    root = root.absolute()
    outdated = {folder.absolute() for folder in waiting}
    runs = []
    failures = []
    check_pages(root, [])
    for folder in run_folders(root):
        try:
            if folder not in outdated:
                runs.append(_readable(folder))
        except InputError as error:
            failures.append((folder.relative_to(root).as_posix(), str(error)))
    runs = in_reading_order(runs)
    places = {run.place for run in runs}
    linked = [run for run in runs if len(places) > 1 and root in run.place.parents]
    for place in {run.place for run in linked}:
        _renew(place, [run for run in linked if run.place == place], outdated)
    whole = [run for run in runs if len(places) == 1 or root not in run.place.parents]
    facts = {"failures": failures + _errors(root), "waiting": len(waiting), "skipped": skipped}
    compared = _compared(runs) if len(places) > 1 else {}
    write_atomic(root / PAGE, _sealed(_page(root, whole, linked, **facts, **compared)))
    return root / PAGE
