"""Tests the futility stop of `watershed audit`, and the bound that comes with `not_detected`."""

import shutil

import pytest

import watershed
from tests.support.auditing import get_sent_prompts
from tests.support.toy_server import make_memorizing_model
from watershed.ledger.protocol import MAX_FUTILITY_CHECKS
from watershed.statistics import futility

_OPTIONS = {"smallest_effect": 0.9, "max_queries": 1000}


@pytest.fixture(autouse=True)
def _allow_small_interim_samples(monkeypatch):
    monkeypatch.setattr(futility, "_MIN_INTERIM_PAIRS", 30)


def test_only_the_non_member_stops_early_and_the_bundle_verifies(
    audit, start_toy_server, ash, birch, tmp_path
):
    endpoint = start_toy_server(make_memorizing_model(ash.release + birch.originals), access="logprobs")
    results = audit(endpoint, ash, birch, **_OPTIONS)
    ash_row, birch_row = results["owners"]
    assert (ash_row["verdict"], ash_row["stopped_early"], ash_row["bound"]) == ("detected", False, None)
    assert (birch_row["verdict"], birch_row["stopped_early"]) == ("not_detected", True)
    assert birch_row["p_value"] == 1
    assert 0.5 < birch_row["bound"]["at_most"] < _OPTIONS["smallest_effect"]
    sent_prompts = set(get_sent_prompts(endpoint))
    assert set(ash.private_twins) <= sent_prompts
    assert len(sent_prompts.intersection(birch.private_twins)) == birch_row["bound"]["pairs"]
    assert birch_row["bound"]["pairs"] < len(birch.private_twins) / 2
    assert watershed.verify(tmp_path / "out", ash.key.parent, [ash.ledger, birch.ledger]).results == results


@pytest.mark.parametrize("access", ["logprobs", "text"])
def test_passing_the_check_gives_the_same_test_as_making_none(audit, start_toy_server, ash, access):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access=access)
    checked_results = audit(endpoint, ash, smallest_effect=0.9)
    unchecked_results = audit(endpoint, ash, smallest_effect=0.5)
    assert checked_results["controls"]["asked"] == 2 * unchecked_results["controls"]["asked"]
    assert checked_results["owners"][0]["tests"] == unchecked_results["owners"][0]["tests"]


def test_each_check_doubles_later_corrections_up_to_the_limit(audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access="logprobs")
    for number in range(1, MAX_FUTILITY_CHECKS + 3):
        results = audit(endpoint, ash, **_OPTIONS)
        (row,) = results["owners"]
        expected_correction = number * (number + 1) * 2 ** min(number - 1, MAX_FUTILITY_CHECKS)
        assert row["p_value"] / row["tests"][0]["p_value"] == pytest.approx(expected_correction)
        assert results["controls"]["asked"] == (32 if number <= MAX_FUTILITY_CHECKS else 16)


def test_rollback_does_not_erase_a_check(audit, start_toy_server, ash, tmp_path):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access="logprobs")
    backup_path = shutil.copy(ash.ledger, tmp_path / "backup")
    audit(endpoint, ash, **_OPTIONS)
    shutil.copy(backup_path, ash.ledger)
    (row,) = audit(endpoint, ash, **_OPTIONS)["owners"]
    assert row["p_value"] / row["tests"][0]["p_value"] == pytest.approx(2 * 3 * 2)


def test_failed_queries_do_not_stop_the_audit_for_futility(audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.originals), access="logprobs")
    failing_twins = set(ash.private_twins[::3])
    endpoint.fault = lambda body: body["prompt"] in failing_twins and (400, {})
    (row,) = audit(endpoint, ash, **_OPTIONS)["owners"]
    assert row["stopped_early"] is False
