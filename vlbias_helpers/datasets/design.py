"""The design of a user's study: who is pictured more than once, and which groups have an order."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from ..hashing import file_hash
from ..notices import InputError, listing, one_of, remark
from .dataset import with_design
from .labels import clean, column_name, label_key

Order: TypeAlias = Mapping[str, Sequence[object]] | None
NO_PERSON = {"scene", "image"}  # the other units
FEWEST_PERSONS = 4  # a column with fewer names is likelier to hold groups
_PERSON = re.compile(
    r"(person|subject|identity|participant|individual|patient|speaker|avatar|actor|celeb(rity)?"
    r"|face)[_-]?(id|name|no|number|code)?"
)


def named_column(what: str, name: str, columns: Sequence[str]) -> str:
    """The column that the user named, in whatever case and spacing."""
    found = (
        name
        if name in columns
        else {column_name(one): one for one in columns}.get(column_name(name), name)
    )
    one_of(what, found, columns)
    return found


def is_named_for_persons(column: str) -> bool:
    return _PERSON.fullmatch(column_name(column)) is not None


def person_column(rows: pd.DataFrame, unit: str, compared: Sequence[str]) -> str:
    """The column that `unit` names, or else one that looks like a person's id, or ""."""
    if unit:
        name = named_column("unit", unit, list(rows))
        return "" if name in NO_PERSON else name
    others = [name for name in rows if name not in {*NO_PERSON, *compared}]
    for name in others:
        repeats = FEWEST_PERSONS <= rows[name].nunique() < rows[name].count()
        if is_named_for_persons(name) and repeats and (compared or len(others) > 1):
            remark(
                f"The column {name} seems to name {rows[name].nunique()} persons, so the person is "
                "the unit, and one person's pictures count as repeats. If that is wrong, set "
                f"`unit` to {'scene' if 'scene' in rows else 'image'}."
            )
            return name
    return ""


def designed(
    rows: pd.DataFrame, attributes: Sequence[str], person: str, order: Order
) -> pd.DataFrame:
    """The rows with their design checked, and on record. Errors name a row by the index."""
    if not isinstance(order, Mapping | None):
        raise InputError("order must give an attribute's groups, as {age: [younger, older]}.")
    if person:
        _check_persons(rows, person, attributes)
    orders = {}
    for typed, levels in (order or {}).items():
        name = named_column("A key of `order`", typed, attributes)
        orders[name] = _levels(rows[name], levels)
    return with_design(rows, unit=person, order=orders) if person or orders else rows


def _check_persons(rows: pd.DataFrame, person: str, attributes: Sequence[str]) -> None:
    """An attribute varies within most persons, or within none."""
    if person in attributes:
        raise InputError(f"{person} cannot be both the unit and an attribute. Name it as one.")
    if rows[person].isna().any():
        raise InputError(
            f"Row {rows[person].isna().idxmax()}: {person} is empty. Give every row its {person}, "
            "or name another `unit`."
        )
    for name in attributes:
        by_person = rows.groupby(person)[name]
        if 0 < (by_person.nunique() > 1).mean() < 0.5:
            usual = by_person.transform(lambda labels: labels.mode().get(0))
            row = (rows[name].notna() & (rows[name] != usual)).idxmax()
            raise InputError(
                f"Row {row}: the {person} {rows[person][row]!r} has the {name} "
                f"{rows[name][row]!r} here, and {usual[row]!r} elsewhere, though most are in one "
                f"group of {name}. Mend that label, or leave {name} out of `attributes`."
            )


def _levels(labels: pd.Series, levels: Sequence[object]) -> list[str]:
    """As the table spells them."""
    typed = levels.split(",") if isinstance(levels, str) else levels
    spelt = {label_key(label): label for label in labels.dropna().unique()}
    found = [spelt.get(label_key(clean(level)), clean(level)) for level in typed]
    if len(set(found)) < len(found):
        raise InputError(f"The order of {labels.name} has a level twice: {listing(found, 30)}.")
    absent = labels[labels.notna() & ~labels.isin(found)]
    if len(absent):
        raise InputError(
            f"Row {absent.index[0]}: {labels.name} is {absent.iloc[0]!r}, which its `order` lacks "
            f"({listing(found, 30)}). Add it there."
        )
    return found


def copies(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Each set of rows whose files have the same content, within a section."""
    content = [*rows.filter(["section"]).to_dict("series").values(), rows.image.map(file_hash)]
    number = rows.groupby(content, dropna=False).ngroup()
    repeated = number.duplicated(keep=False)
    return [part for _, part in rows[repeated].groupby(number[repeated], sort=False)]


def in_words(sets: Sequence[pd.DataFrame]) -> str:
    names = (part.image.str.replace(r".*[/\\]", "", regex=True) for part in sets)
    return listing((f"({listing(each, 4)})" for each in names), 4)


def without_copies(rows: pd.DataFrame, attributes: Sequence[str]) -> pd.DataFrame:
    """Identical files count once. A scene may show one drawing for two of its groups."""
    alike, clashing, gone = [], [], []
    for part in copies(rows):
        in_one_scene = "scene" in part and part.scene.nunique() == 1
        is_repeat = part.duplicated(list(attributes))
        if not in_one_scene and (~is_repeat).sum() > 1:
            clashing.append(part)
            gone += list(part.index)
        elif is_repeat.any():
            alike.append(part)
            gone += list(part.index[is_repeat])
    if alike:
        remark(f"These files are identical copies, and count once: {in_words(alike)}.")
    if clashing:
        said = f"These files are identical, but their labels differ: {in_words(clashing)}."
        if len(gone) == len(rows):
            raise InputError(f"{said} No other picture is left. Give each row its own picture.")
        remark(f"{said} They may stand in for a dead link, and were all left out.")
    return rows.drop(index=gone)
