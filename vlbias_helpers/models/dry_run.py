"""Which requests would this work make? The code that asks is run, and no back end is called.

So a count, or a table of requests, comes from that code and not from a formula beside it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from ..notices import collected_remarks

T = TypeVar("T")


class Call(NamedTuple):
    """The arguments of `Cache.answer` that its requests share."""

    cache: Any
    back_end: Any
    label: str


Unsent = dict[Call, dict[tuple, Any]]  # for each call, its requests by their keys
_under_way: list[Unsent] = []


@contextmanager
def dry_run() -> Iterator[Unsent]:
    """Inside, a request that its cache cannot answer is noted, and counts as failed."""
    _under_way.append({})
    try:
        yield _under_way[-1]
    finally:
        _under_way.pop()


def is_dry() -> bool:
    return bool(_under_way)


def note(call: Call, requests: dict[tuple, Any]) -> None:
    _under_way[-1].setdefault(call, {}).update(requests)


def noted_keys(cache: Any) -> set[tuple]:
    """Those that this cache has lacked so far."""
    return {key for call, some in _under_way[-1].items() if call.cache is cache for key in some}


def in_one_call(work: Callable[[], T]) -> T:
    """`work`, with the cache filled first, so that its steps share one pass over each picture."""
    with dry_run() as unsent, collected_remarks():
        work()
    for (cache, back_end, label), requests in unsent.items():
        if cache.folder:
            cache.answer(list(requests), list(requests.values()), back_end, label)
    return work()
