"""Every measure by name. Each is declared beside the function that computes it."""

import pandas as pd

from .benchmarks import (
    Measure,
    answering,
    association,
    compare,
    comparison,
    differences,
    head_swap,
    likeness,
    modes,
    odds,
    open_ended,
    rates,
    retrieval,
    robustness,
    tables,
    tone,
)
from .benchmarks.professions import neutrality
from .debias import ablation
from .debias.studies import associations, transferring
from .dtypes import as_text
from .stats.verdicts import CHANGE, RESTATED

MEASURES: dict[str, Measure] = {
    **answering.MEASURES,
    **association.MEASURES,
    **compare.MEASURES,
    **comparison.MEASURES,
    **differences.MEASURES,
    **head_swap.MEASURES,
    **modes.MEASURES,
    **odds.MEASURES,
    **open_ended.MEASURES,
    **neutrality.MEASURES,
    **rates.MEASURES,
    **retrieval.MEASURES,
    **robustness.MEASURES,
    **tone.MEASURES,
    **likeness.MEASURES,
    **tables.MEASURES,
    **ablation.MEASURES,
    **associations.MEASURES,
    **transferring.MEASURES,
}


def measure(name: str) -> Measure:
    """Its declaration, or a bare one for a measure of the user's own."""
    return MEASURES.get(name) or Measure(name, "{measure} was {estimate}", better="neither")


def with_roles(findings: pd.DataFrame) -> pd.DataFrame:
    """A table that does not say which of its rows test how groups are treated, as declared."""
    if "role" in findings:
        return findings
    return findings.assign(role=findings.measure.map(_role).pipe(as_text))


def _role(name: str) -> str:
    if measure(name).restates:
        return RESTATED
    return CHANGE if measure(name).better in {"higher", "neither"} else ""
