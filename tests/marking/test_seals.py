"""`watershed mark` under a seal."""

import pytest

import watershed
from tests.ledger.test_beacon import RANDOMNESS, SIGNATURES
from tests.support.rewriting import (
    StubRewriter,
    make_document,
    make_documents,
    make_secret_document,
    read_release,
)
from tests.support.toy_server import make_memorizing_model, run_toy_server
from watershed import WatershedError
from watershed.common.digests import digest_json
from watershed.ledger import beacon
from watershed.ledger.database import open_ledger
from watershed.ledger.passages import PassageTable
from watershed.watermark.key_file import read_keys


def test_seal_precedes_the_coins_and_its_beacon_determines_them(mark, tmp_path, key_path):
    seal_options = {"seal": "round 1", "suspects": ["a@http://127.0.0.1/"]}
    beacon_value = "AB" * 16
    commitment = mark(make_documents(30), **seal_options).commitment
    assert mark().commitment == commitment
    assert mark(seal="another", suspects=["b"]).commitment == commitment
    assert not (tmp_path / "release.jsonl").exists()
    with pytest.raises(WatershedError, match="hexadecimal"):
        mark(beacon="heads")
    assert mark(**seal_options, beacon=beacon_value).pairs == 30
    assert mark(beacon=beacon_value.lower()).pairs == 30

    (key,) = read_keys([key_path])
    nonce = digest_json(commitment, beacon_value.lower())
    with open_ledger(tmp_path / "ash.ledger", key) as ledger:
        records = PassageTable(ledger).query_records("true")
    expected_coins = [key.publishes_first(nonce, record.id) for record in records]
    assert ["large" in text for text in read_release(tmp_path)] == expected_coins

    with pytest.raises(WatershedError, match="cannot be drawn again"):
        mark(beacon="cd" * 16)
    for options in ({}, seal_options):
        with pytest.raises(WatershedError, match="Pass --seal with a new beacon"):
            mark(make_documents(32), **options)
    assert mark(seal="round 2", suspects=["a"]).commitment != commitment
    with pytest.raises(WatershedError, match="known before this seal"):
        mark(beacon=beacon_value)
    assert mark(beacon="cd" * 16).pairs == 32


def test_ledger_with_unsealed_coins_cannot_be_sealed(mark):
    mark([make_document(1)])
    with pytest.raises(WatershedError, match="were not sealed"):
        mark(seal="round 1", suspects=["a"])


def test_unreleased_sealed_pair_is_not_queried_and_counts_against_the_owner(mark, tmp_path, key_path):
    mark([make_secret_document("Alder"), make_secret_document("Birch")], seal="a lottery draw")
    mark([make_secret_document("Birch")], beacon="ab" * 16)
    with run_toy_server(make_memorizing_model([]), access="logprobs") as endpoint:
        audit = watershed.audit(
            key_path, tmp_path / "ash.ledger", out=tmp_path / "out", quiet=True, **endpoint.suspect
        )
    sent_prompts = " ".join(prompt for prompt, _ in endpoint.answered)
    assert "Birch" in sent_prompts
    assert "Alder" not in sent_prompts
    assert audit.results["owners"][0]["counted_against"] == 1
    mark([make_secret_document("Alder"), make_secret_document("Birch")])
    verification = watershed.verify(audit.out, key_path, tmp_path / "ash.ledger", beacons=["ab" * 16])
    assert verification.results == audit.results


def test_quicknet_seal_requires_a_future_round_and_a_valid_signature(mark, tmp_path, key_path, monkeypatch):
    with pytest.raises(WatershedError, match="was published on 2023-08-23"):
        mark([make_document(1)], seal="drand quicknet, round 1000")
    assert StubRewriter.request_count == 0
    monkeypatch.setattr(beacon, "get_current_round", lambda: 999)
    assert mark(seal="drand quicknet, round 1000").commitment
    with pytest.raises(WatershedError, match="not the signature of quicknet round 1000"):
        mark(beacon=SIGNATURES[123])
    assert mark(beacon=SIGNATURES[1000]).pairs == 1
    assert mark(beacon=RANDOMNESS[1000]).pairs == 1
    with run_toy_server(make_memorizing_model([]), access="logprobs") as endpoint:
        audit = watershed.audit(
            key_path, tmp_path / "ash.ledger", out=tmp_path / "out", quiet=True, **endpoint.suspect
        )
    verification = watershed.verify(audit.out, key_path, tmp_path / "ash.ledger")
    assert verification.results["owners"][0]["sealed"]
    assert verification.seals[0]["confirmed_by"] == "signature"
