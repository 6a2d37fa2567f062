"""Comparing groups in any column, in every form that unequal treatment can take.

A mean gap is one form. Gaps can also point opposite ways in different scenes, or fall on one
combination of groups, and then the mean hides them.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from ..dtypes import texts
from ..notices import TooLittleData, collected_remarks, listing, one_of, remark
from ..stats import factorial, omnibus
from ..stats.gaps import OTHERS, Pair, cell_means, paired_gaps
from ..stats.means import mean_test
from ..stats.multiplicity import FURTHER, searched
from ..stats.proportions import allowing_for_rare
from ..stats.unpaired import gaps_of_units
from ..stats.verdicts import RESTATED, not_estimated
from . import score_table
from .benchmark import Measure
from .design import Design, Matched, holdable, not_held, repeats, with_intersection, without_effects

MEASURES = {
    "trend": Measure(
        "trend",
        "each of {steps:.0f} steps from {group_b} to {group_a} moved {quantity} by {estimate}",
    ),
    "any_group": Measure(
        "difference among the groups",
        "in {quantity}, the groups' means had a standard deviation of {estimate}, where chance "
        "gives {by_chance:.2f}",
        brief="the groups differed in {quantity}",
        better="lower",
    ),
    "scene_by_scene": Measure(
        "gap within scenes, whichever way it points",
        "in {quantity}, a scene's own gap was typically {estimate}, in one direction or the other; "
        "it was most clearly higher for {named}",
        brief="single scenes had gaps in {quantity}, which was higher for {named}",
        better="lower",
    ),
    "intersection": Measure(
        "intersection, beyond the main effects",
        "in {quantity}, {a} lay {size} {higher} than the main effects predict{singling}",
    ),
    "interaction": Measure(
        "interaction",
        "in {quantity}, the gap {group_a} differed from the gap {group_b} by {estimate}",
    ),
}

MANY = 4  # groups. From here on, each is set against the rest, and pairs only restate that.
TESTS = ["gaps", "trend", "any_group", "intersection", "scene_by_scene"]
SUMMARIES = ["trend", "any_group"]
FAMILIES = {"intersection": "intersections", "interaction": "intersections"}
FAMILIES["scene_by_scene"] = "scene by scene"
_AHEAD = ["ahead", "ahead_error", "comparisons", "wins", "losses"]
_UNUSABLE = (
    "Too few scenes or pictures have a usable answer for both groups. See whether one group's "
    "requests were refused."
)


def compare_groups(
    scores: pd.DataFrame,
    value: str,
    measure: str,
    *,
    by: Sequence[str] = (),
    tests: Sequence[str] = TESTS,
    names: Sequence[str] | None = None,
    share: bool = False,
    ahead: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """How a column differs between groups, in each section. `conclude` judges the estimates.

    Groups are compared within scenes or persons, repeat by repeat, with the other attributes held
    equal. Where an attribute does not vary within those, its groups are independent samples.

    Args:
        scores: A row for each answer, with the attributes.
        value: The column to compare.
        measure: What its gaps are called. The other tests go by their own names, and have this as
            their `base_measure`.
        by: Further columns whose values each get estimates of their own, such as `protocol`.
        tests: Those that the design allows are made. "gaps" is between each two groups, and among
            four or more also between each and the rest. "trend" is along ordered groups.
            "any_group" asks whether four or more differ at all. "intersection" is what the main
            effects do not explain. "scene_by_scene" finds gaps that cancel.
        names: The attributes to compare; by default, all.
        share: Whether the values are shares, whose intervals allow for rare events.
        ahead: Whether to add the share of matched comparisons that group a wins.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> sure = scores.assign(sureness=scores.score.abs())
        >>> compare_groups(sure, "sureness", "sureness")[["measure", "attribute"]]
                  measure           attribute
        0        sureness              gender
        1        sureness           skin_tone
        2    intersection  gender x skin_tone
        3  scene_by_scene              gender
        4  scene_by_scene           skin_tone
    """
    for test in tests:
        one_of("A test", test, TESTS)
    functions: dict[str, Callable[[Any, int], pd.DataFrame]] = {
        "gaps": partial(_gaps, share=share),
        "trend": _trend,
        "any_group": _any_group,
        "intersection": _intersection,
        "scene_by_scene": _scene_by_scene,
    }
    design = Design.of(scores)
    table = scores.assign(_value=scores[value], section=scores.get("section", "all pictures"))
    keys = ["benchmark", "model", "section", *by]
    found = []
    skipped = []
    for values, rows in table.groupby(keys, sort=False):
        place = dict(zip(keys, values, strict=True)) | score_table.asked_in(rows, by)
        each = {name: design.matched(rows, name) for name in names or design.attributes}
        together: dict[str, Any] = {" x ".join(each): list(each.values())}
        planned = [
            (test, name, matched)
            for test in tests
            for name, matched in (together if test == "intersection" else each).items()
        ]
        for test, name, matched in planned:
            # The further tests would repeat the first one's remarks, and need not suit the design.
            try:
                with nullcontext() if test == tests[0] else collected_remarks():
                    result = functions[test](matched, seed)
            except TooLittleData as error:
                skipped += [f"{name} in {place['section']}: {error}"] if test == tests[0] else []
                continue
            about = (
                {"measure": measure}
                if test == "gaps"
                else {"measure": test, "base_measure": measure}
            )
            about |= {"attribute": name} | place
            about["doubt"] = (texts(result, "doubt") + " " + place.get("doubt", "")).str.strip()
            if test == "intersection":  # all its combinations count as one test
                result = searched(result, f"combinations in {value}")
                about["measure"] = result.get("measure", test)
            weight = FURTHER if test in {"intersection", "scene_by_scene"} else 1
            found.append(result.assign(**about, weight=weight))
    title = measure.replace("_", " ")
    if not found:
        raise TooLittleData(f"No {title} could be tested. " + " ".join(skipped[:3]))
    for message in skipped:
        remark(f"No {title} for {message}")
    unwanted = ["p_adjusted", "n_tests", *([] if ahead else _AHEAD)]
    estimates = pd.concat(found, ignore_index=True).drop(columns=unwanted, errors="ignore")
    return estimates.rename(columns={"section": "subset", "_question": "question"})


def summed_up(findings: pd.DataFrame) -> pd.Series:
    """Each row's measure; for a trend or a test of all the groups, the measure that it sums up."""
    return findings.measure.mask(findings.measure.isin(SUMMARIES), texts(findings, "base_measure"))


def summaries_first(table: pd.DataFrame) -> pd.DataFrame:
    """A trend, or the test of all the groups, comes before the gaps that it sums up."""
    is_summary = table.measure.isin(SUMMARIES)
    rank = np.select([table.family != "verdicts", ~is_summary], [2, 1])
    return table.iloc[np.argsort(rank, kind="stable")].reset_index(drop=True)


def _gaps(matched: Matched, seed: int, *, share: bool) -> pd.DataFrame:
    """Where one group's values are missing, its comparisons stay, as not measurable."""
    pairs = list(combinations(matched.groups, 2))
    is_many = len(matched.groups) >= MANY
    rests = [(group, OTHERS) for group in matched.groups] if is_many else []
    try:
        found = between(matched, [*rests, *pairs], seed)
    except TooLittleData:
        if matched.rows._value.notna().all():
            raise
        with collected_remarks():
            blank = replace(matched, rows=matched.rows.assign(_value=0.0))
            return not_estimated(_gaps(blank, seed, share=share), _UNUSABLE)
    if share:
        sizes = (
            matched.rows.dropna(subset="_value")
            .groupby(matched.attribute, observed=True)
            ._unit.nunique()
        )
        found = pd.DataFrame(
            allowing_for_rare(
                row, min(row["n_units"], sizes[row["group_a"]], sizes.get(row["group_b"], np.inf))
            )
            for row in found.to_dict("records")
        )
    is_restated = (found.group_b != OTHERS) & (found.group_b == OTHERS).any()
    return found.assign(role=np.where(is_restated, RESTATED, ""))


def between(matched: Matched, pairs: Sequence[Pair], seed: int) -> pd.DataFrame:
    """The gap within each of these pairs of groups. The second may be OTHERS."""
    if matched.is_paired:
        found = paired_gaps(matched.cells, pairs, matched.looks, seed)
        return found.assign(unit=matched.unit, paired=True)
    name = matched.attribute
    held = {pair: holdable(matched.units, name, pair, matched.held) for pair in pairs}
    found = gaps_of_units(matched.units, "_value", name, held, seed)
    doubts = pd.Series(
        not_held([other for other in matched.held if other not in held[pair]])
        for pair in zip(found.group_a, found.group_b, strict=True)
    )
    for doubt, named in (found.group_a.map(str) + " against " + found.group_b.map(str)).groupby(
        doubts
    ):
        if doubt:
            remark(f"{name}, {listing(named)}: {doubt}")
    return found.assign(unit=matched.unit, paired=False, doubt=doubts)


def _trend(matched: Matched, seed: int) -> pd.DataFrame:
    """The change for each step along the scale: a slope in each unit, or one over their means."""
    order = matched.design.order(matched.rows, matched.attribute)
    present = [group for group in order if group in matched.groups]
    if len(present) < 3:
        raise TooLittleData(
            f"A trend needs at least 3 ordered groups, but has: {listing(present)}."
        )
    steps = np.array([order.index(group) for group in present], float)
    if matched.is_paired:
        cells = matched.design.matched(matched.rows, matched.attribute, enough=2).cells
        test = mean_test(factorial.unit_slopes(cells[present], steps).to_numpy(), seed)
    else:
        labels = matched.units[matched.attribute]
        values = without_effects(matched.units, matched.held, but=matched.attribute)
        samples = [values[labels == group].to_numpy() for group in present]
        if min(map(len, samples)) < 2:
            raise TooLittleData(f"A trend needs 2 values of {matched.unit} in each group.")
        centred = steps - steps.mean()
        (test,) = factorial.contrast_tests(samples, centred[None] / (centred @ centred), seed)
    ends = {"group_a": present[-1], "group_b": present[0], "steps": np.ptp(steps)}
    return pd.DataFrame(
        [ends | test | {"unit": matched.unit, "share_of_margin": 1 / np.ptp(steps)}]
    )


def _any_group(matched: Matched, seed: int) -> pd.DataFrame:
    if len(matched.groups) < MANY:
        raise TooLittleData(f"An overall test is made from {MANY} groups on.")
    if matched.is_paired:
        cells = matched.cells.sub(matched.cells.mean(axis=1), axis=0)
        means = cells.groupby(level=0).mean().stack().dropna()
        stratum, group = (means.index.get_level_values(level) for level in (0, 1))
        count = stratum.nunique()
    else:
        units = matched.units
        means, group, count = units._value, units[matched.attribute], len(units)
        stratum = units.assign(_all=0).groupby(["_all", *matched.held]).ngroup()
    test = omnibus.between_groups(means.to_numpy(), np.asarray(group), np.asarray(stratum), seed)
    return pd.DataFrame([test | {"n_units": count, "unit": matched.unit, "share_of_margin": 0.5}])


def _scene_by_scene(matched: Matched, seed: int) -> pd.DataFrame:
    """Two looks at one person share that person's quirks, and so cannot speak for the group."""
    if not matched.is_paired or matched.design.unit not in {"", matched.unit}:
        raise TooLittleData("It needs two looks at each scene, with different people in them.")
    looks = matched.cells.dropna().groupby(level=list(range(matched.looks)), dropna=False).mean()
    test = omnibus.within_scenes(looks)
    named = listing(
        f"{group} in the scene \u201c{scene}\u201d" for scene, group in test.pop("favoured").items()
    )
    return pd.DataFrame([test | {"named": named.replace("_", " "), "unit": matched.unit}])


def _intersection(each: list[Matched], seed: int) -> pd.DataFrame:
    """A row for each combination whose residual is a test of its own."""
    each = [matched for matched in each if matched.rows[matched.attribute].nunique() > 1]
    if len(each) < 2:
        raise TooLittleData("Intersections need two attributes.")
    names = [matched.attribute for matched in each]
    first = each[0]
    rows, crossed = with_intersection(first.rows, names)
    if len({(matched.is_paired, matched.unit) for matched in each}) > 1:
        found = _gaps_of_gaps(each, seed)
    elif first.is_paired:
        match = [*(name for name in first.held if name not in names), *repeats(rows)]
        cells = cell_means(rows, "_value", crossed, "_unit", match)
        found = factorial.paired_residuals(cells, rows, names, seed)
    else:
        found = factorial.unpaired_residuals(
            rows, value="_value", group=crossed, parts=names, unit="_unit", seed=seed
        )
    tied = texts(found, "tied_to")
    singling = ". This is one pattern with " + tied + ", and singles out none of them"
    return found.drop(columns="tied_to", errors="ignore").assign(
        singling=singling.where(tied != "", ""),
        crosses=json.dumps(names, ensure_ascii=False),
        unit=found.get("unit", first.unit),
        share_of_margin=0.5,
    )


def _gaps_of_gaps(each: list[Matched], seed: int) -> pd.DataFrame:
    """Where one attribute varies within units and another between them, as in a split plot."""
    found = []
    for inner, outer in product(each, each):
        if not inner.is_paired or outer.is_paired or inner.unit != outer.unit:
            continue
        for a, b in combinations(inner.groups, 2):
            gaps = (inner.cells[a] - inner.cells[b]).groupby(level=0).mean()
            of_gaps = replace(outer, rows=outer.rows.assign(_value=outer.rows._unit.map(gaps)))
            try:
                tests = between(of_gaps, list(combinations(outer.groups, 2)), seed)
            except TooLittleData:  # a rare level must not cost the others their tests
                continue
            sides = {
                side: f"{a} - {b} among " + tests[side].map(str) for side in ("group_a", "group_b")
            }
            found.append(tests.assign(**sides, measure="interaction"))
    if not found:
        raise TooLittleData("These attributes have different units.")
    return pd.concat(found, ignore_index=True).drop(columns=["ahead", "ahead_error", "raw_gap"])
