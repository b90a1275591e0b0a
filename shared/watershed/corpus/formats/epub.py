"""Reads and edits an EPUB book, in which each XHTML file of the spine is one document."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import IO
from urllib.parse import unquote

from watershed.corpus.edits import apply_replacements
from watershed.corpus.formats.pages import find_page_title, read_page
from watershed.corpus.formats.records import Field, Record
from watershed.corpus.formats.source import Source
from watershed.corpus.formats.zip_packages import ZipPackage
from watershed.corpus.mapped_text import MappedText, split_escapes
from watershed.errors import WatershedError

_ENCRYPTION_NAME = "META-INF/encryption.xml"
# An HTML parser reads `<title/>` as a start tag, unless the element is void.
_SELF_CLOSING_TAG = re.compile(r"<(?!(?:br|hr|img|meta|link|col|wbr)\b)[\w:]++[^<>]*+(?<=/)>")
_TAG_NAME = re.compile(r"[^\w:]")


def scan_records(source: Source, output_file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each chapter of `source`, and one for each other member, such as its metadata."""
    package = ZipPackage(source)
    container = package.parse_member("META-INF/container.xml")
    manifest_name = container.find_child("rootfiles", "rootfile").get_attribute("full-path")
    manifest = package.parse_member(manifest_name)
    book_title = manifest.find_child("metadata", "title").text
    hrefs = {
        item.get_attribute("id"): unquote(item.get_attribute("href"))
        for item in manifest.iter_descendants("item")
        if "html" in item.get_attribute("media-type")
    }
    spine_ids = (reference.get_attribute("idref") for reference in manifest.iter_descendants("itemref"))
    chapter_names = dict.fromkeys(
        posixpath.normpath(posixpath.join(posixpath.dirname(manifest_name), hrefs[item_id]))
        for item_id in spine_ids
        if item_id in hrefs
    )
    _check_not_encrypted(package, chapter_names, source.name)
    for chapter_number, name in enumerate(chapter_names, 1):
        xhtml = read_page(package.open_member(name))
        chapter = MappedText(split_escapes(xhtml, _SELF_CLOSING_TAG, _expand_tag, 0, len(xhtml)))
        field = Field(name, chapter.text, "html", is_document=True)
        titles = dict.fromkeys(filter(None, [book_title, find_page_title(chapter.text, "html")]))
        yield Record(source.name, [field], chapter_number, ": ".join(titles), name)
        if field.replacements:
            replacements = chapter.map_replacements(field.replacements)
            package.replace_member(name, apply_replacements(xhtml, replacements).encode())
    yield from package.scan_other_members()
    package.write_archive(output_file)


def _check_not_encrypted(package: ZipPackage, chapter_names: Iterable[str], book_name: str) -> None:
    # A book with no DRM may still list its obfuscated fonts.
    if _ENCRYPTION_NAME in package.member_names:
        references = package.parse_member(_ENCRYPTION_NAME).iter_descendants("CipherReference")
        if {unquote(reference.get_attribute("URI")) for reference in references}.intersection(chapter_names):
            raise WatershedError(f"{book_name} has chapters that DRM encrypts. Pass a copy with no DRM.")


def _expand_tag(tag: str) -> str:
    name = _TAG_NAME.split(tag[1:], maxsplit=1)[0]
    return f"{tag[:-2]}></{name}>"
