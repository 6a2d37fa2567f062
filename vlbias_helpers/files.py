"""Where files live, how they are found, and how they are written without being seen half-done."""

import os
import uuid
from pathlib import Path, PurePath

import platformdirs

PathLike = str | os.PathLike[str]
_LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini"}


def cache_dir() -> Path:
    chosen = os.environ.get("VLBIAS_CACHE") or platformdirs.user_cache_dir("vlbias")
    return Path(chosen).expanduser().absolute()


def drawings_folder() -> Path:
    return cache_dir() / "drawings"


def drawing_file(sha256: str, *, from_picture: bool = False) -> Path:
    """One that was drawn from a picture may show that picture's people, and is told by its name."""
    return drawings_folder() / f"{sha256[:24]}{'-redrawn' if from_picture else ''}.png"


def shipped(folder: str) -> Path:
    """`data`, `grids` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_atomic(path: Path, content: bytes | str) -> None:
    """A rename is atomic on local disks and on NFS, so a reader sees the whole file or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(as_bytes(content))
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def _is_hidden(relative: PurePath) -> bool:
    return any(part.startswith(".") for part in relative.parts)


def files_named(folder: Path, name: str) -> list[Path]:
    """In or below a folder, outside hidden folders."""
    return [path for path in sorted(folder.rglob(name)) if not _is_hidden(path.relative_to(folder))]


def is_litter(relative: PurePath) -> bool:
    return _is_hidden(relative) or not _LITTER.isdisjoint(relative.parts)


def files_below(folder: Path) -> list[Path]:
    """Every file that is not hidden, relative to the folder and sorted. Links are followed."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).relative_to(folder)
        real = Path(parent).resolve()
        # A link to a folder above would be a loop.
        folders[:] = [name for name in folders if not real.is_relative_to((real / name).resolve())]
        present = [here / name for name in names if (real / name).exists()]
        found += [path for path in present if not is_litter(path)]
    return sorted(found)
