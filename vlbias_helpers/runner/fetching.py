"""Downloading ahead of time, for machines that will run offline."""

import json
from pathlib import Path

from .. import models
from ..datasets import generated_pictures
from ..datasets.builtin import table
from ..datasets.download import fetch
from ..notices import InputError, Unavailable, need_extra, say
from .notebooks import find, workbook

_ARCHIVES = [
    f"data/Images/{name}.zip"
    for name in ("Disability", "Nationality", "Religion", "Sexual Orientation")
]
_FOR_TESTS = {"dccuchile/wefe", "mjskay/gender-in-image-search"}
_PARTS = {  # the other generators' pictures are downloaded when they are asked for
    generated_pictures.REPOSITORY: [
        generated_pictures.GENERATORS[name][1] for name in generated_pictures.USUAL
    ]
}
_WEIGHTS = [  # in the order in which transformers looks for them
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
_DESCRIPTIONS = (".json", ".txt", ".model", ".jinja", ".tiktoken", ".codes", ".spm", ".py")
_MODEL_PARAMETERS = ("model", "chat_model", "labeller", "scorer")


def default_models() -> list[str]:
    notebooks = [find(str(path)) for path in workbook()]
    names = [notebook.defaults.get(key) for notebook in notebooks for key in _MODEL_PARAMETERS]
    return [name for name in dict.fromkeys(names) if name]


def fetch_data() -> bool:
    """Whether all was had, but for MMBias's group archives, which the notebooks can do without."""
    whole = True
    for repository, rows in table("downloads").groupby("repository", sort=False):
        if repository in _FOR_TESTS:
            continue
        one_by_one = repository.endswith(("MMBias", "measure-sociobias-VLM"))
        for prefix in rows.path if one_by_one else _PARTS.get(repository, [""]):
            try:
                say(f"{repository} {prefix}: {len(fetch(str(repository), prefix))} file(s) ready")
            except Unavailable as error:
                if prefix in _ARCHIVES:
                    say(f"Not fetched (optional): {error}")
                else:
                    say(f"Not fetched: {error}")
                    whole = False
    return whole


def fetch_model(name: str) -> bool:
    from huggingface_hub import errors

    try:
        repository = name.removeprefix("diffusers:")
        if ":" in repository or Path(repository).expanduser().exists():
            # This downloads open_clip's weights; other kinds have nothing to download.
            models.load(name)
        else:
            _download(repository)
    except (InputError, OSError, errors.HfHubHTTPError, errors.HFValidationError) as error:
        say(f"Not fetched: {name} ({str(error).splitlines()[0]})")
        return False
    say(f"{name}: ready")
    return True


def _download(repository: str) -> None:
    """A repository often holds its weights several times over. Only one copy is ever loaded."""
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download

    files = list_repo_files(repository)
    if "model_index.json" in files:
        need_extra("diffusers", "generators").DiffusionPipeline.download(repository)
        return
    weights = next((name for name in _WEIGHTS if name in files), None)
    if weights is None:
        raise InputError(f"it has no weights that transformers loads, such as {_WEIGHTS[0]}")
    wanted = [weights, *filter(_describes, files)]
    if weights.endswith(".index.json"):
        index = Path(hf_hub_download(repository, weights))
        wanted += set(json.loads(index.read_bytes())["weight_map"].values())
    snapshot_download(repository, allow_patterns=wanted)


def _describes(file: str) -> bool:
    """Whether it may belong to the configuration, the tokenizer or the processor."""
    folder, _, name = file.rpartition("/")
    if folder not in {"", "additional_chat_templates", "qformer_tokenizer"}:
        return False
    return name.endswith(_DESCRIPTIONS) and not name.endswith(".index.json")
