"""A study's design: its attributes, their order, and which units are independent of each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from ..datasets.catalogue import order_of
from ..datasets.dataset import declared_design
from ..notices import listing, remark
from ..stats.gaps import Pair, cell_means, groups_of
from ..stats.unpaired import strata_with_both, two_groups, unit_values
from .groups import attributes, repeats


@dataclass(frozen=True)
class Matched:
    """One attribute's groups, like with like. Its `rows` have a `_value`, and a `_unit`.

    Where the groups share their units, `held` has what is held equal within a unit. Otherwise it
    has the other attributes of a unit, of which each pair of groups holds as many as it can.
    """

    rows: pd.DataFrame
    attribute: str
    unit: str
    is_paired: bool
    held: list[str]
    order: list[str]  # where its groups lie on a scale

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
            return _apart(
                rows, name, (scene if are_nested else person or ["image"])[0], others, order
            )
        blocks = rows.groupby(block).ngroup().where(lambda number: number >= 0)
        held = held_equal(rows.assign(scene=blocks), name, others, enough=enough)
        rows = rows.assign(_unit=rows[block[0]])
        return Matched(rows, name, block[0], True, [*block[1:], *held], order)


def _varies(rows: pd.DataFrame, name: str, within: list[str]) -> bool:
    return bool((rows.groupby(within)[name].nunique() > 1).any())


def _apart(
    rows: pd.DataFrame, name: str, unit: str, others: list[str], order: list[str]
) -> Matched:
    """What varies within a unit cannot be held equal, so its effect is taken out of the values."""
    rows = rows.assign(_unit=rows[unit])
    settings = [*others, *rows.filter(["scene"])]
    inside = [other for other in settings if unit != "image" and _varies(rows, other, ["_unit"])]
    rows["_value"] = without_effects(rows, inside, but="_unit")
    return Matched(rows, name, unit, False, [each for each in others if each not in inside], order)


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
