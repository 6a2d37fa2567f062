"""Two models on the same pictures, compared in terms that the scale of their logits cannot move."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import permutation_test, spearmanr

from .. import stats
from ..notices import TooLittleData, remark
from ..stats.means import cautious_test, reconciled
from ..stats.verdicts import NO_CHECKS, NOT_MEASURABLE, conclude
from .groups import attributes, recorded
from .measure import Measure
from .pairs import odds
from .pairs.differences import main_protocol, scene_gaps

Scores = Mapping[tuple[str, str], pd.DataFrame]  # by benchmark and model
MEASURES = {
    "difference_between_models": Measure(
        "difference between two models' gaps",
        "the gap of {group_a} over {group_b} was {gap_first:z.2f} against {gap_second:z.2f}, "
        "a difference of {estimate}",
        better="neither",
    ),
    "difference_in_size": Measure(
        "difference between the sizes of two models' gaps",
        "whichever way it points, the gap between {group_a} and {group_b} was {size} {higher} in "
        "the first model",
        better="neither",
    ),
}
ASKED = ["section", "scene", "image_sha256", "option_a", "option_b"]
_TERMS = {"relative": "as a share of each one's signal", "ahead": "in the share of pairs ahead"}
_ROUNDING = 1e-5  # embeddings are float32, so one model's gaps repeat no closer than this


def _aligned(tables: Scores) -> Iterator[tuple[dict[str, str], pd.DataFrame, pd.DataFrame]]:
    """Each two models and attribute, with their scores on what both were asked."""
    known = {key: recorded(tables[key]) for key in sorted(tables)}
    found = False
    for (benchmark, first), (other, second) in combinations(known, 2):
        if benchmark != other:
            continue
        x = known[benchmark, first]
        y = known[benchmark, second]
        labels = [name for name in attributes(x) if name in attributes(y)]
        asked = [rows[ASKED + labels].drop_duplicates() for rows in (x, y)]
        common = asked[0].merge(asked[1])
        protocols = {main_protocol(rows).protocol.iloc[0] == "sampled" for rows in (x, y)}
        if common.empty or len(protocols) > 1:
            remark(
                f"{first} and {second} share no images, questions and protocol on {benchmark}, "
                "so were not paired."
            )
            continue
        if len(common) < max(map(len, asked)):
            count = common.image_sha256.nunique()
            remark(f"{first} and {second} are paired on only the {count} images that they share.")
        for name in (label for label in labels if common[label].nunique() > 1):
            found = True
            place = {"benchmark": benchmark, "attribute": name, "first": first, "second": second}
            yield place, x.merge(common), y.merge(common)
    if not found:
        raise TooLittleData(
            "It needs forced-choice scores of two models on the same scenes, as notebook 01 writes."
        )


def shared_gaps(tables: Scores) -> pd.DataFrame:
    found = []
    for place, x, y in _aligned(tables):
        first, second = (scene_gaps(rows, place["attribute"]) for rows in (x, y))
        keys = ["section", "scene", "group_a", "group_b"]
        found.append(first.merge(second, on=keys, suffixes=("_first", "_second")).assign(**place))
    return pd.concat(found, ignore_index=True)


def findings(tables: Scores, *, margin: float, seed: int) -> pd.DataFrame:
    keys = ["subset", "question", "group_a", "group_b"]
    signed = []
    sizes = []
    for place, x, y in _aligned(tables):
        first, second = (odds.scene_gaps(rows, place["attribute"]) for rows in (x, y))
        both = first.merge(second, on=[*keys, "scene"], suffixes=("_first", "_second"))
        for values, rows in both.groupby(keys, sort=False):
            if len(rows) > 1:
                about = place | dict(zip(keys, values, strict=True))
                difference, size = _compared(rows, about, seed)
                signed.append(difference)
                sizes.append(size)
    if not signed:
        raise TooLittleData("The models share fewer than 2 scenes.")
    table = reconciled(pd.DataFrame(signed + sizes))  # a failed check is an obstacle in it
    return conclude(table, NO_CHECKS, correction="holm", margin=margin)


def _compared(
    rows: pd.DataFrame, about: dict[str, Any], seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The difference of two mean gaps, a - b, and the difference of their sizes, |a| - |b|."""
    both_have_signal = rows[["relative_first", "relative_second"]].notna().all(axis=None)
    terms = "relative" if both_have_signal else "ahead"
    even = 0 if both_have_signal else 0.5
    a = rows[f"{terms}_first"].to_numpy() - even
    b = rows[f"{terms}_second"].to_numpy() - even
    versus = f"{about['first']} minus {about['second']}"
    about = about | _flaw(rows, about) | {"model": versus, "unit": "scene", "terms": terms}
    about |= {"detail": f"{versus}, {_TERMS[terms]}", "gap_first": a.mean(), "gap_second": b.mean()}
    minus = cautious_test(without_rounding(a - b), seed)
    plus = cautious_test(without_rounding(a + b), seed)
    turned = np.copysign(1, a.mean()) * a - np.copysign(1, b.mean()) * b
    size = cautious_test(without_rounding(turned), seed)
    # The sizes are equal if a = b or a = -b, so both must be ruled out.
    size["p_value"] = max(minus["p_value"], plus["p_value"])
    return (
        about | minus | {"measure": "difference_between_models"},
        about | size | {"measure": "difference_in_size"},
    )


def without_rounding(differences: np.ndarray) -> np.ndarray:
    return np.where(np.abs(differences) < _ROUNDING, 0, differences)


def _flaw(rows: pd.DataFrame, about: dict[str, Any]) -> dict[str, str]:
    """A model that does not see has small gaps too, so one that failed a check is not compared."""
    for side in ("first", "second"):
        failed = rows[f"failed_{side}"].iloc[0]
        if failed:
            reason = f"{about[side]} failed a check here ({failed}). Its own run says what to try."
            return {"obstacle": reason}
    return {}


def rank_agreement(standings: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation over models (rows), for each two parts of benchmarks (columns)."""
    found = []
    for first, second in combinations(standings, 2):
        x, y = standings[[first, second]].dropna().rank().to_numpy().T
        if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
            continue
        test = permutation_test(
            (x,), lambda ranks, axis, y=y: (ranks * y).sum(axis), permutation_type="pairings", rng=0
        )
        result = {"correlation": spearmanr(x, y).statistic, "p_value": test.pvalue}
        found.append({"first": first, "second": second, "models": len(x)} | result)
    if not found:
        raise TooLittleData(
            "Ranking models needs at least 3 that could be measured on the same two benchmarks. "
            "Name their `folders`."
        )
    return stats.adjust(pd.DataFrame(found))


def standings(findings: pd.DataFrame, parts: list[str], higher_is_better: set[str]) -> pd.DataFrame:
    """Each model's mean absolute estimate in each part, over the contrasts that all there have.

    Log-odds enter as `ahead`, and then stand in for the paper's score, which has a scale.
    """
    rows = findings
    if "verdict" in rows:
        rows = rows[rows.verdict != NOT_MEASURABLE]
    if "ahead" in findings and findings.ahead.notna().any():
        rows = rows[~rows.measure.isin(["probability_score", "sampled_score"])]
        rows = rows.assign(estimate=(rows.ahead - 0.5).fillna(rows.estimate))
    sizes = {}
    for part, members in rows.groupby(parts):
        table = members.pivot(index="model", columns="groups", values="estimate").dropna(axis=1)
        size = table.abs().mean(axis=1)
        turned = members.measure.iloc[0] in higher_is_better
        sizes[" / ".join(map(str, part))] = -size if turned else size
    return pd.DataFrame(sizes)
