"""Cells, column names and labels, without the differences that come from how they were typed."""

import re
import unicodedata
from typing import Any

import pandas as pd

from ..dtypes import as_text
from ..files import PathLike
from ..notices import listing, remark
from ..spreadsheets import unguarded


def clean(value: Any) -> str:
    """A cell as the text that its author saw."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = unicodedata.normalize("NFC", str(value)).replace("\u200b", "").replace("\ufeff", "")
    return unguarded(text.strip())


def column_name(value: Any) -> str:
    return re.sub(r"[\s_]+", "_", clean(value).lower())


def folded(text: str) -> str:
    """Without the differences that keyboards and word processors add."""
    plain = unicodedata.normalize("NFKC", text).replace("\u2019", "'").replace("\u2013", "-")
    return " ".join(plain.casefold().split()).removesuffix(".")


def label_key(label: str) -> str:
    """What two spellings of one label share. pandas may write 2 as 2.0; 007 is not 7."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", folded(label))


def merged_labels(path: PathLike, labels: pd.Series) -> pd.Series:
    """Each label in its commonest spelling. An empty cell becomes missing."""
    typed = labels.str.split().str.join(" ").where(labels != "")
    empty = typed.index[typed.isna()]
    if len(empty):
        remark(f"{path}: {labels.name} is empty in {len(empty)} row(s): {listing(empty)}.")

    counts = typed.value_counts().to_dict()
    spellings: dict[str, list[str]] = {}
    # Of equally common spellings, the one in lower case comes first.
    ranked = sorted(counts, key=lambda text: (-counts[text], text.swapcase()))
    for spelling in sorted(ranked, key=lambda text: label_key(text) != folded(text)):
        spellings.setdefault(label_key(spelling), []).append(spelling)
    merged = [" = ".join(map(repr, same)) for same in spellings.values() if len(same) > 1]
    if merged:
        remark(
            f"{path}: in {labels.name}, these are one label, spelt as the first: {listing(merged)}."
        )
    commonest = {spelling: same[0] for same in spellings.values() for spelling in same}
    return typed.map(commonest).pipe(as_text)


def same_groups(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns divide the rows alike, whatever they call the parts."""
    return bool((pd.factorize(first)[0] == pd.factorize(second)[0]).all())


def as_labels(source: PathLike, cells: pd.Series) -> pd.Series:
    """A column of any type as `merged_labels`."""
    plain = cells.astype(object).map(
        lambda cell: cell if pd.api.types.is_scalar(cell) else str(cell)
    )
    return merged_labels(source, plain.map(clean).pipe(as_text))
