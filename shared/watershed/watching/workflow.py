"""Runs the rounds of a watch on its schedule, and reports each round."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from time import sleep, time

from watershed.common.atomic_files import lock_scratch_directory, replace_file
from watershed.common.escaping import escape_unprintable
from watershed.common.validation import validate_options
from watershed.common.yaml_loader import read_yaml
from watershed.errors import WatershedError
from watershed.watching.history import History
from watershed.watching.metrics import log_metrics
from watershed.watching.owners import load_owners
from watershed.watching.prometheus import WatchMetrics
from watershed.watching.rounds import SECONDS_PER_HOUR, run_round
from watershed.watching.spec import WatchSpec, resolve_path
from watershed.watching.state import Row
from watershed.watching.status_page import render_status_page
from watershed.watching.summary import RoundSummary
from watershed.watching.webhook import load_webhook, send_verdict_changes

_RESTART_FIELDS = ("name", "out", "metrics_address")


def read_spec(spec_path: Path) -> WatchSpec:
    """Return the validated spec in the YAML file at `spec_path`."""
    return read_yaml(spec_path, partial(validate_options, WatchSpec))


def get_history(spec: WatchSpec, base_directory: Path) -> History:
    """Return the history in the output directory of `spec`, whose file is in `base_directory`."""
    return History(resolve_path(base_directory, spec.out or f"runs/{spec.name}"))


def run_watch(spec_path: Path, *, once: bool, cluster: bool, quiet: bool) -> Iterator[list[Row]]:
    """Run the rounds of the spec at `spec_path`, which is read before each round, and yield each one's rows.

    With `once`, one round runs immediately, and any errors in keys, ledgers and webhooks are raised after its
    rows are yielded. With `cluster`, a cluster sends the queries. `quiet` disables progress output.
    """
    base_directory = spec_path.parent
    spec = read_spec(spec_path)
    load_webhook(spec, base_directory)
    history = get_history(spec, base_directory)
    lock_directory = history.root / ".watch"
    lock_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(lock_scratch_directory(lock_directory))
        number = history.find_last_round_number()
        rows = history.read_rows(number) if number else []
        state = history.read_state(number)
        metrics = WatchMetrics(RoundSummary(spec, number, rows, state, []))
        if spec.metrics_address:
            stack.enter_context(metrics.serve_metrics(spec.metrics_address))
        while True:
            if state.started and not once:
                sleep(_compute_delay_seconds(state.started, spec.every_hours))
            spec, errors = _reload_spec(spec_path, spec)
            owner_set = load_owners(spec, base_directory, state.ledger_owners)
            errors += owner_set.errors
            if not number and not any(owner.files for owner in owner_set.owners):
                # A watch that could never audit anything has a wrong path in its spec.
                raise WatershedError("\n".join(errors))
            _print_errors(errors)
            number += 1
            rows, state = run_round(spec, owner_set, history, number, state, cluster=cluster, quiet=quiet)
            history.finish_round(number, rows, state)
            webhook_errors = send_verdict_changes(history, spec, base_directory)
            _print_errors(webhook_errors)
            errors += webhook_errors
            _publish_round(history, metrics, RoundSummary(spec, number, rows, state, errors))
            yield rows
            if once:
                break
    if errors:
        suffix = f" The round had {len(errors):,} errors in total." if len(errors) > 1 else ""
        raise WatershedError(errors[0] + suffix)


def _reload_spec(spec_path: Path, current_spec: WatchSpec) -> tuple[WatchSpec, list[str]]:
    """Return the spec at `spec_path` and no errors, or `current_spec` and an error if the file is invalid."""
    try:
        spec = read_spec(spec_path)
        load_webhook(spec, spec_path.parent)
        for name in _RESTART_FIELDS:
            if getattr(spec, name) != getattr(current_spec, name):
                raise WatershedError(f"`{name}` cannot change while a watch runs. Restart the watch.")
    except (WatershedError, OSError) as error:
        return current_spec, [f"The spec is invalid, so its last valid version is used. {error}"]
    return spec, []


def _compute_delay_seconds(last_start_timestamp: str, interval_hours: float) -> float:
    """Return the time until `interval_hours` have passed since `last_start_timestamp`."""
    elapsed_seconds = time() - datetime.fromisoformat(last_start_timestamp).timestamp()
    if elapsed_seconds < 0:
        # A start time in the future came from a wrong clock, so it cannot determine the schedule.
        return 0
    return max(SECONDS_PER_HOUR * interval_hours - elapsed_seconds, 0)


def _print_errors(errors: Sequence[str]) -> None:
    for error in errors:
        print(escape_unprintable(error), file=sys.stderr)


def _publish_round(history: History, metrics: WatchMetrics, summary: RoundSummary) -> None:
    """Write the status page of `summary`, and send its metrics to Prometheus and MLflow.

    The round is already on disk, so a failure of either service is printed and does not stop the watch.
    """
    replace_file(history.root / "status.html", render_status_page(summary).encode(errors="replace"))
    metrics.summary = summary
    exporters = {
        "Prometheus": partial(metrics.export_metrics, history.root / "metrics.prom"),
        "MLflow": partial(log_metrics, history, summary.spec.name),
    }
    for service_name, export in exporters.items():
        try:
            export()
        except Exception as error:  # These clients and their backends raise many unrelated exception types.
            _print_errors([f"Logging to {service_name} failed, and is retried after the next round: {error}"])
