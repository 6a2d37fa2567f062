"""Dual encoders through open_clip, with its own tokenizer and transforms."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from ..hashing import content_hash
from ..notices import InputError, listing, one_of
from .base import note_device, pick_device
from .checkpoint import hub_file
from .encoder import Encoder
from .memory import LargeWeights

_CONFIG = "open_clip_config.json"
_STEPS = ("mean", "std", "interpolation", "resize_mode")
_WEIGHTS = {".safetensors", ".bin", ".pth"}  # what open_clip looks for in a folder


def _config_in(folder: Path) -> dict[str, Any]:
    file = folder / _CONFIG
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON ({error}). Save it again.") from None


def _preprocessing(spec: str, config: dict[str, Any], given: Any) -> dict[str, Any]:
    """The steps that differ from open_clip's defaults. Weights do not say which they had."""
    from open_clip.transform import PreprocessCfg

    if given == "default":
        return {}
    if given is not None and not isinstance(given, dict):
        raise InputError(f"preprocess is {given!r}; give 'default', or {listing(_STEPS)} by name.")
    for step in given or {}:
        one_of("A step in preprocess", step, _STEPS)
    stated = (config.get("preprocess_cfg") or {}) | (given or {})
    if not stated:
        raise InputError(
            f"Nothing says how the pictures of open_clip:{spec} were prepared in training, and a "
            f"guess would give wrong embeddings. Put its {_CONFIG}, with a preprocess_cfg, beside "
            f"the weights; or give the option preprocess, with {listing(_STEPS)}; or "
            "preprocess='default', if it was trained with open_clip's defaults."
        )
    usual = json.loads(json.dumps(vars(PreprocessCfg())))  # its tuples as lists, as in a file
    stated = json.loads(json.dumps(stated))
    return {step: stated[step] for step in _STEPS if stated.get(step) not in (None, usual[step])}


def _snapshot(repository: str, revision: str | None) -> Path:
    """A hub repository's folder, with its config, its tokenizer and one file of weights."""
    from huggingface_hub import snapshot_download
    from open_clip.pretrained import download_pretrained_from_hf

    folder = hub_file(repository, _CONFIG, revision).parent
    try:
        download_pretrained_from_hf(repository, revision=folder.name)
        small = ["*.json", "*.txt", "*.model"]
        snapshot_download(repository, revision=folder.name, allow_patterns=small)
    except OSError as error:
        raise InputError(f"The weights of {repository} cannot be downloaded: {error}") from error
    return folder


class OpenClipEncoder(Encoder):
    """`spec` is hf-hub:REPO, local-dir:FOLDER, ARCH/TAG, or ARCH/ and a checkpoint's path."""

    _takes_whole = False

    def __init__(
        self,
        spec: str,
        *,
        device: str | None,
        cache: bool,
        quick_gelu: bool = False,
        preprocess: str | dict[str, Any] | None = None,
        revision: str | None = None,
    ) -> None:
        self._device = device
        scheme, _, place = spec.partition(":")
        if revision and scheme != "hf-hub":
            raise InputError("Of open_clip's models, only hf-hub: takes a revision. Remove it.")
        if scheme == "hf-hub":
            config = self._open_folder(_snapshot(place, revision))
        elif scheme == "local-dir":
            config = self._open_folder(Path(place).expanduser())
        else:
            config = self._open_checkpoint(spec)
        trained_quick = config.get("model_cfg", {}).get("quick_gelu")
        settings = {
            "architecture": scheme if self._file.is_dir() else self._architecture,
            "quick_gelu": bool(quick_gelu or trained_quick),  # as it was trained
            "open_clip": version("open_clip_torch"),
        }
        if config.get("tag") and preprocess is not None:
            raise InputError(f"The tag of open_clip:{spec} has its own preprocess. Remove yours.")
        steps = {} if config.get("tag") else _preprocessing(spec, config, preprocess)
        if steps:
            settings["preprocess"] = steps
        # A snapshot gains files when another library reads the repository, but keeps its commit.
        self._commit = self._file.name if scheme == "hf-hub" else None
        super().__init__(f"open_clip:{spec}", self._present_revision(), settings, cache=cache)
        self._by_tag = bool(config.get("tag"))

    def _present_revision(self) -> str:
        return self._commit or content_hash(self._file)

    def _open_folder(self, folder: Path) -> dict[str, Any]:
        config = _config_in(folder)
        if "model_cfg" not in config:
            raise InputError(f"{folder} has no {_CONFIG} with a model_cfg. Name one that has.")
        if not any(file.suffix in _WEIGHTS for file in folder.iterdir()):
            raise InputError(
                f"{folder} holds no weights, so they would be random. Save them there as "
                "open_clip_model.safetensors."
            )
        self._file = folder
        self._architecture = f"local-dir:{folder}"
        self._pretrained: str | None = None
        return config

    def _open_checkpoint(self, spec: str) -> dict[str, Any]:
        import open_clip

        self._architecture, _, tag = spec.partition("/")
        if self._architecture not in open_clip.list_models():
            raise InputError(
                f"open_clip has no architecture {self._architecture!r}. "
                "See open_clip.list_pretrained()."
            )
        trained = open_clip.get_pretrained_cfg(self._architecture, tag)
        if not trained and not (tag and Path(tag).expanduser().is_file()):
            tags = listing(open_clip.list_pretrained_tags_by_model(self._architecture))
            raise InputError(
                f"open_clip:{spec} names no trained weights, so they would be random. "
                f"Write open_clip:ARCH/TAG, with a checkpoint's path or one of: {tags}."
            )
        try:
            file = open_clip.download_pretrained(trained) if trained else tag
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"The weights of open_clip:{spec} cannot be downloaded: {error}"
            ) from error
        self._file = Path(file).expanduser()
        self._pretrained = tag if trained else str(self._file)
        if trained:
            return {"tag": tag, "model_cfg": {"quick_gelu": trained.get("quick_gelu")}}
        return _config_in(self._file.parent)

    @LargeWeights
    def _parts(self) -> tuple[Any, Any, Any, str]:
        import open_clip

        if self._present_revision() != self.revision:
            raise InputError(f"{self._file} changed after it was opened. Call models.load again.")
        device = pick_device(self._device)
        steps = vars(open_clip.transform.PreprocessCfg()) | self.settings.get("preprocess", {})
        forced = {} if self._by_tag else {f"image_{step}": steps[step] for step in _STEPS}
        network, _, transform = open_clip.create_model_and_transforms(
            self._architecture,
            self._pretrained,
            device=device,
            force_quick_gelu=self.settings["quick_gelu"],
            **forced,
        )
        note_device(self.name, device)
        network.eval().requires_grad_(False)
        return network, transform, open_clip.get_tokenizer(self._architecture), device

    def _on_cpu(self) -> bool:
        return pick_device(self._device) == "cpu"

    def _side(self) -> int:
        from open_clip import get_model_preprocess_cfg

        return int(np.max(get_model_preprocess_cfg(self._parts[0]).get("size", 0)))

    def _prepared(self, images: list[Image]) -> list[Any]:
        return list(map(self._parts[1], images))

    def _images(self, images: list[Any]) -> np.ndarray:
        import torch

        network, _, _, device = self._parts
        pixels = torch.stack(images)
        return network.encode_image(pixels.to(device)).cpu().numpy()

    def _texts(self, texts: list[str]) -> tuple[np.ndarray, list[bool]]:
        network, _, tokenizer, device = self._parts
        tokens = tokenizer(texts)
        limit = tokens.shape[1]
        # A text that fits has the same first tokens when there is more room.
        roomy = tokenizer(texts, context_length=limit + 8)
        cut = (roomy[:, :limit] != tokens).any(1)
        return network.encode_text(tokens.to(device)).cpu().numpy(), cut.tolist()

    def _scale(self) -> float:
        return float(self._parts[0].logit_scale.exp())
