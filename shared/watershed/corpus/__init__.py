"""Reads the documents of a corpus, and writes copies of it with edited texts."""

from watershed.corpus.archives import check_format, is_hidden
from watershed.corpus.documents import Document, read_documents

__all__ = ["Document", "check_format", "is_hidden", "read_documents"]
