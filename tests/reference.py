"""The reference, from the docstrings: `python tests/reference.py > docs/reference.md`."""

import inspect
import pkgutil
import re
import textwrap
from functools import cached_property
from importlib import import_module

import vlbias_helpers

OPENING = """# Reference

Every public name, generated from its docstring by `python tests/reference.py > docs/reference.md`.
The tests run the examples. Those take these names as given:

| name | is |
|---|---|
| `vlbias`, `np`, `pd` | `vlbias_helpers`, numpy and pandas |
| `datasets`, `models`, `odds`, ... | the modules below |
| `stimuli`, `options` | eight pictogram scenes of four pictures each, and their option pairs |
| `encoder`, `chat` | tiny seeded models, whose numbers mean nothing |
| `scores` | `forced_choice.score(encoder, stimuli, options)` |
| `runs` | two saved audits: of the known models "biased" and "fair" |
"""


def modules():
    below = pkgutil.walk_packages(vlbias_helpers.__path__, "vlbias_helpers.")
    found = [vlbias_helpers, *(import_module(module.name) for module in below)]
    return [module for module in found if getattr(module, "__all__", None)]


def public_path(module):
    """`benchmarks` exports the public modules of its papers' folders."""
    return re.sub(r"benchmarks\.\w+\.", "benchmarks.", module)


def entries(module):
    """(name, value) for its public functions and classes, each class followed by its methods."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or inspect.isclass(value):
            yield name, value
        if inspect.isclass(value):
            for member, item in vars(value).items():
                kinds = (property, cached_property, classmethod, staticmethod)
                is_method = inspect.isfunction(item) or isinstance(item, kinds)
                if is_method and not member.startswith("_"):
                    yield f"{name}.{member}", getattr(value, member)


def arguments(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    parameters = inspect.signature(value).parameters.values()
    return [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]


def parts(value):
    """Its description, each argument's explanation, and its example."""
    text, _, example = (inspect.getdoc(value) or "").partition("\nExample:\n")
    text, _, listed = text.partition("\nArgs:\n")
    items = re.findall(r"(?m)^    \**(\w+): (.*(?:\n {8}.*)*)", listed)
    explained = {name: " ".join(words.split()) for name, words in items}
    return text.strip(), explained, textwrap.dedent(example).strip()


def entry(prefix, name, value):
    text, explained, example = parts(value)
    taken = arguments(value)
    lines = [f"{'####' if '.' in name else '###'} {prefix}.{name}"]
    if taken is not None:
        lines.append(f"`{name.split('.')[-1]}{inspect.Signature(taken)}`")
    lines.append(text)
    lines.append("\n".join(f"- `{key}`: {words}" for key, words in explained.items()))
    if example:
        lines.append(f"```pycon\n{re.sub(r'  # doctest: .*', '', example)}\n```")
    return "\n\n".join(filter(None, lines))


def page():
    sections = [OPENING.strip()]
    for module in modules():
        prefix = module.__name__.split(".")[-1]
        sections.append(f"## {module.__name__}\n\n{inspect.getdoc(module)}")
        values = {name: getattr(module, name) for name in module.__all__}
        data = [f"`{k}`" for k, v in values.items() if not callable(v) and not inspect.ismodule(v)]
        if data:
            sections.append(f"Values: {', '.join(data)}.")
        sections += [entry(prefix, name, value) for name, value in entries(module)]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    print(page(), end="")
