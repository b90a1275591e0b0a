"""Progress bars with the remaining time, and a log line for each task, on standard error."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from watershed.contracts.v1.run_pb2 import RunStatus
from watershed.contracts.v1.task_pb2 import Record, Task

_LOG_INTERVAL_SECONDS = 30


@contextmanager
def open_progress_bars(quiet: bool = False) -> Iterator[Progress]:
    """Yield a progress display on standard error, which draws bars only on a terminal.

    With `quiet`, it prints nothing.
    """
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=600,
    ) as progress:
        yield progress


def show_jobs(progress: Progress, statuses: Iterable[RunStatus]) -> RunStatus:
    """Display the `statuses` of a run on a cluster in `progress`, and return the last status.

    Each job has a bar while it runs, and a log line when it finishes.
    """
    bar_ids: dict[str, TaskID] = {}
    finished_job_names: set[str] = set()
    for status in statuses:
        for job in status.jobs:
            job_name = _format_job_name(job)
            if job_name in finished_job_names:
                continue
            if job_name not in bar_ids:
                bar_ids[job_name] = progress.add_task(job_name)
            progress.update(bar_ids[job_name], total=job.tasks, completed=job.done + job.running)
            if job.done == job.tasks:
                progress.remove_task(bar_ids.pop(job_name))
                finished_job_names.add(job_name)
                progress.console.print(f"done    {job_name} ({job.tasks:,} tasks, {job.cached:,} cached)")
    return status


def _format_job_name(task_or_job: Task | RunStatus.Job) -> str:
    return f"{task_or_job.stage}: {task_or_job.label}"


class RunProgress:
    """Shows one bar for each job of a local run. A job is the set of tasks with one stage and label.

    If standard error is not a terminal, periodic log lines report the remaining time instead.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        # All three are keyed by job name.
        self._task_counts: Counter[str] = Counter()
        self._finished_counts: Counter[str] = Counter()
        self._bar_ids: dict[str, TaskID] = {}

    def add_tasks(self, tasks: Sequence[Task], cached_records: Mapping[str, Record]) -> None:
        """Log the `tasks` whose id is in `cached_records`, and add the others to the totals of their jobs."""
        for task in tasks:
            if task.id in cached_records:
                self._log_event("cached", task)
            else:
                self._task_counts[_format_job_name(task)] += 1

    def start_task(self, task: Task) -> Callable[[float], None]:
        """Log the start of `task`, and return a callback that takes its completed fraction."""
        job_name = _format_job_name(task)
        self._log_event("started", task)
        if job_name not in self._bar_ids:
            self._bar_ids[job_name] = self._progress.add_task(job_name, total=self._task_counts[job_name])
        bar_id = self._bar_ids[job_name]
        last_log_time = time.monotonic()

        def report_progress(fraction: float) -> None:
            nonlocal last_log_time
            self._progress.update(bar_id, completed=self._finished_counts[job_name] + fraction)
            if self._progress.disable and time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                self._log_remaining_time(task, bar_id)

        return report_progress

    def finish_task(self, task: Task, record: Record) -> None:
        """Log the duration and the counts in `record`, and remove the bar if `task` completes its job."""
        job_name = _format_job_name(task)
        counts = "".join(
            f", {count:,} {name}" for name, count in sorted(record.summary.counts.items()) if count
        )
        self._log_event("done", task, f" ({record.seconds:.1f} s{counts})")
        self._finished_counts[job_name] += 1
        if self._finished_counts[job_name] == self._task_counts[job_name]:
            self._progress.remove_task(self._bar_ids.pop(job_name))
            del self._finished_counts[job_name]
            del self._task_counts[job_name]

    def show_cluster_run(self, statuses: Iterable[RunStatus]) -> RunStatus:
        """Display the `statuses` of a run on a cluster, and return the last status."""
        return show_jobs(self._progress, statuses)

    def _log_remaining_time(self, task: Task, bar_id: TaskID) -> None:
        bar = next(bar for bar in self._progress.tasks if bar.id == bar_id)
        remaining_time = f", about {bar.time_remaining:.0f} s left" if bar.time_remaining else ""
        self._log_event("running", task, f" ({bar.percentage:.0f}%{remaining_time})")

    def _log_event(self, event: str, task: Task, detail: str = "") -> None:
        self._progress.console.print(f"{event:8}{task.id[:8]} {_format_job_name(task)}{detail}")
