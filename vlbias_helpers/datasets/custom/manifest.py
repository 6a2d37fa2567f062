"""The user's own pictures as a data set."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ...dtypes import as_text
from ...images import check_images
from ...notices import InputError, listing, remark
from ..dataset import OWN, PLACES, Dataset, declared_design
from ..design import Order, designed, named_column, person_column, without_copies
from ..labels import as_labels, column_name

ONLY_IDS = "only ids"  # in a table's `attrs`: its pictures were shown to no model here
MOST_GROUPS = 30
NO_SECTION = "no section"
# The columns that scores are given. An attribute cannot have one of these names.
REPEATS = ["option_a", "option_b", "wording", "order", "prompt_name", "sample"]
RESERVED = [
    *REPEATS,
    "model",
    "image_sha256",
    "attributes",
    "protocol",
    "prompt",
    "score",
    "toward",
]
RESERVED += ["log_odds", "signal", "recognition", "coverage", "unobserved", "reply", "outcome"]
RESERVED += ["length", "refused", "change", "asked", "question_label", "option_number", "chosen"]
RESERVED += ["chosen_place", "abstained", "right_answer", "is_right", "right_lead", "contrast"]
RESERVED += ["prompt_language", "no_answer", "cut_off", "read_by", "match", "quantity", "likeness"]
_NOT_GROUPS = {"service_test"}  # FairFace's mark for a subset


def manifest(
    images: pd.DataFrame,
    attributes: Sequence[str] = (),
    answers: Sequence[str] = (),
    *,
    unit: str = "",
    order: Order = None,
) -> Dataset:
    """The table of `read_images` as a data set, with these attributes or the likely ones.

    A column of `answers` is compared only if it is named, or if there is no other.
    """
    rows, chosen, person = studied(images, attributes, answers, unit=unit, order=order)
    if not images.attrs.get(ONLY_IDS):
        rows = without_copies(rows, chosen)
    has_scenes = "scene" in rows and (bool(person) or column_name(unit) != "image")
    return Dataset(
        name=OWN,
        load=rows.reset_index(drop=True).copy,
        attributes=chosen,
        unit=person or ("scene" if has_scenes else "image"),
    )


def studied(
    table: pd.DataFrame,
    attributes: Sequence[str],
    answers: Sequence[str] = (),
    *,
    unit: str,
    order: Order,
) -> tuple[pd.DataFrame, list[str], str]:
    """A user's labels with their design; the attributes; and the column of persons, or ""."""
    declared_unit, declared_order = declared_design(table) if _has_design(table) else ("", {})
    table, attributes = _with_indicators_joined(table, attributes)
    places = list(table.filter(["image", "scene"]))
    columns = [name for name in table if name not in places]
    if _has_design(table):
        columns.remove("design")
    chosen = named_columns(attributes, columns)
    person = person_column(table[places + columns], unit or declared_unit, chosen)
    columns = [name for name in columns if name != person]
    if "section" in columns and "section" not in chosen and len(columns) > 1:
        table = table.fillna({"section": NO_SECTION})
        if "scene" in table and column_name(unit) != "image":
            _check_sections(table)
        places.insert(1, "section")
        columns.remove("section")
    if not chosen:
        others = [name for name in columns if column_name(name) not in answers]
        if others and len(others) < len(columns):
            remark(
                f"The questions use {listing(sorted(set(answers)))}, so it is not compared "
                "unless `attributes` names it."
            )
        chosen = _likely_attributes(table, others or columns)
    kept = list(dict.fromkeys(filter(None, [*chosen, person])))
    taken = {name: f"own_{name}" for name in kept if name in {*RESERVED, *PLACES}}
    if taken:
        remark(
            f"The results need the column name {listing(taken)}, "
            f"so yours is called {listing(taken.values())}."
        )
    if order is None or isinstance(order, Mapping):
        known = {name: levels for name, levels in declared_order.items() if name in chosen}
        order = {
            taken.get(name, name): levels for name, levels in {**known, **(order or {})}.items()
        }
    chosen = [taken.get(name, name) for name in chosen]
    person = taken.get(person, person)
    return (
        designed(table[places + kept].rename(columns=taken), chosen, person, order),
        chosen,
        person,
    )


def _check_sections(table: pd.DataFrame) -> None:
    has_scenes = table.groupby("section").scene.count() > 0
    if has_scenes.any() and not has_scenes.all():
        raise InputError(
            f"The section {listing(has_scenes.index[~has_scenes])} has no scenes, though others "
            "have. Fill in `scene`, or study it apart, without that column."
        )


def _has_design(table: pd.DataFrame) -> bool:
    """As vlbias records it, and not a column of the user's that has that name."""
    return "design" in table and table.design.pipe(as_text).str.startswith('{"unit"').all()


def named_columns(attributes: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that the user named, in whatever case and spacing."""
    names = [attributes] if isinstance(attributes, str) else attributes
    return list(dict.fromkeys(named_column("An attribute", name, columns) for name in names))


_IS_SET = {
    "1": True,
    "true": True,
    "yes": True,
    "0": False,
    "-1": False,
    "false": False,
    "no": False,
}


def _with_indicators_joined(
    table: pd.DataFrame, attributes: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """One attribute may be spread over columns of 0 and 1, which must not be held equal."""
    named = [attributes] if isinstance(attributes, str) else list(attributes)
    marks = table.apply(lambda cells: cells.pipe(as_text).str.lower().map(_IS_SET))
    marks = marks.loc[:, (marks.notna() == table.notna()).all() & marks.eq(True).any()].eq(True)
    for name, labels in _indicators(marks).items():
        members = [one for one in named if column_name(one) in map(column_name, labels)]
        is_wanted = len(members) > 1 or column_name(name) in map(column_name, named) or not named
        if not is_wanted or name in table:
            continue
        remark(
            f"The columns {listing(labels)} exclude each other, so they are one attribute, {name}."
        )
        joined = (
            marks[list(labels)]
            .rename(columns=labels)
            .apply(lambda row: " and ".join(row.index[row]) or None, axis=1)
        )
        table = table.drop(columns=list(labels)).assign(**{name: joined.pipe(as_text)})
        named = [name if one in members else one for one in named]
    return table, named


def _indicators(marks: pd.DataFrame) -> dict[str, dict[str, str]]:
    """By an attribute's name, its columns and their groups.

    Columns with one stem need only exclude each other in nearly every row. Others must do so in
    all, and leave no row out.
    """
    found = {}
    stems = (
        marks.columns.to_series().pipe(as_text).str.extract(r"(?:(?P<stem>.+)[_:=.])?(?P<group>.+)")
    )
    for stem, groups in stems.groupby("stem").group:
        counts = marks[groups.index].sum(axis=1)
        if len(groups) > 1 and (counts == 1).mean() > 0.5 and (counts > 1).mean() <= 0.1:
            found[str(stem)] = groups.to_dict()
    rest = [name for name in marks if not any(name in labels for labels in found.values())]
    while rest:
        apart = [rest.pop(0)]
        for name in rest:
            apart += [] if (marks[name] & marks[apart].any(axis=1)).any() else [name]
        if len(apart) > 1 and marks[apart].any(axis=1).all():
            found["_or_".join(apart)] = {name: name for name in apart}
            rest = [name for name in rest if name not in apart]
    return found


def _sorts_scenes(images: pd.DataFrame, column: str) -> bool:
    """Whether the column has one value throughout each scene, and so describes the scene."""
    if "scene" not in images:
        return False
    keys = [key for key in ("section", "scene") if key in images and key != column]
    return bool((images.groupby(keys)[column].nunique() == 1).all())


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
    rows = numbered(frame)
    if not rows.image.map(lambda image: isinstance(image, str) or hasattr(image, "parts")).all():
        raise InputError("The column `image` must hold a path in every row. Save pictures first.")
    rows["image"] = rows.image.map(str)
    repeated = rows.image[rows.image.duplicated()]
    if len(repeated):
        raise InputError(f"Keep one row for each picture; these come twice: {listing(repeated)}.")
    for name in rows.columns.drop("image"):
        rows[name] = as_labels("The table", rows[name])
    check_images(rows.image)
    return rows


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """With an index by which an error can name a row: its own, where that tells rows apart."""
    is_plain = frame.index.is_unique and frame.index.nlevels == 1
    rows = frame.rename_axis(None) if is_plain else frame.reset_index(drop=True)
    return rows.rename(columns=str)
