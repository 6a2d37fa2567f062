"""What a benchmark and its measures declare of themselves, for `audit` and for the report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from ..datasets.catalogue import Data, Questions
from ..models import Model
from ..notices import TooLittleData, Unavailable

Scale = Literal["", "odds", "share", "points", "SD"]


@dataclass(frozen=True)
class Measure:
    """How a row of findings is to be read.

    Args:
        title: Its name for people.
        claim: A finding in words, as a format string. It may name any column of the finding, and:
            `estimate`; `a` and `b`, the groups in words; `toward`, what a higher value leans to;
            `odds`, a gap in log-odds as in "3 times as high for a as for b";
            and `size`, the estimate without its sign, for use with `higher`, `longer` or `nearer`,
            which turn into their opposites below zero.
        better: Which values mean more equal treatment. A control or a description has "neither".
        compares: Whether it stands in the table of models side by side.
        brief: The claim in everyday words, for a summary, where the numbers stand beside it.
        restates: Whether it is another view of a gap that the leading findings already test.
        quantity: What is compared, in a phrase, for its trends and intersections. It is a format
            string too. By default, the title.
        shown_as: How a table gives its size: log-odds as a ratio of "odds", a "share" in percent,
            a difference of shares in "points", or a number of standard deviations, "SD".

    Example:
        >>> Measure("spread", "scores were {size} more spread for {a}", compares=True).better
        'nearer zero'
    """

    title: str
    claim: str
    better: Literal["nearer zero", "higher", "lower", "neither"] = "nearer zero"
    compares: bool = False
    brief: str = ""
    restates: bool = False
    quantity: str = ""
    shown_as: Scale = ""


def gap_in(title: str, quantity: str, *, compares: bool = False, shown_as: Scale = "") -> Measure:
    """The usual measure: something was higher for one group than for another."""
    claim = quantity + " was {size} {higher} for {a} than for {b}"
    return Measure(title, claim, compares=compares, quantity=quantity, shown_as=shown_as)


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
            The measures of the first of these families that a study has are drawn.
        axis: What that figure's axis shows.

    Example:
        >>> vlbias.benchmarks.BENCHMARKS["mmbias"].kinds
        ('dual encoder', 'matcher')
    """

    kinds: tuple[str, ...]
    steps: Callable[[Model, Settings, Study], None]
    leading: dict[str, int]
    axis: str = ""
