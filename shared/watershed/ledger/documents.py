"""Reads and writes the label and the sketch of each version of a document that a ledger has seen."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from watershed.ledger.database import Ledger


class DocumentVersion(NamedTuple):
    """One exact text of a document."""

    digest: str
    # The title, URL or location that the text had in the latest corpus.
    label: str
    # The result of `corpus.sketches.compute_sketch`.
    sketch: bytes


_SELECT_VERSIONS = f"SELECT {', '.join(DocumentVersion._fields)} FROM document_versions"


def read_version(ledger: Ledger, digest: str) -> DocumentVersion | None:
    """Return the version `digest` of `ledger`, or None if there is none."""
    row = ledger.connection.execute(f"{_SELECT_VERSIONS} WHERE digest = ?", [digest]).fetchone()
    return DocumentVersion(*row) if row else None


def iter_versions(ledger: Ledger) -> Iterator[DocumentVersion]:
    """Yield every version in `ledger`, oldest first."""
    return map(DocumentVersion._make, ledger.connection.execute(f"{_SELECT_VERSIONS} ORDER BY rowid"))


def save_version(ledger: Ledger, version: DocumentVersion) -> None:
    """Add `version` to `ledger`, or update its label. The caller commits."""
    ledger.connection.execute(
        "INSERT INTO document_versions VALUES (:digest, :label, :label, :sketch) "
        "ON CONFLICT (digest) DO UPDATE SET label = :label",
        version._asdict(),
    )


def read_first_label(ledger: Ledger, passage_id: str, excluded_digests: Container[str] = ()) -> str:
    """Return the first label of the first document in `ledger` that had `passage_id`, or "".

    Documents in `excluded_digests` are skipped.
    """
    rows = ledger.connection.execute(
        "SELECT digest, first_label FROM document_passages JOIN document_versions ON digest = document "
        "WHERE passage = ? ORDER BY document_versions.rowid",
        [passage_id],
    ).fetchall()
    return next((label for digest, label in rows if digest not in excluded_digests), "")
