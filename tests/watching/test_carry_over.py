"""Tests when a watch audits an owner again, and when it carries a verdict over."""

import json
import shutil
from datetime import date

import pytest

from tests.support.auditing import get_sent_prompts
from tests.support.toy_server import make_memorizing_model
from watershed.auditing.options import AuditOptions
from watershed.ledger.key_state import KeyState
from watershed.watching.carry_over import choose_retry_condition, find_audit_reason
from watershed.watching.fingerprint_prompts import FINGERPRINT_PROMPTS
from watershed.watching.owners import WatchedOwner
from watershed.watching.state import LastAudit


def override_answers(model, prompt_count):
    """Return `model`, with another answer to the first `prompt_count` fingerprint prompts."""
    return lambda prompt: " other" if prompt.strip() in FINGERPRINT_PROMPTS[:prompt_count] else model(prompt)


def get_owner_prompts(endpoint):
    return set(get_sent_prompts(endpoint)).difference(FINGERPRINT_PROMPTS)


def test_verdict_is_carried_over_until_small_changes_accumulate(
    cli, start_toy_server, ash, write_watch_spec, run_once, tmp_path
):
    model = make_memorizing_model(ash.originals)
    endpoint = start_toy_server(model)
    spec = write_watch_spec(endpoint)
    (first_row,) = run_once(spec)
    assert first_row["reason"] == "new"

    endpoint.answered.clear()
    endpoint.model = override_answers(model, 3)
    _, stdout, _ = cli("watch", spec, "--once", "--quiet")
    assert f"audit 1, carried over from {first_row['audited'][:10]}" in stdout
    assert get_owner_prompts(endpoint) == set()

    shutil.rmtree(tmp_path / "runs/watch/rounds/000001")
    endpoint.fault = lambda _: (401, {})
    assert run_once(spec)[0]["verdict"] == "inconclusive"
    endpoint.fault = lambda _: None
    (carried_row,) = run_once(spec)
    assert carried_row == first_row | {
        "round": 4,
        "started": carried_row["started"],
        "reason": None,
        "queries": 0,
    }
    assert (tmp_path / "runs/watch" / carried_row["folder"] / "report.html").exists()

    endpoint.model = override_answers(model, 6)
    (row,) = run_once(spec)
    assert row["reason"] == "model_changed"
    assert row["audit_number"] == 2


def test_dry_run_bounds_the_queries_of_each_round(
    cli, start_toy_server, ash, write_watch_spec, run_once, tmp_path
):
    endpoint = start_toy_server(make_memorizing_model(ash.originals), access="logprobs")
    spec = write_watch_spec(endpoint)
    assert "access unknown" in cli("watch", spec, "--dry-run")[1]
    assert endpoint.answered == []
    assert not (tmp_path / "runs").exists()
    run_once(spec)
    (plan,) = json.loads(cli("watch", spec, "--dry-run", "--json")[1])["endpoints"]
    assert plan["changed"]["queries"] - 80 < len(endpoint.answered) <= plan["changed"]["queries"]
    endpoint.answered.clear()
    run_once(spec)
    assert plan["unchanged"]["audits"] == 0
    assert len(endpoint.answered) <= plan["unchanged"]["queries"]


@pytest.mark.parametrize(
    ("fields", "start_date", "expected_reason"),
    [
        ({}, date(2027, 1, 30), None),
        ({}, date(2027, 1, 31), "expired"),
        ({}, date(2026, 12, 31), "expired"),
        ({"fingerprint_id": None}, date(2027, 1, 2), "expired"),
        ({"fingerprint_id": "old"}, date(2027, 1, 2), "model_changed"),
        ({"settings_digest": "old"}, date(2027, 1, 2), "settings_changed"),
        ({"row": {"started": "2027-01-01", "folder": "missing"}}, date(2027, 1, 2), "bundle_deleted"),
        ({"retry": "next_round"}, date(2027, 1, 2), "retry"),
        ({"retry": "new_release"}, date(2027, 1, 2), None),
        ({"retry": "new_release", "released_count": 9}, date(2027, 1, 2), "new_release"),
        ({"released_count": 9}, date(2027, 1, 2), None),
    ],
)
def test_audit_reason(tmp_path, fields, start_date, expected_reason):
    (tmp_path / "bundle.zip").touch()
    owner = WatchedOwner("Ash", AuditOptions(), "settings", ledger_state=KeyState("id", released_count=10))
    defaults = {
        "row": {"started": "2027-01-01", "folder": "."},
        "fingerprint_id": "model",
        "settings_digest": "settings",
        "released_count": 10,
    }
    last_audit = LastAudit(**defaults | fields)
    assert find_audit_reason(owner, last_audit, "model", str(start_date), 30, tmp_path) == expected_reason


@pytest.mark.parametrize(
    ("verdict", "error_count", "counted_against", "passed_controls", "expected_condition"),
    [
        ("not_detected", 0, 0, True, None),
        ("detected", 50, 0, False, None),
        ("inconclusive", 50, 0, True, "next_round"),
        ("inconclusive", 0, 0, False, "next_round"),
        ("inconclusive", 0, 0, True, "new_release"),
        # The coins decide between these two verdicts, so the condition must be the same for both.
        ("inconclusive", 5, 5, True, None),
        ("not_detected", 5, 5, True, None),
    ],
)
def test_retry_condition(verdict, error_count, counted_against, passed_controls, expected_condition):
    queries = {"answered": 100 - error_count, "error": error_count}
    results = {
        "owners": [{"verdict": verdict, "queries": queries, "counted_against": counted_against}],
        "controls": {"usable": passed_controls},
    }
    assert choose_retry_condition(results, skip_control=False) == expected_condition
