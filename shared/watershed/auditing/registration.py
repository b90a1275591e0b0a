"""Registers an audit in a ledger before the first query, and allocates its share of alpha."""

from dataclasses import dataclass

from watershed.auditing.owners import OwnerAuditData, load_owner_data
from watershed.ledger import audit_log
from watershed.ledger.protocol import MAX_FUTILITY_CHECKS, OwnerTestPlan
from watershed.ledger.snapshot import LedgerSnapshot


@dataclass(frozen=True)
class AuditContext:
    """Audit metadata, such as `id` and `suspect`, stored with the `OwnerTestPlan`."""

    id: str
    suspect: str
    # Whether the queries leave this machine.
    is_remote: bool
    # The audits of one round share a number, and split its alpha `share` ways.
    round_id: str
    share: int = 1


def register_audit(
    snapshot: LedgerSnapshot, plan: OwnerTestPlan, context: AuditContext, *, is_export: bool = False
) -> OwnerAuditData:
    """Record `plan` and `context` in the ledger of `snapshot`, and return the sampled data.

    With `is_export`, the record is an export of prompts, which has the audit number 0.
    """
    ledger = snapshot.ledger
    number = 0 if is_export else audit_log.get_audit_number(ledger, context.round_id)
    earlier_checks = 0 if is_export else audit_log.count_futility_checks(ledger, number)
    fields = {"number": number, "share": context.share, "earlier_checks": earlier_checks}
    if context.is_remote and earlier_checks >= MAX_FUTILITY_CHECKS:
        fields |= {"interim_share": 0, "smallest_effect": 0}
    data = load_owner_data(snapshot, plan.model_copy(update=fields))
    sent_pair_ids = [pair.id for pair in data.queried_pairs] if context.is_remote and plan.twin_test else None
    record = audit_log.AuditRecord(context.id, context.round_id, number, context.suspect, data.plan)
    audit_log.record_audit(ledger, record, sent_pair_ids)
    return data
