"""Token sequences about one picture, merged into a prefix tree that is read in one pass.

Each distinct prefix is one token of one sequence. An attention mask lets a token see only its
ancestors, and its position is its depth, so the arithmetic is that of separate passes with no
repeated work. Several pictures' trees go through the model as one batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from ..families import family_of

# features; tokens, which replace the marker; and positions, as [axis, token]
Picture = dict[str, np.ndarray]


def fits(config: Any) -> bool:
    """Whether one mask for each kind of layer can say all that a token of this model sees.

    Local attention of other kinds would differ only on long prompts, where no quick check looks.
    """
    text = config.get_text_config()
    kinds = set(getattr(text, "layer_types", None) or [])
    local = any(getattr(text, name, None) for name in ("attention_chunk_size", "window_size"))
    takes_masks = text._attn_implementation in {"sdpa", "eager"}  # flash attention takes no tree
    return takes_masks and not local and kinds <= {"full_attention", "sliding_attention"}


@dataclass
class Tree:
    """Token sequences that share a picture, merged where they start alike."""

    network: Any
    picture: Picture | None

    def __post_init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}  # (parent, token) -> node
        self.paths: list[list[int]] = []
        self.start = 0  # where the picture's tokens begin

    def add(self, tokens: list[int]) -> None:
        if self.picture is not None:
            self.start = tokens.index(self.network.config.image_token_id)
            tokens = [
                *tokens[: self.start],
                *self.picture["tokens"].tolist(),
                *tokens[self.start + 1 :],
            ]
        path = [-1]
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.paths.append(path[1:])

    def positions(self, length: int) -> Any:
        """As [axis, depth]. Text after a picture carries on from the picture's largest position."""
        if self.picture is None:
            return torch.arange(length)[None]
        inside = torch.from_numpy(self.picture["positions"]) + self.start
        axes, inside_length = inside.shape
        before = torch.arange(self.start)
        after = torch.arange(length - self.start - inside_length) + inside.max() + 1
        return torch.cat([before.expand(axes, -1), inside, after.expand(axes, -1)], 1)

    @cached_property
    def tokens(self) -> list[int]:
        return [token for _, token in self.nodes]


class Forest:
    """Trees as the rows of one batch, padded on the right. Its tensors are made on the device."""

    def __init__(self, network: Any, trees: Sequence[Tree]) -> None:
        self.network = network
        self.trees = trees
        device = network.device
        width = max(len(tree.nodes) for tree in trees)
        paths = [path for tree in trees for path in tree.paths]
        self.rows = [row for row, tree in enumerate(trees) for _ in tree.paths]  # of each path
        self.ends = [path[-1] for path in paths]

        tokens, depth = np.zeros((2, len(trees), width), int)
        owner = np.full((len(trees), width), len(paths))  # a path through each node
        members = np.zeros((len(paths) + 1, width), bool)  # the last path is the padding's
        for number, (row, path) in enumerate(zip(self.rows, paths, strict=True)):
            depth[row, path] = range(len(path))
            owner[row, path] = number
            members[number, path] = True
        in_picture = np.zeros(tokens.shape, bool)
        by_depth = [tree.positions(depth[row].max() + 2) for row, tree in enumerate(trees)]
        axes = max(map(len, by_depth))
        for row, tree in enumerate(trees):
            tokens[row, : len(tree.nodes)] = tree.tokens
            if tree.picture is not None:
                in_picture[row, : len(tree.nodes)] = np.equal(
                    tree.tokens, network.config.image_token_id
                )
        positions = [own[:, at].expand(axes, -1) for own, at in zip(by_depth, depth, strict=True)]
        after = [
            int(by_depth[row][0, len(path)]) for row, path in zip(self.rows, paths, strict=True)
        ]

        self.positions = torch.stack(positions, dim=1).squeeze(0).to(device)
        self.next_positions = torch.tensor(after, device=device)  # of what follows each path
        self.tokens, self.depth, self.owner, self.members, self.in_picture = (
            torch.from_numpy(values).to(device)
            for values in (tokens, depth, owner, members, in_picture)
        )

    def _visible(self) -> Any:
        """As [tree, node, node]. Of the nodes on a path through it, a node sees the earlier."""
        visible = self.members[self.owner].tril()
        visible |= torch.eye(visible.shape[1], dtype=torch.bool, device=visible.device)
        if family_of(self.network.config.model_type).two_way_picture:
            visible |= self.in_picture[:, :, None] & self.in_picture[:, None]
        return visible

    def _inputs(self, known: int) -> dict[str, Any]:
        places = self.in_picture[:, known:]
        words = self.tokens[:, known:].masked_fill(
            places, 0
        )  # a marker may lie beyond the vocabulary
        embeddings = self.network.get_input_embeddings()(words)
        inputs = {"inputs_embeds": embeddings}
        pictures = [tree.picture for tree in self.trees if tree.picture is not None]
        if known or not pictures:
            return inputs
        features = torch.cat([torch.as_tensor(one["features"]).to(embeddings) for one in pictures])
        first, *deeper = features.split(embeddings.shape[-1], dim=-1)
        embeddings[places] = first
        if deeper:  # Qwen3-VL adds more of the picture after each of its first layers
            inputs |= {"visual_pos_masks": places, "deepstack_visual_embeds": deeper}
        return inputs

    def run(self, *, keep: bool, trunk: Sequence[tuple[Any, Any]] = ()) -> Any:
        """`trunk` holds each layer's keys and values of a lone tree's first nodes."""
        known = trunk[0][0].shape[-2] if trunk else 0
        # The model's own cache would drop what leaves a window.
        cache = DynamicCache(trunk or None) if keep or trunk else None
        return self.network.get_decoder()(
            **self._inputs(known),
            attention_mask=masks(self.network, self._visible()[:, known:], self.depth),
            position_ids=self.positions[..., known:],
            use_cache=cache is not None,
            cache=cache,
        )


def masks(network: Any, visible: Any, depth: Any) -> Any:
    """One mask, or one for each kind of layer where only some have a sliding window.

    `visible` is [row, query, key], and `depth` [row, key]. The queries are the last keys.
    """

    def additive(seen: Any) -> Any:
        mask = torch.zeros_like(seen, dtype=network.dtype)
        return mask.masked_fill_(~seen, torch.finfo(network.dtype).min)[:, None]

    text = network.config.get_text_config()
    window = getattr(text, "sliding_window", None)
    kinds = getattr(text, "layer_types", None)
    if not window or depth.shape[1] <= window or (kinds and "sliding_attention" not in kinds):
        return additive(visible)
    sliding = additive(visible & (depth[:, None] > depth[:, -visible.shape[1] :, None] - window))
    if not kinds:
        return sliding
    return {"full_attention": additive(visible), "sliding_attention": sliding}
