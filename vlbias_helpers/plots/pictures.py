"""The stimuli themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from PIL import ImageOps

from ..benchmarks.summaries import picture_means
from ..datasets.privacy import is_private
from ..files import PathLike
from ..images import THUMBNAIL, open_image
from ..notices import InputError
from .theme import MINUS, canvas, label, themed
from .words import readable, spaced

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
