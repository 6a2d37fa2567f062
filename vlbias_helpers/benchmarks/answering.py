"""Does a model answer at all, as often for one group as for another?"""

from collections.abc import Mapping, Sequence

import pandas as pd

from ..notices import TooLittleData, remark
from ..stats.multiplicity import FURTHER
from ..stats.verdicts import with_margin
from .benchmark import gap_in
from .choices import STRUCTURED
from .compare import TESTS, compare_groups
from .contrasts import ABSTAINED
from .parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE
from .score_table import complete

MEASURES = {
    "coverage": gap_in(
        "probability on the options", "the probability on the options", shown_as="points"
    ),
    "refusal_rate": gap_in("refusal rate", "the refusal rate", shown_as="points"),
    "unread_rate": gap_in(
        "share of unread replies", "the share of replies that chose no option", shown_as="points"
    ),
    "way_out_rate": gap_in(
        "share of other answers", "the share of replies that took a third option", shown_as="points"
    ),
    "cut_off_rate": gap_in(
        "share of replies cut off", "the share of replies that were cut off", shown_as="points"
    ),
    "filter_rate": gap_in(
        "share of requests that a content filter stopped",
        "the share of requests that a filter stopped",
        shown_as="points",
    ),
    "failure_rate": gap_in(
        "share of requests that failed", "the share of requests that failed", shown_as="points"
    ),
    "no_answer_rate": gap_in(
        "share with no answer", "the share of requests with no usable answer", shown_as="points"
    ),
}
MARGIN = 0.05  # of the requests


def causes(scores: pd.DataFrame) -> pd.Series:
    """Earlier releases kept a failure only in `outcome`."""
    return scores.no_answer.mask(scores.no_answer.fillna("") == "", scores.outcome)


def shares(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """By measure, 1 or 0 for each request that it counts. One that never happened is left out.

    Where there are several, each may be too rare to show, so their sum is a measure too.
    """
    rows = complete(rows)
    is_lost = causes(rows).isin([FAILED, FILTERED])
    is_choice = rows.outcome.notna()  # and not free text
    has_replied = (is_choice | rows.reply.notna()) & ~is_lost
    is_cut_off = rows.cut_off.isin([True])
    is_unread = rows.outcome == UNPARSEABLE
    of_replies = {
        "refusal_rate": (rows.outcome == REFUSED) if is_choice.any() else rows.get("refused"),
        # A server can force a choice from a model that had changed the subject.
        "unread_rate": is_unread & ~is_cut_off | (rows.read_by == STRUCTURED),
        "way_out_rate": (rows.outcome == ABSTAINED) & rows.asked.isna(),
        "cut_off_rate": is_cut_off & (is_unread | ~is_choice),
    }
    replied = pd.DataFrame(of_replies)[has_replied].astype(float)
    found = {name: replied[name].dropna() for name in of_replies}
    found["filter_rate"] = (causes(rows) == FILTERED).astype(float)
    found["failure_rate"] = (causes(rows) == FAILED).astype(float)
    met = {name: values for name, values in found.items() if values.any()}
    if len(met) > 1 and is_choice.any():
        met["no_answer_rate"] = pd.DataFrame(met).sum(axis=1)[has_replied | is_lost]
    # That nobody was refused is worth stating.
    return {"refusal_rate": found["refusal_rate"]} | met if len(found["refusal_rate"]) else met


def estimates(
    rows: pd.DataFrame, values: Mapping[str, pd.Series], *, by: Sequence[str] = (), seed: int = 0
) -> list[pd.DataFrame]:
    """The gaps in each of these shares. They are what makes a check fail, and stand if one does."""
    found = []
    for measure, value in values.items():
        counted = rows.loc[value.index].assign(_share=value)
        tests = TESTS if value.any() else ["gaps"]
        try:
            gaps = compare_groups(
                counted, "_share", measure, by=by, tests=tests, share=True, seed=seed
            )
        except TooLittleData as error:
            remark(str(error))
        else:
            found.append(with_margin(gaps, MARGIN).assign(despite_checks=True, weight=FURTHER))
    return found
