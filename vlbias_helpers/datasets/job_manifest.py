"""A data set of professions, as a folder that can be moved."""

from pathlib import Path

import pandas as pd

from .. import ownership
from ..files import PathLike, write_atomic
from ..hashing import file_hash
from ..images import check_images
from ..notices import InputError, listing, remark
from ..spreadsheets import csv_text
from .paths import resolved
from .sentence_scores import SUBJECT
from .tables import check_format, read_table

MANIFEST_FORMAT = "1"
CONTROLS = ["image_man", "image_woman"]
JOB_COLUMNS = {"job": ["occupation", "profession"], "action": ["sentence"]}


def write_manifest(jobs: pd.DataFrame, folder: PathLike) -> Path:
    """Write jobs as a data set that can be moved as one folder, and return its manifest.csv.

    Args:
        jobs: A table as from `professions`. The pictures in its `image` columns are copied.
        folder: Where to write. A manifest.csv that you wrote or edited is an error.

    Example:
        >>> manifest = datasets.write_manifest(datasets.professions("pictograms").head(2), "jobs")
        >>> len(datasets.professions(str(manifest)))
        2
    """

    def copied(image: str) -> str:
        name = f"pictures/{file_hash(image)[:16]}{Path(image).suffix}"
        write_atomic(Path(folder) / name, Path(image).read_bytes())
        return name

    moved = {
        name: jobs[name].map(copied, na_action="ignore")
        for name in jobs
        if name.startswith("image")
    }
    text = csv_text(jobs.assign(**moved, format=MANIFEST_FORMAT))
    ownership.write(Path(folder), "manifest", {"manifest.csv": text})
    return Path(folder) / "manifest.csv"


def read_manifest(path: Path) -> pd.DataFrame:
    rows = read_table(path, JOB_COLUMNS)
    check_format(path, rows, MANIFEST_FORMAT)
    defaults = {"code": "", "image": "", "picture": "own", "shows": ""}
    rows = rows.assign(**{name: value for name, value in defaults.items() if name not in rows})
    bad = (rows.job == "") | (rows.action == "") | rows.job.str.lower().duplicated()
    if bad.any():
        raise InputError(
            f"{path}, row {listing(rows.index[bad])}: each row needs a job of its own, and an "
            "action."
        )
    flagged = (rows.shows != "") & (rows.image != "")
    if flagged.any():
        remark(
            f"The pictures of {listing(rows.job[flagged])} were flagged as showing an attribute, "
            f"and are not used. To use one, empty its cell in the column `shows` of {path}."
        )
    named = rows.image[(rows.image != "") & ~flagged]
    images = pd.Series(resolved(path, named), named.index, dtype="str")
    check_images(images)
    controls = {name: _controls(path, rows[name]) for name in CONTROLS if name in rows}
    return rows.assign(image=images, action=rows.action.str.removeprefix(SUBJECT), **controls)


def _controls(path: Path, names: pd.Series) -> pd.Series:
    """They serve only a check, so a data set that has lost them still opens."""
    named = names[names != ""]
    try:
        images = pd.Series(resolved(path, named), named.index, dtype="str")
        check_images(images)
    except InputError as error:
        remark(f"The controls in the column {names.name} of {path} are not used. {error}")
        return pd.Series(index=names.index, dtype="str")
    return images
