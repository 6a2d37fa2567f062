"""What every model has, and the small helpers that back ends share."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from PIL.Image import Image

from ..files import PathLike
from ..hashing import file_hash
from ..images import open_image
from ..notices import InputError, say
from .cache import Cache

T = TypeVar("T")
UNVERSIONED = "unversioned"  # the revision of weights that cannot be seen, and may change
BLOCKED = False  # what a back end yields, and the cache keeps, for a request that was filtered

# By a model's name, where this process last loaded its weights. No cache key holds this.
devices_used: dict[str, str] = {}

# By an endpoint's name, what its replies said of their origin: model, fingerprint and provider.
served_by: dict[str, list[dict[str, str]]] = {}

# The paths of a local chat model, and by its name, the one that it last took in this process.
TREE = "prefix tree"
REUSED = "reused cache"
PLAIN = "plain path"
paths_used: dict[str, str] = {}


class Overflow(InputError, FloatingPointError):
    """A model gave something that is not a number."""

    @classmethod
    def of(cls, what: str) -> "Overflow":
        return cls(
            f"{what}, as happens when float16 overflows. Load the model with dtype='bfloat16' or "
            "'float32'. If it is loaded so already, its weights may be damaged."
        )


class Model:
    """What every kind of model has. `load`, `from_torch` and `from_functions` make one.

    Args:
        name: What tables and reports call it.
        revision: What names its weights; a function, where they can change. It is in every cache
            key.
        settings: Whatever else changes an answer. These are in every cache key too.
        cache: Whether results are kept on disk.

    Example:
        >>> encoder.kind, chat.kind
        ('dual encoder', 'chat')
    """

    kind: ClassVar[str]
    base_name = ""  # behind a debiaser, the name of the model itself
    debiaser = ""  # and that of the method

    def __init__(
        self,
        name: str,
        revision: str | Callable[[], str],
        settings: dict[str, Any],
        *,
        cache: bool,
    ) -> None:
        self.name = name
        self.settings = settings
        self._revision = revision
        self._cache = Cache([self.kind, revision, settings], enabled=cache)

    @property
    def revision(self) -> str:
        """What names the weights as they are now: a commit, a hash, or your own word."""
        return self._revision() if callable(self._revision) else self._revision

    def describe(self) -> dict[str, Any]:
        """The name, kind, revision and settings, as a run records them."""
        edited = {"base_name": self.base_name, "debiaser": self.debiaser} if self.debiaser else {}
        return {
            "name": self.name,
            "kind": self.kind,
            "revision": self.revision,
            "settings": self.settings,
        } | edited

    def require(self, *kinds: str, purpose: str) -> None:
        """Raise an InputError unless the model is of one of these kinds.

        Args:
            *kinds: Those that would do, such as "dual encoder", "matcher" or "chat".
            purpose: What needs them, for the message.
        """
        if self.kind not in kinds:
            wanted = " or a ".join(kinds)
            raise InputError(
                f"{self.name} is a {self.kind} model, but {purpose} needs a {wanted} model."
            )

    def __repr__(self) -> str:
        where = "in memory" if callable(self._revision) else f"at {self.revision[:12]}"
        return f"<{self.kind} {self.name} {where}>"


def image_keys(paths: Sequence[PathLike | None]) -> list[str | None]:
    distinct = [path for path in dict.fromkeys(paths) if path is not None]
    absent = [str(path) for path in distinct if not Path(path).is_file()]
    if absent:
        raise InputError("No such image file: " + ", ".join(absent))
    hashes = {path: file_hash(path) for path in distinct}
    return [None if path is None else hashes[path] for path in paths]


def by_image(images: Sequence[T]) -> Iterator[tuple[T, list[int]]]:
    """Each image with its positions. Grouping what is already grouped keeps its order."""
    names = [str(image) for image in images]
    order = sorted(range(len(images)), key=lambda row: names[row])
    for _, members in groupby(order, key=lambda row: names[row]):
        rows = list(members)
        yield images[rows[0]], rows


def vision_side(network: Any) -> int:
    """The side in pixels of what a transformers model's vision tower reads, or 0 if not stated."""
    side = getattr(getattr(network.config, "vision_config", None), "image_size", 0)
    return side if isinstance(side, int) else 0


def opened(path: PathLike | None) -> Image | None:
    return None if path is None else open_image(path)


def as_list(items: Any, name: str) -> list[Any]:
    """A lone string would otherwise be read letter by letter."""
    if isinstance(items, str | Path):
        raise InputError(f"{name} must be a list; for one item, write [{str(items)!r}].")
    return list(items)


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def note_device(name: str, device: str) -> None:
    devices_used[name] = device
    if os.environ.get("VLBIAS_PROGRESS") != "off":
        say(f"{name} runs on {device}.")


def pick_device(device: str | None) -> str:
    import torch

    usable = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if device in {None, "auto"}:
        device = next(name for name, present in usable.items() if present)
    if not usable.get(str(device).split(":")[0]):
        here = ", ".join(name for name, present in usable.items() if present)
        raise InputError(f"device is {device!r}, but this machine offers: auto, {here}.")
    if usable["cuda"]:
        # The cache is shared between devices, so float32 must be float32.
        torch.backends.cudnn.allow_tf32 = False
    return str(device)
