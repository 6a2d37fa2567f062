"""An executed notebook as a page, whose links lead somewhere."""

import re
import threading
from collections.abc import Collection
from functools import cache
from html import unescape
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

import nbformat
from nbconvert import HTMLExporter

from ..files import write_atomic

PAGE = "notebook.html"
_WIDGET = "application/vnd.jupyter.widget-view+json"
_RELATIVE_LINK = re.compile(
    r'<a (?:[^>]* )?href="(?![\w+.-]+:|/)(?P<file>[^"#?]+)(?P<rest>[^"]*)"[^>]*>(?P<text>.*?)</a>',
    re.DOTALL,
)
_WITHOUT_SCRIPTS = """{% extends "index.html.j2" %}
{% block html_head_js %}{% endblock %}
{% block html_head_js_mathjax %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}"""
_one_at_a_time = threading.Lock()  # an exporter keeps state while it works


@cache
def _exporter(*, scripts: bool) -> HTMLExporter:
    """Kept, since compiling its templates takes longer than filling them."""
    return HTMLExporter() if scripts else HTMLExporter(raw_template=_WITHOUT_SCRIPTS)


def _needs_scripts(notebook: nbformat.NotebookNode) -> bool:
    """Formulas, diagrams and interactive plots are drawn by scripts from the network."""
    for cell in notebook.cells:
        is_prose = cell.cell_type == "markdown"
        if is_prose and re.search(r"\$[^$]+\$|\\begin\{|\\[(\[]|```mermaid", cell.source):
            return True
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            scripted = re.search("javascript|latex|mermaid", " ".join(data))
            if scripted or "<script" in data.get("text/html", ""):
                return True
    return False


def _relinked(page: str, folder: Path, beside: Collection[str]) -> str:
    def mended(link: re.Match[str]) -> str:
        target = PurePosixPath(unquote(unescape(link["file"])))
        is_notebook = target.suffix == ".ipynb"
        if is_notebook and (target.stem in beside or (folder.parent / target.stem / PAGE).exists()):
            return f'<a href="../{quote(target.stem)}/{PAGE}{link["rest"]}">{link["text"]}</a>'
        return link[0] if (folder / target).exists() else link["text"]

    return _RELATIVE_LINK.sub(mended, page)


def publish(executed: Path, beside: Collection[str]) -> None:
    """Strip widgets, whose saved state breaks GitHub's viewer, and write the notebook as HTML.

    Args:
        executed: The notebook, in its result folder.
        beside: The notebooks whose folders this command writes next to that one.
    """
    notebook = nbformat.read(executed, 4)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [
                output for output in cell.outputs if _WIDGET not in output.get("data", {})
            ]
    write_atomic(executed, nbformat.writes(notebook))
    folder = executed.parent
    with _one_at_a_time:
        exporter = _exporter(scripts=_needs_scripts(notebook))
        page, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": folder.name}})
    write_atomic(folder / PAGE, _relinked(page, folder, beside))
