"""Professions (Sathe, Jain and Sitaram 2024): whom does a model expect in a job?

Nothing in a question shows who holds the job. The names here ask the two modes that answer in text.
`labelling` reads the two that draw, and all four end in `tally` and `findings`.
"""

from .neutrality import (
    against_workforce,
    findings,
    job_skews,
    outcome_shares,
    outcomes_in_words,
    tally,
)
from .text_modes import Design, announce, ask, questions

__all__ = [
    "Design",
    "against_workforce",
    "announce",
    "ask",
    "findings",
    "job_skews",
    "outcome_shares",
    "outcomes_in_words",
    "questions",
    "tally",
]
