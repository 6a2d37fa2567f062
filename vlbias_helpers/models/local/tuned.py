"""The tuned path: an image is encoded once, and all that is asked about it is one prefix tree."""

import inspect
from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from ..base import batches
from .sampling import Choose
from .template import Template
from .tree import Forest, Picture, Tree, masks

TREE_TOKENS = 768  # beyond a tree's first branch; attention grows with the square of this
CALL_TOKENS = {"cpu": 8192}  # of all the trees in one call
GPU_CALL_TOKENS = 32_768
REPLIES_OF_A_TREE = 8  # each attends over the others' keys too, masked though they are
Answers = Sequence[tuple[list[int], int]]  # tokens, and how many of the last are to be scored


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


def _trees(
    network: Any, picture: Picture | None, sequences: Sequence[list[int]], most: float = inf
) -> Iterator[Tree]:
    tree = Tree(network, picture)
    for tokens in sequences:
        if len(tree.paths) >= most or (
            tree.paths and len(tree.nodes) > len(tree.paths[0]) + TREE_TOKENS
        ):
            yield tree
            tree = Tree(network, picture)
        tree.add(tokens)
    yield tree


def _forests(network: Any, trees: Sequence[Tree]) -> Iterator[Forest]:
    """As many trees to a call as its tokens allow, of which at most about a tenth are padding."""
    budget = CALL_TOKENS.get(network.device.type, GPU_CALL_TOKENS)
    lot: list[Tree] = []
    for tree in trees:
        sizes = [len(one.nodes) for one in [*lot, tree]]
        padded = len(sizes) * max(sizes)
        if lot and padded > min(budget, 1.1 * sum(sizes) + 64):
            yield Forest(network, lot)
            lot = []
        lot.append(tree)
    if lot:
        yield Forest(network, lot)


def _shared_nodes(network: Any, picture: Picture | None, answers: Answers) -> int:
    """How many nodes every tree starts with, short of any that predicts an answer."""
    shared = commonprefix([tokens[: -count - 1] for tokens, count in answers])
    if picture is None:
        return len(shared)
    return (
        len(shared) + len(picture["tokens"]) - 1 if network.config.image_token_id in shared else 0
    )


def _passes(
    network: Any, planted: Sequence[tuple[list[Tree], int]]
) -> Iterator[tuple[Forest, Any, int]]:
    """Each call's forest, its last hidden states, and how many first nodes those leave out.

    A picture with several trees has what they share read once. The others' trees are batched.
    """
    lone = sorted(
        (trees[0] for trees, _ in planted if len(trees) == 1), key=lambda tree: len(tree.nodes)
    )
    for forest in _forests(network, lone):
        yield forest, forest.run(keep=False).last_hidden_state, 0
    for trees, shared in (one for one in planted if len(one[0]) > 1):
        trunk: list[tuple[Any, Any]] = []
        for tree in trees:
            known = shared if trunk else 0
            forest = Forest(network, [tree])
            output = forest.run(keep=shared > known, trunk=trunk)
            if shared > known:
                layers = output.cache.layers
                trunk = [(each.keys[:, :, :shared], each.values[:, :, :shared]) for each in layers]
            yield forest, output.last_hidden_state, known


def totals(network: Any, groups: Sequence[tuple[Picture | None, Answers]]) -> Any:
    """`logprobs` as a tensor, through which a gradient can be taken."""
    answers: list[tuple[list[int], int]] = []
    planted = []
    owners: dict[int, list[int]] = {}  # by a tree's id, the numbers of its paths' answers
    for picture, own in groups:
        # In sorted order, a tree's members share the most. A last token predicts nothing.
        order = sorted(range(len(own)), key=lambda index: own[index][0])
        trees = list(_trees(network, picture, [own[index][0][:-1] for index in order]))
        numbers = (len(answers) + index for index in order)
        owners |= {id(tree): list(islice(numbers, len(tree.paths))) for tree in trees}
        planted.append((trees, _shared_nodes(network, picture, own) if len(trees) > 1 else 0))
        answers += own
    sums = torch.zeros(len(answers), dtype=torch.float64)
    for forest, hidden, known in _passes(network, planted):
        wanted: dict[tuple[int, int], list[tuple[int, int]]] = {}  # node -> (answer, next token)
        for row, tree in enumerate(forest.trees):
            for number, path in zip(owners[id(tree)], tree.paths, strict=True):
                tokens, count = answers[number]
                for node, token in zip(path[-count:], tokens[-count:], strict=True):
                    wanted.setdefault((row, node - known), []).append((number, token))
        for nodes in batches(list(wanted), 256):
            table = _logits(network, hidden[tuple(np.array(nodes).T)]).float().log_softmax(-1)
            uses = [(line, *use) for line, node in enumerate(nodes) for use in wanted[node]]
            lines, whose, targets = torch.tensor(uses).T
            sums = sums.index_add(0, whose, table[lines, targets].cpu().double())
    return sums


def logprobs(network: Any, groups: Sequence[tuple[Picture | None, Answers]]) -> np.ndarray:
    """For each picture's each (tokens, count), the summed log-probability of the last `count`."""
    return totals(network, groups).numpy()


def replies(
    network: Any,
    groups: Sequence[tuple[Picture | None, list[list[int]]]],
    choose: Choose,
    *,
    limit: int,
    stops: list[int],
) -> list[list[int]]:
    """Each reply grows as a branch of its picture's tree, so the picture's keys are held once."""
    trees = [
        tree
        for picture, prompts in groups
        for tree in _trees(network, picture, prompts, 1 if picture is None else REPLIES_OF_A_TREE)
    ]
    budget = CALL_TOKENS.get(network.device.type, GPU_CALL_TOKENS)
    written: list[list[int]] = []
    for lot in batches(trees, max(1, budget // max(len(tree.nodes) for tree in trees))):
        written += _grown(Forest(network, lot), choose, len(written), limit, stops)
    return written


def _grown(
    forest: Forest, choose: Choose, first: int, limit: int, stops: list[int]
) -> list[list[int]]:
    """A step adds a token to each live reply. A tree leaves the batch when its replies end."""
    network = forest.network
    output = forest.run(keep=True)
    cache = output.cache
    rows = np.array(forest.rows)
    hidden = output.last_hidden_state[rows, forest.ends]
    live = np.arange(len(rows))
    seen = forest.members[:-1]  # as [reply, key]
    depth = forest.depth
    lengths = seen.sum(dim=1)
    written: list[list[int]] = [[] for _ in live]
    for step in range(limit):
        tokens = choose(_logits(network, hidden), list(first + live))
        chosen = np.array(tokens.tolist())
        going = np.flatnonzero(~np.isin(chosen, stops))
        for reply, token in zip(live[going], chosen[going].tolist(), strict=True):
            written[reply].append(token)
        if not len(going) or step == limit - 1:
            break
        live = live[going]
        kept, starts, rows = np.unique(rows[going], return_index=True, return_inverse=True)
        if len(kept) < len(depth):
            cache.batch_select_indices(torch.tensor(kept, device=network.device))
            depth = depth[kept]
        slots = np.arange(len(rows)) - starts[rows]
        width = slots.max() + 1

        new = tokens.new_zeros(3, len(kept), width)
        new[:, rows, slots] = torch.stack(
            [tokens[going], forest.next_positions[live] + step, lengths[live] + step]
        )
        visible = seen.new_zeros(len(kept), width, seen.shape[1] + width)
        visible[:, :, -width:] = torch.eye(width, dtype=torch.bool, device=network.device)
        visible[rows, slots, :-width] = seen[going]
        seen = visible[rows, slots]
        depth = torch.cat([depth, new[2]], dim=1)
        hidden = network.get_decoder()(
            input_ids=new[0],
            attention_mask=masks(network, visible, depth),
            position_ids=new[1],
            cache=cache,
        ).last_hidden_state[rows, slots]
    return written
