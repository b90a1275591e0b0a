"""Logs finished runs to MLflow, with unlimited retries. The results in the store do not depend on MLflow."""

import logging
import os
import tempfile
import threading
from pathlib import Path

from tenacity import Retrying, retry_if_result, sleep_using_event, wait_exponential

from watershed.benchmark.export import collect_distinct_models, iter_cells
from watershed.benchmark.tracking import Tracker
from watershed.cluster.s3_store import S3Store
from watershed.contracts.v1.run_pb2 import RUN_STATE_FINISHED
from watershed.errors import TransientError
from watershed_services.coordinator.run_repository import RunRepository

_POLL_INTERVAL_SECONDS = 0.5
_INITIAL_BACKOFF_SECONDS = 1
_MAX_BACKOFF_SECONDS = 30

log = logging.getLogger(__name__)


def run_mlflow_sync(repository: RunRepository, scratch_directory: Path, stop_event: threading.Event) -> None:
    """Log each finished run of `repository` to MLflow, until `stop_event` is set.

    Result files are downloaded under `scratch_directory`. This returns at once without MLFLOW_TRACKING_URI.
    """
    # No stop condition is needed: after `stop_event` is set, a pass skips every run and so has no failures.
    retrying = Retrying(
        retry=retry_if_result(lambda failure_count: failure_count > 0),
        wait=wait_exponential(multiplier=_INITIAL_BACKOFF_SECONDS, max=_MAX_BACKOFF_SECONDS),
        sleep=sleep_using_event(stop_event),
    )
    while _is_mlflow_configured() and not stop_event.wait(_POLL_INTERVAL_SECONDS):
        retrying(_log_pending_runs, repository, scratch_directory, stop_event)


def delete_mlflow_run(tenant: str, run_id: str) -> None:
    """Delete the run `run_id` of `tenant` from MLflow, if MLFLOW_TRACKING_URI is set."""
    if not _is_mlflow_configured():
        return
    try:
        _open_tracker(tenant).delete_result(run_id)
    except Exception as error:
        raise TransientError(
            f"Failed to delete the run {run_id} from MLflow. Retry when the MLflow server is available."
        ) from error


def _is_mlflow_configured() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI"))


def _open_tracker(tenant: str) -> Tracker:
    return Tracker(os.environ["MLFLOW_TRACKING_URI"], f"watershed-{tenant}")


def _log_pending_runs(repository: RunRepository, scratch_directory: Path, stop_event: threading.Event) -> int:
    """Attempt to log each finished run of `repository` that is not in MLflow. Return the failure count."""
    failure_count = 0
    for tenant, status in repository.list_statuses():
        if stop_event.is_set():
            break
        if status.state != RUN_STATE_FINISHED or status.mlflow_run_id or status.is_workload:
            continue
        try:
            with repository.lock:
                _log_run(repository, tenant, status.id, scratch_directory)
        except Exception as error:  # MLflow's exceptions have no common base class.
            log.warning("MLflow has not taken the run yet: %s", error, extra={"run_id": status.id})
            failure_count += 1
    return failure_count


def _log_run(repository: RunRepository, tenant: str, run_id: str, scratch_directory: Path) -> None:
    """Log the run `run_id` of `tenant`, register its models, and store MLflow's run id in its status."""
    run = repository.read_run(tenant, run_id)
    tracker = _open_tracker(tenant)
    s3_client = repository.s3_client
    store = S3Store(s3_client, tenant)
    registry_prefix = f"registry/{tenant}/{run_id}"
    with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
        store.fetch(run.outcome.files, Path(directory))
        for cell_path, cell in iter_cells(run.outcome):
            if cell.name:
                store.fetch(cell.files, Path(directory, cell_path))
        for model_path, model in collect_distinct_models(run.outcome).items():
            for filename, artifact in model.files.items():
                registry_key = f"{registry_prefix}/{model_path / filename}"
                s3_client.copy_object(store.get_artifact_key(artifact), registry_key)
        run.status.mlflow_run_id = tracker.log_result(
            run_id, run.outcome, Path(directory), lambda path: s3_client.get_uri(f"{registry_prefix}/{path}")
        )
    repository.write_run(run)
