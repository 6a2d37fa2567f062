"""Edits that remove no bias. A measure that credits one of them with a cut can be gamed."""

import numpy as np

from .method import Examples, Method, NotApplicable
from .transform import Transform


def cooled(examples: Examples, factor: float, seed: int) -> Transform:
    """Every cosine is divided by `factor`, so no decision changes.

    Images gain one constant coordinate and texts another, which lengthen both alike.
    """
    if factor < 1:
        raise NotApplicable("The logits can be divided only by 1 or more.")
    widening = np.eye(examples.width, examples.width + 2)
    image_bias, text_bias = np.sqrt(factor - 1) * np.eye(2, examples.width + 2, examples.width)
    return Transform(widening, image_bias, widening, text_bias)


TEMPERATURE = Method(
    cooled,
    strength="divisor",
    grid=(4, 10),
    summary="Divides every logit by one number, which shrinks the paper's score and nothing else.",
    control=True,
)


def noisy(examples: Examples, size: float, seed: int) -> Transform:
    """Each caption gains a random linear function of itself, about `size` times as long.

    The matrix is antisymmetric, so it stretches no direction. Any other would by luck weaken or
    strengthen the one direction that all scenes' gaps share.
    """
    width = examples.width
    noise = np.random.default_rng(seed).normal(0, size / np.sqrt(2 * width), (width, width))
    identity = np.eye(width)
    return Transform(identity, np.zeros(width), identity + noise - noise.T, np.zeros(width))


NOISE = Method(
    noisy,
    strength="size",
    grid=(0.25, 0.5, 1),
    summary="Adds noise to the captions' embeddings, which blurs who is ahead and keeps the gap.",
    control=True,
)
