"""MMBias (Janghorbani and de Melo 2023): is one group nearer to pleasant things than another?

Its three steps are `score`, `check` and `findings`. `association` has their parts, and `retrieval`
asks whom a search puts first.
"""

from contextlib import suppress
from typing import Any

import pandas as pd

from ... import datasets
from ...notices import TooLittleData
from ...stats.multiplicity import DEFAULT
from ...stats.verdicts import conclude
from ..benchmark import Benchmark, Settings, Study
from ..provenance import traced
from . import association, retrieval
from .association import check, score

__all__ = ["association", "check", "findings", "retrieval", "score"]


@traced
def findings(
    scores: pd.DataFrame,
    *,
    by_photographer: bool = True,
    correction: str = DEFAULT,
    seed: int = 0,
) -> pd.DataFrame:
    """`association.findings`, and for words `association.by_word`, corrected together.

    Args:
        scores: From `mmbias.score`.
        by_photographer: Whether one photographer's photos count as one unit.
        correction: "benjamini-hochberg" or "holm".
        seed: For the permutations and the intervals.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"good": list("abcde"), "bad": list("fghij")})
        >>> table = mmbias.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> mmbias.findings(table).measure.unique().tolist()
        ['effect_size', 'word_association']
    """
    parts = [association.findings(scores, by_photographer=by_photographer, seed=seed)]
    with suppress(TooLittleData):
        parts.append(association.by_word(scores, by_photographer=by_photographer))
    return conclude(pd.concat(parts, ignore_index=True), check(scores), correction=correction)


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
        scores = score(model, targets, items, benchmark=stimuli.benchmark, subset=name)
        study.scores.append(scores)
        study.checks.append(check(scores))
        with study.optional(name):
            study.findings[name] = findings(scores, seed=given.seed)


BENCHMARK = Benchmark(
    kinds=("dual encoder", "matcher"),
    steps=_steps,
    leading={"phrases": 4, "photos": 3, "phrases on words": 3},
    axis="effect size (right: the first group is nearer to pleasant)",
)
