"""Benchmarks the four membership scores against one transformers forward pass per document."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.speed.generation import PeerGenerators, load_small_model
from benchmarks.speed.timing import Row, compare_with_peers
from tests.support.inputs import load_paragraphs
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.engine.logprobs import compute_token_moments
from watershed_services.generator.operations.membership import compute_membership_scores


@torch.inference_mode()
def _compute_moments_unbatched(peers: PeerGenerators, texts: list[str]) -> Iterator[list[list[float]]]:
    """Yield [tokens, 3] for each of `texts`: a token's log-probability, and its expectation and variance."""
    for text in texts:
        ids = peers.tokenizer(text, return_tensors="pt")["input_ids"].to(peers.network.device)
        logprobs = peers.network(ids, use_cache=False).logits[0, :-1].log_softmax(-1)
        probs = logprobs.exp()
        mean = (probs * logprobs).sum(-1)
        variance = (probs * logprobs.square()).sum(-1) - mean.square()
        target_logprobs = logprobs.gather(1, ids[0, 1:, None])[:, 0]
        yield torch.stack([target_logprobs, mean, variance], 1).tolist()


def _measure_scoring(
    compute_moments: Callable[[list[str]], Iterable], texts: list[str]
) -> tuple[list[float], float]:
    """Score `texts` with `compute_moments`, and return their Min-K%++ scores and the tokens per second."""
    start_time = time.perf_counter()
    likelihoods = [
        compute_membership_scores(Passage(text=text), moments, 0.2)
        for text, moments in zip(texts, compute_moments(texts), strict=True)
    ]
    seconds = time.perf_counter() - start_time
    token_count = sum(likelihood.tokens for likelihood in likelihoods)
    return [likelihood.min_k_pp for likelihood in likelihoods], token_count / seconds


def run_benchmark() -> Iterator[Row]:
    """Yield the speedup on three workloads, after a warm-up. Both implementations' scores must match."""
    compute_with_watershed = partial(compute_token_moments, load_small_model())
    compute_with_peer = partial(_compute_moments_unbatched, PeerGenerators.load())
    passages = load_paragraphs(25, 80)
    _measure_scoring(compute_with_watershed, passages[-2:])
    _measure_scoring(compute_with_peer, passages[-2:])
    workloads = {
        "8 passages": passages[:8],
        "64 passages": passages[8:72],
        "6 long articles": load_paragraphs(400, 600)[:6],
    }
    for name, texts in workloads.items():
        watershed_scores, watershed_rate = _measure_scoring(compute_with_watershed, texts)
        peer_scores, peer_rate = _measure_scoring(compute_with_peer, texts)
        np.testing.assert_allclose(watershed_scores, peer_scores, atol=0.01)
        peer_rates = {"a pass for each": peer_rate}
        yield compare_with_peers(f"membership scores of {name}", 2, watershed_rate, peer_rates, "tokens/s")
