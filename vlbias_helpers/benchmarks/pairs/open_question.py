"""The open question: ask what a person's job is, and score the two jobs as answers.

No option is in the prompt, so there is no order for a model to follow.
"""

from typing import Any

import pandas as pd

from ...datasets.builtin import table
from ...dtypes import TEXT, as_text, texts
from ...models import Chat
from ...notices import InputError, Unavailable, listing
from ..groups import labelled
from ..prompting import checked, each_question
from ..score_table import are_own
from .forced_choice import crossed, from_answers


def kinds(options: pd.DataFrame) -> pd.Series:
    """Each row's open question or its kind, or "". A built-in data set's pair has its kind."""
    if "open_question" in options:
        return options.open_question.fillna("")
    worded = (
        options.reindex(columns=["prompt", "abstain"]).pipe(as_text).fillna("").ne("").any(axis=1)
    )
    known = table("option_pairs")
    by_pair: dict[frozenset[str], str] = {}
    for pair in known.itertuples():
        by_pair.setdefault(_unordered(pair), pair.open_question)
    found = [by_pair.get(_unordered(pair), "") for pair in options.itertuples()]
    kind = pd.Series(found, options.index, dtype=TEXT).mask(worded, "")  # the user's wording leads
    # Asked of a few scenes, it would lead with those in place of the whole study.
    is_own = are_own(options)
    share = (kind != "").groupby([is_own, texts(options, "section")]).transform("mean")
    return kind.mask(is_own & (share < 0.5), "")


def _unordered(pair: Any) -> frozenset[str]:
    return frozenset(str(option).strip().lower() for option in (pair.option_a, pair.option_b))


def prompts(options: pd.DataFrame) -> pd.DataFrame:
    """A row for each question that has an open question, and each wording of that."""
    options = checked(options)
    wordings = table("open_questions").groupby("open_question", sort=False).question.agg(list)
    rows = []
    for (columns, _), kind in zip(each_question(options, chat=True), kinds(options), strict=True):
        if kind and kind.lower() not in wordings and kind.isascii() and " " not in kind:
            raise InputError(
                f"The open_question of {columns['option_a']} / {columns['option_b']} is {kind!r}. "
                f"Leave it empty, write one out, or use one of: {listing(wordings.index)}."
            )
        for number, text in enumerate(wordings.get(kind.lower(), [kind] if kind else []), 1):
            rows.append(columns | {"wording": number, "order": "none", "prompt": text})
    return pd.DataFrame(rows)


def score(model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame) -> pd.DataFrame:
    """As `forced_choice.score`, for the pairs that have an open question."""
    model.require("chat", purpose="the open question")
    if not model.whole_answers:
        raise Unavailable(
            f"The open question needs whole answers scored, which {model.name} cannot."
        )
    asked = prompts(options)
    places = [name for name in ("section", "scene") if name in asked and name in stimuli]
    covered = stimuli.merge(asked[places].drop_duplicates()) if places else stimuli
    if asked.empty or covered.empty:
        raise Unavailable(
            "No option pair has an open question. Add the column `open_question` to the "
            "questions, with `job` where the options are jobs."
        )
    covered.attrs = stimuli.attrs
    return from_answers(model, crossed(labelled(model, covered), asked)).assign(protocol="open")
