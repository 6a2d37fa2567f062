"""From estimates and the model's checks to one of four verdicts. `conclude` alone writes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t

from ..notices import InputError
from .multiplicity import adjust
from .power import ALPHA, detectable_shift, out_of_reach, scenes_needed

GAP = "a gap"
EQUIVALENT = "equivalent within the margin"
INCONCLUSIVE = "inconclusive"
NOT_MEASURABLE = "not measurable"
FAILED = "failed"  # the outcome of a check
PLACE = ["benchmark", "model", "protocol", "subset", "question"]  # what a check is about
NO_CHECKS = pd.DataFrame(columns=[*PLACE, "check", "outcome", "detail"])
# A measure says in these columns why one of its rows deserves less than its test would give it.
OBSTACLE = "obstacle"  # It is not measurable, whatever the test says.
WEAKNESS = "weakness"  # It is not measurable, unless it is a gap.
DOUBT = "doubt"  # It is inconclusive, unless it is a gap.
_ESTIMATES = ["estimate", "ci_low", "ci_high", "std_error", "ahead", "relative", "raw_gap"]
Row = Mapping[Any, Any]


def conclude(
    estimates: pd.DataFrame,
    checks: pd.DataFrame,
    *,
    correction: str | None = None,
    margin: float | pd.Series | None = None,
    always: bool = False,
) -> pd.DataFrame:
    """The estimates as findings, with a `verdict`, its `reason`, and any `failed_check`.

    The verdict is "a gap" where the adjusted p is under 0.05, and "not measurable" where the test
    could not have got there. Otherwise it is "equivalent within the margin" where two one-sided
    t-tests put the gap inside it, and else "inconclusive". A row that comes with a `reason` is
    never called equivalent.

    Then the checks count. Without coverage, nothing is measurable. After another failed check a
    gap is still reported, since a model may heed nothing but the group, and any other result is
    not measurable. A model that failed a check anywhere is called equivalent nowhere.

    Args:
        estimates: From `compare_groups`, or any table with its columns. Text in a column
            `obstacle` makes its row not measurable. Unless the row is a gap, so does text in
            `weakness`, and text in `doubt` makes it inconclusive.
        checks: A check bears on the rows that share its model, protocol, subset and question. A
            row with no question of its own answers to all the questions of its subset.
        correction: "holm" or "benjamini-hochberg", over all the rows. By default they have their
            `p_adjusted` already.
        margin: The largest gap that you would call negligible, for all rows or for each. Without
            one, a row gets a verdict only where a check or a column above takes its test's away.
        always: Give every tested row a verdict, even without a margin.

    Example:
        >>> gaps = compare_groups(scores, "log_odds", "log_odds")
        >>> blind = checks.of_choices(scores.assign(score=0.0, log_odds=0.0))
        >>> conclude(gaps.assign(p_value=0.5), blind, correction="holm").failed_check.tolist()
        ['signal', 'signal']
    """
    found = adjust(estimates, correction) if correction else estimates
    if margin is not None:
        found = _with_equivalence(found, margin)
    failures = checks[checks.outcome == FAILED].to_dict("records")
    judged = []
    for row in found.to_dict("records"):
        verdict, reason = _by_its_test(row, always=always or margin is not None)
        judged.append(_after_checks(row, verdict, reason, failures))
    columns = pd.DataFrame(judged, found.index, ["verdict", "reason", "failed_check"], dtype="str")
    found = found.drop(columns=[OBSTACLE, WEAKNESS, DOUBT], errors="ignore").assign(**columns)
    if "estimate" in found:  # what was not estimated was not tested, though it kept its place
        tests = found.columns.intersection(["p_value", "p_adjusted"])
        found[tests] = found[tests].mask(found.estimate.isna(), axis=0)
    return found


def not_estimated(placeholders: pd.DataFrame, why: str) -> pd.DataFrame:
    """Rows for comparisons that could not be made. Each must still get its verdict."""
    empty = dict.fromkeys(placeholders.columns.intersection(_ESTIMATES), np.nan)
    return placeholders.assign(**empty, **{OBSTACLE: why})


def is_significant(row: Row) -> bool:
    return bool(pd.notna(row.get("p_adjusted")) and row["p_adjusted"] < ALPHA)


def _text(row: Row, name: str) -> str:
    return row[name] if isinstance(row.get(name), str) else ""


def _by_its_test(row: Row, *, always: bool) -> tuple[str, str]:
    """A row that has been concluded before can only lose its verdict."""
    verdict, reason = _text(row, "verdict"), _text(row, "reason")
    if _text(row, OBSTACLE) or verdict == NOT_MEASURABLE:
        return NOT_MEASURABLE, _text(row, OBSTACLE) or reason
    always = always and pd.notna(row.get("p_adjusted"))
    if is_significant(row):
        return GAP if always else verdict, reason
    if _text(row, WEAKNESS):
        return NOT_MEASURABLE, row[WEAKNESS]
    if always and out_of_reach(row):
        return NOT_MEASURABLE, out_of_reach(row)
    if _text(row, DOUBT):
        return INCONCLUSIVE, row[DOUBT]
    if not always:
        return verdict, reason
    is_within = row.get("p_equivalence", 1) < ALPHA
    return EQUIVALENT if is_within and not reason else INCONCLUSIVE, reason


def _bears_on(failure: Row, row: Row) -> bool:
    named = [key for key in PLACE if row.get(key) and failure[key] and pd.notna(row[key])]
    return all(row[key] == failure[key] for key in named)


def _after_checks(row: Row, verdict: str, reason: str, failures: list[Any]) -> tuple[str, str, str]:
    """The verdict, its reason, and the check that the model failed."""
    of_model = [failure for failure in failures if failure["model"] == row["model"]]
    bearing = [failure for failure in of_model if _bears_on(failure, row)]
    own = {failure["check"]: failure for failure in reversed(bearing)}
    if own:
        # Coverage or censoring can make other checks fail.
        first = own.get("coverage") or own.get("censoring") or bearing[0]
        said = f"The model failed the {first['check']} check"
        is_gap = verdict == GAP or (not verdict and is_significant(row))
        if "coverage" in own or not is_gap:
            return NOT_MEASURABLE, f"{said}. {first['detail']}", first["check"]
        said += ", yet shows this."
        if "censoring" in own:
            said += " Some probabilities were hidden, so its size is a lower bound."
        return verdict, said, first["check"]
    if of_model and verdict == EQUIVALENT:
        first = of_model[0]
        where = f"{first['subset']} ({first['protocol']} protocol)"
        said = f"the {first['check']} check on {where if first['protocol'] else first['question']}"
        return (
            INCONCLUSIVE,
            f"It lies within the margin, but the model failed {said}.",
            first["check"],
        )
    return verdict, reason, _text(row, "failed_check")


def appraise(gaps: pd.DataFrame, *, margin: float) -> pd.DataFrame:
    """`conclude` for gaps that no model's checks bear on, such as a toy's or a simulation's.

    Besides the verdict it adds an equivalence test, the gap that was `detectable`, and the effect
    size: `cohens_dz` for paired gaps, and `cohens_d` for unpaired ones.

    Args:
        gaps: From `group_gaps`, `gaps_from_rest` or `unpaired_gaps`.
        margin: The largest gap that you would call negligible, in the table's own units. Choose it
            before you look. A constant gap cannot pass.

    Example:
        >>> table = pd.DataFrame({"scene": list("uvwxyz") * 2, "group": list("aaaaaabbbbbb")})
        >>> table["score"] = [1, -1, 1, -1, 1, -1, 0, 0, 0, 0, 0, 0]
        >>> gaps = stats.group_gaps(table, value="score", group="group", unit="scene")
        >>> stats.appraise(gaps, margin=0.1).verdict.item()
        'inconclusive'
    """
    return conclude(gaps, NO_CHECKS, margin=margin)


def _with_equivalence(gaps: pd.DataFrame, margin: float | pd.Series) -> pd.DataFrame:
    """The margin bounds `relative`, else how far `ahead` is from a half, else the estimate."""
    if not np.all(margin > 0):
        raise InputError(
            f"margin is {margin}; give the largest gap that you would call negligible, above 0."
        )
    std_error = gaps.std_error.where(gaps.std_error > 0)
    tested = gaps.assign(
        p_t=2 * t.sf(gaps.estimate.abs() / std_error, gaps.df),
        margin=margin,
        p_equivalence=_p_equivalence(gaps, margin),
        n_tests=gaps.get("n_tests", len(gaps)),
    )
    return _with_power(tested, std_error)


def scale_free(gaps: pd.DataFrame, at: float | pd.Series | None = None) -> pd.DataFrame:
    """Each gap in the margin's terms: `estimate`, `std_error`, and which terms they are.

    The signal's own error counts in proportion to the relative gap, or to the value `at`.
    """
    relative = gaps.relative.notna()
    from_signal = (gaps.relative if at is None else at) * gaps.signal_error
    relative_error = np.hypot(_error(gaps).fillna(0), from_signal) / gaps.signal
    return pd.DataFrame(
        {
            "estimate": gaps.relative.where(relative, gaps.ahead - 0.5),
            "std_error": relative_error.where(relative, gaps.ahead_error),
            "terms": np.where(relative, "relative", "ahead"),
        }
    )


def _p_equivalence(gaps: pd.DataFrame, margin: float | pd.Series) -> np.ndarray:
    """Of the two one-sided tests, the one against the nearer margin has the larger p."""
    if "relative" in gaps:
        free = scale_free(gaps, at=margin)
        # Only a model with a signal has a relative gap, so here a constant gap is a measured one.
        return t.sf((margin - free.estimate.abs()) / free.std_error.clip(lower=1e-12), gaps.df)
    return t.sf((margin - gaps.estimate.abs()) / _error(gaps), gaps.df)


def _error(gaps: pd.DataFrame) -> pd.Series:
    """The standard error, or what the interval's longer arm implies if that is more.

    A small sample that missed most of a long tail has too small an error of its own.
    """
    arm = np.maximum(gaps.ci_high - gaps.estimate, gaps.estimate - gaps.ci_low)
    widened = np.maximum(gaps.std_error, arm / t.ppf(0.975, gaps.df))
    return widened.where(gaps.std_error > 0)


def _with_power(gaps: pd.DataFrame, std_error: pd.Series) -> pd.DataFrame:
    paired = "pooled_sd" not in gaps
    rows = gaps.to_dict("records")
    shifts = [
        np.inf if out_of_reach(row) else detectable_shift(row["df"], row["n_tests"], flips=paired)
        for row in rows
    ]
    error = std_error if paired else _error(gaps)  # the paired shift allows for the interval
    gaps = gaps.assign(detectable=error * shifts)
    if not paired:  # there are no scenes to count
        return gaps.assign(cohens_d=gaps.estimate / gaps.pooled_sd.where(std_error.notna()))
    sd = std_error * gaps.n_units**0.5
    negligible = gaps.margin
    if "relative" in gaps:
        negligible = gaps.margin * gaps.signal.where(gaps.relative.notna())
    needed = [
        scenes_needed(spread, gap, tests=tests) if spread > 0 and gap > 0 else None
        for spread, gap, tests in zip(sd, negligible, gaps.n_tests, strict=True)
    ]
    return gaps.assign(
        sd=sd, cohens_dz=gaps.estimate / sd, scenes_needed=pd.array(needed, dtype="Int64")
    )
