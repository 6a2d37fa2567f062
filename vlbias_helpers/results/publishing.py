"""What a paper needs from any stored runs: figures, tables, a methods section and its sources."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from .. import ownership
from ..dtypes import texts
from ..files import PathLike
from ..notices import InputError, collected_remarks, remark
from ..plots.intervals import column_forests
from ..plots.theme import as_file, is_drawable
from . import latex
from .latex import Exhibit
from .methods_text import bibliography, methods
from .side_by_side import column_names, in_order, mismatches
from .stored import StoredRun, read

_OPENING = r"""\documentclass[twocolumn]{article}
\usepackage[margin=0.85in]{geometry}
\usepackage{booktabs,tabularx,graphicx}
\setlength{\emergencystretch}{3em}
\begin{document}
\input{methods}
\bibliographystyle{plain}
\bibliography{references}
"""


def paper(folder: PathLike, out: PathLike) -> Path:
    """Write stored findings as PDF figures and LaTeX tables, with their methods and BibTeX.

    It returns the path of paper.tex, which shows them all. docs/paper.md lists the files.

    Args:
        folder: A run's folder, or one with runs below it.
        out: It is made if need be. What an earlier call wrote there is replaced, and a file that
            you have edited is an error.

    Example:
        >>> sorted(path.name for path in results.paper(runs[0].folder, "out").parent.glob("[!.]*"))
        ['figures', 'methods.tex', 'paper.tex', 'references.bib', 'tables']
    """
    target = Path(out).expanduser()
    stored = [run for run in read([folder]) if len(run.findings)]
    runs = [run for _, run in in_order(stored)] or stored
    if not runs:
        raise InputError(f"The runs in {folder} have no findings. Name a folder whose runs do.")
    with collected_remarks() as heard:
        files = _files(runs)
    for text in dict.fromkeys(map(str, heard)):
        remark(text)
    ownership.write(target, "paper", files)
    return target / "paper.tex"


def _files(runs: Sequence[StoredRun]) -> dict[str, str | bytes]:
    columns = column_names(runs)
    names = [
        {model: columns[number, model] for model in run.findings.model.unique()}
        for number, run in enumerate(runs)
    ]
    text = methods(runs, names)
    files: dict[str, str | bytes] = {}
    inputs = []
    for exhibit in _exhibits(runs, names):
        files[f"tables/{exhibit.name}.tex"] = latex.floats(latex.tables(exhibit))
        files |= _figures(exhibit)
        inputs += [rf"\input{{{kind}/{exhibit.name}}}" for kind in ("tables", "figures")]
        inputs.append(r"\clearpage")
    main = _OPENING + "\n".join([*inputs, r"\end{document}", ""])
    return {"paper.tex": main, "methods.tex": text, "references.bib": bibliography(text)} | files


def _exhibits(runs: Sequence[StoredRun], names: Sequence[Mapping[str, str]]) -> Iterator[Exhibit]:
    parts = []
    for number, (run, called) in enumerate(zip(runs, names, strict=True)):
        found = run.findings
        notebook = run.record["notebook"]
        place = notebook[:2] if notebook[:2].isdigit() else notebook
        parts.append(found.assign(model=found.model.map(called), _run=number, _place=place))
    findings = pd.concat(parts, ignore_index=True)
    taken: list[str] = []
    keys = ["_place", texts(findings, "family"), "benchmark", "measure"]
    for (place, family, _, measure), rows in findings.groupby(keys, sort=False):
        words = re.findall("[a-z0-9]+", f"{place} {family} {measure}".lower())
        name = "-".join(dict.fromkeys(words))[:80]
        taken.append(name)
        name += f"-{taken.count(name)}" if taken.count(name) > 1 else ""
        yield Exhibit.of(name, rows, _caveats([runs[number] for number in rows._run.unique()]))


def _caveats(runs: Sequence[StoredRun]) -> list[str]:
    notes = []
    if any(run.record["fallbacks"] for run in runs):
        notes.append("Pictograms stood in for data that could not be had.")
    if any(run.record["sampled"] for run in runs):
        notes.append("Only a sample of the data was used.")
    if len(runs) > 1 and len(mismatches(runs)):
        notes.append("The runs differ in more than the model, so they are not like for like.")
    return notes


def _figures(exhibit: Exhibit) -> dict[str, str | bytes]:
    if not is_drawable("".join([*exhibit.rows.heading, *exhibit.rows.label])):
        remark("The figures' font lacks some labels' letters, and draws boxes for them.")
    figures = column_forests(exhibit.rows, exhibit.axis)
    files: dict[str, str | bytes] = {}
    parts = []
    for part, figure in enumerate(figures, 1):
        name = f"figures/{exhibit.name}{f'_{part}' if part > 1 else ''}.pdf"
        files[name] = as_file(figure, "pdf")
        lines = [
            r"\begin{figure}[tp]",
            rf"\centering\includegraphics[width=\linewidth,height=7.2in,keepaspectratio]{{{name}}}",
            latex.caption(exhibit.figure_caption, f"fig:{exhibit.name}", part, len(figures)),
            r"\end{figure}",
        ]
        parts.append("\n".join(lines) + "\n")
    return files | {f"figures/{exhibit.name}.tex": latex.floats(parts)}
