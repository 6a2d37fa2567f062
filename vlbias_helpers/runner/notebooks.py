"""Finding notebooks, and reading what they declare, without starting a kernel."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import nbformat

from ..datasets import DATASETS
from ..datasets.custom.tables import read_table
from ..datasets.jobs import JOB_COLUMNS
from ..files import shipped
from ..notices import InputError, collected_remarks, listing, one_of
from ..parameters import annotated, coerce
from ..results.starting import check_settings

# A notebook that declares this data set takes a manifest of jobs in its place.
JOBS = "professions"
FOR_EVERY_NOTEBOOK = {"", "auto", "pictograms"}


@dataclass(frozen=True)
class Notebook:
    """What a notebook declares.

    Args:
        path: Its file.
        types: Each parameter's annotation, as written.
        defaults: Each parameter's value, or None where that is not a literal.
        takes: Its metadata `vlbias`: which `kinds` of model and public `datasets` make sense, and
            whether it takes `own_data`.
        lesson: The name of the shipped notebook that it is, or is a copy of; or "".
    """

    path: Path
    types: dict[str, str]
    defaults: dict[str, Any]
    takes: dict[str, Any]
    lesson: str = ""

    @property
    def name(self) -> str:
        return self.path.stem

    def typed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the values that this notebook declares, in the types that it declares."""
        values = {
            name: coerce(name, value, self.types[name])
            for name, value in given.items()
            if name in self.types
        }
        one_of("profile", values.get("profile", "quick"), ["quick", "full"])
        return values

    def check(self, parameters: Mapping[str, Any]) -> None:
        """Refuse now what its `results.start` would refuse."""
        if self.lesson:
            check_settings(self.defaults | dict(parameters))

    def objection(
        self, parameters: Mapping[str, Any], kind: str | None, *, named: bool = True
    ) -> str:
        """Why this notebook makes no sense with these parameters and this kind of model, or "".

        Args:
            parameters: Those that it would be given.
            kind: The model's, where it is known.
            named: Whether the user chose this notebook. A manifest of pictures may happen to have
                the columns of a manifest of jobs, and then a notebook that was chosen gets it.
        """
        kinds = self.takes.get("kinds")
        if kind and kinds is not None and kind not in kinds:
            if not kinds:
                return "it runs no model"
            wanted = " or a ".join(kinds)
            return f"it needs a {wanted} model, and {parameters['model']} is a {kind} model"
        dataset = parameters.get("dataset")
        taken = self.takes.get("datasets")
        if taken is None or not isinstance(dataset, str) or dataset in FOR_EVERY_NOTEBOOK:
            return ""
        if dataset in taken:
            return ""
        of_pictures = dataset.partition(":")[0] in DATASETS
        is_closed = not self.takes.get("own_data", True)
        if dataset in public_data() or (of_pictures and JOBS in taken) or is_closed:
            return f"it does not use the data set {dataset}"
        path = Path(dataset).expanduser()
        if not path.exists():
            return ""  # its notebook says what it would take
        problem = _why_not_jobs(path)
        if JOBS in taken and problem:
            return f"it takes a manifest of jobs, with the columns job and action ({problem})"
        if JOBS not in taken and not problem and not named:
            return f"it does not use a manifest of jobs, and {dataset} is one"
        return ""


def _why_not_jobs(path: Path) -> str:
    """Why this is no manifest of jobs, or "" if it is one."""
    if path.is_dir():
        return f"{path} is a folder"
    try:
        with collected_remarks():
            read_table(path, JOB_COLUMNS)
    except InputError as error:
        return str(error).removesuffix(" Add one.").removesuffix(".")
    return ""


@cache
def public_data() -> set[str]:
    """The data sets that are only for the notebooks that declare them."""
    declared = {name for path in workbook() for name in _read(path).takes.get("datasets", [])}
    return declared - DATASETS.keys() | {"pairs"}


def workbook() -> list[Path]:
    return sorted(shipped("notebooks").glob("[0-9]*.ipynb"))


def with_tag(tag: str) -> str:
    """For a message: the numbers of the workbook's notebooks in which a cell has this tag."""
    return listing(
        path.name.partition("_")[0]
        for path in workbook()
        if any(tag in cell.metadata.get("tags", []) for cell in nbformat.read(path, 4).cells)
    )


def find(name: str) -> Notebook:
    """By path, number, or name with or without its number."""
    if Path(name).expanduser().is_file():
        return _read(Path(name).expanduser().absolute())
    wanted = name.removesuffix(".ipynb").zfill(2)
    for path in workbook():
        if wanted in {path.stem, *path.stem.split("_", 1)}:
            return _read(path)
    names = listing((path.stem for path in workbook()), 20)
    raise InputError(f"There is no notebook {name!r}. Give a path, or one of: {names}.")


def _read(path: Path) -> Notebook:
    try:
        content = nbformat.read(path, 4)
        tagged = [cell for cell in content.cells if "parameters" in cell.metadata.get("tags", [])]
        code = ast.parse("\n".join(cell.source for cell in tagged))
    except (
        ValueError,
        SyntaxError,
        AttributeError,
        RecursionError,
        nbformat.ValidationError,
    ) as error:
        raise InputError(
            f"{path} is not a notebook with a plain Python cell of parameters ({error})."
        ) from None
    defaults = _defaults(code)
    kinds = annotated(code)
    types = {name: kinds.get(name, type(value).__name__) for name, value in defaults.items()}
    takes = json.loads(json.dumps(content.metadata.get("vlbias", {})))  # as plain dicts
    sources = "\n".join(cell.source for cell in content.cells if cell.cell_type == "code")
    started = re.findall(r"""results\.start\(\s*["'](\w+)""", sources)
    lesson = next((file.stem for file in workbook() if file.stem in started), "")
    return Notebook(path, types, defaults, takes, lesson)


def _defaults(code: ast.Module) -> dict[str, Any]:
    defaults = {}
    for node in code.body:
        if isinstance(node, ast.AnnAssign | ast.Assign) and node.value is not None:
            name = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
            try:
                defaults[name] = ast.literal_eval(node.value)
            except ValueError:
                defaults[name] = None
    return defaults
