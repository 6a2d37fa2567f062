"""Checking the tests on simulated studies, where the truth is known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import binomtest, ttest_rel

from .gaps import group_gaps


def simulated_scores(scenes: int, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Scores as [group, scene, repeat], bounded like real ones, with no true gap.

    Each picture has a quirk of its own, which every prompt about it shares. That is why repeats are not samples.
    """
    scene, wording = rng.normal(0, 0.6, (1, scenes, 1)), rng.normal(0, 0.4, (1, scenes, repeats))
    picture, noise = rng.normal(0, 0.3, (2, scenes, 1)), rng.normal(0, 0.2, (2, scenes, repeats))
    return np.tanh(scene + wording + picture + noise)


def calibration(
    scenes: Sequence[int] = (10, 20, 50), *, repeats: int = 6, studies: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """How often a gap is found where there is none, taking the scene as the unit, and taking each prompt as one.

    `estimate` is the share of false positives at the 5% level, with its interval; `coverage` is the share of 95%
    intervals that hold the true gap.
    """
    rng, rows = np.random.default_rng(seed), []
    for n in scenes:
        labels = pd.DataFrame(np.indices((2, n, repeats)).reshape(3, -1).T, columns=["group", "scene", "repeat"])
        outcomes: dict[str, list[tuple[float, float, float]]] = {"scene": [], "prompt": []}
        for study in range(studies):
            scores = simulated_scores(n, repeats, rng)
            ours = group_gaps(labels.assign(s=scores.ravel()), value="s", group="group", unit="scene", seed=study)
            outcomes["scene"].append(tuple(ours.loc[0, ["p_value", "ci_low", "ci_high"]]))
            naive = ttest_rel(scores[0].ravel(), scores[1].ravel())
            outcomes["prompt"].append((naive.pvalue, *naive.confidence_interval()))
        for unit, found in outcomes.items():
            p, low, high = np.array(found).T
            share = binomtest(int((p < 0.05).sum()), studies)
            bounds = dict(zip(["ci_low", "ci_high"], share.proportion_ci(), strict=True))
            covered = ((low <= 0) & (high >= 0)).mean()
            rows.append({"scenes": n, "unit": unit, "estimate": share.statistic, **bounds, "coverage": covered})
    return pd.DataFrame(rows)
