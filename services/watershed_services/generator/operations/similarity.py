"""Embeds texts, and detects the texts on which an attack failed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from watershed.common.parquet import read_rows, read_table, replace_text_column, write_columns, write_table
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Embedding, Review
from watershed.contracts.v1.task_pb2 import Summary
from watershed.engine.embedder import get_shared_embedder
from watershed.errors import WatershedError
from watershed.execution.stage import StageContext
from watershed.jit import Floats

# The bounds on the length of an attack's output divided by the length of its input, in characters.
_MIN_LENGTH_RATIO = 0.25
_MAX_LENGTH_RATIO = 4
# Progress is reported once for each batch.
_EMBEDDING_BATCH_SIZE = 128


def embed_texts(params: GenerateParams, context: StageContext) -> Summary:
    """Embed the texts in `context` with `params.model`, and write `vectors.parquet`."""
    table = read_table(context.inputs / "texts.parquet")
    vectors = _compute_embeddings(table["text"].to_pylist(), params, context).astype(np.float32)
    write_columns(context.outputs / "vectors.parquet", Embedding, id=table["id"], vector=list(vectors))
    return Summary(counts={"texts": len(table)})


def review_attack(params: GenerateParams, context: StageContext) -> Summary:
    """Compare each attacked text in `context` with its input, using the thresholds in `params.review`.

    This writes `reviews.parquet`, and a `texts.parquet` in which the output of each failed attack is replaced
    by its input. Degenerate output would otherwise score as a removed watermark.
    """
    input_table = read_table(context.inputs / "texts.parquet")
    attacked_table = read_table(context.inputs / "attacked.parquet")
    if attacked_table["id"].to_pylist() != input_table["id"].to_pylist():
        raise WatershedError(
            "The `id` column of the attacker's output does not match that of its input. The attacker must "
            "preserve the rows and their order. Test it with `watershed conform`."
        )
    input_texts = input_table["text"].to_pylist()
    attacked_texts = attacked_table["text"].to_pylist()
    vectors = _compute_embeddings(attacked_texts, params, context)
    similarities = _compute_similarities(vectors, context.inputs / "vectors.parquet")

    failures = []
    output_texts = []
    for input_text, attacked_text, similarity in zip(input_texts, attacked_texts, similarities, strict=True):
        failure = _classify_failure(input_text, attacked_text, similarity, params.review.min_similarity)
        failures.append(failure)
        output_texts.append(input_text if failure else attacked_text)

    write_columns(
        context.outputs / "reviews.parquet",
        Review,
        id=input_table["id"],
        owner=input_table["owner"],
        similarity=similarities,
        similarity_to_original=_compute_similarities(vectors, context.inputs / "original_vectors.parquet"),
        failure=failures,
    )
    write_table(context.outputs / "texts.parquet", replace_text_column(input_table, output_texts))
    failed_count = sum(1 for failure in failures if failure)
    return Summary(counts={"texts": len(output_texts), "failed": failed_count})


def _classify_failure(input_text: str, attacked_text: str, similarity: float, min_similarity: float) -> str:
    """Return the failure reason if `attacked_text` is an invalid rewrite of `input_text`, otherwise ""."""
    if attacked_text == input_text:
        return ""
    if not attacked_text.strip():
        return "empty" if input_text.strip() else ""
    if not _MIN_LENGTH_RATIO * len(input_text) <= len(attacked_text) <= _MAX_LENGTH_RATIO * len(input_text):
        return "length changed"
    if _compute_type_token_ratio(attacked_text) < _compute_type_token_ratio(input_text) / 2:
        return "repeats itself"
    if similarity < min_similarity:
        return "meaning lost"
    return ""


def _compute_type_token_ratio(text: str) -> float:
    """Return the number of distinct words in `text` divided by its number of words."""
    words = text.casefold().split()
    return len(set(words)) / max(len(words), 1)


def _compute_embeddings(texts: Sequence[str], params: GenerateParams, context: StageContext) -> Floats:
    """Return the embeddings of `texts`, with shape [texts, dimensions]."""
    embedder = get_shared_embedder(params.model)
    batches = []
    for start in range(0, len(texts), _EMBEDDING_BATCH_SIZE):
        context.progress(start / len(texts))
        batches.append(embedder(texts[start : start + _EMBEDDING_BATCH_SIZE]))
    return np.concatenate(batches)


def _compute_similarities(vectors: Floats, reference_path: Path) -> Floats:
    """Return the dot product of each row of `vectors` with the same row in `reference_path`.

    If `reference_path` does not exist, every similarity is 0.
    """
    if reference_path.exists():
        reference_vectors = np.array([list(row.vector) for row in read_rows(reference_path, Embedding)])
    else:
        reference_vectors = np.zeros_like(vectors)
    similarities: Floats = (vectors * reference_vectors).sum(axis=1)
    return similarities
