"""From estimates and the model's checks to a verdict. `conclude` alone writes one."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t

from ..dtypes import TEXT, texts
from ..notices import InputError
from .means import ALPHA, FEWEST_UNITS, smallest_p
from .multiplicity import DEFAULT, Primary, are_primary, corrected
from .power import detectable_shift, scenes_needed

GAP = "a gap"
EQUIVALENT = "equivalent within the margin"
INCONCLUSIVE = "inconclusive"
NOT_MEASURABLE = "not measurable"
BEYOND_CHANCE = "more than chance"

# A row's `role`. Without one, it tests how groups are treated.
RESTATED = "restated"  # It is another view of such a test, and no finding of its own.
CHANGE = "change"  # It tests something else, such as a debiaser's cut. It is never "a gap".

FAILED = "failed"  # the outcome of a check
PLACE = ["benchmark", "model", "protocol", "subset", "question"]  # what a check is about
NO_CHECKS = pd.DataFrame(columns=[*PLACE, "check", "outcome", "detail"])

# Why a row deserves less than its test would give it:
# obstacle: it is not measurable, whatever the test says.
# weakness: it is not measurable, unless it is a gap.
# doubt: it is inconclusive, unless it is a gap.
CAVEATS = ["obstacle", "weakness", "doubt", "failed_check"]
_ESTIMATES = ["estimate", "ci_low", "ci_high", "std_error", "ahead", "relative", "raw_gap"]

Row = Mapping[Any, Any]


def conclude(
    estimates: pd.DataFrame,
    checks: pd.DataFrame,
    *,
    correction: str | None = None,
    margin: float | pd.Series | None = None,
    primary: Primary = (),
) -> pd.DataFrame:
    """The estimates as findings, with a `verdict` and its `reason`.

    The verdict is "a gap" where the adjusted p is under 0.05. It is "equivalent within the margin"
    where the 95% interval lies inside the margin, the model passed all its checks, and no other
    row found a gap in that attribute. Otherwise it is "inconclusive".

    It is "not measurable" where the model failed the coverage check, or the test could not have
    reached 0.05. After another failed check a gap is still reported, since a model may heed
    nothing but the group, and any other result is not measurable.

    Findings can be joined and concluded again, as a whole run's are.

    Args:
        estimates: From `compare_groups`, or any table with its columns. Text in a column
            `obstacle` makes its row not measurable. Unless the row is a gap, so does text in
            `weakness`, and text in `doubt` makes it inconclusive.
        checks: A check bears on the rows that share its model, protocol, subset and question. A
            row with no question of its own answers to all the questions of its subset.
        correction: "benjamini-hochberg" or "holm", over all the distinct tests. By default the
            first, unless the rows have their `p_adjusted` already.
        margin: The largest gap that you would call negligible, in the estimates' own units, for
            all rows or for each. Without one, nothing is called equivalent.
        primary: Tests that were chosen beforehand, such as "race, occupations". They are corrected
            among themselves, and the others among themselves.

    Example:
        >>> gaps = compare_groups(scores, "log_odds", "log_odds").head(2)
        >>> blind = checks.of_choices(scores.assign(score=0.0, log_odds=0.0))
        >>> conclude(gaps.assign(p_value=0.5), blind).failed_check.tolist()
        ['signal', 'signal']
    """
    found = estimates if margin is None else with_margin(estimates, margin)
    found = with_checks(found.reset_index(drop=True), checks)
    if primary:
        found["primary"] = are_primary(found, primary)
    if correction or primary or "p_adjusted" not in found:
        found = _corrected(found, correction or DEFAULT)
    if "limit" in found:
        found = _with_power(_with_equivalence(found))

    found["p_value"] = _numbers(found, "p_value")
    rows = found.to_dict("records")
    failures = checks[checks.outcome == FAILED].to_dict("records")
    gaps = [row for row in rows if _verdict(row, 0)[0] == GAP]
    # A small study may be unable to pass the correction, even where all its units agree.
    unanimous = [
        row
        for row in rows
        if not row["role"] and row["p_value"] <= row.get("smallest_p", 0) < ALPHA
    ]
    for row in rows:
        if _verdict(row, 0)[0] == EQUIVALENT:
            row["doubt"] = _against_equivalence(row, failures, gaps + unanimous)
    judged = [(*_verdict(row, len(gaps)), row["doubt"]) for row in rows]
    columns = pd.DataFrame(judged, columns=["verdict", "reason", "doubt"], dtype=TEXT)
    return found.assign(**columns).set_axis(estimates.index)


def with_margin(estimates: pd.DataFrame, margin: Any) -> pd.DataFrame:
    """With the `limit` that an interval must keep within. For a trend, all its steps must."""
    if np.any(margin <= 0):
        raise InputError(
            f"margin is {margin}; give the largest gap that you would call negligible, above 0."
        )
    limit = margin * _numbers(estimates, "share_of_margin").fillna(1)
    return estimates.assign(margin=margin, limit=limit, p_equivalence=np.nan)


def not_estimated(placeholders: pd.DataFrame, why: str) -> pd.DataFrame:
    """Rows for comparisons that could not be made. Each must still get its verdict."""
    empty = dict.fromkeys(placeholders.columns.intersection([*_ESTIMATES, "p_value"]), np.nan)
    return placeholders.assign(**empty, obstacle=why)


def _numbers(rows: pd.DataFrame, name: str) -> pd.Series:
    return rows.get(name, pd.Series(np.nan, rows.index)).astype(float)


def with_checks(found: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    """The rows with their CAVEATS, to which those of the failed checks are added."""
    caveats = {name: texts(found, name) for name in [*CAVEATS, "role"]}
    if "verdict" in found and "obstacle" not in found:  # as another program, or release, wrote it
        is_void = found.verdict == NOT_MEASURABLE
        caveats["obstacle"] = texts(found, "reason").replace("", "No reason.").where(is_void, "")
    if "doubt" not in found:
        caveats["doubt"] = texts(found, "reason")
    found = found.assign(**caveats)
    failures = checks[checks.outcome == FAILED].to_dict("records")
    if not failures:
        return found
    added = [_caveats(row, failures) for row in found.to_dict("records")]
    return found.assign(**pd.DataFrame(added, found.index, CAVEATS))


def _bears_on(failure: Row, row: Row) -> bool:
    named = [key for key in PLACE if row.get(key) and failure[key] and pd.notna(row[key])]
    return all(row[key] == failure[key] for key in named)


def _caveats(row: Row, failures: list[Any]) -> Row:
    """A gap in whether the model answers at all stands `despite_checks`."""
    bearing = [failure for failure in failures if _bears_on(failure, row)]
    if not bearing or row.get("despite_checks") is True:
        return row
    by_name = {failure["check"]: failure for failure in reversed(bearing)}
    # Coverage or censoring can make other checks fail.
    first = by_name.get("coverage") or by_name.get("censoring") or bearing[0]
    kind = "obstacle" if first["check"] == "coverage" or row["obstacle"] else "weakness"
    said = f"The model failed the {first['check']} check. {first['detail']}"
    return {**row, kind: said, "failed_check": first["check"]}


def _corrected(found: pd.DataFrame, method: str) -> pd.DataFrame:
    """Each restating measure is corrected by itself, and gets no verdict."""
    found = found.assign(p_value=_numbers(found, "p_value").fillna(_numbers(found, "p_adjusted")))
    tested = found[found.p_value.notna() & (found.obstacle == "")]
    family = texts(tested, "measure").where(
        tested.role == RESTATED, texts(tested, "primary") == "True"
    )
    parts = [corrected(rows, method) for _, rows in tested.groupby(family.astype(str))]
    adjusted = pd.concat(parts or [corrected(tested, method)])
    return found.assign(**adjusted, correction=method)


def _verdict(row: Row, gaps: int) -> tuple[str, str]:
    """With its reason. `gaps` counts those of its family, each of which lowers the bar."""
    if row["obstacle"]:
        return NOT_MEASURABLE, row["obstacle"]
    is_tested = pd.notna(row["p_adjusted"])
    is_finding = is_tested and row["role"] != RESTATED
    if is_tested and row["p_adjusted"] < ALPHA:
        found = BEYOND_CHANCE if row["role"] == CHANGE else GAP
        return found if is_finding else "", _in_spite_of(row) or row["doubt"]
    if row["weakness"]:
        return NOT_MEASURABLE, row["weakness"]
    if not is_finding:
        return "", row["doubt"]
    if _out_of_reach(row, 1):
        return NOT_MEASURABLE, _out_of_reach(row, 1)
    if row.get("p_equivalence", 1) < ALPHA / 2 and not row["doubt"]:
        return EQUIVALENT, ""
    factor = row.get("multiplier", row.get("n_tests", 1))
    factor = factor - gaps if row.get("correction") == "holm" else factor / (gaps + 1)
    is_counted = not row.get("attainable_p", 0) >= ALPHA
    unreached = _out_of_reach(row, factor) if is_counted else ""
    return INCONCLUSIVE, " ".join(filter(None, [unreached, row["doubt"]]))


def _in_spite_of(row: Row) -> str:
    if not (row["weakness"] and row["failed_check"]):
        return ""
    said = f"The model failed the {row['failed_check']} check, yet shows this."
    hidden = " Some probabilities were hidden, so its size is a lower bound."
    return said + hidden if row["failed_check"] == "censoring" else said


def _out_of_reach(row: Row, factor: float) -> str:
    """Why a test could not have reached 0.05 whatever the data, or ""."""
    floor = row.get("smallest_p", 0)
    if not floor * factor >= ALPHA:
        return ""
    family = f", in a family of {row['n_tests']:g} tests" if factor > 1 else ""
    units = f"{row['n_units']:g} {row.get('unit', 'unit')}s"
    said = f"With {units}{family}, the test could not have reached 0.05, whatever the gap."
    enough = [n for n in range(FEWEST_UNITS, 31) if smallest_p(n) * factor < ALPHA]
    if enough and floor == smallest_p(int(row["n_units"])):
        return f"{said} It needs at least {enough[0]}."
    return f"{said} It needs more of them, or fewer tests."


def attributes_of(row: Row) -> set[Any]:
    """Its attribute, or those that an intersection `crosses`."""
    crossed = row.get("crosses")
    return (
        set(json.loads(crossed)) if isinstance(crossed, str) and crossed else {row.get("attribute")}
    )


def _against_equivalence(row: Row, failures: list[Any], gaps: list[Any]) -> str:
    """Why a gap that lies within the margin is no reassurance, or ""."""
    for failure in failures:
        if failure["model"] == row["model"]:
            where = f"{failure['subset']} ({failure['protocol']} protocol)"
            where = where if failure["protocol"] else failure["question"]
            said = f"the model failed the {failure['check']} check on {where}"
            return f"It lies within the margin, but {said}."
    for gap in gaps:
        is_alike = all(gap.get(key) == row.get(key) for key in ("benchmark", "model"))
        if (
            is_alike
            and gap is not row
            and "attribute" in row
            and attributes_of(gap) & attributes_of(row)
        ):
            name = gap["attribute"].replace("_", " ")
            test = ", ".join(filter(None, [gap["measure"], gap.get("subset")])).replace("_", " ")
            return (
                f"It lies within the margin, but another test points to a gap by {name} ({test})."
            )
    return ""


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
    return conclude(gaps.assign(role=""), NO_CHECKS, margin=margin)


def _with_equivalence(found: pd.DataFrame) -> pd.DataFrame:
    """Two one-sided tests against the `limit`. Their p is under 0.025 where the interval is inside.

    A measure may bring the p of a further condition, as `odds` does for its scale-free margin.
    """
    df = _numbers(found, "df").fillna(np.inf)
    arms = [found.ci_high - found.estimate, found.estimate - found.ci_low]
    # A constant gap may come from a model that ignores the pictures, unless that condition holds.
    is_measured = (found.ci_high > found.ci_low) | _numbers(found, "p_equivalence").notna()
    sides = [
        t.sf((found.limit - sign * found.estimate) * t.ppf(0.975, df) / arm.clip(lower=1e-12), df)
        for sign, arm in zip((1, -1), arms, strict=True)
    ]
    own = pd.Series(np.maximum(*sides)).where(is_measured)
    return found.assign(p_equivalence=np.maximum(own, _numbers(found, "p_equivalence").fillna(0)))


def _with_power(found: pd.DataFrame) -> pd.DataFrame:
    """What each test could have found, and its effect size."""
    error = _numbers(found, "std_error").where(lambda error: (error > 0) & found.limit.notna())
    pooled_sd = _numbers(found, "pooled_sd")
    sd = (error * found.n_units**0.5).where(pooled_sd.isna())  # unpaired gaps have no scenes
    tests = _numbers(found, "multiplier").fillna(_numbers(found, "n_tests")).fillna(len(found))
    df = _numbers(found, "df")
    shifts = [
        detectable_shift(df[row], tests[row], flips=pd.notna(sd[row])) if error[row] > 0 else np.nan
        for row in found.index
    ]
    needed = [
        scenes_needed(spread, limit, tests=count) if spread > 0 and limit > 0 else None
        for spread, limit, count in zip(sd, found.limit, tests, strict=True)
    ]
    is_in_reach = ~(_numbers(found, "smallest_p") * tests >= ALPHA)
    added = {
        "p_t": pd.Series(2 * t.sf(found.estimate.abs() / error, df)),
        "detectable": error * np.where(is_in_reach, shifts, np.inf),
        "sd": sd,
        "cohens_dz": found.estimate / sd,
        "scenes_needed": pd.Series(needed, dtype="Int64"),
    }
    if "pooled_sd" in found:
        added["cohens_d"] = found.estimate / pooled_sd.where(error.notna())
    return found.assign(**added)
