"""Where files live, how they are hashed, and how they are written without ever being seen half-done."""

import hashlib
import json
import os
import re
import uuid
from pathlib import Path, PurePath

import pandas as pd
import platformdirs

PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    return Path(os.environ.get("VLBIAS_CACHE") or platformdirs.user_cache_dir("vlbias")).expanduser().absolute()


def shipped(folder: str) -> Path:
    """`data`, `grids` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def write_atomic(path: Path, content: bytes | str) -> None:
    """A rename is atomic on local disks and on NFS, so a reader sees the whole file or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_hash(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def seed_from(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def sample_seed(seed: int, sample: int) -> int:
    """The seed of one of several samples of the same request."""
    return seed * 1_000_003 + sample


def content_hash(path: Path) -> str:
    """The hash of a file, or of every visible file below a folder."""
    if not path.is_dir():
        return _remembered_hash(path)
    return digest([(name.as_posix(), _remembered_hash(path / name)) for name in files_below(path)])


def _remembered_hash(path: Path) -> str:
    """Weights are hashed once. Any write moves a file's ctime, which no copying tool can set back."""
    stat = path.stat()
    if stat.st_size < 64 << 20:
        return file_hash(path)
    stamp = digest(str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    note = cache_dir() / "hashes" / stamp
    if not note.exists() or note.stat().st_size != 64:
        write_atomic(note, file_hash(path))
    return note.read_text()


_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guarded(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe before it makes it text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _is_number(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _is_number(text: str) -> bool:
    return re.fullmatch(r"-\d+(\.\d+)?", text) is not None


def csv_text(table: pd.DataFrame) -> str:
    return table.astype(object).map(guarded).rename(columns=guarded).to_csv(index=False, lineterminator="\n")


def files_named(folder: Path, name: str) -> list[Path]:
    """In or below a folder, outside hidden folders."""
    found = sorted(folder.rglob(name))
    return [path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


def is_litter(relative: PurePath) -> bool:
    return any(part.startswith(".") or part in {"__MACOSX", "Thumbs.db", "desktop.ini"} for part in relative.parts)


def files_below(folder: Path) -> list[Path]:
    """Every file that is not hidden, relative to the folder, in sorted order. Links to folders are followed."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here, real = Path(parent).relative_to(folder), Path(parent).resolve()
        folders[:] = [name for name in folders if not real.is_relative_to((real / name).resolve())]  # no loops
        found += [here / name for name in names if not is_litter(here / name) and (real / name).exists()]
    return sorted(found)
