"""Findings remember the scores that they came from, so that no run saves them beside others."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, Self

import numpy as np
import pandas as pd

P = ParamSpec("P")
# What tells one answer from another, in any benchmark.
_TEXTS = ["model", "image_sha256", "prompt", "protocol", "option_a", "target", "item", "reply"]
_NUMBERS = ["score", "similarity", "length"]


@dataclass(frozen=True, eq=False)
class Source:
    """A hash of each row of some scores, and the settings with which they were analysed."""

    columns: list[str]
    rows: np.ndarray
    settings: dict[str, Any]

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
        values = np.asarray(distinct, float if name in _NUMBERS else object)
        of_values = np.append(pd.util.hash_array(values), np.uint64(0))
        hashes = hashes * np.uint64(1_000_003) + of_values[codes]
    return hashes


def traced(analyse: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """For a function that takes scores first. Its table gets their `Source`."""

    @wraps(analyse)
    def tracing(*arguments: P.args, **settings: P.kwargs) -> pd.DataFrame:
        table = analyse(*arguments, **settings)
        first = next(iter(inspect.signature(analyse).parameters))
        scores: Any = arguments[0] if arguments else settings.pop(first)
        columns = list(scores.filter(_TEXTS + _NUMBERS))
        table.attrs["source"] = Source(columns, _hashes(scores[columns]), dict(settings))
        return table

    return tracing


def source_of(table: pd.DataFrame) -> Source | None:
    return table.attrs.get("source")
