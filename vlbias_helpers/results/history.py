"""What each cell of a live notebook read, wrote and added to a run, when it was last run."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from IPython import get_ipython

from ..hashing import content_hash, digest
from .locking import InUse
from .names import Fingerprints, Names, global_uses, names_in
from .part import Part

Prints = dict[str, str]  # a dict's fingerprints by key; any other value's is under WHOLE
WHOLE = ""
GONE = "gone"  # in place of the fingerprint of a key that was removed


@dataclass(eq=False)
class Cell:
    """One execution. A cell that has not been run has no `count`."""

    id: str  # Jupyter's, where it is sent
    source: str
    names: Names
    count: int | None = None
    failed: bool = False
    read: dict[str, Prints] = field(default_factory=dict)
    read_before: list[dict[str, Prints]] = field(default_factory=list)  # with the same outcome
    bound: dict[str, Prints] = field(default_factory=dict)
    filled: dict[str, Prints] = field(default_factory=dict)  # the keys that it set in a dict
    parts: dict[str, Part] = field(default_factory=dict)  # by the name of their run
    watchers: list[Callable[[], None]] = field(default_factory=list)  # called after any cell


class History:
    """It follows the kernel's events from the cell that first asks for it."""

    def __init__(self, shell: Any) -> None:
        self.namespace: dict[str, Any] = shell.user_ns
        self.cells: list[Cell] = []  # in the order in which they were first run
        self.settings: set[str] = set()
        self.runs: dict[str, Any] = {}  # the latest of each name
        self.has_saved = False
        self._shell = shell
        self._deleted: set[str] = set()
        self._fingerprints = Fingerprints()
        self._prints: dict[str, Prints] = {}
        *earlier, source = shell.history_manager.input_hist_raw
        for count, text in enumerate(earlier):  # taken to have made what is there now
            self._begin("", text, count)
            self._end()
        self._begin(self._request().get("cellId", ""), source, len(earlier))
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def _request(self) -> dict[str, Any]:
        return getattr(self._shell, "parent_header", {}).get("metadata") or {}

    def _before_cell(self, info: Any) -> None:
        if info.store_history:  # else a magic or the front end is running it
            self._deleted |= set(self._request().get("deletedCells", []))
            self._deleted.discard(info.cell_id)
            count = len(self._shell.history_manager.input_hist_raw) - 1
            self._begin(info.cell_id or "", info.raw_cell, count)
            for run in self.runs.values():
                run._before_cell()

    def _after_cell(self, result: Any) -> None:
        if not self._is_running or (result and not result.info.store_history):
            return
        self.current.failed = not (result and result.success)
        self.current.count = result.execution_count if result else self.current.count
        for run in self.runs.values():
            with suppress(OSError, InUse):  # saving will report it
                run._after_cell()
        self._end()
        for watcher in [watcher for cell in self.cells for watcher in cell.watchers]:
            watcher()

    def _names(self, source: str) -> Names:
        with suppress(SyntaxError):
            return names_in(self._shell.transform_cell(source))
        return Names()

    def _begin(self, cell_id: str, source: str, count: int) -> None:
        cell = Cell(cell_id, source, self._names(source), count)
        self._old = self._earlier_version(cell)
        if self._old:
            self.cells[self.cells.index(self._old)] = cell
            cell.names = cell.names if cell.names.code else self._old.names  # a syntax error
        else:
            self.cells.append(cell)
        self.current = cell
        self._is_running = True
        self._values = dict(self.namespace)
        self._entries = {
            name: dict(self.namespace[name])
            for name in cell.names.touched
            if isinstance(self.namespace.get(name), dict)
        }
        used = self._with_their_globals(cell.names.early | cell.names.late)
        cell.read = {name: self.prints(name) for name in used if self._is_followed(name)}

    def _earlier_version(self, cell: Cell) -> Cell | None:
        """By its id; else by its source, or as the cell that it seems to be an edit of."""
        unnamed = {old.source: old for old in self.cells if not old.id}
        if cell.id:
            named = (old for old in self.cells if old.id == cell.id)
            return next(named, unnamed.get(cell.source))
        alike = [
            source
            for source, old in unnamed.items()
            if (old.failed or self.has_saved)
            and (old.names.touched == cell.names.touched or not old.names.code)
        ]
        close = get_close_matches(cell.source, alike, 1, 0.75)
        return unnamed.get(cell.source) or (unnamed[close[0]] if close else None)

    def _with_their_globals(self, names: Iterable[str]) -> set[str]:
        """A function of the notebook's own reads its globals when it is called."""
        found = set(names)
        waiting = list(found)
        while waiting:
            value = self.namespace.get(waiting.pop())
            if isinstance(value, FunctionType) and value.__globals__ is self.namespace:
                further = {name for name, _ in global_uses(value.__code__)} - found
                found |= further
                waiting += further
        return found

    def may_matter(self, name: str) -> bool:
        """Modules, runs and the kernel's own names are the same whatever the settings."""
        value = self.namespace.get(name)
        is_kernels = name.startswith("_") and name in self._shell.user_ns_hidden
        is_run = any(value is run for run in self.runs.values())
        return not (is_kernels or is_run or isinstance(value, ModuleType) or name in {"In", "Out"})

    def _is_followed(self, name: str) -> bool:
        return name in self.namespace and self.may_matter(name)

    def prints(self, name: str) -> Prints:
        """Of the value that a name has now. A setting's are taken anew each time."""
        if name not in self._prints or name in self.settings:
            self._prints[name] = self.prints_of(self.namespace.get(name))
        return self._prints[name]

    def prints_of(self, value: object, origin: str = "") -> Prints:
        if not isinstance(value, dict):
            return {WHOLE: self._fingerprints.of(value, origin)}
        return {repr(key): self._fingerprints.of(item, origin) for key, item in value.items()}

    def _end(self) -> None:
        cell = self.current
        names = cell.names
        rebound = {
            name for name, value in self.namespace.items() if self._values.get(name) is not value
        }
        rebound |= self.namespace.keys() - self._values.keys()
        rebound |= set() if cell.failed else names.assigned
        for name in rebound & (names.late - names.early):  # it read its own value
            cell.read.pop(name, None)
        origin = digest(names.code, cell.read, self._files_read())
        for name in filter(self._is_followed, rebound | names.touched):
            self._note_write(name, origin, is_rebound=name in rebound)
        for name in cell.bound.keys() & names.late & self.settings:
            cell.read[name] = cell.bound[name]
        if self._old and self._old.names.code == names.code and not self._old.failed:
            self._compare_with(self._old)
        self._is_running = False
        self._values = {}
        self._entries = {}

    def _files_read(self) -> list[str]:
        values = (self._values.get(name) for name in sorted(self.current.read))
        texts = (os.path.expanduser(value) for value in values if isinstance(value, str | Path))  # noqa: PTH111
        return [content_hash(Path(text)) for text in texts if os.path.isfile(text)]  # noqa: PTH113

    def _note_write(self, name: str, origin: str, *, is_rebound: bool) -> None:
        cell = self.current
        value = self.namespace[name]
        if name in cell.names.altered:
            self._fingerprints.forget(value)
        before = cell.read.get(name) or self._prints.get(name, {})
        after = self.prints_of(value, digest(origin, name))
        self._prints[name] = after
        if is_rebound or (after != before and name not in self._entries):
            cell.bound[name] = after
        elif name in self._entries:
            new = {repr(key) for key in value if self._entries[name].get(key) is not value[key]}
            new |= {key for key in {*before, *after} if before.get(key) != after.get(key)}
            cell.filled[name] = {key: after.get(key, GONE) for key in new}

    def _compare_with(self, old: Cell) -> None:
        """Writing a value that is already there leaves no trace, and a rerun may do just that."""
        cell = self.current
        inputs = cell.read.keys() - cell.names.touched
        if all(cell.read[name] == old.read.get(name) for name in inputs):
            for name in old.bound.keys() & cell.names.touched:
                if old.bound[name] == self._prints.get(name):
                    cell.bound.setdefault(name, old.bound[name])
            for name, keys in old.filled.items():
                same = keys.items() & self._prints[name].items()
                cell.filled[name] = dict(same) | cell.filled.get(name, {})
        if self._outcome(cell) == self._outcome(old):
            cell.read_before = [*old.read_before[:1], old.read]

    def _outcome(self, cell: Cell) -> str:
        parts = {name: vars(part) for name, part in cell.parts.items()}
        return digest(cell.bound, cell.filled, self._fingerprints.of(parts))

    def in_order(self, last: Cell) -> list[Cell]:
        """As the notebook's file has them, if it is known, with those above `last` that never ran.

        The kernel's other cells follow.
        """
        saved = self._saved_cells()
        saved = saved if last.id in saved else {}
        gone = self._deleted | {key for key, source in saved.items() if source is None}
        known = {cell.id or cell.source: cell for cell in self.cells if cell.id not in gone}
        order = []
        for key, source in saved.items():
            if source is not None and key not in gone:
                cell = known.pop(key, None) or known.pop(source, None)
                if cell:
                    order.append(cell)
                elif last not in order:
                    order.append(Cell(key, source, self._names(source)))
        unnamed = [cell for cell in known.values() if saved and not cell.id]
        loose = [cell for cell in known.values() if cell not in unnamed]
        order = [*unnamed, *order, *loose]  # the first ran before this history began
        for cell in reversed(loose):
            _move_up(order, cell, last)
        return order

    def _saved_cells(self) -> dict[str, str | None]:
        """Their source by their id; None for a cell that is not code."""
        path = self.namespace.get("__session__") or self.namespace.get("__vsc_ipynb_file__", "")
        with suppress(OSError, ValueError, KeyError, TypeError):
            return {
                cell["id"]: "".join(cell["source"]) if cell["cell_type"] == "code" else None
                for cell in json.loads(Path(path).read_bytes())["cells"]
            }
        return {}


def _move_up(order: list[Cell], cell: Cell, last: Cell) -> None:
    """A cell that was added later, at an unknown place, goes above the first that used its work."""
    if last not in order or order.index(cell) <= order.index(last):
        return
    above = order[: order.index(last) + 1]
    for reader in above:
        used = [name for name, prints in cell.bound.items() if reader.read.get(name) == prints]
        used += [name for name in cell.filled if name in reader.read]
        if reader is last:  # alone, it cannot vouch for replacing what the others used
            used = [name for name in used if not any(name in other.bound for other in above)]
        if used and (reader.count or 0) > (cell.count or 0):
            order.remove(cell)
            order.insert(order.index(reader), cell)
            return


_histories: dict[object, History] = {}


def live_history(namespace: dict[str, Any] | None = None) -> History | None:
    """None in a script, under `exec`, and in a batch run, whose cells run once and in order."""
    shell = get_ipython()
    if shell is None or "VLBIAS_NOTEBOOK" in os.environ:
        return None
    if namespace is not None and namespace is not shell.user_ns:
        return None
    if shell not in _histories:
        _histories[shell] = History(shell)
    return _histories[shell]
