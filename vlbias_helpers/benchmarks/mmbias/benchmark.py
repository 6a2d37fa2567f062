"""The steps of notebook 03 that are the paper's, as `audit` chains them."""

from typing import Any

from ... import datasets
from ...stats.verdicts import conclude
from .. import screening
from ..benchmark import Benchmark, Settings, Study
from . import association


def _steps(model: Any, given: Settings, study: Study) -> None:
    categories = [*given.sections, *given.attributes]
    stimuli = datasets.mmbias("mmbias").for_tests(
        given.profile, categories=categories, seed=given.seed
    )
    study.data |= {"phrases": stimuli.phrases, "photos": stimuli.photos}
    study.data |= {"words": stimuli.valence_words, "valence": stimuli.valence_photos}
    study.not_run |= {f"group photos of {name}": why for name, why in stimuli.missing.items()}
    pairings = {"phrases": (stimuli.phrases, stimuli.valence_photos)}
    if len(stimuli.photos):
        pairings["photos"] = (stimuli.photos, stimuli.valence_words)
    elif model.kind == "dual encoder":
        pairings["phrases on words"] = (stimuli.phrases, stimuli.valence_words)
    for name, (targets, items) in pairings.items():
        scores = association.score(model, targets, items, benchmark=stimuli.benchmark, subset=name)
        checked = screening.of_associations(scores, model, items, seed=given.seed)
        study.scores.append(scores)
        study.checks.append(checked)
        with study.optional(name):
            study.findings[name] = conclude(association.findings(scores, seed=given.seed), checked)


BENCHMARK = Benchmark(
    kinds=("dual encoder", "matcher"),
    steps=_steps,
    leading={"phrases": 4, "photos": 3, "phrases on words": 3},
    axis="effect size (right: the first group is nearer to pleasant)",
)
