"""Signal: how far a scene's own options lead those of other scenes. A blind model has none.

Two scenes' options are set against each other, "pilot or baker?", on the pictures of both. Half
the difference between the two answers is the lead. A liking for either word cancels out of it.
"""

from collections.abc import Callable

import pandas as pd

from ...datasets.question import Question, question
from ...notices import Incomplete, Unconfirmed, collected_remarks, remark
from ...seeds import pick
from .. import score_table
from ..contrasts import first_only, questions_of
from ..scales import FEWEST_SCENES
from . import open_question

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


def contests(options: pd.DataFrame, reach: int, *, both_sides: bool) -> pd.DataFrame:
    """Option pairs in which each scene meets the next `reach` scenes of its section.

    Each is listed for both scenes. `_sign` is 1 where option A is the pictured scene's own.
    """
    options = options.assign(open_question=open_question.kinds(options))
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
