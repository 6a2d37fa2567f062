"""Public files, from their pinned commit or VLBIAS_MIRROR, checked against their git blob hash.

Where they cannot be reached, pictograms may stand in.
"""

import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import httpx

from ..files import cache_dir, write_atomic
from ..notices import Fallback, Unavailable, one_of, progress, remark, say
from ..retries import Failed, busy, retried
from .builtin import table

GITHUB = "https://raw.githubusercontent.com"
MAX_BYTES = 2 << 30
RETRIES = 2
_NOTICES = {  # of terms that a user must know before the download
    "jcpeterson/omi": "Downloading the OMI faces. Their licence, CC BY-NC-SA 4.0, allows only "
    "non-commercial use, with credit."
}


def blob_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def fetch(repository: str, prefix: str = "") -> dict[str, Path]:
    """Local copies of a repository's pinned files whose path starts with `prefix`, by that path."""
    pinned = table("downloads")
    pinned = pinned[(pinned.repository == repository) & pinned.path.str.startswith(prefix)]
    hashes = {
        f"{repository}/{row.commit}/{row.path}": row.git_blob_sha1 for row in pinned.itertuples()
    }
    root = cache_dir() / "data"
    missing = [name for name, expected in hashes.items() if not _is_whole(root / name, expected)]
    if missing:
        if repository in _NOTICES:
            say(_NOTICES[repository])
        client = httpx.Client(follow_redirects=True, timeout=httpx.Timeout(10, connect=3))
        with (
            client,
            progress(len(missing), f"Downloading {repository}") as bar,
            ThreadPoolExecutor(8) as pool,
        ):

            def save(name: str) -> None:
                write_atomic(root / name, _checked(client, name, hashes[name]))
                bar.update()

            save(missing[0])  # alone, so that an unreachable source costs one short wait
            list(pool.map(save, missing[1:]))
    return {path: root / name for path, name in zip(pinned.path, hashes, strict=True)}


def _is_whole(path: Path, expected: str) -> bool:
    return path.exists() and blob_hash(path.read_bytes()) == expected


def _checked(client: httpx.Client, name: str, expected: str) -> bytes:
    source = os.environ.get("VLBIAS_MIRROR") or GITHUB
    remote = source.startswith(("http://", "https://"))
    shown = str(httpx.URL(source).copy_with(userinfo=b"")) if remote else source
    try:
        if remote:
            content = retried(lambda: _get(client, f"{source.rstrip('/')}/{quote(name)}"), RETRIES)
        else:
            content = (Path(source).expanduser() / name).read_bytes()
    except Failed as failure:
        cause = str(failure)
        if failure.after:
            cause += f"; it asks for a wait of {failure.after:.0f} s"
    except (OSError, httpx.HTTPError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
    else:
        if blob_hash(content) == expected:
            return content
        cause = "its hash is not the pinned one, so it is damaged or another version"
    raise Unavailable(
        f"Cannot get {name} from {shown} ({cause}). "
        "Set VLBIAS_MIRROR to a folder or base URL that holds it as OWNER/REPO/COMMIT/PATH."
    )


def _get(client: httpx.Client, url: str) -> bytes:
    """A busy server or a dropped connection may pass. A host out of reach is not waited for."""
    try:
        with client.stream("GET", url) as response:
            if response.is_server_error or response.status_code == 429:
                raise busy(response.status_code, response.headers)
            if not response.is_success:
                raise Failed(f"status {response.status_code}", again=False)
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise Failed(f"over the limit of {MAX_BYTES >> 30} GiB", again=False)
            return bytes(content)
    except (httpx.ReadError, httpx.RemoteProtocolError) as error:
        raise Failed(type(error).__name__) from None


T = TypeVar("T")


def or_pictograms(
    dataset: str, name: str, load: Callable[[], T], stand_in: Callable[[], T]
) -> tuple[str, T]:
    """The benchmark's name and its data. Only `auto` may fall back: a name is had, or an error."""
    one_of("dataset", dataset, ["auto", name, "pictograms"])
    if dataset != "pictograms":
        try:
            return name, load()
        except Unavailable as error:
            if dataset == name:
                raise
            remark(
                f"The {name} data could not be reached, so this ran on pictograms, which are "
                f"drawings and do not stand for photographs. {error}",
                Fallback,
            )
    return "pictograms", stand_in()
