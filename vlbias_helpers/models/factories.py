"""Models that a function of the user's own makes: `python:MODULE.FACTORY`."""

import copy
import inspect
import json
import os
import sys
import uuid
from collections.abc import Callable
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from ..credentials import filled
from ..hashing import content_hash, digest, file_hash
from ..notices import InputError, remark
from .base import UNVERSIONED, Model
from .functions import FunctionChat, FunctionEncoder


def imported(prefix: str, spec: str) -> tuple[Callable[..., Any], str]:
    """The function that MODULE.FUNCTION names, and the hash of that module's file."""
    here = str(Path.cwd())
    if here not in sys.path and "" not in sys.path:
        sys.path.insert(0, here)  # a notebook has it there already; the `vlbias` command does not
    invalidate_caches()
    module_name, _, function_name = spec.rpartition(".")
    try:
        module = import_module(module_name)
        function = getattr(module, function_name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{prefix}:{spec} must name MODULE.FUNCTION, in the current folder or on PYTHONPATH "
            f"({error})."
        ) from error
    if not callable(function):
        raise InputError(f"{prefix}:{spec} is a {type(function).__name__}. Name a function.")
    source = getattr(module, "__file__", None)
    return function, file_hash(source) if source else ""


def from_factory(
    spec: str,
    *,
    device: str | None,
    cache: bool,
    revision: str | None = None,
    **options: Any,
) -> Model:
    """Call the factory. What it returns is marked with all that a sweep must not resume across."""
    name = f"python:{spec}"
    factory, source = imported("python", spec)
    signature = inspect.signature(factory)
    chosen = {"device": None if device == "auto" else device, "cache": cache, "revision": revision}
    arguments = options | {
        key: value
        for key, value in chosen.items()
        if key in signature.parameters and value is not None
    }
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"The model options do not fit {name}{signature}: {error}. Change model_options."
        ) from None
    if chosen["device"] and "device" not in arguments:
        remark(f"{name} has no argument `device`, so it chooses its own, and not {device}.")
    made = factory(**filled(arguments, set()))
    if not isinstance(made, Model):
        raise InputError(
            f"{name} gave a {type(made).__name__}. It must return what models.from_functions, "
            "from_torch, matcher or load gives."
        )

    recipe = digest(source, json.dumps(options, sort_keys=True, default=repr), _files(options))
    model = copy.copy(made)  # the factory may hand out one object again and again
    model.settings = made.settings | {"factory": spec, "recipe": recipe}
    if revision is not None:
        model.settings["factory_revision"] = str(revision)
    if model.name == "my model":
        model.name = name
    if isinstance(made, FunctionEncoder | FunctionChat) or made._revision == UNVERSIONED:
        model._revision = _revision_of_functions(name, recipe, revision)
    return model


def _files(options: dict[str, Any]) -> dict[str, str]:
    """The hash of each file that an option names, such as a checkpoint."""
    paths = {
        key: os.path.expanduser(value)  # noqa: PTH111 (Path raises for a text such as "~ish")
        for key, value in options.items()
        if isinstance(value, str | Path)
    }
    return {
        key: content_hash(Path(path))
        for key, path in paths.items()
        if os.path.isfile(path)  # noqa: PTH113 (Path raises for a long text, such as a prompt)
    }


def _revision_of_functions(name: str, recipe: str, revision: str | None) -> str:
    if revision is not None:
        return f"{revision}+{recipe[:12]}"
    remark(
        f"The weights behind the functions of {name} cannot be seen, so it counts as a new model "
        "each time: a sweep runs it again, and a saved debiaser does not fit it. To name its "
        "weights, give the model option `revision`."
    )
    return uuid.uuid4().hex
