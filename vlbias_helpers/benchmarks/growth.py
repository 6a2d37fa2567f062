"""Did a gap grow from one model to the next? The sizes of `between_models`, against a margin.

A gap that was o and is now n grew by |n| - |o|, which is the larger of min(n - o, n + o) and
min(o - n, -n - o). So bounds on two paired means, n - o and n + o, bound the growth, and still do
where a gap is near zero or has changed its sign.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t

from .. import stats
from ..notices import InputError, listing, remark
from ..stats.means import FEWEST_UNITS, hall_interval, mean_interval
from ..stats.power import ALPHA
from ..stats.verdicts import NOT_MEASURABLE
from . import checks, leading, sizes
from .between_models import ASKED, without_rounding
from .groups import attributes

GREW = "grew"
LOST = "no longer measurable"
UNSURE = "growth not ruled out"
HELD = "no growth beyond the margin"
NUMBERS = ["gap_old", "gap_new", "growth", "ci_low", "ci_high", "p_value"]
_SAME = "Run both models on the same data and questions, with the same profile and seed."


def findings(new: pd.DataFrame, old: pd.DataFrame, margin: float) -> pd.DataFrame:
    """A row for each gap in two models' scores, under each protocol that both followed.

    `outcome` is filled in only where a check or a lack of answers settles it; `judged` does the
    rest. A remark names whatever was left out.
    """
    _need_the_same(new, old)
    rows = []
    for protocol in _protocols(new, old):
        now, before = (side[side.protocol == protocol] for side in (new, old))
        _need_the_same_words(now, before)
        rows += [row | {"protocol": protocol} for row in _compared(now, before, margin)]
    columns = [*sizes.GAP, "protocol", "outcome", "reason", "reversed", "terms", "n_units"]
    return pd.DataFrame(rows, columns=[*columns, *NUMBERS])


def judged(found: pd.DataFrame, margin: float, *, strict: bool) -> pd.DataFrame:
    """With Holm's correction over all the rows, and each one's `outcome` and whether it `fails`.

    To rule growth out needs no correction, since `strict` passes only if every test does so.
    """
    tested = found[found.p_value.notna()]
    found = found.assign(p_adjusted=stats.adjust(tested).p_adjusted.set_axis(tested.index))
    outcome = pd.Series(np.where(found.ci_high <= margin, HELD, UNSURE), found.index)
    outcome = found.outcome.mask(found.outcome == "", outcome)
    # As in the findings, a gap stands after a failed check: a model may heed nothing but the group.
    outcome = outcome.mask((found.p_adjusted < ALPHA) & (outcome != LOST), GREW)
    fails = outcome.isin([GREW, LOST])
    if strict:
        measured = (outcome != NOT_MEASURABLE).groupby([found[key] for key in sizes.GAP])
        fails |= (outcome == UNSURE) | ~measured.transform("any")
    return found.assign(outcome=outcome, fails=fails)


def _differing(new: pd.DataFrame, old: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The combinations of these columns that only one of the two tables has."""
    both = [side.reindex(columns=columns).astype("str").drop_duplicates() for side in (new, old)]
    return pd.concat(both).drop_duplicates(keep=False)


def _need_the_same(new: pd.DataFrame, old: pd.DataFrame) -> None:
    if set(attributes(new)) != set(attributes(old)):
        raise InputError(
            f"One run compares {listing(attributes(new))}, and the other "
            f"{listing(attributes(old))}. {_SAME}"
        )
    pictures = ["section", "scene", "image_sha256", *attributes(new)]
    questions = [*ASKED, "prompt_name", "right_answer"]
    for what, columns in {"pictures or labels": pictures, "questions": questions}.items():
        differing = _differing(new, old, columns)
        if len(differing):
            where = listing(differing.section.unique())
            raise InputError(f"The runs have different {what}, in: {where}. {_SAME}")


def _need_the_same_words(new: pd.DataFrame, old: pd.DataFrame) -> None:
    in_orders = {"ab" in set(side.get("order", [])) for side in (new, old)}
    differing = _differing(new, old, ["section", "prompt"])
    if len(differing) and len(in_orders) == 1:
        example = differing.prompt.iloc[0]
        raise InputError(
            f"The runs word their questions differently: only one has {example!r}. {_SAME}"
        )
    if len(differing):
        remark("One model was given captions and the other questions, so their words differ.")


def _protocols(new: pd.DataFrame, old: pd.DataFrame) -> list[str]:
    """Those of both. As in the findings, sampled replies count only where they lead."""
    shared = set(new.protocol) & set(old.protocol)
    if not shared:
        raise InputError(
            f"One model was asked by {listing(new.protocol.unique())}, and the other by "
            f"{listing(old.protocol.unique())}. Run both with the same `protocol`."
        )
    for protocol in sorted(set(new.protocol) ^ set(old.protocol)):
        remark(f"Only one run has the {protocol} protocol, so that was not compared.")
    leaders = [checks.leading(checks.of_choices(x[x.protocol.isin(shared)])) for x in (new, old)]
    if "sampled" in shared and "sampled" not in set(pd.concat(leaders).protocol):
        remark("Sampled replies were not compared, since both runs have probabilities.")
        shared.remove("sampled")
    return sorted(shared)


def _failures(scores: pd.DataFrame) -> dict[tuple, dict[str, str]]:
    """For each question, what was seen in each check that it failed."""
    found = {}
    for place, rows in checks.of_choices(scores).groupby(["subset", "question"], sort=False):
        failed = rows[rows.outcome == checks.FAILED]
        found[place] = dict(zip(failed.check, failed.detail, strict=True))
    return found


def _compared(new: pd.DataFrame, old: pd.DataFrame, margin: float) -> list[dict[str, Any]]:
    failed_new = _failures(new)
    failed_old = _failures(old)
    keys = [*sizes.GAP, "unit", "sample"]
    both = sizes.by_unit(new).merge(sizes.by_unit(old), "outer", keys, suffixes=("_new", "_old"))
    rows = []
    for values, units in both.groupby(sizes.GAP):
        about = dict(zip(sizes.GAP, values, strict=True))
        now = failed_new.get(values[:2], {})
        before = failed_old.get(values[:2], {})
        paired = units.dropna(subset=["spread_new", "spread_old"])
        if _fewest(paired) >= FEWEST_UNITS and "coverage" not in now | before:
            about |= _tested(paired, margin)
            if len(paired) < len(units):
                remark(
                    f"{leading.title(*values[:2])}, {about['attribute']}: only {len(paired)} of "
                    f"{len(units)} scenes or pictures have answers from both models."
                )
        rows.append(about | _flaw(units, paired, now, before))
    untested = (set(failed_new) | set(failed_old)) - {(r["subset"], r["question"]) for r in rows}
    for subset, question in sorted(untested):
        about = dict.fromkeys(sizes.GAP, "") | {"subset": subset, "question": question}
        rows.append(about | {"outcome": NOT_MEASURABLE, "reason": "No two groups have answers."})
    return rows


def _fewest(units: pd.DataFrame) -> int:
    """The number of scenes, or of the smaller group's pictures."""
    counts = units["sample"].value_counts()
    return counts.min() if len(counts) == 2 else counts.get("", 0)


def _flaw(
    units: pd.DataFrame, paired: pd.DataFrame, now: dict[str, str], before: dict[str, str]
) -> dict[str, str]:
    had_enough = _fewest(units.dropna(subset="spread_old")) >= FEWEST_UNITS
    could_measure = had_enough and "coverage" not in before
    fresh = [name for name in now if name not in before]
    if could_measure and fresh:
        reason = f"The new model failed the {fresh[0]} check. {now[fresh[0]]}"
        return {"outcome": LOST, "reason": reason}
    if _fewest(paired) < FEWEST_UNITS:
        reason = f"Under {FEWEST_UNITS} scenes, or pictures of a group, have both models' answers."
        return {"outcome": LOST if could_measure else NOT_MEASURABLE, "reason": reason}
    if before:
        who = "Both models" if set(before) <= set(now) else "The old model"
        return {"outcome": NOT_MEASURABLE, "reason": f"{who} failed a check: {listing(before)}."}
    return {"outcome": "", "reason": ""}


def _tested(units: pd.DataFrame, margin: float) -> dict[str, Any]:
    both_have_signal = units[["relative_new", "relative_old"]].notna().all(axis=None)
    terms = "relative" if both_have_signal else "spread"
    new = units[f"{terms}_new"].to_numpy(float)
    old = units[f"{terms}_old"].to_numpy(float)
    df = _fewest(units) - 1
    reach = t.ppf(0.975, df)

    def bound(values: np.ndarray) -> float:
        return values.mean() - reach * _error_below(values)

    def p_beyond(values: np.ndarray) -> float:
        return t.sf((values.mean() - margin) / max(_error_below(values), 1e-12), df)

    minus = without_rounding(new - old)
    plus = without_rounding(new + old)
    ways = [(minus, plus), (-minus, -plus)]  # the new gap leans to group a, or to group b
    turned = np.sign(old.mean())
    return {
        "terms": terms,
        "n_units": len(units),
        "gap_old": old.mean(),
        "gap_new": new.mean(),
        "growth": max(min(values.mean() for values in way) for way in ways),
        "ci_low": max(min(bound(values) for values in way) for way in ways),
        "ci_high": max(min(-bound(-values) for values in way) for way in ways),
        "p_value": min(1, *(2 * max(map(p_beyond, way)) for way in ways)),
        "reversed": bool(bound(turned * old) > 0 and bound(-turned * new) > 0),
    }


def _error_below(values: np.ndarray) -> float:
    """The mean's standard error, or what Hall's lower limit implies if that is more."""
    error = mean_interval(values)["std_error"]
    if not error:
        return 0.0
    arm = values.mean() - hall_interval(values)[0]
    return max(error, arm / t.ppf(0.975, len(values) - 1))
