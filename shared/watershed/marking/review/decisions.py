"""Validates a completed review file against the ledger, so that no change by an editor is ignored."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from watershed.errors import WatershedError
from watershed.ledger.corrections import CorrectionKind, read_reverts
from watershed.ledger.passages import REJECTED_IN_REVIEW, PassageRecord, PassageTable
from watershed.marking.review.files import Cell, TableRow, read_table
from watershed.marking.review.rows import ReviewRowBuilder, format_cell, parse_row_id

_ACCEPT_VALUES = {"", "no", "n", "false", "0"}
_REJECT_VALUES = {"x", "yes", "y", "true", "1", "reject"}
# An editor may add this column, whose content is not read.
_COMMENT_COLUMN = "comment"
_MAX_LISTED_PROBLEMS = 20
# What a spreadsheet application may make of a CSV cell that resembles a number or a date.
_NUMBER_OR_DATE = re.compile(r"(?=.*\d)[\d\W]*(?:[A-Za-z]{1,3}[\d\W]*)?")


def read_decisions(path: Path, passages: PassageTable) -> dict[str, bool]:
    """Return whether the review file at `path` rejects each of its ids, which are from `passages`.

    Raise one `WatershedError` that lists the cells which cannot be applied.
    """
    validator = _RowValidator(passages)
    problems = [
        f"row {row.number}, column {column!r}: {message}"
        for row in read_table(path)
        for column, message in validator.validate_row(row)
    ]
    if len(problems) > _MAX_LISTED_PROBLEMS:
        problems[_MAX_LISTED_PROBLEMS:] = [f"and {len(problems) - _MAX_LISTED_PROBLEMS:,} more"]
    if problems:
        heading = f"The review file {path} was not applied. Fix these cells, and run the command again:"
        raise WatershedError("\n  ".join([heading, *problems]))
    return validator.decisions


class _RowValidator:
    """Compares rows with the records of `passages`, and collects their `decisions`."""

    def __init__(self, passages: PassageTable) -> None:
        self.decisions: dict[str, bool] = {}
        self._passages = passages
        self._builder = ReviewRowBuilder(passages.ledger)
        self._reverts = read_reverts(passages.ledger)
        self._row_numbers: dict[str, int] = {}
        self._reported_columns: set[str] = set()

    def validate_row(self, row: TableRow) -> Iterator[tuple[str, str]]:
        """Record the decision of `row`, and yield the column and the message of each problem."""
        passage_id = parse_row_id(row.get_text("id"))
        records = self._passages.query_records("id = ?", passage_id)
        if not records:
            value = row.get_text("id")[:40]
            yield "id", f"{value!r} is not an id in this ledger. Restore the id, or delete the row."
            return
        (record,) = records
        is_rejected = row.get_text("reject").casefold() in _REJECT_VALUES
        yield from self._validate_decision(row, record, is_rejected)
        expected_cells = self._builder.build_cells(record)
        seen_columns = set()
        for cell in row.cells:
            if cell.column not in self._builder.columns or cell.column in seen_columns:
                message = self._validate_added_cell(cell, is_rejected)
            else:
                message = _validate_cell(cell, expected_cells.get(cell.column))
            seen_columns.add(cell.column)
            if message:
                yield cell.column, message
        annotated_cell = next((cell for cell in row.cells if cell.annotation), None)
        if annotated_cell and not is_rejected:
            yield (
                annotated_cell.column,
                f"it has {annotated_cell.annotation}, but the row is not rejected. Put an x in the column "
                "'reject', or clear the row's formatting and comments.",
            )

    def _validate_decision(
        self, row: TableRow, record: PassageRecord, is_rejected: bool
    ) -> Iterator[tuple[str, str]]:
        value = row.get_text("reject")
        first_row_number = self._row_numbers.setdefault(record.id, row.number)
        was_rejected = (
            REJECTED_IN_REVIEW in record.rejections
            or self._reverts.get(record.id) == CorrectionKind.LATE_REJECTION
        )
        if not is_rejected and value.casefold() not in _ACCEPT_VALUES:
            yield "reject", f"it must be 'x' or empty, got {value[:40]!r}."
        elif self.decisions.setdefault(record.id, is_rejected) != is_rejected:
            yield "id", f"row {first_row_number} has the same id and the opposite decision. Delete one row."
        elif was_rejected and not is_rejected:
            yield "reject", "an earlier run applied this row's rejection, which is final. Restore the x."

    def _validate_added_cell(self, cell: Cell, is_rejected: bool) -> str:
        """Return the problem with `cell`, which is in a column that the editor added, or ""."""
        text = cell.text.strip()
        if cell.column == _COMMENT_COLUMN:
            is_misplaced_mark = text.casefold() in _REJECT_VALUES and not is_rejected
            return _describe_misplaced_mark(text) if is_misplaced_mark else ""
        if not text or cell.column in self._reported_columns:
            return ""
        self._reported_columns.add(cell.column)
        return (
            f"this column was added, so {text[:40]!r} would be ignored. Put rejections in the column "
            f"'reject' and corrections in the corpus. Then delete it, or name it {_COMMENT_COLUMN!r}."
        )


def _describe_misplaced_mark(text: str) -> str:
    return f"the mark {text!r} is in the wrong column. Move it to the column 'reject'."


def _normalize_cell(text: str) -> str:
    """Return `text` without the differences that saving a file can cause."""
    return format_cell(unicodedata.normalize("NFKC", text)).lstrip("'")


def _validate_cell(cell: Cell, expected_text: str | None) -> str:
    """Return the problem with `cell`, which had `expected_text` if that is not None, or ""."""
    if expected_text is None or cell.column == "id":
        return ""
    text = _normalize_cell(cell.text)
    if text == _normalize_cell(expected_text):
        return ""
    if text.casefold() in _REJECT_VALUES:
        return f"{_describe_misplaced_mark(text)} Restore this cell to {expected_text!r}."
    if cell.column == "document" and re.search(r"\d", expected_text) and _NUMBER_OR_DATE.fullmatch(text):
        return ""
    return (
        "it was edited, but a review cannot change text. Make the correction in the corpus, or put an x in "
        f"the column 'reject' to keep the original. Restore this cell to {expected_text!r}."
    )
