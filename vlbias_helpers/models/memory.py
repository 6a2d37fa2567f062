"""Fitting in memory: smaller batches where it runs out, and one large model at a time."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..notices import InputError, say

T = TypeVar("T")
R = TypeVar("R")
LARGE = 4 << 30  # bytes of weights
_holders: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # and their loaded properties


def _free() -> None:
    gc.collect()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def within_memory(
    work: Callable[[list[T]], R],
    items: Iterable[T],
    size: int,
    is_full: Callable[[list[T]], bool] = lambda _: False,
) -> Iterator[R]:
    """The work's result for each batch. Out of memory, the batch is halved, and stays so."""
    source = iter(items)
    waiting: list[T] = []
    while True:
        for item in islice(source, max(0, size - len(waiting))):
            waiting.append(item)
            if is_full(waiting):
                break
        if not waiting:
            return
        batch = waiting[:size]
        try:
            result = work(batch)
        except RuntimeError as error:
            if "OutOfMemory" not in type(error).__name__ and "out of memory" not in str(error):
                raise
            if len(batch) == 1:
                raise InputError(
                    "The device ran out of memory on a single input. Load the model with "
                    "dtype='bfloat16', quantization='4bit', a lower max_pixels or "
                    "device_map='auto'."
                ) from None
            size = len(batch) // 2
        else:
            del waiting[: len(batch)]
            yield result
            continue
        _free()  # only now, since the error held the batch's tensors
        say(f"Out of memory, so the batch is now {size}.")


def _bytes(loaded: Any) -> int:
    """Of a network, or of those in a tuple or a diffusers pipeline."""
    parts = (
        loaded
        if isinstance(loaded, tuple)
        else getattr(loaded, "components", {"": loaded}).values()
    )
    networks = [part for part in parts if hasattr(part, "parameters")]
    return sum(weight.nbytes for network in networks for weight in network.parameters())


class LargeWeights(cached_property[T]):
    """A property that loads weights. First, every other large model lets go of its own.

    Such a model loads again if it is needed.
    """

    def __get__(self, holder: Any, owner: Any = None) -> Any:
        if holder is None:
            return self
        for other, names in list(_holders.items()):
            if other is not holder and sum(_bytes(vars(other).get(name)) for name in names) > LARGE:
                for name in _holders.pop(other):
                    vars(other).pop(name, None)
                _free()
        _holders.setdefault(holder, set()).add(str(self.attrname))
        return super().__get__(holder, owner)
