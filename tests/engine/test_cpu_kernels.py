"""Tests of the bfloat16 and int8 matrix multiplication kernels for CPUs."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tiny
from tests.support.engine import load_model
from watershed.engine.cpu import matmul
from watershed.engine.cpu.layers import freeze_for_inference
from watershed.engine.device import has_int8
from watershed.engine.logprobs import compute_token_logprobs

requires_int8 = pytest.mark.skipif(
    not has_int8(torch.device("cpu")), reason="This CPU cannot run the int8 kernels."
)


@given(st.integers(0, 20), st.integers(1, 70), st.integers(1, 200), st.integers(1, 2))
def test_bfloat16_weight_storage_matches_float32_matmul(row_count, input_size, output_size, thread_count):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(input_size, output_size)).bfloat16().float()
    inputs = torch.randn(2, row_count, input_size)
    expected = layers(inputs).detach()
    with mock.patch.object(torch.ops.mkldnn, "_reorder_linear_weight", None):
        freeze_for_inference(layers, torch.device("cpu"))
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        torch.testing.assert_close(layers(inputs), expected)
    finally:
        torch.set_num_threads(original_thread_count)


@requires_int8
@pytest.mark.parametrize("input_size", [6, 96, 576])
def test_int8_matmul_is_accurate_with_outlier_channels_and_tokens(input_size):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(input_size, 40))
    inputs = torch.randn(1, 9, input_size)
    inputs[0, 0] *= 1000
    inputs[0, 1] = 0
    inputs[..., 3] *= 50
    # In a trained model, the weights of an outlier channel are small.
    layers[0].weight.data[:, 3] /= 50
    expected = layers(inputs).detach()
    freeze_for_inference(layers, torch.device("cpu"), int8=True)
    relative_errors = (layers(inputs) - expected).norm(dim=-1) / expected.norm(dim=-1)
    tolerance_by_max_code = {127: 0.05, 90: 0.08}
    tolerance = tolerance_by_max_code[matmul.MAX_CODE] if input_size > 99 else 0.3
    assert relative_errors.max() < tolerance


@requires_int8
@pytest.mark.parametrize("weight", [matmul.MAX_CODE, -matmul.MAX_CODE])
def test_maximum_int8_codes_do_not_overflow(weight):
    weights = torch.full((1, 64), weight, dtype=torch.int8)
    panels = matmul.split_into_panels(weights.view(torch.int32)).mT.contiguous().numpy()
    max_input_code = 2 * matmul.MAX_CODE + 1
    inputs = np.full((1, 64), max_input_code, np.uint8)
    column_scales = np.zeros((2, panels.shape[2]), np.float32)
    column_scales[0] = 1
    output = matmul.multiply_panels(inputs.view(np.int32), panels, np.ones(1, np.float32), column_scales)
    assert output[0, 0] == 64 * weight * max_input_code


@requires_int8
@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_int8_logprobs_are_close_to_float32(tmp_path, family):
    directory = tiny.save_model(tmp_path, family)
    texts = tiny.make_sentences(1, word_count=40)
    float32_logprobs = next(compute_token_logprobs(load_model(directory), texts))
    int8_logprobs = next(compute_token_logprobs(load_model(directory, int8=True), texts))
    assert int8_logprobs != float32_logprobs
    assert int8_logprobs == pytest.approx(float32_logprobs, abs=0.1)
