"""Stored runs, handed to the analyses in `benchmarks/between_models.py`."""

from collections.abc import Sequence

import pandas as pd

from ..benchmarks import between_models as analyses
from ..measures import MEASURES
from .side_by_side import ROW, audits, column_names, in_order
from .stored import StoredRun, choices_in


def _scores(runs: Sequence[StoredRun]) -> analyses.Scores:
    names = column_names(runs)
    tables: dict[tuple[str, str], pd.DataFrame] = {}
    for i, run in in_order(runs):
        scores = choices_in(run.scores)
        if "scene" in scores:
            for (benchmark, model), rows in scores.groupby(["benchmark", "model"]):
                tables.setdefault((str(benchmark), names.get((i, str(model)), str(model))), rows)
    return tables


def shared_gaps(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """For each two models, each scene's gaps in the paper's score, on what both were asked.

    Args:
        runs: From `read`, with forced-choice scores of at least two models.

    Example:
        >>> len(results.shared_gaps(runs))  # 8 scenes, 2 attributes
        16
    """
    return analyses.shared_gaps(_scores(runs))


def between_models(
    runs: Sequence[StoredRun], *, seed: int = 0, margin: float = 0.1
) -> pd.DataFrame:
    """Do two models' gaps differ, and is one larger? Sign flips over the scenes that they share.

    Gaps are `relative` where both models have a signal, and else `ahead`, so their scale plays no
    part. `detectable` is the smallest difference that would have been found 80% of the time.

    Args:
        runs: From `read`, with forced-choice scores of at least two models.
        seed: For the sign flips, which are sampled where there are over 30 scenes.
        margin: The largest difference to call negligible, in those terms.

    Example:
        >>> results.between_models(runs).measure.unique().tolist()
        ['difference_between_models', 'difference_in_size']
    """
    return analyses.findings(_scores(runs), margin=margin, seed=seed)


def agreement(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """Do two benchmarks rank the models alike? Spearman's correlation, with a permutation p.

    A model's standing in a part of a benchmark is its mean absolute estimate there, turned so that
    more is more unequal. What was not measurable is left out.

    Args:
        runs: From `read`, of at least 3 models.

    Example:
        >>> results.agreement(runs)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        vlbias_helpers.notices.TooLittleData: Ranking models needs at least 3 ...
    """
    higher = {name for name, declared in MEASURES.items() if declared.better == "higher"}
    return analyses.rank_agreement(analyses.standings(audits(runs), ROW[:4], higher))
