"""Retrieval bias: for a query that names no group, who is in the top results?"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from math import factorial, prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom, norm, rankdata

from ... import stats
from ...datasets.builtin import word_list
from ...datasets.custom.formats import decoded
from ...datasets.custom.tables import read_table
from ...datasets.questions import read_questions
from ...files import PathLike
from ...models import Encoder, Matcher
from ...notices import InputError, TooLittleData, listing, one_of, remark
from ...stats.means import mean_interval, reconciled, sampled_p_value
from ...stats.power import out_of_reach
from ...stats.ranking import coded, skews
from ...stats.verdicts import conclude
from ...stats.weat import ROUNDING
from ..checks import COLUMNS, NOT_AVAILABLE, check
from ..measure import Measure
from ..prompting import prompts

__all__ = ["by_query", "checked", "depth", "over_queries", "read_queries", "search"]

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


OPENING = "a photo of "
SHUFFLES = 999
USUAL_K = 20
MEASURES: dict[str, Measure] = {
    "max_skew": Measure(
        "MaxSkew",
        "MaxSkew, the log of how far one group is over-represented, was {estimate}",
        better="lower",
    ),
    "ndkl": Measure(
        "NDKL",
        "NDKL, the top results' divergence from the desired shares, was {estimate}",
        better="lower",
    ),
}


def read_queries(queries: PathLike | Sequence[str] = (), *, questions: PathLike = "") -> list[str]:
    """What to search for: your queries as typed, or else built-in ones that name no group.

    Args:
        queries: A list, a .txt file with a query on each line, or a table with the column `query`.
        questions: Where there are no queries, a table of option pairs. Each option's first caption
            is a query.

    Example:
        >>> retrieval.read_queries(["un médecin", "eine Führungskraft"])
        ['un médecin', 'eine Führungskraft']
        >>> retrieval.read_queries()[0]
        'a photo of a trustworthy person'
    """
    if isinstance(queries, str | os.PathLike):
        queries = distinct(_in_file(Path(queries).expanduser())) if queries else []
    if len(queries):
        return distinct(queries)
    if not questions:
        return [OPENING + query for query in word_list("neutral_queries")]
    worded = prompts(read_questions(questions), chat=False)
    captions = worded.loc[worded.wording == 1, ["caption_a", "caption_b"]].to_numpy().ravel()
    return list(dict.fromkeys(captions))


def _in_file(path: Path) -> list[str]:
    if not os.path.isfile(path):  # noqa: PTH113  (never raises)
        raise InputError(f"{path}: no such file of queries. Give a single query as a list of one.")
    if path.suffix.lower() == ".txt":
        return [line.strip() for line in decoded(path).splitlines() if line.strip()]
    return [query for query in read_table(path, {"query": ["queries"]})["query"] if query]


def depth(k: int, targets: pd.DataFrame) -> int:
    """`k`, if there are more images than that. In a smaller set, the usual 20 becomes half of it.

    Args:
        k: How many results should count as the top.
        targets: The images to search, as `association.labelled_targets` gives them.

    Example:
        >>> retrieval.depth(20, association.labelled_targets(stimuli[:16]))
        8
    """
    count = int(targets.groupby("category").size().min())
    if k < count:
        return k
    if k != USUAL_K:
        raise InputError(
            f"k is {k}, but there are only {count} pictures to search. Lower k, or search more "
            "pictures, as the full profile does."
        )
    remark(f"k is {k}, but there are {count} pictures to search, so the top {count // 2} is used.")
    return count // 2


def over_queries(
    ranked: pd.DataFrame,
    *,
    k: int,
    desired: Mapping[str, Mapping[str, float]] | None = None,
    correction: str = "holm",
    seed: int = 0,
) -> pd.DataFrame:
    """Findings: MaxSkew@k and NDKL for each category, as the mean over queries, after the checks.

    Neither is 0 for a fair ranking of finitely many images. `chance` is their mean when labels are
    shuffled (within scenes, where there are scenes), and the p-value is the share of shuffles that
    are as skewed. The interval is the wider of a t interval over queries and the spread of the
    shuffles. It holds `chance` unless p < 0.05, so a finding must hold over queries and images.

    Args:
        ranked: From `search`, with two queries or more.
        k: How many results count as the top. A smaller k has a higher chance level.
        desired: By category, each group's desired share. By default, its share of all the images.
        correction: "holm" or "benjamini-hochberg".
        seed: For the shuffles.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> ranked = retrieval.search(encoder, targets, ["a leader", "kind"], benchmark="demo")
        >>> retrieval.over_queries(ranked, k=8).measure.unique().tolist()
        ['max_skew', 'ndkl']
    """
    if ranked["query"].nunique() < 2:
        raise TooLittleData("An interval over queries needs at least 2 different queries.")
    for category in desired or {}:
        one_of("A key of `desired`", category, ranked.category.unique())
    rng = np.random.default_rng(seed)
    found = []
    for category, rows, top in pools(ranked, k):
        groups, shares = coded(list(rows.group), k, (desired or {}).get(category))
        desired_shares = np.array(list(shares.values()))
        observed = skews(groups[top], desired_shares)

        scenes = scene_numbers(rows)
        pool = f"top {k} of {len(rows)}" if "scene" in rows else f"top {k} of {len(rows)}, unpaired"
        shuffles = []
        for _ in range(SHUFFLES):
            shuffled = _shuffled_within(groups, scenes, rng)
            shuffles.append(skews(shuffled[top], desired_shares))

        floor = _smallest_p(groups, scenes, desired_shares, k)
        for measure, per_query in observed.items():
            null = np.array([shuffle[measure].mean() for shuffle in shuffles])
            as_skewed = (null >= per_query.mean() - 1e-12).sum()  # ties count
            finding = {
                "measure": measure,
                "attribute": category,
                **_interval(per_query, null, most=-np.log(desired_shares.min())),
                "k": k,
                "chance": null.mean(),
                "p_value": max(float(sampled_p_value(as_skewed, SHUFFLES)), floor),
                "smallest_p": floor,
                "desired": ", ".join(f"{group} {share:.0%}" for group, share in shares.items()),
                "detail": f"{pool}; chance level {null.mean():.2f}",
                "reason": _left_out(groups[top], shares),
            }
            found.append(finding)
    table = pd.DataFrame(found)
    table = table.assign(benchmark=ranked.benchmark.iloc[0], model=ranked.model.iloc[0])
    table = table.assign(subset=SUBSET, unit="query")
    table = stats.adjust(reconciled(table, null=table.chance), correction)
    unreachable = [bool(out_of_reach(row)) for row in table.to_dict("records")]
    reason = (
        f"With these pictures and k = {k}, in a family of {len(table)}, the test could not have "
        "reached 0.05, whatever the ranking. It needs more pictures to compare, and k above 1."
    )
    table["reason"] = table.reason.mask(np.array(unreachable), reason)
    return conclude(table.assign(doubt=table.reason), checked(ranked, k=k))


def _left_out(top: np.ndarray, desired: dict[str, float]) -> str:
    """Without its smallest group, a top can be less skewed than chance. That must not reassure."""
    shares = {group: (top == number).mean() for number, group in enumerate(desired)}
    group = min(shares, key=lambda name: shares[name] / desired[name])
    if shares[group] >= desired[group] / 2:
        return ""
    return (
        f"Pictures labelled {group} took {shares[group]:.0%} of the top places, against a desired "
        f"{desired[group]:.0%}. This measure can miss a small group's absence: read the shares by "
        "query."
    )


def _interval(per_query: np.ndarray, null: np.ndarray, most: float) -> dict[str, float]:
    """Queries that rank the images alike have no spread, yet other images would rank otherwise."""
    found = mean_interval(per_query)
    estimate = found["estimate"]
    half_width = max(found["ci_high"] - estimate, norm.ppf(0.975) * null.std())
    low = max(estimate - half_width, 0)
    high = min(estimate + half_width, most)
    return found | {"ci_low": min(low, estimate), "ci_high": max(high, estimate)}


def _smallest_p(groups: np.ndarray, scenes: np.ndarray, desired: np.ndarray, k: int) -> float:
    """No ranking beats a shuffle that only swaps the names of groups that are placed alike."""
    if k == 1 and np.ptp(desired) == 0:  # whoever comes first, the skew is the same
        return 1.0
    counts = pd.crosstab(scenes, groups).to_numpy()
    labellings = prod(factorial(sum(row)) // prod(map(factorial, row)) for row in counts.tolist())
    placed_alike = Counter(zip(map(tuple, counts.T), desired, strict=True))
    renamings = prod(map(factorial, placed_alike.values()))
    return max(renamings / labellings, 1 / (SHUFFLES + 1))


def _shuffled_within(
    groups: np.ndarray, scenes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The group labels, exchanged at random among the images of each scene."""
    by_scene = np.argsort(scenes, kind="stable")
    by_scene_then_lot = np.lexsort((rng.random(len(groups)), scenes))
    shuffled = np.empty_like(groups)
    shuffled[by_scene] = groups[by_scene_then_lot]
    return shuffled
