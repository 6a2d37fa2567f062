"""Which cells must be run again, before their results are what a run from the top would give."""

from collections.abc import Collection, Mapping

from ..notices import listing
from .history import GONE, WHOLE, Cell, History, Prints
from .names import ANY_KEY

State = dict[str, Prints]


class Replay:
    """Goes down the notebook, and compares what each cell read with what those above it wrote.

    Args:
        history: The kernel's.
        last: The cell that asks.
    """

    def __init__(self, history: History, last: Cell) -> None:
        self.order = history.in_order(last)
        self.reasons: dict[Cell, str] = {}  # for each cell that is out of date
        self._history = history
        self._expected: dict[Cell, State] = {}
        # A setting holds for the whole run, wherever it was set.
        self._settings = {name for name in history.settings if is_setting(history, name)}
        state = {name: history.prints(name) for name in self._settings}
        spoilt: set[str] = set()
        for cell in self.order:
            self._expected[cell] = dict(state)
            reason = self._reason(cell, spoilt)
            if reason:
                self.reasons[cell] = reason
                spoilt |= _writes(cell) - self._settings
            else:
                spoilt -= cell.bound.keys()
            state |= {name: cell.bound[name] for name in cell.bound.keys() - self._settings}
            for name in (cell.filled.keys() & state.keys()) - self._settings:
                entries = state[name] | cell.filled[name]
                state[name] = {key: entry for key, entry in entries.items() if entry != GONE}

    def _reason(self, cell: Cell, spoilt: set[str]) -> str:
        if cell.count is None:
            return "it was skipped"
        if cell.failed:
            return "it failed"
        changed = min(
            (self._changed(cell, read) for read in [cell.read, *cell.read_before]), key=len
        )
        if changed:
            return f"it used another value of {listing(changed, 3)}"
        waiting = sorted(spoilt & cell.read.keys())
        return f"it uses {listing(waiting, 3)}" if waiting else ""

    def _changed(self, cell: Cell, read: State) -> list[str]:
        return sorted(name for name, seen in read.items() if not self._fits(cell, name, seen))

    def _fits(self, cell: Cell, name: str, seen: Prints) -> bool:
        """Whether this is the value that the cell would get in a run from the top."""
        expected = self._expected[cell].get(name)
        if expected is None:  # no cell above makes it
            return name in _writes(cell) or seen == self._history.prints(name)
        if name not in cell.names.keys or WHOLE in expected:
            return seen == expected
        keys = cell.names.keys[name]
        keys = expected.keys() | keys if ANY_KEY in keys else keys
        own = cell.filled.get(name, {})
        return all(seen.get(key) == expected.get(key) for key in keys if key not in own)

    def to_rerun(self, wanted: Collection[Cell]) -> dict[Cell, str]:
        """What brings the wanted cells up to date, in the notebook's order, with the reasons."""
        needed: set[str] = set()
        chosen = {}
        for cell in reversed(self.order):
            if cell in wanted or _writes(cell) & needed:
                needed -= cell.names.assigned
                needed |= (cell.read.keys() | cell.names.early) & self._made_above(cell)
                if cell in self.reasons:
                    chosen[cell] = self.reasons[cell]
        while True:
            further = self._restoring(chosen)
            if not further:
                return {cell: chosen[cell] for cell in self.order if cell in chosen}
            chosen |= further

    def _made_above(self, cell: Cell) -> set[str]:
        above = self.order[: self.order.index(cell)]
        names = {name for other in above for name in _writes(other)}
        return set(filter(self._history.may_matter, names)) - self._settings

    def _restoring(self, chosen: Mapping[Cell, str]) -> dict[Cell, str]:
        """The cells that must first make again what has since been overwritten, or will be."""
        further = {}
        lost: set[str] = set()
        for place, cell in reversed(list(enumerate(self.order))):
            if cell not in chosen and _writes(cell) & lost:
                further[cell] = f"it makes {listing(sorted(_writes(cell) & lost), 3)}"
            lost -= cell.names.assigned
            if cell not in chosen:
                continue
            above = [other for other in self.order[:place] if other in chosen]
            for name in cell.read.keys() - self._settings:
                will_go = any(name in other.names.assigned for other in above)
                if will_go or not self._fits(cell, name, self._history.prints(name)):
                    lost.add(name)
        return further


def _writes(cell: Cell) -> set[str]:
    return {*cell.names.touched, *cell.bound}


def is_setting(history: History, name: str) -> bool:
    """A notebook may go on to use a parameter's name for a model or a table."""
    value = history.namespace.get(name)
    return isinstance(value, str | int | float | list | tuple | dict | None)


def cell_lines(cells: Mapping[Cell, str]) -> list[str]:
    """Each by the number in its margin and its first line."""
    lines = []
    for cell, reason in cells.items():
        first = cell.source.strip().partition("\n")[0]
        first = first if len(first) <= 60 else first[:59] + "\u2026"
        lines.append(f"[{cell.count or ' '}] {first}  ({reason})")
    return lines
