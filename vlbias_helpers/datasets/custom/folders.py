"""A folder's labels: from its own tables, or else from the names of its files."""

import os
import re
from pathlib import Path

import pandas as pd

from ...files import files_below
from ...images import SUFFIXES, is_picture
from ...notices import InputError, collected_remarks, listing, remark
from ..labels import clean, folded, same_groups
from .paths import resolved
from .tables import NoHeader, read_table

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
