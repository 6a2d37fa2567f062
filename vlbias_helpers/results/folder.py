"""Writing a run's tables and figures into its folder."""

import json
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from ..files import as_bytes, write_atomic
from ..hashing import content_hash
from ..notices import say
from ..plots.theme import as_file
from ..spreadsheets import csv_text
from ..stats.gaps import columns_first
from . import examples
from .locking import acquire
from .record import PREVIOUS, now, unmark
from .report import withdraw
from .stored import LABELS, NUMBERS


class Drawn(NamedTuple):
    files: dict[str, bytes]  # by their suffix
    marks: dict[str, bool]  # how the report is to show it


def drawn(figure: Figure, kinds: Iterable[str] = ("png",), **marks: bool) -> Drawn:
    return Drawn({kind: as_file(figure, kind) for kind in kinds}, marks)


def joined(families: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Families of findings as the one table of findings.csv."""
    empty = pd.DataFrame(columns=[*LABELS, *NUMBERS, "sentence", "headline"])
    table = pd.concat(list(families) or [empty], ignore_index=True)
    return columns_first(table, LABELS + NUMBERS).astype({"n_units": int})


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
        if "run.json" in names:  # a whole run was saved since
            return []
        if names and (self.path / "run.json").exists() and self._others != self._other_files():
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
        """The hashes of a stored run's files that `write` did not make."""
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            record = json.loads((self.path / "run.json").read_bytes())
            names = set(record["files"]) - set(record["sizes"])
            paths = (self.path / name for name in names)
            return {path.name: content_hash(path) for path in paths if path.is_file()}
        return {}

    def _open(self) -> None:
        self._lock = acquire(self.path)
        was_whole = (self.path / "run.json").exists()
        unmark(self.path)
        if was_whole and self._root:
            withdraw(self._root, [self.path])

    def _stamps(self) -> set[tuple[str, int]]:
        files = (path for path in self.path.glob("[!.]*") if path.is_file())
        return {(path.name, path.stat().st_mtime_ns) for path in files if path.name != PREVIOUS}

    def _clear_earlier(self) -> None:
        """An earlier run's figures and tables must not pass for this one's. Other files stay."""
        stale = [self.path / "findings.csv", self.path / "scores.parquet"]
        stale += self.path.glob("figures/[0-9][0-9].p[nd][gf]")
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            kept = json.loads((self.path / PREVIOUS).read_bytes())["kept"]
            stale += [self.path / name for name in kept]
        for path in stale:
            if path.parent.resolve().is_relative_to(self.path.resolve()):
                path.unlink(missing_ok=True)

    def _replace(self, files: Mapping[str, bytes], record: dict[str, Any]) -> None:
        """The new files are written aside, the old ones go, and only then the new ones move in.

        So wherever this is killed, the folder holds files of one run alone.
        """
        aside = self.path / ".new"
        try:
            for number, content in enumerate(files.values()):
                write_atomic(aside / str(number), content)
            write_atomic(aside / PREVIOUS, json.dumps(record, indent=1, default=str))
            self._clear_earlier()
            (aside / PREVIOUS).replace(self.path / PREVIOUS)  # it says what the next run must clear
            for number, name in enumerate(files):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(aside / str(number), self.path / name)
        finally:
            shutil.rmtree(aside, ignore_errors=True)

    def write(
        self,
        record: dict[str, Any],
        scores: pd.DataFrame,
        findings: pd.DataFrame,
        figures: Mapping[str, Drawn],
        kept: Mapping[str, str],
        written: Collection[str] = (),
    ) -> None:
        """Write the files, and list them in the record, with those `written` earlier.

        `figures` are by their caption.
        """
        if "image" in scores:
            scores = scores.assign(image=scores.image.map(str, na_action="ignore"))
        kept = {**kept, **examples.of_gaps(findings, scores)}
        texts = {**kept, "findings.csv": csv_text(findings)}
        files = {name: as_bytes(text) for name, text in texts.items()}
        files["scores.parquet"] = scores.to_parquet(index=False)
        record["figures"] = []
        for number, (caption, (kinds, marks)) in enumerate(figures.items(), 1):
            files |= {f"figures/{number:02}.{kind}": content for kind, content in kinds.items()}
            record["figures"].append(
                {"file": f"figures/{number:02}.png", "caption": caption} | marks
            )
        record["kept"] = sorted(kept)
        record["sizes"] = {name: len(content) for name, content in files.items()}
        self._open()  # a notebook's last cell may be run again
        self._replace(files, record)
        stamps = self._stamps()
        names = {name for name, _ in stamps - self._earlier}
        record["files"] = sorted(names | {name for name, _ in stamps if name in written})
        record["finished"] = now()

    def close(self) -> None:
        """Let other runs in."""
        self._lock.release(force=True)
