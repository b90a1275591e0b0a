"""Runs workloads in this process, one task at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from watershed.common.atomic_files import lock_scratch_directory
from watershed.common.parquet import Row, read_rows, write_rows
from watershed.common.temporary import private_temporary_directory
from watershed.contracts.v1.task_pb2 import Artifact, Record, Task
from watershed.errors import WatershedError
from watershed.execution.executor import Executor, Result, Workload, plan_workload
from watershed.execution.progress import RunProgress, open_progress_bars
from watershed.execution.store import DirectoryStore
from watershed.execution.task import TaskEnvironment, execute_task


@dataclass(frozen=True)
class LocalExecutor(Executor):
    """An executor over a store in a local directory."""

    store: DirectoryStore
    environment: TaskEnvironment
    progress: RunProgress

    def upload_file(self, path: Path, shelf: str) -> Artifact:
        return self.store.put(path, shelf)

    def upload_bytes(self, data: bytes, shelf: str) -> Artifact:
        path = self.environment.scratch_directory / "upload"
        path.write_bytes(data)
        return self.store.put(path, shelf, move=True)

    def upload_rows(self, row_type: type[Row], rows: Iterable[Row], shelf: str) -> Artifact:
        path = self.environment.scratch_directory / "upload"
        write_rows(path, row_type, rows)
        return self.store.put(path, shelf, move=True)

    def run(self, workload: Workload[Result], on_record: Callable[[Record], None] = lambda _: None) -> Result:
        records: dict[str, Record] = {}
        plan = plan_workload(workload, records)
        while plan.ready:
            tasks = list(plan.ready.values())
            cached_records = self._find_cached_records(tasks)
            self.progress.add_tasks(tasks, cached_records)
            for task in tasks:
                record = cached_records.get(task.id) or self._run_task(task)
                records[task.id] = record
                on_record(record)
            plan = plan_workload(workload, records)
        result: Result = plan.result
        return result

    def _find_cached_records(self, tasks: Sequence[Task]) -> dict[str, Record]:
        cached_records = {}
        for task in tasks:
            record = self.store.get_record(task)
            if record is not None:
                cached_records[task.id] = record
        return cached_records

    def _run_task(self, task: Task) -> Record:
        report_progress = self.progress.start_task(task)
        try:
            record = execute_task(task, self.environment, report_progress)
        except WatershedError as error:
            error.args = (f"{task.stage}: {error}",)
            raise
        self.progress.finish_task(task, record)
        return record

    def download_bytes(self, artifact: Artifact) -> bytes:
        return self.store.get_artifact_path(artifact).read_bytes()

    def download_rows(self, row_type: type[Row], shards: Iterable[Artifact]) -> list[Row]:
        return [row for shard in shards for row in read_rows(self.store.get_artifact_path(shard), row_type)]


@contextmanager
def open_local_executor(
    directory: Path | None, key_paths: Sequence[Path], quiet: bool, export_directory: Path | None = None
) -> Iterator[LocalExecutor]:
    """Yield an executor whose store is `directory`, or a temporary one.

    Its tasks may use the keys in `key_paths`, and write weights for a model server to `export_directory`.
    `quiet` disables the progress output.
    """
    with ExitStack() as stack:
        store = DirectoryStore(directory or stack.enter_context(private_temporary_directory()))
        scratch_directory = stack.enter_context(lock_scratch_directory(store.root))
        store.delete_partial_files()
        progress = RunProgress(stack.enter_context(open_progress_bars(quiet)))
        environment = TaskEnvironment(store, scratch_directory, key_paths, export_directory)
        yield LocalExecutor(store, environment, progress)
