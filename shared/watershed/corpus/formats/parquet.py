"""Reads and edits Parquet files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from watershed.corpus.columns import Row, find_column_indices
from watershed.corpus.edits import apply_replacements
from watershed.corpus.formats.parquet_splicer import ParquetSplicer
from watershed.corpus.formats.records import Field, Record, select_documents
from watershed.corpus.formats.source import Source
from watershed.corpus.mapped_text import UnmappableEditError
from watershed.errors import WatershedError

_READ_BATCH_SIZE = 1024
# The codecs that pyarrow reports under one name and writes under another.
_WRITER_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}


def read_rows(source: Source) -> Iterator[Row]:
    """Yield the rows of `source`, decoding only its required and optional columns."""
    with _translate_errors(source):
        parquet_file = pq.ParquetFile(source.file)
        column_names = _select_columns(tuple(parquet_file.schema_arrow.names), source)
        batches = parquet_file.iter_batches(_READ_BATCH_SIZE, columns=list(column_names))
        records = (record for batch in batches for record in batch.to_pylist())
        for row_number, record in enumerate(records, 1):
            yield Row(source.name, row_number, column_names, [record[name] for name in column_names])


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each row of `source`, and encode again only the column chunks that are edited."""
    with _translate_errors(source):
        parquet_file = pq.ParquetFile(source.file)
        splicer = ParquetSplicer(source.file, output_file)
        # Only a leaf column of this physical type can contain text.
        leaf_indices = [
            index for index, leaf in enumerate(parquet_file.schema) if leaf.physical_type == "BYTE_ARRAY"
        ]
        first_row_number = 1
        for group_index in range(parquet_file.num_row_groups):
            leaves = [_LeafChunk(parquet_file, group_index, index) for index in leaf_indices]
            row_count = parquet_file.metadata.row_group(group_index).num_rows
            for offset in range(0, row_count if leaves else 0, _READ_BATCH_SIZE):
                rows = zip(*(leaf.read_batch(offset) for leaf in leaves), strict=True)
                for row_number, cells in enumerate(rows, first_row_number + offset):
                    fields = [field for cell in cells for field in cell]
                    select_documents(fields, source.text_column)
                    yield Record(source.name, fields, row_number)
                for leaf in leaves:
                    leaf.finish_batch()
            first_row_number += row_count
            splicer.write_row_group({leaf.index: leaf.encode_chunk() for leaf in leaves if leaf.is_edited})
        splicer.write_footer()
        metadata = parquet_file.metadata.metadata or {}
        texts = [value.decode(errors="replace") for value in metadata.values()]
        yield Record(source.name, [Field("metadata", text, is_editable=False) for text in texts])


class _LeafChunk:
    """The values of the leaf column `index` in one row group, which are edited one batch at a time."""

    def __init__(self, parquet_file: pq.ParquetFile, group_index: int, index: int) -> None:
        self.index = index
        self.is_edited = False
        self._leaf = parquet_file.schema.column(index)
        self._metadata = parquet_file.metadata.row_group(group_index).column(index)
        self._table = parquet_file.reader.read_row_group(group_index, column_indices=[index])
        self._batches: list[pa.ChunkedArray] = []
        self._fields: list[Field] = []

    def read_batch(self, offset: int) -> list[list[Field]]:
        """Return the fields of each row in the batch that starts at the row `offset`."""
        self._batches.append(self._table[0].slice(offset, _READ_BATCH_SIZE))
        name = self._table.column_names[0]
        rows = [list(_iter_fields(name, value)) for value in self._batches[-1].to_pylist()]
        self._fields = [field for fields in rows for field in fields]
        return rows

    def finish_batch(self) -> None:
        """Apply the replacements of the fields from the last `read_batch`."""
        if any(field.replacements for field in self._fields):
            batch = self._batches[-1]
            values = _replace_texts(batch.to_pylist(), iter(self._fields))
            self._batches[-1] = pa.chunked_array([pa.array(values, batch.type)])
            self.is_edited = True

    def encode_chunk(self) -> bytes:
        """Return a Parquet file that contains only the edited column, with the codec of the source."""
        column = pa.chunked_array([chunk for batch in self._batches for chunk in batch.chunks])
        codec = self._metadata.compression
        buffer = io.BytesIO()
        pq.write_table(
            pa.table([column], schema=self._table.schema),
            buffer,
            row_group_size=len(column),
            compression=_WRITER_CODECS.get(codec, codec),
            use_dictionary=self._metadata.has_dictionary_page,
            write_statistics=self._metadata.is_stats_set,
        )
        metadata = pq.read_metadata(buffer)
        get_levels = attrgetter("physical_type", "max_definition_level", "max_repetition_level")
        if metadata.num_row_groups != 1 or list(map(get_levels, metadata.schema)) != [get_levels(self._leaf)]:
            raise UnmappableEditError(f"the layout of the column {self._leaf.path!r} is not supported")
        return buffer.getvalue()


def _decode_text(value: object) -> str | None:
    """Return `value` if it is a string, its text if it is UTF-8 bytes, and otherwise None."""
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            return value.decode()
    return value if isinstance(value, str) else None


def _iter_fields(path: str, value: object) -> Iterator[Field]:
    text = _decode_text(value)
    if text is not None:
        yield Field(path, text)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_fields(path, item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _iter_fields(f"{path}.{name}", item)


def _replace_texts(value: object, fields: Iterator[Field]) -> object:
    """Return `value` with the edited texts of `fields`, which are in the order of `_iter_fields`."""
    if _decode_text(value) is not None:
        field = next(fields)
        new_text = apply_replacements(field.text, field.replacements)
        return new_text.encode() if isinstance(value, bytes) else new_text
    if isinstance(value, list | tuple):
        return type(value)(_replace_texts(item, fields) for item in value)
    if isinstance(value, dict):
        return {name: _replace_texts(item, fields) for name, item in value.items()}
    return value


@contextmanager
def _translate_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise WatershedError(
            f"{source.name} is not a valid Parquet file: {error} Export it again."
        ) from error


def _select_columns(column_names: tuple[str, ...], source: Source) -> tuple[str, ...]:
    """Return the `column_names` to decode.

    If a required column is missing, all are returned, so that the error message can suggest one.
    """
    if not all(find_column_indices(column_names, column) for column in source.required_columns):
        return column_names
    selected_names = (
        column_names[index]
        for column in (*source.required_columns, *source.optional_columns)
        for index in find_column_indices(column_names, column)
    )
    return tuple(dict.fromkeys(selected_names))
