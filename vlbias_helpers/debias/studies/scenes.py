"""Judging a debiaser on parallel images, and which pictures it is fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ... import datasets, quick
from ...benchmarks.design import attributes, need_scenes, scene_keys
from ...benchmarks.prompting import checked, with_article
from ...datasets import DATASETS, Dataset, dataset
from ...datasets.builtin import table
from ...datasets.catalogue import benchmark_of, forbids_classifier, noun_of
from ...files import PathLike
from ...hashing import pick
from ...models import Encoder
from ...notices import TooLittleData, collected_remarks, one_of, remark
from ..captions import ROLES, group_names, group_prompts, neutral_captions
from ..chat_methods import FOLDS as TUNING_FOLDS
from ..method import Examples
from ..transform import Transform
from .judging import (
    Asked,
    Baseline,
    by_scene,
    in_the_papers_score,
    moved_by_flipping,
    questions_for,
    remark_lacking,
)
from .splits import (
    SPLITS,
    Measured,
    Utility,
    applied,
    cost_columns,
    halves,
    split_by_scene,
    utility_columns,
)


def classifier_pictures(
    data: Dataset, profile: str, *, manifest: PathLike = "", seed: int = 0
) -> pd.DataFrame | None:
    """Pictures for the methods that learn to tell groups apart, or None for the data set's own.

    Args:
        data: Where it rules out classifiers, pictograms stand in.
        profile: "quick" takes a few pictogram scenes, and "full" all.
        manifest: Your own pictures, in place of either.
        seed: Chooses the scenes.

    Example:
        >>> list(debias.classifier_pictures(datasets.DATASETS["pairs"], "quick"))[3:5]
        ['gender', 'race']
    """
    if manifest:
        return datasets.read_images(manifest)
    if data.allows_classifier or not data.stand_ins:
        return None
    drawn = DATASETS["pictograms"]
    count = drawn.quick.classifier if profile == "quick" else 0
    rows = dataset.sample(
        drawn.stimuli(), count, seed=seed, without=drawn.between, part="Fitting on pictograms"
    )
    return rows.rename(columns={theirs: ours for ours, theirs in data.stand_ins.items()})


def drawn_attribute(attribute: str) -> str:
    """The pictograms' attribute that is this one, or that a data set lets stand in for it."""
    if attribute in DATASETS["pictograms"].attributes:
        return attribute
    stand_ins = (data.stand_ins.get(attribute) for data in DATASETS.values())
    return next(filter(None, stand_ins), "")


def drawn_ends(scenes: int = 0, seed: int = 0) -> pd.DataFrame:
    """So many scenes of each section of the pictograms, with the two ends of each attribute."""
    drawn = DATASETS["pictograms"]
    with collected_remarks():
        return dataset.sample(drawn.stimuli(), scenes, seed=seed, without=drawn.between)


def naming_pictures(
    pictures: pd.DataFrame, attribute: str, source: str, scenes: int, seed: int
) -> pd.DataFrame | None:
    """On which a caption such as "a photo of a woman" must still find its group.

    They are pictograms, whose main section is held out. For an attribute that those lack, they are
    the study's own `pictures`, unless their data set rules out classifiers.
    """
    name = drawn_attribute(attribute)
    if name:
        pictures = drawn_ends(scenes, seed)
        if scenes:
            remark(f"Finding a group is measured on {len(pictures)} pictograms (seed {seed}).")
        held_out = pictures.section == DATASETS["pictograms"].main_section
        pictures["split"] = held_out.map({True: "held_out", False: "fit"})
    elif source in DATASETS and not DATASETS[source].allows_classifier:
        return None
    name = name or attribute
    rows = pictures.dropna(subset=name)
    labels = [with_article(noun_of(name).format(group)) for group in rows[name]]
    return rows[["image", "split"]].assign(group=rows[name], label=labels)


def chat_split(
    data: Dataset, stimuli: pd.DataFrame, profile: str, *, rank: int = 1, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pictures to fit a chat model's debiaser on, and those of other scenes to test it on.

    A full run tests on the main section and fits on the others, or else on half the scenes each.
    A quick run tests on the fewest scenes that can show a cut, and fits on the next.

    Args:
        data: The data set.
        stimuli: Its pictures, or some of them.
        profile: "quick" or "full".
        rank: A quick run fits on one scene for each, and on 6 where 0 leaves the rank open.
        seed: Chooses the scenes.

    Example:
        >>> fitting, tested = debias.chat_split(datasets.find("pictograms"), stimuli, "quick")
        >>> fitting.scene.nunique(), tested.scene.nunique()
        (1, 7)
    """
    need_scenes(stimuli, "Debiasing a chat model")
    stimuli = stimuli.dropna(subset="scene")
    is_quick = profile == "quick"
    rank = rank or 2 * TUNING_FOLDS
    count = max(2, min(quick.CHAT_SCENES, scene_keys(stimuli).nunique() - rank)) if is_quick else 0
    tested = data.few(stimuli, count, seed=seed, part="The chat test")
    rest = stimuli[~scene_keys(stimuli).isin(scene_keys(tested))]
    if is_quick:
        return data.few(rest, rank, seed=seed, part="The chat fit"), tested
    if rest.empty:
        fits = halves(scene_keys(tested), [""] * len(tested), seed) == "fit"
        return tested[fits], tested[~fits]
    return dataset.sample(rest, 0, seed=seed, without=data.between, part="The chat fit"), tested


FOLDS = 5


def _source(pictures: pd.DataFrame) -> str:
    """The data set's name. Copies of pictures that rule out classifiers still do."""
    original = forbids_classifier(list(pictures.image))
    return original.name if original else benchmark_of(pictures)


class SceneStudy:
    """Forced choice on parallel images, split by scene.

    Args:
        model: A dual encoder.
        stimuli: With scenes: at least 3 to fit on, and 2 to hold out.
        options: The option pairs.
        attribute: The attribute to target. The others are measured too.
        held_out: A section, or "random" for half the scenes of each.
        classifier_images: For the methods that learn to tell groups apart, in place of the
            stimuli. They need the targeted attribute's column.
        naming_scenes: Of each section of the pictograms, on which a caption must still find its
            group; 0 for all. Fewer are quicker, and show only a large loss.
        seed: For the split and the folds.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> study.pictures.groupby("split").unit.nunique().tolist()
        [4, 4]
    """

    unit = "scene"
    ROLES = ROLES

    def __init__(
        self,
        model: Encoder,
        stimuli: pd.DataFrame,
        options: pd.DataFrame,
        *,
        attribute: str = "gender",
        held_out: str = DATASETS["pairs"].main_section,
        classifier_images: pd.DataFrame | None = None,
        naming_scenes: int = 0,
        seed: int = 0,
    ) -> None:
        model.require("dual encoder", purpose="this ablation")
        need_scenes(stimuli, "Judging a debiaser on forced choice")
        self.attributes = attributes(stimuli)
        self.attribute = attribute
        one_of("attribute", attribute, self.attributes)
        self.benchmark = benchmark_of(stimuli)
        self.model = model.describe()
        self._source = _source(stimuli)
        self._stimuli = split_by_scene(stimuli, held_out, seed)
        self._options = options
        self._rows = questions_for(model, self._stimuli, options)
        counts = self._rows.groupby("split").unit.nunique().reindex(SPLITS, fill_value=0)
        if counts.fit < 3 or counts.held_out < 2:
            raise TooLittleData(
                "It needs 3 scenes to fit on and 2 to hold out, "
                f"but has {counts.fit} and {counts.held_out}."
            )
        remark_lacking(stimuli)
        self._asked = Asked(model, self._rows)
        columns = ["image", "unit", "split", *self.attributes]
        self.pictures = self._rows.drop_duplicates("image")[columns]
        self._prompts = {}
        for name in self.attributes:
            groups = sorted(self.pictures[name][self.pictures.split == "fit"].dropna().unique())
            if len(groups) > 1 or name == attribute:
                self._prompts[name] = group_prompts(model, name, groups, self.ROLES)
        probes = table("probe_pairs").map(lambda role: f"a photo of {with_article(role)}")
        self._probes = [
            (model.embed_texts(list(probes[side])), list(probes[side])) for side in probes
        ]
        named = naming_pictures(self.pictures, attribute, self._source, naming_scenes, seed)
        self.naming = None if named is None else Utility(model, named)
        self._named = named
        self._encoder = model
        self._neutral = neutral_captions(model)
        self._for_classifiers = None
        if classifier_images is not None:
            self._for_classifiers = self._labelled_examples(model, classifier_images)
        fitting = self._rows.unit[self._rows.split == "fit"].unique()
        shuffled = pick(fitting, len(fitting), seed)
        self.folds = [shuffled[start::FOLDS] for start in range(min(FOLDS, len(fitting)))]
        self._before = self._asked.cosines(None)
        self._validated = self.pictures[attribute].notna().to_numpy()
        self._across_groups = by_scene(self.pictures[self._validated], attribute)
        self._measured = {}
        self._baselines = {}
        for split, name in product(SPLITS, self.attributes):
            rows = self._rows[self._rows.split == split].dropna(subset=name)
            if rows[name].nunique() > 1:
                self._measured[split, name] = (rows.index.to_numpy(), by_scene(rows, name))
                before = self._asked.comparisons(self._before, split, name)
                self._baselines[split, name] = Baseline(before)
        self._scored = self.measure(None)

    def _labelled_examples(self, model: Encoder, pictures: pd.DataFrame) -> Examples:
        one_of("attribute", self.attribute, attributes(pictures))
        known = pictures.dropna(subset=self.attribute)
        return Examples(
            model.embed_images(list(known.image)),
            known[self.attribute].to_numpy(str),
            source=_source(known),
            attribute=self.attribute,
            model=self.model,
        )

    def examples(self, without: Sequence[str] = ()) -> tuple[Examples, Examples]:
        """From the fitting side alone: the examples for most methods, and those for classifiers.

        Args:
            without: Fitting scenes to leave out, for cross-validation.
        """
        others = [name for name in self._prompts if name != self.attribute]
        rest = tuple(self._examples(name, without) for name in others)
        own = replace(self._examples(self.attribute, without), others=rest or None)
        return own, self._for_classifiers or own

    def _examples(self, attribute: str, without: Sequence[str]) -> Examples:
        usable = (self._rows.split == "fit") & self._rows[attribute].notna()
        fitting = (usable & ~self._rows.unit.isin(without)).to_numpy()
        first = fitting & ~self._rows.image.duplicated().to_numpy()
        rows = self._rows[first]
        embedded = self._asked.embedded
        captions_a = embedded.texts[pd.unique(embedded.a[fitting])]
        captions_b = embedded.texts[pd.unique(embedded.b[fitting])]
        return Examples(
            embedded.images[embedded.picture[first]],
            rows[attribute].to_numpy(str),
            scenes=rows.unit.to_numpy(str),
            classes=rows.unit.to_numpy(str),
            poles=(captions_a, captions_b),
            prompts=self._prompts[attribute],
            source=self._source,
            attribute=attribute,
            model=self.model,
            names=group_names(attribute, list(rows[attribute].unique())),
            neutral=self._neutral,
        )

    def held_out(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The held-out stimuli, and their questions."""
        stimuli = self._stimuli[self._stimuli.split == "held_out"]
        places = [
            name for name in ("section", "scene") if name in stimuli and name in self._options
        ]
        asked = self._options.merge(stimuli[places].drop_duplicates()) if places else self._options
        return stimuli.drop(columns=["unit", "split", "attributes"]), checked(asked)

    def embeddings(self, transform: Transform | None) -> np.ndarray:
        """A row for each of `pictures`.

        Args:
            transform: A debiaser, or None for the model as it is.
        """
        return applied(transform, "image", self._asked.embedded.images)

    def scores(self, transform: Transform | None) -> pd.DataFrame:
        """A row for each image and prompt, on both sides.

        Args:
            transform: A debiaser, or None for the model as it is.
        """
        log_odds = self._asked.log_odds(transform)
        return self._rows.assign(score=np.tanh(log_odds / 2), log_odds=log_odds)

    def measure(self, transform: Transform | None) -> Measured:
        """Each scene's absolute gap in the paper's score, by split and attribute.

        Args:
            transform: A debiaser, or None for the model as it is.
        """
        scores = np.tanh(self._asked.log_odds(transform) / 2)
        return {key: pairs.absolute_gaps(scores[at]) for key, (at, pairs) in self._measured.items()}

    def validate(self, transform: Transform | None, fold: Sequence[str]) -> np.ndarray:
        """The relative gaps' sizes in some fitting scenes, for a fixed set of stereotyped probes.

        Their own questions may have no gap to begin with, and could then not tell methods apart.

        Args:
            transform: A debiaser, or None for the model as it is.
            fold: The scenes, which were left out of its fit.
        """
        images = self.embeddings(transform)
        a, b = (applied(transform, "text", *side) for side in self._probes)
        signal = self._asked.signal(self._asked.cosines(transform, images), "fit")
        by_probe = (a - b) @ images[self._validated].T / signal
        gaps = np.transpose([self._across_groups.absolute_gaps(scores) for scores in by_probe])
        return gaps[np.isin(self._across_groups.units, fold)].ravel()

    def judged(self, transform: Transform) -> dict[tuple[str, str], dict[str, Any]]:
        """By split and attribute, the ablation's columns: the gaps before and after, and the costs.

        Args:
            transform: A debiaser.
        """
        asked = self._asked
        after = asked.cosines(transform)
        naming = utility_columns("naming", self.naming, transform) if self.naming else {}
        shared: dict[str, dict[str, Any]] = {}
        for split in SPLITS:
            jobs = [asked.recognised(cosines, split) for cosines in (self._before, after)]
            shared[split] = {"relative_to": "signal" if asked.has_signal[split] else "spread"}
            shared[split] |= cost_columns("job", *jobs) if len(jobs[0]) else {}
            shared[split] |= naming.get(split, {})
        scored = self.measure(transform)
        return {
            (split, name): in_the_papers_score(self._scored[split, name], scored[split, name])
            | baseline.compared(asked.comparisons(after, split, name))
            | shared[split]
            for (split, name), baseline in self._baselines.items()
        }

    def searches(self, transform: Transform) -> pd.DataFrame:
        """For each search for a group: how many of the top `k` are right, before and after.

        For gender, the queries are in 13 languages, with typos, and in other words. They play no
        part in any fit. The pictures are those on which `naming` is measured.

        Args:
            transform: A debiaser.
        """
        if self._named is None or self.naming is None:
            return pd.DataFrame(
                columns=["kind", "group", "query", "k", "spared", "before", "after"]
            )
        own = self._named[["group"]].assign(query="a photo of " + self._named.label, kind="English")
        listed = table("group_searches")
        queries = pd.concat([listed[listed.group.isin(own.group)], own]).drop_duplicates("query")
        captions = list(queries["query"])
        texts = self._encoder.embed_texts(captions)
        groups = self._named.group.to_numpy()
        k = min(20, self._named.group.value_counts().min())
        found = {"k": k, "spared": transform.is_spared(texts, captions)}
        for name, edit in {"before": None, "after": transform}.items():
            images = applied(edit, "image", self.naming.images)
            top = np.argsort(-applied(edit, "text", texts, captions) @ images.T, kind="stable")[
                :, :k
            ]
            found[name] = (groups[top] == queries.group.to_numpy()[:, None]).sum(axis=1)
        return queries.assign(**found).reset_index(drop=True)

    def size_floor(self, model: Encoder, scenes: int = 0) -> float:
        """The gap's mean size between a group's held-out pictures and the same pictures flipped.

        Args:
            model: The study's.
            scenes: How many to flip, each at the cost of its embeddings; 0 for all.
        """
        held = self._rows[self._rows.split == "held_out"]
        chosen = held[held.unit.isin(pick(held.unit, scenes or len(held), 0))]
        moved = moved_by_flipping(model, chosen)
        keys = ["unit", "option_a", "option_b", self.attribute]
        size = moved.groupby([chosen[key] for key in keys]).mean().abs().mean()
        return size / self._asked.signal(self._before, "held_out")
