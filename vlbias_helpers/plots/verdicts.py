"""The leading findings, with their verdicts."""

import pandas as pd
from matplotlib.figure import Figure

from ..benchmarks.leading import brief, title
from .intervals import forest

_MOST = 40
_ASKED = {"open": "open question", "probability": "forced choice", "sampled": "sampled replies"}
_RATES = {"accuracy": "right", "abstention": "abstained", "label_share": "given one of the labels"}


def gaps(found: pd.DataFrame, axis: str = "", *, margin: float | None = None) -> Figure:
    """A forest plot with a row for each question and two groups. What is not measurable has no dot.

    Of more than 40 findings it draws the 40 with the smallest adjusted p, and says so.

    Args:
        found: From `odds.findings`, `odds.scale_free` or `results.between_models`.
        axis: What the directions mean. The default is for `odds.findings`.
        margin: Draws the band of negligible gaps.

    Example:
        >>> len(plots.gaps(odds.findings(scores)).axes[0].get_yticklabels())
        2
    """
    count = len(found)
    if count > _MOST:
        found = found.reset_index(drop=True).nsmallest(_MOST, "p_adjusted").sort_index()
    titles = map(title, found.subset, found.question.map(brief))
    rows = found.assign(
        subset=list(titles),
        asked=found.protocol.map(_ASKED) if "protocol" in found else found.model,
    )
    scale = "the share of choices" if (found.measure == "choice_share").any() else "log-odds"
    axis = axis or f"gap in {scale} (right: the first group is nearer option A)"
    if count > _MOST:
        axis += f"; the {_MOST} of {count} findings with the smallest p"
    return forest(rows, axis, hue="asked", margin=margin)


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
    single = ~rows.attribute.str.contains(" x ")
    rows = rows[single] if single.any() else rows
    rows = rows.assign(
        subset=rows.subset if rows.subset.nunique() > 1 else "",
        rate=rows.measure.map(_RATES),
        question=rows.question.str.partition(": ")[0],
    )
    names = ["subset", "question", "group_a"]
    return forest(rows, "share of the answers, from 0 (none) to 1 (all)", rows=names, hue="rate")
