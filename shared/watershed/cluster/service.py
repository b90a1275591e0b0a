"""The runtime of every service: JSON logs, health checks, metrics, scratch space and a drain on SIGTERM."""

import logging
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from kafka.errors import KafkaError
from minio.error import MinioException
from tenacity import RetryCallState, Retrying, retry_if_exception_type, sleep_using_event, wait_fixed
from urllib3.exceptions import HTTPError

from watershed.cluster.settings import Settings
from watershed.common.atomic_files import lock_scratch_directory
from watershed.common.json_logging import configure_json_logging
from watershed.errors import TaskStopped, WatershedError

# The errors that occur while Kafka or S3 is down or not yet provisioned.
OUTAGE_ERRORS = (KafkaError, MinioException, HTTPError)
_OUTAGE_RETRY_INTERVAL_SECONDS = 1

_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


class Service:
    """The process-wide state of a running service.

    Only this process uses `scratch_directory`. A termination signal sets `drain_event`. The entries of
    `log_fields` are added to every log record. Readiness is published through `health_servicer`.
    """

    def __init__(
        self,
        scratch_directory: Path,
        drain_event: threading.Event,
        log_fields: dict[str, str],
        health_servicer: health.HealthServicer,
    ) -> None:
        self.scratch_directory = scratch_directory
        self.drain_event = drain_event
        self.log_fields = log_fields
        self._health_servicer = health_servicer
        self._retrying = Retrying(
            retry=retry_if_exception_type(OUTAGE_ERRORS),
            wait=wait_fixed(_OUTAGE_RETRY_INTERVAL_SECONDS),
            sleep=sleep_using_event(drain_event),
            before=self._raise_if_draining,
            before_sleep=self._report_outage,
        )

    def set_ready(self, is_ready: bool) -> None:
        """Report `is_ready` as the health service "ready". The service "" reports liveness."""
        statuses = health_pb2.HealthCheckResponse
        self._health_servicer.set("ready", statuses.SERVING if is_ready else statuses.NOT_SERVING)

    def retry_until_available(self, operation: Callable[[], _Result]) -> _Result:
        """Return the result of `operation`, retrying it for as long as it raises one of `OUTAGE_ERRORS`.

        Once the service is draining, raise `TaskStopped` instead of starting an attempt.
        """
        return self._retrying(operation)

    def _raise_if_draining(self, _: RetryCallState) -> None:
        if self.drain_event.is_set():
            raise TaskStopped

    def _report_outage(self, retry_state: RetryCallState) -> None:
        assert retry_state.outcome is not None
        self.set_ready(False)
        log.warning("Waiting for Kafka and S3: %s", retry_state.outcome.exception())


def start_grpc_server(
    server: grpc.Server, address: str, credentials: grpc.ServerCredentials | None = None
) -> None:
    """Start `server` on `address`, with TLS unless `credentials` is None."""
    try:
        if credentials is None:
            port = server.add_insecure_port(address)
        else:
            port = server.add_secure_port(address, credentials)
    except RuntimeError as error:
        raise WatershedError(
            f"Cannot listen on {address}. Check that the port is free, and that any certificate is valid."
        ) from error
    server.start()
    host, _, _ = address.rpartition(":")
    log.info("Listening on %s:%d", host, port)


@contextmanager
def run_service(service_name: str, settings: Settings) -> Iterator[Service]:
    """Set up logging, signal handlers, health checks and metrics from `settings`, and yield the `Service`.

    Log records carry `service_name`. The block exits without an error if it raises `TaskStopped` in a drain.
    """
    log_fields = {"service": service_name}
    configure_json_logging(log_fields)
    drain_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: drain_event.set())
    with ExitStack() as exit_stack:
        scratch_root = settings.scratch or Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        scratch_directory = exit_stack.enter_context(lock_scratch_directory(scratch_root.resolve()))
        health_servicer = health.HealthServicer()
        service = Service(scratch_directory, drain_event, log_fields, health_servicer)
        service.set_ready(False)
        health_server = _start_health_server(health_servicer, settings.health_address)
        exit_stack.callback(health_server.stop, None)
        _start_metrics_server(settings.metrics_address)
        try:
            yield service
        except TaskStopped:
            log.info("Drained")


def _start_health_server(health_servicer: health.HealthServicer, address: str) -> grpc.Server:
    # Health checks have a separate server, because the gRPC probes of Kubernetes cannot use TLS.
    server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.so_reuseport", 0)])
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    start_grpc_server(server, address)
    return server


def _start_metrics_server(address: str) -> None:
    host, _, port = address.rpartition(":")
    prometheus_client.start_http_server(int(port), host.strip("[]"))
