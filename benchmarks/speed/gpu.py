"""Benchmarks GPU marking with a randomly initialized Llama 3.1 8B. It requires 80 GB and no download."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.speed.generation import PeerGenerators, Request, generate_drafts, run_watershed
from benchmarks.speed.share import make_random_model
from benchmarks.speed.timing import Row, compare_with_peers, measure_throughput
from tests.support import toy
from tests.support.inputs import make_keys
from watershed.common.tokenizer import Tokens
from watershed.engine.cpu.layers import freeze_for_inference
from watershed.engine.device import get_default_device, release_unused_memory, select_inference_dtype
from watershed.watermark.detector import Detector, Grams

LLAMA_8B = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
# The prompt count, the minimum and maximum prompt lengths in tokens, and the peer's batch sizes.
Workload = tuple[int, int, int, Sequence[int]]
WORKLOADS = [(8, 40, 160, [8]), (64, 400, 800, [64]), (1024, 40, 160, [256, 512])]


def compare_gpu_marking(model_shape: dict[str, int], workloads: Sequence[Workload]) -> Iterator[Row]:
    """Yield a detection check, then the speedup on each of `workloads`, for a Llama of `model_shape`.

    Each request generates as many tokens as its prompt has. Watershed and the peers have the same weights,
    and are warmed up. The peers also run without cuDNN attention, whose planning for each new sequence length
    would slow them.
    """
    config = transformers.LlamaConfig(**model_shape, eos_token_id=None)
    torch.manual_seed(0)
    model = make_random_model(config, select_inference_dtype(get_default_device()))
    peers = PeerGenerators(deepcopy(model).unwrap_network(), model.tokenizer)
    freeze_for_inference(model.network, get_default_device())
    (key,) = make_keys(1, "kgw", toy.TOKENIZER)
    rng = np.random.default_rng(0)

    def make_requests(count: int, min_tokens: int, max_tokens: int) -> list[Request]:
        lengths = sorted(rng.integers(min_tokens, max_tokens, count).tolist(), reverse=True)
        return [(rng.integers(1, model_shape["vocab_size"], length).tolist(), length) for length in lengths]

    drafts = generate_drafts(model, make_requests(8, 40, 160), key)
    ngrams = Grams.from_tokens(Tokens.pack([draft.tokens for draft in drafts]), 1)
    z_score = Detector([key]).score_grams(Grams.pool_values(ngrams.values)).z().item()
    yield Row(
        "marks made on the GPU are found on the CPU, against z of 6", z_score / 6, 1, {"z": z_score}, ""
    )

    peers.run_generate(make_requests(2, 10, 20), 2, "kgw")
    peers.run_continuous_batching(make_requests(2, 10, 20))
    for count, min_tokens, max_tokens, batch_sizes in workloads:
        requests = make_requests(count, min_tokens, max_tokens)
        watershed_rate = measure_throughput(partial(run_watershed, model, requests, key))
        peer_rates = {}
        for batch_size in batch_sizes:
            run_peer = partial(peers.run_generate, requests, batch_size, "kgw")
            peer_rates[f"generate, batch {batch_size}"] = measure_throughput(run_peer)
        release_unused_memory()
        peer_rates["continuous batching"] = measure_throughput(
            partial(peers.run_continuous_batching, requests)
        )
        release_unused_memory()
        name = f"marking {count} texts of {min_tokens} to {max_tokens} tokens on the GPU"
        yield compare_with_peers(name, 3, watershed_rate, peer_rates, "tokens/s")


def run_benchmark() -> Iterator[Row]:
    """Yield the rows of `WORKLOADS`, or nothing if there is no CUDA device."""
    if not torch.cuda.is_available():
        print("Skipped: the benchmark needs a CUDA device.")
        return
    yield from compare_gpu_marking(LLAMA_8B, WORKLOADS)
