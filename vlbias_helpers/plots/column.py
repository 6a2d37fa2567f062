"""Forest plots for a paper: one column wide, with names wrapped to the room that they have."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from ..stats.verdicts import NOT_MEASURABLE
from .theme import COLOURS, themed, without_glyph_warnings, zero_line

# All in points.
WIDTH = 3.3 * 72
_TALLEST = 6.5 * 72
_FONT = 7
_LINE = 8.5
_GAP = 2.5
_EDGE = 2
_NAMES = 108


class _Entry(NamedTuple):
    lines: list[str]
    finding: dict[str, Any] | None  # None for a heading

    @property
    def height(self) -> float:
        return len(self.lines) * _LINE + (_GAP if self.finding else 2 * _GAP)


def column_forests(rows: pd.DataFrame, axis: str) -> list[Figure]:
    """As many figures as the rows take, on one scale. Rows need a `heading` and a `label`."""
    measured = rows[rows.verdict != NOT_MEASURABLE]
    values = measured.filter(["estimate", "ci_low", "ci_high", "chance"]).to_numpy(float)
    low, high = np.sort(np.append(values[np.isfinite(values)], 0))[[0, -1]]
    room = 0.06 * (high - low) or 1
    return [_drawn(page, axis, (low - room, high + room)) for page in _pages(rows)]


def _wrapped(text: str, room: float, weight: str = "normal") -> list[str]:
    font = FontProperties(family="DejaVu Sans", size=_FONT, weight=weight)

    def width(line: str) -> float:
        return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]

    with without_glyph_warnings():
        characters = int(room / 3.2)
        while max(map(width, wrap(text, characters)), default=0) > 0.96 * room:
            characters -= 2
    return wrap(text, characters) or [""]


def _pages(rows: pd.DataFrame) -> Iterator[list[_Entry]]:
    page: list[_Entry] = []
    for heading, members in rows.groupby("heading", sort=False):
        above = [_Entry(_wrapped(heading, WIDTH - 2 * _EDGE, "bold"), None)] if heading else []
        for place, row in enumerate(members.to_dict("records")):
            label = row["label"] + (" \u2020" if row["flawed"] else "")
            entry = _Entry(_wrapped(label, _NAMES - 3 * _EDGE), row)
            added = [entry] if place else [*above, entry]
            if page and sum(entry.height for entry in page + added) > _TALLEST:
                yield page
                page = []
                added = [*above, entry]
            page += added
    yield page


@themed
def _drawn(entries: list[_Entry], axis: str, limits: tuple[float, float]) -> Figure:
    below = _wrapped(axis, WIDTH - 2 * _EDGE)
    body = sum(entry.height for entry in entries)
    foot = 17 + len(below) * _LINE
    height = body + foot + _EDGE
    figure = Figure(figsize=(WIDTH / 72, height / 72))
    axes = figure.add_axes(
        (_NAMES / WIDTH, foot / height, 1 - (_NAMES + 12) / WIDTH, body / height)
    )
    axes.set(xlim=limits, ylim=(body, 0), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(labelsize=_FONT, pad=2)
    axes.spines[["left", "top", "right"]].set_visible(False)
    zero_line(axes)
    words: dict[str, Any] = {"size": _FONT, "linespacing": 1.15}
    top = 0.0
    for entry in entries:
        middle = top + entry.height / 2
        if entry.finding:
            _mark(axes, entry.finding, middle, limits)
        else:  # it runs across the axes, so their lines make way
            axes.axhspan(top, top + entry.height, color="white", linewidth=0, zorder=2)
            middle += _GAP / 2
        x = (3 * _EDGE if entry.finding else _EDGE) / WIDTH
        y = (foot + body - middle) / height
        weight = "normal" if entry.finding else "bold"
        figure.text(x, y, "\n".join(entry.lines), va="center", weight=weight, **words)
        top += entry.height
    figure.text(
        1 - _EDGE / WIDTH, _EDGE / height, "\n".join(below), ha="right", va="bottom", **words
    )
    return figure


def _mark(axes: Any, row: dict[str, Any], y: float, limits: tuple[float, float]) -> None:
    if row["verdict"] == NOT_MEASURABLE:
        box = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        look = {"size": _FONT, "color": "#555555", "bbox": box}
        axes.text(sum(limits) / 2, y, NOT_MEASURABLE, ha="center", va="center", **look)
        return
    colour = COLOURS[1]
    is_hollow = pd.notna(row["p_adjusted"]) and row["p_adjusted"] >= 0.05
    ends = np.clip([row["ci_low"], row["ci_high"]], *limits)
    axes.plot(ends, [y, y], color=colour, linewidth=1.2, solid_capstyle="butt")
    face = "white" if is_hollow else colour
    axes.plot(row["estimate"], y, "o", color=colour, markerfacecolor=face, markersize=4)
    if pd.notna(row.get("chance")):
        axes.plot(row["chance"], y, "k|", markersize=7)
