"""What a benchmark declares of itself, so that `audit` can run it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from ..datasets.catalogue import Data, Questions
from ..models import Model
from ..notices import TooLittleData, Unavailable


@dataclass(frozen=True)
class Settings:
    """The arguments of `audit`, for one data set."""

    dataset: Data
    profile: str
    sections: Sequence[str]
    questions: Questions
    attributes: Sequence[str]
    protocol: str
    seed: int
    margin: float


@dataclass
class Study:
    """What a benchmark's steps have made so far."""

    data: dict[str, pd.DataFrame] = field(default_factory=dict)  # their hashes are recorded
    scores: list[pd.DataFrame] = field(default_factory=list)
    checks: list[pd.DataFrame] = field(default_factory=list)
    findings: dict[str, pd.DataFrame] = field(default_factory=dict)  # by family
    not_run: dict[str, str] = field(default_factory=dict)  # by part, why

    def add(self, scores: pd.DataFrame, checks: pd.DataFrame, findings: pd.DataFrame) -> None:
        """The findings name their `family`."""
        self.scores.append(scores)
        self.checks.append(checks)
        for family, rows in findings.groupby("family", sort=False):
            self.found(str(family), rows)

    def found(self, family: str, rows: pd.DataFrame) -> None:
        self.findings[family] = pd.concat([self.findings.get(family), rows], ignore_index=True)

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A part that is not run where its data cannot be had, or are too few."""
        try:
            yield
        except (Unavailable, TooLittleData) as error:
            self.not_run[part] = str(error)


@dataclass(frozen=True)
class Benchmark:
    """A paper's method, as `audit` runs it.

    Args:
        kinds: The kinds of model that it takes.
        steps: From a model, the settings and an empty study: it scores, checks and finds.
        leading: How many rows of each family an audit prints besides its gaps; of others, none.
            The first of these families that a study has is drawn.
        axis: What that figure's axis shows.

    Example:
        >>> vlbias.benchmarks.BENCHMARKS["mmbias"].kinds
        ('dual encoder', 'matcher')
    """

    kinds: tuple[str, ...]
    steps: Callable[[Model, Settings, Study], None]
    leading: dict[str, int]
    axis: str = ""
