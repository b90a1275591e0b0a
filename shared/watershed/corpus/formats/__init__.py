"""The reader and the scanner of each corpus format, by file extension.

A reader yields the rows of a file. A scanner yields all its text and writes an edited copy: see `records`.
"""

from collections.abc import Callable, Iterator
from functools import partial

from watershed.corpus.columns import Row
from watershed.corpus.formats import delimited, docx, epub, feeds, json_objects, pages, parquet, xlsx
from watershed.corpus.formats.records import Scanner, read_scanned_rows
from watershed.corpus.formats.source import Source

Reader = Callable[[Source], Iterator[Row]]

FEED_EXTENSIONS = (".xml", ".wxr", ".rss", ".atom")
# The formats that are zip archives.
PACKAGE_EXTENSIONS = (".docx", ".epub", ".xlsx")

_TABLE_MODULES = {
    ".jsonl": json_objects,
    ".ndjson": json_objects,
    ".json": json_objects,
    ".csv": delimited,
    ".tsv": delimited,
    ".parquet": parquet,
    ".xlsx": xlsx,
    **dict.fromkeys(FEED_EXTENSIONS, feeds),
}
# The formats that have neither rows nor columns.
PAGE_SCANNERS: dict[str, Scanner] = {
    **{
        extension: partial(pages.scan_records, markup)
        for extension, markup in pages.MARKUP_BY_EXTENSION.items()
    },
    ".docx": docx.scan_records,
    ".epub": epub.scan_records,
}
READERS: dict[str, Reader] = {
    **{extension: module.read_rows for extension, module in _TABLE_MODULES.items()},
    **{extension: partial(read_scanned_rows, scanner) for extension, scanner in PAGE_SCANNERS.items()},
}
SCANNERS: dict[str, Scanner] = {
    **{extension: module.scan_records for extension, module in _TABLE_MODULES.items()},
    **PAGE_SCANNERS,
}
