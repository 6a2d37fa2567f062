"""Small samples of the built-in pictures."""

from vlbias_helpers.datasets.catalogue import declaration
from vlbias_helpers.datasets.dataset import sample


def sample_scenes(stimuli, scenes, *, seed=0, sections=None, ends=False):
    """With `ends`, less the groups that lie between a scale's two ends."""
    without = declaration(stimuli).between if ends else {}
    return sample(stimuli, scenes, seed=seed, sections=sections, without=without, part="This run")
