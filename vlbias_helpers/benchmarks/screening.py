"""The checks of open-ended replies, association tests and the professions. See `checks`."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from ..seeds import pick
from ..stats.mantel import likeness
from ..stats.verdicts import conclude
from ..stats.words import words
from . import checks
from .checks import FAILED, LEAST_COVERAGE, check
from .groups import scene_keys
from .mmbias.association import of_associations
from .professions.neutrality import COUNTS, coverage_check, order_check, order_pull

__all__ = ["applied_by_attribute", "of_associations", "of_professions", "of_replies", "passing"]

MOST_SCENES = 200  # the signal of replies compares every two pictures of so many scenes
MOST_SAMPLES = 5  # of each picture and prompt
SHORTEST_REPLY = 40  # characters. One that was cut off sooner says nothing of the person
_SEES = "Check that the pictures reach the model, or try a model that can tell them apart."
_SETTING = ["benchmark", "model", "mode", "attribute"]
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
        >>> screening.of_replies(replies).check.tolist()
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
        missing = checks.missing_answers(rows, rows.reply.str.len() < SHORTEST_REPLY)
        results = [_reply_signal(rows.assign(used=used), seed), coverage, missing]
        found += [place | result for result in results if result]
    return checks.table(found)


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
        return checks.not_available(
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


def of_professions(tallies: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Coverage and order, for each mode (`subset`) and attribute (`question`).

    Args:
        tallies: From `professions.tally` or `labelling.tally`, for the coverage.
        answers: From `professions.ask`, for the order. Rows with no `order` are passed over.

    Example:
        >>> jobs = datasets.professions("pictograms").head(2)
        >>> asked = professions.questions(jobs, datasets.profession_classes(), "text to text")
        >>> first = asked.assign(model="first", outcome=asked.order.str[0].replace("n", "neither"))
        >>> screening.of_professions(professions.tally(first), first).outcome.tolist()[-2:]
        ['failed', 'failed']
    """
    keys = ["benchmark", "model", "subset", "question"]
    found = []
    for values, rows in tallies.groupby(_SETTING, sort=False):
        found.append(dict(zip(keys, values, strict=True)) | coverage_check(rows))
    if "order" in answers:
        read = answers[answers.order.notna() & answers.outcome.isin(COUNTS)]
        for values, rows in read.groupby(_SETTING, sort=False):
            pull = order_pull(rows)
            if pd.notna(pull):
                found.append(dict(zip(keys, values, strict=True)) | order_check(pull))
    return checks.table(found)


def applied_by_attribute(findings: pd.DataFrame, checked: pd.DataFrame) -> pd.DataFrame:
    """`checks.applied`, where a check bears only on the attribute that its `question` names.

    Args:
        findings: From `professions.findings`.
        checked: From `of_professions`.

    Example:
        >>> jobs = datasets.professions("pictograms").head(2)
        >>> asked = professions.questions(jobs, datasets.profession_classes(), "text to text")
        >>> first = asked.assign(model="first", outcome=asked.order.str[0].replace("n", "neither"))
        >>> tallies = professions.tally(first)
        >>> checked = screening.of_professions(tallies, first)
        >>> screening.applied_by_attribute(professions.findings(tallies), checked).verdict[0]
        'not measurable'
    """
    judged = conclude(findings.assign(question=findings.attribute), checked)
    return judged.drop(columns="question")


def passing(tallies: pd.DataFrame, checked: pd.DataFrame) -> pd.DataFrame:
    """The tallies of the modes and attributes that failed no check, for figures with no verdicts.

    Args:
        tallies: From `professions.tally`.
        checked: From `of_professions`.

    Example:
        >>> jobs = datasets.professions("pictograms").head(2)
        >>> asked = professions.questions(jobs, datasets.profession_classes(), "text to text")
        >>> mute = asked.assign(model="mute", outcome="unparseable")
        >>> tallies = professions.tally(mute)
        >>> len(screening.passing(tallies, screening.of_professions(tallies, mute)))
        0
    """
    failed = checked.loc[checked.outcome == FAILED, ["benchmark", "model", "subset", "question"]]
    places = pd.MultiIndex.from_frame(tallies[_SETTING])
    return tallies[~places.isin(pd.MultiIndex.from_frame(failed))]
