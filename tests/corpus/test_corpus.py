"""Tests of reading documents from each corpus format."""

import csv
import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from watershed import WatershedError
from watershed.benchmark.sources import pack_as_single_file
from watershed.corpus import Document, read_documents
from watershed.corpus.formats import source

EXPECTED_DOCUMENTS = [Document("1", "one, two", "Ash"), Document("2", "thrée\nfour", "Birch")]


def write_and_read_documents(directory, file_name, content):
    path = directory / file_name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_documents(path, "text", "owner"))


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.csv", 'text,owner\n"one, two",Ash\n"thrée\nfour",Birch\n'),
        ("a.csv", '\ufeffText;OWNER\r\none, two;Ash\r\n;\r\n\r\n"thrée\r\nfour"; Birch \r\n'),
        ("a.CSV", 'My export,\n\n owner , text ,\nAsh,"one, two",\nBirch,"thrée\nfour",'),
        ("a.csv", 'sep=|\ntext|owner\none, two|Ash\ntext|owner\n"thrée\nfour"|Birch\n'),
        (
            "a.json",
            '\ufeff [\n{"text": "one, two", "owner": "Ash"},\n{"owner": "Birch", "text": "thrée\\nfour"}]',
        ),
        (
            "a.csv.GZ",
            gzip.compress('Title\ntext,owner\n"one, two",Ash\n"thrée\nfour",Birch\n'.encode(), mtime=0),
        ),
        ("a.tsv", 'text,owner\n"one, two",Ash\n"thrée\nfour",Birch\n'),
        ("a.tsv", 'text\towner\none, two\tAsh\n"thrée\nfour"\tBirch\n'),
        ("a.jsonl", '\n{"Text": "one, two", "owner": "Ash"}\n\n{"owner": "Birch", "text": "thrée\\nfour"}'),
    ],
)
def test_format_variants_yield_the_same_documents(tmp_path, file_name, content):
    assert write_and_read_documents(tmp_path, file_name, content) == EXPECTED_DOCUMENTS


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")).map("x{}".format), min_size=1)
)
def test_arbitrary_text_round_trips_through_each_format(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("formats")
    rows = [{"text": text, "n": 1} for text in texts]
    json_lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    (directory / "a.jsonl").write_text(json_lines, "utf-8")
    pq.write_table(pa.Table.from_pylist(rows), directory / "a.parquet")
    with (directory / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "n"), *(row.values() for row in rows)])
    for path in directory.iterdir():
        assert [document.text for document in read_documents(path, "text")] == texts


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.csv", "txet,owner\na,b", "Did you mean 'txet'"),
        ("a.csv", "text,owner\na,b\nc,d,e", r"a.csv:3: 3 cells under a header of 2"),
        ("a.csv", 'text,owner\n"a,b\nc,d', "unexpected end of data"),
        ("a.csv", "text,text,owner\na,b,c", "2 columns are named 'text'"),
        ("a.csv", "text,owner\na,b\nTotal: 1", "a.csv:3: this row ends before the column 'owner'"),
        ("a.csv", "text,owner\n", "contains no documents"),
        ("a.csv", "text,owner\né,b".encode("cp1252"), "Save it as UTF-8"),
        ("a.jsonl", '{"text": "a", "owner": "b"}\n{"text": ', "a.jsonl:2: the row is not a JSON object"),
        ("a.jsonl", '{"text": ["a"], "owner": "b"}', "must contain text, got a list"),
        ("a.jsonl", '{"text": "a"}', "a.jsonl:1: there is no column 'owner'"),
        ("a.jsonl", '{"text": "\\ud800", "owner": "b"}', "UTF-8"),
        pytest.param("a.jsonl", "[" * 100_000, "not a JSON array", id="deep nesting"),
        ("a.json", '[{"text": "a"},\n]', "not a JSON array: .* line"),
        ("a.json", '{\n"text": "a",\n}', "not valid JSON: .* line"),
        ("a.parquet", "PAR1", "not a valid Parquet file"),
        pytest.param(
            "a.json.gz",
            gzip.compress(b'{"text": "a", "owner": "b"}')[:-9],
            "cannot be decompressed",
            id="truncated gzip",
        ),
        ("a.zip", b"PK\3\4", "cannot be decompressed"),
        ("a.xml", "<posts><post>a</post></posts>", "no <Blog> element"),
        ("a.xlsx", "", "cannot be decompressed"),
        ("a.pdf", "", "unknown file extension"),
    ],
)
def test_malformed_file_error_names_the_cause(tmp_path, file_name, content, message):
    with pytest.raises(WatershedError, match=message):
        write_and_read_documents(tmp_path, file_name, content)


def test_line_over_the_length_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_CHARACTERS", 100)
    with pytest.raises(WatershedError, match="over 100 characters"):
        write_and_read_documents(tmp_path, "a.jsonl", json.dumps({"text": "x" * 100}))


def test_blog_posts_are_equal_from_directory_glob_zip_and_csv(tmp_path):
    directory = tmp_path / "blogs"
    directory.mkdir()
    (directory / "7.male.17.Student.Leo.xml").write_bytes(
        b"\xef\xbb\xbf<Blog>\r\n<date>01,May,2004</date>\r\n"
        b"<post>\r\n  Tom & Ann&nbsp;<3 a?b&copy=1\r\n</post>\r\n"
        b"<date>02,May,2004</date><post>never closed <date>03,May,2004</date><post>caf\xe9</post></Blog>"
    )
    (directory / "8.female.25.indUnk.Aries.xml").write_text(
        "<Blog><date></date><post>two\nlines</post></Blog>"
    )
    (directory / "._8.xml").write_text("macOS metadata")
    (directory / "README.txt").write_text("not a corpus")
    expected_posts = [
        ("7", "Tom & Ann\xa0<3 a?b&copy=1"),
        ("7", "never closed"),
        ("7", "caf\ufffd"),
        ("8", "two\nlines"),
    ]
    with zipfile.ZipFile(tmp_path / "blogs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in directory.iterdir():
            archive.write(path, f"blogs/{path.name}")
    with (tmp_path / "blogtext.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text"), *expected_posts])
    for corpus_path in ("blogs", "blogs/*.xml", "blogs.zip", "blogtext.csv"):
        with pack_as_single_file(corpus_path, tmp_path) as path:
            posts = [(document.label, document.text) for document in read_documents(path, "text", "id")]
        assert posts == expected_posts


def test_directory_archive_depends_only_on_content(tmp_path):
    def archive_directory(directory_name, content):
        (tmp_path / directory_name).mkdir()
        (tmp_path / directory_name / "a.jsonl").write_text(content)
        with pack_as_single_file(directory_name, tmp_path) as path:
            return path.read_bytes()

    archive = archive_directory("first", "{}")
    assert archive_directory("same-content", "{}") == archive
    assert archive_directory("different-content", "[]") != archive


def test_mbpp_layout_yields_code_and_tests(tmp_path):
    row = {
        "code": "def f():\r\n\treturn 1",
        "test_imports": ["import math"],
        "test_list": ["assert f()", "assert 2"],
    }
    path = tmp_path / "mbpp.json"
    path.write_text(json.dumps([row], indent=1))
    expected = Document("1", "def f():\n\treturn 1", "", "import math\n\nassert f()\nassert 2")
    assert list(read_documents(path, "text", layout="mbpp")) == [expected]


def test_mbjsp_layout_joins_signature_and_solution(tmp_path):
    row = {"prompt": "/**\n * Task\n */\nfunction f() {\n", "canonical_solution": "}", "test": "f()"}
    unsolved_row = row | {"canonical_solution": None}
    path = tmp_path / "mbjsp.jsonl"
    path.write_text(f"{json.dumps(row)}\n{json.dumps(unsolved_row)}")
    texts = [document.text for document in read_documents(path, "text", layout="mbjsp")]
    assert texts == ["\nfunction f() {\n}", ""]
