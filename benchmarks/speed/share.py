"""Measures the watermark's fraction of decoding time, on the small model with a 256,000-token vocabulary."""

import time
from collections.abc import Iterator, Sequence
from unittest import mock

import torch
import transformers

from benchmarks.speed.generation import Request, get_benchmark_key, run_watershed
from benchmarks.speed.timing import Row, measure_seconds
from tests.support import tiny
from tests.support.inputs import SCHEMES, SMALL_CHAT_MODEL
from watershed.engine import decoder
from watershed.engine.attention import ATTENTION_IMPLEMENTATION
from watershed.engine.cpu.layers import freeze_for_inference
from watershed.engine.device import get_default_device
from watershed.engine.model import LanguageModel
from watershed.watermark.embedding import apply_watermark
from watershed.watermark.key import Key

VOCABULARY_SIZE = 256_000


def make_random_model(config: transformers.PretrainedConfig, dtype: torch.dtype) -> LanguageModel:
    """Return a model of `config` with random weights in `dtype`, and with no stop tokens."""
    with get_default_device():
        network = transformers.AutoModelForCausalLM.from_config(
            config, dtype=dtype, attn_implementation=ATTENTION_IMPLEMENTATION
        )
    model = LanguageModel(network.eval(), tiny.get_tokenizer())
    model.vocabulary_size = config.vocab_size
    model.stop_tokens = set()
    return model


def _profile_decoding(model: LanguageModel, requests: Sequence[Request], key: Key) -> tuple[float, float]:
    """Return the seconds that `model` takes to decode `requests`, and the part spent marking with `key`.

    The marking step is timed directly, because it takes less time than the variation between two runs.
    """
    marking_durations = []

    def mark_with_timer(*args: object) -> object:
        start_time = time.perf_counter()
        weights = apply_watermark(*args)
        marking_durations.append(time.perf_counter() - start_time)
        return weights

    with mock.patch.object(decoder, "apply_watermark", mark_with_timer):
        total_seconds = measure_seconds(lambda: run_watershed(model, requests, key))
    return total_seconds, sum(marking_durations)


def run_benchmark() -> Iterator[Row]:
    """Yield the fraction of decoding time spent outside marking, for each scheme at batch sizes 1 and 64."""
    config = transformers.AutoConfig.from_pretrained(SMALL_CHAT_MODEL, vocab_size=VOCABULARY_SIZE)
    model = make_random_model(config, torch.float32)
    freeze_for_inference(model.network, get_default_device())
    warm_up_requests = [([0], 6)]
    for batch_size in (1, 64):
        requests = [([token_id], 16) for token_id in range(batch_size)]
        for scheme in SCHEMES:
            key = get_benchmark_key(scheme)
            run_watershed(model, warm_up_requests, key)
            total_seconds, marking_seconds = _profile_decoding(model, requests, key)
            name = f"decoding that is not {scheme}, batch {batch_size}"
            durations = {"decoding": total_seconds, "marking": marking_seconds}
            yield Row(name, 1 - marking_seconds / total_seconds, 0.97, durations, "seconds")
