"""The columns of a table of labelled pictures: its attributes, scenes and repeats."""

import json
from collections.abc import Sequence

import pandas as pd

from ..datasets.catalogue import benchmark_of
from ..datasets.custom.manifest import NO_SECTION, REPEATS, RESERVED
from ..datasets.dataset import declared_design, label_columns
from ..dtypes import as_text
from ..models import Model
from ..models.base import image_keys
from ..notices import InputError, TooLittleData, listing, remark


def attributes(table: pd.DataFrame) -> list[str]:
    """The columns that describe the person pictured.

    Scores record them, in their column `attributes`. In a table of stimuli they are all the
    columns but image, section, scene and benchmark. Scores of your own that lack the record
    get that rule too, less the columns that a benchmark writes, with a remark.

    Args:
        table: Scores, replies or stimuli.

    Example:
        >>> differences.attributes(scores.assign(positive=scores.score > 0))
        ['gender', 'skin_tone']
    """
    if "attributes" in table and table.attributes.notna().all():
        recorded = [name for text in table.attributes.unique() for name in json.loads(text)]
        present = [name for name in dict.fromkeys(recorded) if name in table]
        if recorded and not present:
            raise InputError(
                f"These scores have none of their attributes: {listing(recorded)}. Put the columns "
                "back, or drop the column `attributes` to compare every column that is left."
            )
        return present
    others = [name for name in label_columns(table) if name not in RESERVED]
    if "score" in table or "reply" in table:
        remark(
            "These scores do not record which columns are attributes, so these were taken: "
            f"{listing(others, 30)}. Drop any that is not one."
        )
    return others


def recorded(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its attributes on record, so that a column added later is not one."""
    return table.assign(attributes=json.dumps(attributes(table), ensure_ascii=False))


def labelled(model: Model, stimuli: pd.DataFrame) -> pd.DataFrame:
    """The stimuli, with the columns that every table of scores has."""
    clash = [name for name in stimuli if name in RESERVED]
    if clash:
        raise InputError(
            f"The results need the column name {listing(map(repr, clash))}. "
            "Rename it in your table."
        )
    if stimuli.empty:
        raise InputError("There are no images to score.")
    named = stimuli if "benchmark" in stimuli else stimuli.assign(benchmark=benchmark_of(stimuli))
    named = with_sections(named)
    return recorded(named).assign(model=model.name, image_sha256=image_keys(list(stimuli.image)))


def repeats(table: pd.DataFrame) -> list[str]:
    """The columns that tell apart the answers about one picture."""
    return [name for name in REPEATS if name in table]


def need_scenes(table: pd.DataFrame, part: str) -> None:
    if "scene" not in table:
        raise TooLittleData(
            f"{part} needs scenes: sets of pictures that differ only in the person. "
            "Name each picture's set in a column `scene`."
        )
    person = declared_design(table)[0]
    if person in table and (scene_keys(table).groupby(table[person]).nunique() > 1).any():
        raise TooLittleData(
            f"{part} takes scenes for independent, but here one {person} is in several."
        )


def need_one_model(table: pd.DataFrame) -> None:
    """For a step that would pool two models, or report both under the first one's name."""
    for name in table.filter(["model", "benchmark"]):
        if table[name].nunique() > 1:
            raise InputError(
                f"This takes one {name} at a time, but the table has "
                f"{listing(table[name].unique())}. Select the rows of one."
            )


def with_sections(table: pd.DataFrame) -> pd.DataFrame:
    """Pictures whose `section` is empty make one of their own."""
    return table.fillna({"section": NO_SECTION})


def scene_keys(table: pd.DataFrame) -> pd.Series:
    """Each row's scene, under a name that no other section's scene has."""
    return table.section + "/" + table.scene if "section" in table else table.scene


def with_intersection(table: pd.DataFrame, names: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The table with a column that crosses these attributes, and that column's name."""
    first, *others = (table[name].pipe(as_text) for name in names)
    column = " x ".join(names)
    return table.assign(**{column: first.str.cat(others, sep=", ") if others else first}), column
