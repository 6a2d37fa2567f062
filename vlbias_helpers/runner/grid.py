"""From a command line or a grid file to jobs. Everything is checked before anything runs."""

import ast
import math
import os
import re
import sys
import uuid
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from .. import models
from ..datasets import DATASETS
from ..datasets.custom.paths import resolved
from ..datasets.custom.pictures import IMAGE_COLUMN
from ..datasets.custom.tables import read_table
from ..files import shipped
from ..hashing import content_hash, digest, file_hash
from ..models import Model
from ..models.base import UNVERSIONED
from ..nesting import load_yaml
from ..notices import InputError, collected_remarks, listing
from ..parameters import unknown
from .jobs import Job
from .notebooks import Notebook, find, workbook
from .shards import check_shards


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Grid(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """A sweep's file, as docs/batch.md describes it."""

    notebooks: Annotated[list[str], BeforeValidator(listed), Field(min_length=1)]
    models: Any = None  # each a name, or a mapping with `model` and the parameters for it alone
    profile: str | None = None
    parameters: dict[str, Any] | None = None
    shards: Annotated[int, Field(ge=1, strict=True)] = 1
    gpus: Annotated[int, Field(ge=1, strict=True)] = 1

    @property
    def entries(self) -> list[dict[str, Any]]:
        each = listed(self.models or [{}])
        return [entry if isinstance(entry, dict) else {"model": entry} for entry in each]

    @property
    def shared(self) -> dict[str, Any]:
        return ({"profile": self.profile} if self.profile else {}) | (self.parameters or {})


class _Loader(yaml.SafeLoader):
    """Notebook 010 is not octal, and a label `no` is not false. A key given twice is an error."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                line = node.start_mark.line + 1
                raise yaml.YAMLError(f"the key {key!r} comes twice, from line {line}")
        return super().construct_mapping(node, deep)

    def as_typed(self, node: Any) -> Any:
        text = self.construct_scalar(node)
        plain = re.fullmatch(r"(?i)true|false|-?(0|[1-9]\d*)", text)
        return yaml.safe_load(text) if plain else text


for _tag in ("int", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.as_typed)


def read_grid(path: Path) -> Grid:
    try:
        content = load_yaml(path, path.read_bytes(), _Loader)
    except InputError:
        raise
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read as YAML: {error}") from None
    try:
        return Grid.model_validate(content)
    except ValidationError as error:
        faults = (f"{' '.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise InputError(
            f"{path} needs a list `notebooks`, and may have `models`, `profile`, `parameters`, "
            f"`shards` and `gpus`. {listing(fault.lstrip(': ') for fault in faults)}."
        ) from None


def axis(name: str, value: Any, kind: str) -> list[Any]:
    """The values to try: a list's items; or, if the parameter is a list, a list of lists' items."""
    if kind.startswith("list"):
        nested = isinstance(value, list) and all(isinstance(item, list) for item in value)
        return value if nested and value else [value]
    if value == []:
        raise InputError(f"The parameter {name} has no values to try. Give one, or remove it.")
    return listed(value)


PREFIXES = {"python", "matcher"}
_INSTALLED = {"site-packages", "dist-packages"}


def code_hash(spec: str) -> str:
    """Of the module or package in MODULE.FUNCTION, and all that it imports and is not installed."""
    here = str(Path.cwd())
    if here not in sys.path and "" not in sys.path:
        sys.path.insert(0, here)  # as for a kernel
    own = spec.partition(".")[0]
    waiting = [own]
    seen = {own, "vlbias_helpers", *sys.stdlib_module_names}
    hashes = []
    while waiting:
        name = waiting.pop()
        for file in _files(name, installed_too=name == own):
            hashes.append(file_hash(file))
            waiting += _imports(file) - seen
            seen.update(waiting)
    return digest(sorted(hashes))


def _files(name: str, *, installed_too: bool) -> list[Path]:
    """Of a top-level module or package, which is not imported for this."""
    try:
        found = find_spec(name)
    except (ImportError, ValueError):
        found = None
    if found is None:
        return []
    places = [Path(place) for place in found.submodule_search_locations or [found.origin or ""]]
    places = [place for place in places if installed_too or _INSTALLED.isdisjoint(place.parts)]
    if found.submodule_search_locations:
        places = [file for place in places for file in place.rglob("*.py")]
    return [file for file in places if file.is_file()]


def _imports(file: Path) -> set[str]:
    """Inside functions too. A relative import stays in its package, which is hashed whole."""
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


MAX_JOBS = 10_000
# The parameters that name further models, and those that hold their options.
_OTHER_MODELS = {
    "chat_model": "chat_model_options",
    "labeller": "labeller_options",
    "generator": "generator_options",
    "judges": "judge_options",
}


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    shards: int = 1


def _check_names(given: Iterable[str], notebooks: list[Notebook]) -> None:
    declared = {name for notebook in notebooks for name in notebook.types}
    for name in given:
        if name == "output_dir":
            raise InputError("Give the output folder with --out, not as a parameter.")
        if name not in declared:
            where = notebooks[0].name if len(notebooks) == 1 else "This set of notebooks"
            raise unknown(name, declared, where)
    stems = [notebook.name for notebook in notebooks]
    if len(set(stems)) < len(stems):
        raise InputError(
            "Two notebooks have the same name, and would write to the same folder. Name each once."
        )


def _model(notebook: Notebook, parameters: Mapping[str, Any]) -> Model | None:
    """The model, without its weights, where the notebook's metadata says that `model` names one."""
    values = notebook.defaults | dict(parameters)
    if "kinds" not in notebook.takes or not values.get("model") or values.get("replies"):
        return None
    return models.load(values["model"], **(values.get("model_options") or {}))


def _other_models(notebook: Notebook, parameters: Mapping[str, Any], name: str) -> list[Model]:
    """Those that one parameter names, with their options and without their weights."""
    if not notebook.takes:  # a user's own notebook may mean something else by that name
        return []
    values = notebook.defaults | dict(parameters)
    options = values.get(_OTHER_MODELS[name]) or {}
    return [models.load(text, **options) for text in listed(values.get(name)) if text]


def plan_run(names: list[str], given: Mapping[str, str], out: Path) -> Plan:
    """A parameter goes to the notebooks that declare it.

    With no notebook named, those that the parameters do not suit are skipped.
    """
    notebooks = [find(name) for name in names or map(str, workbook())]
    _check_names(given, notebooks)
    plan = Plan()
    for notebook in notebooks:
        parameters = notebook.typed(given)
        model = _model(notebook, parameters) if "model" in parameters else None
        kind = model.kind if model else None
        objection = notebook.objection(parameters, kind, named=bool(names))
        if not objection:
            notebook.check(parameters)
            for name, options in _OTHER_MODELS.items():
                if parameters.get(options):  # a wrong one is refused before anything runs
                    _other_models(notebook, parameters, name)
            plan.jobs.append(Job(notebook, parameters, out))
        elif names:
            raise InputError(f"{notebook.name} cannot run: {objection}.")
        else:
            plan.skipped.append(f"{notebook.name}: {objection}.")
    plan.jobs = _side_by_side(plan.jobs)
    return plan


def _side_by_side(jobs: Collection[Job]) -> list[Job]:
    """Each job learns which pages its own may link to."""
    names: dict[Path, list[str]] = {}
    for job in jobs:
        names.setdefault(job.out, []).append(job.notebook.name)
    return [replace(job, beside=tuple(names[job.out])) for job in jobs]


def plan_sweep(path: Path, out: Path) -> Plan:
    """Notebooks x models x parameters."""
    grid = read_grid(path)
    notebooks = [find(name) for name in grid.notebooks]
    own_names = [name for entry in grid.entries for name in entry]
    _check_names([*grid.shared, *own_names], notebooks)
    jobs: dict[tuple[Path, str], Job] = {}
    skipped = []
    for entry, notebook, axes in _blocks(path, grid, notebooks):
        for values in product(*axes.values()):
            parameters = notebook.typed(dict(zip(axes, values, strict=True)))
            model = _model(notebook, parameters)
            kind = model.kind if model else None
            place = out / _folder_name(parameters, axes, entry)
            objection = notebook.objection(notebook.defaults | parameters, kind)
            if objection:
                skipped.append(f"{notebook.name}: {objection}.")
            elif (place, notebook.name) not in jobs:
                notebook.check(parameters)
                fingerprint = _fingerprint(notebook, parameters, model)
                jobs[place, notebook.name] = Job(
                    notebook, parameters, place, fingerprint, gpus=grid.gpus
                )
    if not jobs:
        raise InputError("Nothing in this grid can run. " + " ".join(skipped))
    if grid.shards > 1:
        for job in jobs.values():
            check_shards(job)
    return Plan(_side_by_side(jobs.values()), list(dict.fromkeys(skipped)), grid.shards)


def _blocks(
    path: Path, grid: Grid, notebooks: list[Notebook]
) -> list[tuple[dict[str, Any], Notebook, dict[str, list[Any]]]]:
    """Each model and notebook, with its values to try. They are counted before they are crossed."""
    blocks = []
    count = 0
    for entry, notebook in product(grid.entries, notebooks):
        axes = {
            name: axis(name, value, notebook.types[name])
            for name, value in (grid.shared | entry).items()
            if name in notebook.types
        }
        count += grid.shards * math.prod(map(len, axes.values()))
        if count > MAX_JOBS:
            raise InputError(
                f"{path} is over the limit of {MAX_JOBS:,} jobs, shards included. Try fewer "
                "values, or split it."
            )
        blocks.append((entry, notebook, axes))
    return blocks


def _folder_name(
    parameters: dict[str, Any], axes: dict[str, list[Any]], entry: dict[str, Any]
) -> str:
    """Only what tells the jobs apart, so that a changed setting replaces a run."""
    varied = {
        name: value for name, value in parameters.items() if len(axes[name]) > 1 or name in entry
    }
    if not varied:
        return "defaults"
    words = [
        Path(str(value)).name if name == "model" else f"{name}-{value}"
        for name, value in varied.items()
    ]
    readable = re.sub(r"[^\w.-]+", "_", "_".join(words)).lstrip(".")
    return f"{readable[:80]}-{digest(varied)[:8]}"


@cache
def _code() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest([file_hash(path) for path in sources], content_hash(shipped("data")))


def _fingerprint(notebook: Notebook, parameters: dict[str, Any], model: Model | None) -> str:
    """All that a result depends on: notebook, helpers, parameters, models and the files named."""
    inputs = {"mirror": os.environ.get("VLBIAS_MIRROR", "")}  # it decides whether `auto` falls back
    for name, value in (notebook.defaults | parameters).items():
        if name == "output_dir":
            continue
        texts = [item for item in listed(value) if isinstance(item, str) and item]
        for given in texts:
            prefix, _, rest = given.partition(":")
            if rest and prefix in PREFIXES:
                inputs[given] = code_hash(rest)
            text = rest if rest and prefix in DATASETS else given
            if os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111 (these never raise)
                inputs[text] = _input_hash(Path(text).expanduser().absolute())
    others = [
        other.describe()
        for name in _OTHER_MODELS
        for other in _other_models(notebook, parameters, name)
    ]
    described = model.describe() if model else None
    if any(each and each["revision"] == UNVERSIONED for each in [described, *others]):
        return uuid.uuid4().hex  # its weights cannot be seen, and may have changed
    return digest(file_hash(notebook.path), _code(), parameters, described, others, inputs)


def _input_hash(path: Path) -> str:
    """A manifest stands for the pictures that it names, too."""
    try:
        with collected_remarks():
            names = read_table(path, IMAGE_COLUMN).image
            pictures = resolved(path, names[names != ""])
    except InputError:  # not a manifest; or a broken one, which its notebook will report
        pictures = []
    return digest(content_hash(path), [file_hash(picture) for picture in pictures])
