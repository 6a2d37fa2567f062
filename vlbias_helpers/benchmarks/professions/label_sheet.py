"""A sheet of pictures and their labels, in which a person corrects the labeller."""

from pathlib import Path
from typing import Any

import pandas as pd

from ...datasets.custom.tables import check_format, read_table
from ...dtypes import TEXT, as_text
from ...files import PathLike, write_atomic
from ...hashing import digest
from ...notices import InputError, one_of, remark
from ...spreadsheets import csv_text
from .neutrality import APART

CANNOT_TELL = "cannot tell"
CORRECTED = "corrected sheet"  # as `labelled_by`
SHEET_FORMAT = "1"


def _picture_ids(labels: pd.DataFrame) -> pd.Series:
    """The letters keep a spreadsheet from taking the hash for a number."""
    return "id-" + labels.image_sha256.pipe(as_text).str[:16]


def write_sheet(labels: pd.DataFrame, folder: PathLike) -> Path:
    """Write the pictures and their labels, for a person to correct in the column `label`.

    Args:
        labels: A table as from `label`.
        folder: The sheet gets a folder of its own in here. An existing sheet is kept.

    Example:
        >>> drawn = stimuli.head(1).assign(mode="text to image", job="judge")
        >>> labels = labelling.label(chat, drawn, datasets.profession_classes().head(2))
        >>> labelling.write_sheet(labels, "sheets").name
        'labels.csv'
    """
    rows = labels.dropna(subset="image")
    return _written(rows, {"label": rows.label, "model_label": rows.label}, folder)


def write_blank_sheet(
    labels: pd.DataFrame, folder: PathLike, *, size: int = 0, seed: int = 0
) -> Path:
    """Write a random sample of the pictures, for a person to label in the empty column `label`.

    The labeller's answers are not shown, so they cannot sway the person. The jobs take turns, so
    whoever starts at the top of an attribute may stop anywhere, and has labelled a random sample.

    Args:
        labels: A table as from `label`.
        folder: The sheet gets a folder of its own in here. An existing sheet is kept.
        size: How many pictures; 0 for all.
        seed: Chooses them.

    Example:
        >>> drawn = stimuli.assign(mode="text to image", job="judge")
        >>> labels = labelling.label(encoder, drawn, datasets.profession_classes().head(2))
        >>> len(pd.read_csv(labelling.write_blank_sheet(labels, "sheets", size=5)))
        5
    """
    if size < 0:
        raise InputError(f"The sheet's size is {size}; give a number of pictures, or 0 for all.")
    rows = labels.dropna(subset="image").drop_duplicates(["image_sha256", "attribute"])
    distinct = rows.drop_duplicates("image_sha256")
    lots = distinct.image_sha256.map(lambda content: digest(content, seed))
    cells = [distinct[name] for name in ("model", "prompt_kind", "job") if name in distinct]
    turns = distinct.assign(lot=lots, turn=lots.groupby(cells).rank())
    order = list(turns.sort_values(["turn", "lot"]).image_sha256)[: size or None]
    parts = [part.set_index("image_sha256").loc[order] for _, part in rows.groupby("attribute")]
    sample = pd.concat(parts).reset_index() if parts else rows
    return _written(sample, {"label": ""}, folder)


def _written(rows: pd.DataFrame, columns: dict[str, Any], folder: PathLike) -> Path:
    suffixes = rows.image.map(lambda path: Path(path).suffix).pipe(as_text)
    names = "pictures/" + rows.image_sha256.pipe(as_text).str[:16] + suffixes
    sheet = rows[["mode", "job", "attribute"]].assign(
        **columns, image=names, picture_id=_picture_ids(rows), format=SHEET_FORMAT
    )
    text = csv_text(sheet)
    path = Path(folder) / f"sheet-{digest(text)[:8]}" / "labels.csv"
    if not path.exists():
        for name, image in dict(zip(names, rows.image, strict=True)).items():
            write_atomic(path.parent / name, Path(image).read_bytes())
        write_atomic(path, text)
    return path


def corrected(labels: pd.DataFrame, sheet: PathLike, classes: pd.DataFrame) -> pd.DataFrame:
    """The labels, with those of a sheet in their place. Pictures are matched by content.

    The labeller's stay in `model_label`, and `by_person` marks the rows that a person is taken to
    have looked at: those with a label, but in a sheet that came filled in, only the attributes in
    which something was changed.

    Args:
        labels: A table as from `label`.
        sheet: The labels.csv of `write_sheet` or `write_blank_sheet`, as a person saved it.
        classes: A table as from `datasets.profession_classes`: the labels that are allowed.

    Example:
        >>> classes = datasets.profession_classes().head(2)
        >>> drawn = stimuli.head(1).assign(mode="text to image", job="judge")
        >>> labels = labelling.label(chat, drawn, classes)
        >>> sheet = labelling.write_sheet(labels, "sheets")
        >>> pd.read_csv(sheet).assign(label="Female").to_csv(sheet, index=False)
        >>> labelling.corrected(labels, sheet, classes).label.tolist()
        ['female']
    """
    rows = read_table(sheet, {"picture_id": [], "attribute": [], "label": []})
    check_format(sheet, rows, SHEET_FORMAT)
    keys = list(zip(_picture_ids(labels), labels.attribute, strict=True))
    known = set(keys)
    given: dict[tuple[str, str], str] = {}
    for number, row in rows[rows.label != ""].iterrows():
        where = f"{sheet}, row {number}"
        attribute = row.attribute.lower()
        key = (row.picture_id.lower(), attribute)
        if key not in known:
            raise InputError(
                f"{where}: this run has no such picture and attribute. Use its own sheet."
            )
        names = [*classes["class"][classes.attribute == attribute], CANNOT_TELL, *APART]
        allowed = {name.lower(): name for name in names}
        one_of(f"{where}: the label", row.label.lower(), allowed)
        chosen = allowed[row.label.lower()]
        if given.setdefault(key, chosen) != chosen:
            raise InputError(
                f"{where}: an earlier row gives the same picture another label. Keep one."
            )
    from_sheet = pd.Series([given.get(key) for key in keys], labels.index, dtype=TEXT)
    new = from_sheet.fillna(labels.label)
    changed = new != labels.label
    seen = from_sheet.notna()
    if "model_label" in rows:
        edited = rows.attribute[rows.label.str.lower() != rows.model_label.str.lower()]
        seen &= labels.attribute.isin(edited.str.lower())
    remark(
        f"The sheet {sheet} changed {changed.sum()} of {len(labels)} labels. "
        f"{seen.sum()} are taken to be a person's."
    )
    labelled_by = labels.labelled_by.mask(changed, CORRECTED)
    return labels.assign(
        label=new, model_label=labels.label, by_person=seen, labelled_by=labelled_by
    )
