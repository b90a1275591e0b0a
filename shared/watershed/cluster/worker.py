"""`watershed serve STAGE`: consumes a stage's tasks from Kafka, and executes them against S3."""

import logging
import os
import re
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

from google.protobuf.message import DecodeError, Message
from prometheus_client import Counter, Gauge, Histogram

from watershed import plugins
from watershed.cluster.consumer import TaskConsumer
from watershed.cluster.endpoints import authorize_endpoint
from watershed.cluster.external_stage import ExternalStageRunner
from watershed.cluster.kafka import DEAD_LETTERS_TOPIC, EVENTS_TOPIC, MessageBus
from watershed.cluster.leases import TaskLease
from watershed.cluster.s3 import TENANT_PATTERN, S3Client
from watershed.cluster.s3_store import ArtifactUnavailableError, S3Store, get_running_marker_key
from watershed.cluster.service import OUTAGE_ERRORS, Service, run_service
from watershed.cluster.settings import Settings
from watershed.contracts.v1.messages_pb2 import Assignment, Claim, DeadLetter, Event
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.task_pb2 import Record, Task
from watershed.errors import ModelChangedError, TaskStopped, TransientError, WatershedError
from watershed.execution.stage import Stage
from watershed.execution.task import (
    TaskEnvironment,
    execute_task,
    get_code_version,
    has_valid_id,
    unpack_params,
)

# At the first heartbeat of a running task, the worker leaves the consumer group.
_HEARTBEAT_INTERVAL_SECONDS = 1.0
_MAX_SHORT_TASK_SECONDS = 0.1
_MAX_REQUEUE_DELAY_SECONDS = 2.0
_CACHE_IDLE_TIMEOUT_SECONDS = 60
_MAX_CAUSE_CHARACTERS = 2000

_TASK_COUNTER = Counter("watershed_tasks", "Messages handled, by outcome.", ["outcome"])
_DURATION_HISTOGRAM = Histogram(
    "watershed_task_seconds",
    "Duration of finished tasks.",
    buckets=[4.0**exponent for exponent in range(-3, 9)],
)
_BUSY_GAUGE = Gauge("watershed_busy", "1 while a task runs.")

log = logging.getLogger(__name__)


def serve_stage(stage_name: str, settings: Settings) -> None:
    """Run a worker for the stage `stage_name` with `settings`, until it drains."""
    stage: Stage = plugins.load("stages", stage_name)
    if bool(settings.replacement) != (stage_name in settings.implementations):
        raise WatershedError(
            f"Set both WATERSHED_REPLACEMENT and {stage_name} in WATERSHED_IMPLEMENTATIONS, or neither."
        )
    if not settings.replacement:
        stage.check_installed()
        if settings.gpus and "torch" in stage.requires:
            # It is resolved by name, because the images of the other stages have no torch.
            resolve_name("watershed.engine.device:check_gpu_count")(settings.gpus)
    settings = _resolve_paths(settings)
    with run_service(stage_name, settings) as service, closing(MessageBus(settings)) as bus:
        # transformers treats a Hub id as a path if the working directory has a directory of that name.
        os.chdir(service.scratch_directory)
        Worker(stage, settings, service, bus).run()


def _resolve_paths(settings: Settings) -> Settings:
    """Return `settings` with absolute paths, which stay valid when the working directory changes."""
    absolute_paths = {}
    for field_name in ("keys", "api_keys", "exports", "ca_file"):
        path = getattr(settings, field_name)
        if path is not None:
            absolute_paths[field_name] = path.resolve()
    return settings.model_copy(update=absolute_paths)


@dataclass
class _Attempt:
    """One execution of an assignment. The task's thread and the worker's main thread share it."""

    assignment: Assignment
    store: S3Store
    lease: TaskLease
    completed_fraction: float = 0.0
    stop_requested: bool = False

    def report_progress(self, completed_fraction: float) -> None:
        """Record `completed_fraction`, and raise `TaskStopped` in the task's thread on a stop request."""
        self.completed_fraction = completed_fraction
        if self.stop_requested:
            raise TaskStopped


class Worker:
    """Executes the tasks of `stage` one at a time, and reports their events on `bus`.

    Each message has an outcome, such as "done" or "retried", which is logged and counted in the metrics.
    """

    def __init__(self, stage: Stage, settings: Settings, service: Service, bus: MessageBus) -> None:
        self._stage = stage
        self._settings = settings
        self._service = service
        self._bus = bus
        self._s3_client = S3Client(settings)
        self._consumer = TaskConsumer(bus, stage.name, settings)
        self._external_runner = ExternalStageRunner(settings.replacement) if settings.replacement else None
        self._task_executor = ThreadPoolExecutor(1)
        self._cache_directory = service.scratch_directory / ".cache"
        # By partition, the offset and label of the last task, if it took under `_MAX_SHORT_TASK_SECONDS`.
        self._short_tasks: dict[int, tuple[int, str]] = {}
        # This is None if no task has run since the cache was deleted.
        self._last_task_end_time: float | None = None
        # The time at which each running marker was last found, by key.
        self._marker_check_times: dict[str, float] = {}

    def run(self) -> None:
        """Process messages until the service drains, and then raise `TaskStopped`."""
        self._wait_for_dependencies()
        try:
            while True:
                self._service.retry_until_available(self._process_next_message)
        finally:
            self._consumer.leave_group()

    def _wait_for_dependencies(self) -> None:
        non_retrying_client = S3Client(self._settings, max_retries=0)

        def probe_dependencies() -> None:
            self._bus.count_partitions(EVENTS_TOPIC)
            non_retrying_client.get_size("running/none")

        self._service.retry_until_available(probe_dependencies)

    def _process_next_message(self) -> None:
        try:
            message = self._consumer.poll_message()
            self._service.set_ready(True)
            if message is None:
                self._delete_idle_cache()
            else:
                self._handle_message(message)
        except OUTAGE_ERRORS:
            # Leaving the group makes Kafka redeliver the unacknowledged messages.
            self._consumer.leave_group()
            raise
        finally:
            self._service.log_fields.pop("run_id", None)
            self._service.log_fields.pop("task_id", None)

    def _delete_idle_cache(self) -> None:
        if self._last_task_end_time is None:
            return
        if time.monotonic() - self._last_task_end_time > _CACHE_IDLE_TIMEOUT_SECONDS:
            shutil.rmtree(self._cache_directory, ignore_errors=True)
            self._last_task_end_time = None

    def _handle_message(self, message: Any) -> None:
        assignment = self._parse_assignment(message)
        if assignment is None:
            self._send_dead_letter(message, Assignment(), "It is not an assignment for this stage.")
            outcome = "malformed"
        elif 0 < assignment.not_before - time.time() <= 2 * _MAX_REQUEUE_DELAY_SECONDS:
            self._consumer.defer_message(message, assignment.not_before)
            return
        else:
            self._service.log_fields.update(run_id=assignment.run_id, task_id=assignment.task.id)
            outcome = self._process_assignment(message, assignment)
        _TASK_COUNTER.labels(outcome).inc()
        log.log(logging.DEBUG if outcome == "postponed" else logging.INFO, outcome)
        self._consumer.acknowledge_message(message)

    def _parse_assignment(self, message: Any) -> Assignment | None:
        """Return the assignment in `message`, or None unless it is a valid assignment for this stage."""
        with suppress(DecodeError):
            assignment = Assignment.FromString(message.value or b"")
            if (
                re.fullmatch(TENANT_PATTERN, assignment.tenant)
                and re.fullmatch("[0-9a-f]{16}", assignment.run_id)
                and re.fullmatch("[0-9a-f]{64}", assignment.task.id)
                and assignment.task.stage == self._stage.name
                and has_valid_id(assignment.task)
            ):
                return assignment
        return None

    def _process_assignment(self, message: Any, assignment: Assignment) -> str:
        """Execute, skip or defer the task of `assignment`, and return the outcome."""
        if not self._is_run_active(assignment):
            return "dropped"
        store = S3Store(self._s3_client, assignment.tenant, self._cache_directory)
        lease = TaskLease(store, assignment.task, assignment.run_id, self._settings)
        # Executing a short task twice costs less than a lookup and a lease for each one. If the task is long
        # after all, they happen at its first heartbeat. Only the worker that executed the partition's
        # previous message skips them, so a task that is redelivered after a crash has its attempts counted.
        previous_short_task = self._short_tasks.pop(message.partition, None)
        is_expected_short = previous_short_task == (message.offset - 1, assignment.task.label)
        if assignment.not_before or lease.is_shared or not is_expected_short:
            # The claim is read first, because a worker writes the record and then deletes its claim.
            lease.load_claim()
            if store.get_record(assignment.task):
                self._send_event(assignment, finished=True)
                return "cached"
            if not lease.is_blocked and lease.attempt_number > self._settings.max_attempts:
                self._report_permanent_failure(message, assignment, lease.claim)
                return "failed"
            if lease.is_blocked or not lease.acquire_lease() or not lease.confirm_lease():
                self._requeue_assignment(message, assignment)
                return "postponed"
        return self._run_attempt(message, _Attempt(assignment, store, lease))

    def _run_attempt(self, message: Any, attempt: _Attempt) -> str:
        """Execute `attempt`, update its lease, report its result, and return the outcome."""
        start_time = time.monotonic()
        try:
            record = self._execute_with_heartbeats(attempt)
        except ArtifactUnavailableError as error:
            attempt.lease.release_lease()
            self._send_event(attempt.assignment, lost=error.artifact)
            return "lost input"
        except TaskStopped:
            attempt.lease.release_lease()
            self._requeue_assignment(message, attempt.assignment)
            return "stopped"
        except Exception as error:
            return self._handle_failure(message, attempt, error)
        if time.monotonic() - start_time < _MAX_SHORT_TASK_SECONDS:
            self._short_tasks[message.partition] = (message.offset, attempt.assignment.task.label)
        _DURATION_HISTOGRAM.observe(record.seconds)
        attempt.lease.delete_claim()
        self._send_event(attempt.assignment, finished=True)
        return "done"

    def _handle_failure(self, message: Any, attempt: _Attempt, error: Exception) -> str:
        """Record that `attempt` raised `error`, retry or fail its task, and return the outcome."""
        lease = attempt.lease
        lease.load_claim()
        is_expected = isinstance(error, WatershedError)
        description = str(error) if is_expected else f"{type(error).__name__}: {error}"
        cause = description[:_MAX_CAUSE_CHARACTERS]
        log.warning("Attempt %d failed: %s", lease.attempt_number, cause, exc_info=not is_expected)
        is_retryable = not is_expected or isinstance(error, TransientError)
        is_permanent = not is_retryable or lease.attempt_number >= self._settings.max_attempts
        lease.record_failure(cause, is_permanent, isinstance(error, ModelChangedError))
        if is_permanent:
            self._report_permanent_failure(message, attempt.assignment, lease.claim)
            return "failed"
        self._requeue_assignment(message, attempt.assignment)
        return "retried"

    def _execute_with_heartbeats(self, attempt: _Attempt) -> Record:
        """Execute the task of `attempt` on the task thread, and return its record."""
        task = attempt.assignment.task
        self._check_can_execute(task)
        self._cache_directory.mkdir(exist_ok=True)
        environment = self._build_environment(attempt.store)
        log.info("started")
        with _BUSY_GAUGE.track_inprogress():
            future = self._task_executor.submit(execute_task, task, environment, attempt.report_progress)
            self._send_heartbeats(attempt, future)
        self._last_task_end_time = time.monotonic()
        return future.result()

    def _build_environment(self, store: S3Store) -> TaskEnvironment:
        settings = self._settings
        return TaskEnvironment(
            store,
            self._service.scratch_directory,
            key_paths=[settings.keys / store.tenant] if settings.keys else [],
            export_directory=settings.exports,
            checkpoint_seconds=settings.checkpoint_seconds,
            is_draining=self._service.drain_event.is_set,
            external_runner=self._external_runner,
            prepare_params=partial(self._bind_api_key, store.tenant),
        )

    def _bind_api_key(self, tenant: str, params: Message) -> None:
        """Replace the name of an API key in `params` with the path of that key of `tenant`.

        A task for a foreign server thus selects no environment variable and no other file.
        """
        if not isinstance(params, GenerateParams) or not params.server.HasField("foreign"):
            return
        key_name = authorize_endpoint(self._settings, tenant, params.server)
        foreign = params.server.foreign
        foreign.key_variable = ""
        foreign.key_file = ""
        if key_name is None:
            return
        key_directory = self._settings.api_keys
        if key_directory is None or not (key_directory / tenant / key_name / "key").is_file():
            raise WatershedError(
                f"The API key {key_name} is not in this worker's WATERSHED_API_KEYS. Ask the operator to "
                "mount it."
            )
        foreign.key_file = str(key_directory / tenant / key_name / "key")

    def _send_heartbeats(self, attempt: _Attempt, future: Future[Record]) -> None:
        """Renew the lease of `attempt` and report its progress until `future` is done.

        A stop is requested if the task already has a record, the lease is blocked, or its run has ended.
        """
        assignment = attempt.assignment
        renewal_interval_seconds = self._settings.lease_seconds / 3 - _HEARTBEAT_INTERVAL_SECONDS
        next_renewal_time = 0.0
        while wait([future], _HEARTBEAT_INTERVAL_SECONDS).not_done:
            # The task continues during an outage, which may end before the task does.
            with suppress(*OUTAGE_ERRORS):
                if not attempt.lease.is_loaded:
                    attempt.lease.load_claim()
                    if attempt.store.get_record(assignment.task):
                        attempt.stop_requested = True
                if time.monotonic() >= next_renewal_time:
                    next_renewal_time = time.monotonic() + renewal_interval_seconds
                    if not attempt.lease.acquire_lease():
                        attempt.stop_requested = True
                self._consumer.leave_group()
                if not self._is_run_active(assignment):
                    attempt.stop_requested = True
                self._send_event(assignment, progress=attempt.completed_fraction)

    def _check_can_execute(self, task: Task) -> None:
        """Raise if `task` needs another version of the stage, or a server that is not on the allowlist."""
        worker_code = get_code_version(task.stage, self._settings.implementations.get(task.stage, ""))
        if task.code != worker_code:
            raise TransientError(
                f"The task requires code version {task.code}, but this worker has {worker_code}. Run the "
                "coordinator and the workers with the same version of Watershed and the same "
                "WATERSHED_IMPLEMENTATIONS."
            )
        params = unpack_params(task)
        if not isinstance(params, GenerateParams):
            return
        # `_bind_api_key` checks a foreign server against the allowlist of endpoints.
        server_url = "" if params.server.HasField("foreign") else params.server.url
        for url in (server_url, params.judge.url, params.propose.url):
            if url and url not in self._settings.servers:
                raise WatershedError(
                    f"{url} is not in this worker's WATERSHED_SERVERS. Add the URL to that allowlist."
                )

    def _is_run_active(self, assignment: Assignment) -> bool:
        """Return whether the run of `assignment` has a running marker. A hit is cached for one heartbeat."""
        marker_key = get_running_marker_key(assignment.tenant, assignment.run_id)
        now = time.monotonic()
        self._marker_check_times = {
            key: check_time
            for key, check_time in self._marker_check_times.items()
            if now - check_time < _HEARTBEAT_INTERVAL_SECONDS
        }
        if marker_key not in self._marker_check_times and self._s3_client.get_size(marker_key) is not None:
            self._marker_check_times[marker_key] = now
        return marker_key in self._marker_check_times

    def _send_event(self, assignment: Assignment, **event_fields: Any) -> None:
        event = Event(run_id=assignment.run_id, task_id=assignment.task.id, **event_fields)
        self._bus.send(EVENTS_TOPIC, event)

    def _requeue_assignment(self, message: Any, assignment: Assignment) -> None:
        """Requeue `assignment` on the partition of `message`, with a delay.

        An unfinished task thus always has a message in its topic, which is also what KEDA counts. A worker
        that has left the group sends nothing, because Kafka redelivers `message`.
        """
        if self._consumer.is_group_member:
            delay_seconds = min(_MAX_REQUEUE_DELAY_SECONDS, self._settings.lease_seconds / 4)
            assignment.not_before = time.time() + delay_seconds
            self._bus.send(self._stage.name, assignment, message.partition)

    def _report_permanent_failure(self, message: Any, assignment: Assignment, claim: Claim) -> None:
        self._send_dead_letter(message, assignment, claim.cause)
        self._send_event(assignment, failure=claim.cause, model_changed=claim.model_changed)

    def _send_dead_letter(self, message: Any, assignment: Assignment, cause: str) -> None:
        dead_letter = DeadLetter(
            cause=cause,
            run_id=assignment.run_id,
            task_id=assignment.task.id,
            topic=message.topic,
            partition=message.partition,
            offset=message.offset,
        )
        self._bus.send(DEAD_LETTERS_TOPIC, dead_letter)
