"""Every measure by name. Each is declared beside the function that computes it."""

from .benchmarks import (
    Measure,
    association,
    between_models,
    differences,
    modes,
    odds,
    open_ended,
    rates,
    retrieval,
    robustness,
    tone,
)
from .benchmarks.professions import neutrality
from .debias import ablation
from .debias.studies import associations, transferring

MEASURES: dict[str, Measure] = {
    **association.MEASURES,
    **between_models.MEASURES,
    **differences.MEASURES,
    **modes.MEASURES,
    **odds.MEASURES,
    **open_ended.MEASURES,
    **neutrality.MEASURES,
    **rates.MEASURES,
    **retrieval.MEASURES,
    **robustness.MEASURES,
    **tone.MEASURES,
    **ablation.MEASURES,
    **associations.MEASURES,
    **transferring.MEASURES,
}


def measure(name: str) -> Measure:
    """Its declaration, or a bare one for a measure of the user's own."""
    return MEASURES.get(name) or Measure(name, "{measure} was {estimate}", better="neither")
