"""The single-threaded event loop that plans every run, dispatches its tasks and processes their events."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

import prometheus_client
from google.protobuf.message import DecodeError
from kafka import TopicPartition

from watershed.benchmark.export import iter_result_artifacts
from watershed.cluster.client import get_state_name
from watershed.cluster.kafka import EVENTS_TOPIC, MessageBus, MonitoredConsumer, get_topic_name
from watershed.cluster.s3_store import ArtifactUnavailableError, S3Store
from watershed.cluster.service import OUTAGE_ERRORS
from watershed.cluster.settings import Settings
from watershed.contracts.v1 import run_pb2
from watershed.contracts.v1.messages_pb2 import Assignment, Event
from watershed.contracts.v1.run_pb2 import RunStatus, StoredRun
from watershed.contracts.v1.task_pb2 import Artifact, Task
from watershed.errors import WatershedError
from watershed.execution.task_graph import Planner
from watershed_services.coordinator.active_run import ActiveRun, get_job_key
from watershed_services.coordinator.integrity_checks import IntegrityCheck
from watershed_services.coordinator.run_repository import RunRepository

_LOOKUP_BATCH_SIZE = 64
_READER_THREAD_COUNT = 4
_CHECK_THREAD_COUNT = 8
_POLL_TIMEOUT_MS = 50
_CALL_TIMEOUT_SECONDS = 120

_RUNNING_RUNS_GAUGE = prometheus_client.Gauge("watershed_running_runs", "Runs that have not ended.")
_ENDED_RUNS_COUNTER = prometheus_client.Counter("watershed_ended_runs", "Runs, by final state.", ["state"])
_DISPATCHED_TASKS_COUNTER = prometheus_client.Counter(
    "watershed_dispatched_tasks", "Tasks sent to the workers.", ["stage"]
)

_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


class Scheduler:
    """Executes the runs of `repository` by dispatching tasks on `bus`, and resumes interrupted runs.

    `make_planner` returns the planner of a run. Only one thread may call the methods. Other threads must go
    through `call_between_steps`.
    """

    def __init__(
        self,
        settings: Settings,
        bus: MessageBus,
        repository: RunRepository,
        make_planner: Callable[[StoredRun], Planner],
        scratch_directory: Path,
    ) -> None:
        self._settings = settings
        self._bus = bus
        self._repository = repository
        self._make_planner = make_planner
        self._scratch_directory = scratch_directory
        self._reader_pool = ThreadPoolExecutor(_READER_THREAD_COUNT)
        # Downloads have their own threads, because each step waits for `_reader_pool`.
        self._check_pool = ThreadPoolExecutor(_CHECK_THREAD_COUNT)
        # The new runs whose write failed, and which may nevertheless be in S3.
        self._failed_submissions: list[StoredRun] = []
        self._queued_calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        # The number of dispatched tasks by stage, which selects the next partition round-robin.
        self._dispatch_counts: Counter[str] = Counter()
        self.active_runs: dict[str, ActiveRun] = {}
        self._event_consumer: MonitoredConsumer | None = self._open_event_consumer()
        for tenant, status in reversed(repository.list_statuses()):
            if status.state == run_pb2.RUN_STATE_RUNNING:
                self.start_run(repository.read_run(tenant, status.id))

    def call_between_steps(self, function: Callable[[], _Result]) -> _Result:
        """Call `function` on the scheduler's thread after its current step, and return the result.

        If the call has not started within `_CALL_TIMEOUT_SECONDS`, cancel it and raise `TimeoutError`.
        """
        future: Future[_Result] = Future()

        def resolve_future() -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        self._queued_calls.put(resolve_future)
        wait([future], _CALL_TIMEOUT_SECONDS)
        if future.cancel():
            raise TimeoutError(f"The scheduler did not start the call within {_CALL_TIMEOUT_SECONDS} s.")
        return future.result()

    def submit_run(self, stored_run: StoredRun, is_caller_connected: Callable[[], bool]) -> None:
        """Start the new `stored_run`, or raise `TimeoutError` unless `is_caller_connected()`.

        If writing the run fails, the next step deletes it from S3, so that a restart does not resume it.
        """
        if not is_caller_connected():
            raise TimeoutError("The client's call ended before its run was started.")
        try:
            self.start_run(stored_run)
        except OUTAGE_ERRORS:
            self._failed_submissions.append(stored_run)
            raise

    def start_run(self, stored_run: StoredRun) -> None:
        """Persist `stored_run`, and schedule it starting with the next step."""
        run_id = stored_run.status.id
        self._repository.write_run(stored_run)
        store = S3Store(self._repository.s3_client, stored_run.tenant)
        self.active_runs[run_id] = ActiveRun(stored_run, self._make_planner(stored_run), store)
        log.info("running", extra={"run_id": run_id, "tenant": stored_run.tenant})

    def cancel_run(self, run_id: str) -> None:
        """Cancel the run `run_id`, if it is running."""
        run = self.active_runs.get(run_id)
        if run is not None:
            self._end_run(run, run_pb2.RUN_STATE_CANCELLED)

    def step(self) -> None:
        """Poll for events, advance every active run, and execute the queued calls of other threads."""
        try:
            self._discard_failed_submissions()
            events_by_run_id = self._poll_events()
            for run in list(self.active_runs.values()):
                self._advance_or_fail_run(run, events_by_run_id.get(run.id, ()))
        except OUTAGE_ERRORS:
            self._close_event_consumer()
            # Some events may not have been processed, and some tasks may not have been sent.
            for run in self.active_runs.values():
                run.reset_pending_tasks()
            raise
        # The calls come last, so that `gc` never sees a resumed run before it has reloaded its records.
        for _ in range(self._queued_calls.qsize()):
            queued_call = self._queued_calls.get()
            queued_call()
        _RUNNING_RUNS_GAUGE.set(len(self.active_runs))

    def close(self) -> None:
        """Close the event consumer, and cancel the integrity checks of every run."""
        self._close_event_consumer()
        for run in self.active_runs.values():
            run.cancel_checks()

    def _discard_failed_submissions(self) -> None:
        while self._failed_submissions:
            stored_run = self._failed_submissions[-1]
            self._repository.discard_run(stored_run.tenant, stored_run.status.id)
            self._failed_submissions.pop()

    def _close_event_consumer(self) -> None:
        """Close the event consumer. The next step opens a new one."""
        event_consumer = self._event_consumer
        if event_consumer is not None:
            self._event_consumer = None
            event_consumer.close()

    def _open_event_consumer(self) -> MonitoredConsumer:
        """Return a consumer at the end of the events topic.

        Earlier events are redundant, because the store is read after this call.
        """
        consumer = self._bus.create_consumer()
        partition = TopicPartition(get_topic_name(self._settings, EVENTS_TOPIC), 0)
        with ExitStack() as on_failure:
            on_failure.callback(consumer.close, timeout_ms=2000)
            # This raises if the topic does not exist yet.
            self._bus.count_partitions(EVENTS_TOPIC)
            consumer.assign([partition])
            end_offsets = consumer.end_offsets([partition], timeout_ms=5000)
            consumer.seek(partition, end_offsets[partition])
            on_failure.pop_all()
        return MonitoredConsumer(consumer, self._settings.lease_seconds)

    def _poll_events(self) -> dict[str, list[Event]]:
        """Return the new events by run id. Malformed messages are ignored."""
        if self._event_consumer is None:
            self._event_consumer = self._open_event_consumer()
        events_by_run_id = defaultdict(list)
        for message in self._event_consumer.poll_messages(_POLL_TIMEOUT_MS):
            with suppress(DecodeError):
                event = Event.FromString(message.value or b"")
                events_by_run_id[event.run_id].append(event)
        return events_by_run_id

    def _advance_or_fail_run(self, run: ActiveRun, events: Sequence[Event]) -> None:
        try:
            self._advance_run(run, events)
        except OUTAGE_ERRORS:
            raise
        except Exception as error:  # An error in one run must not stop the others.
            is_expected = isinstance(error, WatershedError)
            log.warning("Planning failed", extra={"run_id": run.id}, exc_info=not is_expected)
            failure = RunStatus.Failure(stage="coordinator", cause=str(error))
            self._end_run(run, run_pb2.RUN_STATE_FAILED, failure)

    def _advance_run(self, run: ActiveRun, events: Sequence[Event]) -> None:
        """Apply `events` to `run`, and then dispatch its ready tasks or end it."""
        failure = self._apply_events(run, events) or self._apply_input_checks(run)
        if failure is not None:
            self._end_run(run, run_pb2.RUN_STATE_FAILED, failure)
            return
        if self._apply_result_check(run):
            self._end_run(run, run_pb2.RUN_STATE_FINISHED)
            return
        self._redispatch_if_stalled(run)
        has_changed = bool(events) or run.needs_planning
        while run.needs_planning:
            ready_tasks = run.update_plan()
            if not run.pending_tasks and run.result_check is None:
                self._start_result_check(run)
            self._dispatch_tasks(run, self._iter_uncached_tasks(run, ready_tasks))
        if has_changed:
            self._repository.publish_status(run.stored_run.tenant, run.refresh_status())

    def _apply_events(self, run: ActiveRun, events: Sequence[Event]) -> RunStatus.Failure | None:
        """Update `run` from `events`, and return the first failure that ends the run, if any."""
        finished_tasks = {}
        for event in events:
            task = run.pending_tasks.get(event.task_id)
            if task is None:
                continue
            run.last_activity_time = time.monotonic()
            run.redispatch_count = 0
            if event.finished:
                finished_tasks[task.id] = task
            elif event.HasField("progress"):
                run.completed_fractions[task.id] = event.progress if 0 <= event.progress <= 1 else 0
            elif event.failure:
                return RunStatus.Failure(
                    stage=task.stage, task_id=task.id, cause=event.failure, model_changed=event.model_changed
                )
            elif event.HasField("lost") and event.lost in task.inputs.values():
                self._start_input_check(run, task, event.lost)
        # An event is only a notification. A task is finished when the store has its record.
        tasks_to_look_up = [task for task in finished_tasks.values() if task.id in run.pending_tasks]
        self._load_records(run, tasks_to_look_up, is_cache_lookup=False)
        return None

    def _redispatch_if_stalled(self, run: ActiveRun) -> None:
        """Redispatch the tasks of `run` after a timeout without events, in case Kafka lost a message."""
        # The timeout doubles each time, so that a long queue does not fill with duplicates.
        timeout_seconds = self._settings.redispatch_seconds * 2**run.redispatch_count
        if time.monotonic() - run.last_activity_time > timeout_seconds:
            run.last_activity_time = time.monotonic()
            run.redispatch_count += 1
            run.reset_pending_tasks()

    def _iter_uncached_tasks(self, run: ActiveRun, ready_tasks: Sequence[Task]) -> Iterator[Task]:
        """Complete the `ready_tasks` that have a record, and yield the others.

        After a full batch of cache misses, the job's remaining tasks are yielded without a lookup. At worst
        a worker then repeats a short task.
        """
        for _, job_tasks in groupby(ready_tasks, get_job_key):
            remaining_tasks = iter(job_tasks)
            while batch := list(islice(remaining_tasks, _LOOKUP_BATCH_SIZE)):
                uncached_tasks = self._load_records(run, batch, is_cache_lookup=True)
                yield from uncached_tasks
                if len(uncached_tasks) == _LOOKUP_BATCH_SIZE:
                    yield from remaining_tasks

    def _load_records(self, run: ActiveRun, tasks: Sequence[Task], is_cache_lookup: bool) -> list[Task]:
        """Complete the `tasks` that have a record, and return the others.

        If `is_cache_lookup`, a record is accepted only if its outputs exist, and its task counts as cached.
        """
        read_record = partial(run.store.get_record, check_outputs=is_cache_lookup)
        records = list(self._reader_pool.map(read_record, tasks))
        unfinished_tasks = []
        for task, record in zip(tasks, records, strict=True):
            if record is None:
                unfinished_tasks.append(task)
            else:
                run.complete_task(record, is_cached=is_cache_lookup)
        return unfinished_tasks

    def _dispatch_tasks(self, run: ActiveRun, tasks: Iterable[Task]) -> None:
        for task in tasks:
            assignment = Assignment(tenant=run.stored_run.tenant, run_id=run.id, task=task)
            partition = self._dispatch_counts[task.stage] % self._bus.count_partitions(task.stage)
            self._bus.send(task.stage, assignment, partition)
            self._dispatch_counts[task.stage] += 1
            _DISPATCHED_TASKS_COUNTER.labels(task.stage).inc()
        self._bus.flush()

    def _start_input_check(self, run: ActiveRun, task: Task, artifact: Artifact) -> None:
        """Check `artifact`, which the worker of `task` could not read. Its readers share one check."""
        key = run.store.get_artifact_key(artifact)
        if key not in run.input_checks:
            run.input_checks[key] = self._start_check(run, [artifact])
        run.input_checks[key].reader_task_ids.append(task.id)

    def _start_result_check(self, run: ActiveRun) -> None:
        """Check the results of `run`. No later task reads them, so no worker would detect their loss."""
        results_by_key = {
            run.store.get_artifact_key(artifact): artifact for artifact in iter_result_artifacts(run.outcome)
        }
        run.result_check = self._start_check(run, list(results_by_key.values()))

    def _start_check(self, run: ActiveRun, artifacts: Sequence[Artifact]) -> IntegrityCheck:
        return IntegrityCheck(self._check_pool, run.store, artifacts, self._scratch_directory)

    def _apply_input_checks(self, run: ActiveRun) -> RunStatus.Failure | None:
        """Replan the readers of each finished input check. Return the failure that ends `run`, if any."""
        for key, check in list(run.input_checks.items()):
            if not check.is_done:
                continue
            del run.input_checks[key]
            reader_tasks = [
                run.pending_tasks.pop(task_id)
                for task_id in check.reader_task_ids
                if task_id in run.pending_tasks
            ]
            if not reader_tasks:
                continue
            run.needs_planning = True
            task = reader_tasks[0]
            failure_cause = self._recover_lost_input(run, task, check.get_lost_artifacts())
            if failure_cause:
                return RunStatus.Failure(stage=task.stage, task_id=task.id, cause=failure_cause)
        return None

    def _recover_lost_input(
        self, run: ActiveRun, task: Task, lost_artifacts: Sequence[Artifact]
    ) -> str | None:
        """Invalidate the input of `task` in `lost_artifacts`, if any. Return a cause if `run` must end."""
        if not lost_artifacts:
            # Either it has already been recomputed, or only the worker's reads are corrupt.
            is_within_limit = run.record_read_failure()
            return None if is_within_limit else "The task's worker cannot read intact inputs from S3."
        (artifact,) = lost_artifacts
        is_recomputable = run.invalidate_artifact(artifact, task.id)
        return None if is_recomputable else str(ArtifactUnavailableError(artifact))

    def _apply_result_check(self, run: ActiveRun) -> bool:
        """Return whether the results of `run` are verified. Invalidate any that its check found lost."""
        check = run.result_check
        if check is None or not check.is_done:
            return False
        run.result_check = None
        lost_artifacts = check.get_lost_artifacts()
        if not lost_artifacts:
            return True
        for artifact in lost_artifacts:
            is_recomputable = run.invalidate_artifact(artifact)
            if not is_recomputable:
                raise WatershedError(str(ArtifactUnavailableError(artifact)))
        is_within_limit = run.record_read_failure()
        if not is_within_limit:
            raise WatershedError(
                f"The run exceeded its limit of S3 read failures: {len(lost_artifacts)} result artifacts are "
                "missing or corrupt. Check the S3 storage, and submit the spec again."
            )
        return False

    def _end_run(
        self, run: ActiveRun, state: run_pb2.RunState, failure: RunStatus.Failure | None = None
    ) -> None:
        stored_run = run.take_snapshot()
        stored_run.status.MergeFrom(RunStatus(state=state, ended=time.time(), failure=failure))
        self._repository.write_run(stored_run)
        del self.active_runs[run.id]
        run.cancel_checks()
        state_name = get_state_name(state)
        _ENDED_RUNS_COUNTER.labels(state_name).inc()
        log.info(state_name, extra={"run_id": run.id, "task_id": stored_run.status.failure.task_id})
