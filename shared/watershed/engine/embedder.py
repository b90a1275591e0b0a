"""Text embeddings for semantic similarity."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
import torch

from watershed.common.hub import get_hub_revision
from watershed.common.model_loading import guard_model_load, suppress_warning_logs
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.cpu.layers import freeze_for_inference
from watershed.engine.device import disable_cudnn_attention, get_default_device, resolve_precision
from watershed.engine.model_cache import get_or_load_model
from watershed.jit import Floats

_BATCH_SIZE = 8
_DEFAULT_MAX_TOKENS = 512
# The tokens of each chunk that are left free for special tokens.
_RESERVED_TOKENS = 4


class Embedder:
    """The sentence embedding `model` in `dtype`. With `int8`, its linear layers are quantised."""

    def __init__(self, model: ModelRef, dtype: torch.dtype, int8: bool) -> None:
        # The import takes seconds, and gating sites needs no embedder.
        from sentence_transformers import SentenceTransformer

        device = get_default_device()
        with guard_model_load(model):
            self._network = SentenceTransformer(
                model.name,
                revision=get_hub_revision(model),
                device=str(device),
                model_kwargs={"use_safetensors": True, "dtype": dtype},
            )
        self.size_bytes = sum(weight.nbytes for weight in self._network.parameters())
        freeze_for_inference(self._network, device, int8)

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return the unit vectors [texts, embedding size] of `texts`.

        A text that exceeds the model's context is split into equal chunks, whose vectors are averaged.
        """
        with suppress_warning_logs(), disable_cudnn_attention():
            chunks_by_text = [self._split_text(text) for text in texts]
            chunk_vectors = self._network.encode(
                list(chain.from_iterable(chunks_by_text)),
                batch_size=_BATCH_SIZE,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
        offsets = np.cumsum([0, *map(len, chunks_by_text[:-1])])
        sums = np.add.reduceat(np.asarray(chunk_vectors, np.float64), offsets)
        unit_vectors: Floats = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return unit_vectors

    def _split_text(self, text: str) -> list[str]:
        encoding = self._network.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        token_starts = [start for start, _ in encoding["offset_mapping"]]
        token_count = len(token_starts)
        max_chunk_tokens = (self._network.max_seq_length or _DEFAULT_MAX_TOKENS) - _RESERVED_TOKENS
        chunk_count = math.ceil(token_count / max_chunk_tokens)
        boundaries = [token_starts[token_count * index // chunk_count] for index in range(1, chunk_count)]
        return [text[start:end] for start, end in pairwise([0, *boundaries, len(text)])]


def get_shared_embedder(model: ModelRef) -> Embedder:
    """Return the cached embedder for `model`. `model.precision` overrides the float32 default."""
    precision = "float32" if model.precision in ("", "auto") else model.precision
    dtype, int8 = resolve_precision(get_default_device(), precision)
    cache_key = ("embedder", model.revision or model.name, dtype, int8)
    return get_or_load_model(cache_key, lambda: Embedder(model, dtype, int8))
