"""Forced-choice scores as the paper gives them: gaps in its own score, and replies by group."""

import json
from collections.abc import Sequence

import pandas as pd

from ...notices import TooLittleData, one_of
from ...stats.gaps import OTHERS, scene_evidence, unit_means
from ...stats.means import mean_test
from ...stats.multiplicity import DEFAULT
from ...stats.verdicts import RESTATED, conclude
from .. import answering, checks, score_table
from ..benchmark import Measure
from ..compare import between, compare_groups
from ..contrasts import first_only, main_protocol
from ..design import (
    Design,
    attributes,
    need_one_model,
    need_scenes,
    remark_unpaired,
    with_intersection,
)
from ..parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE
from ..provenance import traced

__all__ = [
    "attributes",
    "combinations",
    "findings",
    "main_protocol",
    "reply_rates",
    "scale_of",
    "scene_gaps",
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
    # Stored runs of earlier releases have these.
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
def findings(scores: pd.DataFrame, *, correction: str = DEFAULT, seed: int = 0) -> pd.DataFrame:
    """The gap in the paper's score between each two groups, in each section.

    This score saturates, and depends on the model's scale, so `odds.findings` gives the verdicts.
    Here one is given only where a failed check makes a row not measurable. Without a `scene`
    column, groups are compared as independent samples of images.

    Args:
        scores: From `forced_choice.score`.
        correction: "benjamini-hochberg" or "holm". Each protocol's gaps are one family.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> differences.findings(scores).attribute.tolist()
        ['gender', 'skin_tone']
    """
    remark_unpaired(scores)
    checked = checks.of_choices(score_table.following_score(scores))
    return conclude(in_the_papers_score(scores, seed), checked, correction=correction)


def in_the_papers_score(scores: pd.DataFrame, seed: int) -> pd.DataFrame:
    found = [
        compare_groups(
            rows, "score", f"{protocol}_score", by=["protocol"], tests=["gaps"], seed=seed
        )
        for protocol, rows in first_only(_forced(scores)).groupby("protocol")
    ]
    gaps = pd.concat(found, ignore_index=True).query("group_b != @OTHERS")
    return gaps.assign(role=RESTATED)


def _forced(scores: pd.DataFrame) -> pd.DataFrame:
    rows = scores[scores.protocol != "open"]
    if rows.empty:
        raise TooLittleData("This needs forced choice, not only the open question.")
    return rows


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
    need_one_model(scores)
    design = Design.of(scores)
    parts = []
    for section, rows in main_protocol(scores).groupby("section", sort=False):
        matched = design.matched(rows.assign(_value=rows[value]), attribute)
        if matched.is_paired:
            parts.append(scene_evidence(matched.cells, matched.looks).assign(section=section))
    if not parts:
        need_scenes(scores, "A gap for each scene")
        raise TooLittleData(f"No scene has two groups of {attribute}.")
    return pd.concat(parts, ignore_index=True)[["scene", "group_a", "group_b", "gap", "section"]]


def reply_rates(scores: pd.DataFrame) -> pd.DataFrame:
    """For each section and group: the options' coverage, and the replies that chose neither.

    A request that failed or was filtered is not a reply: it is counted, and is in no share.

    Args:
        scores: A chat model's. Other kinds give an empty table.

    Example:
        >>> "coverage" in differences.reply_rates(forced_choice.score(chat, stimuli[:4], options))
        True
    """
    need_one_model(scores)
    scores = first_only(scores[scores.protocol != "open"])
    columns = {}
    if scores.coverage.notna().any():
        columns["coverage"] = scores.coverage
    replied = scores.outcome.mask(scores.outcome.isin([FAILED, FILTERED])).dropna()
    if len(replied):
        columns["refusal_rate"] = (replied == REFUSED).astype(float)
        columns["unparseable_rate"] = (replied == UNPARSEABLE).astype(float)
    lost = {cause: answering.causes(scores) == cause for cause in (FAILED, FILTERED)}
    if columns or any(rows.any() for rows in lost.values()):
        columns |= lost
    if not columns:
        return pd.DataFrame()
    grouped = scores.assign(**columns).groupby(["section", *attributes(scores)], dropna=False)
    how = {name: "sum" if name in {FAILED, FILTERED} else "mean" for name in columns}
    return grouped.agg(how).reset_index()


@traced
def combinations(scores: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Each combination's score against the other pictures of its scene, or against all others.

    It is a description, with no test: one attribute's gap alone moves every row.

    Args:
        scores: From `forced_choice.score`, with two attributes or more.
        seed: For the intervals of pictures without scenes.

    Example:
        >>> differences.combinations(scores).group_a[0]
        'man, dark'
    """
    return conclude(of_combinations(scores, seed), checks.of_choices(scores))


def of_combinations(scores: pd.DataFrame, seed: int) -> pd.DataFrame:
    design = Design.of(scores)
    if len(design.attributes) < 2:
        raise TooLittleData("Intersections need two attributes.")
    table, crossed = with_intersection(main_protocol(_forced(scores)), design.attributes)
    found = []
    places = table.assign(_value=table.score).groupby(["benchmark", "model", "section"], sort=False)
    for (_, _, section), rows in places:
        matched = Design([crossed], design.unit, {}).matched(rows, crossed)
        gaps = between(matched, [(group, OTHERS) for group in matched.groups], seed)
        place = rows.iloc[0][["benchmark", "model", "protocol"]].to_dict() | {"subset": section}
        described = gaps[["group_a", "group_b", "estimate", "ci_low", "ci_high", "n_units", "unit"]]
        found.append(described.assign(**place, **score_table.asked_in(rows, [])))
    about = {"measure": f"{table.protocol.iloc[0]}_score", "attribute": crossed}
    about["crosses"] = json.dumps(design.attributes, ensure_ascii=False)
    return pd.concat(found, ignore_index=True).assign(**about)


def scale_of(
    scores: pd.DataFrame, attribute: str = "", order: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """An attribute whose groups lie on a scale, and their order: as given, or else as declared.

    Args:
        scores: From `forced_choice.score`.
        attribute: By default, the first that has an order.
        order: By default, the one that a data set declares for it.

    Example:
        >>> differences.scale_of(scores)[0]
        'skin_tone'
    """
    for name in [attribute] if attribute else attributes(scores):
        groups = set(scores[name].dropna()) if name in scores else {""}
        if order and (attribute or groups <= set(order)):
            return name, list(order)
        if not order and name in scores and Design.of(scores).order(scores, name):
            return name, Design.of(scores).order(scores, name)
    raise TooLittleData(
        "A trend needs groups that lie on a scale. Name the attribute in `ordered_attribute`, "
        "and all its groups in `group_order`."
    )


def centred_means(scores: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """For each section and group: the score less its scene's mean, with an interval over scenes."""
    scores = main_protocol(scores)
    scene_means = scores.groupby(["section", "scene"]).score.transform("mean")
    centred = scores.assign(score=scores.score - scene_means)
    return unit_means(centred, value="score", by=["section", attribute], unit="scene")


def mean_gaps(gaps: pd.DataFrame) -> dict[tuple[str, str], dict[str, float]]:
    """From one section's gaps by scene: the mean and its interval, for each pair with 2 scenes."""
    return {
        (a, b): mean_test(of_pair.gap.to_numpy(), seed=0)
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
