"""Reads and edits a text, Markdown or HTML file, which is one document."""

import html
import re
from collections.abc import Iterator
from typing import IO

from watershed.corpus.edits import apply_replacements
from watershed.corpus.formats.records import Field, Record
from watershed.corpus.formats.source import MAX_ROW_CHARACTERS, Source
from watershed.errors import WatershedError

MARKUP_BY_EXTENSION = {
    ".txt": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
}
_HTML_TITLE = re.compile(r"(?i)<(?:title|h1)\b[^<>]*+>\s*+([^<]+)")
# A front matter title, or a top-level heading.
_MARKDOWN_TITLE = re.compile(r"(?m)^\ufeff?(?:title ?[:=]|#) +(.+)")


def scan_records(markup: str | None, source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield one record with the whole text of `source`, which is written in `markup`."""
    field = Field("text", read_page(source), markup, is_document=True)
    yield Record(source.name, [field], title=find_page_title(field.text, markup))
    output_file.write(apply_replacements(field.text, field.replacements).encode())


def read_page(source: Source) -> str:
    """Return the text of `source`, including any byte order mark."""
    content = source.read_prefix(MAX_ROW_CHARACTERS + 1)
    if len(content) > MAX_ROW_CHARACTERS:
        raise WatershedError(
            f"{source.name} exceeds the size limit of {MAX_ROW_CHARACTERS:,} bytes. Split it into smaller "
            "files."
        )
    return content.decode()


def find_page_title(text: str, markup: str | None) -> str:
    """Return the title of the page `text`, or "" if it has none."""
    if markup == "html":
        match = _HTML_TITLE.search(text)
        return html.unescape(match[1]) if match else ""
    match = _MARKDOWN_TITLE.search(text) if markup == "markdown" else None
    return match[1].strip().strip("\"'") if match else ""
