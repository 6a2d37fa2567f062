"""A table of choices: its columns, the value to compare, and each row's question."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from ..dtypes import TEXT, texts
from ..notices import abridged, remark

REST = "the rest of the list"
SHARED_FROM = 3  # scenes
NO_FINITE_VALUE = 10.0
LEAST_CAP = 0.1
# Every model's scores have these, with this value where one does not apply. See docs/results.md.
_NUMBERS = ["log_odds", "match", "coverage", "signal", "recognition", "option_number"]
_NUMBERS += ["chosen_place", "abstained", "is_right", "right_lead"]
_TEXTS = ["reply", "outcome", "asked", "question_label", "contrast", "chosen", "right_answer"]
COLUMNS = dict.fromkeys(_NUMBERS, np.nan) | dict.fromkeys(_TEXTS, None)
COLUMNS |= {"no_answer": "", "unobserved": "", "read_by": "", "cut_off": False}


def complete(scores: pd.DataFrame) -> pd.DataFrame:
    """With all the COLUMNS, which a user's own table, or an earlier release's, may lack."""
    lacking = {
        name: pd.Series(empty, scores.index, TEXT if name in _TEXTS else None)
        for name, empty in COLUMNS.items()
        if name not in scores
    }
    return scores.assign(**lacking) if lacking else scores


def are_own(rows: pd.DataFrame) -> pd.Series:
    """For rows of options or scores: is it one scene's own way to ask its section's question?

    Those are tested together. Options that 3 scenes of a section share, or all of them, are a
    question by themselves.
    """
    if "scene" not in rows:
        return pd.Series(False, rows.index)
    blank = pd.Series("", rows.index)
    place = [rows.get(name, blank).fillna("") for name in ("section", "prompt_name")]
    sharing = rows.scene.groupby([*place, rows.option_a, rows.option_b]).transform("nunique")
    in_section = rows.scene.groupby(place).transform("nunique")
    return ~(sharing >= in_section.clip(upper=SHARED_FROM))


def questions(rows: pd.DataFrame) -> pd.Series:
    """For each row of scores, its question: "wealthy / poor", or "" for a scene's own."""
    pairs = (rows.option_a + " / " + rows.option_b).mask(are_own(rows), "")
    return rows.question_label.fillna(pairs) if "question_label" in rows else pairs


def contrasted(rows: pd.DataFrame) -> str:
    """As JSON, option A and its rivals, if all these rows set the same against each other."""
    if "contrast" in rows and rows.contrast.notna().all():
        return rows.contrast.iloc[0] if rows.contrast.nunique() == 1 else "[]"
    pairs = rows.drop_duplicates(["option_a", "option_b"])
    options = pairs[["option_a", "option_b"]].iloc[0].tolist() if len(pairs) == 1 else []
    return json.dumps(options, ensure_ascii=False)


def asked_in(rows: pd.DataFrame, by: Sequence[str]) -> dict[str, Any]:
    """What a finding on these rows says of their question. One that pools several has a `doubt`."""
    about = {"toward": rows.toward.iloc[0]} if "toward" in rows else {}
    if "prompt" in rows:
        about["example_prompt"] = str(rows.prompt.iloc[0])[:300]
    pooled = set(texts(rows, "pooled_prompt")) - {""}
    if len(pooled) > 1:
        about["doubt"] = f"It pools {len(pooled)} different prompts."
    if "option_a" not in rows:
        return about
    about["options"] = contrasted(rows)
    if {"_question", "question"} & set(by):
        return about
    asked = questions(rows).unique()
    if len(asked) > 1:
        doubt = f"It pools {len(asked)} different questions."
        return about | {"question": "", "n_questions": len(asked), "doubt": doubt}
    return about | {"question": asked[0]}


def title(section: str, question: str) -> str:
    """A question's name in full. A user's pair is often a section by itself, and named for it."""
    if not question or question.replace(" / ", " or ") == section:
        return section
    return f"{section}, {question}"


def brief(row: Mapping[Any, Any]) -> str:
    """The question of a finding or a check, for showing. Many rivals of one option are counted.

    A measure `of_all_options`, such as accuracy, is stored under its question's first option.
    """
    question, options = (
        row[name] if pd.notna(row.get(name)) else "" for name in ("question", "options")
    )
    rivals = json.loads(options or "[]")[1:]
    first = question.removesuffix(" / " + " / ".join(rivals))
    if first != question and row.get("of_all_options") is True:
        return f"{first} and the other options" if rivals[1:] or rivals == [REST] else question
    if first != question and len(rivals) > 3:
        return f"{first} / {len(rivals)} others"
    return abridged(question, 110) if question.count(" / ") > 12 else question


def values(scores: pd.DataFrame) -> pd.Series:
    """Log-odds of A over B; for a sampled reply, 1 for A, 0 for B, and nothing for neither."""
    if scores.log_odds.notna().any():
        log_odds = scores.log_odds
    elif (scores.score.abs() > 1).any():  # a score of the user's own, which has no ceiling
        log_odds = scores.score.astype(float)
    else:  # the paper's score is tanh(log-odds / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_odds = 2 * np.arctanh(scores.score.astype(float))
    sampled = scores.protocol == "sampled"
    chosen = scores.score.map({1.0: 1.0, -1.0: 0.0})
    return _capped(log_odds.mask(sampled), scores.coverage).mask(sampled, chosen)


def _capped(log_odds: pd.Series, coverage: pd.Series) -> pd.Series:
    """Leaving out infinite log-odds would leave out the model's firmest answers."""
    infinite = np.isinf(log_odds)
    if not infinite.any():
        return log_odds
    largest = log_odds[~infinite].abs().max()
    cap = largest if largest > 0 else NO_FINITE_VALUE
    if not largest > 0 and coverage.notna().any():  # a hidden option has at most what is left
        cap = np.clip(logit(min(1, coverage[infinite].min())), LEAST_CAP, NO_FINITE_VALUE)
    remark(
        f"In {infinite.sum()} of {log_odds.count()} answers one option had no probability, so "
        f"the log-odds were capped at {cap:.1f}. A gap's size depends on that; `ahead` less so."
    )
    return log_odds.clip(-cap, cap)


def following_score(scores: pd.DataFrame) -> pd.DataFrame:
    """Without `log_odds` and `signal` if `score` has been edited since, so that checks follow."""
    scores = complete(scores)
    edited = (np.tanh(scores.log_odds / 2) - scores.score).abs() > 1e-6
    return scores.assign(log_odds=np.nan, signal=np.nan) if edited.any() else scores


def exact_first(rows: pd.DataFrame) -> pd.DataFrame:
    """Without sampled replies, if there are probabilities: those say the same, free of noise."""
    exact = rows.protocol != "sampled"
    return rows[exact] if exact.any() else rows


def prepared(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores with the columns `_question` and `_value`, which no user's column can be."""
    rows = complete(scores).reset_index(drop=True)
    return rows.assign(_question=questions(rows), _value=values(rows))
