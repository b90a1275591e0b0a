"""Measures the z of the substitution scheme after a suspect is trained further on other text.

The suspect of the condition "one epoch" continues on unreleased passages of the same corpus. Each segment of
that training starts a new learning-rate schedule with the same peak, and is cached, so a run can be resumed.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.power.cache import CACHE_DIRECTORY, get_or_build, open_checkpoint, run_stage_on_tables
from benchmarks.power.corpora import Corpus, load_substitution_corpus
from benchmarks.power.report import Result, format_markdown_table
from benchmarks.power.substitution import SiteSuspect, make_suspect, parse_word_count
from watershed.common.process import tune_process
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.errors import WatershedError

# The total sizes of the later training text, as multiples of the release's size in characters.
LATER_TRAINING_RATIOS = (1, 3, 10)


@dataclass(frozen=True)
class ContinuedSuspect(SiteSuspect):
    """The suspect `previous` after one more epoch, on `later_passages`."""

    previous: SiteSuspect
    later_passages: list[Passage]

    def train_weights(self) -> Path:
        cache_name = f"{self.corpus.name}/models/{self.condition.training.name}"

        def run_trainer(output_directory: Path) -> None:
            training = replace(self.condition.training, model=str(self.previous.train_weights()))
            tables = {"background/0.parquet": self.later_passages}
            params = training.make_train_params([])
            with open_checkpoint(cache_name) as checkpoint:
                run_stage_on_tables("trainer", params, tables, output_directory, checkpoint=checkpoint)

        return get_or_build(cache_name, run_trainer) / "weights"


def split_background(corpus: Corpus, ratios: Sequence[int]) -> list[list[Passage]]:
    """Return consecutive segments of `corpus.background`, whose total size reaches each of `ratios`."""
    release_size = sum(len(passage.text) for passage in corpus.train)
    total_ratios = np.cumsum([len(passage.text) for passage in corpus.background]) / release_size
    if total_ratios[-1] < ratios[-1]:
        raise WatershedError(
            f"The background text must be {ratios[-1]} times the size of the release, got "
            f"{total_ratios[-1]:.1f} times. Decrease --words."
        )
    ends = np.searchsorted(total_ratios, ratios) + 1
    return [corpus.background[start:end] for start, end in pairwise([0, *ends])]


def measure_forgetting(suspect: SiteSuspect, ratios: Sequence[int]) -> Iterator[Result]:
    """Yield the z at each access level of `suspect`, and then after each of `ratios` of later training."""
    segments = split_background(suspect.corpus, ratios)
    yield _measure_suspect(suspect, 0)
    for ratio, segment in zip(ratios, segments, strict=True):
        training = suspect.condition.training
        condition = replace(suspect.condition, training=replace(training, name=f"{training.name}-{ratio}x"))
        suspect = ContinuedSuspect(suspect.corpus, condition, suspect.members, suspect, segment)
        yield _measure_suspect(suspect, ratio)


def _measure_suspect(suspect: SiteSuspect, ratio: int) -> Result:
    z_by_access = {access: suspect.compute_pooled_z(access) for access in suspect.differences_by_access}
    return {"ratio": ratio, "pairs": len(suspect.ledger), "z": z_by_access}


def write_curve(results: Sequence[Result], output_directory: Path) -> None:
    """Write the `results` of `measure_forgetting` to `output_directory`, and print their table."""
    table = format_markdown_table(
        ("Later training, in releases", "Pairs", *(f"z with {access}" for access in results[0]["z"])),
        [
            [str(row["ratio"]), f"{row['pairs']:,}", *(f"{z:.1f}" for z in row["z"].values())]
            for row in results
        ],
    )
    (output_directory / "forgetting.json").write_text(json.dumps(results, indent=1) + "\n")
    (output_directory / "forgetting.md").write_text(table)
    print(table, flush=True)


def main() -> None:
    """Measure the forgetting curve, and write it after each point."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--words", type=parse_word_count, default=25_000, help="the approximate size of the marked corpus"
    )
    corpus = load_substitution_corpus(parser.parse_args().words)
    results = []
    for result in measure_forgetting(make_suspect(corpus, "one epoch"), LATER_TRAINING_RATIOS):
        results.append(result)
        write_curve(results, CACHE_DIRECTORY / corpus.name)


if __name__ == "__main__":
    tune_process()
    main()
