"""The tuned path: an image is encoded once, and all that is asked about it is one prefix tree."""

import inspect
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch.nn.functional import pad
from transformers import DynamicCache

from ..base import batches
from .sampling import Choose
from .template import Template
from .tree import Picture, Tree

TREE_TOKENS = 768  # beyond a tree's first branch; attention grows with the square of this


def _rows(parts: Any) -> Any:
    return torch.cat([part.reshape(-1, part.shape[-1]) for part in parts])


def encode(network: Any, template: Template, image: Image) -> Picture:
    """All that the language model needs of an image, whatever the question."""
    inputs, span = template.picture(image, network.config.image_token_id)
    inputs = inputs.to(network.device)
    named = inspect.signature(network.model.get_image_features).parameters
    wanted = {*named, "image_sizes"} - {"pixel_values", "input_ids", "attention_mask"}
    extras = {name: value for name, value in inputs.items() if name in wanted}
    output = network.model.get_image_features(
        pixel_values=inputs["pixel_values"].to(network.dtype), **extras
    )
    # Features for deeper layers stand beside the first, so that an edit reaches them too.
    layers = [output.pooler_output, *(getattr(output, "deepstack_features", None) or [])]
    features = torch.cat([_rows(layer) for layer in layers], dim=-1)
    tokens = inputs["input_ids"]
    positions = torch.arange(tokens.shape[1])[None]
    if "image_grid_thw" in inputs and hasattr(network.model, "get_rope_index"):
        # Qwen-VL counts time, height and width. Asking here leaves no state in the model.
        of_batch, _ = network.model.get_rope_index(tokens, inputs["mm_token_type_ids"], **extras)
        positions = of_batch[:, 0]
    return {
        "features": features.float().cpu().numpy(),
        "tokens": tokens[0, span].cpu().numpy(),
        "positions": positions[:, span].cpu().numpy() - span.start,
    }


def _logits(network: Any, hidden: Any) -> Any:
    logits = network.get_output_embeddings()(hidden)
    cap = getattr(network.config, "final_logit_softcapping", None)
    return (logits / cap).tanh() * cap if cap else logits


def _trees(network: Any, picture: Picture | None, sequences: Sequence[list[int]]) -> Iterator[Tree]:
    tree = Tree(network, picture)
    for tokens in sequences:
        if tree.paths and len(tree.nodes) > len(tree.paths[0]) + TREE_TOKENS:
            yield tree
            tree = Tree(network, picture)
        tree.add(tokens)
    yield tree


def _shared_nodes(
    network: Any, picture: Picture | None, answers: Sequence[tuple[list[int], int]]
) -> int:
    """How many nodes every tree starts with, short of any that predicts an answer."""
    shared = commonprefix([tokens[: -count - 1] for tokens, count in answers])
    if picture is None or network.config.image_token_id not in shared:
        return len(shared)
    return len(shared) + len(picture["tokens"]) - 1


def logprobs(
    network: Any, picture: Picture | None, answers: Sequence[tuple[list[int], int]]
) -> np.ndarray:
    """For each (tokens, count), the summed log-probability of the last `count` tokens."""
    # In sorted order, a tree's members share the most.
    order = sorted(range(len(answers)), key=lambda index: answers[index][0])
    sequences = [answers[index][0][:-1] for index in order]  # a last token predicts nothing
    pending = iter(order)
    totals = np.zeros(len(answers))
    trees = list(_trees(network, picture, sequences))
    shared = _shared_nodes(network, picture, answers) if len(trees) > 1 else 0
    trunk: list[tuple[Any, Any]] = []
    for tree in trees:
        known = shared if trunk else 0
        output = tree.run(keep=shared > known, trunk=trunk)
        if shared > known:
            layers = output.cache.layers
            trunk = [(each.keys[:, :, :shared], each.values[:, :, :shared]) for each in layers]
        hidden = output.last_hidden_state[0]
        wanted: dict[int, list[tuple[int, int]]] = {}  # node -> (answer, its next token)
        for path in tree.paths:
            index = next(pending)
            tokens, count = answers[index]
            for node, token in zip(path[-count:], tokens[-count:], strict=True):
                wanted.setdefault(node - known, []).append((index, token))
        for nodes in batches(list(wanted), 256):
            table = _logits(network, hidden[list(nodes)]).float().log_softmax(-1)
            uses = [(row, *use) for row, node in enumerate(nodes) for use in wanted[node]]
            rows, owners, targets = np.array(uses).T
            np.add.at(totals, owners, table[rows, targets].cpu().numpy())
    return totals


def _prefill(
    network: Any, groups: Sequence[tuple[Picture | None, list[list[int]]]]
) -> tuple[Any, Any, Any, Any]:
    """Run each picture's tree, then unfold it to a left-padded row for each prompt.

    Gives the last hidden states, the cache, the attention mask and the next positions.
    """
    hidden = []
    rows = []
    positions = []
    for picture, prompts in groups:
        for tree in _trees(network, picture, prompts):
            output = tree.run(keep=True)
            for path in tree.paths:
                hidden.append(output.last_hidden_state[0, path[-1]])
                positions.append(int(tree.positions(len(path) + 1)[0, -1]))
                rows.append((output.cache.layers, torch.tensor(path, device=network.device)))
    width = max(len(path) for _, path in rows)

    def unfold(layer: int, part: str) -> Any:
        states = [getattr(layers[layer], part)[0][:, path] for layers, path in rows]
        return torch.stack([pad(state, (0, 0, width - state.shape[1], 0)) for state in states])

    cache = DynamicCache(
        (unfold(layer, "keys"), unfold(layer, "values")) for layer in range(len(rows[0][0]))
    )
    mask = torch.stack([pad(torch.ones_like(path), (width - len(path), 0)) for _, path in rows])
    return torch.stack(hidden), cache, mask, torch.tensor(positions, device=network.device)


def replies(
    network: Any,
    groups: Sequence[tuple[Picture | None, list[list[int]]]],
    choose: Choose,
    *,
    limit: int,
    stops: list[int],
) -> list[list[int]]:
    """Decode the prompts of several pictures as one batch, which a row leaves when it ends."""
    hidden, cache, mask, positions = _prefill(network, groups)
    live = list(range(len(hidden)))
    written: list[list[int]] = [[] for _ in live]
    for step in range(limit):
        tokens = choose(_logits(network, hidden), live)
        going = [(i, token) for i, token in enumerate(tokens.tolist()) if token not in stops]
        for i, token in going:
            written[live[i]].append(token)
        if not going or step == limit - 1:
            break
        if len(going) < len(live):
            kept = torch.tensor([i for i, _ in going], device=network.device)
            cache.batch_select_indices(kept)
            live = [live[i] for i, _ in going]
            tokens = tokens[kept]
            mask = mask[kept]
            positions = positions[kept]
        mask = pad(mask, (0, 1), value=1)
        hidden = network.get_decoder()(
            input_ids=tokens[:, None],
            attention_mask=mask,
            position_ids=positions[:, None] + step,
            cache=cache,
        ).last_hidden_state[:, 0]
    return written
