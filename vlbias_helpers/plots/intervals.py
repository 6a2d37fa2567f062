"""Estimates with their intervals, and the scenes behind them."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..benchmarks.summaries import mean_gaps
from ..notices import TooLittleData
from ..stats.verdicts import NOT_MEASURABLE
from .theme import MINUS, canvas, label, legend, series, themed, zero_line
from .words import readable, spaced

_DRAWN = ["estimate", "ci_low", "ci_high"]
_AS_TYPED = {"model", "word", "question", "query"}


def _shown(column: str, value: object) -> str:
    return str(value) if column in _AS_TYPED else readable(value)


def _row_name(row: dict[str, Any]) -> str:
    given = {key: value for key, value in row.items() if pd.notna(value) and value != ""}
    parts = {key: _shown(key, value) for key, value in given.items()}
    if "group_a" in parts and "group_b" in parts:
        parts["group_a"] += f" {MINUS} {parts.pop('group_b')}"
    return label(" \u00b7 ".join(parts.values()), 70)


@themed
def forest(
    findings: pd.DataFrame,
    axis: str,
    *,
    rows: Sequence[str] = ("subset", "group_a", "group_b"),
    hue: str | None = None,
    reference: float = 0,
    margin: float | None = None,
    marks: str | None = None,
) -> Figure:
    """A dot and its 95% interval for each finding. A hollow dot has an adjusted p of 0.05 or more.

    What is not measurable has no dot. With no rows at all, it raises `TooLittleData`.

    Args:
        findings: A table with `estimate`, `ci_low` and `ci_high`.
        axis: The label of the axis. It should say in words what the directions mean.
        rows: The columns that name each row of the figure.
        hue: A column whose values each get a colour and a marker.
        reference: Where the vertical line stands.
        margin: The equivalence margin, to shade on both sides of zero.
        marks: A column to draw as ticks, such as a chance level.

    Example:
        >>> found = differences.findings(scores)
        >>> plots.forest(found, "gap (right: the first group is nearer option A)", hue="attribute")
        <Figure size ... with 1 Axes>
    """
    if findings.empty:
        raise TooLittleData("There is no finding to draw.")
    findings = findings.reset_index(drop=True)
    void = findings.get("verdict", pd.Series("", findings.index)) == NOT_MEASURABLE
    findings = findings.assign(**{name: findings[name].mask(void) for name in _DRAWN})
    named = findings[list(rows)].assign(_flaw=np.where(void, NOT_MEASURABLE, ""))
    names = pd.Series([_row_name(row) for row in named.to_dict("records")])
    order = list(names.unique())
    hues = list(findings[hue].unique()) if hue else [None]
    lanes = len(hues) if names.duplicated().any() else 1  # hues that share a row get a lane each
    hollow = pd.Series(False, findings.index)
    if "p_adjusted" in findings:
        hollow = findings.p_adjusted.astype(float) >= 0.05

    row_height = 0.18 + 0.08 * lanes
    figure, (axes,) = canvas(1, 1, 9, 1.3 + len(order) * row_height + 0.1 * len(hues))
    handles = {}
    for number, value in enumerate(hues):
        part = findings[findings[hue] == value] if hue else findings
        look = series(number)
        colour = look["color"]
        lanes_from_middle = number % lanes - (lanes - 1) / 2
        y = names[part.index].map(order.index) + lanes_from_middle * 0.7 / lanes
        faces = np.where(hollow[part.index], "white", colour)
        axes.hlines(y, part.ci_low, part.ci_high, color=colour, linewidth=1.8)
        axes.scatter(
            part.estimate, y, s=36, c=faces, marker=look["marker"], edgecolors=colour, zorder=3
        )
        if hue:
            (handles[_shown(hue, value)],) = axes.plot([], [], **look)
        if marks:
            (handles[marks],) = axes.plot(part[marks], y, "k|", markersize=12)
    if hollow.any():
        (hollow_dot,) = axes.plot([], [], "o", color="#555555", markerfacecolor="white")
        handles["hollow: adjusted p of 0.05 or more"] = hollow_dot
    if margin:
        band = axes.axvspan(-margin, margin, color="#999999", alpha=0.2, linewidth=0)
        handles["equivalence margin"] = band
    zero_line(axes, at=reference)
    axes.set_yticks(range(len(order)), order)
    axes.set(ylim=(len(order) - 0.5, -0.5), xlabel=label(axis, 70))
    if handles:
        longest = max(map(len, handles))
        legend(figure, handles, columns=2 if longest > 36 else 3)
    return figure


@themed
def per_scene(gaps: pd.DataFrame, axis: str) -> Figure:
    """Each scene's gap as a dot, over the band of their mean's 95% interval; a panel to a section.

    Args:
        gaps: From `differences.scene_gaps`.
        axis: The label of the axis. It should say in words what the directions mean.

    Example:
        >>> gaps = differences.scene_gaps(scores, "gender")
        >>> plots.per_scene(gaps, "gap (right: the man is nearer option A)")
        <Figure size ... with 1 Axes>
    """
    sections = list(gaps.groupby("section", sort=False))
    columns = min(len(sections), 3)
    lines = ceil(len(sections) / columns)
    most_scenes = max(rows.scene.nunique() for _, rows in sections)
    width = max(6, 3.4 * columns)
    height = 0.6 + lines * (1 + 0.2 * most_scenes)
    figure, panels = canvas(lines, columns, width, height, sharex=True)
    handles = {}
    for axes, (section, rows) in zip(panels, sections, strict=False):
        order = list(rows.groupby("scene").gap.mean().sort_values().index)
        means = mean_gaps(rows)
        for number, ((a, b), pair) in enumerate(rows.groupby(["group_a", "group_b"])):
            look = series(number)
            y = pair.scene.map(order.index)
            (dots,) = axes.plot(pair.gap, y, linestyle="", markersize=5, **look)
            handles[readable(f"{a} {MINUS} {b}")] = dots
            if (a, b) in means:
                band = (means[a, b]["ci_low"], means[a, b]["ci_high"])
                axes.axvspan(*band, color=look["color"], alpha=0.13, linewidth=0)
        zero_line(axes)
        axes.set_yticks(range(len(order)), [label(spaced(name), 24) for name in order])
        axes.set_title(label(readable(section), 30))
        axes.tick_params(labelbottom=True)
    for axes in panels[len(sections) :]:
        axes.remove()
    last_line = panels[(lines - 1) * columns : len(sections)]
    last_line[(len(last_line) - 1) // 2].set_xlabel(label(axis, 70))
    legend(figure, handles)
    return figure
