"""Records the documents that are being marked, and refuses those that the owner has withdrawn."""

from collections.abc import Iterable, Iterator, Sequence

from watershed.common.digests import digest_json
from watershed.corpus.edits import SourceDocument
from watershed.corpus.sketches import SketchIndex, compute_sketch
from watershed.errors import WatershedError
from watershed.ledger.corrections import CorrectionKind, read_withdrawals
from watershed.ledger.database import Ledger
from watershed.ledger.documents import DocumentVersion, read_version, save_version

_MAX_LISTED_LABELS = 10


class WithdrawnDocumentError(WatershedError):
    """The input has withdrawn documents, whose `labels` the message lists."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__(
            f"The input has {len(labels):,} withdrawn documents, or versions of them: "
            f"{format_labels(labels)}. Remove them. To release them again, first run "
            "`watershed withdraw --undo` on them."
        )


def format_labels(labels: Sequence[str]) -> str:
    """Return the first of `labels` as a list for an error message."""
    listed_labels = ", ".join(repr(label[:120]) for label in labels[:_MAX_LISTED_LABELS])
    omitted_count = len(labels) - _MAX_LISTED_LABELS
    return f"{listed_labels} and {omitted_count:,} more" if omitted_count > 0 else listed_labels


def describe_document(ledger: Ledger, document: SourceDocument) -> tuple[DocumentVersion, bool]:
    """Return `document` as a version, and whether `ledger` has a version with its text."""
    digest = digest_json(document.markup, document.text)
    stored_version = read_version(ledger, digest)
    sketch = stored_version.sketch if stored_version else compute_sketch(document.text, document.markup)
    return DocumentVersion(digest, document.label, sketch), stored_version is not None


class DocumentRegistry:
    """Adds document versions to `ledger`, under the withdrawals that it has at construction."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._withdrawals = read_withdrawals(ledger)
        versions = (
            read_version(ledger, digest)
            for digest, kind in self._withdrawals.items()
            if kind == CorrectionKind.WITHDRAWAL
        )
        self._withdrawn_sketches = SketchIndex(version.sketch for version in versions if version)

    def register_document(self, document: SourceDocument) -> str:
        """Record `document` and return its digest. Raise `WithdrawnDocumentError` if it is withdrawn."""
        version, is_stored = describe_document(self._ledger, document)
        if self._is_withdrawn(version, is_stored):
            raise WithdrawnDocumentError([document.label])
        save_version(self._ledger, version)
        return version.digest

    def check_documents(self, documents: Iterable[SourceDocument]) -> Iterator[SourceDocument]:
        """Yield the `documents` that are not withdrawn, and then raise one error that lists the others."""
        withdrawn_labels = []
        for document in documents:
            if self._withdrawals and self._is_withdrawn(*describe_document(self._ledger, document)):
                withdrawn_labels.append(document.label)
            else:
                yield document
        if withdrawn_labels:
            raise WithdrawnDocumentError(withdrawn_labels)

    def _is_withdrawn(self, version: DocumentVersion, is_stored: bool) -> bool:
        if version.digest in self._withdrawals:
            return True
        # A stored version was compared at the time of the withdrawal.
        return not is_stored and bool(self._withdrawn_sketches.find_versions(version.sketch))
