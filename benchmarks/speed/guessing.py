"""Benchmarks the engine with and without n-gram speculative decoding, with the instruction of `mark`."""

from collections.abc import Iterator
from functools import partial
from unittest import mock

from benchmarks.speed.generation import get_benchmark_key, make_rewrite_requests, run_watershed
from benchmarks.speed.timing import Row, compare_with_peers, measure_throughput
from tests.support.inputs import load_paragraphs
from watershed.benchmark.spec.marking import STRICT_INSTRUCTION
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.model import get_shared_model
from watershed.engine.requests import SamplingRequest


def run_benchmark() -> Iterator[Row]:
    """Yield the speedup from speculative decoding on 2 and 16 passages, after a warm-up."""
    model = get_shared_model(ModelRef(name="HuggingFaceTB/SmolLM2-360M-Instruct"))
    key = get_benchmark_key("kgw")
    run_watershed(model, make_rewrite_requests(["A word."], max_new_tokens=4), key)
    passages = load_paragraphs(40, 80)
    for texts in (passages[:2], passages[2:18]):
        requests = make_rewrite_requests(texts, instruction=STRICT_INSTRUCTION)
        run_requests = partial(run_watershed, model, requests, key)
        with mock.patch.object(SamplingRequest, "propose_tokens", return_value=[]):
            baseline_rates = {"with no guesses": measure_throughput(run_requests)}
        speculative_rate = measure_throughput(run_requests)
        yield compare_with_peers(
            f"guessing, {len(texts)} passages", 1, speculative_rate, baseline_rates, "tokens/s"
        )
