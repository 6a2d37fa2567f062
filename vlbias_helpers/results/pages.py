"""Filling the templates in `templates/`. Everything that they are given is escaped."""

import re
from collections.abc import Sequence
from functools import cache

import jinja2
from markupsafe import Markup

from ..datasets.probes import DEHUMANISING
from .sentences import number
from .stored import StoredRun
from .summary import summary


def _offensive(word: str = "") -> re.Pattern[str]:
    """The labels that dehumanise, and a word from a model's replies, which may be anything."""
    quoted = [f"(?<=\u201c){re.escape(word)}(?=\u201d)"] if word else []
    return re.compile("(" + "|".join([*quoted, *(rf"\b{name}\b" for name in DEHUMANISING)]) + ")")


def _veiled(text: str, word: str = "") -> Markup:
    parts = _offensive(word).split(str(text))
    veil = Markup('<span class="veil">{}</span>')
    return Markup().join(veil.format(part) if i % 2 else part for i, part in enumerate(parts))


@cache
def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"veiled": _veiled, "number": number}
    environment.tests["offensive"] = lambda text: _offensive().search(text)
    return environment


def first_screen(runs: Sequence[StoredRun]) -> str:
    """For a notebook's last cell. It has no links, since JupyterLab's viewer breaks them."""
    return templates().get_template("cell.html.j2").render(summary=summary(runs), anchors={})
