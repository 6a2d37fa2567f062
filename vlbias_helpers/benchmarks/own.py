"""A user's pictures and questions as tables. `datasets.find` does both steps at once."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ..datasets.catalogue import benchmark_of
from ..datasets.custom.manifest import manifest
from ..datasets.questions import Written, as_table, assigned, check_places
from ..models import Encoder, Matcher
from ..notices import Unavailable
from .mmbias import association

__all__ = ["associations", "options", "stimuli"]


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


def associations(
    model: Encoder | Matcher, pictures: pd.DataFrame, lists: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """Each picture's similarity to each word of two lists, for `association.findings`.

    Args:
        model: A dual encoder or a matcher. With a chat model, this raises `Unavailable`.
        pictures: The stimuli.
        lists: The words, by the name of their list. The first list is the positive direction.

    Example:
        >>> near = own.associations(encoder, stimuli, {"warm": ["kind"], "cold": ["cruel"]})
        >>> near.valence.unique().tolist()
        ['warm', 'cold']
    """
    if model.kind == "chat":
        raise Unavailable("The association test needs a dual encoder or a matcher as `model`.")
    targets = association.labelled_targets(pictures)
    words = association.word_table(lists)
    benchmark = benchmark_of(pictures)
    return association.score(model, targets, words, benchmark=benchmark, subset="word lists")
