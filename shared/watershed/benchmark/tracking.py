"""Logs a finished run's parameters, metrics, report and models to MLflow, and a watch's metrics."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from watershed.benchmark.export import collect_distinct_models, iter_cells
from watershed.common.atomic_files import reserve_temporary_path
from watershed.common.digests import digest_json
from watershed.contracts.v1.run_pb2 import Outcome

_DATABASE_FILENAME = "mlflow.db"
_RESULT_TAG = "watershed.result"
_PARENT_TAG = "mlflow.parentRunId"
_METRIC_SECTIONS = ("marking", "data_side", "model_side", "attribution")
_MAX_PARAM_LENGTH = 6000
_MAX_KEY_LENGTH = 200
_MAX_RUN_NAME_LENGTH = 250
_MAX_SEARCH_RESULTS = 5000


def get_tracking_uri(output_directory: Path) -> str:
    """Return `MLFLOW_TRACKING_URI`, or else the URI of the SQLite database in `output_directory`."""
    database_path = output_directory.resolve() / _DATABASE_FILENAME
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{database_path}"


def _needs_local_database(output_directory: Path) -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI") and not (output_directory / _DATABASE_FILENAME).exists()


def open_tracker(output_directory: Path, experiment: str) -> "Tracker":
    """Return a tracker for `experiment` at `MLFLOW_TRACKING_URI`, or else in `output_directory`."""
    if _needs_local_database(output_directory):
        # The database is created under a temporary name, because a process that is killed during MLflow's
        # migrations leaves a database that cannot be opened.
        database_path = output_directory.resolve() / _DATABASE_FILENAME
        with reserve_temporary_path(database_path) as temporary_path:
            Tracker(f"sqlite:///{temporary_path}", experiment, (database_path.parent / "mlflow").as_uri())
            temporary_path.replace(database_path)
    return Tracker(get_tracking_uri(output_directory), experiment)


def track_run(outcome: Outcome, output_directory: Path) -> None:
    """Log `outcome`, which has been exported to `output_directory`, unless it is already logged."""
    tracking_uri = os.environ.get("MLFLOW_TRACKING_URI")
    if not tracking_uri:
        # MLflow's copies of the report and results quote unreleased originals.
        artifact_directory = output_directory / "mlflow"
        artifact_directory.mkdir(exist_ok=True)
        artifact_directory.chmod(0o700)
    # A marker file avoids importing MLflow, which would take most of the time of a fully cached run.
    marker_path = output_directory / "store" / "tracked" / digest_json(outcome.id, tracking_uri)
    if marker_path.exists() and not _needs_local_database(output_directory):
        return
    tracker = open_tracker(output_directory, "watershed")
    tracker.log_result(outcome.id, outcome, output_directory, lambda path: output_directory / path)
    marker_path.parent.mkdir(exist_ok=True)
    marker_path.touch()


class Tracker:
    """One MLflow experiment. A spec is logged as a parent run, with a child run for each cell."""

    def __init__(self, uri: str, experiment: str, artifact_location: str | None = None) -> None:
        """Open `experiment` at the tracking `uri`. A new experiment uses `artifact_location`."""
        # MLflow reads these variables when it is imported.
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._uri = uri
        self._experiment_name = experiment
        self._client = MlflowClient(uri, uri)
        existing_experiment = self._client.get_experiment_by_name(experiment)
        if existing_experiment:
            self._experiment_id = existing_experiment.experiment_id
        else:
            self._experiment_id = self._client.create_experiment(experiment, artifact_location)

    def log_result(
        self, result_id: str, outcome: Outcome, directory: Path, locate_weights: Callable[[Path], Path | str]
    ) -> str:
        """Log `outcome`, whose files are in `directory`, once for each `result_id`. Return the MLflow run id.

        `locate_weights` maps a model's relative path in the run to a directory to upload, or to a URI.
        """
        for earlier_run in self._find_runs(result_id):
            if earlier_run.info.status == "FINISHED" and _PARENT_TAG not in earlier_run.data.tags:
                return str(earlier_run.info.run_id)
        # An interrupted attempt may have left incomplete runs.
        self.delete_result(result_id)
        spec = json.loads((directory / "results.json").read_bytes())["spec"]
        run_name = spec.get("name", "run")
        tags = {_RESULT_TAG: result_id}
        parent_id = self._client.create_run(self._experiment_id, run_name=run_name, tags=tags).info.run_id
        self._client.log_batch(parent_id, params=_build_params(spec))
        for filename in outcome.files:
            subdirectory = filename.rpartition("/")[0] or None
            self._client.log_artifact(parent_id, str(directory / filename), subdirectory)
        distinct_models = collect_distinct_models(outcome)
        for cell_path, cell in iter_cells(outcome):
            child = self._log_cell(cell.name, directory / cell_path, tags | {_PARENT_TAG: parent_id})
            for model in cell.models:
                model_path = cell_path / "models" / model.role
                if model_path in distinct_models:
                    self._register_model(child, run_name, model, locate_weights(model_path))
            self._client.set_terminated(child.run_id)
        self._client.set_terminated(parent_id)
        return str(parent_id)

    def _log_cell(self, cell_name: str, directory: Path, tags: Mapping[str, str]) -> Any:
        """Create the child run for the results in `directory`, and return its `RunInfo`."""
        from mlflow.entities import Metric

        results = json.loads((directory / "results.json").read_bytes())
        spec = results["spec"]
        default_name = f"{spec['watermark']['scheme']}, {spec['train']['model']}, seed {spec['seed']}"
        timestamp_ms = int(time.time() * 1000)
        child = self._client.create_run(
            self._experiment_id, run_name=cell_name or default_name, tags=dict(tags)
        ).info
        metrics = [Metric(key, value, timestamp_ms, step) for key, value, step in _iter_metrics(results)]
        self._client.log_batch(child.run_id, metrics, _build_params(spec))
        if cell_name:
            self._client.log_artifact(child.run_id, str(directory / "report.html"))
        return child

    def _register_model(self, run_info: Any, run_name: str, model: Outcome.Model, source: Path | str) -> None:
        """Add a version of `model` to the registry. A `source` that is a directory is uploaded first."""
        if isinstance(source, Path):
            self._client.log_artifacts(run_info.run_id, str(source), f"models/{model.role}")
            source = f"{run_info.artifact_uri}/models/{model.role}"
        registered_name = f"{self._experiment_name}.{run_name}.{model.role}"
        if not self._client.search_registered_models(f"name = '{registered_name}'"):
            self._client.create_registered_model(registered_name)
        self._client.create_model_version(registered_name, source, run_info.run_id, tags=dict(model.lineage))

    def log_step(self, run_name: str, step: int, timestamp: float, values: Mapping[str, float]) -> None:
        """Append the metrics `values` at `step` to the run `run_name`, which is created on first use.

        `timestamp` is in seconds since the Unix epoch.
        """
        from mlflow.entities import Metric

        result_id = digest_json(run_name)
        runs = self._find_runs(result_id)
        if runs:
            run = runs[0]
        else:
            run = self._client.create_run(
                self._experiment_id, run_name=run_name[:_MAX_RUN_NAME_LENGTH], tags={_RESULT_TAG: result_id}
            )
        metrics = [Metric(key, value, int(timestamp * 1000), step) for key, value in values.items()]
        self._client.log_batch(run.info.run_id, metrics)
        self._client.set_terminated(run.info.run_id)

    def delete_result(self, result_id: str) -> None:
        """Delete the files and model versions of `result_id`, and mark its runs as deleted."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        for run in self._find_runs(result_id):
            for version in self._client.search_model_versions(f"run_id = '{run.info.run_id}'"):
                self._client.delete_model_version(version.name, version.version)
            repository = get_artifact_repository(run.info.artifact_uri, self._uri)
            for file_info in repository.list_artifacts():
                repository.delete_artifacts(file_info.path)
            self._client.delete_run(run.info.run_id)

    def _find_runs(self, result_id: str) -> list[Any]:
        query = f"tags.`{_RESULT_TAG}` = '{result_id}'"
        return list(self._client.search_runs([self._experiment_id], query, max_results=_MAX_SEARCH_RESULTS))


def _flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf of the nested `mapping`."""
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _build_params(spec: Mapping[str, Any]) -> list[Any]:
    from mlflow.entities import Param

    values = {
        sanitize_mlflow_key(key): str(value)
        for key, value in _flatten_mapping(spec)
        if not key.startswith("reference.")
    }
    return [Param(key, value[:_MAX_PARAM_LENGTH]) for key, value in values.items()]


def _iter_metrics(results: Mapping[str, Any]) -> Iterator[tuple[str, float, int]]:
    """Yield the key, value and step of each metric in a cell's `results`."""
    for key, value in _flatten_mapping({section: results[section] for section in _METRIC_SECTIONS}):
        if isinstance(value, int | float):
            yield sanitize_mlflow_key(key), value, 0
    for result_table in results["tables"]:
        if result_table["name"] == "volume":
            continue
        for row in result_table["rows"]:
            for column, figure in row["figures"].items():
                key_parts = ("tables", result_table["name"], row["row"], column)
                key = ".".join(part for part in key_parts if part)
                yield sanitize_mlflow_key(key), figure["value"], 0
    for audit in results["audits"]:
        for row in audit["owners"]:
            yield f"p_value.{audit['model']}.{sanitize_mlflow_key(row['owner'])}", row["p_value"], 0
    for role, training_log in results["training"].items():
        for entry in training_log:
            yield f"loss.{role}", entry["loss"], entry["step"]


def sanitize_mlflow_key(name: str) -> str:
    """Return `name` as a valid MLflow key: truncated, with invalid characters replaced by underscores."""
    return re.sub(r"[^\w.-]", "_", name)[:_MAX_KEY_LENGTH]
