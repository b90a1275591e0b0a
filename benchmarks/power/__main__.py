"""Runs the power benchmark. Concurrent processes share the steps, and each writes the final report."""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import Timeout

from benchmarks.power.cache import CACHE_DIRECTORY, get_or_build
from benchmarks.power.conditions import CONDITIONS, OTHER_FAMILY_MODEL
from benchmarks.power.corpora import CORPUS_NAMES, Corpus, load_corpus
from benchmarks.power.curves import measure_power_curve
from benchmarks.power.methods import METHODS
from benchmarks.power.release import list_shard_starts, mark_shard
from benchmarks.power.report import write_report
from benchmarks.power.responses import Suspect
from watershed.common.process import tune_process

POLL_INTERVAL_SECONDS = 5


def select_methods(condition_name: str) -> list[str]:
    """Return the names of the methods to measure under the condition `condition_name`."""
    condition = CONDITIONS[condition_name]
    if condition.reference_model == OTHER_FAMILY_MODEL:
        # No other test uses the condition's reference model.
        return ["twin_logprob"]
    if condition.chat:
        # The other text-only tests have no power even without a chat template.
        return ["twin_text"]
    return list(METHODS)


def measure_method(corpus: Corpus, condition_name: str, method_name: str) -> dict[str, object]:
    """Return the cached power curve of `method_name` under `condition_name`, on `corpus`."""
    condition = CONDITIONS[condition_name]
    method_class = METHODS[method_name]

    def write_result(path: Path) -> None:
        member_methods = []
        for members in condition.training.group_owners(corpus):
            suspect = Suspect(corpus, condition, members)
            member_methods += [method_class(suspect, key) for key in corpus.keys if key.owner in members]
        result = {"condition": condition_name, "test": method_name} | measure_power_curve(member_methods)
        path.write_text(json.dumps(result))

    result_path = get_or_build(f"{corpus.name}/measured/{condition_name}/{method_name}.json", write_result)
    return json.loads(result_path.read_bytes())


def run_steps(steps: list[Callable[[], object]]) -> None:
    """Run all `steps`, always selecting the first step that no other process has locked."""
    pending_steps = list(steps)
    while pending_steps:
        for step in pending_steps:
            try:
                step()
            except Timeout:
                continue
            pending_steps.remove(step)
            break
        else:
            time.sleep(POLL_INTERVAL_SECONDS)


def main() -> None:
    """Mark the corpus, measure the methods under the selected conditions, and write the report."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--corpus", choices=CORPUS_NAMES, default="news")
    parser.add_argument("--conditions", choices=list(CONDITIONS), nargs="+", default=list(CONDITIONS))
    args = parser.parse_args()
    corpus = load_corpus(args.corpus)
    marking_steps = [partial(mark_shard, corpus, start) for start in list_shard_starts(corpus)]
    measurement_steps = [
        partial(measure_method, corpus, condition_name, method_name)
        for condition_name in args.conditions
        for method_name in select_methods(condition_name)
    ]
    run_steps([*marking_steps, *measurement_steps])
    # Every result is now cached, so this only reads them in order.
    results = [step() for step in measurement_steps]
    write_report(results, CACHE_DIRECTORY / corpus.name)


if __name__ == "__main__":
    tune_process()
    main()
