"""A student's answer, checked against the notebook's own solution on the same data."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from .files import shipped
from .notices import InputError, collected_remarks

__all__ = ["check"]

_SOLUTION = re.compile(r"<details>.*?```python\n(.*?)```", re.DOTALL)


def solutions(number: str) -> list[str]:
    """The code of a shipped notebook's solutions, in order."""
    cells = [
        cell
        for path in shipped("notebooks").glob(f"{number}_*.ipynb")
        for cell in json.loads(path.read_bytes())["cells"]
    ]
    return [code for cell in cells for code in _SOLUTION.findall("".join(cell["source"]))]


def _agrees(given: object, right: object) -> bool:
    if isinstance(right, pd.Series) and isinstance(given, pd.Series | dict):
        given = pd.Series(given)
        if set(given.index) != set(right.index):
            return False
        given = given if given.index.equals(right.index) else given[right.index]
    ours = np.asarray(right)
    theirs = np.asarray(given)
    if ours.shape != theirs.shape:
        return False
    if ours.dtype.kind == "f" and theirs.dtype.kind in "iuf":
        return bool(np.allclose(theirs, ours, rtol=0.01, atol=1e-9, equal_nan=True))
    return bool(ours.tolist() == theirs.tolist())


def check(exercise: str, answer: object, namespace: dict[str, Any]) -> None:
    """Say whether an answer is the solution's. Numbers may be off by 1%.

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
    names = dict(namespace)
    with collected_remarks():  # they are not about the run
        exec(known[place], names)
    is_right = _agrees(answer, names["answer"])
    print("Right." if is_right else "Not yet: that is not what the solution below gives.")
