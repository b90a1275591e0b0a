"""Scans every file of a corpus with its format's scanner, and optionally writes the edited copy."""

import copy
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa

from watershed.corpus.archives import CODECS, get_format_extension, open_decompressed
from watershed.corpus.directories import CorpusFile, is_internal_link
from watershed.corpus.formats import FEED_EXTENSIONS, PACKAGE_EXTENSIONS, SCANNERS, feeds, opaque, pages
from watershed.corpus.formats.records import NullOutput, Record, Scanner
from watershed.corpus.formats.source import DecompressionBudget, SizeLimitError, Source
from watershed.corpus.formats.zip_packages import ZIP_MAGIC, open_archive, translate_decompression_errors
from watershed.corpus.mapped_text import UnmappableEditError
from watershed.errors import WatershedError

_BACKUP_EXTENSIONS = (".bak", ".backup", ".old", ".orig", ".save", ".tmp")
_MAX_ARCHIVE_DEPTH = 4
_GZIP_MAGIC = b"\x1f\x8b\x08"


def scan_file(file: CorpusFile, text_column: str, output_path: Path | None = None) -> Iterator[Record]:
    """Yield the records of `file`, and write it to any `output_path` with the replacements set on them.

    A file with no replacement is copied byte for byte.
    """
    name = str(file.path)
    is_edited = False
    with ExitStack() as stack:
        edited_file = stack.enter_context(tempfile.TemporaryFile()) if output_path else NullOutput()
        budget = DecompressionBudget(file.path.stat().st_size)
        raw_file = stack.enter_context(file.path.open("rb"))
        stack.enter_context(translate_decompression_errors(name))
        content = stack.enter_context(open_decompressed(name, raw_file, budget))
        if file.has_documents:
            source = Source(name, content, [text_column], budget=budget)
            records = SCANNERS[get_format_extension(name)](source, edited_file)
        else:
            records = _scan_copies(Source(name, content, (), budget=budget), edited_file)
        location = name
        try:
            for record in records:
                location = record.location
                yield record
                is_edited = is_edited or any(field.replacements for field in record.fields)
        except UnicodeError as error:
            raise WatershedError(f"{name} is not valid UTF-8 text. Save it as UTF-8.") from error
        except UnmappableEditError as error:
            raise WatershedError(
                f"{location} cannot be edited: {error}. Reject its edits, or convert it to JSON Lines."
            ) from error
        if output_path and is_edited:
            edited_file.seek(0)
            with pa.output_stream(output_path, CODECS.get(file.path.suffix.lower())) as stream:
                shutil.copyfileobj(edited_file, stream)
        elif output_path:
            shutil.copyfile(file.path, output_path)


def scan_directory_entry(
    directory: Path, file: CorpusFile, text_column: str, output_directory: Path | None
) -> Iterator[Record]:
    """Yield the records of `file` in `directory`, and write it under any `output_directory`."""
    output_path = output_directory / file.name if output_directory else None
    if output_path:
        output_path.parent.mkdir(parents=True, exist_ok=True)
    if file.path.is_symlink():
        # A link that leaves the directory publishes its target, which is not edited.
        if file.path.is_file() and not is_internal_link(file.path, directory):
            yield from _make_read_only(scan_file(file, text_column))
        if output_path:
            output_path.symlink_to(file.path.readlink())
    elif opaque.is_media_file(file.name):
        if output_path:
            shutil.copy(file.path, output_path)
    else:
        yield from scan_file(file, text_column, output_path)
        if output_path:
            shutil.copymode(file.path, output_path)


def _scan_copies(source: Source, output_file: IO[bytes], archive_depth: int = 0) -> Iterator[Record]:
    """Yield the text of `source`, which has no documents. It is editable if a scanner accepts it."""
    scanner = _select_scanner(source)
    if scanner and _is_accepted(scanner, source):
        for record in scanner(source, output_file):
            for field in record.fields:
                field.is_document = False
            yield record
    elif source.read_prefix(len(ZIP_MAGIC)).startswith((ZIP_MAGIC, _GZIP_MAGIC)):
        yield from _make_read_only(_scan_archive(source, archive_depth + 1))
    else:
        yield from opaque.read_records(source)


def _select_scanner(source: Source) -> Scanner | None:
    """Return the scanner for the extension of `source` that precedes any backup extension."""
    path = PurePath(source.name.lower().rstrip("~"))
    is_backup = path.suffix in _BACKUP_EXTENSIONS or source.name.endswith("~")
    extension = get_format_extension(path.stem if path.suffix in _BACKUP_EXTENSIONS else path.name)
    if extension in FEED_EXTENSIONS:
        return feeds.scan_records if feeds.is_feed(source) else None
    if extension in PACKAGE_EXTENSIONS and source.read_prefix(len(ZIP_MAGIC)) != ZIP_MAGIC:
        return None
    if is_backup and not extension and b"\0" not in source.read_prefix(1024):
        return partial(pages.scan_records, None)
    return SCANNERS.get(extension)


def _is_accepted(scanner: Scanner, source: Source) -> bool:
    """Return whether `scanner` reads `source` to its end."""
    try:
        for _ in scanner(replace(source, budget=copy.copy(source.budget)), NullOutput()):
            pass
    except SizeLimitError:
        raise
    except (WatershedError, UnicodeError):
        return False
    return True


def _scan_archive(source: Source, depth: int) -> Iterator[Record]:
    if depth > _MAX_ARCHIVE_DEPTH:
        raise SizeLimitError(
            f"{source.name} nests over {_MAX_ARCHIVE_DEPTH} archives. Remove it from the corpus."
        )
    if source.read_prefix(len(_GZIP_MAGIC)) == _GZIP_MAGIC:
        source.file.seek(0)
        with open_decompressed(f"{source.name}.gz", source.file, source.budget) as content:
            yield from _scan_copies(replace(source, file=content), NullOutput(), depth)
        return
    archive = open_archive(source)
    for member in archive.infolist():
        if member.is_dir() or opaque.is_media_file(member.filename):
            continue
        name = f"{source.name}/{member.filename}"
        with archive.open(member) as member_file, tempfile.TemporaryFile() as file:
            shutil.copyfileobj(member_file, file)
            file.seek(0)
            with open_decompressed(name, file, source.budget) as content:
                yield from _scan_copies(Source(name, content, (), budget=source.budget), NullOutput(), depth)


def _make_read_only(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        for field in record.fields:
            field.is_editable = False
        yield record
