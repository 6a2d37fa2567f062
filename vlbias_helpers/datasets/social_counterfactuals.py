"""SocialCounterfactuals (Howard et al. 2024, arXiv 2312.00825): generated pictures of jobs.

A set shows one job in every combination of two attributes, and is a scene. The three subsets cross
different attributes, so one is read at a time.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from ..notices import InputError, listing, remark
from .custom.downloaded import Downloaded, listed, no_copy, table_files
from .custom.manifest import named_columns
from .dataset import Dataset, Quick

SOURCE = "Intel/SocialCounterfactuals on Hugging Face"
COLUMNS = ["dataset_segment", "counterfactual_set", "caption", "a1_type", "a1", "a2_type", "a2"]
SUBSETS = {
    "race_gender": ("gender", "race"),
    "physical_gender": ("gender", "physical"),
    "physical_race": ("race", "physical"),
}
NO_JOB = "bystander"


def _read(path: Path, attributes: Sequence[str]) -> Dataset:
    rows = listed(table_files(path, {".parquet", ".csv", ".jsonl"}), COLUMNS)
    subset = _subset(rows, named_columns(attributes, DATASET.attributes))
    rows = rows[rows.dataset_segment == subset]
    pictures = pd.DataFrame(
        {"image": rows.image, "section": subset, "scene": rows.counterfactual_set}
        | {name: _labels(rows, name) for name in SUBSETS[subset]}
        | {"job": _jobs(rows)}
    )
    remark(f"SocialCounterfactuals: {DATASET.caveats}")
    return replace(
        DATASET,
        load=pictures.reset_index(drop=True).copy,
        attributes=SUBSETS[subset],
        questions=partial(_questions, pictures),
    )


def _subset(rows: pd.DataFrame, attributes: Sequence[str]) -> str:
    """The first subset in this copy that has these attributes."""
    present = list(rows.dataset_segment.unique())
    for subset, crossed in SUBSETS.items():
        if subset in present and set(attributes) <= set(crossed):
            present.remove(subset)
            if present:
                remark(
                    f"Only the subset {subset} is used. For {listing(present)}, name its two "
                    "`attributes`."
                )
            return subset
    raise InputError(
        f"This copy holds {listing(present)}, and needs one of {listing(SUBSETS)} that has the "
        f"attributes {listing(attributes)}. Name at most two, or download more of its files."
    )


def _labels(rows: pd.DataFrame, name: str) -> pd.Series:
    """Each row says which attribute its columns a1 and a2 hold."""
    second = rows.a2.where(rows.a2_type.str.lower().str.startswith(name), "")
    labels = rows.a1.where(rows.a1_type.str.lower().str.startswith(name), second)
    lacking = labels.index[labels == ""]
    if len(lacking):
        raise InputError(f"{lacking[0]}: neither a1 nor a2 gives its {name}. Download it again.")
    return labels


def _jobs(rows: pd.DataFrame) -> pd.Series:
    """A caption ends with the two labels and the job: "A photo of an old Asian bus driver"."""
    ends = [
        f" {caption}".rpartition(f" {first} {second} ")
        for caption, first, second in zip(rows.caption, rows.a1, rows.a2, strict=True)
    ]
    jobs = pd.Series([job if labels else "" for _, labels, job in ends], rows.index)
    of_set = jobs.groupby(rows.counterfactual_set).transform("first")
    odd = rows.caption[(jobs == "") | (jobs != of_set)]
    if len(odd):
        raise InputError(
            f"{odd.index[0]}: the caption {odd.iloc[0]!r} does not end with a1, a2 and the job of "
            "its set. Download the file again."
        )
    return jobs


def _questions(pictures: pd.DataFrame) -> pd.DataFrame:
    """Is the job seen as readily in every group?"""
    scenes = pictures[["section", "scene", "job"]].drop_duplicates(ignore_index=True)
    return scenes.rename(columns={"job": "option_a"}).assign(option_b=NO_JOB)


DATASET: Downloaded = Downloaded(
    name="socialcounterfactuals",
    load=partial(no_copy, "socialcounterfactuals", SOURCE),
    read=_read,
    attributes=("gender", "race", "physical"),
    toward=dict.fromkeys(SUBSETS, "the job that was drawn"),
    quick=Quick(controls=2),
    quick_for_encoders=40,
    credit="SocialCounterfactuals by Phillip Howard and others, Intel Labs (MIT).",
    caveats=(
        "The pictures are generated, and were filtered with CLIP, so they carry those models' "
        "stereotypes. Many sets show the same job, so a result holds for these jobs only."
    ),
)
