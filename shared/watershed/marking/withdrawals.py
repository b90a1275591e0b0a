"""Implements `watershed withdraw`, which stops documents from being released or sent to a suspect."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from watershed.corpus.edits import SourceDocument
from watershed.corpus.sketches import SketchIndex, are_versions
from watershed.errors import WatershedError
from watershed.ledger import corrections
from watershed.ledger.corrections import CorrectionKind
from watershed.ledger.database import Ledger
from watershed.ledger.documents import DocumentVersion, iter_versions, save_version
from watershed.ledger.passages import PassageTable
from watershed.marking.document_registry import describe_document, format_labels

_URL_PATTERN = re.compile(r"https?://")
_IS_PAIR = "nonce IS NOT NULL AND json_array_length(rewrites) = 2"


@dataclass(frozen=True)
class Withdrawal:
    """The result of `withdraw`."""

    # The label of each version of the selected documents.
    documents: list[str]
    # The number of pairs that this call withdrew or reinstated.
    changed_pairs: int
    # The numbers of withdrawn pairs and of all pairs that have a coin, after this call.
    withdrawn_pairs: int
    total_pairs: int


def select_versions(
    ledger: Ledger, labels: Sequence[str], documents: Iterable[SourceDocument], *, is_exact: bool
) -> list[DocumentVersion]:
    """Return the versions in `ledger` that have one of `labels`, or the text of one of `documents`.

    Unless `is_exact`, their other versions are included. Raise `WatershedError` if any input has no match.
    """
    selected = {version.digest: version for version in _find_labelled_versions(ledger, labels)}
    unknown_versions = []
    passages = PassageTable(ledger)
    for document in documents:
        version, is_stored = describe_document(ledger, document)
        # Format version 1 stored only a document's digest and its passages.
        if not is_stored and passages.get_spans(version.digest) is not None:
            save_version(ledger, version)
            is_stored = True
        if is_stored:
            selected[version.digest] = version
        elif document.text.strip():
            unknown_versions.append(version)
    index = SketchIndex(version.sketch for version in [*selected.values(), *unknown_versions] if not is_exact)
    matched_sketches = set()
    versions = []
    for version in iter_versions(ledger):
        sketches = index.find_versions(version.sketch)
        matched_sketches.update(sketches)
        if sketches or version.digest in selected:
            versions.append(version)
    unmatched_labels = [row.label for row in unknown_versions if row.sketch not in matched_sketches]
    if unmatched_labels:
        raise WatershedError(
            f"{len(unmatched_labels):,} documents are not in the ledger {ledger.path}: "
            f"{format_labels(unmatched_labels)}. Pass them as they were passed to `mark`."
        )
    return versions + [row for row in unknown_versions if row.sketch in matched_sketches]


def _find_labelled_versions(ledger: Ledger, labels: Sequence[str]) -> list[DocumentVersion]:
    requested_labels = {_normalize_label(label): label for label in labels}
    versions_by_label = defaultdict(list)
    for version in iter_versions(ledger):
        if _normalize_label(version.label) in requested_labels:
            versions_by_label[_normalize_label(version.label)].append(version)
    for normalized_label, label in requested_labels.items():
        versions = versions_by_label[normalized_label]
        if not versions:
            raise WatershedError(
                f"No document in the ledger {ledger.path} has the label {label!r}. Pass the label that a "
                "review file shows, or pass the document itself with --documents."
            )
        is_one_document = all(are_versions(versions[0].sketch, row.sketch) for row in versions[1:])
        if not is_one_document and not _URL_PATTERN.match(normalized_label):
            raise WatershedError(
                f"The label {label!r} matches {len(versions):,} texts that are not versions of one document. "
                "Pass the document itself with --documents."
            )
    return [version for versions in versions_by_label.values() for version in versions]


def _normalize_label(label: str) -> str:
    return " ".join(label.split())


def withdraw_versions(
    ledger: Ledger, versions: Sequence[DocumentVersion], kind: CorrectionKind, *, is_dry_run: bool
) -> Withdrawal:
    """Record a correction of `kind` for `versions` in `ledger`, unless `is_dry_run`. Return its effect."""
    withdrawals = corrections.read_withdrawals(ledger)
    digests = {version.digest for version in versions}
    if kind == CorrectionKind.REINSTATEMENT:
        changed_digests = digests & withdrawals.keys()
        withdrawn_digests = withdrawals.keys() - digests
        if not changed_digests:
            raise WatershedError("None of these documents is withdrawn. Check them, or omit --undo.")
    else:
        changed_digests = {digest for digest in digests if withdrawals.get(digest) != kind}
        withdrawn_digests = withdrawals.keys() | digests
    previous_count = _count_withdrawn_pairs(ledger, withdrawals.keys())
    withdrawn_count = _count_withdrawn_pairs(ledger, withdrawn_digests)
    (total_count,) = ledger.connection.execute(f"SELECT count(*) FROM passages WHERE {_IS_PAIR}").fetchone()
    if not is_dry_run:
        for version in versions:
            save_version(ledger, version)
        corrections.record_corrections(ledger, kind, sorted(changed_digests))
    labels = [version.label for version in versions]
    return Withdrawal(labels, abs(withdrawn_count - previous_count), withdrawn_count, total_count)


def _count_withdrawn_pairs(ledger: Ledger, withdrawn_digests: Set[str]) -> int:
    query = f"SELECT count(*) FROM passages WHERE id = ? AND {_IS_PAIR}"
    return sum(
        ledger.connection.execute(query, [passage_id]).fetchone()[0]
        for passage_id in corrections.find_withdrawn_passages(ledger, withdrawn_digests)
    )
