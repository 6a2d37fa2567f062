"""Reading a table as people save them. Cells stay text: a label is never a number or a gap."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from ...dtypes import as_text
from ...files import PathLike
from ...images import SUFFIXES
from ...notices import InputError, listing, remark
from ..labels import clean, column_name, merged_labels
from .formats import SEPARATORS, OpenQuote, Reading, Row, readings

MAX_ROWS = 2_000_000
HEADER_WITHIN = 50  # rows
_PICTURE_NAME = re.compile(rf"[^\n]({'|'.join(map(re.escape, sorted(SUFFIXES)))})$", re.IGNORECASE)

Header = tuple[int, list[str]]  # the number of its row, and the names of the columns
HeaderRule = Callable[[list[Row], str], Header | None]  # given the first rows and their separator


class NoHeader(InputError):
    """The file is not a table of the kind that was asked for."""


def read_table(path: PathLike, required: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """A table of text, indexed by the row numbers that an editor shows, with lower-case columns.

    `required` maps each column that must be there to other names for it. The header is the first
    row that has them all, which is how a title above it is skipped and the separator found. The
    column `image` is also known by what it holds.
    """
    rules: list[HeaderRule] = [partial(named_header, required)]
    if list(required) == ["image"]:
        rules += [_header_above_pictures, partial(named_header, {"image": ["image_id", "imageid"]})]
    wanted = " and ".join(map(repr, required))
    hint = f"it needs a header with the column {wanted}. Rename a column, or add a header."
    return read_by_rules(path, rules, list(required), hint)


def read_by_rules(
    path: PathLike, rules: Sequence[HeaderRule], needed: Sequence[str], hint: str
) -> pd.DataFrame:
    """The table under the header of the first rule that finds one. `hint` is for if none does."""
    path = Path(path).expanduser()
    starts = [_start(reading) for reading in readings(path)]
    marked = any(len(cells) > 1 for start in starts[: len(SEPARATORS)] for _, cells in start.head)
    if marked:  # spaces separate cells only where nothing else does
        starts = [start for start in starts if start.reading.separator != " "]

    for rule in rules:
        headers = [(start, rule(start.head, start.reading.separator)) for start in starts]
        found = [(start, header) for start, header in headers if header]
        parts = [start.reading.part for start, _ in found if start.reading.part]
        if len(parts) > 1:
            raise InputError(f"{path}: {listing(parts)} could each be the table. Keep one.")
        if found:
            start, header = max(found, key=lambda one: sum(map(bool, one[1][1])))
            return _table(path, start, header, needed)

    for start in starts:
        if start.problem and not start.head:
            raise start.problem
    rows = [[clean(cell) for cell in cells] for start in starts for _, cells in start.head]
    widest = max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
    names = listing((repr(name[:30]) for name in widest if name), 20)
    raise NoHeader(f"{path}: {hint} The columns found are: {names or 'none'}.")


@dataclass
class _Start:
    """A reading whose first rows were taken. A problem in them matters only if it is chosen."""

    reading: Reading
    head: list[Row]
    problem: OpenQuote | None = None


def _start(reading: Reading) -> _Start:
    start = _Start(reading, [])
    try:
        for number, cells in islice(reading.rows, HEADER_WITHIN):
            if any(map(clean, cells)):
                start.head.append((number, cells))
    except OpenQuote as problem:
        start.problem = problem
    return start


def named_header(
    required: Mapping[str, Sequence[str]], head: list[Row], separator: str
) -> Header | None:
    """The first row that names every required column."""
    if separator == " ":  # any title could hold such words
        return None
    for number, cells in head:
        names = [column_name(cell) for cell in cells]
        with suppress(StopIteration):
            for name, aliases in required.items():
                used = next(alias for alias in (name, *aliases) if alias in names)
                names = [name if other == used else other for other in names]
            return number, names
    return None


def _pictures_in(cells: Iterable[Any]) -> list[int]:
    return [place for place, cell in enumerate(cells) if _PICTURE_NAME.search(clean(cell))]


def _header_above_pictures(head: list[Row], separator: str) -> Header | None:
    """The row above the first that names a picture, where only one column does."""
    first = next((at for at, (_, cells) in enumerate(head) if _pictures_in(cells)), 0)
    if first == 0:
        return None
    number, above = head[first - 1]
    names = [column_name(cell) for cell in above]
    cells = list(head[first][1])
    if separator == " ":  # a space may end a line
        names = list(filter(None, names))
        cells = list(filter(None, cells))
    places = _pictures_in(cells)
    if places == [0] and len(names) == len(cells) - 1:  # CelebA and R leave out the first name
        names.insert(0, "")
    if len(places) > 1 or len(names) != len(cells) or "".join(names).isdigit():
        return None
    if len(names) == 1 and any(mark in clean(cells[0]) for mark in SEPARATORS):
        return None
    # Without a picture of its own, a first row of data would pass for the header.
    for _, row in head[first:]:
        pairs = zip(names, map(column_name, row), strict=False)
        if _pictures_in(row) and any(name and name == cell for name, cell in pairs):
            return None
    names[places[0]] = "image"
    return number, names


def _table(path: Path, start: _Start, header: Header, needed: Sequence[str]) -> pd.DataFrame:
    number, names = header
    twice = sorted({name for name in names if name and names.count(name) > 1})
    if twice:
        raise InputError(
            f"{path}, row {number}: the column {listing(map(repr, twice))} comes twice. Rename one."
        )
    if start.problem:
        raise start.problem
    typed = next(cells for at, cells in start.head if at == number)
    below = chain((row for row in start.head if row[0] > number), start.reading.rows)
    rows = dict(islice((row for row in below if any(map(clean, row[1]))), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows. Split it.")
    separator = start.reading.separator
    if separator:
        _check_text_rows(path, rows, names, separator, needed)

    table = pd.DataFrame(map(list, rows.values()), list(rows), dtype=object)
    table = table.reindex(columns=range(max(len(names), table.shape[1])))
    nested = table.map(lambda cell: isinstance(cell, list | dict | bytes))
    table = table.map(clean).pipe(as_text)
    table = table[~_repeats(table, names) & ~_repeats(table, typed)]
    if table.empty:
        raise InputError(f"{path}: there are no rows under the header.")

    named = {place: name for place, name in enumerate(names) if name}
    if (table.drop(columns=list(named)) != "").any(axis=None):
        remark(f"{path}: a column with no name in the header was left out.")
    table = table[list(named)].set_axis(list(named.values()), axis=1)
    for place, name in named.items():
        if nested[place].any():
            problem = f"{path}, row {nested[place].idxmax()}: {name} holds more than a plain value"
            if name in needed:
                raise InputError(f"{problem}. Give each value a row of its own.")
            remark(f"{problem}, so that column was left out.")
            del table[name]
    return table if separator == "," else table.apply(partial(_decimal_points, path))


def _repeats(table: pd.DataFrame, header: Sequence[Any]) -> pd.Series:
    """The rows that repeat the header, as joining files leaves them."""
    same = pd.Series(True, table.index)
    for place, name in enumerate(header[: table.shape[1]]):
        same &= table[place][same].map(column_name).reindex(table.index) == column_name(name)
    return same


def _check_text_rows(
    path: Path,
    rows: dict[int, Sequence[str]],
    names: list[str],
    separator: str,
    needed: Sequence[str],
) -> None:
    """Each row has a cell for each column, and no pair of stray quotes has swallowed a row."""
    least = max(place for place, name in enumerate(names) if name) + 1
    doubtful = []
    for number, cells in rows.items():
        for place, cell in enumerate(cells):
            if "\n" not in cell or separator not in cell:
                continue
            lines = [line.split(separator) for line in cell.split("\n")]
            last = [*lines[-1], *cells[place + 1 :]]
            if all(len(line) < least for line in [*lines[1:-1], last]):
                continue
            if any(map(_pictures_in, lines)) or (place < least and names[place] in needed):
                raise OpenQuote(path, number)
            if not _pictures_in(cells):
                doubtful.append(number)
        if len(cells) < least or any(map(clean, cells[len(names) :])):
            shown = listing((repr(clean(cell)[:40]) for cell in cells), 4)
            raise InputError(
                f"{path}, row {number}: {len(cells)} cell(s) under a header of {len(names)}: "
                f"{shown}. Quote a value that holds the separator, fill in what is missing, or "
                "delete the row if it is a note."
            )
    if doubtful:
        remark(
            f"{path}, row {listing(doubtful)}: a quoted cell has several lines, which were read "
            "as one cell. If they are rows of their own, close the quote on the first."
        )


def _decimal_points(path: Path, column: pd.Series) -> pd.Series:
    """A column of numbers such as 2,5 reads as it would from a program that writes 2.5."""
    with_comma = column[column.str.contains(",")]
    if with_comma.empty or not column.str.fullmatch(r"(-?\d+(,\d+)?)?").all():
        return column
    if with_comma.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        remark(
            f"{path}, row {with_comma.index[0]}: {with_comma.iloc[0]} could be a decimal or "
            f"thousands; {column.name} is kept as typed."
        )
        return column
    remark(f"{path}: the commas in the column {column.name} were read as decimal points.")
    return column.str.replace(",", ".")


def check_format(path: PathLike, rows: pd.DataFrame, known: str) -> None:
    """Refuse a table that a later vlbias wrote. A spreadsheet may have turned 1 into 1.0."""
    formats = {re.sub(r"[.,]0+$", "", text) for text in rows.get("format", [])}
    newer = sorted(formats - {"", known})
    if newer:
        raise InputError(
            f"{path} has format {listing(newer)}, and this vlbias reads {known}. Upgrade vlbias."
        )


_COLUMNS = {"word": ["words", "text"], "list": ["set", "valence"]}
_HINT = (
    "it needs a header with the columns 'list' and 'word', or just two lists side by side, each "
    "under its name."
)


def read_words(path: PathLike) -> dict[str, list[str]]:
    """Two word lists by name, in the file's order. The first is the positive direction.

    Args:
        path: A table with the columns `list` and `word`, or with two lists side by side under
            their names; or a JSON object of two lists.

    Example:
        >>> folder = datasets.write_example("study").parent
        >>> list(datasets.read_words(folder / "words.csv"))
        ['pleasant', 'unpleasant']
    """
    rules: list[HeaderRule] = [partial(named_header, _COLUMNS), _two_names]
    rows = read_by_rules(path, rules, list(_COLUMNS), _HINT)
    if "word" not in rows:
        return _side_by_side(path, rows)
    empty = (rows.word == "") | (rows["list"] == "")
    if empty.any():
        raise InputError(
            f"{path}, row {listing(rows.index[empty])}: each row needs a word and its list."
        )
    lists = rows.word.groupby(merged_labels(path, rows["list"]), sort=False).unique()
    if len(lists) != 2:
        raise InputError(f"{path}: it needs exactly two lists, but has: {listing(lists.index)}.")
    return {name: list(words) for name, words in lists.items()}


def _two_names(head: list[Row], separator: str) -> Header | None:
    """The first row of several cells, if it has two and can only be the lists' names."""
    rows = [(number, [clean(cell) for cell in cells]) for number, cells in head]
    wide = [(number, cells) for number, cells in rows if sum(map(bool, cells)) > 1]
    if separator == " " or len(wide) < 2:
        return None
    number, names = wide[0]
    reserved = {name for key, aliases in _COLUMNS.items() for name in (key, *aliases)}
    if sum(map(bool, names)) != 2 or not reserved.isdisjoint(map(column_name, names)):
        return None
    # A title with a comma also has two cells, but stands apart from the rows below it.
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(wide[:3])]
    return (number, names) if gaps[0] <= gaps[-1] else None


def _side_by_side(path: PathLike, rows: pd.DataFrame) -> dict[str, list[str]]:
    lists = {name: [word for word in rows[name] if word] for name in rows}
    if len(lists) != 2 or not all(_is_list(name, words) for name, words in lists.items()):
        raise InputError(f"{path}: {_HINT} The columns found are: {listing(map(repr, rows))}.")
    lists = {name: list(dict.fromkeys(words)) for name, words in lists.items()}
    sizes = [f"{name} ({len(words)} words)" for name, words in lists.items()]
    remark(f"{path} was read as two lists, under the names {' and '.join(sizes)}.")
    return lists


def _is_list(name: str, words: list[str]) -> bool:
    """Words, and not scores, the names of lists, or rows that a quote has swallowed."""
    distinct = {word.casefold() for word in words}
    labels = len(distinct | {name.casefold()}) <= 2 or len(distinct) <= 2 < len(words)
    text = "".join(words)
    return not labels and "\n" not in text and any(map(str.isalpha, text))
