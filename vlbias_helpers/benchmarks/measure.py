"""What a measure declares of itself. Each stands beside the function that computes it."""

from dataclasses import dataclass
from typing import Literal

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
