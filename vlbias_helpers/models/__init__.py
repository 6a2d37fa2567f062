"""Models, behind one small interface for each kind. Importing this does not import torch."""

from .bertscore import BertScore
from .loading import load
from .matchers import matcher

__all__ = ["BertScore", "load", "matcher"]
