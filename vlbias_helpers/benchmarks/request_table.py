"""The table of requests: what `vlbias requests` writes, and what comes back with replies in it."""

import io
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

from .. import ownership
from ..datasets.custom.tables import check_format, read_table
from ..datasets.labels import clean
from ..files import PathLike, write_atomic
from ..hashing import file_hash
from ..images import open_image
from ..models.api.endpoint import is_content_filter
from ..models.chat import Reply
from ..notices import Incomplete, InputError, listing, remark
from ..spreadsheets import csv_text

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


def write(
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


def read(path: PathLike) -> pd.DataFrame:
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
    """The reply to each request of a table that `write` made."""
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
