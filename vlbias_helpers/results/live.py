"""A run in a live kernel, where cells may be run again, left out, or run in any order.

Every variable and every result carries the settings that it was made with: those that its cell
names, and those of the variables that its cell reads. A run saves only results whose settings are
its own.
"""

import ast
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from IPython import get_ipython

from ..hashing import digest, file_hash
from ..notices import listing
from ..parameters import annotated
from .folder import InUse
from .run import Part, Run

Settings = frozenset[tuple[str, str]]  # parameters, each with the fingerprint of a value
_PLAIN = str | int | float | list | tuple | dict | None  # a parameter's name may be used again


def _fingerprint(value: Any) -> str:
    if isinstance(value, str) and os.path.isfile(os.path.expanduser(value)):  # noqa: PTH111, PTH113
        return digest(value, file_hash(Path(value).expanduser()))
    return repr(float(value) if isinstance(value, int) else value)  # `start` makes 1 into 1.0


def _names(tree: ast.AST) -> tuple[set[str], set[str]]:
    """Those that a cell reads before it assigns them, and those that it assigns or fills."""
    read: set[str] = set()
    written: set[str] = set()
    filled: set[str] = set()

    def visit(node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Load()) | ast.AugAssign(target=ast.Name(id=name)):
                read.update({name} - written)
            case ast.Name(id=name) | ast.FunctionDef(name=name):
                written.add(name)
            case ast.alias(name=name, asname=other):
                written.add(other or name)
            case ast.Subscript(ast.Name(id=name), ctx=ast.Store()) | (
                ast.Attribute(ast.Name(id=name), "append" | "extend" | "update")
            ):
                filled.add(name)
        # An assignment's value comes before its target, and a comprehension's loop before its item.
        is_backward = isinstance(node, ast.Assign) or hasattr(node, "generators")
        for child in list(ast.iter_child_nodes(node))[:: -1 if is_backward else 1]:
            visit(child)

    visit(tree)
    return read, written | filled


class Kernel:
    """It follows the cells from the one that first starts a run."""

    def __init__(self, shell: Any) -> None:
        self.namespace: dict[str, Any] = shell.user_ns
        self.runs: dict[str, LiveRun] = {}  # the latest of each name
        self.watchers: dict[str, Callable[[], None]] = {}  # by their cell; called after any
        self.declared: dict[str, str] = {}  # as the cell of parameters last set them
        self._shell = shell
        self._made_with: dict[str, Settings] = {}
        self._begin(self._request().get("cellId"), shell.history_manager.input_hist_raw[-1])
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def _request(self) -> dict[str, Any]:
        return getattr(self._shell, "parent_header", {}).get("metadata") or {}

    def _begin(self, cell_id: str | None, source: str) -> None:
        self.cell = cell_id or source
        self._tree = ast.parse("")
        body = source.partition("\n")[2] if source.startswith("%%") else source
        with suppress(SyntaxError, ValueError):
            self._tree = ast.parse(self._shell.transform_cell(body))
        self.read, self._written = _names(self._tree)
        self._before = {name: id(self.namespace.get(name)) for name in self._written}
        self.settings = self.settings_of(self.read)

    def _before_cell(self, info: Any) -> None:
        if info.store_history:  # else a magic or the front end is running it
            self._begin(info.cell_id, info.raw_cell)
            self.watchers.pop(self.cell, None)
            for run in self.runs.values():
                run.before_cell(self._request().get("deletedCells", []))

    def _after_cell(self, result: Any) -> None:
        if result and not result.info.store_history:
            return
        has_failed = not (result and result.success)
        for name in self._written:
            if not has_failed or id(self.namespace.get(name)) != self._before[name]:
                self._made_with[name] = self.settings
        for name in annotated(self._tree).keys() & self.declared.keys():
            self.declared[name] = _fingerprint(self.namespace.get(name))
        for run in self.runs.values():
            run.after_cell(has_failed=has_failed)
        for watcher in list(self.watchers.values()):
            watcher()

    def settings_of(self, names: Iterable[str]) -> Settings:
        found: set[tuple[str, str]] = set()
        for name in names:
            value = self.namespace.get(name)
            if name in self.declared and isinstance(value, _PLAIN):
                found.add((name, _fingerprint(value)))
            elif not isinstance(value, Run):
                found |= self._made_with.get(name, frozenset())
        return frozenset(found)

    def changed_since(self, names: Iterable[str]) -> list[str]:
        """The parameters that have changed since these variables were made."""
        made_with = self.settings_of(set(names) - set(self.declared))
        return sorted({name for name, value in made_with if value != self.declared[name]})


class LiveRun(Run):
    """Each cell keeps its own results, so they outlast a second `start` and go when it is rerun."""

    _is_live = True
    _is_new = True  # the cell that started it is still running
    _is_saving = False  # a refusal to save is no failure of a result

    def __init__(self, name: str, title: str, parameters: dict[str, Any], kernel: Kernel) -> None:
        super().__init__(name, title, deepcopy(parameters))  # a cell may append to a list
        self._kernel = kernel
        self._start = kernel.cell
        earlier = kernel.runs.get(name)
        # Another cell that starts a run of this name, or a loop, makes another run.
        self._parts: dict[str, Part] = {}
        if earlier and earlier._start == kernel.cell and not earlier._is_new:
            self._parts = earlier._parts
        kernel.runs[name] = self
        kernel.declared |= {key: _fingerprint(value) for key, value in parameters.items()}
        kernel.settings = kernel.settings_of(kernel.read)

    @property
    def _part(self) -> Part:
        return self._parts.setdefault(self._kernel.cell, Part(settings=self._kernel.settings))

    def before_cell(self, deleted: Iterable[str]) -> None:
        cell = self._kernel.cell
        for gone in set(deleted) - {cell}:
            self._parts.pop(gone, None)
        if cell in self._parts:
            replaced = self._parts[cell]
            was_due = replaced.has_results or replaced.is_due
            self._parts[cell] = Part(settings=self._kernel.settings, is_due=was_due)
        self._folder.look()

    def after_cell(self, *, has_failed: bool) -> None:
        self._is_new = False
        with suppress(OSError, InUse):  # saving will report it
            written = self._folder.written()
            if written:
                self._part.written = written
        part = self._parts.get(self._kernel.cell)
        if part:
            for other in self._parts.values():  # without cell ids, an edited cell is a new one
                if other is not part:
                    other.give_way_to(part)
            part.is_due = has_failed and (part.is_due or part.has_results) and not self._is_saving
        self._is_saving = False

    def _parts_to_save(self) -> list[Part]:
        self._is_saving = True
        kernel = self._kernel
        own = {key: _fingerprint(value) for key, value in self._record["parameters"].items()}

        def differing(settings: Iterable[tuple[str, str]]) -> set[str]:
            return {name for name, value in settings if own.get(name, value) != value}

        fresh = [part for part in self._parts.values() if not differing(part.settings)]
        changed = differing(kernel.settings) | differing(kernel.declared.items())
        for cell, part in self._parts.items():
            if part.is_due and cell != kernel.cell:
                self._refuse("A cell that adds results failed when it was last run.")
            if part.has_results:
                changed |= differing(part.settings)
        if changed:
            self._refuse(f"Not every cell was run with the same {listing(sorted(changed))}.")
        return fresh


_kernels: dict[object, Kernel] = {}


def live_kernel(namespace: dict[str, Any] | None = None) -> Kernel | None:
    """None in a script, under `exec`, and in a batch run, whose cells run once and in order."""
    shell = get_ipython()
    if shell is None or "VLBIAS_NOTEBOOK" in os.environ:
        return None
    if namespace is not None and namespace is not shell.user_ns:
        return None
    if shell not in _kernels:
        _kernels[shell] = Kernel(shell)
    return _kernels[shell]
