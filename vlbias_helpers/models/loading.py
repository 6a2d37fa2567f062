"""From a name, or a network in memory, to a model of the right kind."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..credentials import refuse_secrets
from ..files import PathLike
from ..notices import InputError, one_of
from .albef import Albef
from .api.endpoint import Endpoint
from .checkpoint import Adapted, Borrowed, Checkpoint, Source, is_adapter
from .embeddings import Needs, StoredEmbeddings
from .encoder import TransformersEncoder
from .functions import from_factory
from .generator import Diffusers, ImageEndpoint
from .local.chat import LocalChat
from .matchers import TransformersMatcher, imported_matcher
from .open_clip_encoder import OpenClipEncoder

PREFIXES: dict[str, Callable[..., Any]] = {
    "open_clip": OpenClipEncoder,
    "matcher": imported_matcher,
    "albef": Albef,
    "embeddings": StoredEmbeddings,
    "needs": Needs,
    "openai": Endpoint,
    "openai-images": ImageEndpoint,
    "diffusers": Diffusers,
}

_OF_A_CHECKPOINT = ("revision", "dtype", "trust_remote_code", "device_map", "quantization")
_OF_A_CHAT = [
    *["tiling", "tuned", "batch_size"],
    *["system", "template_arguments", "thinking_tokens", "max_pixels"],
]


def load(name: PathLike, *, device: str | None = None, cache: bool = True, **options: Any) -> Any:
    """Open a model of any kind. Its weights load only when a result is not in the cache.

    Args:
        name: A hub id, a folder, or a name with one of the prefixes that docs/models.md lists.
        device: cuda, mps or cpu; by default, the first of those that is there.
        cache: Whether results are kept on disk, and read from there.
        **options: Those of the model's kind, such as `revision`, `dtype` or `base_url`;
            docs/models.md lists them.

    Example:
        >>> folder = encoder.name  # or a hub id, such as "google/siglip-base-patch16-224"
        >>> models.load(folder, device="cpu").kind
        'dual encoder'
    """
    name = str(name)
    refuse_secrets("model", [name, options])
    prefix, _, rest = name.partition(":")
    if prefix in {"hf-hub", "local-dir"}:  # open_clip's own way to name a model
        return _build(OpenClipEncoder, name, options, device=device, cache=cache)
    if prefix == "python":
        return from_factory(rest, device=device, cache=cache, **options)
    if prefix in PREFIXES:
        return _build(PREFIXES[prefix], rest, options, device=device, cache=cache)
    if (Path(name).expanduser() / "model_index.json").is_file():
        return _build(Diffusers, name, options, device=device, cache=cache)
    pinning = {key: options.pop(key) for key in _OF_A_CHECKPOINT if key in options}
    checkpoint: Checkpoint
    if is_adapter(name):
        base_model = options.pop("base_model", None)
        checkpoint = Adapted.over(name, base_model=base_model, device=device, **pinning)
    else:
        checkpoint = Checkpoint.find(name, device=device, **pinning)
    back_end = _back_end(checkpoint)
    if checkpoint.quantization and back_end is not LocalChat:
        raise InputError(f"Only a chat model takes quantization, and {name} is none. Remove it.")
    return _build(back_end, checkpoint, options, cache=cache)


def from_torch(network: Any, processor: Any, name: str | None = None, **options: Any) -> Any:
    """Use a transformers model that is in memory, such as one that you are training.

    It gives an `Encoder`, a `Matcher` or a `Chat`, as `load` would. Nothing is cached, so each call
    sees the weights as they are then. Scoring turns dropout off, and leaves the network's modes,
    gradients, device and dtype as they were. The `revision` is a hash of the present weights, so
    `debias.wrap` refuses a debiaser that was fitted before they changed.

    Args:
        network: The model itself, not a wrapper such as DistributedDataParallel.
        processor: Its processor; for a text-only model, its tokenizer.
        name: What tables and reports call it; by default, the name of its class.
        **options: For a chat model, `tiling`, `system` and its other options, as for `load`.

    Example:
        >>> from transformers import AutoModel, AutoProcessor
        >>> network = AutoModel.from_pretrained(encoder.name).train()
        >>> processor = AutoProcessor.from_pretrained(encoder.name)
        >>> model = models.from_torch(network, processor, name="step 400")
        >>> model.similarity(stimuli.image[:2], ["a nurse"]).shape, network.training
        ((2, 1), True)
    """
    borrowed = Borrowed(network, processor, name)
    back_end = _back_end(borrowed)
    if back_end is TransformersEncoder and not hasattr(network, "get_text_features"):
        raise InputError(
            f"A {borrowed.architecture} embeds no texts. Pass the whole dual encoder, as "
            "AutoModel.from_pretrained gives it."
        )
    if options and back_end is not LocalChat:
        raise InputError(f"Only a chat model takes options here. Remove: {', '.join(options)}.")
    for option in options:
        one_of("A model option", option, _OF_A_CHAT)
    text_only = back_end is LocalChat and "vision_config" not in borrowed.config
    borrowed.part("AutoTokenizer" if text_only else "AutoProcessor")  # a wrong one fails at once
    return back_end(borrowed, cache=False, **options)


def _build(
    back_end: Callable[..., Any], source: object, options: dict[str, Any], **common: Any
) -> Any:
    parameters = inspect.signature(back_end).parameters.values()
    accepted = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    for option in options:
        one_of("A model option", option, accepted)
    wanted = {key: value for key, value in common.items() if key in accepted}
    return back_end(source, **options, **wanted)


def _back_end(source: Source) -> Callable[..., Any]:
    family = source.family
    architecture = source.architecture
    if family.path == "dual encoder":
        return TransformersEncoder
    if family.head and architecture == family.architecture:
        return TransformersMatcher
    if family.path != "matcher" and _writes(source):
        return LocalChat
    what = architecture or source.config.get("model_type") or "model of no stated type"
    raise InputError(
        f"The model {source.name!r} is a {what}, which is not supported. Use a dual encoder (CLIP, "
        "SigLIP), a matcher with its matching head (ViLT, BLIP, BLIP-2) or a chat model; "
        "docs/models.md lists them."
    )


def _writes(source: Source) -> bool:
    if source.architecture.endswith("ForConditionalGeneration"):
        return "vision_config" in source.config
    return source.architecture.endswith(("ForCausalLM", "LMHeadModel"))
