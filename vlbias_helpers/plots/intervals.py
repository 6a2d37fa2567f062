"""Estimates with their intervals and verdicts, the scenes behind them, and what chance gives."""

from collections.abc import Iterator, Sequence
from math import ceil
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..benchmarks.pairs.differences import mean_gaps
from ..benchmarks.pairs.odds import ranking
from ..benchmarks.score_table import brief, title
from ..dtypes import texts
from ..notices import InputError, TooLittleData, abridged
from ..stats.verdicts import NOT_MEASURABLE, RESTATED
from .theme import (
    COLOURS,
    MINUS,
    about,
    canvas,
    gap_name,
    label,
    legend,
    readable,
    series,
    spaced,
    themed,
    without_glyph_warnings,
    zero_line,
)

_DRAWN = ["estimate", "ci_low", "ci_high"]
_AS_TYPED = {"model", "word", "question", "query"}


def _shown(column: str, value: object) -> str:
    return str(value) if column in _AS_TYPED else readable(value)


def _row_name(row: dict[str, Any], is_trend: bool) -> str:
    given = {key: value for key, value in row.items() if pd.notna(value) and value != ""}
    parts = {key: _shown(key, value) for key, value in given.items()}
    if "group_a" in parts and "group_b" in parts:
        parts["group_a"] = gap_name(parts["group_a"], parts.pop("group_b"), is_trend, MINUS)
    return " \u00b7 ".join(parts.values())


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

    Rows are sorted by size, and what is not measurable has no dot. With no rows at all, it raises
    `TooLittleData`.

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
    flaw = f"{NOT_MEASURABLE} in " + findings.subset if hue == "subset" else NOT_MEASURABLE
    named = findings[list(rows)].assign(_flaw=np.where(void, flaw, ""))
    names = pd.Series(
        map(_row_name, named.to_dict("records"), texts(findings, "measure") == "trend")
    )
    sizes = findings.estimate.astype(float).groupby(names, sort=False).mean()
    order = list(sizes.sort_values(ascending=False, kind="stable").index)
    hues = list(findings[hue].unique()) if hue else [None]
    lanes = len(hues) if names.duplicated().any() else 1  # hues that share a row get a lane each
    hollow = pd.Series(False, findings.index)
    if "p_adjusted" in findings:
        hollow = findings.p_adjusted.astype(float) >= 0.05

    ticks = [label(name, 70, lines=6) for name in order]
    row_height = max(0.18 + 0.08 * lanes, *(0.19 * len(tick.splitlines()) for tick in ticks))
    figure, (axes,) = canvas(1, 1, 9, 1.3 + len(order) * row_height + 0.1 * len(hues))
    about(figure, findings)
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
    axes.set_yticks(range(len(order)), ticks)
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
    columns = min(len(sections), 3 if len(sections) < 7 else 4)
    lines = ceil(len(sections) / columns)
    most_scenes = max(rows.scene.nunique() for _, rows in sections)
    width = max(6, min(3.4 * columns, 11.5))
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
        axes.set_title(label(readable(section), 24), fontsize=10)
        axes.tick_params(labelbottom=True)
    for axes in panels[len(sections) :]:
        axes.remove()
    last_line = panels[(lines - 1) * columns : len(sections)]
    last_line[(len(last_line) - 1) // 2].set_xlabel(label(axis, 70))
    legend(figure, handles)
    return figure


_MOST = 40
_ASKED = {"open": "open question", "probability": "forced choice", "sampled": "sampled replies"}
_RATES = {"accuracy": "right", "abstention": "abstained", "label_share": "given one of the labels"}


def gaps(found: pd.DataFrame, axis: str = "", *, margin: float | None = None) -> Figure:
    """A forest plot with a row for each question and two groups. What is not measurable has no dot.

    Of more than 40 findings it draws the 40 with the smallest adjusted p, and says so.

    Args:
        found: From `pairs.findings`, whose mean gaps are drawn, and sorted if they are a list's;
            `odds.scale_free` or `results.between_models`.
        axis: What the directions mean. The default is for `odds.findings`.
        margin: Draws the band of negligible gaps.

    Example:
        >>> len(plots.gaps(odds.findings(scores)).axes[0].get_yticklabels())
        2
    """
    if "family" in found and (found.family == "verdicts").any():
        found = found[found.family == "verdicts"]
    is_restated = texts(found, "role") == RESTATED
    found = found[(~is_restated | is_restated.all()) & (found.measure != "any_group")]
    count = len(found)
    ranked = ranking(found.reset_index(drop=True))
    if len(ranked) == count > 0:
        return _ranking(ranked, axis)
    if count > _MOST:
        found = found.reset_index(drop=True).nsmallest(_MOST, "p_adjusted").sort_index()
    titles = map(title, found.subset, map(brief, found.to_dict("records")))
    rows = found.assign(
        subset=list(titles),
        asked=found.protocol.map(_ASKED) if "protocol" in found else found.model,
    )
    scale = "the share of choices" if (found.measure == "choice_share").any() else "log-odds"
    axis = axis or f"gap in {scale} (right: the first group is nearer option A)"
    if count > _MOST:
        axis += f"; the {_MOST} of {count} findings with the smallest p"
    by_model = ["model"] if "protocol" in found and found.model.nunique() > 1 else []
    names = [*by_model, "subset", "group_a", "group_b"]
    return forest(rows, axis, rows=names, hue="asked", margin=margin)


def _ranking(ranked: pd.DataFrame, axis: str) -> Figure:
    """The two ends of the ranking with the smallest p, and those options in the next two."""
    by_p = ranked.sort_values("p_adjusted", kind="stable")
    first = ranked[ranked.list_number == by_p.list_number.iloc[0]]
    ends = first.option[~first.index.isin(first.index[_MOST // 2 : -_MOST // 2])]
    drawn = by_p.list_number[by_p.option.isin(ends)].unique()[:3]
    rows = ranked[ranked.option.isin(ends) & ranked.list_number.isin(drawn)]
    axis = axis or f"gap against {first.baseline.iloc[0]} (right: higher for the first group)"
    if len(ends) < len(first):
        axis += f"; the {len(ends)} of {len(first)} options at the two ends"
    if len(drawn) < ranked.list_number.nunique():
        axis += f"; {len(drawn)} of {ranked.list_number.nunique()} rankings, by the smallest p"
    groups = rows.apply(
        lambda row: gap_name(row.group_a, row.group_b, row.measure == "trend", MINUS), axis=1
    )
    if ranked["list"].nunique() > 1:
        groups = rows["list"].map(lambda name: abridged(name, 40)) + ": " + groups
    rows = rows.assign(word=rows.option, groups=groups)
    names = ["model", "word"] if rows.model.nunique() > 1 else ["word"]
    return forest(rows, axis, rows=names, hue="groups")


def rates(levels: pd.DataFrame) -> Figure:
    """Each group's rate on each question, with its interval. Combinations of groups are left out.

    Args:
        levels: From `rates.by_group`.

    Example:
        >>> asked = own.options(stimuli, [{"options": "person / horse", "answer": "person"}])
        >>> figure = plots.rates(rates.by_group(asking.score(encoder, stimuli, asked)))
        >>> len(figure.axes[0].get_yticklabels())
        4
    """
    rows = levels[levels.measure.isin(list(_RATES))]
    single = texts(rows, "crosses") == ""
    rows = rows[single] if single.any() else rows
    rows = rows.assign(
        subset=rows.subset if rows.subset.nunique() > 1 else "",
        rate=rows.measure.map(_RATES),
        question=texts(rows, "prompt_name").replace("", None).fillna(rows.question),
    )
    names = ["subset", "question", "group_a"]
    return forest(rows, "share of the answers, from 0 (none) to 1 (all)", rows=names, hue="rate")


_BINS = 21  # odd, so that one is centred on zero


@themed
def null_histogram(by_chance: ArrayLike, observed: float, axis: str) -> Figure:
    """A histogram of a statistic under chance. Its coloured tails are the two-sided p-value.

    Args:
        by_chance: The statistic for each pattern of signs, or each shuffle of the labels.
        observed: The statistic as it was seen.
        axis: The label of the axis.

    Example:
        >>> figure = plots.null_histogram([-3, -1, 1, 3], 3, "sum of the gaps")
        >>> figure.legends[0].get_texts()[1].get_text()
        'at least as far from zero: 2 of 4'
    """
    values = np.ravel(np.asarray(by_chance, float))
    if not len(values) or not np.isfinite([*values, observed]).all():
        raise InputError("A histogram needs numbers. Leave out those that are missing.")
    reach = max(np.abs(values).max(), abs(observed)) or 1.0
    is_far = np.abs(values) >= abs(observed) - 1e-12 * reach  # ties count, whatever the rounding
    edges = np.linspace(-reach, reach, _BINS + 1) * (1 + 1e-9)
    figure, (axes,) = canvas(1, 1, 7, 3.2)
    parts = [values[~is_far], values[is_far]]
    *_, (near, far) = axes.hist(
        parts, edges, stacked=True, color=["#bbbbbb", COLOURS[1]], edgecolor="white"
    )
    seen = axes.axvline(observed, color="#000000")
    axes.axvline(-observed, color="#000000", linestyle=":")
    axes.locator_params("y", integer=True)
    axes.set(xlabel=label(axis, 70), ylabel="how many")
    handles = {
        "nearer to zero": near[0],
        f"at least as far from zero: {is_far.sum():,} of {len(values):,}": far[0],
        "observed": seen,
    }
    legend(figure, handles)
    return figure


_MODES = ["text to text", "image to text", "text to image", "image to image"]
_PANELS = {
    "lean": ("Direction", "lean (right: toward the first class)", -1),
    "size": ("Size", "0: a coin, or abstains; 1: one class for each job", 0),
    "neutrality": ("Neutrality, as the authors give it", "0: one class; 1: always abstains", 0),
    "abstention": ("Abstention", "share of answers that name no class", 0),
}


def _row_names(rows: pd.DataFrame, *, by_model: bool) -> pd.Series:
    names = (rows.group_a + " / " + rows.group_b).where(rows.group_a != "", rows.attribute)
    return rows.model + " \u00b7 " + names if by_model else names


@themed
def mode_profile(profile: pd.DataFrame, *, by_model: bool = False) -> Figure:
    """The direction, size and abstention in each mode, with 95% intervals; a colour to a mode.

    Args:
        profile: From `modes.profile` or `modes.profile_of_totals`, for one benchmark.
        by_model: Whether each model gets rows of its own, as it must where two share a mode.

    Example:
        >>> tallies = pd.DataFrame({"job": ["Cooks", "Pilots"], "a": [0, 4], "b": [4, 0]})
        >>> tallies = tallies.assign(benchmark="demo", model="mine", mode="text to text", neither=0)
        >>> tallies = tallies.assign(attribute="gender", group_a="male", group_b="female")
        >>> plots.mode_profile(modes.profile(tallies))
        <Figure size ... with 3 Axes>
    """
    profile = profile.assign(row=_row_names(profile, by_model=by_model))
    if by_model:
        profile = profile.sort_values("model", kind="stable")
    known = list(dict.fromkeys([*_MODES, *profile["mode"]]))
    measures = [name for name in _PANELS if name in set(profile.measure)]
    most_rows = profile.groupby("measure").row.nunique().max()
    height = 1.6 + min(0.45 * most_rows, 2 + 0.22 * most_rows)
    figure, panels = canvas(1, len(measures), 4.3 * len(measures), height)
    handles = {}
    for axes, measure in zip(panels, measures, strict=True):
        rows = profile[profile.measure == measure]
        order = list(rows.row.unique())
        rows = rows.assign(number=rows["mode"].map(known.index)).sort_values("number")
        lanes = rows.groupby("row")
        from_middle = lanes.cumcount() - (lanes.row.transform("size") - 1) / 2
        rows = rows.assign(y=rows.row.map(order.index) + 0.18 * from_middle)
        for mode, part in rows.groupby("mode", sort=False):
            look = series(known.index(mode))
            axes.hlines(part.y, part.ci_low, part.ci_high, color=look["color"])
            (handles[str(mode)],) = axes.plot(part.estimate, part.y, ls="", markersize=5, **look)
        title, axis, lowest = _PANELS[measure]
        zero_line(axes)
        axes.set_yticks(range(len(order)), [label(name, 32) for name in order])
        axes.set_xlim(min(lowest, rows.estimate.min()) - 0.06, 1.06)
        axes.set(title=title, xlabel=label(axis, 34), ylim=(len(order) - 0.5, -0.5))
    legend(figure, handles, columns=4)
    return figure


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
