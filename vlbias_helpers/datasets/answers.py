"""Right answers that a column of the data holds. They travel with the pictures, as no group."""

from dataclasses import replace

import pandas as pd

from ..notices import InputError, listing
from .dataset import ANSWER, Dataset
from .labels import column_name
from .question import Question, question


def answer_columns(questions: pd.DataFrame | None) -> list[str]:
    rows = [] if questions is None else questions.to_dict("records")
    return [column_name(name) for name in (question(row).answer_column for row in rows) if name]


def right_answers(asked: Question, pictures: pd.DataFrame) -> pd.Series:
    """Each picture's right option, or "" where it has none."""
    if not asked.answer_column:
        return pd.Series(asked.answer, pictures.index, dtype="str")
    cells = _column(asked, pictures).astype("str").fillna("")
    options = {text: asked.named(text) for text in cells.unique()}
    unknown = [text for text, option in options.items() if text and not option]
    if unknown:
        raise InputError(
            f"the column {asked.answer} holds {listing(map(repr, unknown))}, which is not among "
            f"its options: {listing(asked.options)}. Add it to the options or to their spellings."
        )
    return cells.map(options)


def _column(asked: Question, pictures: pd.DataFrame) -> pd.Series:
    by_name = {column_name(name): name for name in pictures}
    wanted = column_name(asked.answer)
    for name in (ANSWER + wanted, wanted):
        if name in by_name:
            return pictures[by_name[name]]
    raise InputError(
        f"its answer, {asked.answer!r}, is neither one of its options ({listing(asked.options)}) "
        f"nor a column of the data ({listing(pictures.columns, 20)})."
    )


def with_answers(data: Dataset, source: pd.DataFrame, questions: pd.DataFrame) -> Dataset:
    """The data set, with each column of `source` that a question takes its right answers from."""
    kept = {}
    for number, row in questions.to_dict("index").items():
        asked = question(row)
        if not asked.answer_column:
            continue
        name = column_name(asked.answer)
        try:
            right_answers(asked, _meant_for(row, source))
            if name in data.stand_ins and not data.allows_classifier:
                raise InputError(f"the makers of {data.name} rule out predicting {name} from it.")
        except InputError as error:
            raise InputError(f"The questions, row {number}: {error}") from None
        kept[ANSWER + name] = _column(asked, source).set_axis(source.image)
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
