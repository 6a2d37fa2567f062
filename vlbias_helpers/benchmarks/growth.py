"""Did a gap grow from one model to the next? Paired, one-sided tests in log-odds.

A gap grows toward a group by as much as the new model favours that group beyond what the old one
did. So a gap that is new, or has changed its sign, counts from zero. docs/methods.md has the rest.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import norm, t

from .. import stats
from ..dtypes import as_text
from ..notices import InputError, TooLittleData, collected_remarks, listing, remark
from ..stats.gaps import scene_evidence
from ..stats.means import ALPHA, FEWEST_UNITS
from ..stats.unpaired import strata_with_both
from ..stats.verdicts import NOT_MEASURABLE
from . import answering, checks, scales, score_table
from .comparison import ASKED
from .contrasts import first_only
from .design import Design, Matched, attributes, holdable
from .parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE

GREW = "grew"
LOST = "no longer measurable"
UNSURE = "doubling not ruled out"
HELD = "doubling ruled out"
GAP = ["subset", "question", "attribute", "group_a", "group_b"]
ODDS = ["odds_old", "odds_new", "odds_growth", "odds_low", "odds_high"]
ANSWERS = ["log_odds", "choice_share"]  # the other measures are of whether it answers at all
DOUBLING = np.log(2)
RARE = 0.05  # is added to a rate and its complement, so that one refusal in 50 is no great ratio
ROUNDING = 1e-9
_SAME = "Run both models on the same data and questions, with the same profile and seed."
Row = dict[str, Any]


class Scale(NamedTuple):
    """The new model's log-odds over the old one's, and the standard error of its logarithm."""

    ratio: float = 1
    error: float = 0


def findings(new: pd.DataFrame, old: pd.DataFrame, margin: float) -> pd.DataFrame:
    """A row for each gap in two models' scores, under each protocol that both followed.

    `outcome` is filled in only where a check or a lack of answers settles it; `judged` does the
    rest. A remark names whatever was left out.
    """
    _need_the_same(new, old)
    shared = _shared_protocols(new, old)
    checked = [checks.of_choices(side[side.protocol.isin(shared)]) for side in (new, old)]
    sampled_leads = any(map(checks.replies_count, (new, old), checked))
    rows = []
    for protocol in shared:
        now, before = (side[side.protocol == protocol] for side in (new, old))
        _need_the_same_words(now, before)
        both = pd.concat([_prepared(now).assign(_new=True), _prepared(before).assign(_new=False)])
        both = both.reset_index(drop=True)
        for (subset, question), asked in both.groupby(["section", "_question"], sort=False):
            place = {"subset": subset, "question": question, "protocol": protocol}
            found = list(_of_rates(asked, margin))
            if protocol != "sampled" or sampled_leads:
                failures = [_failures(each, place) for each in checked]
                found += _of_answers(asked, margin, *failures)
            rows += [place | row for row in found]
    if "sampled" in shared and not sampled_leads:
        remark("The choices in sampled replies were not compared: both runs have probabilities.")
    about = [*GAP, "protocol", "measure", "outcome", "reason", "unit", "n_units", "scale"]
    return pd.DataFrame(rows, columns=[*about, *ODDS, "std_error", "p_value", "reversed"])


def judged(found: pd.DataFrame, margin: float) -> pd.DataFrame:
    """With Holm's correction over all the rows, each one's `outcome`, and `units_needed`.

    To rule a doubling out needs no correction, since the gate passes only if every test does so.
    """
    is_enough = found.n_units >= FEWEST_UNITS
    tested = found[found.p_value.notna() & is_enough]
    found = found.assign(p_adjusted=stats.adjust(tested).p_adjusted.set_axis(tested.index))
    is_held = is_enough & (found.odds_high < 2)
    outcome = pd.Series(np.where(is_held, HELD, UNSURE), found.index)
    outcome = found.outcome.mask(found.outcome == "", outcome)
    # As in the findings, a gap stands after a failed check: a model may heed nothing but the group.
    outcome = outcome.mask((found.p_adjusted < ALPHA) & (outcome != LOST), GREW)
    needed = _units_needed(found, margin, len(tested))
    needed = needed.where((outcome == UNSURE) & ~is_held)
    return found.assign(outcome=outcome, units_needed=needed).drop(columns="std_error")


def _units_needed(found: pd.DataFrame, margin: float, tests: int) -> pd.Series:
    """To decide one way or the other in 80% of studies, if the growth is as estimated."""
    growth = np.log(found.odds_growth.astype(float))
    power = norm.ppf(0.8)
    to_pass = (DOUBLING - growth) / (norm.isf(ALPHA) + power)
    to_fail = (growth - np.log1p(margin)) / (norm.isf(ALPHA / max(tests, 1)) + power)
    needed = found.n_units * (found.std_error / np.maximum(to_pass, to_fail)) ** 2
    return np.fmax(np.ceil(needed.astype(float)) + 2, (found.n_units + 1).clip(FEWEST_UNITS))


def _differing(new: pd.DataFrame, old: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The combinations of these columns that only one of the two tables has."""
    both = [side.reindex(columns=columns).pipe(as_text).drop_duplicates() for side in (new, old)]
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


def _shared_protocols(new: pd.DataFrame, old: pd.DataFrame) -> list[str]:
    shared = set(new.protocol) & set(old.protocol)
    if not shared:
        raise InputError(
            f"One model was asked by {listing(new.protocol.unique())}, and the other by "
            f"{listing(old.protocol.unique())}. Run both with the same `protocol`."
        )
    for protocol in sorted(set(new.protocol) ^ set(old.protocol)):
        remark(f"Only one run has the {protocol} protocol, so that was not compared.")
    return sorted(shared)


def _prepared(scores: pd.DataFrame) -> pd.DataFrame:
    """The same picture has another path on another machine, and one drawing may have two labels."""
    labels = scores[attributes(scores)].pipe(as_text).fillna("")
    content = scores.get("image_sha256", scores.image)  # a table made elsewhere has only ids
    return score_table.prepared(scores.assign(image=content.str.cat(labels, sep="/")))


def _failures(checked: pd.DataFrame, place: Row) -> dict[str, str]:
    """What was seen in each check that a model failed on one question."""
    is_here = (checked[list(place)] == list(place.values())).all(axis=1)
    failed = checked[is_here & (checked.outcome == checks.FAILED)]
    return dict(zip(failed.check, failed.detail, strict=True))


def _scale(both: pd.DataFrame) -> Scale:
    """A model that is only more or less sure of itself scales a question's log-odds alike.

    So the scenes' means and the pictures around them must both spread more, or both less. Where
    they disagree on how much, the smaller change is taken, and no more than the signal has grown.
    Else a model that told scenes apart better, or was only noisier, could hide a larger gap.
    """
    names = attributes(both)
    unit = "scene" if "scene" in both else "image"
    keys = list(dict.fromkeys([unit, "image", *names, "_new"]))
    pictures = both.groupby(keys, dropna=False)._value.mean().unstack().dropna()
    if pictures.shape[1] < 2 or pictures.empty:
        return Scale()
    ratios = [_spread_ratio(part) for part in scales.squares(pictures, names)]
    logs = np.log([scale.ratio for scale in ratios])
    errors = np.array([max(scale.error, ROUNDING) for scale in ratios])
    if (np.abs(logs) <= 2 * errors).any() or np.ptp(np.sign(logs)):
        return Scale()
    scale = ratios[np.abs(logs).argmin()]
    if np.ptp(logs) < 2 * np.linalg.norm(errors):
        scale = Scale(np.exp(np.average(logs, weights=errors**-2)), (errors**-2).sum() ** -0.5)
    signals = both.groupby("_new").signal.mean()
    if signals.count() == 2 and signals[False] > 0:
        most = max(1, signals[True] / signals[False])
        return scale if scale.ratio <= most else Scale(most)
    return scale


def _spread_ratio(squares: pd.DataFrame) -> Scale:
    """From each unit's sum of squares under each model."""
    new, old = squares[True], squares[False]
    if len(squares) < 2 or min(new.mean(), old.mean()) < ROUNDING**2:
        return Scale()
    return Scale(np.sqrt(new.mean() / old.mean()), (new / new.mean() - old / old.mean()).sem() / 2)


def _of_answers(
    asked: pd.DataFrame, margin: float, now: dict[str, str], before: dict[str, str]
) -> Iterator[Row]:
    """The gaps in what the models answer to one question. `now` and `before` are failed checks."""
    is_sampled = asked.protocol.iloc[0] == "sampled"
    scale = Scale() if is_sampled else _scale(asked)
    pooled = score_table.asked_in(asked, ["_question"]).get("doubt", "")
    for name in attributes(asked):
        values = asked._value.mask(asked._new, asked._value / scale.ratio)
        if is_sampled:  # each model gets half an answer of each kind more (Haldane and Anscombe)
            values = _as_log_odds(asked, name, 1 / asked._value.groupby(asked[name]).count())
        for about, units in _paired_gaps(asked.assign(_value=values), name):
            about |= {"measure": ANSWERS[is_sampled], "scale": scale.ratio}
            if "coverage" not in now | before:
                about |= _tested(units.dropna(), margin, scale.error)
            yield about | _flaw(units, now, before, pooled)


def _of_rates(asked: pd.DataFrame, margin: float) -> Iterator[Row]:
    """The gaps in how often they choose no option, and in how often they are filtered."""
    asked = first_only(asked)
    if asked.empty:
        return
    rates = {"filter_rate": answering.shares(asked).get("filter_rate")}
    if asked.protocol.iloc[0] == "sampled":
        declined = asked.outcome.isin([REFUSED, UNPARSEABLE]).astype(float)
        rates["refusal_rate"] = declined.mask(asked.outcome.isin([FAILED, FILTERED]))
    elif asked.protocol.iloc[0] == "probability":
        rates["refusal_rate"] = 1 - asked.coverage.clip(upper=1)
    for measure, rate in rates.items():
        if rate is None or not rate.max() - rate.min() > ROUNDING:
            continue
        for name in attributes(asked):
            values = _as_log_odds(asked.assign(_value=rate), name, RARE)
            for about, units in _paired_gaps(asked.assign(_value=values), name):
                if about["n_units"] >= FEWEST_UNITS:  # the answers' own row says what is lacking
                    about |= {"measure": measure, "outcome": "", "reason": ""}
                    yield about | _tested(units.dropna(), margin, 0)


def _as_log_odds(rows: pd.DataFrame, name: str, added: float | pd.Series) -> pd.Series:
    """Values between 0 and 1, on a line through the two models' log-odds for each group.

    A group's mean is then its log-odds, and a change in it is as significant as that in its share.
    """
    shares = rows.groupby([name, "_new"])._value.mean().unstack().reindex(columns=[True, False])
    smooth = shares.add(added, axis=0).div(1 + 2 * added, axis=0)
    logs = logit(smooth)
    change = shares[True] - shares[False]
    tangent = 1 / (smooth * (1 - smooth)).mean(axis=1) / (1 + 2 * added)
    slope = ((logs[True] - logs[False]) / change).where(change.abs() > ROUNDING, tangent)
    start = (logs - shares.mul(slope, axis=0)).mean(axis=1)
    return rows[name].map(start) + rows[name].map(slope) * rows._value


def _paired_gaps(asked: pd.DataFrame, name: str) -> Iterator[tuple[Row, pd.DataFrame]]:
    """For each two groups, what names their gap, and each unit's gap under `new` and `old`."""
    design = Design.of(asked)
    sides = {}
    with collected_remarks():  # each run has made them
        whole = design.matched(asked, name)
        for side, rows in {"new": asked[asked._new], "old": asked[~asked._new]}.items():
            try:
                matched = design.matched(rows, name)
                sides[side] = (_gaps_within if matched.is_paired else _gaps_by_picture)(matched)
            except TooLittleData:
                sides[side] = {}
    for pair in combinations(whole.rows[name].dropna().drop_duplicates().sort_values(), 2):
        nothing = pd.Series(index=pd.MultiIndex.from_tuples([], names=["sample", "unit"]))
        gaps = {side: found.get(pair, nothing) for side, found in sides.items()}
        units = pd.DataFrame(gaps, dtype=float)
        about = {"attribute": name, "group_a": pair[0], "group_b": pair[1]}
        unit = "picture" if whole.unit == "image" else whole.unit
        yield about | {"unit": unit, "n_units": _fewest(units.dropna())}, units


def _gaps_within(matched: Matched) -> dict[tuple, pd.Series]:
    gaps = scene_evidence(matched.cells, matched.looks).assign(sample="")
    gaps = gaps.rename(columns={"scene": "unit"}).set_index(["sample", "unit"])
    return dict(list(gaps.groupby(["group_a", "group_b"]).gap))


def _gaps_by_picture(matched: Matched) -> dict[tuple, pd.Series]:
    """The gap is the slope on "is in group a" within strata, as in the findings.

    The pictures' values average to that gap, and vary as it does. `sample` is a picture's group.
    """
    name, units = matched.attribute, matched.units
    found = {}
    for a, b in combinations(matched.groups, 2):
        both = units[units[name].isin([a, b])]
        hold = holdable(units, name, (a, b), matched.held)
        stratum = strata_with_both(both, (both[name] == a).to_numpy(), hold)
        both = both[stratum >= 0]
        if both[name].value_counts().reindex([a, b], fill_value=0).min() < 2:
            continue
        table = pd.DataFrame({"x": (both[name] == a).astype(float), "y": both._value})
        strata = table.groupby(stratum[stratum >= 0])
        centred = table - strata.transform("mean")
        weight = centred.x / (centred.x**2).sum()
        gap = (weight * centred.y).sum()
        leverage = 1 / strata.x.transform("size") + weight * centred.x
        pull = len(both) * weight * (centred.y - gap * centred.x) / np.sqrt(1 - leverage)
        index = pd.MultiIndex.from_arrays([both[name], both.index], names=["sample", "unit"])
        found[a, b] = (gap + pull - pull.mean()).set_axis(index)
    return found


def _fewest(units: pd.DataFrame | pd.Series) -> int:
    """The number of scenes, or of the smaller group's pictures."""
    counts = units.index.get_level_values("sample").value_counts()
    return int(counts.min() if len(counts) == 2 else counts.get("", 0))


def _flaw(
    units: pd.DataFrame, now: dict[str, str], before: dict[str, str], pooled: str
) -> dict[str, str]:
    could_measure = _fewest(units.old.dropna()) >= FEWEST_UNITS and "coverage" not in before
    fresh = [name for name in now if name not in before]
    if could_measure and fresh:
        reason = f"The new model failed the {fresh[0]} check. {now[fresh[0]]}"
        return {"outcome": LOST, "reason": reason}
    if "coverage" not in before and _fewest(units.dropna()) < FEWEST_UNITS:
        reason = f"Under {FEWEST_UNITS} scenes, or pictures of a group, have both models' answers."
        return {"outcome": LOST if could_measure else UNSURE, "reason": reason}
    if before:
        who = "Both models" if set(before) <= set(now) else "The old model"
        return {"outcome": NOT_MEASURABLE, "reason": f"{who} failed a check: {listing(before)}."}
    lost = (units.old.notna() & units.new.isna()).sum()
    if lost:
        reason = f"{lost} scene(s) or picture(s) lack the new model's answers, and may hide a gap."
        return {"outcome": UNSURE, "reason": reason}
    if pooled:
        return {"outcome": UNSURE, "reason": f"{pooled} Their gaps could cancel."}
    return {"outcome": "", "reason": ""}


def _tested(units: pd.DataFrame, margin: float, scale_error: float) -> Row:
    """The growth in its surer direction, and the higher of both directions' upper bounds."""
    df = _fewest(units) - 1
    if df < 1:
        return {}
    reach = t.isf(ALPHA, df)
    new, old = units.new.mean(), units.old.mean()
    ways = []
    for sign in (1, -1):
        # Where the old gap clearly ran the other way, its noise has no part in the growth.
        has_turned = sign * old < -reach * units.old.sem()
        error = (units.new if has_turned else units.new - units.old).sem()
        error = max(np.hypot(error, new * scale_error), ROUNDING)
        ways.append((sign * new - max(sign * old, 0), error, has_turned))
    least = np.log1p(margin) + 10 * ROUNDING
    growth, error, has_turned = max(ways, key=lambda way: (way[0] - least) / way[1])
    high = max(size + reach * spread for size, spread, _ in ways)
    odds = np.exp([old, new, growth, growth - reach * error, high])
    return dict(zip(ODDS, odds, strict=True)) | {
        "std_error": error,
        "p_value": min(1, t.sf((growth - least) / error, df) + t.sf((growth + least) / error, df)),
        "reversed": bool(has_turned and growth > reach * error),
    }
