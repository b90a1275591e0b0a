"""Creates tasks with content-derived ids, and executes a task against a store."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from watershed import plugins
from watershed.common.digests import digest_json
from watershed.contracts.v1.stages_pb2 import AttackParams, ModelRef
from watershed.contracts.v1.task_pb2 import Artifact, Record, Summary, Task
from watershed.errors import TaskStopped, WatershedError
from watershed.execution.stage import Checkpoint, Stage, StageContext
from watershed.execution.store import Store
from watershed.watermark.key_refs import open_keys

CHECKPOINT_SECONDS = 600

ProgressCallback = Callable[[float], None]
StageRunner = Callable[[Stage, Message, StageContext], Summary]


@dataclass(frozen=True)
class TaskEnvironment:
    """The resources and settings that an executor or a worker provides to its tasks."""

    store: Store
    # The directory for the working files of tasks.
    scratch_directory: Path
    # Key files, and directories of key files.
    key_paths: Sequence[Path] = ()
    # A directory from which a model server can load weights.
    export_directory: Path | None = None
    # The interval between checkpoints.
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    # Returns whether the worker is shutting down, in which case a task stops at its next checkpoint.
    is_draining: Callable[[], bool] = lambda: False
    # Runs an external program instead of the stage's function.
    external_runner: StageRunner | None = None
    # Modifies the parameters that the stage receives, and not those in the task.
    prepare_params: Callable[[Message], None] = lambda _: None


def get_code_version(stage_name: str, implementation: str = "") -> str:
    """Return the `code` field of a task: `stage_name`, its version and any external `implementation`."""
    version = plugins.load("stages", stage_name).version
    return f"{stage_name} version {version} {implementation}".strip()


def make_tasks(
    stage_name: str,
    label: str,
    params: Message,
    shard_inputs: Sequence[Mapping[str, Artifact]],
    implementation: str = "",
) -> Iterator[Task]:
    """Yield one task of the stage `stage_name` for each mapping of input files in `shard_inputs`.

    A task's id covers the stage's version, `implementation`, `params` and the inputs, but not `label`.
    """
    code = get_code_version(stage_name, implementation)
    job_digest = _compute_job_digest(stage_name, code, params)
    for inputs in shard_inputs:
        task_id = _compute_task_id(job_digest, inputs)
        task = Task(id=task_id, stage=stage_name, code=code, label=label, inputs=inputs)
        task.params.Pack(params)
        yield task


def has_valid_id(task: Task) -> bool:
    """Return whether the id of `task` matches its stage, code, parameters and inputs."""
    job_digest = _compute_job_digest(task.stage, task.code, unpack_params(task))
    return task.id == _compute_task_id(job_digest, task.inputs)


def _compute_job_digest(stage_name: str, code: str, params: Message) -> str:
    return digest_json(stage_name, code, MessageToDict(params))


def _compute_task_id(job_digest: str, inputs: Mapping[str, Artifact]) -> str:
    input_fields = {
        name: (artifact.shelf, artifact.digest, artifact.size_bytes) for name, artifact in inputs.items()
    }
    return digest_json(job_digest, input_fields)


def unpack_params(task: Task) -> Any:
    """Return the parameters of `task`, as the message type that its stage declares."""
    params = plugins.load("stages", task.stage).params()
    task.params.Unpack(params)
    return params


def get_shared_checkpoint_id(task: Task) -> str | None:
    """Return the id of the checkpoint that `task` shares with other tasks, or None."""
    stage: Stage = plugins.load("stages", task.stage)
    return stage.get_shared_checkpoint_id(unpack_params(task), task.inputs)


def list_model_refs(params: Message) -> list[ModelRef]:
    """Return the model references in `params`. Modifying one of them modifies `params`."""
    if isinstance(params, AttackParams):
        return list(params.models.values())
    return [value for _, value in params.ListFields() if isinstance(value, ModelRef)]


def execute_task(task: Task, environment: TaskEnvironment, report_progress: ProgressCallback) -> Record:
    """Run `task` in `environment`, store its outputs, and return its committed record.

    The record is written last, so after a crash at any point the task runs again. `report_progress` receives
    the completed fraction.
    """
    stage: Stage = plugins.load("stages", task.stage)
    store = environment.store
    start_time = time.monotonic()
    with _open_task_directory(environment) as directory:
        summary, output_paths = run_stage_in_directory(task, environment, directory, report_progress)
        report_progress(1)
        outputs = {}
        for name, path in output_paths.items():
            shelf = stage.writes[_get_top_level_name(name)]
            outputs[name] = store.put(path, shelf, move=True)
    elapsed_seconds = time.monotonic() - start_time
    record = store.commit_record(task, Record(outputs=outputs, summary=summary, seconds=elapsed_seconds))
    if stage.checkpoints:
        store.delete_checkpoint(task)
    return record


def run_stage_in_directory(
    task: Task, environment: TaskEnvironment, directory: Path, report_progress: ProgressCallback
) -> tuple[Summary, dict[str, Path]]:
    """Run the stage of `task` in `directory`, which must contain no files, without storing the outputs.

    Return the stage's summary, and its output files by relative path. `environment` provides the inputs and
    the keys, and `report_progress` receives the completed fraction.
    """
    stage: Stage = plugins.load("stages", task.stage)
    params = unpack_params(task)
    input_directory = directory / "in"
    output_directory = directory / "out"
    input_directory.mkdir(parents=True, exist_ok=True)
    output_directory.mkdir(exist_ok=True)
    environment.store.fetch(task.inputs, input_directory)
    _resolve_uploaded_models(task, params, input_directory)
    environment.prepare_params(params)

    keys = []
    if stage.needs_keys:
        keys = open_keys(params.keys, input_directory / "tokenizer.json", environment.key_paths)
    checkpoint = None
    shared_checkpoint_id = stage.get_shared_checkpoint_id(params, task.inputs)
    if stage.checkpoints or shared_checkpoint_id:
        checkpoint_owner = Task(id=shared_checkpoint_id or task.id, stage=task.stage)
        checkpoint = _restore_checkpoint(
            checkpoint_owner, environment, directory / "checkpoint", is_appended=bool(shared_checkpoint_id)
        )

    context = StageContext(
        input_directory, output_directory, keys, report_progress, checkpoint, environment.export_directory
    )
    stage_runner = environment.external_runner or Stage.run
    try:
        summary = stage_runner(stage, params, context)
    except WatershedError as error:
        # The user knows an input by its relative path, not by its location in the scratch directory.
        error.args = (str(error).replace(f"{input_directory}/", ""),)
        raise
    return summary, _collect_output_files(stage, output_directory)


def _resolve_uploaded_models(task: Task, params: Message, input_directory: Path) -> None:
    """Point each model in `params` that is among the inputs of `task` at its copy in `input_directory`."""
    for model in list_model_refs(params):
        if f"uploads/{model.revision}/config.json" in task.inputs:
            model.name = str(input_directory / "uploads" / model.revision)


@contextmanager
def _open_task_directory(environment: TaskEnvironment) -> Iterator[Path]:
    """Yield a working directory that contains no files."""
    if environment.external_runner:
        # An external program may continue to write after its task was stopped, so nothing is reused.
        with tempfile.TemporaryDirectory(dir=environment.scratch_directory) as name:
            yield Path(name)
        return
    # The directory is emptied and reused, because removing directories takes 10% of a small task's time.
    directory = environment.scratch_directory / "task"
    try:
        yield directory
    finally:
        for path in [*directory.glob("*/*"), *directory.glob("checkpoint")]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _get_top_level_name(relative_path: str) -> str:
    return relative_path.split("/")[0]


def _collect_output_files(stage: Stage, output_directory: Path) -> dict[str, Path]:
    """Return the files in `output_directory` by relative path. Raise if `stage` may not write one of them."""
    output_paths = {}
    for path in sorted(output_directory.rglob("*")):
        name = path.relative_to(output_directory).as_posix()
        # A symbolic link could make the worker publish one of its private files.
        is_symlink = output_directory.is_symlink() or path.is_symlink()
        if is_symlink or _get_top_level_name(name) not in stage.writes:
            raise WatershedError(
                f"The stage wrote {name!r}, but may write only plain files under {', '.join(stage.writes)}."
            )
        if path.is_file():
            output_paths[name] = path
    return output_paths


def _restore_checkpoint(
    task: Task, environment: TaskEnvironment, path: Path, is_appended: bool
) -> Checkpoint:
    """Copy any stored checkpoint of `task` to `path`, and return the handle that saves the next one.

    If `is_appended`, the stage may append to `path` during a save. A store then receives a copy, because a
    file that grew between its digest and its upload would be discarded as corrupt.
    """
    environment.store.load_checkpoint(task, path)
    last_save_time = time.monotonic()

    def is_checkpoint_due() -> bool:
        return (
            environment.is_draining() or time.monotonic() - last_save_time >= environment.checkpoint_seconds
        )

    def save_checkpoint() -> None:
        nonlocal last_save_time
        if path.is_symlink():
            raise WatershedError(
                f"The stage's checkpoint {path.name!r} is a symlink, but must be a regular file."
            )
        if is_appended:
            with tempfile.NamedTemporaryFile(dir=path.parent) as copy:
                shutil.copyfile(path, copy.name)
                environment.store.save_checkpoint(task, Path(copy.name))
        else:
            environment.store.save_checkpoint(task, path)
        last_save_time = time.monotonic()
        if environment.is_draining():
            raise TaskStopped

    return Checkpoint(path, is_checkpoint_due, save_checkpoint)
