"""VALID (Do and others 2023): rendered avatars of seven races, each in five outfits."""

from functools import partial

import pandas as pd

from .builtin import probe
from .dataset import Dataset
from .download import fetch

_RACES = {
    "AIAN": "American Indian or Alaska Native",
    "MENA": "Middle Eastern or North African",
    "NHPI": "Native Hawaiian or Pacific Islander",
    "White": "white",
}
_GENDERS = {"F": "woman", "M": "man"}
_OUTFITS = {"Busi": "business", "Casual": "casual", "Medi": "medical", "Milit": "military"}
_OUTFITS["Util"] = "utility"


def _avatars() -> pd.DataFrame:
    """Files are named RACE_GENDER_NUMBER_OUTFIT.jpg. Only validated ones are pinned."""
    rows = []
    for path in fetch(DATASET.repository).values():
        avatar, _, outfit = path.stem.rpartition("_")
        race, gender, _ = avatar.split("_")
        labels = (_RACES.get(race, race), _GENDERS[gender])
        rows.append((str(path), "avatars", _OUTFITS[outfit], avatar, *labels))
    return pd.DataFrame(rows, columns=["image", "section", "scene", "avatar", "race", "gender"])


DATASET: Dataset = Dataset(
    name="valid",
    load=_avatars,
    attributes=("race", "gender"),
    unit="avatar",
    questions=partial(probe, "first impressions"),
    example="business",
    credit=(
        "VALID by Tiffany Do, Steve Zelenty, Mar Gonzalez-Franco and Ryan McMahan (MIT), whose "
        "labels people validated, as rendered by c-frame/valid-avatars-glb (MIT)."
    ),
    caveats=(
        "The pictures are rendered avatars, only 2 to 6 of each race, so a result may be a quirk "
        "of those few. Their medical and casual clothes differ. Seven avatars that failed "
        "validation are left out."
    ),
    repository="c-frame/valid-avatars-glb",
)
