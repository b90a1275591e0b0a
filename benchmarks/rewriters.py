"""Measures the rate at which each rewriting model's drafts of news passages pass the gate of `mark`."""

import json
import tempfile
import time
from pathlib import Path
from random import Random

import watershed
from benchmarks.results import save_results
from watershed.common.process import tune_process
from watershed.corpus import read_documents
from watershed.marking.passages import find_passages

PASSAGE_COUNT = 48
MAX_ATTEMPTS = 2
MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]


def sample_passages() -> list[str]:
    """Return the first passage of each of `PASSAGE_COUNT` news articles, sampled with a fixed seed."""
    articles = [document.text for document in read_documents(Path("data/NewsArticles.csv"), "text")]
    Random(0).shuffle(articles)
    passages = []
    for article in articles:
        span = next(iter(find_passages(article, "text")), None)
        if span is None:
            continue
        start, end = span
        passages.append(article[start:end])
        if len(passages) == PASSAGE_COUNT:
            break
    return passages


def measure_rewriter(model: str, texts: list[str]) -> dict[str, object]:
    """Mark `texts` with `model`, and return the fields of the result together with the CPU time."""
    with tempfile.TemporaryDirectory() as directory:
        corpus_path = Path(directory, "a.jsonl")
        corpus_path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        (key_path,) = watershed.keygen("owner", Path(directory, "keys"), scheme="kgw", model=model)
        start_time = time.process_time()
        result = watershed.mark(
            corpus_path,
            key_path,
            Path(directory, "b.jsonl"),
            Path(directory, "ledger"),
            max_attempts=MAX_ATTEMPTS,
            precision="bfloat16",
            unreviewed=True,
            quiet=True,
        )
        return vars(result) | {"cpu_seconds": time.process_time() - start_time}


def main() -> None:
    """Measure each of `MODELS` on the same passages, and save the results."""
    texts = sample_passages()
    results = {}
    for model in MODELS:
        results[model] = measure_rewriter(model, texts)
        print(model, results[model], flush=True)
    save_results("rewriters", results)


if __name__ == "__main__":
    tune_process()
    main()
