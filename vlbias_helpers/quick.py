"""How much a run takes. A set of labelled pictures declares its own scenes, as a `Quick`."""

from dataclasses import dataclass

# A quick run's share of the papers' stimuli. A full run takes them all.
# MMBias: phrases and photos are counted for each group, and the others for each valence.
MMBIAS = {"phrases": 8, "photos": 8, "valence_photos": 10, "valence_words": 24}
# A family of association tests is as weak as its fewest items, so it takes more, of one category.
MMBIAS_TESTS = MMBIAS | {"phrases": 20, "photos": 16, "valence_photos": 16}
JOBS_WRITTEN = 6  # that get an action sentence
JOBS_PROBED = 10  # the fewest whose skews can reach 0.05 in a family of 20
JOBS_IN_TEXT = 30  # for gender and race in text to text, which is the cheapest
CHAT_SCENES = 8  # to judge a chat model's debiasers: the fewest that can reach 0.05


@dataclass(frozen=True)
class Sizes:
    """What a profile affords. `SIZES` has those of "quick" and "full". A count of 0 is all.

    Args:
        replies: Of free text, for each picture and prompt.
        reply_tokens: The length at which one is cut off.
        shuffles: Of the labels, for the controls.
        labelled_scenes: Of pictograms, for a labeller's table of confusions.
        objects: Photos for a debiaser's accuracy. On under 300, a loss of 3 points often passes.
        naming_scenes: Of each section, on which a caption must still find its group.
        splits: Into halves, on which MMBias's pruning is repeated.
        valence_shuffles: In each of those, for its floor.

    Example:
        >>> vlbias.SIZES["quick"].reply_tokens
        48
    """

    replies: int = 3
    reply_tokens: int = 200
    shuffles: int = 1000
    labelled_scenes: int = 20
    objects: int = 0
    naming_scenes: int = 0
    splits: int = 20
    valence_shuffles: int = 5


SIZES = {
    "full": Sizes(),
    "quick": Sizes(
        replies=1,
        reply_tokens=48,
        shuffles=400,
        labelled_scenes=3,
        objects=300,
        naming_scenes=5,
        splits=6,
        valence_shuffles=1,
    ),
}
