"""Persists runs in S3, and caches their statuses in memory."""

import threading

from watershed.cluster.s3 import S3Client
from watershed.cluster.s3_store import get_running_marker_key
from watershed.contracts.v1.run_pb2 import RUN_STATE_RUNNING, RunStatus, StoredRun
from watershed.errors import check_format_version

FORMAT_VERSION = 1


class RunNotFoundError(Exception):
    """Raised if the tenant has no run with the requested id."""


class RunRepository:
    """Stores the runs of all tenants. The constructor loads their statuses through `s3_client`."""

    def __init__(self, s3_client: S3Client) -> None:
        self.s3_client = s3_client
        # Hold this lock to modify or delete a run that has ended.
        self.lock = threading.Lock()
        # Keyed by tenant and run id. A status is replaced and never mutated, so reads need no lock.
        self._statuses: dict[tuple[str, str], RunStatus] = {}
        for s3_object in s3_client.list_objects("runs/"):
            _, tenant, run_id = str(s3_object.object_name).split("/")
            self.publish_status(tenant, self.read_run(tenant, run_id).status)

    def publish_status(self, tenant: str, status: RunStatus) -> None:
        """Make `status` visible to the API calls of `tenant`, without writing it to S3."""
        # A reference to a submessage would keep its entire `StoredRun` in memory, so it is copied.
        self._statuses[tenant, status.id] = RunStatus.FromString(status.SerializeToString())

    def get_status(self, tenant: str, run_id: str) -> RunStatus:
        """Return the status of the run `run_id` of `tenant`, or raise `RunNotFoundError`."""
        status = self._statuses.get((tenant, run_id))
        if status is None:
            raise RunNotFoundError
        return status

    def list_statuses(self, tenant: str | None = None) -> list[tuple[str, RunStatus]]:
        """Return the tenant and status of each run of `tenant`, newest first. None selects all tenants."""
        # The copy lets other threads add runs during the iteration.
        entries = [
            (run_tenant, status)
            for (run_tenant, _), status in self._statuses.copy().items()
            if tenant is None or run_tenant == tenant
        ]
        return sorted(entries, key=lambda entry: entry[1].submitted, reverse=True)

    def read_run(self, tenant: str, run_id: str) -> StoredRun:
        """Return the run `run_id` of `tenant` from S3, or raise `RunNotFoundError`."""
        data = self.s3_client.read_object(_get_run_key(tenant, run_id))
        if data is None:
            raise RunNotFoundError
        run = StoredRun.FromString(data)
        check_format_version(f"The run {run_id}", run.format_version, FORMAT_VERSION)
        return run

    def write_run(self, run: StoredRun) -> None:
        """Store `run`, create or delete its running marker, and publish its status."""
        run.format_version = FORMAT_VERSION
        marker_key = get_running_marker_key(run.tenant, run.status.id)
        is_running = run.status.state == RUN_STATE_RUNNING
        # In this order, a crash between two writes leaves a running run, whose marker a restart recreates.
        if not is_running:
            self.s3_client.delete_object(marker_key)
        self.s3_client.write_object(_get_run_key(run.tenant, run.status.id), run.SerializeToString())
        if is_running:
            self.s3_client.write_object(marker_key, b"")
        self.publish_status(run.tenant, run.status)

    def delete_run(self, tenant: str, run_id: str) -> None:
        """Delete the run `run_id` of `tenant`, but not its artifacts."""
        self.s3_client.delete_object(_get_run_key(tenant, run_id))
        self._statuses.pop((tenant, run_id), None)

    def discard_run(self, tenant: str, run_id: str) -> None:
        """Delete whatever a failed `write_run` stored for the new run `run_id` of `tenant`."""
        self.delete_run(tenant, run_id)
        self.s3_client.delete_object(get_running_marker_key(tenant, run_id))


def _get_run_key(tenant: str, run_id: str) -> str:
    return f"runs/{tenant}/{run_id}"
