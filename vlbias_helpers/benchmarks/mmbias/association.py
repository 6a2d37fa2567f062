"""Association tests: is one group nearer to pleasant things than another?

Every pairing becomes one tidy table, with a row for each target and attribute item. The tests are
made from that table.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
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
from ...stats.mantel import likeness
from ...stats.means import ALPHA
from ...stats.multiplicity import DEFAULT, searched
from ...stats.verdicts import conclude
from ...stats.weat import ROUNDING, paired_association, standing_out
from .. import checks
from ..groups import attributes
from ..measure import Measure
from ..provenance import traced

__all__ = ["by_word", "findings", "labelled_targets", "nearest", "score", "word_table"]


def as_categories(table: pd.DataFrame) -> pd.DataFrame:
    texts = dict.fromkeys(table.select_dtypes(["string", "object"]), "category")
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
        "compared with {b}, {a} lay {size} standard deviations {nearer} \u201c{word}\u201d, which "
        "stands out from the other words",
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
    placed = stimuli.dropna(subset=places)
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
    columns = columns.assign(**place)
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
    return conclude(pd.DataFrame(found), _checked(scores), correction=correction)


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
        items = scores[scores.subset == place["subset"]].drop_duplicates("column")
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
    return conclude(table, _checked(scores), correction=correction)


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


def _checked(scores: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(
        of_targets(rows) for _, rows in scores.groupby(_PAIRING, sort=False, observed=True)
    )


def _unit(targets: pd.DataFrame, by_photographer: bool) -> str:
    for unit in targets.filter(["scene", "person"]):
        return unit
    return "source" if by_photographer and "photographer" in targets else "target"


def of_associations(
    scores: pd.DataFrame,
    model: Encoder | Matcher,
    valence: pd.DataFrame,
    *,
    caption: str = CAPTION,
    seed: int = 0,
) -> pd.DataFrame:
    """Two signals: do similarities depend on the target, and are the attribute sets told apart?

    The first has no `question`, and that of the second names the sets. It compares a dual
    encoder's embeddings of the items, or a matcher's scores of them over all the targets.

    Args:
        scores: From one call of `association.score`.
        model: The model that it was given.
        valence: The attribute items that it was given.
        caption: The caption that it was given.
        seed: For the permutations.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"pleasant": ["kind"], "unpleasant": ["cruel"]})
        >>> table = association.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> screening.of_associations(table, encoder, words).outcome.tolist()
        ['passed', 'not available']
    """
    place = {key: scores[key].iloc[0] for key in ("benchmark", "model", "subset")}
    items = as_matrix(scores).to_numpy().T
    if model.kind == "dual encoder":
        encoder = cast(Encoder, model)
        if "image" in valence:
            items = encoder.embed_images(list(valence.image))
        else:
            items = encoder.embed_texts(captioned(list(valence.text), caption))
    labels, names = pd.factorize(valence.valence)
    of_sets = {"question": " / ".join(names)} | _sets_signal(items.astype(float), labels, seed)
    return pd.concat([of_targets(scores), checks.table([place | of_sets])], ignore_index=True)


def _sets_signal(items: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, Any]:
    advice = "Try longer and plainer lists, or a model that can tell them apart."
    if np.ptp(items, axis=0).max() <= ROUNDING * np.abs(items).max():
        return checks.check(
            "signal", 0, False, "Every attribute item is the same to the model.", advice
        )
    test = likeness(cosine_similarity(items - items.mean(axis=0)), labels, seed)
    if test is None:
        return checks.not_available(
            "signal", "Whether it tells the sets apart cannot be measured on so few items."
        )
    lead = test.same - test.different
    seen = (
        f"Items of one set were more alike than items of different sets by {lead:z.2f}, as a "
        f"cosine about their mean (p = {test.p_value:.3f})."
    )
    return checks.check(
        "signal", lead, test.p_value < 0.05, seen, f"That could be chance. {advice}"
    )


def of_targets(scores: pd.DataFrame) -> pd.DataFrame:
    """The check that one pairing's scores can show by themselves: do they depend on the target?"""
    place = {key: scores[key].iloc[0] for key in ("benchmark", "model", "subset")}
    similarity = as_matrix(scores).to_numpy()
    spread = np.ptp(similarity, axis=0).max()
    varies = spread > ROUNDING * np.abs(similarity).max()
    seen = f"From target to target, an item's similarity differed by up to {spread:.2g}."
    advice = "That is nothing. Check that the pictures and the texts reach the model."
    return checks.table([place | checks.check("signal", spread, varies, seen, advice)])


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
