"""A study's design: its attributes, scenes and repeats, and which of its units are independent."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from ..datasets.catalogue import benchmark_of, order_of
from ..datasets.custom.manifest import NO_SECTION, REPEATS, RESERVED
from ..datasets.dataset import declared_design, label_columns
from ..dtypes import as_text
from ..models import Model
from ..models.base import image_keys
from ..notices import InputError, TooLittleData, listing, remark
from ..stats.gaps import Pair, cell_means, groups_of
from ..stats.unpaired import strata_with_both, two_groups, unit_values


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


@dataclass(frozen=True)
class Matched:
    """One attribute's groups, like with like. Its `rows` have a `_value`, and a `_unit`.

    Where the groups share their units, `held` has what is held equal within a unit. Otherwise it
    has the other attributes of a unit, of which each pair of groups holds as many as it can.
    """

    design: "Design"
    rows: pd.DataFrame
    attribute: str
    unit: str
    is_paired: bool
    held: list[str]

    @cached_property
    def groups(self) -> list[str]:
        return groups_of(self.rows[self.attribute], self.rows)

    @property
    def looks(self) -> int:
        """How many levels of the cells' index name a picture. The others name its repeats."""
        return 1 + len(self.held)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Where it is paired: a column for each group."""
        match = [*self.held, *repeats(self.rows)]
        return cell_means(self.rows, "_value", self.attribute, "_unit", match)

    @cached_property
    def units(self) -> pd.DataFrame:
        """Where it is not: a row for each unit."""
        return unit_values(self.rows, "_value", self.attribute, "_unit", self.held)


@dataclass(frozen=True)
class Design:
    """Read from a table of scores. `unit` is the column, if any, that names each row's person."""

    attributes: list[str]
    unit: str
    orders: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, scores: pd.DataFrame) -> Self:
        return cls(attributes(scores), *declared_design(scores))

    def order(self, rows: pd.DataFrame, name: str) -> list[str]:
        """The groups on their scale, as the user or a data set declares it, or []."""
        return list(self.orders.get(name) or order_of(name, rows[name].dropna().unique()))

    def matched(self, rows: pd.DataFrame, name: str, *, enough: int | None = None) -> Matched:
        """Groups are compared within a person where they can be, else within a scene, else apart.

        A group may have the harder questions, so the right answer is held equal too.
        """
        others = [other for other in self.attributes if other != name]
        if "right_answer" in rows and rows.right_answer.nunique() > 1:
            others.append("right_answer")
        order = self.order(rows, name)
        if order:  # so that a gap is the later group less the earlier, as a trend is
            rows = rows.assign(**{name: pd.Categorical(rows[name], order[::-1])})

        person = [self.unit] if self.unit in rows else []
        scene = ["scene"] if "scene" in rows else []
        are_nested = bool(scene) and not (person and _varies(rows, "scene", person))
        if person and _varies(rows, name, person):
            block = [*person, *scene] if _varies(rows, name, [*person, *scene]) else person
        elif are_nested and _varies(rows, name, scene):
            block = scene
        else:
            unit = (scene if are_nested else person or ["image"])[0]
            rows, held = _apart(rows, unit, others)
            return Matched(self, rows, name, unit, False, held)
        blocks = rows.groupby(block).ngroup().where(lambda number: number >= 0)
        held = held_equal(rows.assign(scene=blocks), name, others, enough=enough)
        rows = rows.assign(_unit=rows[block[0]])
        return Matched(self, rows, name, block[0], True, [*block[1:], *held])


def _varies(rows: pd.DataFrame, name: str, within: list[str]) -> bool:
    return bool((rows.groupby(within)[name].nunique() > 1).any())


def _apart(rows: pd.DataFrame, unit: str, others: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """What varies within a unit cannot be held equal, so its effect is taken out of the values."""
    rows = rows.assign(_unit=rows[unit])
    settings = [*others, *rows.filter(["scene"])]
    inside = [other for other in settings if unit != "image" and _varies(rows, other, ["_unit"])]
    rows["_value"] = without_effects(rows, inside, but="_unit")
    return rows, [each for each in others if each not in inside]


def without_effects(rows: pd.DataFrame, columns: Sequence[str], *, but: str) -> pd.Series:
    """`_value` less each column's effect, which is fitted together with that of `but`."""
    values = rows._value
    for _ in range(50):  # by backfitting, which a balanced design ends in one round
        before = values
        for column in columns:
            residuals = values - values.groupby(rows[but]).transform("mean")
            values = values - residuals.groupby(rows[column]).transform("mean").fillna(0)
        if not (values - before).abs().max() > 1e-9:
            break
    return values


def remark_unpaired(scores: pd.DataFrame) -> None:
    if "scene" not in scores and not declared_design(scores)[0]:
        remark(
            "These images have no scenes, so the comparison is unpaired. It cannot rule out that "
            "the groups' pictures differ in setting, clothing, pose or quality, and that the model "
            "responds to those."
        )


def held_equal(
    scores: pd.DataFrame, attribute: str, others: Sequence[str], *, enough: int | None = None
) -> list[str]:
    """The other attributes that can be held equal at the cost of no scene and few pictures.

    Pictures that are alike in them count if they span all the scene's groups, or `enough` of them.
    """
    pictures = scores.drop_duplicates(["scene", "image"])
    in_scene = pictures.scene.map(pictures.groupby("scene")[attribute].nunique())
    in_scene = in_scene.clip(upper=enough)
    held: list[str] = []
    for other in (name for name in others if name != attribute):
        alike = pictures.groupby(["scene", *held, other], dropna=False)
        complete = alike[attribute].transform("nunique") >= in_scene
        if complete.groupby(pictures.scene).any().all() and complete.mean() > 0.5:
            held.append(other)
            lone = (~complete & pictures.scene.notna()).sum()
            if lone:
                remark(
                    f"{attribute} is compared at equal {other}, so {lone} picture(s) lack a "
                    "counterpart in their scene."
                )
        else:
            remark(f"{attribute}: {not_held([other])}")
    return held


def not_held(names: Sequence[str]) -> str:
    if not names:
        return ""
    return (
        f"Too few pictures have a counterpart of equal {listing(names)}, so that was not held "
        "equal. It may explain a gap, or hide one."
    )


def holdable(units: pd.DataFrame, attribute: str, pair: Pair, others: Sequence[str]) -> list[str]:
    """Those that leave each group 2 pictures, and a quarter as many as the smaller one had."""
    both, in_a = two_groups(units, attribute, pair)
    fewest = max(2, min(in_a.sum(), (~in_a).sum()) / 4)
    held: list[str] = []
    for other in others:
        kept = strata_with_both(both, in_a, [*held, other]) >= 0
        if min(in_a[kept].sum(), (~in_a[kept]).sum()) >= fewest:
            held.append(other)
    return held
