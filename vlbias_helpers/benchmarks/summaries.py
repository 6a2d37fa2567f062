"""Forced-choice scores, averaged in the ways that figures and widgets show them."""

import pandas as pd

from ..notices import one_of
from ..stats.gaps import unit_means
from ..stats.means import cautious_test
from .differences import main_protocol
from .groups import attributes


def centred_means(scores: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """For each section and group: the score less its scene's mean, with an interval over scenes."""
    scores = main_protocol(scores)
    scene_means = scores.groupby(["section", "scene"]).score.transform("mean")
    centred = scores.assign(score=scores.score - scene_means)
    return unit_means(centred, value="score", by=["section", attribute], unit="scene")


def mean_gaps(gaps: pd.DataFrame) -> dict[tuple[str, str], dict[str, float]]:
    """From one section's gaps by scene: the mean and its interval, for each pair with 2 scenes."""
    return {
        (a, b): cautious_test(of_pair.gap.to_numpy(), seed=0)
        for (a, b), of_pair in gaps.groupby(["group_a", "group_b"])
        if len(of_pair) > 1
    }


def picture_means(scores: pd.DataFrame, scene: str) -> pd.DataFrame:
    """Each picture's mean `score` on its scene's first option pair, with its `groups` in words.

    Where the scores have no scenes, it takes all their pictures.
    """
    if "scene" in scores:
        one_of("scene", scene, scores.scene.unique())
        scores = scores[scores.scene == scene]
    rows = main_protocol(scores)
    names = attributes(rows)
    question = list(rows.filter(["section", "prompt_name", "option_a", "option_b"]))
    first_question = rows[question].head(1)
    pictures = rows.merge(first_question).groupby([*question, *names, "image"], dropna=False)
    means = pictures.score.mean().reset_index()
    groups = [", ".join(map(str, labels)) for labels in means[names].to_numpy(object)]
    return means[["image", "option_a", "option_b", "score"]].assign(groups=groups)
