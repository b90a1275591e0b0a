"""Attention over a packed batch, registered as an attention implementation of transformers.

A packed batch is one row of tokens with no padding: first the new tokens of each sequence being decoded, then
the spans (prompts, or texts to score or train on). Every other layer processes tokens independently, so only
attention needs the sequence boundaries.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from watershed.engine.cpu.ragged_attention import attend_ragged
from watershed.engine.kv_cache import KVCache
from watershed.jit import Ints

ATTENTION_IMPLEMENTATION = "watershed_packed"
# The device types that decode with no padding. The others use fused attention with a mask.
_RAGGED_DEVICE_TYPES = {"cpu"}

_QKV = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Span:
    """A run of `length` consecutive tokens of one sequence in a packed batch."""

    length: int
    # The position of the first token. The cache slot already holds the tokens before it.
    start: int = 0
    slot: int | None = None


class _DecodeGrid(NamedTuple):
    """The new tokens of the sequences being decoded, padded to a rectangle for masked attention."""

    # Indices into the batch [sequences, width]. A sequence with fewer tokens repeats its last index.
    token_indices: Tensor
    # Each new token's row in the grid (its cache slot), its column, and its position in its sequence.
    slots: Tensor
    columns: Tensor
    positions: Tensor


@dataclass
class PackedBatch:
    """The layout of the sequences in one forward pass."""

    device: torch.device
    spans: list[Span]
    # For each sequence being decoded, the positions of its last token and of any speculative tokens.
    decode_ranges: list[range] = field(default_factory=list)
    kv_cache: KVCache | None = None
    # The cached output of the model's backbone, from which the head computes logits one slice at a time.
    backbone_output: object = None
    _masks_by_window: dict[int | None, Tensor] = field(default_factory=dict)

    @cached_property
    def positions(self) -> Tensor:
        """The position of each token in its sequence [tokens]."""
        span_ranges = [range(span.start, span.start + span.length) for span in self.spans]
        return torch.tensor(list(chain(*self.decode_ranges, *span_ranges)), device=self.device)

    @cached_property
    def decode_table(self) -> Ints:
        """A table with one row per decoding sequence: first new token index, its position, new length."""
        rows = []
        token_index = 0
        for positions in self.decode_ranges:
            rows.append((token_index, positions.start, positions.stop))
            token_index += len(positions)
        return np.array(rows)

    @cached_property
    def decode_grid(self) -> _DecodeGrid:
        """The padded layout of the new tokens of the sequences being decoded."""
        width = max(map(len, self.decode_ranges))
        token_indices = [
            [first_index + min(column, end - start - 1) for column in range(width)]
            for first_index, start, end in self.decode_table.tolist()
        ]
        cells = [
            (slot, column)
            for slot, positions in enumerate(self.decode_ranges)
            for column in range(len(positions))
        ]
        slots, columns = torch.tensor(cells, device=self.device).T
        return _DecodeGrid(
            torch.tensor(token_indices, device=self.device), slots, columns, self.positions[: len(cells)]
        )

    def get_decode_mask(self, window: int | None, group_size: int, dtype: torch.dtype) -> Tensor:
        """Return the additive mask [sequences, 1, `group_size` x width, longest sequence] in `dtype`.

        `group_size` is the number of query heads for each key head. Layers with the same sliding `window`
        share one mask.
        """
        if window not in self._masks_by_window:
            query_positions = self.positions[self.decode_grid.token_indices].repeat(1, group_size)[:, None]
            key_count = max(positions.stop for positions in self.decode_ranges)
            self._masks_by_window[window] = _build_mask(query_positions, key_count, window, dtype)
        return self._masks_by_window[window]


def _build_mask(query_positions: Tensor, key_count: int, window: int | None, dtype: torch.dtype) -> Tensor:
    """Return a causal mask [..., `key_count`]: 0 where a query attends to a key, and otherwise -inf."""
    distance = query_positions[..., None] - torch.arange(key_count, device=query_positions.device)
    is_visible = (distance >= 0) & (distance < (window or key_count))
    return torch.where(is_visible, 0.0, -torch.inf).to(dtype)


@dataclass(frozen=True)
class _AttentionConfig:
    scale: float
    dropout: float
    window: int | None
    softcap: float | None


def _compute_attention(qkv: _QKV, mask: Tensor | None, config: _AttentionConfig) -> Tensor:
    """Return grouped-query attention under the additive `mask`, or causal attention if `mask` is None."""
    query, key, value = qkv
    if config.softcap is None:
        return scaled_dot_product_attention(
            query,
            key,
            value,
            attn_mask=mask,
            dropout_p=config.dropout,
            is_causal=mask is None,
            scale=config.scale,
            enable_gqa=True,
        )
    assert mask is not None
    group_size = query.shape[1] // key.shape[1]
    key = key.repeat_interleave(group_size, dim=1)
    value = value.repeat_interleave(group_size, dim=1)
    scores = torch.tanh(query @ key.mT * (config.scale / config.softcap)) * config.softcap
    weights = (scores + mask).softmax(-1, dtype=torch.float32).to(query.dtype)
    return torch.dropout(weights, config.dropout, train=True) @ value


def _attend_decode(qkv: _QKV, layer_cache: Tensor, batch: PackedBatch, config: _AttentionConfig) -> Tensor:
    """Cache the keys and values of the sequences being decoded, and return their attention output."""
    if batch.kv_cache and batch.device.type in _RAGGED_DEVICE_TYPES:
        ragged_config = (
            float(config.scale),
            float(config.softcap or 0),
            config.window or batch.kv_cache.max_length,
            batch.kv_cache.prefix_length,
        )
        return attend_ragged(qkv, layer_cache, batch.decode_table, ragged_config)
    return _attend_masked(qkv, layer_cache, batch, config)


def _attend_masked(qkv: _QKV, layer_cache: Tensor, batch: PackedBatch, config: _AttentionConfig) -> Tensor:
    query, key, value = qkv
    _, head_count, _, head_size = query.shape
    kv_head_count = key.shape[1]
    grid = batch.decode_grid
    sequence_count, width = grid.token_indices.shape
    mask = batch.get_decode_mask(config.window, head_count // kv_head_count, query.dtype)
    layer_cache[:, grid.slots, :, grid.positions] = torch.cat([key, value]).permute(2, 0, 1, 3)
    cached_keys, cached_values = layer_cache[:, :sequence_count, :, : mask.shape[-1]]
    queries = query[0].transpose(0, 1)
    if width > 1:
        queries = queries[grid.token_indices].transpose(1, 2)
    # The query heads that share a key head form one short sequence, so that its keys are read once.
    queries = queries.reshape(sequence_count, kv_head_count, -1, head_size)
    output = _compute_attention((queries, cached_keys, cached_values), mask, config)
    output = output.reshape(1, sequence_count, head_count, width, -1)
    if width > 1:
        return output[0, grid.slots, :, grid.columns][None]
    return output[:, :, :, 0]


def _attend_span(qkv: _QKV, layer_cache: Tensor | None, span: Span, config: _AttentionConfig) -> Tensor:
    query, key, value = qkv
    end = span.start + span.length
    if layer_cache is not None:
        layer_cache[:, span.slot, :, span.start : end] = torch.cat([key, value])
        key, value = layer_cache[:, span.slot, None, :, :end].to(query.dtype)
    mask = None
    if span.start or config.softcap is not None or end > (config.window or end):
        query_positions = torch.arange(span.start, end, device=query.device)
        mask = _build_mask(query_positions, end, config.window, query.dtype)
    return _compute_attention((query, key, value), mask, config).transpose(1, 2)


def _attend_packed(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed_batch: PackedBatch,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Map `query`, `key` and `value` [1, heads, tokens, head size] to [1, tokens, heads, head size]."""
    config = _AttentionConfig(scaling or query.shape[3] ** -0.5, dropout, sliding_window, softcap)
    layer_cache = None
    if packed_batch.kv_cache:
        is_ragged = key.device.type in _RAGGED_DEVICE_TYPES
        layer_cache = packed_batch.kv_cache.get_layer(module, key, is_ragged)
    decode_token_count = sum(map(len, packed_batch.decode_ranges))
    sizes = [decode_token_count, *(span.length for span in packed_batch.spans)]
    decode_qkv, *span_qkvs = zip(
        query.split(sizes, 2), key.split(sizes, 2), value.split(sizes, 2), strict=True
    )
    outputs = []
    if layer_cache is not None and packed_batch.decode_ranges:
        outputs.append(_attend_decode(decode_qkv, layer_cache, packed_batch, config))
    for qkv, span in zip(span_qkvs, packed_batch.spans, strict=True):
        outputs.append(_attend_span(qkv, layer_cache, span, config))
    output = torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]
    return output, None


AttentionInterface.register(ATTENTION_IMPLEMENTATION, _attend_packed)
