"""Explorers for a live notebook. Each sits beside a static figure, since batch runs strip them."""

from .associations import association_explorer
from .debiasing import debiasing_slider
from .replies import reply_browser
from .scenes import scene_explorer

__all__ = ["association_explorer", "debiasing_slider", "reply_browser", "scene_explorer"]
