"""An association test, under any word lists."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import combinations

import pandas as pd
from ipywidgets import Dropdown, VBox

from ..benchmarks import association
from ..models import Encoder, Matcher
from ..results.sentences import sentence
from .frame import current, explorer, paragraph, typed

_CAUTION = "No p-value here is corrected for the other groups, or for the lists that you tried."


def _words(text: str) -> list[str]:
    return [word.strip() for word in re.split(r"[,;\n\t]", text) if word.strip()]


def _captions(lists: Mapping[str, list[str]], caption: str) -> str:
    counts = " and ".join(f"{len(words)} in {name}" for name, words in lists.items())
    given = "".join(
        paragraph(f"{name}: {' | '.join(association.captioned(words, caption))}")
        for name, words in lists.items()
    )
    return f"<details><summary>The captions: {escape(counts)}</summary>{given}</details>"


@current
def association_explorer(
    model: Encoder | Matcher,
    targets: pd.DataFrame,
    lists: Mapping[str, Sequence[str]],
    *,
    caption: str = association.CAPTION,
    by_photographer: bool = True,
    seed: int = 0,
) -> VBox:
    """Pick two groups, and edit the two word lists or their caption, to see the effect size.

    Args:
        model: The model that compares targets with words.
        targets: What stands for the groups, as `association.score` takes it.
        lists: The two word lists to start from. The first is the positive direction. In the
            explorer, commas part the words.
        caption: To start from, as for `association.score`.
        by_photographer: As for `association.findings`.
        seed: As for `association.findings`.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> lists = {"pleasant": ["kind"], "unpleasant": ["cruel"]}
        >>> controls, view = widgets.association_explorer(encoder, targets, lists).children
        >>> "standard deviations" in view.value
        True
    """
    pairs = {}
    for category, rows in targets.groupby("category", sort=False):
        for a, b in combinations(sorted(rows.group.unique()), 2):
            pairs[f"{a} / {b}"] = (category, a, b)

    def render(groups: tuple[str, str, str], list_a: str, list_b: str, caption: str) -> str:
        category, a, b = groups
        chosen = targets[(targets.category == category) & targets.group.isin([a, b])]
        words = {"list a": _words(list_a), "list b": _words(list_b)}
        items = association.word_table(words)
        named = {"benchmark": "", "subset": "your words"}
        scores = association.score(model, chosen, items, caption=caption, **named)
        tested = association.findings(scores, by_photographer=by_photographer, seed=seed)
        (finding,) = tested.to_dict("records")
        size = (
            f"{model.name}: an effect size of {finding['estimate']:+.2f} standard deviations. "
            f"Above zero, {a} is nearer to list a than {b} is."
        )
        said = "".join(map(paragraph, [size, sentence(finding), _CAUTION]))
        return said + _captions(words, caption)

    words_a, words_b = lists.values()
    hint = "words or phrases, with commas between them"
    return explorer(
        render,
        groups=Dropdown(options=pairs),
        list_a=typed(", ".join(words_a), hint),
        list_b=typed(", ".join(words_b), hint),
        caption=typed(caption),
    )
