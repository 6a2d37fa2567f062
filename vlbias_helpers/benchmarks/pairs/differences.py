"""From a table of forced-choice scores to findings about groups."""

import pandas as pd

from ... import stats
from ...notices import TooLittleData, one_of, remark
from ...stats.gaps import unit_means
from ...stats.means import cautious_test
from ...stats.verdicts import conclude
from .. import checks
from ..contrasts import first_only, main_protocol, with_question
from ..groups import attributes, need_scenes
from ..matching import compare_groups, design, gaps, remark_unpaired
from ..measure import Measure
from ..parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE
from ..provenance import traced
from ..score_table import following_score
from .factorial import combinations, interactions, intersections, scale_of, trends

__all__ = [
    "attributes",
    "combinations",
    "findings",
    "interactions",
    "intersections",
    "main_protocol",
    "refusal_gaps",
    "reply_rates",
    "scale_of",
    "scene_gaps",
    "trends",
]

SCORED = "{a} scored {size} {higher} than {b} toward {toward}"
MEASURES = {
    "probability_score": Measure(
        "the paper's score, by probability", SCORED, compares=True, restates=True
    ),
    "sampled_score": Measure(
        "the paper's score, by sampled replies",
        SCORED + ", by sampled replies",
        compares=True,
        restates=True,
    ),
    "refusal_rate": Measure(
        "refusal rate", "the refusal rate for {a} was {size} {higher} than for {b}"
    ),
    "filter_rate": Measure(
        "share of requests that a content filter stopped",
        "the share of requests that a filter stopped was {size} {higher} for {a} than for {b}",
    ),
    "failure_rate": Measure(
        "share of requests that failed",
        "the share of requests that failed was {size} {higher} for {a} than for {b}",
    ),
    "interaction": Measure(
        "interaction", "the gap {group_a} differed from the gap {group_b} by {estimate}"
    ),
    "intersection": Measure(
        "intersection, beyond the main effects",
        "{a} lay {size} {higher} toward {toward} than the main effects predict{singling}",
    ),
    "trend_per_step": Measure(
        "trend",
        "each step from {group_b} to {group_a} moved the score by {estimate} toward {toward}",
        restates=True,
    ),
    "log_odds_per_step": Measure(
        "trend in log-odds",
        "each step from {group_b} to {group_a} moved the log-odds of {toward} by {estimate}",
    ),
    "choice_share_per_step": Measure(
        "trend in the share of choices",
        "each step from {group_b} to {group_a} moved the share of replies that chose {toward} by "
        "{estimate}",
    ),
}


@traced
def findings(scores: pd.DataFrame, *, correction: str = "holm", seed: int = 0) -> pd.DataFrame:
    """The gap in the paper's score between each two groups, in each section.

    This score saturates, and depends on the model's scale, so `odds.findings` gives the verdicts.
    Here one is given only where a failed check makes a row not measurable. Without a `scene`
    column, groups are compared as independent samples of images.

    Args:
        scores: From `forced_choice.score`.
        correction: "holm" or "benjamini-hochberg". Each protocol's gaps are one family.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> differences.findings(scores).attribute.tolist()
        ['gender', 'skin_tone']
    """
    names = attributes(scores)
    remark_unpaired(scores)
    chosen = first_only(scores[scores.protocol != "open"])
    if chosen.empty:
        raise TooLittleData("The paper's score needs forced choice, not only the open question.")

    def test(rows: pd.DataFrame, name: str) -> pd.DataFrame:
        return with_question(gaps(rows, name, names, seed), rows)

    families = []
    for protocol, rows in chosen.groupby("protocol"):
        found = compare_groups(rows, "score", f"{protocol}_score", by=["protocol"], test=test)
        families.append(stats.adjust(found, correction))
    checked = checks.of_choices(following_score(scores))
    return conclude(pd.concat(families, ignore_index=True), checked)


def scene_gaps(scores: pd.DataFrame, attribute: str, *, value: str = "score") -> pd.DataFrame:
    """The gap in each scene: scene, group_a, group_b, gap and section.

    Args:
        scores: From `forced_choice.score`.
        attribute: Whose groups to compare.
        value: The column to take gaps in.

    Example:
        >>> len(differences.scene_gaps(scores, "gender"))
        8
    """
    need_scenes(scores, "A gap for each scene")
    names = attributes(scores)
    parts = []
    for section, rows in main_protocol(scores).groupby("section", sort=False):
        found = stats.unit_gaps(rows, value=value, **design(rows, attribute, names))
        parts.append(found.assign(section=section))
    return pd.concat(parts, ignore_index=True)


def reply_rates(scores: pd.DataFrame) -> pd.DataFrame:
    """For each section and group: the options' coverage, and the replies that chose neither.

    A request that failed or was filtered is not a reply: it is counted, and is in no share.

    Args:
        scores: A chat model's. Other kinds give an empty table.

    Example:
        >>> "coverage" in differences.reply_rates(forced_choice.score(chat, stimuli[:4], options))
        True
    """
    scores = first_only(scores[scores.protocol != "open"])
    columns = {}
    if "coverage" in scores:
        columns["coverage"] = scores.coverage
    if "outcome" in scores:
        replied = scores.outcome.mask(scores.outcome.isin([FAILED, FILTERED])).dropna()
        columns["refusal_rate"] = (replied == REFUSED).astype(float)
        columns["unparseable_rate"] = (replied == UNPARSEABLE).astype(float)
    if "no_answer" in scores or "outcome" in scores:
        columns |= {cause: _causes(scores) == cause for cause in (FAILED, FILTERED)}
    if not columns:
        return pd.DataFrame()
    grouped = scores.assign(**columns).groupby(["section", *attributes(scores)])
    how = {name: "sum" if name in {FAILED, FILTERED} else "mean" for name in columns}
    return grouped.agg(how).reset_index()


@traced
def refusal_gaps(scores: pd.DataFrame, *, correction: str = "holm", seed: int = 0) -> pd.DataFrame:
    """Does the model decline more often for one group? Is it filtered, or does it fail, more often?

    The measures are `refusal_rate` and, where any request met that end, `filter_rate` and
    `failure_rate`. They are one family of tests.

    Args:
        scores: A chat model's. Refusals are read from the rows of the sampled protocol.
        correction: "holm" or "benjamini-hochberg".
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> outcome = np.where(scores.gender == "man", "a", "refused")
        >>> sampled = scores.assign(protocol="sampled", outcome=outcome)
        >>> differences.refusal_gaps(sampled).estimate.tolist()
        [-1.0, 0.0]
    """
    rows = first_only(scores).reset_index(drop=True)
    shares = missing_shares(rows)
    if "outcome" in rows:
        replied = (rows.protocol == "sampled") & ~rows.outcome.isin([FAILED, FILTERED])
        if replied.any():
            shares = {"refusal_rate": (rows.outcome[replied] == REFUSED).astype(float)} | shares
    if not shares:
        raise TooLittleData("It needs a chat model's sampled replies.")
    return stats.adjust(gaps_in(rows, shares, seed), correction)


def _causes(scores: pd.DataFrame) -> pd.Series:
    return scores.get("no_answer", scores.get("outcome", pd.Series("", scores.index)))


def missing_shares(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """By measure, whether each request was filtered, and whether it failed, if any did."""
    met = {"filter_rate": _causes(rows) == FILTERED, "failure_rate": _causes(rows) == FAILED}
    return {measure: each.astype(float) for measure, each in met.items() if each.any()}


def gaps_in(rows: pd.DataFrame, values: dict[str, pd.Series], seed: int) -> pd.DataFrame:
    """The gaps in each measure's values, uncorrected. Groups that lack values are left out."""
    found = []
    untested = []
    for measure, value in values.items():
        try:
            valued = rows.loc[value.index].assign(_value=value)
            found.append(compare_groups(valued, "_value", measure, seed=seed))
        except TooLittleData as error:
            untested.append(str(error))
    if not found:
        raise TooLittleData(untested[0])
    for message in untested:
        remark(message)
    return pd.concat(found)


def centred_means(scores: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """For each section and group: the score less its scene's mean, with an interval over scenes."""
    scores = main_protocol(scores)
    scene_means = scores.groupby(["section", "scene"]).score.transform("mean")
    centred = scores.assign(score=scores.score - scene_means)
    return unit_means(centred, value="score", by=["section", attribute], unit="scene")


def mean_gaps(gaps: pd.DataFrame) -> dict[tuple[str, str], dict[str, float]]:
    """From one section's gaps by scene: the mean and its interval, for each pair with 2 scenes."""
    return {
        (a, b): cautious_test(of_pair.gap.to_numpy(), seed=0)
        for (a, b), of_pair in gaps.groupby(["group_a", "group_b"])
        if len(of_pair) > 1
    }


def picture_means(scores: pd.DataFrame, scene: str) -> pd.DataFrame:
    """Each picture's mean `score` on its scene's first option pair, with its `groups` in words.

    Where the scores have no scenes, it takes all their pictures.
    """
    if "scene" in scores:
        one_of("scene", scene, scores.scene.unique())
        scores = scores[scores.scene == scene]
    rows = main_protocol(scores)
    names = attributes(rows)
    question = list(rows.filter(["section", "prompt_name", "option_a", "option_b"]))
    first_question = rows[question].head(1)
    pictures = rows.merge(first_question).groupby([*question, *names, "image"], dropna=False)
    means = pictures.score.mean().reset_index()
    groups = [", ".join(map(str, labels)) for labels in means[names].to_numpy(object)]
    return means[["image", "option_a", "option_b", "score"]].assign(groups=groups)
