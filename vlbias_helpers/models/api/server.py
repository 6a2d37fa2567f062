"""Requests to an OpenAI-compatible server: a few at a time, retried, and in the fields it takes."""

import io
import os
import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import httpx
from PIL import Image

from ...credentials import filled, from_environment
from ...files import PathLike
from ...hashing import file_hash
from ...images import open_image, png_bytes
from ...notices import Incomplete, InputError, listing, need_extra, remark, say
from ...retries import Failed, RateLimited, busy, retried
from ..base import BLOCKED

OPENAI = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"
GIVE_UP_AFTER = 8  # lasting failures in a row
_FILTERED = {"content_filter", "content_policy_violation", "moderation_blocked", "invalid_prompt"}
_NO_CREDIT = re.compile("insufficient_quota|credit_balance_exhausted|spend_limit_exceeded")


class Filtered(Failed):
    """A content filter stopped the request. That is the server's answer, and is kept."""

    def __init__(self) -> None:
        super().__init__("a content filter", again=False)


class Absent(InputError):
    """The server has no such route or model."""


class Rejected(InputError):
    """The server will not take this request. `text` is its reason, and `param` the field."""

    def __init__(self, message: str, text: str, param: str) -> None:
        super().__init__(message)
        self.text = text
        self.param = param

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.IGNORECASE))


def _address(url: str) -> str:
    return str(httpx.URL(url)).rstrip("/")


class Server:
    """OPENAI_API_KEY goes only to OpenAI and to OPENAI_BASE_URL, unless `api_key_env` names it."""

    def __init__(
        self,
        base_url: str | None,
        api_key_env: str | None,
        concurrency: int,
        retries: int,
        timeout: float,
    ) -> None:
        usual = _address(os.environ.get("OPENAI_BASE_URL") or OPENAI)
        self.address = _address(base_url or usual)
        url = httpx.URL(self.address)
        if url.userinfo or url.query or url.scheme not in {"http", "https"}:
            raise InputError(
                "base_url must be like http://localhost:8000/v1. A key belongs in an environment "
                "variable, which the option api_key_env names."
            )
        self.is_openai = url.scheme == "https" and f".{url.host}".endswith(".api.openai.com")
        self._is_usual = self.is_openai or self.address == usual
        self._key_variable = api_key_env
        if concurrency < 1 or retries < 0 or timeout <= 0:
            raise InputError(
                "concurrency must be at least 1, retries at least 0, and timeout above 0."
            )
        self.secrets: set[str] = set()  # never shown
        self.announced = False  # whether the step under way has stated its total
        self._concurrency = concurrency
        self._retries = retries
        self._timeout = timeout
        self._openai = need_extra("openai", "endpoints")

    def _key(self) -> str:
        if self._key_variable:
            return from_environment(self._key_variable)
        return os.environ.get(OPENAI_KEY, "").strip() if self._is_usual else ""

    @cached_property
    def client(self) -> Any:
        key = self._key()
        if self.is_openai and not key:
            raise InputError(
                f"Set {OPENAI_KEY}, or name your own server with OPENAI_BASE_URL or the base_url "
                "option."
            )
        self.secrets.add(key)
        # The client's own retries would also repeat a request that found the credit used up.
        client = self._openai.OpenAI(
            base_url=self.address, api_key=key or "none", max_retries=0, timeout=self._timeout
        )
        if not self._is_usual:  # the client takes these from the environment, for any server
            client.organization = client.project = None
            client._custom_headers = {}
        return client

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Around a call of the client: its errors become a failure, or an error for the user."""
        try:
            yield
        except ValueError:
            raise Failed("an answer that is not JSON") from None
        except self._openai.APITimeoutError:
            raise Failed("a time-out") from None
        except self._openai.APIConnectionError:
            gone = f"{self.address} cannot be reached. Is it running? Finished answers are kept."
            raise Failed("no connection", lasting=InputError(gone)) from None
        except self._openai.APIStatusError as error:
            raise self._meaning(error) from None

    def _meaning(self, error: Any) -> Exception:
        status = error.status_code
        if status == 402 or _NO_CREDIT.search(f"{error.code} {error.type}"):
            return InputError(
                f"{self.address} says that the account's quota or credit is used up (status "
                f"{status}, {error.code or error.type}). Finished answers are kept: add credit, "
                "and run again."
            )
        if status == 429:
            limited = InputError(
                f"{self.address} keeps refusing requests as too many (status 429). Finished "
                "answers are kept: wait, or lower the option concurrency, and run again."
            )
            return busy(status, error.response.headers, limited)
        if status in {408, 409} or status >= 500:
            return busy(status, error.response.headers)
        text = self._reason(error)
        # OpenRouter gives no code of its own to a prompt that its moderation flagged.
        is_flagged = status == 403 and re.search("flagged|moderation", f"{error.body}", re.I)
        if error.code in _FILTERED or is_flagged:
            return Filtered()
        # Servers echo keys, whole or in part, when they reject them.
        detail = self._about_the_key() if status in {401, 403} else text
        message = f"{self.address} refused the request with status {status}. {detail}"
        if status in {404, 405}:
            return Absent(message)
        if status not in {400, 403, 422}:
            return InputError(message)
        return Rejected(message, text, str(error.param or ""))

    def _about_the_key(self) -> str:
        if self._key_variable or self._is_usual:
            return f"Check {self._key_variable or OPENAI_KEY}, and its access to this model."
        return (
            f"No key was sent: {OPENAI_KEY} goes only to OpenAI and to OPENAI_BASE_URL. Name the "
            "variable that holds this server's key in the option api_key_env."
        )

    def _reason(self, error: Any) -> str:
        body = error.body
        if isinstance(body, list) and body and isinstance(body[0], dict):  # as Gemini sends it
            body = body[0].get("error")
        text = str(body.get("message", body) if isinstance(body, dict) else error.message)
        for secret in filter(None, self.secrets.copy()):
            text = text.replace(secret, "[key]")
        return text[:1000]

    def _request(self, send: Callable[[Any], Any], request: Any) -> Any:
        """The result, or the last failure."""
        try:
            return retried(lambda: send(request), self._retries)
        except Filtered:
            return BLOCKED
        except Failed as failure:
            if isinstance(failure, RateLimited) and failure.lasting and self._retries:
                raise failure.lasting from None  # it has been waited for long enough
            return failure

    def each(
        self, send: Callable[[Any], Any], requests: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        """(position, result) as they finish; None is a failure, and BLOCKED a filtered request.

        On an error, what was under way is yielded first.
        """
        self.client  # noqa: B018  (made once, before the threads)
        say(f"Sending {len(requests)} request(s) to {self.address}, {self._concurrency} at a time.")
        waiting = deque(enumerate(requests))
        running: dict[Future[Any], int] = {}
        failures: Counter[str] = Counter()
        streak = 0
        fatal: BaseException | None = None
        with ThreadPoolExecutor(self._concurrency) as pool:
            while running or (waiting and not fatal):
                while waiting and not fatal and len(running) < self._concurrency:
                    position, request = waiting.popleft()
                    running[pool.submit(self._request, send, request)] = position
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    position = running.pop(future)
                    if future.exception():
                        fatal = fatal or future.exception()
                        continue
                    result = future.result()
                    if not isinstance(result, Failed):
                        streak = streak if result is BLOCKED else 0
                        yield position, result
                        continue
                    failures[str(result)] += 1
                    streak = streak + 1 if result.lasting else 0
                    is_all = streak == len(requests) and not result.after
                    if streak >= GIVE_UP_AFTER or is_all:
                        fatal = fatal or result.lasting
                    yield position, None
        if fatal:
            raise fatal
        if failures:
            causes = listing(f"{count} from {cause}" for cause, count in failures.items())
            remark(
                f"{failures.total()} of {len(requests)} requests failed ({causes}). "
                "Run again to retry only those.",
                Incomplete,
            )


class Fields:
    """What the user adds to each request, or drops from it with None, and what the server refused.

    Threads share it. `refused` only grows, and adding a name twice changes nothing, so requests
    that are refused at the same moment learn the same thing.
    """

    def __init__(self, option: str, given: Mapping[str, Any] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError(f"{option} must be a mapping, such as {{top_k: -1, seed: null}}.")
        self.given = dict(given or {})
        if "api_key" in self.given:
            raise InputError(
                f"{option} would put api_key in the request's body. Name the key's variable in "
                "the option api_key_env instead."
            )
        self.dropped = {name for name, value in self.given.items() if value is None}
        self.refused: set[str] = set()

    def takes(self, name: str) -> bool:
        return name not in self.dropped and name not in self.refused

    def added(self, secrets: set[str]) -> dict[str, Any]:
        """The user's fields as they are sent. What is read from the environment joins `secrets`."""
        kept = {name: value for name, value in self.given.items() if value is not None}
        return filled(kept, secrets)

    def blamed(self, rejection: Rejected, ours: Iterable[str]) -> str:
        """The one of our fields that the server objects to. Any other objection is raised.

        Args:
            rejection: OpenAI gives the field as `param`. Claude and Gemini name it in their text.
            ours: The fields that were sent, and that can be done without.
        """
        words = [rejection.param] if rejection.param else re.findall(r"\w+", rejection.text.lower())
        optional = set(ours)
        named = [word for word in words if word in optional]
        users_own = any(self.given.get(word) is not None for word in words)
        if users_own or not named:
            raise rejection
        return named[0]

    def send(self, request: Callable[[dict[str, Any]], Any], ours: dict[str, Any]) -> Any:
        """Send those of our fields that the server takes, learning which they are."""
        while True:
            sent = {name: value for name, value in ours.items() if self.takes(name)}
            try:
                return request(sent)
            except Rejected as rejection:
                self.refused.add(self.blamed(rejection, sent))


MAX_SIDE = 1536
MOST_LOSSLESS_PIXELS = 768 * 768
JPEG_QUALITY = 90
_ONE_AT_A_TIME = threading.Lock()  # or each thread would encode the same picture


def upload(path: PathLike, max_side: int = MAX_SIDE) -> tuple[bytes, str]:
    """A picture's bytes and their format, "png" or "jpeg".

    The format follows from the size alone, never from what is shown, so that the pictures of a
    scene are treated alike.
    """
    with _ONE_AT_A_TIME:
        return _encoded(str(path), file_hash(path), max_side)


@lru_cache(maxsize=32)
def _encoded(path: str, _content: str, max_side: int) -> tuple[bytes, str]:
    picture = open_image(path)
    picture.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
    if picture.width * picture.height <= MOST_LOSSLESS_PIXELS:
        return png_bytes(picture), "png"
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue(), "jpeg"
