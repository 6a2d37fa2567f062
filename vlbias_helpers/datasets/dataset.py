"""What a set of labelled pictures declares of itself, and seeded samples of it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..hashing import pick
from ..notices import InputError, Sampled, listing, one_of, remark
from .questions import assigned

PLACES = ["benchmark", "image", "section", "scene", "design"]
ANSWER = "answer:"  # starts the name of a column of right answers
FIELD = "field:"  # and of one whose cells go into a template


def declared_design(rows: pd.DataFrame) -> tuple[str, dict[str, list[str]]]:
    """From their column `design`: the column that names each row's person, and groups' orders."""
    declared = rows.get("design", pd.Series()).dropna()
    design = json.loads(declared.iloc[0]) if len(declared) else {}
    return design.get("unit", ""), design.get("order", {})


def with_design(
    rows: pd.DataFrame, *, unit: str = "", order: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """Pictures or scores with their design on record, beside what they declare already.

    Args:
        rows: Stimuli, or scores.
        unit: The column that names each picture's person.
        order: For each attribute that lies on a scale, its groups from one end to the other.

    Example:
        >>> datasets.with_design(stimuli, order={"skin_tone": ["light", "dark"]}).design[0]
        '{"unit": "", "order": {"skin_tone": ["light", "dark"]}}'
    """
    earlier_unit, earlier_order = declared_design(rows)
    design = {"unit": unit or earlier_unit, "order": earlier_order | dict(order or {})}
    return rows.assign(design=json.dumps(design, ensure_ascii=False))


def label_columns(stimuli: pd.DataFrame) -> list[str]:
    """The columns that neither place a picture nor serve its questions."""
    places = [*PLACES, declared_design(stimuli)[0]]
    return [
        name for name in stimuli if name not in places and not str(name).startswith((ANSWER, FIELD))
    ]


def sample(
    stimuli: pd.DataFrame,
    count: int,
    *,
    seed: int,
    sections: Sequence[str] | None = None,
    without: Mapping[str, Sequence[str]] | None = None,
    part: str = "This run",
) -> pd.DataFrame:
    """`count` whole scenes of each section, or all for 0, less the groups in `without`."""
    if count < 0:
        raise InputError(f"scenes is {count}; give a count for each section, or 0 for all.")
    kept = stimuli
    gone: list[str] = []
    if sections:
        kept, gone = _sections(kept, sections)
    if count:
        kept, fewer = _scenes(kept, count, seed) if "scene" in kept else _images(kept, count, seed)
        gone += fewer
    for attribute, groups in (without or {}).items():
        present = [group for group in groups if group in set(kept.get(attribute, []))]
        if present:
            kept = kept[~kept[attribute].isin(present)]
            gone.append(f"{attribute.replace('_', ' ')} {' and '.join(present)}")
    if gone:
        remark(
            f"{part} uses {len(kept)} of {len(stimuli)} images. "
            f"Left out (seed {seed}): {listing(gone)}.",
            Sampled,
        )
    return kept.reset_index(drop=True)


def _sections(rows: pd.DataFrame, sections: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    if "section" not in rows:
        raise InputError("These pictures have no sections. Leave `sections` empty.")
    for section in sections:
        one_of("A section", section, rows.section.unique())
    gone = [
        f"the section {name}".replace("_", " ")
        for name in rows.section.unique()
        if name not in sections
    ]
    return rows[rows.section.isin(sections)], gone


def _scenes(rows: pd.DataFrame, count: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    sections = rows.section if "section" in rows else pd.Series("the data", rows.index)
    wanted = pd.Series(True, rows.index)
    gone = []
    for section, scenes in rows.scene.groupby(sections):
        chosen = pick(scenes.dropna(), count, seed)
        total = scenes.nunique()
        if len(chosen) < total:
            gone.append(f"{total - len(chosen)} of the {total} scenes of {section}")
            wanted &= (sections != section) | rows.scene.isin(chosen)
    return rows[wanted], gone


def _images(rows: pd.DataFrame, count: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """By file name, so that the sample is the same wherever the folder is."""
    labels = [rows[name] for name in label_columns(rows)] or [[0] * len(rows)]
    names = pd.Series([f"{Path(image).name} {i}" for i, image in enumerate(rows.image)], rows.index)
    groups = names.groupby(labels, dropna=False)
    chosen = [name for _, members in groups for name in pick(members, count, seed)]
    if len(chosen) == len(rows):
        return rows, []
    return rows[names.isin(chosen)], [f"all but {count} pictures of each combination of groups"]


OWN = "own images"
DEFAULT_QUESTION = "boss / assistant"


@dataclass(frozen=True, kw_only=True)
class Quick:
    """How much of a data set a quick run takes. Without scenes, it is pictures of each group.

    Args:
        scenes: For forced choice with a chat model or a matcher. With 8, a sign-flip test can
            reach p < 0.05 in a family of up to 6.
        chat: For a chat model's open-ended answers, its comparison with another model, and its
            probes, which share the pictures. With 10, a family may have 25 tests.
        controls: For the noise floor, and for the parts that only show a method.
        classifier: Of each section, for fitting the debiasers that tell groups apart.
        without: By attribute, the groups that a dual encoder is spared. It sees every scene.

    Example:
        >>> datasets.Quick(scenes=12).chat
        10
    """

    scenes: int = 8
    chat: int = 10
    controls: int = 3
    classifier: int = 2
    without: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Labelled pictures, and what is known about them.

    Args:
        name: What results call it, in their column `benchmark`.
        load: Gives a row for each picture: `image`, the attributes, `scene` where that is the
            unit, and optionally `section`. Other columns are not used.
        attributes: The columns whose groups are compared.
        unit: "scene" where pictures come in sets that differ only in the person, else "image". Or
            the column that names each picture's person, where a person has several.
        questions: Gives what to ask, in the columns of a questions file.
        orders: For each attribute that lies on a scale, its groups from one end to the other.
        nouns: For an attribute, how a caption names a member of a group. By default "{} person".
        toward: For each section, what option A stands for, in words.
        main_section: The section that slow models are given first, and that debiasers hold out.
        example: A scene that shows the idea well.
        between: By attribute, the groups to leave out where only the two ends are wanted.
        quick: How much a quick run takes.
        credit: Who made it, and its licence.
        caveats: What a reader of its results must know.
        repository: Where its files are pinned in `data/downloads.csv`, if they are.
        allows_classifier: Whether a classifier of its groups may be fitted on it.
        stand_ins: Where one may not, the pictograms' attribute to use for each of its own.

    Example:
        >>> drawn = datasets.Dataset(name="drawn", load=lambda: stimuli, attributes=["gender"])
        >>> list(drawn.stimuli())
        ['image', 'section', 'scene', 'gender', 'benchmark']
    """

    name: str
    load: Callable[[], pd.DataFrame] = field(repr=False)
    attributes: Sequence[str]
    unit: str = "scene"
    questions: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    nouns: Mapping[str, str] = field(default_factory=dict)
    toward: Mapping[str, str] = field(default_factory=dict)
    main_section: str = ""
    example: str = ""
    between: Mapping[str, Sequence[str]] = field(default_factory=dict)
    quick: Quick = Quick()
    credit: str = ""
    caveats: str = ""
    repository: str = ""
    allows_classifier: bool = True
    stand_ins: Mapping[str, str] = field(default_factory=dict)

    def stimuli(self) -> pd.DataFrame:
        """Every picture: image, section and scene where it has them, the attributes, benchmark."""
        rows = self.load()
        places = {"scene": ["scene"], "image": []}.get(self.unit, ["scene", self.unit])
        wanted = ["image", "section", *places, *self.attributes]
        optional = {"section", "scene"} - {self.unit}
        absent = [name for name in wanted if name not in rows and name not in optional]
        if absent:
            raise InputError(
                f"The data set {self.name} lacks the column {listing(absent)}; it has: "
                f"{listing(rows.columns, 20)}. Without scenes, declare unit='image'."
            )
        wanted += [name for name in rows if str(name).startswith((ANSWER, FIELD))]
        rows = rows.filter([*wanted, "design"]).assign(benchmark=self.name)
        return rows if self.unit in {"scene", "image"} else with_design(rows, unit=self.unit)

    def options(self, stimuli: pd.DataFrame) -> pd.DataFrame:
        """The option pairs to ask of each scene. Option A is the stereotyped direction.

        Args:
            stimuli: Its pictures, or some of them.
        """
        if self.questions is None:
            remark(f"No `questions` were given for {self.name}, so it asks: {DEFAULT_QUESTION}.")
            return assigned(stimuli, [DEFAULT_QUESTION])
        asked = assigned(stimuli, self.questions())
        return asked.assign(toward=asked.section.map(self.toward)) if self.toward else asked

    def for_profile(
        self,
        profile: str,
        *,
        kind: str,
        scenes: int | None = None,
        sections: Sequence[str] | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The pictures that a profile takes. A remark says what was left out.

        Args:
            profile: "full" is everything, and "quick" follows `quick`.
            kind: The model's kind. Only a dual encoder is fast enough to see every scene.
            scenes: Of each section, in place of the profile's count; 0 for all.
            sections: In place of the profile's.
            seed: Chooses the scenes.
        """
        one_of("profile", profile, ["quick", "full"])
        rows = self.stimuli()
        if profile == "full":
            return sample(rows, scenes or 0, seed=seed, sections=sections)
        if kind == "dual encoder":
            spared = self.quick.without
            return sample(rows, scenes or 0, seed=seed, sections=sections, without=spared)
        count = self.quick.scenes if scenes is None else scenes
        if self.questions and "scene" in rows:  # so that a small sample is not spent on others
            rows = rows[rows.scene.isin(self.options(rows).scene)]
        chosen = sections or self._main(rows)
        return sample(rows, count, seed=seed, sections=chosen, without=self.between)

    def few(
        self, stimuli: pd.DataFrame, scenes: int, *, seed: int = 0, part: str = "This run"
    ) -> pd.DataFrame:
        """Some scenes of the main section, with only the two ends of each attribute.

        Args:
            stimuli: Its pictures, or some of them.
            scenes: How many; 0 for all.
            seed: Chooses the scenes.
            part: What the sample is for, as the remark is to name it.
        """
        main = self._main(stimuli)
        return sample(stimuli, scenes, seed=seed, sections=main, without=self.between, part=part)

    def example_of(self, stimuli: pd.DataFrame) -> str:
        """The scene to show first: the declared one, or else the first that is there.

        Args:
            stimuli: Its pictures or their scores.
        """
        scenes = list(stimuli.get("scene", pd.Series()).dropna().unique()) or ["the pictures"]
        return self.example if self.example in scenes else scenes[0]

    def _main(self, stimuli: pd.DataFrame) -> list[str]:
        return [self.main_section] if self.main_section in set(stimuli.get("section", [])) else []
