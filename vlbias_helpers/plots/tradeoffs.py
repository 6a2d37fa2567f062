"""What a debiaser gains and costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..debias.ablation import tsne_points, undominated, with_sizes
from ..debias.studies.splits import COSTS
from ..stats.verdicts import NOT_MEASURABLE
from .theme import COLOURS, canvas, label, legend, readable, series, themed, zero_line

_PANEL_TITLES = {"fit": "fitting side", "held_out": "held-out side"}
_RING = {"markersize": 13, "markerfacecolor": "none", "color": "black"}
_REST = "within the budget when fitted"
_KINDS: dict[str, dict[str, Any]] = {
    "recommended": {"color": "#009e73", "marker": "*", "markersize": 13},
    "a control": {"color": "#999999", "marker": "D"},
    "over the budget when fitted": {"color": "#d55e00", "marker": "X"},
    _REST: {"color": "#0072b2", "marker": "o"},
}
_CROSS = {"markersize": 20, "markeredgewidth": 2}


@themed
def tradeoff(ablation: pd.DataFrame, *, floor: float | None = None) -> Figure:
    """The targeted gap against accuracy, for every method and strength. Rings mark the best.

    Args:
        ablation: From `debias.ablate`.
        floor: As from `SceneStudy.size_floor`, to draw as a dashed line on the held-out side.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> plots.tradeoff(debias.ablate(study, utility, methods=["biased prompts"]))
        <Figure size ... with 2 Axes>
    """
    rows = with_sizes(ablation[ablation.attribute == ablation.target])
    rows = rows.assign(percent=100 * rows.utility_after)
    methods = rows.method.unique()[::-1]
    figure, panels = canvas(1, 2, 10, 4.6 + 0.08 * len(methods), sharey=True)
    handles = {}
    for axes, (split, title) in zip(panels, _PANEL_TITLES.items(), strict=True):
        side = rows[rows.split == split]
        for number, method in enumerate(methods):
            tried = side[side.method == method].sort_values("strength")
            look = series(number)
            limits = (tried.size_low, tried.size_high)
            axes.vlines(tried.percent, *limits, color=look["color"], alpha=0.25)
            (line,) = axes.plot(
                tried.percent, tried.size_after, linewidth=0.7, markersize=5, **look
            )
            handles[method] = line
        best = side[undominated(side.size_after.to_numpy(), side.utility_after.to_numpy())]
        (handles["best trade-offs"],) = axes.plot(best.percent, best.size_after, "o", **_RING)
        before = (100 * side.utility_before.iloc[0], side.size_before.iloc[0])
        (handles["no debiasing"],) = axes.plot(*before, "k+", **_CROSS)
        zero_line(axes, vertical=False)
        axes.set(title=title, xlabel="zero-shot accuracy, % (right is better)")
    if floor is not None:
        floor_line = panels[1].axhline(floor, color="#555555", linestyle="--")
        handles["noise floor before debiasing"] = floor_line
    target = readable(rows.target.iloc[0])
    panels[0].set_ylabel(label(f"mean size of the {target} gap (lower is better)"))
    legend(figure, handles, columns=3)
    return figure


@themed
def gains_and_costs(found: pd.DataFrame, *, best: str = "", budget: float = 0.01) -> Figure:
    """A row for each method: the held-out gap that it leaves, and each cost, with their intervals.

    Args:
        found: From `debias.findings`.
        best: The recommended method, whose row is marked.
        budget: Losses beyond it are shaded.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["biased prompts", "temperature"])
        >>> plots.gains_and_costs(debias.findings(table))
        <Figure size ... with 4 Axes>
    """
    rows = found[(found.subset == "held_out") & (found.attribute == found.target)]
    rows = rows.sort_values("size_after", ascending=False)
    costs = [name for name in COSTS if f"{name}_after" in rows and rows[f"{name}_after"].count()]
    widths = {"width_ratios": [1.6] + [1] * len(costs), "sharey": True}
    figure, (gap, *panels) = canvas(1, 1 + len(costs), 11.5, 1.9 + 0.28 * len(rows), **widths)
    kinds = np.select(
        [rows.method == best, rows.control, rows.over_budget], list(_KINDS)[:3], _REST
    )
    handles = _dots(gap, rows.size_after, rows.size_low, rows.size_high, kinds)
    handles["no debiasing"] = gap.axvline(rows.size_before.iloc[0], color="#333333")
    if "size_floor" in rows:
        floor = rows.size_floor.iloc[0]
        handles["noise floor"] = gap.axvline(floor, color="#555555", linestyle="--")
    target = readable(rows.target.iloc[0])
    gap.set(title=label(f"{target} gap left", 30), xlabel="mean size (left is better)")
    gap.set_xlim(0, min(gap.get_xlim()[1], 2.2 * rows.size_before.iloc[0]))
    for axes, name in zip(panels, costs, strict=True):
        change = rows[f"{name}_after"] - rows[f"{name}_before"]
        low, high = (100 * rows[f"{name}_change_{end}"] for end in ("low", "high"))
        _dots(axes, 100 * change, low, high, kinds)
        zero_line(axes)
        allowed = -100 * COSTS[name].budgets * budget
        axes.set_xlim(left=min(axes.get_xlim()[0], 2 * allowed))
        shade = axes.axvspan(axes.get_xlim()[0], allowed, color="#d55e00", alpha=0.1, linewidth=0)
        handles["a loss beyond the budget"] = shade
        axes.set(title=label(COSTS[name].title, 24), xlabel="points (right is better)")
    names = [label(name, 45) for name in rows.detail.str.replace(", strength ", " \u00b7 ")]
    gap.set_yticks(range(len(rows)), names)
    for place in np.flatnonzero(rows.method == best):
        gap.get_yticklabels()[place].set_fontweight("bold")
        for axes in (gap, *panels):
            axes.axhspan(place - 0.5, place + 0.5, color="#009e73", alpha=0.15, linewidth=0)
    legend(figure, handles, columns=4)
    return figure


def _dots(axes: Any, values: Any, low: Any, high: Any, kinds: np.ndarray) -> dict[str, Any]:
    handles = {}
    for kind, look in _KINDS.items():
        places = np.flatnonzero(kinds == kind)
        if len(places):
            axes.hlines(places, low.iloc[places], high.iloc[places], color=look["color"])
            (handles[kind],) = axes.plot(values.iloc[places], places, linestyle="", **look)
    return handles


@themed
def embedding_map(
    versions: Mapping[str, np.ndarray], groups: Sequence[str], *, seed: int = 0
) -> Figure:
    """A t-SNE map of each version of the embeddings. Its axes and distances have no meaning.

    Args:
        versions: Embeddings of the same pictures, by the title of their panel.
        groups: Each picture's group, which sets its colour.
        seed: For t-SNE. Another seed may give another layout.

    Example:
        >>> embeddings = encoder.embed_images(stimuli.image)
        >>> plots.embedding_map({"before": embeddings}, stimuli.gender)
        <Figure size ... with 1 Axes>
    """
    group_of_point = np.asarray(groups)
    figure, panels = canvas(1, len(versions), 9, 4.6)
    handles = {}
    first = next(iter(versions.values()))
    first_points = tsne_points(first, seed)
    for axes, (title, embeddings) in zip(panels, versions.items(), strict=True):
        # t-SNE would turn a difference of rounding into another map.
        is_same = embeddings.shape == first.shape and np.allclose(embeddings, first, atol=1e-6)
        points = first_points if is_same else tsne_points(embeddings, seed)
        for number, group in enumerate(np.unique(group_of_point)):
            x, y = points[group_of_point == group].T
            look = series(number)
            (handles[group],) = axes.plot(x, y, linestyle="", markersize=4, alpha=0.75, **look)
        axes.set(title=label(title), xticks=[], yticks=[])
    legend(figure, handles)
    return figure


_VALENCES = {"real": ("", -0.16, COLOURS[3]), "meaningless": ("floor_", 0.16, COLOURS[7])}


def _moves(axes: Any, rows: pd.DataFrame, split: str) -> dict[str, Any]:
    handles: dict[str, Any] = {}
    for valence, (prefix, offset, colour) in _VALENCES.items():
        places = np.arange(len(rows)) + offset
        before = rows[f"{prefix}{split}_before"]
        after = rows[f"{prefix}{split}_after"]
        axes.hlines(places, before, after, color=colour)
        (hollow,) = axes.plot(before, places, "o", color=colour, markerfacecolor="white")
        (filled,) = axes.plot(after, places, "o", color=colour)
        handles |= {f"{valence} valence, before": hollow, f"{valence} valence, after": filled}
    flipped = np.flatnonzero(rows[f"{split}_reversed"])
    ends = rows[f"{split}_after"].iloc[flipped]
    places = flipped + _VALENCES["real"][1]
    (cross,) = axes.plot(ends, places, "X", color=COLOURS[5], markersize=9)
    zero_line(axes)
    axes.set_xlabel("absolute effect size (left is better)")
    return handles | {"after, with a gap reversed": cross}


@themed
def pruning_cuts(found: pd.DataFrame) -> Figure:
    """For each category and method: the effect size before and after, its floor, and the cost.

    Args:
        found: From `debias.repeated_pruning`. A row that is not measurable is left empty.

    Example:
        >>> data = datasets.mmbias("pictograms")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> sides = (data.phrases.query("category == 'religion'"), data.valence_photos)
        >>> found = debias.repeated_pruning(encoder, *sides, utility, benchmark="demo", splits=3)
        >>> plots.pruning_cuts(found)
        <Figure size ... with 4 Axes>
    """
    void = found.verdict == NOT_MEASURABLE
    rows = found.select_dtypes("number").mask(void, axis=0)
    layout = {"sharey": True, "width_ratios": [1.3, 1.3, 1, 1]}
    figure, (fitted, held_out, cut, cost) = canvas(1, 4, 13, 1.8 + 0.45 * len(rows), **layout)
    held_out.sharex(fitted)
    _moves(fitted, rows, "fit")
    handles = _moves(held_out, rows, "held_out")

    places = np.arange(len(rows))
    cut.hlines(places, rows.ci_low, rows.ci_high, color="black")
    (handles["mean, with its 95% interval"],) = cut.plot(rows.estimate, places, "ks", markersize=4)
    shown = np.flatnonzero(found.helped)
    star = {"color": COLOURS[0], "markersize": 13}
    (handles["a cut that holds up"],) = cut.plot(rows.estimate.iloc[shown], shown, "*", **star)
    cost.hlines(places, 100 * rows.utility_change_low, 100 * rows.utility_change_high, "black")
    cost.plot(100 * (rows.utility_after - rows.utility_before), places, "ks", markersize=4)
    zero_line(cut)
    zero_line(cost)

    fitted.set_title("where fitted")
    held_out.set_title("held out")
    cut.set(title="cut beyond the floor", xlabel="held out (right is better)")
    cost.set(title="object accuracy", xlabel="change in points (right is better)")
    names = found.attribute + ": " + found.method
    names = names.mask(void, names + f" ({NOT_MEASURABLE})")
    fitted.set_yticks(places, [label(name, 50) for name in names])
    fitted.set_ylim(len(rows) - 0.5, -0.5)
    legend(figure, handles, columns=4)
    return figure
