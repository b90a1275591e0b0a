"""Reads and edits a Word document, whose body is presented as one HTML document."""

import html
import re
from collections.abc import Iterator
from typing import IO

from watershed.corpus.formats.records import Field, Record
from watershed.corpus.formats.source import Source
from watershed.corpus.formats.xml_tree import Element, XmlFile
from watershed.corpus.formats.zip_packages import ZipPackage, iter_xml_fields, map_rich_text_replacements
from watershed.corpus.mapped_text import Piece, PieceKind

_MAX_STYLE_DEPTH = 16
# The HTML tags of a paragraph and of a run, by a pattern in their style's name.
_STYLE_TAGS = {
    re.compile(r"(?i)quot|block ?text|epigraph"): ("blockquote", "q"),
    re.compile(r"(?i)heading|title|caption|^toc"): ("h2", "b"),
    re.compile(r"(?i)code|preformatted|verbatim"): ("pre", "code"),
    re.compile(r"(?i)emphasis|strong"): ("p", "em"),
}
# The HTML tag of each element whose text is never edited.
_PROTECTED_TAGS = {
    "hyperlink": "a",
    "fldSimple": "data",
    "ins": "ins",
    "moveTo": "ins",
    "oMath": "math",
    "ruby": "data",
}
# The HTML tag of a run with each property.
_PROPERTY_TAGS = {"rPrChange": "ins", "vanish": "del", "strike": "s", "i": "i", "b": "b"}
_EDITABLE_RUN_TAGS = ("", "i", "b", "em")
# The HTML of each element that has no editable text in the body.
_PLACEHOLDERS = {
    "tab": " ",
    "br": "<br>",
    "cr": "<br>",
    "noBreakHyphen": "\u2011",
    "sym": "\ufffd",
    "footnoteReference": "<sup></sup>",
    "endnoteReference": "<sup></sup>",
    "del": "<del></del>",
    "moveFrom": "<del></del>",
    "instrText": "",
    "drawing": "<img>",
    "pict": "<img>",
    "object": "<img>",
    "AlternateContent": "<img>",
}


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for the body of `source`, and one for each other part, such as its properties."""
    package = ZipPackage(source)
    relationships = package.parse_member("_rels/.rels").children
    targets = (item.get_attribute("Target") for item in relationships if _is_main_part(item))
    body_name = next(targets, "word/document.xml").lstrip("/")
    xml_file = XmlFile(package.open_member(body_name))
    root = xml_file.parse_root()
    renderer = _BodyRenderer(_parse_optional_part(package, "word/styles.xml"))
    renderer.render_element(root)
    body = xml_file.make_field("body", renderer.pieces, html.unescape)
    body.markup = "html"
    body.is_document = True
    fields: list[Field] = [body]
    for element in renderer.omitted_elements:
        for field in iter_xml_fields(xml_file, element):
            field.is_editable &= element.local_name not in ("del", "moveFrom")
            fields.append(field)
    title = _parse_optional_part(package, "docProps/core.xml").find_child("title").text
    yield Record(source.name, fields, title=title)
    package.edit_xml_member(body_name, xml_file, map_rich_text_replacements(root, fields))
    yield from package.scan_other_members()
    package.write_archive(output_file)


def _is_main_part(relationship: Element) -> bool:
    return relationship.get_attribute("Type").endswith("/officeDocument")


def _parse_optional_part(package: ZipPackage, name: str) -> Element:
    return package.parse_member(name) if name in package.member_names else Element("", {})


class _BodyRenderer:
    """Renders a body as HTML pieces. Only the text of ordinary paragraphs maps to the source."""

    def __init__(self, styles: Element) -> None:
        self.pieces: list[Piece] = []
        # Text boxes and tracked deletions, which are only searched for copies.
        self.omitted_elements: list[Element] = []
        self._styles = {style.get_attribute("styleId"): style for style in styles.iter_descendants("style")}
        # A field can span runs and paragraphs.
        self._field_depth = 0
        self._open_run_tag = ""

    def render_element(self, element: Element, run_tag: str = "", is_protected: bool = False) -> None:
        """Append the HTML of `element`, whose text is enclosed in `run_tag`."""
        name = element.local_name
        if name == "t":
            self._render_text(element, "data" if self._field_depth else run_tag, is_protected)
        elif name == "fldChar":
            change = {"begin": 1, "end": -1}.get(element.get_attribute("fldCharType"), 0)
            self._field_depth = max(self._field_depth + change, 0)
        elif name in _PLACEHOLDERS:
            self._append_markup(_PLACEHOLDERS[name])
            if element.children:
                self.omitted_elements.append(element)
        elif name in ("p", "tbl"):
            self._render_block(element, is_protected)
        elif not name.endswith("Pr"):
            run_tag = run_tag or _PROTECTED_TAGS.get(name) or self._get_run_tag(element)
            for child in element.children:
                self.render_element(child, run_tag, is_protected)

    def _render_block(self, element: Element, is_protected: bool) -> None:
        tags = ["table", "tr", "td"] if element.local_name == "tbl" else [self._get_paragraph_tag(element)]
        self._append_markup("".join(f"<{tag}>" for tag in tags))
        for child in element.children:
            self.render_element(child, is_protected=is_protected or tags != ["p"])
        self._switch_run_tag("")
        self._append_markup("".join(f"</{tag}>" for tag in reversed(tags)) + "\n")

    def _render_text(self, element: Element, run_tag: str, is_protected: bool) -> None:
        self._switch_run_tag(run_tag)
        for piece in element.pieces:
            text = piece.text.replace("&", "&amp;").replace("<", "&lt;")
            is_editable = not is_protected and not piece.is_in_cdata and run_tag in _EDITABLE_RUN_TAGS
            self.pieces.append(
                piece._replace(text=text, kind=piece.kind if is_editable else PieceKind.READ_ONLY)
            )

    def _switch_run_tag(self, run_tag: str) -> None:
        """Open `run_tag`, unless it is open, so that adjacent runs with equal formatting are merged."""
        if run_tag != self._open_run_tag:
            self._append_markup(f"</{self._open_run_tag}>" if self._open_run_tag else "")
            self._append_markup(f"<{run_tag}>" if run_tag else "")
            self._open_run_tag = run_tag

    def _append_markup(self, markup: str) -> None:
        offset = self.pieces[-1].end if self.pieces else 0
        self.pieces.append(Piece(markup, offset, offset, PieceKind.READ_ONLY))

    def _get_paragraph_tag(self, paragraph: Element) -> str:
        if _has_outline_level(paragraph):
            return "h2"
        return self._get_style_tags(paragraph.find_child("pPr", "pStyle"))[0]

    def _get_run_tag(self, run: Element) -> str:
        properties = run.find_child("rPr")
        style_tag = self._get_style_tags(properties.find_child("rStyle"))[1]
        enabled_names = {
            child.local_name
            for child in properties.children
            if child.get_attribute("val") not in ("0", "false", "off")
        }
        return style_tag or next((tag for name, tag in _PROPERTY_TAGS.items() if name in enabled_names), "")

    def _get_style_tags(self, reference: Element) -> tuple[str, str]:
        """Return the paragraph tag and the run tag of the style that `reference` names, or of its base."""
        for _ in range(_MAX_STYLE_DEPTH):
            style_id = reference.get_attribute("val")
            if not style_id:
                break
            style = self._styles.get(style_id, Element("", {}))
            style_name = style.find_child("name").get_attribute("val", style_id)
            for pattern, tags in _STYLE_TAGS.items():
                if pattern.search(style_name):
                    return tags
            if _has_outline_level(style):
                return "h2", "b"
            reference = style.find_child("basedOn")
        return "p", ""


def _has_outline_level(element: Element) -> bool:
    # Level 9 is body text.
    return element.find_child("pPr", "outlineLvl").get_attribute("val", "9") != "9"
