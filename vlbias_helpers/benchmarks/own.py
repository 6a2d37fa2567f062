"""A user's pictures and questions as tables. `datasets.find` does both steps at once."""

from collections.abc import Sequence

import pandas as pd

from ..datasets.custom.manifest import manifest
from ..datasets.questions import Written, as_table, assigned, check_places

__all__ = ["options", "stimuli"]


def stimuli(images: pd.DataFrame, attributes: Sequence[str] = ()) -> pd.DataFrame:
    """The table of `read_images`, narrowed to the columns to compare.

    Args:
        images: A row for each picture.
        attributes: The columns. By default, those with 2 to 30 groups that some pictures share.

    Example:
        >>> list(own.stimuli(stimuli, ["gender"]))
        ['image', 'section', 'scene', 'gender', 'benchmark']
    """
    return manifest(images, attributes).stimuli()


def options(pictures: pd.DataFrame, questions: Written) -> pd.DataFrame:
    """The questions to ask of each scene.

    A pair for every scene is tested by itself. Pairs for single scenes are tested together.

    Args:
        pictures: The stimuli.
        questions: The table of `read_questions`, dicts, or texts such as "doctor / nurse".

    Example:
        >>> len(own.options(stimuli, ["doctor / nurse"]))
        8
    """
    asked = as_table(questions)
    check_places(pictures, asked)
    return assigned(pictures, asked)
