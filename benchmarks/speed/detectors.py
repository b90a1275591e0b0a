"""Factories for the peers' detectors. Each initializes a range of keys, and returns a scoring function."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import transformers
from markllm.utils.transformers_config import TransformersConfig
from markllm.watermark.exp.exp import EXP
from markllm.watermark.kgw.kgw import KGW
from markllm.watermark.unigram.unigram import Unigram
from waterfall.WatermarkerBase import Watermarker

from benchmarks.speed.generation import load_chat_tokenizer, stub_textseal_packages
from tests.support.inputs import SMALL_CHAT_MODEL

PeerDetector = Callable[[Sequence[str]], object]
DetectorFactory = Callable[[range], PeerDetector]

_GREEN_LIST_SETTINGS = {"delta": 2.0, "z_threshold": 4.0}
_KGW_SETTINGS = {
    **_GREEN_LIST_SETTINGS,
    "gamma": 0.25,
    "prefix_length": 1,
    "f_scheme": "time",
    "window_scheme": "left",
}
_UNIGRAM_SETTINGS = {**_GREEN_LIST_SETTINGS, "gamma": 0.5}
_EXP_SETTINGS = {"prefix_length": 4, "threshold": 1e-4, "sequence_length": 200, "top_k": 0}
_SYNTHID_LAYER_COUNT = 30


def _make_textseal_detector(
    watermark_type: str, context_width: int, gamma: float, keys: range
) -> PeerDetector:
    stub_textseal_packages()
    from textseal.common.watermark.core import WatermarkConfig
    from textseal.posthoc.detector import build_detector

    detectors = []
    for key in keys:
        config = WatermarkConfig(
            secret_key=key, ngram=context_width, watermark_type=watermark_type, gamma=gamma
        )
        detectors.append(build_detector(load_chat_tokenizer(), config))

    def compute_p_value(detector: object, text: str) -> float:
        (scores,) = detector.get_scores_by_t([text], scoring_method="v2", seen_windows=set())
        return detector.get_pvalue(sum(scores), len(scores), 1e-200)

    return lambda texts: [compute_p_value(detector, text) for text in texts for detector in detectors]


def _make_markllm_detector(algorithm: type, settings: dict[str, object], keys: range) -> PeerDetector:
    tokenizer = load_chat_tokenizer()
    config = TransformersConfig(None, tokenizer, vocab_size=len(tokenizer), device="cpu")
    detectors = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "settings.json")
        for key in keys:
            path.write_text(json.dumps({"algorithm_name": algorithm.__name__, "hash_key": key, **settings}))
            detectors.append(algorithm(str(path), config))
    return lambda texts: [detector.detect_watermark(text) for text in texts for detector in detectors]


def _make_transformers_detector(
    score_tokens: Callable[[object, torch.Tensor], object], detectors: list[object]
) -> PeerDetector:
    """Return a function that tokenizes each text once, and calls `score_tokens` with each of `detectors`."""

    def detect(texts: Sequence[str]) -> object:
        input_ids = [torch.tensor([ids]) for ids in load_chat_tokenizer()(list(texts))["input_ids"]]
        return [score_tokens(detector, ids) for ids in input_ids for detector in detectors]

    return detect


def _make_transformers_kgw_detector(keys: range) -> PeerDetector:
    model_config = transformers.AutoConfig.from_pretrained(SMALL_CHAT_MODEL)
    detectors = []
    for key in keys:
        config = transformers.WatermarkingConfig(hashing_key=key)
        detectors.append(
            transformers.WatermarkDetector(model_config, "cpu", config, ignore_repeated_ngrams=True)
        )
    return _make_transformers_detector(lambda detector, ids: detector(ids, return_dict=True), detectors)


def _make_transformers_synthid_detector(keys: range) -> PeerDetector:
    def compute_mean_g_value(processor: object, ids: torch.Tensor) -> float:
        is_first_context = processor.compute_context_repetition_mask(ids).bool()
        return processor.compute_g_values(ids)[is_first_context].float().mean().item()

    processors = []
    for key in keys:
        layer_keys = list(range(_SYNTHID_LAYER_COUNT * key, _SYNTHID_LAYER_COUNT * (key + 1)))
        config = transformers.SynthIDTextWatermarkingConfig(ngram_len=5, keys=layer_keys)
        processors.append(config.construct_processor(len(load_chat_tokenizer()), "cpu"))
    return _make_transformers_detector(compute_mean_g_value, processors)


def _make_waterfall_detector(keys: range) -> PeerDetector:
    watermarker = Watermarker(load_chat_tokenizer(), kappa=2)
    return lambda texts: watermarker.verify(list(texts), id=list(keys))


def detect_from_cold_start(make_detector: DetectorFactory, keys: range, texts: Sequence[str]) -> object:
    """Reload the tokenizer, call `make_detector` on `keys` and score `texts`, as a one-off call would."""
    load_chat_tokenizer.cache_clear()
    return make_detector(keys)(texts)


# The factories by scheme, then by peer.
DETECTOR_FACTORIES: dict[str, dict[str, DetectorFactory]] = {
    "kgw": {
        "TextSeal": partial(_make_textseal_detector, "greenlist", 1, 0.25),
        "transformers": _make_transformers_kgw_detector,
        "MarkLLM": partial(_make_markllm_detector, KGW, _KGW_SETTINGS),
    },
    "unigram": {"MarkLLM": partial(_make_markllm_detector, Unigram, _UNIGRAM_SETTINGS)},
    "waterfall": {"waterfall": _make_waterfall_detector},
    "synthid": {
        "transformers": _make_transformers_synthid_detector,
        "TextSeal": partial(_make_textseal_detector, "synthid", 4, 0.5),
    },
    "gumbel": {
        "TextSeal": partial(_make_textseal_detector, "gumbelmax", 4, 0.5),
        "MarkLLM": partial(_make_markllm_detector, EXP, _EXP_SETTINGS),
    },
}
