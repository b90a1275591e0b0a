"""`revert` and `withdraw`, and their effect on `mark`."""

import json
import shutil
import sys

import pytest

import watershed
from tests.support import tiny
from tests.support.rewriting import export_prompts, make_documents, make_secret_document, read_release
from tests.support.substitution import make_article, make_articles
from watershed import WatershedError
from watershed.ledger.database import open_ledger
from watershed.ledger.passages import PassageTable
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.marking import workflow
from watershed.marking.settings import load_marking_key
from watershed.substitution.sites import SiteFinder

ARTICLES = make_articles(8)


@pytest.fixture
def owner(seeded_owner):
    """An owner who has released `ARTICLES`."""
    seeded_owner.mark(ARTICLES)
    return seeded_owner


def find_edited_index(owner):
    return next(index for index, text in enumerate(owner.read_release()) if text != ARTICLES[index])


def read_prompts(owner):
    path = owner.directory / "prompts.jsonl"
    path.unlink(missing_ok=True)
    watershed.export_prompts(owner.key, owner.ledger, path)
    return path.read_text()


def withdraw_texts(owner, texts, **options):
    path = tiny.write_jsonl(owner.directory / "withdrawn.jsonl", ({"text": text} for text in texts))
    return watershed.withdraw(owner.key, owner.ledger, documents=path, **options)


def test_reverted_site_is_published_as_the_original_from_any_version_and_stays_in_audits(owner, cli):
    release = owner.read_release()
    index = find_edited_index(owner)
    prompts = read_prompts(owner)
    _, stdout, _ = cli("revert", "--text", release[index], "--key", owner.key, "--ledger", owner.ledger)
    assert f"district {index} welcomed nearly" in stdout
    expected_release = [*release[:index], ARTICLES[index], *release[index + 1 :]]
    for texts in (ARTICLES, release):
        assert owner.mark(texts).reverted == 1
        assert owner.read_release() == expected_release
    owner.mark([release[index].replace("district", "ward")])
    assert owner.read_release() == [ARTICLES[index].replace("district", "ward")]
    assert read_prompts(owner) == prompts


def test_text_selects_every_site_of_its_sentence_and_an_id_selects_one(owner):
    sentence = "The old hall seats nearly 300 guests and the new hall by the park seats almost 500 guests."
    owner.mark([sentence])
    reverted_texts = watershed.revert(owner.key, owner.ledger, texts=sentence.replace("almost", "nearly"))
    assert len(reverted_texts) == 2
    assert watershed.revert(owner.key, owner.ledger, ids=f"id-{reverted_texts[0].id}") == reverted_texts[:1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Nothing to revert"),
        ({"ids": "id-12", "texts": ARTICLES[0]}, "has no id '12'"),
        ({"texts": "No article has this sentence."}, "No marked text"),
        ({"texts": "nearly"}, "at least 4 words"),
    ],
)
def test_revert_with_no_match_changes_nothing(owner, options, message):
    with pytest.raises(WatershedError, match=message):
        watershed.revert(owner.key, owner.ledger, **options)
    assert owner.mark().reverted == 0


def test_withdrawn_document_and_its_versions_are_neither_sent_nor_released(owner, cli):
    index = find_edited_index(owner)
    released_text = owner.read_release()[index]
    owner.mark([released_text])
    options = ["--key", owner.key, "--ledger", owner.ledger]
    label = f"corpus.jsonl:{index + 1}"
    assert withdraw_texts(owner, [released_text], dry_run=True).documents == [label, "corpus.jsonl:1"]
    assert f"district {index} " in read_prompts(owner)
    _, stdout, _ = cli("withdraw", "--documents", owner.directory / "withdrawn.jsonl", *options)
    assert "1 of the ledger's 8 pairs (12.5%) are withdrawn" in stdout
    assert f"district {index} " not in read_prompts(owner)
    with pytest.raises(WatershedError, match=r"2 withdrawn documents.*'corpus.jsonl:2', 'corpus.jsonl:3'"):
        owner.mark([make_article(50), ARTICLES[index], f"<p>{released_text} Updated.</p>"])
    assert withdraw_texts(owner, [ARTICLES[index]], undo=True).withdrawn_pairs == 0
    assert owner.mark(ARTICLES).pairs == 8


def test_label_selects_one_document_and_is_refused_if_unknown_or_ambiguous(owner):
    assert watershed.withdraw(owner.key, owner.ledger, labels="corpus.jsonl:3").changed_pairs == 1
    assert "district 2 " not in read_prompts(owner)
    owner.mark([make_article(50)])
    with pytest.raises(WatershedError, match="matches 2 texts that are not versions"):
        watershed.withdraw(owner.key, owner.ledger, labels="corpus.jsonl:1")
    with pytest.raises(WatershedError, match="has the label 'Unknown'"):
        watershed.withdraw(owner.key, owner.ledger, labels="Unknown")
    with pytest.raises(WatershedError, match="1 documents are not in the ledger"):
        withdraw_texts(owner, [ARTICLES[0], make_article(51)])


def test_shared_site_is_sent_only_if_a_remaining_document_has_its_context(owner):
    filler = " ".join(f"Line {number} of report {{0}} lists item {{0}}{number}." for number in range(20))
    shared = "Our office by the harbour employs nearly 400 clerks and porters in the city."
    texts = [f"{filler.format(name)} {shared}" for name in ("alpha", "beta")]
    owner.mark(texts)
    assert withdraw_texts(owner, texts[1:]).changed_pairs == 0
    assert "alpha" in read_prompts(owner)
    withdraw_texts(owner, texts[1:], undo=True)
    assert withdraw_texts(owner, texts[:1]).changed_pairs == 1
    assert "alpha" not in read_prompts(owner)


def test_exact_withdrawal_allows_a_corrected_version(owner):
    withdraw_texts(owner, ARTICLES[:1], exact=True)
    assert owner.mark([f"{ARTICLES[0]} Updated."]).documents == 1
    with pytest.raises(WatershedError, match="1 withdrawn documents"):
        owner.mark(ARTICLES[:1])


def test_rollback_undoes_neither_a_withdrawal_nor_a_revert(owner, tmp_path, caplog):
    backup_path = shutil.copy(owner.ledger, tmp_path / "backup")
    withdraw_texts(owner, ARTICLES[:1])
    watershed.revert(owner.key, owner.ledger, texts=ARTICLES[1])
    shutil.copy(backup_path, owner.ledger)
    assert "district 0 " not in read_prompts(owner)
    assert "lacked 2 reverts or withdrawals" in caplog.text
    assert owner.mark(ARTICLES[1:]).reverted == 1


def test_reverted_rewrite_is_restored_in_the_original_and_in_an_edited_release(mark, tmp_path, key_path):
    documents = make_documents(2)
    mark(documents)
    release = read_release(tmp_path)
    watershed.revert(key_path, tmp_path / "ash.ledger", texts=release[0])
    assert mark().pairs == 2
    assert read_release(tmp_path) == [documents[0], release[1]]
    mark([f"{release[0]} Updated."])
    assert read_release(tmp_path) == [f"{documents[0]} Updated."]


def test_withdrawn_rewrite_is_not_sent_and_ends_the_key_test(mark, tmp_path, key_path, cli):
    mark([make_secret_document("Alder"), *make_documents(2)])
    options = ["--key", key_path, "--ledger", tmp_path / "ash.ledger", "--json"]
    _, stdout, _ = cli("withdraw", "corpus.jsonl:1", *options)
    assert json.loads(stdout)["withdrawn_pairs"] == 1
    with pytest.raises(WatershedError, match="has withdrawn documents"):
        export_prompts(tmp_path, key_path, tests=["key"])
    assert "Alder" not in export_prompts(tmp_path, key_path, tests=["key", "twin_text"])


def write_quoted_corpus(directory, field_name="post", template="<q>{}</q>"):
    rows = [{"text": article, field_name: template.format(article)} for article in ARTICLES]
    tiny.write_jsonl(directory / "corpus.jsonl", rows)
    return rows


def count_releases(owner):
    with open_ledger(owner.ledger, load_marking_key(owner.key), writing=False) as ledger:
        return len(LedgerSnapshot(ledger).releases)


def test_copy_whose_edits_differ_by_coin_does_not_stop_the_release(seeded_owner, tmp_path, caplog):
    shared_sentence = "Volunteers from the towns and villages of the upper valley collected nearly 300"
    rows = [{"text": f"{shared_sentence} bags in {day_count} days."} for day_count in range(2, 22)]
    tiny.write_jsonl(tmp_path / "corpus.jsonl", [*rows, {"text": "", "summary": f"{shared_sentence}..."}])
    assert seeded_owner.mark().edits in range(1, len(rows))
    assert "whose edits differ" in caplog.text
    assert count_releases(seeded_owner) == len(rows)


def test_copy_error_after_a_crash_lists_every_pair_and_releases_none(seeded_owner, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "publish_release", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            seeded_owner.mark(ARTICLES)
    write_quoted_corpus(tmp_path)
    with pytest.raises(WatershedError, match="unmarked copies") as error:
        seeded_owner.mark()
    assert str(error.value).count("it is in a quotation") == len(ARTICLES)
    assert count_releases(seeded_owner) == 0


@pytest.mark.parametrize(("field_name", "template"), [("post", "<q>{}</q>"), ("comments", "{} Bravo!")])
def test_kept_copies_are_unchanged_and_keep_every_pair(seeded_owner, tmp_path, caplog, field_name, template):
    rows = write_quoted_corpus(tmp_path, field_name, template)
    with pytest.raises(WatershedError, match="--keep-quoted-copies"):
        seeded_owner.mark()
    marking = seeded_owner.mark(keep_quoted_copies=True)
    released_rows = map(json.loads, seeded_owner.release_path.read_text().splitlines())
    assert [row[field_name] for row in released_rows] == [row[field_name] for row in rows]
    assert marking.pairs == len(ARTICLES)
    assert caplog.text.count(f", {field_name}: ") == marking.edits


def test_keeping_quoted_copies_does_not_keep_other_copies(seeded_owner, tmp_path):
    row = {"text": ARTICLES[0], "meta": f'a:1:{{i:0;s:1:"x";}} {ARTICLES[0]}'}
    tiny.write_jsonl(tmp_path / "corpus.jsonl", [row])
    with pytest.raises(WatershedError, match="serialized data"):
        seeded_owner.mark(keep_quoted_copies=True)


def test_sites_of_a_document_are_found_once(seeded_owner, monkeypatch):
    searched_texts = []
    find_sites = SiteFinder.find_sites

    def record_search(finder, text, *arguments):
        searched_texts.append(text)
        return find_sites(finder, text, *arguments)

    monkeypatch.setattr(SiteFinder, "find_sites", record_search)
    seeded_owner.mark(ARTICLES)
    assert searched_texts == ARTICLES


def test_uneditable_copies_are_reported_before_the_coins_and_independently_of_them(seeded_owner, tmp_path):
    write_quoted_corpus(tmp_path)
    with pytest.raises(WatershedError, match="unmarked copies") as error:
        seeded_owner.mark()
    assert str(error.value).count("it is in a quotation") == len(ARTICLES)
    with open_ledger(seeded_owner.ledger, load_marking_key(seeded_owner.key), writing=False) as ledger:
        assert not PassageTable(ledger).has_coins()
