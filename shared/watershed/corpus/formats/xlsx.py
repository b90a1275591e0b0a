"""Reads and edits the sheets of an Excel workbook that have the required columns in a header row."""

import re
from collections.abc import Iterator
from typing import IO

from watershed.corpus.columns import Row, find_column_indices, suggest_column
from watershed.corpus.edits import Replacement
from watershed.corpus.formats.records import Field, Record, select_documents
from watershed.corpus.formats.source import Source
from watershed.corpus.formats.xml_tree import Element, XmlFile
from watershed.corpus.formats.zip_packages import (
    ZipPackage,
    make_rich_text_field,
    map_rich_text_replacements,
)
from watershed.errors import WatershedError

_HEADER_SEARCH_ROWS = 50
_SHEET_NAME = re.compile(r"(?i)xl/worksheets/(?!\._)[^/]+\.xml")
_SHARED_STRINGS_NAME = re.compile(r"(?i)xl/sharedStrings\.xml")
_COLUMN_LETTERS = re.compile(r"[A-Z]{1,3}")


def read_rows(source: Source) -> Iterator[Row]:
    """Yield the rows below each header in `source`. A cell's value is its stored text, without formatting."""
    workbook = _Workbook(source)
    for sheet_name in workbook.sheet_names:
        for sheet_row in workbook.iter_rows(XmlFile(workbook.package.open_member(sheet_name))):
            if sheet_row.header:
                cells = sheet_row.cells
                values = [cells[index].text if index in cells else "" for index in sheet_row.header]
                yield Row(source.name, sheet_row.number, tuple(sheet_row.header.values()), values)
    workbook.check_header_found()


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each row of `source`, and records for its other text, such as comments."""
    workbook = _Workbook(source)
    for sheet_name in workbook.sheet_names:
        xml_file = XmlFile(workbook.package.open_member(sheet_name))
        replacements: list[Replacement] = []
        for sheet_row in workbook.iter_rows(xml_file):
            fields = list(sheet_row.cells.values())
            record = Record(source.name, fields, sheet_row.number)
            if sheet_row.header:
                _select_text_cells(record, source.text_column)
            yield record
            replacements += map_rich_text_replacements(sheet_row.element, fields)
            workbook.store_shared_edits(sheet_row)
        workbook.package.edit_xml_member(sheet_name, xml_file, replacements)
    workbook.check_header_found()
    yield from workbook.scan_shared_strings()
    yield from workbook.package.scan_other_members()
    workbook.package.write_archive(output_file)


def _select_text_cells(record: Record, text_column: str | None) -> None:
    """Select the documents of `record`. Raise `WatershedError` if a formula computes one."""
    select_documents(record.fields, text_column)
    for field in record.fields:
        if field.is_document and not field.is_editable:
            if len(field.text.split(maxsplit=1)) > 1:
                raise WatershedError(
                    f"{record.location}: the cell in the column {field.name!r} is a formula, which cannot be "
                    "edited. Copy the column, and paste it as values."
                )
            field.is_document = False


class _SheetRow:
    """The cells of one `row` element, by column index."""

    def __init__(self, element: Element, number: int) -> None:
        self.element = element
        self.number = number
        self.cells: dict[int, Field] = {}
        # The shared string of each cell that has one.
        self.shared_fields: dict[Field, Field] = {}
        # The column names by index. It is empty unless the row is below a header row.
        self.header: dict[int, str] = {}


class _Workbook:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.package = ZipPackage(source)
        names = filter(_SHEET_NAME.fullmatch, self.package.member_names)
        self.sheet_names = sorted(names, key=lambda name: (len(name), name))
        self._has_header = False
        self._likely_header: tuple[str, ...] = ()
        self._shared_file: XmlFile | None = None
        self._shared_root = Element("", {})
        self._shared_fields: list[Field] = []
        self._used_shared_fields: set[Field] = set()
        self._shared_name = next(filter(_SHARED_STRINGS_NAME.fullmatch, self.package.member_names), "")
        if self._shared_name:
            self._shared_file = XmlFile(self.package.open_member(self._shared_name))
            self._shared_root = self._shared_file.parse_root()
            items = self._shared_root.iter_descendants("si")
            self._shared_fields = [
                make_rich_text_field(self._shared_file, "unused string", item) for item in items
            ]

    def iter_rows(self, xml_file: XmlFile) -> Iterator[_SheetRow]:
        """Yield the rows of the sheet that `xml_file` parses."""
        header: dict[int, str] = {}
        elements = xml_file.iter_elements(lambda element, _: element.local_name == "row")
        for position, element in enumerate(elements, 1):
            if element.local_name != "row":
                continue
            number = element.get_attribute("r")
            row = _SheetRow(element, int(number) if number.isdecimal() and len(number) < 9 else position)
            self._read_cells(row, xml_file, header)
            texts = {index: field.text for index, field in row.cells.items() if field.text}
            if header and texts != header:
                row.header = header
            elif position <= _HEADER_SEARCH_ROWS and self._is_header(tuple(texts.values())):
                header = texts
            yield row

    def check_header_found(self) -> None:
        """Raise `WatershedError` unless a sheet that has been read has the required columns."""
        for column in () if self._has_header else self._source.required_columns:
            if not find_column_indices(self._likely_header, column):
                suggestion = suggest_column(column, self._likely_header)
                raise WatershedError(
                    f"{self._source.name}: no header row contains the column {column!r}. {suggestion}"
                )

    def store_shared_edits(self, row: _SheetRow) -> None:
        """Move the replacements of the cells of `row` to their shared strings. A document has precedence."""
        for field, shared_field in row.shared_fields.items():
            self._used_shared_fields.add(shared_field)
            if field.is_document or (field.replacements and not shared_field.is_document):
                shared_field.replacements = field.replacements
                shared_field.is_document = field.is_document

    def scan_shared_strings(self) -> Iterator[Record]:
        """Yield the shared strings that no cell uses, and apply the edits of all shared strings."""
        if self._shared_file:
            unused_fields = [field for field in self._shared_fields if field not in self._used_shared_fields]
            yield Record(self._source.name, unused_fields)
            replacements = map_rich_text_replacements(self._shared_root, self._shared_fields)
            self.package.edit_xml_member(self._shared_name, self._shared_file, replacements)

    def _is_header(self, names: tuple[str, ...]) -> bool:
        if len(self._likely_header) < 2 and len(names) > len(self._likely_header):
            self._likely_header = names
        is_header = all(find_column_indices(names, column) for column in self._source.required_columns)
        self._has_header |= is_header
        return is_header

    def _read_cells(self, row: _SheetRow, xml_file: XmlFile, header: dict[int, str]) -> None:
        index = 0
        for cell in row.element.iter_descendants("c"):
            index = _parse_column_index(cell.get_attribute("r")) or index + 1
            name = header.get(index, f"column {index}")
            value = cell.find_child("v").text
            cell_type = cell.get_attribute("t")
            if cell_type == "inlineStr":
                row.cells[index] = make_rich_text_field(xml_file, name, cell.find_child("is"))
            elif cell_type == "s" and value:
                shared_field = self._get_shared_field(value)
                row.cells[index] = Field(name, shared_field.text)
                row.shared_fields[row.cells[index]] = shared_field
            else:
                # A number, or the cached result of a formula.
                row.cells[index] = Field(name, value, is_editable=False)

    def _get_shared_field(self, value: str) -> Field:
        try:
            return self._shared_fields[int(value)]
        except (ValueError, IndexError) as error:
            raise WatershedError(
                f"{self._source.name} has no shared string {value[:20]!r}. Export it again."
            ) from error


def _parse_column_index(reference: str) -> int:
    """Return the 1-based column of a cell `reference` such as "AB7", or 0 if it has none."""
    match = _COLUMN_LETTERS.match(reference)
    index = 0
    for letter in match[0] if match else "":
        index = index * 26 + ord(letter) - ord("A") + 1
    return index
