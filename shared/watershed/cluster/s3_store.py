"""A `Store` over one tenant's objects in S3."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from watershed.cluster.s3 import S3Client
from watershed.common.digests import digest_file
from watershed.contracts.v1.task_pb2 import Artifact, Task
from watershed.errors import TransientError
from watershed.execution.store import Store, describe_artifact, prepare_artifact_path

# The areas whose keys start with a stage's name, so that a policy can restrict each stage to its own.
TASK_AREAS = ("records", "claims", "checkpoints")
_MIN_CACHED_BYTES = 1 << 20


class ArtifactUnavailableError(TransientError):
    """The object of `artifact` is missing from S3, or does not match its digest."""

    def __init__(self, artifact: Artifact) -> None:
        super().__init__(
            f"The artifact {artifact.digest} is missing or corrupt. Submit the spec again, or repeat the "
            "command."
        )
        self.artifact = artifact


def get_running_marker_key(tenant: str, run_id: str) -> str:
    """Return the key of the object that exists while the run `run_id` of `tenant` is running.

    Workers drop the tasks of a run that has no marker.
    """
    return f"running/{tenant}/{run_id}"


class S3Store(Store):
    """Stores the artifacts, records and checkpoints of `tenant` through `s3_client`.

    If `cache_directory` is not None, it retains the large inputs of the latest task, because the next shard
    needs the same weights.
    """

    def __init__(self, s3_client: S3Client, tenant: str, cache_directory: Path | None = None) -> None:
        self.s3_client = s3_client
        self.tenant = tenant
        self._cache_directory = cache_directory

    def get_artifact_key(self, artifact: Artifact) -> str:
        """Return the S3 key of `artifact`."""
        return f"{artifact.shelf}/{self.tenant}/{artifact.digest}"

    def get_task_key(self, area: str, task: Task) -> str:
        """Return the S3 key of the object of `task` in `area`, which is one of `TASK_AREAS`."""
        return f"{area}/{task.stage}/{self.tenant}/{task.id}"

    def put(self, source_path: Path, shelf: str, *, move: bool = False) -> Artifact:
        artifact = describe_artifact(source_path, shelf)
        # An existing object is overwritten, which repairs a corrupt copy and resets its age for `gc`.
        self.s3_client.upload_file(self.get_artifact_key(artifact), source_path, artifact.digest)
        return artifact

    def fetch(self, artifacts: Mapping[str, Artifact], directory: Path) -> None:
        cache_paths = self._prepare_cache(artifacts.values())
        for relative_path, artifact in artifacts.items():
            destination_path = prepare_artifact_path(directory, relative_path)
            cache_path = cache_paths.get(artifact.digest)
            if cache_path and cache_path.exists():
                os.link(cache_path, destination_path)
                continue
            self._download_artifact(artifact, destination_path)
            if cache_path:
                os.link(destination_path, cache_path)

    def has_artifact(self, artifact: Artifact) -> bool:
        return self.s3_client.get_size(self.get_artifact_key(artifact)) == artifact.size_bytes

    def is_intact(self, artifact: Artifact, scratch_directory: Path) -> bool:
        """Return whether `artifact` exists and matches its digest. It is read into `scratch_directory`."""
        with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
            try:
                self.fetch({"artifact": artifact}, Path(directory))
            except ArtifactUnavailableError:
                return False
        return True

    def save_checkpoint(self, task: Task, source_path: Path) -> None:
        key = self.get_task_key("checkpoints", task)
        self.s3_client.upload_file(key, source_path, digest_file(source_path))

    def load_checkpoint(self, task: Task, destination_path: Path) -> None:
        key = self.get_task_key("checkpoints", task)
        expected_digest = self.s3_client.download_file(key, destination_path)
        if expected_digest is not None and expected_digest != digest_file(destination_path):
            destination_path.unlink()

    def delete_checkpoint(self, task: Task) -> None:
        self.s3_client.delete_object(self.get_task_key("checkpoints", task))

    def _read_record(self, task: Task) -> bytes | None:
        return self.s3_client.read_object(self.get_task_key("records", task))

    def _create_record(self, task: Task, data: bytes) -> bool:
        return self.s3_client.create_if_absent(self.get_task_key("records", task), data)

    def _delete_record(self, task: Task) -> None:
        self.s3_client.delete_object(self.get_task_key("records", task))

    def _prepare_cache(self, artifacts: Iterable[Artifact]) -> dict[str, Path]:
        """Return the cache paths of the large `artifacts` by digest, and evict every other cached file."""
        if self._cache_directory is None:
            return {}
        cache_paths = {
            artifact.digest: self._cache_directory / f"{self.tenant}-{artifact.digest}"
            for artifact in artifacts
            if artifact.size_bytes >= _MIN_CACHED_BYTES
        }
        for stale_path in set(self._cache_directory.iterdir()) - set(cache_paths.values()):
            stale_path.unlink()
        return cache_paths

    def _download_artifact(self, artifact: Artifact, destination_path: Path) -> None:
        stored_digest = self.s3_client.download_file(self.get_artifact_key(artifact), destination_path)
        if stored_digest is None or digest_file(destination_path) != artifact.digest:
            raise ArtifactUnavailableError(artifact)
        destination_path.chmod(0o400)
