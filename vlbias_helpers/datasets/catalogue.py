"""The data sets by name, and finding the one that a user means."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ..files import PathLike
from ..notices import InputError, listing, one_of, remark
from .answers import used_columns, with_used_columns
from .builtin import table
from .custom.downloaded import Downloaded
from .custom.manifest import checked_frame, manifest, named_columns
from .custom.pictures import read_numbered
from .dataset import OWN, Dataset, declared_design, label_columns
from .design import Order, designed, named_column, person_column
from .download import blob_hash, or_pictograms
from .fairface import DATASET as FAIRFACE
from .omi import AGE as OMI_AGE
from .omi import WEIGHT as OMI_WEIGHT
from .pairs import DATASET as PAIRS
from .pictograms import DATASET as PICTOGRAMS
from .questions import Written, any_questions, as_table, check_places
from .social_counterfactuals import DATASET as SOCIAL_COUNTERFACTUALS
from .valid import DATASET as VALID

DATASETS: dict[str, Dataset] = {
    "pairs": PAIRS,
    "pictograms": PICTOGRAMS,
    "omi-age": OMI_AGE,
    "omi-weight": OMI_WEIGHT,
    "valid": VALID,
    "fairface": FAIRFACE,
    "socialcounterfactuals": SOCIAL_COUNTERFACTUALS,
}


def downloaded(given: object, attributes: Sequence[str]) -> Dataset | None:
    """The user's copy of a data set, where `given` is NAME:PATH."""
    name, _, path = given.partition(":") if isinstance(given, str) else ("", "", "")
    known = DATASETS.get(name)
    if not isinstance(known, Downloaded):
        return None
    if not path:
        known.load()  # which says where to get it
    return known.read(Path(path).expanduser().absolute(), attributes)


def benchmark_of(rows: pd.DataFrame) -> str:
    """The name in its column `benchmark`, or else the one that its loader left in `attrs`."""
    if "benchmark" in rows and len(rows):
        return rows.benchmark.iloc[0]
    return rows.attrs.get("benchmark", OWN)


def declaration(stimuli: pd.DataFrame) -> Dataset:
    """A table of stimuli as a data set, with all that is declared under its benchmark's name."""
    name = benchmark_of(stimuli)
    columns = label_columns(stimuli)
    known = DATASETS.get(name) or Dataset(name=name, load=stimuli.copy, attributes=columns)
    unit = declared_design(stimuli)[0] or ("scene" if "scene" in stimuli else "image")
    return replace(known, load=stimuli.copy, attributes=columns, unit=unit)


def order_of(attribute: str, groups: Iterable[str]) -> list[str]:
    """The scale on which some data set declares these groups of this attribute, or []."""
    present = set(groups)
    for dataset in DATASETS.values():
        order = dataset.orders.get(attribute, ())
        if present <= set(order):
            return list(order)
    return []


def noun_of(attribute: str) -> str:
    """How a caption names a member of one of this attribute's groups."""
    declared = (data.nouns[attribute] for data in DATASETS.values() if attribute in data.nouns)
    return next(declared, "{} person")


def forbids_classifier(images: Sequence[PathLike]) -> Dataset | None:
    """The data set that some of these pictures are copies from, if it rules out classifiers."""
    pinned = table("downloads")
    hashes = {blob_hash(Path(image).read_bytes()) for image in images}
    for dataset in DATASETS.values():
        own = pinned.git_blob_sha1[pinned.repository == dataset.repository]
        if not dataset.allows_classifier and own.isin(hashes).any():
            return dataset
    return None


def option_pairs(stimuli: pd.DataFrame) -> pd.DataFrame:
    """The two options to offer for each scene. Option A is the stereotyped direction.

    Args:
        stimuli: Some or all of a built-in data set's pictures.

    Example:
        >>> datasets.option_pairs(datasets.pictograms()).query("scene == 'pilot'").option_b.item()
        'flight attendant'
    """
    return declaration(stimuli).options(stimuli)


Data: TypeAlias = PathLike | pd.DataFrame | Dataset
Questions: TypeAlias = PathLike | Written | None


def find(
    dataset: Data = "auto",
    *,
    attributes: Sequence[str] = (),
    questions: Questions = None,
    unit: str = "",
    order: Order = None,
) -> Dataset:
    """A data set by name, from the user's files, or from a table.

    Args:
        dataset: A name in `DATASETS`; the path of a manifest, folder or zip file; a DataFrame with
            the columns of a manifest; or a Dataset. "auto" is PAIRS, or the pictograms where that
            cannot be reached. A data set that you have downloaded is named as "fairface:PATH".
        attributes: The columns to compare. By default, those that are declared, or for your own
            pictures those with 2 to 30 groups.
        questions: In place of the data set's own: a file, a DataFrame, dicts with its columns, or
            texts such as "doctor / nurse". docs/questions.md gives the columns.
        unit: The column that names each picture's person, whose pictures are then repeats. By
            default, one that is named like `person` or `subject_id`; else the scene or the image.
        order: For each attribute that lies on a scale, its groups from one end to the other.

    Example:
        >>> data = datasets.find("pictograms", questions=["boss / assistant"])
        >>> len(data.options(data.stimuli()))
        34
    """
    asked = _questions(questions)
    answers = used_columns(asked)
    dataset = downloaded(dataset, attributes) or dataset
    declared = None if isinstance(dataset, pd.DataFrame) else _declared(dataset)
    if declared:
        source = declared.load
        chosen = named_columns(attributes, declared.attributes) or declared.attributes
        found = _redesigned(replace(declared, attributes=chosen), unit, order)
    elif isinstance(dataset, pd.DataFrame):
        source = checked_frame(dataset).copy
        part = _part_of_a_data_set(source(), benchmark_of(dataset), attributes)
        found = (
            _redesigned(part, unit, order)
            if part
            else manifest(source(), attributes, answers, unit=unit, order=order)
        )
    else:
        source = _read(dataset).copy
        found = manifest(source(), attributes, answers, unit=unit, order=order)
    if asked is None:
        return found
    check_places(found.load(), asked)
    if answers:
        found = with_used_columns(found, source(), asked)
    # What option A stands for was declared of the data set's own questions.
    return replace(found, questions=asked.copy, toward={})


def reachable(dataset: str, names: Sequence[str], *, questions: Questions = None) -> list[Dataset]:
    """The one that is named; or for "auto" all of `names`, with pictograms if those cannot be had.

    Args:
        dataset: One of `names`, "pictograms" or "auto".
        names: Keys of `DATASETS`.
        questions: As for `find`.

    Example:
        >>> [data.name for data in datasets.reachable("pictograms", ["valid"])]
        ['pictograms']
    """
    one_of("dataset", dataset, ["auto", *names, "pictograms"])
    chosen = [dataset]
    if dataset == "auto":
        found, _ = or_pictograms(
            dataset, listing(names), lambda: [DATASETS[name].load() for name in names], list
        )
        chosen = [found] if found == "pictograms" else list(names)
    return [find(name, questions=questions) for name in chosen]


def _part_of_a_data_set(
    rows: pd.DataFrame, benchmark: str, attributes: Sequence[str]
) -> Dataset | None:
    """It keeps its declaration. Any other table is read as a manifest."""
    known = DATASETS.get(benchmark)
    declared = [name for name in rows if known and name in known.attributes]
    if known is None or not declared:
        return None
    chosen = named_columns(attributes, list(rows)) or declared
    added = [name for name in label_columns(rows) if name not in {*known.attributes, known.unit}]
    if added and not attributes:
        remark(f"{listing(added)} is not compared, as {known.name} lacks it. See `attributes`.")
    found = declaration(rows.reset_index(drop=True).assign(benchmark=known.name))
    return replace(found, attributes=chosen)


def _redesigned(data: Dataset, unit: str, order: Order) -> Dataset:
    """A declared data set, with the unit and the order that the user gave."""
    own = {} if data.name in DATASETS else dict(data.orders)
    if not unit and not order and not own:
        return data
    rows = data.load()
    if isinstance(order, Mapping | None):
        earlier = own | declared_design(rows)[1]
        kept = {name: earlier[name] for name in data.attributes if name in earlier}
        order = kept | dict(order or {})
    rows = rows.drop(columns="design", errors="ignore")
    unit = named_column("unit", unit, list(rows)) if unit else data.unit
    person = person_column(rows, unit, data.attributes)
    rows = designed(rows, data.attributes, person, order)
    return replace(data, load=rows.copy, unit=person or unit)


def _declared(dataset: Data) -> Dataset | None:
    if isinstance(dataset, Dataset):
        return dataset
    if dataset == "auto":
        name, _ = or_pictograms("auto", "pairs", DATASETS["pairs"].load, pd.DataFrame)
        return DATASETS[name]
    return DATASETS.get(dataset) if isinstance(dataset, str) else None


def _read(path: Data) -> pd.DataFrame:
    if not isinstance(path, str | os.PathLike) or not path or not Path(path).expanduser().exists():
        raise InputError(
            f"The dataset {str(path)!r} was not found. Give the path of a manifest, folder or zip "
            f"file, or one of: {listing(['auto', *DATASETS], 20)}."
        )
    return read_numbered(path)


def _questions(questions: Questions) -> pd.DataFrame | None:
    if not isinstance(questions, pd.DataFrame) and not questions:
        return None
    return as_table(any_questions(questions))
