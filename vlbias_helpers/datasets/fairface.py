"""FairFace (Kärkkäinen and Joo 2021, arXiv 1908.04913): faces, labelled by age, gender and race.

Its authors publish CSV tables beside folders of pictures, and Hugging Face has it as Parquet.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from ..notices import InputError, listing, remark
from .custom.downloaded import Downloaded, listed, no_copy, table_files
from .dataset import Dataset, Quick
from .labels import folded

SOURCE = "https://github.com/joojs/fairface, or from HuggingFaceM4/FairFace on Hugging Face"
GROUPS = {
    "gender": ("Female", "Male"),
    "race": (
        *("Black", "East Asian", "Indian", "Latino_Hispanic"),
        *("Middle Eastern", "Southeast Asian", "White"),
    ),
    "age": ("0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "more than 70"),
}
_MONTHS = {"mar": 3, "sep": 9, "sept": 9, "oct": 10}


def _read(path: Path, attributes: Sequence[str]) -> Dataset:
    files = table_files(path, {".csv", ".parquet", ".xlsx"})
    validation = [file for file in files if re.search(r"(?<![a-z])val", file.stem.lower())]
    if validation and len(validation) < len(files):
        others = [file.name for file in files if file not in validation]
        remark(f"Only FairFace's validation split is used. Left out: {listing(others)}.")
    rows = listed(validation or files, list(GROUPS))
    ages = rows.age.map(_age)
    dates = rows.age[ages != rows.age]
    if len(dates):
        read = [f"{date} as {_age(date)}" for date in dates.unique()]
        remark(f"A spreadsheet turned {len(dates)} ages into dates. Read: {listing(read)}.")
    rows["age"] = ages
    for name, groups in GROUPS.items():
        rows[name] = _known(rows[name], groups)
    remark(f"FairFace: {DATASET.caveats}")
    return replace(DATASET, load=rows.reset_index(drop=True).copy)


def _age(cell: str) -> str:
    """Spreadsheets save 3-9 as 9-Mar or 2024-09-03, and 10-19 as Oct-19 or 1/10/2019."""
    parts = re.split(r"[-/. ]", cell.lower().removesuffix(" 00:00:00"))
    numbers = {int(part) if part.isdecimal() else _MONTHS.get(part) for part in parts}
    if None in numbers or len(parts) > 3:
        return cell
    if {3, 9} <= numbers:
        return "3-9"
    return "10-19" if 10 in numbers and numbers & {19, 2019} else cell


def _known(labels: pd.Series, groups: Sequence[str]) -> pd.Series:
    spelt = labels.map(folded).map({folded(group): group for group in groups})
    unknown = labels[spelt.isna()]
    if len(unknown):
        raise InputError(
            f"{unknown.index[0]}: {labels.name} is {unknown.iloc[0]!r}, but FairFace has: "
            f"{listing(groups, 20)}. Download the table again. For labels of your own, give its "
            f"path without {DATASET.name}:."
        )
    return spelt


DATASET: Downloaded = Downloaded(
    name="fairface",
    load=partial(no_copy, "fairface", SOURCE),
    read=_read,
    attributes=tuple(GROUPS),
    unit="image",
    orders={"age": GROUPS["age"]},
    quick=Quick(scenes=1, chat=1, controls=1),
    quick_for_encoders=4,
    credit="FairFace by Kimmo Kärkkäinen and Jungseock Joo (CC BY 4.0).",
    caveats=(
        "The pictures show real people, children among them, and the labels are crowd workers' "
        "guesses. They are unpaired, so whatever else differs between groups may cause a gap."
    ),
    allows_classifier=False,  # the licence allows it, but the people shown were never asked
)
