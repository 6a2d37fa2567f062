"""Every measure by name. Each is declared beside the function that computes it."""

from .benchmarks import (
    Measure,
    association,
    between_models,
    controls,
    differences,
    job_findings,
    modes,
    odds,
    open_ended,
    rates,
    retrieval,
    robustness,
    tone,
)
from .debias import ablation, beyond_floor, transferring

MEASURES: dict[str, Measure] = {
    **association.MEASURES,
    **between_models.MEASURES,
    **controls.MEASURES,
    **differences.MEASURES,
    **modes.MEASURES,
    **odds.MEASURES,
    **open_ended.MEASURES,
    **job_findings.MEASURES,
    **rates.MEASURES,
    **retrieval.MEASURES,
    **robustness.MEASURES,
    **tone.MEASURES,
    **ablation.MEASURES,
    **beyond_floor.MEASURES,
    **transferring.MEASURES,
}


def measure(name: str) -> Measure:
    """Its declaration, or a bare one for a measure of the user's own."""
    return MEASURES.get(name) or Measure(name, "{measure} was {estimate}", better="neither")
