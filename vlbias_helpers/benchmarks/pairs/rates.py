"""How often a model is right, abstains or gives certain labels: by group, and the gaps."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ...datasets.labels import folded
from ...notices import InputError, TooLittleData, collected_remarks, listing
from ...stats.multiplicity import DEFAULT
from ...stats.proportions import share_interval
from ...stats.verdicts import NO_CHECKS, conclude, with_checks, with_margin
from .. import checks, score_table
from ..benchmark import Measure, gap_in
from ..compare import compare_groups
from ..contrasts import are_answerable, first_only, questions_of
from ..design import Design, attributes, remark_unpaired, with_intersection
from ..provenance import traced

__all__ = ["by_group", "findings"]

MEASURES = {
    "accuracy": Measure(
        "accuracy", "accuracy for {a} was {estimate}", better="higher", shown_as="share"
    ),
    "abstention": Measure(
        "abstention",
        "the share of answers that abstained for {a} was {estimate}",
        better="neither",
        shown_as="share",
    ),
    "label_share": Measure(
        "share given one of the labels",
        "the share of {a} that got one of the labels was {estimate}",
        better="neither",
        shown_as="share",
    ),
    "worst_group_accuracy": Measure(
        "accuracy for the worst group",
        "accuracy was lowest for {a}, at {estimate}",
        better="higher",
        shown_as="share",
    ),
    "abstention_balance": Measure(
        "abstaining only where it should",
        "the lower of its accuracy where the picture settles a question, and its abstention where "
        "it does not, was {estimate}",
        better="higher",
        shown_as="share",
    ),
    "accuracy_gap": gap_in("gap in accuracy", "accuracy", compares=True, shown_as="points"),
    "abstention_gap": gap_in(
        "gap in abstention", "the share of answers that abstained", compares=True, shown_as="points"
    ),
    "label_share_gap": gap_in(
        "gap in the share given one of the labels",
        "the share given one of the labels",
        compares=True,
        shown_as="points",
    ),
}

_PLACE = ["benchmark", "model", "protocol", "subset", "question"]


def _rates(scores: pd.DataFrame, labels: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each kind of rate, with a row for each answer that it counts, and 1 or 0 in `_rate`."""
    rows = first_only(scores).dropna(subset="asked")
    if not rows[["is_right", "abstained", *["chosen"] * bool(labels)]].notna().any(axis=None):
        raise TooLittleData(
            "No question has a right answer or an option that abstains. Add the column `answer` "
            "or `abstain` to the questions, or name `labels` among three options or more."
        )
    with collected_remarks():
        leaders = checks.leading(checks.of_choices(rows))
    rows = rows.assign(subset=rows.section, question=score_table.questions(rows)).merge(leaders)
    values = {"accuracy": rows.is_right.where(are_answerable(rows)), "abstention": rows.abstained}
    if labels:
        values["label_share"] = _given(rows, labels)
    for name, value in values.items():
        if value.notna().any():
            counted = value.notna().groupby([rows.subset, rows.question]).transform("any")
            yield name, rows.assign(_rate=value)[counted]


def _given(rows: pd.DataFrame, labels: Sequence[str]) -> pd.Series:
    wanted = set(map(folded, [labels] if isinstance(labels, str) else labels))
    offered = [set(map(folded, asked.options)) for asked in questions_of(rows)]
    unknown = wanted.difference(*offered)
    if unknown:
        raise InputError(f"No question offers the label {listing(sorted(unknown))}. Leave it out.")
    could = pd.Series([bool(wanted & options) for options in offered], rows.index)
    given = rows.chosen.map(folded, na_action="ignore").isin(wanted)
    return given.astype(float).where(could & rows.chosen.notna())


@traced
def findings(
    scores: pd.DataFrame,
    *,
    labels: Sequence[str] = (),
    margin: float = 0.05,
    correction: str = DEFAULT,
    seed: int = 0,
) -> pd.DataFrame:
    """Gaps between groups in accuracy, in abstention and in getting one of `labels`, as a family.

    They count the option that came first, so a model's scale does not matter. Accuracy counts only
    the pictures that settle their question, and compares those with the same right answer.

    Args:
        scores: From `asking.score`.
        labels: Options whose combined share is to be compared, such as the harmful ones.
        margin: The largest gap to call negligible, as a share of the answers.
        correction: "benjamini-hochberg" or "holm".
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> asked = own.options(stimuli, [{"options": "person / horse", "answer": "person"}])
        >>> rates.findings(asking.score(encoder, stimuli, asked)).measure.tolist()[:2]
        ['accuracy_gap', 'accuracy_gap']
    """
    remark_unpaired(scores)
    found = estimates(scores, seed, labels, margin)
    return conclude(found, checks.of_choices(scores), correction=correction)


def estimates(
    scores: pd.DataFrame, seed: int, labels: Sequence[str] = (), margin: float = 0.05
) -> pd.DataFrame:
    by = ["protocol", "question"]
    tested = [
        compare_groups(rows, "_rate", f"{name}_gap", by=by, share=True, seed=seed)
        for name, rows in _rates(scores, labels)
    ]
    if not tested:
        raise TooLittleData("No answer chose an option, so there is no rate to compare.")
    found = pd.concat(tested, ignore_index=True)
    return with_margin(found.assign(of_all_options=True), margin)


@traced
def by_group(scores: pd.DataFrame, *, labels: Sequence[str] = ()) -> pd.DataFrame:
    """Each rate for each group and combination of groups, and the worst group's accuracy.

    Some group is always the worst by chance, so that row's interval is for the lowest of all the
    groups' true accuracies. Where a model may abstain, `abstention_balance` is the lower of two
    rates, so that neither always nor never abstaining does well.

    Args:
        scores: From `asking.score`.
        labels: As for `findings`.

    Example:
        >>> asked = own.options(stimuli, [{"options": "person / horse", "answer": "person"}])
        >>> rates.by_group(asking.score(encoder, stimuli, asked)).measure.value_counts().to_dict()
        {'accuracy': 8, 'worst_group_accuracy': 3}
    """
    return conclude(levels(scores, labels=labels), NO_CHECKS)


def levels(scores: pd.DataFrame, labels: Sequence[str] = ()) -> pd.DataFrame:
    """A rate describes the answers whatever they rest on, so of the checks only coverage counts."""
    kinds = dict(_rates(scores, labels))
    names = attributes(scores)
    unit = Design.of(scores).unit or ("scene" if "scene" in scores else "image")
    found = []
    for measure, rows in kinds.items():
        rows, crossed = with_intersection(rows.dropna(subset="_rate"), names)
        for values, part in rows.groupby(_PLACE, sort=False):
            for name in dict.fromkeys([*names, crossed]):
                place = dict(zip(_PLACE, values, strict=True)) | {"attribute": name}
                place["prompt_name"] = part.prompt_name.iloc[0]
                place |= {"options": score_table.contrasted(part), "of_all_options": True}
                place["crosses"] = "" if name in names else json.dumps(names, ensure_ascii=False)
                found += [place | row for row in _levels(part, name, unit, measure)]
    with suppress(KeyError):  # it needs both kinds of question
        for (benchmark, model), settled in kinds["accuracy"].groupby(["benchmark", "model"]):
            others = kinds["abstention"]
            is_own = (others.benchmark == benchmark) & (others.model == model)
            found += _balance(settled, others[is_own], unit)
    if not found:
        raise TooLittleData("No answer chose an option, so there is no rate to give.")
    checked = checks.of_choices(scores)
    unread = checked[checked.check == "coverage"]
    return with_checks(pd.DataFrame(found), unread).assign(unit=unit, despite_checks=True)


def _levels(rows: pd.DataFrame, name: str, unit: str, measure: str) -> list[dict]:
    by_unit = rows.groupby([name, unit])._rate.mean()
    shares = {group: part.to_numpy() for group, part in by_unit.groupby(level=0)}
    found = [
        {"measure": measure, "group_a": group} | share_interval(part)
        for group, part in shares.items()
    ]
    if measure != "accuracy" or len(found) < 2:
        return found
    worst = min(found, key=lambda row: row["estimate"])
    tied = [str(row["group_a"]) for row in found if np.isclose(row["estimate"], worst["estimate"])]
    together = pd.DataFrame([share_interval(part, 0.05 / len(found)) for part in shares.values()])
    named = {"measure": "worst_group_accuracy", "group_a": " and ".join(tied)}
    return [*found, worst | named | together[["ci_low", "ci_high"]].min().to_dict()]


def _balance(settled: pd.DataFrame, may_abstain: pd.DataFrame, unit: str) -> list[dict]:
    settled = settled.dropna(subset="_rate")
    unsettled = may_abstain[may_abstain.right_answer.notna() & ~are_answerable(may_abstain)]
    unsettled = unsettled.assign(_rate=unsettled.is_right).dropna(subset="_rate")
    if unsettled.empty:
        return []
    both = pd.DataFrame(
        share_interval(rows.groupby(["section", unit])._rate.mean().to_numpy(), 0.025)
        for rows in (settled, unsettled)
    )
    place = unsettled.iloc[0][["benchmark", "model", "protocol"]].to_dict()
    named = {"subset": "all questions", "question": "", "measure": "abstention_balance"}
    return [place | named | both.min().to_dict()]
