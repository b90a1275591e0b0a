"""Benchmarks Waterfall's beam search, with 4 groups of 2 beams. Only Watershed also embeds and reranks."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.generation import (
    NO_TOKEN_LIMIT,
    SAMPLING,
    get_benchmark_key,
    load_small_model,
    make_rewrite_requests,
)
from benchmarks.speed.timing import Row, compare_with_peers, measure_seconds
from benchmarks.waterfall_client import query_waterfall
from tests.support.inputs import SMALL_CHAT_MODEL, load_paragraphs
from watershed.benchmark.spec.marking import DEFAULT_INSTRUCTION
from watershed.common import hub
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.engine.embedder import get_shared_embedder
from watershed_services.watermarker.rewriter import ChatRewriter
from watershed_services.watermarker.selection import select_rewrites

_BEAM_OPTIONS = {"num_beams": 8, "num_beam_groups": 4, "diversity_penalty": 0.5, "num_return_sequences": 8}
_WATERMARK_OPTIONS = {"kappa": 2, "k_p": 1}


def _time_watershed(texts: list[str]) -> float:
    params = WatermarkParams(instruction=DEFAULT_INSTRUCTION, sampling=SAMPLING)
    passages = [Passage(id=str(index), text=text) for index, text in enumerate(texts)]
    rewriter = ChatRewriter(load_small_model(), params)
    embedder = get_shared_embedder(hub.pin_model(hub.DEFAULT_EMBEDDER, Path()))
    keys = {"": get_benchmark_key("waterfall")}
    return measure_seconds(lambda: select_rewrites(passages, keys, rewriter, embedder, params))


def _time_waterfall(texts: list[str], max_new_tokens: int = NO_TOKEN_LIMIT) -> float:
    prompts, limits = zip(*make_rewrite_requests(texts, max_new_tokens), strict=True)
    eos_ids = list(load_small_model().stop_tokens)
    options = _BEAM_OPTIONS | {"max_new_tokens": max(limits), "eos_token_id": eos_ids}
    return measure_seconds(lambda: query_waterfall(SMALL_CHAT_MODEL, 1, prompts, _WATERMARK_OPTIONS, options))


def run_benchmark() -> Iterator[Row]:
    """Yield the speedup over the waterfall package on 1 and 6 passages, after a warm-up of each."""
    passages = load_paragraphs(25, 45)
    _time_watershed(["A word."])
    _time_waterfall(["A word."], max_new_tokens=4)
    for texts in (passages[:1], passages[1:7]):
        watershed_rate = 3600 * len(texts) / _time_watershed(texts)
        peer_rates = {"waterfall": 3600 * len(texts) / _time_waterfall(texts)}
        yield compare_with_peers(
            f"Waterfall's beams, {len(texts)} passages", 5, watershed_rate, peer_rates, "passages/h"
        )
