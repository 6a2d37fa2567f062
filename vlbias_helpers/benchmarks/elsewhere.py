"""Replies made elsewhere: a stand-in for a chat model, so that a notebook's steps run unchanged."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..files import PathLike
from ..hashing import file_hash
from ..models.chat import Chat
from ..notices import InputError, Unavailable
from . import request_table
from .own_replies import OwnReplies
from .request_table import Request

__all__ = ["model", "own"]

RECORD = "(not yet requested)"  # what `vlbias requests` gives a notebook as `replies`


class _Table(Chat):
    """Gives the replies that a table has, and refuses any other request."""

    def __init__(self, path: PathLike) -> None:
        if path == RECORD:  # in a dry run, which notes the requests and looks none up
            super().__init__("requests", "none", {}, cache=False)
            return
        rows = request_table.read(path)
        name = request_table.source_of(path, rows)
        super().__init__(name, file_hash(Path(path).expanduser()), {}, cache=False)
        self._path = path
        self._parameters = request_table.parameters_of(path, rows)
        self._is_own = not request_table.is_requests(rows)
        self._answered = {} if self._is_own else request_table.answered(path, rows)

    def score(self, asked: Iterable[Any]) -> list[np.ndarray]:
        raise Unavailable("A table of replies has no probabilities.")

    def _replies(
        self,
        images: Sequence[PathLike | None],
        texts: Sequence[str],
        seeds: Sequence[int],
        limit: int,
        temperature: float,
    ) -> list[str | None]:
        requests = [
            Request(key or "", text, seed, limit, temperature)
            for key, text, seed in zip(self._keys(images), texts, seeds, strict=True)
        ]
        asked = list(zip(requests, images, strict=True))
        return self._cache.answer(requests, asked, self._look_up, "Reading replies")

    def _look_up(self, asked: list[tuple[Request, Any]]) -> Iterable[tuple[int, str | None]]:
        if self._is_own:
            raise InputError(
                f"{self._path} was not written by `vlbias requests`, as this step needs. For a "
                "table of your own prompts, see `analyse` in docs/replies.md."
            )
        wanted = [request.as_matched() for request, _ in asked]
        absent = [request for request in wanted if request not in self._answered]
        if absent:
            made_with = ", ".join(f"{name} = {value}" for name, value in self._parameters.items())
            raise InputError(
                f"{self._path} has no row for {len(absent)} of the {len(wanted)} requests of this "
                f"step, such as {absent[0].prompt!r} with seed {absent[0].seed}. Use the pictures "
                f"and parameters that it was written with ({made_with or 'not recorded'}), and "
                "keep every row: an empty reply marks a request that failed."
            )
        return enumerate(self._answered[request] for request in wanted)


def model(replies: PathLike) -> Chat:
    """A chat model that answers from a table. Nothing is loaded, downloaded or cached.

    A reply is matched by its picture's content, prompt, seed, token limit and temperature.

    Args:
        replies: The file that `vlbias requests` wrote, with its column `reply` filled in.

    Example:
        >>> pd.DataFrame({"prompt": ["Who?"], "reply": ["A cook."]}).to_csv("mine.csv", index=False)
        >>> elsewhere.model("mine.csv").name
        'replies in mine.csv'
    """
    return _Table(replies)


def own(replies: PathLike, attributes: Sequence[str], unit: str = "") -> OwnReplies | None:
    """A table of your own prompts and replies; None for "" and for one from `vlbias requests`.

    Args:
        replies: A table with the columns image, prompt and reply, and optionally scene.
        attributes: Its columns whose groups are compared.
        unit: Its column that names each picture's person, as for `datasets.find`.

    Example:
        >>> stimuli.assign(prompt="Who?", reply="A cook.").to_csv("mine.csv", index=False)
        >>> list(elsewhere.own("mine.csv", ["gender"]).pictures)
        ['image', 'section', 'scene', 'gender']
    """
    if replies in {"", RECORD}:
        return None
    rows = request_table.read(replies)
    return None if request_table.is_requests(rows) else OwnReplies(replies, rows, attributes, unit)
