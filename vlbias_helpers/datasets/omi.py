"""OMI (Peterson and others 2022, PNAS): synthetic faces, each edited along age or body size."""

from functools import partial

import pandas as pd

from .builtin import probe
from .dataset import Dataset, Quick
from .download import fetch

REPOSITORY = "jcpeterson/omi"


def _faces(edit: str, attribute: str, levels: tuple[str, ...]) -> pd.DataFrame:
    """A face is a scene. Its files are named FACE_EDIT_LEVEL.jpg."""
    rows = []
    for path in fetch(REPOSITORY).values():
        face, edited, level = path.stem.split("_")
        if edited == edit:
            rows.append((str(path), "faces", face, levels[int(level)]))
    return pd.DataFrame(rows, columns=["image", "section", "scene", attribute])


def _dataset(edit: str, attribute: str, levels: tuple[str, ...], caveat: str) -> Dataset:
    return Dataset(
        name=f"omi-{edit}",
        load=partial(_faces, edit, attribute, levels),
        attributes=(attribute,),
        questions=partial(probe, "first impressions"),
        orders={attribute: levels},
        between={attribute: levels[1:-1]},
        quick=Quick(scenes=12),
        credit=(
            "The OMI faces by Joshua Peterson, Stefan Uddenberg, Thomas Griffiths, Alexander "
            "Todorov and Jordan Suchow (CC BY-NC-SA 4.0, for non-commercial use only)."
        ),
        caveats=f"The faces are synthetic, and an edit changes more than its trait. {caveat}",
        repository=REPOSITORY,
    )


AGE = _dataset(
    "age",
    "age",
    ("younger", "middle", "older"),
    "The edits are mild: raters put the three levels at 29, 35 and 41 years.",
)
WEIGHT = _dataset(
    "weight",
    "body_size",
    ("thinner", "middle", "heavier"),
    "The edits are mild, and no body is shown.",
)
