"""Tests of batched decoding, beam search and speculation, against `generate` of transformers."""

import numpy as np
import pytest
import torch

from tests.support import tiny
from tests.support.engine import GREEDY, UNTRUNCATED, make_prompts, make_sampling_requests, run_requests
from tests.support.inputs import make_keys
from watershed import WatershedError
from watershed.engine import attention, decoder
from watershed.engine.beam_search import BeamSearchRequest
from watershed.engine.logprobs import compute_token_logprobs
from watershed.engine.ngram_proposer import NgramProposer
from watershed.engine.requests import SamplingRequest
from watershed.schemes.base import Beams


def record_pass_sizes(model):
    """Return a list that receives the token count of each forward pass, and the handle of its hook."""
    pass_sizes = []
    hook = model.network.register_forward_pre_hook(
        lambda _, __, inputs: pass_sizes.append(inputs["input_ids"].numel()), with_kwargs=True
    )
    return pass_sizes, hook


@pytest.fixture
def small_kv_cache(monkeypatch):
    """Limit the slots, so that requests wait, join a running batch and change slots."""
    monkeypatch.setattr(decoder, "_MAX_SLOTS", {"cpu": 5, "cuda": 5})


@pytest.fixture(params=["ragged", "masked"])
def attention_kernel(request, monkeypatch):
    """Run the test with each attention kernel. A GPU uses the masked one."""
    monkeypatch.setattr(attention, "_RAGGED_DEVICE_TYPES", {"cpu"} if request.param == "ragged" else set())


@pytest.mark.usefixtures("small_kv_cache", "attention_kernel")
@pytest.mark.parametrize("prefix", [(), range(1, 10)], ids=["no prefix", "shared prefix"])
def test_greedy_decoding_matches_generate(model_and_reference, prefix):
    model, reference = model_and_reference
    model.stop_tokens = set(range(0, 500, 12))
    prompts = make_prompts(10, prefix)
    requests = [SamplingRequest(prompt, 3 + 2 * index, [0, 1]) for index, prompt in enumerate(prompts)]
    run_requests(model, requests, GREEDY)
    for request in requests:
        options = {"max_new_tokens": request.max_new_tokens, "eos_token_id": list(model.stop_tokens)}
        output = reference.generate(torch.tensor([request.prompt]), **options)
        new_tokens = output[0, len(request.prompt) :].tolist()
        has_ended = new_tokens[-1] in model.stop_tokens
        expected_tokens = new_tokens[:-1] if has_ended else new_tokens
        assert [draft.tokens for draft in request.get_finished_drafts()] == [expected_tokens] * 2
        assert [draft.ended for draft in request.get_finished_drafts()] == [has_ended] * 2


@pytest.mark.usefixtures("small_kv_cache")
def test_beam_search_with_one_group_matches_generate(model_and_reference):
    model, reference = model_and_reference
    model.stop_tokens = set()
    requests = [BeamSearchRequest(prompt, 8, None, Beams(1, 3, 0, 0)) for prompt in make_prompts(3)]
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 8, "eos_token_id": 9999}
    expected = []
    for request in requests:
        expected += reference.generate(torch.tensor([request.prompt]), **options)[:, -8:].tolist()
    assert run_requests(model, requests, UNTRUNCATED) == expected


def test_beam_groups_start_with_different_tokens(model):
    beams = run_requests(model, [BeamSearchRequest([5, 6], 6, None, Beams(4, 2, 100, 0))], UNTRUNCATED)
    assert len(beams) == 8
    for rank in (0, 1):
        assert len({beam[0] for beam in beams[rank::2]}) == 4


def test_no_token_is_computed_twice_or_after_its_draft_ends(model):
    model.stop_tokens = set()
    pass_sizes, _ = record_pass_sizes(model)
    prefix = list(range(1, 21))
    requests = [SamplingRequest([*prefix, 30, 31], 2, [0, 1]), SamplingRequest([*prefix, 40], 4, [2, 3])]
    run_requests(model, requests, UNTRUNCATED)
    assert pass_sizes == [20, 3, 4, 2, 2]


@pytest.mark.usefixtures("small_kv_cache")
def test_draft_depends_on_its_seed_and_not_on_the_batch(model):
    batched = run_requests(model, make_sampling_requests(9), UNTRUNCATED)
    unbatched = [run_requests(model, [request], UNTRUNCATED)[0] for request in make_sampling_requests(9)]
    assert batched == unbatched


@pytest.mark.usefixtures("small_kv_cache", "attention_kernel")
@pytest.mark.parametrize("scheme", ["kgw", "gumbel"])
def test_speculation_saves_passes_and_changes_no_token(
    model_and_reference, key_tokenizer, monkeypatch, scheme
):
    model, _ = model_and_reference
    (key,) = make_keys(1, scheme, key_tokenizer)
    model.stop_tokens = set(range(0, 500, 40))

    def make_requests():
        prompts = make_prompts(4, [7, 8])
        return [SamplingRequest(prompt, 20, [seed, seed + 9], key) for seed, prompt in enumerate(prompts)]

    pass_sizes, hook = record_pass_sizes(model)
    with monkeypatch.context() as patch:
        patch.setattr(SamplingRequest, "propose_tokens", lambda *_: [])
        expected = run_requests(model, make_requests(), UNTRUNCATED)
    baseline_pass_count = len(pass_sizes)
    pass_sizes.clear()
    requests = make_requests()
    assert sum(len(request.get_initial_drafts()) for request in requests) == len(expected)
    rng = np.random.default_rng(0)

    def propose_from_expected(request, draft, _):
        """Return some correct tokens and then a random one, given only the tokens of `draft`."""
        length = len(draft.tokens)
        final_tokens = next(tokens for tokens in expected if tokens[:length] == draft.tokens)
        proposal = [*final_tokens[length : length + length % 5], int(rng.integers(400))]
        return proposal[: request.max_new_tokens - length - 1]

    monkeypatch.setattr(SamplingRequest, "propose_tokens", propose_from_expected)
    assert run_requests(model, requests, UNTRUNCATED) == expected
    assert len(pass_sizes) < 0.7 * baseline_pass_count
    hook.remove()


@pytest.mark.parametrize(
    ("tokens", "max_count", "min_probability", "expected"),
    [
        pytest.param([2, 3, 4], 99, 0.3, [5, 6, 7], id="longest match"),
        pytest.param([1, 2, 3, 4], 99, 0.3, [5, 6, 7, 8, 9], id="longer match proposes more"),
        pytest.param([9, 3, 4], 1, 0, [0], id="limited by max_count"),
        pytest.param([4, 3], 99, 0, [], id="no match"),
        pytest.param([3], 99, 0, [], id="shorter than a bigram"),
        pytest.param([3, 4], 99, 0.9, [], id="below min_probability"),
    ],
)
def test_proposer_continues_the_longest_match(tokens, max_count, min_probability, expected):
    proposer = NgramProposer([1, 2, 3, 4, 5, 6, 7, 8, 9, 3, 4, 0, 0])
    assert proposer.propose_tokens(tokens, max_count, min_probability) == expected


def test_out_of_memory_shrinks_the_batch_and_changes_no_result(model):
    def run_workload():
        requests = [*make_sampling_requests(9), BeamSearchRequest([5, 6], 6, None, Beams(2, 2, 0.5, 0))]
        return run_requests(model, requests, UNTRUNCATED), list(
            compute_token_logprobs(model, tiny.make_sentences(9))
        )

    expected_tokens, expected_logprobs = run_workload()
    with tiny.simulate_memory_limit(model.network, max_tokens=40, failing_pass_number=4):
        actual_tokens, actual_logprobs = run_workload()
    assert actual_tokens == expected_tokens
    assert actual_logprobs == [pytest.approx(values, abs=1e-4) for values in expected_logprobs]
    assert model.batch_size_divisor > 1
    with (
        tiny.simulate_memory_limit(model.network, max_tokens=0),
        pytest.raises(WatershedError, match="insufficient memory"),
    ):
        run_workload()
