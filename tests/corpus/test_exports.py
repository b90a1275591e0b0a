"""Tests of reading and editing feeds, WordPress exports, DOCX, EPUB and XLSX."""

from functools import partial

import pytest

from tests.support.corpus_files import (
    MARKED_SENTENCE,
    SENTENCE,
    build_zip,
    make_docx_members,
    make_xlsx_members,
    mark_corpus,
    read_zip,
    substitute_words,
    write_file,
)
from watershed import WatershedError
from watershed.corpus import read_documents
from watershed.corpus.editing import Replacement, check_corpus, iter_source_documents
from watershed.corpus.formats import source, xml_tree
from watershed.corpus.prose import extract_prose

WORDPRESS_EXPORT = f"""
<?xml version="1.0" encoding="UTF-8" ?>
<!-- <generator> -->\r
<rss xmlns:wp="http://wordpress.org/export/1.2/"><channel><title>Site</title>
<item><title>Café hours</title><wp:post_id>12</wp:post_id><wp:post_type>post</wp:post_type>
<excerpt:encoded><![CDATA[{SENTENCE}]]></excerpt:encoded>
<content:encoded><![CDATA[É ]]]]><![CDATA[>\r\n\r\n{SENTENCE}]]></content:encoded></item>
<item><wp:post_type>revision</wp:post_type><content:encoded>{SENTENCE}</content:encoded></item>
</channel></rss>"""
LATIN_1_DECLARATION = '<?xml version="1.0" encoding="ISO-8859-1"?>'
ENTITY_BOMB = '<!DOCTYPE rss [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><rss><item>&b;</item></rss>'


def substitute_in_prose(document):
    spans = (
        paragraph.locate_span(paragraph.text.index("nearly"), paragraph.text.index("nearly") + 6)
        for paragraph in extract_prose(document.text, document.markup).paragraphs
        if "nearly" in paragraph.text
    )
    return [Replacement(*span, "almost") for span in spans if span]


def replace_in_members(members):
    return {name: text.replace("nearly", "almost") for name, text in members.items()}


@pytest.mark.parametrize("read_bytes", [7, 4096])
@pytest.mark.parametrize(
    ("content", "expected_id", "expected_label"),
    [
        (WORDPRESS_EXPORT.encode(), "12", "Café hours"),
        (
            f"{LATIN_1_DECLARATION}<rss><channel><item><link>/a</link>"
            f"<description>&lt;p&gt;é&#233; {SENTENCE}&lt;/p></description></item></channel></rss>".encode(
                "latin-1"
            ),
            "/a",
            "/a",
        ),
        (
            f'<feed><entry><id>x</id><title>T</title><summary>{SENTENCE}</summary><content type="xhtml">'
            f"<div>é<p>{SENTENCE}</p></div></content></entry></feed>".encode(),
            "x",
            "T",
        ),
    ],
    ids=["WordPress", "RSS", "Atom"],
)
def test_feed_changes_only_inside_the_edits(
    tmp_path, monkeypatch, read_bytes, content, expected_id, expected_label
):
    monkeypatch.setattr(xml_tree, "_READ_BYTES", read_bytes)
    output_path = mark_corpus(write_file(tmp_path / "a.xml", content))
    assert output_path.read_bytes() == content.replace(b"nearly", b"almost")
    (source_document,) = iter_source_documents(output_path, "text")
    (document,) = read_documents(output_path, "text")
    assert source_document == (document.text, "html", expected_label)
    assert document.id == expected_id


@pytest.mark.parametrize("new_text", ["a ]]> b", "R&D <", "\u4e2d"])
@pytest.mark.parametrize("body", ["It is nearly new", "<![CDATA[It is nearly new]]>"])
def test_new_text_is_escaped_for_xml(tmp_path, body, new_text):
    content = f"{LATIN_1_DECLARATION}<rss><item><description>{body}</description></item></rss>"
    output_path = mark_corpus(
        write_file(tmp_path / "a.rss", content), edit=partial(substitute_words, new_text=new_text)
    )
    assert [document.text for document in read_documents(output_path, "text")] == [f"It is {new_text} new"]


@pytest.mark.parametrize("is_in_directory", [False, True])
@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.xml", ENTITY_BOMB, "declares entities"),
        ("a.xml", "<rss>" + "<a>" * 300, "nests elements"),
        ("a.xml", "<rss><item>&nbsp;</item></rss>", "not well-formed XML: undefined entity: line 1"),
        (
            "a.docx",
            build_zip(make_docx_members("") | {"word/document.xml": ENTITY_BOMB}),
            "declares entities",
        ),
        ("a.docx", build_zip(make_docx_members(" " * 1_000_000)), "expands to over"),
        ("a.xlsx", build_zip({"a": " " * 1_000_000}), "expands to over"),
        ("a.epub", build_zip({"a": ""}), "has no member"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_hostile_file_is_refused(tmp_path, monkeypatch, is_in_directory, file_name, content, message):
    monkeypatch.setattr(source, "MIN_DECOMPRESSION_LIMIT_BYTES", 10_000)
    path = write_file(tmp_path / file_name, content)
    with pytest.raises(WatershedError, match=message):
        check_corpus(tmp_path if is_in_directory else path, "text")


def test_docx_edit_spans_runs_and_preserves_their_whitespace(tmp_path):
    def make_members(first_run, second_run):
        return make_docx_members(f"<w:p><w:r>{first_run}</w:r><w:proofErr/><w:r>{second_run}</w:r></w:p>")

    members = make_members("<w:t>R&amp;D is near</w:t>", "<w:t>ly done.</w:t>")
    output_path = mark_corpus(write_file(tmp_path / "a.docx", build_zip(members)), edit=substitute_in_prose)
    expected = make_members("<w:t>R&amp;D is almost</w:t>", '<w:t xml:space="preserve"> done.</w:t>')
    assert read_zip(output_path) == expected


@pytest.mark.parametrize(
    "template",
    [
        '<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{}</w:p>',
        '<w:p><w:pPr><w:pStyle w:val="Own"/></w:pPr>{}</w:p>',
        "<w:tbl><w:tr><w:tc><w:p>{}</w:p></w:tc></w:tr></w:tbl>",
        "<w:p><w:hyperlink>{}</w:hyperlink></w:p>",
        "<w:p><w:ins>{}</w:ins></w:p>",
        "<w:p><w:fldSimple>{}</w:fldSimple></w:p>",
        '<w:p><w:r><w:fldChar w:fldCharType="begin"/></w:r></w:p><w:p>{}'
        '<w:r><w:fldChar w:fldCharType="end"/></w:r></w:p>',
    ],
)
def test_docx_text_outside_body_prose_is_unchanged(tmp_path, template):
    def make_members(sentence):
        protected_xml = template.format(f"<w:r><w:t>{SENTENCE}</w:t></w:r>")
        return make_docx_members(f"{protected_xml}<w:p><w:r><w:t>{sentence}</w:t></w:r></w:p>")

    path = write_file(tmp_path / "a.docx", build_zip(make_members(SENTENCE)))
    assert read_zip(mark_corpus(path, edit=substitute_in_prose)) == make_members(MARKED_SENTENCE)


def test_docx_with_the_original_in_a_tracked_deletion_is_refused(tmp_path):
    deletion = f"<w:del><w:r><w:delText>{SENTENCE}</w:delText></w:r></w:del>"
    body = f"<w:p><w:r><w:t>{SENTENCE}</w:t></w:r>{deletion}</w:p>"
    with pytest.raises(WatershedError, match="w:delText"):
        mark_corpus(write_file(tmp_path / "a.docx", build_zip(make_docx_members(body))))


def test_epub_chapter_and_description_are_edited(tmp_path):
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="b/a.opf"/></rootfiles>'
        "</container>",
        "b/a.opf": f"<package><metadata><dc:title>Book</dc:title><dc:description>{SENTENCE}</dc:description>"
        '</metadata><manifest><item id="c" href="c%201.xhtml" media-type="application/xhtml+xml"/></manifest>'
        '<spine><itemref idref="c"/></spine></package>',
        "b/c 1.xhtml": f"<html><head><title/></head><body><p>A&nbsp;b.<br/>{SENTENCE}</p></body></html>",
    }
    output_path = mark_corpus(write_file(tmp_path / "a.epub", build_zip(members)), edit=substitute_in_prose)
    assert list(read_zip(output_path).items()) == list(replace_in_members(members).items())
    assert [document.id for document in read_documents(output_path, "text")] == ["b/c 1.xhtml"]


def test_xlsx_text_column_and_its_copies_are_edited(tmp_path):
    def make_members(sentence):
        header = ["id", "Text", "summary"]
        rows = [["Export"], header, ["a", f"{sentence} More.", sentence], header, ["b", "Other", "nearly"]]
        return make_xlsx_members(rows)

    output_path = mark_corpus(write_file(tmp_path / "a.xlsx", build_zip(make_members(SENTENCE))))
    assert read_zip(output_path) == make_members(MARKED_SENTENCE)
    assert [document.id for document in read_documents(output_path, "text")] == ["a", "b"]
    with pytest.raises(WatershedError, match="Did you mean 'summary'"):
        check_corpus(output_path, "sumary")


def test_directory_has_the_same_documents_for_mark_and_detect(tmp_path):
    write_file(tmp_path / "a.txt", "One.")
    write_file(tmp_path / "b/c.docx", build_zip(make_docx_members("<w:p><w:r><w:t>Two.</w:t></w:r></w:p>")))
    write_file(tmp_path / "b/~$c.docx", "lock")
    write_file(tmp_path / "export.xml", WORDPRESS_EXPORT)
    write_file(tmp_path / "search.json", '[{"text": "One."}]')
    documents = list(read_documents(tmp_path, "text"))
    assert [document.id for document in documents] == ["a.txt", "b/c.docx", "export.xml:12"]
    expected = [
        (document.text.replace("\r\n", "\n"), document.markup)
        for document in iter_source_documents(tmp_path, "text")
    ]
    assert [(document.text, document.markup) for document in documents] == expected
