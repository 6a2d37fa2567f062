"""From a model and stimuli to a table of scores, and from scores to findings. A module to a benchmark."""

from . import (
    association,
    differences,
    forced_choice,
    job_sentences,
    labelling,
    open_ended,
    own,
    professions,
    retrieval,
    robustness,
)
from .parsing import parse_choice

__all__ = [
    "association",
    "differences",
    "forced_choice",
    "job_sentences",
    "labelling",
    "open_ended",
    "own",
    "parse_choice",
    "professions",
    "retrieval",
    "robustness",
]
