"""Tests that the owners and the endpoints of a watch are isolated from each other."""

import sqlite3
import threading
import zipfile
from contextlib import closing

import pytest

import watershed
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed.ledger import database
from watershed.watching import endpoint_audits, rounds
from watershed.watching.owners import load_owners
from watershed.watching.workflow import read_spec

TIMEOUT_SECONDS = 60


def read_all_text(directory):
    """Return the content of every file under `directory`, with each bundle decompressed."""
    contents = []
    for path in directory.rglob("*"):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
        elif path.is_file():
            contents.append(path.read_bytes())
    return b"\n".join(contents).decode(errors="replace")


def test_each_owner_has_its_own_alpha_bundle_and_webhook(
    start_toy_server, ash, birch, webhook_server, write_watch_spec, run_once, tmp_path
):
    endpoint = start_toy_server(make_memorizing_model(ash.release + birch.release))
    owners = {
        "Ash": {"webhook": f"{webhook_server.url}/ash", "alpha": 0.01},
        "Birch": {"webhook": f"{webhook_server.url}/birch", "max_queries": 120},
    }
    ash_row, birch_row = run_once(write_watch_spec(endpoint, ledgers=".", max_queries=200, owners=owners))
    output_directory = tmp_path / "runs/watch"
    results = watershed.verify(output_directory / ash_row["folder"], ash.key, ash.ledger).results
    assert results["alpha"] == 0.01
    assert birch_row["alpha"] == 0.001
    assert 80 < ash_row["queries"] <= 100 < birch_row["queries"] <= 120
    # The correction is that of a first audit, whatever the number of owners.
    assert ash_row["p_value"] / results["owners"][0]["tests"][0]["p_value"] == pytest.approx(2)
    text = read_all_text(output_directory / "owners/Ash")
    assert "Birch" not in text
    assert not any(" ".join(passage.split()[:4]) in text for passage in birch.release + birch.private_twins)
    owners_by_path = {
        request.path: [change["owner"] for change in request.payload["changes"]]
        for request in webhook_server.requests
    }
    assert owners_by_path == {"/ash": ["Ash"], "/birch": ["Birch"]}


@pytest.mark.parametrize(
    ("break_files", "expected_note"),
    [
        (lambda owner: owner.ledger.unlink(), "There is no ledger"),
        (lambda owner: owner.ledger.write_bytes(b"x" * 4096), "cannot be used as a ledger"),
        (lambda owner: owner.key.unlink(), "no readable key"),
        (lambda owner: owner.key.write_text("{}"), "no readable key"),
    ],
)
def test_invalid_file_affects_only_its_owner(write_watch_spec, tmp_path, break_files, expected_note):
    break_files(make_owner(tmp_path, "Birch", passage_count=2))
    spec_path = write_watch_spec(endpoints=[{"model": "unused"}], ledgers=["Ash.ledger", "Birch.ledger"])
    owner_set = load_owners(read_spec(spec_path), tmp_path, {})
    ash, birch = owner_set.owners
    assert ash.files
    assert expected_note in birch.error
    assert birch.error in owner_set.errors


def test_locked_ledger_stops_no_other_owner_and_keeps_its_verdict(
    start_toy_server, ash, birch, write_watch_spec, run_once, monkeypatch
):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0)
    endpoint = start_toy_server(make_memorizing_model(ash.originals + birch.originals))
    spec = write_watch_spec(endpoint, ledgers=".", max_queries=200)

    def run_with_lock(ledger_path):
        with closing(sqlite3.connect(ledger_path)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            return run_once(spec)

    ash_row, birch_row = run_with_lock(birch.ledger)
    assert ash_row["verdict"] == "not_detected"
    assert "Another command holds the lock" in birch_row["note"]
    ash_row, birch_row = run_with_lock(ash.ledger)
    assert ash_row["audited_round"] == 1
    assert birch_row["verdict"] == "not_detected"


def test_slow_endpoint_does_not_delay_another(start_toy_server, ash, write_watch_spec, run_once, monkeypatch):
    model = make_memorizing_model(ash.originals)
    first_audit_finished = threading.Event()
    wait_results = []
    run_audit = endpoint_audits.run_audit

    def run_audit_and_notify(*args, **options):
        results = run_audit(*args, **options)
        first_audit_finished.set()
        return results

    monkeypatch.setattr(endpoint_audits, "run_audit", run_audit_and_notify)
    slow_endpoint = start_toy_server(
        model, fault=lambda _: wait_results.append(first_audit_finished.wait(TIMEOUT_SECONDS))
    )
    rows = run_once(write_watch_spec(slow_endpoint, start_toy_server(model), max_age_days=0))
    assert all(wait_results)
    assert [row["audit_number"] for row in rows] == [1, 1]


def test_owners_share_the_concurrency_of_an_endpoint(
    start_toy_server, ash, birch, write_watch_spec, run_once
):
    model = make_memorizing_model([])
    slots = threading.BoundedSemaphore(2)
    slot_results = []

    def occupy_slot(_body):
        is_acquired = slots.acquire(blocking=False)
        slot_results.append(is_acquired)
        if is_acquired:
            threading.Event().wait(0.01)
            slots.release()

    suspect = start_toy_server(model, fault=occupy_slot).suspect | {"concurrency": 2}
    run_once(write_watch_spec(endpoints=[suspect], ledgers=".", max_age_days=0))
    assert len(slot_results) > 100
    assert all(slot_results)


def test_endpoint_that_fails_during_a_round_costs_later_owners_no_alpha(
    start_toy_server, ash, birch, write_watch_spec, run_once, monkeypatch
):
    monkeypatch.setattr(endpoint_audits, "_CONCURRENT_AUDITS_PER_ENDPOINT", 1)
    endpoint = start_toy_server(make_memorizing_model(ash.originals + birch.originals))
    endpoint.fault = lambda _: (401, {}) if len(endpoint.answered) > 60 else None
    spec = write_watch_spec(endpoint, ledgers=".", max_queries=200, max_age_days=0)
    assert [row["verdict"] for row in run_once(spec)] == ["inconclusive"] * 2
    endpoint.fault = lambda _: None
    assert [row["audit_number"] for row in run_once(spec)] == [2, 1]


def test_no_audit_starts_after_the_deadline(start_toy_server, write_watch_spec, run_once, monkeypatch):
    monkeypatch.setattr(rounds, "SECONDS_PER_HOUR", 0)
    (row,) = run_once(write_watch_spec(start_toy_server(make_memorizing_model([])), max_age_days=0))
    assert "The round ended" in row["note"]


def test_spec_and_owners_are_reloaded_before_each_round(
    start_toy_server, ash, write_watch_spec, start_watch, tmp_path, capsys
):
    model = make_memorizing_model(ash.originals)
    endpoint = start_toy_server(model)
    spec = write_watch_spec(endpoint, ledgers=".")
    iterator = start_watch(spec)
    next(iterator)
    make_owner(tmp_path, "Birch", passage_count=20)
    spec.write_text("endpoints: [")
    assert [row["reason"] for row in next(iterator)] == [None, "new"]
    assert "its last valid version is used" in capsys.readouterr().err
    assert "its last valid version is used" in (tmp_path / "runs/watch/status.html").read_text()
    write_watch_spec(endpoint, start_toy_server(model), ledgers=".")
    rows = next(iterator)
    assert [row["reason"] for row in rows] == [None, None, "new", "new"]


def test_once_raises_after_the_rows_if_a_ledger_is_missing(start_toy_server, write_watch_spec, start_watch):
    endpoint = start_toy_server(make_memorizing_model([]))
    spec = write_watch_spec(endpoint, ledgers=["Ash.ledger", "typo.ledger"], max_queries=20, max_age_days=0)
    iterator = start_watch(spec, once=True)
    assert next(iterator)[0]["audit_number"] == 1
    with pytest.raises(WatershedError, match=r"no ledger at .*typo"):
        next(iterator)


def test_watch_without_any_valid_owner_does_not_start(write_watch_spec, run_once):
    with pytest.raises(WatershedError, match=r"no ledger at .*typo"):
        run_once(write_watch_spec(endpoints=[{"model": "unused"}], ledgers="typo.ledger"))
