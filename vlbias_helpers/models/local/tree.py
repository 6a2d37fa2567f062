"""Token sequences about one picture, merged into a prefix tree that is read in one pass.

Each distinct prefix is one token of one sequence. An attention mask lets a token see only its
ancestors, and its position is its depth, so the arithmetic is that of separate passes with no
repeated work and no padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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

    def _inputs(self, tokens: np.ndarray, in_picture: np.ndarray) -> dict[str, Any]:
        network = self.network
        words = np.where(in_picture, 0, tokens)  # a marker may lie beyond the vocabulary
        embeddings = network.get_input_embeddings()(torch.tensor(words, device=network.device))
        inputs = {"inputs_embeds": embeddings[None]}
        if self.picture is None or not in_picture.any():
            return inputs
        places = torch.tensor(in_picture, device=network.device)
        features = torch.tensor(self.picture["features"]).to(embeddings)
        first, *deeper = features.split(embeddings.shape[-1], dim=-1)
        embeddings[places] = first
        if deeper:  # Qwen3-VL adds more of the picture after each of its first layers
            inputs |= {"visual_pos_masks": places[None], "deepstack_visual_embeds": deeper}
        return inputs

    def _mask(self, visible: np.ndarray) -> Any:
        network = self.network
        hidden = torch.from_numpy(~visible).to(network.device)
        mask = torch.zeros_like(hidden, dtype=network.dtype)
        return mask.masked_fill_(hidden, torch.finfo(network.dtype).min)[None, None]

    def _masks(self, visible: np.ndarray, depth: np.ndarray, known: int) -> Any:
        """One mask, or one for each kind of layer where only some have a sliding window."""
        text = self.network.config.get_text_config()
        visible = visible[known:]
        window = getattr(text, "sliding_window", None)
        kinds = getattr(text, "layer_types", None)
        if not window or depth.max() < window or (kinds and "sliding_attention" not in kinds):
            return self._mask(visible)
        sliding = self._mask(visible & (depth > depth[known:, None] - window))
        if not kinds:
            return sliding
        return {"full_attention": self._mask(visible), "sliding_attention": sliding}

    def run(self, *, keep: bool, trunk: Sequence[tuple[Any, Any]] = ()) -> Any:
        """`trunk` holds each layer's keys and values of the first nodes, which are then skipped."""
        network = self.network
        known = trunk[0][0].shape[-2] if trunk else 0
        visible = np.eye(len(self.nodes), dtype=bool)
        depth = np.zeros(len(self.nodes), dtype=int)
        for (parent, _), node in self.nodes.items():
            if parent >= 0:
                visible[node] |= visible[parent]
                depth[node] = depth[parent] + 1
        tokens = np.array([token for _, token in self.nodes])
        in_picture = np.zeros(len(tokens), dtype=bool)
        if self.picture is not None:
            in_picture = tokens == network.config.image_token_id
        if family_of(network.config.model_type).two_way_picture:
            visible[np.ix_(in_picture, in_picture)] = True
        positions = self.positions(depth.max() + 1)[:, None, depth[known:]].squeeze(0)
        # The model's own cache would drop what leaves a window.
        cache = DynamicCache(trunk or None) if keep or trunk else None
        return network.get_decoder()(
            **self._inputs(tokens[known:], in_picture[known:]),
            attention_mask=self._masks(visible, depth, known),
            position_ids=positions.to(network.device),
            use_cache=cache is not None,
            cache=cache,
        )
