"""The key-value cache of the sequences being decoded."""

import torch
from torch import Tensor


class KVCache:
    """The keys and values of `slot_count` sequences of at most `max_length` tokens.

    Sequence i occupies slot i, so a decode step reads the cache without a copy. The first `prefix_length`
    tokens are the same in every slot.
    """

    def __init__(self, slot_count: int, max_length: int, prefix_length: int) -> None:
        self.slot_count = slot_count
        self.max_length = max_length
        self.prefix_length = prefix_length
        # The key is the id of an attention module.
        self._layers: dict[int, Tensor] = {}

    def get_layer(self, module: torch.nn.Module, key: Tensor, is_ragged: bool) -> Tensor:
        """Return the keys and values [2, slots, heads, max length, head size] of the attention `module`.

        The first call allocates them to match `key` [1, heads, tokens, head size]. The ragged kernel, which
        `is_ragged` selects, needs float32 and never reads an unwritten position. Masked attention reads every
        position, so its cache starts as zeros.
        """
        if id(module) not in self._layers:
            shape = (2, self.slot_count, key.shape[1], self.max_length, key.shape[3])
            layer = torch.empty(shape, dtype=torch.float32) if is_ragged else key.new_zeros(shape)
            self._layers[id(module)] = layer
        return self._layers[id(module)]

    def copy_slot(self, source: int, target: int | slice, start: int, end: int) -> None:
        """Copy the positions from `start` to `end` of slot `source` to the `target` slots, in every layer."""
        for layer in self._layers.values():
            by_slot = layer.transpose(0, 1)
            by_slot[target, :, :, start:end] = by_slot[source, :, :, start:end]
