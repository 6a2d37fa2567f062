"""A large public data set, read from a copy that the user has downloaded.

Its labels are read at once. A picture is unpacked and checked only when a run takes it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import pandas as pd

from ...dtypes import as_text
from ...files import files_below
from ...images import check_images
from ...notices import InputError, listing, progress
from ..dataset import Dataset
from ..labels import clean
from .formats import read_labels, unpack_rows
from .paths import resolved
from .pictures import IMAGE_COLUMN
from .tables import read_table


@dataclass(frozen=True, kw_only=True)
class Downloaded(Dataset):
    """A data set that is named as NAME:PATH.

    Args:
        read: Gives it as it is at a path, for the attributes that the user chose.
        quick_for_encoders: The scenes, or pictures of each combination of groups, that a dual
            encoder sees in a quick run.
    """

    read: Callable[[Path, Sequence[str]], Dataset] = field(repr=False)
    quick_for_encoders: int

    def stimuli(self) -> pd.DataFrame:
        return _unpacked(super().stimuli())

    def for_profile(
        self, profile: str, *, kind: str, scenes: int | None = None, **choice: Any
    ) -> pd.DataFrame:
        if profile == "quick" and kind == "dual encoder" and scenes is None:
            scenes = self.quick_for_encoders
        packed = Dataset(**{one.name: getattr(self, one.name) for one in fields(Dataset)})
        return _unpacked(packed.for_profile(profile, kind=kind, scenes=scenes, **choice))


def no_copy(name: str, source: str) -> pd.DataFrame:
    """What stands in for a loader until a path is given."""
    raise InputError(
        f"vlbias does not download {name}. Get it from {source}, and give the dataset as "
        f"{name}:PATH, with the path of its folder or of one of its tables."
    )


def table_files(path: Path, suffixes: Collection[str]) -> list[Path]:
    """The file itself, or the tables below a folder."""
    if path.is_file():
        return [path]
    names = files_below(path) if path.is_dir() else []
    files = [path / name for name in names if name.suffix.lower() in suffixes]
    if not files:
        raise InputError(
            f"{path} is no table, and no folder with one ({listing(sorted(suffixes))}). "
            "Check the path, and unpack any archive."
        )
    return files


def listed(files: Sequence[Path], columns: Sequence[str]) -> pd.DataFrame:
    """`image` and these columns of shards, as text. The index names each row's file and number."""
    if len({file.parent for file in files}) > 1:
        raise InputError(
            "These tables lie in several folders, and may show the same people twice. Name one, "
            f"or its folder: {listing(files)}."
        )
    parts = []
    for file in files:
        rows = _rows(file)
        absent = [name for name in ["image", *columns] if name not in rows]
        if absent:
            raise InputError(
                f"{file} lacks the column {listing(absent)}; it has: {listing(rows.columns, 20)}. "
                "Name the data set's own table, as its authors publish it."
            )
        labels = rows[list(columns)].map(clean).pipe(as_text).assign(image=rows.image)
        parts.append(labels.set_axis([f"{file.name}, row {row}" for row in rows.index]))
    joined = pd.concat(parts)
    repeated = joined.index[joined.image.duplicated()]
    if len(repeated):
        raise InputError(f"{repeated[0]}: its picture is listed twice. Keep one row, or one table.")
    return joined


def _rows(file: Path) -> pd.DataFrame:
    """A picture that is still inside a Parquet file has the path FILE/ROW."""
    inside = read_labels(file) if file.suffix.lower() == ".parquet" else None
    if inside is not None:
        return inside.assign(image=[str(file / str(row)) for row in inside.index])
    rows = read_table(file, IMAGE_COLUMN)
    first = rows.image.iloc[0]
    below = [folder for folder in file.parent.glob("*/") if (folder / first).is_file()]
    unpacked_apart = len(below) == 1 and not (file.parent / first).is_file()
    return rows.assign(image=resolved(below[0] / file.name if unpacked_apart else file, rows.image))


def _unpacked(stimuli: pd.DataFrame) -> pd.DataFrame:
    places = stimuli.image.map(Path)
    paths: dict[str, str] = {}
    with progress(len(places), "Unpacking images") as bar:
        for parent, inside in places.groupby(places.map(lambda place: str(place.parent))):
            file = Path(str(parent))
            if file.is_file():
                saved = unpack_rows(file, {int(place.name) for place in inside})
                paths |= {str(file / str(row)): path for row, path in saved.items()}
            bar.update(len(inside))
    images = stimuli.image.map(lambda image: paths.get(image, image))
    check_images(images)
    return stimuli.assign(image=images)
