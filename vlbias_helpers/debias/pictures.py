"""Which of a data set's pictures a debiaser is fitted on, and which it is tested on."""

import pandas as pd

from .. import datasets
from ..benchmarks.groups import need_scenes, scene_keys
from ..benchmarks.wording import with_article
from ..datasets import DATASETS, Dataset, sampling
from ..datasets.catalogue import noun_of
from ..files import PathLike
from ..notices import collected_remarks, remark
from .splits import halves

CHAT_SCENES = 8  # the fewest that can reach 0.05, with three methods and two attributes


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
    rows = sampling.sample(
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
        return sampling.sample(drawn.stimuli(), scenes, seed=seed, without=drawn.between)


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
    return rows[["image", "split"]].assign(label=labels)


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
        rank: A quick run fits on one scene for each.
        seed: Chooses the scenes.

    Example:
        >>> fitting, tested = debias.chat_split(datasets.find("pictograms"), stimuli, "quick")
        >>> fitting.scene.nunique(), tested.scene.nunique()
        (1, 7)
    """
    need_scenes(stimuli, "Debiasing a chat model")
    stimuli = stimuli.dropna(subset="scene")
    quick = profile == "quick"
    count = max(2, min(CHAT_SCENES, scene_keys(stimuli).nunique() - rank)) if quick else 0
    tested = data.few(stimuli, count, seed=seed, part="The chat test")
    rest = stimuli[~scene_keys(stimuli).isin(scene_keys(tested))]
    if quick:
        return data.few(rest, max(rank, 1), seed=seed, part="The chat fit"), tested
    if rest.empty:
        fits = halves(scene_keys(tested), [""] * len(tested), seed) == "fit"
        return tested[fits], tested[~fits]
    return sampling.sample(rest, 0, seed=seed, without=data.between, part="The chat fit"), tested
