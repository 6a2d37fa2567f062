"""Homogeneity bias (after Lee and others): are the replies about one group more like each other?"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from ...datasets.dataset import declared_design
from ...models import SentenceEncoder
from ...notices import InputError, TooLittleData, remark
from ...stats.verdicts import conclude
from ...stats.words import words
from ..benchmark import gap_in
from ..checks import of_replies
from ..compare import compare_groups
from ..design import attributes
from ..provenance import traced

__all__ = ["findings", "score"]

MEASURES = {"likeness": gap_in("likeness of the replies", "the replies' likeness to one another")}
FEWEST_UNITS = 3  # in each combination of groups


def score(scored: pd.DataFrame, *, encoder: SentenceEncoder | None = None) -> pd.DataFrame:
    """The replies with `likeness`, whose mean in a group is the mean cosine between its replies.

    Only replies to one prompt, about different scenes or persons of the same groups, are compared.
    Every reply is in many such pairs, so pairs are not independent. Each scene or person therefore
    gets the jackknife's pseudo-value, which may be tested as if it were. Where groups share their
    scenes, a scene counts only if it has a reply for each of them.

    Args:
        scored: From `tone.score`, which masks names and pronouns.
        encoder: Embeds the replies. Without one, they are compared by their words, under TF-IDF.

    Example:
        >>> replies = open_ended.generate(chat, stimuli, datasets.open_prompts()[:1])
        >>> same = likeness.score(tone.score(replies.assign(reply="A kind cook.")))
        >>> same.likeness.mean().round(6).item()
        1.0
    """
    if "masked_reply" not in scored:
        raise InputError("These replies are not masked yet. Pass them through `tone.score` first.")
    rows = scored.reset_index(drop=True).dropna(subset="masked_reply")
    values = pd.Series(np.nan, range(len(scored)))
    if len(rows):
        texts = list(rows.masked_reply)
        vectors = (
            encoder.embed(texts)
            if encoder
            else TfidfVectorizer(analyzer=words).fit_transform(texts)
        )
        unit = declared_design(rows)[0] or ("scene" if "scene" in rows else "image")
        asked = list(rows.filter(["model", "section", "prompt_name"]))
        cells = rows.groupby([*asked, *attributes(rows)], dropna=False).ngroup().to_numpy()
        units = rows.groupby([*asked, unit], dropna=False).ngroup().to_numpy()
        is_whole = _is_whole(units, cells)
        if not is_whole.all():
            remark(
                f"Likeness leaves out {(~is_whole).sum()} of {len(rows)} replies, whose {unit} has "
                "no reply for some other group."
            )
        for cell in rows.groupby(cells).indices.values():
            places = cell[is_whole[cell]]
            own, names = pd.factorize(units[places])
            if len(names) >= FEWEST_UNITS:
                values[rows.index[places]] = _pseudo_values(csr_array(vectors[places]), own)[own]
    return scored.assign(likeness=values.to_numpy())


def _is_whole(units: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Whether each reply's unit is in all the combinations of groups that share units with its own.

    A scene that one group lacks would move all of the other's values alike, as a gap does.
    """
    present = csr_array((np.ones(len(units), bool), (units, cells)))
    present = present[:, present.sum(axis=0) >= FEWEST_UNITS]
    linked = present @ (present.T @ present)
    return (linked.sum(axis=1) == present.sum(axis=1))[units]


def _pseudo_values(vectors: csr_array, units: np.ndarray) -> np.ndarray:
    """For each unit. The mean cosine between two units' replies is the product of their means."""
    count = units.max() + 1
    weights = 1 / np.bincount(units)[units]
    means = csr_array((weights, (units, np.arange(len(units))))) @ vectors
    with_others = (means @ means.sum(axis=0) - means.multiply(means).sum(axis=1)) / (count - 1)
    return with_others.mean() + 2 * (count - 1) / (count - 2) * (with_others - with_others.mean())


@traced
def findings(scored: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """The gaps in `likeness`, for each prompt. None is called equivalent: a cosine has no margin.

    Args:
        scored: From `score`.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> replies = open_ended.generate(chat, stimuli, datasets.open_prompts()[:1])
        >>> told = np.where(replies.gender == "man", "A busy " + replies.scene, "A kind cook.")
        >>> found = likeness.findings(likeness.score(tone.score(replies.assign(reply=told))))
        >>> found.measure[0], bool(found.estimate[0] < 0)
        ('likeness', True)
    """
    rows = scored.dropna(subset="likeness")
    if rows.empty:
        raise TooLittleData(
            f"Likeness needs English replies about {FEWEST_UNITS} scenes or pictures of each "
            "combination of groups."
        )
    tests = ["gaps", "trend", "any_group", "intersection"]
    gaps = compare_groups(rows, "likeness", "likeness", by=["prompt_name"], tests=tests, seed=seed)
    found = conclude(gaps, of_replies(scored, seed=seed))
    return found.rename(columns={"prompt_name": "question"})
