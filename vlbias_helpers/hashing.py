"""Hashes of values, files and folders, and the seeds and samples that are made from them.

A seed depends on names, and not on the order in which things are asked for.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from .files import PathLike, cache_dir, files_below, write_atomic


def file_hash(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def content_hash(path: Path) -> str:
    """The hash of a file, or of every visible file below a folder."""
    if not path.is_dir():
        return _remembered_hash(path)
    return digest([(name.as_posix(), _remembered_hash(path / name)) for name in files_below(path)])


def _remembered_hash(path: Path) -> str:
    """Weights are hashed once. A write moves a file's ctime, which no copying tool can set back."""
    stat = path.stat()
    if stat.st_size < 64 << 20:
        return file_hash(path)
    times = (stat.st_mtime_ns, stat.st_ctime_ns)
    note = cache_dir() / "hashes" / digest(str(path.resolve()), stat.st_ino, stat.st_size, *times)
    if not note.exists() or note.stat().st_size != 64:
        write_atomic(note, file_hash(path))
    return note.read_text()


def seed_from(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def sample_seed(seed: int, sample: int) -> int:
    """The seed of one of several samples of the same request."""
    return seed * 1_000_003 + sample


def pick(names: Iterable[str], count: int, seed: int) -> list[str]:
    """A seeded sample. A smaller one is part of a larger one, so notebooks share cached work."""
    return sorted(set(names), key=lambda name: seed_from(seed, name))[:count]
