"""For the paths that run a model's own forward pass: its vision tower reads each picture once."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

MOST_BYTES = 1 << 30  # of outputs, in main memory
Memory = dict[str, tuple[Any, int]]  # by the inputs' hash, an output and its size; the latest last


class _Remembering(torch.nn.Module):
    def __init__(self, tower: Any, memory: Memory) -> None:
        super().__init__()
        self.__dict__.update(_tower=tower, _memory=memory)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tower, name)

    def forward(self, *arguments: Any, **options: Any) -> Any:
        hashed = hashlib.sha256()
        for leaf in tree_leaves((arguments, options)):
            is_tensor = isinstance(leaf, torch.Tensor)
            hashed.update(
                leaf.float().cpu().numpy().tobytes() if is_tensor else repr(leaf).encode()
            )
        key = hashed.hexdigest()
        if key not in self._memory:
            output = tree_map_only(
                torch.Tensor, torch.Tensor.cpu, self._tower(*arguments, **options)
            )
            self._memory[key] = (
                output,
                sum(getattr(leaf, "nbytes", 0) for leaf in tree_leaves(output)),
            )
        output, _ = self._memory[key] = self._memory.pop(key)
        while len(self._memory) > 1 and sum(size for _, size in self._memory.values()) > MOST_BYTES:
            del self._memory[next(iter(self._memory))]
        device = next(self._tower.parameters()).device
        return tree_map_only(
            torch.Tensor, lambda tensor: tensor.to(device, copy=True), copy.copy(output)
        )


@contextmanager
def encoding_once(network: Any, memory: Memory) -> Iterator[None]:
    """Inside, a stand-in for the vision tower answers from `memory` where it can."""
    tower = network.get_encoder(modality="image")
    places = [
        (parent, name)
        for parent in network.modules()
        for name, child in parent.named_children()
        if child is tower and tower is not network.base_model
    ]
    try:
        for parent, name in places:
            parent._modules[name] = _Remembering(tower, memory)
        yield
    finally:
        for parent, name in places:
            parent._modules[name] = tower
