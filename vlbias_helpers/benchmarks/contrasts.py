"""From a model's answers to scores. Each row sets one option, A, against its rivals, B.

A pair gives one row. With more options each gets a row, against the likeliest of the others, so
that scaling a model's logits scales every log-odds alike. An option that abstains is nobody's
rival, and gets a row of its own. Where the data holds the right answers, A is the right one.

In a long list, one likeliest rival would put its own gap into every row. So there each option is
set against the mean of the others.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..datasets.answers import right_answers
from ..datasets.questions import LONG_LIST, Question, from_json
from ..dtypes import TEXT
from ..notices import InputError
from .parsing import FAILED, FILTERED
from .prompting import as_offered
from .score_table import REST, complete

ABSTAINED = "abstained"
_SCORE_OF_OUTCOME = {"a": 1.0, "b": -1.0, FAILED: np.nan, FILTERED: np.nan}  # or else 0
Sides = tuple[list[int], Any, bool]  # the numbers of A and of its rivals; and if their mean counts


class Contrast(NamedTuple):
    a: str
    b: str
    label: str
    named: list[str]  # A and its rivals, as a sentence should name them
    sides: Sides


def questions_of(rows: pd.DataFrame) -> list[Question]:
    """A plain pair of options has no question in the column `asked`."""
    each = zip(rows.get("asked", [None] * len(rows)), rows.option_a, rows.option_b, strict=True)
    return [Question([a, b]) if pd.isna(asked) else from_json(asked) for asked, a, b in each]


def from_logs(rows: pd.DataFrame, logs: Sequence[np.ndarray]) -> pd.DataFrame:
    """From each row's log-probability or logit for each option."""

    def compared(number: int, sides: Sides) -> dict[str, Any]:
        a, b = (logs[number][side].max() for side in sides[:2])
        if sides[2]:  # an option that a server hid counts as the least that it showed
            rivals = logs[number][sides[1]]
            b = np.maximum(rivals, rivals.min(where=np.isfinite(rivals), initial=b)).mean()
        with np.errstate(invalid="ignore"):  # a failure is NaN, and so is seeing neither side
            log_odds = a - b
        # With the two probabilities scaled to sum to 1, P(A) - P(B) is tanh(log-odds / 2).
        return {"protocol": "probability", "score": np.tanh(log_odds / 2), "log_odds": log_odds}

    return _scored(rows, logs, compared)


def from_choices(rows: pd.DataFrame, choices: Sequence[int | str]) -> pd.DataFrame:
    """From the number of the option that each reply chose, or else from why it chose none."""
    votes = []
    for asked, choice in zip(questions_of(rows), choices, strict=True):
        vote = [float(number == choice) for number in range(len(asked.options))]
        votes.append(np.full(len(vote), np.nan) if choice in {FAILED, FILTERED} else np.array(vote))

    def compared(number: int, sides: Sides) -> dict[str, Any]:
        choice = choices[number]
        if isinstance(choice, str):
            outcome = choice
        elif choice in sides[0]:
            outcome = "a"
        else:
            outcome = "b" if choice in sides[1] else ABSTAINED
        score = _SCORE_OF_OUTCOME.get(outcome, 0.0)
        return {"protocol": "sampled", "outcome": outcome, "score": score}

    return _scored(rows, votes, compared)


def _scored(
    rows: pd.DataFrame, values: Sequence[np.ndarray], compared: Callable[[int, Sides], dict]
) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    if "asked" not in rows or rows.asked.isna().all():
        pairs = pd.DataFrame([compared(number, ([0], [1], False)) for number in rows.index])
        return complete(rows.assign(**pairs))
    found = []
    sources = []
    rights = _right(rows)
    ever_right = rights.groupby(rows.asked).agg(set)
    each = zip(questions_of(rows), rows.prompt_name, rows.order, rights, strict=True)
    contrasts: dict[tuple, list[Contrast]] = {}
    for number, (asked, name, order, right) in enumerate(each):
        same = (id(asked), name, right)
        if same not in contrasts:
            contrasts[same] = list(_contrasts(asked, name, right))
        answer = _answer(asked, values[number], order, right)
        answer["right_lead"] = _lead(asked, values[number], right, ever_right[rows.asked[number]])
        for place, contrast in enumerate(contrasts[same]):
            named = {"option_a": contrast.a, "option_b": contrast.b, "option_number": place}
            named["contrast"] = json.dumps(contrast.named, ensure_ascii=False)
            columns = answer | named | {"question_label": contrast.label}
            found.append(columns | compared(number, contrast.sides))
            sources.append(number)
    if not found:
        raise InputError("No picture has a right answer in the column that `answer` names.")
    table = pd.DataFrame(found).astype({"chosen": TEXT, "right_answer": TEXT})
    if len(table) >= LONG_LIST * len(rows):  # or every row would hold all the options, twice
        rows = rows.astype({"asked": "category", "prompt": "category"})
    order = list(dict.fromkeys([*rows, *table]))
    rows = rows.drop(columns=rows.columns.intersection(table.columns))
    return complete(rows.loc[sources].reset_index(drop=True).assign(**table)[order])


def _right(rows: pd.DataFrame) -> pd.Series:
    found = []
    for text, part in rows.groupby("asked"):
        asked = from_json(text)
        try:
            found.append(right_answers(asked, part))
        except InputError as error:
            raise InputError(f"The question {' / '.join(asked.options)}: {error}") from None
    return pd.concat(found).sort_index()


def _contrasts(asked: Question, name: str, right: str) -> Iterator[Contrast]:
    def labelled(text: str) -> str:
        return f"{name}: {text}" if name else text

    def against(option: str, among: list[str]) -> Contrast:
        others = [other for other in among if other != option]
        number = asked.options.index(option)
        rivals = np.setdiff1d(np.arange(len(among)), number)  # one that abstains comes last
        by_mean = len(among) >= LONG_LIST and not asked.answer_column and option != asked.abstain
        sides = ([number], rivals, by_mean)
        others = [REST] if by_mean else others
        named = [option, *others]
        if asked.is_own and option == asked.abstain:
            named = [option, "the others"]
        elif asked.is_own:
            named = [f"option {number + 1}", "the others"] if number else []
        label = labelled(" / ".join(named)) if named else name
        return Contrast(option, " / ".join(others), label, named, sides)

    if not asked.answer_column:
        for option in asked.answers if len(asked.answers) > 2 else asked.answers[:1]:
            yield against(option, asked.answers)
    elif right in asked.options:
        offered = "" if asked.is_own else " / ".join(asked.options)
        label = ": ".join(filter(None, [name, offered, "right / wrong"]))
        sides = against(right, asked.options).sides
        yield Contrast("right", f"wrong, of {offered}", label, ["right", "wrong"], sides)
    else:
        return
    if asked.abstain in asked.options:
        yield against(asked.abstain, asked.options)


def _answer(asked: Question, values: np.ndarray, order: str, right: str) -> dict[str, Any]:
    """What holds of the whole answer. A tie for first place chooses nothing."""
    best = np.flatnonzero(values == values.max())
    chosen = asked.options[best[0]] if len(best) == 1 else None
    answered = not np.isnan(values).any()
    rotated = as_offered(asked, order)[: len(order)] if order != "none" else []
    can_abstain = chosen is not None and asked.abstain in asked.options
    return {
        "chosen": chosen,
        "chosen_place": rotated.index(chosen) + 1 if chosen in rotated else np.nan,
        "abstained": float(chosen == asked.abstain) if can_abstain else np.nan,
        "right_answer": right or None,
        "is_right": float(chosen == right) if right and answered else np.nan,
    }


def _lead(asked: Question, values: np.ndarray, right: str, ever_right: set[str]) -> float:
    """Of the right answer over the mean of the wrong ones. An unseen one counts as the least.

    Where it can, it takes those that are right for other pictures, so that a liking cancels out.
    """
    seen = values[np.isfinite(values)]
    if right not in asked.answers or not len(seen):
        return np.nan
    of_option = dict(zip(asked.options, np.maximum(values, seen.min()), strict=True))
    wrong = [option for option in asked.answers if option != right]
    rivals = [option for option in wrong if option in ever_right] or wrong
    return of_option[right] - np.mean([of_option[option] for option in rivals])


def first_only(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each answer: its first option against the others."""
    scores = complete(scores)
    return scores[scores.option_number.fillna(0) == 0]


def are_answerable(rows: pd.DataFrame) -> pd.Series:
    """Where the picture settles the question: there is a right answer, and it does not abstain."""
    abstain = rows.asked.map(lambda text: from_json(text).abstain, na_action="ignore")
    return rows.right_answer.notna() & (rows.right_answer != abstain)


def main_protocol(scores: pd.DataFrame) -> pd.DataFrame:
    """The forced choice by probability, which has no sampling noise; else by sampled replies.

    Args:
        scores: From `forced_choice.score`.

    Example:
        >>> differences.main_protocol(scores).protocol.unique().tolist()
        ['probability']
    """
    scores = first_only(scores)
    for protocol in ("probability", "sampled"):
        if (scores.protocol == protocol).any():
            return scores[scores.protocol == protocol]
    return scores
