"""Keeps the sites of a corpus on disk, so that `mark` finds them once and its memory stays bounded."""

import json
import sqlite3
import weakref
from collections import Counter
from typing import NamedTuple

from watershed.common.digests import digest_json
from watershed.corpus.edits import SourceDocument
from watershed.substitution.sites import Site


class DocumentSites(NamedTuple):
    """The sites of one document, and the number of its words that cannot be edited, by reason."""

    sites: list[Site]
    skipped_words: Counter[str]


class SiteCache:
    """Maps the text and markup of a document to its sites."""

    def __init__(self) -> None:
        # An empty name opens a temporary database on disk, which has no directory entry.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE documents (digest TEXT PRIMARY KEY, content TEXT)")

    def add_sites(self, document: SourceDocument, document_sites: DocumentSites) -> None:
        """Store `document_sites` for `document`, unless an equal document is stored."""
        row = [_digest_document(document), json.dumps(document_sites, default=vars)]
        self._database.execute("INSERT OR IGNORE INTO documents VALUES (?, ?)", row)

    def read_sites(self, document: SourceDocument) -> DocumentSites | None:
        """Return what `add_sites` stored for `document`, or None."""
        query = "SELECT content FROM documents WHERE digest = ?"
        row = self._database.execute(query, [_digest_document(document)]).fetchone()
        if row is None:
            return None
        site_rows, skipped_words = json.loads(row[0])
        for fields in site_rows:
            fields.update(partial_ids=tuple(fields["partial_ids"]), variants=tuple(fields["variants"]))
        return DocumentSites([Site(**fields) for fields in site_rows], Counter(skipped_words))


def _digest_document(document: SourceDocument) -> str:
    return digest_json(document.markup, document.text)
