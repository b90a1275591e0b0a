"""Tests that editing a corpus changes only its texts."""

import csv
import io
import json
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.corpus_files import MARKED_SENTENCE, SENTENCE, mark_corpus, substitute_words, write_file
from watershed import WatershedError
from watershed.corpus import read_documents
from watershed.corpus.editing import check_corpus, edit_corpus, iter_source_documents
from watershed.corpus.edits import Replacement
from watershed.corpus.formats import source
from watershed.corpus.streams import open_standard_streams


def write_and_edit_corpus(directory, file_name, content, edit):
    """Write `content` to `file_name`, compressed according to its extension, and return the edited copy."""
    corpus_path = directory / file_name
    output_path = directory / f"out-{file_name}"
    with pa.output_stream(corpus_path) as file:
        file.write(content.encode())
    check_corpus(corpus_path, "text")
    edit_corpus(
        corpus_path,
        output_path,
        "text",
        lambda document: [Replacement(0, len(document.text), edit(*document[:2]))],
    )
    return output_path


@pytest.mark.parametrize("compression_extension", ["", ".gz", ".zst"])
@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (
            "a.jsonl",
            '\ufeff{"n":1.10,"x":{"text":"OLD"}, "Text" : "old \\u00e9"}\r\n'
            '\n{"text": null,"n":1e400}\n{"text":"old é"}',
        ),
        ("a.json", '[\n  {"text": "old", "tags": ["OLD", {}]},\n  {},\n  {"text": 5}\n]\n'),
        (
            "a.csv",
            '\ufeffMy export\r\nid;TEXT;note\r\n007;"old;\r\n""x""";OLD\r\n;;\r\n"8";"old";"=1"\r\n9;"kept";',
        ),
        ("a.tsv", "text\tn\nold, old\t1.0\n\nold\n"),
    ],
)
def test_only_the_text_column_changes(tmp_path, file_name, content, compression_extension):
    def edit_text(text, _):
        # "OLD" occurs only outside the text column.
        return text.replace("old", "new").replace("OLD", "wrong")

    output_path = write_and_edit_corpus(tmp_path, file_name + compression_extension, content, edit_text)
    assert pa.input_stream(output_path).read().decode() == content.replace("old", "new")


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\0")).map("x{}".format),
        min_size=1,
        max_size=5,
    )
)
def test_arbitrary_edited_text_round_trips(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("edit")
    csv_buffer = io.StringIO()
    csv.writer(csv_buffer).writerows([("text", "n"), *((text, 1) for text in texts)])
    json_lines = "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    suffix = '",\n'
    expected_texts = [text + suffix for text in texts]
    for file_name, content in {"a.csv": csv_buffer.getvalue(), "a.jsonl": json_lines}.items():
        output_path = write_and_edit_corpus(directory, file_name, content, lambda text, _: text + suffix)
        assert [document.text for document in read_documents(output_path, "text")] == expected_texts


def test_parquet_schema_and_other_columns_are_preserved(tmp_path):
    def make_table(text):
        columns = {"tags": [[1], None], "text": pa.array([text, None], pa.large_string())}
        return pa.table(columns, metadata={"a": "b"})

    pq.write_table(make_table("old"), tmp_path / "a.parquet", row_group_size=1)
    edit_corpus(tmp_path / "a.parquet", tmp_path / "b.parquet", "text", lambda _: [Replacement(0, 3, "new")])
    assert pq.read_table(tmp_path / "b.parquet").equals(make_table("new"))
    assert pq.read_schema(tmp_path / "b.parquet").metadata == {b"a": b"b"}


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.tsv", 'n\tsize\ttext\n1\t7" disc\tIt is nearly "new".\n'),
        ("a.tsv", 'n\ttext\n1\t"Yes," he said. It is nearly new.\n2\t"open\n'),
        ("a.csv", 'a,b,c,text,d\n"",,"x",nearly new,""\r\n'),
        ("a.csv", '"a","b","text"\n"x""y",,"nearly ""new"""\n'),
        ("a.json", '{\n "text" : "\\u00C9 \\/ \\ud83d\\ude00 nearly \\u0041",\n "n": 1.0E+2\n}'),
        ("a.md", "\ufeff# Title\r\n\r\nIt is nearly new.\r\n"),
    ],
)
def test_bytes_outside_the_edit_are_preserved(tmp_path, file_name, content):
    output_path = mark_corpus(write_file(tmp_path / file_name, content))
    assert output_path.read_bytes().decode() == content.replace("nearly", "almost")


def test_repeated_header_is_not_a_document(tmp_path):
    path = write_file(tmp_path / "a.csv", "title,text\nFirst,one\ntitle,text\n,two\n")
    assert list(iter_source_documents(path, "text")) == [("one", "text", "First"), ("two", "text", "a.csv:4")]


def test_nested_field_is_selected_by_its_path(tmp_path):
    posts = [
        {"id": 7, "title": {"rendered": "Hours"}, "body": {"html": "<p>nearly</p>"}},
        {"id": 8, "body": None},
    ]
    content = json.dumps({"site": [{"id": 1, "posts": posts}]}, indent=1)
    output_path = mark_corpus(write_file(tmp_path / "a.json", content), "site.posts.body.html")
    assert output_path.read_text() == content.replace("nearly", "almost")
    assert list(iter_source_documents(output_path, "site.posts.body.html")) == [
        ("<p>almost</p>", "html", "Hours")
    ]
    documents = read_documents(output_path, "site.posts.body.html")
    assert [(document.id, document.markup) for document in documents] == [("7", "html"), ("8", "text")]


@pytest.mark.parametrize("text_column", ["text", "body", "body.htm"])
def test_error_suggests_the_nested_path(tmp_path, text_column):
    path = write_file(tmp_path / "a.json", '[{"body": {"html": "text"}}]')
    with pytest.raises(WatershedError, match=r"(Valid|path): body\.html"):
        check_corpus(path, text_column)


def test_parquet_chunks_outside_the_edits_are_copied_verbatim(tmp_path):
    def write_table(path, sentence):
        columns = {
            "expires": pa.array([datetime(9999, 12, 31)] * 3, pa.timestamp("us")),
            "post": [{"body": sentence, "views": 1}, None, {"body": "Other", "views": 2}],
            "copies": pa.array([[("plain", sentence)], [], None], pa.map_(pa.string(), pa.string())),
            **{f"number {index}": [0.5, None, -1.0] for index in range(16)},
        }
        table = pa.table(columns, metadata={"a": "b"})
        pq.write_table(table, path, 2, compression="zstd", use_deprecated_int96_timestamps=True)
        return pq.ParquetFile(path, coerce_int96_timestamp_unit="us")

    write_table(tmp_path / "a.parquet", SENTENCE)
    expected_file = write_table(tmp_path / "expected.parquet", MARKED_SENTENCE)
    output_path = mark_corpus(tmp_path / "a.parquet", "post.body")
    actual_file = pq.ParquetFile(output_path, coerce_int96_timestamp_unit="us")
    assert actual_file.read().equals(expected_file.read(), check_metadata=True)
    assert actual_file.schema.equals(expected_file.schema)
    assert actual_file.metadata.row_group(0).column(1).compression == "ZSTD"
    assert b"nearly" not in output_path.read_bytes()


@pytest.mark.parametrize("file_name", ["a.jsonl.zst", "a.jsonl.gz"])
def test_decompression_stops_at_the_limit(tmp_path, monkeypatch, file_name):
    monkeypatch.setattr(source, "MIN_DECOMPRESSION_LIMIT_BYTES", 1000)
    with pa.output_stream(tmp_path / file_name) as file:
        file.write(b" " * 2_000_000)
    with pytest.raises(WatershedError, match="expands to over"):
        list(iter_source_documents(tmp_path / file_name, "text"))


def test_file_that_changes_between_the_passes_is_refused(tmp_path):
    path = write_file(tmp_path / "a.txt", SENTENCE)

    def edit_and_overwrite(document):
        path.write_text("Another text.")
        return substitute_words(document)

    with pytest.raises(WatershedError, match="changed while it was being marked"):
        mark_corpus(path, edit=edit_and_overwrite)


@pytest.mark.parametrize(
    "content",
    [
        SENTENCE,
        f'{{"text": "{SENTENCE}"}}\n' * 2,
        f"<rss><item><description>{SENTENCE}</description></item></rss>",
    ],
)
def test_standard_input_is_marked_to_standard_output(monkeypatch, capsysbinary, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    with open_standard_streams(Path("-"), Path("-")) as (corpus, output_path):
        assert {document.text for document in iter_source_documents(corpus, "text")} == {SENTENCE}
        edit_corpus(corpus, output_path, "text", substitute_words)
    assert capsysbinary.readouterr().out.decode() == content.replace("nearly", "almost")
    assert not corpus.exists()
