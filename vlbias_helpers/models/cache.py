"""Results of model calls, on disk, keyed on content.

Each entry is one file, renamed into place. That needs no locks, which is what makes it safe after a
kill and on a cluster's shared disk, where SQLite's locking is not.
"""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..files import cache_dir, write_atomic
from ..hashing import digest
from ..notices import InputError, progress
from .dry_run import Call, is_dry, note

FORMAT = 1
FEATURES_GB = 20
_UNREADABLE = (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile)


class Cache:
    """One model's entries. `identity` holds everything but the input that can change a result."""

    def __init__(self, identity: object, *, enabled: bool) -> None:
        self.folder: Path | None = None
        if enabled:
            self.folder = cache_dir() / f"results-v{FORMAT}" / digest(identity)[:32]

    def _path(self, key: object) -> Path | None:
        name = digest(key)
        return self.folder / name[:2] / name[2:] if self.folder else None

    def holds(self, key: object) -> bool:
        path = self._path(key)
        return path is not None and path.exists()

    def get(self, key: object) -> Any:
        """The value, or None. A zip file carries checksums, so a damaged entry is a miss."""
        path = self._path(key)
        if path is None:
            return None
        with contextlib.suppress(*_UNREADABLE):
            entry = dict(np.load(io.BytesIO(path.read_bytes())))
            if "json" in entry:
                return json.loads(entry["json"].tobytes())
            return entry.get("array", entry or None)
        return None

    def put(self, key: object, value: Any) -> None:
        """Store an array, a dict of arrays, or a JSON value other than a dict."""
        path = self._path(key)
        if path is None:
            return
        if isinstance(value, np.ndarray):
            value = {"array": value}
        elif not isinstance(value, dict):
            value = {"json": np.frombuffer(json.dumps(value).encode(), np.uint8)}
        buffer = io.BytesIO()
        np.savez(buffer, **value)
        write_atomic(path, buffer.getvalue())

    def map(
        self,
        keys: Sequence[tuple],
        compute: Callable[[list[int]], Iterable[tuple[int, Any]]],
        label: str,
    ) -> list[Any]:
        """A value for each key. `compute` gets the missing positions, and yields (position, value).

        Values are stored as they come, so an interrupted call loses nothing. None marks a failure,
        and is not stored.
        """
        first: dict[tuple, int] = {}
        for position, key in enumerate(keys):
            first.setdefault(key, position)
        values = {position: self.get(key) for key, position in first.items()}
        missing = [position for position, value in values.items() if value is None]
        if missing:
            with progress(len(missing), label) as bar:
                for position, value in compute(missing):
                    values[position] = value
                    if value is not None:
                        self.put(keys[position], value)
                    bar.update()
        return [values[first[key]] for key in keys]

    def answer(
        self,
        keys: Sequence[tuple],
        requests: Sequence[Any],
        back_end: Callable[[list[Any]], Iterable[tuple[int, Any]]],
        label: str,
    ) -> list[Any]:
        """`map`, for a back end that gets the missing requests and yields positions among those."""
        if is_dry():
            values = [self.get(key) for key in keys]
            each = zip(keys, requests, values, strict=True)
            note(Call(self, back_end, label), {key: one for key, one, had in each if had is None})
            return values

        def compute(missing: list[int]) -> Iterator[tuple[int, Any]]:
            for place, value in back_end([requests[position] for position in missing]):
                yield missing[place], value

        return self.map(keys, compute, label)


class Features(Cache):
    """Image features, which are large and can be made again. Past a limit, the least used go."""

    def __init__(self, identity: object, *, enabled: bool) -> None:
        self.folder = (
            cache_dir() / f"features-v{FORMAT}" / digest(identity)[:32] if enabled else None
        )
        self._room = 0.0  # the bytes that may be added before the folder is measured again

    def get(self, key: object) -> Any:
        value = super().get(key)
        path = self._path(key)
        if path and value is not None:
            with contextlib.suppress(OSError):
                os.utime(path)
        return value

    def put(self, key: object, value: Any) -> None:
        super().put(key, value)
        self._room -= sum(array.nbytes for array in value.values())
        if self.folder and self._room < 0:
            self._prune(self.folder.parent)

    def _prune(self, root: Path) -> None:
        try:
            limit = float(os.environ.get("VLBIAS_FEATURES_GB") or FEATURES_GB) * 1e9
        except ValueError:
            raise InputError("VLBIAS_FEATURES_GB must be a number, such as 20.") from None
        files = []
        for path in root.glob("*/*/[!.]*"):
            with contextlib.suppress(OSError):  # another process may have removed it
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in files)
        for _, size, path in sorted(files):
            if total <= 0.9 * limit:
                break
            path.unlink(missing_ok=True)
            total -= size
        self._room = 0.1 * limit
