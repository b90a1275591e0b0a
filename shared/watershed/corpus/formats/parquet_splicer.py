"""Copies a Parquet file with some of its column chunks replaced.

Writing a whole table with pyarrow would convert types such as INT96, and replace the codecs and the schema.
The field ids are those of https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift
"""

import io
from collections.abc import Mapping
from typing import IO, Any

from watershed.corpus.formats.source import copy_bytes
from watershed.corpus.formats.thrift_compact import I64, Struct, encode_struct, read_struct

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4
# FileMetaData
_ROW_GROUPS = 4
# RowGroup
_COLUMNS = 1
_GROUP_UNCOMPRESSED_SIZE = 2
_SORTING_COLUMNS = 4
_GROUP_OFFSET = 5
_GROUP_COMPRESSED_SIZE = 6
# SortingColumn
_SORTING_COLUMN_INDEX = 1
# ColumnChunk. The page index fields are optional and refer to source offsets, so they are omitted.
_CHUNK_OFFSET = 2
_CHUNK_METADATA = 3
# ColumnMetaData
_PATH = 3
_UNCOMPRESSED_SIZE = 6
_COMPRESSED_SIZE = 7
_KEY_VALUE_METADATA = 8
_PAGE_OFFSETS = (9, 10, 11)
_BLOOM_FILTER_FIELDS = (14, 15)


class ParquetSplicer:
    """Copies `file`, which pyarrow has validated, to `output_file` one row group at a time."""

    def __init__(self, file: IO[bytes], output_file: IO[bytes]) -> None:
        self._file = file
        self._output_file = output_file
        self._footer = _read_footer(file)
        self._row_groups = iter(_get_list(self._footer, _ROW_GROUPS))
        output_file.write(_MAGIC)
        self._output_offset = len(_MAGIC)

    def write_row_group(self, replacement_files: Mapping[int, bytes]) -> None:
        """Write the next row group. `replacement_files` maps a leaf index to a file with its new chunk."""
        row_group = next(self._row_groups)
        group_offset = self._output_offset
        chunks = _get_list(row_group, _COLUMNS)
        uncompressed_size = 0
        for index, chunk in enumerate(chunks):
            metadata_type, metadata = chunk[_CHUNK_METADATA]
            file = self._file
            if index in replacement_files:
                file = io.BytesIO(replacement_files[index])
                (new_group,) = _get_list(_read_footer(file), _ROW_GROUPS)
                (new_chunk,) = _get_list(new_group, _COLUMNS)
                preserved = {key: metadata[key] for key in (_PATH, _KEY_VALUE_METADATA) if key in metadata}
                metadata = new_chunk[_CHUNK_METADATA][1] | preserved
            self._copy_chunk(file, metadata)
            chunks[index] = {_CHUNK_OFFSET: (I64, 0), _CHUNK_METADATA: (metadata_type, metadata)}
            uncompressed_size += metadata[_UNCOMPRESSED_SIZE][1]
        row_group[_GROUP_OFFSET] = (I64, group_offset)
        row_group[_GROUP_UNCOMPRESSED_SIZE] = (I64, uncompressed_size)
        row_group[_GROUP_COMPRESSED_SIZE] = (I64, self._output_offset - group_offset)
        sorting_columns = _get_list(row_group, _SORTING_COLUMNS)
        if any(column[_SORTING_COLUMN_INDEX][1] in replacement_files for column in sorting_columns):
            del row_group[_SORTING_COLUMNS]

    def write_footer(self) -> None:
        """Finish the file, after all row groups have been written."""
        footer = encode_struct(self._footer)
        self._output_file.write(footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + _MAGIC)

    def _copy_chunk(self, file: IO[bytes], metadata: Struct) -> None:
        """Copy the chunk that `metadata` locates in `file`, and update the offsets in `metadata`."""
        # Some writers store 0 for a page that does not exist.
        offsets = {key: metadata[key][1] for key in _PAGE_OFFSETS if key in metadata and metadata[key][1] > 0}
        start = min(offsets.values(), default=0)
        size = metadata[_COMPRESSED_SIZE][1]
        copy_bytes(file, start, start + size, self._output_file)
        for key, offset in offsets.items():
            metadata[key] = (I64, offset - start + self._output_offset)
        for key in _BLOOM_FILTER_FIELDS:
            metadata.pop(key, None)
        self._output_offset += size


def _read_footer(file: IO[bytes]) -> Struct:
    footer_end = file.seek(-_LENGTH_BYTES - len(_MAGIC), io.SEEK_END)
    footer_length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
    file.seek(footer_end - footer_length)
    return read_struct(io.BytesIO(file.read(footer_length)))


def _get_list(struct: Struct, field_id: int) -> list[Any]:
    elements: list[Any] = struct[field_id][1][1] if field_id in struct else []
    return elements
