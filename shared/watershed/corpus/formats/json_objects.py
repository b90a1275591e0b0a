"""Reads and edits JSON Lines, a JSON array of objects, or one JSON object."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import PurePath
from typing import IO, Any

from watershed.corpus.columns import Row
from watershed.corpus.edits import apply_replacements
from watershed.corpus.formats.json_strings import iter_json_strings
from watershed.corpus.formats.records import Field, Record, select_documents
from watershed.corpus.formats.source import MAX_ROW_CHARACTERS, Source
from watershed.errors import WatershedError

# A line of JSON Lines or an entire JSON file: its source text, and the parsed value of each row in it.
_Chunk = tuple[str, list[Any]]

_ARRAY_DETECTION_BYTES = 4096
_INDENTED_OBJECT_START = re.compile(r"\s*+\{[ \r]*+\n")


def read_rows(source: Source) -> Iterator[Row]:
    """Yield a row for each object in `source`."""
    row_number = 0
    # No reference to a chunk's source text is retained, because it can be the entire file.
    for values in map(itemgetter(1), _parse_chunks(source)):
        for value in values:
            row_number += 1
            if not isinstance(value, dict):
                raise WatershedError(
                    f"{source.name}:{row_number}: the row is not a JSON object. Write one object on each "
                    "line."
                )
            yield Row(source.name, row_number, tuple(value), list(value.values()))


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each row of `source`, or for each list item on the path of its text column.

    Each edit is spliced into the source text, which preserves escapes, whitespace and number formatting.
    """
    output_file.write(source.read_byte_order_mark())
    row_number = 0
    for text, values in _parse_chunks(source):
        if values == [None]:
            raise WatershedError(f"{source.name}:{row_number + 1}: the line is not JSON. Correct its syntax.")
        previous_row_number = row_number
        replacements = []
        for _, group in groupby(iter_json_strings(text, source.text_column or ""), attrgetter("item_offset")):
            strings = list(group)
            fields = [Field(string.path, string.text) for string in strings]
            select_documents(fields, source.text_column)
            # Within one object, only the items that have a document are numbered.
            row_number += any(field.is_document for field in fields) or len(values) > 1
            yield Record(source.name, fields, max(row_number, previous_row_number + 1))
            for string, field in zip(strings, fields, strict=True):
                if field.replacements:
                    replacements += string.map_text(text).map_replacements(field.replacements)
        row_number = max(row_number, previous_row_number + 1)
        output_file.write(apply_replacements(text, replacements).encode())


def _parse_chunks(source: Source) -> Iterator[_Chunk]:
    """Yield the chunks of `source`. A blank line parses as an empty object, and an invalid line as None."""
    prefix = source.read_prefix(_ARRAY_DETECTION_BYTES).removeprefix(codecs.BOM_UTF8)
    if prefix.lstrip().startswith(b"["):
        yield _parse_array(source)
        return
    if ".json" in PurePath(source.name.lower()).suffixes and not _starts_with_json_line(source):
        chunk = _parse_object(source)
        if chunk:
            yield chunk
            return
    with source.open_lines() as lines:
        for line in lines:
            try:
                value = {} if line.isspace() else json.loads(line)
            except (ValueError, RecursionError):
                value = None
            yield line, [value]


def _parse_array(source: Source) -> _Chunk:
    text = source.read_bytes().decode("utf-8-sig")
    try:
        return text, json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise WatershedError(f"{source.name} is not a JSON array: {error}. Correct its syntax.") from error


def _starts_with_json_line(source: Source) -> bool:
    source.file.seek(0)
    lines = iter(lambda: source.file.readline(MAX_ROW_CHARACTERS), b"")
    try:
        json.loads(next((line for line in lines if not line.isspace()), b"{}"))
    except (ValueError, RecursionError):
        return False
    return True


def _parse_object(source: Source) -> _Chunk | None:
    """Return `source` as one chunk, or None if it seems to be JSON Lines with an invalid first line."""
    text = source.read_bytes().decode("utf-8-sig")
    try:
        return text, [json.loads(text)]
    except (json.JSONDecodeError, RecursionError) as error:
        if not _INDENTED_OBJECT_START.match(text):
            return None
        raise WatershedError(f"{source.name} is not valid JSON: {error}. Correct its syntax.") from error
