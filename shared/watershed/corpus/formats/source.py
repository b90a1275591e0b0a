"""The input of every format's reader and scanner, with its size limits."""

import codecs
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO

from watershed.errors import WatershedError

MAX_ROW_CHARACTERS = 20_000_000
COPY_BUFFER_BYTES = 1 << 20
# The limit for formats that are loaded into memory instead of streamed.
MAX_IN_MEMORY_BYTES = 500_000_000
# A compressed file may expand to the larger of these two limits.
MAX_COMPRESSION_RATIO = 200
MIN_DECOMPRESSION_LIMIT_BYTES = 64_000_000


class SizeLimitError(WatershedError):
    """Raised when a compressed file expands beyond its limit."""


class DecompressionBudget:
    """Limits the total bytes decompressed from one file of `file_size` bytes, including nested archives."""

    def __init__(self, file_size: int = 0) -> None:
        self._limit_bytes = max(MIN_DECOMPRESSION_LIMIT_BYTES, MAX_COMPRESSION_RATIO * file_size)
        self._consumed_bytes = 0

    def consume_bytes(self, byte_count: int, file_name: str) -> None:
        """Count `byte_count` bytes of `file_name`, and raise `SizeLimitError` if the limit is exceeded."""
        self._consumed_bytes += byte_count
        if self._consumed_bytes > self._limit_bytes:
            raise SizeLimitError(
                f"{file_name} expands to over {self._limit_bytes:,} bytes, the limit for a compressed file "
                "of its size. If you trust it, decompress it first."
            )


@dataclass(frozen=True)
class Source:
    """A decompressed, seekable corpus file. Every method reads from the start of `file`."""

    name: str
    file: IO[bytes]
    # A reader may omit any column that is in neither sequence.
    required_columns: Sequence[str]
    optional_columns: Sequence[str] = ()
    budget: DecompressionBudget = field(default_factory=DecompressionBudget)

    @property
    def text_column(self) -> str | None:
        """The column that contains the documents, or None if the file is only searched for copies."""
        return self.required_columns[0] if self.required_columns else None

    @contextmanager
    def open_lines(self) -> Iterator[Iterator[str]]:
        """Yield an iterator over the UTF-8 lines, with their line endings and without a byte order mark."""
        self.file.seek(0)
        text_file = io.TextIOWrapper(self.file, "utf-8-sig", newline="")
        read_line = partial(text_file.readline, MAX_ROW_CHARACTERS + 1)
        try:
            yield map(self._check_line_length, iter(read_line, ""))
        finally:
            # An attached wrapper would close `file` when it is garbage collected.
            if not self.file.closed:
                text_file.detach()

    def read_prefix(self, byte_count: int) -> bytes:
        """Return the first `byte_count` bytes, or all of a shorter file."""
        self.file.seek(0)
        return self.file.read(byte_count)

    def read_byte_order_mark(self) -> bytes:
        """Return the UTF-8 byte order mark if the file starts with one, and otherwise empty bytes."""
        prefix = self.read_prefix(len(codecs.BOM_UTF8))
        return prefix if prefix == codecs.BOM_UTF8 else b""

    def read_bytes(self) -> bytes:
        """Return the file's content, which must not exceed `MAX_IN_MEMORY_BYTES`."""
        content = self.read_prefix(MAX_IN_MEMORY_BYTES + 1)
        if len(content) > MAX_IN_MEMORY_BYTES:
            raise WatershedError(
                f"{self.name} exceeds the size limit of {MAX_IN_MEMORY_BYTES:,} bytes. Convert it to JSON "
                "Lines."
            )
        return content

    def _check_line_length(self, line: str) -> str:
        if len(line) > MAX_ROW_CHARACTERS:
            raise WatershedError(
                f"{self.name} has a line of over {MAX_ROW_CHARACTERS:,} characters. Split it into rows."
            )
        return line


def copy_bytes(file: IO[bytes], start: int, end: int, output_file: IO[bytes]) -> None:
    """Copy the bytes of `file` between the offsets `start` and `end` to `output_file`."""
    file.seek(start)
    for offset in range(start, end, COPY_BUFFER_BYTES):
        output_file.write(file.read(min(COPY_BUFFER_BYTES, end - offset)))
