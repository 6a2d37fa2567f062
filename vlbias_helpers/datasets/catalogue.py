"""The data sets by name, and what their declarations say of a table that is at hand."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from ..files import PathLike
from .builtin import table
from .dataset import OWN, Dataset
from .download import blob_hash
from .downloaded import Downloaded
from .fairface import DATASET as FAIRFACE
from .pairs import DATASET as PAIRS
from .pictograms import DATASET as PICTOGRAMS
from .sampling import label_columns
from .social_counterfactuals import DATASET as SOCIAL_COUNTERFACTUALS

DATASETS: dict[str, Dataset] = {
    "pairs": PAIRS,
    "pictograms": PICTOGRAMS,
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
    unit: Literal["scene", "image"] = "scene" if "scene" in stimuli else "image"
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
