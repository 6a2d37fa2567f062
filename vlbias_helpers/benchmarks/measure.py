"""What a measure declares of itself. Each stands beside the function that computes it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Measure:
    """How a row of findings is to be read.

    Args:
        title: Its name for people.
        claim: A finding in words, as a format string. It may name any column of the finding, and:
            `estimate`; `a` and `b`, the groups in words; `toward`, what a higher value leans to;
            and `size`, the estimate without its sign, for use with `higher`, `longer` or `nearer`,
            which turn into their opposites below zero.
        better: Which values mean more equal treatment. A control or a description has "neither".
        compares: Whether it stands in the table of models side by side.
        brief: A shorter claim for a report's first screen, where the numbers are drawn beside it.
        restates: Whether it is another view of a gap that the leading findings already test.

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
