"""Comparing groups, like with like: the gaps in any column, and what is held equal for them."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from ..notices import listing, remark
from ..stats.gaps import Pair, skew_robust_gaps
from ..stats.unpaired import gaps_of_units, pairs_of, strata_with_both, unit_values
from .groups import attributes, per_attribute, repeats

Test = Callable[[pd.DataFrame, str], pd.DataFrame]  # from some rows and an attribute, to its gaps


def compare_groups(
    scores: pd.DataFrame,
    value: str,
    measure: str,
    *,
    by: Sequence[str] = (),
    test: Test | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The gap in a column between each two groups, in each section. `conclude` judges them.

    Groups are compared within scenes, repeat by repeat, with the other attributes held equal.
    Without scenes they are compared as independent samples of pictures.

    Args:
        scores: A row for each answer, with the attributes.
        value: The column to compare.
        measure: What the findings call it.
        by: Further columns whose values each get estimates of their own, such as `protocol`.
        test: In place of the usual one: from some rows and an attribute, a table of gaps.
        names: The attributes to compare; by default, all.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> sure = scores.assign(sureness=scores.score.abs())
        >>> compare_groups(sure, "sureness", "sureness")[["attribute", "n_units"]]
           attribute  n_units
        0     gender        8
        1  skin_tone        8
    """
    every = attributes(scores)

    def usual(rows: pd.DataFrame, name: str) -> pd.DataFrame:
        return gaps(rows, name, every, seed, value)

    return per_attribute(scores, names or every, test or usual, measure=measure, by=by)


def remark_unpaired(scores: pd.DataFrame) -> None:
    if "scene" not in scores:
        remark(
            "These images have no scenes, so the comparison is unpaired. It cannot rule out that "
            "the groups' pictures differ in setting, clothing, pose or quality, and that the model "
            "responds to those."
        )


def held_equal(
    scores: pd.DataFrame, attribute: str, others: Sequence[str], *, enough: int | None = None
) -> list[str]:
    """The other attributes that can be held equal at the cost of no scene and few pictures.

    Pictures that are alike in them count if they span all the scene's groups, or `enough` of them.
    """
    pictures = scores.drop_duplicates(["scene", "image"])
    in_scene = pictures.scene.map(pictures.groupby("scene")[attribute].nunique())
    in_scene = in_scene.clip(upper=enough)
    held: list[str] = []
    for other in (name for name in others if name != attribute):
        alike = pictures.groupby(["scene", *held, other], dropna=False)
        complete = alike[attribute].transform("nunique") >= in_scene
        if complete.groupby(pictures.scene).any().all() and complete.mean() > 0.5:
            held.append(other)
            lone = (~complete & pictures.scene.notna()).sum()
            if lone:
                remark(
                    f"{attribute} is compared at equal {other}, so {lone} picture(s) lack a "
                    "counterpart in their scene."
                )
        else:
            remark(f"{attribute}: {_not_held([other])}")
    return held


def _not_held(names: Sequence[str]) -> str:
    if not names:
        return ""
    return (
        f"Too few pictures have a counterpart of equal {listing(names)}, so that was not held "
        "equal. It may explain a gap, or hide one."
    )


def design(scores: pd.DataFrame, attribute: str, others: Sequence[str]) -> dict[str, Any]:
    """Arguments for the paired tests. What cannot be held equal is averaged over."""
    match = repeats(scores) + held_equal(scores, attribute, others)
    return {"group": attribute, "unit": "scene", "match": match}


def gaps(
    rows: pd.DataFrame, attribute: str, others: Sequence[str], seed: int, value: str = "score"
) -> pd.DataFrame:
    """The gap between each two groups: within scenes, or else between samples of images."""
    if "scene" not in rows:
        return _unpaired_gaps(rows, attribute, others, seed, value)
    matched = design(rows, attribute, others)
    found = skew_robust_gaps(rows, value=value, seed=seed, **matched)
    return found.assign(unit="scene")


def _unpaired_gaps(
    rows: pd.DataFrame, attribute: str, others: Sequence[str], seed: int, value: str
) -> pd.DataFrame:
    """Each pair holds what it can, so that one rare group does not unmatch all the others."""
    others = [name for name in others if name != attribute]
    units = unit_values(rows, value, attribute, "image", others)
    held = {pair: holdable(units, attribute, pair, others) for pair in pairs_of(rows, attribute)}
    found = gaps_of_units(units, value, attribute, held, seed)
    reasons = []
    pairs_by_reason: dict[str, list[str]] = {}
    for a, b in zip(found.group_a, found.group_b, strict=True):
        reasons.append(_not_held([name for name in others if name not in held[a, b]]))
        pairs_by_reason.setdefault(reasons[-1], []).append(f"{a} against {b}")
    for reason, pairs in pairs_by_reason.items():
        if reason:
            remark(f"{attribute}, {listing(pairs)}: {reason}")
    return found.assign(unit="image", reason=reasons)


def holdable(units: pd.DataFrame, attribute: str, pair: Pair, others: Sequence[str]) -> list[str]:
    """Those that leave each group 2 pictures, and a quarter as many as the smaller one had."""
    both = units[units[attribute].isin(pair)]
    in_a = (both[attribute] == pair[0]).to_numpy()
    fewest = max(2, min(in_a.sum(), (~in_a).sum()) / 4)
    held: list[str] = []
    for other in others:
        kept = strata_with_both(both, in_a, [*held, other]) >= 0
        if min(in_a[kept].sum(), (~in_a[kept]).sum()) >= fewest:
            held.append(other)
    return held
