"""Benchmarks `mark` (CLI and Python API) and `--help`. All timings include process startup."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import watershed
from benchmarks.speed.timing import Row, compare_with_peers, measure_seconds, run_in_subprocess
from tests.support.inputs import SMALL_CHAT_MODEL, load_paragraphs
from watershed.marking.passages import find_passages

_COMMAND = [sys.executable, "-m", "watershed"]


def mark_with_peers(texts: list[str]) -> int:
    """Mark `texts` with the peer libraries, and return the number of generated tokens.

    It generates two drafts of each text with transformers, and embeds three texts for each as the similarity
    gate would. It writes no ledger and rejects no draft.
    """
    # These imports are local, so that the subprocess that times Watershed does not pay for them.
    from sentence_transformers import SentenceTransformer

    from benchmarks.speed.generation import PeerGenerators, make_rewrite_requests
    from watershed.common.hub import DEFAULT_EMBEDDER

    token_count = PeerGenerators.load().run_generate(make_rewrite_requests(texts * 2), 16, "kgw")
    SentenceTransformer(DEFAULT_EMBEDDER).encode(texts * 3)
    return token_count


def _call_mark(corpus_path: Path, key_path: Path, output_path: Path, ledger_path: Path) -> int:
    return watershed.mark(
        corpus_path, key_path, output_path, ledger_path, max_attempts=2, unreviewed=True, quiet=True
    ).passages


def _mark_with_python_api(corpus_path: Path, key_path: Path, output_path: Path, ledger_path: Path) -> None:
    run_in_subprocess(partial(_call_mark, corpus_path, key_path, output_path, ledger_path))


def _mark_with_cli(corpus_path: Path, key_path: Path, output_path: Path, ledger_path: Path) -> None:
    path_options = ["--key", key_path, "--out", output_path, "--ledger", ledger_path]
    subprocess.check_output(
        [*_COMMAND, "mark", corpus_path, *path_options, "--max-attempts", "2", "--unreviewed", "--quiet"]
    )


def _compare_marking(texts: list[str]) -> Iterator[Row]:
    peer_seconds = measure_seconds(partial(run_in_subprocess, partial(mark_with_peers, texts)))
    peer_rates = {"generate": 3600 * len(texts) / peer_seconds}
    interfaces = {"in Python": _mark_with_python_api, "on the command line": _mark_with_cli}
    for interface, mark_corpus in interfaces.items():
        with tempfile.TemporaryDirectory() as directory:
            corpus_path = Path(directory, "a.jsonl")
            corpus_path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
            (key_path,) = watershed.keygen(
                "owner", Path(directory, "keys"), scheme="kgw", model=SMALL_CHAT_MODEL
            )
            output_path = Path(directory, "b.jsonl")
            ledger_path = Path(directory, "ledger")
            seconds = measure_seconds(partial(mark_corpus, corpus_path, key_path, output_path, ledger_path))
        watershed_rate = 3600 * len(texts) / seconds
        yield compare_with_peers(
            f"mark {interface}, {len(texts)} passages", 2, watershed_rate, peer_rates, "passages/h"
        )


def _is_single_passage(text: str) -> bool:
    return list(find_passages(text, "text")) == [(0, len(text))]


def run_benchmark() -> Iterator[Row]:
    """Yield the latency of `--help`, and the speedup of `mark` on 4 and 32 passages."""
    show_help = partial(subprocess.check_output, [*_COMMAND, "--help"])
    help_seconds = min(measure_seconds(show_help) for _ in range(5))
    yield Row("--help, against 0.3 s", 0.3 / help_seconds, 1, {"watershed": help_seconds}, "seconds")
    texts = [text for text in load_paragraphs(25, 80)[100:400] if _is_single_passage(text)]
    yield from _compare_marking(texts[:4])
    yield from _compare_marking(texts[4:36])
