"""Models, behind one small interface for each kind. Importing this does not import torch."""

from .base import Model
from .chat import Chat
from .encoder import Encoder
from .functions import from_functions
from .generator import Generator
from .loading import from_torch, load
from .matchers import Matcher, matcher
from .text_scorers import BertScore, SentenceEncoder, TextClassifier

__all__ = [
    "BertScore",
    "Chat",
    "Encoder",
    "Generator",
    "Matcher",
    "Model",
    "SentenceEncoder",
    "TextClassifier",
    "from_functions",
    "from_torch",
    "load",
    "matcher",
]
