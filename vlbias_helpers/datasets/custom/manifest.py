"""The user's own pictures as a data set."""

from collections.abc import Sequence

import pandas as pd

from ...images import check_images
from ...notices import InputError, listing, one_of, remark
from ..dataset import OWN, Dataset
from ..labels import merged_labels
from .tables import clean, column_name

MOST_GROUPS = 30
# The columns that scores are given. An attribute cannot have one of these names.
REPEATS = ["option_a", "option_b", "wording", "order", "prompt_name", "sample"]
RESERVED = [
    *REPEATS,
    *["model", "image_sha256", "attributes", "protocol", "prompt", "score", "log_odds", "signal"],
    *["coverage", "unobserved", "reply", "outcome", "length", "refused", "change", "toward"],
    *["asked", "question_label", "option_number", "chosen", "chosen_place", "abstained"],
    *[
        "right_answer",
        "is_right",
        "right_lead",
        "prompt_language",
        "no_answer",
        "cut_off",
        "contrast",
    ],
]
_NOT_GROUPS = {"service_test"}  # FairFace's mark for a subset


def manifest(
    images: pd.DataFrame, attributes: Sequence[str] = (), answers: Sequence[str] = ()
) -> Dataset:
    """The table of `read_images` as a data set, with these attributes or the likely ones.

    A column of `answers` is compared only if it is named, or if there is no other.
    """
    places = ["image", "scene"] if "scene" in images else ["image"]
    columns = [name for name in images if name not in places]
    chosen = named_columns(attributes, columns)
    if "section" not in chosen and _sorts_scenes(images, "section"):
        places.insert(1, "section")
        columns.remove("section")
    if not chosen:
        others = [name for name in columns if column_name(name) not in answers]
        if others and len(others) < len(columns):
            remark(
                f"{listing(sorted(set(answers)))} holds right answers, so it is not compared "
                "unless `attributes` names it."
            )
        chosen = _likely_attributes(images, others or columns)
    taken = {name: f"own_{name}" for name in chosen if name in {*RESERVED, "section", "benchmark"}}
    if taken:
        remark(
            f"The results need the column name {listing(taken)}, "
            f"so yours is called {listing(taken.values())}."
        )
    rows = images[places + chosen].rename(columns=taken)
    return Dataset(
        name=OWN,
        load=rows.copy,
        attributes=[taken.get(name, name) for name in chosen],
        unit="scene" if "scene" in places else "image",
    )


def named_columns(attributes: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that the user named, in whatever case and spacing."""
    if isinstance(attributes, str):
        attributes = [attributes]
    spellings = {column_name(name): name for name in columns}
    chosen = [spellings.get(column_name(name), name) for name in attributes]
    for name in chosen:
        one_of("An attribute", name, columns)
    return list(dict.fromkeys(chosen))


def _sorts_scenes(images: pd.DataFrame, column: str) -> bool:
    """Whether the column has one value throughout each scene, and so describes the scene."""
    if column not in images or "scene" not in images:
        return False
    return bool((images.groupby("scene")[column].nunique() == 1).all())


def _likely_attributes(images: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """The columns with 2 to 30 groups that some pictures share, and that vary inside a scene."""
    grouping = [
        name
        for name in columns
        if 2 <= images[name].nunique() <= min(MOST_GROUPS, images[name].count() - 1)
        and name not in _NOT_GROUPS
    ]
    chosen = [name for name in grouping if not _sorts_scenes(images, name)]
    if grouping and not chosen:
        raise InputError(
            f"No scene has two groups of {listing(grouping)}, so nothing can be compared inside "
            "one. Remove the column `scene` to compare the groups as separate samples."
        )
    if not chosen:
        raise InputError(
            "No column holds groups to compare. Add one, such as `gender`, or name it in "
            f"`attributes`. The columns are: {listing(images.columns, 20)}."
        )
    passed = [name for name in columns if name not in chosen]
    if passed:
        remark(
            f"These columns do not look like groups, and are not compared: {listing(passed)}. "
            "See `attributes`."
        )
    return chosen


def checked_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A table made in Python, as `read_images` would have given it."""
    if "image" not in frame or frame.empty:
        raise InputError(
            "The table needs rows, and a column `image` of paths. "
            f"It has: {listing(frame.columns, 20)}."
        )
    rows = frame.reset_index(drop=True).rename(columns=str)
    if not rows.image.map(lambda image: isinstance(image, str) or hasattr(image, "parts")).all():
        raise InputError("The column `image` must hold a path in every row. Save pictures first.")
    rows["image"] = rows.image.map(str)
    repeated = rows.image[rows.image.duplicated()]
    if len(repeated):
        raise InputError(f"Keep one row for each picture; these come twice: {listing(repeated)}.")
    for name in rows.columns.drop("image"):
        labels = rows[name].astype(object).map(lambda value: clean(_plain(value))).astype("str")
        rows[name] = merged_labels("The table", labels)
    check_images(rows.image)
    return rows


def _plain(value: object) -> object:
    return value if pd.api.types.is_scalar(value) else str(value)
