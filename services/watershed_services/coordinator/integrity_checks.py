"""Verifies artifacts on background threads, so that no download blocks the scheduler."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from threading import Event

from watershed.cluster.s3_store import S3Store
from watershed.contracts.v1.task_pb2 import Artifact


class IntegrityCheck:
    """Downloads `artifacts` from `store` into `scratch_directory`, and compares them with their digests.

    It uses one thread of `executor`, so a run with many results does not delay the checks of other runs.
    """

    def __init__(
        self, executor: Executor, store: S3Store, artifacts: Sequence[Artifact], scratch_directory: Path
    ) -> None:
        # The ids of the tasks whose workers could not read the artifacts.
        self.reader_task_ids: list[str] = []
        self._cancel_event = Event()
        self._future = executor.submit(self._find_lost_artifacts, store, artifacts, scratch_directory)

    @property
    def is_done(self) -> bool:
        """Whether `get_lost_artifacts` returns without blocking."""
        return self._future.done()

    def get_lost_artifacts(self) -> list[Artifact]:
        """Return the missing or corrupt artifacts, or raise the error that ended the check."""
        return self._future.result()

    def cancel(self) -> None:
        """Skip the downloads that have not started. The check's result must not be used afterwards."""
        self._cancel_event.set()

    def _find_lost_artifacts(
        self, store: S3Store, artifacts: Sequence[Artifact], scratch_directory: Path
    ) -> list[Artifact]:
        return [
            artifact
            for artifact in artifacts
            if not self._cancel_event.is_set() and not store.is_intact(artifact, scratch_directory)
        ]
