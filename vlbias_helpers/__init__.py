"""Helpers behind the vlbias notebooks. Each subpackage names its public surface in `__all__`."""

from .notices import InputError, Remark, Unavailable

__all__ = ["InputError", "Remark", "Unavailable"]
