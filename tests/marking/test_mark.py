"""`watershed mark` with a rewriting key: coins, releases and guards."""

import errno
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import watershed
from tests.support import tiny
from tests.support.inputs import SMALL_CHAT_MODEL
from tests.support.rewriting import (
    TWIN_WORDS,
    StubRewriter,
    export_prompts,
    make_document,
    make_documents,
    make_secret_document,
    read_all_files,
    read_release,
)
from watershed import WatershedError
from watershed.ledger import database
from watershed.ledger.database import open_ledger
from watershed.ledger.passages import PassageTable
from watershed.marking import rewriting
from watershed.watermark.detector import Detector
from watershed.watermark.key_file import read_keys


def test_coin_selects_the_published_twin_and_duplicates_share_it(mark, tmp_path, key_path):
    documents = make_documents(40)
    short_document = "Too short to mark."
    marking = mark([*documents, documents[0], short_document])
    assert marking.documents == 42
    assert marking.passages == 40
    assert marking.marked == 40
    assert marking.pairs == 40
    release = read_release(tmp_path)
    assert release[40:] == [release[0], short_document]

    ledger_path = tmp_path / "ash.ledger"
    with closing(sqlite3.connect(ledger_path)) as connection:
        rows = connection.execute("SELECT id, nonce FROM passages ORDER BY rowid").fetchall()
    (key,) = read_keys([key_path])
    first_word, second_word = TWIN_WORDS
    expected_release = []
    for document, (passage_id, nonce) in zip(documents, rows, strict=True):
        word = first_word if key.publishes_first(nonce, passage_id) else second_word
        expected_release.append(document.replace("big", word, 1))
    assert release[:40] == expected_release
    assert ledger_path.stat().st_mode & 0o777 == 0o600
    assert key.secret.hex().encode() not in ledger_path.read_bytes()


def test_extended_corpus_preserves_released_text_and_resumes_after_a_crash(mark, tmp_path, monkeypatch):
    mark(make_documents(20))
    first_release = read_release(tmp_path)
    save_drafts = PassageTable.save_drafts

    def save_drafts_and_crash(self, drafts):
        save_drafts(self, drafts)
        raise KeyboardInterrupt

    monkeypatch.setattr(rewriting, "SHARD_SIZE", 4)
    with monkeypatch.context() as patch:
        patch.setattr(PassageTable, "save_drafts", save_drafts_and_crash)
        with pytest.raises(KeyboardInterrupt):
            mark(make_documents(30)[::-1])
    assert read_release(tmp_path) == first_release
    assert mark().marked == 30
    assert StubRewriter.request_count == 30
    assert read_release(tmp_path)[::-1][:20] == first_release


def test_directory_release_preserves_markup_and_assets_but_omits_hidden_files(mark, tmp_path):
    visible_files = {
        "a.md": f"# A big title\r\n\r\n- {make_document(1)}\r\n",
        "pages/b.HTML": f"<h1>big</h1><p>{make_document(2).replace(' by ', ' &amp; ')}<script>big</script>",
        "picture.png": "big",
    }
    hidden_files = {".git/original": make_document(1)}
    for name, text in (visible_files | hidden_files).items():
        path = tmp_path / "site" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    for _ in range(2):
        assert mark(corpus="site", out="public").marked == 2
    # Either twin may be published, so both are normalized to the first.
    released_files = {
        name: content.decode().replace("vast", "large")
        for name, content in read_all_files(tmp_path / "public").items()
    }
    expected_files = {name: text.replace("big house", "large house") for name, text in visible_files.items()}
    assert released_files == expected_files


def test_unsafe_arguments_are_rejected_without_modifying_files(
    mark, tmp_path, key_path, model_directory, monkeypatch
):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0)
    mark([make_document(1)])
    (second_key_path,) = watershed.keygen("Birch", tmp_path / "keys", model=str(model_directory))
    (tmp_path / "unrelated.jsonl").write_text("unrelated")
    (tmp_path / "keys/a.txt").write_text(make_document(1))
    expected_files = read_all_files(tmp_path)
    for options, message in [
        ({"out": "corpus.jsonl"}, "is equal to or inside"),
        ({"out": "new.jsonl", "ledger": "new.jsonl/ledger"}, "is equal to or inside"),
        ({"out": "unrelated.jsonl"}, "is not a release of this ledger"),
        ({"out": "new.csv"}, r"must end in \.jsonl"),
        ({"corpus": "keys", "out": "public"}, "would be copied into the release"),
        ({"corpus": "release.jsonl", "out": "new.jsonl"}, "already watermarked with this key"),
        ({"ledger": "second.ledger"}, "already has a ledger"),
        ({"ledger": "unrelated.jsonl"}, "cannot be used as a ledger"),
        ({"key": second_key_path}, "requires a different key, of owner 'Ash'"),
        ({"max_attempts": 0}, "max_attempts: should be greater"),
    ]:
        with pytest.raises(WatershedError, match=message):
            mark(**options)
    assert read_all_files(tmp_path) == expected_files
    (key,) = read_keys([key_path])
    with open_ledger(tmp_path / "ash.ledger", key), pytest.raises(WatershedError, match="Another command"):
        mark()


def test_text_with_a_detectable_watermark_is_rejected_without_a_ledger_record(mark, key_path):
    words = sorted({word for text in tiny.make_sentences(500) for word in text.split()})
    scores = Detector(read_keys([key_path])).score_texts([f" {word}" for word in words])
    green_words = [
        word
        for word, total, count in zip(words, scores.totals[:, 0], scores.counts, strict=True)
        if total == count
    ]
    texts = [
        f"So {' '.join(green_words[start : start + 20])} ends." for start in range(0, len(green_words), 10)
    ]
    with pytest.raises(WatershedError, match="already watermarked with this key"):
        mark(texts)


def test_cli_marks_text_with_a_real_model(cli, tmp_path):
    (key_path,) = watershed.keygen("Ash", tmp_path / "keys", scheme="kgw", model=SMALL_CHAT_MODEL)
    # The sentences are simple, so that a small model can write two faithful rewrites of some.
    texts = [
        f"The {person} was very happy when the big {animal} came back to the small village."
        for person in ("farmer", "teacher", "child", "doctor")
        for animal in ("horse", "dog")
    ]
    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", ({"text": text} for text in texts))
    release_path = tmp_path / "b.jsonl"
    path_options = ["--key", key_path, "--out", release_path, "--ledger", tmp_path / "ledger"]
    gate_options = ["--embedder", "sentence-transformers/all-MiniLM-L6-v2", "--max-attempts", 8]
    exit_code, stdout, stderr = cli(
        "mark", corpus_path, *path_options, *gate_options, "--unreviewed", "--json"
    )
    assert exit_code == 0, stderr
    marking = json.loads(stdout)
    changed_lines = set(corpus_path.read_text().splitlines()) - set(release_path.read_text().splitlines())
    assert marking["marked"] > 0
    assert len(changed_lines) == marking["marked"]
    assert marking["similarity"] >= 0.8


def test_new_passage_that_quotes_released_text_is_not_rewritten(mark, tmp_path):
    mark([make_secret_document("Alder")])
    (paragraph,) = read_release(tmp_path)
    quoting_text = paragraph.replace("last year", "two years ago")
    marking = mark([make_secret_document("Alder"), f"{quoting_text}\n\n{make_document(1)}"])
    assert marking.reused == 1
    assert marking.pairs == 2
    assert read_release(tmp_path)[1].startswith(quoting_text)
    assert StubRewriter.request_count == 2


def test_key_in_a_read_only_directory_is_limited_to_one_ledger(mark, key_path, monkeypatch):
    make_directory = os.mkdir

    def fail_in_key_directory(path, *args, **options):
        # The error is simulated, because permission bits do not apply to root.
        if Path(path).parent == key_path.parent:
            raise OSError(errno.EROFS, "Read-only file system")
        make_directory(path, *args, **options)

    monkeypatch.setattr(os, "mkdir", fail_in_key_directory)
    assert mark([make_document(1)]).pairs == 1
    with pytest.raises(WatershedError, match="already has a ledger"):
        mark(ledger="elsewhere/second.ledger")


def test_run_rejects_a_key_that_has_a_ledger(mark, tmp_path, key_path, write_spec):
    mark([make_document(1)])
    (key,) = read_keys([key_path])
    spec = write_spec(tmp_path / "run", watermark={"keys": {"Ash": key.fingerprint}})
    with pytest.raises(WatershedError, match="has a ledger, which a run would bypass"):
        watershed.run(spec, tmp_path / "run/out", keys=[key_path], quiet=True)


def test_key_test_is_unavailable_after_a_run_used_the_key(mark, tmp_path, key_path, write_spec):
    (key,) = read_keys([key_path])
    spec = write_spec(tmp_path / "run", watermark={"keys": {"Ash": key.fingerprint}})
    with pytest.raises(WatershedError, match="has no key for 'Birch'"):
        watershed.run(spec, tmp_path / "run/out", keys=[key_path], quiet=True)
    mark([make_document(1)])
    with pytest.raises(WatershedError, match="sent marked text to a suspect"):
        export_prompts(tmp_path, key_path, tests=["key"])


def test_rewrites_are_not_published_without_review_by_default(mark, tmp_path):
    with pytest.raises(WatershedError, match="Pass --review FILE to check the rewrites, or --unreviewed"):
        mark(make_documents(2), unreviewed=False)
    assert StubRewriter.request_count == 0
    assert not (tmp_path / "release.jsonl").exists()
    mark()
    assert mark(unreviewed=False).pairs == 2


def test_rewrite_with_no_twin_is_not_published(mark, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.rewriting.TWIN_WORDS", ("large",))
    marking = mark(make_documents(2))
    assert marking.rejections["no twin"] == 2
    assert read_release(tmp_path) == make_documents(2)
