"""What one cell adds to a run. Outside a live notebook, a whole run is one part."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..benchmarks.provenance import Source
from .folder import Drawn
from .record import add_once, empty_entries


@dataclass(eq=False)
class Part:
    record: dict[str, Any] = field(default_factory=empty_entries)
    findings: dict[str, pd.DataFrame] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)  # of the findings of that name
    checks: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Drawn] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)  # files that it put in the folder itself
    settings: frozenset[tuple[str, str]] = frozenset()  # that its cell's inputs were made with
    is_due: bool = False  # its cell has results, and has not run to its end

    @property
    def names(self) -> set[str]:
        """Of the results that a later one of the same name replaces."""
        return {*self.findings, *self.checks, *self.figures, *self.kept, *self.record["data"]}

    @property
    def has_results(self) -> bool:
        """Whether it holds more than remarks, which any stray cell may cause."""
        entries = [self.record[key] for key in ("models", "data", "notes", "not_run")]
        return any([*entries, self.findings, self.checks, self.figures, self.kept, self.written])


def merged(parts: Iterable[Part]) -> Part:
    """Where two have a result of the same name, the later one's stays."""
    whole = Part()
    for part in parts:
        for key, entries in part.record.items():
            if isinstance(entries, list):
                for entry in entries:
                    add_once(whole.record, key, entry)
            else:
                whole.record[key] = whole.record[key] | entries if key == "data" else entries
        whole.findings |= part.findings
        whole.sources |= part.sources
        whole.checks |= part.checks
        whole.figures |= part.figures
        whole.kept |= part.kept
        whole.written += part.written
    return whole
