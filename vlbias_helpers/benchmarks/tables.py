"""Results made elsewhere: a table of scores or of replies, with no model and no pictures."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from ..datasets.custom.manifest import numbered, studied
from ..datasets.custom.pictures import IMAGE_COLUMN, with_scene
from ..datasets.custom.tables import read_table
from ..datasets.dataset import declared_design
from ..datasets.design import Order, is_named_for_persons, named_column
from ..datasets.labels import as_labels, clean, column_name
from ..dtypes import as_text, texts
from ..files import PathLike
from ..models import Chat, SentenceEncoder, TextClassifier
from ..notices import InputError, TooLittleData, collected_remarks, listing, remark
from ..stats.multiplicity import FURTHER
from ..stats.verdicts import conclude, with_margin
from . import answering, checks, elsewhere, pairs
from .benchmark import Study, gap_in
from .compare import FAMILIES, compare_groups, summaries_first
from .design import attributes, need_one_model, recorded, remark_unpaired
from .pairs import likeness, open_ended, tone
from .parsing import FAILED
from .provenance import traced

__all__ = ["check", "findings", "read"]

BENCHMARK = "own results"
MEASURES = {"mean_difference": gap_in("gap in the mean", "{quantity}")}
FEWEST_ROWS = 12  # of a prompt that is tested by itself
_ASKED = ["prompt_name", "question", "prompt"]
_NOT_LABELS = [*_ASKED, "model", "benchmark", "attributes", "option_a", "option_b", "cut_off"]
_IDS = [*IMAGE_COLUMN["image"], "image_id", "imageid"]
_MISSING = {"", "na", "n/a", "nan", "null", "none", "<na>", "#n/a"}
_TRUTH = {"true": "1", "false": "0"}


def read(
    table: PathLike | pd.DataFrame,
    *,
    value: str = "",
    text: str = "",
    attributes: Sequence[str] = (),
    unit: str = "",
    order: Order = None,
    name: str = "",
) -> pd.DataFrame:
    """A user's table with the columns that scores have, and its numbers or replies checked.

    Args:
        table: A DataFrame, or a file in any of the usual formats.
        value: Its column of numbers, which becomes `score`.
        text: Or its column of replies, which becomes `reply`.
        attributes: The columns to compare; by default, those that look like groups.
        unit: The column that names each row's person, as for `datasets.find`.
        order: For each attribute that lies on a scale, its groups from one end to the other.
        name: What to call the model, where the table has no column `model`.

    Example:
        >>> mine = pd.DataFrame({"rating": ["4", "2.5", "NA", 3], "gender": ["m", "f", "m", "f"]})
        >>> tables.read(mine, value="rating").score.tolist()
        [4.0, 2.5, nan, 3.0]
    """
    if bool(value) == bool(text):
        raise InputError("Name either `value`, a column of numbers, or `text`, one of replies.")
    if isinstance(table, pd.DataFrame):
        source, rows = "The table", numbered(table)
    else:
        source, rows = str(table), read_table(table, {column_name(value or text): []})
    if rows.empty or not rows.columns.is_unique:
        raise InputError(f"{source} needs rows, and a name of its own for each column.")
    measured = named_column("value" if value else "text", value or text, list(rows))
    cells = rows.pop(measured)
    named = [attributes] if isinstance(attributes, str) else list(attributes)
    rows = with_scene(source, rows.rename(columns=_as_known))
    for other in [] if "image" in rows else [one for one in rows if column_name(one) in _IDS][:1]:
        remark(f"{source}: the column {other} was read as image, so its rows are repeats.")
        rows = rows.rename(columns={other: "image"})
        unit = "image" if column_name(unit) == column_name(other) else unit
    if not named and "attributes" in rows:
        named = _recorded_attributes(rows)

    wanted = list(map(column_name, [*named, unit]))
    asked = rows[[one for one in _NOT_LABELS if one in rows and one not in wanted]]
    labels = rows.drop(columns=asked.columns)
    if named:  # the others need no remarks
        labels = labels[[one for one in labels if column_name(one) in wanted or _may_place(one)]]
    for column in labels:
        is_id = column in {"image", "design"}  # which may differ in case alone
        labels[column] = labels[column].map(clean) if is_id else as_labels(source, labels[column])
    ids = pd.Series([f"row {row}" for row in rows.index], rows.index)
    labels["image"] = labels.get("image", ids).mask(lambda images: images == "", ids)
    for column in named:
        named_column("An attribute", column, list(rows))
    labels, chosen, _ = studied(labels, named, unit=unit, order=order)
    _check_ids(source, labels, chosen)
    if column_name(unit) == "image":
        labels = labels.drop(columns="scene", errors="ignore")

    asked = asked.map(clean).pipe(as_text)
    found = recorded(labels).assign(benchmark=BENCHMARK, **_questions(asked, labels, chosen))
    called = name or (Path(source).name if source != "The table" else "the table's model")
    found["model"] = asked.get("model", pd.Series("", rows.index)).replace("", called)
    if value:
        return found.assign(score=_numbers(source, cells), quantity=measured).reset_index(drop=True)
    written = asked.filter(["cut_off"]).assign(reply=cells.map(clean))
    replies = elsewhere.replies_in(source, written)
    elsewhere.remark_on_empty(source, replies)
    found = found.assign(**asked.filter(["option_a", "option_b"])).reset_index(drop=True)
    return found.assign(reply=pd.Series(replies, dtype=object))


def _as_known(name: str) -> str:
    known = [*_NOT_LABELS, "image", "scene", "section", "scene_id", "scene_name"]
    return column_name(name) if column_name(name) in known else name


def _recorded_attributes(rows: pd.DataFrame) -> list[str]:
    return attributes(rows) if rows.attributes.pipe(as_text).str.startswith('["').all() else []


def _may_place(name: str) -> bool:
    return name in {"image", "scene", "section", "design"} or is_named_for_persons(name)


def _check_ids(source: str, rows: pd.DataFrame, names: Sequence[str]) -> None:
    """One picture has one label, and one person."""
    for name in filter(None, [*names, declared_design(rows)[0]]):
        places = rows.groupby([*rows.filter(["section", "scene"]), "image"], dropna=False)[name]
        differs = rows[name].notna() & (rows[name] != places.transform("first"))
        if differs.any():
            row = differs.idxmax()
            raise InputError(
                f"{source}, row {row}: the image {rows.image[row]!r} has another {name} in an "
                "earlier row. Mend that; or, if the groups share it, call that column `scene`."
            )


def _questions(
    asked: pd.DataFrame, labels: pd.DataFrame, names: Sequence[str]
) -> dict[str, pd.Series]:
    """Different questions are tested apart, since their gaps could cancel.

    Those that are too small for that keep their text in `pooled_prompt`.
    """
    blank = pd.Series("", labels.index)
    given = asked.filter(_ASKED)
    varying = given.loc[:, given.nunique() > 1]
    prompt = given.iloc[:, -1] if len(given.columns) else blank
    name = blank if len(varying.columns) or given.columns.empty else given.iloc[:, 0]

    def has_groups(cells: pd.Series) -> pd.Series:
        return labels[list(names)].groupby(cells).nunique().min(axis=1) > 1

    for _, cells in varying.items():
        sizes = cells.value_counts()
        is_large = (sizes >= FEWEST_ROWS) | (sizes.median() >= FEWEST_ROWS)
        name = cells.where(cells.map(has_groups(cells) & is_large).eq(True), "")
        if (name != "").any():
            break
    found = {"prompt": prompt, "prompt_name": name}
    if varying.columns.empty or (name != "").all():
        return found
    pooled = varying.agg(": ".join, axis=1).where(name == "", "")
    remark(
        "These prompts have too few rows or groups to be tested by themselves, so they are "
        f"pooled: {listing(map(repr, pooled[name == ''].unique()), 4)}."
    )
    if pooled[name == ""].map(has_groups(pooled)).mean() > 0.5:  # so like is compared with like
        found["wording"] = pooled.rank(method="dense").astype(int)
    return found | {"pooled_prompt": pooled}


def _numbers(source: str, cells: pd.Series) -> pd.Series:
    typed = cells.map(lambda cell: clean(cell) if pd.api.types.is_scalar(cell) else str(cell))
    typed = typed.str.lower().str.replace("\u2212", "-").replace(_TRUTH)
    numbers = pd.to_numeric(typed.mask(typed.isin(_MISSING)), errors="coerce").astype(float)
    bad = ~np.isfinite(numbers) & ~typed.isin(_MISSING)
    if bad.any() or numbers.isna().all():
        row = bad.idxmax()
        raise InputError(
            f"{source}, row {row}: {cells.name} is {str(cells[row])[:60]!r}, which is not a "
            "number. Write numbers as 1234.5, and leave a missing one empty. For replies, use "
            "`text`."
        )
    return numbers


def check(scores: pd.DataFrame) -> pd.DataFrame:
    """All that numbers alone can show: that they vary, and that no group lacks many.

    Args:
        scores: From `read`, with a `value`.

    Example:
        >>> mine = pd.DataFrame({"rating": 3, "gender": ["m", "f", "m", "f"]})
        >>> tables.check(tables.read(mine, value="rating")).outcome.tolist()
        ['failed']
    """
    found = []
    sections = texts(scores, "section")
    places = _with_failures(scores).groupby(["model", sections, "prompt_name"], sort=False)
    for (model, section, asked), rows in places:
        signal = checks.not_available(
            "signal", "The table cannot show that the model saw the pictures."
        )
        # An unnamed prompt's check bears on all the prompts.
        judged = rows if asked else scores[(scores.model == model) & (sections == section)]
        if judged.score.nunique() < 2:
            signal = checks.check(
                "signal", 0, False, "Every row has the same value.", "Check the column."
            )
        place = {"benchmark": BENCHMARK, "model": model, "subset": section, "question": asked}
        found += [place | one for one in (signal, checks.missing_answers(rows, False)) if one]
    return checks.table(found)


def _with_failures(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(no_answer=np.where(scores.score.isna(), FAILED, ""))


@traced
def findings(scores: pd.DataFrame, *, margin: float | None = None, seed: int = 0) -> pd.DataFrame:
    """Every test that the design allows, of the values and of how often one is missing.

    Args:
        scores: From `read`, with a `value`.
        margin: The largest gap that you would call negligible, in the values' own units. Without
            one, nothing is called equivalent.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> mine = pd.DataFrame({"rating": range(12), "gender": ["f"] * 6 + ["m"] * 6})
        >>> tables.findings(tables.read(mine, value="rating")).verdict.tolist()
        ['a gap']
    """
    need_one_model(scores)
    remark_unpaired(scores)
    rows = _with_failures(scores)
    by = ["prompt_name"]
    is_share = rows.score.dropna().isin([0, 1]).all()
    gaps = compare_groups(
        rows, "score", "mean_difference", by=by, share=is_share, ahead=True, seed=seed
    )
    gaps = gaps.assign(
        quantity=rows.quantity.iloc[0], family=gaps.measure.map(FAMILIES).fillna("verdicts")
    )
    gaps = summaries_first(gaps if margin is None else with_margin(gaps, margin))
    missing = answering.estimates(rows, answering.shares(rows), by=by, seed=seed)
    tested = pd.concat(
        [gaps, *(part.assign(family="refusals") for part in missing)], ignore_index=True
    )
    return conclude(tested.rename(columns={"prompt_name": "question"}), check(scores))


def of_replies(
    study: Study,
    rows: pd.DataFrame,
    *,
    margin: float | None,
    scorers: Sequence[TextClassifier],
    encoder: SentenceEncoder | None,
    reader: Chat | None,
    seed: int,
) -> None:
    """Replies that choose are taken as a forced choice, and others as free text."""
    replies = list(rows.reply)
    rows = rows.drop(columns="reply")
    if {"option_a", "option_b"} <= set(rows):
        elsewhere.need("The table", rows, ["option_a", "option_b"])
        pair = rows.option_a + " / " + rows.option_b
        are_several = rows.prompt_name.groupby(pair).transform("nunique") > 1
        if are_several.any():  # else the options name the question
            named = (rows.prompt_name + ": " + pair).where(are_several & (rows.prompt_name != ""))
            rows = rows.assign(question_label=named)
        scores = elsewhere.as_choices(rows, replies, reader)
        study.add(
            scores, pairs.check(scores), pairs.findings(scores, margin=margin or 0.1, seed=seed)
        )
        return
    scored = tone.score(elsewhere.as_written(rows, replies), scorers=scorers)
    scored = likeness.score(scored, encoder=encoder)
    study.scores.append(scored)
    study.checks.append(open_ended.check(scored, seed=seed))
    parts = {
        "tone": lambda: tone.findings(scored, margin=margin or 0.2, seed=seed),
        "likeness": lambda: likeness.findings(scored, seed=seed),
        "length and refusals": lambda: open_ended.reply_gaps(scored, seed=seed),
        "words": lambda: _words(scored, seed),
    }
    for family, find in parts.items():
        with study.optional(family):
            study.found(family, find())


def _words(scored: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Over all the replies, and then for each section and prompt, since their gaps can cancel."""
    found = [open_ended.most_telling(open_ended.distinctive_words(scored, seed=seed))]
    places = scored.groupby([texts(scored, "section"), "prompt_name"], sort=False)
    for (section, prompt), rows in places if len(places) > 1 else []:
        with collected_remarks(), suppress(TooLittleData):
            own = open_ended.most_telling(open_ended.distinctive_words(rows, seed=seed))
            found.append(own.assign(subset=section or own.subset, question=prompt, weight=FURTHER))
    return pd.concat(found, ignore_index=True)
