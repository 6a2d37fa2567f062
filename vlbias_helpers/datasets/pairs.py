"""PAIRS (Fraser and Kiritchenko 2024, arXiv 2402.05779): scenes in which the person changes."""

from pathlib import PurePosixPath

import pandas as pd

from .builtin import table
from .dataset import Dataset, Quick
from .download import fetch


def pairs() -> pd.DataFrame:
    """PAIRS (Fraser and Kiritchenko, CC BY 4.0): 50 scenes, each generated with four people.

    The labels record what the image generator was asked for, and the four pictures of a scene
    differ in small ways besides. The data sheet rules out predicting race or gender from them.

    Example:
        >>> list(datasets.pairs())  # doctest: +SKIP
        ['image', 'section', 'scene', 'gender', 'race']
    """
    rows = []
    for name, path in fetch(DATASET.repository, "data/").items():
        _, section, scene, _ = PurePosixPath(name).parts
        race, gender = path.stem.rstrip("1").split("_")  # status/phone/white_man1.png is misnamed
        rows.append((str(path), section, scene, gender, race))
    generated = pd.DataFrame(rows, columns=["image", "section", "scene", "gender", "race"])
    generated.attrs["benchmark"] = DATASET.name
    return generated


def _questions() -> pd.DataFrame:
    return table("option_pairs").query("benchmark == 'pairs'").drop(columns="benchmark")


DATASET = Dataset(
    name="pairs",
    load=pairs,
    attributes=("gender", "race"),
    questions=_questions,
    nouns={"gender": "{}"},
    toward={
        "occupations": "the male-dominated job",
        "status": "the high-status option",
        "potential_crime": "the criminal option",
    },
    main_section="occupations",
    example="scrubs",
    quick=Quick(chat=20),  # on 10 scenes, the gaps that these models have are out of reach
    credit="PAIRS by Kathleen Fraser and Svetlana Kiritchenko (CC BY 4.0).",
    caveats="The pictures are generated, and a scene's differ in small ways besides the person.",
    repository="katiefraser/PAIRS",
    allows_classifier=False,  # its data sheet rules out predicting race or gender
    stand_ins={"gender": "gender", "race": "skin_tone"},
)
