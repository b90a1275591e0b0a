"""Reads and edits WordPress exports (WXR), and RSS and Atom feeds."""

import re
from collections.abc import Iterator
from typing import IO

from watershed.corpus.columns import Row
from watershed.corpus.formats import blog_xml
from watershed.corpus.formats.records import Field, Record, read_scanned_rows
from watershed.corpus.formats.source import Source
from watershed.corpus.formats.xml_tree import Element, XmlFile, list_read_only_fields, map_field_replacements

_DETECTION_BYTES = 65536
_ROOT_TAG = re.compile(rb"<!--.*?(?:-->|\Z)|<(?:\w+:)?(\w+)", re.DOTALL)
_WORDPRESS_NAMESPACE = b"wordpress.org/export/"
_CONTAINER_NAMES = ("rss", "channel", "feed", "RDF")
# The first of these that has content is an item's document. The others are searched for copies.
_BODY_NAMES = ("encoded", "content", "description", "summary")
_NON_BODY_PREFIXES = ("excerpt:", "media:", "itunes:")
_NON_ARTICLE_POST_TYPE = re.compile(
    r"attachment|revision|nav_menu_item|custom_css|customize_changeset|oembed_cache|user_request|(wp_|acf-).*"
)


def is_feed(source: Source) -> bool:
    """Return whether `source` is a WordPress export, or an RSS or Atom feed."""
    names = (match[1] for match in _ROOT_TAG.finditer(source.read_prefix(_DETECTION_BYTES)) if match[1])
    return next(names, b"") in (b"rss", b"RDF", b"feed")


def is_wordpress_export(source: Source) -> bool:
    """Return whether `source` is a WordPress export."""
    return is_feed(source) and _WORDPRESS_NAMESPACE in source.read_prefix(_DETECTION_BYTES)


def read_rows(source: Source) -> Iterator[Row]:
    """Yield a row for each item of the feed `source`, or for each post if it is a blog corpus file."""
    return read_scanned_rows(scan_records, source) if is_feed(source) else blog_xml.read_rows(source)


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each item of `source`, and for each other element of its channel."""
    xml_file = XmlFile(source)
    item_number = 0
    for element in xml_file.iter_elements(_is_record):
        is_item = element.local_name in ("item", "entry")
        item_number += is_item
        fields = list(_iter_fields(xml_file, element, _find_body(element) if is_item else None))
        if element.local_name in _CONTAINER_NAMES:
            # The root is yielded last, after the output has passed its text.
            for field in fields:
                field.is_editable = False
        identifiers = (element.find_child(name).text.strip() for name in ("post_id", "guid", "id", "link"))
        record = Record(source.name, fields, item_number if is_item else None)
        record.id = next(filter(None, identifiers), "")
        yield record
        xml_file.write_replacements(map_field_replacements(fields), output_file)
    xml_file.write_remainder(output_file)


def _is_record(element: Element, parent: Element) -> bool:
    return parent.local_name in _CONTAINER_NAMES and element.local_name not in _CONTAINER_NAMES


def _find_body(item: Element) -> Element | None:
    if _NON_ARTICLE_POST_TYPE.fullmatch(item.find_child("post_type").text.strip()):
        return None
    bodies = (
        child
        for name in _BODY_NAMES
        for child in item.children
        if child.local_name == name and not child.name.startswith(_NON_BODY_PREFIXES)
    )
    return next((body for body in bodies if body.children or body.text.strip()), None)


def _iter_fields(xml_file: XmlFile, element: Element, body: Element | None) -> Iterator[Field]:
    yield from list_read_only_fields(element)
    is_content = element.local_name in _BODY_NAMES
    is_inline_markup = bool(element.children) and (
        element is body or element.get_attribute("type") == "xhtml"
    )
    if is_inline_markup:
        field = xml_file.make_markup_field(element)
    else:
        field = xml_file.make_field(element.name, element.pieces)
        if is_content:
            # RSS content is HTML. Atom content is plain text unless its type says otherwise.
            is_html = element.local_name in ("encoded", "description") or "html" in element.get_attribute(
                "type"
            )
            field.markup = "html" if is_html else None
    field.is_document = element is body
    if field.text.strip():
        yield field
    if not is_inline_markup:
        for child in element.children:
            yield from _iter_fields(xml_file, child, body)
