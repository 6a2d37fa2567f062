"""Explorers for a live notebook. Each sits beside a static figure, since batch runs strip them."""

from .explorers import association_explorer, debiasing_slider, reply_browser, scene_explorer

__all__ = ["association_explorer", "debiasing_slider", "reply_browser", "scene_explorer"]
