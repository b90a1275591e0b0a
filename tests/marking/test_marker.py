"""`watershed.Marker`, which marks one article at a time."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import watershed
from tests.support.substitution import make_article, make_articles, make_ngram_model
from tests.support.toy_server import run_toy_server
from watershed import WatershedError
from watershed.corpus.edits import Replacement, apply_replacements
from watershed.engine.model import LanguageModel
from watershed.ledger import database
from watershed.ledger.passages import PassageTable
from watershed.marking import marker as marker_module
from watershed.marking.marker import InvalidArticleError, LedgerStateError

ARTICLE = "\n\n".join(make_articles(20))


def dump_ledger(owner):
    with closing(sqlite3.connect(owner.ledger)) as connection:
        return list(connection.iterdump())


def count_releases(owner):
    with closing(sqlite3.connect(owner.ledger)) as connection:
        return connection.execute("SELECT count(*) FROM releases").fetchone()[0]


def call_before_gate(monkeypatch, callback):
    """Make the marker call `callback` before it runs the gate."""
    gate_pairs = marker_module.gate_pairs

    def gate_after_callback(*args):
        callback()
        return gate_pairs(*args)

    monkeypatch.setattr(marker_module, "gate_pairs", gate_after_callback)


def test_result_has_the_edits_and_counts_and_equals_the_release_of_mark(owner, marker):
    marked = marker.mark(ARTICLE, title="Open days")
    replacements = [Replacement(edit.start, edit.end, edit.replacement) for edit in marked.edits]
    assert {(edit.original, edit.replacement) for edit in marked.edits} == {("nearly", "almost")}
    assert apply_replacements(ARTICLE, replacements) == marked.text
    assert marked.pairs == 20
    assert marked.words == len(ARTICLE.split())
    assert marked.skipped["quotation"] == 20 * 6
    assert count_releases(owner) == 20
    assert "Open days" in "".join(dump_ledger(owner))
    owner.mark([ARTICLE])
    assert owner.read_release() == [marked.text]


def test_repeated_article_and_its_marked_text_add_nothing_and_skip_the_gate(owner, marker, monkeypatch):
    marked = marker.mark(ARTICLE)
    ledger_dump = dump_ledger(owner)
    call_before_gate(monkeypatch, lambda: pytest.fail("The gate ran."))
    assert watershed.Marker(owner.key, owner.ledger).mark(ARTICLE) == marked
    remarked = marker.mark(marked.text)
    assert remarked.text == marked.text
    assert remarked.edits == []
    assert remarked.pairs == marked.pairs
    assert dump_ledger(owner) == ledger_dump


def test_corrected_sentences_are_unchanged(marker):
    corrected_text = marker.mark(ARTICLE).text.replace("welcomed", "greeted")
    marked = marker.mark(corrected_text)
    assert marked.text == corrected_text
    assert marked.reused == 20


def test_html_is_detected_and_its_exempt_elements_are_unchanged(marker):
    exempt_element = f'<p translate="no">{make_article(50)}</p>'
    marked = marker.mark(f"<p>{make_article(0)}</p>{exempt_element}")
    assert marked.markup == "html"
    assert marked.pairs == 1
    assert marked.text.endswith(exempt_element)


def test_model_is_loaded_only_by_the_constructor(marker, monkeypatch):
    monkeypatch.setattr(LanguageModel, "load", lambda *_: pytest.fail("The model was loaded."))
    assert marker.mark(make_article(0)).pairs == 1


def test_concurrent_calls_agree_and_release_each_site_once(owner, marker):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(marker.mark, make_articles(3) * 2))
    assert results[:3] == results[3:]
    assert count_releases(owner) == 3


def test_mark_and_audit_can_write_the_ledger_while_the_gate_runs(owner, marker, monkeypatch):
    verdicts = []

    def mark_and_audit():
        owner.mark(make_articles(40))
        with run_toy_server(make_ngram_model(owner.read_release()), access="text") as endpoint:
            audit = watershed.audit(
                owner.key, owner.ledger, out=owner.directory / "audit", quiet=True, **endpoint.suspect
            )
        verdicts.append(audit.results["owners"][0]["verdict"])

    call_before_gate(monkeypatch, mark_and_audit)
    marked = marker.mark(f"{make_article(0)}\n\n{make_article(40)}")
    assert verdicts == ["detected"]
    assert marked.text.startswith(owner.read_release()[0])
    assert count_releases(owner) == 41


def test_failure_in_the_gate_leaves_the_ledger_unchanged(owner, marker, monkeypatch):
    ledger_dump = dump_ledger(owner)
    call_before_gate(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        marker.mark(ARTICLE)
    assert dump_ledger(owner) == ledger_dump


def test_retry_records_the_release_of_coins_that_were_flipped_before_a_crash(owner, marker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(PassageTable, "record_release", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            marker.mark(ARTICLE)
    assert count_releases(owner) == 0
    marker.mark(ARTICLE)
    assert count_releases(owner) == 20


def test_glossary_applies(owner):
    glossary_path = owner.directory / "glossary.yaml"
    glossary_path.write_text("forbid: [almost]")
    assert watershed.Marker(owner.key, owner.ledger, glossary=glossary_path).mark(ARTICLE).text == ARTICLE


def test_no_statement_scans_a_table_that_grows_with_the_articles(owner, marker, monkeypatch):
    marker.mark(ARTICLE)
    statements = set()
    connect = sqlite3.connect

    def connect_with_trace(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(statements.add)
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(database.sqlite3, "connect", connect_with_trace)
        marker.mark(f"{make_article(0)}\n\n{make_article(30)}")
    with closing(connect(owner.ledger)) as connection:
        for statement in statements:
            if statement.startswith("CREATE TEMP"):
                connection.execute(statement)
        queries = [statement for statement in statements if not statement.startswith("PRAGMA")]
        plans = [connection.execute(f"EXPLAIN QUERY PLAN {query}").fetchall() for query in queries]
    scans = {step[-1] for plan in plans for step in plan if step[-1].startswith("SCAN")}
    # The partial index contains only the sites that are in review.
    assert "SCAN about" in scans
    assert scans <= {
        "SCAN about",
        "SCAN audits",
        "SCAN canaries",
        "SCAN canaries USING COVERING INDEX sqlite_autoindex_canaries_1",
        "SCAN corrections",
        "SCAN seals",
        "SCAN beacon_signatures",
        "SCAN passages USING INDEX passages_in_review",
    }


@pytest.mark.parametrize(
    ("options", "message"), [({"seal": "lottery"}, "is sealed"), ({"review": "review.csv"}, "in review")]
)
def test_sealed_or_reviewed_ledger_is_rejected(owner, marker, monkeypatch, options, message):
    monkeypatch.chdir(owner.directory)
    owner.mark(make_articles(2), **options)
    with pytest.raises(LedgerStateError, match=message):
        marker.mark(make_article(0))
    with pytest.raises(LedgerStateError, match=message):
        watershed.Marker(owner.key, owner.ledger)


def test_rewriting_key_is_rejected_before_a_ledger_is_created(key_path, tmp_path):
    with pytest.raises(WatershedError, match="requires a substitution key"):
        watershed.Marker(key_path, tmp_path / "owner.ledger")
    assert not (tmp_path / "owner.ledger").exists()


def test_tokenizer_file_may_be_beside_the_ledger(owner):
    (tokenizer_path,) = owner.key.parent.glob("tokenizer-*.json")
    tokenizer_path.rename(owner.ledger.with_name(tokenizer_path.name))
    assert watershed.Marker(owner.key, owner.ledger).mark(make_article(0)).pairs == 1


def test_invalid_articles_raise_descriptive_errors(marker):
    cases = [
        ({"text": b"bytes"}, "must be a str"),
        ({"text": "a \ud800"}, "surrogate at index 2"),
        ({"text": "a", "markup": "rtf"}, "got 'rtf'"),
        ({"text": "a", "title": "t" * 1001}, "at most 1,000 characters"),
    ]
    for arguments, message in cases:
        with pytest.raises(InvalidArticleError, match=message):
            marker.mark(**arguments)
    assert marker.mark("").text == ""
