"""`watershed conform`: runs the tasks of a small spec on an external stage, and checks its outputs."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path

import pyarrow as pa

from watershed import plugins
from watershed.benchmark.spec.loading import read_spec
from watershed.benchmark.workflow import prepare_workload
from watershed.cluster.external_stage import ExternalStageRunner
from watershed.common.digests import digest_file
from watershed.common.parquet import read_rows, read_table
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Pair, Passage, TestResult
from watershed.contracts.v1.task_pb2 import Record, Summary, Task
from watershed.errors import WatershedError
from watershed.execution.executor import plan_workload
from watershed.execution.local_executor import LocalExecutor
from watershed.execution.progress import RunProgress, open_progress_bars
from watershed.execution.stage import Stage
from watershed.execution.store import DirectoryStore
from watershed.execution.task import TaskEnvironment, make_tasks, run_stage_in_directory, unpack_params
from watershed.watermark.key_refs import open_keys

# The output files of a task, by relative path.
OutputPaths = Mapping[str, Path]

# Columns that a stage must copy, in order, because later stages join on them.
_JOIN_COLUMNS = ("id", "owner", "held_out", "name")
# Tables whose rows need not correspond to the input rows.
_VARIABLE_ROW_TABLES = ("pairs.parquet", "ledger.parquet", "steps.parquet")
_LOG_P_TOLERANCE = 1e-6
_STARTUP_TIMEOUT_SECONDS = 10


def run_conformance_checks(
    stage_name: str, address: str, spec_path: Path | None
) -> Iterator[tuple[str, str | None]]:
    """Check the program at the socket `address` against the built-in stage `stage_name`.

    The tasks come from the spec at `spec_path`, or from a bundled spec if that is None. Yield the name of
    each check with its first violation, or with None if it passed.
    """
    stage: Stage = plugins.load("stages", stage_name)
    runner = ExternalStageRunner(address, startup_timeout_seconds=_STARTUP_TIMEOUT_SECONDS)
    runner.check_serves_stage(stage)
    spec_path = spec_path or Path(str(resources.files("watershed.cluster") / "conformance.yaml"))
    # The program can access the socket's directory, so the working files go there.
    socket_directory = Path(address.removeprefix("unix:")).resolve().parent
    with tempfile.TemporaryDirectory(dir=socket_directory) as scratch_directory:
        store = DirectoryStore(Path(scratch_directory, "store"))
        environment = TaskEnvironment(store, Path(scratch_directory))
        records: list[Record] = []
        with open_progress_bars() as progress:
            executor = LocalExecutor(store, environment, RunProgress(progress))
            workload = prepare_workload(read_spec(spec_path), spec_path.parent, executor)
            executor.run(workload, on_record=records.append)
        plan = plan_workload(workload, {record.task_id: record for record in records})
        # One task of each job is checked.
        tasks_by_label = {task.label: task for task, _ in plan.finished.values() if task.stage == stage_name}
        if not tasks_by_label:
            raise WatershedError(
                f"{spec_path} has no task for the {stage_name} stage. Pass a spec that uses this stage."
            )
        checker = _ConformanceChecker(store, replace(environment, external_runner=runner))
        for label, task in tasks_by_label.items():
            _, expected_record = plan.finished[task.id]
            yield label, next(checker.iter_violations(task, expected_record), None)
        first_task = next(iter(tasks_by_label.values()))
        yield "refuse unreadable inputs", checker.check_rejects_invalid_inputs(first_task)


class _ConformanceChecker:
    """Runs tasks on the external stage of `environment`. `store` has the built-in stages' artifacts."""

    def __init__(self, store: DirectoryStore, environment: TaskEnvironment) -> None:
        self._store = store
        self._environment = environment

    def check_rejects_invalid_inputs(self, task: Task) -> str | None:
        """Run `task` with unreadable inputs, and return a violation unless the stage reports an error."""
        invalid_path = self._environment.scratch_directory / "invalid-input"
        invalid_path.write_bytes(b"\xff is not what any stage reads")
        inputs = dict.fromkeys(task.inputs, self._store.put(invalid_path, "public"))
        params = unpack_params(task)
        if hasattr(params, "keys"):
            # The worker itself reads the tokenizer, to open the keys.
            inputs["tokenizer.json"] = task.inputs["tokenizer.json"]
        try:
            self._run_task(next(make_tasks(task.stage, "", params, [inputs])))
        except WatershedError:
            return None
        return "The stage must respond with an error."

    def iter_violations(self, task: Task, expected_record: Record) -> Iterator[str]:
        """Run `task` twice, and yield each violation. `expected_record` is the built-in stage's result."""
        expected = {
            name: self._store.get_artifact_path(artifact)
            for name, artifact in expected_record.outputs.items()
        }
        try:
            summary, outputs = self._run_task(task)
            _, repeated_outputs = self._run_task(task)
            if self._has_modified_input(task):
                yield "The stage modified an input file."
            if _compute_digests(outputs) != _compute_digests(repeated_outputs):
                yield "The same task gave different bytes in a second run. Seed it only from the parameters."
            yield from _iter_format_violations(task.stage, outputs, expected)
            if task.stage == "owner-partitioner":
                yield from _iter_partition_violations(summary, outputs)
            elif task.stage == "watermarker":
                yield from self._iter_coin_violations(task, outputs)
            elif task.stage == "scorer":
                yield from _iter_p_value_violations(outputs, expected)
            elif task.stage == "evaluator" and _read_audits(outputs) != _read_audits(expected):
                yield "The audits in results.json must equal those of the standard evaluator."
        except WatershedError as error:
            yield str(error)
        except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
            yield f"An output cannot be read: {error!r}"

    def _run_task(self, task: Task) -> tuple[Summary, OutputPaths]:
        task_directory = Path(tempfile.mkdtemp(dir=self._environment.scratch_directory))
        return run_stage_in_directory(task, self._environment, task_directory, lambda _: None)

    def _has_modified_input(self, task: Task) -> bool:
        return any(
            digest_file(self._store.get_artifact_path(artifact)) != artifact.digest
            for artifact in task.inputs.values()
        )

    def _iter_coin_violations(self, task: Task, outputs: OutputPaths) -> Iterator[str]:
        params = unpack_params(task)
        tokenizer_path = self._store.get_artifact_path(task.inputs["tokenizer.json"])
        keys_by_owner = {key.owner: key for key in open_keys(params.keys, tokenizer_path, ())}
        released_texts = {row.id: row.text for row in read_rows(outputs["release.parquet"], Passage)}
        entries = read_rows(outputs["ledger.parquet"], LedgerEntry)
        expected_pairs = [
            Pair(id=entry.id, owner=entry.owner, first=entry.first, second=entry.second) for entry in entries
        ]
        pairs = read_rows(outputs["pairs.parquet"], Pair)
        if pairs != expected_pairs or any(pair.first >= pair.second for pair in pairs):
            yield "The pairs must be those of the ledger, each in sorted order."
        for entry in entries:
            publishes_first = keys_by_owner[entry.owner].publishes_first(params.nonce, entry.id)
            expected_text = entry.first if publishes_first else entry.second
            if released_texts[entry.id] != expected_text or entry.first_published != publishes_first:
                yield "The key's coin must choose the published twin."


def _compute_digests(outputs: OutputPaths) -> dict[str, str]:
    return {name: digest_file(path) for name, path in outputs.items()}


def _read_audits(outputs: OutputPaths) -> object:
    return json.loads(outputs["results.json"].read_bytes())["audits"]


def _get_top_level_name(relative_path: str) -> str:
    return relative_path.split("/")[0]


def _iter_format_violations(stage_name: str, outputs: OutputPaths, expected: OutputPaths) -> Iterator[str]:
    # All files in one output directory have the same format, so one of them serves as the reference.
    reference_names = {_get_top_level_name(name): name for name in expected}
    for top_level_name, reference_name in reference_names.items():
        output_names = [name for name in outputs if _get_top_level_name(name) == top_level_name]
        if not output_names:
            yield f"The stage did not write {top_level_name}."
        if top_level_name == "weights" and not any(name.endswith(".safetensors") for name in output_names):
            yield "The weights must be safetensors."
        if reference_name.endswith(".parquet"):
            for name in output_names:
                yield from _iter_table_violations(stage_name, name, outputs[name], expected[reference_name])


def _iter_table_violations(stage_name: str, name: str, path: Path, expected_path: Path) -> Iterator[str]:
    actual_table = read_table(path)
    expected_table = read_table(expected_path)
    expected_columns = expected_table.column_names
    has_nulls = any(column.null_count for column in actual_table.columns)
    if actual_table.column_names != expected_columns or has_nulls:
        yield f"{name} must have the columns {', '.join(expected_columns)}, with no nulls."
    # The cast raises if a column has an incompatible type.
    actual_table = actual_table.cast(expected_table.schema)
    if stage_name == "owner-partitioner" or name in _VARIABLE_ROW_TABLES:
        return
    join_columns = [column for column in _JOIN_COLUMNS if column in expected_columns]
    if actual_table.select(join_columns) != expected_table.select(join_columns):
        yield f"{name} must have a row for each input row, in order, with its {', '.join(join_columns)}."


def _iter_partition_violations(summary: Summary, outputs: OutputPaths) -> Iterator[str]:
    passages: list[Passage] = []
    for name, path in outputs.items():
        if not name.startswith("prompts/"):
            passages += read_rows(path, Passage)
    distinct_ids = {passage.id for passage in passages}
    distinct_texts = {passage.text for passage in passages}
    if len(distinct_ids) < len(passages) or len(distinct_texts) < len(passages):
        yield "A passage occurs more than once in the splits."
    passage_owners = {passage.owner for passage in passages if passage.owner}
    if passage_owners != {owner.name for owner in summary.owners}:
        yield "The summary must list the owners of the passages."


def _iter_p_value_violations(outputs: OutputPaths, expected: OutputPaths) -> Iterator[str]:
    tests = read_rows(outputs["tests.parquet"], TestResult)
    expected_tests = read_rows(expected["tests.parquet"], TestResult)
    for test, expected_test in zip(tests, expected_tests, strict=True):
        # The comparison is negated so that NaN is a violation.
        if test.exact and not test.log_p >= expected_test.log_p - _LOG_P_TOLERANCE:
            yield f"The p-value of {test.name} is below the exact one, which would accuse falsely."
