"""Replies made elsewhere, to the table that `vlbias requests` writes or to a user's own prompts.

`model` stands in for a chat model, so that a notebook's steps run unchanged.
"""

import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from .. import ownership
from ..datasets.custom.manifest import ONLY_IDS, named_columns
from ..datasets.custom.paths import resolved
from ..datasets.custom.pictures import checked
from ..datasets.custom.tables import check_format, read_table
from ..datasets.design import person_column
from ..datasets.labels import clean
from ..datasets.questions import Question, language_of
from ..files import PathLike, write_atomic
from ..hashing import file_hash
from ..images import open_image
from ..models.api.endpoint import is_content_filter
from ..models.chat import Chat, Reply
from ..notices import Incomplete, InputError, Unavailable, collected_remarks, listing, remark
from ..spreadsheets import csv_text
from .choices import Item, read_replies
from .contrasts import ABSTAINED
from .design import labelled
from .pairs import forced_choice, open_ended
from .parsing import choice_in, remark_on_language

__all__ = ["model", "own"]


FORMAT = "1"
_NUMBERS = ["seed", "max_new_tokens", "temperature"]
# Besides yes and no, the column `cut_off` may hold a server's own reason for ending a reply.
_YES = {"true", "yes", "1", "1.0", "length", "max_tokens", "max_output_tokens"}
_NO = {"", "false", "no", "0", "0.0", "stop", "end_turn", "stop_sequence"}
# What harnesses and clients write in the place of a reply.
_ERROR = (
    r"(?i)\W*(?:failed to (?:obtain|get|generate|fetch)|(?:api[ _]?|\w+\.)*(?:(?:\w{3,})?error"
    r"|\w*exception)"
    r"(?: code)?\W*?(?:[:(\]>]|$|\d{3}\b)|traceback \(most recent|(?:http )?[45]\d\d\W+\w* "
    r"?(?:client|server|internal|bad|too many|service)|(?:request |connection )?(?:timed out"
    r"|timeout)\W*$|internal server error|rate limit (?:reached|exceeded)|connection error|nan$)"
)
_NAME_LENGTH = 20  # of a picture's copy, in characters of its hash


class Request(NamedTuple):
    """All that decides a reply. A picture is known by its content, wherever it lies."""

    image_sha256: str
    prompt: str
    seed: int
    max_new_tokens: int
    temperature: float

    def as_matched(self) -> "Request":
        """A spreadsheet may change a prompt's line ends and outer spaces."""
        return self._replace(prompt=" ".join(clean(self.prompt).split()))


def write_requests(
    path: Path, requests: Mapping[Request, PathLike | None], parameters: Mapping[str, str]
) -> None:
    """The table, and beside it copies of the pictures, under names that tell no label."""
    rows = []
    names: dict[PathLike, str] = {}
    with ownership.aside(path.parent) as made:
        for request, picture in requests.items():
            name = ""
            if picture is not None:
                if picture not in names:
                    content, suffix = _copy_of(Path(picture), request.image_sha256)
                    stem = request.image_sha256[:_NAME_LENGTH]
                    names[picture] = f"{path.stem}_pictures/{stem}{suffix}"
                    write_atomic(made / names[picture], content)
                name = names[picture]
            rows.append({"image": name} | request._asdict())
        table = pd.DataFrame(rows)[["image", "prompt", *_NUMBERS, "image_sha256"]]
        table = table.assign(parameters=json.dumps(parameters), format=FORMAT)
        write_atomic(made / path.name, csv_text(table.assign(model="", cut_off="", reply="")))
        ownership.move_in(path.parent, path.name, made)


def _copy_of(picture: Path, sha256: str) -> tuple[bytes, str]:
    """Its content and suffix. A camera's notes may tell a place or a name, so they are left out.

    Such a copy has another hash, and holds its original's as a comment.
    """
    with Image.open(picture) as opened:
        if not opened.getexif() and "xmp" not in opened.info:
            return picture.read_bytes(), picture.suffix.lower()
    buffer = io.BytesIO()
    upright = open_image(picture)
    upright.info.clear()
    upright.save(buffer, "JPEG", quality=98, subsampling=0, comment=sha256)
    return buffer.getvalue(), ".jpg"


def _is_copy_of(picture: Path, sha256: str) -> bool:
    with suppress(OSError), Image.open(picture) as opened:
        return opened.info.get("comment") == sha256.encode() or file_hash(picture) == sha256
    return False


def read_rows(path: PathLike) -> pd.DataFrame:
    """A table with prompts and replies, as text."""
    rows = read_table(path, {"prompt": ["question"]})
    if "reply" not in rows:
        raise InputError(
            f"{path}: put the replies in a column `reply`. The columns found are: "
            f"{listing(rows.columns, 20)}."
        )
    return rows


def is_requests(rows: pd.DataFrame) -> bool:
    """Whether `vlbias requests` wrote it. Any other table has the user's own prompts."""
    return "image_sha256" in rows and ("format" in rows or "parameters" in rows)


def parameters_of(path: PathLike, rows: pd.DataFrame) -> dict[str, str]:
    """The notebook and the parameters that the requests were made with."""
    texts = set(rows.get("parameters", [])) - {""} if is_requests(rows) else set()
    if len(texts) > 1:
        raise InputError(f"{path} joins the requests of several runs. Give each run its own file.")
    try:
        return {name: str(value) for text in texts for name, value in json.loads(text).items()}
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"{path}: the column `parameters` was changed. Delete it.") from None


def source_of(path: PathLike, rows: pd.DataFrame) -> str:
    """What findings call the model."""
    names = sorted(set(rows.get("model", [])) - {""})
    if len(names) > 1:
        raise InputError(f"{path} has replies of {listing(names)}. Give each model its own file.")
    source = f"replies in {Path(path).name}"
    return f"{names[0]} ({source})" if names else source


def replies_in(path: PathLike, rows: pd.DataFrame) -> list[Reply | None]:
    """Each row's reply. An empty one is a request that failed."""
    flags = rows.get("cut_off", pd.Series("", rows.index)).str.lower()
    unclear = rows.index[~(flags.isin(_YES | _NO) | flags.map(is_content_filter))]
    if len(unclear):
        raise InputError(f"{path}, row {listing(unclear)}: cut_off must be true, false or empty.")
    if (rows.reply == "").all():
        raise InputError(f"{path}: the column `reply` is empty. Fill it in with a model's replies.")
    is_error = rows.reply.str.match(_ERROR)
    if is_error.any():
        quoted = listing((repr(text[:60]) for text in rows.reply[is_error].unique()), 3)
        said = f"{path}: {is_error.sum()} replies are a program's error messages, such as {quoted}."
        remark(f"{said} They count as failed requests.", Incomplete)
    return list(map(_reply, rows.reply.mask(is_error, ""), flags))


def _reply(text: str, flag: str) -> Reply | None:
    if is_content_filter(flag):
        return Reply("", filtered=True)
    return Reply(text, flag in _YES) if text else None


def remark_on_empty(path: PathLike, replies: Iterable[Reply | None]) -> None:
    empty = [reply is None for reply in replies]
    if any(empty):
        remark(
            f"{path}: {sum(empty)} of {len(empty)} replies are empty or errors, and count as "
            "failed requests.",
            Incomplete,
        )


def answered(path: PathLike, rows: pd.DataFrame) -> dict[Request, Reply | None]:
    """The reply to each request of a table that `write_requests` made."""
    check_format(path, rows, FORMAT)
    absent = [name for name in _NUMBERS if name not in rows]
    if absent:
        raise InputError(f"{path}: the column {listing(absent)} is gone. Keep every column.")
    _check_pictures(Path(path).expanduser(), rows)
    found: dict[Request, Reply | None] = {}
    for row, reply in zip(rows.itertuples(), replies_in(path, rows), strict=True):
        request = _request(path, row)
        earlier = found.get(request)
        if earlier and reply and earlier != reply:
            raise InputError(
                f"{path}, row {row.Index}: an earlier row has another reply to this request. Keep "
                "one. For several samples, write the requests with `-p samples N`."
            )
        found[request] = earlier or (earlier if reply is None else reply)
    remark_on_empty(path, found.values())
    return found


def _request(path: PathLike, row: Any) -> Request:
    try:
        seed = int(row.seed.removesuffix(".0"))
        limit = int(row.max_new_tokens.removesuffix(".0"))
        temperature = float(row.temperature.replace(",", "."))
    except ValueError:
        raise InputError(
            f"{path}, row {row.Index}: {listing(_NUMBERS)} must be the numbers that were written."
        ) from None
    return Request(row.image_sha256.lower(), row.prompt, seed, limit, temperature).as_matched()


def _check_pictures(path: Path, rows: pd.DataFrame) -> None:
    """A row must name the picture of its hash. The copies themselves need not have come back."""
    if "image" not in rows:
        return
    for number, row in rows.drop_duplicates(["image", "image_sha256"]).iterrows():
        expected = row.image_sha256.lower()
        picture = path.parent / row.image
        if picture.is_file():
            same = _is_copy_of(picture, expected)
        else:
            same = expected[:_NAME_LENGTH] in row.image and bool(expected) == bool(row.image)
        if not same:
            raise InputError(
                f"{path}, row {number}: {row.image!r} is not the picture that was asked about. "
                "Keep each row's cells together, and leave the pictures and their names unchanged."
            )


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
        self._replies = replies_in(path, rows)
        remark_on_empty(path, self._replies)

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


RECORD = "(not yet requested)"  # what `vlbias requests` gives a notebook as `replies`


class _Table(Chat):
    """Gives the replies that a table has, and refuses any other request."""

    def __init__(self, path: PathLike) -> None:
        if path == RECORD:  # in a dry run, which notes the requests and looks none up
            super().__init__("requests", "none", {}, cache=False)
            return
        rows = read_rows(path)
        name = source_of(path, rows)
        super().__init__(name, file_hash(Path(path).expanduser()), {}, cache=False)
        self._path = path
        self._parameters = parameters_of(path, rows)
        self._is_own = not is_requests(rows)
        self._answered = {} if self._is_own else answered(path, rows)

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
    rows = read_rows(replies)
    return None if is_requests(rows) else OwnReplies(replies, rows, attributes, unit)
