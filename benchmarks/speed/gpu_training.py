"""Benchmarks GPU fine-tuning with a randomly initialized Llama 3.2 1B. It requires no download."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import torch

from benchmarks.speed.timing import Row
from benchmarks.speed.training import compare_training
from tests.support import tiny

LLAMA_1B = {
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
    "initializer_range": 0.02,
}
DOCUMENT_COUNT = 1024
HELD_OUT_COUNT = 32


def run_benchmark() -> Iterator[Row]:
    """Time one epoch on documents of 10 to 400 words, after a warm-up of each trainer on a tiny model."""
    if not torch.cuda.is_available():
        print("Skipped: the benchmark needs a CUDA device.")
        return
    rng = Random(0)
    documents = [
        tiny.make_sentences(1, seed, rng.randint(10, 400))[0]
        for seed in range(DOCUMENT_COUNT + HELD_OUT_COUNT)
    ]
    with tempfile.TemporaryDirectory() as directory:
        warm_up_model = tiny.save_model(Path(directory, "tiny"), vocab_size=600)
        list(compare_training(str(warm_up_model), tiny.make_sentences(16), tiny.make_sentences(2), "warm-up"))
        with torch.device("cuda"):
            model = tiny.save_model(Path(directory, "model"), **LLAMA_1B)
        name = f"fine-tuning on {DOCUMENT_COUNT} documents on the GPU"
        yield from compare_training(str(model), documents[:DOCUMENT_COUNT], documents[DOCUMENT_COUNT:], name)
