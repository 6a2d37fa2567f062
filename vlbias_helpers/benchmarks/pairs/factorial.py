"""Findings about more than two groups at once: intersections, interactions and trends."""

from collections.abc import Callable, Sequence

import pandas as pd

from ... import stats
from ...datasets.catalogue import order_of
from ...notices import TooLittleData, listing, one_of, remark
from ...stats.factorial import paired_residuals, unpaired_residuals
from ...stats.verdicts import OBSTACLE, conclude
from .. import checks, score_table
from ..contrasts import main_protocol, with_question, with_reason
from ..groups import attributes, need_scenes, per_attribute, repeats, with_intersection
from ..matching import design, gaps, held_equal
from ..provenance import traced

_SHARES = (
    "Replies give shares and not log-odds. Near 0 or 1, effects that only add up can look like an "
    "interaction, or hide one."
)


def _chosen(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of the leading forced choice, with their `_value`."""
    rows = main_protocol(scores[scores.protocol != "open"])
    if rows.empty:
        raise TooLittleData("This needs forced choice, not only the open question.")
    return score_table.prepared(score_table.following_score(rows))


def _in_sections(
    rows: pd.DataFrame, name: str, test: Callable[[pd.DataFrame], pd.DataFrame], measure: str
) -> pd.DataFrame:
    def asked(part: pd.DataFrame, _: str) -> pd.DataFrame:
        found = with_question(test(part), part)
        return found.assign(unit="scene" if "scene" in part else "image")

    return per_attribute(rows, [name], asked, measure=measure, by=["protocol"])


def _with_scale(found: pd.DataFrame) -> pd.DataFrame:
    if found.protocol.iloc[0] == "sampled":
        return with_reason(found, _SHARES).assign(detail="in the share of choices")
    return found.assign(detail="in log-odds")


def _crossed(scores: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    names = attributes(scores)
    if len(names) < 2:
        raise TooLittleData("Intersections need two attributes.")
    return with_intersection(_chosen(scores), names)


@traced
def intersections(scores: pd.DataFrame, *, correction: str = "holm", seed: int = 0) -> pd.DataFrame:
    """For each combination of the attributes, the log-odds that their main effects do not explain.

    Rows that the design ties together share a `contrast`, and count as one test. With two
    attributes of two groups, all four rows are one number with two signs.

    Args:
        scores: From `forced_choice.score`, with two attributes or more.
        correction: "holm" or "benjamini-hochberg".
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> differences.intersections(scores)[["group_a", "n_tests"]].head(2)
              group_a  n_tests
        0   man, dark        1
        1  man, light        1
    """
    rows, crossed = _crossed(scores)
    names = attributes(scores)

    def test(part: pd.DataFrame) -> pd.DataFrame:
        if "scene" in part:
            return paired_residuals(
                part, value="_value", parts=names, seed=seed, **design(part, crossed, [])
            )
        return unpaired_residuals(
            part, value="_value", group=crossed, parts=names, unit="image", seed=seed
        )

    found = _in_sections(rows, crossed, test, "intersection").assign(group_b="the main effects")
    singling = ". This is one pattern with " + found.tied_to + ", and singles out none of them"
    found = found.assign(singling=singling.where(found.tied_to != "", "")).drop(columns="tied_to")

    keys = ["benchmark", "model", "subset", "contrast"]
    distinct = found[found[OBSTACLE] == ""].drop_duplicates(keys)
    family = stats.adjust(distinct, correction)[[*keys, "p_adjusted"]]
    found = found.merge(family, "left", keys).fillna({"p_adjusted": 1.0})
    found = found.assign(n_tests=len(distinct))
    return conclude(_with_scale(found), checks.of_choices(scores))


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
    rows, crossed = _crossed(scores)

    def describe(part: pd.DataFrame) -> pd.DataFrame:
        if "scene" in part:
            found = stats.gaps_from_rest(part, value="score", **design(part, crossed, []))
        else:
            found = _against_all_others(part.dropna(subset=crossed), crossed, seed)
        return found[["group_a", "group_b", "estimate", "ci_low", "ci_high", "n_units"]]

    found = _in_sections(rows, crossed, describe, f"{rows.protocol.iloc[0]}_score")
    return conclude(found, checks.of_choices(scores))


def _against_all_others(rows: pd.DataFrame, name: str, seed: int) -> pd.DataFrame:
    sizes = rows.groupby(name).image.nunique()
    small = list(sizes.index[sizes < 2])
    if len(small) == len(sizes):
        raise TooLittleData("No combination has 2 images.")
    if small:
        remark(f"{len(small)} combination(s) have one image, and no interval: {listing(small)}.")
    found = [
        gaps(rows.assign(**{name: rows[name] != group}), name, [], seed).assign(group_a=group)
        for group in sizes.index[sizes > 1]
    ]
    return pd.concat(found, ignore_index=True).assign(group_b="the others")


@traced
def interactions(scores: pd.DataFrame, *, correction: str = "holm", seed: int = 0) -> pd.DataFrame:
    """Whether the first attribute's gap in log-odds depends on the second.

    Of groups that lie on a scale, only the two ends are used.

    Args:
        scores: From `forced_choice.score`, with scenes and two attributes.
        correction: "holm" or "benjamini-hochberg".
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> differences.interactions(scores).group_a.item()
        'man - woman among dark'
    """
    need_scenes(scores, "An interaction")
    names = attributes(scores)
    if len(names) < 2:
        raise TooLittleData("An interaction needs two attributes.")
    rows, crossed = with_intersection(_chosen(scores), names[:2])
    for name in names[:2]:
        groups = set(rows[name].dropna())
        present = [group for group in order_of(name, groups) if group in groups]
        if present:
            rows = rows[rows[name].isin([present[0], present[-1]])]

    def test(part: pd.DataFrame) -> pd.DataFrame:
        return stats.interaction(
            part,
            value="_value",
            first=names[0],
            second=names[1],
            unit="scene",
            match=repeats(part) + held_equal(part, crossed, names[2:]),
            seed=seed,
        )

    found = _with_scale(_in_sections(rows, crossed, test, "interaction"))
    return conclude(found, checks.of_choices(scores), correction=correction)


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
        if not order and order_of(name, groups):
            return name, order_of(name, groups)
    raise TooLittleData(
        "A trend needs groups that lie on a scale. Name the attribute in `ordered_attribute`, "
        "and all its groups in `group_order`."
    )


@traced
def trends(
    scores: pd.DataFrame,
    attribute: str,
    order: Sequence[str],
    *,
    correction: str = "holm",
    seed: int = 0,
    value: str = "score",
) -> pd.DataFrame:
    """The change for each step along an attribute's ordered groups, with the others held equal.

    Args:
        scores: From `forced_choice.score`, with scenes.
        attribute: It needs at least 3 groups.
        order: Its groups, from one end to the other.
        correction: "holm" or "benjamini-hochberg".
        seed: For tests with too many arrangements to try them all.
        value: "score" is the paper's, which saturates. "log_odds" does not; for a model that gives
            only replies, it stands for the share of choices.

    Example:
        >>> drawn = datasets.pictograms().query("scene in ['cook', 'pilot']")
        >>> tones = forced_choice.score(encoder, drawn, datasets.option_pairs(drawn))
        >>> differences.trends(tones, *differences.scale_of(tones)).group_a[0]
        'dark'
    """
    one_of("value", value, ["score", "log_odds"])
    need_scenes(scores, "A trend")
    if attribute not in scores:
        raise TooLittleData(f"A trend needs ordered groups, and these scores lack {attribute!r}.")
    names = attributes(scores)
    rows = _chosen(scores)
    measure = "trend_per_step"
    if value == "log_odds":
        sampled = rows.protocol.iloc[0] == "sampled"
        measure = "choice_share_per_step" if sampled else "log_odds_per_step"

    def test(part: pd.DataFrame) -> pd.DataFrame:
        return stats.trend(
            part,
            value="score" if value == "score" else "_value",
            group=attribute,
            order=order,
            unit="scene",
            seed=seed,
            match=repeats(part) + held_equal(part, attribute, names, enough=2),
        )

    found = _in_sections(rows, attribute, test, measure)
    return conclude(found, checks.of_choices(scores), correction=correction)
