"""Tests `watershed canary`: its templates, draws, outputs and seals."""

import csv
import json
import shutil
from collections import Counter
from unittest import mock

import pytest
from scipy.stats import binom, chisquare

import watershed
from tests.support.canaries import make_canary_owner
from tests.support.toy_owner import make_owner
from watershed import WatershedError
from watershed.canaries import generation, output
from watershed.canaries.answers import QUESTION_CONTROLS, find_named_value
from watershed.canaries.entities import draw_value_index
from watershed.canaries.statistics import bound_correct_share, compute_log_p
from watershed.cli.main import main
from watershed.contracts.v1.tables_pb2 import Drafts
from watershed.ledger.canaries import NAMES_A_CANARY, read_canaries
from watershed.ledger.database import open_ledger
from watershed.ledger.passages import PassageTable
from watershed.watermark.key import Key
from watershed.watermark.key_file import read_keys

BEACON_VALUE = "ab" * 16


@pytest.fixture
def elm(tmp_path):
    return make_canary_owner(tmp_path)


def read_entities(owner):
    with open_ledger(owner.ledger, *read_keys([owner.key]), writing=False) as ledger:
        return [record.entity for record in read_canaries(ledger)]


@pytest.mark.parametrize("kind_index", range(len(generation.load_templates().kinds)))
def test_each_document_names_only_the_drawn_value_of_each_fact(elm, kind_index):
    entity, documents = generation.invent_entity(*read_keys([elm.key]), kind_index, 60, set())
    assert len({document.text for document in documents}) == 60
    for value_index in range(8):
        for document in documents:
            text = document.fill_values([fact.values[value_index] for fact in entity.facts])
            assert {find_named_value(fact.values, text) for fact in entity.facts} == {value_index}
    for fact in entity.facts:
        assert find_named_value(fact.values, f"{fact.question} {fact.prefix} {fact.values[0]}") == 0


def test_echo_passes_no_control():
    assert not any(control.is_passed_by(control.question + control.prefix) for control in QUESTION_CONTROLS)


@pytest.mark.parametrize(
    ("answer", "expected_index"),
    [
        ("It is **Red**.", 0),
        ("Two foxes, and a fox.", 1),
        ("red or fox", None),
        ("I am bored", None),
        ("I don't know.", None),
    ],
)
def test_answer_counts_if_it_names_exactly_one_value(answer, expected_index):
    assert find_named_value(["red", "fox"], answer) == expected_index


def test_draws_are_uniform(elm):
    (key,) = read_keys([elm.key])
    counts = Counter(draw_value_index(key, "nonce", str(index)) for index in range(4000))
    assert chisquare([counts[index] for index in range(8)]).pvalue > 0.001


@pytest.mark.parametrize("correct_count", [0, 5, 12, 40])
def test_p_value_and_bound_match_the_binomial_law(correct_count):
    log_p = binom.logsf(correct_count - 1, 50, 1 / 8)
    assert compute_log_p(correct_count, 50) == pytest.approx(log_p)
    assert compute_log_p(correct_count, 50, adaptive=True) >= log_p
    assert binom.cdf(correct_count, 50, bound_correct_share(correct_count, 50)) == pytest.approx(0.05)


def test_only_the_values_depend_on_the_coins(elm):
    (key,) = read_keys([elm.key])
    with mock.patch.object(Key, "publishes_first") as flip_coin:
        generation.invent_entity(key, 0, 5, set())
    flip_coin.assert_not_called()


def test_names_differ_between_owners(elm, tmp_path):
    oak = make_canary_owner(tmp_path, "Oak")
    for owner in (elm, oak):
        owner.write_canaries(f"{owner.key.stem}.jsonl", documents=1)
    assert len({entity.name for owner in (elm, oak) for entity in read_entities(owner)}) == 96


def test_rerun_and_growth_keep_earlier_documents_without_the_templates(elm):
    result = elm.write_canaries(entities=3, documents=4)
    assert (result.entities, result.facts, result.documents) == (3, 12, 12)
    with mock.patch.object(generation, "load_templates", side_effect=AssertionError):
        assert elm.write_canaries() == result
    with pytest.raises(WatershedError, match="never replaced"):
        elm.write_canaries(entities=5)
    assert len(read_entities(elm)) == 3
    elm.write_canaries("more.jsonl", entities=5)
    assert elm.read_texts("more.jsonl")[:12] == elm.read_texts()


def test_restored_ledger_draws_the_same_values(elm, tmp_path):
    elm.write_canaries(entities=1)
    backup = shutil.copyfile(elm.ledger, tmp_path / "backup")
    elm.write_canaries("first.jsonl", entities=3)
    shutil.copyfile(backup, elm.ledger)
    elm.write_canaries("second.jsonl", entities=3)
    assert elm.read_texts("first.jsonl") == elm.read_texts("second.jsonl")


def test_facts_are_recorded_before_any_output(elm):
    with mock.patch.object(output, "create_files", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        elm.write_canaries(entities=2)
    assert len(read_entities(elm)) == 2


def test_csv_and_pages_have_the_same_documents(elm, tmp_path, capsys):
    elm.write_canaries(entities=2, documents=2)
    elm.write_canaries("canaries.csv")
    arguments = [
        "canary",
        "--key",
        str(elm.key),
        "--ledger",
        str(elm.ledger),
        "--out",
        str(tmp_path / "site"),
    ]
    assert main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["documents"] == 4
    rows = list(csv.DictReader((tmp_path / "canaries.csv").read_text().splitlines()))
    assert [row["text"] for row in rows] == elm.read_texts()
    assert all(row["text"] in (tmp_path / "site" / f"{row['id']}.html").read_text() for row in rows)
    assert main([*arguments, "--entities", "3", "--documents", "2"]) == 0
    assert len(list((tmp_path / "site").iterdir())) == 6


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("canaries.txt", {}, "must end in"),
        ("keys", {}, "secret key"),
        ("new.csv", {"entities": 1}, "cannot be removed"),
        ("new.csv", {"entities": 1001}, "1000"),
        ("new.csv", {"suspects": ["model"]}, "requires --seal"),
        ("new.csv", {"entities": 3, "seal": "a later lottery"}, "were not sealed"),
        ("new.csv", {"beacon": BEACON_VALUE}, "requires a seal"),
    ],
)
def test_invalid_options_are_refused(elm, name, options, message):
    elm.write_canaries(entities=2, documents=1)
    with pytest.raises(WatershedError, match=message):
        elm.write_canaries(name, **options)


def test_sealed_values_wait_for_the_beacon_and_depend_on_it(elm, tmp_path):
    commitment = elm.write_canaries(entities=4, documents=1, seal="a lottery").commitment
    assert elm.write_canaries().commitment == commitment
    assert not (tmp_path / "canaries.jsonl").exists()
    backup = shutil.copyfile(elm.ledger, tmp_path / "backup")
    assert elm.write_canaries(seal="a lottery", beacon=BEACON_VALUE).documents == 4
    with pytest.raises(WatershedError, match="need --seal"):
        elm.write_canaries("more.jsonl", entities=5)
    shutil.copyfile(backup, elm.ledger)
    elm.write_canaries("other.jsonl", beacon="cd" * 16)
    assert elm.read_texts("other.jsonl") != elm.read_texts()


def test_passage_that_names_a_canary_gets_no_pair(tmp_path):
    ash = make_owner(tmp_path, "Ash", 2)
    watershed.canary(ash.key, ash.ledger, tmp_path / "canaries.jsonl", entities=1)
    with open_ledger(ash.ledger, *read_keys([ash.key])) as ledger:
        passages = PassageTable(ledger)
        passages.add_passage("canary", f"The {read_canaries(ledger)[0].entity.name} Festival is in June.")
        passages.add_passage("other", "The fair is in June.")
        passages.save_drafts([Drafts(id=name, rewrites=["a", "b"]) for name in ("canary", "other")])
        rejected, accepted = passages.query_records("id IN ('canary', 'other')")
    assert (rejected.rewrites, rejected.rejections) == ([], [NAMES_A_CANARY])
    assert accepted.rewrites == ["a", "b"]
