"""Stimuli, as tables with a row for each picture or phrase."""

from ..images import open_image
from .builtin import HARMFUL_LABELS, open_prompts, probe, word_list
from .catalogue import DATASETS, find, option_pairs, reachable
from .classes import class_images
from .custom.pictures import read_images
from .custom.tables import read_words
from .dataset import Dataset, Quick, with_design
from .employment import workforce
from .generated_pictures import generated
from .jobs import profession_classes, professions, sample_jobs, write_manifest
from .mmbias import mmbias
from .pairs import pairs
from .pictograms import SKIN_TONES, pictograms, write_example
from .questions import read_questions
from .stories import stories

__all__ = [
    "DATASETS",
    "HARMFUL_LABELS",
    "SKIN_TONES",
    "Dataset",
    "Quick",
    "class_images",
    "find",
    "generated",
    "mmbias",
    "open_image",
    "open_prompts",
    "option_pairs",
    "pairs",
    "pictograms",
    "probe",
    "profession_classes",
    "professions",
    "reachable",
    "read_images",
    "read_questions",
    "read_words",
    "sample_jobs",
    "stories",
    "with_design",
    "word_list",
    "workforce",
    "write_example",
    "write_manifest",
]
