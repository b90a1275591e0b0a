"""Reads and writes the table of a review file, as XLSX or CSV."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from watershed.common.atomic_files import create_private_file
from watershed.common.escaping import escape_csv_formula
from watershed.corpus.archives import read_rows
from watershed.errors import WatershedError

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

REQUIRED_COLUMNS = ("id", "reject")
# A workbook is loaded into memory, because a streaming reader cannot see comments.
_MAX_WORKBOOK_ROWS = 100_000
_MAX_WORKBOOK_CELLS = 2_000_000
_MAX_WORKBOOK_BYTES = 300_000_000
_COLUMN_WIDTHS = {"id": 8, "reject": 8, "difference": 30, "document": 30, "risk": 18}
_TEXT_COLUMN_WIDTH = 60
_TEXT_NUMBER_FORMAT = "@"


class Cell(NamedTuple):
    """A cell of a review file."""

    # The case-folded header of its column, which may be empty.
    column: str
    text: str
    # A description of any formatting with which an editor may have meant a rejection.
    annotation: str = ""


class TableRow(NamedTuple):
    """A row of a review file, below the header."""

    # The row number that a spreadsheet application shows.
    number: int
    cells: list[Cell]

    def get_text(self, column: str) -> str:
        """Return the text in `column`, without surrounding whitespace."""
        return next((cell.text.strip() for cell in self.cells if cell.column == column), "")


def check_review_path(path: Path) -> None:
    """Raise `WatershedError` unless `path` has the extension of a review file."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise WatershedError(f"--review must end in .xlsx or .csv, got {path}.")


def write_table(path: Path, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Create a private file at `path`, with the header `columns` and `rows`. No cell is a formula."""
    if path.suffix.lower() == ".xlsx":
        create_private_file(path, _serialize_workbook(columns, rows))
        return
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(escape_csv_formula, row) for row in [columns, *rows])
    create_private_file(path, buffer.getvalue().encode("utf-8-sig"))


def _serialize_workbook(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    # The import takes 0.2 s, which a run with no workbook should not pay.
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    if len(rows) > _MAX_WORKBOOK_ROWS:
        raise WatershedError(
            f"The review has {len(rows):,} rows, but the limit for .xlsx is {_MAX_WORKBOOK_ROWS:,}. Pass a "
            ".csv file to --review."
        )
    workbook = openpyxl.Workbook(write_only=True)
    worksheet = workbook.create_sheet("review")
    worksheet.freeze_panes = "C2"
    for number, column in enumerate(columns, 1):
        width = _COLUMN_WIDTHS.get(column, _TEXT_COLUMN_WIDTH)
        worksheet.column_dimensions[get_column_letter(number)].width = width
    wrapped = Alignment(wrap_text=True, vertical="top")
    for row in [columns, *rows]:
        cells = [WriteOnlyCell(worksheet, text or None) for text in row]
        for column, cell in zip(columns, cells, strict=True):
            cell.data_type = "s"
            cell.number_format = _TEXT_NUMBER_FORMAT
            if column != "id":
                cell.alignment = wrapped
        worksheet.append(cells)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def read_table(path: Path) -> Iterator[TableRow]:
    """Yield the rows of the review file at `path` that are not empty."""
    rows = _read_workbook(path) if path.suffix.lower() == ".xlsx" else _read_csv(path)
    return (row for row in rows if any(cell.text.strip() for cell in row.cells))


def _normalize_header(names: Sequence[str]) -> list[str]:
    return [name.strip().casefold() for name in names]


def _read_csv(path: Path) -> Iterator[TableRow]:
    try:
        for row in read_rows(path, REQUIRED_COLUMNS):
            values = zip(_normalize_header(row.column_names), row.values, strict=False)
            yield TableRow(row.line_number, [Cell(column, str(value)) for column, value in values])
    except UnicodeError as error:
        raise WatershedError(f"{path} is not valid UTF-8 text. Save it as CSV in UTF-8.") from error


def _read_workbook(path: Path) -> Iterator[TableRow]:
    header: list[str] = []
    for number, cells in enumerate(_load_worksheet(path).iter_rows(), 1):
        texts = ["" if cell.value is None else str(cell.value) for cell in cells]
        names = _normalize_header(texts)
        if set(REQUIRED_COLUMNS) <= set(names):
            header = names
        elif header:
            yield TableRow(number, list(map(Cell, header, texts, map(_describe_annotation, cells))))
    if not header:
        raise WatershedError(
            f"{path} has no header row with the columns 'id' and 'reject'. Restore that row."
        )


def _load_worksheet(path: Path) -> "Worksheet":
    """Return the only sheet of the workbook at `path` that has content."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        if byte_count > _MAX_WORKBOOK_BYTES:
            raise ValueError(f"its content exceeds the limit of {_MAX_WORKBOOK_BYTES:,} bytes")
        workbook = openpyxl.load_workbook(path, data_only=True, rich_text=True)
    # Each of openpyxl's XML parsers raises a subclass of SyntaxError.
    except (zipfile.BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise WatershedError(
            f"{path} cannot be read as a workbook: {error}. Save it as .xlsx with no password, or as .csv."
        ) from error
    titles = [worksheet.title for worksheet in workbook.worksheets if _has_content(worksheet)]
    if len(titles) != 1:
        raise WatershedError(
            f"{path} must have one sheet with content, got {titles}. Keep only the sheet with the review."
        )
    worksheet: Worksheet = workbook[titles[0]]
    if worksheet.max_row * worksheet.max_column > _MAX_WORKBOOK_CELLS:
        raise WatershedError(
            f"The cells in use in {path} extend to {worksheet.dimensions}. Delete the empty rows and columns."
        )
    return worksheet


def _has_content(worksheet: "Worksheet") -> bool:
    return worksheet.max_row > 1 or worksheet.max_column > 1 or bool(worksheet["A1"].value)


def _describe_annotation(cell: Any) -> str:
    if cell.comment:
        return "a comment"
    # A cell in which only some words are formatted has a list of text blocks as its value.
    blocks = cell.value if isinstance(cell.value, list) else []
    if cell.font.strike or any(not isinstance(block, str) and block.font.strike for block in blocks):
        return "strikethrough"
    return "a fill colour" if cell.fill.fill_type else ""
