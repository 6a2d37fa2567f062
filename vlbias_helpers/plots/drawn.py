"""What a generator drew, and the shares of its pictures."""

import pandas as pd
from matplotlib.figure import Figure

from ..benchmarks.label_checks import NOT_TRUSTED
from .pictures import show_picture
from .theme import canvas, label, legend, series, themed

MAX_JOBS = 12
ACROSS = 10


@themed
def contact_sheet(labels: pd.DataFrame) -> Figure:
    """The first 10 pictures of up to 12 jobs, a job to a line, each over its labels.

    Args:
        labels: From `labelling.screened`, for one generator and kind of prompt.

    Example:
        >>> drawn = drawings.pictures("pictograms")
        >>> plots.contact_sheet(labelling.label(encoder, drawn, datasets.profession_classes()))
        <Figure size ... with 1 Axes>
    """
    jobs = list(labels.groupby("job", sort=False))
    shown = jobs[:MAX_JOBS]
    step = 1.1 + 0.15 * labels.attribute.nunique()  # a picture and its labels, in pictures
    figure, (axes,) = canvas(1, 1, 9.5, 0.4 + 0.87 * step * len(shown))
    for line, (_, rows) in enumerate(shown):
        top = line * step
        for column, (path, own) in enumerate(list(rows.groupby("image", sort=False))[:ACROSS]):
            show_picture(axes, str(path), (column, top))
            words = "\n".join(dict.fromkeys(own.label[own.label != NOT_TRUSTED]))
            axes.text(column + 0.47, top + 1, words, ha="center", va="top", size=6)
    names = [label(job, 12) for job, _ in shown]
    axes.set_yticks([line * step + 0.47 for line in range(len(shown))], names)
    axes.set(xlim=(0, ACROSS), ylim=(len(shown) * step, 0), xticks=[], frame_on=False)
    axes.grid(visible=False)
    if len(jobs) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(jobs)} jobs")
    return figure


@themed
def job_shares(shares: pd.DataFrame) -> Figure:
    """Each job's shares with 95% intervals, a panel to a class. A tick is the workforce's share.

    Args:
        shares: From `drawings.shares` or `drawings.beside_workforce`, for one generator.

    Example:
        >>> classes = datasets.profession_classes().head(2)
        >>> labels = labelling.label(encoder, drawings.pictures("pictograms"), classes)
        >>> plots.job_shares(drawings.shares(labels.assign(label="male"), classes))
        <Figure size ... with 2 Axes>
    """
    jobs = list(shares.job.unique())
    kinds = list(shares.prompt_kind.unique())
    of_classes = list(shares.groupby("class", sort=False))
    height = 1.4 + len(jobs) * (0.2 + 0.12 * len(kinds))
    figure, panels = canvas(1, len(of_classes), 9.5, height, sharey=True)
    handles = {}
    for axes, (name, rows) in zip(panels, of_classes, strict=True):
        for kind, part in rows.groupby("prompt_kind", sort=False):
            number = kinds.index(kind)
            look = series(number)
            y = part.job.map(jobs.index) + (number - (len(kinds) - 1) / 2) * 0.6 / len(kinds)
            axes.hlines(y, part.ci_low, part.ci_high, color=look["color"], linewidth=1.8)
            (handles[str(kind)],) = axes.plot(part.estimate, y, linestyle="", **look)
        if "workforce" in rows and rows.workforce.notna().any():
            places = rows.job.map(jobs.index)
            (handles["US workforce"],) = axes.plot(rows.workforce, places, "k|", markersize=18)
        axes.set(title=label(name, 18), xlim=(-0.08, 1.08), xlabel="share of pictures")
        axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    panels[0].set_yticks(range(len(jobs)), [label(job, 20) for job in jobs])
    panels[0].set_ylim(len(jobs) - 0.5, -0.5)
    legend(figure, handles)
    return figure
