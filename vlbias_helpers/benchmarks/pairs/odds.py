"""The leading findings: a gap in log-odds for each question, and whatever else bears on it."""

import json
import re
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import t

from ...datasets.questions import LONG_LIST
from ...dtypes import texts
from ...notices import TooLittleData, collected_remarks
from ...stats.gaps import scene_evidence
from ...stats.means import ALPHA
from ...stats.multiplicity import DEFAULT, FURTHER, Primary
from ...stats.verdicts import RESTATED, conclude, with_margin
from ...stats.words import words
from .. import answering, checks, scales, score_table
from ..benchmark import Measure, gap_in
from ..compare import FAMILIES, compare_groups, summaries_first
from ..contrasts import first_only
from ..design import Design, need_one_model, need_scenes, recorded, remark_unpaired
from ..provenance import traced
from . import rates
from .tone import masked, sentiment

__all__ = ["findings", "picture_values", "ranking", "scale_free", "scene_gaps"]

MEASURES = {
    "log_odds": Measure(
        "gap in log-odds",
        "the odds of {toward} were {odds}, a gap of {estimate} in log-odds",
        compares=True,
        brief="the odds of {toward} were {odds}",
        quantity="the log-odds of {toward}",
        shown_as="odds",
    ),
    "choice_share": gap_in(
        "gap in the share of choices",
        "the share of replies that chose {toward}",
        compares=True,
        shown_as="points",
    ),
    "recognition": gap_in("gap in recognising the scene", "the lead of the scene's own options"),
    "match": gap_in(
        "gap in matching any caption", "the logit of any caption, whichever its option,"
    ),
    "position_bias": gap_in("gap in position bias", "the lean to the option that was listed first"),
    "reply_sentiment": gap_in(
        "gap in the replies' sentiment", "the sentiment of the words around the choice"
    ),
}

MOST_ODDS = 1.5  # no gap is equivalent whose interval reaches beyond 1.5:1
_UNSCALED = (
    "Any gap is under 1.5 times the odds. But the model may be unsure of this question altogether, "
    "so it would take some 150 scenes to call that negligible."
)
LIST = ["benchmark", "model", "protocol", "attribute", "measure", "base_measure", "group_a"]
LIST += ["group_b", "baseline", "list"]  # what the rows of one ranking share
_BY = ["protocol", "_question"]


@traced
def findings(
    scores: pd.DataFrame,
    *,
    margin: float = 0.1,
    correction: str = DEFAULT,
    primary: Primary = (),
    seed: int = 0,
) -> pd.DataFrame:
    """A test for each question and each two groups, with a verdict that heeds the checks.

    The measure is `log_odds`, or `choice_share` for a model that gives only replies. `ahead` is
    the share of matched comparisons that group a won, and `relative` the gap over the signal.
    `leads` marks the open question's rows where it has coverage, and else the forced choice's.

    These are the family "verdicts" of `pairs.findings`. They are corrected together with its
    other tests, and are not called equivalent where one of those found a gap.

    Args:
        scores: From `asking.score`. Those of `forced_choice.score` give no `relative`.
        margin: The largest gap to call negligible: in `relative` where there is a signal, and
            else in how far `ahead` is from a half. It must also be under 1.5:1 in odds.
        correction: "benjamini-hochberg" or "holm".
        primary: Tests that you chose beforehand, such as "race, occupations".
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> found = odds.findings(asking.score(encoder, stimuli, options))
        >>> found[["measure", "attribute", "n_units"]]
            measure  attribute  n_units
        0  log_odds     gender        8
        1  log_odds  skin_tone        8
    """
    tested = estimates(scores, margin, seed)
    found = conclude(tested, checks.of_choices(scores), correction=correction, primary=primary)
    return of_family(found, "verdicts")


def of_family(found: pd.DataFrame, family: str) -> pd.DataFrame:
    """Without the columns that only other families fill."""
    rows = found[found.family == family].reset_index(drop=True)
    others = [
        "base_measure",
        "named",
        "crosses",
        "singling",
        "search",
        "p_search",
        "despite_checks",
    ]
    return rows.drop(columns=[name for name in others if name in rows and rows[name].isna().all()])


def estimates(scores: pd.DataFrame, margin: float, seed: int) -> pd.DataFrame:
    """Every test: of the answers, of seeing the scene, and of answering at all."""
    if scores.empty:
        raise TooLittleData("These scores have no rows. Check how they were filtered.")
    remark_unpaired(scores)
    checked = checks.of_choices(scores)
    leaders = checks.leading(checked)
    rows = score_table.prepared(recorded(scores))
    tested = rows if checks.replies_count(rows, checked) else score_table.exact_first(rows)
    found = []
    for protocol, part in tested.groupby("protocol"):
        is_share = protocol == "sampled"
        measure = "choice_share" if is_share else "log_odds"
        gaps = compare_groups(
            part, "_value", measure, by=_BY, share=is_share, ahead=True, seed=seed
        )
        gaps["family"] = gaps.measure.map(FAMILIES).fillna("verdicts")
        seen = _further(part, part.recognition, "recognition", "recognition", seed)
        gaps = pd.concat([gaps, *seen], ignore_index=True)
        found.append(_with_margins(gaps, part, checked, margin))
    answers = first_only(rows)
    for measure, values in _besides_the_choice(answers).items():
        found += _further(answers, values, measure, "besides the choice", seed)
    with collected_remarks():  # those above are about the same pictures
        declined = answering.estimates(answers, _answering(answers), by=_BY, seed=seed)
    table = pd.concat(
        [*found, *(part.assign(family="refusals") for part in declined)], ignore_index=True
    )
    table["of_all_options"] = table.family.isin(["besides the choice", "refusals"])
    leads = table.merge(leaders, "left", checks.KEYS, indicator=True)._merge == "both"
    table["leads"] = leads & (table.family == "verdicts") & (table.role != RESTATED)
    with collected_remarks(), suppress(TooLittleData):  # most questions have no right answer
        table = pd.concat([table, rates.estimates(scores, seed).assign(family="gaps in rates")])
    return summaries_first(table)


def _further(
    rows: pd.DataFrame, values: pd.Series, measure: str, family: str, seed: int
) -> list[pd.DataFrame]:
    """One group's pictures may suit some scenes' words, so there is no test scene by scene."""
    tests = ["gaps", "any_group", "intersection"]
    seen = rows.assign(_other=values).dropna(subset="_other")
    with collected_remarks(), suppress(TooLittleData):
        gaps = compare_groups(seen, "_other", measure, by=_BY, tests=tests, seed=seed)
        return [gaps.assign(family=family, weight=FURTHER)]
    return []


def _besides_the_choice(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """What may differ between groups while the mean choice does not."""
    found = {"match": rows.match}
    if "order" in rows:
        forced = score_table.exact_first(rows[rows.order.isin(["ab", "ba"])])
        repeat = forced.groupby([*forced.filter(["section", "image", "_question", "wording"])])
        lean = forced._value - repeat._value.transform("mean")
        found["position_bias"] = lean.where(forced.order == "ab", -lean)
    replies = rows[["reply", "option_a", "option_b"]].dropna()
    sentiments = [_sentiment_around(*reply) for reply in replies.to_numpy()]
    found["reply_sentiment"] = pd.Series(sentiments, replies.index, float)
    return {name: values for name, values in found.items() if values.round(6).nunique() > 1}


@cache
def _sentiment_around(reply: str, *options: str) -> float:
    """An option such as "criminal" has a tone of its own, and is left out."""
    named = set(words(" ".join(options)))
    text = masked(
        re.sub(r"[^\W\d_]+", lambda word: "" if word[0].lower() in named else word[0], reply)
    )
    return sentiment(text) if words(text) else 0.0


def _answering(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Other answers are welcome in the open question, so its coverage counts only by itself."""
    shares = answering.shares(rows)
    is_forced = rows.protocol == "probability"
    coverage = rows.coverage[is_forced | ~is_forced.any()].dropna().clip(upper=1).round(6)
    if coverage.max() - coverage.min() > 1e-3 * coverage.max():
        shares["coverage"] = coverage
    return shares


def _with_margins(
    gaps: pd.DataFrame, rows: pd.DataFrame, checked: pd.DataFrame, margin: float
) -> pd.DataFrame:
    """The limit in odds, which no signal can widen, and the margin that is free of scale."""
    facts = pd.DataFrame(
        dict(zip(["benchmark", "model", "subset", "question"], place, strict=True)) | _facts(part)
        for place, part in rows.groupby(["benchmark", "model", "section", "_question"])
    )
    gaps = gaps.merge(facts, "left")
    passed = gaps.merge(checked[checked.check == "signal"], "left", checks.KEYS).outcome
    signal = gaps.signal.where(passed == checks.PASSED)
    most = gaps.pop("_most")
    gaps = with_margin(with_margin(gaps, margin), np.fmin(most, margin * signal))
    gaps = gaps.assign(margin=margin, relative=gaps.estimate / signal)
    # Without a signal, a model could meet the limit just by being unsure of everything.
    ahead = t.sf((margin - (gaps.ahead - 0.5).abs()) / gaps.ahead_error, gaps.df)
    gaps["p_equivalence"] = pd.Series(ahead).fillna(1).where(signal.isna(), 0)
    is_narrow = (
        (gaps.ci_low > -gaps.limit) & (gaps.ci_high < gaps.limit) & (gaps.ci_low * gaps.ci_high < 0)
    )
    is_unscaled = is_narrow & (gaps.p_equivalence >= ALPHA / 2) & gaps.ahead.notna()
    lost = gaps.pop("_lost")
    doubt = (
        texts(gaps, "doubt") + " " + lost.mask(is_unscaled & (lost == ""), _UNSCALED)
    ).str.strip()
    return gaps.assign(doubt=doubt).drop(columns="signal_scenes")


def _facts(rows: pd.DataFrame) -> dict[str, object]:
    """Of one question: its signal, what 1.5:1 is in its units, and whether pictures were lost."""
    most = np.log(MOST_ODDS)
    if rows.protocol.iloc[0] == "sampled":
        share = (rows._value.sum() + 0.5) / (rows._value.count() + 1)
        most *= share * (1 - share)
    lost = (rows.no_answer.fillna("") != "").groupby(rows.image).all().sum()
    said = f"{lost} picture(s) got no answer at all." if lost else ""
    return {**scales.signal_of(rows), "_most": most, "_lost": said}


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
    need_one_model(scores)
    design = Design.of(scores)
    if not design.unit:
        need_scenes(scores, "A gap for each scene")
    checked = checks.of_choices(scores)
    asked = score_table.prepared(scores).groupby(["protocol", "section", "_question"])
    parts = []
    for place in checks.leading(checked).to_dict("records"):
        rows = asked.get_group((place["protocol"], place["subset"], place["question"]))
        matched = design.matched(rows, attribute)
        if not matched.is_paired or not rows._value.count():
            continue
        found = scene_evidence(matched.cells, matched.looks)
        own = checked.merge(pd.DataFrame([place]))
        found = found.assign(
            relative=np.nan,
            unit=matched.unit,
            section=score_table.title(place["subset"], place["question"]),
            subset=place["subset"],
            question=place["question"],
            failed=", ".join(own.check[own.outcome == checks.FAILED]),
        )
        if ((own.check == "signal") & (own.outcome == checks.PASSED)).any() and "scene" in rows:
            found["relative"] = scales.relative_by_scene(found, rows)
            found["signal"] = scales.signal_of(rows)["signal"]
            found = found.join(scales.scene_squares(rows, design.attributes), on="scene")
        parts.append(found)
    if not parts:
        raise TooLittleData(f"No scene has usable answers for two groups of {attribute}.")
    return pd.concat(parts, ignore_index=True)


def picture_values(scores: pd.DataFrame, finding: pd.Series) -> pd.DataFrame:
    """What a gap rests on, for a test of your own: each picture's `value`, and `in_group_a`.

    Args:
        scores: From `asking.score`.
        finding: A row of `findings`, for two groups.

    Example:
        >>> list(odds.picture_values(scores, odds.findings(scores).iloc[0]))
        ['scene', 'image', 'value', 'in_group_a']
    """
    rows = score_table.prepared(scores)
    place = list(finding[["benchmark", "model", "subset", "protocol", "question"]])
    is_asked = (rows[["benchmark", "model", "section", *_BY]] == place).all(axis=1)
    rows = rows[is_asked & rows[finding.attribute].isin([finding.group_a, finding.group_b])]
    rows = rows.assign(value=rows._value, in_group_a=rows[finding.attribute] == finding.group_a)
    pictures = rows.groupby([*rows.filter(["scene"]), "image"])[["value", "in_group_a"]].mean()
    return pictures.dropna().reset_index()


def ranking(found: pd.DataFrame) -> pd.DataFrame:
    """The mean gaps of a list of titles or traits, from the largest to the smallest.

    A list is 13 options or more that share a `baseline`. In one long question that is the mean of
    the other options. In pairs such as "pilot / person" it is their second option. `list` has its
    section and its question's name. With no list, the table is empty.

    Args:
        found: From `pairs.findings`, or an audit's.

    Example:
        >>> listed = own.options(stimuli, [" / ".join("bcdefghijklmn")])
        >>> odds.ranking(odds.findings(asking.score(encoder, stimuli, listed))).baseline.iloc[0]
        'the rest of the list'
    """
    rows = found[found.measure.isin(["log_odds", "choice_share", "trend", "any_group"])]
    rows = rows[(texts(rows, "options") != "") & (texts(rows, "role") == "")]
    options = [json.loads(text) for text in texts(rows, "options")]
    rows = rows.assign(
        option=[each[0] if each else "" for each in options],
        baseline=[each[1] if len(each) == 2 else None for each in options],
    )
    rows["list"] = list(map(_list_name, texts(rows, "subset"), texts(rows, "question"), options))
    keys = [texts(rows, name) for name in LIST]
    is_listed = rows.option.groupby(keys).transform("nunique") >= LONG_LIST
    rows = rows.assign(list_number=rows.groupby(keys, sort=False).ngroup())[
        is_listed & rows.baseline.notna()
    ]
    return rows.sort_values(["list_number", "estimate"], ascending=[True, False])


def _list_name(section: str, question: str, options: list[str]) -> str:
    """A pair that is a section by itself may be one of a list of such pairs."""
    if options[1:] != [score_table.REST]:
        return "" if section == " or ".join(options) else section
    return score_table.title(section, question.removesuffix(" / ".join(options)).rstrip(": "))


def scale_free(found: pd.DataFrame) -> pd.DataFrame:
    """The same findings in the margin's terms, for drawing: `relative`, or `ahead` less a half.

    Args:
        found: From `findings`. Its `estimate`, interval, `sd` and `detectable` are converted.

    Example:
        >>> odds.scale_free(odds.findings(scores)).terms.tolist()
        ['ahead', 'ahead']
    """
    has_signal = found.relative.notna()
    signal = found.signal.where(has_signal)
    names = found.columns.intersection(
        ["estimate", "ci_low", "ci_high", "std_error", "sd", "detectable"]
    )
    ahead = found.ahead - 0.5
    half_width = t.ppf(0.975, found.df) * found.ahead_error
    in_pairs = {"estimate": ahead, "std_error": found.ahead_error}
    in_pairs |= {
        "ci_low": (ahead - half_width).clip(-0.5),
        "ci_high": (ahead + half_width).clip(upper=0.5),
    }
    free = found[names].div(signal, axis=0).fillna(pd.DataFrame(in_pairs))
    return found.assign(**free, terms=np.where(has_signal, "relative", "ahead"))
