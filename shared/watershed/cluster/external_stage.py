"""Runs a task in an external program that serves the stage's gRPC contract."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import grpc
from google.protobuf.message import Message

from watershed.contracts.v1.stage_service_pb2 import DescribeRequest, RunRequest, RunResponse
from watershed.contracts.v1.stage_service_pb2_grpc import StageServiceStub
from watershed.contracts.v1.task_pb2 import Summary
from watershed.errors import TransientError, WatershedError
from watershed.execution.stage import Stage, StageContext
from watershed.watermark.key_file import write_keys

_STARTUP_TIMEOUT_SECONDS = 60
_PROGRESS_INTERVAL_SECONDS = 0.5


class ExternalStageRunner:
    """A `StageRunner` that calls the program at `address`, which has the form unix:PATH.

    The program must accept calls within `startup_timeout_seconds`.
    """

    def __init__(self, address: str, startup_timeout_seconds: float = _STARTUP_TIMEOUT_SECONDS) -> None:
        if not address.startswith("unix:"):
            raise WatershedError(f"The address of an external stage must be unix:PATH, got {address!r}.")
        self._address = address
        self._startup_timeout_seconds = startup_timeout_seconds
        # By default gRPC sends the socket's path as the authority, which some servers reject.
        options = [("grpc.default_authority", "localhost"), ("grpc.max_reconnect_backoff_ms", 1000)]
        self._stub = StageServiceStub(grpc.insecure_channel(address, options))

    def check_serves_stage(self, stage: Stage) -> None:
        """Wait for the program to start, and raise unless it serves `stage`."""
        try:
            description = self._stub.Describe(
                DescribeRequest(), wait_for_ready=True, timeout=self._startup_timeout_seconds
            )
        except grpc.RpcError as error:
            raise TransientError(
                f"The Describe call to {self._address} failed. Start the external stage on that socket."
            ) from error
        if description.stage != stage.name:
            raise WatershedError(
                f"{self._address} serves {description.stage!r}, not {stage.name}. Check the container image."
            )

    def __call__(self, stage: Stage, params: Message, context: StageContext) -> Summary:
        """Run `stage` with `params` on the directories of `context`, and return the program's summary."""
        self.check_serves_stage(stage)
        request = _build_run_request(params, context)
        try:
            for response in self._iter_responses(request, context):
                if response.HasField("summary"):
                    return response.summary
                if response.checkpoint_written and context.checkpoint:
                    context.checkpoint.save()
        except grpc.RpcError as error:
            is_permanent = error.code() == grpc.StatusCode.INVALID_ARGUMENT
            error_type = WatershedError if is_permanent else TransientError
            raise error_type(f"The external stage returned {error.code().name}: {error.details()}") from error
        raise WatershedError(
            "The external stage closed its response stream with no summary. It must send the summary as the "
            "last message."
        )

    def _iter_responses(self, request: RunRequest, context: StageContext) -> Iterator[RunResponse]:
        """Yield the program's responses to `request`.

        Progress is reported even while no response arrives, because `context.progress` raises on a stop
        request.
        """
        call = self._stub.Run(request)
        completed_fraction = 0.0
        with ThreadPoolExecutor(1) as executor:
            try:
                while True:
                    response_future = executor.submit(next, call, None)
                    while wait([response_future], _PROGRESS_INTERVAL_SECONDS).not_done:
                        context.progress(completed_fraction)
                    response = response_future.result()
                    if response is None:
                        return
                    if response.HasField("progress"):
                        completed_fraction = response.progress
                    context.progress(completed_fraction)
                    yield response
            finally:
                call.cancel()


def _build_run_request(params: Message, context: StageContext) -> RunRequest:
    """Return the request for a task, after writing the keys of `context` to files for the program."""
    request = RunRequest(inputs=str(context.inputs), outputs=str(context.outputs))
    request.params.Pack(params)
    if context.keys:
        key_paths = write_keys(context.keys, context.inputs.parent / "keys", keep_fingerprints=True)
        request.key_files.extend(str(path) for path in key_paths)
    if context.checkpoint:
        request.checkpoint = str(context.checkpoint.path)
    return request
