"""Tests of DOCX, XLSX and EPUB files as Office, other libraries and archivers save them."""

import pytest

from tests.support.corpus_files import (
    MARKED_SENTENCE,
    SENTENCE,
    build_zip,
    make_docx_members,
    make_xlsx_members,
    mark_corpus,
    read_zip,
    write_file,
)
from watershed.corpus.editing import iter_source_documents
from watershed.errors import WatershedError

XLSX_MEMBERS = make_xlsx_members([["text"], [SENTENCE]])
DOCX_MEMBERS = make_docx_members(f"<w:p><w:r><w:t>{SENTENCE}</w:t></w:r></w:p>")


def read_texts(path):
    return [document.text for document in iter_source_documents(path, "text")]


def make_epub_members(encrypted_name):
    return {
        "META-INF/container.xml": '<c><rootfiles><rootfile full-path="book.opf"/></rootfiles></c>',
        "META-INF/encryption.xml": f'<encryption><enc:CipherReference URI="{encrypted_name}"/></encryption>',
        "book.opf": '<p><item id="a" href="a.xhtml" media-type="text/html"/><itemref idref="a"/></p>',
        "a.xhtml": f"<p>{SENTENCE}</p>",
    }


def test_excel_escapes_are_decoded_and_preserved(tmp_path):
    cell = f"Caf\u00e9_x000D_\n_x000D_\n{SENTENCE} a_x005F_x0041_ _xD83D_"
    release = mark_corpus(write_file(tmp_path / "a.xlsx", build_zip(make_xlsx_members([["text"], [cell]]))))
    assert read_texts(release) == [f"Caf\u00e9\r\n\r\n{MARKED_SENTENCE} a_x0041_ _xD83D_"]
    assert cell.replace(SENTENCE, MARKED_SENTENCE) in read_zip(release)["xl/sharedStrings.xml"]


@pytest.mark.parametrize(
    ("file_name", "members"),
    [
        ("a.xlsx", {name.replace("/", "\\"): content for name, content in XLSX_MEMBERS.items()}),
        ("a.docx", {name.replace("/", "\\"): content for name, content in DOCX_MEMBERS.items()}),
        ("a.xlsx", {name.replace("/s", "/S"): content for name, content in XLSX_MEMBERS.items()}),
        ("a.docx", DOCX_MEMBERS | {"__MACOSX/word/._document.xml": "\0\5\26\7"}),
        ("a.epub", make_epub_members("font.otf")),
    ],
)
def test_package_is_edited_and_keeps_its_member_names(tmp_path, file_name, members):
    release = mark_corpus(write_file(tmp_path / file_name, build_zip(members)))
    expected = {name: content.replace(SENTENCE, MARKED_SENTENCE) for name, content in members.items()}
    assert read_zip(release) == expected


FORMULA_SHEET = (
    '<worksheet><row><c t="inlineStr"><is><t>text</t></is></c></row>'
    f'<row><c t="str"><f>B2</f><v>{SENTENCE}</v></c></row></worksheet>'
)


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(60), "password-protected"),
        ("a.xlsx", build_zip({"xl/worksheets/sheet1.xml": FORMULA_SHEET}), r"a\.xlsx:2: .* is a formula"),
        ("a.epub", build_zip(make_epub_members("a.xhtml")), "DRM"),
    ],
    ids=["password", "formula", "drm"],
)
def test_uneditable_package_is_rejected_with_its_cause(tmp_path, file_name, content, message):
    with pytest.raises(WatershedError, match=message):
        mark_corpus(write_file(tmp_path / file_name, content))
