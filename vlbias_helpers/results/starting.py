"""The first step of a notebook: its parameters are checked, and its run begins."""

import ast
import difflib
import json
import linecache
from contextlib import suppress
from typing import Any

import pandas as pd

from .. import notices
from ..files import shipped
from ..notices import one_of
from ..parameters import annotated, coerce, unknown
from .live import LiveRun, live_kernel
from .run import Run
from .settings import check_settings


def start(name: str, title: str, namespace: dict[str, Any], *, lesson: bool = False) -> Run:
    """Begin a notebook's run, with its parameters checked and given their declared types.

    Plain papermill checks neither names nor types, so both are checked here. Under the name of a
    shipped notebook, so are values.

    Args:
        name: The folder for the results, under the parameter `output_dir`.
        title: What the report calls the run.
        namespace: The notebook's `globals()`. Its parameters are the names that the cells so far,
            or the script, have annotated, as in `seed: int = 0`. Where their source cannot be seen,
            as under `exec`, they are those of the shipped notebook of this name.
        lesson: It only teaches. The report puts it last, and it is in no table of models.

    Example:
        >>> namespace = {"In": ["seed: int = 0"], "seed": "007"}  # in a notebook: globals()
        >>> run = results.start("study", "A study", namespace)  # doctest: +ELLIPSIS
        <...>
        >>> namespace["seed"], run.folder.as_posix()
        (7, 'results/study')
    """
    declared = _declared(_sources(namespace)) or _declared(_shipped_parameters(name))
    stray = _undeclared(namespace, declared)
    for key in stray:
        if difflib.get_close_matches(key.lower(), declared):
            raise unknown(key, declared, name)
    kinds = declared | dict.fromkeys(stray, "")
    parameters = {
        key: coerce(key, namespace[key], kind) for key, kind in kinds.items() if key in namespace
    }
    one_of("profile", parameters.get("profile", "quick"), ["quick", "full"])
    if _shipped_parameters(name):
        check_settings(parameters)
    namespace.update(parameters)
    pd.set_option("display.html.use_mathjax", False)
    pd.set_option("display.precision", 3)
    pd.set_option("display.max_colwidth", 200)
    kernel = live_kernel(namespace)
    run = LiveRun(name, title, parameters, kernel) if kernel else Run(name, title, parameters)
    run._namespace = namespace
    run._record["lesson"] = lesson
    notices.listeners[:] = [run._hear]
    if declared and stray:
        notices.remark(
            f"This notebook declares no parameter {notices.listing(stray)}, so that may have had "
            "no effect."
        )
    return run


def _sources(namespace: dict[str, Any]) -> list[str]:
    """The cells that a kernel has been given, and the file of a script."""
    script = linecache.getlines(namespace.get("__file__", ""))
    return [*namespace.get("In", []), "".join(script)]


def _shipped_parameters(name: str) -> list[str]:
    path = shipped("notebooks") / f"{name}.ipynb"
    if not path.is_file():
        return []
    cells = json.loads(path.read_bytes())["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    return ["".join(cell["source"]) for cell in tagged]


def _declared(sources: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for source in sources:
        with suppress(SyntaxError):  # a kernel also remembers the cells that it could not run
            kinds |= annotated(ast.parse(source))
    return kinds


def _undeclared(namespace: dict[str, Any], declared: dict[str, str]) -> list[str]:
    """Plain values that nothing declares, as a misspelt parameter would be."""
    if any(isinstance(value, Run) for value in namespace.values()):
        return []  # the cell is being run again, and the notebook's own variables are there
    known = {*declared, "In", "Out"}
    return [
        key
        for key, value in namespace.items()
        if isinstance(value, str | int | float | list | dict)
        and not key.startswith("_")
        and key not in known
    ]
