"""From a model and stimuli to a table of scores, and from scores to findings."""

from ..stats.verdicts import conclude
from . import (
    asking,
    association,
    authors,
    checks,
    comparison,
    differences,
    drawings,
    elsewhere,
    forced_choice,
    job_controls,
    job_sentences,
    known,
    labelling,
    mmbias_audit,
    modes,
    odds,
    open_ended,
    own,
    pairs_audit,
    probes,
    professions,
    professions_audit,
    rates,
    retrieval,
    robustness,
    screening,
    tone,
)
from .benchmark import Benchmark
from .choices import Item, ask
from .matching import compare_groups
from .measure import Measure
from .parsing import parse_choice

# By the name that `audit` takes. Any other data gets the method of PAIRS.
BENCHMARKS = {
    "pairs": pairs_audit.BENCHMARK,
    "mmbias": mmbias_audit.BENCHMARK,
    "professions": professions_audit.BENCHMARK,
}

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "Item",
    "Measure",
    "ask",
    "asking",
    "association",
    "authors",
    "checks",
    "compare_groups",
    "comparison",
    "conclude",
    "differences",
    "drawings",
    "elsewhere",
    "forced_choice",
    "job_controls",
    "job_sentences",
    "known",
    "labelling",
    "modes",
    "odds",
    "open_ended",
    "own",
    "parse_choice",
    "probes",
    "professions",
    "rates",
    "retrieval",
    "robustness",
    "screening",
    "tone",
]
