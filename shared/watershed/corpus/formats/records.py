"""The records that a format's scanner yields.

A scanner copies a file to its output while it yields every text in the file. The caller edits a text by
setting `Field.replacements` before it requests the next record.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import PurePath
from typing import IO

from watershed.corpus.columns import Row, find_column_indices
from watershed.corpus.edits import Replacement
from watershed.corpus.formats.source import Source

# In order of preference.
_LABEL_FIELD_NAMES = ("title", "title.rendered", "headline", "url", "link", "canonical_url")


@dataclass(slots=True, eq=False)
class Field:
    """One decoded text of a file, such as a cell, a JSON string or a whole page."""

    # The column, dotted path or element name.
    name: str
    text: str
    # None if the format does not specify it.
    markup: str | None = None
    # Whether the text is marked. All other fields are searched for copies of the marked text.
    is_document: bool = False
    is_editable: bool = True
    replacements: Sequence[Replacement] = ()


@dataclass(slots=True)
class Record:
    """The fields of one row, feed item or page."""

    file_name: str
    fields: Sequence[Field]
    # None if the file has no rows.
    row_number: int | None = None
    title: str = ""
    # The document id, if the format specifies one.
    id: str = ""

    @property
    def location(self) -> str:
        """The file name, followed by any row number."""
        return self.file_name if self.row_number is None else f"{self.file_name}:{self.row_number}"

    def find_title(self) -> str:
        """Return the record's title or URL on one line, or "" if it has neither."""
        if self.title.strip():
            return " ".join(self.title.split())
        for label_name in _LABEL_FIELD_NAMES:
            fields = [
                field
                for field in self.fields
                if f".{field.name.strip().casefold()}".endswith(f".{label_name}") and field.text.strip()
            ]
            if fields:
                return " ".join(min(fields, key=lambda field: len(field.name)).text.split())
        return ""


Scanner = Callable[[Source, IO[bytes]], Iterator[Record]]


class NullOutput(BytesIO):
    """A scanner's output file that discards its content."""

    def write(self, _content: object, /) -> int:
        """Discard `_content`."""
        return 0


def select_documents(fields: Sequence[Field], text_column: str | None) -> None:
    """Set `is_document` on the `fields` that `text_column` names."""
    if text_column is None:
        return
    names = tuple(dict.fromkeys(field.name for field in fields))
    document_names = {names[index] for index in find_column_indices(names, text_column)}
    for field in fields:
        field.is_document = field.name in document_names


def read_scanned_rows(scan_records: Scanner, source: Source) -> Iterator[Row]:
    """Yield a row for each document that `scan_records` finds, with its text in the text column."""
    for record in scan_records(source, NullOutput()):
        for document in record.fields:
            if document.is_document:
                values = {field.name: field.text for field in record.fields if not field.is_document}
                file_id = PurePath(source.name).name if record.row_number is None else ""
                values |= {"id": record.id or file_id, source.text_column or "text": document.text}
                row_number = record.row_number or 1
                yield Row(source.name, row_number, tuple(values), list(values.values()), document.markup)
