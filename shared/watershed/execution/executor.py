"""The interface through which every command runs stages: upload, run a workload, download."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from watershed.common.parquet import Row
from watershed.contracts.v1.run_pb2 import Sources
from watershed.contracts.v1.task_pb2 import Artifact, Record
from watershed.execution.task_graph import Plan, TaskGraph, TasksPending

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Workload(Protocol[Result_co]):
    """An immutable description of a computation, whose inputs have been uploaded."""

    def plan(self, graph: TaskGraph) -> Result_co:
        """Request tasks from `graph`, and return the result once all finish. This method must be pure."""


def plan_workload(
    workload: Workload[object], records: Mapping[str, Record], implementations: Mapping[str, str] = {}
) -> Plan:
    """Return the tasks of `workload` that are ready, given the `records` of those that have finished.

    `implementations` names the program that replaces a stage, if any, so that the two share no results.
    """
    graph = TaskGraph(Plan(), Sources(), records, implementations)
    with suppress(TasksPending):
        graph.plan.result = workload.plan(graph)
    return graph.plan


class Executor(ABC):
    """Stores artifacts, and runs workloads on them."""

    @property
    def location(self) -> str:
        """Identifies the remote store of the executor's checkpoints. It is empty for a local executor."""
        return ""

    @property
    def is_remote(self) -> bool:
        """Whether models run and servers are queried on other machines, which have their own API keys."""
        return bool(self.location)

    @abstractmethod
    def upload_file(self, path: Path, shelf: str) -> Artifact:
        """Store a copy of the file at `path` on `shelf`."""

    @abstractmethod
    def upload_bytes(self, data: bytes, shelf: str) -> Artifact:
        """Store `data` on `shelf`."""

    @abstractmethod
    def upload_rows(self, row_type: type[Row], rows: Iterable[Row], shelf: str) -> Artifact:
        """Store `rows` on `shelf`, as one Parquet table of `row_type`."""

    @abstractmethod
    def run(self, workload: Workload[Result], on_record: Callable[[Record], None] = lambda _: None) -> Result:
        """Run each task of `workload` that has no record yet, and return the workload's result.

        `on_record` is called with each task's record as soon as it exists.
        """

    @abstractmethod
    def download_bytes(self, artifact: Artifact) -> bytes:
        """Return the content of `artifact`."""

    @abstractmethod
    def download_rows(self, row_type: type[Row], shards: Iterable[Artifact]) -> list[Row]:
        """Return the rows of `shards`, which are tables of `row_type`."""
