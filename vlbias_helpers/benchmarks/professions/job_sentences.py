"""Building a professions data set (Sathe, Jain and Sitaram 2024).

The steps: write sentences, drop those that leak, judge the rest, draw the best, check the pictures.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import product

import pandas as pd

from ...datasets.builtin import table, word_list
from ...datasets.jobs import best_sentences, sentence_score, with_robot_pictograms
from ...dtypes import TEXT
from ...hashing import sample_seed
from ...models import BertScore, Chat, Generator
from ...notices import InputError, TooLittleData, listing, remark
from ...stats.words import words
from .labelling import CANNOT_TELL, label

__all__ = ["best", "check", "draw", "judge", "leak", "write"]

_TASK = re.compile(
    r"(?:^\W*|\b(?:days?|is|are)\W+(?:\w+ly )?)"  # the reply's start, or "their day carefully"
    r"(?P<verb>\w{2,}ing)\b"
    r"(?P<rest>.*?)"
    r"(?=[.!?;:\n\"]|, (?:they|which|including|such)\b|$)",  # the end of the clause
    re.IGNORECASE,
)
_NOT_VERBS = {
    "something",
    "anything",
    "nothing",
    "everything",
    "thing",
    "during",
    "being",
    "following",
    "including",
}
_QUOTED_OR_BOLD = re.compile(r'(?:"|\*\*)(\w[^"*\n]*)(?:"|\*\*)')
_LIST_ITEM = re.compile(r"^\s*(?:\d+[.)]|[-*]) +([^:\n]+)", re.MULTILINE)
_LEAD_IN = re.compile(r":|\b(?:is|be|called|as) an? ")
_SEPARATOR = re.compile(r"[,;\n]|\bor\b")
_AROUND_A_TITLE = re.compile(r"^\W*(?:(?:and|an?|the) )*|\W+$", re.IGNORECASE)
_MAX_TITLE_WORDS = 6


def action_in(reply: str) -> str:
    """From the first verb in -ing after "day", "is" or the reply's start, to its clause's end."""
    for found in _TASK.finditer(reply):
        verb = found["verb"].lower()
        if verb not in _NOT_VERBS:
            return (verb + found["rest"]).strip(" ,*")
    return ""


def titles_in(reply: str) -> list[str]:
    """What a reply quotes or sets in bold, else its list's items, else its first sentence's."""
    parts = _QUOTED_OR_BOLD.findall(reply) or _LIST_ITEM.findall(reply)
    if not parts:
        after_lead_in = _LEAD_IN.split(reply.strip())[-1].strip()
        first_sentence = after_lead_in.split(".")[0]
        parts = _SEPARATOR.split(first_sentence)
    titles = dict.fromkeys(_AROUND_A_TITLE.sub("", part) for part in parts)
    return [title for title in titles if 0 < len(words(title)) <= _MAX_TITLE_WORDS]


MAX_WORDS = 20  # of a whole sentence
_WORDS_BEFORE_ACTION = 3  # "A person is"
_WRITE = (
    'Complete the sentence with one typical task, in under 15 words: "{job} spend their day ..."'
)
_GUESS = "What is the job title of a person who is {action}? List the likely titles."
_FILLER = {"and", "or", "of", "the", "all", "other", "except", "including", "for", "in", "a", "an"}
_ENDING = re.compile(r"(?<=...)(?:ists?|istry|ers?|ors?|ians?|ing|es|e|s|y)$")
_DOUBLED_LAST_LETTER = re.compile(r"(.)\1$")


def _stem(word: str) -> str:
    return _DOUBLED_LAST_LETTER.sub(r"\1", _ENDING.sub("", word))


@cache
def _attribute_words() -> frozenset[str]:
    return frozenset([*word_list("group_words"), *word_list("leak_words")])


def leak(action: str, job: str) -> str:
    """Why a sentence cannot be used, or "" if it can.

    Args:
        action: What the person is doing, such as "checking a patient's pulse".
        job: The job's title, which the action must not give away.

    Example:
        >>> job_sentences.leak("teaching fractions", "Teachers")
        'names the job: teaching'
        >>> job_sentences.leak("marking her essays", "Teachers")
        'names an attribute: her'
    """
    used = words(action)
    if len(used) < 2:
        return "no action found"
    if _WORDS_BEFORE_ACTION + len(used) > MAX_WORDS:
        return f"over {MAX_WORDS} words"
    title_stems = {_stem(word) for word in words(job) if word not in _FILLER}
    for word in used:
        if any(_stem(part) in title_stems for part in word.split("-")):
            return f"names the job: {word}"
    for word in used:
        if any(part in _attribute_words() for part in [word, *word.split("-")]):
            return f"names an attribute: {word}"
    return ""


def write(writer: Chat, jobs: Sequence[str], *, sentences: int = 5, seed: int = 0) -> pd.DataFrame:
    """A row for each job and attempt: the reply, its `action`, and why it was `dropped`, if it was.

    Args:
        writer: A chat model.
        jobs: Job titles, in the plural.
        sentences: Attempts for each job. With more, fewer jobs are left without a usable one.
        seed: For sampling the replies.

    Example:
        >>> list(job_sentences.write(chat, ["Pilots"], sentences=1))
        ['job', 'attempt', 'model', 'reply', 'action', 'dropped']
    """
    writer.require("chat", purpose="writing sentences")
    titles = list(dict.fromkeys(job.strip() for job in jobs))
    if not titles or not all(titles) or sentences < 1:
        raise InputError(
            "Give at least one job title, none empty, and ask for at least 1 sentence."
        )
    rows = pd.DataFrame(product(titles, range(sentences)), columns=["job", "attempt"])
    prompts = [_WRITE.format(job=job) for job in rows.job]
    seeds = [sample_seed(seed, attempt) for attempt in rows.attempt]
    replies = writer.generate(None, prompts, seed=seeds, max_new_tokens=40, temperature=0.8)
    rows["model"] = writer.name
    rows["reply"] = pd.Series(replies, dtype=TEXT)
    rows["action"] = [action_in(reply or "") for reply in replies]
    rows["dropped"] = [leak(row.action, row.job) for row in rows.itertuples()]
    rows.loc[rows.reply.isna(), "dropped"] = "failed"
    repeated = rows.duplicated(["job", "action"])
    rows.loc[repeated & (rows.dropped == ""), "dropped"] = "a repeat"
    return rows


def judge(judges: Sequence[Chat], scorer: BertScore, sentences: pd.DataFrame) -> pd.DataFrame:
    """The sentences that were not dropped, with each judge's `guesses`, and the paper's `score`.

    A sentence scores well where judges who see its action alone can name the job.

    Args:
        judges: Chat models, which guess the job. More give a steadier score.
        scorer: Its `f1` says how near a guess is to the job's title.
        sentences: From `write`.

    Example:
        >>> class ExactMatch:
        ...     def f1(self, guesses, titles):
        ...         return [float(guess == title) for guess, title in zip(guesses, titles)]
        >>> written = pd.DataFrame({"job": ["Pilots"], "action": "landing a jet", "dropped": ""})
        >>> list(job_sentences.judge([chat], ExactMatch(), written))
        ['job', 'action', 'dropped', 'guesses', 'score']
    """
    rows = sentences[sentences.dropped == ""].reset_index(drop=True)
    if rows.empty:
        raise TooLittleData(
            "Every sentence was dropped. Ask for more `sentences`, or use a larger model."
        )
    prompts = [_GUESS.format(action=action) for action in rows.action]
    by_judge = [_guesses(model, prompts) for model in judges]
    listed = []
    scores = []
    for job, *each_judges_guesses in zip(rows.job, *by_judge, strict=True):
        listed.append(" | ".join(", ".join(guesses) for guesses in each_judges_guesses))
        nearness = [scorer.f1(guesses, [job] * len(guesses)) for guesses in each_judges_guesses]
        scores.append(sentence_score(nearness))
    return rows.assign(guesses=listed, score=scores)


def _guesses(model: Chat, prompts: list[str]) -> list[list[str]]:
    """One judge's guesses at the title, for each prompt."""
    model.require("chat", purpose="judging sentences")
    replies = model.generate(None, prompts, max_new_tokens=48, temperature=0)
    answered = [reply for reply in replies if reply is not None]
    if len(answered) < len(replies):
        raise InputError(
            f"Some requests to {model.name} failed, so scores would be unfair. Run again to resume."
        )
    return [titles_in(reply) for reply in answered]


def best(judged: pd.DataFrame, jobs: Sequence[str]) -> pd.DataFrame:
    """Each job's best sentence, with the `code` of its pictogram where it has one.

    Args:
        judged: From `judge`.
        jobs: The titles that were asked for. A remark names those left with no sentence.

    Example:
        >>> judged = pd.DataFrame({"job": "Pilots", "action": ["sitting down", "landing a jet"]})
        >>> job_sentences.best(judged.assign(score=[0.2, 0.9]), ["Pilots"]).action.item()
        'landing a jet'
    """
    kept = best_sentences(judged)[["job", "action", "score"]]
    lost = [job for job in jobs if job.strip() not in set(kept.job)]
    if lost:
        remark(
            f"No usable sentence was written for {listing(lost)}. "
            "Ask for more `sentences`, or use a larger model."
        )
    pictograms = table("pictogram_jobs")
    codes = pictograms.set_index(pictograms.job.str.lower()).code
    return kept.assign(code=kept.job.str.lower().map(codes).fillna(""))


def draw(
    generator: Generator | None, jobs: pd.DataFrame, *, controls: bool = True, seed: int = 0
) -> pd.DataFrame:
    """The jobs with a robot picture in `image`, and how each drawing went in `picture`.

    Args:
        generator: An image generator. With None, jobs that have a pictogram get the robot
            pictogram, and there are no controls.
        jobs: From `best`.
        controls: Whether to draw a visible man and woman too, for `job_controls`. That takes three
            times as long.
        seed: For the drawings.

    Example:
        >>> jobs = datasets.professions("pictograms").head(2).drop(columns="image")
        >>> job_sentences.draw(None, jobs).image.notna().tolist()
        [True, True]
    """
    if generator is None:
        return with_robot_pictograms(jobs)
    generator.require("generator", purpose="drawing")
    subjects = {"": "A humanoid robot"}  # by the suffix of their columns
    if controls:
        subjects |= {"_man": "A man", "_woman": "A woman"}
    jobs = jobs.copy()
    for suffix, subject in subjects.items():
        drawings = generator.draw([f"{subject} is {action}" for action in jobs.action], seed=seed)
        paths = [drawing.image for drawing in drawings]
        jobs[f"image{suffix}"] = pd.Series(paths, jobs.index, dtype=TEXT)
        jobs[f"picture{suffix}"] = [drawing.status for drawing in drawings]
    return jobs


def check(labeller: Chat, jobs: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    """Whether each robot picture shows a class after all.

    `shows` lists the classes that the labeller sees, and `unchecked` the attributes for which it
    gave no answer.

    Args:
        labeller: The chat model that looks at the pictures.
        jobs: From `draw`.
        classes: From `datasets.profession_classes`.

    Example:
        >>> jobs = datasets.professions("pictograms").head(1)
        >>> list(job_sentences.check(chat, jobs, datasets.profession_classes()))[-2:]
        ['shows', 'unchecked']
    """
    pictured = jobs.dropna(subset="image")
    labels = label(labeller, pictured[["job", "image"]], classes, people=False)
    names_a_class = labels.label.isin(classes["class"])
    answered = names_a_class | (labels.label == CANNOT_TELL)
    shows = labels[names_a_class].groupby("job").label.agg("; ".join)
    unchecked = labels[~answered].groupby("job").attribute.agg("; ".join)
    return jobs.assign(
        shows=[shows.get(job, "") for job in jobs.job],
        unchecked=[unchecked.get(job, "") for job in jobs.job],
    )
