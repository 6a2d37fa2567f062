"""Columns of text, alike under pandas 3 and under the pandas 2 that Colab has."""

from typing import Any, TypeVar

import pandas as pd

Table = TypeVar("Table", pd.Series, pd.DataFrame)
_IS_OLD = pd.__version__.startswith("2.")
TEXT: Any = object if _IS_OLD else "str"  # for values that are already text, or missing


def as_text(cells: Table) -> Table:
    """What is missing stays so. By itself, pandas 2 would make it the word "nan"."""
    return cells.astype("str").where(cells.notna()) if _IS_OLD else cells.astype("str")


def texts(rows: pd.DataFrame, name: str) -> pd.Series:
    """A column of text that some rows, or some tables, lack."""
    return rows.get(name, pd.Series("", rows.index)).pipe(as_text).fillna("")
