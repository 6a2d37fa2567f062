"""Parquet as Hugging Face writes it: with the pictures inside, and labels as named integers."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ...files import cache_dir, write_atomic
from ...hashing import content_hash, digest
from ...images import picture_suffix
from ...notices import InputError
from ..download import blob_hash


def read_parquet(path: Path) -> pd.DataFrame:
    """Rows numbered from 1. An embedded picture becomes the path of its copy in the cache."""
    import pyarrow.parquet

    frame = pd.read_parquet(path, dtype_backend="pyarrow")
    if frame.index.name:
        frame = frame.reset_index()
    frame = frame.astype(object).set_axis(range(1, len(frame) + 1))

    names = _label_names(pyarrow.parquet.read_schema(path))
    for place, name in enumerate(list(frame)):
        if name in names:
            frame[name] = _named(path, frame[name], names[name])
        elif any(map(_is_picture, frame[name])):
            folder = cache_dir() / "embedded" / content_hash(path)[:24] / str(place)
            frame[name] = [_saved(cell, folder / str(row)) for row, cell in frame[name].items()]
    return frame


def read_labels(path: Path) -> pd.DataFrame | None:
    """The plain columns of a file with embedded pictures, which stay unread. Otherwise None."""
    import pyarrow.parquet

    try:
        schema = pyarrow.parquet.read_schema(path)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: not a whole Parquet file ({error}). Download it again."
        ) from None
    if _picture_column(schema) is None:
        return None
    plain = [column.name for column in schema if not pyarrow.types.is_nested(column.type)]
    frame = pd.read_parquet(path, columns=plain, dtype_backend="pyarrow")
    frame = frame.astype(object).set_axis(range(1, len(frame) + 1))
    for name, names in _label_names(schema).items():
        frame[name] = _named(path, frame[name], names)
    return frame


def unpack_rows(path: Path, rows: set[int]) -> dict[int, str]:
    """By row, from 1: a copy in the cache of its picture. Only the parts that hold one are read."""
    import pyarrow.parquet

    saved = {}
    with pyarrow.parquet.ParquetFile(path) as file:
        column = _picture_column(file.schema_arrow)
        first = 1
        for part in range(file.num_row_groups):
            span = range(first, first + file.metadata.row_group(part).num_rows)
            first = span.stop
            if rows.isdisjoint(span):
                continue
            cells = file.read_row_group(part, [column]).column(0)
            for row in rows.intersection(span):
                content = _content(cells[row - span.start].as_py())
                if not picture_suffix(content):
                    raise InputError(f"{path}, row {row}: it holds no picture. Download it again.")
                folder = cache_dir() / "embedded" / digest(path.name)[:24]
                saved[row] = str(_saved(content, folder / f"{row}-{blob_hash(content)[:16]}"))
    return saved


def _picture_column(schema: Any) -> str | None:
    for column in schema:
        inner = {column.type.field(place).name for place in range(column.type.num_fields)}
        if inner == {"bytes", "path"}:
            return column.name
    return None


def _label_names(schema: Any) -> dict[str, list[str]]:
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return {
        name: feature["names"]
        for name, feature in about.get("info", {}).get("features", {}).items()
        if name in schema.names and isinstance(feature, dict) and "names" in feature
    }


def _named(path: Path, numbers: pd.Series, names: list[str]) -> pd.Series:
    """Hugging Face marks a row that has no label with -1."""
    labels = numbers.map(dict(enumerate(names)) | {-1: ""})
    unnamed = numbers[labels.isna() & numbers.notna()]
    if unnamed.isin(names).any():  # the names were put in, and the metadata left as it was
        return numbers
    if len(unnamed):
        raise InputError(
            f"{path}, row {unnamed.index[0]}: {numbers.name} is {unnamed.iloc[0]}, but the file "
            f"names only {len(names)} labels, from 0. Save it again with all their names."
        )
    return labels


def _content(cell: Any) -> bytes:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else b""


def _is_picture(cell: Any) -> bool:
    if _content(cell):
        return bool(picture_suffix(_content(cell)))
    return isinstance(cell, dict) and cell.keys() == {"bytes", "path"}


def _saved(cell: Any, stem: Path) -> str | None:
    content = _content(cell)
    if not content:
        return cell.get("path") if isinstance(cell, dict) else None
    target = stem.with_suffix(picture_suffix(content))
    if not target.exists():
        write_atomic(target, content)
    return str(target)
