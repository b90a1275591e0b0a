"""Attention for the new tokens of sequences of unequal length, on a CPU. It reads no padding."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from watershed.engine.cpu.threads import run_on_torch_threads
from watershed.jit import Ints, compiled

F32 = np.float32
_Floats = NDArray[F32]
# The scale, the soft cap or 0, the sliding window, and the length of the prefix that all sequences share.
_Config = tuple[float, float, int, int]

_LOG2_E = F32(np.log2(np.e))
# Smaller exponents are clamped to this one, whose power of 2 is negligible.
_MIN_EXPONENT = F32(-60)
# The coefficients of a polynomial that approximates 2^x on [0, 1), with an error under 2e-7.
_FIT_POINTS = np.linspace(0, 1, 99)
_C5, _C4, _C3, _C2, _C1, _C0 = np.polyfit(_FIT_POINTS, 2**_FIT_POINTS, 5).astype(F32)


@compiled(fastmath=True)
def _exponentiate_values(values: _Floats) -> None:
    """Replace `values`, which are at most 0, by their exponentials. `np.exp` does not vectorise."""
    for index in range(len(values)):
        exponent = max(values[index] * _LOG2_E, _MIN_EXPONENT)
        integer_part = np.floor(exponent)
        x = exponent - integer_part
        power_of_two = np.int32((np.int32(integer_part) + 127) << 23).view(F32)
        values[index] = (((((_C5 * x + _C4) * x + _C3) * x + _C2) * x + _C1) * x + _C0) * power_of_two


@compiled(fastmath=True)
def _convert_to_weights(scores: _Floats, visible_ranges: Ints, softcap: float) -> None:
    """Replace `scores` [rows, keys] by unnormalised softmax weights.

    `visible_ranges` [rows, 2] holds the start and end of the keys to which each row attends.
    """
    for row in range(len(scores)):
        visible = scores[row, visible_ranges[row, 0] : visible_ranges[row, 1]]
        if softcap:
            for index in range(len(visible)):
                visible[index] = np.tanh(visible[index] / softcap) * softcap
        max_score = visible[0]
        for index in range(len(visible)):
            max_score = max(max_score, visible[index])
        for index in range(len(visible)):
            visible[index] -= max_score
        scores[row, : visible_ranges[row, 0]] = _MIN_EXPONENT
        scores[row, visible_ranges[row, 1] :] = _MIN_EXPONENT
    _exponentiate_values(scores.reshape(-1))


@compiled(fastmath=True)
def _compute_scores(queries: _Floats, keys: _Floats, scores: _Floats, first_column: int) -> None:
    """Write the dot products of `queries` and `keys` to `scores`, starting at `first_column`."""
    for key_index in range(len(keys)):
        for row in range(len(queries)):
            dot_product = F32(0)
            for channel in range(queries.shape[1]):
                dot_product += queries[row, channel] * keys[key_index, channel]
            scores[row, np.uint64(first_column + key_index)] = dot_product


@compiled(fastmath=True)
def _accumulate_values(weights: _Floats, first_column: int, values: _Floats, sums: _Floats) -> None:
    """Add `values`, weighted by the columns of `weights` from `first_column` on, to `sums`.

    The loop is unrolled by four, so that each sum is read and written once for four values.
    """
    for block in range(len(values) // 4):
        index = 4 * block
        column = first_column + 4 * block
        for row in range(len(sums)):
            w0 = weights[row, column]
            w1 = weights[row, column + 1]
            w2 = weights[row, column + 2]
            w3 = weights[row, column + 3]
            for channel in range(sums.shape[1]):
                sums[row, channel] += (
                    w0 * values[index, channel]
                    + w1 * values[index + 1, channel]
                    + w2 * values[index + 2, channel]
                    + w3 * values[index + 3, channel]
                )
    for index in range(len(values) // 4 * 4, len(values)):
        for row in range(len(sums)):
            weight = weights[row, first_column + index]
            for channel in range(sums.shape[1]):
                sums[row, channel] += weight * values[index, channel]


@compiled(fastmath=True)
def _attend_shard(
    qkv: tuple[_Floats, _Floats, _Floats],
    cache: _Floats,
    decode_table: Ints,
    config: _Config,
    output: _Floats,
    worker_index: int | np.int64,
    worker_count: int,
) -> None:
    """Compute this worker's share of the (slot, key head) pairs. `qkv` is [tokens, heads, head size]."""
    query, key, value = qkv
    scale, softcap, window, prefix_length = config
    kv_head_count = key.shape[1]
    group_size = query.shape[1] // kv_head_count
    head_size = query.shape[2]
    for task_index in range(worker_index, len(decode_table) * kv_head_count, worker_count):
        slot, kv_head = divmod(task_index, kv_head_count)
        first_token = decode_table[slot, 0]
        start = decode_table[slot, 1]
        end = decode_table[slot, 2]
        first_key = max(start + 1 - window, 0)

        # Gather one row for each new token and each query head that shares this key head.
        row_count = (end - start) * group_size
        queries = np.empty((row_count, head_size), F32)
        sums = np.zeros((row_count, head_size), F32)
        visible_ranges = np.empty((row_count, 2), np.int64)
        for row in range(row_count):
            token_offset, head_offset = divmod(row, group_size)
            token = first_token + token_offset
            head = kv_head * group_size + head_offset
            visible_ranges[row, 0] = max(start + token_offset + 1 - window - first_key, 0)
            visible_ranges[row, 1] = start + token_offset + 1 - first_key
            for channel in range(head_size):
                queries[row, channel] = query[token, head, channel] * F32(scale)

        # Append the new keys and values to the cache.
        for token_offset in range(end - start):
            token = first_token + token_offset
            position = start + token_offset
            for channel in range(head_size):
                cache[0, slot, kv_head, position, channel] = key[token, kv_head, channel]
                cache[1, slot, kv_head, position, channel] = value[token, kv_head, channel]

        # Every sequence reads the shared prefix from slot 0, which therefore stays in the processor's cache.
        segments = ((0, first_key, prefix_length), (slot, max(first_key, prefix_length), end))
        weights = np.empty((row_count, end - first_key), F32)
        for source_slot, low, high in segments:
            _compute_scores(queries, cache[0, source_slot, kv_head, low:high], weights, low - first_key)
        _convert_to_weights(weights, visible_ranges, softcap)
        for source_slot, low, high in segments:
            _accumulate_values(weights, low - first_key, cache[1, source_slot, kv_head, low:high], sums)

        # Normalise the weighted sums.
        for row in range(row_count):
            token_offset, head_offset = divmod(row, group_size)
            token = first_token + token_offset
            head = kv_head * group_size + head_offset
            total_weight = F32(0)
            for column in range(end - first_key):
                total_weight += weights[row, column]
            for channel in range(head_size):
                output[token, head, channel] = sums[row, channel] / total_weight


@compiled(parallel=True)
def _attend_in_parallel(
    qkv: tuple[_Floats, _Floats, _Floats],
    cache: _Floats,
    decode_table: Ints,
    config: _Config,
    output: _Floats,
    worker_count: int,
) -> None:
    # The tuples are rebuilt inside the loop, because numba cannot pass them into a parallel region.
    query, key, value = qkv
    scale, softcap, window, prefix_length = config
    for worker_index in numba.prange(worker_count):
        _attend_shard(
            (query, key, value),
            cache,
            decode_table,
            (scale, softcap, window, prefix_length),
            output,
            np.int64(worker_index),
            worker_count,
        )


def attend_ragged(
    qkv: tuple[Tensor, Tensor, Tensor], cache: Tensor, decode_table: Ints, config: _Config
) -> Tensor:
    """Return the attention output [1, tokens, heads, head size] for `qkv` [1, heads, tokens, head size].

    The new keys and values are appended to `cache` [2, slots, heads, max length, head size]. `decode_table`
    has a row for each slot: its first new token's index and position, and its new length. `config` holds the
    scale, the soft cap or 0, the sliding window, and the length of the prefix that all sequences share.
    """
    arrays = tuple(np.ascontiguousarray(tensor.float().numpy()[0].transpose(1, 0, 2)) for tensor in qkv)
    output = np.empty_like(arrays[0])
    run_on_torch_threads(
        _attend_shard, _attend_in_parallel, arrays, cache.numpy(), decode_table, config, output
    )
    return torch.from_numpy(output[None]).to(qkv[0].dtype)
