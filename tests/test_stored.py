"""Compatibility with the files that release 0.1.0 wrote.

Never regenerate tests/stored, because it represents the files that users already have.
"""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import yaml

import watershed
from tests.ledger.test_beacon import RANDOMNESS, SIGNATURES
from tests.support import tiny
from tests.support.toy_server import make_memorizing_model, run_toy_server
from watershed import WatershedError
from watershed.auditing.bundle import read_bundle
from watershed.ledger.database import open_ledger, read_header
from watershed.ledger.passages import PassageTable
from watershed.watching import workflow as watch_workflow
from watershed.watermark.key_file import read_keys

STORED = tiny.ROOT / "tests/stored/v1"
BUNDLES = sorted(path.relative_to(STORED) for path in STORED.rglob("*.zip"))
KILL_AT_STATEMENT_SCRIPT = """
import os, pathlib, sqlite3, sys
from watershed.watermark.key_file import read_keys
from watershed.ledger.database import open_ledger
directory = pathlib.Path(sys.argv[1])
connect = sqlite3.connect
def kill_before(statement):
    if statement.startswith(sys.argv[2]):
        os.kill(os.getpid(), 9)
def connect_and_trace(*args, **options):
    connection = connect(*args, **options)
    connection.execute("PRAGMA cache_size = 1")  # Changed pages then reach the file before the commit.
    connection.set_trace_callback(kill_before)
    return connection
sqlite3.connect = connect_and_trace
with open_ledger(directory / "Ash.ledger", *read_keys([directory / "key.json"])):
    pass
"""


@pytest.fixture
def copy_stored(tmp_path):
    return lambda name: shutil.copytree(STORED / name, tmp_path / name)


def get_key_and_ledger(directory):
    return directory / "key.json", directory / "Ash.ledger"


def migrate_ledger(directory):
    """Open the ledger in `directory` for writing, and return its released texts."""
    key, ledger_path = get_key_and_ledger(directory)
    with open_ledger(ledger_path, *read_keys([key])) as ledger:
        return [record.released_text for record in PassageTable(ledger).query_records("true")]


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


@pytest.mark.parametrize("bundle", BUNDLES, ids=str)
def test_v1_bundle_verifies_before_and_after_ledger_migration(copy_stored, bundle):
    directory = copy_stored(bundle.parts[0])
    expected = read_bundle(STORED / bundle).results
    expected_unlearning_verdicts = [row["verdict"] for row in expected["unlearning"]]
    beacons = [RANDOMNESS[1000]] if expected["owners"][0]["sealed"] else []
    for version in (1, 2):
        results = watershed.verify(STORED / bundle, *get_key_and_ledger(directory), beacons=beacons).results
        assert read_header(directory / "Ash.ledger").format_version == version
        assert results["owners"][0]["verdict"] == expected["owners"][0]["verdict"]
        assert results["owners"][0]["p_value"] == pytest.approx(expected["owners"][0]["p_value"])
        assert results["owners"][0]["sealed"] == expected["owners"][0]["sealed"]
        assert [row["verdict"] for row in results["unlearning"]] == expected_unlearning_verdicts
        migrate_ledger(directory)


def test_v1_audit_is_sealed_only_if_beacon_value_is_confirmed():
    arguments = STORED / "sealed/bundle.zip", *get_key_and_ledger(STORED / "sealed")
    assert not watershed.verify(*arguments).results["owners"][0]["sealed"]
    assert watershed.verify(*arguments, beacons=[SIGNATURES[1000]]).seals[0]["confirmed_by"] == "signature"
    with pytest.raises(WatershedError, match="has this beacon value"):
        watershed.verify(*arguments, beacons=[SIGNATURES[123]])


def test_earlier_audit_is_verified_if_supplied_and_otherwise_listed_as_unchecked():
    directory = STORED / "unlearning"
    arguments = directory / "after.zip", *get_key_and_ledger(directory)
    assert "Give it with --before" in " ".join(watershed.verify(*arguments).unchecked)
    assert "--before" not in " ".join(watershed.verify(*arguments, before=directory / "before.zip").unchecked)
    with pytest.raises(WatershedError, match="does not match `before_bundle`"):
        watershed.verify(*arguments, before=directory / "after.zip")


def test_new_audit_can_be_compared_with_v1_bundle(copy_stored, tmp_path):
    directory = copy_stored("manual")
    options = {
        "name": "assistant",
        "before": directory / "bundle.zip",
        "out": tmp_path / "out",
        "quiet": True,
    }
    audit = watershed.audit(
        *get_key_and_ledger(directory), responses=directory / "responses.jsonl", **options
    )
    assert audit.results["unlearning"][0]["verdict"] == "residual"
    assert audit.results["owners"][0]["audit_number"] == 2
    assert watershed.verify(audit.out, *get_key_and_ledger(directory)).results == audit.results


def test_blank_answers_in_v1_bundle_are_reported():
    unchecked = watershed.verify(
        STORED / "manual/bundle.zip", *get_key_and_ledger(STORED / "manual")
    ).unchecked
    assert "which 9 answers are missing" in unchecked[-1]


def test_v1_seal_applies_to_unnamed_suspect(copy_stored, tmp_path):
    directory = copy_stored("sealed")
    with run_toy_server(make_memorizing_model(migrate_ledger(directory)), access="logprobs") as endpoint:
        audit = watershed.audit(
            *get_key_and_ledger(directory), out=tmp_path / "out", alpha=0.05, quiet=True, **endpoint.suspect
        )
    assert audit.results["owners"][0]["sealed"]
    assert audit.results["owners"][0]["verdict"] == "detected"


@pytest.mark.parametrize(
    ("name", "options"),
    [("review", {"review": "review.csv"}), ("awaiting-beacon", {"beacon": SIGNATURES[1000]})],
)
def test_unfinished_v1_mark_can_be_resumed(copy_stored, monkeypatch, name, options):
    monkeypatch.chdir(copy_stored(name))
    marking = watershed.mark("corpus.jsonl", "key.json", "release.jsonl", "Ash.ledger", quiet=True, **options)
    assert marking.pairs == 4
    assert watershed.export_prompts("key.json", "Ash.ledger", "prompts.csv") > 0


def test_documents_of_a_v1_ledger_can_be_withdrawn(copy_stored, monkeypatch):
    monkeypatch.chdir(copy_stored("awaiting-beacon"))
    assert watershed.withdraw("key.json", "Ash.ledger", documents="corpus.jsonl").documents
    with pytest.raises(WatershedError, match="withdrawn documents"):
        watershed.mark("corpus.jsonl", "key.json", "release.jsonl", "Ash.ledger", beacon=SIGNATURES[1000])
    assert watershed.withdraw("key.json", "Ash.ledger", documents="corpus.jsonl").withdrawn_pairs == 4


def test_watch_continues_from_v1_rounds(copy_stored, monkeypatch):
    directory = copy_stored("watch")
    monkeypatch.setattr(watch_workflow, "log_metrics", lambda *_: None)
    with run_toy_server(make_memorizing_model(migrate_ledger(directory))) as endpoint:
        spec = {"keys": "key.json", "ledgers": "Ash.ledger", "out": ".", "endpoints": [endpoint.suspect]}
        (directory / "watch.yaml").write_text(yaml.safe_dump(spec))
        ((row,),) = watershed.watch(directory / "watch.yaml", once=True, quiet=True)
    assert row["round"] == 3
    assert row["audit_number"] == 3
    assert row["verdict"] == "detected"
    assert json.loads((directory / "rounds/000002/round.json").read_bytes())["format_version"] == 1


@pytest.mark.parametrize("statement", ["INSERT INTO releases", "UPDATE about", "COMMIT"])
def test_killed_migration_leaves_ledger_unchanged(copy_stored, tmp_path, statement):
    directory = copy_stored("watch")
    original_dump = dump_database(directory / "Ash.ledger")
    process = subprocess.run([sys.executable, "-c", KILL_AT_STATEMENT_SCRIPT, directory, statement])
    assert process.returncode == -signal.SIGKILL
    assert dump_database(directory / "Ash.ledger") == original_dump
    uninterrupted = shutil.copytree(STORED / "watch", tmp_path / "uninterrupted")
    assert migrate_ledger(directory) == migrate_ledger(uninterrupted)
    assert dump_database(directory / "Ash.ledger") == dump_database(uninterrupted / "Ash.ledger")
