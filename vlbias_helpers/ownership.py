"""vlbias replaces or removes only what it can show that it wrote.

A folder's ledger holds the hash of each file that was written there, by the task that wrote it. So
a file that was edited since is the user's. A run's tables and figures are listed in its run.json.
"""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from .files import write_atomic
from .hashing import file_hash
from .notices import InputError, listing

LEDGER = ".vlbias.json"
FORMAT = 1
_UNDER_WAY = ""  # in place of the hash of a file that is still being written


def ledger(folder: Path) -> dict[str, dict[str, str]]:
    """For each task, the names of its files with their hashes."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads((folder / LEDGER).read_bytes())
        if stored["format"] == FORMAT:
            return {task: dict(files) for task, files in stored["tasks"].items()}
    return {}


def is_inside(name: str) -> bool:
    """A list of files may have come from elsewhere, and must not lead out of its folder."""
    return not PurePath(name).is_absolute() and ".." not in PurePath(name).parts


def unchanged(folder: Path, task: str) -> set[str]:
    """The files of a task that are still as it wrote them."""
    return {
        name
        for name, written in ledger(folder).get(task, {}).items()
        if is_inside(name)
        and (folder / name).is_file()
        and written in {_UNDER_WAY, file_hash(folder / name)}
    }


def check_free(folder: Path, names: Iterable[str], own: Collection[str] = ()) -> None:
    """Refuse if one of these names is taken by something other than vlbias's `own` files."""
    taken = sorted({name for name in names if (folder / name).exists()} - set(own))
    if taken:
        raise InputError(
            f"{folder} already has {listing(taken)}, which vlbias did not write, or which has "
            "been edited since. Nothing was changed. Move or delete that, or name another place."
        )


def _enter(folder: Path, task: str, hashes: dict[str, str]) -> None:
    tasks = ledger(folder) | {task: hashes}
    write_atomic(folder / LEDGER, json.dumps({"format": FORMAT, "tasks": tasks}, indent=1))


def _close(folder: Path, task: str, names: Iterable[str]) -> None:
    present = [name for name in names if (folder / name).is_file()]
    _enter(folder, task, {name: file_hash(folder / name) for name in present})


@contextmanager
def writing(folder: Path, task: str, names: Collection[str]) -> Iterator[None]:
    """Around the writing of files that `check_free` allowed. They stay ours even after a kill."""
    _enter(folder, task, dict.fromkeys(names, _UNDER_WAY))
    try:
        yield
    finally:
        _close(folder, task, names)


@contextmanager
def aside(folder: Path) -> Iterator[Path]:
    """A hidden scratch folder on the same disk, from which a move needs no room."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".vlbias-", dir=folder) as scratch:
        yield Path(scratch)


def move_in(folder: Path, task: str, made: Path) -> None:
    """Move the files below `made` into the folder, in place of those that the task wrote before."""
    names = [path.relative_to(made).as_posix() for path in made.rglob("*") if path.is_file()]
    earlier = unchanged(folder, task)
    there = [name for name in names if (folder / name).is_file()]
    same = {name for name in there if file_hash(folder / name) == file_hash(made / name)}
    check_free(folder, names, earlier | same)
    with writing(folder, task, earlier.union(names)):
        for name in earlier.difference(names):
            (folder / name).unlink()
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(made / name, folder / name)


def write(folder: Path, task: str, files: Mapping[str, bytes | str]) -> None:
    """Write all of a task's files or none, in place of those that it wrote before."""
    with aside(folder) as made:
        for name, content in files.items():
            write_atomic(made / name, content)
        move_in(folder, task, made)
