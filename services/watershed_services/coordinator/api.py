"""The coordinator's gRPC API."""

import logging
import tempfile
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from grpc import ServicerContext, StatusCode

from watershed.benchmark.export import write_results
from watershed.cluster.client import CHUNK_BYTES
from watershed.cluster.s3_store import ArtifactUnavailableError, S3Store
from watershed.cluster.service import OUTAGE_ERRORS
from watershed.cluster.settings import Settings
from watershed.contracts.v1 import coordinator_pb2 as pb
from watershed.contracts.v1.coordinator_pb2_grpc import CoordinatorServiceServicer
from watershed.contracts.v1.run_pb2 import RUN_STATE_FINISHED, RUN_STATE_RUNNING, RunStatus, StoredRun
from watershed.contracts.v1.task_pb2 import Record, Task
from watershed.errors import WatershedError
from watershed_services.coordinator.admission import admit_submission, check_model_uploads, has_valid_digest
from watershed_services.coordinator.auth import TokenAuthenticator
from watershed_services.coordinator.garbage_collector import GarbageCollector
from watershed_services.coordinator.run_repository import RunNotFoundError, RunRepository
from watershed_services.coordinator.scheduler import Scheduler
from watershed_services.coordinator.workload_admission import admit_workload

_STATUS_POLL_INTERVAL_SECONDS = 0.1
# An error's details are sent in a header, which has a small size limit.
_MAX_ERROR_CHARACTERS = 1500
# Neither includes "ledger", the shelf of coins.
_UPLOAD_SHELVES = ("corpus", "uploads", "originals", "prompts", "pairs", "public")
_DOWNLOAD_SHELVES = ("answers", "pairs")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CoordinatorServicer(CoordinatorServiceServicer):
    """Implements the service of coordinator.proto. A call can access only the runs of its token's tenant."""

    settings: Settings
    authenticator: TokenAuthenticator
    repository: RunRepository
    scheduler: Scheduler
    scratch_directory: Path

    def Upload(
        self, request_iterator: Iterator[pb.UploadRequest], context: ServicerContext
    ) -> pb.UploadResponse:
        """Store the chunks of `request_iterator` as one artifact, under the first message's `shelf`."""
        with (
            self._open_tenant_store(context) as store,
            tempfile.NamedTemporaryFile(dir=self.scratch_directory) as file,
        ):
            first_request = next(request_iterator, pb.UploadRequest())
            if first_request.shelf == "uploads":
                check_model_uploads(self.settings)
            elif first_request.shelf not in _UPLOAD_SHELVES:
                raise WatershedError(
                    f"`shelf` must be one of {_UPLOAD_SHELVES} in the first message, got "
                    f"{first_request.shelf!r}."
                )
            max_bytes = self.settings.max_upload_bytes
            for request in chain([first_request], request_iterator):
                if file.tell() + len(request.chunk) > max_bytes:
                    raise WatershedError(
                        f"The file exceeds the upload limit of {max_bytes:,} bytes. Split it into smaller "
                        "files."
                    )
                file.write(request.chunk)
            file.flush()
            return pb.UploadResponse(artifact=store.put(Path(file.name), first_request.shelf))

    def Submit(self, request: pb.SubmitRequest, context: ServicerContext) -> pb.SubmitResponse:
        """Validate the spec and the uploads of `request`, start a run, and return its status."""
        with self._open_tenant_store(context) as store:
            self._check_running_run_limit(store.tenant)
            stored_run = admit_submission(request, store, self.settings, self.scratch_directory)
            return pb.SubmitResponse(status=self._start_run(stored_run, context))

    def SubmitWorkload(
        self, request: pb.SubmitWorkloadRequest, context: ServicerContext
    ) -> pb.SubmitWorkloadResponse:
        """Validate the workload and the uploads of `request`, start a run, and return its status."""
        with self._open_tenant_store(context) as store:
            self._check_running_run_limit(store.tenant)
            status = self._start_run(admit_workload(request, store, self.settings), context)
            return pb.SubmitWorkloadResponse(status=status, implementations=self.settings.implementations)

    def Follow(self, request: pb.FollowRequest, context: ServicerContext) -> Iterator[pb.FollowResponse]:
        """Yield the status of the run `request.run_id`, now and after each change, until the run ends."""
        with self._open_tenant_store(context) as store:
            previous_status = None
            sent_task_ids: set[str] = set()
            while context.is_active():
                status = self.repository.get_status(store.tenant, request.run_id)
                if status != previous_status:
                    if request.include_records and status.is_workload:
                        for record in self._list_new_records(store, status.id, sent_task_ids):
                            yield pb.FollowResponse(record=record)
                            sent_task_ids.add(record.task_id)
                    yield pb.FollowResponse(status=status)
                    previous_status = status
                if status.state != RUN_STATE_RUNNING:
                    return
                time.sleep(_STATUS_POLL_INTERVAL_SECONDS)

    def List(self, request: pb.ListRequest, context: ServicerContext) -> Iterator[pb.ListResponse]:
        """Yield the status of each of the tenant's runs, newest first."""
        with self._open_tenant_store(context) as store:
            for _, status in self.repository.list_statuses(store.tenant):
                yield pb.ListResponse(status=status)

    def Cancel(self, request: pb.CancelRequest, context: ServicerContext) -> pb.CancelResponse:
        """Cancel the run `request.run_id` if it is running, and return its status."""
        with self._open_tenant_store(context) as store:
            # The scheduler does not check tenants. This lookup raises for another tenant's run.
            run_id = self.repository.get_status(store.tenant, request.run_id).id
            self.scheduler.call_between_steps(lambda: self.scheduler.cancel_run(run_id))
            return pb.CancelResponse(status=self.repository.get_status(store.tenant, run_id))

    def Fetch(self, request: pb.FetchRequest, context: ServicerContext) -> Iterator[pb.FetchResponse]:
        """Yield the result files of the finished run `request.run_id`, in chunks."""
        with (
            self._open_tenant_store(context) as store,
            tempfile.TemporaryDirectory(dir=self.scratch_directory) as directory,
        ):
            if self.repository.get_status(store.tenant, request.run_id).state != RUN_STATE_FINISHED:
                raise WatershedError(
                    f"The run {request.run_id} has no results, because its state is not FINISHED."
                )
            stored_run = self.repository.read_run(store.tenant, request.run_id)
            if stored_run.status.is_workload:
                raise WatershedError(
                    f"The run {request.run_id} has no files to download. The command that submitted it with "
                    "--cluster writes the results."
                )
            with _delete_if_corrupt(store):
                write_results(stored_run.outcome, store, Path(directory))
            yield from _iter_file_chunks(Path(directory))

    def Download(
        self, request: pb.DownloadRequest, context: ServicerContext
    ) -> Iterator[pb.DownloadResponse]:
        """Yield the tenant's `request.artifact`, in chunks."""
        with (
            self._open_tenant_store(context) as store,
            tempfile.TemporaryDirectory(dir=self.scratch_directory) as directory,
        ):
            if request.artifact.shelf not in _DOWNLOAD_SHELVES or not has_valid_digest(request.artifact):
                raise WatershedError(f"`artifact` must have a digest, and a shelf in {_DOWNLOAD_SHELVES}.")
            with _delete_if_corrupt(store):
                store.fetch({"artifact": request.artifact}, Path(directory))
            for response in _iter_file_chunks(Path(directory)):
                yield pb.DownloadResponse(chunk=response.chunk)

    def Collect(self, request: pb.CollectRequest, context: ServicerContext) -> pb.CollectResponse:
        """Delete the tenant's runs that `request` selects, and the objects that no other run references."""
        with self._open_tenant_store(context) as store:
            collector = GarbageCollector(self.repository, self.scheduler, store, self.scratch_directory)
            return collector.collect_garbage(request)

    @contextmanager
    def _open_tenant_store(self, context: ServicerContext) -> Iterator[S3Store]:
        """Authenticate the call of `context`, and yield its tenant's store. Every handler starts here.

        Errors in the block abort the call with the corresponding gRPC status.
        """
        metadata = dict(context.invocation_metadata())
        tenant = self.authenticator.find_tenant(str(metadata.get("authorization", "")))
        if not tenant:
            context.abort(StatusCode.UNAUTHENTICATED, "The token is missing or invalid. Set WATERSHED_TOKEN.")
        try:
            yield S3Store(self.repository.s3_client, tenant)
        except RunNotFoundError:
            context.abort(StatusCode.NOT_FOUND, "This token has no such run. See `watershed status`.")
        except WatershedError as error:
            context.abort(StatusCode.FAILED_PRECONDITION, str(error)[:_MAX_ERROR_CHARACTERS])
        except (*OUTAGE_ERRORS, TimeoutError) as error:
            log.warning("A call failed: %s", error, extra={"tenant": tenant})
            context.abort(StatusCode.UNAVAILABLE, "The coordinator cannot reach Kafka or S3.")

    def _start_run(self, stored_run: StoredRun, context: ServicerContext) -> RunStatus:
        self.scheduler.call_between_steps(lambda: self.scheduler.submit_run(stored_run, context.is_active))
        return self.repository.get_status(stored_run.tenant, stored_run.status.id)

    def _list_new_records(self, store: S3Store, run_id: str, known_task_ids: Set[str]) -> list[Record]:
        """Return the records of the run `run_id` of the tenant of `store`, except for `known_task_ids`."""
        active_run = self.scheduler.active_runs.get(run_id)
        if active_run is not None:
            # The copy lets the scheduler's thread add records during the iteration.
            records = active_run.records.copy().values()
            return [record for record in records if record.task_id not in known_task_ids]
        stage_names = self.repository.read_run(store.tenant, run_id).tasks
        new_ids = sorted(stage_names.keys() - known_task_ids)
        tasks = (Task(id=task_id, stage=stage_names[task_id]) for task_id in new_ids)
        return list(filter(None, (store.get_record(task, check_outputs=False) for task in tasks)))

    def _check_running_run_limit(self, tenant: str) -> None:
        states = [status.state for _, status in self.repository.list_statuses(tenant)]
        running_count = states.count(RUN_STATE_RUNNING)
        if running_count >= self.settings.max_running_runs:
            raise WatershedError(
                f"The tenant {tenant!r} has reached its limit of concurrent runs: {running_count:,} are "
                "running. Wait for a run to end, or cancel one."
            )


@contextmanager
def _delete_if_corrupt(store: S3Store) -> Iterator[None]:
    """Delete any artifact that the block cannot read from `store`, so that the next run recomputes it."""
    try:
        yield
    except ArtifactUnavailableError as error:
        store.s3_client.delete_object(store.get_artifact_key(error.artifact))
        raise


def _iter_file_chunks(directory: Path) -> Iterator[pb.FetchResponse]:
    for path in sorted(directory.rglob("*")):
        if not path.is_file():
            continue
        relative_path = path.relative_to(directory).as_posix()
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield pb.FetchResponse(name=relative_path, chunk=chunk)
