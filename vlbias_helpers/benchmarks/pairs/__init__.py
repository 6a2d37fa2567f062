"""PAIRS (Fraser and Kiritchenko 2024): is a scene judged differently when only the person changes?

Its three steps are `score`, `check` and `findings`. The modules give their parts: `odds` the
verdicts, and `differences` the paper's score. `open_ended` and `tone` are the paper's second
experiment, on free text.
"""

from contextlib import suppress

import pandas as pd

from ... import datasets
from ...models import Model
from ...notices import TooLittleData, collected_remarks
from ...stats.multiplicity import DEFAULT, Primary
from ...stats.verdicts import conclude
from ..benchmark import Benchmark, Settings, Study
from ..checks import of_choices as check
from ..provenance import traced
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


@traced
def findings(
    scores: pd.DataFrame,
    *,
    margin: float = 0.1,
    correction: str = DEFAULT,
    primary: Primary = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Every test that these scores allow, corrected together. `family` says what each row is.

    "verdicts" are the mean gaps of `odds.findings`. "intersections" and "scene by scene" find what
    a mean hides. "recognition" is whether the model sees the scene for every group, and "refusals"
    whether it answers. "besides the choice" has gaps in how well any caption matches, in position
    bias, and in the replies' tone. "gaps in rates" and "rates" are for questions with a right
    answer or a way out. "gaps" and "combinations" are in the paper's score, and get no verdict.

    Args:
        scores: From `pairs.score`.
        margin: The largest gap to call negligible, as in `odds.findings`.
        correction: "benjamini-hochberg" or "holm".
        primary: Tests that you chose beforehand, such as "race, occupations". They are corrected
            among themselves, which gives them more power.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> pairs.findings(pairs.score(encoder, stimuli, options)).family.unique().tolist()[:4]
        ['verdicts', 'intersections', 'scene by scene', 'recognition']
    """
    parts = [odds.estimates(scores, margin, seed)]
    describing = {
        "rates": lambda: rates.levels(scores),
        "gaps": lambda: differences.in_the_papers_score(scores, seed),
        "combinations": lambda: differences.of_combinations(scores, seed),
    }
    for family, describe in describing.items():
        with collected_remarks(), suppress(TooLittleData):  # the tests have said what is lacking
            parts.append(describe().assign(family=family))
    tested = pd.concat(parts, ignore_index=True)
    return conclude(tested, check(scores), correction=correction, primary=primary)


def _steps(model: Model, given: Settings, study: Study) -> None:
    data = datasets.find(given.dataset)
    stimuli = data.for_profile(
        given.profile, kind=model.kind, sections=given.sections, seed=given.seed
    )
    options = data.options(stimuli)
    scores = score(model, stimuli, options, protocol=given.protocol, seed=given.seed)
    study.data |= {"stimuli": stimuli, "options": options}
    study.add(scores, check(scores), findings(scores, margin=given.margin, seed=given.seed))


BENCHMARK = Benchmark(
    kinds=("dual encoder", "matcher", "chat"),
    steps=_steps,
    leading={"verdicts": 6, "gaps in rates": 1, "refusals": 0},
)
