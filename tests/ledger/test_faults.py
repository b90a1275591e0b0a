"""Ledgers that are rolled back, damaged or on a full disk."""

import shutil
import sqlite3

import pytest

import watershed
from tests.support.auditing import execute_sql
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError


@pytest.mark.parametrize("lost_state", ["none", "beside the key", "in the state directory"])
def test_restored_ledger_recovers_audit_count_and_sent_twins(
    audit, start_toy_server, ash, tmp_path, monkeypatch, caplog, lost_state
):
    backup = shutil.copytree(ash.key.parent, tmp_path / "backup")
    shutil.copy(ash.ledger, tmp_path / "backup.ledger")
    endpoint = start_toy_server(make_memorizing_model(ash.originals))
    for _ in range(2):
        audit(endpoint, ash)
    shutil.copy(tmp_path / "backup.ledger", ash.ledger)
    if lost_state == "beside the key":
        shutil.copytree(backup, ash.key.parent, dirs_exist_ok=True)
    elif lost_state == "in the state directory":
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    assert watershed.audit_plan(ash.key, ash.ledger).costs[0].audit_number == 3
    with pytest.raises(WatershedError, match="sent marked text to a suspect"):
        audit(endpoint, ash, tests=["key"])
    results = audit(endpoint, ash)
    assert results["owners"][0]["audit_number"] == 3
    assert caplog.text.count("restore from a backup") == 1
    assert watershed.verify(tmp_path / "out", ash.key, ash.ledger).audits == {"Ash": 3}


def test_ledger_with_lost_release_rejects_key_test(audit, start_toy_server, ash, tmp_path):
    shutil.copy(ash.ledger, tmp_path / "backup.ledger")
    ash.mark_more(10)
    shutil.copy(tmp_path / "backup.ledger", ash.ledger)
    with pytest.raises(WatershedError, match="Only the twin tests remain valid"):
        audit(start_toy_server(make_memorizing_model([])), ash, tests=["key"])


def test_disk_full_error_does_not_suggest_a_restore(audit, start_toy_server, ash, monkeypatch):
    connect = sqlite3.connect

    def connect_with_no_free_space(*args, **options):
        connection = connect(*args, **options)
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the file's present size.
        return connection

    original_bytes = ash.ledger.read_bytes()
    monkeypatch.setattr(sqlite3, "connect", connect_with_no_free_space)
    with pytest.raises(WatershedError, match=r"disk is full\. Keep this file") as raised:
        audit(start_toy_server(make_memorizing_model([])), ash)
    assert "backup" not in str(raised.value)
    assert ash.ledger.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("table", "column"), [("about", "owner"), ("passages", "original"), ("passages", "rewrites")]
)
def test_invalid_utf8_is_reported_as_damage_without_quoting_text(audit, start_toy_server, ash, table, column):
    execute_sql(ash.ledger, f"UPDATE {table} SET {column} = {column} || CAST(x'ff' AS TEXT)")
    with pytest.raises(WatershedError, match="It is corrupt") as raised:
        audit(start_toy_server(make_memorizing_model([])), ash)
    assert ash.originals[0] not in str(raised.value)
