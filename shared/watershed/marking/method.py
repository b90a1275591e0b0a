"""The interface of a marking method: the steps of `mark` that depend on the key's scheme."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from watershed.corpus.editing import CopyPolicy
from watershed.corpus.edits import Replacement, SourceDocument
from watershed.errors import WatershedError
from watershed.execution.executor import Executor
from watershed.ledger.corrections import read_reverts
from watershed.ledger.passages import PassageTable
from watershed.marking.document_registry import DocumentRegistry
from watershed.marking.summary import Marking


class MarkingMethod(ABC):
    """Marks one corpus with the ledger of `passages`. Call the methods in the order of their definition."""

    def __init__(self, passages: PassageTable) -> None:
        self.passages = passages
        self.registry = DocumentRegistry(passages.ledger)
        self._reverted_ids = read_reverts(passages.ledger).keys()
        self._marking = Marking()
        self._character_count = 0
        self._marked_character_count = 0

    @abstractmethod
    def ingest_documents(self, documents: Iterable[SourceDocument]) -> None:
        """Add the new passages or sites of `documents` to the ledger, and select all of theirs."""

    @abstractmethod
    def draft_pairs(self, executor: Executor) -> None:
        """Run the watermarker on `executor` for what is selected and has no result yet."""

    @abstractmethod
    def create_nonce(self) -> str:
        """Return the nonce for coins that are not under a seal."""

    def reload_reverts(self) -> None:
        """Read the ledger's reverts again, after a review that may have added some."""
        self._reverted_ids = read_reverts(self.passages.ledger).keys()

    def check_copies(self, corpus: Path, text_column: str, policy: CopyPolicy) -> CopyPolicy:
        """Raise `WatershedError` if a coin could decide whether `corpus` has a copy that `policy` refuses.

        `text_column` contains the texts. Return the policy for the release. By default nothing is checked,
        because either twin is an edit.
        """
        return policy

    def edit_document(self, document: SourceDocument) -> list[Replacement]:
        """Return the replacements that turn `document` into its released version, and count them."""
        replacements = self._list_replacements(document)
        if document.text.strip():
            self._marking.documents += 1
        self._marking.words += len(document.text.split())
        self._marking.edits += len(replacements)
        self._character_count += len(document.text)
        return replacements

    def summarize_release(self) -> Marking:
        """Return the statistics of the edited documents. Each distinct passage counts once."""
        marking = self._marking
        rejection_counts: Counter[str] = Counter()
        for record in self.passages.iter_selected():
            marking.passages += 1
            is_reverted = record.id in self._reverted_ids
            marking.marked += record.published is not None and not is_reverted
            marking.reverted += is_reverted
            marking.pairs += len(record.rewrites) == 2
            rejection_counts.update(record.rejections)
        marking.rejections = dict(rejection_counts.most_common())
        marking.share_marked = self._marked_character_count / max(self._character_count, 1)
        self._complete_summary(marking)
        return marking

    @abstractmethod
    def _list_replacements(self, document: SourceDocument) -> list[Replacement]:
        """Return the replacements of `document`, and add to `_marked_character_count`."""

    @abstractmethod
    def _complete_summary(self, marking: Marking) -> None:
        """Set the fields of `marking` that depend on the scheme."""


def make_changed_document_error(document: SourceDocument) -> WatershedError:
    """Return the error for a `document` that is being published but was not ingested."""
    return WatershedError(
        f"The document {document.label!r} changed while it was being marked. Run the same command again."
    )
