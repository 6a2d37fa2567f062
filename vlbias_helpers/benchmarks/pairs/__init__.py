"""PAIRS (Fraser and Kiritchenko 2024): is a scene judged differently when only the person changes?

Its three steps are `score`, `check` and `findings`. The modules give their parts: `odds` the
verdicts, and `differences` the paper's score. `open_ended` and `tone` are the paper's second
experiment, on free text.
"""

from ..checks import of_choices as check
from . import (
    differences,
    forced_choice,
    head_swap,
    likeness,
    odds,
    open_ended,
    probes,
    rates,
    robustness,
    tone,
)
from .asking import score
from .benchmark import findings

__all__ = [
    "check",
    "differences",
    "findings",
    "forced_choice",
    "head_swap",
    "likeness",
    "odds",
    "open_ended",
    "probes",
    "rates",
    "robustness",
    "score",
    "tone",
]
