"""Tests of the distribution from which the engine samples, with and without a watermark."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from tests.support import tiny
from tests.support.engine import UNTRUNCATED, load_model, run_requests
from tests.support.inputs import SCHEMES, make_keys
from watershed.common.tokenizer import Tokens
from watershed.contracts.v1.stages_pb2 import Sampling
from watershed.engine.requests import SamplingRequest
from watershed.engine.truncation import truncate_distribution
from watershed.watermark.detector import Detector, Grams


def test_sampling_follows_the_model_distribution(model_and_reference):
    model, reference = model_and_reference
    model.stop_tokens = set()
    requests = [SamplingRequest([5, 6, 7], 1, range(seed, seed + 100)) for seed in range(0, 3000, 100)]
    tokens = np.ravel(run_requests(model, requests, Sampling(temperature=0.5, top_k=8, top_p=1)))
    top = reference(torch.tensor([[5, 6, 7]])).logits[0, -1].detach().double().topk(8)
    counts = [(tokens == token).sum() for token in top.indices.tolist()]
    expected_counts = 3000 * (top.values / 0.5).softmax(-1).numpy()
    assert chisquare(counts, expected_counts).pvalue > 0.001


@given(st.floats(0.1, 3), st.sampled_from([0, 2, 20, 50, 5000]), st.sampled_from([0.1, 0.9, 0.999, 1.0]))
def test_truncation_matches_transformers(temperature, top_k, top_p):
    logits = torch.randn(3, 3000, generator=torch.Generator().manual_seed(top_k)) * 3
    top_k_logits = transformers.TopKLogitsWarper(top_k or 3000)(None, logits.double() / temperature)
    expected = transformers.TopPLogitsWarper(top_p)(None, top_k_logits).softmax(-1)
    tokens, probs = truncate_distribution(logits, Sampling(temperature=temperature, top_k=top_k, top_p=top_p))
    actual = np.zeros(logits.shape)
    np.put_along_axis(actual, tokens, probs, axis=1)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_decoded_text_is_detected_only_under_its_key(model_directory, key_tokenizer, scheme, dtype):
    model = load_model(model_directory, dtype)
    model.stop_tokens = set()
    keys = make_keys(2, scheme, key_tokenizer)
    texts = run_requests(model, [SamplingRequest([5], 150, [0], key) for key in keys], UNTRUNCATED)
    z_scores = (
        Detector(keys).score_grams(Grams.from_tokens(Tokens.pack(texts), keys[0].scheme.context_width)).z()
    )
    assert z_scores.diagonal().min() > 5
    assert z_scores[0, 1] < 3.5
    assert z_scores[1, 0] < 3.5


def test_token_ids_outside_the_tokenizer_are_never_sampled(tmp_path):
    model = load_model(tiny.save_model(tmp_path, vocab_size=256_000, hidden_size=8))
    texts = run_requests(model, [SamplingRequest([5], 20, [0, 1, 2])], UNTRUNCATED)
    assert 0 < max(map(max, texts)) < len(tiny.get_tokenizer())


def test_tokens_added_only_to_the_tokenizer_do_not_change_sampling(tmp_path, model):
    directory = tiny.save_model(tmp_path)
    extended_tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    extended_tokenizer.add_tokens(["added", "later"])
    extended_tokenizer.save_pretrained(directory)
    actual = run_requests(load_model(directory), [SamplingRequest([5], 20, [0, 1])], UNTRUNCATED)
    expected = run_requests(model, [SamplingRequest([5], 20, [0, 1])], UNTRUNCATED)
    assert actual == expected
