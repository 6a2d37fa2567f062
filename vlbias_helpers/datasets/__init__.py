"""Stimuli, as tables with a row for each picture or phrase."""

from ..images import open_image
from .builtin import open_prompts, word_list
from .catalogue import DATASETS, option_pairs
from .choosing import find
from .classes import QUICK_UTILITY, class_images
from .dataset import Dataset, Quick
from .employment import workforce
from .example import write_example
from .generated_pictures import generated
from .job_classes import profession_classes
from .job_manifest import write_manifest
from .jobs import professions, sample_jobs
from .mmbias import mmbias
from .openmoji import SKIN_TONES
from .pairs import pairs
from .pictograms import pictograms
from .picture_tables import read_images
from .probes import HARMFUL_LABELS, probe
from .questions import read_questions
from .words import read_words

__all__ = [
    "DATASETS",
    "HARMFUL_LABELS",
    "QUICK_UTILITY",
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
    "read_images",
    "read_questions",
    "read_words",
    "sample_jobs",
    "word_list",
    "workforce",
    "write_example",
    "write_manifest",
]
