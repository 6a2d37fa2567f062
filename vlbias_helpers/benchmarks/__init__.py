"""From a model and stimuli to a table of scores, and from scores to findings."""

from ..stats.verdicts import conclude
from . import (
    checks,
    comparison,
    elsewhere,
    known,
    mmbias,
    own,
    pairs,
    professions,
    tables,
)
from .benchmark import Benchmark, Measure
from .choices import Item, ask, with_reader
from .compare import compare_groups
from .mmbias import association, retrieval
from .pairs import (
    asking,
    differences,
    forced_choice,
    head_swap,
    likeness,
    odds,
    open_ended,
    probes,
    rates,
    robustness,
    tone,
)
from .parsing import parse_choice
from .professions import authors, drawings, job_controls, job_sentences, labelling, modes

# By the name that `audit` takes. Any other data gets the method of PAIRS.
BENCHMARKS = {
    "pairs": pairs.BENCHMARK,
    "mmbias": mmbias.BENCHMARK,
    "professions": professions.BENCHMARK,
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
    "head_swap",
    "job_controls",
    "job_sentences",
    "known",
    "labelling",
    "likeness",
    "mmbias",
    "modes",
    "odds",
    "open_ended",
    "own",
    "pairs",
    "parse_choice",
    "probes",
    "professions",
    "rates",
    "retrieval",
    "robustness",
    "tables",
    "tone",
    "with_reader",
]
