"""Reads and writes a ledger's audit log, which records each audit and the recipients of marked text."""

from collections.abc import Iterable
from typing import NamedTuple

from watershed.ledger.database import RECOVERED_ROUND, Ledger, get_timestamp, make_damage_error
from watershed.ledger.protocol import MAX_FUTILITY_CHECKS, OwnerTestPlan


class AuditRecord(NamedTuple):
    """A row of the `audits` table. A `number` of 0 denotes a prompt export."""

    id: str
    round_id: str
    number: int
    suspect: str
    plan: OwnerTestPlan


def query_audits(ledger: Ledger, condition: str, *values: object) -> list[AuditRecord]:
    """Return the audits in `ledger` that match the SQL `condition` with parameters `values`, oldest first."""
    rows = ledger.connection.execute(
        f"SELECT id, round, number, suspect, terms FROM audits NOT INDEXED WHERE round != ? AND {condition} "
        "ORDER BY rowid",
        [RECOVERED_ROUND, *values],
    )
    try:
        return [
            AuditRecord(audit_id, round_id, number, suspect, OwnerTestPlan.model_validate_json(plan_json))
            for audit_id, round_id, number, suspect, plan_json in rows
        ]
    except ValueError as error:
        raise make_damage_error(ledger.path, "an audit record is invalid") from error


def find_audit(ledger: Ledger, audit_id: str) -> AuditRecord | None:
    """Return the audit with `audit_id` in `ledger`, or None if it has not started."""
    return next(iter(query_audits(ledger, "id = ?", audit_id)), None)


def list_unanswered_exports(ledger: Ledger) -> list[AuditRecord]:
    """Return the latest prompt exports in `ledger` with no response-file audit between them."""
    exports: list[AuditRecord] = []
    is_answered = False
    for record in query_audits(ledger, "(number = 0 OR json_extract(terms, '$.penalize_missing'))"):
        if record.number == 0:
            exports = [record] if is_answered else [*exports, record]
            is_answered = False
        elif not record.plan.seals:
            is_answered = True
    return exports


def find_first_reference(ledger: Ledger, suspect: str) -> str | None:
    """Return the reference of the first audit in `ledger` that received log-probabilities from `suspect`.

    The result is None if no such audit has recorded its reference.
    """
    row = ledger.connection.execute(
        "SELECT json_extract(terms, '$.reference') AS reference FROM audits NOT INDEXED "
        "WHERE suspect = ? AND json_extract(terms, '$.twin_test') = 'twin_logprob' "
        "AND reference IS NOT NULL ORDER BY rowid",
        [suspect],
    ).fetchone()
    return row[0] if row else None


def count_audits(ledger: Ledger) -> int:
    """Return the number of the latest audit in `ledger`, including audits lost in a rollback."""
    lost_audit_count = ledger.lost_history.audit_count if ledger.lost_history else 0
    return max(ledger.compute_state().audit_count, lost_audit_count)


def get_audit_number(ledger: Ledger, round_id: str) -> int:
    """Return the audit number of `round_id` in `ledger`, or the next number if the round is new."""
    row = ledger.connection.execute("SELECT number FROM audits WHERE round = ?", [round_id]).fetchone()
    return row[0] if row else count_audits(ledger) + 1


def count_futility_checks(ledger: Ledger, audit_number: int) -> int:
    """Return how many audits in `ledger` before `audit_number` may have made a futility check on a server.

    An audit whose record was lost in a rollback counts as one.
    """
    (unchecked_count,) = ledger.connection.execute(
        "SELECT count(*) FROM (SELECT 1 FROM audits NOT INDEXED WHERE round != ? AND number BETWEEN 1 AND ? "
        "GROUP BY number "
        "HAVING NOT max(sends_twins AND coalesce(json_extract(terms, '$.interim_share'), 0)))",
        [RECOVERED_ROUND, audit_number - 1],
    ).fetchone()
    return min(audit_number - 1 - int(unchecked_count), MAX_FUTILITY_CHECKS)


def has_sent_twins(ledger: Ledger, excluded_audit_id: str = "") -> bool:
    """Return whether any audit except `excluded_audit_id` sent marked text to any server.

    The recipient does not matter: a provider may train on queries, and may have many addresses.
    """
    if ledger.lost_history and ledger.lost_history.twins_sent:
        return True
    query = "SELECT 1 FROM audits WHERE sends_twins AND id != ?"
    return bool(ledger.connection.execute(query, [excluded_audit_id]).fetchone())


def record_audit(ledger: Ledger, record: AuditRecord, sent_pair_ids: Iterable[str] | None) -> None:
    """Insert `record` into `ledger` and commit. Call this before sending any query.

    `sent_pair_ids` identifies the pairs to be sent, and is None if no twin is sent to a server.
    """
    sends_twins = sent_pair_ids is not None
    plan_json = record.plan.model_dump_json()
    ledger.connection.execute(
        "INSERT INTO audits VALUES (?, ?, ?, ?, ?, ?, ?)",
        [record.id, record.round_id, record.number, get_timestamp(), record.suspect, sends_twins, plan_json],
    )
    ledger.connection.executemany(
        "INSERT OR IGNORE INTO sent VALUES (?, ?, ?)",
        ((pair_id, record.suspect, record.id) for pair_id in sent_pair_ids or ()),
    )
    ledger.commit(save_state=True)
