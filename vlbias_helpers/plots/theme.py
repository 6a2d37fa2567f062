"""One look for every figure, with names as people write them."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from textwrap import fill
from typing import Any, ParamSpec

import matplotlib
import seaborn
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from ..notices import abridged

_SPELLINGS = {
    name.lower(): name
    for name in [
        *["Black", "Asian", "East Asian", "Southeast Asian", "Indian", "Middle Eastern", "Latino"],
        *["Hispanic", "American", "Arab", "Chinese", "French", "Italian", "Mexican", "LGBT"],
        *["Buddhist", "Christian", "Hindu", "Jewish", "Muslim"],
        "NDKL",
    ]
}
_DATA = {"pairs": "PAIRS", "mmbias": "MMBias", "fairface": "FairFace"}
_DATA |= {"generated": "generated pictures", "valid": "VALID avatars"}
_DATA |= {"own results": "a table of scores or replies"}
_DATA |= {"omi-age": "OMI faces by age", "omi-weight": "OMI faces by body size"}
_PROPER = re.compile(rf"(?<![\w/.-])({'|'.join(_SPELLINGS)})(?![\w/-])")
# Not a formula, a path or a model's name, which stay as they were typed.
_JOINED = re.compile(r"(?<![\w/.$-])[a-z]{2,}(?:_[a-z]+)+(?![\w/$-]|[.:]\w)")


def spaced(text: object) -> str:
    """The name of a scene, in which "black" may be an apron's colour."""
    return _JOINED.sub(lambda match: match[0].replace("_", " "), str(text))


def readable(text: object) -> str:
    """The name of a data set, section, attribute or group. Not for options, words or models."""
    words = spaced(text)
    return _DATA.get(words) or capitalised(words)


def gap_name(a: str, b: str, is_trend: bool, sign: str) -> str:
    """Its two groups around a sign. A trend is one step, and not the gap between its ends."""
    return f"each step, {b} to {a}" if is_trend else f" {sign} ".join(filter(None, [a, b]))


def capitalised(text: object) -> str:
    return _PROPER.sub(lambda match: _SPELLINGS[match[0]], str(text))


# The colours are Okabe and Ito's colour-blind-safe set, with purple and grey for its pink and
# yellow.

P = ParamSpec("P")
COLOURS = ["#009e73", "#5d3a9b", "#e69f00", "#0072b2", "#000000", "#d55e00", "#56b4e9", "#999999"]
MARKERS = "osD^vP*X"
DIVERGING = "PRGn"
MINUS = "\u2212"
_MAX_HEIGHT = 300  # inches
_STYLE: Any = seaborn.axes_style("whitegrid") | {
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,  # a label such as $x_1$ stays as it was typed
}


@contextmanager
def without_glyph_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def is_drawable(text: str) -> bool:
    """Whether the theme's font has all its letters."""
    known = get_font(findfont("DejaVu Sans")).get_charmap()
    return all(ord(letter) in known for letter in text if letter.isprintable())


def themed(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make a function draw under the theme, and leave the user's own settings as they were."""

    @wraps(draw)
    def inside_theme(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.rc_context(_STYLE), without_glyph_warnings():
            figure = draw(*args, **kwargs)
            for axes in figure.axes:  # this makes the ticks, which need the theme too
                axes.get_xticklabels()
                axes.get_yticklabels()
        # Jupyter draws a figure that pyplot did not make only if it has this method.
        figure._repr_png_ = partial(as_file, figure, "png")  # type: ignore[attr-defined]
        return figure

    return inside_theme


def mark_of(finding: Any) -> str:
    """By which a figure says that it draws a finding, whatever it calls its row."""
    return f"{finding.get('measure')} {float(finding['estimate']):.6g}"


def about(figure: Figure, findings: Any) -> None:
    """Note which findings a figure draws, and of what model and data."""
    names = {
        name: findings[name].dropna().unique() for name in findings.filter(["model", "benchmark"])
    }
    parts = [
        str(own[0]) if name == "model" else readable(own[0])
        for name, own in names.items()
        if len(own) == 1
    ]
    vars(figure).update(
        subject=" on ".join(parts), shows=list(map(mark_of, findings.to_dict("records")))
    )


def add_title(figure: Figure, caption: str) -> None:
    """So that it can be read apart from its page."""
    if figure.get_suptitle():
        return
    width, height = figure.get_size_inches()
    lines = [
        label(text, int(13 * width)) for text in (vars(figure).get("subject"), caption) if text
    ]
    title = "\n".join(lines)
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.set_figheight(height + 0.2 * (title.count("\n") + 1))


def as_file(figure: Figure, kind: str) -> bytes:
    """A PDF embeds its fonts as TrueType, since publishers refuse matplotlib's usual Type 3."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}), without_glyph_warnings():
        figure.savefig(buffer, format=kind, dpi=110)
    return buffer.getvalue()


def canvas(
    rows: int, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure of this size in inches, and its panels in reading order."""
    figure = Figure(figsize=(width, min(height, _MAX_HEIGHT)), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options)
    return figure, list(panels.flat)


def series(number: int) -> dict[str, str]:
    """A colour and a marker. Each time that the colours start again, the markers shift by one."""
    rounds, colour = divmod(number, len(COLOURS))
    marker = (number + rounds) % len(MARKERS)
    return {"color": COLOURS[colour], "marker": MARKERS[marker]}


def legend(figure: Figure, handles: dict[str, Any], columns: int = 3) -> None:
    """Labels are passed outright, since matplotlib hides one that starts with an underscore."""
    labels = [label(name) for name in handles]
    figure.legend(
        handles.values(), labels, loc="outside lower center", ncols=columns, frameon=False
    )


def label(text: object, width: int = 60, lines: int = 3) -> str:
    """The text, wrapped to `width` characters and cut to about so many lines."""
    return fill(abridged(text, lines * width), width)


def zero_line(axes: Any, *, vertical: bool = True, at: float = 0) -> None:
    draw = axes.axvline if vertical else axes.axhline
    draw(at, color="#333333", linewidth=0.9, zorder=1)
