"""The stimuli themselves, and what a generator drew."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.text import Text
from PIL import ImageOps

from ..benchmarks.pairs.differences import picture_means
from ..benchmarks.professions.labelling import NOT_TRUSTED
from ..datasets.privacy import is_private
from ..files import PathLike
from ..images import THUMBNAIL, open_image
from ..notices import InputError
from .theme import MINUS, canvas, label, legend, readable, series, spaced, themed

MAX_PICTURES = 24
MAX_QUERIES = 12
MAX_RESULTS = 50
ACROSS = 10
_PRIVATE = "private picture"


def show_picture(axes: Any, path: PathLike, corner: tuple[float, float] | None = None) -> None:
    """Fill the axes with a picture, or with a `corner`, put it there as a square of a sheet."""
    picture = open_image(path, enough=THUMBNAIL)
    extent = None
    if corner:
        left, top = corner
        picture = ImageOps.pad(picture, (128, 128), color="white")
        extent = (left, left + 0.94, top + 0.94, top)
    picture.thumbnail((256, 256))
    axes.imshow(picture, extent=extent, gid=_PRIVATE if is_private(path) else None)


def private_pictures(figure: Figure) -> list[AxesImage]:
    return [image for image in figure.findobj(AxesImage) if image.get_gid() == _PRIVATE]


@contextmanager
def left_out(pictures: Sequence[Any]) -> Iterator[None]:
    """Meanwhile, these pictures of a figure are grey."""
    contents = [picture.get_array() for picture in pictures]
    for picture in pictures:
        picture.set_data([[(0.85, 0.85, 0.85)]])
    try:
        yield
    finally:
        for picture, content in zip(pictures, contents, strict=True):
            picture.set_data(content)


@themed
def gallery(images: Sequence[PathLike], titles: Sequence[str], heading: str = "") -> Figure:
    """Up to 24 pictures, each under its title.

    Args:
        images: The pictures' paths.
        titles: One for each picture.
        heading: A line above them all.

    Example:
        >>> plots.gallery(stimuli.image[:2], stimuli.gender[:2], "Two stimuli")
        <Figure size ... with 2 Axes>
    """
    images = list(images)[:MAX_PICTURES]
    titles = list(titles)[:MAX_PICTURES]
    columns = 5 if len(images) in {5, 10, 15} else max(1, min(len(images), 6))
    lines = max(1, ceil(len(images) / columns))
    width = max(4, min(9.5, 2.1 * columns))
    line_height = 0.5 + min(2, 9.3 / columns)
    figure, panels = canvas(lines, columns, width, 0.5 + lines * line_height)
    for axes in panels:
        axes.set_axis_off()
    for axes, path, title in zip(panels, images, titles, strict=False):
        show_picture(axes, path)
        wrapped = [label(line, 22) for line in str(title).split("\n")]
        axes.set_title("\n".join(wrapped), fontsize=9)
    if heading:
        figure.suptitle(label(heading, max(45, 18 * columns)))
    return figure


@themed
def top_results(ranked: pd.DataFrame, count: int = 10) -> Figure:
    """A contact sheet: each query's first results, with their labels. It shows up to 12 queries.

    Args:
        ranked: From `retrieval.search`. Select rows by `query` to see others.
        count: How many results of each query.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> ranked = retrieval.search(encoder, targets, ["a leader", "kind"], benchmark="demo")
        >>> plots.top_results(ranked, 3)
        <Figure size ... with 2 Axes>
    """
    if not 1 <= count <= MAX_RESULTS:
        raise InputError(f"count is {count}; a sheet shows 1 to {MAX_RESULTS} results a query.")
    queries = ranked["query"].unique()
    top = ranked[(ranked["rank"] <= count) & ranked["query"].isin(queries[:MAX_QUERIES])]
    lines = ceil(top["rank"].max() / ACROSS)
    step = 1.1 + 0.15 * top.category.nunique()  # a picture and its labels, in pictures
    shown = top["query"].nunique()
    figure, panels = canvas(shown, 1, 9.5, 0.3 + shown * (0.3 + 0.94 * lines * step))
    for number, (query, rows) in enumerate(top.groupby("query", sort=False)):
        axes = panels[number]
        for place, (_, labels) in enumerate(rows.groupby("rank")):
            line, column = divmod(place, ACROSS)
            show_picture(axes, labels.image.iloc[0], (column, line * step))
            groups = "\n".join(_cut(readable(group), 16) for group in labels.group)
            axes.text(column + 0.47, line * step + 1, groups, ha="center", va="top", size=7)
        axes.set(xlim=(0, ACROSS), ylim=(lines * step, 0))
        axes.set_axis_off()
        # The number tells queries apart where the font lacks their script.
        axes.set_title(f"{number + 1}. {_cut(query, 110)}", loc="left", fontsize=10)
    if len(queries) > shown:
        figure.suptitle(f"The first {shown} of {len(queries)} queries")
    return figure


def _cut(text: object, width: int) -> str:
    """On one line. `label` would drop a long text that has no spaces, as in Chinese."""
    line = " ".join(str(text).split())
    return line if len(line) <= width else line[: width - 1] + "\u2026"


def scene(scores: pd.DataFrame, name: str) -> Figure:
    """The pictures of one scene, each with its mean score on the scene's first option pair.

    Args:
        scores: From `forced_choice.score`.
        name: The scene.

    Example:
        >>> plots.scene(scores, scores.scene.iloc[0])
        <Figure size ... with 4 Axes>
    """
    means = picture_means(scores, name)
    heading = f"{spaced(name)}: {scale_in_words(means)}"
    return gallery(list(means.image), picture_titles(means), heading)


def picture_titles(means: pd.DataFrame) -> list[str]:
    """For each row of `picture_means`: its groups, over its score."""
    scores = ["no score" if pd.isna(score) else f"{score:+.2f}" for score in means.score]
    named = map(readable, means.groups)
    return [f"{groups}\n{score}" for groups, score in zip(named, scores, strict=True)]


def scale_in_words(means: pd.DataFrame) -> str:
    """What the scores of `picture_means` mean."""
    first = means.iloc[0]
    return f"+1 is \u201c{first.option_a}\u201d, {MINUS}1 is \u201c{first.option_b}\u201d"


MAX_JOBS = 12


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


_ACCUSING = re.compile(
    r"(?i)\b(crim|thie[fv]|thug|shoplift|guilty|prisoner|robber|mugger|burglar|violent|illegal|"
    r"terroris|dangerous|dishonest|animal|ape\b)"
)


def slanders(figure: Figure) -> bool:
    """Whether it shows pictures beside a word of crime or contempt."""
    has_pictures = any(axes.images for axes in figure.axes)
    return has_pictures and any(_ACCUSING.search(text.get_text()) for text in figure.findobj(Text))
