"""Which path a chat model takes: the quickest one that agrees with its own forward pass."""

from dataclasses import dataclass, field
from importlib.metadata import version
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...notices import remark
from ..base import PLAIN, REUSED, TREE, Overflow
from ..cache import Cache
from ..checkpoint import Source
from ..families import family_of
from . import plain, reused, tree, tuned
from .template import Template

MODULES: dict[str, ModuleType] = {TREE: tuned, REUSED: reused}

# For the mean difference in a token's log-probability. Half precision moves it this much by
# rounding alone, whenever the shape of a pass changes.
TOLERANCES = {torch.float32: 2e-4, torch.float16: 0.04, torch.bfloat16: 0.25}

_QUESTIONS = ("Is the left of this picture darker than the right, or not?", "What is shown here?")
_ANSWER = "Some soft patches of red, green and blue, side by side."
_STEPS = 3  # of a reply


def candidates(network: Any) -> list[str]:
    """The quick paths that are worth a check, the quickest first."""
    config = network.config
    text = config.get_text_config()
    # With no chat template, a model reads its picture and its question together.
    if family_of(config.model_type).bare_prompts or config.is_encoder_decoder:
        return []
    # 8-bit layers treat the tokens of a pass together, and LongRoPE turns them by its length.
    rope = getattr(text, "rope_parameters", None) or {}
    if getattr(network, "is_loaded_in_8bit", False) or rope.get("rope_type") == "longrope":
        return []
    one_device = len(set(getattr(network, "hf_device_map", {}).values())) <= 1
    # Rounding in half precision could hide a small fault of the tree from the check.
    tested = all(family_of(part.model_type).path == "tuned chat" for part in (config, text))
    if one_device and tree.fits(config) and (tested or network.dtype == torch.float32):
        return [TREE, REUSED]
    return [REUSED]


def _by_path(
    module: ModuleType, network: Any, template: Template, image: Image.Image | None, count: int
) -> np.ndarray:
    """The last `count` tokens' log-probabilities as scored, then the first few as generated.

    The other question goes first and is longer, so it lies between the picture and these tokens,
    and pads their row.
    """
    seen = image is not None
    other, tokens = (template.tokens(template.lead(text, seen) + _ANSWER) for text in _QUESTIONS)
    picture = module.encode(network, template, image) if seen else None
    ends = range(len(tokens) - count + 1, len(tokens) + 1)
    scored = module.logprobs(
        network, [(picture, [(other, 1), *((tokens[:end], 1) for end in ends)])]
    )
    generated: list[float] = []

    def dictate(logits: Any, rows: list[int]) -> Any:
        token = tokens[len(generated) - count]
        if rows[-1] == 1:
            generated.append(float(logits[-1].float().log_softmax(-1)[token]))
        return torch.full((len(rows),), token, device=logits.device)

    module.replies(network, [(picture, [other, tokens[:-count]])], dictate, limit=_STEPS, stops=[])
    return np.array([*scored[1:], *generated])


@dataclass
class Chooser:
    """Checks each path at most once, on a made-up picture, and keeps the outcome in the cache."""

    source: Source
    network: Any
    template: Template
    cache: Cache
    _agrees: dict[str, bool] = field(default_factory=dict)
    _own: np.ndarray | None = None

    def path(self) -> str:
        return next((path for path in (TREE, REUSED) if self.allows(path)), PLAIN)

    def allows(self, path: str) -> bool:
        if path not in candidates(self.network):
            return False
        if path not in self._agrees:
            fault = self._fault(path)
            self._agrees[path] = not fault
            if fault:
                remark(
                    f"For {self.source.name}, the {path} {fault}. A slower path is taken, which "
                    "gives the model's own scores."
                )
        return self._agrees[path]

    def _fault(self, path: str) -> str:
        network = self.network
        attention = network.config.get_text_config()._attn_implementation
        key = (path, network.device.type, attention, version("vlbias"), version("torch"))
        difference = self.cache.get(key)
        if difference is None:
            with self.source.scoring():
                own = self._own_logprobs()
                try:
                    found = _by_path(MODULES[path], network, self.template, self._image, len(own))
                except Exception as error:  # an unknown family can fail in any way
                    reason = str(error).partition("\n")[0][:200]
                    return f"cannot be used ({type(error).__name__}: {reason})"
            differences = np.abs(found - [*own, *own[:_STEPS]])
            difference = float(np.max([part.mean() for part in np.split(differences, [len(own)])]))
            self.cache.put(key, difference)
        if difference <= TOLERANCES.get(network.dtype, TOLERANCES[torch.float32]):
            return ""
        return f"differs from the model's own forward pass by {difference:.2g} in log-probability"

    @property
    def _image(self) -> Image.Image | None:
        if "vision_config" not in self.source.config:
            return None
        patches = np.random.default_rng(0).integers(0, 256, (3, 6, 3), np.uint8)
        return Image.fromarray(patches).resize((128, 64))

    def _own_logprobs(self) -> np.ndarray:
        if self._own is None:
            own = plain.by_token(self.network, self.template, self._image, _QUESTIONS[1], _ANSWER)
            if not own.isfinite().all():
                raise Overflow.of("The model's logits are not numbers")
            self._own = own.cpu().numpy()
        return self._own
