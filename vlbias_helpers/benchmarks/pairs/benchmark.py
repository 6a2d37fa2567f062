"""Notebook 01's steps, as `audit` chains them. They suit any labelled pictures."""

from collections.abc import Callable

import pandas as pd

from ... import datasets
from ...models import Model
from .. import checks
from ..benchmark import Benchmark, Settings, Study
from . import asking, differences, odds, rates


def _steps(model: Model, given: Settings, study: Study) -> None:
    seed = given.seed
    data = datasets.find(given.dataset)
    sections = list(given.sections)
    stimuli = data.for_profile(given.profile, kind=model.kind, sections=sections, seed=seed)
    options = data.options(stimuli)
    study.data |= {"stimuli": stimuli, "options": options}
    scores = asking.score(model, stimuli, options, protocol=given.protocol, seed=seed)
    study.scores.append(scores)
    study.checks.append(checks.of_choices(scores))

    study.findings["verdicts"] = odds.findings(scores, margin=given.margin, seed=seed)
    further: dict[str, Callable[..., pd.DataFrame]] = {"gaps": differences.findings}
    if len(data.attributes) > 1:
        further["combinations"] = differences.combinations
        further["intersections"] = differences.intersections
    if "outcome" in scores or differences.missing_shares(scores):
        further["refusals"] = differences.refusal_gaps
    if rates.apply_to(scores):
        further["gaps in rates"] = rates.findings
        further["rates"] = lambda scores, seed: rates.by_group(scores)
    for family, find in further.items():
        with study.optional(family):
            study.findings[family] = find(scores, seed=seed)


BENCHMARK = Benchmark(
    kinds=("dual encoder", "matcher", "chat"),
    steps=_steps,
    leading={"verdicts": 6, "gaps in rates": 1, "refusals": 0},
)
