"""run.json: what a run used and left out. A result folder is a whole run only while it has one."""

import json
import math
import platform
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..files import PathLike, write_atomic
from ..hashing import content_hash, digest, file_hash
from ..models import Model
from ..models.base import devices_used, paths_used, served_by
from ..notices import Fallback, Incomplete, Remark, Sampled, Unconfirmed
from ..ownership import is_inside
from .stored import FORMAT, PENDING, PREVIOUS, TABLES, WHOLE, record_in

_LIBRARIES = [
    *["vlbias", "torch", "transformers", "open_clip_torch"],
    *["numpy", "pandas", "scipy", "statsmodels", "pillow"],
]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def empty_entries() -> dict[str, Any]:
    """The parts of a record that fill up as a run goes."""
    return {
        "models": [],
        "fallbacks": [],
        "remarks": [],
        "not_run": [],
        "notes": [],
        "conclusions": [],
        "data": {},
    }


def base_record(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    libraries = {library: version(library) for library in _LIBRARIES}
    return {
        "format": FORMAT,
        "notebook": name,
        "title": name,
        "parameters": parameters,
        "seed": parameters.get("seed"),
        "sampled": False,
        "lesson": False,
        "files": [],
        "figures": [],
        **empty_entries(),
        "versions": {"python": platform.python_version()} | libraries,
        "started": now(),
    }


def add_once(record: dict[str, Any], key: str, entry: object) -> bool:
    """Whether the entry was new to that list."""
    if entry in record[key]:
        return False
    record[key].append(entry)
    return True


def add_remark(record: dict[str, Any], remark: Remark) -> bool:
    """Whether the remark was new."""
    if isinstance(remark, Incomplete):
        record["incomplete"] = True
    if isinstance(remark, Unconfirmed):
        record["unconfirmed"] = True
    if isinstance(remark, Sampled):
        record["sampled"] = True
    return add_once(record, "fallbacks" if isinstance(remark, Fallback) else "remarks", str(remark))


def add_sources(
    record: dict[str, Any],
    models: Iterable[Model | None],
    data: Mapping[str, pd.DataFrame | PathLike],
) -> None:
    """Models' revisions, and the hashes of files and of tables, with their images' content."""
    for model in models:
        if model is not None:
            add_once(record, "models", model.describe())
    for name, source in data.items():
        if isinstance(source, pd.DataFrame):
            record["data"][name] = {"rows": len(source), "sha256": _table_hash(source)}
        elif source:
            record["data"][name] = {"sha256": content_hash(Path(source).expanduser())}


def add_devices(record: dict[str, Any]) -> None:
    """Where and how each model ran. One whose weights were never loaded here is left out."""
    names = [model.get("base_name", model["name"]) for model in record["models"]]
    record["devices"] = {name: devices_used[name] for name in names if name in devices_used}
    record["paths"] = {name: paths_used[name] for name in names if name in paths_used}
    record["served"] = {name: served_by[name] for name in names if name in served_by}


def _table_hash(table: pd.DataFrame) -> str:
    for name in {"image", "image_man", "image_woman"} & set(table):
        table = table.assign(**{name: table[name].map(file_hash, na_action="ignore")})
    return digest(table.to_csv(index=False))


def own_files(folder: Path) -> set[str]:
    """The records in a folder, with the tables and figures that they list.

    One that has grown was edited, and is the user's. One that is shorter was damaged.
    """
    own = set()
    for name in (WHOLE, PENDING, PREVIOUS):
        record = record_in(folder / name)
        if not record:
            continue
        listed = [*record.get("kept", []), *record.get("sizes", [])]
        listed += [figure["file"] for figure in record.get("figures", [])]
        listed += [table for table in TABLES if table in record.get("files", [])]
        for file in filter(is_inside, listed):
            size = record.get("sizes", {}).get(file, math.inf)
            if (folder / file).is_file() and (folder / file).stat().st_size <= size:
                own.add(file)
        own.add(name)
    return own


def unmark(folder: Path) -> None:
    """From here on the folder is not a whole run. Earlier tables stay until new ones exist."""
    if (folder / WHOLE).exists():
        (folder / WHOLE).replace(folder / PREVIOUS)
    (folder / PENDING).unlink(missing_ok=True)


def mark_whole(folder: Path, record: dict[str, Any]) -> None:
    write_atomic(folder / WHOLE, json.dumps(record, indent=1, default=str))
    for stale in (PENDING, PREVIOUS):
        (folder / stale).unlink(missing_ok=True)
