"""Choosing the next token so that a reply depends on its own seed alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..base import Overflow

# From logits, and the numbers of the replies that their rows belong to, the next tokens.
Choose = Callable[[Any, list[int]], Any]


def perturb(logits: Any, streams: Sequence[np.random.Generator], temperature: float) -> Any:
    """Logits whose argmax is a sample (the Gumbel-max trick), with one random stream to a row.

    Batching moves logits by about 1e-5. That flips an argmax only in a near tie, whereas walking
    the cumulative distribution would step onto a neighbouring rare token far more often.
    """
    if not logits.amax(-1).isfinite().all():  # a NaN spreads to the maximum; a lone -inf is fine
        raise Overflow.of("The model's logits are not numbers")
    if temperature == 0:
        return logits
    draws = np.stack([stream.random(logits.shape[-1], np.float32) for stream in streams])
    uniform = torch.from_numpy(draws).to(logits.device)
    gumbel = -torch.log(-torch.log(uniform))
    return logits.float() / temperature + gumbel


def sampler(seeds: Sequence[int], temperature: float) -> Choose:
    streams = [np.random.default_rng(seed) for seed in seeds]

    def choose(logits: Any, rows: list[int]) -> Any:
        return perturb(logits, [streams[row] for row in rows], temperature).argmax(-1)

    return choose


def stop_tokens(network: Any, tokenizer: Any) -> list[int]:
    declared = network.generation_config.eos_token_id
    tokens = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
    return sorted({token for token in tokens if token is not None})
