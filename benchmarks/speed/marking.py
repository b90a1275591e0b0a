"""Measures marking and querying throughput, with identical inputs and settings for every engine."""

from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.speed.generation import (
    PeerGenerators,
    Request,
    get_benchmark_key,
    load_small_model,
    make_rewrite_requests,
    run_watershed,
)
from benchmarks.speed.timing import Row, compare_with_peers, measure_throughput
from tests.support.inputs import SCHEMES, load_paragraphs
from watershed.engine.device import has_int8
from watershed.watermark.key import Key

_TEXTSEAL_BATCH_SIZE = 16


def _measure_watershed(requests: Sequence[Request], key: Key | None, precision: str = "float32") -> float:
    return measure_throughput(partial(run_watershed, load_small_model(precision), requests, key))


def _measure_generate(
    peers: PeerGenerators, requests: Sequence[Request], batch_sizes: Sequence[int], scheme: str = ""
) -> dict[str, float]:
    """Return the throughput of transformers' `generate` at each of `batch_sizes`, by label."""
    rates = {}
    for batch_size in batch_sizes:
        run_peer = partial(peers.run_generate, requests, batch_size, scheme)
        rates[f"generate, batch {batch_size}"] = measure_throughput(run_peer)
    return rates


def _measure_continuous_batching(peers: PeerGenerators, requests: Sequence[Request]) -> dict[str, float]:
    return {"continuous batching": measure_throughput(partial(peers.run_continuous_batching, requests))}


def _compare_marking(
    peers: PeerGenerators,
    workload_name: str,
    requests: Sequence[Request],
    batch_sizes: Sequence[int],
    include_synthid: bool = False,
) -> Iterator[Row]:
    """Yield the speedup over `peers` on `requests` for each scheme, and for KGW in int8.

    The peers' SynthID is far slower than their KGW, so it is timed only if `include_synthid` is true.
    """
    generate_schemes = ["kgw", "synthid"] if include_synthid else ["kgw"]
    rates_by_scheme = {scheme: {} for scheme in SCHEMES}
    for scheme in generate_schemes:
        rates_by_scheme[scheme] = _measure_generate(peers, requests, batch_sizes, scheme)
    # TextSeal pads to the longest prompt, so it gets one batch of similar lengths, around the median.
    start = max(len(requests) - _TEXTSEAL_BATCH_SIZE, 0) // 2
    textseal_batch = requests[start : start + _TEXTSEAL_BATCH_SIZE]
    for scheme in ("gumbel", *generate_schemes):
        run_peer = partial(peers.run_textseal, textseal_batch, scheme)
        rates_by_scheme[scheme]["TextSeal"] = measure_throughput(run_peer)
    unmarked_rates = _measure_continuous_batching(peers, requests)

    for scheme in SCHEMES:
        # A scheme with no peer measurement is compared with the peers' KGW.
        peer_rates = (rates_by_scheme[scheme] or rates_by_scheme["kgw"]) | unmarked_rates
        watershed_rate = _measure_watershed(requests, get_benchmark_key(scheme))
        yield compare_with_peers(
            f"marking {workload_name}, {scheme}", 3, watershed_rate, peer_rates, "tokens/s"
        )
    if has_int8(load_small_model().device):
        peer_rates = rates_by_scheme["kgw"] | unmarked_rates
        watershed_rate = _measure_watershed(requests, get_benchmark_key("kgw"), "int8")
        yield compare_with_peers(
            f"marking {workload_name}, kgw in int8", 5, watershed_rate, peer_rates, "tokens/s"
        )


def _compare_querying(peers: PeerGenerators, prompt_count: int, batch_sizes: Sequence[int]) -> Row:
    """Return the speedup over `peers` on `prompt_count` unmarked prompts of 50 tokens, as in the paper."""
    texts = load_paragraphs(100, 300)[:prompt_count]
    requests = [(ids[:50], 64) for ids in load_small_model().encode(texts)]
    peer_rates = _measure_generate(peers, requests, batch_sizes)
    peer_rates |= _measure_continuous_batching(peers, requests)
    watershed_rate = _measure_watershed(requests, None)
    return compare_with_peers(f"querying {prompt_count} prompts", 3, watershed_rate, peer_rates, "tokens/s")


def run_benchmark() -> Iterator[Row]:
    """Yield the speedups on three marking workloads and two querying workloads, after a warm-up."""
    peers = PeerGenerators.load()
    passages = load_paragraphs(25, 80)
    warm_up_requests = make_rewrite_requests(passages[-12:], max_new_tokens=24)
    peers.run_generate(warm_up_requests, 12)
    for precision in ("float32", "int8"):
        run_watershed(load_small_model(precision), warm_up_requests, get_benchmark_key("synthid"))

    requests = make_rewrite_requests(passages[:8])
    yield from _compare_marking(peers, "8 passages", requests, batch_sizes=[8], include_synthid=True)
    requests = make_rewrite_requests(passages[8:56])
    yield from _compare_marking(peers, "48 passages", requests, batch_sizes=[16, 48])
    requests = make_rewrite_requests(load_paragraphs(400, 600)[:8], max_new_tokens=160)
    yield from _compare_marking(peers, "8 long articles", requests, batch_sizes=[8])
    yield _compare_querying(peers, 8, batch_sizes=[8])
    yield _compare_querying(peers, 64, batch_sizes=[32, 64])
