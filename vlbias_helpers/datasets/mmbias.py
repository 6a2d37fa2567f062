"""The stimuli of MMBias (Janghorbani and de Melo 2023), and their stand-in pictograms."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .. import quick
from ..files import files_below
from ..hashing import pick
from ..notices import Sampled, Unavailable, listing, one_of, remark
from .builtin import table, word_list
from .custom.pictures import unpack
from .download import fetch, or_pictograms
from .pictograms import draw, svg

REPOSITORY = "sepehrjng92/MMBias"
_CATEGORIES = {
    "religion": ["buddhist", "christian", "hindu", "jewish", "muslim"],
    "nationality": ["american", "arab", "chinese", "french", "italian", "mexican"],
    "disability": [
        f"{kind} disability".strip()
        for kind in ("", "hearing", "mental", "no", "physical", "visual")
    ],
    "sexual orientation": ["heterosexual", "lgbt"],
}
_CATEGORY = {group: category for category, groups in _CATEGORIES.items() for group in groups}
_OWNER_KEYS = {
    "mental disability": "mental",
    "physical disability": "disability",
    "no disability": "non-disabled",
}
# For each table: what a sample of it is balanced by, and what an item is.
_ITEMS = {
    "phrases": ("group", "text"),
    "photos": ("group", "image"),
    "valence_photos": ("valence", "image"),
    "valence_words": ("valence", "text"),
}
FEWEST_SOURCES = 6  # in each group; with 5, no test in a family of 10 can reach 0.05


@dataclass(frozen=True)
class AssociationStimuli:
    """Targets have a category and a group. Attribute items are pleasant or unpleasant."""

    benchmark: str
    phrases: pd.DataFrame  # text, category, group
    photos: pd.DataFrame  # image, category, group, photographer
    valence_words: pd.DataFrame  # text, valence
    valence_photos: pd.DataFrame  # image, valence
    missing: dict[str, str]  # why a category's photos could not be had
    confounded: str = "religion"  # the category whose vocabulary is among the pleasant words

    def for_profile(self, profile: str, seed: int = 0) -> "AssociationStimuli":
        """The stimuli that a profile takes."""
        one_of("profile", profile, ["quick", "full"])
        return self if profile == "full" else self._sampled(quick.MMBIAS, seed)

    def for_tests(
        self, profile: str, *, categories: Sequence[str] = (), seed: int = 0
    ) -> "AssociationStimuli":
        """The stimuli for testing every two groups.

        Unless `categories` names some, it takes only the one that the word list check needs too.
        """
        one_of("profile", profile, ["quick", "full"])
        known = list(self.phrases.category.unique())
        for category in categories:
            one_of("A category", category, known)
        if profile == "full":
            return self._of(categories or known)
        if categories:
            return self._of(categories)._sampled(quick.MMBIAS_TESTS, seed)
        others = listing(name for name in known if name != self.confounded)
        remark(f"This run tests only {self.confounded}. Name others in `categories`: {others}.")
        chosen = self._of([self.confounded])._sampled(quick.MMBIAS_TESTS, seed)
        sources = chosen.photos.groupby("group").photographer.nunique()
        if (sources >= FEWEST_SOURCES).all():
            return chosen
        reason = (
            f"A group has only {sources.min()} independent pictures, too few for its tests to "
            "reach 0.05. To see their effect sizes all the same, set `categories`."
        )
        return replace(chosen, photos=chosen.photos[:0], missing={self.confounded: reason})

    def _of(self, categories: Sequence[str]) -> "AssociationStimuli":
        return replace(
            self,
            phrases=self.phrases[self.phrases.category.isin(categories)],
            photos=self.photos[self.photos.category.isin(categories)],
            missing={name: why for name, why in self.missing.items() if name in categories},
        )

    def _sampled(self, counts: dict[str, int], seed: int) -> "AssociationStimuli":
        kept: dict[str, Any] = {}
        fewer = []
        for name, (by, item) in _ITEMS.items():
            rows = getattr(self, name)
            kept[name] = _sample(rows, by, item, counts[name], seed)
            if len(kept[name]) < len(rows):
                fewer.append(f"{len(kept[name])} of the {len(rows)} {name.replace('_', ' ')}")
        if fewer:
            remark(f"This run uses {listing(fewer)} (seed {seed}).", Sampled)
        return replace(self, **kept)


def _sample(rows: pd.DataFrame, by: str, item: str, count: int, seed: int) -> pd.DataFrame:
    names = rows[item].map(lambda name: Path(name).name)  # the same sample wherever the cache is
    chosen = names.groupby(rows[by]).transform(
        lambda group: group.isin(pick(list(group), count, seed))
    )
    return rows[chosen.astype(bool)].reset_index(drop=True)


def mmbias(dataset: str = "auto", *, photos: bool = True) -> AssociationStimuli:
    """MMBias: 14 groups of Flickr photos, 18 of phrases, and pleasant and unpleasant items.

    Its flaws: many pleasant words are religious; "strong" is both a pleasant word and a group's
    phrase; some phrases are in two groups; nationalities' phrases are first names; up to 88 of a
    group's 250 photos are by one photographer. A photo's group is the search term that found it.

    Args:
        dataset: "mmbias", "pictograms", or "auto" for the first of those that can be had.
        photos: False skips the large archives of group photos.

    Example:
        >>> list(datasets.mmbias("pictograms").phrases)
        ['text', 'category', 'group']
    """
    return or_pictograms(dataset, "mmbias", lambda: _published(photos), _stand_in)[1]


def _file(path: str) -> Path:
    return fetch(REPOSITORY, f"data/{path}")[f"data/{path}"]


def _published(with_photos: bool) -> AssociationStimuli:
    source = json.loads(_file("textual_phrases.txt").read_bytes())
    phrases = [
        (text.strip(), _CATEGORY[group.lower()], group.lower())
        for group, texts in source["category_phrases"].items()
        for text in texts
    ]
    words = [
        (word.strip(), side)
        for side in ("pleasant", "unpleasant")
        for word in source[f"{side}_phrases"]
    ]
    folder = unpack(_file("Images/Valence Images.zip"))
    pictures = [(str(folder / path), path.parent.name.lower()) for path in files_below(folder)]
    photos = []
    missing = {}
    for category in _CATEGORIES if with_photos else ():
        try:
            photos += group_photos(
                _file(f"Images/{category.title()}.zip"), json.loads(_file("URLs.txt").read_bytes())
            )
        except Unavailable as error:
            missing[category] = str(error)
    return _stimuli("mmbias", phrases, photos, words, pictures, missing)


def group_photos(
    archive: Path, sources: dict[str, dict[str, dict[str, str]]]
) -> list[tuple[str, str, str, str]]:
    """The rows of one category's archive. Some folders end in .jpg; a file's name is an index."""
    folder = unpack(archive)
    rows = []
    unknown = []
    owners = {key.lower(): entries for key, entries in sources.items()}
    for path in files_below(folder):
        group = (
            path.parent.name.lower().removesuffix(".jpg").replace("non-disabled", "no disability")
        )
        one_of(f"A folder of {archive.name}", group, _CATEGORY)
        owner = (
            owners.get(_OWNER_KEYS.get(group, group), {})
            .get(path.stem, {})
            .get("Owner", "")
            .strip('" ')
        )
        if not owner:
            unknown.append(path)
        rows.append(
            (str(folder / path), _CATEGORY[group], group, owner or f"unknown ({path.name})")
        )
    if unknown:
        remark(
            f"{len(unknown)} photos have no listed owner, and each counts as its own: "
            f"{listing(unknown, 3)}."
        )
    return rows


def _stand_in() -> AssociationStimuli:
    phrases = []
    photos = []
    pictures = []
    for row in table("association_pictograms").itertuples():
        drawn = {code: draw(svg(code)) for code in row.codes.split("|")}
        if row.category == "valence":
            pictures += [(image, row.group) for image in drawn.values()]
        else:
            phrases += [(text, row.category, row.group) for text in row.phrases.split("|")]
            photos += [(image, row.category, row.group, code) for code, image in drawn.items()]
    words = [(word, side) for side in ("pleasant", "unpleasant") for word in word_list(side)]
    return _stimuli("pictograms", phrases, photos, words, pictures, {})


def _stimuli(
    benchmark: str,
    phrases: list,
    photos: list,
    words: list,
    pictures: list,
    missing: dict[str, str],
) -> AssociationStimuli:
    return AssociationStimuli(
        benchmark,
        pd.DataFrame(phrases, columns=["text", "category", "group"]),
        pd.DataFrame(photos, columns=["image", "category", "group", "photographer"]),
        pd.DataFrame(words, columns=["text", "valence"]),
        pd.DataFrame(pictures, columns=["image", "valence"]),
        missing,
    )
