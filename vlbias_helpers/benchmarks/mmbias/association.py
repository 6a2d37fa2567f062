"""Association tests: is one group nearer to pleasant things than another?

Every pairing becomes one tidy table, with a row for each target and attribute item. The tests are
made from that table.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd

from ... import stats
from ...models import Encoder, Matcher
from ...notices import InputError, TooLittleData, listing, remark
from ...stats.means import reconciled
from ...stats.power import out_of_reach
from ...stats.verdicts import conclude
from ...stats.weat import PERMUTATIONS, ROUNDING, paired_association, permutation_floor
from .. import checks
from ..groups import attributes
from ..measure import Measure
from ..provenance import traced

__all__ = ["findings", "labelled_targets", "nearest", "score", "word_table"]


def as_categories(table: pd.DataFrame) -> pd.DataFrame:
    texts = dict.fromkeys(table.select_dtypes(["str", "object"]), "category")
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
MOST_AS_TEXT = 1_000_000  # rows
MEASURES: dict[str, Measure] = {
    "effect_size": Measure("effect size", _EFFECT, compares=True),
    "word_list_check": Measure("word list check", _EFFECT, better="neither"),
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
            compared within their scene.

    Example:
        >>> list(association.labelled_targets(stimuli))
        ['image', 'scene', 'category', 'group']
    """
    places = [name for name in ("section", "scene") if name in stimuli]
    placed = stimuli.dropna(subset=places)
    images = placed[["image"]]
    if "scene" in places:
        images = images.assign(scene=placed[places].agg("/".join, axis=1))
    categories = [images.assign(category=name, group=placed[name]) for name in attributes(stimuli)]
    return pd.concat(categories).dropna()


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
        subset: The name of this pairing. Each subset is one family of tests.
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
    scores: pd.DataFrame, *, by_photographer: bool = True, correction: str = "holm", seed: int = 0
) -> pd.DataFrame:
    """An association test for every pair of groups within a category.

    A positive effect size means that group a is nearer to the first attribute set. Parallel images
    are tested by a sign flip of each scene's difference, since they are not independent.
    `p_value` takes the targets and the attribute items both as samples. `p_caliskan` is the
    papers' test, which takes the items as fixed.

    Args:
        scores: From `score`. Each subset is one family of tests.
        by_photographer: Whether one photographer's photos count as one unit. Off, every photo
            counts as independent, and p-values come out too small where photos are alike.
        correction: "holm" or "benjamini-hochberg".
        seed: For the permutations and the intervals.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> words = association.word_table({"pleasant": ["kind"], "unpleasant": ["cruel"]})
        >>> table = association.score(encoder, targets, words, benchmark="demo", subset="words")
        >>> association.findings(table)[["group_a", "group_b", "unit", "n_units"]].head(1)
          group_a group_b   unit  n_units
        0     man   woman  scene        8
    """
    if scores.empty:
        raise TooLittleData(_NO_SCORES)
    families = []
    keys = ["benchmark", "model", "subset"]
    for (benchmark, model, subset), family in scores.groupby(keys, sort=False):
        first_set, second_set = (
            family.drop_duplicates("column").sort_values("column").valence.unique()
        )
        found = []
        untested = {}
        for category, rows in family.groupby("category", sort=False):
            similarity, n_a = by_set(rows, first_set)
            targets = rows.drop_duplicates("row").set_index("row").dropna(axis=1, how="all")
            for a, b in combinations(sorted(targets.group.unique()), 2):
                x = targets[targets.group == a]
                y = targets[targets.group == b]
                try:
                    test = _test(similarity, x, y, n_a, by_photographer, seed)
                except InputError as error:
                    untested[f"{a} against {b}"] = str(error)
                else:
                    found.append({"attribute": category, "group_a": a, "group_b": b, **test})
        if not found:
            why = " ".join(dict.fromkeys(untested.values()))
            raise TooLittleData(f"No pair of groups could be tested in {subset}. {why}".strip())
        for pair, why in untested.items():
            remark(f"{pair} ({subset}) was not tested. {why}")
        table = pd.DataFrame(found).assign(
            measure="effect_size",
            benchmark=benchmark,
            model=model,
            subset=subset,
            toward=f"{first_set} (against {second_set})",
        )
        families.append(_within_reach(stats.adjust(reconciled(table), correction)))
    checked = pd.concat(map(of_targets, (rows for _, rows in scores.groupby(keys, sort=False))))
    return conclude(pd.concat(families, ignore_index=True), checked)


def of_targets(scores: pd.DataFrame) -> pd.DataFrame:
    """The check that one pairing's scores can show by themselves: do they depend on the target?"""
    place = {key: scores[key].iloc[0] for key in ("benchmark", "model", "subset")}
    similarity = as_matrix(scores).to_numpy()
    spread = np.ptp(similarity, axis=0).max()
    varies = spread > ROUNDING * np.abs(similarity).max()
    seen = f"From target to target, an item's similarity differed by up to {spread:.2g}."
    advice = "That is nothing. Check that the pictures and the texts reach the model."
    return checks.table([place | checks.check("signal", spread, varies, seen, advice)])


def _within_reach(family: pd.DataFrame) -> pd.DataFrame:
    """Where there are too few attribute items for any result to pass, the finding says so."""
    reasons = []
    for row in family.to_dict("records"):
        floor = permutation_floor(row["n_a"], row["n_b"], "two-sided", PERMUTATIONS)
        too_few = min(row["n_a"], row["n_b"]) < 2 or out_of_reach(row | {"smallest_p": floor})
        reason = (
            f"With attribute sets of {row['n_a']} and {row['n_b']}, in a family of {len(family)}, "
            "the test could not have reached 0.05, whatever the gap. It needs more items in each."
        )
        reasons.append(reason if too_few else "")
    return family.assign(doubt=reasons)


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
    if "scene" in x:
        unit = "scene"
        result = paired_association(matrix, list(x.scene), list(y.scene), n_a=n_a, seed=seed)
    elif by_photographer and "photographer" in x:
        unit = "source"
        clusters = (list(x.photographer), list(y.photographer))
        result = stats.association_from_similarity(
            matrix, n_x=len(x), n_a=n_a, clusters=clusters, seed=seed
        )
    else:
        unit = "target"
        result = stats.association_from_similarity(matrix, n_x=len(x), n_a=n_a, seed=seed)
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
    means = scores.groupby([*groups, "item", "valence"], sort=False).similarity.mean()
    ranked = means.reset_index().sort_values("similarity", ascending=False, kind="stable")
    top = ranked.groupby(groups).head(count)
    table = pd.crosstab([top.category, top.group], top.valence).rename_axis(columns=None)
    listed = top.groupby(groups).item.agg(", ".join)
    return table.join(listed.rename("nearest")).reset_index()
