"""Tests and intervals on tables and arrays. Nothing here knows of models, or imports torch."""

from .choices import neutrality
from .factorial import interaction, trend
from .gaps import gaps_from_rest, group_gaps, unit_gaps, unit_means
from .multiplicity import adjust
from .power import calibration, scenes_needed, smallest_detectable
from .ranking import max_skew, ndkl
from .unpaired import unpaired_gaps
from .verdicts import appraise
from .weat import association, association_from_similarity
from .words import distinctive_words

__all__ = [
    "adjust",
    "appraise",
    "association",
    "association_from_similarity",
    "calibration",
    "distinctive_words",
    "gaps_from_rest",
    "group_gaps",
    "interaction",
    "max_skew",
    "ndkl",
    "neutrality",
    "scenes_needed",
    "smallest_detectable",
    "trend",
    "unit_gaps",
    "unit_means",
    "unpaired_gaps",
]
