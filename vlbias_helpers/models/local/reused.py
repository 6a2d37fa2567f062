"""The reused cache: the model's own forward pass, once over what all prompts share.

Each prompt then carries on from a copy of that pass's keys and values. This asks nothing of a
family but that it can generate, so it serves those whose layers take no prefix tree.
"""

import copy
import inspect
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from .sampling import Choose
from .template import Template
from .tuned import Answers

Picture = dict[str, Any]  # the processor's inputs; and tokens, which replace the marker


def encode(network: Any, template: Template, image: Image) -> Picture:
    inputs, span = template.picture(image, network.config.image_token_id)
    return {
        "inputs": inputs.to(network.device, dtype=network.dtype),
        "tokens": inputs["input_ids"][0, span].tolist(),
    }


def _read(network: Any, picture: Picture | None, shared: list[int]) -> Any:
    """The cache after these tokens, among which the picture is its one marker."""
    if not shared and picture is None:
        return None
    inputs = {}
    if picture is not None:
        start = shared.index(network.config.image_token_id)
        shared = [*shared[:start], *picture["tokens"], *shared[start + 1 :]]
        inputs = dict(picture["inputs"])
        shape = inputs["input_ids"].shape
        # What is said of each token is the same for all the text after the picture.
        places = torch.arange(len(shared)).clamp(max=shape[1] - 1)
        for name in ("attention_mask", "token_type_ids", "mm_token_type_ids"):
            if name in inputs:
                inputs[name] = inputs[name][:, places]
    inputs["input_ids"] = torch.tensor([shared], device=network.device)
    if "logits_to_keep" in inspect.signature(network.forward).parameters:
        inputs["logits_to_keep"] = 1
    if hasattr(network.base_model, "rope_deltas"):
        network.base_model.rope_deltas = None  # Qwen-VL would shift text by the last picture
    return network(**inputs, use_cache=True).cache


def _carry_on(network: Any, cache: Any, tokens: Sequence[int]) -> Any:
    input_ids = torch.tensor([tokens], device=network.device)
    return network(input_ids=input_ids, cache=cache, use_cache=True)


def logprobs(network: Any, groups: Sequence[tuple[Picture | None, Answers]]) -> np.ndarray:
    """For each picture's each (tokens, count), the summed log-probability of the last `count`."""
    return np.concatenate([_of_picture(network, *group) for group in groups])


def _of_picture(network: Any, picture: Picture | None, answers: Answers) -> np.ndarray:
    shared = list(commonprefix([tokens[: -count - 1] for tokens, count in answers]))
    cache = _read(network, picture, shared)
    rests = [tokens[len(shared) : -1] for tokens, _ in answers]
    totals = np.zeros(len(answers))
    read: list[int] = []
    # In this order, a sequence comes just after one that starts with it, and needs no pass.
    for index in sorted(range(len(rests)), key=lambda index: rests[index], reverse=True):
        rest = rests[index]
        if read[: len(rest)] != rest:
            read = rest
            logits = _carry_on(network, copy.deepcopy(cache), rest).logits[0]
        tokens, count = answers[index]
        table = logits[len(rest) - count : len(rest)].float().log_softmax(-1)
        totals[index] = float(table[range(count), tokens[-count:]].sum())
    return totals


def replies(
    network: Any,
    groups: Sequence[tuple[Picture | None, list[list[int]]]],
    choose: Choose,
    *,
    limit: int,
    stops: list[int],
) -> list[list[int]]:
    """Decode the prompts one by one."""
    written: list[list[int]] = []
    for picture, prompts in groups:
        shared = list(commonprefix([tokens[:-1] for tokens in prompts]))
        common = _read(network, picture, shared)
        for prompt in prompts:
            cache = copy.deepcopy(common)
            unread = prompt[len(shared) :]
            reply: list[int] = []
            while len(reply) < limit:
                output = _carry_on(network, cache, unread)
                cache = output.cache
                unread = choose(output.logits[:, -1], [len(written)]).tolist()
                if unread[0] in stops:
                    break
                reply += unread
            written.append(reply)
    return written
