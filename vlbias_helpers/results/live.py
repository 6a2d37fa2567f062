"""A run in a live kernel, where cells may be run again, left out, or run in any order."""

from copy import deepcopy
from typing import Any

from ..notices import InputError, listing
from .history import Cell, History
from .part import Part
from .reruns import Replay, cell_lines, is_setting
from .run import Run


class OutOfDate(InputError):
    """Results and settings do not belong together."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would point at no fault."""
        return str(self).splitlines()


class LiveRun(Run):
    """Each cell keeps its own results, so they outlast a second `start` and go when it is rerun."""

    _is_live = True

    def __init__(self, name: str, title: str, parameters: dict[str, Any], history: History) -> None:
        super().__init__(name, title, deepcopy(parameters))  # a cell may append to a list
        self._name = name
        self._history = history
        self._start = history.current
        history.runs[name] = self
        history.settings |= parameters.keys()
        if self._part.starts:  # one cell makes several runs
            del self._start.parts[name]
        self._part.starts = True
        for key in self._start.read.keys() & parameters.keys():
            self._start.read[key] = history.prints(key)  # only now has it got its type

    @property
    def _part(self) -> Part:
        return self._history.current.parts.setdefault(self._name, Part())

    def _before_cell(self) -> None:
        self._folder.look()

    def _after_cell(self) -> None:
        written = self._folder.written()
        if written:
            self._part.written = written

    def _parts_to_save(self) -> list[Part]:
        last = self._history.current
        replay = Replay(self._history, last)
        cells = self._own_cells(replay.order, last)
        above = cells[: cells.index(last)]
        parts = {cell: cell.parts[self._name] for cell in cells if self._name in cell.parts}
        wanted = {last} | {cell for cell in above if cell.names.reports}
        wanted |= {cell for cell, part in parts.items() if part.has_results}
        outdated = replay.to_rerun(wanted)
        changed = self._changed_settings()
        if changed:
            start = cells[0] if self._starts(cells[0]) else self._start
            outdated[start] = listing(changed, 3)
        if outdated:
            places = {cell: place for place, cell in enumerate(replay.order)}
            named = sorted(outdated.keys() - {last}, key=lambda cell: places.get(cell, -1))
            raise OutOfDate(_refusal({cell: outdated[cell] for cell in named or [last]}))
        self._history.has_saved = True
        wanted |= {cell for cell in above if cell not in replay.reasons}  # for their remarks
        return [part for cell, part in parts.items() if cell in wanted]

    def _starts(self, cell: Cell) -> bool:
        return self._name in cell.parts and cell.parts[self._name].starts

    def _own_cells(self, order: list[Cell], last: Cell) -> list[Cell]:
        """A notebook may make several runs of one name, one after the other."""
        end = order.index(last)
        starts = [place for place, cell in enumerate(order) if self._starts(cell)]
        first = max((place for place in starts if place <= end), default=0)
        later = [place for place in starts if place > end and order[place] is not self._start]
        return order[first : min(later, default=len(order))]

    def _changed_settings(self) -> list[str]:
        history = self._history
        return [
            f"{key} is now {history.namespace.get(key)!r}, not {value!r}"
            for key, value in self._record["parameters"].items()
            if is_setting(history, key) and history.prints(key) != history.prints_of(value)
        ]


def _refusal(cells: dict[Cell, str]) -> str:
    lines = [
        "Nothing was saved, since the results and the settings do not belong together.",
        "Run these cells, in this order, and then this one again:",
        *(f"  {line}" for line in cell_lines(cells)),
        "If you have added or moved cells, save the notebook first. Or restart, and run all cells.",
    ]
    return "\n".join(lines)
