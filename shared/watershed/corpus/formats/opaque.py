"""Reads the text in a file of unknown format, so that it can be searched for copies. It is never edited."""

import codecs
import mimetypes
from collections.abc import Iterator

from watershed.corpus.formats.records import Field, Record
from watershed.corpus.formats.source import COPY_BUFFER_BYTES, Source

# Consecutive blocks overlap, so that a sentence on their boundary is complete in one of them.
_OVERLAP_BYTES = 4096
_MEDIA_TYPE_PREFIXES = ("image/", "audio/", "video/", "font/")
# This instance ignores the system's tables, which differ between machines.
_MIME_TYPES = mimetypes.MimeTypes()
_OTHER_MEDIA_EXTENSIONS = (".webp", ".woff", ".woff2", ".ttf", ".otf", ".m4a", ".ogg", ".flac", ".mkv")


def is_media_file(name: str) -> bool:
    """Return whether the file `name` is a raster image, a recording or a font."""
    mime_type = _MIME_TYPES.guess_type(f"/{name}")[0] or ""
    is_media_type = mime_type.startswith(_MEDIA_TYPE_PREFIXES) and not mime_type.endswith("+xml")
    return is_media_type or name.lower().endswith(_OTHER_MEDIA_EXTENSIONS)


def read_records(source: Source) -> Iterator[Record]:
    """Yield a record for each block of `source`, decoded as UTF-8 or, after a byte order mark, UTF-16."""
    encodings = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    encoding = encodings.get(source.read_prefix(len(codecs.BOM_UTF16)), "utf-8")
    for offset in range(0, source.file.seek(0, 2), COPY_BUFFER_BYTES):
        source.file.seek(offset)
        text = source.file.read(COPY_BUFFER_BYTES + _OVERLAP_BYTES).decode(encoding, errors="replace")
        yield Record(source.name, [Field("", text, "text", is_editable=False)])
