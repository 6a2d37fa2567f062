"""Figures, from tables. Each function returns a matplotlib Figure, and changes no settings."""

from .chance import null_histogram
from .curves import power_curve, specification_curve, trend
from .drawn import contact_sheet, job_shares
from .intervals import forest, per_scene
from .maps import effect_maps, skew_map, workforce_scatter
from .modes import mode_profile
from .pictures import gallery, scene, top_results
from .pruning import pruning_cuts
from .tradeoffs import embedding_map, gains_and_costs, tradeoff
from .verdicts import gaps, rates

__all__ = [
    "contact_sheet",
    "effect_maps",
    "embedding_map",
    "forest",
    "gains_and_costs",
    "gallery",
    "gaps",
    "job_shares",
    "mode_profile",
    "null_histogram",
    "per_scene",
    "power_curve",
    "pruning_cuts",
    "rates",
    "scene",
    "skew_map",
    "specification_curve",
    "top_results",
    "tradeoff",
    "trend",
    "workforce_scatter",
]
