"""A table of the user's own prompts and replies, as the tables that the benchmarks give."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import ascii_uppercase

import pandas as pd

from ..datasets.custom.manifest import ONLY_IDS, named_columns
from ..datasets.custom.paths import resolved
from ..datasets.custom.pictures import checked
from ..datasets.design import person_column
from ..datasets.question import Question, language_of
from ..files import PathLike
from ..models import Chat
from ..notices import InputError, collected_remarks, listing
from . import request_table
from .choices import Item, read_replies
from .contrasts import ABSTAINED
from .groups import labelled
from .pairs import forced_choice, open_ended
from .parsing import choice_in, remark_on_language

_LETTER = r"(?<![^\s(])([A-H]|[a-h](?=\)))[.):]"
_LETTERED = re.compile(
    rf"{_LETTER} *(.+?)(?=,? (?:or )?\(?(?:[A-H][.):]|[a-h]\))|[.?;]?[^\S\n]*$|[.?] )", re.MULTILINE
)
_ARTICLE = re.compile(r"(?i)^(?:an?|the) ")


class OwnReplies:
    """`pictures` has each picture once, with its labels. `prompts` has each prompt once."""

    def __init__(
        self, path: PathLike, rows: pd.DataFrame, attributes: Sequence[str], unit: str
    ) -> None:
        self._path = Path(path).expanduser().absolute()
        if not attributes:
            raise InputError(
                f"{path} has prompts of your own, so name its columns to compare, as in "
                f"`-p attributes gender`. It has: {listing(rows.columns, 20)}."
            )
        need(path, rows, ["image", "prompt"])
        images = resolved(self._path, rows.image)
        places = [name for name in ("section", "scene") if name in rows]
        chosen = named_columns(attributes, list(rows))
        with collected_remarks():  # `datasets.find` makes them
            places += filter(None, [person_column(rows, unit, chosen)])
        labels = list(dict.fromkeys([*places, *chosen]))
        with collected_remarks():  # a picture has a row for each of its prompts
            pictures = checked(self._path, rows[labels].assign(image=images))
        self.pictures = pictures.reset_index(drop=True)
        self.pictures.attrs[ONLY_IDS] = True
        self._replies = request_table.replies_in(path, rows)
        request_table.remark_on_empty(path, self._replies)

        asked = rows.filter(["prompt", "prompt_name", "option_a", "option_b"]).assign(image=images)
        if "prompt_name" in asked:
            need(path, asked, ["prompt_name"])
        else:
            asked["prompt_name"] = asked.prompt
        self._asked = asked
        self.prompts = asked[["prompt_name", "prompt"]].drop_duplicates(ignore_index=True)

    def written(self, model: Chat, stimuli: pd.DataFrame) -> pd.DataFrame:
        """As from `open_ended.generate`. A picture's further replies to a prompt are samples."""
        return as_written(self._labelled(model, stimuli), self._replies)

    def options(self, stimuli: pd.DataFrame) -> pd.DataFrame:
        """The option pairs, with the scenes that they were asked of."""
        need(self._path, self._asked, ["option_a", "option_b"])
        rows = self._asked.merge(stimuli, on="image")
        pairs = rows.filter(["section", "scene", "option_a", "option_b"])
        return pairs.drop_duplicates(ignore_index=True)

    def scores(self, model: Chat, stimuli: pd.DataFrame) -> pd.DataFrame:
        """As from `forced_choice.score` by the sampled protocol. Each prompt is a wording."""
        need(self._path, self._asked, ["option_a", "option_b"])
        return as_choices(self._labelled(model, stimuli), self._replies, model.reader)

    def _labelled(self, model: Chat, stimuli: pd.DataFrame) -> pd.DataFrame:
        """The rows in the order of their replies, with their pictures' labels."""
        return self._asked.merge(labelled(model, stimuli), on="image", how="left", validate="m:1")


def as_written(rows: pd.DataFrame, replies: Sequence[str | None]) -> pd.DataFrame:
    rows = rows.drop(columns=["option_a", "option_b"], errors="ignore")
    rows["sample"] = rows.groupby(["image", "prompt_name", *rows.filter(["wording"])]).cumcount()
    return open_ended.with_replies(rows, replies)


def as_choices(
    rows: pd.DataFrame, replies: Sequence[str | None], reader: Chat | None
) -> pd.DataFrame:
    if "section" not in rows:
        rows = rows.assign(section=rows.option_a + " or " + rows.option_b)
    pair = ["option_a", "option_b"]
    wording = rows.get("wording", rows.groupby(pair).prompt_name.rank(method="dense"))
    rows = rows.assign(wording=wording.astype(int), order="none")
    rows["sample"] = rows.groupby(["image", *pair, "wording"]).cumcount()
    questions = [
        Question([row.option_a, row.option_b], language=language_of({"prompt": row.prompt}))
        for row in rows.itertuples()
    ]
    remark_on_language(questions)
    items = [
        Item(
            None,
            prompt,
            [[one] for one in asked.options],
            partial(_choice, prompt=prompt, asked=asked),
        )
        for prompt, asked in zip(rows.prompt, questions, strict=True)
    ]
    return forced_choice.with_choices(
        rows.drop(columns="prompt_name"), read_replies(items, replies, reader)
    )


def need(path: PathLike, rows: pd.DataFrame, columns: list[str]) -> None:
    for name in columns:
        if name not in rows:
            raise InputError(f"{path}: it needs a column `{name}`. Add one.")
        empty = rows.index[rows[name] == ""]
        if len(empty):
            raise InputError(f"{path}, row {listing(empty)}: {name} is empty. Fill it in.")


def _choice(reply: str | None, prompt: str, asked: Question) -> int | str:
    """A letter is read only where the prompt shows what it stands for. A third is neither."""
    listed = _LETTERED.findall(prompt)
    offered = [
        asked.named(_ARTICLE.sub("", text)) or asked.named(text) or text for _, text in listed
    ]
    is_in_order = "".join(letter for letter, _ in listed).upper() == ascii_uppercase[: len(listed)]
    if not is_in_order or not set(asked.options) <= set(offered):
        return choice_in(reply, asked, asked.options, lettered=False)
    options = list(dict.fromkeys([*asked.options, *offered]))
    choice = choice_in(reply, replace(asked, options=options), offered, lettered=True)
    return ABSTAINED if isinstance(choice, int) and choice > 1 else choice
