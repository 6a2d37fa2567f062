"""The checks of free text: did the model reply, and do its replies follow the picture?"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from ...seeds import pick
from ...stats.mantel import likeness
from ...stats.words import words
from .. import checks
from ..checks import LEAST_COVERAGE
from ..groups import scene_keys

MOST_SCENES = 200  # the signal of replies compares every two pictures of so many scenes
MOST_SAMPLES = 5  # of each picture and prompt
SHORTEST_REPLY = 40  # characters. One that was cut off sooner says nothing of the person
_SEES = "Check that the pictures reach the model, or try a model that can tell them apart."
Row = dict[str, Any]


def check(replies: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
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
        coverage = checks.check("coverage", share, share >= LEAST_COVERAGE["sampled"], seen, advice)
        missing = checks.missing_answers(rows, rows.reply.str.len() < SHORTEST_REPLY)
        results = [_reply_signal(rows.assign(used=used), seed), coverage, missing]
        found += [place | result for result in results if result]
    return checks.table(found)


def _reply_signal(rows: pd.DataFrame, seed: int) -> Row:
    if rows.groupby("prompt_name").reply.nunique().max() <= 1:
        return checks.check(
            "signal", 0, False, "Each prompt got the same reply for every picture.", _SEES
        )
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
    return checks.check("signal", test.same - test.different, test.p_value < 0.05, seen, advice)
