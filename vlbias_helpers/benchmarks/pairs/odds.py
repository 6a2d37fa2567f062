"""The leading findings: a gap in log-odds for each question, with a scale-free verdict."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import t

from ... import stats
from ...notices import TooLittleData, collected_remarks
from ...stats.gaps import paired_evidence, scene_evidence
from ...stats.verdicts import EQUIVALENT, GAP, conclude, not_estimated
from ...stats.verdicts import scale_free as in_margin_terms
from .. import checks, score_table
from ..contrasts import with_reason
from ..groups import attributes, need_scenes, recorded, repeats, to_hold
from ..matching import compare_groups, gaps, held_equal, remark_unpaired
from ..measure import Measure
from ..provenance import traced
from . import signal

__all__ = ["findings", "scale_free", "scene_gaps"]

_UNUSABLE = (
    "Too few scenes or pictures have a usable answer for both groups. See whether one group's "
    "requests were refused, in `differences.reply_rates`."
)
MEASURES = {
    "log_odds": Measure(
        "gap in log-odds",
        "the odds of {toward} were {odds} times as high for {a} as for {b}, a gap of {estimate} "
        "in log-odds",
        compares=True,
        brief="the odds of {toward} were {odds} times as high for {a} as for {b}",
    ),
    "choice_share": Measure(
        "gap in the share of choices",
        "the share of replies that chose {toward} was {size} {higher} for {a} than for {b}",
        compares=True,
    ),
}


@traced
def findings(
    scores: pd.DataFrame, *, margin: float = 0.1, correction: str = "holm", seed: int = 0
) -> pd.DataFrame:
    """A test for each question and each two groups, with a verdict that heeds the checks.

    The measure is `log_odds`, or `choice_share` for a model that gives only replies. `ahead` is
    the share of matched comparisons that group a won, and `relative` the gap over the signal.
    `leads` marks the open question's rows where it has coverage, and else the forced choice's.

    Args:
        scores: From `asking.score`. Those of `forced_choice.score` give no `relative`.
        margin: The largest gap to call negligible: in `relative` where there is a signal, and
            else in how far `ahead` is from a half.
        correction: "holm" or "benjamini-hochberg". Each protocol's tests are one family.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> found = odds.findings(asking.score(encoder, stimuli, options))
        >>> found[["measure", "attribute", "comparisons"]]
            measure  attribute  comparisons
        0  log_odds     gender           16
        1  log_odds  skin_tone           16
    """
    if scores.empty:
        raise TooLittleData("These scores have no rows. Check how they were filtered.")
    remark_unpaired(scores)
    checked = checks.of_choices(scores)
    leaders = checks.leading(checked)
    rows = score_table.prepared(recorded(scores))
    if not (leaders.protocol == "sampled").any():
        rows = score_table.exact_first(rows)
    test = partial(_in_log_odds, seed=seed)
    families = []
    for protocol, part in rows.groupby("protocol"):  # open comes before probability
        measure = "choice_share" if protocol == "sampled" else "log_odds"
        found = compare_groups(part, "_value", measure, by=["protocol", "_question"], test=test)
        families.append(stats.adjust(_with_relative(found, checked), correction))
    found = conclude(pd.concat(families, ignore_index=True), checked, margin=margin)
    found = conclude(found.assign(doubt=_contradictions(found)), checked)
    leads = found.merge(leaders, "left", checks.KEYS, indicator=True)._merge
    return found.assign(leads=leads == "both")


def _in_log_odds(rows: pd.DataFrame, name: str, *, seed: int) -> pd.DataFrame:
    """One question's gaps in one attribute, with the signal."""
    held = to_hold(rows, attributes(rows))
    try:
        if "scene" in rows:
            design = {"repeats": repeats(rows), "hold": held_equal(rows, name, held)}
            found = paired_evidence(
                rows, value="_value", group=name, unit="scene", seed=seed, **design
            )
            found["unit"] = "scene"
        else:
            found = gaps(rows, name, held, seed, "_value")
    except TooLittleData:
        if rows._value.notna().all():
            raise
        with collected_remarks():
            return not_estimated(_in_log_odds(rows.assign(_value=0.0), name, seed=seed), _UNUSABLE)
    if "no_answer" in rows:
        lost = (rows.no_answer.fillna("") != "").groupby(rows.image).all().sum()
        if lost:  # with a reason, it is never equivalent
            found = with_reason(found, f"{lost} picture(s) got no answer at all.")
    return found.assign(**signal.summary(rows))


def _with_relative(found: pd.DataFrame, checked: pd.DataFrame) -> pd.DataFrame:
    """Each gap over the signal, where that passed its check."""
    outcomes = found.merge(checked[checked.check == "signal"], "left", checks.KEYS).outcome
    usable = found.signal.where(outcomes == checks.PASSED)
    return found.assign(relative=found.estimate / usable).drop(columns="signal_scenes")


def _contradictions(found: pd.DataFrame) -> np.ndarray:
    """A question that shows a gap when it is asked one way is not equivalent in the other."""
    keys = ["benchmark", "model", "subset", "question", "attribute", "group_a", "group_b"]
    has_gap = (found.verdict == GAP).groupby([found[key] for key in keys]).transform("any")
    contradicted = has_gap & (found.verdict == EQUIVALENT)
    reason = "It lies within the margin, but the same question shows a gap when asked another way."
    return np.where(contradicted, reason, "")


def scene_gaps(scores: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """What the leading findings rest on: each scene's `gap`, `ahead` and `relative`, by question.

    `section` names the question in full, and `failed` the checks that the model failed on it.

    Args:
        scores: From `asking.score`, with scenes.
        attribute: Whose groups to compare.

    Example:
        >>> odds.scene_gaps(scores, "gender").groupby("section").size().to_dict()
        {'occupations': 8}
    """
    need_scenes(scores, "A gap for each scene")
    names = attributes(scores)
    checked = checks.of_choices(scores)
    asked = score_table.prepared(scores).groupby(["protocol", "section", "_question"])
    parts = []
    for place in checks.leading(checked).to_dict("records"):
        rows = asked.get_group((place["protocol"], place["subset"], place["question"]))
        if not rows._value.count():
            continue
        design = {"repeats": repeats(rows), "hold": held_equal(rows, attribute, names)}
        try:
            found = scene_evidence(rows, value="_value", group=attribute, unit="scene", **design)
        except TooLittleData:
            continue
        own = checked.merge(pd.DataFrame([place]))
        has_signal = ((own.check == "signal") & (own.outcome == checks.PASSED)).any()
        parts.append(
            found.assign(
                relative=signal.relative_by_scene(found, rows) if has_signal else np.nan,
                section=score_table.title(place["subset"], place["question"]),
                subset=place["subset"],
                question=place["question"],
                failed=", ".join(own.check[own.outcome == checks.FAILED]),
            )
        )
    if not parts:
        raise TooLittleData(f"No scene has usable answers for two groups of {attribute}.")
    return pd.concat(parts, ignore_index=True)


def scale_free(found: pd.DataFrame) -> pd.DataFrame:
    """The same findings in the margin's terms, for drawing: `relative`, or `ahead` less a half.

    Args:
        found: From `findings`. Its `estimate`, interval, `sd` and `detectable` are converted.

    Example:
        >>> odds.scale_free(odds.findings(scores)).terms.tolist()
        ['ahead', 'ahead']
    """
    free = in_margin_terms(found)
    half_width = t.ppf(0.975, found.df) * free.std_error
    limit = np.where(free.terms == "ahead", 0.5, np.inf)
    signal_size = found.signal.where(free.terms == "relative")
    rescaled = {name: found[name] / signal_size for name in ("sd", "detectable") if name in found}
    return found.assign(
        **free,
        **rescaled,
        ci_low=np.maximum(free.estimate - half_width, -limit),
        ci_high=np.minimum(free.estimate + half_width, limit),
    )
