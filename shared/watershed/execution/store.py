"""Content-addressed storage for artifacts, with a record of each finished task."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.json_format import MessageToJson, Parse, ParseError

from watershed.common.atomic_files import create_private_file, fsync_file, reserve_temporary_path
from watershed.common.digests import digest_file
from watershed.contracts.v1.task_pb2 import Artifact, Record, Task
from watershed.errors import WatershedError, check_format_version

RECORD_VERSION = 1


class Store(ABC):
    """Stores artifacts by digest, and records and checkpoints by task id."""

    @abstractmethod
    def put(self, source_path: Path, shelf: str, *, move: bool = False) -> Artifact:
        """Store the file at `source_path` on `shelf`. With `move`, the store may remove the source file."""

    @abstractmethod
    def fetch(self, artifacts: Mapping[str, Artifact], directory: Path) -> None:
        """Make each of `artifacts` readable under `directory`, at the relative path that is its key."""

    @abstractmethod
    def has_artifact(self, artifact: Artifact) -> bool:
        """Return whether the store contains `artifact`."""

    @abstractmethod
    def save_checkpoint(self, task: Task, source_path: Path) -> None:
        """Atomically replace the checkpoint of `task` with the file at `source_path`."""

    @abstractmethod
    def load_checkpoint(self, task: Task, destination_path: Path) -> None:
        """Write the checkpoint of `task` to `destination_path`, if there is one."""

    @abstractmethod
    def delete_checkpoint(self, task: Task) -> None:
        """Delete the checkpoint of `task`, if there is one."""

    @abstractmethod
    def _read_record(self, task: Task) -> bytes | None:
        """Return the serialized record of `task`, or None if there is none."""

    @abstractmethod
    def _create_record(self, task: Task, data: bytes) -> bool:
        """Atomically store `data` as the record of `task`. Return False if a record exists."""

    @abstractmethod
    def _delete_record(self, task: Task) -> None:
        """Delete the record of `task`, if there is one."""

    def get_record(self, task: Task, *, check_outputs: bool = True) -> Record | None:
        """Return the record of `task`, or None if the task has to run.

        A corrupt record counts as missing. With `check_outputs`, a record with a missing output also does.
        """
        data = self._read_record(task)
        if data is None:
            return None
        try:
            task_record = Parse(data, Record(), ignore_unknown_fields=True)
        except (ParseError, ValueError):
            return None
        check_format_version(f"The record of the task {task.id}", task_record.format_version, RECORD_VERSION)
        if check_outputs and not all(
            self.has_artifact(artifact) for artifact in task_record.outputs.values()
        ):
            return None
        return task_record if task_record.task_id == task.id else None

    def commit_record(self, task: Task, task_record: Record) -> Record:
        """Store `task_record` for the finished `task`, and return the stored record.

        The first writer wins, and every later writer receives the winner's record.
        """
        task_record.format_version = RECORD_VERSION
        task_record.task_id = task.id
        task_record.stage = task.stage
        while not self._create_record(task, MessageToJson(task_record, sort_keys=True).encode()):
            existing_record = self.get_record(task)
            if existing_record is not None:
                return existing_record
            self._delete_record(task)
        return task_record


class DirectoryStore(Store):
    """A store in the local directory `root`. Only its owner can read it, so all shelves share a path."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.root.mkdir(0o700, parents=True, exist_ok=True)

    def get_artifact_path(self, artifact: Artifact) -> Path:
        """Return the path at which `artifact` is stored."""
        return self.root / "artifacts" / artifact.digest

    def put(self, source_path: Path, shelf: str, *, move: bool = False) -> Artifact:
        with reserve_temporary_path(self.root / "artifacts" / "new") as temporary_path:
            if move:
                shutil.move(source_path, temporary_path)
            else:
                shutil.copyfile(source_path, temporary_path)
            artifact = describe_artifact(temporary_path, shelf)
            if not self.has_artifact(artifact):
                temporary_path.chmod(0o400)
                fsync_file(temporary_path)
                temporary_path.replace(self.get_artifact_path(artifact))
        return artifact

    def fetch(self, artifacts: Mapping[str, Artifact], directory: Path) -> None:
        for relative_path, artifact in artifacts.items():
            prepare_artifact_path(directory, relative_path).symlink_to(self.get_artifact_path(artifact))

    def has_artifact(self, artifact: Artifact) -> bool:
        artifact_path = self.get_artifact_path(artifact)
        return artifact_path.is_file() and artifact_path.stat().st_size == artifact.size_bytes

    def save_checkpoint(self, task: Task, source_path: Path) -> None:
        checkpoint_path = self._get_checkpoint_path(task)
        with reserve_temporary_path(checkpoint_path) as temporary_path:
            shutil.copyfile(source_path, temporary_path)
            fsync_file(temporary_path)
            temporary_path.replace(checkpoint_path)

    def load_checkpoint(self, task: Task, destination_path: Path) -> None:
        checkpoint_path = self._get_checkpoint_path(task)
        if checkpoint_path.exists():
            shutil.copyfile(checkpoint_path, destination_path)

    def delete_checkpoint(self, task: Task) -> None:
        self._get_checkpoint_path(task).unlink(missing_ok=True)

    def delete_partial_files(self) -> None:
        """Delete the temporary files of killed writers. Call it only while no other process is writing."""
        for directory in self.root.glob("*/.partial-*"):
            shutil.rmtree(directory)

    def _get_checkpoint_path(self, task: Task) -> Path:
        return self.root / "checkpoints" / task.id

    def _get_record_path(self, task: Task) -> Path:
        return self.root / "records" / f"{task.id}.json"

    def _read_record(self, task: Task) -> bytes | None:
        record_path = self._get_record_path(task)
        return record_path.read_bytes() if record_path.exists() else None

    def _create_record(self, task: Task, data: bytes) -> bool:
        return create_private_file(self._get_record_path(task), data)

    def _delete_record(self, task: Task) -> None:
        self._get_record_path(task).unlink(missing_ok=True)


def describe_artifact(path: Path, shelf: str) -> Artifact:
    """Return the `Artifact` for the file at `path` on `shelf`, without storing the file."""
    return Artifact(digest=digest_file(path), size_bytes=path.stat().st_size, shelf=shelf)


def check_relative_path(relative_path: str) -> None:
    """Raise `WatershedError` if `relative_path` is absolute, is not normalized or contains a NUL."""
    components = relative_path.split("/")
    if any(component in ("", ".", "..") for component in components) or "\0" in relative_path:
        raise WatershedError(f"{relative_path!r} is not a normalized relative path. Rename the file.")


def prepare_artifact_path(directory: Path, relative_path: str) -> Path:
    """Return `directory / relative_path`, after creating its parent directories.

    Raise `WatershedError` if the path could lie outside `directory`.
    """
    check_relative_path(relative_path)
    path = directory / relative_path
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
