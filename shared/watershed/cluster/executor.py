"""An executor that runs the model work of `mark`, `audit` and `watch` on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from watershed.cluster.client import Client, get_state_name
from watershed.cluster.workloads import (
    UPLOADED_MODEL_NAME,
    WorkloadWithSources,
    check_shard_count,
    decode_workload,
    encode_workload,
    iter_submessages,
)
from watershed.common import hub
from watershed.common.digests import digest_json
from watershed.common.parquet import Row
from watershed.contracts.v1.coordinator_pb2 import SubmitWorkloadRequest
from watershed.contracts.v1.run_pb2 import RUN_STATE_FAILED, RUN_STATE_FINISHED, RunStatus, Sources
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.contracts.v1.task_pb2 import Artifact, Record
from watershed.errors import ModelChangedError, WatershedError
from watershed.execution.executor import Executor, Result, Workload, plan_workload
from watershed.execution.local_executor import LocalExecutor


class ClusterExecutor(Executor):
    """Submits the workloads of workloads.proto through `client`, and runs all others on `local_executor`.

    Artifacts are stored by `local_executor`. One is sent to the cluster only if a submitted workload refers
    to it, so the inputs of scoring never are. `gc --erase-owner` finds the runs by the names in `owners`.
    """

    def __init__(self, client: Client, local_executor: LocalExecutor, owners: Sequence[str]) -> None:
        self._client = client
        self._local_executor = local_executor
        self._owners = owners
        # The shelf and the digest of each artifact that has been sent.
        self._sent_artifacts: set[tuple[str, str]] = set()
        # The files of each model directory that has been sent, by directory.
        self._sent_models: dict[str, dict[str, Artifact]] = {}

    @property
    def location(self) -> str:
        return self._client.tenant_digest

    def upload_file(self, path: Path, shelf: str) -> Artifact:
        return self._local_executor.upload_file(path, shelf)

    def upload_bytes(self, data: bytes, shelf: str) -> Artifact:
        return self._local_executor.upload_bytes(data, shelf)

    def upload_rows(self, row_type: type[Row], rows: Iterable[Row], shelf: str) -> Artifact:
        return self._local_executor.upload_rows(row_type, rows, shelf)

    def download_bytes(self, artifact: Artifact) -> bytes:
        return self._local_executor.download_bytes(artifact)

    def download_rows(self, row_type: type[Row], shards: Iterable[Artifact]) -> list[Row]:
        return self._local_executor.download_rows(row_type, shards)

    def run(self, workload: Workload[Result], on_record: Callable[[Record], None] = lambda _: None) -> Result:
        message = encode_workload(workload)
        if message is None:
            return self._local_executor.run(workload, on_record)
        check_shard_count(message)
        request = SubmitWorkloadRequest(workload=message, owners=self._owners)
        if request.workload.draft.params.HasField("gate_sites"):
            # The gate reads only the scheme's parameters. With no fingerprint, a worker needs no key file.
            request.workload.draft.params.keys[0].ClearField("fingerprint")
        self._send_inputs(request)
        submission = self._client.submit_workload(request)
        records = self._collect_records(submission.status.id, on_record)
        submitted_workload = WorkloadWithSources(
            decode_workload(request.workload, type(workload)), Sources(uploads=request.uploads)
        )
        plan = plan_workload(submitted_workload, records, submission.implementations)
        if plan.ready:
            raise WatershedError(
                f"The run {submission.status.id} finished with other tasks than this client planned. Use the "
                "cluster's version of Watershed."
            )
        result: Result = plan.result
        return result

    def _send_inputs(self, request: SubmitWorkloadRequest) -> None:
        """Upload the artifacts and the model directories of `request`, and replace its paths of models."""
        for artifact in iter_submessages(request.workload, Artifact):
            if (artifact.shelf, artifact.digest) not in self._sent_artifacts:
                path = self._local_executor.store.get_artifact_path(artifact)
                self._client.upload_artifact(path, artifact.shelf)
                self._sent_artifacts.add((artifact.shelf, artifact.digest))
        for model in iter_submessages(request.workload, ModelRef):
            if hub.is_local_model(model):
                files = self._send_model(model.name)
                model.name = UPLOADED_MODEL_NAME
                model.revision = digest_json({name: artifact.digest for name, artifact in files.items()})
                for name, artifact in files.items():
                    request.uploads[f"uploads/{model.revision}/{name}"].CopyFrom(artifact)

    def _send_model(self, directory: str) -> Mapping[str, Artifact]:
        if directory not in self._sent_models:
            self._sent_models[directory] = {
                name: self._client.upload_artifact(path, "uploads")
                for name, path in hub.list_model_files(Path(directory)).items()
            }
        return self._sent_models[directory]

    def _collect_records(self, run_id: str, on_record: Callable[[Record], None]) -> dict[str, Record]:
        """Return the records of the run `run_id` by task id. Pass each to `on_record` after its download."""
        records: dict[str, Record] = {}

        def iter_statuses() -> Iterator[RunStatus]:
            for update in self._client.follow_workload(run_id):
                if update.HasField("status"):
                    yield update.status
                elif update.record.task_id not in records:
                    self._download_outputs(update.record)
                    records[update.record.task_id] = update.record
                    on_record(update.record)

        try:
            status = self._local_executor.progress.show_cluster_run(iter_statuses())
        except BaseException:
            # The run would otherwise continue to send paid queries, for example after Ctrl-C.
            with suppress(WatershedError):
                self._client.cancel(run_id)
            raise
        _raise_unless_finished(status)
        return records

    def _download_outputs(self, record: Record) -> None:
        path = self._local_executor.environment.scratch_directory / "download"
        for artifact in record.outputs.values():
            self._client.download_artifact(artifact, path)
            self._local_executor.store.put(path, artifact.shelf, move=True)


def _raise_unless_finished(status: RunStatus) -> None:
    if status.state == RUN_STATE_FAILED:
        error_class = ModelChangedError if status.failure.model_changed else WatershedError
        raise error_class(f"{status.failure.stage}: {status.failure.cause}")
    if status.state != RUN_STATE_FINISHED:
        raise WatershedError(
            f"The run {status.id} was {get_state_name(status.state)}. Run the command again to resume."
        )
