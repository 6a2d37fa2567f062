"""The user's own pictures as a table: from a manifest, a folder or a zip archive."""

import errno
import os
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

import pandas as pd

from ...files import PathLike, cache_dir, files_below, is_litter, write_atomic
from ...hashing import content_hash
from ...images import SUFFIXES, check_images, is_picture
from ...notices import InputError, collected_remarks, listing, remark
from ..design import copies, in_words
from ..labels import clean, folded, merged_labels, same_groups
from .paths import resolved
from .tables import NoHeader, read_table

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


_CAMERA_NAMES = {
    "",
    "img",
    "image",
    "images",
    "dsc",
    "photo",
    "pic",
    "picture",
    "frame",
    "face",
    "download",
}


def from_layout(folder: Path, files: list[Path]) -> pd.DataFrame:
    """The pictures among a folder's files, laid out as GROUP/*.jpg or SCENE/GROUP.png."""
    pictures = [path for path in files if is_picture(path)]
    if not pictures:
        raise InputError(f"{folder}: no pictures were found ({', '.join(sorted(SUFFIXES))}).")
    others = [path for path in files if not is_picture(path)]
    if others:
        remark(
            f"{folder}: {len(others)} file(s) are not pictures of a known type, and were left "
            f"out: {listing(others)}. If one holds the labels, name it in place of the folder."
        )
    wrapping = os.path.commonprefix([path.parts[:-2] for path in pictures])  # as a zip leaves
    astray = [path for path in pictures if len(path.parts) != len(wrapping) + 2]
    if astray:
        raise InputError(
            f"{folder}: pictures must lie as GROUP/*.jpg or SCENE/GROUP.png. Name a manifest, or "
            f"move these: {listing(astray)}."
        )
    rows = pd.DataFrame(
        [(str(folder / path), clean(path.parent.name), clean(path.stem)) for path in pictures],
        [path.as_posix() for path in pictures],
        ["image", "folder", "stem"],
    )

    # File names are groups where they recur between folders, and are not just numbering.
    stems = rows.stem.map(folded)
    recurring = stems.duplicated(keep=False).mean() > 0.5
    bare = set(stems.str.replace(r"[\d\s()_-]+", "", regex=True))
    many = rows.folder.nunique() < stems.nunique()
    numbered = len(bare) < stems.nunique() and (bare <= _CAMERA_NAMES or many)
    if recurring and not numbered and stems.nunique() > 1:
        remark(
            f"{folder} was read as SCENE/GROUP.png. If its folders are the groups, name a "
            "manifest instead."
        )
        return rows.rename(columns={"folder": "scene", "stem": "group"})
    if recurring:
        remark(
            f"{folder} was read as GROUP/*.jpg, with no scenes. If its file names are the groups, "
            "name a manifest."
        )
    return rows.rename(columns={"folder": "group"}).drop(columns="stem")


IMAGE_COLUMN = {"image": ["file", "filename", "file_name", "image_path", "path"]}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
_METADATA = {"metadata", "manifest"}
_SPLIT = re.compile(
    r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)[\W\d_]*(set)?", re.IGNORECASE
)


def from_folder(folder: Path) -> pd.DataFrame:
    """A file called metadata or manifest is always used; another table where the layout is mute."""
    files = files_below(folder)
    pictures = [path for path in files if is_picture(path)]
    beside = {path.with_suffix("") for path in pictures}  # a picture's own caption is no table
    candidates = [
        path
        for path in files
        if path.suffix.lower() in TABLE_SUFFIXES and path.with_suffix("") not in beside
    ]
    layout = _telling_layout(folder, files)
    tables = _tables(folder, [path for path in candidates if path.stem.lower() in _METADATA])
    if not tables and layout is None:
        tables = _tables(folder, candidates)
        _check_one_data_set(folder, tables)
    if not tables:
        if candidates and _in_splits(pictures):
            raise InputError(
                f"{folder}: its folders are splits and not groups, and no column of "
                f"{listing(candidates)} names the pictures. Call that column `image`."
            )
        return from_layout(folder, files)

    remark(f"{folder}: the labels were read from {listing(tables)}.")
    rows = _joined(folder, tables)
    listed = set(rows.image)
    unlisted = [path for path in pictures if os.path.normpath(folder / path) not in listed]
    if unlisted:
        remark(
            f"{folder}: {len(unlisted)} picture(s) have no row, and were left out: "
            f"{listing(unlisted)}."
        )
    return rows if layout is None else _with_layout(folder, rows, layout)


def _in_splits(paths: list[Path]) -> bool:
    return bool(paths) and all(_SPLIT.fullmatch(path.parent.name) for path in paths)


def _telling_layout(folder: Path, files: list[Path]) -> pd.DataFrame | None:
    """The layout's labels, where they are groups: at least two, and not train and test."""
    if _in_splits([path for path in files if is_picture(path)]):
        return None
    try:
        with collected_remarks():
            layout = from_layout(folder, files)
    except InputError:
        return None
    return layout if layout.group.nunique() > 1 else None


def _tables(folder: Path, files: list[Path]) -> dict[Path, pd.DataFrame]:
    """Those of the files that are tables of pictures."""
    tables = {}
    for path in files:
        try:
            with collected_remarks() as held:
                tables[path] = read_table(folder / path, IMAGE_COLUMN)
        except NoHeader:
            continue
        for note in held:
            remark(str(note))
    return tables


def _check_one_data_set(folder: Path, tables: dict[Path, pd.DataFrame]) -> None:
    """Shards and splits belong together. Tables elsewhere may be other crops of the same people."""
    alike = len({frozenset(table) for table in tables.values()}) <= 1
    together = len({path.parent for path in tables}) <= 1 or _in_splits(list(tables))
    if not (alike and together):
        raise InputError(
            f"{folder} holds several tables of pictures. Name the one to use, or its folder: "
            f"{listing(tables)}."
        )


def _joined(folder: Path, tables: dict[Path, pd.DataFrame]) -> pd.DataFrame:
    parts = []
    for path, table in tables.items():
        found = table.assign(image=resolved(folder / path, table.image))
        parts.append(found.set_axis([f"{row} of {path.as_posix()}" for row in table.index]))
    return pd.concat(parts).fillna("")


def _with_layout(folder: Path, rows: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
    """What the folders' names say is kept, unless a column says it already."""
    by_picture = layout.set_index(layout.image.map(os.path.normpath)).drop(columns="image")
    for name in by_picture:
        labels = rows.image.map(by_picture[name])
        said = name in rows or any(
            same_groups(labels, rows[other]) for other in rows if other != "image"
        )
        if labels.notna().all() and not said:
            remark(f"{folder}: the column {name} comes from the names of its folders and files.")
            rows = rows.assign(**{name: labels})
    return rows
