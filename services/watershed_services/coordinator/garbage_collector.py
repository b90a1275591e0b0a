"""Deletes a tenant's runs, and the objects that its remaining runs do not reference."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from minio.datatypes import Object
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from watershed import plugins
from watershed.benchmark.sources import list_source_artifacts
from watershed.benchmark.spec import Cell, Spec
from watershed.cluster.s3_store import TASK_AREAS, S3Store
from watershed.contracts.v1.coordinator_pb2 import CollectRequest, CollectResponse
from watershed.contracts.v1.messages_pb2 import Claim
from watershed.contracts.v1.run_pb2 import RUN_STATE_FINISHED, StoredRun
from watershed.contracts.v1.task_pb2 import Artifact, Task
from watershed.corpus import read_documents
from watershed.corpus.domains import get_registered_domain
from watershed.errors import TransientError, WatershedError
from watershed_services.coordinator.mlflow_sync import delete_mlflow_run
from watershed_services.coordinator.run_repository import RunRepository
from watershed_services.coordinator.scheduler import Scheduler

_SECONDS_PER_DAY = 86_400
# The time that a worker may take to detect that its run has ended, and then to stop its task.
_CANCELLATION_DELAY_SECONDS = 3
_TASK_STOP_TIMEOUT_SECONDS = 120
_LEASE_POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class GarbageCollector:
    """Deletes the runs and objects of the tenant of `store`."""

    repository: RunRepository
    scheduler: Scheduler
    store: S3Store
    scratch_directory: Path

    def collect_garbage(self, request: CollectRequest) -> CollectResponse:
        """Delete the runs that `request` selects and all unreferenced objects, and return what was deleted.

        With `request.dry_run`, the response is the same and nothing is cancelled or deleted.
        """
        owner = request.erase_owner.strip()
        has_valid_keep_days = request.HasField("keep_days") and request.keep_days >= 0
        if not owner and not has_valid_keep_days:
            raise WatershedError(
                "The request must specify a non-negative `keep_days` or a non-empty `erase_owner`."
            )
        with self.repository.lock:
            if owner:
                run_ids_to_delete = self._find_runs_with_owner(owner)
                if not request.dry_run:
                    self._cancel_runs(run_ids_to_delete)
            else:
                run_ids_to_delete = self._find_expired_runs(request.keep_days)
            # A recent object that no run references may be an upload, or the output of a running task.
            grace_seconds = 0 if owner else _SECONDS_PER_DAY
            runs_to_delete, objects_to_delete = self._find_garbage(run_ids_to_delete, grace_seconds)
            if not request.dry_run:
                self._delete_garbage(runs_to_delete, objects_to_delete)
        return CollectResponse(
            run_ids=sorted(run_ids_to_delete),
            objects=len(objects_to_delete),
            size_bytes=sum(s3_object.size or 0 for s3_object in objects_to_delete),
        )

    def _load_runs(self) -> list[StoredRun]:
        """Return all runs of the tenant. A running run is a snapshot of its state in the scheduler."""
        tenant = self.store.tenant

        def take_snapshots() -> dict[str, StoredRun]:
            return {
                run_id: run.take_snapshot()
                for run_id, run in self.scheduler.active_runs.items()
                if run.stored_run.tenant == tenant
            }

        snapshots = self.scheduler.call_between_steps(take_snapshots)
        return [
            snapshots.get(status.id) or self.repository.read_run(tenant, status.id)
            for _, status in self.repository.list_statuses(tenant)
        ]

    def _find_expired_runs(self, keep_days: float) -> set[str]:
        """Return the ids of the runs that ended more than `keep_days` ago."""
        runs = self._load_runs()
        cutoff_time = time.time() - keep_days * _SECONDS_PER_DAY
        # Without its run, an audit's saved answers would be deleted when any other owner is erased.
        resume_cutoff_time = min(cutoff_time, time.time() - _SECONDS_PER_DAY)
        return {
            run.status.id
            for run in runs
            if 0 < run.status.ended < (resume_cutoff_time if run.shared_ids else cutoff_time)
        }

    def _find_runs_with_owner(self, owner: str) -> set[str]:
        """Return the ids of the runs that list `owner`, or whose corpus files contain text of `owner`."""
        runs = self._load_runs()
        run_ids = set()
        matching_digests = set()
        # The results of `_file_contains_owner`, by the file's digest and the options that determine owners.
        scan_results: dict[tuple[str, ...], bool | None] = {}
        for run in runs:
            cells = [] if run.status.is_workload else list(Spec.from_json(run.spec_json).cells.values())
            if _names_owner(run, cells, owner):
                run_ids.add(run.status.id)
            for cell, path in _iter_corpus_paths(cells):
                artifact = run.sources.corpus[path]
                scan_key = (artifact.digest, cell.owners.by, cell.owners.label_column)
                if scan_key not in scan_results:
                    scan_results[scan_key] = self._file_contains_owner(artifact, path, cell, owner)
                if scan_results[scan_key]:
                    matching_digests.add(artifact.digest)
                elif scan_results[scan_key] is None and run.status.state != RUN_STATE_FINISHED:
                    # The unreadable file may contain the owner's text, and the run has no results to lose.
                    run_ids.add(run.status.id)
        for run in runs:
            if any(artifact.digest in matching_digests for artifact in run.sources.corpus.values()):
                run_ids.add(run.status.id)
        return run_ids

    def _file_contains_owner(self, artifact: Artifact, path: str, cell: Cell, owner: str) -> bool | None:
        """Return whether the corpus file `artifact`, at `path` in `cell`, contains a document of `owner`.

        Return None if the file cannot be read with the options of `cell`.
        """
        if cell.owners.by == "synthetic":
            return False
        filename = f"file-{PurePath(path).name}"
        with tempfile.TemporaryDirectory(dir=self.scratch_directory) as directory, suppress(WatershedError):
            self.store.fetch({filename: artifact}, Path(directory))
            documents = read_documents(Path(directory, filename), cell.owners.label_column)
            labels = (document.text.strip() for document in documents)
            owner_names = map(get_registered_domain, labels) if cell.owners.by == "domain" else labels
            return _contains_name(owner_names, owner)
        return None

    def _cancel_runs(self, run_ids: Set[str]) -> None:
        """Cancel the runs `run_ids`, and wait until no worker can write their outputs."""
        for run_id in run_ids:
            self.scheduler.call_between_steps(partial(self.scheduler.cancel_run, run_id))
        end_times = [self.repository.get_status(self.store.tenant, run_id).ended for run_id in run_ids]
        detection_deadline = max(end_times, default=0) + _CANCELLATION_DELAY_SECONDS
        time.sleep(max(detection_deadline - time.time(), 0))
        self._wait_until_leases_released(run_ids)

    @retry(
        retry=retry_if_exception_type(TransientError),
        wait=wait_fixed(_LEASE_POLL_INTERVAL_SECONDS),
        stop=stop_after_delay(_TASK_STOP_TIMEOUT_SECONDS),
        reraise=True,
    )
    def _wait_until_leases_released(self, run_ids: Set[str]) -> None:
        for claim in self._iter_claims():
            is_held = claim.holder and claim.until > time.time()
            if is_held and not run_ids.isdisjoint(claim.attempts):
                raise TransientError(
                    "The runs are cancelled, but a worker still holds the lease on one of their tasks. "
                    "Retry the request after the lease is released."
                )

    def _iter_claims(self) -> Iterator[Claim]:
        s3_client = self.store.s3_client
        for stage_name in plugins.list_plugin_names("stages"):
            for s3_object in s3_client.list_objects(f"claims/{stage_name}/{self.store.tenant}/"):
                yield Claim.FromString(s3_client.read_object(str(s3_object.object_name)) or b"")

    def _find_garbage(
        self, run_ids_to_delete: Set[str], grace_seconds: float
    ) -> tuple[list[StoredRun], list[Object]]:
        """Return the runs `run_ids_to_delete`, and the objects that no other run references.

        An object that no run references at all is included only if it is older than `grace_seconds`.
        """
        start_time = time.time()
        runs_to_delete = []
        released_keys: set[str] = set()
        retained_keys: set[str] = set()
        for run in self._load_runs():
            if run.status.id in run_ids_to_delete:
                runs_to_delete.append(run)
                released_keys.update(self._iter_referenced_keys(run))
            else:
                retained_keys.update(self._iter_referenced_keys(run))
                # A deleted run does not release these, so an audit keeps its answers while it can be resumed.
                retained_keys.update(self._iter_task_keys(run.shared_ids))

        objects_to_delete = []
        for s3_object in self._iter_candidate_objects(run_ids_to_delete):
            key = str(s3_object.object_name)
            if key in retained_keys:
                continue
            cutoff_time = start_time if key in released_keys else start_time - grace_seconds
            if _get_modification_time(s3_object) < cutoff_time or key.startswith("registry/"):
                objects_to_delete.append(s3_object)
        return runs_to_delete, objects_to_delete

    def _iter_referenced_keys(self, run: StoredRun) -> Iterator[str]:
        for artifact in [*run.artifacts, *list_source_artifacts(run.sources)]:
            yield self.store.get_artifact_key(artifact)
        yield from self._iter_task_keys(run.tasks)

    def _iter_task_keys(self, stage_names_by_id: Mapping[str, str]) -> Iterator[str]:
        for task_id, stage_name in stage_names_by_id.items():
            for area in TASK_AREAS:
                yield self.store.get_task_key(area, Task(id=task_id, stage=stage_name))

    def _iter_candidate_objects(self, run_ids_to_delete: Set[str]) -> Iterator[Object]:
        """Yield the tenant's task objects and artifacts, and the registered models of `run_ids_to_delete`."""
        tenant = self.store.tenant
        stages = [plugins.load("stages", stage_name) for stage_name in plugins.list_plugin_names("stages")]
        shelves = {shelf for stage in stages for shelf in (*stage.reads, *stage.writes.values())}
        prefixes = [f"{area}/{stage.name}/{tenant}/" for area in TASK_AREAS for stage in stages]
        prefixes += [f"{shelf}/{tenant}/" for shelf in sorted(shelves)]
        prefixes += [f"registry/{tenant}/{run_id}/" for run_id in run_ids_to_delete]
        for prefix in prefixes:
            yield from self.store.s3_client.list_objects(prefix)

    def _delete_garbage(self, runs: Sequence[StoredRun], s3_objects: Sequence[Object]) -> None:
        """Delete `s3_objects` and then `runs`, so that repeating an interrupted request completes it."""
        for run in runs:
            if run.status.state == RUN_STATE_FINISHED and not run.status.is_workload:
                delete_mlflow_run(run.tenant, run.status.id)
        for s3_object in s3_objects:
            self.store.s3_client.delete_object(str(s3_object.object_name))
        for run in runs:
            self.repository.delete_run(run.tenant, run.status.id)


def _names_owner(run: StoredRun, cells: Iterable[Cell], owner: str) -> bool:
    """Return whether `owner` is among the owners of `run`, or is listed in one of its `cells`."""
    owner_names = list(run.owners)
    for cell in cells:
        owner_names += cell.owners.names
    return _contains_name(owner_names, owner)


def _contains_name(names: Iterable[str], name: str) -> bool:
    return name.casefold() in map(str.casefold, names)


def _iter_corpus_paths(cells: Iterable[Cell]) -> Iterator[tuple[Cell, str]]:
    for cell in cells:
        for corpus in cell.corpora:
            for path in corpus.path:
                yield cell, path


def _get_modification_time(s3_object: Object) -> float:
    return s3_object.last_modified.timestamp() if s3_object.last_modified else 0.0
