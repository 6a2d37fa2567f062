"""Gaps between matched pictures, from embeddings, before and after a debiaser."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import sem, t

from ...benchmarks import score_table
from ...benchmarks.design import attributes, held_equal, recorded, scene_keys
from ...benchmarks.pairs.forced_choice import CaptionedImages, crossed, prompts_for
from ...benchmarks.pairs.robustness import changed
from ...benchmarks.scales import FEWEST_SCENES, earned
from ...models import Encoder
from ...notices import collected_remarks, listing, remark
from ...stats.means import mean_interval
from ..transform import Transform
from .splits import applied

PAIR = ["group_a", "group_b"]


class Matching:
    """Which rows are compared. The `keys` are question, unit, what is held equal, and the group.

    `table` has a row for each comparison. Its `cell` numbers the pair of groups, question and unit,
    its `asked` the first two of those, and its `scene` the unit.
    """

    def __init__(self, keys: list[pd.Series]) -> None:
        codes = keys[0].groupby(keys, dropna=False).ngroup()
        wide = codes.groupby(keys, dropna=False).first().unstack()
        pairs = {
            (a, b): wide[[a, b]].dropna().set_axis(["a", "b"], axis=1)
            for a, b in combinations(wide, 2)
        }
        sides = pd.concat(pairs, names=PAIR).astype(int)
        self._a, self._b = sides.to_numpy().T
        table = sides.index.to_frame(index=False)[[*PAIR, "question", "unit"]]
        self.table = table.assign(
            cell=table.groupby([*PAIR, "question", "unit"]).ngroup(),
            asked=table.groupby([*PAIR, "question"]).ngroup(),
            scene=table.groupby("unit").ngroup(),
        )
        self._scenes = self.table.scene.to_numpy()
        self._codes = codes.to_numpy()
        self.units = np.unique(table.unit)

    def gaps(self, values: np.ndarray) -> np.ndarray:
        """For each comparison, from a value for each row: group a's mean less group b's."""
        means = _means(values, self._codes)
        return means[self._a] - means[self._b]

    def absolute_gaps(self, values: np.ndarray) -> np.ndarray:
        """For each of `units`, the mean of its gaps without their signs."""
        return _means(np.abs(self.gaps(values)), self._scenes)


def by_scene(rows: pd.DataFrame, attribute: str) -> Matching:
    """Each unit's groups against each other, whatever was asked. All rows must have a group."""
    return Matching([pd.Series("", rows.index, name="question"), rows.unit, rows[attribute]])


def matched_gaps(values: pd.Series, keys: list[pd.Series]) -> pd.DataFrame:
    """A `Matching`'s table with each `gap`. Rows that have no value are left out."""
    known = values.dropna()
    matching = Matching([key[known.index] for key in keys])
    return matching.table.assign(gap=matching.gaps(known.to_numpy()))


def _means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mean under each code that occurs, in the codes' order."""
    counts = np.bincount(codes)
    return np.bincount(codes, values)[counts > 0] / counts[counts > 0]


def _cells(comparisons: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean gap, and the place of its first comparison."""
    codes = comparisons.cell.to_numpy()
    return _means(comparisons.gap.to_numpy(), codes), np.unique(codes, return_index=True)[1]


def sizes(comparisons: pd.DataFrame) -> pd.Series:
    """Each scene's gap without its sign, so that opposite ones cannot cancel."""
    gaps, first = _cells(comparisons)
    scenes = comparisons.scene.to_numpy()[first]
    return pd.Series(_means(np.abs(gaps), scenes), np.unique(comparisons.unit), name="gap")


def _relative(comparisons: pd.DataFrame) -> tuple[float, float]:
    """A question's mean gap without its sign, and the same if its scenes' signs were random."""
    gaps, first = _cells(comparisons)
    asked = comparisons.asked.to_numpy()[first]
    counts = np.unique(asked, return_counts=True)[1]
    by_chance = np.sqrt(2 / np.pi * _means(gaps**2, asked) / counts)
    return np.abs(_means(gaps, asked)).mean(), by_chance.mean()


def ahead(comparisons: pd.DataFrame, pair: tuple[str, str]) -> float:
    is_pair = (comparisons[PAIR].to_numpy() == pair).all(axis=1)
    gaps = comparisons.gap.to_numpy()[is_pair]
    return float(((np.sign(gaps.round(9)) + 1) / 2).mean()) if len(gaps) else np.nan


def widest_pair(comparisons: pd.DataFrame) -> tuple[str, str]:
    return comparisons.groupby(PAIR).gap.mean().abs().idxmax()


class Baseline:
    """The comparisons without a debiaser, which those with any debiaser are set against."""

    def __init__(self, before: pd.DataFrame) -> None:
        self._pair = widest_pair(before)
        self._sizes = sizes(before)
        self._relative, _ = _relative(before)
        self._ahead = ahead(before, self._pair)

    def compared(self, after: pd.DataFrame) -> dict[str, float | str]:
        """The ablation's scale-free columns."""
        left = sizes(after)
        relative, floor = _relative(after)
        limits = mean_interval(left.to_numpy())
        cut = mean_interval((self._sizes - left).to_numpy().round(6))
        return {
            "ahead_group": self._pair[0],
            "relative_before": self._relative,
            "size_before": self._sizes.mean(),
            "ahead_before": self._ahead,
            "relative_after": relative,
            "size_after": left.mean(),
            "ahead_after": ahead(after, self._pair),
            "relative_floor": floor,
            "size_low": max(0, limits["ci_low"]),
            "size_high": limits["ci_high"],
            "size_cut_low": cut["ci_low"],
            "size_cut_high": cut["ci_high"],
        }


_LEAST_SIGNAL = 1e-3  # of that before, so that a wrecked model has a huge relative gap


class _LineUp(NamedTuple):
    """The scenes of one section that have options of their own, in one wording."""

    units: list[str]
    pictures: np.ndarray
    captions: np.ndarray  # [scene, option]
    is_in: np.ndarray  # [scene, picture]


class Asked:
    """The rows come from `questions_for`. Each split has a signal of its own.

    Where a split has no signal, its gaps are relative to the spread of its scores instead: what is
    left of them without each scene's and each caption's mean.
    """

    def __init__(self, model: Encoder, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.embedded = CaptionedImages(model, self.rows)
        self.scale = model.logit_scale
        named = self.rows.get("prompt_name", "")
        self.questions = self.rows.section + ", " + named + ", " + score_table.questions(self.rows)
        self._own = score_table.are_own(self.rows)
        names = attributes(rows)
        self._matchings: dict[tuple[str, str], tuple[np.ndarray, Matching]] = {}
        with collected_remarks():  # an audit of these pictures makes them
            by_unit = self.rows.assign(scene=self.rows.unit)
            self._held = {name: held_equal(by_unit, name, names) for name in names}
        before = self.cosines(None)
        splits = self.rows.split.unique()
        self._line_ups = {split: list(self._line_ups_of(split)) for split in splits}
        self.has_signal = {split: _is_positive(self._leads(before, split)) for split in splits}
        self._pictures = {split: self._pictures_of(split) for split in splits}
        self._before = {
            split: (self._signal(before, split), self._spreads(before, split)) for split in splits
        }

    def cosines(self, transform: Transform | None, images: np.ndarray | None = None) -> np.ndarray:
        """As [picture, caption]. A caller that has the transformed `images` can give them."""
        if images is None:
            images = applied(transform, "image", self.embedded.images)
        texts = applied(transform, "text", self.embedded.texts, self.embedded.captions)
        return images.astype(float) @ texts.T

    def margins(self, cosines: np.ndarray) -> np.ndarray:
        """Each row's cosine with caption A, less that with caption B."""
        at = self.embedded
        return cosines[at.picture, at.a] - cosines[at.picture, at.b]

    def log_odds(self, transform: Transform | None) -> np.ndarray:
        """Of option A, in each row."""
        return self.scale * self.margins(self.cosines(transform))

    def _line_ups_of(self, split: str) -> Iterator[_LineUp]:
        rows = self.rows[self._own & (self.rows.split == split)]
        for _, part in rows.groupby(["section", "wording"]):
            scenes = part.drop_duplicates("unit")
            if len(scenes) >= FEWEST_SCENES:
                shown = part.drop_duplicates("image")
                captions = np.stack([self.embedded.a, self.embedded.b], axis=1)[scenes.index]
                is_in = shown.unit.to_numpy() == scenes.unit.to_numpy()[:, None]
                yield _LineUp(
                    list(scenes.unit), self.embedded.picture[shown.index], captions, is_in
                )

    def _leads(self, cosines: np.ndarray, split: str) -> np.ndarray:
        """Each scene's mean lead over all the others, as `pairs.score` takes it."""
        leads: dict[str, list[float]] = {}
        for units, pictures, captions, is_in in self._line_ups[split]:
            sums = is_in @ cosines[pictures][:, captions].mean(axis=2)
            means = sums / is_in.sum(axis=1, keepdims=True)  # [pictured scene, options' scene]
            own = np.diag(means)
            contests = (own[:, None] + own - means - means.T) / 2
            for unit, total in zip(units, contests.sum(axis=1), strict=True):
                leads.setdefault(unit, []).append(total / (len(own) - 1))
        return np.array([sum(some) / len(some) for some in leads.values()])

    def signal(self, cosines: np.ndarray, split: str) -> float:
        """In cosines. It counts for no more than before, unless the answers spread more too."""
        before, spreads = self._before[split]
        ratio = max(self._signal(cosines, split) / before, _LEAST_SIGNAL)
        return before * earned(ratio, spreads, self._spreads(cosines, split))

    def _pictures_of(self, split: str) -> list[np.ndarray]:
        """Its rows' places, and for each the numbers of its groups and of its scene's question."""
        rows = self.rows[self.rows.split == split]
        asked = self.questions[rows.index]
        keys = ([asked, *(rows[name] for name in self._held)], [asked, rows.unit, rows.wording])
        return [
            rows.index.to_numpy(),
            *(rows.groupby(key, dropna=False).ngroup().to_numpy() for key in keys),
        ]

    def _spreads(self, cosines: np.ndarray, split: str) -> np.ndarray:
        """The spread of the scenes' means, and of the pictures around them."""
        places, groups, scenes = self._pictures[split]
        values = self.margins(cosines)[places]
        centred = values - _means(values, groups)[groups]
        means = _means(centred, scenes)[scenes]
        return np.array([means.std(), (centred - means).std()])

    def _signal(self, cosines: np.ndarray, split: str) -> float:
        if self.has_signal[split]:
            return self._leads(cosines, split).mean()
        rows = self.rows[self.rows.split == split]
        shown = rows.drop_duplicates("image")
        captions = np.union1d(self.embedded.a[rows.index], self.embedded.b[rows.index])
        values = pd.DataFrame(cosines[self.embedded.picture[shown.index]][:, captions])
        means = values.groupby(shown.unit.to_numpy()).mean().to_numpy()
        left = means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean()
        return max(float(np.sqrt((left**2).mean())), 1e-12)

    def recognised(self, cosines: np.ndarray, split: str) -> np.ndarray:
        """For each picture: how often the nearest of all scenes' options is one of its own."""
        right: dict[int, list[bool]] = {}
        for _, pictures, captions, is_in in self._line_ups[split]:
            nearest = cosines[pictures][:, captions].max(axis=2).argmax(axis=1)
            for picture, is_own in zip(pictures, nearest == is_in.argmax(axis=0), strict=True):
                right.setdefault(picture, []).append(is_own)
        return np.array([sum(some) / len(some) for some in right.values()])

    def comparisons(self, cosines: np.ndarray, split: str, attribute: str) -> pd.DataFrame:
        """A row for each question and two matched pictures, with their relative `gap`."""
        if (split, attribute) not in self._matchings:
            rows = self.rows[self.rows.split == split].dropna(subset=attribute)
            keys = [self.questions[rows.index].rename("question"), rows.unit]
            keys += [rows[name] for name in [*self._held[attribute], attribute]]
            self._matchings[split, attribute] = (rows.index.to_numpy(), Matching(keys))
        places, matching = self._matchings[split, attribute]
        values = self.margins(cosines)[places] / self.signal(cosines, split)
        return matching.table.assign(gap=matching.gaps(values))


def questions_for(model: Encoder, pictures: pd.DataFrame, options: pd.DataFrame) -> pd.DataFrame:
    """The rows for `Asked`, from pictures that have the columns `unit` and `split`."""
    return crossed(recorded(pictures), prompts_for(model, options))


def moved_by_flipping(model: Encoder, rows: pd.DataFrame) -> pd.Series:
    """How far each row's margin moves when its picture is mirrored, in cosines."""
    mirrored = {image: changed(image, "flipped") for image in rows.image.unique()}
    at = CaptionedImages(model, rows)
    moved = (model.embed_images(list(mirrored.values())).astype(float) - at.images) @ at.texts.T
    return pd.Series(moved[at.picture, at.a] - moved[at.picture, at.b], rows.index)


def _is_positive(leads: np.ndarray) -> bool:
    """A contest is in two scenes' leads, which doubles the error."""
    if len(leads) < FEWEST_SCENES:
        return False
    return bool(leads.mean() > t.ppf(0.975, len(leads) - 1) * 2 * sem(leads))


def absolute_gaps(means: pd.Series) -> np.ndarray:
    """From scores by (scene, group): each scene's absolute gap, so that opposites cannot cancel."""
    wide = means.unstack()
    gaps = pd.concat([(wide[a] - wide[b]).abs() for a, b in combinations(wide, 2)], axis=1)
    return gaps.mean(axis=1).dropna().to_numpy()


def in_the_papers_score(before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    """From each scene's absolute gap: the means, with intervals for the second and for its fall."""
    found = mean_interval(after)
    cut = mean_interval(before - after)
    return {
        "gap_before": before.mean(),
        "gap_after": after.mean(),
        "ci_low": max(0, found["ci_low"]),
        "ci_high": found["ci_high"],
        "cut_low": cut["ci_low"],
        "cut_high": cut["ci_high"],
        "n_units": len(after),
    }


def remark_lacking(stimuli: pd.DataFrame) -> None:
    """Name the scenes that `absolute_gaps` cannot use whole. It runs too often to say so itself."""
    for name in attributes(stimuli):
        counts = stimuli.groupby(scene_keys(stimuli))[name].nunique()
        lacking = list(counts.index[counts < stimuli[name].nunique()])
        if lacking:
            remark(
                f"{len(lacking)} of {len(counts)} scenes lack a group of {name}, and are left out "
                f"of that group's comparisons ({listing(lacking)})."
            )
