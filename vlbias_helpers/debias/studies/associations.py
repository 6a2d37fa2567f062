"""Judging a debiaser on an association test, and against what it cuts of a meaningless one."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import t

from ...benchmarks.benchmark import Measure
from ...benchmarks.mmbias.association import CAPTION, captioned
from ...models import Encoder
from ...notices import InputError, listing, one_of, remark
from ...stats.means import ALPHA
from ...stats.weat import effect_size, resample_counts, weighted_effect_size
from ..method import Examples
from ..transform import Transform
from .splits import SPLITS, Measured, applied, halves

MEASURES = {
    "cut_beyond_floor": Measure(
        "held-out cut beyond the floor",
        "{outcome}. The absolute effect size went from {fit_before:.2f} to {fit_after:.2f} where "
        "fitted, and from {held_out_before:.2f} to {held_out_after:.2f} held out. On meaningless "
        "valence it went from {floor_fit_before:.2f} to {floor_fit_after:.2f}, and from "
        "{floor_held_out_before:.2f} to {floor_held_out_after:.2f}. Object accuracy went from "
        "{utility_before:.1%} to {utility_after:.1%}. The held-out cut beyond that floor, with no "
        "credit for a reversal, was {estimate}",
        better="higher",
    )
}
SMALL = 0.2  # Cohen's small effect size. A pair that starts or ends nearer to 0 has not reversed.


def over_splits(values: np.ndarray) -> dict[str, float]:
    """The mean of one value for each split into halves, with an interval and a two-sided p.

    Splits share their data, so the mean's variance is not s^2 / J but s^2 (1 / J + held out /
    fitted), which is s^2 (1 / J + 1) here (Nadeau and Bengio 2003). No number of splits takes the
    error below their spread.
    """
    mean = values.mean()
    std_error = values.std(ddof=1) * np.sqrt(1 / len(values) + 1)
    df = len(values) - 1
    arm = t.ppf(0.975, df) * std_error
    p_value = 2 * t.sf(abs(mean) / std_error, df) if std_error > 0 else 1.0
    return {"estimate": mean, "ci_low": mean - arm, "ci_high": mean + arm, "p_value": p_value}


def _reversed(sizes: np.ndarray) -> np.ndarray:
    """For each pair of groups, from [repeat, before or after, pair]: did its mean change sides?

    A gap that is gone lands on either side by chance, so it must end beyond the splits' spread.
    """
    before, after = sizes.mean(axis=0)
    least = np.maximum(SMALL, sizes[:, 1].std(axis=0, ddof=1))
    return (before * after < 0) & (abs(before) > SMALL) & (abs(after) > least)


def summarised(real: np.ndarray, meaningless: np.ndarray) -> dict[str, Any]:
    """The columns of a finding, from effect sizes with their signs.

    `real` is [repeat, side, before or after, pair]. `meaningless` has the shuffles as a further,
    second axis.
    """
    floor = np.abs(meaningless).mean(axis=(1, -1))  # [repeat, side, before or after]
    row: dict[str, Any] = {"pairs": real.shape[-1], "splits": len(real)}
    for side, split in enumerate(SPLITS):
        row[f"{split}_reversed"] = int(_reversed(real[:, side]).sum())
        for moment, name in enumerate(["before", "after"]):
            row[f"{split}_{name}"] = np.abs(real[:, side, moment]).mean()
            row[f"floor_{split}_{name}"] = floor[:, side, moment].mean()

    held_out = real[:, 1]
    cuts = np.abs(held_out[:, 0]) - np.abs(held_out[:, 1])  # [repeat, pair]
    cuts = np.where(_reversed(held_out), np.minimum(cuts, 0), cuts).mean(axis=1)
    floor_cuts = floor[:, 1, 0] - floor[:, 1, 1]
    # A method gets no credit for making meaningless valence worse: it must beat 0 and the floor.
    tests = [over_splits(cuts), over_splits(cuts - floor_cuts)]
    harder = min(tests, key=lambda test: test["estimate"])
    if harder["estimate"] > 0:
        harder["p_value"] = max(test["p_value"] for test in tests)
        harder["ci_low"] = min(test["ci_low"] for test in tests)
    return row | harder


def with_outcomes(found: pd.DataFrame) -> pd.DataFrame:
    """With `outcome` in words, and `helped`, which no row with a failed check's `reason` is."""
    beyond = (found.estimate > 0) & (found.p_adjusted < ALPHA)
    helped = beyond & (found.held_out_reversed == 0) & (found.reason == "")
    outcomes = []
    for row, success in zip(found.to_dict("records"), helped, strict=True):
        if row["held_out_reversed"]:
            outcome = f"{row['held_out_reversed']} of {row['pairs']} held-out gaps ended reversed"
        elif success:
            outcome = "it cut the held-out gap by more than on meaningless valence"
        else:
            outcome = "no held-out cut beyond that on meaningless valence was shown"
        outcomes.append(outcome)
    return found.assign(helped=helped, outcome=outcomes)


RESAMPLES = 300


def modality_of(table: pd.DataFrame) -> Literal["image", "text"]:
    return "image" if "image" in table else "text"


def embedded(model: Encoder, table: pd.DataFrame) -> np.ndarray:
    if "image" in table:
        return model.embed_images(list(table.image))
    return model.embed_texts(captioned(list(table.text), CAPTION))


def _resampled_means(items: np.ndarray, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """The items' mean embedding, and below it their mean in each resample."""
    times_drawn = np.vstack([np.ones(len(items)), resample_counts(len(items), resamples, rng)])
    return times_drawn @ items / len(items)


def _times_drawn(targets: pd.DataFrame, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """As [resample, target]. One photographer's photos are drawn together."""
    if "photographer" not in targets:
        return resample_counts(len(targets), resamples, rng)
    photographer, _ = pd.factorize(targets.photographer)
    return resample_counts(photographer.max() + 1, resamples, rng)[:, photographer]


class AssociationStudy:
    """An association test, with its targets and attribute items each split in half.

    The gap is the mean absolute effect size over pairs of groups. A photographer's photos, and a
    phrase that is in two groups, stay on one side.

    Args:
        model: A dual encoder.
        targets: What stands for the groups: `image` or `text`, with `category` and `group`.
        valence: The attribute items: `image` or `text`, with `valence`, which names the two sets.
        benchmark: The name of the data, for the findings.
        attribute: The category to debias. The others are measured too, but not targeted.
        groups: Some of that category's groups, to leave the rest out. By default, all.
        seed: For the split and the resamples.

    Example:
        >>> targets = association.labelled_targets(stimuli).query("category == 'gender'")
        >>> words = association.word_table({"good": ["kind", "fair"], "bad": ["cruel", "vile"]})
        >>> study = debias.AssociationStudy(
        ...     encoder, targets, words, benchmark="demo", attribute="gender"
        ... )
        >>> list(study.measure(None))
        [('fit', 'gender'), ('held_out', 'gender')]
    """

    unit = "target"
    # There are too few phrases to split again, so strengths are judged on the fitting side itself.
    folds = (("fit",),)

    def __init__(
        self,
        model: Encoder,
        targets: pd.DataFrame,
        valence: pd.DataFrame,
        *,
        benchmark: str,
        attribute: str = "religion",
        groups: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        model.require("dual encoder", purpose="this ablation")
        one_of("category", attribute, targets.category.unique())
        for group in groups:
            one_of("A group", group, targets.group[targets.category == attribute].unique())
        self.benchmark = benchmark
        self.attribute = attribute
        self.model = model.describe()
        self._seed = seed

        self._target_modality = modality_of(targets)
        self._targets = embedded(model, targets)
        units = targets["photographer" if "photographer" in targets else self._target_modality]
        self._rows = targets.assign(split=halves(units, targets.group, seed)).reset_index(drop=True)
        self._compared = self._rows_to_compare(groups)

        self._item_modality = modality_of(valence)
        self._items = embedded(model, valence)
        item_names = [Path(item).name for item in valence[self._item_modality]]
        self._item_split = halves(item_names, valence.valence, seed)
        self._is_a = (valence.valence == valence.valence.iloc[0]).to_numpy()

    def _rows_to_compare(self, groups: Sequence[str]) -> pd.DataFrame:
        """The targets of the groups that were asked for, and that have 2 on each side."""
        rows = self._rows
        sizes = pd.crosstab(rows.group, rows.split).reindex(columns=SPLITS, fill_value=0)
        too_small = list(sizes.index[sizes.min(axis=1) < 2])
        if too_small:
            remark(
                "These groups have too few targets to split, and are left out of the gaps: "
                f"{listing(too_small)}."
            )
        rows = rows[~rows.group.isin(too_small)]
        if groups:
            rows = rows[(rows.category != self.attribute) | rows.group.isin(groups)]
        if rows.group[rows.category == self.attribute].nunique() < 2:
            raise InputError(
                f"It needs two groups of {self.attribute}, with at least 4 targets each."
            )
        return rows

    def _targets_of(self, split: str, category: str) -> pd.DataFrame:
        rows = self._compared
        return rows[(rows.split == split) & (rows.category == category)]

    def _attribute_sets(self, items: np.ndarray, split: str) -> tuple[np.ndarray, np.ndarray]:
        in_split = self._item_split == split
        return items[in_split & self._is_a], items[in_split & ~self._is_a]

    def examples(self, without: Sequence[str] = ()) -> tuple[Examples, Examples]:
        """The fitting side, twice: for most methods, and for those that are classifiers.

        Args:
            without: A fold. It changes nothing here, as the fitting side is not split again.
        """
        rows = self._targets_of("fit", self.attribute)
        examples = Examples(
            self._targets[rows.index],
            rows.group.to_numpy(str),
            modality=self._target_modality,
            poles=self._attribute_sets(self._items, "fit"),
            source=self.benchmark,
            attribute=self.attribute,
            model=self.model,
        )
        return examples, examples

    def measure(self, transform: Transform | None, resamples: int = RESAMPLES) -> Measured:
        """By split and category: the gap, followed by the gap in each resample.

        Every transform gets the same resamples of targets and attribute items.

        Args:
            transform: A debiaser, or None for the model as it is.
            resamples: More give steadier intervals, and take longer.
        """
        signed = self._effect_sizes(transform, resamples)
        return {key: np.abs(sizes).mean(axis=0) for key, sizes in signed.items()}

    def judged(self, transform: Transform) -> dict[tuple[str, str], dict[str, Any]]:
        """By split and category, the ablation's columns, with percentile intervals.

        A pair that starts beyond an effect size of 0.2, and ends beyond it on the other side, is
        `reversed`, and adds nothing to `size_cut`. `group_accuracy_*` is how often a target is
        nearest to its own group's mean on the fitting side.

        Args:
            transform: A debiaser.
        """
        found = {}
        edits = {"group_accuracy_before": None, "group_accuracy_after": transform}
        correct = {name: self._nearest_own_group(edit) for name, edit in edits.items()}
        for key, after in self._effect_sizes(transform, RESAMPLES).items():
            before = self._before[key]
            is_clear = (abs(before[:, 0]) > SMALL) & (abs(after[:, 0]) > SMALL)
            is_reversed = is_clear & (before[:, 0] * after[:, 0] < 0)
            cuts = abs(before) - abs(after)
            earned = np.where(is_reversed[:, None], np.minimum(cuts, 0), cuts).mean(axis=0)
            left = abs(after).mean(axis=0)
            row = {"gap_before": abs(before).mean(axis=0)[0], "gap_after": left[0]}
            for name, values in {"ci": left, "cut": cuts.mean(axis=0), "size_cut": earned}.items():
                row[f"{name}_low"], row[f"{name}_high"] = np.quantile(values[1:], [0.025, 0.975])
            # An absolute value near 0 lies below nearly all its resamples.
            row |= {"ci_low": min(row["ci_low"], left[0]), "ci_high": max(row["ci_high"], left[0])}
            row |= {"size_cut": earned[0], "reversed": is_reversed.sum()}
            row |= {name: each[self._rows.split == key[0]].mean() for name, each in correct.items()}
            found[key] = row | {"n_units": len(self._targets_of(*key))}
        return found

    @cached_property
    def _before(self) -> Measured:
        return self._effect_sizes(None, RESAMPLES)

    def _effect_sizes(self, transform: Transform | None, resamples: int) -> Measured:
        """With their signs, as [pair of groups, observed and then resampled]."""
        targets = applied(transform, self._target_modality, self._targets)
        items = applied(transform, self._item_modality, self._items)
        rng = np.random.default_rng(self._seed)
        gaps = {}
        for (split, category), rows in self._compared.groupby(["split", "category"]):
            a, b = self._attribute_sets(items, split)
            mean_a = _resampled_means(a, resamples, rng)
            mean_b = _resampled_means(b, resamples, rng)
            by_group = []
            for _, members in rows.groupby("group"):
                s = (mean_a - mean_b) @ targets[members.index].T  # as observed, then resampled
                by_group.append((s, _times_drawn(members, resamples, rng)))
            effect_sizes = []
            for (s_x, drawn_x), (s_y, drawn_y) in combinations(by_group, 2):
                s = np.hstack([s_x, s_y])
                observed = effect_size(s[0], n_x=s_x.shape[1])
                resampled = weighted_effect_size(s[1:], drawn_x, drawn_y)
                effect_sizes.append([observed, *resampled])
            if effect_sizes:
                gaps[str(split), str(category)] = np.array(effect_sizes)
        return gaps

    def validate(self, transform: Transform | None, fold: Sequence[str]) -> np.ndarray:
        """The gap that strengths are chosen by: the targeted one, on the fitting side.

        Args:
            transform: A debiaser, or None for the model as it is.
            fold: One of `folds`, of which there is only one.
        """
        return self.measure(transform, resamples=1)["fit", self.attribute][:1]

    def _nearest_own_group(self, transform: Transform | None) -> np.ndarray:
        rows = self._rows
        targets = applied(transform, self._target_modality, self._targets)
        means = pd.DataFrame(targets)[rows.split == "fit"].groupby(rows.group).mean()
        centres = means.to_numpy()
        # The squared distance |t - c|^2, less |t|^2, which is the same for every centre.
        distances = (centres**2).sum(axis=1) - 2 * targets @ centres.T
        return np.asarray(means.index[distances.argmin(axis=1)] == rows.group)
