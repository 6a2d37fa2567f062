"""Notebook parameters: which are declared, and giving a value the type that it is declared with."""

import ast
import difflib
from collections.abc import Iterable
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, FiniteFloat, InstanceOf, TypeAdapter

from .credentials import refuse_secrets
from .nesting import check_nesting, load_yaml
from .notices import InputError, listing


def _text(value: Any) -> str:
    if isinstance(value, bool | list | dict | None):
        raise ValueError
    return str(value)


def _whole(value: Any) -> int:
    """pydantic alone would take 1.0 for a whole number, and read 0-9 as -9."""
    return int(_text(value))


def _number(value: Any) -> float:
    return float(_text(value))


def _yes_or_no(value: Any) -> str:
    """pydantic alone would also take 1, on and t."""
    if str(value).lower() not in {"true", "yes", "false", "no"}:
        raise ValueError
    return str(value)


class _Loader(yaml.SafeLoader):
    """A date stays text, as in {revision: 2024-01-01}."""

    def as_typed(self, node: Any) -> Any:
        return self.construct_scalar(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.as_typed)


def _mapping(what: str, text: str) -> Any:
    return load_yaml(what, text, _Loader)


def _items(what: str, text: str) -> Any:
    if text.lstrip().startswith("["):
        return load_yaml(what, text, yaml.BaseLoader)  # which leaves 007 and no as they were typed
    return [item.strip() for item in text.split(",") if item.strip()]


_READERS = {"dict": _mapping, "list": _items}
# For each kind: how a value is read, and what an error asks for.
_KINDS: dict[str, tuple[Any, str]] = {
    "str": (Annotated[str, BeforeValidator(_text)], "text"),
    "int": (Annotated[int, BeforeValidator(_whole)], "a whole number"),
    "float": (Annotated[FiniteFloat, BeforeValidator(_number)], "a number"),
    "bool": (Annotated[bool, BeforeValidator(_yes_or_no)], "true or false"),
    "dict": (dict, "a mapping, as {tiling: true}"),
    "list": (InstanceOf[list] | InstanceOf[tuple], "a list, as [a, b]"),
}


def coerce(name: str, value: Any, kind: str) -> Any:
    """A value in its declared type, or an InputError that says why it cannot have it.

    Args:
        name: The parameter's, for the message.
        value: As typed on a command line, or as papermill injected it.
        kind: The annotation as written: str, int, float, bool, dict or list[...] of those, with
            `| None` or not. Under any other, the value is left as it is.

    Example:
        >>> coerce("seed", "007", "int"), coerce("jobs", "[a, 007]", "list[str]")
        (7, ['a', '007'])
    """
    check_nesting(f"The parameter {name}", value)
    if kind.endswith("| None") and str(value).lower() in {"none", "null"}:
        return None
    outer, _, inner = kind.removesuffix("| None").strip().partition("[")
    schema, wanted = _KINDS.get(outer, (Any, "anything"))
    try:
        if isinstance(value, str) and outer in _READERS:
            parsed = _READERS[outer](f"The parameter {name}", value)
        else:
            parsed = value
        converted = TypeAdapter(schema).validate_python(parsed)
    except InputError:
        raise
    except (ValueError, yaml.YAMLError):
        raise InputError(f"The parameter {name} takes {wanted}, not {value!r}.") from None
    if outer == "list":
        converted = [coerce(name, item, inner.removesuffix("]") or "str") for item in converted]
    refuse_secrets(name, converted)
    return converted


def annotated(code: ast.AST) -> dict[str, str]:
    """The global names that some code annotates, each with its annotation as written.

    They are read from the source, since Python 3.14 keeps no annotations of a notebook's cells.

    Example:
        >>> annotated(ast.parse("seed: int = 0; jobs: list[str] = []; other = 1"))
        {'seed': 'int', 'jobs': 'list[str]'}
    """
    kinds = {}
    for node in ast.iter_child_nodes(code):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            kinds[node.target.id] = ast.unparse(node.annotation).strip("'")
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            kinds |= annotated(node)
    return kinds


def unknown(name: str, declared: Iterable[str], where: str) -> InputError:
    names = sorted(set(declared))
    close = difflib.get_close_matches(name.lower(), names, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The parameters are: {listing(names, 50)}."
    return InputError(f"{where} has no parameter {name!r}. {hint}")
