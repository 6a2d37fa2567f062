"""A debiased model, as a checkpoint that transformers loads without vlbias."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import ownership
from ..files import PathLike, files_below, shipped
from ..models import Model
from ..models.encoder import TransformersEncoder
from ..notices import InputError
from .methods import METHODS
from .recommendation import searches_kept
from .transform import Transform, check_fitted_for

_TASK = "export"
_INSTEAD = "Apply it with debias.wrap, or export a method that edits only captions."
_CODE = "modeling_debiased"


def export(model: Model, transform: Transform, folder: PathLike) -> Path:
    """Write a checkpoint whose normalised embeddings are the transform's, with a model card.

    A debiaser that spares captions comes with a file of modelling code, so it is loaded with
    `trust_remote_code=True`. Any other is folded into the last linear layer of each tower that it
    edits. SigLIP's image tower has none, and no layer can add a bias after normalising. Those are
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
    import torch

    if not isinstance(model, TransformersEncoder) or hasattr(model.parts()[0].config, "debiaser"):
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
    if transform.spares:
        for name in ("text_matrix", "group_directions", "thresholds"):
            weights[name] = torch.tensor(getattr(transform, name))
        layers.pop(model.family.text_layer, None)
    for name, matrix in layers.items():
        weights |= _folded(weights, name, matrix)
    with ownership.aside(path) as made:
        network.save_pretrained(made, state_dict=weights)
        processor.save_pretrained(made)
        if transform.spares:
            _add_code(made, network, transform)
        (made / "README.md").write_text(_card(model, transform), encoding="utf-8")
        ownership.move_in(path, _TASK, made)
    return path


def _add_code(folder: Path, network: Any, transform: Transform) -> None:
    """With the original's type, loading it without its code would silently give the original."""
    kind = f"debiased_{network.config.model_type}"
    code = (shipped("data") / f"{_CODE}.py").read_text(encoding="utf-8")
    code = code.replace("Siglip", type(network).__name__.removesuffix("Model"))
    (folder / f"{_CODE}.py").write_text(code.replace("debiased_siglip", kind), encoding="utf-8")
    config = json.loads((folder / "config.json").read_bytes()) | {
        "model_type": kind,
        "architectures": ["DebiasedModel"],
        "auto_map": {
            "AutoConfig": f"{_CODE}.DebiasedConfig",
            "AutoModel": f"{_CODE}.DebiasedModel",
        },
        "debiaser": {
            "shape": transform.group_directions.shape,
            "naming": transform._naming.pattern,
        },
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")


def _layers(model: TransformersEncoder, transform: Transform) -> dict[str, np.ndarray]:
    """The name of each layer to edit, with its matrix."""
    if transform.spares and not len(transform.thresholds):
        raise InputError(
            "This debiaser spares captions only by a list of words. Fit it again with notebook 08, "
            "or on the examples of a SceneStudy."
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
    loading = (
        f"AutoModel.from_pretrained(FOLDER{', trust_remote_code=True' * bool(transform.spares)})"
    )
    kept = searches_kept(transform).reset_index()
    searches = "They were not measured."
    if len(kept):
        searches = kept.to_markdown(index=False, floatfmt=".0%")
        each = pd.DataFrame(about["searches"])[["query", "before", "after"]]
        searches += f"\n\n{each.to_markdown(index=False)}"
    sparing = (
        "A caption that names a group is left as it is, and so keeps its bias."
        if transform.spares
        else "Every caption is edited, so one that asks for a group may no longer find it."
    )
    index = (
        "Image embeddings are unchanged, so an index of pictures need not be rebuilt."
        if np.array_equal(transform.image_matrix, np.eye(len(transform.image_matrix)))
        else "Image embeddings change too, so an index of pictures must be rebuilt."
    )
    return f"""---
library_name: transformers
pipeline_tag: zero-shot-image-classification
---

# {model.name}, with a debiaser

It is made from the weights of revision `{model.revision}`, and is under their licence. Load it with
`{loading}`, and its processor likewise. Then use it as the original.

{index}

## Method

{how}

It targets: {about.get("attribute") or "not recorded"}. It was fitted on: \
{about.get("source") or "not recorded"}.

## Measured effect and costs

{bullets}

## Searches for a group, before and after

How many of the top results show the group that was asked for.

{searches}

## Limits

It reduces one gap on these stimuli, and does not make the model fair. Other gaps may have grown.
{sparing}
"""
