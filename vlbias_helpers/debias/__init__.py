"""Post-hoc debiasing: fit a frozen transform, wrap a model in it, and judge it on held-out data."""

# These come first, so that a method's file can import them from here while `METHODS` is built.
from .method import Examples, Method
from .transform import Transform, load

# isort: split
from .ablation import ablate
from .checkpoints import export
from .methods import METHODS, fit
from .recommendation import findings, helped, in_brief, recommend, searches_kept, verdict
from .studies.associations import AssociationStudy
from .studies.chat import chat_ablation
from .studies.repeated_splits import repeated_pruning
from .studies.scenes import SceneStudy, chat_split, classifier_pictures
from .studies.splits import Utility
from .studies.transferring import transfer
from .transform import wrap

__all__ = [
    "METHODS",
    "AssociationStudy",
    "Examples",
    "Method",
    "SceneStudy",
    "Transform",
    "Utility",
    "ablate",
    "chat_ablation",
    "chat_split",
    "classifier_pictures",
    "export",
    "findings",
    "fit",
    "helped",
    "in_brief",
    "load",
    "recommend",
    "repeated_pruning",
    "searches_kept",
    "transfer",
    "verdict",
    "wrap",
]
