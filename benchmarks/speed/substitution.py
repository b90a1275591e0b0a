"""Times substitution on one article and on a corpus: on the command line, with `Marker`, and over HTTP."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2

import watershed
from benchmarks.speed.timing import Row, measure_seconds
from tests.support.inputs import load_paragraphs
from tests.support.tiny import write_jsonl
from watershed.common.defaults import MARKER_TOKEN_VARIABLE

ARTICLE_WORDS = 700
CORPUS_WORDS = 10_000
_MAX_CPU_SECONDS_PER_1000_WORDS = 8
_MAX_ARTICLE_SECONDS = 3
_COMMAND = [sys.executable, "-m", "watershed"]


def _make_articles(word_counts: Sequence[int]) -> list[str]:
    """Return an article for each of `word_counts`, with that many words. They share no paragraph."""
    paragraphs = iter(load_paragraphs(25, 120))
    articles = []
    for remaining_count in word_counts:
        parts = []
        while remaining_count:
            words = next(paragraphs).split()[:remaining_count]
            parts.append(" ".join(words))
            remaining_count -= len(words)
        articles.append("\n\n".join(parts))
    return articles


@contextmanager
def _create_owner() -> Iterator[tuple[Path, Path]]:
    """Yield the paths of a new key with the default settings and of its ledger, in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        (key_path,) = watershed.keygen("owner", Path(directory, "keys"))
        yield key_path, Path(directory, "owner.ledger")


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _time_command(articles: Sequence[str]) -> tuple[float, float]:
    """Return the wall-clock seconds and the CPU seconds of `mark` on `articles`, including its startup."""
    with _create_owner() as (key_path, ledger_path):
        corpus_path = write_jsonl(ledger_path.with_name("a.jsonl"), ({"text": text} for text in articles))
        options = ["--key", key_path, "--ledger", ledger_path, "--out", ledger_path.with_name("b.jsonl")]
        start_cpu_seconds = _get_child_cpu_seconds()
        seconds = measure_seconds(
            partial(subprocess.check_output, [*_COMMAND, "mark", corpus_path, *options, "--quiet"])
        )
        return seconds, _get_child_cpu_seconds() - start_cpu_seconds


def _measure_command(article: str, corpus: Sequence[str]) -> Row:
    article_seconds, article_cpu_seconds = _time_command([article])
    corpus_seconds, corpus_cpu_seconds = _time_command(corpus)
    rates = {
        "article": article_seconds,
        "article, CPU": article_cpu_seconds,
        "corpus": corpus_seconds,
        "corpus, CPU": corpus_cpu_seconds,
    }
    max_cpu_seconds = _MAX_CPU_SECONDS_PER_1000_WORDS * CORPUS_WORDS / 1000
    name = (
        f"substitution on the command line, against {_MAX_CPU_SECONDS_PER_1000_WORDS} CPU s for 1,000 words"
    )
    return Row(name, max_cpu_seconds / corpus_cpu_seconds, 1, rates, "seconds")


@contextmanager
def _open_marker(key_path: Path, ledger_path: Path) -> Iterator[Callable[[str], object]]:
    yield watershed.Marker(key_path, ledger_path).mark


@contextmanager
def _open_service(key_path: Path, ledger_path: Path) -> Iterator[Callable[[str], object]]:
    """Start `serve-marker` on a free port, and yield a function that posts an article to it."""
    token = secrets.token_hex(16)
    command = [*_COMMAND, "serve-marker", "--key", key_path, "--ledger", ledger_path, "--port", "0"]
    environment = os.environ | {MARKER_TOKEN_VARIABLE: token}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = f"http://127.0.0.1:{_read_port(process)}/v1/mark"
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(headers=headers, timeout=300, trust_env=False) as client:
                yield lambda text: client.post(url, json={"text": text}).raise_for_status()
        finally:
            process.terminate()
            process.communicate()


def _read_port(process: subprocess.Popen[str]) -> int:
    """Wait until the service `process` logs its port, and return it."""
    line = ""
    for line in process.stderr:
        if '"Listening"' in line:
            return json.loads(line)["port"]
    raise RuntimeError(f"serve-marker exited before it listened: {line}")


def _measure_interface(name: str, open_interface: Callable, article: str, corpus: Sequence[str]) -> Row:
    """Return the row `name`, for the marking function that `open_interface` yields for a key and a ledger."""
    with _create_owner() as (key_path, ledger_path):
        start_time = time.perf_counter()
        with open_interface(key_path, ledger_path) as mark_article:
            rates = {"startup": time.perf_counter() - start_time}
            rates["article"] = measure_seconds(partial(mark_article, article))
            rates["repeated article"] = measure_seconds(partial(mark_article, article))
            rates["corpus"] = sum(measure_seconds(partial(mark_article, text)) for text in corpus)
    row_name = f"substitution {name}, against {_MAX_ARTICLE_SECONDS} s for an article"
    return Row(row_name, _MAX_ARTICLE_SECONDS / rates["article"], 1, rates, "seconds")


def run_benchmark() -> Iterator[Row]:
    """Yield a row for each interface, with its times for the article and for the corpus."""
    corpus_counts = [min(ARTICLE_WORDS, count) for count in range(CORPUS_WORDS, 0, -ARTICLE_WORDS)]
    article, *corpus = _make_articles([ARTICLE_WORDS, *corpus_counts])
    yield _measure_command(article, corpus)
    yield _measure_interface("over HTTP", _open_service, article, corpus)
    yield _measure_interface("with Marker", _open_marker, article, corpus)
