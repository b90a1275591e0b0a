"""The graph from which a planner requests tasks, and helpers that map task outputs to inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from google.protobuf.message import Message

from watershed.contracts.v1.run_pb2 import Sources
from watershed.contracts.v1.task_pb2 import Artifact, Record, Task
from watershed.execution.task import list_model_refs, make_tasks

# Artifacts by relative path.
Files = dict[str, Artifact]
# The Parquet files of one table, in order.
Shards = list[Artifact]
_ResultT = TypeVar("_ResultT")


class TasksPending(Exception):
    """Raised to abort a planning step that requires the record of an unfinished task."""


@dataclass
class Plan:
    """The state of a workload, as one planning pass derives it from the records of finished tasks."""

    # The tasks whose inputs exist and that have no record yet, by id.
    ready: dict[str, Task] = field(default_factory=dict)
    # The tasks that have a record, by id.
    finished: dict[str, tuple[Task, Record]] = field(default_factory=dict)
    owners: set[str] = field(default_factory=set)
    # The workload's return value. It is None until every task has finished.
    result: Any = None


Planner = Callable[[Mapping[str, Record]], Plan]


@dataclass(frozen=True)
class TaskGraph:
    """Resolves a planner's task requests against `records`, and adds each requested task to `plan`."""

    plan: Plan
    sources: Sources
    records: Mapping[str, Record]
    # The external program that replaces a stage, by stage name.
    implementations: Mapping[str, str]
    # Appended to each label. A task that several cells share is labelled with the first that requests it.
    label_suffix: str = ""

    def for_cell(self, cell_name: str) -> "TaskGraph":
        """Return a graph with the same plan, which appends `cell_name` to the label of each task."""
        return replace(self, label_suffix=f" [{cell_name}]")

    def request_task(self, stage_name: str, label: str, params: Message, inputs: Files) -> Record:
        """Request one task of `stage_name` with `label`, `params` and `inputs`, and return its record.

        Raise `TasksPending` if the task has not finished.
        """
        return self.request_tasks(stage_name, label, params, [inputs])[0]

    def request_tasks(
        self, stage_name: str, label: str, params: Message, shard_inputs: Sequence[Files]
    ) -> list[Record]:
        """Request one task of `stage_name` for each item of `shard_inputs`, and return their records.

        The tasks share `label` and `params`, and also receive the files of any uploaded model in `params`.
        Raise `TasksPending` unless all of them have finished.
        """
        for model in list_model_refs(params):
            uploaded_files = filter_by_directory(self.sources.uploads, f"uploads/{model.revision}")
            shard_inputs = [inputs | uploaded_files for inputs in shard_inputs]
        implementation = self.implementations.get(stage_name, "")
        records = []
        for task in make_tasks(stage_name, label + self.label_suffix, params, shard_inputs, implementation):
            record = self.records.get(task.id)
            if record is None:
                self.plan.ready.setdefault(task.id, task)
            else:
                records.append(record)
                self.plan.finished.setdefault(task.id, (task, record))
        if len(records) < len(shard_inputs):
            raise TasksPending
        return records


def gather_steps(steps: Iterable[Callable[[], _ResultT]]) -> list[_ResultT]:
    """Call each of `steps`, and return their results.

    `TasksPending` is raised only after every step has requested its tasks, so that they can run in parallel.
    """
    steps = list(steps)
    results = []
    for step in steps:
        with suppress(TasksPending):
            results.append(step())
    if len(results) < len(steps):
        raise TasksPending
    return results


def filter_by_directory(files: Mapping[str, Artifact], directory: str) -> Files:
    """Return the entries of `files` whose path is inside `directory`, sorted by path."""
    return {name: files[name] for name in sorted(files) if name.startswith(f"{directory}/")}


def get_output_shards(record: Record, directory: str) -> Shards:
    """Return the outputs of `record` inside `directory`, sorted by path."""
    return list(filter_by_directory(record.outputs, directory).values())


def collect_output_shards(records: Iterable[Record], table_name: str) -> Shards:
    """Return the output `{table_name}.parquet` of each of `records`."""
    return [record.outputs[f"{table_name}.parquet"] for record in records]


def make_table_inputs(directory: str, shards: Shards) -> Files:
    """Return task inputs that map numbered Parquet paths in `directory` to `shards`."""
    return {f"{directory}/{index:06}.parquet": shard for index, shard in enumerate(shards)}


def zip_shards(**tables: Shards) -> list[Files]:
    """Return the inputs of one task per shard. Task i receives shard i of each table as `{name}.parquet`.

    All `tables` must have the same shard boundaries.
    """
    file_names = [f"{name}.parquet" for name in tables]
    return [dict(zip(file_names, shards, strict=True)) for shards in zip(*tables.values(), strict=True)]
