"""Tests that a release has no unmarked copy of edited text, and no private file."""

import gzip
import json
import random
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from tests.support.corpus_files import (
    MARKED_SENTENCE,
    SENTENCE,
    build_zip,
    make_xlsx_members,
    mark_corpus,
    substitute_words,
    write_file,
)
from watershed import WatershedError
from watershed.corpus.editing import Replacement, check_corpus, edit_corpus


def mark_rows(directory, rows, edit=substitute_words):
    path = write_file(directory / "a.jsonl", "\n".join(map(json.dumps, rows)))
    return [json.loads(line) for line in mark_corpus(path, edit=edit).read_text().splitlines()]


def substitute_last_word(document):
    return substitute_words(document)[-1:]


@pytest.mark.parametrize(
    "copy",
    [
        SENTENCE,
        SENTENCE.replace(" every", "\nevery"),
        "The library will open nearly every evening during [&hellip;]",
        "The library will open nearly every evening during the exami...",
        "The **library** will open _nearly_ every evening during the examination period this spring.",
        json.dumps({"root": [{"text": "The library will "}, {"text": "open"}, {"text": SENTENCE[21:]}]}),
        json.dumps({"sections": [[1, "p", [[0, [], 0, SENTENCE[:17]], [0, [0], 1, SENTENCE[17:]]]]]}),
        json.dumps({"card": json.dumps({"html": f'<img alt="{SENTENCE}">'})}),
    ],
)
def test_copy_in_another_field_receives_the_edit(tmp_path, copy):
    (row,) = mark_rows(tmp_path, [{"copy": copy, "text": f"<p>{SENTENCE}</p>"}])
    assert row["copy"] == copy.replace("nearly", "almost")


def test_stray_quotation_mark_does_not_block_a_copy(tmp_path):
    (row,) = mark_rows(tmp_path, [{"text": f'"{SENTENCE}', "copy": f'"{SENTENCE}'}])
    assert row["copy"] == f'"{MARKED_SENTENCE}'


def test_copy_keeps_its_letter_case(tmp_path):
    (row,) = mark_rows(tmp_path, [{"text": SENTENCE, "copy": SENTENCE.upper()}])
    assert row["copy"] == MARKED_SENTENCE.upper()


@pytest.mark.parametrize(
    "other_text",
    [
        "nearly every evening",
        "The pool and the library will open nearly every evening in June.",
        "The museum will open nearly every evening during the festival.",
        SENTENCE.lower().replace(" ", "-"),
    ],
)
def test_similar_words_are_unchanged(tmp_path, other_text):
    (row,) = mark_rows(tmp_path, [{"text": SENTENCE, "other": other_text}])
    assert row["other"] == other_text


@pytest.mark.parametrize(
    ("copy", "reason"),
    [
        (f"She said: \u201c{SENTENCE}\u201d", "in a quotation"),
        (f"<blockquote>{SENTENCE}</blockquote>", "in a quotation"),
        (f'a:1:{{i:0;s:{len(SENTENCE)}:"{SENTENCE}";}}', "in a quotation|serialized"),
        (f"Students will be glad to hear the news today. {SENTENCE[:29]}twice a day.", "differs"),
    ],
)
def test_copy_that_cannot_be_edited_blocks_the_release(tmp_path, copy, reason):
    rows = [{"text": f"Students will be glad to hear the news today. {SENTENCE}", "copy": copy}]
    with pytest.raises(WatershedError, match=rf"a\.jsonl:1, copy: .*({reason})"):
        mark_rows(tmp_path, rows)
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_excerpt_of_a_rewritten_passage_blocks_a_run_with_no_output(tmp_path):
    path = write_file(tmp_path / "a.json", json.dumps({"text": SENTENCE, "excerpt": SENTENCE[:50] + "..."}))
    with pytest.raises(WatershedError, match="excerpt"):
        edit_corpus(
            path, None, "text", lambda _: [Replacement(0, len(SENTENCE), "Evening hours are coming.")]
        )


def test_copy_follows_its_own_document_when_documents_differ(tmp_path):
    rows = [{"title": title, "text": SENTENCE, "copy": SENTENCE} for title in ("edited", "exempt")]
    edited_rows = mark_rows(
        tmp_path, rows, lambda document: substitute_words(document) * (document.label == "edited")
    )
    assert [row["copy"] for row in edited_rows] == [MARKED_SENTENCE, SENTENCE]


def test_copy_of_documents_with_different_edits_is_ambiguous(tmp_path):
    rows = [
        {"title": "almost", "text": SENTENCE},
        {"title": "about", "text": SENTENCE},
        {"text": "", "copy": SENTENCE},
    ]
    with pytest.raises(WatershedError, match=r"a\.jsonl:3, copy: .*several documents"):
        mark_rows(tmp_path, rows, lambda document: substitute_words(document, new_text=document.label))


def test_plain_copy_of_a_block_quotation_is_unchanged(tmp_path):
    row = {
        "text": f"<blockquote>{SENTENCE}</blockquote><p>So reads the notice.</p><p>{SENTENCE}</p>",
        "plain": f"{SENTENCE}\n\nSo reads the notice.\n\n{SENTENCE}",
        "excerpt": SENTENCE,
    }
    (edited_row,) = mark_rows(tmp_path, [row], substitute_last_word)
    assert edited_row["plain"] == f"{SENTENCE}\n\nSo reads the notice.\n\n{MARKED_SENTENCE}"
    assert edited_row["excerpt"] == MARKED_SENTENCE


@pytest.mark.parametrize(
    ("file_name", "template"),
    [
        ("a.html", '<meta name="description" content="{0}"><p>{0}</p>'),
        ("a.html", '<script type="application/ld+json">{{"articleBody": "{0}"}}</script>\r\n<p>{0}</p>'),
        ("a.html", '<!-- wp:card {{"summary":"{0}"}} --><p>{0}</p>'),
        ("a.html", '<a href="/a"><div>{0}</div></a><p>{0}</p>'),
        ("a.html", '<meta content="{0}"><h2>' + SENTENCE + "</h2><p>{0}</p>"),
        ("a.md", '---\ndescription: "{0}"\n---\n\n{0}\n'),
    ],
)
def test_copy_in_the_same_page_receives_the_edit(tmp_path, file_name, template):
    output_path = mark_corpus(
        write_file(tmp_path / file_name, template.format(SENTENCE)), edit=substitute_last_word
    )
    assert output_path.read_bytes().decode() == template.format(MARKED_SENTENCE)


def test_new_text_is_escaped_for_each_copy(tmp_path):
    row = {"text": f"<p>{SENTENCE}</p>", "plain": SENTENCE, "meta": f"<meta content='{SENTENCE}'>"}
    (edited_row,) = mark_rows(tmp_path, [row], partial(substitute_words, new_text="R&amp;D's"))
    assert edited_row["plain"] == SENTENCE.replace("nearly", "R&D's")
    assert "R&amp;D&#x27;s" in edited_row["meta"]


def test_random_edits_reach_a_plain_copy(tmp_path):
    generator = random.Random(0)
    rows = []
    edits = {}
    for _ in range(40):
        words = [f"w{generator.randrange(30)}" for _ in range(generator.randrange(6, 80))]
        text = " ".join(words) + "."
        edits[text] = []
        for index in range(generator.randrange(3), len(words) - 1, generator.randrange(3, 9)):
            start = len(" ".join([*words[:index], ""]))
            word_end = start + len(words[index])
            choices = [(word_end, "x y"), (word_end + 1, ""), (start, "that ")]
            edits[text].append(Replacement(start, *generator.choice(choices)))
        rows.append({"text": text, "copy": text})
    edited_rows = mark_rows(tmp_path, rows, lambda document: edits[document.text])
    assert [row["copy"] for row in edited_rows] == [row["text"] for row in edited_rows]


def test_other_files_receive_the_edit_and_internal_links_are_kept(tmp_path):
    files = {
        "post.md": SENTENCE,
        "post.md.bak": SENTENCE,
        "post.bak": SENTENCE,
        "feed.xml": f"<rss><item><description>&lt;p&gt;{SENTENCE}</description></item></rss>",
        "search.json": json.dumps([{"body": SENTENCE}]),
        "index.csv": f"n,summary\n1,{SENTENCE}\n",
        "index.html": f"<p>{SENTENCE[:49]} […]</p>",
    }
    for name, content in files.items():
        write_file(tmp_path / "site" / name, content)
    write_file(tmp_path / "site/post.md.gz", gzip.compress(SENTENCE.encode()))
    (tmp_path / "site/latest.md").symlink_to("post.md")
    release = mark_corpus(
        tmp_path / "site", edit=lambda document: substitute_words(document) * (document.label == "post.md")
    )
    expected_files = {name: content.replace("nearly", "almost") for name, content in files.items()}
    assert {name: (release / name).read_text() for name in files} == expected_files
    assert gzip.decompress((release / "post.md.gz").read_bytes()).decode() == MARKED_SENTENCE
    assert (release / "latest.md").readlink().name == "post.md"


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("app.js", f'const lead = "Hello\\n{SENTENCE}";'),
        ("broken.json", f'{{"a": "{SENTENCE}'),
        ("notes.dat", SENTENCE.encode("utf-16")),
        ("backup.tgz", gzip.compress(b"\0" + SENTENCE.encode(), mtime=0)),
        ("backup.zip", build_zip({"old.zip": build_zip({"post.md": SENTENCE})})),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_copy_in_an_uneditable_file_blocks_the_release(tmp_path, file_name, content):
    write_file(tmp_path / "site/post.md", SENTENCE)
    write_file(tmp_path / "site" / file_name, content)
    with pytest.raises(WatershedError, match=f"unmarked copies.*\n.*{file_name}"):
        mark_corpus(tmp_path / "site")
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


@pytest.mark.parametrize("target", ["{}/site/post.md", "../site/post.md", "../site"])
def test_symlink_to_the_originals_blocks_the_release(tmp_path, target):
    write_file(tmp_path / "site/post.md", SENTENCE)
    (tmp_path / "site/latest").symlink_to(target.format(tmp_path))
    with pytest.raises(WatershedError, match="site/latest"):
        mark_corpus(tmp_path / "site")


@pytest.mark.parametrize(
    ("file_name", "content", "description"),
    [
        ("ash.txt", '{"secret": "00", "scheme": "kgw", "fingerprint": "00"}', "key file"),
        ("edits.csv", "\ufeffid,reject,original\nid-1,,a\n", "review file"),
        ("edits.xlsx", build_zip(make_xlsx_members([["reject", "id"], ["x", "id-1"]])), "review file"),
    ],
    ids=["key", "CSV", "XLSX"],
)
def test_private_file_is_refused_by_name(tmp_path, file_name, content, description):
    write_file(tmp_path / "post.md", SENTENCE)
    write_file(tmp_path / file_name, content)
    with pytest.raises(WatershedError, match=f"The {description} .*{file_name}"):
        check_corpus(tmp_path, "text")


def test_ledger_is_refused_but_another_database_is_not(tmp_path):
    write_file(tmp_path / "post.md", SENTENCE)
    with closing(sqlite3.connect(tmp_path / "data")) as database:
        database.execute("CREATE TABLE about (a)")
        check_corpus(tmp_path, "text")
        database.executescript("CREATE TABLE seals (a); CREATE TABLE audits (a)")
    with pytest.raises(WatershedError, match=r"The ledger .*data"):
        check_corpus(tmp_path, "text")
