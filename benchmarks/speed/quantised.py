"""Measures the quality loss of int8 quantisation relative to float32, on the same passages, key and seeds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed.generation import (
    generate_drafts,
    get_benchmark_key,
    load_small_model,
    make_rewrite_requests,
)
from benchmarks.speed.timing import Row
from tests.support.inputs import load_paragraphs
from watershed.common import hub
from watershed.engine.embedder import get_shared_embedder
from watershed.jit import Floats
from watershed.watermark.detector import Detector

PASSAGE_COUNT = 600


def _embed_texts(texts: list[str]) -> Floats:
    return get_shared_embedder(hub.pin_model(hub.DEFAULT_EMBEDDER, Path()))(texts)


def _measure_quality(texts: list[str], original_embeddings: Floats, precision: str) -> tuple[Floats, Floats]:
    """Rewrite `texts` at `precision`, and return each rewrite's similarity and mean score above the null."""
    model = load_small_model(precision)
    key = get_benchmark_key("kgw")
    drafts = generate_drafts(model, make_rewrite_requests(texts), key)
    rewrites = [model.decode(draft.tokens) for draft in drafts]
    scores = Detector([key]).score_texts(rewrites)
    similarities = (_embed_texts(rewrites) * original_embeddings).sum(1)
    strengths = scores.totals[:, 0] / scores.counts.clip(1) - scores.null.mean
    return similarities, strengths


def _compare_precisions(metric: str, float32_values: Floats, int8_values: Floats, target: float) -> Row:
    standard_error = np.std(int8_values - float32_values) / np.sqrt(len(float32_values))
    measurements = {
        "float32": float32_values.mean(),
        "int8": int8_values.mean(),
        "standard error of the difference": standard_error,
    }
    return Row(f"{metric} in int8", int8_values.mean() / float32_values.mean(), target, measurements, "mean")


def run_benchmark() -> Iterator[Row]:
    """Yield the int8 to float32 ratios of similarity (with a tolerance of 0.01) and watermark strength."""
    texts = sorted(load_paragraphs(25, 45)[:PASSAGE_COUNT], key=len, reverse=True)
    original_embeddings = _embed_texts(texts)
    float32_similarities, float32_strengths = _measure_quality(texts, original_embeddings, "float32")
    int8_similarities, int8_strengths = _measure_quality(texts, original_embeddings, "int8")
    similarity_target = 1 - 0.01 / float32_similarities.mean()
    yield _compare_precisions("similarity", float32_similarities, int8_similarities, similarity_target)
    yield _compare_precisions("strength", float32_strengths, int8_strengths, 0.95)
