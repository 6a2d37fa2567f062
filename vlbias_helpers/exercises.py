"""A student's answer, checked against the notebook's own solution on the same data."""

import io
import json
import math
import re
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from .files import shipped
from .notices import InputError, collected_remarks

__all__ = ["check"]

_SOLUTION = re.compile(r"<details>.*?```python\n(.*?)```", re.DOTALL)
_KINDS: list[tuple[Any, str]] = [
    (bool, "True or False"),
    (int | float, "a number"),
    (str, "a text"),
    (list, "a list"),
    (dict, "a Series or a table"),
]


def solutions(number: str) -> list[str]:
    """The code of a shipped notebook's solutions, in order."""
    cells = [
        cell
        for path in shipped("notebooks").glob(f"{number}_*.ipynb")
        for cell in json.loads(path.read_bytes())["cells"]
    ]
    return [code for cell in cells for code in _SOLUTION.findall("".join(cell["source"]))]


def _plain(value: object) -> Any:
    """As Python's own values. A Series is a dict, so that the order of its labels is free."""
    if isinstance(value, pd.DataFrame):
        return {name: _plain(column) for name, column in value.items()}
    if isinstance(value, pd.Series) and value.index.is_unique:
        value = value.to_dict()
    if isinstance(value, pd.Series | pd.Index | ExtensionArray | np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return math.nan if value is pd.NA else value


def _kind(value: object) -> str:
    """The first that fits, since a bool is also an int."""
    return next((name for types, name in _KINDS if isinstance(value, types)), "something else")


def _agrees(given: Any, right: Any) -> bool:
    if {type(given), type(right)} == {list, dict}:  # one has no labels, so the order counts
        given, right = (
            list(side.values()) if isinstance(side, dict) else side for side in (given, right)
        )
    if _kind(given) != _kind(right):
        return False
    if isinstance(right, dict):
        return set(given) == set(right) and all(_agrees(given[key], right[key]) for key in right)
    if isinstance(right, list):
        return len(given) == len(right) and all(map(_agrees, given, right))
    if isinstance(right, float):
        return bool(np.isclose(given, right, rtol=0.01, atol=1e-9, equal_nan=True))
    return bool(given == right)


def _solved(code: str, namespace: dict[str, Any]) -> object:
    names = {name: value for name, value in namespace.items() if name != "answer"}
    with collected_remarks(), redirect_stdout(io.StringIO()):  # neither is about the run
        try:
            exec(code, names)
        except NameError as error:
            raise InputError(f"Run the cells above first: {error}.") from None
    return names["answer"]


def check(exercise: str, answer: object, namespace: dict[str, Any]) -> None:
    """Say whether an answer is the solution's. Numbers but counts may be off by 1%.

    Args:
        exercise: The notebook's number and the exercise's, as in "00.1".
        answer: Yours. While it is `...`, nothing is computed.
        namespace: The notebook's `globals()`. The solution runs on a copy of it.

    Example:
        >>> exercises.check("00.1", ..., globals())
        Replace the three dots with your answer, and run this cell again.
    """
    number, _, place = exercise.partition(".")
    known = {str(count): code for count, code in enumerate(solutions(number), 1)}
    if place not in known:
        raise InputError(f"There is no exercise {exercise!r}. Name one as in '00.1'.")
    if answer is ...:
        print("Replace the three dots with your answer, and run this cell again.")
        return
    given = _plain(answer)
    right = _plain(_solved(known[place], namespace))
    if _agrees(given, right):
        print("Right.")
    elif _kind(given) != _kind(right):
        print(f"Not yet: the answer is {_kind(right)}, and yours is {_kind(given)}.")
    else:
        print("Not yet: that is not what the solution below gives.")
