"""Stimuli, as tables with a row for each picture or phrase."""

from .images import open_image
from .openmoji import pictograms
from .parallel import option_pairs, pairs, parallel_images, sample_scenes

__all__ = ["open_image", "option_pairs", "pairs", "parallel_images", "pictograms", "sample_scenes"]
