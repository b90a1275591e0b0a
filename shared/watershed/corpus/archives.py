"""Opens a corpus file that is uncompressed, compressed with gzip or zstd, or a zip archive of such files."""

import gzip
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, cast

import pyarrow as pa

from watershed.corpus.columns import Row
from watershed.corpus.formats import PACKAGE_EXTENSIONS, READERS
from watershed.corpus.formats.source import COPY_BUFFER_BYTES, DecompressionBudget, Source
from watershed.corpus.formats.zip_packages import ZIP_MAGIC, translate_decompression_errors
from watershed.errors import WatershedError, format_suggestion

# The pyarrow codec for each compression extension.
CODECS = {".gz": "gzip", ".zst": "zstd"}
_PROGRESS_INTERVAL_ROWS = 1024
# Other members of a zip archive, such as a README, are not part of its corpus.
_MEMBER_EXTENSIONS = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xml"}


def get_format_extension(file_name: str) -> str:
    """Return the lowercase extension of `file_name` that precedes any compression extension."""
    path = PurePath(file_name.lower())
    if path.suffix in CODECS:
        path = path.with_suffix("")
    return path.suffix


def is_zip(path: Path) -> bool:
    """Return whether the file at `path` is a zip archive other than a DOCX, EPUB or XLSX file."""
    with path.open("rb") as file:
        return path.suffix.lower() not in PACKAGE_EXTENSIONS and file.read(len(ZIP_MAGIC)) == ZIP_MAGIC


def is_hidden(relative_path: str) -> bool:
    """Return whether any component of the POSIX `relative_path` is a dotfile or a tool's metadata."""
    return any(
        part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in relative_path.split("/")
    )


def check_format(path: Path) -> None:
    """Raise `WatershedError` unless `path` is a file in a supported corpus format."""
    if not path.is_file():
        raise WatershedError(f"There is no corpus file at {path}. Check the path.")
    if get_format_extension(path.name) not in READERS and not is_zip(path):
        suggestion = format_suggestion(path.suffix, [*READERS, ".zip"])
        raise WatershedError(f"{path} has an unknown file extension. Rename it. {suggestion}")


def read_rows(
    path: Path,
    required_columns: Sequence[str],
    optional_columns: Sequence[str] = (),
    progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Row]:
    """Yield the rows of the file at `path`, or of each of its members if it is a zip archive.

    A row may omit any column that is in neither `required_columns` nor `optional_columns`. `progress`
    receives the fraction of the file that has been read.
    """
    check_format(path)
    file_size = path.stat().st_size
    budget = DecompressionBudget(file_size)
    with path.open("rb") as raw_file, translate_decompression_errors(str(path)):
        for name, member in _iter_members(path, raw_file, budget):
            read_format = READERS[get_format_extension(name)]
            with _open_streamed(name, member, budget) as file:
                for row in read_format(Source(name, file, required_columns, optional_columns, budget)):
                    if row.line_number % _PROGRESS_INTERVAL_ROWS == 0 and not raw_file.closed:
                        progress(raw_file.tell() / file_size)
                    yield from row.expand_path(required_columns[0]) if required_columns else [row]


def _iter_members(
    path: Path, raw_file: IO[bytes], budget: DecompressionBudget
) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and stream of each corpus file in a zip archive, or else of `raw_file` itself."""
    if not is_zip(path):
        yield str(path), raw_file
        return
    archive = zipfile.ZipFile(raw_file)
    for name in sorted(archive.namelist()):
        if get_format_extension(name) in _MEMBER_EXTENSIONS and not is_hidden(name):
            budget.consume_bytes(archive.getinfo(name).file_size, str(path))
            with archive.open(name) as file:
                yield f"{path}/{name}", file


def _open_streamed(
    name: str, file: IO[bytes], budget: DecompressionBudget
) -> AbstractContextManager[IO[bytes]]:
    """Open `file` like `open_decompressed`, but stream gzip, whose ratio cannot exceed about 1,000."""
    if name.lower().endswith(".gz"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=file))
    return open_decompressed(name, file, budget)


@contextmanager
def open_decompressed(name: str, file: IO[bytes], budget: DecompressionBudget) -> Iterator[IO[bytes]]:
    """Yield the content of `file` as a seekable stream, decompressed within `budget` if `name` requires."""
    codec = CODECS.get(PurePath(name.lower()).suffix)
    if codec is None:
        yield file
        return
    with tempfile.TemporaryFile() as decompressed_file:
        with translate_decompression_errors(name, OSError):
            stream = gzip.GzipFile(fileobj=file) if codec == "gzip" else pa.CompressedInputStream(file, codec)
            for block in iter(partial(stream.read, COPY_BUFFER_BYTES), b""):
                budget.consume_bytes(len(block), name)
                decompressed_file.write(block)
        decompressed_file.seek(0)
        yield decompressed_file
