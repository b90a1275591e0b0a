"""Runs one endpoint's part of a round: a probe, a fingerprint, and an audit for each owner that is due."""

import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from watershed.auditing import bundle
from watershed.auditing.suspect import Suspect
from watershed.auditing.workflow import AuditRequest, probe_suspect, run_audit
from watershed.cluster.executor_factory import open_executor
from watershed.common.digests import digest_json
from watershed.contracts.v1.tables_pb2 import Access
from watershed.errors import LedgerBusyError, WatershedError
from watershed.execution.executor import Executor
from watershed.watching.carry_over import choose_retry_condition, find_audit_reason
from watershed.watching.fingerprint import Fingerprint, update_fingerprint
from watershed.watching.history import History
from watershed.watching.owners import WatchedOwner
from watershed.watching.spec import WatchSpec
from watershed.watching.state import EndpointState, LastAudit, OwnerState, Row

# While some audits read their ledgers or score their answers, the others keep the endpoint's limits in use.
_CONCURRENT_AUDITS_PER_ENDPOINT = 4
# Each attempt waits for the ledger's lock timeout. All other owners are audited before the second attempt.
_MAX_LEDGER_ATTEMPTS = 6
_RESULT_FIELDS = ("verdict", "p_value", "note", "sealed", "audit_number", "audits_left")
_DEADLINE_NOTE = "The round ended before this audit could start. It has priority in the next round."

# The engine and its model cache are not thread-safe.
_local_model_lock = threading.Lock()

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundContext:
    """The inputs that all endpoints of a round share."""

    spec: WatchSpec
    owners: Sequence[WatchedOwner]
    history: History
    number: int
    # The random token and the start timestamp from `History.start_round`.
    token: str
    started: str
    # No audit starts after this value of `time.monotonic`, or once `cancelled` is set.
    deadline: float
    # Whether a cluster sends the queries.
    cluster: bool
    cancelled: threading.Event = field(default_factory=threading.Event)
    # By owner name.
    owner_locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))


@dataclass(frozen=True)
class OwnerOutcome:
    """An owner's row for one endpoint and round, with the audit that the round made, if any."""

    row: Row
    audit: LastAudit | None = None


class EndpointAuditor:
    """Audits `suspect` in the round of `context`. `state` is its state after the previous round."""

    def __init__(self, context: RoundContext, suspect: Suspect, state: EndpointState) -> None:
        self._context = context
        self._suspect = suspect
        self._state = state
        self._access = Access()
        self._concurrency_shares: SimpleQueue[int] = SimpleQueue()
        self.fingerprint: Fingerprint | None = state.fingerprint
        self.fingerprint_queries = 0
        # Once this is set, no further audit starts, so that no owner spends alpha on a failing endpoint.
        self.error = ""

    def run_audits(self, report_progress: Callable[[], object]) -> list[OwnerOutcome]:
        """Return the outcome of each of the round's owners, and call `report_progress` after each."""
        try:
            self._identify_model()
        except Exception as error:
            self.error = _describe_error(error)
        outcomes: dict[str, OwnerOutcome] = {}

        def process_owner(owner: WatchedOwner, is_last_attempt: bool) -> None:
            try:
                outcomes[owner.name] = self._audit_or_reuse_verdict(owner)
            except Exception as error:
                if isinstance(error, LedgerBusyError) and not is_last_attempt:
                    return
                outcomes[owner.name] = self._make_failure(owner, _describe_error(error))
            report_progress()

        pending_owners = sorted(self._context.owners, key=self._get_last_audit_round)
        with ThreadPoolExecutor(self._divide_concurrency()) as pool:
            for attempt in range(1, _MAX_LEDGER_ATTEMPTS + 1):
                is_last_attempt = attempt == _MAX_LEDGER_ATTEMPTS
                futures = [pool.submit(process_owner, owner, is_last_attempt) for owner in pending_owners]
                for future in futures:
                    future.result()
                pending_owners = [owner for owner in pending_owners if owner.name not in outcomes]
        return [outcomes[owner.name] for owner in self._context.owners]

    @property
    def _fingerprint_id(self) -> str | None:
        return self.fingerprint.id if self.fingerprint else None

    def _open_executor(self) -> AbstractContextManager[Executor]:
        """Return the executor for probes and fingerprints, which contain no owner's text."""
        return open_executor(None, (), quiet=True, cluster=self._context.cluster, owners=())

    def _find_audit_reason(self, owner: WatchedOwner) -> str | None:
        context = self._context
        last_audit = self._get_owner_state(owner).last_audit
        return find_audit_reason(
            owner,
            last_audit,
            self._fingerprint_id,
            context.started,
            context.spec.max_age_days,
            context.history.root,
        )

    def _divide_concurrency(self) -> int:
        """Divide the endpoint's concurrency among its simultaneous audits, and return their number."""
        concurrency = min(self._suspect.concurrency, self._access.concurrency or self._suspect.concurrency)
        due_count = sum(1 for owner in self._context.owners if owner.files and self._find_audit_reason(owner))
        audit_count = max(min(_CONCURRENT_AUDITS_PER_ENDPOINT, concurrency, due_count), 1)
        for index in range(audit_count):
            # A cluster runs an endpoint's tasks one at a time, so each can use the whole concurrency.
            share = concurrency if self._context.cluster else (concurrency + index) // audit_count
            self._concurrency_shares.put(share)
        return audit_count

    def _get_owner_state(self, owner: WatchedOwner) -> OwnerState:
        return self._state.owners.get(owner.name) or OwnerState()

    def _get_last_audit_round(self, owner: WatchedOwner) -> int:
        last_audit = self._get_owner_state(owner).last_audit
        return int(last_audit.row["round"]) if last_audit else 0

    def _identify_model(self) -> None:
        """Probe the endpoint, and update its fingerprint unless no verdict may be carried over."""
        context = self._context
        with self._hold_locks(), self._open_executor() as executor:
            self._access = probe_suspect(executor, self._suspect, context.spec)
            if not context.spec.max_age_days:
                self.fingerprint = None
                return
            # A resumed round keeps its fingerprint, under which some of its audits have already finished.
            fingerprint = context.history.read_fingerprint(context.number, self._suspect.label)
            if not fingerprint:
                fingerprint, self.fingerprint_queries = update_fingerprint(
                    executor, self._suspect, self._access, self.fingerprint, context.started
                )
                context.history.save_fingerprint(context.number, self._suspect.label, fingerprint)
            self.fingerprint = fingerprint

    def _check_endpoint(self) -> None:
        """Probe the endpoint again after a failed audit, and set `error` if the endpoint was the cause."""
        if self.error:
            return
        try:
            with self._hold_locks(), self._open_executor() as executor:
                access = probe_suspect(executor, self._suspect, self._context.spec)
        except WatershedError as error:
            self.error = str(error)
            return
        if access.served != self._access.served:
            self.error = f"The model changed to {access.served!r} during the round. The next round audits it."

    @contextmanager
    def _hold_locks(self, owner: WatchedOwner | None = None) -> Iterator[None]:
        """Hold the locks that an audit for `owner` requires, or that a probe requires if it is None."""
        with ExitStack() as stack:
            # No endpoint may receive an owner's twins while its key test is running on another.
            if owner and "key" in owner.options.tests:
                stack.enter_context(self._context.owner_locks[owner.name])
            if self._suspect.model or (owner and owner.options.reference and self._access.logprobs):
                stack.enter_context(_local_model_lock)
            yield

    def _audit_or_reuse_verdict(self, owner: WatchedOwner) -> OwnerOutcome:
        context = self._context
        if not owner.files:
            return self._make_failure(owner, owner.error)
        # If these values change before an interrupted round resumes, it takes a new audit number.
        round_id = digest_json(
            context.token,
            [endpoint.label for endpoint in context.spec.endpoints],
            owner.settings_digest,
        )
        directory_name = f"{context.number:06}-{digest_json(round_id, self._suspect.label)[:12]}"
        directory = context.history.get_owner_directory(owner.name) / directory_name
        last_audit = self._get_owner_state(owner).last_audit
        reason = self._find_audit_reason(owner)
        if not all((directory / name).exists() for name in bundle.OUTPUT_NAMES):
            if self.error:
                return self._make_failure(owner, self.error)
            if last_audit and not reason:
                return OwnerOutcome(self._make_row(owner, last_audit.row | {"reason": None, "queries": 0}))
            if context.cancelled.is_set() or time.monotonic() > context.deadline:
                return self._make_failure(owner, _DEADLINE_NOTE)
            self._run_audit(owner, round_id, directory)
        results = json.loads((directory / "results.json").read_bytes())
        row = self._make_row(owner, self._select_fields(owner, results, directory) | {"reason": reason})
        audit = LastAudit(
            row=row,
            fingerprint_id=self._fingerprint_id,
            settings_digest=owner.settings_digest,
            retry=choose_retry_condition(results, owner.options.skip_control),
            released_count=owner.ledger_state.released_count if owner.ledger_state else 0,
        )
        return OwnerOutcome(row, audit)

    def _run_audit(self, owner: WatchedOwner, round_id: str, directory: Path) -> None:
        assert owner.files
        assert owner.files.key.path
        detected_in = self._get_owner_state(owner).detected_in
        concurrency = self._concurrency_shares.get()
        request = AuditRequest(
            [owner.files.key.path],
            [owner.files],
            owner.options,
            self._suspect.model_copy(update={"concurrency": concurrency}),
            round_id=round_id,
            share=len(self._context.spec.endpoints),
            repeated_audits={owner.name: detected_in} if detected_in else {},
            access=self._access,
            cluster=self._context.cluster,
        )
        try:
            with self._hold_locks(owner):
                results = run_audit(request, directory, quiet=True)
        except LedgerBusyError:
            raise
        except WatershedError:
            self._check_endpoint()
            raise
        finally:
            self._concurrency_shares.put(concurrency)
        if not results["owners"][0]["complete"]:
            self._check_endpoint()

    def _select_fields(self, owner: WatchedOwner, results: dict[str, Any], directory: Path) -> Row:
        """Return the fields of the row for the audit in `directory`, which has `results`."""
        (result,) = results["owners"]
        return {name: result[name] for name in _RESULT_FIELDS} | {
            "folder": directory.relative_to(self._context.history.root).as_posix(),
            "detected_in": _track_detection(result, self._get_owner_state(owner).detected_in),
            "audited": results["started"],
            "audited_round": self._context.number,
            "queries": sum(result["queries"].values()),
        }

    def _make_failure(self, owner: WatchedOwner, note: str) -> OwnerOutcome:
        fields: Row = {
            "verdict": "inconclusive",
            "p_value": 1.0,
            "note": note,
            "sealed": False,
            "audit_number": 0,
            "audits_left": 0,
            "folder": None,
            "detected_in": self._get_owner_state(owner).detected_in,
            "audited": None,
            "audited_round": None,
            "queries": 0,
            "reason": None,
        }
        return OwnerOutcome(self._make_row(owner, fields))

    def _make_row(self, owner: WatchedOwner, fields: Row) -> Row:
        round_fields = {
            "round": self._context.number,
            "started": self._context.started,
            "suspect": self._suspect.label,
            "owner": owner.name,
            "alpha": owner.options.alpha,
        }
        return round_fields | {name: value for name, value in fields.items() if name not in round_fields}


def _describe_error(error: Exception) -> str:
    """Return the note for `error`. An unexpected error is logged, because its message may quote text."""
    if isinstance(error, WatershedError | OSError):
        return str(error)
    logger.error("An audit failed with an unexpected error.", exc_info=error)
    return f"The audit failed with {type(error).__name__}. The watch's log has the traceback."


def _track_detection(result: Row, repeated_audit_number: int | None) -> int | None:
    """Return the audit number that the next audit repeats after `result`, or None.

    The pairs of a detection are tested until the verdict is `not_detected`, or their alpha is exhausted.
    """
    if result["verdict"] == "detected":
        return repeated_audit_number or int(result["audit_number"])
    unusable_count = sum(result["queries"].values()) - result["queries"]["answered"]
    is_open = result["verdict"] == "inconclusive" and (result["audits_left"] or unusable_count)
    return repeated_audit_number if is_open else None
