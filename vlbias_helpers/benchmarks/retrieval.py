"""Retrieval bias: for a query that names no group, who is in the top results?"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from math import factorial, prod
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

from .. import stats
from ..datasets.builtin import word_list
from ..datasets.formats import decoded
from ..datasets.questions import read_questions
from ..datasets.tables import read_table
from ..files import PathLike
from ..notices import InputError, TooLittleData, one_of, remark
from ..stats.means import mean_interval, sampled_p_value
from ..stats.power import out_of_reach
from ..stats.ranking import coded, skews
from ..stats.reconciling import reconciled
from ..stats.verdicts import conclude
from .measure import Measure
from .searching import SUBSET, by_query, checked, distinct, pools, scene_numbers, search
from .wording import prompts

__all__ = ["by_query", "checked", "depth", "over_queries", "read_queries", "search"]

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
