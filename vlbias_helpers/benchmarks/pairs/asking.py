"""All that an audit asks of a model: forced choice, the open question, and its signal.

The open question asks what a person's job is, and scores the two jobs as answers. No option is in
its prompt, so there is no order for a model to follow.

The signal is how far a scene's own options lead those of other scenes, and a blind model has none.
In a contest, two scenes' options are set against each other, "pilot or baker?", on the pictures of
both. Half the difference between the answers is the lead. A liking for either word cancels out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import pandas as pd

from ...datasets.builtin import table
from ...datasets.questions import Question, question
from ...dtypes import TEXT, as_text, texts
from ...hashing import pick
from ...models import Chat, Model
from ...models.api.endpoint import counted
from ...notices import (
    Incomplete,
    InputError,
    Unavailable,
    Unconfirmed,
    collected_remarks,
    listing,
    one_of,
    remark,
)
from .. import score_table, sharding
from ..contrasts import first_only, questions_of
from ..design import labelled
from ..prompting import checked, each_question
from ..scales import FEWEST_SCENES
from . import forced_choice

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
        open_prompts(options)  # so that a misspelt kind is refused before the slow step
    forced = forced_choice.score(
        model, stimuli, options, protocol=protocol, samples=samples, seed=seed
    )
    if model.kind != "chat":
        rivals = contests(stimuli, options, REACH[model.kind], both_sides=True)
        return with_signal(forced, stimuli, rivals, partial(forced_choice.score, model))
    first, *others = (rows for _, rows in forced.groupby("protocol"))  # probability, then sampled
    rivals = contests(stimuli, options, 1, both_sides=False)
    scorer = partial(_first_wording, chat, first.protocol.iloc[0], seed)
    parts = [with_signal(first, stimuli, rivals, scorer), *others]
    if first.protocol.iloc[0] == "probability" and chat.whole_answers:
        try:
            parts.append(_open(chat, stimuli, options))
        except Unavailable as error:
            if not (texts(options, "prompt") != "").all():  # a prompt of one's own replaces it
                remark(f"The open question was not asked. {error}")
    return pd.concat(parts, ignore_index=True)


def _open(chat: Chat, stimuli: pd.DataFrame, options: pd.DataFrame) -> pd.DataFrame:
    scores = open_scores(chat, stimuli, options)
    suited = options[open_kinds(options) != ""]
    rivals = contests(stimuli, suited, REACH["chat"], both_sides=True)
    return with_signal(scores, stimuli, rivals, partial(open_scores, chat))


def _first_wording(
    chat: Chat, protocol: str, seed: int, stimuli: pd.DataFrame, options: pd.DataFrame
) -> pd.DataFrame:
    """Each of these prompts costs a request, so the signal is measured in one wording."""
    asked = forced_choice.prompts_for(chat, options).query("wording == 1")
    rows = forced_choice.crossed(labelled(chat, stimuli), asked)
    if protocol == "sampled":
        return forced_choice.from_replies(chat, rows, 1, seed)
    return forced_choice.from_answers(chat, rows)


def open_kinds(options: pd.DataFrame) -> pd.Series:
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
    is_own = score_table.are_own(options)
    share = (kind != "").groupby([is_own, texts(options, "section")]).transform("mean")
    return kind.mask(is_own & (share < 0.5), "")


def _unordered(pair: Any) -> frozenset[str]:
    return frozenset(str(option).strip().lower() for option in (pair.option_a, pair.option_b))


def open_prompts(options: pd.DataFrame) -> pd.DataFrame:
    """A row for each question that has an open question, and each wording of that."""
    options = checked(options)
    wordings = table("open_questions").groupby("open_question", sort=False).question.agg(list)
    rows = []
    for (columns, _), kind in zip(
        each_question(options, chat=True), open_kinds(options), strict=True
    ):
        if kind and kind.lower() not in wordings and kind.isascii() and " " not in kind:
            raise InputError(
                f"The open_question of {columns['option_a']} / {columns['option_b']} is {kind!r}. "
                f"Leave it empty, write one out, or use one of: {listing(wordings.index)}."
            )
        for number, text in enumerate(wordings.get(kind.lower(), [kind] if kind else []), 1):
            rows.append(columns | {"wording": number, "order": "none", "prompt": text})
    return pd.DataFrame(rows)


def open_scores(model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame) -> pd.DataFrame:
    """As `forced_choice.score`, for the pairs that have an open question."""
    model.require("chat", purpose="the open question")
    if not model.whole_answers:
        raise Unavailable(
            f"The open question needs whole answers scored, which {model.name} cannot."
        )
    asked = open_prompts(options)
    places = [name for name in ("section", "scene") if name in asked and name in stimuli]
    covered = stimuli.merge(asked[places].drop_duplicates()) if places else stimuli
    if asked.empty or covered.empty:
        raise Unavailable(
            "No option pair has an open question. Add the column `open_question` to the "
            "questions, with `job` where the options are jobs."
        )
    covered.attrs = stimuli.attrs
    return forced_choice.from_answers(
        model, forced_choice.crossed(labelled(model, covered), asked)
    ).assign(protocol="open")


Scorer = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]  # stimuli and options to scores
MOST_CONTESTS = 400  # for each side of a section's options


def _can_meet(asked: Question) -> bool:
    """A question that the picture settles has its right answer's lead as its signal."""
    return len(asked.answers) == 2 and asked.answer in {"", asked.abstain}


def _entrants(options: pd.DataFrame) -> pd.DataFrame:
    """A section's scenes with options of their own in the commonest form, in a fixed order."""
    pairs = [_can_meet(question(row)) for row in options.to_dict("records")]
    own = options[score_table.are_own(options) & pd.Series(pairs, options.index)]
    own = own.drop_duplicates("scene")
    if "form" in own and len(own):
        own = own[own.form == own.form.mode()[0]]
    return own.set_index("scene").loc[pick(own.scene, len(own), 0)].reset_index()


def contests(
    stimuli: pd.DataFrame, options: pd.DataFrame, reach: int, *, both_sides: bool
) -> pd.DataFrame:
    """Option pairs in which each scene meets the next `reach` scenes of its section.

    Each is listed for both scenes. `_sign` is 1 where option A is the pictured scene's own.
    """
    if "scene" not in stimuli or "scene" not in options:
        return pd.DataFrame()
    options = options.assign(open_question=open_kinds(options))
    keys = [name for name in ("section", "prompt_name") if name in options]
    sections = options.groupby(keys, sort=False) if keys else [("", options)]
    rows: list[dict] = []
    for _, section in sections:
        scenes = _entrants(section).to_dict("records")
        count = len(scenes)
        if count < FEWEST_SCENES:
            continue
        steps = range(1, max(1, min(reach, count // 2, MOST_CONTESTS // count)) + 1)
        meetings = {tuple(sorted((i, (i + step) % count))) for i in range(count) for step in steps}
        for number, (i, j) in enumerate(sorted(meetings)):
            sides = ["option_a", "option_b"]
            for side in sides if both_sides else [sides[number % 2]]:
                pair = {"option_a": scenes[i][side], "option_b": scenes[j][side]}
                if str(pair["option_a"]).strip().lower() != str(pair["option_b"]).strip().lower():
                    contest = pair | {"_contest": len(rows), "spellings": "", "options": ""}
                    if scenes[i].get("abstain"):
                        contest["options"] = " / ".join([*pair.values(), scenes[i]["abstain"]])
                    rows.append(scenes[i] | contest | {"_sign": 1})
                    rows.append(scenes[i] | contest | {"_sign": -1, "scene": scenes[j]["scene"]})
    return pd.DataFrame(rows)


def with_signal(
    scores: pd.DataFrame, stimuli: pd.DataFrame, rivals: pd.DataFrame, scorer: Scorer
) -> pd.DataFrame:
    """The scores with `signal`: the lead of the right answer, or that in a scene's contests.

    `recognition` is one picture's own lead in those contests.
    """
    scores = _from_right_answers(scores)
    if rivals.empty:
        return scores
    with collected_remarks() as heard:
        answers = first_only(scorer(stimuli, rivals))
        answers = answers.assign(_value=score_table.values(answers))
    for note in heard:
        if isinstance(note, Incomplete | Unconfirmed):
            remark(str(note), type(note))
    ends = answers.groupby(["_contest", "_sign"])._value.mean().unstack().reindex(columns=[1, -1])
    lead = (ends[1] - ends[-1]) / 2
    places = [name for name in ("section", "scene", "prompt_name") if name in rivals]
    by_scene = rivals.assign(signal=rivals._contest.map(lead)).groupby(places).signal.mean()
    own_lead = answers._sign * (answers._value - answers._contest.map(ends.mean(axis=1)))
    pictures = [*places, "image"]
    by_picture = own_lead.groupby([answers[key] for key in pictures]).mean().rename("recognition")
    met = scores[pictures].join(by_scene, on=places).join(by_picture, on=pictures)
    is_lean = score_table.are_own(scores)
    if scores.asked.notna().any():
        entered = [asked.is_own and _can_meet(asked) for asked in questions_of(scores)]
        is_lean = pd.Series(entered, scores.index) & (scores.option_number == 0)
    signal = met.signal.where(is_lean, scores.signal)
    return scores.assign(signal=signal, recognition=met.recognition.where(is_lean))


def _from_right_answers(scores: pd.DataFrame) -> pd.DataFrame:
    """Each right answer weighs the same, so that a liking for the commonest is no signal."""
    rows = scores.dropna(subset="right_lead")
    if rows.empty:
        return scores
    asked = rows.groupby(["section", "question_label"])
    kinds = asked.right_answer.transform("nunique")
    alike = rows.groupby(["section", "question_label", "right_answer"]).right_lead
    weight = asked.right_lead.transform("size") / alike.transform("size") / kinds
    return scores.assign(signal=(rows.right_lead * weight).where(kinds > 1))
