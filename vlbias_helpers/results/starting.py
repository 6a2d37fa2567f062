"""The first step of a run: its parameters are checked, before anything slow."""

import ast
import difflib
import json
import linecache
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython import get_ipython

from .. import models, notices
from ..benchmarks.mmbias.retrieval import read_queries
from ..benchmarks.pairs.asking import PROTOCOLS
from ..datasets import read_words
from ..debias.checkpoints import check_folder
from ..debias.methods import METHODS as DEBIASING
from ..files import shipped
from ..notices import InputError, collected_remarks, one_of
from ..parameters import annotated, coerce, unknown
from ..stats.multiplicity import METHODS as CORRECTIONS
from .live import LiveRun, live_kernel
from .run import Run
from .sentences import fine_number

# A notebook of the user's own may mean something else by these names, and is not held to this.

_CHOICES = {"correction": list(CORRECTIONS), "protocol": PROTOCOLS}
_LEAST = dict.fromkeys(["seed", "scenes", "jobs", "temperature", "sheet_size", "chat_rank"], 0)
_LEAST |= dict.fromkeys(["samples", "sentences", "max_new_tokens", "min_count", "k"], 1)
_USED_BY = {"samples": "generator", "chat_rank": "chat_model"}  # unused where that one is empty


def check_settings(given: Mapping[str, Any]) -> None:
    """For the parameters of a shipped notebook, or of `audit`."""
    unused = {key for key, user in _USED_BY.items() if not given.get(user, True)}
    values = {key: value for key, value in given.items() if value is not None and key not in unused}
    for key, value in values.items():
        if key in _CHOICES:
            one_of(key, value, _CHOICES[key])
        if key in _LEAST and value < _LEAST[key]:
            raise InputError(f"{key} is {value}; give at least {_LEAST[key]}.")
    if not values.get("margin", 1) > 0:
        raise InputError(
            f"margin is {values['margin']}; give the largest gap that you would call negligible, "
            "above 0."
        )
    for part in values.get("also", []):
        one_of("A part in `also`", part, ["transfer", "mmbias", "chat"])
    if values.get("budget", 0) > 1:
        raise InputError(
            f"budget is {values['budget']:g}; give a share of at most 1, such as 0.01 for one "
            "point of accuracy."
        )
    if abs(values.get("planted", 0)) > 2:
        raise InputError(
            f"planted is {values['planted']:g}; scores lie between -1 and 1, so give a gap "
            "between -2 and 2."
        )
    if values.get("caption", "{}").count("{}") != 1:
        raise InputError("caption needs one {} where the word goes, as in 'This is {}.'")
    if values.get("checkpoint"):
        one_of("checkpoint_method", values.get("checkpoint_method", ""), [*DEBIASING, ""])
        check_folder(Path(values["checkpoint"]).expanduser())
    with collected_remarks():  # the notebook makes them when it reads these files
        _check_words(values)


def _check_words(values: Mapping[str, Any]) -> None:
    if values.get("query_file"):
        read_queries(values["query_file"])
    if values.get("words"):
        read_words(values["words"])
        return
    for key in ("words_a", "words_b"):
        if key in values and not values[key] and not _is_chat(values):
            raise InputError(f"{key} is empty. Give at least one word, or a table as `words`.")


def _is_chat(values: Mapping[str, Any]) -> bool:
    """A chat model takes no association test. Its weights are not loaded for this."""
    return models.load(values["model"], **values.get("model_options", {})).kind == "chat"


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
    _show_tables_plainly()
    kernel = live_kernel(namespace)
    run = LiveRun(name, title, parameters, kernel) if kernel else Run(name, title, parameters)
    run._namespace = namespace
    run._is_shipped = bool(_shipped_parameters(name))
    run._record["lesson"] = lesson
    notices.listeners[:] = [run._hear]
    if declared and stray:
        notices.remark(
            f"This notebook declares no parameter {notices.listing(stray)}, so that may have had "
            "no effect."
        )
    return run


def _plain_table(table: pd.DataFrame) -> str:
    """With no exponents, and with empty cells for what is missing."""
    with pd.option_context("display.float_format", fine_number):
        return re.sub("<td>(NaN|&lt;NA&gt;)<", "<td><", table._repr_html_() or "")


def _show_tables_plainly() -> None:
    pd.set_option("display.html.use_mathjax", False)
    pd.set_option("display.precision", 3)
    pd.set_option("display.max_colwidth", 200)
    shell = get_ipython()
    if shell:
        np.set_printoptions(legacy="1.25")  # 0.5, and not np.float64(0.5)
        shell.display_formatter.formatters["text/html"].for_type(pd.DataFrame, _plain_table)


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
        if not key.startswith("_") and key not in known and _is_plain(value)
    ]


def _is_plain(value: object) -> bool:
    """Could papermill have set it? An imported table, such as `SIZES`, holds other things."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return all(item is None or _is_plain(item) for item in items)
    return isinstance(value, str | int | float)
