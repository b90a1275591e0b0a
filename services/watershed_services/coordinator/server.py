"""`watershed serve coordinator`: starts the API server, the scheduler and the MLflow sync."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial

import grpc

from watershed.benchmark.planner import BenchmarkWorkload
from watershed.benchmark.spec import Spec
from watershed.cluster.kafka import MessageBus
from watershed.cluster.s3 import S3Client
from watershed.cluster.service import run_service, start_grpc_server
from watershed.cluster.settings import Settings, is_loopback
from watershed.contracts.v1.coordinator_pb2_grpc import add_CoordinatorServiceServicer_to_server
from watershed.contracts.v1.run_pb2 import StoredRun
from watershed.errors import WatershedError
from watershed.execution.executor import Workload, plan_workload
from watershed.execution.task_graph import Planner
from watershed_services.coordinator.api import CoordinatorServicer
from watershed_services.coordinator.auth import TokenAuthenticator
from watershed_services.coordinator.mlflow_sync import run_mlflow_sync
from watershed_services.coordinator.run_repository import RunRepository
from watershed_services.coordinator.scheduler import Scheduler
from watershed_services.coordinator.workload_admission import load_workload

MAX_CONCURRENT_CALLS = 512
# About 30 seconds. After that the scheduler repeats its step, and an API call fails as unavailable.
_MAX_S3_RETRIES = 18


def serve_coordinator(settings: Settings) -> None:
    """Run the coordinator with `settings` until its graceful shutdown completes."""
    authenticator = TokenAuthenticator(settings.tokens)
    credentials = _load_tls_credentials(settings)
    make_planner = partial(_make_planner, implementations=settings.implementations)
    with run_service("coordinator", settings) as service, closing(MessageBus(settings)) as bus:
        scratch_directory = service.scratch_directory
        repository = service.retry_until_available(lambda: RunRepository(S3Client(settings, _MAX_S3_RETRIES)))
        scheduler = service.retry_until_available(
            lambda: Scheduler(settings, bus, repository, make_planner, scratch_directory)
        )
        mlflow_thread = threading.Thread(
            target=run_mlflow_sync, args=(repository, scratch_directory, service.drain_event), daemon=True
        )
        mlflow_thread.start()
        servicer = CoordinatorServicer(settings, authenticator, repository, scheduler, scratch_directory)
        server = _create_api_server(servicer)
        start_grpc_server(server, settings.api_address, credentials)
        try:
            while True:
                service.retry_until_available(scheduler.step)
                service.set_ready(True)
        finally:
            server.stop(None).wait()
            scheduler.close()


def _make_planner(run: StoredRun, implementations: Mapping[str, str]) -> Planner:
    # The spec is parsed lazily, so that a missing plugin fails the run and not the coordinator.
    @cache
    def get_workload() -> Workload[object]:
        if run.status.is_workload:
            return load_workload(run)
        return BenchmarkWorkload(Spec.from_json(run.spec_json), run.sources)

    return lambda records: plan_workload(get_workload(), records, implementations)


def _create_api_server(servicer: CoordinatorServicer) -> grpc.Server:
    server = grpc.server(
        ThreadPoolExecutor(MAX_CONCURRENT_CALLS),
        options=[("grpc.so_reuseport", 0)],
        maximum_concurrent_rpcs=MAX_CONCURRENT_CALLS,
    )
    add_CoordinatorServiceServicer_to_server(servicer, server)
    return server


def _load_tls_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    """Return the API's TLS credentials, or None if `settings` permit plaintext.

    Raises `WatershedError` if TLS is required but not configured.
    """
    if settings.tls_cert_file and settings.tls_key_file:
        private_key = settings.tls_key_file.read_bytes()
        certificate_chain = settings.tls_cert_file.read_bytes()
        return grpc.ssl_server_credentials([(private_key, certificate_chain)])
    has_partial_tls_settings = settings.tls_cert_file or settings.tls_key_file
    if settings.plaintext or (is_loopback(settings.api_address) and not has_partial_tls_settings):
        return None
    raise WatershedError(
        f"TLS is not configured for {settings.api_address}, so tokens would be sent unencrypted. Set "
        "WATERSHED_TLS_CERT_FILE and WATERSHED_TLS_KEY_FILE, or WATERSHED_PLAINTEXT=true if a proxy or a "
        "service mesh terminates TLS."
    )
