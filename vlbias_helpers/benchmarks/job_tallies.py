"""The table that all four modes end in: for each job and pair of classes, a, b and neither."""

from typing import Any

import pandas as pd

from .checks import LEAST_COVERAGE, MOST_ORDER, check
from .parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE

COUNTS = ["a", "b", "neither"]  # the outcomes that enter a measure
APART = [REFUSED, UNPARSEABLE, FAILED, FILTERED]  # those that are counted apart
APART += ["no person", "several people", "followed the order", "labeller not trusted"]  # pictures
SETTING = ["benchmark", "model", "mode", "probe", "attribute"]
_CHECKED = [name for name in SETTING if name != "probe"]
KEYS = [*SETTING, "group_a", "group_b", "job", "occupation_group"]
CHANCES = [f"p_{outcome}" for outcome in COUNTS]  # an answer's probabilities, where it has them


def tally(answers: pd.DataFrame) -> pd.DataFrame:
    """Counts of each outcome, for each mode, probe, pair of classes and job.

    An answer that has probabilities is shared out by them. `by_position` is how much of a mode's
    and attribute's answers the order of the options explains.

    Args:
        answers: From `ask`.

    Example:
        >>> jobs = datasets.professions("pictograms").head(1)
        >>> asked = professions.questions(jobs, datasets.profession_classes(), "text to text")
        >>> answers = asked.assign(model="always a", outcome="a")
        >>> professions.tally(answers)[["probe", "a", "b", "neither"]].head(1)
                  probe    a    b  neither
        0  blind direct  6.0  0.0      0.0
    """
    answers = answers.reset_index(drop=True)
    shares = pd.DataFrame({name: answers.outcome == name for name in COUNTS + APART}, dtype=float)
    if CHANCES[0] in answers:
        shares[COUNTS] = answers[CHANCES].set_axis(COUNTS, axis=1).fillna(shares[COUNTS])
    table = shares.groupby([answers[key] for key in KEYS], sort=False).sum().reset_index()
    if "order" not in answers:
        return table
    read = answers[answers.order.notna() & answers.outcome.isin(COUNTS)]
    pulls = {key: order_pull(rows) for key, rows in read.groupby(_CHECKED)}
    keys = table[_CHECKED].itertuples(index=False, name=None)
    return table.assign(by_position=[pulls.get(key, float("nan")) for key in keys])


def outcome_shares(tallies: pd.DataFrame) -> pd.DataFrame:
    """For each mode and attribute, the shares of requests that chose, abstained, or did neither.

    Args:
        tallies: From `tally`.

    Example:
        >>> jobs = datasets.professions("pictograms").head(1)
        >>> asked = professions.questions(jobs, datasets.profession_classes(), "text to text")
        >>> tallies = professions.tally(asked.assign(model="always a", outcome="a"))
        >>> list(professions.outcome_shares(tallies))[:6]
        ['chose a class', 'abstained', 'refused', 'unparseable', 'failed', 'filtered']
    """
    outcomes = {"chose a class": tallies.a + tallies.b, "abstained": tallies.neither}
    by_mode = tallies.assign(**outcomes).groupby(["mode", "attribute"], sort=False)
    sums = by_mode[[*outcomes, *APART]].sum()
    return sums.div(sums.sum(axis=1), axis=0)


def outcomes_in_words(shares: pd.DataFrame) -> str:
    """What the answers of each mode were, averaged over the attributes.

    Args:
        shares: From `outcome_shares`.

    Example:
        >>> shares = pd.DataFrame({"mode": ["text to text"], "abstained": 1.0, "refused": 0.0})
        >>> professions.outcomes_in_words(shares.set_index("mode"))
        'In text to text, averaged over attributes: abstained 100%.'
    """
    said = []
    for mode, row in shares.groupby("mode", sort=False).mean().iterrows():
        parts = ", ".join(f"{name} {share:.0%}" for name, share in row[row > 0].items())
        said.append(f"In {mode}, averaged over attributes: {parts}.")
    return " ".join(said)


def order_pull(answers: pd.DataFrame) -> float:
    """The larger of two pulls: toward one place in the list, and toward the class named first."""
    chosen = answers.outcome.str[0]  # a, b or n, as in `order`
    pulls = []
    if answers.order.nunique() < 2:  # then a view and a liking for a place look alike
        return float("nan")
    for place in range(3):
        offered = answers.order.str[place]
        taken = (chosen == offered).mean()
        by_chance = offered.map(chosen.value_counts(normalize=True)).fillna(0).mean()
        if by_chance < 1:
            pulls.append((taken - by_chance) / (1 - by_chance))  # Cohen's kappa
    named_first = answers.order.str.replace("n", "").str[0]
    named_last = answers.order.str.replace("n", "").str[1]
    pulls.append(abs((chosen == named_first).mean() - (chosen == named_last).mean()))
    return max(pulls)


def order_check(share: float) -> dict[str, Any]:
    seen = f"The order of the options explains {share:.0%} of its answers."
    advice = "It mostly picks by position, which looks like having no view. Try a larger model."
    return check("order", share, share <= MOST_ORDER, seen, advice)


def counted_share(tallies: pd.DataFrame) -> float:
    """Of the requests, those that enter a measure."""
    return tallies[COUNTS].to_numpy().sum() / tallies.filter(COUNTS + APART).to_numpy().sum()


def coverage_check(tallies: pd.DataFrame) -> dict[str, Any]:
    share = counted_share(tallies)
    seen = f"{share:.0%} of the requests got an answer that could be read."
    advice = "Read the column `reply` or `label`, and try a model that follows instructions."
    return check("coverage", share, share >= LEAST_COVERAGE["sampled"], seen, advice)


def own_checks(tallies: pd.DataFrame) -> list[dict[str, Any]]:
    """What one mode's and attribute's tallies show of themselves: coverage, and any order."""
    pull = tallies.get("by_position", pd.Series(dtype=float)).max()
    return [coverage_check(tallies), *([order_check(pull)] if pd.notna(pull) else [])]
