"""Tests of the CUDA path. The first also runs on a CPU, so that a broken GPU benchmark is always noticed."""

from collections import deque

import pytest
import torch

from benchmarks.speed.gpu import compare_gpu_marking
from tests.support import tiny
from tests.support.engine import GREEDY, UNTRUNCATED, load_model, make_prompts, run_requests
from tests.support.inputs import SCHEMES, make_keys
from watershed.common.tokenizer import Tokens
from watershed.contracts.v1.stages_pb2 import ModelRef, Sampling
from watershed.engine import decoder
from watershed.engine.logprobs import compute_token_logprobs
from watershed.engine.model import get_shared_model
from watershed.engine.requests import SamplingRequest
from watershed.watermark.detector import Detector, Grams

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


def test_gpu_benchmark_detects_its_marks_and_times_every_generator():
    model_shape = tiny.FAMILIES["llama"] | {"vocab_size": 600, "max_position_embeddings": 512}
    detection_row, throughput_row = compare_gpu_marking(model_shape, [(2, 40, 160, [2])])
    assert detection_row.ratio > 1
    assert len(throughput_row.rates) == 3
    assert min(throughput_row.rates.values()) > 0


@requires_gpu
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_float32_results_match_the_cpu(tmp_path, family):
    directory = tiny.save_model(tmp_path, family)
    cpu_model = load_model(directory)
    gpu_model = get_shared_model(ModelRef(name=str(directory), precision="float32"))
    assert cpu_model.device.type == "cpu"
    assert gpu_model.device.type == "cuda"

    def decode_greedily(model):
        return run_requests(
            model, [SamplingRequest(prompt * 3, 20, [0]) for prompt in make_prompts(8)], GREEDY
        )

    assert decode_greedily(gpu_model) == decode_greedily(cpu_model)
    texts = tiny.make_sentences(3)
    expected = [pytest.approx(values, abs=1e-3) for values in compute_token_logprobs(cpu_model, texts)]
    assert list(compute_token_logprobs(gpu_model, texts)) == expected


@requires_gpu
@pytest.mark.parametrize("scheme", SCHEMES)
def test_marks_made_in_bfloat16_are_detected_on_the_cpu(model_directory, key_tokenizer, monkeypatch, scheme):
    model = get_shared_model(ModelRef(name=str(model_directory)))
    (key,) = make_keys(1, scheme, key_tokenizer)
    assert model.network.dtype == torch.bfloat16
    monkeypatch.setattr(model, "stop_tokens", set())
    texts = run_requests(model, [SamplingRequest([5], 150, [0], key)], UNTRUNCATED)
    assert (
        Detector([key])
        .score_grams(Grams.from_tokens(Tokens.pack(texts), key.scheme.context_width))
        .z()
        .item()
        > 5
    )


@requires_gpu
def test_only_the_candidates_are_copied_to_the_host(model_directory, monkeypatch):
    model = get_shared_model(ModelRef(name=str(model_directory)))
    copied_widths = set()
    copy_to_host = torch.Tensor.cpu

    def record_copy(tensor):
        copied_widths.add(tensor.shape[-1])
        return copy_to_host(tensor)

    monkeypatch.setattr(torch.Tensor, "cpu", record_copy)
    run_requests(model, [SamplingRequest([5], 9, [0])], Sampling(temperature=1, top_k=50, top_p=1))
    assert copied_widths == {50}


@requires_gpu
def test_decoding_finishes_with_less_memory_than_the_batch_needs(tmp_path):
    directory = tiny.save_model(tmp_path, head_dim=256, num_hidden_layers=8)
    model = get_shared_model(ModelRef(name=str(directory)))
    requests = deque(SamplingRequest([5, index], 250, [index]) for index in range(400))
    torch.cuda.empty_cache()
    limit_bytes = torch.cuda.memory_reserved() + 500e6
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert sum(map(len, decoder.decode(model, requests, UNTRUNCATED))) == 400
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.batch_size_divisor > 1
