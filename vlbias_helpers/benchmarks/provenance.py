"""Findings remember the scores that they came from, so that no run saves them beside others."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, Self

import numpy as np
import pandas as pd

from .design import attributes

P = ParamSpec("P")
# What tells one answer from another, in any benchmark.
_TEXTS = ["model", "image_sha256", "prompt", "protocol", "option_a", "target", "item", "reply"]
_NUMBERS = ["score", "log_odds", "similarity", "length"]


@dataclass(frozen=True, eq=False)
class Source:
    """A hash of each row of some scores, and the settings with which they were analysed."""

    columns: list[str]
    rows: np.ndarray
    settings: dict[str, Any]
    pictures: dict[str, set[str]]  # by model, where the scores have pictures

    def __deepcopy__(self, _: object) -> Self:
        """pandas copies a table's `attrs` at every step."""
        return self

    def missing_from(self, scores: pd.DataFrame) -> int:
        """How many of its rows these scores lack. Scores of another kind are not compared."""
        if not self.columns or not set(self.columns) <= set(scores):
            return 0
        return int((~np.isin(self.rows, _hashes(scores[self.columns]))).sum())


def _hashes(table: pd.DataFrame) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    for name, column in table.items():
        codes, distinct = pd.factorize(column)  # the same, whatever type a concat has given it
        values = (
            np.asarray(distinct, float)
            if name in _NUMBERS
            else np.array([*map(str, distinct)], object)
        )
        of_values = np.append(pd.util.hash_array(values), np.uint64(0))
        hashes = hashes * np.uint64(1_000_003) + of_values[codes]
    return hashes


def pictures_in(scores: pd.DataFrame) -> dict[str, set[str]]:
    if "model" not in scores or "image_sha256" not in scores:
        return {}
    return {str(model): set(rows.dropna()) for model, rows in scores.groupby("model").image_sha256}


def traced(analyse: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """For a function that takes scores first. Its table gets their `Source`."""

    @wraps(analyse)
    def tracing(*arguments: P.args, **settings: P.kwargs) -> pd.DataFrame:
        table = analyse(*arguments, **settings)
        first = next(iter(inspect.signature(analyse).parameters))
        scores: Any = arguments[0] if arguments else settings.pop(first)
        labels = attributes(scores) if "attributes" in scores else []
        columns = list(scores.filter([*_TEXTS, *_NUMBERS, *labels]))
        rows = _hashes(scores[columns])
        table.attrs["source"] = Source(columns, rows, dict(settings), pictures_in(scores))
        return table

    return tracing


def source_of(table: pd.DataFrame) -> Source | None:
    return table.attrs.get("source")
