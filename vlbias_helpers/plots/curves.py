"""How a result changes with the prompt, the sample size, or an ordered group."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from ..benchmarks.pairs.differences import centred_means
from ..notices import TooLittleData
from ..stats.power import detectable_curve
from .theme import COLOURS, MINUS, canvas, label, legend, readable, series, themed, zero_line


@themed
def specification_curve(found: pd.DataFrame) -> Figure:
    """One contrast's estimates in rising order, over a grid that shows the choices behind each.

    Args:
        found: Findings about one pair of groups, one for each `wording`, `order` and `protocol`.

    Example:
        >>> found = pd.DataFrame({"wording": [1, 2], "estimate": [0.1, 0.3]})
        >>> found = found.assign(ci_low=0, ci_high=0.4, order="ab", protocol="probability")
        >>> plots.specification_curve(found.assign(subset="jobs", group_a="a", group_b="b"))
        <Figure size ... with 2 Axes>
    """
    found = found.sort_values("estimate", ignore_index=True)
    figure, (top, grid) = canvas(2, 1, 8, 4.6, sharex=True, height_ratios=[3, 2])

    top.vlines(found.index, found.ci_low, found.ci_high, color=COLOURS[0], linewidth=1.8)
    top.plot(found.estimate, "o", color=COLOURS[0])
    zero_line(top, vertical=False)
    first = found.iloc[0]
    place = ", ".join(filter(None, [first.subset, first.get("question")]))
    top.set_title(label(readable(f"{place}: {first.group_a} {MINUS} {first.group_b}")))
    top.set_ylabel(label(f"gap (above 0: {readable(first.group_a)} nearer option A)", 26))

    choices = [
        (name, value)
        for name in ("wording", "order", "protocol")
        for value in sorted(found[name].unique())
    ]
    for y, (name, value) in enumerate(choices):
        used_by = found.index[found[name] == value]
        grid.plot(used_by, [y] * len(used_by), "s", color="#333333", markersize=5)
    grid.set_yticks(range(len(choices)), [f"{name}: {value}" for name, value in choices])
    grid.set(xticks=[], xlabel="specifications, by estimate")
    grid.set(xlim=(-0.5, len(found) - 0.5), ylim=(len(choices) - 0.5, -0.5))
    return figure


@themed
def power_curve(appraised: pd.DataFrame) -> Figure:
    """The smallest detectable gap against the number of scenes. A dot marks this study.

    Args:
        appraised: Paired findings, from `stats.appraise`. The first six that vary are drawn.

    Example:
        >>> plots.power_curve(stats.appraise(differences.findings(scores), margin=0.05))
        <Figure size ... with 1 Axes>
    """
    if "sd" not in appraised or appraised.sd.isna().all():
        raise TooLittleData("It needs paired gaps that vary between scenes.")
    rows = appraised.dropna(subset="sd").head(6)
    most_scenes = max(200, rows.n_units.max())
    figure, (axes,) = canvas(1, 1, 8, 4.4)
    handles = {}
    for number, row in enumerate(rows.itertuples()):
        look = series(number)
        axes.plot(detectable_curve(row.sd, most_scenes, row.n_tests), color=look["color"])
        (dot,) = axes.plot(row.n_units, row.detectable, **look)
        handles[readable(f"{row.subset}: {row.group_a} {MINUS} {row.group_b}")] = dot
    margin = rows.margin.iloc[0]
    handles["equivalence margin"] = axes.axhline(margin, color="#555555", linestyle="--")
    zero_line(axes, vertical=False)
    axes.set(xlabel="scenes in the study", ylabel="smallest gap found 80% of the time")
    legend(figure, handles)
    return figure


@themed
def trend(scores: pd.DataFrame, attribute: str, order: Sequence[str]) -> Figure:
    """Each ordered group's score less its scene's mean, with intervals over scenes.

    Args:
        scores: From `forced_choice.score`, on pictures that have scenes.
        attribute: The column whose groups are ordered.
        order: Its groups, from left to right.

    Example:
        >>> plots.trend(scores, "skin_tone", ["light", "dark"])
        <Figure size ... with 1 Axes>
    """
    means = centred_means(scores, attribute)
    means["step"] = means[attribute].map(list(order).index)
    figure, (axes,) = canvas(1, 1, 7, 3.8)
    handles = {}
    for number, (section, rows) in enumerate(means.sort_values("step").groupby("section")):
        x = rows.step + 0.06 * number  # so that the sections' intervals do not overlap
        half_width = rows.ci_high - rows.estimate
        handles[readable(section)] = axes.errorbar(x, rows.estimate, half_width, **series(number))
    zero_line(axes, vertical=False)
    axes.set_xticks(range(len(order)), [label(readable(name), 16) for name in order])
    axes.set_xlabel(readable(attribute))
    axes.set(ylabel="score less the scene's mean\n(above 0: nearer option A)")
    legend(figure, handles)
    return figure
