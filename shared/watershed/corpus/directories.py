"""Lists the files of a corpus, decides which contain documents, and refuses those that are private."""

import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from watershed.corpus.archives import get_format_extension, is_hidden, read_rows
from watershed.corpus.formats import FEED_EXTENSIONS, PAGE_SCANNERS, READERS, feeds
from watershed.corpus.formats.source import SizeLimitError, Source
from watershed.errors import WatershedError

_MAX_KEY_BYTES = 1 << 16
_KEY_FIELDS = {"secret", "scheme", "fingerprint"}
_SQLITE_MAGIC = b"SQLite format 3\0"
_LEDGER_TABLES = {"about", "seals", "audits"}
_REVIEW_COLUMNS = ("id", "reject")
# Word creates a lock file with this prefix beside each open document.
_LOCK_FILE_PREFIX = "~$"


class CorpusFile(NamedTuple):
    """One file or symlink of a corpus."""

    path: Path
    # The POSIX path relative to the corpus directory, or the name of a corpus that is one file.
    name: str
    # If False, the file is only searched for copies of the documents.
    has_documents: bool


def list_corpus_files(corpus: Path, text_column: str) -> list[CorpusFile]:
    """Return the files of `corpus`, in sorted order.

    In a directory, the pages (text, Markdown, HTML, DOCX and EPUB) and WordPress exports have documents. If
    there is no page, so do the feeds and the tables that have `text_column`.
    """
    if not corpus.is_dir():
        return [CorpusFile(corpus, corpus.name, has_documents=True)]
    paths = _list_visible_files(corpus)
    has_pages = any(map(_is_page, paths))
    files = [
        CorpusFile(path, path.relative_to(corpus).as_posix(), _has_documents(path, text_column, has_pages))
        for path in paths
    ]
    if not any(file.has_documents for file in files):
        raise WatershedError(
            f"{corpus} contains no {', '.join(PAGE_SCANNERS)} file, no feed, and no valid table with the "
            f"column {text_column!r}. Pass the path of one file to see its error."
        )
    return files


def check_no_private_files(directory: Path) -> None:
    """Raise `WatershedError` if `directory` has a key, a ledger, a review file, or a link to a directory.

    A link to a directory inside `directory` is allowed, because it resolves to the marked files.
    """
    for path in _list_visible_files(directory):
        if path.is_dir() and not is_internal_link(path, directory):
            raise WatershedError(
                f"The symlink {path} would publish {path.resolve()}, which is not marked. Replace it with a "
                f"copy, or with a relative link that stays inside {directory}."
            )
        description = _describe_private_file(path) if path.is_file() else None
        if description:
            raise WatershedError(
                f"The {description} {path} would be copied into the release. Move it out of {directory}."
            )


def is_internal_link(path: Path, directory: Path) -> bool:
    """Return whether a copy of the symlink `path` resolves inside a copy of `directory`."""
    target = Path(os.path.normpath(path.parent.relative_to(directory) / path.readlink()))
    return not target.is_absolute() and ".." not in target.parts


def _list_visible_files(directory: Path) -> list[Path]:
    """Return the files and symlinks under `directory`, in sorted order.

    Hidden files are excluded, because a version control directory would publish the originals.
    """
    paths = (path for path in sorted(directory.rglob("*")) if path.is_symlink() or path.is_file())
    return [path for path in paths if not is_hidden(path.relative_to(directory).as_posix())]


def _is_page(path: Path) -> bool:
    is_lock_file = path.name.startswith(_LOCK_FILE_PREFIX)
    return path.suffix.lower() in PAGE_SCANNERS and not path.is_symlink() and not is_lock_file


def _has_documents(path: Path, text_column: str, has_pages: bool) -> bool:
    if _is_page(path):
        return True
    if path.is_symlink() or get_format_extension(path.name) not in READERS:
        return False
    if path.suffix.lower() in FEED_EXTENSIONS:
        with path.open("rb") as file:
            source = Source(str(path), file, ())
            return feeds.is_wordpress_export(source) if has_pages else feeds.is_feed(source)
    return not has_pages and _has_columns(path, [text_column])


def _has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Return whether the first non-empty row of the table at `path` has text in all of `columns`."""
    try:
        for row in read_rows(path, columns):
            if not row.is_empty():
                for column in columns:
                    row.get_text(column)
                return True
    except SizeLimitError:
        raise
    except (WatershedError, UnicodeError):
        return False
    return False


def _describe_private_file(path: Path) -> str | None:
    with path.open("rb") as file:
        prefix = file.read(_MAX_KEY_BYTES)
    if path.suffix.lower() == ".key" or _is_key(prefix):
        return "key file"
    if prefix.startswith(_SQLITE_MAGIC) and _is_ledger(path):
        return "ledger"
    if get_format_extension(path.name) in (".csv", ".tsv", ".xlsx") and _has_columns(path, _REVIEW_COLUMNS):
        return "review file"
    return None


def _is_key(content: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        fields = json.loads(content)
        return isinstance(fields, dict) and fields.keys() >= _KEY_FIELDS
    return False


def _is_ledger(path: Path) -> bool:
    uri = f"{path.resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        return {name for (name,) in database.execute("SELECT name FROM sqlite_master")} >= _LEDGER_TABLES
    return False
