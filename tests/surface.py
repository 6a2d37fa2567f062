"""The public surface as plain data. `python tests/surface.py` prints it, for a release's folder."""

import dataclasses
import inspect
import json
import pkgutil
from functools import cached_property
from importlib import import_module

from reference import public_path

import vlbias_helpers
from vlbias_helpers.runner.cli import app
from vlbias_helpers.runner.notebooks import find, workbook


def arguments(function):
    found = []
    for parameter in inspect.signature(function).parameters.values():
        entry = {"name": parameter.name, "kind": parameter.kind.name}
        if parameter.default is not parameter.empty:
            entry["default"] = repr(parameter.default)
        found.append(entry)
    return found


def described(name, value):
    """By dotted name: a callable's arguments, or None for anything else."""
    if inspect.isfunction(value):
        return {name: arguments(value)}
    if not inspect.isclass(value) or issubclass(value, Exception):
        return {name: None}
    found = {name: arguments(value)}
    if dataclasses.is_dataclass(value):
        found |= {f"{name}.{field.name}": None for field in dataclasses.fields(value)}
    for member, item in inspect.getmembers(value):
        if member.startswith("_"):
            continue
        if inspect.isroutine(item) and not isinstance(item, cached_property):
            found[f"{name}.{member}"] = arguments(item)
        else:
            found[f"{name}.{member}"] = None
    return found


def python_names():
    below = pkgutil.walk_packages(vlbias_helpers.__path__, "vlbias_helpers.")
    found = {}
    for path in ["vlbias_helpers", *(module.name for module in below)]:
        module = import_module(path)
        for name in getattr(module, "__all__", []):
            found |= described(f"{public_path(path)}.{name}", getattr(module, name))
    return found


def flags():
    return {
        name: sorted(flag for parameter in command.params for flag in parameter.opts)
        for name, command in app.commands.items()
    }


def notebook_parameters():
    return {
        notebook.name: {
            name: {"type": kind, "default": notebook.defaults[name]}
            for name, kind in notebook.types.items()
        }
        for notebook in (find(str(path)) for path in workbook())
    }


def lines(mapping):
    return ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())


if __name__ == "__main__":
    parts = {"python": python_names(), "flags": flags(), "notebooks": notebook_parameters()}
    print("{" + ",\n".join(f'"{key}": {{\n{lines(part)}\n}}' for key, part in parts.items()) + "}")
