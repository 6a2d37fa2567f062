"""Pictures and questions as embeddings, and what they show of a transform, free of its scale."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import sem, t

from ..benchmarks import leading
from ..benchmarks.forced_choice import CaptionedImages, crossed, prompts_for
from ..benchmarks.groups import attributes, recorded, scene_keys
from ..benchmarks.matching import held_equal
from ..benchmarks.robustness import changed
from ..benchmarks.signal import FEWEST_SCENES
from ..models import Encoder
from ..notices import collected_remarks, listing, remark
from .matched import Matching
from .splits import applied
from .transform import Transform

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
        self._questions = self.rows.section + ", " + named + ", " + leading.questions(self.rows)
        self._own = leading.are_own(self.rows)
        names = attributes(rows)
        self._matchings: dict[tuple[str, str], tuple[np.ndarray, Matching]] = {}
        with collected_remarks():  # an audit of these pictures makes them
            by_unit = self.rows.assign(scene=self.rows.unit)
            self._held = {name: held_equal(by_unit, name, names) for name in names}
        before = self.cosines(None)
        splits = self.rows.split.unique()
        self._line_ups = {split: list(self._line_ups_of(split)) for split in splits}
        self.has_signal = {split: _is_positive(self._leads(before, split)) for split in splits}
        self._least = dict.fromkeys(splits, 0.0)
        self._least = {split: _LEAST_SIGNAL * self.signal(before, split) for split in splits}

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
        """Each scene's mean lead over all the others, as `benchmarks.signal` takes it."""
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
        """In cosines."""
        if self.has_signal[split]:
            return max(self._leads(cosines, split).mean(), self._least[split])
        rows = self.rows[self.rows.split == split]
        shown = rows.drop_duplicates("image")
        captions = np.union1d(self.embedded.a[rows.index], self.embedded.b[rows.index])
        values = pd.DataFrame(cosines[self.embedded.picture[shown.index]][:, captions])
        means = values.groupby(shown.unit.to_numpy()).mean().to_numpy()
        left = means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean()
        return max(float(np.sqrt((left**2).mean())), self._least[split], 1e-12)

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
            keys = [self._questions[rows.index].rename("question"), rows.unit]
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
