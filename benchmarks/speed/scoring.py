"""Benchmarks scoring documents under many keys, by timing `watershed.detect` from files to p-values."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import watershed
from benchmarks.speed.detectors import DETECTOR_FACTORIES, PeerDetector, detect_from_cold_start
from benchmarks.speed.timing import Row, compare_with_peers, measure_seconds, measure_throughput
from tests.support.inputs import SMALL_CHAT_MODEL, load_key_tokenizer, load_paragraphs, make_keys
from watershed.watermark.key_file import write_keys

TARGET_SPEEDUPS = {"kgw": 100, "waterfall": 100, "gumbel": 100, "synthid": 50, "unigram": 15}
KEY_COUNT = 10
LARGE_KEY_COUNT = 1000
SMALL_CORPUS_SIZE = 20
_PEER_KEYS = range(1, KEY_COUNT + 1)
_PEER_BUDGET_SECONDS = 4
_UNIT = "token-keys/s"


def _count_tokens(texts: Sequence[str]) -> int:
    return len(load_key_tokenizer(SMALL_CHAT_MODEL).encode(texts).ids)


def _write_corpus(path: Path, texts: Sequence[str]) -> None:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def _measure_peer(detector: PeerDetector, texts: Sequence[str]) -> float:
    """Return the token-keys per second of `detector` on as many `texts` as fit in `_PEER_BUDGET_SECONDS`."""

    def measure_prefix(text_count: int) -> float:
        sample = texts[:text_count]
        return _count_tokens(sample) * KEY_COUNT / measure_seconds(partial(detector, sample))

    # Warm up on a text outside the timed prefix.
    detector(texts[-1:])
    token_keys_per_text = _count_tokens(texts) * KEY_COUNT / len(texts)
    text_count = int(_PEER_BUDGET_SECONDS * measure_prefix(2) / token_keys_per_text)
    return measure_prefix(max(text_count, 4))


def _measure_python_api(corpus_path: Path, key_paths: Sequence[Path], token_count: int) -> float:
    """Return the token-keys per second of `watershed.detect` on a corpus of `token_count` tokens."""

    def run_detection() -> int:
        return token_count * len(watershed.detect(corpus_path, key_paths).owners)

    return measure_throughput(run_detection, repeat_count=4)


def _measure_cli(corpus_path: Path, key_paths: Sequence[Path], token_count: int) -> float:
    """Return the token-keys per second of the `detect` command, from process start to exit."""
    command = [sys.executable, "-m", "watershed", "detect", corpus_path, "--json", "--key", *key_paths]

    def run_command() -> int:
        subprocess.check_output(command)
        return token_count * len(key_paths)

    return measure_throughput(run_command, repeat_count=2)


def _compare_cold_start(
    scheme: str, corpus_path: Path, key_paths: Sequence[Path], texts: Sequence[str]
) -> Row:
    """Return the cold-start speedup on `texts`. Setup dominates the cost, so peer timings include it."""
    _write_corpus(corpus_path, texts)
    token_count = _count_tokens(texts)
    peer_rates = {}
    for peer_name, make_detector in DETECTOR_FACTORIES[scheme].items():
        seconds = measure_seconds(partial(detect_from_cold_start, make_detector, _PEER_KEYS, texts))
        peer_rates[peer_name] = token_count * KEY_COUNT / seconds
    watershed_rate = _measure_python_api(corpus_path, key_paths, token_count)
    return compare_with_peers(
        f"scoring {scheme}, {len(texts)} documents", 2, watershed_rate, peer_rates, _UNIT
    )


def _compare_key_counts(scheme: str, corpus_path: Path, key_paths: Sequence[Path], token_count: int) -> Row:
    """Return the tokens per second under all `key_paths`, relative to one key."""
    all_keys_rate = _measure_python_api(corpus_path, key_paths, token_count) / len(key_paths)
    baseline_rates = {"one key": _measure_python_api(corpus_path, key_paths[:1], token_count)}
    name = f"scoring {scheme}, {len(key_paths)} keys against one"
    # The target is at most three times the cost of one key.
    return compare_with_peers(name, 1 / 3, all_keys_rate, baseline_rates, "tokens/s")


def run_benchmark() -> Iterator[Row]:
    """Yield each scheme's Python, command-line and cold-start speedups, and its scaling with key count."""
    texts = load_paragraphs(100, 300)
    token_count = _count_tokens(texts)
    print(f"Scoring {len(texts):,} documents of {token_count:,} tokens in total", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        corpus_path = Path(directory, "corpus.jsonl")
        _write_corpus(corpus_path, texts)
        for scheme, target in TARGET_SPEEDUPS.items():
            keys = make_keys(LARGE_KEY_COUNT, scheme, load_key_tokenizer(SMALL_CHAT_MODEL))
            all_key_paths = write_keys(keys, Path(directory, scheme))
            key_paths = all_key_paths[:KEY_COUNT]
            peer_rates = {
                peer_name: _measure_peer(make_detector(_PEER_KEYS), texts)
                for peer_name, make_detector in DETECTOR_FACTORIES[scheme].items()
            }
            api_rate = _measure_python_api(corpus_path, key_paths, token_count)
            yield compare_with_peers(
                f"scoring {scheme}, {KEY_COUNT} keys", target, api_rate, peer_rates, _UNIT
            )
            cli_rate = _measure_cli(corpus_path, key_paths, token_count)
            yield compare_with_peers(f"scoring {scheme}, command line", 2, cli_rate, peer_rates, _UNIT)
            small_corpus_path = Path(directory, "small.jsonl")
            yield _compare_cold_start(scheme, small_corpus_path, key_paths, texts[:SMALL_CORPUS_SIZE])
            yield _compare_key_counts(scheme, corpus_path, all_key_paths, token_count)
