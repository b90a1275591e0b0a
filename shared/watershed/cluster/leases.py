"""Task leases, which prevent concurrent execution of a task and count attempts across crashes."""

import secrets
import time

from google.protobuf.message import DecodeError

from watershed.cluster.s3_store import S3Store
from watershed.cluster.settings import Settings
from watershed.common.digests import digest_json
from watershed.contracts.v1.messages_pb2 import Claim
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.task_pb2 import Task

_MAX_BACKOFF_SECONDS = 300
# Longer than the usual time between another worker's read of a free lease and its write.
_CONFIRMATION_DELAY_SECONDS = 0.1
_WORKER_CRASH_CAUSE = "The task's worker died. Check that the worker has enough memory and disk space."


def get_lease_id(task: Task) -> str:
    """Return the id of the lease on `task`, which is the task's id unless it queries a foreign server.

    A tenant's tasks for one model at one URL share a lease, so they run one at a time. The limits on their
    rate and concurrency then hold across all workers, and their shared checkpoints have one writer.
    """
    params = GenerateParams()
    if task.params.Unpack(params) and params.server.HasField("foreign"):
        return digest_json("endpoint", params.server.url, params.server.name)
    return task.id


class TaskLease:
    """One worker's lease on `task`, for one attempt in the run `run_id`. It is a `Claim` in `store`."""

    def __init__(self, store: S3Store, task: Task, run_id: str, settings: Settings) -> None:
        self._s3_client = store.s3_client
        lease_id = get_lease_id(task)
        self.is_shared = lease_id != task.id
        self._object_key = store.get_task_key("claims", Task(id=lease_id, stage=task.stage))
        self._run_id = run_id
        self._settings = settings
        self._holder_id = secrets.token_hex(8)
        # The claim as it was last read or written.
        self.claim = Claim()
        self.attempt_number = 1
        self.is_loaded = False

    @property
    def is_blocked(self) -> bool:
        """Whether `claim` has another worker's unexpired lease, or the backoff of a failed attempt."""
        return self.claim.holder != self._holder_id and self.claim.until > time.time()

    def load_claim(self) -> None:
        """Read the claim of earlier attempts, and set `attempt_number`. Later calls have no effect."""
        if not self.is_loaded:
            self.claim = self._read_claim()
            self.attempt_number = self.claim.attempts.get(self._run_id, 0) + 1
            self.is_loaded = True

    def acquire_lease(self) -> bool:
        """Acquire or renew the lease, and return whether that succeeded.

        The attempt is counted immediately, so that it counts if the worker dies.
        """
        self.claim = self._read_claim()
        if self.is_blocked:
            return False
        self.claim.model_changed = False
        self._write_claim(
            self.attempt_number,
            duration_seconds=self._settings.lease_seconds,
            cause=_WORKER_CRASH_CAUSE,
            holder_id=self._holder_id,
        )
        return True

    def confirm_lease(self) -> bool:
        """Return whether this worker still holds the lease that it has just acquired.

        Acquiring is not atomic, and several workers receive the tasks of a shared lease at the same time.
        """
        if not self.is_shared:
            return True
        time.sleep(_CONFIRMATION_DELAY_SECONDS)
        return self.acquire_lease()

    def release_lease(self) -> None:
        """Release the lease if this worker holds it. The attempt does not count."""
        if self._read_claim().holder == self._holder_id:
            self._write_claim(self.attempt_number - 1, duration_seconds=0, cause="")

    def record_failure(self, cause: str, is_permanent: bool, model_changed: bool) -> None:
        """Record that the attempt failed with `cause`.

        If `is_permanent`, the run does not retry the task. Otherwise the task is blocked for a backoff that
        doubles with each attempt. `model_changed` is the value for `Event.model_changed`.
        """
        self.claim.model_changed = model_changed
        if is_permanent:
            self._write_claim(self._settings.max_attempts, duration_seconds=0, cause=cause)
            return
        backoff_seconds = self._settings.backoff_seconds * 2 ** (self.attempt_number - 1)
        self._write_claim(
            self.attempt_number, duration_seconds=min(backoff_seconds, _MAX_BACKOFF_SECONDS), cause=cause
        )

    def delete_claim(self) -> None:
        """Delete the stored claim, if this lease has read or written one."""
        if self.claim.ByteSize():
            self._s3_client.delete_object(self._object_key)

    def _read_claim(self) -> Claim:
        """Return the stored claim, or an empty one if it is missing or corrupt."""
        try:
            return Claim.FromString(self._s3_client.read_object(self._object_key) or b"")
        except DecodeError:
            return Claim()

    def _write_claim(
        self, attempt_count: int, *, duration_seconds: float, cause: str, holder_id: str = ""
    ) -> None:
        self.claim.attempts[self._run_id] = attempt_count
        self.claim.until = time.time() + duration_seconds
        self.claim.cause = cause
        self.claim.holder = holder_id
        self._s3_client.write_object(self._object_key, self.claim.SerializeToString())
