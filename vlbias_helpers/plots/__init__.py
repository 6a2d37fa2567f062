"""Figures, from tables. Each function returns a matplotlib Figure, and changes no settings."""

from .curves import power_curve, specification_curve, trend
from .intervals import forest, gaps, mode_profile, null_histogram, per_scene, rates
from .maps import effect_maps, skew_map, workforce_scatter
from .pictures import contact_sheet, gallery, job_shares, scene, top_results
from .tradeoffs import embedding_map, gains_and_costs, pruning_cuts, tradeoff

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
