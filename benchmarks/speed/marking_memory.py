"""Measures the peak memory of `mark` with a substitution key as the corpus grows. The gate is a stub."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from unittest import mock

import watershed
from benchmarks.speed.timing import Row, measure_seconds, run_in_subprocess
from tests.support.inputs import load_paragraphs
from watershed.contracts.v1.tables_pb2 import Drafts, Pair

WORD_COUNTS = (100_000, 10_000_000)
_PARAGRAPHS_PER_DOCUMENT = 10
# Each paragraph has a random number after every so many words, so that its copies have other sites.
_NUMBER_INTERVAL_WORDS = 8


def _write_corpus(path: Path, min_word_count: int) -> None:
    rng = Random(0)
    paragraphs = load_paragraphs(25, 150)
    word_count = 0
    with path.open("w") as file:
        while word_count < min_word_count:
            document = "\n\n".join(
                _insert_numbers(text, rng) for text in rng.sample(paragraphs, _PARAGRAPHS_PER_DOCUMENT)
            )
            word_count += len(document.split())
            file.write(json.dumps({"text": document}) + "\n")


def _insert_numbers(text: str, rng: Random) -> str:
    words = text.split()
    for index in range(_NUMBER_INTERVAL_WORDS, len(words) - 1, _NUMBER_INTERVAL_WORDS):
        words[index] += f" {rng.randrange(10_000)}"
    return " ".join(words)


def _accept_sites(_model: object, sites: Sequence[Pair], _max_difference: float) -> Iterator[Drafts]:
    logprobs = [-3.0] * 10
    for site in sites:
        yield Drafts(
            id=site.id, rewrites=[site.first, site.second], first_logprobs=logprobs, second_logprobs=logprobs
        )


def _time_marking(directory: Path) -> float:
    os.environ["XDG_STATE_HOME"] = str(directory / "state")
    (key_path,) = watershed.keygen("owner", directory / "keys")
    paths = (directory / "corpus.jsonl", key_path, directory / "release.jsonl", directory / "ledger")
    with mock.patch.multiple(
        "watershed_services.watermarker.stage", gate_sites=_accept_sites, get_shared_model=lambda _: None
    ):
        return measure_seconds(
            lambda: print(f"{watershed.mark(*paths, quiet=True).pairs:,} pairs", flush=True)
        )


def run_benchmark() -> Iterator[Row]:
    """Yield the peak memory for the smallest corpus relative to that for the largest."""
    peaks = {}
    for word_count in WORD_COUNTS:
        with tempfile.TemporaryDirectory() as name:
            _write_corpus(Path(name, "corpus.jsonl"), word_count)
            seconds, peaks[f"{word_count:,} words"] = run_in_subprocess(partial(_time_marking, Path(name)))
        print(f"{word_count:,} words in {seconds:.0f} s", flush=True)
    smallest_peak, largest_peak = peaks.values()
    yield Row(
        "peak memory of mark, against a corpus 100 times as large",
        smallest_peak / largest_peak,
        0.9,
        peaks,
        "GB",
    )
