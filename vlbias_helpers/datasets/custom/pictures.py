"""The user's own pictures as a table: from a manifest, a folder or a zip archive."""

import errno
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

import pandas as pd

from ...files import PathLike, cache_dir, is_litter, write_atomic
from ...hashing import content_hash
from ...images import SUFFIXES, check_images
from ...notices import InputError, listing, remark
from ..design import copies, in_words
from ..labels import merged_labels, same_groups
from .folders import IMAGE_COLUMN, TABLE_SUFFIXES, from_folder
from .paths import resolved
from .tables import read_table

MAX_BYTES = 50 << 30
MAX_MEMBER_BYTES = 1 << 30
MAX_MEMBERS = 2_000_000
_BAD_NAME = {errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST}


def unpack(archive: Path, also: Collection[str] = ()) -> Path:
    """The folder in the cache with the archive's pictures, and files with a suffix in `also`."""
    folder = cache_dir() / "unpacked" / (content_hash(archive)[:24] + ("-all" if also else ""))
    suffixes = {*SUFFIXES, *also}
    try:
        with zipfile.ZipFile(archive) as source:
            _check(archive, source.infolist())
            seen = set()  # of two members with one name, the first counts
            for member in source.infolist():
                name = PureWindowsPath(member.filename)  # takes either slash
                target = folder / name.as_posix()
                wanted = name.suffix.lower() in suffixes and not is_litter(name)
                if wanted and not member.is_dir() and target not in seen:
                    seen.add(target)
                    if not _is_whole(target, member):
                        write_atomic(target, source.read(member))
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError) as error:
        raise InputError(
            f"{archive} is not a whole, open zip archive ({error}). Unpack it, and name the folder."
        ) from None
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        raise InputError(
            f"{archive} holds a name that is too long, or is both a file's and a folder's "
            f"({error.strerror}: ...{str(error.filename)[-60:]}). Rename it, and zip it again."
        ) from None
    return folder


def _is_whole(path: Path, member: zipfile.ZipInfo) -> bool:
    if not path.is_file() or path.stat().st_size != member.file_size:
        return False
    return zlib.crc32(path.read_bytes()) == member.CRC


def _check(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    sizes = [member.file_size for member in members]  # zipfile reads no more than is declared
    largest = max(sizes, default=0)
    if len(sizes) > MAX_MEMBERS or sum(sizes) > MAX_BYTES or largest > MAX_MEMBER_BYTES:
        raise InputError(
            f"{archive} is over the limit of {MAX_BYTES >> 30} GiB unpacked, "
            f"{MAX_MEMBER_BYTES >> 30} GiB a file, or {MAX_MEMBERS:,} files. Unpack it yourself, "
            "and name the folder."
        )
    for member in members:
        name = PureWindowsPath(member.filename)
        if name.anchor or ".." in name.parts:
            raise InputError(
                f"{archive} holds {name.as_posix()!r}. Members must stay inside the archive's own "
                "folder."
            )


def read_images(path: PathLike) -> pd.DataFrame:
    """A manifest, a folder or a zip archive as a table: `image`, then its labels as text.

    `image` is an absolute path. Every picture is decoded once, so that all the bad ones are found
    before a model loads.

    Args:
        path: A manifest (CSV, TSV, xlsx, JSON, Parquet or CelebA's list), with paths relative to
            itself. Or a folder or zip archive that holds one, or is laid out as GROUP/*.jpg or
            SCENE/GROUP.png.

    Example:
        >>> manifest = datasets.write_example("study")
        >>> list(datasets.read_images(manifest))
        ['image', 'scene', 'gender', 'skin_tone']
    """
    rows = read_numbered(path)
    alike = copies(rows)
    if alike:
        remark(
            f"{path}: these files are identical, and a study counts them once: {in_words(alike)}."
        )
    return rows.reset_index(drop=True)


def read_numbered(path: PathLike) -> pd.DataFrame:
    """Indexed by the rows' numbers in their file."""
    path = Path(path).expanduser().absolute()
    folder = as_folder(path)
    if folder:
        rows = from_folder(folder)
    else:
        rows = read_table(path, IMAGE_COLUMN)
        rows["image"] = resolved(path, rows.image)
    return checked(path, with_scene(path, rows))


def as_folder(path: Path) -> Path | None:
    """A folder itself, or an archive's contents."""
    if path.suffix.lower() == ".zip" and path.is_file():
        return unpack(path, also=TABLE_SUFFIXES)
    return path if path.is_dir() else None


def with_scene(path: PathLike, rows: pd.DataFrame) -> pd.DataFrame:
    """Of an id and a name that say the same, the name: questions and figures use it."""
    others = [name for name in ("scene_id", "scene_name") if name in rows]
    if "scene" in rows or not others:
        return rows
    if len(others) == 2 and same_groups(rows.scene_id, rows.scene_name):
        rows = rows.drop(columns=others.pop(0))
    remark(f"{path}: the column {others[0]} was read as scene.")
    return rows.rename(columns={others[0]: "scene"})


def checked(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """Each picture once, readable, and with one spelling of each label."""
    labels = {name: merged_labels(path, rows[name]) for name in rows if name != "image"}
    rows = pd.DataFrame({"image": rows.image} | labels)
    repeated = rows.duplicated()
    if repeated.any():
        remark(
            f"{path}: row {listing(rows.index[repeated])} repeats an earlier row, and was left out."
        )
        rows = rows[~repeated]
    clashing = rows.index[rows.image.duplicated(keep=False)]
    if len(clashing):
        raise InputError(
            f"{path}, rows {listing(clashing)}: one picture has different labels. Keep one row."
        )
    check_images(rows.image)
    return rows
