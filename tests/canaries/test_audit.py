"""Tests the canary test of `watershed audit`, and its verification."""

import json
from dataclasses import replace
from datetime import date, timedelta

import pytest

import watershed
from benchmarks.calibration import canaries as calibration
from benchmarks.calibration.cells import FAMILYWISE_LEVEL, compute_familywise_p
from tests.support.auditing import execute_sql, get_test_names, get_verdicts
from tests.support.canaries import (
    CanaryOwner,
    add_public_facts,
    make_canary_owner,
    make_fact_learner,
    parse_query,
)
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed.auditing.bundle import pack_bundle, read_bundle
from watershed.watermark.key_file import read_keys

BEACON_VALUE = "ab" * 16


@pytest.fixture
def elm(tmp_path):
    owner = make_canary_owner(tmp_path)
    owner.write_canaries(entities=24, documents=1)
    return owner


def get_canary_test(results):
    (test,) = (test for test in results["owners"][0]["tests"] if test["name"] == "canary")
    return test


def get_canary_prompts(endpoint):
    return [prompt for prompt, _ in endpoint.answered if parse_query(prompt)[0]]


@pytest.mark.parametrize("access", ["chat", "text"])
def test_member_is_detected_within_the_budget(audit, start_toy_server, elm, tmp_path, access):
    endpoint = start_toy_server(make_fact_learner(elm.read_texts()), access=access)
    results = audit(endpoint, elm, max_queries=20)
    assert get_verdicts(results) == ["detected"]
    assert get_canary_test(results)["correct"] == 20
    assert results["owners"][0]["p_value"] == pytest.approx(2 / 8**20)
    assert [prompt.endswith("?") for prompt in get_canary_prompts(endpoint)] == [access == "chat"] * 20
    assert watershed.verify(tmp_path / "out", elm.key, elm.ledger).results == results


@pytest.mark.parametrize(
    ("model", "max_queries", "verdict", "note"),
    [
        (add_public_facts(lambda _: "I don't know."), 96, "not_detected", ""),
        (add_public_facts(lambda _: "I don't know."), 20, "inconclusive", "needs 96 answers"),
        (lambda _: "I don't know.", 96, "inconclusive", "failed the positive control"),
        (add_public_facts(lambda _: ""), 20, "inconclusive", "no text"),
    ],
)
def test_not_detected_is_earned(audit, start_toy_server, elm, model, max_queries, verdict, note):
    (row,) = audit(start_toy_server(model, access="chat"), elm, max_queries=max_queries)["owners"]
    assert row["verdict"] == verdict
    assert note in row["note"]
    expected_bound = pytest.approx(1 - 0.05 ** (1 / 96)) if verdict == "not_detected" else None
    assert (row["canary_bound"] or {}).get("at_most") == expected_bound


def test_canaries_are_one_more_test_beside_the_twin_test(audit, start_toy_server, ash):
    owner = CanaryOwner(ash.key, ash.ledger)
    owner.write_canaries(entities=4, documents=1)
    endpoint = start_toy_server(make_fact_learner(owner.read_texts(), make_memorizing_model(ash.originals)))
    results = audit(endpoint, ash, max_queries=60)
    assert get_test_names(results) == ["twin_text", "canary"]
    assert results["owners"][0]["p_value"] == pytest.approx(2 * 2 / 8**16)
    assert sum(results["owners"][0]["queries"].values()) <= 60
    assert get_test_names(audit(endpoint, ash, tests=["canary"])) == ["canary"]


def test_failed_canary_controls_leave_the_twin_verdict(audit, start_toy_server, ash):
    CanaryOwner(ash.key, ash.ledger).write_canaries(entities=1, documents=1)
    (row,) = audit(start_toy_server(make_memorizing_model(ash.originals)), ash)["owners"]
    assert row["verdict"] == "not_detected"
    assert row["canary_bound"] is None


def test_published_before_selects_the_older_canaries(audit, start_toy_server, elm):
    execute_sql(elm.ledger, "UPDATE canaries SET released = '2020-01-01T00:00:00+00:00' WHERE rowid <= 2")
    endpoint = start_toy_server(make_fact_learner([]))
    results = audit(endpoint, elm, published_before=date.today() - timedelta(days=2))
    assert get_canary_test(results)["tried"] == 8
    with pytest.raises(WatershedError, match="first release was at 2020-01-01"):
        audit(endpoint, elm, published_before="2020-01-01")


def test_unlearning_audit_repeats_the_same_facts(audit, start_toy_server, elm, tmp_path):
    endpoint = start_toy_server(make_fact_learner(elm.read_texts()))
    audit(endpoint, elm, out=tmp_path / "before")
    elm.write_canaries("more.jsonl", entities=30, documents=1)
    endpoint.model = make_fact_learner([])
    results = audit(endpoint, elm, before=tmp_path / "before")
    assert get_canary_test(results)["tried"] == 96
    assert results["unlearning"][0]["verdict"] == "removed"


def test_blank_answers_by_hand_count_as_wrong(audit, elm, tmp_path):
    watershed.export_prompts(elm.key, elm.ledger, tmp_path / "prompts.jsonl")
    member = make_fact_learner(elm.read_texts())
    non_member = make_fact_learner([])
    prompts = [json.loads(line)["prompt"] for line in (tmp_path / "prompts.jsonl").read_text().splitlines()]
    rows = [
        {"prompt": prompt, "response": non_member(prompt) if non_member(prompt) == member(prompt) else ""}
        for prompt in prompts
    ]
    (tmp_path / "responses.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    results = audit(None, elm, responses=tmp_path / "responses.jsonl", max_queries=None)
    test = get_canary_test(results)
    assert test["correct"] == test["evidence"]
    assert test["p_value"] > 0.01
    assert get_verdicts(results) == ["inconclusive"]
    assert watershed.verify(tmp_path / "out", elm.key, elm.ledger).results == results


def test_verify_refuses_a_bundle_without_an_answer(audit, start_toy_server, elm, tmp_path):
    audit(start_toy_server(make_fact_learner([])), elm, max_queries=8)
    bundle = read_bundle(tmp_path / "out")
    kept_rows = [row for row in bundle.answers.canaries if not row.owner]
    data = pack_bundle(bundle.members, replace(bundle.answers, canaries=kept_rows), read_keys([elm.key]))
    (tmp_path / "changed.zip").write_bytes(data)
    with pytest.raises(WatershedError, match="canary queries"):
        watershed.verify(tmp_path / "changed.zip", elm.key, elm.ledger)


def test_sealed_audit_covers_pairs_and_canaries(audit, start_toy_server, tmp_path):
    ash = make_owner(tmp_path, "Ash", 4, sealed_for="another model")
    owner = CanaryOwner(ash.key, ash.ledger)
    commitment = owner.write_canaries(entities=6, documents=1, seal="a lottery").commitment
    owner.write_canaries(beacon=BEACON_VALUE)
    endpoint = start_toy_server(make_fact_learner(owner.read_texts()))
    results = audit(endpoint, ash, max_queries=None)
    assert get_test_names(results) == ["twin_text", "canary"]
    assert get_verdicts(results) == ["detected"]
    assert results["owners"][0]["sealed"]
    assert watershed.verify(tmp_path / "out", ash.key, ash.ledger).seals[1]["commitment"] == commitment
    execute_sql(ash.ledger, "UPDATE canaries SET entity = replace(entity, 'June', 'March')")
    with pytest.raises(WatershedError, match="changed after it was sealed"):
        watershed.verify(tmp_path / "out", ash.key, ash.ledger)


def test_sealed_canaries_beside_unsealed_pairs_are_sealed_only_alone(audit, start_toy_server, tmp_path):
    ash = make_owner(tmp_path, "Ash", 4)
    owner = CanaryOwner(ash.key, ash.ledger)
    owner.write_canaries(entities=2, documents=1, seal="a lottery")
    owner.write_canaries(beacon=BEACON_VALUE)
    endpoint = start_toy_server(make_fact_learner([]))
    assert "only the canaries were sealed" in audit(endpoint, ash, max_queries=None)["owners"][0]["note"]
    audit(endpoint, ash, max_queries=None, tests=["canary"])
    verification = watershed.verify(tmp_path / "out", ash.key, ash.ledger, beacons=[BEACON_VALUE])
    assert verification.results["owners"][0]["sealed"]


def test_calibration_accuses_non_members_only_with_a_planted_fault():
    assert compute_familywise_p(calibration.measure_false_positives(1)) > FAMILYWISE_LEVEL
    for cells in calibration.measure_planted_faults(1).values():
        assert compute_familywise_p(cells) <= FAMILYWISE_LEVEL
