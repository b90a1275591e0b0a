"""Reads and appends to a ledger's log of reverts and withdrawals. No entry changes a pair or its coin."""

import secrets
from collections.abc import Iterable
from enum import StrEnum

from watershed.ledger.database import Ledger
from watershed.ledger.key_state import Correction


class CorrectionKind(StrEnum):
    """The stored values of `Correction.kind`."""

    # The target of these is a passage id.
    REVERT = "revert"
    LATE_REJECTION = "late_rejection"
    # The target of these is a document digest. Only `WITHDRAWAL` also applies to the document's new versions.
    WITHDRAWAL = "withdrawal"
    EXACT_WITHDRAWAL = "exact_withdrawal"
    REINSTATEMENT = "reinstatement"


def record_corrections(ledger: Ledger, kind: CorrectionKind, targets: Iterable[str]) -> None:
    """Append an entry of `kind` to `ledger` for each of `targets`, and commit."""
    ledger.append_corrections(Correction(secrets.token_hex(8), kind, target) for target in targets)
    ledger.commit(save_state=True)


def read_reverts(ledger: Ledger) -> dict[str, str]:
    """Return the kind of each revert in `ledger`, by passage id."""
    kinds = (CorrectionKind.REVERT, CorrectionKind.LATE_REJECTION)
    return {entry.target: entry.kind for entry in ledger.read_corrections() if entry.kind in kinds}


def read_withdrawals(ledger: Ledger) -> dict[str, str]:
    """Return the kind of each withdrawal that is in effect in `ledger`, by document digest."""
    withdrawals = {}
    for entry in ledger.read_corrections():
        if entry.kind in (CorrectionKind.WITHDRAWAL, CorrectionKind.EXACT_WITHDRAWAL):
            withdrawals[entry.target] = entry.kind
        elif entry.kind == CorrectionKind.REINSTATEMENT:
            withdrawals.pop(entry.target, None)
    return withdrawals


def has_withdrawal_history(ledger: Ledger) -> bool:
    """Return whether `ledger` has a withdrawal, including one that was undone."""
    kinds = (CorrectionKind.WITHDRAWAL, CorrectionKind.EXACT_WITHDRAWAL)
    return any(entry.kind in kinds for entry in ledger.read_corrections())


def find_withdrawn_passages(ledger: Ledger, withdrawn_digests: Iterable[str] | None = None) -> set[str]:
    """Return the ids of the passages and sites of `ledger` that must not be sent to a suspect.

    Each is in a withdrawn document, and no other document has the full text of its pair.
    `withdrawn_digests` replaces the documents that `ledger` records as withdrawn.
    """
    digests = set(read_withdrawals(ledger) if withdrawn_digests is None else withdrawn_digests)
    execute = ledger.connection.execute
    passage_ids = {
        passage_id
        for digest in digests
        for (passage_id,) in execute("SELECT passage FROM document_passages WHERE document = ?", [digest])
    }
    source_query = "SELECT document FROM document_passages WHERE passage = ? AND has_context"
    return {
        passage_id
        for passage_id in passage_ids
        if all(digest in digests for (digest,) in execute(source_query, [passage_id]).fetchall())
    }
