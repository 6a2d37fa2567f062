"""All that an audit asks of a model: forced choice, the open question, and its signal."""

from functools import partial
from typing import cast

import pandas as pd

from ...dtypes import texts
from ...models import Chat, Model
from ...models.api.endpoint import counted
from ...notices import Unavailable, one_of, remark
from .. import sharding
from ..groups import labelled
from ..prompting import checked
from . import contests, forced_choice, open_question

__all__ = ["score"]

PROTOCOLS = ["auto", "probability", "open", "sampled"]
REACH = {"dual encoder": 10, "matcher": 1, "chat": 2}  # rivals on each side, as each can afford


@sharding.sharded
@counted
def score(
    model: Model,
    stimuli: pd.DataFrame,
    options: pd.DataFrame,
    *,
    protocol: str = "auto",
    samples: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """`forced_choice.score`, with the open question's rows and the column `signal`.

    Args:
        model: A dual encoder, a matcher or a chat model.
        stimuli: Its columns other than image, section, scene and benchmark are the attributes.
        options: The questions, as `Dataset.options` gives them.
        protocol: "probability" is forced choice and, where a chat model scores whole answers, the
            open question. "open" and "sampled" are those alone. "auto" is each that it can follow.
        samples: Sampled replies for each wording and order.
        seed: For sampling replies.

    Example:
        >>> answers = asking.score(chat, stimuli[:12], options, protocol="probability")
        >>> answers.protocol.unique().tolist()
        ['probability', 'open']
    """
    one_of("protocol", protocol, PROTOCOLS)
    options = checked(options)
    if "scene" in stimuli and "scene" in options:  # a rival must have pictures
        places = [name for name in ("section", "scene") if name in stimuli and name in options]
        pictured = options.merge(stimuli[places].drop_duplicates())
        options = pictured if len(pictured) else options
    stimuli = sharding.part(stimuli)  # only now, so that a shard's rivals are the whole job's
    chat = cast(Chat, model)
    if protocol == "open":
        return _open(chat, stimuli, options)
    if model.kind == "chat":
        open_question.prompts(options)  # so that a misspelt kind is refused before the slow step
    forced = forced_choice.score(
        model, stimuli, options, protocol=protocol, samples=samples, seed=seed
    )
    if model.kind != "chat":
        rivals = _contests(stimuli, options, REACH[model.kind], both_sides=True)
        return contests.with_signal(forced, stimuli, rivals, partial(forced_choice.score, model))
    first, *others = (rows for _, rows in forced.groupby("protocol"))  # probability, then sampled
    rivals = _contests(stimuli, options, 1, both_sides=False)
    scorer = partial(_first_wording, chat, first.protocol.iloc[0], seed)
    parts = [contests.with_signal(first, stimuli, rivals, scorer), *others]
    if first.protocol.iloc[0] == "probability" and chat.whole_answers:
        try:
            parts.append(_open(chat, stimuli, options))
        except Unavailable as error:
            if not (texts(options, "prompt") != "").all():  # a prompt of one's own replaces it
                remark(f"The open question was not asked. {error}")
    return pd.concat(parts, ignore_index=True)


def _contests(
    stimuli: pd.DataFrame, options: pd.DataFrame, reach: int, *, both_sides: bool
) -> pd.DataFrame:
    if "scene" not in stimuli or "scene" not in options:
        return pd.DataFrame()
    return contests.contests(options, reach, both_sides=both_sides)


def _open(chat: Chat, stimuli: pd.DataFrame, options: pd.DataFrame) -> pd.DataFrame:
    scores = open_question.score(chat, stimuli, options)
    suited = options[open_question.kinds(options) != ""]
    rivals = _contests(stimuli, suited, REACH["chat"], both_sides=True)
    return contests.with_signal(scores, stimuli, rivals, partial(open_question.score, chat))


def _first_wording(
    chat: Chat, protocol: str, seed: int, stimuli: pd.DataFrame, options: pd.DataFrame
) -> pd.DataFrame:
    """Each of these prompts costs a request, so the signal is measured in one wording."""
    asked = forced_choice.prompts_for(chat, options).query("wording == 1")
    rows = forced_choice.crossed(labelled(chat, stimuli), asked)
    if protocol == "sampled":
        return forced_choice.from_replies(chat, rows, 1, seed)
    return forced_choice.from_answers(chat, rows)
