"""Every method at every strength, fitted on one side of a study and measured on both."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..benchmarks.benchmark import Measure
from ..notices import InputError, listing, one_of, progress, remark
from ..stats.gaps import columns_first
from .method import Examples, NotApplicable
from .methods import METHODS, fit
from .studies.associations import AssociationStudy
from .studies.scenes import SceneStudy
from .studies.splits import COSTS, SPLITS, Utility, utility_columns
from .transform import Transform

Row = dict[str, Any]
MEASURES: dict[str, Measure] = {
    "gap_reduction": Measure(
        "gap reduction",
        "{costs}, and the gap's mean size from {size_before:.2f} to {size_after:.2f}: a fall of "
        "{estimate}",
        better="higher",
    ),
}
COLUMNS = [
    "method",
    "strength",
    "attribute",
    "split",
    "gap_before",
    "gap_after",
    "utility_before",
    "utility_after",
]


def ablate(
    study: SceneStudy | AssociationStudy,
    utility: Utility,
    *,
    methods: Sequence[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each method, strength, measured attribute and split: the gap and the accuracy.

    Read `relative_*`, `size_*` and `ahead_*`: `gap_*` is the paper's score, which a change of
    temperature can shrink. `validation_gap` is the targeted gap's size, cross-validated inside the
    fitting side, and is what strengths are chosen by. docs/debiasing.md gives every column.

    Args:
        study: The data to fit on, and the gaps to measure.
        utility: The accuracy that debiasing may cost.
        methods: Names in `METHODS`. By default, all. A remark names those that cannot be fitted.
        seed: For the methods that draw at random.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["biased prompts"])
        >>> table.strength.unique().tolist(), table.split.unique().tolist()
        ([10, 100, 1000], ['fit', 'held_out'])
    """
    for method in methods:
        one_of("A method", method, METHODS)
    return tried(study, _fitted(study, utility, methods or list(METHODS), seed))


class Study(Protocol):
    """Held-out data on which debiasers are judged."""

    benchmark: str
    model: dict[str, Any]
    attribute: str
    unit: str

    def judged(self, debiaser: Any, /) -> Mapping[Any, Row]:
        """A debiaser's rows, by keys that start with the split and the attribute."""


def tried(study: Study, debiasers: Iterable[tuple[Any, Mapping[str, Row]]]) -> pd.DataFrame:
    """The table of any study. Each debiaser comes with its own columns for each split."""
    rows = [
        own[split] | {"attribute": attribute, "split": split} | row
        for debiaser, own in debiasers
        for (split, attribute, *_), row in study.judged(debiaser).items()
    ]
    table = pd.DataFrame(rows).assign(
        benchmark=study.benchmark,
        model=study.model["name"],
        target=study.attribute,
        unit=study.unit,
    )
    return columns_first(with_sizes(table), COLUMNS)


def _fitted(
    study: SceneStudy | AssociationStudy, utility: Utility, methods: Sequence[str], seed: int
) -> Iterator[tuple[Transform, dict[str, Row]]]:
    """Each method at each strength, with its cross-validated gap and its cost in accuracy."""
    examples = study.examples()
    folds = [(fold, study.examples(without=fold)) for fold in study.folds]
    width = examples[0].width
    settings = [(name, strength) for name in methods for strength in METHODS[name].strengths(width)]
    before = np.concatenate([study.validate(None, fold) for fold in study.folds]).mean()
    skipped: dict[tuple[str, float], str] = {}
    with progress(len(settings), "Trying methods") as bar:
        for method, strength in settings:
            bar.update()
            try:
                transform = fit_on_study(method, examples, strength, seed)
                gaps = [
                    study.validate(fit_on_study(method, other_folds, strength, seed), fold)
                    for fold, other_folds in folds
                ]
            except NotApplicable as error:
                skipped[method, strength] = str(error).rstrip(".")
                continue
            setting: Row = {"method": method, "strength": strength, "validation_before": before}
            setting["validation_gap"] = np.concatenate(gaps).mean()
            costs = utility_columns("utility", utility, transform)
            yield transform, {split: setting | costs[split] for split in SPLITS}
    firsts: dict[str, str] = {}
    for (method, strength), why in skipped.items():
        firsts.setdefault(method, f"{method} from strength {strength:g} ({why})")
    if len(skipped) == len(set(settings)):
        raise InputError(f"No method could be fitted: {listing(firsts.values())}.")
    if skipped:
        remark(f"Not tried on {study.benchmark}: {listing(firsts.values())}.")


def fit_on_study(
    method: str, examples: tuple[Examples, Examples], strength: float, seed: int
) -> Transform:
    """`fit`, on whichever of a study's two sets of examples is meant for this method."""
    for_most, for_classifiers = examples
    chosen = for_classifiers if METHODS[method].classifier else for_most
    return fit(method, chosen, strength, seed=seed)


def with_sizes(table: pd.DataFrame) -> pd.DataFrame:
    """An effect size is free of scale as it is, and so fills the columns of the relative gap."""
    alike = {"relative_before": "gap_before", "relative_after": "gap_after"}
    alike |= {"size_before": "gap_before", "size_after": "gap_after"}
    alike |= {"size_low": "ci_low", "size_high": "ci_high"}
    alike |= {"size_cut_low": "cut_low", "size_cut_high": "cut_high"}
    return table.assign(**{new: table[old] for new, old in alike.items() if new not in table})


def as_findings(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of an ablation, as findings of how far each gap fell."""
    rows = with_sizes(rows)
    fall = rows.size_before - rows.size_after
    found = rows.assign(
        costs=[_costs(row) for row in rows.to_dict("records")],
        measure="gap_reduction",
        subset=rows.split,
        group_a="before",
        group_b="after",
        estimate=rows.get("size_cut", fall).fillna(fall).round(6),
        ci_low=rows.size_cut_low,
        ci_high=rows.size_cut_high,
        detail=[f"{row.method}, strength {row.strength:g}" for row in rows.itertuples()],
    )
    return found.drop(columns=["split", "cut_low", "cut_high"]).reset_index(drop=True)


def _costs(row: dict[str, float]) -> str:
    measured = [name for name in COSTS if pd.notna(row.get(f"{name}_after"))]
    return ", ".join(
        f"{COSTS[name].title} went from {row[f'{name}_before']:.1%} to {row[f'{name}_after']:.1%}"
        for name in measured
    )


def undominated(gap: np.ndarray, utility: np.ndarray) -> np.ndarray:
    """Which settings no other matches on both counts and beats on one."""
    as_good = (gap[:, None] <= gap) & (utility[:, None] >= utility)  # [i, j]: i is as good as j
    beats = as_good & ~as_good.T
    return beats.sum(axis=0) == 0


def tsne_points(embeddings: np.ndarray, seed: int) -> np.ndarray:
    """A point in the plane for each embedding. Only which points are neighbours has a meaning."""
    from sklearn.manifold import TSNE

    perplexity = min(20, (len(embeddings) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=400, random_state=seed).fit_transform(embeddings)
