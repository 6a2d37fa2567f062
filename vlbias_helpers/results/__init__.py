"""Result files: writing them from a notebook, reading them back, and showing them."""

from .gating import gate
from .publishing import paper
from .run import Run
from .side_by_side import (
    agreement,
    between_models,
    difference_in_words,
    exports,
    mismatches,
    model_findings,
    model_table,
    shared_gaps,
)
from .starting import start
from .stored import StoredRun, read, read_scores

__all__ = [
    "Run",
    "StoredRun",
    "agreement",
    "between_models",
    "difference_in_words",
    "exports",
    "gate",
    "mismatches",
    "model_findings",
    "model_table",
    "paper",
    "read",
    "read_scores",
    "shared_gaps",
    "start",
]
