"""Models, behind one small interface for each kind. Importing this does not import torch."""

from .loading import load

__all__ = ["load"]
