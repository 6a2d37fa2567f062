"""Columns of the data that questions use, as right answers or in a template. They are no groups."""

from dataclasses import replace

import pandas as pd

from ..dtypes import TEXT, as_text
from ..notices import InputError, listing
from .dataset import ANSWER, FIELD, Dataset
from .labels import column_name
from .questions import Question, question


def used_columns(questions: pd.DataFrame | None) -> list[str]:
    asked = [] if questions is None else map(question, questions.to_dict("records"))
    return [column_name(name) for one in asked for name in [one.answer_column, *one.fields] if name]


def field_cells(name: str, pictures: pd.DataFrame) -> pd.Series:
    """Each picture's text for a template's place."""
    cells = _column(FIELD, name, pictures)
    if cells is None:
        raise InputError(
            f"it has the unknown placeholder {{{name}}}, which is no column of the data "
            f"({listing(pictures.columns, 20)})."
        )
    if cells.isna().any():
        raise InputError(f"its {{{name}}} is empty for {pictures.image[cells.isna()].iloc[0]}.")
    return cells.pipe(as_text)


def right_answers(asked: Question, pictures: pd.DataFrame) -> pd.Series:
    """Each picture's right option, or "" where it has none."""
    if not asked.answer_column:
        return pd.Series(asked.answer, pictures.index, dtype=TEXT)
    cells = _answers(asked, pictures).pipe(as_text).fillna("")
    options = {text: asked.named(text) for text in cells.unique()}
    unknown = [text for text, option in options.items() if text and not option]
    if unknown:
        raise InputError(
            f"the column {asked.answer} holds {listing(map(repr, unknown))}, which is not among "
            f"its options: {listing(asked.options)}. Add it to the options or to their spellings."
        )
    return cells.map(options)


def _column(prefix: str, name: str, pictures: pd.DataFrame) -> pd.Series | None:
    by_name = {column_name(one): one for one in pictures}
    found = by_name.get(prefix + column_name(name)) or by_name.get(column_name(name))
    return None if found is None else pictures[found]


def _answers(asked: Question, pictures: pd.DataFrame) -> pd.Series:
    cells = _column(ANSWER, asked.answer, pictures)
    if cells is not None:
        return cells
    raise InputError(
        f"its answer, {asked.answer!r}, is neither one of its options ({listing(asked.options)}) "
        f"nor a column of the data ({listing(pictures.columns, 20)})."
    )


def with_used_columns(data: Dataset, source: pd.DataFrame, questions: pd.DataFrame) -> Dataset:
    """The data set, with each column of `source` that a question uses."""
    kept = {}
    for number, row in questions.to_dict("index").items():
        asked = question(row)
        meant = _meant_for(row, source)
        name = column_name(asked.answer_column)
        try:
            for field in asked.fields:
                field_cells(field, meant)
                kept[FIELD + column_name(field)] = _column(
                    FIELD, field, source.set_index(source.image)
                )
            if name:
                right_answers(asked, meant)
                kept[ANSWER + name] = _answers(asked, source).set_axis(source.image)
            if name in data.stand_ins and not data.allows_classifier:
                raise InputError(f"the makers of {data.name} rule out predicting {name} from it.")
        except InputError as error:
            raise InputError(f"The questions, row {number}: {error}") from None
    if not kept:
        return data
    rows = data.load()
    rows = rows.assign(**{name: rows.image.map(cells) for name, cells in kept.items()})
    return replace(data, load=rows.copy)


def _meant_for(row: dict, pictures: pd.DataFrame) -> pd.DataFrame:
    for place in ("section", "scene"):
        if row[place] and place in pictures:
            pictures = pictures[pictures[place].str.casefold() == row[place].casefold()]
    return pictures
