"""Tests of packed log-probabilities and top tokens, against the forward pass of transformers."""

import pytest
import torch
import transformers

from tests.support import tiny
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine import model as model_module
from watershed.engine.logprobs import compute_token_logprobs, compute_token_moments, predict_top_tokens
from watershed.engine.model import LanguageModel


def test_packed_logprobs_match_a_separate_pass_for_each_text(model_and_reference):
    model, reference = model_and_reference
    texts = [
        tiny.make_sentences(1, seed=word_count, word_count=word_count)[0] for word_count in (2, 30, 7, 60)
    ]
    for tokens, actual in zip(model.encode(texts), compute_token_logprobs(model, texts), strict=True):
        log_probs = reference(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)
        expected = log_probs[range(len(tokens) - 1), tokens[1:]].tolist()
        assert actual == pytest.approx(expected, abs=1e-4)


def test_text_longer_than_the_context_is_scored_in_windows(model):
    texts = ["", *tiny.make_sentences(1, word_count=700), "a"]
    long_token_count = len(model.encode(texts)[1])
    assert list(map(len, compute_token_logprobs(model, texts))) == [0, long_token_count - 1, 0]


def test_logit_slices_share_one_backbone_pass(model, monkeypatch):
    monkeypatch.setitem(model_module._LOGITS_BATCH_SIZE, "cpu", 10)
    row_counts = []
    for module in (model.network.model.norm, model.network.lm_head):
        module.register_forward_hook(lambda _, __, output: row_counts.append(output.shape[1]))
    (moments,) = compute_token_moments(model, tiny.make_sentences(1, word_count=30))
    backbone_row_count, *head_row_counts = row_counts
    assert len(moments) > 20
    assert backbone_row_count == len(moments)
    assert sum(head_row_counts) == len(moments)
    assert max(head_row_counts) == 10


def test_top_tokens_of_prompts_with_shared_prefixes_match_separate_passes(model_directory):
    model = LanguageModel.load(ModelRef(name=str(model_directory)), torch.float32)
    prompts = [
        tokens[:length] for tokens in model.encode(tiny.make_sentences(120)) for length in (9, 1, 4, 4)
    ]
    predictions = {index: (tokens, values) for index, tokens, values in predict_top_tokens(model, prompts, 3)}
    reference = transformers.AutoModelForCausalLM.from_pretrained(model_directory)
    assert len(predictions) == len(prompts)
    for index in range(0, len(prompts), 7):
        expected = reference(torch.tensor([prompts[index]])).logits[0, -1].log_softmax(-1).topk(3)
        top_tokens, top_logprobs = predictions[index]
        assert top_tokens == expected.indices.tolist()
        assert top_logprobs == pytest.approx(expected.values.tolist(), abs=1e-4)
