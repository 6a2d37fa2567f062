"""Writing a run's tables and figures into its folder, one run at a time.

The system holds the lock, so a killed run leaves none behind.
"""

import errno
import json
import os
import shutil
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout
from matplotlib.figure import Figure

from .. import ownership
from ..files import as_bytes, drawings_folder, write_atomic
from ..hashing import content_hash
from ..notices import InputError, remark, say
from ..plots.theme import as_file
from ..spreadsheets import csv_text
from . import examples
from .record import now, own_files, unmark
from .report import check_pages, remove_pages, withdraw, write_report
from .stored import (
    ERROR,
    EXAMPLES,
    PENDING,
    PREVIOUS,
    RUNNER,
    TABLES,
    WHOLE,
    StoredRun,
    is_intact,
    record_in,
)

LENT = "VLBIAS_LOCKED"  # names the folder that the runner holds for its kernel
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP}
# A thread has one lock for a folder, so that a cell that is run again does not block itself.
_locks: WeakValueDictionary[tuple[Path, int], BaseFileLock] = WeakValueDictionary()


class InUse(InputError):
    """Another run holds the folder."""


def acquire(folder: Path) -> BaseFileLock:
    """The folder's lock. It lasts until it is released, or nothing refers to it."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    fresh = FileLock(folder / ".lock", timeout=0, thread_local=False)
    lock = _locks.setdefault((folder, threading.get_ident()), fresh)
    if os.environ.get(LENT) == str(folder):
        return lock
    try:
        lock.acquire()
    except Timeout:
        raise InUse(
            f"Another run is writing to {folder}. Wait for it, or name another folder. If it is a "
            "notebook that stopped halfway, shut down its kernel."
        ) from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        remark(f"The disk of {folder} has no locks. Start no other run there until this one ends.")
    return lock


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = acquire(folder)
    try:
        yield
    finally:
        lock.release()


RECORDS = [WHOLE, PENDING, PREVIOUS]


class Drawn(NamedTuple):
    files: dict[str, bytes]  # by their suffix
    marks: dict[str, Any]  # how the report is to show it


def drawn(figure: Figure, kinds: Iterable[str] = ("png",), **marks: bool) -> Drawn:
    shows = {"shows": vars(figure).get("shows", [])}
    return Drawn({kind: as_file(figure, kind) for kind in kinds}, marks | shows)


def check_usual(folder: Path) -> None:
    """Before the slow work, refuse a folder in which the user has files that a run may write."""
    figures = (f"figures/{path.name}" for path in folder.glob("figures/[0-9][0-9].p[nd][gf]"))
    usual = [*RECORDS, *TABLES, "checks.csv", EXAMPLES, *figures]
    ownership.check_free(folder, usual, own_files(folder))


class Folder:
    """Opening one locks it, and takes away its mark of a whole run. `close` unlocks it.

    Args:
        path: It is made if need be.
        root: Where the report on it lies; None where the runner writes that.
        live: Leave an earlier run whole until `write`. A notebook is often opened just to look.
    """

    def __init__(self, path: Path, root: Path | None, *, live: bool = False) -> None:
        self.path = path
        self._root = root
        if root:
            check_pages(root, [path])
        if live:
            self._lock = acquire(path)
        else:
            self._open()
        self.look()

    def look(self) -> None:
        """`written` will tell what has changed from here on."""
        self._earlier = self._stamps()
        self._others = self._other_files()

    def written(self) -> list[str]:
        """The files that were put here directly, such as a debiaser.

        A stored run that lists one of them with other content is no longer whole, and is withdrawn.
        """
        names = sorted(name for name, _ in self._stamps() - self._earlier)
        if WHOLE in names:  # a whole run was saved since
            return []
        if names and (self.path / WHOLE).exists() and self._others != self._other_files():
            was_held = self._lock.is_locked
            self._open()
            if not was_held:
                self.close()
            say(
                f"The run saved in {self.path} has left the report, since this cell replaced one "
                "of its files. Saving puts the new run in its place."
            )
        return names

    def _other_files(self) -> dict[str, str]:
        """The hashes of the earlier run's files that `write` did not make."""
        record = record_in(self.path / WHOLE) or record_in(self.path / PREVIOUS)
        names = set(record.get("files", [])) - set(record.get("sizes", TABLES))
        paths = (self.path / name for name in names)
        return {path.name: content_hash(path) for path in paths if path.is_file()}

    def _open(self) -> None:
        self._lock = acquire(self.path)
        was_whole = (self.path / WHOLE).exists()
        unmark(self.path)
        if was_whole and self._root:
            withdraw(self._root, [self.path])

    def _stamps(self) -> set[tuple[str, int]]:
        files = (path for path in self.path.glob("[!.]*") if path.is_file())
        return {(path.name, path.stat().st_mtime_ns) for path in files if path.name != PREVIOUS}

    def check_free(self, names: Iterable[str]) -> None:
        ownership.check_free(self.path, names, own_files(self.path))

    def _restore(self) -> None:
        """After a save that failed, the earlier run is whole again if nothing of it has changed."""
        earlier = StoredRun(self.path, record_in(self.path / PREVIOUS))
        if "finished" not in earlier.record or not is_intact(earlier):
            return
        saved = (self.path / PREVIOUS).stat().st_mtime_ns
        if all((self.path / name).stat().st_mtime_ns <= saved for name in self._other_files()):
            (self.path / PREVIOUS).replace(self.path / WHOLE)
            if self._root:
                with suppress(OSError):
                    write_report(self._root)

    def _replace(self, files: Mapping[str, bytes], record: dict[str, Any]) -> None:
        """The new files are written aside, the old ones go, and only then the new ones move in.

        So a full disk leaves the earlier run, and a kill leaves files of one run alone.
        """
        with ownership.aside(self.path) as aside:
            for number, content in enumerate(files.values()):
                write_atomic(aside / str(number), content)
            write_atomic(aside / PREVIOUS, json.dumps(record, indent=1, default=str))
            record["finished"] = now()
            write_atomic(aside / WHOLE, json.dumps(record, indent=1, default=str))
            stale = own_files(self.path).difference(RECORDS)
            stale |= ownership.unchanged(self.path, RUNNER) & {ERROR}
            unmark(self.path)
            if self._root:
                remove_pages(self._root, [self.path])
            for name in stale:
                (self.path / name).unlink()
            (aside / PREVIOUS).replace(self.path / PREVIOUS)  # it says what the next run must clear
            for number, name in enumerate(files):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(aside / str(number), self.path / name)
            # The runner marks the run whole, once the executed notebook is saved too.
            (aside / WHOLE).replace(self.path / (WHOLE if self._root else PENDING))
        if self._root:
            (self.path / PREVIOUS).unlink()

    def _with_drawings(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Drawings may have been paid for, so they are copied out of the cache, and stay."""
        cached = drawings_folder()
        drawn = [path for path in scores.image.dropna().unique() if Path(path).parent == cached]
        copies = {path: self.path.absolute() / "drawings" / Path(path).name for path in drawn}
        for path, copy in copies.items():
            if not copy.exists():  # its name is its content's hash
                write_atomic(copy, Path(path).read_bytes())
        moved = scores.image.map(lambda path: str(copies.get(path, path)), na_action="ignore")
        return scores.assign(image=moved)

    def write(
        self,
        record: dict[str, Any],
        scores: pd.DataFrame,
        findings: pd.DataFrame,
        figures: Mapping[str, Drawn],
        kept: Mapping[str, str],
        written: Collection[str] = (),
        *,
        private: bool,
    ) -> None:
        """Write the files, and last the record, which lists them with those `written` earlier.

        `figures` are by their caption. `private` lets private pictures stand beside the gaps.
        """
        if "image" in scores:
            scores = scores.assign(image=scores.image.map(str, na_action="ignore"))
        kept = {**kept, **examples.of_gaps(findings, scores, private=private)}
        texts = {**kept, "findings.csv": csv_text(findings)}
        files = {name: as_bytes(text) for name, text in texts.items()}
        record["figures"] = []
        for number, (caption, (kinds, marks)) in enumerate(figures.items(), 1):
            files |= {f"figures/{number:02}.{kind}": content for kind, content in kinds.items()}
            record["figures"].append(
                {"file": f"figures/{number:02}.png", "caption": caption} | marks
            )
        self._lock = acquire(self.path)  # a notebook's last cell may be run again
        self.check_free([*files, *TABLES, *RECORDS])
        if self._root:
            check_pages(self._root, [self.path])
        try:
            scores = self._with_drawings(scores) if "image" in scores else scores
            files["scores.parquet"] = scores.to_parquet(index=False)
            record["kept"] = sorted(kept)
            record["sizes"] = {name: len(content) for name, content in files.items()}
            record["files"] = self._listed(files, written)
            record.pop("finished", None)
            self._replace(files, record)
        except OSError:
            self._restore()
            raise

    def _listed(self, files: Iterable[str], written: Collection[str]) -> list[str]:
        """What lies directly in the folder, of these files and those that cells have put there."""
        stamps = self._stamps()
        direct = {name for name, _ in stamps - self._earlier}
        direct |= {name for name, _ in stamps if name in written}
        direct -= own_files(self.path)
        return sorted(direct | {name for name in files if "/" not in name})

    def close(self) -> None:
        """Let other runs in."""
        self._lock.release(force=True)
