"""Reads and edits CSV and TSV files, whose header row and delimiter are detected."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import PurePath
from typing import IO, NamedTuple

from watershed.corpus.columns import Row, find_column_indices, suggest_column
from watershed.corpus.edits import Replacement, apply_replacements
from watershed.corpus.formats.records import Field, Record, select_documents
from watershed.corpus.formats.source import MAX_ROW_CHARACTERS, Source
from watershed.corpus.mapped_text import UnmappableEditError
from watershed.errors import WatershedError

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
# If there is no header, column names are suggested from the first of these lines that has several cells.
_SUGGESTION_SEARCH_LINES = 5


class _Dialect(NamedTuple):
    # The number of lines above the header row, such as an export's title.
    preamble_line_count: int
    delimiter: str
    # False for plain TSV, in which a quotation mark is an ordinary character.
    has_quoting: bool = True


def read_rows(source: Source) -> Iterator[Row]:
    """Yield the rows below the header of `source`. Short rows are padded, and repeated headers skipped."""
    dialect = _detect_dialect(source)
    with source.open_lines() as lines:
        records = _parse_records(source, dialect, lines)
        _, header = next(records)
        column_names = tuple(header)
        for line_number, cells in records:
            if cells != header:
                padding = [""] * (len(header) - len(cells))
                yield Row(source.name, line_number, column_names, cells + padding)


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each row of `source`, and splice the edited cells into the row's source text."""
    dialect = _detect_dialect(source)
    output_file.write(source.read_byte_order_mark())
    with source.open_lines() as lines:
        recorder = _LineRecorder(lines)
        records = _parse_records(source, dialect, recorder)
        _, header = next(records)
        header_text = recorder.pop_text()
        yield Record(source.name, [Field("header", header_text, is_editable=False)])
        output_file.write(header_text.encode())
        for line_number, cells in records:
            record_text = recorder.pop_text()
            if cells != header:
                fields = [Field(name, cell) for name, cell in zip(header, cells, strict=False)]
                select_documents(fields, source.text_column)
                yield Record(source.name, fields, line_number)
                record_text = apply_replacements(record_text, _edit_cells(record_text, fields, dialect))
            output_file.write(record_text.encode())


class _LineRecorder:
    """An iterable over `lines` that records the source text that the parser has consumed."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self._consumed_lines: list[str] = []

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self._consumed_lines.append(line)
            yield line

    def pop_text(self) -> str:
        """Return the text that has been consumed since the previous call."""
        text = "".join(self._consumed_lines)
        self._consumed_lines.clear()
        return text


def _detect_dialect(source: Source) -> _Dialect:
    """Detect the dialect of `source`. A TSV file has quoting unless it is valid only without."""
    dialect = _detect_header(source)
    if dialect.delimiter != "\t" or _list_cell_counts(source, dialect) is not None:
        return dialect
    plain_dialect = dialect._replace(has_quoting=False)
    return plain_dialect if len(_list_cell_counts(source, plain_dialect) or ()) == 1 else dialect


def _list_cell_counts(source: Source, dialect: _Dialect) -> set[int] | None:
    """Return the distinct cell counts of the non-empty records, or None if `dialect` cannot parse them."""
    with source.open_lines() as lines:
        try:
            return {len(cells) for _, cells in _parse_records(source, dialect, lines) if cells}
        except WatershedError:
            return None


def _detect_header(source: Source) -> _Dialect:
    """Detect the delimiter and header row of `source`: the first line with all required columns."""
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    is_tsv = ".tsv" in PurePath(source.name.lower()).suffixes
    likely_header: tuple[str, ...] = ()
    with source.open_lines() as lines:
        for line_index, line in enumerate(islice(lines, _HEADER_SEARCH_LINES)):
            for delimiter, names in _split_by_delimiters(line):
                if all(find_column_indices(names, column) for column in source.required_columns):
                    # A single-column header ties under every delimiter, and the comma is tried first.
                    return _Dialect(line_index, "\t" if is_tsv and len(names) == 1 else delimiter)
                follows_title = len(likely_header) == 1 and line_index < _SUGGESTION_SEARCH_LINES
                if not any(likely_header) or (follows_title and len(names) > 1):
                    likely_header = names
    if not source.required_columns:
        raise WatershedError(f"{source.name} is empty. Add a header row.")
    missing_column = next(
        column for column in source.required_columns if not find_column_indices(likely_header, column)
    )
    suggestion = suggest_column(missing_column, likely_header)
    raise WatershedError(f"{source.name}: no header row contains the column {missing_column!r}. {suggestion}")


def _split_by_delimiters(line: str) -> list[tuple[str, tuple[str, ...]]]:
    """Return each candidate delimiter with the cells that it splits `line` into, by descending cell count."""
    candidates = []
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line], delimiter=delimiter), ())
        candidates.append((delimiter, tuple(cells)))
    return sorted(candidates, key=lambda candidate: -len(candidate[1]))


def _parse_records(
    source: Source, dialect: _Dialect, lines: Iterable[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the last line number and the cells of each record in `lines`, starting with the header."""
    preamble_line_count, delimiter, has_quoting = dialect
    reader = csv.reader(
        islice(lines, preamble_line_count, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
        strict=True,
    )
    try:
        header = next(reader)
        yield preamble_line_count + reader.line_num, header
        last_required_index = _find_last_index(tuple(header), source.required_columns)
        for cells in reader:
            line_number = preamble_line_count + reader.line_num
            if len(cells) > len(header) and _has_content(cells[len(header) :]):
                raise csv.Error(f"{len(cells)} cells under a header of {len(header)}")
            if len(cells) <= last_required_index and _has_content(cells):
                raise WatershedError(
                    f"{source.name}:{line_number}: this row ends before the column "
                    f"{header[last_required_index]!r}. Add the missing cells, or delete the row."
                )
            yield line_number, cells
    except csv.Error as error:
        raise WatershedError(
            f"{source.name}:{preamble_line_count + reader.line_num}: {error}. Enclose each cell that "
            f"contains {delimiter!r} or a quote in double quotes, and double the quotes inside it."
        ) from error


def _find_last_index(column_names: tuple[str, ...], columns: Sequence[str]) -> int:
    """Return the highest index in `column_names` of any of `columns`, or 0 if there is none."""
    indices = (index for column in columns for index in find_column_indices(column_names, column))
    return max(indices, default=0)


def _has_content(cells: Iterable[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _edit_cells(record_text: str, fields: Sequence[Field], dialect: _Dialect) -> list[Replacement]:
    """Return the replacements of `record_text` that write its edited `fields`."""
    replacements = []
    start = 0
    for field in fields:
        is_quoted = dialect.has_quoting and record_text.startswith('"', start)
        end = start + len(_quote_cell(field.text) if is_quoted else field.text)
        if field.replacements:
            new_text = apply_replacements(field.text, field.replacements)
            if is_quoted or _needs_quoting(field.text, new_text, dialect):
                new_text = _quote_cell(new_text)
            replacements.append(Replacement(start, end, new_text))
        start = end + len(dialect.delimiter)
    return replacements


def _needs_quoting(old_text: str, new_text: str, dialect: _Dialect) -> bool:
    """Return whether the unquoted cell `old_text` must be quoted to contain `new_text`."""
    has_separator = any(character in new_text for character in (dialect.delimiter, "\r", "\n"))
    if not dialect.has_quoting:
        if has_separator:
            raise UnmappableEditError("a cell of a plain TSV file cannot contain a tab or a line break")
        return False
    gains_quotation_mark = dialect.delimiter != "\t" and '"' in new_text and '"' not in old_text
    return has_separator or gains_quotation_mark or new_text.startswith('"')


def _quote_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
