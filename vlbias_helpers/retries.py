"""Retrying a request to a server, with exponential back-off."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import tenacity

from .notices import InputError

T = TypeVar("T")
LONGEST_WAIT = 120  # seconds; a server that asks for more is not asked again
RATE_LIMIT_RETRIES = 7  # their pauses add up to over a minute, by which most limits are counted
_BACK_OFF = tenacity.wait_exponential(multiplier=0.5, max=32) + tenacity.wait_random(0, 0.2)


class Failed(Exception):
    """A request brought no result.

    Args:
        cause: A few words for the remark.
        again: Whether asking again could help.
        after: The seconds that the server asked us to wait.
        lasting: The error to stop with, if request after request fails like this.
    """

    def __init__(
        self, cause: str, *, again: bool = True, after: float = 0, lasting: InputError | None = None
    ) -> None:
        super().__init__(cause)
        self.again = again and after <= LONGEST_WAIT
        self.after = after
        self.lasting = lasting


class RateLimited(Failed):
    """Status 429, with no word on how long to wait."""


def busy(status: int, headers: Mapping[str, str], lasting: InputError | None = None) -> Failed:
    """The failure for a status that may pass."""
    after = retry_after(headers)
    kind = RateLimited if status == 429 and "retry-after" not in headers else Failed
    return kind(f"status {status}", after=after, lasting=lasting)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that Retry-After asks for, as a number or as a date; 0 where it asks for none."""
    asked = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(asked))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds())
    return 0.0


def retried(request: Callable[[], T], retries: int) -> T:
    """The request's result. Its last failure is raised."""

    def is_last(state: Any) -> bool:
        waits_it_out = retries and isinstance(state.outcome.exception(), RateLimited)
        return state.attempt_number > max(retries, RATE_LIMIT_RETRIES if waits_it_out else 0)

    def pause(state: Any) -> float:
        return state.outcome.exception().after or _BACK_OFF(state)

    may_pass = tenacity.retry_if_exception(lambda error: isinstance(error, Failed) and error.again)
    return tenacity.Retrying(retry=may_pass, stop=is_last, wait=pause, reraise=True)(request)
