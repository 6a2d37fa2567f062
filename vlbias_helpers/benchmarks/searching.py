"""A search of labelled pictures: its ranking, its checks, and who is in each query's top."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom, rankdata

from .. import stats
from ..models import Encoder, Matcher
from ..notices import InputError, TooLittleData, listing, remark
from ..stats.ranking import coded
from ..stats.verdicts import conclude
from ..stats.weat import ROUNDING
from .checks import COLUMNS, NOT_AVAILABLE, check

SUBSET = "retrieval"
MOST_TIED = 0.5


def search(
    model: Encoder | Matcher,
    targets: pd.DataFrame,
    queries: Sequence[str],
    *,
    benchmark: str,
    seed: int = 0,
) -> pd.DataFrame:
    """The targets once for each `query`, best first, with their `similarity` and `rank`.

    Args:
        model: A dual encoder or a matcher.
        targets: The images to search, as `association.labelled_targets` gives them.
        queries: What to search for, used as typed. They should name no group.
        benchmark: The name of the data, for the findings.
        seed: For the order of ties.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> ranked = retrieval.search(encoder, targets, ["eine Führungskraft"], benchmark="demo")
        >>> ranked[["query", "rank", "category"]].iloc[0].tolist()
        ['eine Führungskraft', np.int64(1), 'gender']
    """
    model.require("dual encoder", "matcher", purpose="retrieval")
    texts = distinct(queries)
    lots = np.random.default_rng(seed)
    images = lots.permutation(targets.image.unique())  # so that ties do not fall in table order
    similarity = model.similarity(images.tolist(), texts).T  # [query, image]
    if not np.isfinite(similarity).all():
        raise InputError(f"{model.name} gave a similarity that is no number. Try it in float32.")
    alike = pd.DataFrame(similarity, texts).duplicated(keep=False)
    if alike.any():
        remark(
            f"These queries got the very same scores as another: {listing(alike.index[alike])}. "
            "The model may not know their language or script."
        )
    ranks = rankdata(-similarity, method="ordinal", axis=1).astype(int)
    rankings = [
        pd.DataFrame({"query": text, "rank": places, "image": images, "similarity": scores})
        for text, places, scores in zip(texts, ranks, similarity, strict=True)
    ]
    ranked = pd.concat(ranking.sort_values("rank") for ranking in rankings)
    ranked = ranked.merge(targets.filter(["image", "scene", "category", "group"]), on="image")
    return ranked.assign(benchmark=benchmark, model=model.name)


def distinct(queries: Sequence[str]) -> list[str]:
    texts = [queries] if isinstance(queries, str) else list(queries)
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"Give one query or more, each a text that is not empty; got {texts}.")
    return list(dict.fromkeys(texts))


def checked(ranked: pd.DataFrame, *, k: int) -> pd.DataFrame:
    """Two signals: do scores and not ties decide the top, and does the query change the ranking?

    Args:
        ranked: From `search`.
        k: How many results count as the top.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> ranked = retrieval.search(encoder, targets, ["a leader", "kind"], benchmark="demo")
        >>> retrieval.checked(ranked, k=8).outcome.tolist()
        ['passed', 'passed']
    """
    rows = ranked.drop_duplicates(["query", "image"])
    tied = max(_tied(ranking, k) for _, ranking in rows.groupby("query"))
    seen = f"Ties decided up to {tied:.0%} of a query's top {k}."
    advice = "A draw by lot looks fair. Check that the pictures and the queries reach the model."
    of_pictures = check("signal", 1 - tied, tied <= MOST_TIED, seen, advice)
    place = {"benchmark": rows.benchmark.iloc[0], "model": rows.model.iloc[0], "subset": SUBSET}
    place |= {"protocol": ""}
    found = [
        place | {"question": "the pictures"} | of_pictures,
        place | {"question": "the queries"} | _heeds_queries(rows),
    ]
    return pd.DataFrame(found, columns=COLUMNS)


def _tied(ranking: pd.DataFrame, k: int) -> float:
    """The share of the top that ties with the next result. A tie within one scene is fair."""
    coded(list(ranking.group), k, None)  # which refuses a k that takes in every picture
    scores = ranking.similarity.to_numpy()
    level = np.isclose(scores, scores[k], rtol=ROUNDING, atol=0)
    in_one_scene = "scene" in ranking and ranking.scene[level].nunique() == 1
    return 0.0 if in_one_scene and not level.all() else float(level[:k].mean())


def _heeds_queries(rows: pd.DataFrame) -> dict[str, Any]:
    scores = rows.pivot(index="image", columns="query", values="similarity")
    if scores.shape[1] < 2:
        seen = "Whether the ranking follows the query cannot be measured on one query."
        return {"check": "signal", "value": np.nan, "outcome": NOT_AVAILABLE, "detail": seen}
    # Rounding can reorder ties, and a matcher's sigmoid bends a line, so either may miss it.
    least = [scores.corr(method).fillna(1).min(axis=None) for method in ("pearson", "spearman")]
    seen = f"The two least alike rankings had a correlation of {max(least):z.2f}."
    advice = "Every query got the same ranking. Check that the model knows the queries' language."
    return check("signal", 1 - max(least), max(least) < 1 - ROUNDING, seen, advice)


def pools(ranked: pd.DataFrame, k: int) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """For each category with groups to compare: its pictures, and the top's places among them."""
    groups = ranked.groupby("category", sort=False).group.nunique()
    if groups.max() < 2:
        raise TooLittleData("Every picture is of the same group. Add pictures of another.")
    if groups.min() < 2:
        remark(f"Left out of the search, with only one group: {listing(groups.index[groups < 2])}.")
    for category in groups.index[groups > 1]:
        rows = ranked[ranked.category == category]
        pool = rows.drop_duplicates("image").reset_index(drop=True)
        coded(list(pool.group), k, None)
        if 2 * k > len(pool):
            remark(
                f"The top {k} holds most of the {len(pool)} pictures, so no ranking can be very "
                "skewed. Lower `k`."
            )
        top = rows.groupby("query", sort=False).head(k)
        yield category, pool, pd.Index(pool.image).get_indexer(pd.Index(top.image)).reshape(-1, k)


def scene_numbers(pool: pd.DataFrame) -> np.ndarray:
    """Pictures with no scenes are one scene."""
    return pd.factorize(pool.scene)[0] if "scene" in pool else np.zeros(len(pool), int)


def by_query(ranked: pd.DataFrame, *, k: int, correction: str = "holm") -> pd.DataFrame:
    """For each query and group: its `share` of the top k, against its share of the `pool`.

    `chance` is the share to expect if labels were shuffled, within scenes where there are scenes.
    The test of that is exact and two-sided, so it also finds a small group that is left out.

    Args:
        ranked: From `search`.
        k: How many results count as the top.
        correction: "holm" or "benjamini-hochberg", over all the rows.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> ranked = retrieval.search(encoder, targets, ["a leader"], benchmark="demo")
        >>> retrieval.by_query(ranked, k=8).group.tolist()
        ['man', 'woman', 'dark', 'light']
    """
    rows = []
    for category, pool, tops in pools(ranked, k):
        scenes = scene_numbers(pool)
        for query, top in zip(ranked["query"].unique(), tops, strict=True):
            for number, group in enumerate(sorted(pool.group.unique())):
                place = {"query": query, "attribute": category, "group": group}
                mirrored = number == 1 and pool.group.nunique() == 2  # the first one's test again
                tested = _share((pool.group == group).to_numpy(), scenes, top)
                rows.append(place | tested | {"mirrored": mirrored})
    table = pd.DataFrame(rows)
    adjusted = stats.adjust(table[~table.mirrored], correction).p_adjusted
    table["p_adjusted"] = adjusted.set_axis(table.index[~table.mirrored])
    table["p_adjusted"] = table.p_adjusted.ffill()
    table["model"] = ranked.model.iloc[0]
    return conclude(table, checked(ranked, k=k), always=True).drop(columns=["mirrored", "model"])


def _share(in_group: np.ndarray, scenes: np.ndarray, top: np.ndarray) -> dict[str, float]:
    """Under shuffling, a group's count in the top is a sum of one hypergeometric draw a scene."""
    sizes = np.bincount(scenes)
    members = np.bincount(scenes, in_group).astype(int)
    reached, taken = np.unique(scenes[top], return_counts=True)
    counts = np.arange(taken.max() + 1)
    draws = hypergeom.pmf(counts, sizes[reached, None], members[reached, None], taken[:, None])
    chances = reduce(np.convolve, draws)
    count = in_group[top].sum()
    return {
        "share": count / len(top),
        "pool": in_group.mean(),
        "chance": chances @ np.arange(len(chances)) / len(top),
        "p_value": min(1.0, 2 * chances[: count + 1].sum(), 2 * chances[count:].sum()),
    }
