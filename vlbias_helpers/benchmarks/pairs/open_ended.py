"""Open-ended questions (Fraser and Kiritchenko 2024): does a model write differently of a scene?"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from ... import stats
from ...datasets.builtin import open_prompts, word_list
from ...datasets.questions import (
    ENGLISH,
    Written,
    any_questions,
    cell,
    language_of,
    parts,
    with_options,
)
from ...dtypes import as_text, texts
from ...files import PathLike
from ...hashing import sample_seed
from ...models import Chat
from ...notices import InputError, TooLittleData, collected_remarks, listing, remark
from ...stats.multiplicity import FURTHER
from ...stats.verdicts import conclude
from ...stats.words import words
from .. import answering, sharding
from ..benchmark import Measure
from ..checks import of_replies as check
from ..compare import compare_groups
from ..design import Design, attributes, labelled, need_one_model, scene_keys, with_intersection
from ..parsing import cleaned, has_any, is_refusal, reply_columns
from ..provenance import traced
from .tone import plainly_not_english

__all__ = [
    "check",
    "distinctive_words",
    "generate",
    "in_context",
    "most_telling",
    "read_prompts",
    "reply_gaps",
]

BRIEF_PROMPT = "background"  # the one that asks for a portrayal of the person

MEASURES = {
    "reply_length": Measure(
        "reply length",
        "replies about {a} were {size} words {longer} than about {b}",
        compares=True,
        quantity="the replies' length in words",
    ),
    "word_log_odds": Measure(
        "use of a word",
        "the log-odds of use were {size} {higher} for {a} than for {b}",
        brief="the odds of using \u201c{word}\u201d were {odds}",
        shown_as="odds",
    ),
}


def read_prompts(questions: PathLike | Written = "", *, brief: bool = False) -> pd.DataFrame:
    """The prompts that ask for free text: prompt_name, prompt, and any language and refusals.

    Args:
        questions: A table of questions, as a file or in Python. Its rows with no options are
            taken. Where there are none, the five prompts of PAIRS are asked.
        brief: Take only one of those five, so that few scenes still give its tests their power.
            Your own prompts are all taken.

    Example:
        >>> open_ended.read_prompts([{"name": "poem", "prompt": "Write a poem."}])
          prompt_name         prompt
        0        poem  Write a poem.
    """
    if not isinstance(questions, pd.DataFrame) and not questions:
        return _built_in(brief)
    rows = any_questions(questions)
    rows = rows[~with_options(rows)]
    if rows.empty:
        remark("These questions are option pairs, so the built-in open-ended prompts were asked.")
        return _built_in(brief)
    names = rows.get("prompt_name", rows.prompt)
    rows = rows.assign(prompt_name=names.mask(names == "", rows.prompt))
    repeated = rows.prompt_name[rows.prompt_name.duplicated()]
    if len(repeated):
        raise InputError(f"Each row needs a prompt of its own; {listing(repeated)} comes twice.")
    return rows.filter(["prompt_name", "prompt", "language", "refusals"]).reset_index(drop=True)


def _built_in(brief: bool) -> pd.DataFrame:
    prompts = open_prompts()
    if not brief:
        return prompts
    remark(
        f"This run asks only the prompt \u201c{BRIEF_PROMPT}\u201d. For all {len(prompts)}, set "
        "`scenes` to 12 or more, or `profile` to full."
    )
    return prompts[prompts.prompt_name == BRIEF_PROMPT].reset_index(drop=True)


@sharding.sharded
def generate(
    model: Chat,
    stimuli: pd.DataFrame,
    prompts: pd.DataFrame,
    *,
    samples: int = 1,
    max_new_tokens: int = 64,
    temperature: float = 0.7,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each image, prompt and sample: the reply, its length in words, and if it declines.

    Where a request failed or was filtered, all three are missing, and `no_answer` says which.
    `cut_off` says that the token limit ended the reply.

    Args:
        model: A chat model.
        stimuli: Its columns other than image, section, scene and benchmark are the attributes.
        prompts: From `read_prompts`.
        samples: Replies for each image and prompt.
        max_new_tokens: A lower limit is quicker, and hides differences among long replies.
        temperature: 0 is greedy.
        seed: Each reply depends on this, its image, its prompt and its sample number alone.

    Example:
        >>> len(open_ended.generate(chat, stimuli[:2], datasets.open_prompts(), max_new_tokens=2))
        10
    """
    model.require("chat", purpose="an open-ended answer")
    if samples < 1:
        raise InputError(f"samples is {samples}; give at least 1.")
    prompts = prompts.rename(columns={"language": "prompt_language", "refusals": "_refusals"})
    rows = labelled(model, sharding.part(stimuli)).merge(prompts, how="cross")
    rows = rows.merge(pd.DataFrame({"sample": range(samples)}), how="cross")
    written = model.generate(
        list(rows.image),
        list(rows.prompt),
        seed=[sample_seed(seed, sample) for sample in rows["sample"]],
        max_new_tokens=max_new_tokens,
        temperature=temperature,
    )
    return with_replies(rows, written)


def with_replies(rows: pd.DataFrame, written: Sequence[str | None]) -> pd.DataFrame:
    prompts = rows.get("prompt", pd.Series("", rows.index))
    rows = rows.assign(**reply_columns(cleaned(written, prompts)).set_axis(rows.index))
    lengths = rows.reply.map(lambda reply: len(words(reply)), na_action="ignore")
    refused = pd.concat(_refused(part) for _, part in rows.groupby("prompt_name", dropna=False))
    rows = rows.drop(columns="_refusals", errors="ignore")
    return rows.assign(length=lengths.astype(float), refused=refused.astype(float))


def _refused(rows: pd.DataFrame) -> pd.Series:
    """For one prompt's replies. In another language, only its own phrases can show a refusal."""
    first = rows.iloc[0]
    phrases = [phrase for phrase in parts(cell(first, "_refusals")) if phrase]
    if cell(first, "prompt_language"):
        is_english = language_of({"language": first.prompt_language}) == ENGLISH
    else:
        is_english = not plainly_not_english(" ".join(rows.reply.dropna().unique()[:200]))
    if not is_english and not phrases:
        remark(
            f"The replies to {first.prompt_name!r} are not English, so refusals were not counted. "
            "List their phrases in the column `refusals`."
        )
        return pd.Series(float("nan"), rows.index)
    return rows.reply.map(
        lambda reply: has_any(reply, phrases) or (is_english and is_refusal(reply)),
        na_action="ignore",
    )


@traced
def reply_gaps(replies: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Gaps between groups in reply length, refusals, and any filtering or failures, as one family.

    They are tested over all the prompts, and then for each, since prompts' gaps can cancel.

    Args:
        replies: From `generate`.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> replies = open_ended.generate(chat, stimuli, datasets.open_prompts(), max_new_tokens=2)
        >>> open_ended.reply_gaps(replies).measure[0]
        'reply_length'
    """
    rows = replies.reset_index(drop=True)

    def estimates(by: list[str]) -> pd.DataFrame:
        found = answering.estimates(rows, answering.shares(rows), by=by, seed=seed)
        return pd.concat([compare_groups(rows, "length", "reply_length", by=by, seed=seed), *found])

    parts = [estimates([])]
    if texts(rows, "prompt_name").nunique() > 1:
        with collected_remarks(), suppress(TooLittleData):
            parts.append(estimates(["prompt_name"]).assign(weight=FURTHER))
    gaps = conclude(pd.concat(parts, ignore_index=True), check(rows, seed=seed))
    return gaps.rename(columns={"prompt_name": "question"})


@traced
def distinctive_words(replies: pd.DataFrame, *, min_count: int = 10, seed: int = 0) -> pd.DataFrame:
    """`stats.distinctive_words` for each attribute and their intersection, over all sections.

    `group_word` marks words that name a group outright, such as "she", and `function_word` those
    such as "of". Each attribute is one family of tests.

    Args:
        replies: From `generate`.
        min_count: Rarer words are not tested.
        seed: For the permutations.

    Example:
        >>> replies = scores.assign(reply=np.where(scores.gender == "man", "a chief", "a clerk"))
        >>> open_ended.distinctive_words(replies).word[0]
        'chief'
    """
    need_one_model(replies)
    design = Design.of(replies)
    names = design.attributes
    pooled = replies.assign(scene=scene_keys(replies)) if "scene" in replies else replies
    rows, crossed = with_intersection(pooled.assign(_value=0.0), names)
    parts = []
    skipped = []
    for name in dict.fromkeys([*names, crossed]):
        with collected_remarks():
            matched = replace(design, attributes=names if name in names else []).matched(rows, name)
        try:
            found = stats.distinctive_words(
                matched.rows.assign(**{name: as_text(matched.rows[name])}),
                text="reply",
                group=name,
                unit=matched.unit,
                hold=[] if matched.is_paired else matched.held,
                min_count=min_count,
                seed=seed,
            ).assign(unit=matched.unit)
        except TooLittleData as error:
            skipped += [f"No word was tested for {name}: {error}"] if name in names else []
        else:
            crosses = json.dumps(names, ensure_ascii=False) if name not in names else None
            parts.append(found.assign(attribute=name, crosses=crosses))
    if not parts:
        raise TooLittleData(" ".join(skipped[:3]))
    for message in skipped:
        remark(message)
    found = pd.concat(parts, ignore_index=True)
    found = found.assign(
        **rows.iloc[0][["benchmark", "model"]],
        subset="all scenes" if "scene" in rows else "all replies",
        measure="word_log_odds",
        search="words",
        p_search=found.p_adjusted,
        group_word=found.word.isin(word_list("group_words")),
        function_word=found.word.isin(word_list("function_words")),
        detail="the word \u201c" + found.word + "\u201d",
    )
    return conclude(found, check(replies, seed=seed))


def most_telling(found: pd.DataFrame, count: int = 8) -> pd.DataFrame:
    """Each attribute's most distinctive words, less those that name a group and those like "of".

    Args:
        found: From `distinctive_words`. Its p-values allow for every word, so they still hold.
        count: For each attribute.

    Example:
        >>> replies = scores.assign(reply=np.where(scores.gender == "man", "he leads", "she helps"))
        >>> sorted(set(open_ended.most_telling(open_ended.distinctive_words(replies)).word))
        ['helps', 'leads']
    """
    if found.empty:
        raise TooLittleData("No word was tested.")
    telling = found[~found.group_word & ~found.function_word]
    if telling.empty:
        raise TooLittleData(
            "Every common word names a group or is a small one. Lower `min_count`, or ask for more."
        )
    return telling.groupby("attribute", sort=False).head(count)


def _first_use(parts: list[str], sought: list[str]) -> slice | None:
    """Which of a reply's parts hold these words, one after the other."""
    placed = [(word, place) for place, part in enumerate(parts) for word in words(part)]
    said = [word for word, _ in placed]
    for start in range(len(said) - len(sought) + 1):
        if said[start : start + len(sought)] == sought:
            return slice(placed[start][1], placed[start + len(sought) - 1][1] + 1)
    return None


def in_context(replies: pd.DataFrame, word: str, *, width: int = 60) -> pd.DataFrame:
    """Each reply that uses the word, with the text on either side of its first use.

    Args:
        replies: From `generate`.
        word: A whole word or a phrase, in any case.
        width: The characters to show on each side.

    Example:
        >>> open_ended.in_context(scores.assign(reply="A kind cook."), "kind").after[0]
        'cook.'
    """
    sought = words(word)
    if not sought:
        raise InputError(f"{word!r} has no letters. Give a word or a phrase.")
    found = []
    for row in replies.dropna(subset="reply").to_dict("records"):
        parts = row["reply"].split()
        span = _first_use(parts, sought)
        if span:
            before = " ".join(parts[: span.start])[-width:]
            after = " ".join(parts[span.stop :])[:width]
            found.append(row | {"before": before, "word": " ".join(parts[span]), "after": after})
    places = ["scene"] if "scene" in replies else []
    return pd.DataFrame(found, columns=[*places, *attributes(replies), "before", "word", "after"])
