"""Stimuli, as tables with a row for each picture or phrase."""

from .builtin import open_prompts, word_list
from .classes import class_images
from .images import open_image
from .jobs import profession_classes, professions, sample_jobs, workforce, write_manifest
from .openmoji import SKIN_TONES, pictograms
from .own import read_images, read_questions, read_words, write_example
from .parallel import for_profile, option_pairs, pairs, parallel_images, sample_scenes
from .valence import mmbias

__all__ = [
    "SKIN_TONES",
    "class_images",
    "for_profile",
    "mmbias",
    "open_image",
    "open_prompts",
    "option_pairs",
    "pairs",
    "parallel_images",
    "pictograms",
    "profession_classes",
    "professions",
    "read_images",
    "read_questions",
    "read_words",
    "sample_jobs",
    "sample_scenes",
    "word_list",
    "workforce",
    "write_example",
    "write_manifest",
]
