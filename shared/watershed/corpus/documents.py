"""Converts the rows of a corpus to documents, one at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from watershed.corpus.archives import read_rows
from watershed.corpus.columns import Row
from watershed.corpus.directories import list_corpus_files
from watershed.corpus.prose import detect_markup
from watershed.errors import WatershedError

# The required columns of each code layout.
_CODE_COLUMNS = {"mbpp": ["code", "test_list"], "mbjsp": ["prompt", "canonical_solution", "test"]}
_OPTIONAL_COLUMNS = ["id", "test_imports", "test_setup_code"]
_LEADING_BLOCK_COMMENT = re.compile(r"(?s)\A\s*/\*.*?\*/")


@dataclass(frozen=True)
class Document:
    """One non-empty row of a corpus."""

    # The row's `id` column, or else the document's 1-based position.
    id: str
    text: str
    # The value of the label column, if one was requested.
    label: str = ""
    # For code, a test program that is appended to `text` and fails unless `text` is correct.
    tests: str = ""
    # "text", "markdown" or "html".
    markup: str = "text"


def read_documents(
    path: Path,
    text_column: str,
    label_column: str | None = None,
    progress: Callable[[float], None] = lambda _: None,
    layout: str = "text",
) -> Iterator[Document]:
    """Yield a document for each non-empty row of the corpus file or directory at `path`.

    `text_column` and `label_column` are matched case-insensitively. A code `layout` ("mbpp" or "mbjsp") has
    fixed columns and ignores `text_column`. `progress` receives the fraction of the file that has been read.
    """
    if path.is_dir():
        return _read_directory(path, text_column, label_column, progress)
    required_columns = list(_CODE_COLUMNS.get(layout, [text_column]))
    if label_column:
        required_columns.append(label_column)
    rows = read_rows(path, required_columns, _OPTIONAL_COLUMNS, progress)
    return parse_documents(rows, str(path), text_column, label_column, layout)


def parse_documents(
    rows: Iterable[Row], source_name: str, text_column: str, label_column: str | None, layout: str
) -> Iterator[Document]:
    """Yield a document for each non-empty row in `rows`. Error messages refer to them as `source_name`.

    `text_column`, `label_column` and `layout` are as in `read_documents`.
    """
    documents = _convert_rows(rows, source_name, text_column, label_column, layout)
    first_document = next(documents, None)
    if first_document is None:
        raise WatershedError(f"{source_name} contains no documents. Check that it has a non-empty row.")
    yield first_document
    yield from documents


def _convert_rows(
    rows: Iterable[Row], source_name: str, text_column: str, label_column: str | None, layout: str
) -> Iterator[Document]:
    document_count = 0
    try:
        for row in rows:
            if row.is_empty():
                continue
            document_count += 1
            if layout in _CODE_COLUMNS:
                text, tests = _extract_code_and_tests(row, layout)
                markup = "text"
            else:
                text = row.get_text(text_column)
                tests = ""
                markup = row.markup or detect_markup(text)
            label = row.get_text(label_column).strip() if label_column else ""
            document_id = row.get_text("id", optional=True).strip() or str(document_count)
            yield Document(document_id, text, label, tests, markup)
    except UnicodeError as error:
        raise WatershedError(f"{source_name} is not valid UTF-8 text. Save it as UTF-8.") from error


def _read_directory(
    directory: Path, text_column: str, label_column: str | None, progress: Callable[[float], None]
) -> Iterator[Document]:
    """Yield the documents of the files that `mark` edits. Each id starts with its file's relative path."""
    files = [file for file in list_corpus_files(directory, text_column) if file.has_documents]
    required_columns = [text_column, label_column] if label_column else [text_column]
    for file_index, file in enumerate(files):
        progress(file_index / len(files))
        rows = read_rows(file.path, required_columns, _OPTIONAL_COLUMNS)
        for document in _convert_rows(rows, str(file.path), text_column, label_column, "text"):
            is_single_document = document.id == file.path.name
            yield replace(document, id=file.name if is_single_document else f"{file.name}:{document.id}")


def _extract_code_and_tests(row: Row, layout: str) -> tuple[str, str]:
    if layout == "mbpp":
        imports = row.get_lines("test_imports", optional=True)
        setup_code = row.get_text("test_setup_code", optional=True)
        code = row.get_text("code")
        return code, "\n".join([*imports, setup_code, *row.get_lines("test_list")])
    # An MBJSP prompt is the task description in a block comment, followed by the function's signature.
    signature = _LEADING_BLOCK_COMMENT.sub("", row.get_text("prompt"))
    body = row.get_text("canonical_solution")
    code = signature + body if body.strip() else ""
    return code, row.get_text("test")
