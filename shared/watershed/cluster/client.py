"""The Python client of the coordinator's gRPC API."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import grpc
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from watershed.benchmark.export import restrict_if_private
from watershed.benchmark.sources import find_weight_files, pack_as_single_file
from watershed.benchmark.spec.loading import read_spec
from watershed.cluster.settings import is_loopback
from watershed.common import hub
from watershed.common.atomic_files import PathLike, reserve_temporary_path
from watershed.common.digests import digest_file, digest_json
from watershed.contracts.v1 import coordinator_pb2 as pb
from watershed.contracts.v1.coordinator_pb2_grpc import CoordinatorServiceStub
from watershed.contracts.v1.run_pb2 import RUN_STATE_RUNNING, RunState, RunStatus
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.errors import TransientError, WatershedError
from watershed.execution.store import prepare_artifact_path
from watershed.ledger.key_state import record_benchmark_use

CHUNK_BYTES = 1 << 20
_RECONNECT_INTERVAL_SECONDS = 0.3
_RECONNECT_TIMEOUT_SECONDS = 600
_CHANNEL_OPTIONS = [("grpc.max_reconnect_backoff_ms", 1000), ("grpc.keepalive_time_ms", 330_000)]


def get_state_name(state: RunState) -> str:
    """Return the lower-case name of `state`, such as "finished"."""
    return str(RunState.Name(state)).removeprefix("RUN_STATE_").lower()


class Client:
    """A connection to the coordinator at `url`, authenticated by `token`. Use it as a context manager.

    `ca_file` contains the certificate authority that signed the coordinator's certificate. The arguments
    default to WATERSHED_URL, WATERSHED_TOKEN and WATERSHED_CA_FILE.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, ca_file: PathLike | None = None
    ) -> None:
        self._url = url or os.environ.get("WATERSHED_URL", "")
        self._channel = _open_channel(self._url, ca_file or os.environ.get("WATERSHED_CA_FILE"))
        token = (token or os.environ.get("WATERSHED_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise WatershedError(
                "The token is empty or is not printable ASCII. "
                "Set WATERSHED_TOKEN to the token that the cluster's operator issued."
            )
        self._stub = CoordinatorServiceStub(self._channel)
        self._metadata = [("authorization", f"Bearer {token}")]
        # Identifies the cluster and the tenant, without revealing the token.
        self.tenant_digest = digest_json(self._url, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def submit(self, spec: PathLike, *, seed: int | None = None) -> RunStatus:
        """Start a run of the spec file `spec`, and return its status. `seed` overrides the spec's seed.

        The spec's corpus files and local models are uploaded first.
        """
        parsed_spec = read_spec(Path(spec), seed)
        spec_directory = Path(spec).parent
        record_benchmark_use(parsed_spec.key_fingerprints)
        request = pb.SubmitRequest(spec_json=parsed_spec.to_json())
        local_models = [
            name for name in parsed_spec.models if hub.is_local_model(hub.resolve_model(name, spec_directory))
        ]
        with self._translate_rpc_errors():
            for name in parsed_spec.files:
                with pack_as_single_file(name, spec_directory) as path:
                    request.corpus.append(self._upload_file(path, "corpus"))
            for name in {*local_models, *parsed_spec.weights}:
                for relative_path, path in find_weight_files(name, spec_directory).items():
                    artifact = self._upload_file(path, "uploads")
                    request.models[name].files[relative_path].CopyFrom(artifact)
            response: pb.SubmitResponse = self._stub.Submit(request, metadata=self._metadata)
        return response.status

    def runs(self) -> list[RunStatus]:
        """Return the status of each of the tenant's runs, newest first."""
        with self._translate_rpc_errors():
            responses = self._stub.List(pb.ListRequest(), metadata=self._metadata)
            return [response.status for response in responses]

    def follow(self, run_id: str) -> Iterator[RunStatus]:
        """Yield the current status of the run `run_id` and each status update, until the run ends.

        A connection that breaks after the first status is retried for 10 minutes, so the iterator survives
        a restart of the coordinator.
        """
        for update in self._follow_updates(pb.FollowRequest(run_id=run_id)):
            yield update.status

    def status(self, run_id: str) -> RunStatus:
        """Return the current status of the run `run_id`."""
        return next(self.follow(run_id))

    def wait(self, run_id: str) -> RunStatus:
        """Block until the run `run_id` ends, and return its final status."""
        return deque(self.follow(run_id), maxlen=1).pop()

    def cancel(self, run_id: str) -> RunStatus:
        """Cancel the run `run_id` if it is running, and return its status."""
        request = pb.CancelRequest(run_id=run_id)
        with self._translate_rpc_errors():
            response: pb.CancelResponse = self._stub.Cancel(request, metadata=self._metadata)
        return response.status

    def fetch(self, run_id: str, out: PathLike) -> Path:
        """Download the files of the finished run `run_id` into the directory `out`, and return its path.

        Keys and models are not downloaded. If `out` already has one of the files with different contents,
        this raises `WatershedError` and writes nothing.
        """
        with self._translate_rpc_errors(), reserve_temporary_path(Path(out, "new")) as download_directory:
            download_directory.mkdir()
            responses = self._stub.Fetch(pb.FetchRequest(run_id=run_id), metadata=self._metadata)
            for relative_path, file_responses in groupby(responses, lambda response: response.name):
                with prepare_artifact_path(download_directory, relative_path).open("wb") as file:
                    file.writelines(response.chunk for response in file_responses)
            _move_downloaded_files(download_directory, Path(out), run_id)
        return Path(out)

    def gc(
        self, *, keep_days: float | None = None, erase_owner: str | None = None, dry_run: bool = False
    ) -> pb.CollectResponse:
        """Delete runs and the objects that no other run references, and return a summary of the deletions.

        Pass either `keep_days`, to delete the runs that ended more than that many days ago, or
        `erase_owner`, to delete the runs that contain that owner's text. With `dry_run`, nothing is deleted.
        """
        if (keep_days is None) == (erase_owner is None):
            raise WatershedError(
                f"Pass exactly one of keep_days and erase_owner, got {keep_days!r} and {erase_owner!r}."
            )
        request = pb.CollectRequest(keep_days=keep_days, erase_owner=erase_owner, dry_run=dry_run)
        with self._translate_rpc_errors():
            response: pb.CollectResponse = self._stub.Collect(request, metadata=self._metadata)
        return response

    def upload_artifact(self, path: Path, shelf: str) -> Artifact:
        """Store the file at `path` on `shelf`, as an input of a workload."""
        with self._translate_rpc_errors():
            return self._upload_file(path, shelf)

    def submit_workload(self, request: pb.SubmitWorkloadRequest) -> pb.SubmitWorkloadResponse:
        """Start a run of the workload in `request`, whose inputs have been uploaded."""
        with self._translate_rpc_errors():
            response: pb.SubmitWorkloadResponse = self._stub.SubmitWorkload(request, metadata=self._metadata)
        return response

    def follow_workload(self, run_id: str) -> Iterator[pb.FollowResponse]:
        """Yield the statuses and task records of the workload's run `run_id`, until it ends.

        It reconnects like `follow`, and then yields the earlier records again.
        """
        return self._follow_updates(pb.FollowRequest(run_id=run_id, include_records=True))

    def download_artifact(self, artifact: Artifact, path: Path) -> None:
        """Write `artifact`, an output of a workload, to `path`. A broken connection is retried."""
        for attempt in _make_reconnect_policy():
            with attempt, self._translate_rpc_errors(), path.open("wb") as file:
                responses = self._stub.Download(
                    pb.DownloadRequest(artifact=artifact), metadata=self._metadata
                )
                file.writelines(response.chunk for response in responses)
        if digest_file(path) != artifact.digest:
            raise WatershedError(f"The download of {artifact.digest} is corrupt. Run the command again.")

    @contextmanager
    def _translate_rpc_errors(self) -> Iterator[None]:
        """Convert a connection failure to `TransientError`, and other gRPC errors to `WatershedError`."""
        try:
            yield
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise TransientError(
                    f"No response from {self._url}: {error.details()}\n"
                    "Check WATERSHED_URL and WATERSHED_CA_FILE."
                ) from None
            raise WatershedError(error.details()) from None

    def _upload_file(self, path: Path, shelf: str) -> Artifact:
        with path.open("rb") as file:
            chunks = iter(partial(file.read, CHUNK_BYTES), b"")
            chunk_requests = (pb.UploadRequest(chunk=chunk) for chunk in chunks)
            requests = chain([pb.UploadRequest(shelf=shelf)], chunk_requests)
            response: pb.UploadResponse = self._stub.Upload(requests, metadata=self._metadata)
        return response.artifact

    def _follow_updates(self, request: pb.FollowRequest) -> Iterator[pb.FollowResponse]:
        updates = self._connect_update_stream(request)
        while True:
            with suppress(TransientError):
                for update in updates:
                    yield update
                    if update.HasField("status") and update.status.state != RUN_STATE_RUNNING:
                        return
            time.sleep(_RECONNECT_INTERVAL_SECONDS)
            updates = _make_reconnect_policy()(self._connect_update_stream, request)

    def _connect_update_stream(self, request: pb.FollowRequest) -> Iterator[pb.FollowResponse]:
        """Return the stream for `request`. Block until its first message, so connection errors raise."""
        updates = self._iter_updates(request)
        first_updates = list(islice(updates, 1))
        return chain(first_updates, updates)

    def _iter_updates(self, request: pb.FollowRequest) -> Iterator[pb.FollowResponse]:
        with self._translate_rpc_errors():
            yield from self._stub.Follow(request, metadata=self._metadata)


def _make_reconnect_policy() -> Retrying:
    return Retrying(
        retry=retry_if_exception_type(TransientError),
        wait=wait_fixed(_RECONNECT_INTERVAL_SECONDS),
        stop=stop_after_delay(_RECONNECT_TIMEOUT_SECONDS),
        reraise=True,
    )


def _open_channel(url: str, ca_file: PathLike | None) -> grpc.Channel:
    url_parts = urlsplit(url)
    if url_parts.scheme == "https":
        root_certificates = Path(ca_file).read_bytes() if ca_file else None
        credentials = grpc.ssl_channel_credentials(root_certificates)
        return grpc.secure_channel(url_parts.netloc, credentials, _CHANNEL_OPTIONS)
    if url_parts.scheme == "http" and is_loopback(url_parts.netloc):
        return grpc.insecure_channel(url_parts.netloc, _CHANNEL_OPTIONS)
    raise WatershedError(
        "Invalid coordinator URL. Set WATERSHED_URL to https://HOST:PORT. http:// is allowed only for "
        "localhost."
    )


def _move_downloaded_files(download_directory: Path, output_directory: Path, run_id: str) -> None:
    """Move all files from `download_directory` to `output_directory`, or none if any of them conflicts."""
    destination_paths = {
        path: output_directory / path.relative_to(download_directory)
        for path in download_directory.rglob("*")
        if path.is_file()
    }
    for source_path, destination_path in destination_paths.items():
        if destination_path.exists() and digest_file(destination_path) != digest_file(source_path):
            raise WatershedError(
                f"{destination_path} exists with different contents. "
                f"Run `watershed status {run_id} --out NEW_DIR`."
            )
    for source_path, destination_path in destination_paths.items():
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        restrict_if_private(source_path)
        source_path.replace(destination_path)
