"""Parquet tables whose columns are the fields of a protobuf message."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from watershed.errors import WatershedError, check_format_version

FORMAT_VERSION = 1
_VERSION_KEY = b"watershed.format_version"
_ROW_TYPE_KEY = b"watershed.row"

Row = TypeVar("Row", bound=Message)

_ARROW_TYPES = {
    FieldDescriptor.TYPE_STRING: pa.large_string(),
    FieldDescriptor.TYPE_BOOL: pa.bool_(),
    FieldDescriptor.TYPE_UINT32: pa.uint32(),
    FieldDescriptor.TYPE_UINT64: pa.uint64(),
    FieldDescriptor.TYPE_FLOAT: pa.float32(),
    FieldDescriptor.TYPE_DOUBLE: pa.float64(),
}


def _build_schema(row_type: type[Message]) -> pa.Schema:
    descriptor: Any = row_type.DESCRIPTOR
    columns = []
    for field in descriptor.fields:
        arrow_type = _ARROW_TYPES[field.type]
        columns.append((field.name, pa.large_list(arrow_type) if field.is_repeated else arrow_type))
    return pa.schema(columns, {_VERSION_KEY: str(FORMAT_VERSION), _ROW_TYPE_KEY: descriptor.full_name})


def write_table(path: Path, table: pa.Table) -> None:
    """Write `table` to `path` with zstd compression, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, compression="zstd")


def write_columns(path: Path, row_type: type[Message], **columns: object) -> None:
    """Write a table of `row_type` to `path`. `columns` has the values of each field of `row_type`."""
    write_table(path, pa.Table.from_pydict(columns, _build_schema(row_type)))


def write_batches(path: Path, row_type: type[Message], batches: Iterable[Mapping[str, object]]) -> None:
    """Stream a table of `row_type` to `path`. Each of `batches` maps the field names to column values."""
    schema = _build_schema(row_type)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for columns in batches:
            writer.write_table(pa.Table.from_pydict(columns, schema))


def write_rows(path: Path, row_type: type[Row], rows: Iterable[Row]) -> None:
    """Write `rows`, which are messages of `row_type`, to `path` as one table."""
    rows = list(rows)
    columns = {name: [getattr(row, name) for row in rows] for name in _build_schema(row_type).names}
    write_columns(path, row_type, **columns)


def read_table(path: Path) -> pa.Table:
    """Read the Parquet file at `path`. Raise `WatershedError` if its format version is missing or newer."""
    # A shard is small, so dispatching its columns to other threads would cost more than reading them.
    file = pq.ParquetFile(path, pre_buffer=False)
    metadata = file.metadata.metadata or {}
    version = metadata.get(_VERSION_KEY)
    if not version:
        raise WatershedError(
            f"{path} is missing the Parquet metadata key {_VERSION_KEY.decode()}. Set this key in the "
            "program that writes the file."
        )
    check_format_version("A table", int(version), FORMAT_VERSION)
    return file.read(use_threads=False)


def list_shards(path: Path) -> list[Path]:
    """Return the files of the table at `path`, which is one file or a directory, sorted by name.

    Return an empty list if `path` does not exist.
    """
    return [path] if path.is_file() else sorted(path.glob("*.parquet"))


def stream_rows(path: Path, row_type: type[Row]) -> Iterator[Row]:
    """Iterate over the table at `path` as messages of `row_type`, with one shard in memory at a time."""
    return (row_type(**row) for shard in list_shards(path) for row in read_table(shard).to_pylist())


def read_rows(path: Path, row_type: type[Row]) -> list[Row]:
    """Return all rows of the table at `path` as messages of `row_type`."""
    return list(stream_rows(path, row_type))


def replace_text_column(table: pa.Table, texts: Iterable[str]) -> pa.Table:
    """Return a copy of `table` whose column "text" contains `texts`."""
    column_index = table.schema.get_field_index("text")
    field = table.field(column_index)
    return table.set_column(column_index, field, pa.array(texts, field.type))
