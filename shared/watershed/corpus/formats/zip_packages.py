"""Reads and rewrites the zip archive of a DOCX, EPUB or XLSX file, within size limits."""

import copy
import gzip
import io
import posixpath
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import IO

from watershed.corpus.edits import Replacement
from watershed.corpus.formats import opaque
from watershed.corpus.formats.records import Field, NullOutput, Record
from watershed.corpus.formats.source import MAX_IN_MEMORY_BYTES, SizeLimitError, Source
from watershed.corpus.formats.xml_tree import Element, XmlFile, list_read_only_fields, map_field_replacements
from watershed.errors import WatershedError

ZIP_MAGIC = b"PK\3\4"
_DECOMPRESSION_ERRORS = (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
# Office uses this container for encrypted files, and for the formats before 2007.
_COMPOUND_FILE_MAGIC = b"\xd0\xcf\x11\xe0"
# macOS adds a binary member with this prefix for each file that has extended attributes.
_APPLE_DOUBLE_PREFIX = "._"
# Excel writes a carriage return as "_x000D_". Surrogates are not decoded.
_OFFICE_ESCAPE = re.compile(r"_x(?![Dd][89A-Fa-f])[0-9A-Fa-f]{4}_")
_XML_EXTENSIONS = (".xml", ".opf", ".ncx")
# In Office Open XML, these elements contain one text that is split over `t` elements.
_RICH_TEXT_NAMES = ("p", "si", "is", "text")


@contextmanager
def translate_decompression_errors(name: str, *other_types: type[Exception]) -> Iterator[None]:
    """Convert the errors of decompressing the file `name`, and `other_types`, to `WatershedError`."""
    error_types: tuple[type[Exception], ...] = (*_DECOMPRESSION_ERRORS, *other_types)
    try:
        yield
    except error_types as error:
        raise WatershedError(
            f"{name} cannot be decompressed: {error}. Download it again, or pass the decompressed file."
        ) from error


def open_archive(source: Source) -> zipfile.ZipFile:
    """Open the zip archive `source`, after checking the declared size of its members against its budget."""
    archive = zipfile.ZipFile(source.file)
    members = archive.infolist()
    # `zipfile` reads no more than a member's declared size, but only deflate is decompressed incrementally.
    source.budget.consume_bytes(sum(member.file_size for member in members), source.name)
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise zipfile.BadZipFile("a member uses a method other than deflate")
    return archive


class ZipPackage:
    """The members of the zip archive `source`, and their edits."""

    def __init__(self, source: Source) -> None:
        self._source = source
        if source.read_prefix(len(_COMPOUND_FILE_MAGIC)) == _COMPOUND_FILE_MAGIC:
            raise WatershedError(
                f"{source.name} is password-protected, or is a renamed .doc or .xls file. Save it as .docx "
                "or .xlsx with no password."
            )
        self._archive = open_archive(source)
        self._opened_names: set[str] = set()
        self._edited_contents: dict[str, bytes] = {}
        members = [member for member in self._archive.infolist() if not member.is_dir()]
        # Some Windows libraries separate the components of a name with backslashes.
        self._members = {member.filename.replace("\\", "/"): member for member in members}
        if len(self._members) < len(members):
            raise zipfile.BadZipFile("two members have the same name")
        self.member_names = list(self._members)

    def open_member(self, name: str, *, is_scanned: bool = True) -> Source:
        """Return the member `name`. Unless `is_scanned` is set, `scan_other_members` still includes it."""
        try:
            member = self._members[name]
        except KeyError as error:
            raise WatershedError(f"{self._source.name} has no member {name!r}. Export it again.") from error
        if member.file_size > MAX_IN_MEMORY_BYTES:
            raise SizeLimitError(
                f"{self._source.name}/{name} exceeds the size limit of {MAX_IN_MEMORY_BYTES:,} bytes. Split "
                "the file."
            )
        if is_scanned:
            self._opened_names.add(name)
        with self._archive.open(member) as file:
            content = file.read(member.file_size)
        return Source(f"{self._source.name}/{name}", io.BytesIO(content), (), budget=self._source.budget)

    def parse_member(self, name: str) -> Element:
        """Return the root of the XML member `name`, which `scan_other_members` still includes."""
        return XmlFile(self.open_member(name, is_scanned=False)).parse_root()

    def replace_member(self, name: str, content: bytes) -> None:
        """Set the `content` that is written for the member `name`."""
        self._edited_contents[self._members[name].filename] = content

    def edit_xml_member(self, name: str, xml_file: XmlFile, replacements: Sequence[Replacement]) -> None:
        """Apply `replacements` to the member `name`, which `xml_file` has parsed."""
        if replacements:
            buffer = io.BytesIO()
            xml_file.write_replacements(replacements, buffer)
            xml_file.write_remainder(buffer)
            self.replace_member(name, buffer.getvalue())

    def scan_other_members(self) -> Iterator[Record]:
        """Yield the texts of the members that have not been opened, none of which is a document."""
        for name in self.member_names:
            if name in self._opened_names or opaque.is_media_file(name):
                continue
            member = self.open_member(name)
            is_apple_double = posixpath.basename(name).startswith(_APPLE_DOUBLE_PREFIX)
            is_xml = name.lower().endswith(_XML_EXTENSIONS) and not is_apple_double
            if not is_xml or not member.read_prefix(2).strip(b"\xfe\xff"):
                yield from opaque.read_records(member)
                continue
            xml_file = XmlFile(member)
            root = xml_file.parse_root()
            fields = list(iter_xml_fields(xml_file, root))
            yield Record(member.name, fields)
            self.edit_xml_member(name, xml_file, map_rich_text_replacements(root, fields))

    def write_archive(self, output_file: IO[bytes]) -> None:
        """Write the archive with its members' order, timestamps and compression methods preserved."""
        if isinstance(output_file, NullOutput):
            return
        with zipfile.ZipFile(output_file, "w") as archive:
            archive.comment = self._archive.comment
            for member in self._archive.infolist():
                if member.filename in self._edited_contents:
                    archive.writestr(copy.copy(member), self._edited_contents[member.filename])
                    continue
                with self._archive.open(member) as file, archive.open(copy.copy(member), "w") as target:
                    shutil.copyfileobj(file, target)


def make_rich_text_field(xml_file: XmlFile, name: str, element: Element) -> Field:
    """Return the field `name` with the text of the runs in `element`, without any phonetic guide."""
    runs = (child for child in element.children if child.local_name != "rPh")
    pieces = (piece for run in runs for text in run.iter_descendants("t") for piece in text.pieces)
    parts = (xml_file.decode_escapes(piece, _OFFICE_ESCAPE, _decode_office_escape) for piece in pieces)
    return xml_file.make_field(name, chain.from_iterable(parts))


def _decode_office_escape(escape: str) -> str:
    return chr(int(escape.strip("_x"), 16))


def iter_xml_fields(xml_file: XmlFile, element: Element, *, is_in_rich_text: bool = False) -> Iterator[Field]:
    """Yield a field for each text under `element`."""
    yield from list_read_only_fields(element)
    if element.local_name in _RICH_TEXT_NAMES and not is_in_rich_text:
        yield make_rich_text_field(xml_file, element.name, element)
        is_in_rich_text = True
    if element.text.strip() and not (is_in_rich_text and element.local_name == "t"):
        field = xml_file.make_field(element.name, element.pieces)
        # Tracked deletions, field codes and formulas are not edited.
        field.is_editable = element.local_name not in ("delText", "instrText", "f", "v")
        yield field
    for child in element.children:
        yield from iter_xml_fields(xml_file, child, is_in_rich_text=is_in_rich_text)


def map_rich_text_replacements(element: Element, fields: Iterable[Field]) -> list[Replacement]:
    """Return the byte replacements for the `fields` under `element`.

    Office ignores whitespace at either end of a `t` element, unless it has the attribute `xml:space`.
    """
    replacements = map_field_replacements(fields)
    starts = {start for start, _, text in replacements if not text[:1].strip()}
    ends = {end for _, end, text in replacements if not text[-1:].strip()}
    for text in element.iter_descendants("t") if replacements else ():
        if "xml:space" not in text.attributes and (text.content_start in starts or text.content_end in ends):
            tag_end = text.content_start - len(">")
            replacements.append(Replacement(tag_end, tag_end, ' xml:space="preserve"'))
    return replacements
