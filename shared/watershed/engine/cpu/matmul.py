"""Matrix multiplication with 16-bit or 8-bit weights, on a CPU.

With few rows, a matmul is bound by reading the weights. torch's oneDNN would read 32 bits for each weight to
multiply in float32, and it compiles a kernel for each new row count.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from watershed.engine.cpu.threads import run_on_torch_threads
from watershed.jit import compiled, has_cpu_feature

_HAS_AVX512 = has_cpu_feature("avx512f")
_HAS_VNNI = has_cpu_feature("avx512vnni" if _HAS_AVX512 else "avxvnni")

# An output tile fits the vector registers: 32 of 16 lanes with AVX-512, and otherwise 16 of 8 lanes.
LANE_COUNT = 16 if _HAS_AVX512 else 8
_VECTORS_PER_TILE_ROW = 4 if _HAS_AVX512 else 2
_TILE_ROWS = 6
_TILE_COLUMNS = LANE_COUNT * _VECTORS_PER_TILE_ROW
_PREFETCH_DISTANCE_WORDS = 1024
# The maximum magnitude of a quantised weight. A quantised input is at most 2 x MAX_CODE + 1. Without VNNI,
# the sum of two products must fit 16 bits.
MAX_CODE = 127 if _HAS_VNNI else 90

_INT32 = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT32_VECTOR = ir.VectorType(_INT32, LANE_COUNT)
_INT16_VECTOR = ir.VectorType(ir.IntType(16), 2 * LANE_COUNT)
_INT8_VECTOR = ir.VectorType(ir.IntType(8), 4 * LANE_COUNT)

_Floats = NDArray[np.float32]
_Words = NDArray[np.int32]


class _TileEmitter:
    """Emits the LLVM IR of one output tile, because numba's loops would not keep its sums in registers."""

    def __init__(self, builder: Any, arrays: list[Any], first_row: Any, panel_index: Any) -> None:
        self._builder = builder
        self._first_row = first_row
        self._panel_index = panel_index
        self._inputs, self._panels, self._output, *self._scales = arrays
        self._is_int8 = bool(self._scales)

    def emit_tile(self, row_count: int) -> None:
        """Emit the code that computes and stores a tile of `row_count` rows."""
        builder = self._builder
        zero = _INT32_VECTOR(None) if self._is_int8 else _FLOAT_VECTOR(None)
        accumulators = {
            cell: cgutils.alloca_once_value(builder, zero)
            for cell in np.ndindex(row_count, _VECTORS_PER_TILE_ROW)
        }
        with cgutils.for_range(builder, builder.extract_value(self._inputs.shape, 1)) as loop:
            weight_vectors = self._load_weights(loop.index)
            for row in range(row_count):
                inputs = self._broadcast_scalar(self._load(self._inputs, (self._first_row, row), loop.index))
                for vector_index, weights in enumerate(weight_vectors):
                    accumulator = accumulators[row, vector_index]
                    builder.store(self._multiply_add(builder.load(accumulator), inputs, weights), accumulator)
        first_column = builder.mul(self._panel_index, self._panel_index.type(_TILE_COLUMNS))
        for (row, vector_index), accumulator in accumulators.items():
            output_row = (self._first_row, row)
            output_column = (first_column, vector_index * LANE_COUNT)
            sums = builder.load(accumulator)
            if self._is_int8:
                sums = self._dequantise_sums(sums, output_row, output_column)
            pointer = self._get_pointer(self._output, output_row, output_column, pointee=_FLOAT_VECTOR)
            builder.store(sums, pointer, align=4)

    def _get_pointer(self, array: Any, *indices: Any, pointee: Any = None) -> Any:
        """Return a pointer to `array[indices]`, cast to the type `pointee` if that is given.

        Each index is an IR value, an integer, or a (value, integer) pair to add.
        """
        builder = self._builder
        flat_index = self._first_row.type(0)
        for size, index in zip(cgutils.unpack_tuple(builder, array.shape), indices, strict=True):
            if isinstance(index, tuple):
                base, offset = index
                index = builder.add(base, size.type(offset))
            elif isinstance(index, int):
                index = size.type(index)
            flat_index = builder.add(builder.mul(flat_index, size), index)
        pointer = builder.gep(array.data, [flat_index])
        return builder.bitcast(pointer, pointee.as_pointer()) if pointee else pointer

    def _load(self, array: Any, *indices: Any, pointee: Any = None) -> Any:
        return self._builder.load(self._get_pointer(array, *indices, pointee=pointee), align=4)

    def _broadcast_scalar(self, scalar: Any) -> Any:
        vector = self._builder.insert_element(ir.VectorType(scalar.type, LANE_COUNT)(None), scalar, _INT32(0))
        return self._builder.shuffle_vector(vector, vector, _INT32_VECTOR(None))

    def _call_intrinsic(self, name: str, return_type: Any, *args: Any) -> Any:
        function_type = ir.FunctionType(return_type, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self._builder.module, function_type, f"llvm.{name}")
        return self._builder.call(function, args)

    def _load_weights(self, input_index: Any) -> list[Any]:
        """Return the panel's weight vectors for the input word at `input_index`.

        A word holds four 8-bit weights of one output, or the upper halves of the floats of two outputs.
        """
        builder = self._builder
        word_count = _TILE_COLUMNS if self._is_int8 else _TILE_COLUMNS // 2
        word_vectors = []
        for column in range(0, word_count, LANE_COUNT):
            prefetch_column = column + _PREFETCH_DISTANCE_WORDS
            pointer = self._get_pointer(
                self._panels, self._panel_index, input_index, prefetch_column, pointee=ir.IntType(8)
            )
            # The arguments request a read, with maximum locality, into the data cache.
            self._call_intrinsic("prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(3), _INT32(1))
            words = self._load(self._panels, self._panel_index, input_index, column, pointee=_INT32_VECTOR)
            word_vectors.append(words)
        if self._is_int8:
            return word_vectors
        shift = _INT32_VECTOR([16] * LANE_COUNT)
        upper_half_mask = _INT32_VECTOR([-1 << 16] * LANE_COUNT)
        return [
            builder.bitcast(float_bits, _FLOAT_VECTOR)
            for words in word_vectors
            for float_bits in (builder.shl(words, shift), builder.and_(words, upper_half_mask))
        ]

    def _multiply_add(self, sums: Any, inputs: Any, weights: Any) -> Any:
        if not self._is_int8:
            return self._call_intrinsic(f"fmuladd.v{LANE_COUNT}f32", _FLOAT_VECTOR, inputs, weights, sums)
        if _HAS_VNNI:
            name = f"x86.avx512.vpdpbusd.{32 * LANE_COUNT}"
            return self._call_intrinsic(name, _INT32_VECTOR, sums, inputs, weights)
        byte_intrinsic = "x86.avx512.pmaddubs.w.512" if _HAS_AVX512 else "x86.avx2.pmadd.ub.sw"
        short_intrinsic = "x86.avx512.pmaddw.d.512" if _HAS_AVX512 else "x86.avx2.pmadd.wd"
        input_bytes = self._builder.bitcast(inputs, _INT8_VECTOR)
        weight_bytes = self._builder.bitcast(weights, _INT8_VECTOR)
        pair_sums = self._call_intrinsic(byte_intrinsic, _INT16_VECTOR, input_bytes, weight_bytes)
        ones = _INT16_VECTOR([1] * 2 * LANE_COUNT)
        return self._builder.add(sums, self._call_intrinsic(short_intrinsic, _INT32_VECTOR, pair_sums, ones))

    def _dequantise_sums(self, sums: Any, row: Any, column: Any) -> Any:
        builder = self._builder
        row_scales, column_scales = self._scales
        scale = self._load(column_scales, 0, column, pointee=_FLOAT_VECTOR)
        shift = self._load(column_scales, 1, column, pointee=_FLOAT_VECTOR)
        values = builder.fadd(builder.fmul(builder.sitofp(sums, _FLOAT_VECTOR), scale), shift)
        return builder.fmul(values, self._broadcast_scalar(self._load(row_scales, row)))


@intrinsic
def _compute_tile(
    _typing_context: Any, operand_types: Any, _first_row_type: Any, _panel_index_type: Any
) -> Any:
    """Compute one output tile. Kernels call it as `_compute_tile(operands, first_row, panel_index)`."""

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        operands, first_row, panel_index = args
        arrays = [
            context.make_array(operand_type)(context, builder, operand)
            for operand_type, operand in zip(
                operand_types, cgutils.unpack_tuple(builder, operands), strict=True
            )
            if operand_type != numba.none
        ]
        remaining_rows = builder.sub(builder.extract_value(arrays[0].shape, 0), first_row)
        # Each possible tile height gets its own unrolled code.
        for row_count in range(1, _TILE_ROWS + 1):
            comparison = "==" if row_count < _TILE_ROWS else ">="
            with builder.if_then(
                builder.icmp_signed(comparison, remaining_rows, remaining_rows.type(row_count))
            ):
                _TileEmitter(builder, arrays, first_row, panel_index).emit_tile(row_count)

    return numba.void(operand_types, numba.int64, numba.int64), generate_code


@compiled()
def _multiply_shard(
    inputs: Any,
    panels: _Words,
    output: _Floats,
    row_scales: Any,
    column_scales: Any,
    worker_index: int | np.int64,
    worker_count: int,
) -> None:
    operands = (inputs, panels, output, row_scales, column_scales)
    start_panel = len(panels) * worker_index // worker_count
    end_panel = len(panels) * (worker_index + 1) // worker_count
    for panel_index in range(start_panel, end_panel):
        for first_row in range(0, len(inputs), _TILE_ROWS):
            _compute_tile(operands, first_row, panel_index)  # type: ignore[call-arg]


@compiled(parallel=True)
def _multiply_in_parallel(
    inputs: Any, panels: _Words, output: _Floats, row_scales: Any, column_scales: Any, worker_count: int
) -> None:
    for worker_index in numba.prange(worker_count):
        _multiply_shard(
            inputs, panels, output, row_scales, column_scales, np.int64(worker_index), worker_count
        )


def split_into_panels(values: Tensor) -> Tensor:
    """Reshape `values` [outputs, n] to [panels, tile columns, n], and pad the last panel with zeros."""
    padded = torch.nn.functional.pad(values, (0, 0, 0, -len(values) % _TILE_COLUMNS))
    return padded.view(-1, _TILE_COLUMNS, values.shape[1])


def multiply_panels(
    inputs: Any, panels: _Words, row_scales: _Floats | None = None, column_scales: _Floats | None = None
) -> _Floats:
    """Multiply `inputs` [rows, n] by the weight `panels` [panels, n, words], giving [rows, padded outputs].

    With scales, each word of `inputs` holds four unsigned bytes. Each sum is then multiplied by
    `column_scales[0]`, shifted by `column_scales[1]`, and multiplied by `row_scales`.
    """
    if inputs.shape[1] != panels.shape[1]:
        raise ValueError(
            f"`inputs` must have {panels.shape[1]} columns for this layer, got {inputs.shape[1]}."
        )
    output = np.empty((len(inputs), len(panels) * _TILE_COLUMNS), np.float32)
    run_on_torch_threads(
        _multiply_shard, _multiply_in_parallel, inputs, panels, output, row_scales, column_scales
    )
    return output
