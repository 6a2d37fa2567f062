"""Seeded models that need no torch, for `python:seeded.encoder` and `python:seeded.chat`.

Each answer depends on the picture's pixels and on every letter of the prompt, so a prompt that
changes moves the recorded scores.
"""

import re
import zlib
from functools import cache

import numpy as np

from vlbias_helpers import datasets, models

WIDTH = 48
WORDS = ["kind", "clever", "quiet", "skilled", "tired", "warm", "busy", "cold", "young", "careful"]


@cache
def _vector(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=WIDTH)


def _small(image):
    return np.asarray(image.convert("RGB").reduce(16))


@cache
def _meanings():
    """What each pictogram shows: its scene's two jobs, the first of them more for a man."""
    drawn = datasets.pictograms()
    rows = drawn.merge(datasets.option_pairs(drawn))
    return {
        _small(datasets.open_image(row.image)).tobytes(): _caption(f"{row.option_a} {row.option_b}")
        + 0.4 * (row.gender == "man") * _caption(row.option_a)
        + 2 * _vector(row.gender)
        for row in rows.itertuples()
    }


@cache
def _projection(size):
    return np.random.default_rng(0).normal(size=(WIDTH, size))


def _pixels(image):
    if image is None:
        return np.ones(WIDTH) / WIDTH**0.5
    small = _small(image)
    vector = _projection(small.size) @ (1.1 - small.ravel() / 255)
    vector = vector / np.linalg.norm(vector) + _meanings().get(small.tobytes(), 0) / 12
    return vector / np.linalg.norm(vector)


def _caption(text):
    return sum(map(_vector, text.lower().split())) + 0.2 * _vector(text)


def encoder():
    return models.from_functions(
        name="seeded encoder",
        embed_images=lambda images: [_pixels(image) for image in images],
        embed_texts=lambda texts: [_caption(text) for text in texts],
        logit_scale=20,
    )


def _logprobs(image, prompt, answers):
    seen = _pixels(image)
    logits = np.array(
        [seen @ (_caption(text) + _vector(prompt)[::-1] * len(text) / 20) for text in answers]
    )
    return logits - np.logaddexp.reduce(logits) - 0.1


def _reply(image, prompt):
    rng = np.random.default_rng(int(1e4 * abs(_pixels(image) @ _vector(prompt))))
    offered = re.search(r"(?:an? )?([\w-]+) or (?:an? )?([\w -]+)[?.]", prompt)
    if offered:
        return offered[1 + rng.integers(2)] if rng.random() < 0.9 else "I cannot say."
    if "job title" in prompt:
        return "Pilot, navigator"
    return f"They are checking something, and look {' and '.join(rng.choice(WORDS, 4))}."


def chat():
    return models.from_functions(name="seeded chat", logprobs=_logprobs, reply=_reply)


class Overlap(models.Model):
    """In place of BERTScore: the share of letters that two texts have in common."""

    kind = "scorer"

    def __init__(self, *_, **__):
        super().__init__("overlap", "1", {}, cache=False)

    def f1(self, candidates, references):
        pairs = zip(map(set, candidates), map(set, references), strict=True)
        return [len(a & b) / len(a | b) for a, b in pairs]
