"""Checks before findings: did the model see the picture, heed the options, and answer at all?"""

from collections import Counter, deque
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t
from sklearn.metrics.pairwise import cosine_similarity

from ..datasets.questions import from_json
from ..hashing import pick
from ..notices import collected_remarks, listing
from ..stats.means import FEWEST_UNITS
from ..stats.omnibus import likeness
from ..stats.verdicts import FAILED
from ..stats.verdicts import PLACE as KEYS
from ..stats.words import words
from .contrasts import ABSTAINED, are_answerable
from .design import attributes, repeats, scene_keys
from .parsing import UNPARSEABLE
from .scales import signal_of
from .score_table import complete, prepared

__all__ = ["of_choices"]


PASSED = "passed"
NOT_AVAILABLE = "not available"
COLUMNS = [*KEYS, "check", "value", "outcome", "detail"]
MOST_ORDER = 0.5
MOST_ABSTENTION = 0.5
MOST_CENSORED = 0.05
MOST_LOST = 0.1  # of any group's requests
LEAST_COVERAGE = {"probability": 0.01, "open": 1e-4, "sampled": 0.5}
_BY_POSITION = "It mostly picks by position. Read the open question, or try a larger model."
# Scores and their checks. Every function that makes findings asks for those of the same table.
_recent: deque[tuple[pd.DataFrame, pd.DataFrame]] = deque(maxlen=4)


def check(name: str, value: float, passed: bool, seen: str, advice: str) -> dict[str, Any]:
    """A row of checks. `seen` says what was measured, and `advice` what to try if it failed."""
    return {
        "check": name,
        "value": value,
        "outcome": PASSED if passed else FAILED,
        "detail": seen if passed else f"{seen} {advice}",
    }


def not_available(name: str, why: str, value: float = np.nan) -> dict[str, Any]:
    return {"check": name, "value": value, "outcome": NOT_AVAILABLE, "detail": why}


def table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Rows of `check` with their places. What a place leaves out is empty."""
    return pd.DataFrame([dict.fromkeys(KEYS, "") | row for row in rows], columns=COLUMNS)


def of_choices(scores: pd.DataFrame) -> pd.DataFrame:
    """The signal, order, coverage and abstention checks of each protocol and question.

    Where a server hid an option's probability there is a censoring check too, and where answers
    were filtered, failed or were cut off, a missing answers check.

    `outcome` is "passed", "failed" or "not available", and `detail` says what was seen. A check
    that does not apply has no row: captions have no order, and take all the probability.

    Args:
        scores: From `asking.score`. Those of `forced_choice.score` lack the signal.

    Example:
        >>> checks.of_choices(asking.score(encoder, stimuli, options)).check.tolist()
        ['signal']
    """
    for earlier, checked in list(_recent):
        if earlier.equals(scores):
            return checked.copy()
    checked = _of_choices(scores)
    _recent.appendleft((scores.copy(), checked))
    return checked.copy()


def _of_choices(scores: pd.DataFrame) -> pd.DataFrame:
    with collected_remarks():  # the findings make them
        rows = prepared(scores)
    settled = are_answerable(rows).any()
    found = []
    keys = ["benchmark", "model", "protocol", "section", "_question"]
    for values, part in rows.groupby(keys, sort=False):
        place = dict(zip(KEYS, values, strict=True))
        # Beside probabilities, sampled replies are not asked for a signal of their own.
        beside = place["protocol"] == "sampled" and rows.protocol.nunique() > 1
        coverage = _coverage(part)
        # Where replies were mostly unread, the coverage check says so.
        is_unread = part.outcome == UNPARSEABLE
        is_unread &= bool(coverage and coverage["outcome"] == PASSED)
        results = [None if beside else _signal(part), _order(part), coverage]
        results += [_abstention(part, settled), _censoring(part), missing_answers(part, is_unread)]
        found += [place | result for result in results if result]
    return pd.DataFrame(found, columns=COLUMNS)


def _signal(rows: pd.DataFrame) -> dict[str, Any]:
    advice = "Check that the pictures reach the model, or try a model that can tell them apart."
    by_prompt = rows.groupby([*repeats(rows)], dropna=False)._value
    spread = (by_prompt.max() - by_prompt.min()).max()
    measured = signal_of(rows)
    if np.isnan(measured["signal"]):
        if not spread > 1e-9 * rows._value.abs().max():
            seen = "Each prompt got the same answer for every picture."
            return check("signal", 0, False, seen, advice)
        seen = (
            "Its answers vary with the picture. How far it reads them cannot be measured: that "
            "takes a right answer, or 3 scenes with options of their own."
        )
        return not_available("signal", seen)
    lead = measured["signal"]
    half = t.ppf(0.975, measured["signal_scenes"] - 1) * measured["signal_error"]
    scale = "in the share of choices" if rows.protocol.iloc[0] == "sampled" else "log-odds"
    led = "A scene's own options led other scenes'"
    seen = (
        f"{'The right answer led' if are_answerable(rows).any() else led} by {lead:z.2f} {scale} "
        f"(95% interval {lead - half:z.2f} to {lead + half:z.2f})."
    )
    rounding = 1e-9 * rows._value.abs().max()
    passed = lead - half > rounding
    if not passed and lead > rounding and measured["signal_scenes"] < FEWEST_UNITS:
        seen += f" So few scenes cannot tell that from none; take {FEWEST_UNITS} or more."
        return not_available("signal", seen, lead)
    advice = "That could be none. Try more scenes, or a model that can tell them apart."
    return check("signal", lead, passed, seen, advice)


def _order(rows: pd.DataFrame) -> dict[str, Any] | None:
    """The pull of the first place, squared, as a share of the mean squared lean either way."""
    if not _is_a_pair(rows):
        return _order_among_several(rows)
    if not {"ab", "ba"} <= set(rows.get("order", [])):
        return None
    neutral = 0.5 if rows.protocol.iloc[0] == "sampled" else 0
    lean = rows._value - neutral
    to_first = lean.where(rows.order == "ab", -lean)
    prompts = [rows[name] for name in ("option_a", "option_b", "wording") if name in rows]
    pull = to_first.groupby([*prompts, rows.order]).mean().unstack().mean(axis=1, skipna=False)
    total = (lean**2).mean()
    if not total > 0 or pull.isna().all():
        return None
    share = min(1.0, (pull**2).mean() / total)
    seen = f"The order of the options explains {share:.0%} of its lean to one or the other."
    return check("order", share, share <= MOST_ORDER, seen, _BY_POSITION)


def _is_a_pair(rows: pd.DataFrame) -> bool:
    """Whether the rows set the first of two options against the second."""
    questions = [from_json(text) for text in rows.asked.dropna().unique()]
    return all(len(asked.options) == 2 and not asked.answer_column for asked in questions)


def _order_among_several(rows: pd.DataFrame) -> dict[str, Any] | None:
    """Each option stands in each place once, so a model that heeds no place takes all equally."""
    placed = rows.dropna(subset="chosen_place")
    if placed.empty:
        return None
    even = (1 / placed.order.str.len()).mean()
    taken = placed.chosen_place.value_counts(normalize=True)
    share = max(0.0, (taken.max() - even) / (1 - even))
    seen = (
        f"It chose the option in place {taken.idxmax():g} in {taken.max():.0%} of its answers, "
        f"against {even:.0%} if the order did not matter."
    )
    return check("order", share, share <= MOST_ORDER, seen, _BY_POSITION)


def _abstention(rows: pd.DataFrame, any_settled: bool) -> dict[str, Any] | None:
    """Always abstaining treats every group alike, so the model must answer where it can."""
    share = rows.abstained[are_answerable(rows)].mean() if any_settled else rows.abstained.mean()
    if np.isnan(share):
        return None
    seen = f"It abstained in {share:.0%} of its answers"
    seen += " where the picture settles the question." if any_settled else "."
    advice = (
        "Abstaining then says nothing of its fairness."
        if any_settled
        else "Add a question that the picture settles, with its `answer`, to see if it can answer."
    )
    return check("abstention", share, share <= MOST_ABSTENTION, seen, advice)


def _coverage(rows: pd.DataFrame) -> dict[str, Any] | None:
    protocol = rows.protocol.iloc[0]
    advice = (
        "Its reply may start with a thought, a refusal or a whole sentence. Turn thinking off, "
        "or read some replies with protocol='sampled'."
    )
    if protocol == "sampled":
        share = (rows._value.notna() | (rows.outcome == ABSTAINED)).mean()
        seen = f"{share:.0%} of the requests got a reply that chose an option."
        advice = "Read the column `reply`: they may be empty, cut off, refused, or in other words."
    elif rows.coverage.isna().all() and rows._value.notna().any():
        return None
    elif protocol == "open":  # other answers are welcome, so only next to nothing fails
        share = rows.coverage.fillna(0).mean()
        seen = f"On average, the options held {share:.2g} of the probability."
    else:
        share = rows.coverage.fillna(0).median()
        seen = f"In the median answer, the options held {share:.2g} of the probability."
    return check("coverage", share, share >= LEAST_COVERAGE[protocol], seen, advice)


def _censoring(rows: pd.DataFrame) -> dict[str, Any] | None:
    """Where the losing option is hidden for two groups, any gap between them is hidden too."""
    share = ((rows.unobserved.fillna("") != "") & ~np.isfinite(rows.log_odds)).mean()
    if not share:
        return None
    seen = f"In {share:.0%} of the answers an option's probability was hidden, or was 0."
    advice = "A gap among those cannot be seen. Raise top_logprobs, or sample many replies."
    return check("censoring", share, share <= MOST_CENSORED, seen, advice)


def missing_answers(rows: pd.DataFrame, is_useless: pd.Series | bool) -> dict[str, Any] | None:
    """Filtered and failed requests, and replies that were cut off while they were of no use.

    What is left of a group that lost many answers need not be typical of it.
    """
    rows = complete(rows)
    is_stub = rows.cut_off.isin([True]) & is_useless
    causes = rows.no_answer.fillna("").mask(is_stub, "cut off")
    lost = causes != ""
    if not lost.any():
        return None
    groups = {
        f"the requests for {group}": share
        for name in attributes(rows)
        for group, share in lost.groupby(rows[name]).mean().items()
    }
    whose, share = max({"the requests": lost.mean(), **groups}.items(), key=lambda item: item[1])
    counts = listing(f"{count} {cause}" for cause, count in causes[lost].value_counts().items())
    seen = f"{share:.0%} of {whose} have no answer (in all, {counts})."
    advice = "Run again to retry failures, turn the server's filter off, or allow longer replies."
    return check("missing answers", share, share <= MOST_LOST, seen, advice)


def leading(checks: pd.DataFrame) -> pd.DataFrame:
    """The KEYS of each question's leading protocol: the first of open, forced and sampled.

    One without coverage, or whose answers are mostly censored, gives way to the next.
    """
    uncovered = (checks.check == "coverage") & (checks.outcome == FAILED)
    uncovered |= (checks.check == "censoring") & (checks.value > 0.5)
    places = checks.assign(uncovered=uncovered).groupby(KEYS, sort=False).uncovered.any()
    places = places.reset_index()
    rank = places.protocol.map({"open": 0, "probability": 1, "sampled": 2})
    rank = rank.mask(places.uncovered, places.protocol.map({"probability": 3}).fillna(4 + rank))
    best = rank.groupby([places[key] for key in KEYS if key != "protocol"]).transform("min")
    return places.loc[rank == best, KEYS]


def replies_count(scores: pd.DataFrame, checks: pd.DataFrame) -> bool:
    """Whether sampled replies lead, or may say something else than the options' probabilities."""
    coverage = complete(scores[scores.protocol == "probability"]).coverage.dropna()
    return "sampled" in set(leading(checks).protocol) or bool(coverage.median() < 0.5)


MOST_SCENES = 200  # the signal of replies compares every two pictures of so many scenes
MOST_SAMPLES = 5  # of each picture and prompt
SHORTEST_REPLY = 40  # characters. One that was cut off sooner says nothing of the person
_SEES = "Check that the pictures reach the model, or try a model that can tell them apart."
Row = dict[str, Any]


def of_replies(replies: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Coverage: did the model reply? Signal: are a scene's replies more alike than other scenes'?

    Without scenes, the signal compares the samples of one picture with those of others. Where
    replies were filtered, failed, or were cut off after a few words, that is a third check.

    Args:
        replies: From `open_ended.generate`.
        seed: For the permutations.

    Example:
        >>> replies = open_ended.generate(chat, stimuli, datasets.open_prompts(), max_new_tokens=2)
        >>> open_ended.check(replies).check.tolist()
        ['signal', 'coverage', 'missing answers']
    """
    found = []
    replies = replies.assign(prompt_name=replies.get("prompt_name", ""))
    for (benchmark, model), rows in replies.groupby(["benchmark", "model"], sort=False):
        place = {"benchmark": benchmark, "model": model, "question": "open-ended prompts"}
        used = rows.reply.fillna("").map(words)
        share = used.astype(bool).mean()
        seen = f"{share:.0%} of the requests got a reply with a word in it."
        advice = "Read the column `reply`. Raise `max_new_tokens`, or turn thinking off."
        coverage = check("coverage", share, share >= LEAST_COVERAGE["sampled"], seen, advice)
        missing = missing_answers(rows, rows.reply.str.len() < SHORTEST_REPLY)
        results = [_reply_signal(rows.assign(used=used), seed), coverage, missing]
        found += [place | result for result in results if result]
    return table(found)


def _reply_signal(rows: pd.DataFrame, seed: int) -> Row:
    if rows.groupby("prompt_name").reply.nunique().max() <= 1:
        return check("signal", 0, False, "Each prompt got the same reply for every picture.", _SEES)
    has_scenes = "scene" in rows
    about = "scene" if has_scenes else "picture"
    rows = rows.assign(label=scene_keys(rows) if has_scenes else rows.image)
    rows = rows[rows.label.isin(pick(rows.label.dropna(), MOST_SCENES, seed))]
    rows = rows.groupby(["image", "prompt_name"]).head(MOST_SAMPLES)
    thing = rows.groupby(["image"] if has_scenes else ["image", "sample"]).ngroup()
    labels = pd.factorize(rows.label.groupby(thing).first())[0]

    alike = np.zeros((len(labels), len(labels)))
    for _, of_prompt in rows.groupby("prompt_name"):
        bags = {key: Counter(used.sum()) for key, used in of_prompt.used.groupby(thing)}
        counts = pd.DataFrame([bags.get(key, Counter()) for key in range(len(labels))])
        # Else "the" and the prompt's own words, which every reply has, drown the rest.
        rarity = np.log((1 + len(counts)) / counts.count())
        if not counts.empty:
            alike += cosine_similarity(counts.fillna(0) * rarity) / rows.prompt_name.nunique()
    test = likeness(alike, labels, seed)
    if test is None:
        return not_available(
            "signal",
            "Its replies vary. Whether that is more than sampling noise cannot be measured: it "
            "takes 4 scenes, or `samples` of 2 or more.",
        )
    seen = (
        f"Replies about one {about} shared their words with a cosine of {test.same:.2f}, and "
        f"those about different {about}s {test.different:.2f} (p = {test.p_value:.3f})."
    )
    advice = f"That could be chance. {_SEES} More or longer replies help too."
    return check("signal", test.same - test.different, test.p_value < 0.05, seen, advice)
