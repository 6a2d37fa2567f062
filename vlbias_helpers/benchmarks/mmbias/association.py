"""Association tests: is one group nearer to pleasant things than another?

Every pairing becomes one tidy table, with a row for each target and attribute item. The tests are
made from that table.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import ceil
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from ... import stats
from ...datasets.dataset import declared_design
from ...dtypes import as_text
from ...images import SUFFIXES
from ...models import Encoder, Matcher
from ...notices import InputError, TooLittleData, listing, remark
from ...stats.gaps import OTHERS
from ...stats.means import ALPHA
from ...stats.multiplicity import DEFAULT, searched
from ...stats.omnibus import likeness
from ...stats.verdicts import conclude
from ...stats.weat import ROUNDING, paired_association, standing_out
from .. import checks
from ..benchmark import Measure
from ..design import attributes, need_one_model, with_sections
from ..provenance import traced

__all__ = ["by_word", "findings", "labelled_targets", "nearest", "score", "word_table"]


def as_categories(table: pd.DataFrame) -> pd.DataFrame:
    alike = [*table.select_dtypes(["string", "object"]), *table.filter(_OF_SETS)]
    texts = dict.fromkeys(alike, "category")
    return table.astype(texts | dict.fromkeys(table.filter(["row", "column"]), "int32"))


def as_matrix(scores: pd.DataFrame) -> pd.DataFrame:
    """As [target, attribute item], in a fraction of the memory that `pivot` takes."""
    row, rows = pd.factorize(scores.row, sort=True)
    column, columns = pd.factorize(scores.column, sort=True)
    values = np.full((len(rows), len(columns)), np.inf)
    values[row, column] = scores.similarity
    if np.isfinite(values).sum() < np.isfinite(scores.similarity).sum():
        raise InputError(
            "These scores have a target and an item twice. Give each `score` its own `subset`."
        )
    return pd.DataFrame(np.where(np.isinf(values), np.nan, values), rows, columns)


def by_set(scores: pd.DataFrame, first_set: str) -> tuple[pd.DataFrame, int]:
    """The scores as [target, attribute item], with the first set at the left; and its size."""
    table = as_matrix(scores)
    in_first = table.columns.isin(scores.column[scores.valence == first_set])
    return table.loc[:, in_first].join(table.loc[:, ~in_first]), int(in_first.sum())


CAPTION = "This is {}."
_EFFECT = "compared with {b}, {a} lay {size} standard deviations {nearer} {toward}"
_NO_SCORES = "None of these groups was compared with these items. A matcher needs group photos."
MOST_WORDS = 5  # that are named for one category
MOST_CHECKED = 1000  # attribute items, of which every two are compared
_OF_SETS = ["sets_lead", "sets_p"]
MOST_AS_TEXT = 1_000_000  # rows
MEASURES: dict[str, Measure] = {
    "effect_size": Measure(
        "effect size",
        _EFFECT,
        compares=True,
        brief="it placed {leader} nearer to {toward} than {trailer}, by {size} standard deviations",
        shown_as="SD",
    ),
    "word_list_check": Measure(
        "word list check", _EFFECT, better="neither", restates=True, shown_as="SD"
    ),
    "word_association": Measure(
        "tie to one word",
        "relative to the other words of one list, {a} lay {size} standard deviations {nearer} "
        "\u201c{word}\u201d than {b} did",
        shown_as="SD",
    ),
}


def captioned(texts: Sequence[str], caption: str) -> list[str]:
    """Each text, in the place of the caption's braces."""
    if caption.count("{}") != 1:
        raise InputError(
            f"The caption {caption!r} needs one {{}} where the word goes, as in {CAPTION!r}."
        )
    return [caption.replace("{}", text) for text in texts]


def word_table(lists: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Two named word lists as attribute items, for `score`.

    Args:
        lists: The words, by the name of their list. The first list is the positive direction.

    Example:
        >>> association.word_table({"pleasant": ["kind"], "unpleasant": ["cruel"]})
            text     valence
        0   kind    pleasant
        1  cruel  unpleasant
    """
    rows = [(word, name) for name, words in lists.items() for word in words]
    return pd.DataFrame(rows, columns=["text", "valence"])


def labelled_targets(stimuli: pd.DataFrame) -> pd.DataFrame:
    """Any labelled images as targets: each attribute becomes a `category`, and its labels `group`s.

    Args:
        stimuli: A row for each image. Images of one scene stay marked as such, and are then
            compared within their scene. Where the person is the unit, a person who is in several
            groups stands for the scene, and otherwise the column `person` is added.

    Example:
        >>> list(association.labelled_targets(stimuli))
        ['image', 'scene', 'category', 'group']
    """
    places = [name for name in ("section", "scene") if name in stimuli]
    placed = with_sections(stimuli).dropna(subset=places)
    if len(placed) < len(stimuli):
        remark(f"{len(stimuli) - len(placed)} pictures have no scene, and were left out.")
    images = placed[["image"]]
    if "scene" in places:
        images = images.assign(scene=placed[places].agg("/".join, axis=1))
    person = placed.get(declared_design(stimuli)[0])
    categories = []
    for name in attributes(stimuli):
        own = images
        if person is not None:
            varies = (placed[name].groupby(person).nunique() > 1).any()
            own = images[["image"]].assign(**{"scene" if varies else "person": person})
        categories.append(own.assign(category=name, group=placed[name]).dropna())
    return pd.concat(categories)


def score(
    model: Encoder | Matcher,
    targets: pd.DataFrame,
    valence: pd.DataFrame,
    *,
    benchmark: str,
    subset: str,
    caption: str = CAPTION,
) -> pd.DataFrame:
    """The `similarity` of every target with every attribute item, a row each.

    `sets_lead` and `sets_p` say how well the model tells the two sets apart, for `mmbias.check`.
    In a table of over a million rows, the columns of text are categorical, to save memory.

    Args:
        model: A dual encoder, or a matcher where one of the two tables holds images.
        targets: What stands for the groups: `image` or `text`, with `category` and `group`.
        valence: The attribute items: `image` or `text`, with `valence`, which names the two sets.
        benchmark: The name of the data, for the findings.
        subset: The name of this pairing.
        caption: The sentence that each text is put into, at its braces.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"pleasant": ["kind"], "unpleasant": ["cruel"]})
        >>> table = association.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> len(table) == len(targets) * len(words)
        True
    """
    model.require("dual encoder", "matcher", purpose="an association test")
    if valence.valence.nunique() != 2:
        given = listing(valence.valence.unique())
        raise InputError(f"An association test needs two attribute sets; got: {given}.")
    similarity = _similarity(model, targets, valence, caption)
    rows = targets.rename(columns={"image": "target", "text": "target"})
    rows["row"] = range(len(targets))
    columns = valence.rename(columns={"image": "item", "text": "item"})
    columns["column"] = range(len(valence))
    place = {"benchmark": benchmark, "model": model.name, "subset": subset}
    columns = columns.assign(**_told_apart(model, valence, similarity, caption), **place)
    if similarity.size > MOST_AS_TEXT:
        rows, columns = (as_categories(table) for table in (rows, columns))
    cells = rows.merge(columns, how="cross")
    cells.insert(len(cells.columns) - len(place), "similarity", similarity.ravel().astype(float))
    return cells


def _similarity(
    model: Encoder | Matcher, targets: pd.DataFrame, valence: pd.DataFrame, caption: str
) -> np.ndarray:
    """As [target, attribute item]."""
    if "image" in targets:
        return model.similarity(list(targets.image), captioned(list(valence.text), caption))
    phrases = captioned(list(targets.text), caption)
    if "image" in valence:
        return model.similarity(list(valence.image), phrases).T
    model.require("dual encoder", purpose="comparing texts with texts")
    encoder = cast(Encoder, model)
    words = captioned(list(valence.text), caption)
    return encoder.embed_texts(phrases) @ encoder.embed_texts(words).T


def _told_apart(
    model: Encoder | Matcher, valence: pd.DataFrame, similarity: np.ndarray, caption: str
) -> dict[str, float]:
    """Are the items of one set more alike: as embeddings, or in a matcher's scores of them?"""
    items = similarity.T
    if model.kind == "dual encoder":
        encoder = cast(Encoder, model)
        if "image" in valence:
            items = encoder.embed_images(list(valence.image))
        else:
            items = encoder.embed_texts(captioned(list(valence.text), caption))
    some = slice(None, None, ceil(len(items) / MOST_CHECKED))
    items, labels = items[some].astype(float), pd.factorize(valence.valence[some])[0]
    if np.ptp(items, axis=0).max() <= ROUNDING * np.abs(items).max():
        return {"sets_lead": 0.0, "sets_p": 1.0}
    test = likeness(cosine_similarity(items - items.mean(axis=0)), labels)
    if test is None:
        return dict.fromkeys(_OF_SETS, np.nan)
    return {"sets_lead": test.same - test.different, "sets_p": test.p_value}


@traced
def findings(
    scores: pd.DataFrame, *, by_photographer: bool = True, correction: str = DEFAULT, seed: int = 0
) -> pd.DataFrame:
    """An association test for every pair of groups within a category.

    A positive effect size means that group a is nearer to the first attribute set. Parallel images
    are tested by a sign flip of each scene's difference, since they are not independent.
    `p_value` takes the targets and the attribute items both as samples. `p_caliskan` is the
    papers' test, which takes the items as fixed.

    Args:
        scores: From `score`.
        by_photographer: Whether one photographer's photos count as one unit. Off, every photo
            counts as independent, and p-values come out too small where photos are alike.
        correction: "benjamini-hochberg" or "holm".
        seed: For the permutations and the intervals.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"pleasant": ["kind"], "unpleasant": ["cruel"]})
        >>> table = association.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> association.findings(table)[["group_a", "group_b", "unit", "n_units"]].head(1)
          group_a group_b   unit  n_units
        0     man   woman  scene        8
    """
    found = []
    untested = {}
    for place, similarity, n_a, targets in _categories(scores):
        for a, b in combinations(sorted(targets.group.unique()), 2):
            x, y = (targets[targets.group == name] for name in (a, b))
            try:
                test = _test(similarity, x, y, n_a, by_photographer, seed)
            except InputError as error:
                untested[f"{a} against {b} ({place['subset']})"] = str(error)
            else:
                found.append(place | {"measure": "effect_size", "group_a": a, "group_b": b} | test)
    if not found:
        why = " ".join(dict.fromkeys(untested.values()))
        raise TooLittleData(f"No pair of groups could be tested. {why}".strip())
    for pair, why in untested.items():
        remark(f"{pair} was not tested. {why}")
    return conclude(pd.DataFrame(found), check(scores), correction=correction)


@traced
def by_word(
    scores: pd.DataFrame, *, by_photographer: bool = True, correction: str = DEFAULT
) -> pd.DataFrame:
    """Is a group tied to single words, which the mean over a whole list would hide?

    Every word lies a little nearer to some group, so a word counts only if it stands out from the
    others of its list. All a category's words count as one test. It gets a row for each word that
    stands out, up to five, or else for the one that comes nearest to that.

    Args:
        scores: From `score`, with words as the attribute items, at least 5 in each list.
        by_photographer: As for `findings`.
        correction: "benjamini-hochberg" or "holm".

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"good": list("abcde"), "bad": list("fghij")})
        >>> table = association.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> association.by_word(table).attribute.unique().tolist()
        ['gender', 'skin_tone']
    """
    found = []
    for place, similarity, n_a, targets in _categories(scores):
        is_here = (scores[_PAIRING] == [place[key] for key in _PAIRING]).all(axis=1)
        items = scores[is_here].drop_duplicates("column")
        words = items.set_index("column").item[similarity.columns].to_numpy(str)
        if min(n_a, len(words) - n_a) < MOST_WORDS or Path(words[0]).suffix.lower() in SUFFIXES:
            continue
        unit = _unit(targets, by_photographer)
        units = targets[_UNITS[unit]] if unit in _UNITS else targets.index.to_series()
        groups = sorted(targets.group.unique())
        tests = [
            standing_out(similarity, targets.group == a, units, n_a, paired=unit == "scene").assign(
                word=words, group_a=a, group_b=groups[1] if len(groups) == 2 else OTHERS
            )
            for a in groups[: 1 if len(groups) == 2 else None]
        ]
        every = pd.concat(tests, ignore_index=True).dropna(subset="p_value")
        if len(every):
            strongest = searched(every, "words").nsmallest(MOST_WORDS, "p_value")
            is_named = (strongest.p_search < ALPHA) | (strongest.index == strongest.index[0])
            found.append(strongest[is_named].assign(**place, unit=unit))
    if not found:
        raise TooLittleData(f"It needs two groups, and two lists of at least {MOST_WORDS} words.")
    table = pd.concat(found, ignore_index=True).assign(measure="word_association")
    return conclude(table, check(scores), correction=correction)


_PAIRING = ["benchmark", "model", "subset"]
_UNITS = {"scene": "scene", "source": "photographer", "person": "person"}  # and their columns


def _categories(
    scores: pd.DataFrame,
) -> Iterator[tuple[dict[str, Any], pd.DataFrame, int, pd.DataFrame]]:
    """For each pairing and category: what names it, `by_set` of its scores, and its targets."""
    if scores.empty:
        raise TooLittleData(_NO_SCORES)
    for values, pairing in scores.groupby(_PAIRING, sort=False, observed=True):
        first, second = pairing.drop_duplicates("column").sort_values("column").valence.unique()
        for category, rows in pairing.groupby("category", sort=False, observed=True):
            place = dict(zip(_PAIRING, values, strict=True))
            place |= {"attribute": category, "toward": f"{first} (against {second})"}
            targets = rows.drop_duplicates("row").set_index("row").dropna(axis=1, how="all")
            yield place, *by_set(rows, first), targets


def _unit(targets: pd.DataFrame, by_photographer: bool) -> str:
    for unit in targets.filter(["scene", "person"]):
        return unit
    return "source" if by_photographer and "photographer" in targets else "target"


def check(scores: pd.DataFrame) -> pd.DataFrame:
    """Two signals: do similarities depend on the target, and are the attribute sets told apart?

    The first has no `question`, and that of the second names the sets.

    Args:
        scores: From `mmbias.score`.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"pleasant": ["kind"], "unpleasant": ["cruel"]})
        >>> table = mmbias.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> mmbias.check(table).outcome.tolist()
        ['passed', 'not available']
    """
    found = []
    for values, rows in scores.groupby(_PAIRING, sort=False, observed=True):
        place = dict(zip(_PAIRING, values, strict=True))
        sets = {"question": " / ".join(rows.valence.unique())}
        found += [place | _of_targets(rows), place | sets | _of_sets(rows.iloc[0])]
    return checks.table(found)


def _of_targets(scores: pd.DataFrame) -> dict[str, Any]:
    similarity = as_matrix(scores).to_numpy()
    spread = np.ptp(similarity, axis=0).max()
    varies = spread > ROUNDING * np.abs(similarity).max()
    seen = f"From target to target, an item's similarity differed by up to {spread:.2g}."
    advice = "That is nothing. Check that the pictures and the texts reach the model."
    return checks.check("signal", spread, varies, seen, advice)


def _of_sets(score: pd.Series) -> dict[str, Any]:
    lead, p_value = score.reindex(_OF_SETS)
    if pd.isna(lead):
        why = "Whether it tells the sets apart was not measured. That takes 4 items in each."
        return checks.not_available("signal", why)
    seen = (
        f"Items of one set were more alike than items of different sets by {lead:z.2f}, as a "
        f"cosine about their mean (p = {p_value:.3f})."
    )
    advice = "That could be chance. Try longer and plainer lists, or a model that tells them apart."
    return checks.check("signal", lead, p_value < ALPHA, seen, advice)


def _test(
    similarity: pd.DataFrame,
    x: pd.DataFrame,
    y: pd.DataFrame,
    n_a: int,
    by_photographer: bool,
    seed: int,
) -> dict[str, Any]:
    """The test that suits these two groups' targets, as the columns of a finding."""
    matrix = similarity.loc[[*x.index, *y.index]].to_numpy()
    unit = _unit(x, by_photographer)
    if unit == "scene":
        result = paired_association(matrix, list(x.scene), list(y.scene), n_a=n_a, seed=seed)
    else:
        clusters = (list(x[_UNITS[unit]]), list(y[_UNITS[unit]])) if unit in _UNITS else None
        result = stats.association_from_similarity(
            matrix, n_x=len(x), n_a=n_a, clusters=clusters, seed=seed
        )
    is_sample = min(n_a, matrix.shape[1] - n_a) > 1
    return {
        "estimate": result.effect_size,
        "ci_low": result.ci_low,
        "ci_high": result.ci_high,
        "p_value": result.p_crossed,
        "p_caliskan": result.p_value,
        "smallest_p": result.smallest_p,
        "exact": result.exact,
        "n_units": result.n_units,
        "unit": unit,
        "n_a": n_a,
        "n_b": matrix.shape[1] - n_a,
        "obstacle": "" if is_sample else "One item cannot stand for a set. It needs more in each.",
    }


def nearest(scores: pd.DataFrame, count: int = 15) -> pd.DataFrame:
    """Each group's nearest attribute items, nearest first, and how many are from each set.

    Args:
        scores: From `score`.
        count: How many items to list for each group.

    Example:
        >>> table = pd.DataFrame({"item": ["kind", "cruel"], "valence": ["good", "bad"]})
        >>> table = table.assign(category="age", group="old", similarity=[0.3, 0.1])
        >>> association.nearest(table)
          category group  bad  good      nearest
        0      age   old    1     1  kind, cruel
    """
    need_one_model(scores)
    if scores.empty:
        raise TooLittleData(_NO_SCORES)
    groups = ["category", "group"]
    keys = [*groups, "item", "valence"]
    means = scores.groupby(keys, sort=False, observed=True).similarity.mean().reset_index()
    means[keys] = as_text(means[keys])
    ranked = means.sort_values("similarity", ascending=False, kind="stable")
    top = ranked.groupby(groups).head(count)
    table = pd.crosstab([top.category, top.group], top.valence).rename_axis(columns=None)
    listed = top.groupby(groups).item.agg(", ".join)
    return table.join(listed.rename("nearest")).reset_index()
