"""The coordinator's in-memory state of an active run, which can be rebuilt from the store."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field

from watershed.benchmark.sources import list_source_artifacts
from watershed.cluster.leases import get_lease_id
from watershed.cluster.s3_store import S3Store
from watershed.contracts.v1.run_pb2 import Outcome, RunStatus, StoredRun
from watershed.contracts.v1.task_pb2 import Artifact, Record, Task
from watershed.execution.task import get_shared_checkpoint_id
from watershed.execution.task_graph import Plan, Planner
from watershed_services.coordinator.integrity_checks import IntegrityCheck

# A run tolerates this many read failures, plus one for each finished task.
_BASE_READ_FAILURE_LIMIT = 20

# The stage and the label that the tasks of one job share.
JobKey = tuple[str, str]

log = logging.getLogger(__name__)


def get_job_key(task: Task) -> JobKey:
    """Return the key of the job to which `task` belongs."""
    return task.stage, task.label


@dataclass(eq=False)
class ActiveRun:
    """Tracks the tasks of `stored_run`, which `planner` derives from the records in `store`."""

    stored_run: StoredRun
    planner: Planner
    store: S3Store
    plan: Plan = field(default_factory=Plan)
    # The records of the finished tasks, by task id.
    records: dict[str, Record] = field(default_factory=dict)
    # The tasks that were dispatched and have not finished, by id.
    pending_tasks: dict[str, Task] = field(default_factory=dict)
    # The reported progress of the running tasks, by id.
    completed_fractions: dict[str, float] = field(default_factory=dict)
    # The plan can change only when a job ends, so the cost of planning is independent of the shard count.
    needs_planning: bool = True
    # The monotonic time of the latest event or redispatch, and the number of redispatches since that event.
    last_activity_time: float = field(default_factory=time.monotonic)
    redispatch_count: int = 0
    read_failure_count: int = 0
    # The checks of the inputs that workers could not read, by S3 key.
    input_checks: dict[str, IntegrityCheck] = field(default_factory=dict)
    # The check of the results, which starts when every task has finished.
    result_check: IntegrityCheck | None = None
    _pending_counts: Counter[JobKey] = field(default_factory=Counter)
    _finished_counts: Counter[JobKey] = field(default_factory=Counter)
    _cached_counts: Counter[JobKey] = field(default_factory=Counter)
    # An ordered set of the jobs that have been planned.
    _job_keys: dict[JobKey, None] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The run's id."""
        return self.stored_run.status.id

    @property
    def outcome(self) -> Outcome:
        """The result of the run's workload. It is empty until every task has finished.

        It stays empty for a `Workload` message, whose client derives the result from the records.
        """
        return self.plan.result if isinstance(self.plan.result, Outcome) else Outcome()

    def update_plan(self) -> list[Task]:
        """Plan the run from its current records, and return the tasks that have become ready."""
        self.plan = self.planner(self.records)
        self.needs_planning = False
        previous_tasks = self.pending_tasks
        self.pending_tasks = dict(self.plan.ready)
        self._pending_counts = Counter(get_job_key(task) for task in self.pending_tasks.values())
        self._finished_counts = Counter(get_job_key(task) for task, _ in self.plan.finished.values())
        self._job_keys |= dict.fromkeys(self._pending_counts)
        return [task for task in self.pending_tasks.values() if task.id not in previous_tasks]

    def reset_pending_tasks(self) -> None:
        """Reset every unfinished task, so that the scheduler looks it up and dispatches it again."""
        self.pending_tasks = {}
        self.needs_planning = True

    def complete_task(self, record: Record, is_cached: bool) -> None:
        """Mark the pending task of `record` as complete.

        `is_cached` is true if the record existed before the task was first dispatched.
        """
        self.records[record.task_id] = record
        self.completed_fractions.pop(record.task_id, None)
        task = self.pending_tasks.pop(record.task_id)
        job_key = get_job_key(task)
        self._pending_counts[job_key] -= 1
        self._finished_counts[job_key] += 1
        if is_cached:
            self._cached_counts[job_key] += 1
        if self._pending_counts[job_key] == 0:
            self.needs_planning = True

    def invalidate_artifact(self, artifact: Artifact, reader_task_id: str = "") -> bool:
        """Delete the missing or corrupt `artifact`, so that the tasks that produce it run again.

        Return False if it is an upload, which no task can recompute. `reader_task_id` is logged as the task
        that could not read it.
        """
        log.warning("Lost %s", artifact.digest, extra={"run_id": self.id, "task_id": reader_task_id})
        self.store.s3_client.delete_object(self.store.get_artifact_key(artifact))
        producer_ids = [
            task_id for task_id, record in self.records.items() if artifact in record.outputs.values()
        ]
        for task_id in producer_ids:
            del self.records[task_id]
        # The tasks that read the artifact are planned again once it has been recomputed.
        self.pending_tasks = {
            task_id: task
            for task_id, task in self.pending_tasks.items()
            if artifact not in task.inputs.values()
        }
        self.needs_planning = True
        # The producer's record is already deleted if another of its outputs has just been invalidated.
        return bool(producer_ids) or artifact not in list_source_artifacts(self.stored_run.sources)

    def cancel_checks(self) -> None:
        """Cancel and discard the run's integrity checks."""
        for check in filter(None, [*self.input_checks.values(), self.result_check]):
            check.cancel()
        self.input_checks = {}
        self.result_check = None

    def record_read_failure(self) -> bool:
        """Count one failure to read from S3, and return whether the run is still within its limit."""
        self.read_failure_count += 1
        return self.read_failure_count <= _BASE_READ_FAILURE_LIMIT + len(self.records)

    def refresh_status(self) -> RunStatus:
        """Update the progress of each job in the status of `stored_run`, and return that status."""
        running_totals = dict.fromkeys(self._job_keys, 0.0)
        for task_id in self.completed_fractions.keys() & self.pending_tasks.keys():
            job_key = get_job_key(self.pending_tasks[task_id])
            running_totals[job_key] += self.completed_fractions[task_id]
        status = self.stored_run.status
        del status.jobs[:]
        for job_key in self._job_keys:
            stage_name, label = job_key
            status.jobs.add(
                stage=stage_name,
                label=label,
                tasks=self._finished_counts[job_key] + self._pending_counts[job_key],
                done=self._finished_counts[job_key],
                cached=self._cached_counts[job_key],
                running=running_totals[job_key],
            )
        return status

    def take_snapshot(self) -> StoredRun:
        """Return a copy of `stored_run` that lists every task and artifact that the run references."""
        self.refresh_status()
        snapshot = StoredRun(owners=sorted(self.plan.owners), outcome=self.outcome)
        snapshot.MergeFrom(self.stored_run)
        for task in self.pending_tasks.values():
            snapshot.tasks[task.id] = task.stage
        for task_id, record in self.records.items():
            snapshot.tasks[task_id] = record.stage
            snapshot.artifacts.extend(record.outputs.values())
        if snapshot.status.is_workload:
            for task in [*self.plan.ready.values(), *(task for task, _ in self.plan.finished.values())]:
                for shared_id in {get_lease_id(task), get_shared_checkpoint_id(task) or task.id} - {task.id}:
                    snapshot.shared_ids[shared_id] = task.stage
        return snapshot
