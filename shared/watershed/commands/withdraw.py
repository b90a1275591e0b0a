"""`watershed withdraw`: stops documents from being released again, or sent to a suspect."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from watershed.common.atomic_files import PathLike
from watershed.common.defaults import DEFAULT_TEXT_COLUMN
from watershed.corpus.editing import check_corpus, iter_source_documents
from watershed.corpus.edits import SourceDocument
from watershed.errors import WatershedError
from watershed.ledger.corrections import CorrectionKind
from watershed.ledger.database import open_ledger
from watershed.marking.settings import load_marking_key
from watershed.marking.withdrawals import Withdrawal, select_versions, withdraw_versions

__all__ = ["Withdrawal", "withdraw"]


def withdraw(
    key: PathLike,
    ledger: PathLike,
    *,
    labels: str | Sequence[str] = (),
    documents: PathLike | None = None,
    text_column: str = DEFAULT_TEXT_COLUMN,
    exact: bool = False,
    undo: bool = False,
    dry_run: bool = False,
) -> Withdrawal:
    """Record in `ledger`, whose key file is `key`, that documents are withdrawn, and return the cost.

    The documents are those with `labels`, and those in the corpus `documents`, whose texts are in
    `text_column`. Their other versions are included, unless `exact`. Audits do not send their pairs, and
    count them against the owner. `undo` reinstates the documents, and `dry_run` changes nothing.
    """
    source_documents: Iterable[SourceDocument] = ()
    if documents:
        check_corpus(Path(documents), text_column)
        source_documents = iter_source_documents(Path(documents), text_column)
    elif not labels:
        raise WatershedError("Nothing to withdraw. Pass the documents' labels, or a file with --documents.")
    kind = CorrectionKind.EXACT_WITHDRAWAL if exact else CorrectionKind.WITHDRAWAL
    with open_ledger(Path(ledger), load_marking_key(Path(key)), exclusive_to_key=True) as open_database:
        label_list = [labels] if isinstance(labels, str) else labels
        versions = select_versions(open_database, label_list, source_documents, is_exact=exact)
        return withdraw_versions(
            open_database, versions, CorrectionKind.REINSTATEMENT if undo else kind, is_dry_run=dry_run
        )
