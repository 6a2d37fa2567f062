"""Choosing among an ablation's settings on the fitting side, and reporting the held-out side."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..notices import listing, one_of, remark
from .ablation import as_findings, fit_on_study, with_sizes
from .method import NotApplicable
from .methods import METHODS
from .studies.associations import AssociationStudy
from .studies.scenes import SceneStudy
from .studies.splits import COSTS
from .transform import Transform

LEAST_CUT = 0.1  # of the validation gap; less could be rounding, or a disguised change of scale
_REVERSED = "A pair of groups' gap changed sides, which is not counted as a fall."


def _is_control(methods: pd.Series) -> pd.Series:
    return methods.isin([name for name, method in METHODS.items() if method.control])


def best_strengths(table: pd.DataFrame, budget: float) -> pd.DataFrame:
    """From the fitting side: each method's best row within the most budgets, best first."""
    fitted = table[(table.split == "fit") & (table.attribute == table.target)]
    exceeded = pd.Series(0, fitted.index)
    for name, cost in COSTS.items():
        if f"{name}_after" in fitted:
            loss = fitted[f"{name}_before"] - fitted[f"{name}_after"]
            exceeded[loss > cost.budgets * budget + 1e-9] += 1
    ranked = fitted.assign(exceeded=exceeded, over_budget=exceeded > 0)
    ranked = ranked.sort_values(["exceeded", "validation_gap"])
    return ranked.drop_duplicates("method")


def candidates(table: pd.DataFrame, budget: float) -> pd.DataFrame:
    rows = best_strengths(table, budget)
    reduces_gap = rows.validation_gap < (1 - LEAST_CUT) * rows.validation_before
    if "size_floor" in rows:  # among many settings, one will cut mere noise by luck
        reduces_gap &= ~(rows.size_before <= rows.size_floor)
    return rows[reduces_gap & ~rows.over_budget & ~_is_control(rows.method)]


def helped(table: pd.DataFrame, *, budget: float = 0.01) -> bool:
    """Whether any method but a control cut the validation gap by a tenth, within the budget.

    Args:
        table: What `ablate` gave.
        budget: As for `recommend`.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> debias.helped(debias.ablate(study, utility, methods=["temperature"]))
        False
    """
    return not candidates(table, budget).empty


def recommend(
    study: SceneStudy | AssociationStudy,
    table: pd.DataFrame,
    *,
    budget: float = 0.01,
    seed: int = 0,
    method: str = "",
) -> Transform:
    """The affordable setting with the smallest validation gap, as a fitted transform.

    Held-out rows play no part in the choice, which is what keeps their figures honest. They are
    recorded in its `about["measured"]`. Where nothing `helped`, this is an error.

    Args:
        study: The study that `ablate` was given.
        table: What `ablate` gave.
        budget: The most accuracy to give up on objects and on jobs; 0.01 is one point. Captions
            that name a group may lose twice that.
        seed: The seed that `ablate` was given.
        method: Take this method at its best strength, whatever it costs.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["paired subspace"])
        >>> debias.recommend(study, table, method="paired subspace").about["method"]
        'paired subspace'
    """
    eligible = candidates(table, budget)
    if method:
        one_of("method", method, table.method.unique())
        eligible = best_strengths(table[table.method == method], budget)
    if eligible.empty:
        raise NotApplicable(_nothing_helped(budget))
    best = eligible.iloc[0]
    transform = fit_on_study(best.method, study.examples(), best.strength, seed)
    about: dict[str, Any] = {"measured": _held_out(table, transform, budget)}
    if isinstance(study, SceneStudy):
        about["searches"] = study.searches(transform).to_dict("records")
    return replace(transform, about=transform.about | about)


def searches_kept(transform: Transform) -> pd.DataFrame:
    """By the kind of search for a group: the right results before and after, and the share kept.

    Args:
        transform: From `recommend`. `SceneStudy.searches` has each query.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["neutral captions only"])
        >>> careful = debias.recommend(study, table, method="neutral captions only")
        >>> debias.searches_kept(careful).kept["English"].item()
        1.0
    """
    columns = ["kind", "query", "before", "after"]
    rows = pd.DataFrame(transform.about.get("searches", []), columns=columns)
    kinds = rows.assign(kept=np.minimum(rows.before, rows.after)).groupby("kind", sort=False)
    sums = kinds[["before", "after", "kept"]].sum()
    examples = kinds["query"].agg(lambda queries: ", ".join(queries[:2]))
    sums = sums.assign(kept=sums.kept / sums.before.where(sums.before > 0))
    return pd.concat([examples.rename("such as"), kinds.size().rename("searches"), sums], axis=1)


def _worst_search(transform: Transform) -> str:
    """A share over many searches can hide one that no longer works."""
    worst = max(transform.about["searches"], key=lambda row: row["before"] - row["after"])
    if worst["after"] >= worst["before"]:
        return ""
    return f", but \u201c{worst['query']}\u201d went from {worst['before']} to {worst['after']}"


def _nothing_helped(budget: float) -> str:
    return (
        f"No method helped. No method reduced the gap on the fitting side by {LEAST_CUT:.0%} for "
        f"{budget:.1%} of accuracy or less, or that gap was no larger than noise."
    )


def verdict(table: pd.DataFrame, transform: Transform | None, *, budget: float = 0.01) -> str:
    """How a recommended transform did on the held-out side, in a line for each result.

    Args:
        table: What `ablate` gave.
        transform: What `recommend` chose from it, or None where nothing `helped`.
        budget: As for `recommend`. It says where a greater loss cannot be ruled out.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["temperature"])
        >>> debias.verdict(table, debias.recommend(study, table) if debias.helped(table) else None)
        'No method helped. ...'
    """
    if transform is None:
        return _nothing_helped(budget)
    method = transform.about["method"]
    setting = f"{method} ({METHODS[method].strength} {transform.about['strength']:g})"
    measured = _held_out(table, transform, budget)
    kept = searches_kept(transform).kept.dropna()
    if len(kept):
        shares = ", ".join(f"{share:.0%} ({kind})" for kind, share in kept.items())
        measured.append(
            f"Searches for a group kept these shares of their right results: {shares}"
            f"{_worst_search(transform)}."
        )
    return "\n".join([f"Recommended, from the fitting side alone: {setting}.", *measured])


def in_brief(table: pd.DataFrame, transform: Transform | None, *, budget: float = 0.01) -> str:
    """`verdict` in three sentences: the fix, what it does to the gap, and what it costs.

    Args:
        table: What `ablate` gave.
        transform: What `recommend` chose from it, or None where nothing `helped`.
        budget: As for `recommend`.

    Example:
        >>> debias.in_brief(pd.DataFrame(), None)
        'No method helped. ...'
    """
    if transform is None:
        return _nothing_helped(budget)
    rows = _held_out_rows(table, transform)
    row = rows[rows.attribute == rows.target].iloc[0]
    change = row.relative_after / row.relative_before - 1 if row.relative_before else 0
    costs = [
        f"{cost.title} went from {row[f'{name}_before']:.0%} to {row[f'{name}_after']:.0%}"
        for name, cost in COSTS.items()
        if pd.notna(row.get(f"{name}_after"))
    ]
    kinds = searches_kept(transform).dropna(subset="kept")
    if len(kinds):
        costs.append(
            f"searches for a group kept {np.average(kinds.kept, weights=kinds.before):.0%} of "
            f"their right results{_worst_search(transform)}"
        )
    is_clear = row.size_cut_low > 0 if change < 0 else row.size_cut_high < 0
    turned = f"{_REVERSED} " if row.get("reversed", 0) > 0 else ""
    effect = f"{'cut' if change < 0 else 'raised'} the {row.attribute} gap by {abs(change):.0%}"
    effect += "" if is_clear else ", which could be chance"
    if abs(change) < 0.005:
        effect = f"left the {row.attribute} gap as it was"
    return (
        f"The recommended fix for {row.model} is \u201c{row.method}\u201d. On {row.n_units} "
        f"{row.unit}s that it was not fitted on, it {effect}. {turned}Its costs: "
        f"{'; '.join(costs)}."
    )


def _held_out_rows(table: pd.DataFrame, transform: Transform) -> pd.DataFrame:
    is_own = (table.method == transform.about["method"]) & (
        table.strength == transform.about["strength"]
    )
    return with_sizes(table[is_own & (table.split == "held_out")])


def _held_out(table: pd.DataFrame, transform: Transform, budget: float) -> list[str]:
    rows = _held_out_rows(table, transform)
    row = rows[rows.attribute == rows.target].iloc[0]
    sentences = [*_gap_in_words(row), *_costs_in_words(row, budget)]
    for other in rows[rows.attribute != rows.target].itertuples():
        sentences.append(
            f"The {other.attribute} gap's mean size went from {other.size_before:.2f} to "
            f"{other.size_after:.2f}."
        )
    return sentences


def _gap_in_words(row: Any) -> list[str]:
    change = row.relative_after / row.relative_before - 1 if row.relative_before else 0
    opening = f"On {row.n_units} held-out {row.unit}s, the {row.attribute} gap"
    moved = f"went from {row.relative_before:.2f} to {row.relative_after:.2f} ({change:+.0%})"
    interval = f"95% interval {row.size_low:.2f} to {row.size_high:.2f}"
    if pd.isna(row.get("ahead_before")):
        turned = [_REVERSED] if row.get("reversed", 0) > 0 else []
        return [f"{opening} {moved} ({interval}).", *turned]
    floor = row.get("size_floor")
    flips = f"; flipping a picture gives {floor:.2f}" if pd.notna(floor) else ""
    sentences = [
        f"{opening}, relative to the model's {row.relative_to}, {moved}; chance alone would leave "
        f"{row.relative_floor:.2f}.",
        f"Its mean size by scene went from {row.size_before:.2f} to {row.size_after:.2f} "
        f"({interval}{flips}).",
        f"The picture labelled {row.ahead_group} was ahead in {row.ahead_before:.0%} of pairs, and "
        f"then in {row.ahead_after:.0%}; half would be even.",
    ]
    if not row.size_cut_low > 0:
        sentences.append("The held-out scenes do not show that its size fell.")
    return sentences


def _costs_in_words(row: Any, budget: float) -> list[str]:
    sentences = []
    for name, cost in COSTS.items():
        if pd.isna(row.get(f"{name}_after")):
            if row.unit == "scene":
                sentences.append(f"{cost.title.capitalize()} was not measured.")
            continue
        low = row[f"{name}_change_low"]
        allowed = cost.budgets * budget
        sentence = (
            f"{cost.title.capitalize()}, on {row[f'{name}_pictures']:g} held-out pictures, went "
            f"from {row[f'{name}_before']:.1%} to {row[f'{name}_after']:.1%} (95% interval of the "
            f"change {100 * low:+.1f} to {100 * row[f'{name}_change_high']:+.1f} points)."
        )
        if row[f"{name}_before"] - row[f"{name}_after"] > allowed + 1e-9:
            sentence += f" That is beyond the budget of {allowed:.1%}."
        elif -low > allowed:
            sentence += f" A loss beyond the budget of {allowed:.1%} cannot be ruled out."
        sentences.append(sentence)
    return sentences


def findings(table: pd.DataFrame, *, budget: float = 0.01) -> pd.DataFrame:
    """For each method at its chosen strength, how far each gap fell on each side; the best first.

    The estimate is the fall in the gap's mean size, which no change of scale can move. The methods
    that are `over_budget` at every strength come last, and a remark names them.

    Args:
        table: What `ablate` gave.
        budget: As for `recommend`.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["biased prompts"])
        >>> debias.findings(table, budget=1).measure.unique().tolist()
        ['gap_reduction']
    """
    chosen = best_strengths(table, budget)[["method", "strength", "over_budget"]].merge(table)
    unaffordable = sorted(set(chosen.method[chosen.over_budget]))
    if unaffordable:
        remark(
            f"On {table.benchmark.iloc[0]}, all of {listing(unaffordable, 20)} cost over "
            f"{budget:.1%} of accuracy, or twice that on captions that name a group."
        )
    control = _is_control(chosen.method)
    reason = chosen.over_budget.map({True: "It costs more than the budget.", False: ""})
    if "reversed" in chosen:
        reason = reason.mask(chosen["reversed"] > 0, (reason + " " + _REVERSED).str.strip())
    reason = reason.mask(control, "It is a control, which removes no bias.")
    found = as_findings(chosen.assign(control=control, reason=reason))
    # An interval over scenes leaves out the luck of a control's one random draw.
    return found.assign(ci_low=found.ci_low.mask(found.control, found.ci_low.clip(upper=0)))
