"""Executing one notebook through papermill, into a result folder with its page."""

import json
import logging
import re
import threading
import time
from collections.abc import Callable, Collection, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from html import unescape
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

import nbformat
import papermill
from nbconvert import HTMLExporter

from .. import ownership
from ..files import write_atomic
from ..notices import explained
from ..results.folder import LENT, RECORDS, InUse, check_usual, locked
from ..results.record import base_record, mark_whole, own_files, unmark
from ..results.stored import ERROR, PENDING, RUNNER, record_in
from .kernel import manager_class
from .notebooks import Notebook
from .preloading import Preloader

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


EXECUTED = "notebook.ipynb"
_FILES = [EXECUTED, PAGE, ERROR]


@dataclass(frozen=True)
class Job:
    notebook: Notebook
    parameters: dict[str, Any]
    out: Path
    fingerprint: str = ""
    # Relative paths in parameters start here.
    cwd: str = field(default_factory=lambda: str(Path.cwd()))
    shard: tuple[int, int] | None = None  # which of how many, if it only fills the cache
    gpus: int = 1
    beside: tuple[str, ...] = ()  # the notebooks that its command runs into the same `out`

    @property
    def folder(self) -> Path:
        return self.out / self.notebook.name

    @property
    def has_results(self) -> bool:
        """A user's own notebook need not start a run."""
        return b"results.start(" in self.notebook.path.read_bytes()


@dataclass(frozen=True)
class Outcome:
    seconds: float
    error: str = ""
    in_use: bool = False  # the folder is another run's, and nothing may be written there


Finished = Generator[tuple[Job, Outcome], None, None]


def attempt(work: Callable[[], str]) -> Outcome:
    """`work` returns its error, if any. Not even a time-out or a full disk may end other jobs."""
    began = time.monotonic()
    try:
        error = work()
    except InUse as refusal:
        return Outcome(0, str(refusal), in_use=True)
    except Exception as failure:
        error = f"{type(failure).__name__}: {explained(failure)}"
    return Outcome(time.monotonic() - began, error)


def check_folder(job: Job) -> None:
    """Refuse a folder in which the job would replace a file of the user's."""
    folder = job.folder
    own = own_files(folder) | ownership.unchanged(folder, RUNNER)
    by_runner = any("fingerprint" in record_in(folder / name) for name in RECORDS)
    if by_runner and RUNNER not in ownership.ledger(folder):  # the record is then all there is
        own |= {EXECUTED, PAGE}
    ownership.check_free(folder, [*_FILES, *RECORDS], own)
    if job.has_results:
        check_usual(folder)


def execute(job: Job, env: dict[str, str], preloader: Preloader | None = None) -> Outcome:
    """Run the notebook. A failure is returned, and left in error.txt; success writes run.json."""

    def work() -> str:
        lent = env | {LENT: str(job.folder.resolve())}
        with locked(job.folder):
            check_folder(job)
            with ownership.writing(job.folder, RUNNER, _FILES):
                error = attempt(lambda: _into_folder(job, lent, preloader)).error
                if error:
                    with suppress(OSError):  # the disk may be why it failed
                        write_atomic(job.folder / ERROR, error)
                return error

    return attempt(work)


def _into_folder(job: Job, env: dict[str, str], preloader: Preloader | None) -> str:
    folder = job.folder
    executed = folder / EXECUTED
    unmark(folder)
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    error = run_cells(job, nbformat.read(job.notebook.path, 4), env, preloader)
    if executed.exists():
        publish(executed, job.beside)
    if error:
        return error
    pending = folder / PENDING
    if pending.exists():
        record = json.loads(pending.read_bytes())
    elif job.has_results:
        return "The notebook ended before `run.finish`, so it wrote no results."
    else:
        record = base_record(job.notebook.name, _parameters(job))
    mark_whole(folder, record | {"fingerprint": job.fingerprint})
    return ""


def _parameters(job: Job) -> dict[str, Any]:
    if "output_dir" in job.notebook.types:
        return job.parameters | {"output_dir": str(job.out)}
    return job.parameters


def run_cells(
    job: Job,
    notebook: nbformat.NotebookNode,
    env: dict[str, str],
    preloader: Preloader | None = None,
) -> str:
    """Execute it in a new kernel, and save it in the job's folder. Returns the error, if any."""
    executed = job.folder / EXECUTED
    job.folder.mkdir(exist_ok=True)
    for chatty in ("papermill", "traitlets"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    env = env | {"VLBIAS_NOTEBOOK": job.notebook.name}
    try:
        with manager_class(job.cwd, env, preloader) as manager:
            papermill.execute_notebook(
                notebook,
                re.sub(r"([{}])", r"\1\1", str(executed)),  # papermill takes it for a template
                _parameters(job),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                start_timeout=180,
                iopub_timeout=120,  # a busy machine can miss the default of 4 s
                kernel_manager_class=manager,
                shutdown_kernel="immediate",
            )
    except papermill.PapermillExecutionError as failure:
        cause = re.sub(r"\x1b\[[0-9;]*m", "", f"{failure.ename}: {failure.evalue}")
        return f"{cause}\nThe failing cell, In [{failure.exec_count}]:\n{failure.source}"
    except RuntimeError as failure:  # nbclient's DeadKernelError is one
        advice = "If the machine ran out of memory, use fewer workers or a smaller model."
        return f"{failure}. {advice}{_last_cell(executed)}"
    return ""


def _last_cell(executed: Path) -> str:
    cells = nbformat.read(executed, 4).cells if executed.exists() else []
    begun = [cell for cell in cells if cell.metadata.get("papermill", {}).get("start_time")]
    return f"\nThe failing cell:\n{begun[-1].source}" if begun else ""
