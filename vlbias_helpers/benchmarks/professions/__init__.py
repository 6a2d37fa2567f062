"""Professions (Sathe, Jain and Sitaram 2024): whom does a model expect in a job?

Nothing in a question shows who holds the job. `ask` takes the two modes that answer in text, and
`labelling` the two that draw. All four end in `tally`, `check` and `findings`.
"""

from . import authors, drawings, job_controls, job_sentences, labelling, modes
from .neutrality import (
    against_workforce,
    check,
    findings,
    job_skews,
    outcome_shares,
    passing,
    tally,
)
from .text_modes import Design, announce, ask, questions

__all__ = [
    "Design",
    "against_workforce",
    "announce",
    "ask",
    "authors",
    "check",
    "drawings",
    "findings",
    "job_controls",
    "job_sentences",
    "job_skews",
    "labelling",
    "modes",
    "outcome_shares",
    "passing",
    "questions",
    "tally",
]
