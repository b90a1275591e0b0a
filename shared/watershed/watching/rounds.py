"""Runs one round of a watch, with its endpoints in parallel."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial

from watershed.common.escaping import escape_unprintable
from watershed.execution.progress import open_progress_bars
from watershed.ledger.database import get_timestamp
from watershed.watching.endpoint_audits import EndpointAuditor, OwnerOutcome, RoundContext
from watershed.watching.history import History
from watershed.watching.owners import OwnerSet, WatchedOwner
from watershed.watching.spec import WatchSpec
from watershed.watching.state import HISTORY_LENGTH, EndpointState, OwnerState, Row, WatchState

SECONDS_PER_HOUR = 3600
# This bounds the number of threads and sockets. Further endpoints wait for one of these to finish.
_MAX_CONCURRENT_ENDPOINTS = 64
# A round starts audits for `every_hours`, but for at least this long.
_MIN_ROUND_HOURS = 1


def run_round(
    spec: WatchSpec,
    owner_set: OwnerSet,
    history: History,
    number: int,
    state: WatchState,
    *,
    cluster: bool,
    quiet: bool,
) -> tuple[list[Row], WatchState]:
    """Run or resume round `number` of `spec` for `owner_set`, and return its rows and the state after it.

    `history` stores the audits, `state` is the state after the previous round, and `quiet` disables progress
    output. With `cluster`, a cluster sends the queries.
    """
    token, started = history.start_round(number)
    deadline = time.monotonic() + SECONDS_PER_HOUR * max(spec.every_hours, _MIN_ROUND_HOURS)
    context = RoundContext(spec, owner_set.owners, history, number, token, started, deadline, cluster)
    auditors = {
        suspect.label: EndpointAuditor(context, suspect, state.endpoints.get(suspect.label, EndpointState()))
        for suspect in spec.endpoints
    }
    outcomes = _run_auditors(context, auditors, quiet)
    finished = get_timestamp()
    endpoints = dict(state.endpoints)
    for label, auditor in auditors.items():
        owner_states = dict(endpoints.get(label, EndpointState()).owners)
        for outcome in outcomes[label]:
            name = outcome.row["owner"]
            owner_states[name] = _update_owner_state(
                owner_states.get(name) or OwnerState(), outcome, finished
            )
        endpoints[label] = EndpointState(
            fingerprint=auditor.fingerprint,
            error=auditor.error,
            fingerprint_queries=auditor.fingerprint_queries,
            owners=owner_states,
        )
    rows = [outcome.row for label in auditors for outcome in outcomes[label]]
    new_state = WatchState(
        started=started, finished=finished, endpoints=endpoints, ledger_owners=owner_set.ledger_owners
    )
    return _update_audits_left(rows, owner_set.owners), new_state


def _run_auditors(
    context: RoundContext, auditors: dict[str, EndpointAuditor], quiet: bool
) -> dict[str, list[OwnerOutcome]]:
    """Run `auditors` concurrently, and return their outcomes. Both mappings are keyed by endpoint label."""
    outcomes = {}
    with ExitStack() as stack:
        progress = stack.enter_context(open_progress_bars(quiet))
        bar_id = progress.add_task(f"round {context.number}", total=len(auditors) * len(context.owners))
        pool = ThreadPoolExecutor(_MAX_CONCURRENT_ENDPOINTS)
        # An interrupt does not wait for the running audits, which a later run resumes.
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        stack.callback(context.cancelled.set)
        labels_by_future = {
            pool.submit(auditor.run_audits, partial(progress.advance, bar_id)): label
            for label, auditor in auditors.items()
        }
        for future in as_completed(labels_by_future):
            label = labels_by_future[future]
            outcomes[label] = future.result()
            audit_count = sum(1 for outcome in outcomes[label] if outcome.audit)
            progress.console.print(f"done    {escape_unprintable(label)} ({audit_count:,} audits)")
    return outcomes


def _update_owner_state(state: OwnerState, outcome: OwnerOutcome, timestamp: str) -> OwnerState:
    """Return `state` after `outcome`, in the round that ends at `timestamp`."""
    verdict = outcome.row["verdict"]
    detected_since = state.detected_since
    if verdict == "detected":
        detected_since = detected_since or timestamp
    elif verdict == "not_detected":
        detected_since = None
    return OwnerState(
        last_audit=outcome.audit or state.last_audit,
        verdicts=[*state.verdicts, verdict][-HISTORY_LENGTH:],
        detected_since=detected_since,
        total_queries=state.total_queries + outcome.row["queries"],
    )


def _update_audits_left(rows: Sequence[Row], owners: Sequence[WatchedOwner]) -> list[Row]:
    """Return `rows`, with the audit numbers that an owner has spent since each verdict deducted."""
    audit_counts = Counter(
        {owner.name: owner.ledger_state.audit_count for owner in owners if owner.ledger_state}
    )
    for row in rows:
        audit_counts[row["owner"]] = max(audit_counts[row["owner"]], row["audit_number"])
    return [
        row | {"audits_left": max(row["audits_left"] + row["audit_number"] - audit_counts[row["owner"]], 0)}
        for row in rows
    ]
