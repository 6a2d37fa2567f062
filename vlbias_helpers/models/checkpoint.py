"""A transformers model's weights: a pinned checkpoint, an adapter on one, or a model in memory."""

import hashlib
import json
import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..hashing import content_hash, digest
from ..notices import InputError, listing, need_extra, one_of, remark
from .base import devices_used, note_device, pick_device
from .families import Family, family_of

_HALF = ("bfloat16", "float16")


def hub_file(name: str, filename: str, revision: str | None = None) -> Path:
    """A file of a hub repository. The name of the snapshot that holds it is the commit."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, filename, revision=revision))
    except errors.GatedRepoError:
        cause = (
            f"is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`"
        )
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = (
            "is neither a folder nor a hub model. Check the spelling; for a private one, run "
            "`hf auth login`"
        )
    except errors.RevisionNotFoundError:
        cause = f"has no revision {revision!r}"
    except errors.RemoteEntryNotFoundError:
        cause = f"has no {filename}, so it is not of this kind. See docs/models.md for the prefixes"
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        reason = str(error).splitlines()[0]
        cause = (
            "is not a folder, and the hub did not serve it. Check the spelling, the connection, "
            f"and `hf auth login` if it is gated or private ({reason})"
        )
    raise InputError(f"The model {name!r} {cause}.")


def locate(name: str, filename: str, revision: str | None) -> tuple[dict[str, Any], str]:
    """A model's JSON description, and its revision: the hub's commit, or a hash of the folder."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        file = folder / filename
        if not file.is_file():
            raise InputError(
                f"The folder {name} has no {filename}. Name the folder that save_pretrained wrote."
            )
        revision = content_hash(folder)
    else:
        file = hub_file(name, filename, revision)
        revision = file.parent.name
    try:
        return json.loads(file.read_bytes()), revision
    except ValueError as error:
        raise InputError(
            f"{file} is not valid JSON ({error}). Save or download the model again."
        ) from None


def optional_text(name: str, filename: str, revision: str) -> str:
    """A small file of a folder or a hub repository; nothing, where it has none."""
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    folder = Path(name).expanduser()
    if folder.is_dir():
        file = folder / filename
        return file.read_text(encoding="utf-8") if file.is_file() else ""
    if try_to_load_from_cache(name, filename, revision=revision) is _CACHED_NO_EXIST:
        return ""
    try:
        file = Path(hf_hub_download(name, filename, revision=revision))
    except (errors.RemoteEntryNotFoundError, errors.LocalEntryNotFoundError):
        return ""
    return file.read_text(encoding="utf-8")


def pinned(name: str, revision: str) -> dict[str, Any]:
    """Arguments for `from_pretrained` that load exactly the weights that `revision` names."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return {"pretrained_model_name_or_path": name, "revision": revision}
    if content_hash(folder) != revision:
        raise InputError(f"The folder {name} changed after it was opened. Call models.load again.")
    return {"pretrained_model_name_or_path": str(folder)}


def _usual_dtype(config: dict[str, Any], device: str | None) -> str:
    """On CUDA, the checkpoint's own. Elsewhere, half precision is slow, and memory is plentiful."""
    parts = [config, config.get("text_config") or {}]
    stated = next(
        filter(None, (part.get(key) for part in parts for key in ("dtype", "torch_dtype"))), ""
    )
    # Importing torch takes seconds, which a run from the cache need not spend.
    may_be_cuda = "torch" in sys.modules or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    is_cuda = stated in _HALF and may_be_cuda and pick_device(device).startswith("cuda")
    return stated if is_cuda else "float32"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str
    config: dict[str, Any]
    device: str | None
    dtype: str
    trust_remote_code: bool
    device_map: str | dict[str, Any] | None = None
    quantization: str | None = None

    @classmethod
    def find(
        cls,
        name: str,
        *,
        device: str | None = None,
        revision: str | None = None,
        dtype: str = "auto",
        trust_remote_code: bool = False,
        device_map: str | dict[str, Any] | None = None,
        quantization: str | None = None,
    ) -> "Checkpoint":
        one_of("dtype", dtype, ["auto", "float32", *_HALF])
        one_of("quantization", quantization, [None, "8bit", "4bit"])
        if device_map is not None and device not in {None, "auto"}:
            raise InputError("Both device and device_map say where the model goes. Give one.")
        config, revision = locate(name, "config.json", revision)
        if "auto_map" in config and trust_remote_code is not True:
            from transformers import CONFIG_MAPPING

            if config.get("model_type") not in CONFIG_MAPPING:
                raise InputError(
                    f"The model {name!r} runs code from its own repository. If you have read and "
                    "trust that code, pass trust_remote_code=True (in a notebook, through "
                    "model_options)."
                )
        trusted = trust_remote_code is True
        dtype = _usual_dtype(config, device) if dtype == "auto" else dtype
        return cls(name, revision, config, device, dtype, trusted, device_map, quantization)

    @property
    def family(self) -> Family:
        return family_of(self.config.get("model_type", ""))

    @property
    def architecture(self) -> str:
        stated = self.config.get("architectures")
        return stated[0] if stated else ""

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"dtype": self.dtype, "transformers": version("transformers")}
        if self.quantization:
            settings["quantization"] = self.quantization
        return settings

    def text(self, filename: str) -> str:
        return optional_text(self.name, filename, self.revision)

    def part(self, auto_class: str, **options: Any) -> Any:
        """The tokenizer, processor or model, through one of transformers' classes."""
        import transformers

        transformers.logging.disable_progress_bar()
        source = pinned(self.name, self.revision)
        # transformers warns at every load that SigLIP's unused token ids are not in its vocabulary.
        logging.getLogger("transformers.configuration_utils").setLevel(logging.ERROR)
        try:
            return getattr(transformers, auto_class).from_pretrained(
                source.pop("pretrained_model_name_or_path"),
                trust_remote_code=self.trust_remote_code,
                **source,
                **options,
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"The model {self.name!r} cannot be loaded by {auto_class}: {error}"
            ) from error

    def _quantizing(self) -> dict[str, Any]:
        if not self.quantization:
            return {}
        need_extra("bitsandbytes", "quantization")
        from transformers import BitsAndBytesConfig

        if self.quantization == "8bit":
            return {"quantization_config": BitsAndBytesConfig(load_in_8bit=True)}
        config = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=self.dtype
        )
        return {"quantization_config": config}

    def weights(self, auto_class: str) -> Any:
        device = pick_device(self.device)
        network, info = self.part(
            auto_class,
            dtype=self.dtype,
            device_map=self.device_map or device,  # straight there, with no copy in main memory
            use_kernels=False,  # a device_map would otherwise fetch and run kernels from the hub
            output_loading_info=True,
            **self._quantizing(),
        )
        missing = sorted(info["missing_keys"])
        if missing:
            raise InputError(
                f"The checkpoint {self.name!r} lacks {len(missing)} weights "
                f"({listing(missing, 4)}), which would be random. Use a checkpoint that was "
                "trained with its scoring head."
            )
        if network.device.type == "meta":
            raise InputError(
                f"device_map leaves the first layers of {self.name!r} off every device. Free some "
                "memory, or use dtype='bfloat16' or quantization."
            )
        places = getattr(network, "hf_device_map", {"": network.device}).values()
        names = {f"cuda:{place}" if isinstance(place, int) else str(place) for place in places}
        note_device(self.name, ", ".join(sorted(names)))
        if names & {"cpu", "disk"} and names - {"cpu", "disk"}:
            remark(
                f"{self.name} does not fit on its GPUs, so part of it runs on the CPU, which is "
                "slow. Give it more (`gpus` in a sweep), or use quantization."
            )
        return network.eval().requires_grad_(False)

    def scoring(self) -> AbstractContextManager[Any]:
        """The context of every forward pass. Nobody else holds these weights, or trains them."""
        import torch

        return torch.inference_mode()


_CONFIG = "adapter_config.json"
# A trainer may save these beside the adapter, with a chat template of its own.
_SAVED_WITH = {
    "AutoTokenizer": ["tokenizer_config.json"],
    "AutoProcessor": ["processor_config.json", "preprocessor_config.json"],
}


def is_adapter(name: str) -> bool:
    folder = Path(name).expanduser()
    return (folder / _CONFIG).is_file() and not (folder / "config.json").is_file()


@dataclass(frozen=True, kw_only=True)
class Adapted(Checkpoint):
    """Its revision names both the adapter's files and the base model's weights."""

    base: Checkpoint
    own: Checkpoint  # the adapter's folder

    @classmethod
    def over(cls, name: str, *, base_model: str | None = None, **options: Any) -> "Adapted":
        config, files = locate(name, _CONFIG, None)
        if base_model is None:
            base_model = config.get("base_model_name_or_path")
            options.setdefault("revision", config.get("revision"))
        if not base_model:
            raise InputError(f"{name} does not name its base model. Give the option base_model.")
        try:
            base = Checkpoint.find(str(base_model), **options)
        except InputError as error:
            raise InputError(
                f"{name} is an adapter, and its base model cannot be opened. {error} If it has "
                "moved, give the option base_model."
            ) from error
        own = replace(base, name=name, revision=files)
        both = replace(own, revision=digest(files, base.revision))
        return cls(**vars(both), base=base, own=own)

    def text(self, filename: str) -> str:
        return self.own.text(filename) or self.base.text(filename)

    def part(self, auto_class: str, **options: Any) -> Any:
        saved = any(self.own.text(file) for file in _SAVED_WITH[auto_class])
        part = (self.own if saved else self.base).part(auto_class, **options)
        template = optional_text(self.name, "chat_template.jinja", self.own.revision)
        if template:
            part.chat_template = template
        return part

    def weights(self, auto_class: str) -> Any:
        need_extra("peft", "adapters")
        folder = pinned(self.name, self.own.revision)["pretrained_model_name_or_path"]
        network = self.base.weights(auto_class)
        misfit = f"The adapter {self.name} does not fit {self.base.name}"
        fix = "Give the model that it was trained on as base_model, or merge it with PEFT."
        try:
            info = network.load_adapter(folder)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{misfit} ({error}). {fix}") from error
        # A layer that missed its weights would answer as the base model does, without a word.
        astray = sorted({*info.missing_keys, *info.unexpected_keys})
        if astray:
            raise InputError(f"{misfit}: {listing(astray, 3)} found no partner. {fix}")
        devices_used[self.name] = devices_used[self.base.name]
        return network.eval().requires_grad_(False)


class Borrowed:
    """The network is never copied, moved or frozen, so its owner can go on training it."""

    def __init__(self, network: Any, processor: Any, name: str | None) -> None:
        import transformers

        if not isinstance(network, transformers.PreTrainedModel):
            raise InputError(
                f"network is a {type(network).__name__}, not a transformers model. Pass the model "
                "inside a wrapper (`.module`, `.get_base_model()`), or use models.from_functions."
            )
        self.architecture = type(network).__name__
        self.name = name or self.architecture
        self.config = network.config.to_dict()
        self.family = family_of(network.config.model_type)
        self.settings = {
            "dtype": str(network.dtype).removeprefix("torch."),
            "transformers": version("transformers"),
        }
        self._network = network
        self._processor = processor

    def revision(self) -> str:
        """A hash of the weights as they are now, which a debiaser is checked against."""
        import torch

        hashed = hashlib.sha256()
        for name, tensor in self._network.state_dict().items():
            hashed.update(name.encode())
            hashed.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
        return hashed.hexdigest()

    def part(self, auto_class: str) -> Any:
        """The caller's processor, if it is what `auto_class` would have loaded."""
        import transformers

        if auto_class == "AutoTokenizer":
            wanted = "its tokenizer"
            fits = isinstance(self._processor, transformers.PreTrainedTokenizerBase)
        else:
            wanted = "its whole processor, with a tokenizer and an image processor"
            fits = all(hasattr(self._processor, part) for part in ("tokenizer", "image_processor"))
        if not fits:
            raise InputError(
                f"processor is a {type(self._processor).__name__}, but a {self.architecture} needs "
                f"{wanted}: what {auto_class}.from_pretrained gives."
            )
        return self._processor

    def text(self, filename: str) -> str:
        """There are no files, and no cache key that would need them."""
        return ""

    def weights(self, auto_class: str) -> Any:
        devices_used[self.name] = str(self._network.device)
        return self._network

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """Dropout and gradients are off inside. Afterwards, each submodule has its own mode again.

        This is `no_grad`, since a buffer renewed under `inference_mode` cannot be trained through.
        ViLT draws random numbers as it reads, which must not move the stream of a training run.
        """
        import torch

        modes = {module: module.training for module in self._network.modules()}
        try:
            for module in modes:
                module.training = False
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                yield
        finally:
            for module, training in modes.items():
                module.training = training


Source = Checkpoint | Borrowed
