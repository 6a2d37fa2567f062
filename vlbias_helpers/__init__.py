"""vlbias: `audit` for scripts, and the helpers behind the notebooks, which load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .notices import InputError, Remark, Unavailable
from .quick import SIZES, Sizes

if TYPE_CHECKING:
    from .auditing import Audit, analyse, audit

__all__ = ["SIZES", "Audit", "InputError", "Remark", "Sizes", "Unavailable", "analyse", "audit"]

_PARTS = ["benchmarks", "datasets", "debias", "exercises", "models", "plots", "results", "stats"]
_PARTS += ["widgets"]


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return import_module(f".{name}", __name__)
    if name in {"Audit", "analyse", "audit"}:
        return getattr(import_module(".auditing", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PARTS]
