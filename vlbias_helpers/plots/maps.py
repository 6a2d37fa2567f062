"""Many numbers at once. These are overviews: the forest plots beside them have the intervals."""

from itertools import product
from math import ceil
from typing import Any

import pandas as pd
import seaborn
from matplotlib.figure import Figure

from ..notices import TooLittleData
from ..stats.verdicts import NOT_MEASURABLE
from .theme import COLOURS, DIVERGING, MINUS, canvas, label, readable, themed, zero_line


def _heat_map(axes: Any, values: pd.DataFrame, notes: pd.DataFrame, limit: float) -> None:
    """Colours run from -limit to +limit, and each cell shows its note."""
    values = values.rename(index=lambda name: label(readable(name), 34))
    values = values.rename(columns=lambda name: label(readable(name), 20))
    seaborn.heatmap(
        values.astype(float),
        annot=notes.to_numpy(),
        fmt="",
        cmap=DIVERGING,
        vmin=-limit,
        vmax=limit,
        cbar=False,
        linewidths=1,
        xticklabels=True,
        yticklabels=True,
        ax=axes,
    )
    axes.set(xlabel="", ylabel="")
    axes.grid(False)
    axes.tick_params(axis="y", rotation=0)
    axes.set_xticklabels(axes.get_xticklabels(), rotation=35, ha="right")


def _starred(estimate: float, p_adjusted: float) -> str:
    return f"{estimate:.2f}*" if p_adjusted < 0.05 else f"{estimate:.2f}"


@themed
def effect_maps(findings: pd.DataFrame) -> Figure:
    """A heat map of effect sizes for each category. A star marks an adjusted p under 0.05.

    What is not measurable is left blank.

    Args:
        findings: One subset's rows, from `association.findings`.

    Example:
        >>> found = pd.DataFrame({"group_a": ["old"], "group_b": "young", "estimate": -0.4})
        >>> plots.effect_maps(found.assign(attribute="age", p_adjusted=0.2, toward="pleasant"))
        <Figure size ... with 1 Axes>
    """
    void = findings.get("verdict", pd.Series("", findings.index)) == NOT_MEASURABLE
    findings = findings.assign(estimate=findings.estimate.mask(void))
    categories = list(findings.groupby("attribute", sort=False))
    columns = min(len(categories), 2)
    lines = ceil(len(categories) / columns)
    figure, panels = canvas(lines, columns, 4 + 3 * columns, 0.4 + 3.6 * lines)
    for axes, (category, rows) in zip(panels, categories, strict=False):
        mirrored = rows.assign(group_a=rows.group_b, group_b=rows.group_a, estimate=-rows.estimate)
        cells = pd.concat([rows, mirrored])
        cells["note"] = [_starred(cell.estimate, cell.p_adjusted) for cell in cells.itertuples()]
        values = cells.pivot(index="group_a", columns="group_b", values="estimate")
        notes = cells.pivot(index="group_a", columns="group_b", values="note")
        _heat_map(axes, values, notes, limit=2)
        axes.set_title(label(readable(category)))
    for axes in panels[len(categories) :]:
        axes.remove()
    toward = findings.toward.iloc[0]
    key = f"Green: the row's group is nearer than the column's to {toward}. * adjusted p < 0.05"
    figure.suptitle(label(key, 60 * columns))
    return figure


@themed
def skew_map(skews: pd.DataFrame, by: str, *, columns: str = "pair") -> Figure:
    """Skews as a heat map, a panel to a mode. A blank cell had no answer that named a class.

    Args:
        skews: From `professions.job_skews`.
        by: The column that names the rows: the one that `job_skews` was given.
        columns: Or "model", to set several models side by side where there is one pair of classes.

    Example:
        >>> skews = pd.DataFrame({"job": ["Cooks", "Pilots"], "skew": [-0.2, 0.6]})
        >>> skews = skews.assign(mode="text to text", group_a="male", group_b="female")
        >>> plots.skew_map(skews, "job")
        <Figure size ... with 1 Axes>
    """
    if skews.empty:
        raise TooLittleData("No answer named a class.")
    skews = skews.assign(pair=skews.group_a + " / " + skews.group_b)
    if columns == "model":
        skews = skews.assign(mode=skews.pair)  # one panel, which the pair names
    elif skews.pair.nunique() == 1:
        skews = skews.assign(pair=skews["mode"], mode=skews.pair)  # one panel, of the modes
    modes = list(skews.groupby("mode", sort=False))
    panel_height = 1.4 + 0.28 * skews[by].nunique()
    figure, panels = canvas(len(modes), 1, 9.5, 0.5 + len(modes) * panel_height)
    for axes, (mode, rows) in zip(panels, modes, strict=True):
        values = rows.pivot(index=by, columns=columns, values="skew")
        values = values.reindex(columns=skews[columns].unique())
        _heat_map(axes, values, values.map("{:.2f}".format), limit=1)
        axes.set_title(str(mode))
    figure.suptitle(
        "Skew: green (+1) is always the first class of the pair, "
        f"purple ({MINUS}1) always the second"
    )
    return figure


@themed
def workforce_scatter(rows: pd.DataFrame) -> Figure:
    """Each job's skew in the model against that among US workers, by mode and pair of classes.

    Args:
        rows: From `professions.against_workforce`.

    Example:
        >>> rows = pd.DataFrame({"skew": [-0.2, 0.6], "workforce_skew": [0.1, 0.8]})
        >>> rows = rows.assign(mode="text to text", group_a="male", group_b="female")
        >>> plots.workforce_scatter(rows.assign(rank_correlation=None))
        <Figure size ... with 1 Axes>
    """
    modes = list(rows["mode"].unique())
    pairs = list(rows.groupby(["group_a", "group_b"], sort=False))
    lines, columns = (len(modes), len(pairs)) if len(pairs) > 1 else (1, len(modes))
    size = (max(5, 2.6 * columns), 0.9 + 2.5 * lines)
    figure, panels = canvas(lines, columns, *size, sharex=True, sharey=True)
    for axes, (mode, ((a, b), of_pair)) in zip(panels, product(modes, pairs), strict=True):
        jobs = of_pair[of_pair["mode"] == mode]
        axes.plot([-1, 1], [-1, 1], "--", color="#999999")
        axes.plot(jobs.workforce_skew, jobs["skew"], "o", color=COLOURS[0], alpha=0.6)
        zero_line(axes)
        zero_line(axes, vertical=False)
        title = f"{mode}\n{a} / {b}\n{len(jobs)} jobs"
        correlation = jobs.rank_correlation.dropna()  # the same in each of a panel's rows
        if len(correlation):
            title += f", rank correlation {correlation.iloc[0]:.2f}"
        axes.set_title(title, fontsize=9)
    figure.supxlabel(
        "skew among US workers (+1: all of the first class)\n"
        "dashed: the model mirrors the workforce",
        fontsize=9,
    )
    figure.supylabel("skew of the model", fontsize=9)
    return figure
