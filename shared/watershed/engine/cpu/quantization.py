"""Linear layers in 8-bit integers, with a scale for each token and for each output.

A few channels of a language model's activations are outliers, and would dominate the quantisation range.
Applying the same rotation to the input and the weight disperses the outliers, and leaves the product
unchanged: Ashkboos et al., "QuaRot", 2024.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from watershed.engine.cpu.matmul import MAX_CODE, multiply_panels, split_into_panels
from watershed.engine.cpu.threads import run_on_torch_threads
from watershed.jit import compiled

_ZERO_POINT = MAX_CODE + 1
# The bits of a tiny positive float32, which keeps the scale of an all-zero row above 0.
_MIN_MAGNITUDE_BITS = 1 << 26

_Floats = NDArray[np.float32]
_Codes = NDArray[np.uint8]


@compiled(inline="always")
def _apply_hadamard(source: _Floats, target: _Floats) -> None:
    """Write an orthogonal transform of `source` to `target`.

    It applies a 4 x 4 Hadamard matrix across the quarters of `source`, and interleaves the results.
    """
    quarter = len(source) // 4
    for index in range(quarter):
        x0 = source[index]
        x1 = source[quarter + index]
        x2 = source[2 * quarter + index]
        x3 = source[3 * quarter + index]
        low_sum = x0 + x1
        low_difference = x0 - x1
        high_sum = x2 + x3
        high_difference = x2 - x3
        half = np.float32(0.5)
        target[4 * index] = (low_sum + high_sum) * half
        target[4 * index + 1] = (low_difference + high_difference) * half
        target[4 * index + 2] = (low_sum - high_sum) * half
        target[4 * index + 3] = (low_difference - high_difference) * half
    for index in range(4 * quarter, len(source)):
        target[index] = source[index]


@compiled(fastmath={"contract"})
def _quantise_shard(
    rows: _Floats, codes: _Codes, scales: _Floats, worker_index: int | np.int64, worker_count: int
) -> None:
    column_count = rows.shape[1]
    rotated = np.empty(column_count, np.float32)
    scratch = np.empty(column_count, np.float32)
    rotated_bits = rotated.view(np.int32)
    start_row = len(rows) * worker_index // worker_count
    end_row = len(rows) * (worker_index + 1) // worker_count
    for row in range(start_row, end_row):
        _apply_hadamard(rows[row], rotated)
        _apply_hadamard(rotated, scratch)
        _apply_hadamard(scratch, rotated)
        # Float magnitudes have the same order as their bits, and an integer maximum vectorises.
        max_bits = np.int32(_MIN_MAGNITUDE_BITS)
        for column in range(column_count):
            max_bits = np.maximum(max_bits, np.int32(rotated_bits[column] & 0x7FFFFFFF))
        scales[row] = np.int32(max_bits).view(np.float32) / MAX_CODE
        inverse_scale = np.float32(1) / scales[row]
        row_codes = codes[row]
        for column in range(column_count):
            row_codes[column] = np.int32(rotated[column] * inverse_scale + np.float32(_ZERO_POINT + 0.5))
        row_codes[column_count:] = _ZERO_POINT


@compiled(parallel=True)
def _quantise_in_parallel(rows: _Floats, codes: _Codes, scales: _Floats, worker_count: int) -> None:
    for worker_index in numba.prange(worker_count):
        _quantise_shard(rows, codes, scales, np.int64(worker_index), worker_count)


def _quantise_rows(rows: _Floats) -> tuple[_Codes, _Floats]:
    """Return codes and scales such that each rotated row is (codes - _ZERO_POINT) x scale.

    Each row is padded with zeros to a whole number of 32-bit words.
    """
    row_count, column_count = rows.shape
    codes = np.empty((row_count, column_count + -column_count % 4), np.uint8)
    scales = np.empty(row_count, np.float32)
    run_on_torch_threads(_quantise_shard, _quantise_in_parallel, rows, codes, scales)
    return codes, scales


class Int8Matmul:
    """Multiplication by `weight` [outputs, inputs], with both operands quantised to 8 bits."""

    def __init__(self, weight: Tensor) -> None:
        codes, scales = map(torch.from_numpy, _quantise_rows(weight.float().numpy()))
        signed_codes = (codes - _ZERO_POINT).view(torch.int8)
        self._panels = split_into_panels(signed_codes.view(torch.int32)).mT.contiguous().numpy()
        # The shifts cancel the zero point of the inputs.
        shifts = -_ZERO_POINT * scales * signed_codes.sum(1, dtype=torch.int32)
        scale_panels = split_into_panels(torch.stack([scales, shifts], 1))
        self._column_scales = scale_panels.flatten(0, 1).T.contiguous().numpy()

    def __call__(self, rows: _Floats) -> _Floats:
        """Return the product [rows, padded outputs] for `rows` [rows, inputs]."""
        codes, row_scales = _quantise_rows(rows)
        return multiply_panels(codes.view(np.int32), self._panels, row_scales, self._column_scales)
