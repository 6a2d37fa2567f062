"""`vlbias requests`, and the parameters of the run that takes its table back."""

import contextlib
import io
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat

from .. import notices, ownership
from ..benchmarks import elsewhere
from ..benchmarks.elsewhere import RECORD, Request
from ..files import PathLike
from ..models.dry_run import dry_run
from ..notices import InputError, collected_remarks, listing, remark
from ..parameters import unknown
from ..results import Run
from .notebooks import Notebook, find, with_tag

LAST_CELL = "last-request"  # the tag of the cell after which a notebook asks its model nothing
# What decides the requests. A table may have been through other hands, so it sets nothing else.
_SAMPLING = ["profile", "seed", "scenes", "sections", "jobs", "samples"]
_SETTINGS = [*_SAMPLING, "max_new_tokens", "temperature"]
_INPUTS = ["dataset", "questions", "attributes", "candidates", "robots"]  # files may have moved


def write_requests(name: str, given: Mapping[str, str], out: Path) -> int:
    """Write what a notebook would ask of a chat model. Returns the number of requests."""
    notebook = find(name)
    for parameter in given:
        if parameter not in notebook.types:
            raise unknown(parameter, notebook.types, notebook.name)
    _check_target(out)
    kept = {key: value for key, value in given.items() if key in _SETTINGS + _INPUTS}
    unused = [key for key in given if key not in kept]
    if unused:
        remark(f"The requests do not depend on {listing(unused)}, which the table does not record.")
    requests = _recorded(notebook, notebook.typed(kept))
    if not requests:
        raise InputError(f"With these parameters, {notebook.name} asks nothing.")
    elsewhere.write_requests(out, requests, {"notebook": notebook.name} | kept)
    return len(requests)


def _check_target(out: Path) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"The requests are written as CSV. Name a file such as {out.stem}.csv.")
    if out.exists() and out.name not in ownership.unchanged(out.parent, out.name):
        raise InputError(f"{out} is already there, and may hold replies. Name another file.")


def _recorded(notebook: Notebook, parameters: dict[str, Any]) -> dict[Request, PathLike | None]:
    """A dry run of the notebook's own cells, as far as the last that asks."""
    cells = [cell for cell in nbformat.read(notebook.path, 4).cells if cell.cell_type == "code"]
    tags = [cell.metadata.get("tags", []) for cell in cells]
    last = next((place for place, names in enumerate(tags) if LAST_CELL in names), None)
    if last is None or "replies" not in notebook.types:
        raise InputError(
            f"{notebook.name} takes no replies made elsewhere. These do: {with_tag(LAST_CELL)}."
        )
    names: dict[str, Any] = {"In": [cell.source for cell in cells], "display": lambda *_: None}
    listeners = list(notices.listeners)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        dry_run() as unsent,
    ):
        for cell, tagged in zip(cells[: last + 1], tags, strict=False):
            exec(compile(cell.source, notebook.path.name, "exec"), names)
            notices.listeners[:] = listeners  # a run takes the remarks for its own
            if "parameters" in tagged:
                names.update(parameters, replies=RECORD, output_dir=folder)
        for run in (value for value in names.values() if isinstance(value, Run)):
            run._folder.close()
    noted = (item for requests in unsent.values() for item in requests.items())
    return dict(asked for key, asked in noted if isinstance(key, Request))


def with_recorded(names: list[str], given: Mapping[str, str]) -> dict[str, str]:
    """The parameters of a run that has `replies`: those given, and those that its table records."""
    path = given["replies"]
    if len(names) != 1:
        raise InputError(f"Name the one notebook that the replies are for: {with_tag(LAST_CELL)}.")
    notebook = find(names[0])
    if "replies" not in notebook.types:
        raise unknown("replies", notebook.types, notebook.name)
    with collected_remarks():  # the notebook makes them
        recorded = elsewhere.parameters_of(path, elsewhere.read_rows(path))
    made_for = recorded.get("notebook", notebook.name)
    if made_for != notebook.name:
        raise InputError(f"{path} has the requests of {made_for}. Run that notebook.")
    recorded = {key: value for key, value in recorded.items() if key in _SETTINGS + _INPUTS}
    then = notebook.typed(recorded)
    now = notebook.typed(given)
    for key in _SETTINGS:
        if key in then and now.get(key, then[key]) != then[key]:
            raise InputError(
                f"{path} was written with {key} = {then[key]}, not {now[key]}. Leave {key} out, or "
                "write the requests again."
            )
    if given.get("model"):
        remark(
            f"`model` is not used with `replies`. To name the model, fill in its column in {path}."
        )
    return recorded | dict(given) | {"model": ""}
