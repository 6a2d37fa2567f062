"""ALBEF (Li et al. 2021, arXiv 2107.07651), from its authors' .pth files, as a matcher."""

import re
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling

from ..hashing import content_hash, file_hash
from ..notices import InputError
from .base import note_device, pick_device
from .checkpoint import hub_file
from .matchers import Matcher
from .memory import LargeWeights

BERT = "google-bert/bert-base-uncased"
TOKEN_LIMIT = 30  # with [CLS], as in the authors' retrieval
MEAN = (0.48145466, 0.4578275, 0.40821073)
DEVIATION = (0.26862954, 0.26130258, 0.27577711)


def cleaned(text: str) -> str:
    """A caption as ALBEF saw them in training: lower case, and without most punctuation."""
    text = re.sub(r"""[,.'!?"()*#:;~]""", "", text.lower())
    text = re.sub(r"[-/]", " ", text)
    return text.replace("<person>", "person")


class Albef(Matcher):
    """`vocabulary` is the path of BERT's vocab.txt, which the authors' files do not hold."""

    def __init__(
        self,
        spec: str,
        *,
        device: str | None,
        cache: bool,
        vocabulary: str | None = None,
        image_size: int | None = None,
    ) -> None:
        self._file = Path(spec).expanduser()
        if not self._file.is_file():
            raise InputError(
                f"albef:{spec} names no file. Download a pre-trained or retrieval checkpoint from "
                "https://github.com/salesforce/ALBEF, and give its path."
            )
        if image_size is not None and (not isinstance(image_size, int) or image_size < 1):
            raise InputError(f"image_size is {image_size!r}; give a number of pixels, such as 384.")
        self._vocabulary = _vocabulary_file(vocabulary)
        self._device = device
        settings = {
            "architecture": "albef",
            "vocabulary": file_hash(self._vocabulary),
            "image_size": image_size,
            "timm": version("timm"),
            "transformers": version("transformers"),
        }
        super().__init__(f"albef:{spec}", content_hash(self._file), settings, cache=cache)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import BertWordPieceTokenizer

        return BertWordPieceTokenizer(str(self._vocabulary), lowercase=True)

    @LargeWeights
    def _network(self) -> Any:
        from . import albef_network

        if content_hash(self._file) != self.revision:
            raise InputError(f"{self._file} changed after it was opened. Call models.load again.")
        network = albef_network.load(self._file, self.settings["image_size"])
        words = len(self._vocabulary.read_bytes().splitlines())
        if words != network.vocabulary_size:
            raise InputError(
                f"{self._file} knows {network.vocabulary_size} tokens, but {self._vocabulary} has "
                f"{words}. Give the vocab.txt that it was trained with, as the option `vocabulary`."
            )
        device = pick_device(self._device)
        note_device(self.name, device)
        return network.to(device)

    def _side(self) -> int:
        return self._network.image_size

    def _tokens(self, text: str) -> list[int]:
        """The authors' tokenizer puts [CLS] first but, unlike BERT's, no [SEP] last."""
        words = self._tokenizer.encode(cleaned(text), add_special_tokens=False)
        return [self._tokenizer.token_to_id("[CLS]"), *words.ids]

    def _match(self, image: Image, texts: list[str]) -> tuple[Sequence[float], Sequence[bool]]:
        import torch

        network = self._network
        side = network.image_size
        square = np.asarray(image.resize((side, side), Resampling.BICUBIC)) / 255
        pixels = ((square - MEAN) / DEVIATION).transpose(2, 0, 1)
        tokens = [self._tokens(text) for text in texts]
        cut = [len(ids) > TOKEN_LIMIT for ids in tokens]
        with torch.inference_mode():
            logits = network(pixels, [ids[:TOKEN_LIMIT] for ids in tokens])
        return logits.cpu().double().softmax(-1)[:, 1].tolist(), cut


def _vocabulary_file(given: str | None) -> Path:
    advice = f"Give the path of {BERT}'s vocab.txt as the model option `vocabulary`."
    if given is None:
        try:
            return hub_file(BERT, "vocab.txt")
        except InputError as error:
            raise InputError(f"ALBEF needs BERT's vocabulary. {error} {advice}") from None
    file = Path(given).expanduser()
    if not file.is_file() or not {b"[CLS]", b"[SEP]"} <= set(file.read_bytes().splitlines()):
        raise InputError(f"{given} is not a BERT vocabulary. {advice}")
    return file
