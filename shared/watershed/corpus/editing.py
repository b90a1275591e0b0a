"""Copies a corpus with its documents and their copies edited, and all other content unchanged."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from watershed.common.atomic_files import reserve_temporary_path
from watershed.corpus.archives import check_format, get_format_extension, is_zip, open_decompressed
from watershed.corpus.copies.propagation import STRICT_COPY_POLICY, CopyEditor, CopyPolicy
from watershed.corpus.directories import CorpusFile, check_no_private_files, list_corpus_files
from watershed.corpus.documents import read_documents
from watershed.corpus.edits import DocumentEdit, Replacement, SourceDocument, apply_replacements
from watershed.corpus.formats import FEED_EXTENSIONS, feeds
from watershed.corpus.formats.records import Field, Record
from watershed.corpus.formats.source import DecompressionBudget, Source
from watershed.corpus.prose import detect_markup
from watershed.corpus.scanning import scan_directory_entry, scan_file
from watershed.errors import WatershedError

__all__ = [
    "CopyPolicy",
    "DocumentEdit",
    "Replacement",
    "SourceDocument",
    "apply_replacements",
    "check_corpus",
    "edit_corpus",
    "iter_source_documents",
]

_MAX_LABEL_CHARACTERS = 300


def check_corpus(corpus: Path, text_column: str) -> None:
    """Raise `WatershedError` unless `edit_corpus` supports `corpus`, and it contains no private file.

    Every file is read to its end, so that a malformed row, a missing `text_column` or an exceeded size limit
    is reported before any text is edited.
    """
    if corpus.is_dir():
        check_no_private_files(corpus)
        for file in list_corpus_files(corpus, text_column):
            for _ in scan_directory_entry(corpus, file, text_column, None):
                pass
    else:
        _check_editable_format(corpus)
    for _ in read_documents(corpus, text_column):
        pass


def iter_source_documents(corpus: Path, text_column: str) -> Iterator[SourceDocument]:
    """Yield the documents that `edit_corpus` would pass to its `edit`, in the same order."""
    for file, record in _iter_document_records(list_corpus_files(corpus, text_column), text_column):
        for document in _list_documents(record):
            yield _make_source_document(file, record, document)


def edit_corpus(
    corpus: Path,
    output_path: Path | None,
    text_column: str,
    edit: DocumentEdit,
    copy_policy: CopyPolicy = STRICT_COPY_POLICY,
) -> None:
    """Copy `corpus` to `output_path`, applying to each document the replacements from `edit`.

    `corpus` must have passed `check_corpus`. `edit` is called once for each document. Copies of the edited
    text receive the same replacements. If one cannot, and `copy_policy` does not keep it, `WatershedError` is
    raised and nothing is written. If `output_path` is None, only that check is made.
    """
    staging = reserve_temporary_path(output_path) if output_path else nullcontext()
    # An empty name opens a temporary database on disk, which has no directory entry.
    with closing(sqlite3.connect("")) as database, staging as staging_path:
        editor = _CorpusEditor(corpus, text_column, database, copy_policy)
        editor.collect_edits(edit)
        editor.write_release(staging_path)
        if output_path and staging_path:
            staging_path.replace(output_path)


class _CorpusEditor:
    """Stores the replacements of every document in `database`, and then writes them in a second pass."""

    def __init__(
        self, corpus: Path, text_column: str, database: sqlite3.Connection, copy_policy: CopyPolicy
    ) -> None:
        self._corpus = corpus
        self._text_column = text_column
        self._files = list_corpus_files(corpus, text_column)
        self._database = database
        self._copy_editor = CopyEditor(database, self._iter_edited_records, copy_policy)
        database.execute(
            "CREATE TABLE records (id INTEGER PRIMARY KEY, text_hash INTEGER, replacements TEXT)"
        )

    def collect_edits(self, edit: DocumentEdit) -> None:
        """Call `edit` on each document, and store its replacements."""
        for record_index, (file, record) in enumerate(_iter_document_records(self._files, self._text_column)):
            documents = _list_documents(record)
            replacements = [
                list(edit(_make_source_document(file, record, document))) for document in documents
            ]
            for document, document_replacements in zip(documents, replacements, strict=True):
                if apply_replacements(document.text, document_replacements) == document.text:
                    document_replacements.clear()
                    continue
                document.replacements = document_replacements
                self._copy_editor.add_edits(record_index, document)
            row = (record_index, _hash_texts(documents), json.dumps(replacements))
            self._database.execute("INSERT INTO records VALUES (?, ?, ?)", row)

    def write_release(self, output_path: Path | None) -> None:
        """Write the edited corpus to any `output_path`, and raise `WatershedError` if a copy remains."""
        document_record_count = 0
        for file in self._files:
            if self._corpus.is_dir():
                records = scan_directory_entry(self._corpus, file, self._text_column, output_path)
            else:
                records = scan_file(file, self._text_column, output_path)
            for record in records:
                record_index = -1
                if _list_documents(record):
                    record_index = document_record_count
                    document_record_count += 1
                    self._load_replacements(record_index, record)
                self._copy_editor.edit_copies(record_index, record)
        self._copy_editor.check_no_copies_remain()
        if output_path:
            self._copy_editor.log_kept_copies()

    def _iter_edited_records(self) -> Iterator[tuple[int, Record]]:
        for record_index, (_, record) in enumerate(_iter_document_records(self._files, self._text_column)):
            self._load_replacements(record_index, record)
            yield record_index, record

    def _load_replacements(self, record_index: int, record: Record) -> None:
        documents = _list_documents(record)
        query = "SELECT replacements FROM records WHERE id = ? AND text_hash = ?"
        row = self._database.execute(query, (record_index, _hash_texts(documents))).fetchone()
        if row is None:
            raise WatershedError(
                f"{record.file_name} changed while it was being marked. Run the same command again."
            )
        for document, replacements in zip(documents, json.loads(row[0]), strict=True):
            document.replacements = [Replacement(*replacement) for replacement in replacements]


def _check_editable_format(path: Path) -> None:
    check_format(path)
    is_editable = not is_zip(path)
    if is_editable and get_format_extension(path.name) in FEED_EXTENSIONS:
        budget = DecompressionBudget(path.stat().st_size)
        with path.open("rb") as raw_file, open_decompressed(str(path), raw_file, budget) as file:
            is_editable = feeds.is_feed(Source(str(path), file, ()))
    if not is_editable:
        raise WatershedError(
            f"{path} has a format that cannot be edited. Extract a zip archive to a directory, and convert "
            "XML that is not a WordPress export, RSS or Atom to JSON Lines."
        )


def _iter_document_records(
    files: Sequence[CorpusFile], text_column: str
) -> Iterator[tuple[CorpusFile, Record]]:
    for file in files:
        for record in scan_file(file, text_column) if file.has_documents else ():
            if _list_documents(record):
                yield file, record


def _list_documents(record: Record) -> list[Field]:
    """Return the documents of `record`, and detect their markup if the format does not specify it."""
    documents = [field for field in record.fields if field.is_document]
    for document in documents:
        document.markup = document.markup or detect_markup(document.text)
    return documents


def _hash_texts(documents: Sequence[Field]) -> int:
    return hash(tuple(document.text for document in documents))


def _make_source_document(file: CorpusFile, record: Record, document: Field) -> SourceDocument:
    location = file.name + record.location.removeprefix(str(file.path))
    label = record.find_title()[:_MAX_LABEL_CHARACTERS] or location
    return SourceDocument(document.text, document.markup or "text", label)
