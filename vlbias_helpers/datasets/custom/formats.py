"""A file's rows of cells, whatever its format. Which row is the header is for `tables` to say."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...files import cache_dir, write_atomic
from ...hashing import content_hash, digest
from ...images import picture_suffix
from ...nesting import MAX_DEPTH, TooDeep, check_nesting
from ...notices import InputError, listing, remark
from ..download import blob_hash
from ..labels import column_name

MAX_BYTES = 1 << 30
SEPARATORS = ",;\t|"
_COCO_LAYOUT = {"id", "width", "height", "license", "coco_url", "flickr_url", "date_captured"}
_COCO_LAYOUT |= {"image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "attributes"}
_COCO_LAYOUT |= {"keypoints", "num_keypoints", "ignore"}
Row = tuple[int, Sequence[Any]]  # the number that an editor shows, and the cells


class Reading(NamedTuple):
    """One way in which a file might be a table."""

    rows: Iterable[Row]
    separator: str = ""  # in a text file
    part: str = ""  # in a file that can hold several tables


def readings(path: Path) -> list[Reading]:
    """A file's first bytes say what it is, whatever its name."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES >> 30} GiB for a table. Split it.")
    with path.open("rb") as file:
        start = file.read(4)
    try:
        if start == b"PAR1":
            return [Reading(_frame_rows(read_parquet(path)))]
        if start == b"PK\x03\x04":
            return _sheets(path)
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        KeyError,
        SyntaxError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"{path}: not a whole xlsx or Parquet file ({error}). Save it again, or as CSV."
        ) from None
    if start == b"\xd0\xcf\x11\xe0":
        raise InputError(
            f"{path}: an old or password-protected Excel file. Save it as xlsx or CSV."
        )
    text = decoded(path).rstrip("\x1a")
    text = re.sub(r"\A```\w*(?=\s)|(?<=\n)```\s*\Z", "", text)  # as copied from a chat
    if re.match(r"\s*(\[\s*)?\{", text):
        return _json(path, text)
    return [Reading(_delimited(path, text, mark), mark) for mark in SEPARATORS + " "]


def _frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    rows = frame.itertuples(index=False, name=None)
    return chain([(0, list(frame))], zip(frame.index, rows, strict=True))


def _sheets(path: Path) -> list[Reading]:
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > 2 * MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES >> 29} GiB unpacked. Split it.")
    book = openpyxl.load_workbook(content, data_only=True)
    for sheet in book:
        # A label merged over several rows is each row's label; pandas gives it to the first alone.
        for merged in list(sheet.merged_cells.ranges):
            if merged.min_col == merged.max_col:
                sheet.unmerge_cells(str(merged))
                for row, column in merged.cells:
                    sheet.cell(row, column).value = sheet.cell(merged.min_row, column).value
    return [
        Reading(enumerate(sheet.iter_rows(values_only=True), 1), part=f"sheet {sheet.title!r}")
        for sheet in book
        if sheet.sheet_state == "visible"
    ]


def decoded(path: Path) -> str:
    """A short table fits many encodings, so UTF-8 and then Western Windows win where they fit."""
    from charset_normalizer import from_bytes

    content = path.read_bytes()
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig")
    guess = max(
        from_bytes(content), key=lambda one: "cp1252" in one.could_be_from_charset, default=None
    )
    if guess is None:
        raise InputError(f"{path}: not a text file in a known encoding. Save it as CSV in UTF-8.")
    if not guess.encoding.startswith("utf"):
        name = "cp1252" if "cp1252" in guess.could_be_from_charset else guess.encoding
        remark(
            f"{path} is not UTF-8, and was read as {name}. If accents look wrong, save it as UTF-8."
        )
    return str(guess)


class OpenQuote(InputError):
    """A quote that is never closed, and would take the rows below it into one cell."""

    def __init__(self, path: Path, number: int) -> None:
        super().__init__(
            f"{path}, row {number}: a quote is opened, and runs over the next rows. Close it."
        )


def _delimited(path: Path, text: str, separator: str) -> Iterator[Row]:
    """`pandas.read_csv` would fill a short row with empty cells, and lose the lines' numbers."""
    lines = io.StringIO(text, newline=None).readlines()
    csv.field_size_limit(MAX_BYTES)  # a cell may hold a picture, in base64
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if any("\n" in cell for cell in cells):
                # Only here is the quoting held to the standard, bar spaces after a closing quote.
                typed = [re.sub('" +', '"', line) for line in lines[done : reader.line_num]]
                list(csv.reader(typed, delimiter=separator, skipinitialspace=True, strict=True))
            yield done + 1, cells
            done = reader.line_num
    except csv.Error:
        raise OpenQuote(path, done + 1) from None


def _json(path: Path, text: str) -> list[Reading]:
    """JSON Lines, a list of objects, or an object that holds such a list or holds columns."""
    values = dict(_json_values(path, text))
    whole = next(iter(values.values()))
    if len(values) > 1:
        return [Reading(_records(path, values))]
    if isinstance(whole, list):
        return [Reading(_records(path, dict(enumerate(whole, 1))))]
    if {"columns", "data"} <= whole.keys():  # pandas's orient="split"
        return [Reading(enumerate([whole["columns"], *whole["data"]]))]

    inner = [
        Reading(_records(path, dict(enumerate(value, 1))), part=f"the list {key!r}")
        for key, value in whole.items()
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value)
    ]
    if {"images", "annotations"} <= whole.keys() and len(inner) > 1:
        return [Reading(_records(path, dict(enumerate(_coco(path, whole), 1))))]
    if len(inner) > 1:
        lists = listing(reading.part for reading in inner)
        remark(f"{path} holds {lists}. Only one is read, and the others are left out.")
    if inner:
        return inner
    if all(isinstance(value, list) for value in whole.values()):
        return [Reading(enumerate([list(whole), *zip_longest(*whole.values())]))]
    if all(isinstance(value, dict) and "".join(value).isdigit() for value in whole.values()):
        columns = pd.DataFrame(whole, dtype=object)  # pandas's default, orient="columns"
        return [Reading(_frame_rows(columns.set_axis(range(1, len(columns) + 1))))]
    return [Reading(_records(path, values))]


def _coco(path: Path, whole: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each picture, with its annotations' `category`, and any attributes from CVAT."""
    try:
        names = {category["id"]: category["name"] for category in whole.get("categories", [])}
        labels: dict[Any, dict[str, set[str]]] = {image["id"]: {} for image in whole["images"]}
        for note in whole["annotations"]:
            own = {name: note[name] for name in note.keys() - _COCO_LAYOUT} | note.get(
                "attributes", {}
            )
            own |= {"category": names[note["category_id"]]} if names else {}
            for name, value in own.items():
                labels[note["image_id"]].setdefault(name, set()).add(str(value))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: its annotations do not fit its images and categories ({error!r}). Export it "
            "again in COCO's format, or as CSV."
        ) from None
    remark(f"{path} was read in COCO's format: each picture has the labels of its annotations.")
    return [
        {name: value for name, value in image.items() if name not in _COCO_LAYOUT}
        | {
            name: " and ".join(sorted(values))
            for name, values in sorted(labels[image["id"]].items())
        }
        for image in whole["images"]
    ]


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line on which it starts. Numbers stay as typed, unlike in pandas."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    text = io.StringIO(text, newline=None).read()
    visible = re.compile(r"\S")
    number = 1
    previous = 0
    found = visible.search(text)
    while found:
        number += text.count("\n", previous, found.start())
        previous = found.start()
        try:
            value, end = decoder.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, row {error.lineno}: not JSON ({error.msg}). Mend it there or just above."
            ) from None
        except RecursionError:
            raise TooDeep(f"{path}, row {number},") from None
        if text.count("[", previous, end) + text.count("{", previous, end) >= MAX_DEPTH:
            check_nesting(f"{path}, row {number},", value, math.inf)
        yield number, value
        found = visible.search(text, end)


def _records(path: Path, records: dict[int, Any]) -> Iterator[Row]:
    """An object inside a row gives columns such as `person.age`."""
    renamed = []
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: each row must be an object, in braces.")
        renamed.append({column_name(key): value for key, value in record.items()})
    return _frame_rows(pd.json_normalize(renamed).set_axis(list(records)))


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
