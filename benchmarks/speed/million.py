"""Benchmarks the scorer on 1,000,000 responses under 1,000 keys, including table I/O."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import Row, measure_seconds, run_in_subprocess
from tests.support.inputs import SMALL_CHAT_MODEL, load_key_tokenizer, load_paragraphs, make_keys
from tests.support.stages import run_stage
from watershed.common.parquet import list_shards, read_table, write_rows
from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.contracts.v1.tables_pb2 import Response

RESPONSE_COUNT = 1_000_000
KEY_COUNT = 1000
# The length of an audit's responses for the key test.
WORDS_PER_RESPONSE = 42
SHARD_SIZE = 5000


def _write_responses(task_directory: Path) -> None:
    """Write the scorer's input shards. Each response is a different window of the same text."""
    words = " ".join(load_paragraphs(25, 600)).split()
    starts = np.random.default_rng(0).permutation(len(words) - WORDS_PER_RESPONSE)[:RESPONSE_COUNT]
    for shard_index, shard_starts in enumerate(starts.reshape(-1, SHARD_SIZE).tolist()):
        responses = []
        for start in shard_starts:
            text = " ".join(words[start : start + WORDS_PER_RESPONSE])
            responses.append(Response(id=str(start), owner=f"owner-{start % KEY_COUNT}", text=text))
        write_rows(task_directory / f"in/responses/{shard_index:06}.parquet", Response, responses)


def _time_scorer(task_directory: Path) -> float:
    keys = make_keys(KEY_COUNT, "kgw", load_key_tokenizer(SMALL_CHAT_MODEL))
    return measure_seconds(lambda: run_stage("scorer", ScoreParams(tests=["key"]), task_directory, keys))


def _time_tokenizer(task_directory: Path) -> float:
    tokenizer = load_key_tokenizer(SMALL_CHAT_MODEL)
    seconds = 0.0
    for shard_path in list_shards(task_directory / "in/responses"):
        texts = read_table(shard_path)["text"].to_pylist()
        seconds += measure_seconds(partial(tokenizer.encode, texts))
    return seconds


def run_benchmark() -> Iterator[Row]:
    """Yield the scorer's time relative to tokenization alone, and its peak memory."""
    with tempfile.TemporaryDirectory() as directory:
        task_directory = Path(directory)
        _write_responses(task_directory)
        scorer_seconds, peak_gigabytes = run_in_subprocess(partial(_time_scorer, task_directory))
        tokenizer_seconds = _time_tokenizer(task_directory)
    title = "a million responses under 1,000 keys"
    durations = {"scoring": scorer_seconds, "tokenising": tokenizer_seconds}
    yield Row(f"{title}, against tokenising", tokenizer_seconds / scorer_seconds, 1 / 3, durations, "seconds")
    yield Row(f"{title}, against 2 GB", 2 / peak_gigabytes, 1, {"peak": peak_gigabytes}, "GB")
