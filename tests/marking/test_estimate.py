"""`mark --dry-run` and `watershed.estimate_marking`."""

import json

import pytest

import watershed
from tests.support import tiny
from tests.support.substitution import make_articles
from watershed.contracts.v1.tables_pb2 import Drafts
from watershed.marking import estimate as estimate_module


def write_corpus(directory, texts):
    return tiny.write_jsonl(directory / "estimated.jsonl", ({"text": text} for text in texts))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_estimate_of_a_small_corpus_is_exact_and_writes_nothing(owner, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(owner.directory / "state"))
    articles = make_articles(12) * 2
    corpus_path = write_corpus(owner.directory, articles)
    files = read_files(owner.directory)
    estimate = watershed.estimate_marking(corpus_path, owner.key, owner.ledger)
    assert read_files(owner.directory) == files
    marking = owner.mark(articles)
    assert estimate.pairs == marking.pairs
    assert estimate.min_pairs == estimate.max_pairs
    assert estimate.words == marking.words
    assert estimate.documents == marking.documents
    assert estimate.skipped == marking.skipped
    assert [edit.variants for edit in estimate.sample_edits] == [["almost", "nearly"]] * 10


def test_sites_of_an_existing_ledger_count_as_done_or_reused(owner):
    articles = make_articles(9)
    owner.mark(articles[:6])
    corrected_article = articles[0].replace("welcomed", "greeted")
    corpus_path = write_corpus(owner.directory, [corrected_article, *articles[1:]])
    files = read_files(owner.directory)
    estimate = watershed.estimate_marking(corpus_path, owner.key, owner.ledger)
    assert read_files(owner.directory) == files
    assert estimate.done == 5
    assert estimate.reused == 1
    assert estimate.sampled == 3
    assert estimate.pairs == 8


def test_sample_is_drawn_from_the_whole_corpus(owner, monkeypatch):
    def accept_last_third(_settings, _key_path, pairs):
        numbers = [int(pair.first.split("district ")[1].split()[0]) for pair in pairs]
        return [Drafts(rewrites=["a", "b"] if number >= 200 else []) for number in numbers]

    monkeypatch.setattr(estimate_module, "gate_pairs", accept_last_third)
    estimate = watershed.estimate_marking(write_corpus(owner.directory, make_articles(300)), owner.key)
    assert estimate.sampled == estimate_module.GATE_SAMPLE_SIZE
    assert 50 < estimate.min_pairs <= 100
    assert 100 <= estimate.max_pairs < 150


def test_command_needs_out_and_ledger_only_without_dry_run(owner, cli):
    arguments = ["mark", write_corpus(owner.directory, make_articles(2)), "--key", owner.key]
    _, output, _ = cli(*arguments, "--dry-run")
    assert "Pairs       2\n" in output
    assert "welcomed [almost | nearly] 20" in output
    assert "12 quotation" in output
    _, output, _ = cli(*arguments, "--dry-run", "--json")
    assert json.loads(output)["sample_edits"][0]["variants"] == ["almost", "nearly"]
    with pytest.raises(SystemExit, match="2"):
        cli(*arguments)


def test_rewriting_key_gives_only_the_passage_count(key_path, tmp_path, cli):
    sentence = "The council of district {} met on Monday to discuss the budget for the coming year."
    corpus_path = write_corpus(tmp_path, map(sentence.format, [1, 2, 2]))
    _, output, _ = cli("mark", corpus_path, "--key", key_path, "--dry-run")
    assert "Passages    2\n" in output
    assert "the pairs, the edits and the time cannot be estimated" in output
