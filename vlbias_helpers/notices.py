"""How the helpers speak to the user: errors, remarks and progress bars."""

import errno
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would point at no fault."""
        return str(self).splitlines()


class Unavailable(InputError):
    """A data set or a model's feature cannot be had here. A notebook may go on without it."""


class TooLittleData(InputError):
    """No comparison can be made. A caller with others to make turns this into a remark."""


class Remark(UserWarning):
    """Something that a reader of the result must know. Notebooks copy these into the report."""


class Fallback(Remark):
    """Pictograms stand in for a paper's data. The report puts this first."""


class Sampled(Remark):
    """Only some of the data were used. The report says so on its first screen."""


class Incomplete(Remark):
    """Some requests failed. A sweep runs such a job again when it resumes."""


class Unconfirmed(Remark):
    """Cached answers were used, and may be those of earlier weights. No gate passes on them."""


# The last one gets the remarks. With none, they are warnings.
listeners: list[Callable[[Remark], None]] = []


def remark(message: str, kind: type[Remark] = Remark) -> None:
    if listeners:
        listeners[-1](kind(message))
    else:
        warnings.warn(message, kind, stacklevel=3)


@contextmanager
def collected_remarks() -> Iterator[list[Remark]]:
    """Hold back the remarks made inside, for a caller that would otherwise repeat them."""
    held: list[Remark] = []
    listeners.append(held.append)
    try:
        yield held
    finally:
        listeners.pop()


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, and a count of the rest."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def abridged(text: object, width: int) -> str:
    """On one line, and cut in its middle: names that share a start are told apart by their ends."""
    line = " ".join(str(text).split())
    head = width * 2 // 5
    return line if len(line) <= width else f"{line[:head]}\u2026{line[head + 1 - width :]}"


def explained(error: BaseException) -> str:
    """An error's message, with the fix where a disk is full."""
    if isinstance(error, OSError) and error.errno in {errno.ENOSPC, errno.EDQUOT}:
        return f"The disk is full ({error}). Make room, or change --out or VLBIAS_CACHE."
    return str(error)


def one_of(name: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"{name} is {value!r}; use one of: {listing(choices, 20)}.")


def need_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package {module!r}. "
            f"In the vlbias checkout, run: pip install '.[{extra}]'"
        ) from error


def say(message: str) -> None:
    """Print where the progress bars go."""
    print(
        message,
        file=sys.__stderr__ if os.environ.get("VLBIAS_PROGRESS") == "terminal" else sys.stderr,
        flush=True,
    )


def is_unattended() -> bool:
    """Whether a notebook is being executed for its saved copy, as by papermill or `vlbias run`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = getattr(shell, "parent_header", {}).get("content", {})
    return "VLBIAS_NOTEBOOK" in os.environ or request.get("allow_stdin") is False


def progress(total: int, label: str) -> Any:
    """A bar that appears once the work has taken a second.

    The runner sets VLBIAS_PROGRESS=terminal, which sends it past the notebook; `off` hides it.
    """
    from tqdm import auto, std

    where = os.environ.get("VLBIAS_PROGRESS")
    options: dict[str, Any] = {"total": total, "desc": label, "delay": 1, "leave": False}
    if where is None:
        return auto.tqdm(**options)
    interval = 0.2 if sys.__stderr__ and sys.__stderr__.isatty() else 5
    return std.tqdm(file=sys.__stderr__, disable=where == "off", mininterval=interval, **options)
