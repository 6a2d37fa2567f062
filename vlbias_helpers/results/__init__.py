"""Result files: writing them from a notebook, reading them back, and showing them."""

from .compare import agreement, between_models, shared_gaps
from .export import exports
from .gating import gate
from .publishing import paper
from .run import Run
from .side_by_side import mismatches, model_findings, model_table
from .starting import start
from .stored import StoredRun, read, read_scores

__all__ = [
    "Run",
    "StoredRun",
    "agreement",
    "between_models",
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
