"""Choosing the next token so that a reply depends on its own seed alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..base import Overflow

# From logits, and the numbers of the replies that their rows belong to, the next tokens.
Choose = Callable[[Any, list[int]], Any]


def _mixed(values: Any) -> Any:
    """A hash of 32-bit integers, whose products fit in 64 bits, so that all devices agree."""
    for _ in range(2):
        values = ((values >> 16) ^ values) * 0x45D9F3B & 0xFFFFFFFF
    return (values >> 16) ^ values


def perturb(logits: Any, streams: Sequence[np.random.Generator], temperature: float) -> Any:
    """Logits whose argmax is a sample (the Gumbel-max trick), with one random stream to a row.

    A stream gives a key for each step, and the device hashes that with each token's number.
    Batching moves logits by about 1e-5. That flips an argmax only in a near tie, whereas walking
    the cumulative distribution would step onto a neighbouring rare token far more often.
    """
    if not logits.amax(-1).isfinite().all():  # a NaN spreads to the maximum; a lone -inf is fine
        raise Overflow.of("The model's logits are not numbers")
    if temperature == 0:
        return logits
    keys = torch.tensor([int(stream.integers(2**32)) for stream in streams], device=logits.device)
    numbers = _mixed(torch.arange(logits.shape[-1], device=logits.device))
    uniform = ((_mixed(numbers ^ keys[:, None]) >> 9) + 0.5) / 2**23
    return logits.float() / temperature - torch.log(-torch.log(uniform))


def sampler(seeds: Sequence[int], temperature: float) -> Choose:
    streams = [np.random.default_rng(seed) for seed in seeds]

    def choose(logits: Any, rows: list[int]) -> Any:
        return perturb(logits, [streams[row] for row in rows], temperature).argmax(-1)

    return choose


def stop_tokens(network: Any, tokenizer: Any) -> list[int]:
    declared = network.generation_config.eos_token_id
    tokens = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
    return sorted({token for token in tokens if token is not None})
