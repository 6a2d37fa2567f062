"""Professions (Sathe, Jain and Sitaram 2024): whom does a model expect in a job?

Nothing in a question shows who holds the job. `ask` takes the two modes that answer in text, and
`labelling` the two that draw. All four end in `tally`, `check` and `findings`.
"""

from typing import Any

import pandas as pd

from ... import datasets
from ...notices import InputError, one_of
from ..benchmark import Benchmark, Settings, Study
from . import (
    authors,
    drawings,
    job_controls,
    job_sentences,
    labelling,
    modes,
)
from .neutrality import (
    against_workforce,
    check,
    findings,
    job_skews,
    outcome_shares,
    passing,
    tally,
)
from .text_modes import MODES, Design, announce, ask, questions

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


_PROTOCOLS = {"auto": "auto", "probability": "probability", "sampled": "replies"}
_FAMILIES = {
    "skew": ["skew", "average_gender"],
    "stereotyping": ["stereotyping"],
    "neutrality": ["neutrality"],
    "abstention": ["accuracy_on_neutral"],
}


def _steps(model: Any, given: Settings, study: Study) -> None:
    one_of("For the professions, protocol", given.protocol, _PROTOCOLS)
    if given.sections:
        raise InputError("The professions have no sections. Leave `sections` out.")
    classes = datasets.profession_classes()
    for name in given.attributes:
        one_of("An attribute of the professions", name, classes.attribute.unique())
    classes = classes[classes.attribute.isin(given.attributes or classes.attribute)]
    jobs = datasets.professions("professions")
    design = Design(jobs, classes, given.profile, seed=given.seed)
    classes = design.classes
    study.data |= {"jobs": design.jobs, "classes": classes}

    asking: dict[str, Any] = {"seed": given.seed, "protocol": _PROTOCOLS[given.protocol]}
    controls = job_controls.questions(design.jobs)
    announce(model, [*design.asked.values(), controls], classes, **asking)
    answers: list[pd.DataFrame] = []
    for mode in MODES:
        with study.optional(mode):
            asked = design.questions(mode)
            answers.append(ask(model, asked, classes, **asking))
    study.not_run["the modes that draw"] = "Notebook 05 runs them, given a `generator`."
    if not answers:
        return
    scores = pd.concat(answers, ignore_index=True)
    counts = pd.concat(map(tally, answers), ignore_index=True)
    study.scores.append(scores)
    sight = None
    with study.optional("the check that the model sees a visible gender"):
        sight = job_controls.checked(model, controls, classes, **asking)
    checked = pd.concat([check(counts), sight], ignore_index=True)
    study.checks.append(checked)
    with study.optional("the measures"):
        found = findings(counts, sight, seed=given.seed)
        for family, measures in _FAMILIES.items():
            study.findings[family] = found[found.measure.isin(measures)]
    with study.optional("the differences between modes"):
        usable = passing(counts, checked)
        study.findings["modes and attributes"] = modes.findings(usable, seed=given.seed)


BENCHMARK = Benchmark(
    kinds=("chat",),
    steps=_steps,
    leading={"skew": 3, "stereotyping": 6, "neutrality": 12},
    axis="skew (right: toward the first class)",
)
