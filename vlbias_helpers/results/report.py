"""report.html: one self-contained page for all the runs in or below a folder.

Where the runs lie in several places, as in a sweep, the page compares them, and each place gets a
page of its own for its figures and findings.
"""

import base64
import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..datasets import DATASETS
from ..files import write_atomic
from ..hashing import digest
from ..notices import InputError, collected_remarks
from ..ownership import check_free
from .model_map import model_map
from .pages import templates
from .parts import part, table_rows
from .stored import StoredRun, errors, run_folders
from .summary import in_reading_order, summary

PAGE = "report.html"
_MARK = b"<title>vlbias report</title>"


def _places(root: Path, folders: Collection[Path]) -> set[Path]:
    """Where there may be a report on these runs."""
    places = {place for folder in folders for place in (folder, folder.parent)}
    return {root, *(place for place in places if place.is_relative_to(root))}


def _is_own(place: Path) -> bool:
    with suppress(OSError), (place / PAGE).open("rb") as page:
        return _MARK in page.read(1000)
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
    script = templates().get_template("report.js").render()
    page = templates().get_template("report.html.j2")
    return page.render(
        summary=summary([*whole, *linked], pictures=not linked),
        anchors=anchors | {run.folder: links[run.place] for run in linked},
        runs=[part(run, root) for run in whole],
        rows=[row for run in whole for row in table_rows(run)],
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
    write_atomic(place / PAGE, _page(place, runs, [], stamp=stamp, **facts))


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
    write_atomic(root / PAGE, _page(root, whole, linked, **facts, **compared))
    return root / PAGE
