"""Faster replacements for a model's linear and normalisation layers, for inference on a CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from watershed.engine.cpu.matmul import LANE_COUNT, multiply_panels, split_into_panels
from watershed.engine.cpu.quantization import Int8Matmul
from watershed.jit import compiled

# The batch size for which oneDNN chooses the weight layout.
_TYPICAL_ROW_COUNT = 64
# The layers of each group receive the same input tensor.
_FUSIBLE_LAYER_NAMES = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))

_Floats = NDArray[np.float32]


def _create_bfloat16_matmul(weight: Tensor) -> Callable[[_Floats], _Floats]:
    """Return a float32 matmul that stores `weight` in bfloat16, with two outputs' weights in each word."""
    panels = split_into_panels(weight.bfloat16())
    pairs = panels.unflatten(1, (-1, 2, LANE_COUNT)).permute(0, 4, 1, 3, 2).flatten(2)
    return partial(multiply_panels, panels=pairs.contiguous().view(torch.int32).numpy())


def _fits_bfloat16(weight: Tensor) -> bool:
    """Return whether `weight` is float32 with zero low 16 bits, as in a model published in bfloat16."""
    return weight.dtype == torch.float32 and not weight.view(torch.int16)[:, ::2].any()


def _create_linear(weight: Tensor, bias: Tensor | None, int8: bool) -> Callable[[Tensor], Tensor]:
    """Return the fastest function that computes a linear layer with `weight` [outputs, inputs] and `bias`."""
    if not int8 and not _fits_bfloat16(weight):
        packed_weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROW_COUNT)
        return lambda x: torch.ops.mkldnn._linear_pointwise.default(x, packed_weight, bias, "none", [], "")
    matmul = Int8Matmul(weight) if int8 else _create_bfloat16_matmul(weight)
    output_size = len(weight)

    def apply_linear(x: Tensor) -> Tensor:
        rows = matmul(_flatten_to_rows(x))[:, :output_size]
        output = torch.from_numpy(rows.reshape(*x.shape[:-1], output_size))
        return output if bias is None else output.add_(bias)

    return apply_linear


def _flatten_to_rows(x: Tensor) -> _Floats:
    return np.ascontiguousarray(x.numpy()).reshape(-1, x.shape[-1])


class _FusedLinear:
    """Linear `layers` fused into one matmul. The first layer to receive an input computes all outputs."""

    def __init__(self, layers: Sequence[nn.Linear | Conv1D], int8: bool) -> None:
        weights: list[Tensor] = [
            layer.weight.T if isinstance(layer, Conv1D) else layer.weight for layer in layers
        ]
        self._output_sizes = [len(weight) for weight in weights]
        biases = [
            weight.new_zeros(len(weight)) if layer.bias is None else layer.bias
            for layer, weight in zip(layers, weights, strict=True)
        ]
        fused_bias = torch.cat(tuple(biases)) if any(bias.any() for bias in biases) else None
        self._apply_linear = _create_linear(torch.cat(weights).contiguous(), fused_bias, int8)
        # The latest input and its outputs, held until the last layer has read its output.
        self._cache: tuple[Tensor | None, Sequence[Tensor]] = (None, ())

    def compute_output(self, layer_index: int, x: Tensor) -> Tensor:
        """Return the output for `x` of the layer at `layer_index`."""
        if len(self._output_sizes) == 1:
            return self._apply_linear(x)
        cached_input, outputs = self._cache
        if cached_input is not x:
            outputs = self._apply_linear(x).split_with_sizes(self._output_sizes, -1)
        is_last_layer = layer_index == len(outputs) - 1
        self._cache = (None, ()) if is_last_layer else (x, outputs)
        return outputs[layer_index]


class _FusedLinearView(nn.Module):
    """The module that replaces the layer at `layer_index` of `fused_linear`."""

    def __init__(self, fused_linear: _FusedLinear, layer_index: int) -> None:
        super().__init__()
        self.forward = partial(fused_linear.compute_output, layer_index)


@compiled(fastmath={"reassoc", "contract"})
def _apply_rms_norm(rows: _Floats, weight: _Floats, epsilon: float) -> _Floats:
    output = np.empty_like(rows)
    for row in range(len(rows)):
        sum_of_squares = np.float32(0)
        for column in range(len(weight)):
            sum_of_squares += rows[row, column] * rows[row, column]
        scale = np.float32(1 / np.sqrt(sum_of_squares / len(weight) + epsilon))
        for column in range(len(weight)):
            output[row, column] = rows[row, column] * scale * weight[column]
    return output


def _is_float32_rms_norm(module: nn.Module) -> bool:
    if not type(module).__name__.endswith("RMSNorm") or not hasattr(module, "variance_epsilon"):
        return False
    parameters = list(module.parameters())
    return len(parameters) == 1 and parameters[0].ndim == 1 and parameters[0].dtype == torch.float32


def _fuse_rms_norm(norm: Any) -> None:
    """Replace the eight operations of `norm` with a fused kernel, if their outputs match on a test input."""
    weight = norm.weight.numpy()
    epsilon = norm.variance_epsilon

    def apply_fused_norm(x: Tensor) -> Tensor:
        return torch.from_numpy(_apply_rms_norm(_flatten_to_rows(x), weight, epsilon).reshape(x.shape))

    test_input = torch.linspace(-1, 2, len(weight))[None]
    if torch.allclose(apply_fused_norm(test_input), norm(test_input), atol=1e-5):
        norm.forward = apply_fused_norm


def _fuse_linear_layers(parent: nn.Module, int8: bool) -> None:
    """Replace the linear children of `parent`, and fuse those that receive the same input."""
    names = [name for name, child in parent.named_children() if type(child) in (nn.Linear, Conv1D)]
    groups: list[Sequence[str]] = [group for group in _FUSIBLE_LAYER_NAMES if set(group) <= set(names)]
    groups += [[name] for name in names if not any(name in group for group in groups)]
    for group in groups:
        fused_linear = _FusedLinear([getattr(parent, name) for name in group], int8)
        for layer_index, name in enumerate(group):
            setattr(parent, name, _FusedLinearView(fused_linear, layer_index))


def freeze_for_inference(model: nn.Module, device: torch.device, int8: bool = False) -> None:
    """Move `model` to `device` and optimise it for inference. It cannot be trained or saved afterwards.

    With `int8`, the linear layers of a model on a CPU are quantised.
    """
    model.eval().requires_grad_(False).to(device)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return
    for module in model.modules():
        if _is_float32_rms_norm(module):
            _fuse_rms_norm(module)
    # The list holds no leaf module, so each replaced layer's weights are freed at once.
    parents = [module for module in model.modules() if module._modules]
    for parent in parents:
        _fuse_linear_layers(parent, int8)
