"""Reads the inputs of one benchmark cell, and collects the measures computed from them."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from watershed.common.digests import digest_file, digest_json
from watershed.common.parquet import Row, read_rows
from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.contracts.v1.tables_pb2 import Measure
from watershed_services.evaluator.benchmark.score_table import ScoreTable
from watershed_services.evaluator.metrics import Estimate, Roc, Sample, bootstrap_mean, bootstrap_roc

Json = dict[str, Any]


@dataclass(frozen=True)
class CellData:
    """Reads a cell's inputs, and collects its measures. Every path is relative to `input_directory`."""

    params: EvaluateParams
    input_directory: Path
    measures: list[Measure] = field(default_factory=list)
    _digest_cache: dict[str, str] = field(default_factory=dict)
    _score_cache: dict[str, ScoreTable] = field(default_factory=dict)

    @cached_property
    def spec(self) -> Json:
        """The cell's spec."""
        return dict(json.loads(self.params.spec_json))

    @property
    def members(self) -> list[str]:
        """The owners whose release the trained model was trained on."""
        return list(self.params.models[0].trained_on)

    def read_rows(self, path: str, row_type: type[Row]) -> list[Row]:
        """Return the rows of the Parquet file or directory at `path`, as messages of `row_type`."""
        return read_rows(self.input_directory / path, row_type)

    def read_scores(self, directory: str) -> ScoreTable:
        """Return the score table in `directory`, which is cached after the first read."""
        if directory not in self._score_cache:
            self._score_cache[directory] = ScoreTable.read(
                self.input_directory / directory, self.params.owners
            )
        return self._score_cache[directory]

    def read_held_out_scores(self, directory: str, owners: Iterable[str]) -> ScoreTable:
        """Return the scores in `directory` of the responses to the held-out prompts of `owners`."""
        selected_owners = set(owners)
        owner_indices = [index for index, owner in enumerate(self.params.owners) if owner in selected_owners]
        return self.read_scores(directory).select_held_out(owner_indices)

    def estimate_roc(self, positives: Sample, negatives: Sample) -> Roc | None:
        """Return the ROC of `positives` against `negatives`, resampled with the cell's seed."""
        return bootstrap_roc(positives, negatives, self.params.seed)

    def estimate_mean(self, rows: Sequence[Any], get_value: Callable[[Any], float]) -> Estimate | None:
        """Return the mean of `get_value` over `rows`, each of which has an `owner` attribute."""
        values = np.array([get_value(row) for row in rows], float)
        return bootstrap_mean(Sample(values, [row.owner for row in rows]), self.params.seed)

    def add_measure(
        self, table: str, column: str, estimate: Estimate | None, *paths: str, row: str = "", source: str = ""
    ) -> None:
        """Record `estimate` at `row` and `column` of `table`, unless it is None.

        `paths` are the input directories that it was computed from. The measure's source digest covers
        their contents, and either `source` or, if that is empty, the cell's members.
        """
        if estimate is None:
            return
        members = [] if source else self.members
        source_digest = digest_json(source, members, *map(self._digest_directory, paths))
        self.measures.append(
            Measure(
                table=table,
                row=row,
                column=column,
                value=estimate.value,
                draws=estimate.draws,
                source=source_digest,
            )
        )

    def add_auroc(self, table: str, column: str, roc: Roc | None, *paths: str, row: str = "") -> None:
        """Record the AUROC of `roc`, unless `roc` is None. Other parameters are as in `add_measure`."""
        if roc is not None:
            self.add_measure(table, column, roc.auroc, *paths, row=row)

    def _digest_directory(self, directory: str) -> str:
        if directory not in self._digest_cache:
            files = sorted((self.input_directory / directory).glob("*.parquet"))
            self._digest_cache[directory] = digest_json(*map(digest_file, files))
        return self._digest_cache[directory]


def compute_histogram(values: Any) -> Json:
    """Return the `counts` and `edges` of a 20-bin histogram of `values`."""
    counts, edges = np.histogram(values, bins=20)
    return {"counts": counts.tolist(), "edges": edges.tolist()}
