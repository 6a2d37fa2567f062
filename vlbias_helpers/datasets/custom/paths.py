"""Finding the pictures that a manifest names."""

import os
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

import pandas as pd

from ...images import SUFFIXES, check_images
from ...notices import InputError, listing, remark
from ..labels import folded

# Where CelebA's pictures lie, seen from its list of attributes, in the usual downloads.
_CELEBA = ["img_align_celeba", "img_align_celeba/img_align_celeba", "../Img/img_align_celeba"]


def resolved(manifest: Path, names: pd.Series) -> list[str]:
    """Absolute paths, allowing for backslashes, another letter case and another machine's root."""
    finder = _Finder(_base(manifest, names))
    paths = {row: finder.here(name) for row, name in names.items()}
    paths |= _rebased(manifest, finder, names[[path is None for path in paths.values()]])

    paths |= _with_suffixes(manifest, finder, names[[path is None for path in paths.values()]])
    found = [
        str(path.resolve()) if ".." in path.parts else os.path.normpath(path)
        for path in paths.values()
        if path
    ]
    absent = [row for row, path in paths.items() if not path]
    if absent:
        problems = [
            f"{manifest.name}, row {row}: no picture at {names[row][:200]!r}." for row in absent
        ]
        check_images(found, known=problems, hint=_hint(manifest, names[absent[0]]))
    return found


def _with_suffixes(
    manifest: Path, finder: "_Finder", names: pd.Series
) -> dict[Hashable, Path | None]:
    """A table may have each picture's id, where the file is ID.jpg."""
    found: dict[Hashable, Path | None] = {}
    for row, name in names.items():
        fits = {finder.here(name + suffix) for suffix in SUFFIXES} - {None}
        if len(fits) > 1:
            files = listing(sorted(path.name for path in fits if path))
            raise InputError(f"{manifest}, row {row}: {name} could be {files}. Add its suffix.")
        if fits:
            found[row] = fits.pop()
        elif not found:  # so that a table whose pictures are elsewhere is refused quickly
            break
    if found:
        remark(f"{manifest}: {len(found)} picture(s) were found by adding a suffix, such as .jpg.")
    return found


def _base(manifest: Path, names: pd.Series) -> Path:
    for name in names[:1]:
        for folder in (manifest.parent / below for below in ["", *_CELEBA]):
            if os.path.isfile(folder / name):  # noqa: PTH113  (never raises)
                return folder
    return manifest.parent


def _hint(manifest: Path, name: str) -> str:
    """Say where a missing picture seems to be, without taking the guess for it."""
    hint = f"Paths are read from the manifest's own folder, {manifest.parent}."
    file = PureWindowsPath(name).name
    nearby = [manifest.parent, manifest.parent.parent / PureWindowsPath(name).parent.as_posix()]
    for folder in [*nearby, *sorted(manifest.parent.glob("*/"))]:
        if os.path.isfile(folder / file):  # noqa: PTH113
            return f"{hint} There is a {file} in {folder}: move the manifest, or mend its paths."
    return f"{hint} Move the manifest, or mend its paths."


class _Finder:
    """Looks below one folder, and lists each folder at most once."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._entries = cache(_entries)

    def here(self, name: str) -> Path | None:
        direct = self.base / os.path.expanduser(name)  # noqa: PTH111  (never raises)
        if os.path.isfile(direct):  # noqa: PTH113
            return direct
        typed = PureWindowsPath(name)
        return None if typed.anchor else self.file(typed.parts)

    def file(self, parts: Sequence[str]) -> Path | None:
        path = self.loosely(parts)
        return path if path and path.is_file() else None

    def loosely(self, parts: Sequence[str]) -> Path | None:
        here = self.base
        for part in parts:
            exact = os.path.exists(here / part)  # noqa: PTH110
            matches = [part] if exact else self._entries(here).get(folded(part), [])
            if len(matches) != 1:
                return None
            here /= matches[0]
        return here


def _entries(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        found.setdefault(folded(entry.name), []).append(entry.name)
    return found


def _ending(finder: _Finder, name: str) -> tuple[str, ...]:
    """Of another machine's absolute path, the longest ending that is a file here."""
    typed = PureWindowsPath(name)
    if not typed.anchor or (not typed.drive and os.path.isdir(typed.parent.as_posix())):  # noqa: PTH112
        return ()
    for start in range(1, len(typed.parts)):
        ending = typed.parts[start:]
        if finder.file(ending):
            return ending
        if finder.loosely(ending[:-1]):  # its folder is here, so a file elsewhere is a namesake
            break
    return ()


def _rebased(manifest: Path, finder: _Finder, names: pd.Series) -> dict[Hashable, Path | None]:
    """The rows of another machine whose pictures lie here, where there can be no doubt which."""
    endings = {row: _ending(finder, name) for row, name in names.items()}
    roots = {
        row: PureWindowsPath(names[row]).parents[len(ending) - 1]
        for row, ending in endings.items()
        if ending
    }
    # Where some rows kept their folders, a row that fits only without its own has met a namesake.
    kept = {root for row, root in roots.items() if len(endings[row]) > 1}
    rows = [row for row, root in roots.items() if kept.isdisjoint(root.parents)]
    paths = {row: finder.file(endings[row]) for row in rows}

    first_row: dict[Path | None, Hashable] = {}
    for row, path in paths.items():
        other = first_row.setdefault(path, row)
        if roots[other] != roots[row]:
            raise InputError(
                f"{manifest}, rows {listing([other, row])}: {names[other]!r} and {names[row]!r} "
                f"are not here, and both would be {path}. Give paths from the manifest's folder."
            )
    if rows:
        remark(
            f"{manifest}: {len(rows)} paths of another machine were found here, such as "
            f"{names[rows[0]]} as {paths[rows[0]]}."
        )
    return paths
