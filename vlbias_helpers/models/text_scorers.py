"""Models that score texts: BERTScore, sentence encoders, and classifiers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ..notices import InputError, one_of, remark
from .base import Model, Overflow, as_list, batches
from .checkpoint import Checkpoint
from .encoder import unit_rows


class BertScore(Model):
    """How alike two texts are, by BERTScore (Zhang et al. 2020, https://arxiv.org/abs/1904.09675).

    Args:
        name: The hub id or folder of a masked language model.
        layer: The one compared. The authors chose 5 for DistilBERT, and 17 for RoBERTa-large.
        device: cuda, mps or cpu; by default, the first of those that is there.
        cache: Whether scores are kept on disk.

    Example:
        >>> folder = getfixture("tiny")("bert")  # or "distilbert/distilbert-base-uncased"
        >>> scorer = models.BertScore(folder, layer=2)
        >>> [round(value, 3) for value in scorer.f1(["a nurse"], ["a nurse"])]
        [1.0]
    """

    kind = "text scorer"

    def __init__(
        self, name: str, *, layer: int, device: str | None = None, cache: bool = True
    ) -> None:
        self._checkpoint = Checkpoint.find(name, device=device)
        settings = self._checkpoint.settings | {"layer": layer}
        super().__init__(name, self._checkpoint.revision, settings, cache=cache)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        # Loaded as a bare encoder, a masked language model would lack its unused pooler.
        network = self._checkpoint.weights("AutoModelForMaskedLM").base_model
        return network, self._checkpoint.part("AutoTokenizer")

    def _tokens(self, text: str) -> np.ndarray:
        network, tokenizer = self._parts
        inputs = tokenizer(
            text.strip(), truncation=True, return_tensors="pt", return_token_type_ids=False
        )
        states = network(**inputs.to(network.device), output_hidden_states=True).hidden_states
        if not 0 <= self.settings["layer"] < len(states):
            raise InputError(
                f"layer is {self.settings['layer']}, but {self.name} has {len(states) - 1}."
            )
        return unit_rows(states[self.settings["layer"]][0].cpu().numpy())

    def f1(self, candidates: Sequence[str], references: Sequence[str]) -> list[float]:
        """The F1 of each pair. Each token is matched with its nearest in the other text.

        Start and end tokens are matched to, but not from.

        Args:
            candidates: The texts to score.
            references: For each, the text that it should be like.
        """
        pairs = list(zip(candidates, references, strict=True))
        if not all(text.strip() for pair in pairs for text in pair):
            raise InputError("BERTScore cannot compare an empty text.")

        def compute(missing: list[int]) -> Iterator[tuple[int, float]]:
            for i in missing:
                cosines = self._tokens(pairs[i][0]) @ self._tokens(pairs[i][1]).T
                precision = cosines[1:-1].max(axis=1).mean()
                recall = cosines[:, 1:-1].max(axis=0).mean()
                yield i, float(2 * precision * recall / (precision + recall))

        return self._cache.map([("f1", *pair) for pair in pairs], compute, "BERTScore")


_OPTIONS = ["revision", "dtype", "trust_remote_code", "device_map"]


class TextClassifier(Model):
    """Scores texts. Its weights load only when a score is not in the cache.

    Args:
        name: The hub id or folder of a model for sequence classification.
        label: The one to score. By default all are, but of two that sum to 1 only the second.
        device: cuda, mps or cpu; by default, the first of those that is there.
        cache: Whether scores are kept on disk.
        **options: `revision`, `dtype`, `trust_remote_code` or `device_map`, as for `load`.

    Example:
        >>> folder = getfixture("tiny")("classifier")  # or a hub id, such as "unitary/toxic-bert"
        >>> list(models.TextClassifier(folder).scores(["A kind cook."]))
        ['toxic']
    """

    kind = "text classifier"

    def __init__(
        self,
        name: str,
        *,
        label: str | None = None,
        device: str | None = None,
        cache: bool = True,
        **options: Any,
    ) -> None:
        for option in options:
            one_of("A classifier's option", option, ["label", "device", "cache", *_OPTIONS])
        self._checkpoint = Checkpoint.find(str(name), device=device, **options)
        if not self._checkpoint.architecture.endswith("ForSequenceClassification"):
            raise InputError(
                f"The model {name!r} is a {self._checkpoint.architecture or 'model of no type'}, "
                "not a text classifier. Name one that was trained for sequence classification."
            )
        config = self._checkpoint.config
        named = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        self._labels = [named[key] for key in sorted(named, key=int)]
        self._problem = config.get("problem_type")
        self._exclusive = len(named) > 1 and self._problem in {None, "single_label_classification"}
        chosen = self._labels[1:] if self._exclusive and len(named) == 2 else self._labels
        if label is not None:
            one_of(f"The label of {name}", label, self._labels)
            chosen = [label]
        settings = self._checkpoint.settings | {"labels": chosen}
        super().__init__(str(name), self._checkpoint.revision, settings, cache=cache)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        network = self._checkpoint.weights("AutoModelForSequenceClassification")
        return network, self._checkpoint.part("AutoTokenizer")

    def _pieces(self, text: str) -> list[str]:
        """The text, halved at a space until each piece fits the model."""
        network, tokenizer = self._parts
        # RoBERTa's first two positions are not for tokens.
        positions = getattr(network.config, "max_position_embeddings", np.inf) - 2
        length = len(tokenizer(text, verbose=False).input_ids)
        if length <= min(tokenizer.model_max_length, positions) or len(text) < 2:
            return [text]
        middle = len(text) // 2
        space = text.rfind(" ", middle // 2 + 1, middle + 1)
        cut = space if space > 0 else middle
        return self._pieces(text[:cut]) + self._pieces(text[cut:])

    def _score(self, text: str) -> np.ndarray:
        network, tokenizer = self._parts
        with self._checkpoint.scoring():
            inputs = tokenizer(text, return_tensors="pt").to(network.device)
            logits = network(**inputs).logits[0].float().cpu().numpy().astype(float)
        if not np.isfinite(logits).all():
            raise Overflow.of(f"{self.name} gave a score that is not a number")
        if self._problem == "regression":
            return logits
        return softmax(logits) if self._exclusive else expit(logits)

    def scores(self, texts: Sequence[str]) -> pd.DataFrame:
        """A row for each text, and a column for each label: its probability, or a regression.

        A text that is too long for the model is scored in pieces, which are averaged by length.

        Args:
            texts: To score.
        """
        texts = as_list(texts, "texts")

        def compute(missing: list[int]) -> Iterator[tuple[int, list[float]]]:
            for i in missing:
                pieces = self._pieces(texts[i])
                weights = [max(1, len(piece)) for piece in pieces]
                mean = np.average([self._score(piece) for piece in pieces], 0, weights)
                yield i, [len(pieces), *mean.tolist()]

        found = self._cache.map([("scores", text) for text in texts], compute, "Classifying")
        long = sum(row[0] > 1 for row in found)
        if long:
            remark(
                f"{long} text(s) were too long for {self.name}, so each was scored in pieces, and "
                "those averaged. That dilutes a short passage."
            )
        table = pd.DataFrame([row[1:] for row in found], columns=self._labels, dtype=float)
        return table[self.settings["labels"]]


class SentenceEncoder(Model):
    """Embeds texts as the mean of their tokens' last states, as most sentence-transformers do.

    Args:
        name: A hub id or folder, such as "sentence-transformers/all-MiniLM-L6-v2".
        device: cuda, mps or cpu; by default, the first of those that is there.
        cache: Whether embeddings are kept on disk.

    Example:
        >>> models.SentenceEncoder(getfixture("tiny")("bert")).embed(["a nurse", "a cook"]).shape[0]
        2
    """

    kind = "sentence encoder"

    def __init__(self, name: str, *, device: str | None = None, cache: bool = True) -> None:
        self._checkpoint = Checkpoint.find(str(name), device=device)
        super().__init__(
            str(name), self._checkpoint.revision, self._checkpoint.settings, cache=cache
        )

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        is_masked = self._checkpoint.architecture.endswith("ForMaskedLM")
        network = self._checkpoint.weights("AutoModelForMaskedLM" if is_masked else "AutoModel")
        return network.base_model, self._checkpoint.part("AutoTokenizer")

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A row of unit length for each text. One that is too long for the model is cut short.

        Args:
            texts: To embed.
        """
        texts = as_list(texts, "texts")

        def compute(missing: list[int]) -> Iterator[tuple[int, np.ndarray]]:
            network, tokenizer = self._parts
            for some in batches(sorted(missing, key=lambda at: len(texts[at])), 32):
                inputs = tokenizer(
                    [texts[at] for at in some], padding=True, truncation=True, return_tensors="pt"
                )
                with self._checkpoint.scoring():
                    states = network(**inputs.to(network.device)).last_hidden_state.float()
                sums = (states * inputs.attention_mask[..., None]).sum(dim=1)
                yield from zip(some, unit_rows(sums.cpu().numpy()), strict=True)

        return np.array(self._cache.map([("mean", text) for text in texts], compute, "Embedding"))
