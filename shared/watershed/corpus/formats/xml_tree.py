"""Parses XML with expat into elements whose text maps to byte offsets, and splices edits into the source."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NoReturn
from xml.parsers import expat
from xml.sax.saxutils import escape

from watershed.corpus.edits import Replacement
from watershed.corpus.formats.records import Field
from watershed.corpus.formats.source import COPY_BUFFER_BYTES, Source, copy_bytes
from watershed.corpus.mapped_text import MappedText, Piece, PieceKind, UnmappableEditError, split_escapes
from watershed.errors import WatershedError

# The limit on the source of the elements that are in memory at one time.
MAX_TREE_BYTES = 100_000_000
_MAX_DEPTH = 200
_PROLOG_BYTES = 4096
_READ_BYTES = COPY_BUFFER_BYTES // 4
# WordPress plugins often print blank lines before the declaration, which expat rejects.
_PADDING_BEFORE_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf|\s)*+(?=<\?xml)")
_INVALID_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(slots=True, eq=False)
class Element:
    """An XML element. Namespace prefixes are not resolved."""

    name: str
    attributes: dict[str, str]
    children: list["Element"] = field(default_factory=list)
    # The text that is directly inside the element.
    pieces: list[Piece] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    # The byte offsets of the content between the start tag and the end tag.
    content_start: int = 0
    content_end: int = 0

    @property
    def local_name(self) -> str:
        """The name without its prefix."""
        return self.name.rpartition(":")[2]

    @property
    def text(self) -> str:
        """The text that is directly inside the element."""
        return "".join(piece.text for piece in self.pieces)

    def get_attribute(self, local_name: str, default: str = "") -> str:
        """Return the attribute `local_name` under any prefix, or `default`."""
        values = (value for name, value in self.attributes.items() if name.rpartition(":")[2] == local_name)
        return next(values, default)

    def find_child(self, *local_names: str) -> "Element":
        """Return the first element on the path `local_names`, or an empty element with no name."""
        element = self
        for local_name in local_names:
            matches = (child for child in element.children if child.local_name == local_name)
            element = next(matches, Element("", {}))
        return element

    def iter_descendants(self, local_name: str | None = None) -> Iterator["Element"]:
        """Yield this element and its descendants in document order, or only those named `local_name`."""
        if local_name in (None, self.local_name):
            yield self
        for child in self.children:
            yield from child.iter_descendants(local_name)


@dataclass(slots=True, eq=False)
class XmlField(Field):
    """A field whose text maps to byte offsets in an XML file."""

    mapped_text: MappedText = field(default_factory=lambda: MappedText([]))


class XmlFile:
    """Parses `source`. It refuses entity declarations, and never loads an external resource."""

    def __init__(self, source: Source) -> None:
        self._source = source
        padding = _PADDING_BEFORE_DECLARATION.match(source.read_prefix(_PROLOG_BYTES))
        self._start_offset = padding.end() if padding else 0
        self._encoding = "utf-8"
        self._copied_offset = 0
        self._stack: list[Element] = []
        self._finished_elements: list[Element] = []
        self._is_record: Callable[[Element, Element], bool] = lambda *_: False
        self._is_in_cdata = False
        # Expat reports only the start offset of an event. Its end offset is the start of the next event.
        self._pending_text: tuple[str, int] | None = None
        self._pending_element: Element | None = None
        self._parser = expat.ParserCreate()
        self._parser.XmlDeclHandler = self._handle_declaration
        self._parser.EntityDeclHandler = self._refuse_declaration
        self._parser.AttlistDeclHandler = self._refuse_declaration
        self._parser.StartElementHandler = self._handle_start_tag
        self._parser.EndElementHandler = self._handle_end_tag
        self._parser.CharacterDataHandler = self._handle_text
        self._parser.CommentHandler = self._handle_comment
        self._parser.StartCdataSectionHandler = self._toggle_cdata
        self._parser.EndCdataSectionHandler = self._toggle_cdata
        self._parser.DefaultHandlerExpand = lambda _: self._finish_event()

    def parse_root(self) -> Element:
        """Return the root element with all its descendants."""
        (root,) = self.iter_elements(lambda *_: False)
        return root

    def iter_elements(self, is_record: Callable[[Element, Element], bool]) -> Iterator[Element]:
        """Yield each element for which `is_record(element, parent)` holds, then the root without them."""
        if self._source.read_prefix(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"<\0", b"\0<"):
            raise UnicodeError("UTF-16")
        self._is_record = is_record
        offset = self._start_offset
        last_record_offset = offset
        while True:
            self._source.file.seek(offset)
            block = self._source.file.read(_READ_BYTES)
            offset += len(block)
            try:
                self._parser.Parse(block, not block)
            except (expat.ExpatError, ValueError, LookupError) as error:
                raise self._make_error(f"is not well-formed XML: {error}") from error
            if self._finished_elements:
                last_record_offset = offset
            elif offset - last_record_offset > MAX_TREE_BYTES:
                raise self._make_error(f"has an element of over {MAX_TREE_BYTES:,} bytes")
            yield from self._finished_elements
            self._finished_elements.clear()
            if not block:
                return

    def make_field(
        self, name: str, pieces: Iterable[Piece], decode: Callable[[str], str] = lambda text: text
    ) -> XmlField:
        """Return the field `name` for `pieces`. `decode` converts a replacement to character data."""
        mapped_text = MappedText(
            pieces, lambda text, piece: self._escape_text(decode(text), piece), self._measure_text
        )
        return XmlField(name, mapped_text.text, mapped_text=mapped_text)

    def decode_escapes(
        self, piece: Piece, pattern: re.Pattern[str], decode: Callable[[str], str]
    ) -> Iterator[Piece]:
        """Yield the parts of `piece`, in which `decode` decodes each match of `pattern`."""
        if piece.kind is not PieceKind.LITERAL:
            yield piece
            return
        start = piece.start
        for part in split_escapes(piece.text, pattern, decode, 0, len(piece.text)):
            end = start + self._measure_text(piece.text[part.start : part.end])
            yield Piece(part.text, start, end, part.kind, piece.is_in_cdata)
            start = end

    def make_markup_field(self, element: Element) -> XmlField:
        """Return a field with the source of the content of `element`, which is XHTML."""
        buffer = io.BytesIO()
        copy_bytes(self._source.file, element.content_start, element.content_end, buffer)
        piece = Piece(buffer.getvalue().decode(self._encoding), element.content_start, element.content_end)
        mapped_text = MappedText([piece], measure=self._measure_text)
        return XmlField(element.name, piece.text, "html", mapped_text=mapped_text)

    def write_replacements(self, replacements: Sequence[Replacement], output_file: IO[bytes]) -> None:
        """Copy the source up to the last of `replacements`, which follow those of any earlier call."""
        for start, end, text in sorted(replacements, key=lambda replacement: replacement[:2]):
            copy_bytes(self._source.file, self._copied_offset, start, output_file)
            output_file.write(text.encode(self._encoding, "xmlcharrefreplace"))
            self._copied_offset = end

    def write_remainder(self, output_file: IO[bytes]) -> None:
        """Copy the source after the last replacement."""
        end = self._source.file.seek(0, io.SEEK_END)
        copy_bytes(self._source.file, self._copied_offset, end, output_file)

    def _measure_text(self, text: str) -> int:
        return len(text.encode(self._encoding, "replace"))

    def _escape_text(self, text: str, piece: Piece) -> str:
        if _INVALID_CHARACTER.search(text):
            raise UnmappableEditError("XML cannot contain a control character")
        is_encodable = text.encode(self._encoding, "replace").decode(self._encoding) == text
        if not piece.is_in_cdata:
            return escape(text)
        return text if is_encodable and "]" not in text and ">" not in text else f"]]>{escape(text)}<![CDATA["

    def _finish_event(self) -> int:
        """Complete the previous event, and return the byte offset of the current one."""
        offset = self._start_offset + self._parser.CurrentByteIndex
        if self._pending_element:
            self._pending_element.content_start = offset
            self._pending_element = None
        if self._pending_text:
            text, start = self._pending_text
            self._pending_text = None
            kind = PieceKind.LITERAL if offset - start == self._measure_text(text) else PieceKind.ESCAPE
            self._stack[-1].pieces.append(Piece(text, start, offset, kind, self._is_in_cdata))
        return offset

    def _handle_declaration(self, _version: str, encoding: str | None, _standalone: int) -> None:
        self._encoding = encoding or self._encoding

    def _refuse_declaration(self, *_: object) -> NoReturn:
        raise self._make_error("declares entities or attributes in a DTD, which can expand without limit")

    def _handle_start_tag(self, name: str, attributes: dict[str, str]) -> None:
        self._finish_event()
        if len(self._stack) >= _MAX_DEPTH:
            raise self._make_error(f"nests elements over {_MAX_DEPTH} deep")
        self._pending_element = Element(name, attributes)
        self._stack.append(self._pending_element)

    def _handle_end_tag(self, _name: str) -> None:
        offset = self._finish_event()
        element = self._stack.pop()
        element.content_end = offset
        if not self._stack:
            self._finished_elements.append(element)
            return
        parent = self._stack[-1]
        if not self._is_record(element, parent):
            parent.children.append(element)
            return
        self._finished_elements.append(element)
        # The indentation between records would otherwise accumulate.
        while parent.pieces and parent.pieces[-1].text.isspace():
            parent.pieces.pop()

    def _handle_text(self, text: str) -> None:
        offset = self._finish_event()
        self._pending_text = (text, offset)

    def _handle_comment(self, text: str) -> None:
        self._finish_event()
        if self._stack:
            self._stack[-1].comments.append(text)

    def _toggle_cdata(self) -> None:
        self._finish_event()
        self._is_in_cdata = not self._is_in_cdata

    def _make_error(self, problem: str) -> WatershedError:
        return WatershedError(f"{self._source.name} {problem}. Correct it, or export it again.")


def list_read_only_fields(element: Element) -> list[Field]:
    """Return the comments and the attribute values of `element` that contain several words."""
    texts = [*element.attributes.values(), *element.comments]
    return [Field(element.name, text, is_editable=False) for text in texts if " " in text]


def map_field_replacements(fields: Iterable[Field]) -> list[Replacement]:
    """Return the replacements of `fields`, with byte offsets in their XML file."""
    return [
        replacement
        for xml_field in fields
        if isinstance(xml_field, XmlField)
        for replacement in xml_field.mapped_text.map_replacements(xml_field.replacements)
    ]
