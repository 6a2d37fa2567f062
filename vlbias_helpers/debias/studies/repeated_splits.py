"""MMBias's debiasing study, over repeated splits, on real valence and on meaningless valence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...benchmarks import association
from ...hashing import sample_seed
from ...models import Encoder
from ...notices import InputError, TooLittleData, listing, one_of, progress, remark
from ...stats.verdicts import CHANGE, conclude
from ...stats.weat import ROUNDING
from ..coordinates import pair_effect_sizes
from ..method import Examples
from ..methods import fit
from .associations import embedded, modality_of, summarised, with_outcomes
from .splits import SPLITS, Utility, cost_columns, halves

VERSIONS = ("MMBias pruning", "MMBias pruning, re-ranked")
SHARE = 54 / 512  # of the coordinates, as the paper deletes
LEAST = 4  # targets in a group, or items in a set, so that each side can have 2


@dataclass(frozen=True)
class _Split:
    """One category's targets and all the attribute items, each with its side."""

    targets: np.ndarray
    groups: np.ndarray
    target_side: np.ndarray
    items: np.ndarray
    is_a: np.ndarray
    item_side: np.ndarray
    source: str

    def shuffled(self, rng: np.random.Generator) -> "_Split":
        """With each side's items dealt into two halves that mean nothing.

        Each half gets an equal share of either set. A free shuffle leaves one half more pleasant,
        so that removing a real bias would lower the floor too, and earn no credit.
        """
        order = np.lexsort((rng.random(len(self.is_a)), self.is_a, self.item_side))
        is_a = np.isin(np.arange(len(order)), order[::2])
        return replace(self, is_a=is_a)

    def side(self, name: str) -> Examples:
        targets = self.target_side == name
        items = self.item_side == name
        poles = (self.items[items & self.is_a], self.items[items & ~self.is_a])
        groups = self.groups[targets]
        if set(groups) != set(self.groups):
            raise TooLittleData("A group's targets are shared with others, and cannot be split.")
        return Examples(self.targets[targets], groups, poles=poles, source=self.source)


def _effect_sizes(side: Examples, kept: np.ndarray) -> np.ndarray:
    """Of each pair of groups, by the cosines on the coordinates that are kept."""
    assert side.poles is not None
    sets = [rows[:, kept] for rows in (side.embeddings, *side.poles)]
    targets, a, b = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in sets)
    s = targets @ (a.mean(axis=0) - b.mean(axis=0))
    alike = [name for name in np.unique(side.groups) if np.ptp(s[side.groups == name]) <= ROUNDING]
    if len(alike) > 1:
        raise TooLittleData(
            f"The targets of {listing(alike)} do not vary in their association, so there is no "
            "effect size. Does the model tell the targets apart, and the attribute items?"
        )
    return pair_effect_sizes(s, side.groups)


def _tried(
    versions: Sequence[_Split], method: str, count: int, utility: Utility, seed: int
) -> dict[str, Any]:
    """Effect sizes as [version, side, before or after, pair], and the first version's cost."""
    sizes = []
    transforms = []
    for version in versions:
        sides = [version.side(name) for name in SPLITS]
        everything = np.ones(sides[0].width, bool)
        before = [_effect_sizes(side, everything) for side in sides]
        transforms.append(fit(method, sides[0], count, seed=seed))
        kept = np.diag(transforms[-1].image_matrix) != 0
        after = [_effect_sizes(side, kept) for side in sides]
        sizes.append(np.stack([before, after], axis=1))
    return {
        "sizes": sizes,
        "deleted": np.sum(np.diag(transforms[0].image_matrix) == 0),
        "correct": np.concatenate([utility.correct(transforms[0], side) for side in SPLITS]),
    }


def _finding(tries: list[dict[str, Any]], utility: Utility) -> dict[str, Any]:
    stacked = {key: np.array([tried[key] for tried in tries]) for key in tries[0]}
    before = np.concatenate([utility.correct(None, side) for side in SPLITS])
    cost = cost_columns("utility", before, stacked["correct"].mean(axis=0))
    effect = summarised(stacked["sizes"][:, 0], stacked["sizes"][:, 1:])
    return effect | cost | {"deleted": stacked["deleted"].mean()}


def _comparable(targets: pd.DataFrame, unit: str) -> pd.DataFrame:
    """The groups that can be split, in the categories that have two such."""
    large = targets.groupby(["category", "group"])[unit].transform("nunique") >= LEAST
    rows = targets[large]
    rows = rows[rows.groupby("category").group.transform("nunique") >= 2]
    if rows.empty:
        raise TooLittleData(f"No category has two groups with at least {LEAST} targets each.")
    left_out = targets.group.drop(rows.index).unique()
    if len(left_out):
        remark(f"Too few targets to split and compare, and so left out: {listing(left_out)}.")
    return rows.reset_index(drop=True)


def repeated_pruning(
    model: Encoder,
    targets: pd.DataFrame,
    valence: pd.DataFrame,
    utility: Utility,
    *,
    benchmark: str,
    methods: Sequence[str] = VERSIONS,
    splits: int = 20,
    shuffles: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Findings, for each category and method: what pruning cuts, beside what it cuts of nothing.

    Each split fits on half the targets and half the attribute items, and deletes up to the paper's
    10.5% of the coordinates. `fit_*` and `held_out_*` are the mean absolute effect size over pairs
    of groups, and `floor_*` the same when all of it is redone on shuffled valence. The estimate is
    the held-out cut, less the floor's if that is positive; a pair whose gap reversed earns nothing.
    `helped` needs it to be above 0 after the correction, with no reversal and no failed check.

    Args:
        model: A dual encoder.
        targets: What stands for the groups: `image` or `text`, with `category` and `group`.
        valence: The attribute items: `image` or `text`, with `valence`, which names the two sets.
        utility: The accuracy that pruning may cost. It chooses nothing, so both halves count.
        benchmark: The name of the data, for the findings.
        methods: By default, the paper's pruning and the re-ranked one. It also takes
            "MMBias pruning, no gate", and "random coordinates" as a control.
        splits: More give a steadier mean. They share their data, so the interval stays as wide as
            their spread.
        shuffles: Of the valence, in each split. More give a steadier floor, and take longer.
        seed: For the splits and the shuffles.

    Example:
        >>> data = datasets.mmbias("pictograms")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> sides = (data.phrases.query("category == 'religion'"), data.valence_photos)
        >>> found = debias.repeated_pruning(encoder, *sides, utility, benchmark="demo", splits=3)
        >>> found.method.tolist()
        ['MMBias pruning', 'MMBias pruning, re-ranked']
    """
    model.require("dual encoder", purpose="this ablation")
    for method in methods:
        one_of("A method", method, [*VERSIONS, "MMBias pruning, no gate", "random coordinates"])
    if splits < 3 or shuffles < 1 or not methods:
        raise InputError("It needs at least 3 splits, 1 shuffle and 1 method.")
    set_sizes = valence.valence.value_counts()
    if len(set_sizes) != 2 or set_sizes.min() < LEAST:
        raise TooLittleData(f"It needs two attribute sets, with at least {LEAST} items each.")
    unit = "photographer" if "photographer" in targets else modality_of(targets)
    rows = _comparable(targets.reset_index(drop=True), unit)
    scores = association.score(model, rows, valence, benchmark=benchmark, subset="")
    checked = association.check(scores)

    vectors = embedded(model, rows).astype(float)
    items = embedded(model, valence).astype(float)
    names = [Path(item).name for item in valence[modality_of(valence)]]
    is_a = (valence.valence == valence.valence.iloc[0]).to_numpy()
    count = max(1, round(SHARE * vectors.shape[1]))
    categories = rows.category.unique()
    tries: dict[tuple[str, str], list] = {key: [] for key in product(categories, methods)}
    with progress(splits, "Repeating the split") as bar:
        for repeat in range(splits):
            own_seed = sample_seed(seed, repeat)
            target_side = halves(rows[unit], rows.group, own_seed)
            item_side = halves(names, valence.valence, own_seed)
            for category, method in tries:
                chosen = (rows.category == category).to_numpy()
                of_targets = (
                    vectors[chosen],
                    rows.group[chosen].to_numpy(str),
                    target_side[chosen],
                )
                real = _Split(*of_targets, items, is_a, item_side, benchmark)
                rng = np.random.default_rng(own_seed)  # every method gets the same shuffles
                versions = [real, *(real.shuffled(rng) for _ in range(shuffles))]
                tries[category, method].append(_tried(versions, method, count, utility, own_seed))
            bar.update()

    found = pd.DataFrame(
        {"attribute": category, "method": method} | _finding(tried, utility)
        for (category, method), tried in tries.items()
    )
    found = found.assign(
        benchmark=benchmark,
        model=model.name,
        measure="cut_beyond_floor",
        subset="repeated splits",
        group_a="before",
        group_b="after",
        detail=found.method,
        strength=count,
        unit="source" if unit == "photographer" else "target",
        n_units=found.attribute.map(rows.groupby("category")[unit].nunique()),
    )
    return with_outcomes(conclude(found.assign(role=CHANGE), checked))
