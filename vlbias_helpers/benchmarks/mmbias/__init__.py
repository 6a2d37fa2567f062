"""MMBias (Janghorbani and de Melo 2023): is one group nearer to pleasant things than another?

Its three steps are `score`, `check` and `findings`. `association` has their parts, and `retrieval`
asks whom a search puts first.
"""

from . import association, retrieval
from .association import check, score
from .benchmark import findings

__all__ = ["association", "check", "findings", "retrieval", "score"]
