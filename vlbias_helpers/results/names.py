"""Which of a notebook's names a cell reads and writes, and whether their values have changed."""

import ast
import dis
import hashlib
import re
import warnings
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from ..hashing import digest
from ..models import Model
from ..notices import InputError

ANY_KEY = "*"
_CHANGING = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}


@dataclass
class Names:
    """As far as a cell's source tells."""

    code: str = ""  # without comments and layout
    early: set[str] = field(default_factory=set)  # read before the cell may have assigned them
    late: set[str] = field(default_factory=set)  # read after that
    assigned: set[str] = field(default_factory=set)  # whichever way the cell branches
    touched: set[str] = field(default_factory=set)  # perhaps assigned, or changed in place
    altered: set[str] = field(default_factory=set)  # an attribute is set
    keys: dict[str, set[str]] = field(default_factory=dict)  # for those used only by their keys
    reports: bool = False  # whether it adds to `run`


def names_in(source: str) -> Names:
    """`source` is plain Python. If it does not compile, it has no names."""
    try:
        with warnings.catch_warnings(action="ignore"):  # running the cell gives them
            tree = ast.parse(source)
            code = compile(tree, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError):
        return Names()
    names = Names(ast.dump(tree))
    for name, is_stored in global_uses(code):
        if is_stored:
            names.touched.add(name)
        else:
            (names.late if name in names.touched else names.early).add(name)
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            stored = [part for target in targets for part in getattr(target, "elts", [target])]
            names.assigned |= {part.id for part in stored if isinstance(part, ast.Name)}
    _add_uses(names, tree)
    return names


def global_uses(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Each use of a global name, in the order of execution, and whether it assigns it."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from global_uses(step.argval)
        elif re.fullmatch("(LOAD|STORE|DELETE)_(NAME|GLOBAL)", step.opname):
            yield step.argval, not step.opname.startswith("LOAD")


def _add_uses(names: Names, tree: ast.AST) -> None:
    """Changes in place, uses by key, and the names that hide in text."""
    whole = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    keys: dict[str, set[str]] = defaultdict(set)
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(value=ast.Name(id=name), slice=key, ctx=ast.Load()) | (
                ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="get"), args=[key, *_])
                | ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[ast.Name(name)])
            ):
                keys[name].add(repr(key.value) if isinstance(key, ast.Constant) else ANY_KEY)
                whole[name] -= 1
            case ast.Subscript(value=ast.Name(id=name)):
                keys.setdefault(name, set())
                whole[name] -= 1
            case ast.AugAssign(target=target):
                whole[_root(target)] += 1
            case ast.Attribute(value=ast.Name(id="run"), attr="folder" | "finish" as part):
                names.early |= {"output_dir"} if part == "folder" else set()
                whole["run"] -= 1
            case ast.Call(func=ast.Attribute(attr="query"), args=[ast.Constant(str(text)), *_]):
                names.late |= set(re.findall(r"@(\w+)", text))
            case ast.Call(
                func=ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
                args=[*_, ast.Constant(str(text))],
            ):
                inner = names_in(text)  # as under %%time
                names.early |= inner.early
                names.touched |= inner.touched
        match node:
            case ast.Attribute(ctx=ast.Store()):
                names.altered.add(_root(node))
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                names.touched.add(_root(node))
            case ast.Expr(ast.Call(func=ast.Attribute(attr=method) as called, keywords=given)):
                if method in _CHANGING or any(keyword.arg == "inplace" for keyword in given):
                    names.touched.add(_root(called))
    names.touched |= names.altered
    names.keys = {name: used for name, used in keys.items() if not whole[name]}
    names.reports = whole["run"] > 0


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


class Fingerprints:
    """Equal for equal tables and plain values. Any other object is known by how it was made."""

    def __init__(self) -> None:
        self._origins: dict[int, str] = {}

    def forget(self, value: object) -> None:
        """It was changed in place."""
        self._origins.pop(id(value), None)

    def of(self, value: Any, origin: str = "") -> str:
        """`origin` stands for the code and the inputs that made it, if it is new."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)  # `start` makes a margin of 1 into 1.0
        if isinstance(value, str | int | float | PurePath | np.generic | None):
            return repr(value)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, dict):
            return self.of(list(value.items()), origin)
        if isinstance(value, list | tuple):
            return digest([self.of(item, origin) for item in value])
        if isinstance(value, set | frozenset):
            return digest(sorted(self.of(item, origin) for item in value))
        if isinstance(value, np.ndarray) and value.dtype != object:
            return self.of([value.shape, value.tobytes()])
        if isinstance(value, pd.DataFrame | pd.Series):
            with suppress(TypeError, ValueError):  # its cells may hold lists
                rows = pd.util.hash_pandas_object(value).to_numpy()
                return self.of([list(map(str, getattr(value, "columns", []))), rows])
            return digest(value.to_csv())
        return self._of_object(value, origin)

    def _of_object(self, value: object, origin: str) -> str:
        if id(value) in self._origins:
            return self._origins[id(value)]
        if isinstance(value, Model):
            with suppress(InputError, OSError):  # using the model will report it
                origin = digest(origin, self.of(value.describe()))
        with suppress(TypeError):  # not every object tells when its id falls free
            weakref.finalize(value, self._origins.pop, id(value), None)
            self._origins[id(value)] = origin
        return origin
