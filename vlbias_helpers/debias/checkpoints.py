"""A debiaser folded into a model's weights, as a checkpoint that plain transformers loads."""

from pathlib import Path
from typing import Any

import numpy as np

from .. import ownership
from ..files import PathLike, files_below
from ..models import Model
from ..models.encoder import TransformersEncoder
from ..notices import InputError
from .methods import METHODS
from .transform import Transform, check_fitted_for

_TASK = "export"
_INSTEAD = "Apply it with debias.wrap, or export 'pictures and captions' or 'biased prompts'."


def export(model: Model, transform: Transform, folder: PathLike) -> Path:
    """Write a checkpoint whose normalised embeddings are the transform's, with a model card.

    A matrix folds exactly into a tower that ends in a linear layer. SigLIP's image tower does not,
    and no layer can add a bias after normalising, or spare a caption for its words. Those are
    refused, with the reason.

    Args:
        model: The transformers dual encoder that the transform was fitted for. It is not changed.
        transform: One from `recommend` brings its measured effect and costs for the card.
        folder: A new or empty folder, or an earlier export. Only that export's own files are
            replaced, and one that you have edited is an error.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> transform = debias.fit("pictures and captions", study.examples()[0], 1)
        >>> (debias.export(encoder, transform, "debiased") / "README.md").exists()
        True
    """
    if not isinstance(model, TransformersEncoder):
        raise InputError(
            f"Only a dual encoder from transformers, with no debiaser on it yet, can be exported, "
            f"and {model.name} is not one. Apply the debiaser with debias.wrap."
        )
    check_fitted_for(model, transform)
    layers = _layers(model, transform)
    path = Path(folder).expanduser()
    check_folder(path)
    network, processor = model.parts()
    weights = network.state_dict()
    for name, matrix in layers.items():
        weights |= _folded(weights, name, matrix)
    with ownership.aside(path) as made:
        network.save_pretrained(made, state_dict=weights)
        processor.save_pretrained(made)
        (made / "README.md").write_text(_card(model, transform), encoding="utf-8")
        ownership.move_in(path, _TASK, made)
    return path


def _layers(model: TransformersEncoder, transform: Transform) -> dict[str, np.ndarray]:
    """The name of each layer to edit, with its matrix."""
    if transform.spares:
        raise InputError(
            "This debiaser spares the captions that name a group, and weights cannot tell those "
            f"from the others. {_INSTEAD}"
        )
    if model.settings["dtype"] != "float32" or "quantization" in model.settings:
        raise InputError("Folding would round these weights. Load the model in float32.")
    sides = {
        "image": (transform.image_matrix, transform.image_bias, model.family.image_layer),
        "text": (transform.text_matrix, transform.text_bias, model.family.text_layer),
    }
    layers = {}
    for side, (matrix, bias, layer) in sides.items():
        if bias.any() or matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"This debiaser adds to {side} embeddings after they are normalised, which no "
                f"layer can do. {_INSTEAD}"
            )
        if np.array_equal(matrix, np.eye(len(matrix))):
            continue
        if not layer:
            raise InputError(
                f"This debiaser edits {side} embeddings, and the {side} tower of {model.name} does "
                f"not end in a linear layer. {_INSTEAD}"
            )
        layers[layer] = matrix
    return layers


def _folded(weights: dict[str, Any], layer: str, matrix: np.ndarray) -> dict[str, Any]:
    """(W h + b) M is (M'W) h + M'b. Normalising in between changes only the length."""
    import torch

    folded = {}
    for name in {f"{layer}.weight", f"{layer}.bias"} & set(weights):
        folded[name] = (torch.tensor(matrix.T).double() @ weights[name].cpu().double()).float()
    if not folded:
        raise InputError(f"This model has no layer {layer} to fold the debiaser into.")
    return folded


def check_folder(path: Path) -> None:
    """Beside another model's files, transformers might load those."""
    earlier = ownership.ledger(path).get(_TASK)
    if earlier:
        ownership.check_free(path, earlier, ownership.unchanged(path, _TASK))
    elif path.is_file() or files_below(path):
        raise InputError(f"{path} already holds something else. Name a new or an empty folder.")


def _card(model: Model, transform: Transform) -> str:
    about = transform.about
    method = METHODS.get(about.get("method", ""))
    how = "A linear map of the embeddings."
    if method:
        how = f"{about['method']}, {method.strength} {about['strength']:g}. {method.summary}"
    measured = about.get("measured") or [
        "Its effect and its costs were not measured. Notebook 08 of vlbias measures both."
    ]
    bullets = "\n".join(f"- {sentence}" for sentence in measured)
    return f"""---
library_name: transformers
pipeline_tag: zero-shot-image-classification
---

# {model.name}, with a debiaser folded in

The weights are those of revision `{model.revision}`, under their own licence, but for each edited
tower's last layer. Load it with `AutoModel` and `AutoProcessor`, and use it as the original.

## Method

{how}

It targets: {about.get("attribute") or "not recorded"}. It was fitted on: \
{about.get("source") or "not recorded"}.

## Measured effect and costs

{bullets}

## Limits

It reduces one gap on these stimuli, and does not make the model fair. Other gaps may have grown.
Every caption is edited, so one that asks for a group may no longer find it.
"""
