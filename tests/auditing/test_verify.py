"""Tests `watershed verify` on valid bundles, and on modified bundles, ledgers and seals."""

import json
import shutil
import sqlite3
from contextlib import closing
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from random import Random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import watershed
from tests.support.auditing import execute_sql, get_test_names, get_verdicts
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed.auditing.bundle import pack_bundle, read_bundle
from watershed.contracts.v1.tables_pb2 import PairLogprobs
from watershed.ledger import seals
from watershed.watermark.key_file import read_keys


def forge_bundle(directory, change, key_paths):
    """Apply `change` to the bundle in `directory`, sign it with `key_paths`, and return the new path."""
    bundle = read_bundle(directory)
    change(bundle)
    members = bundle.members | {
        "results.json": json.dumps(bundle.results).encode(),
        "protocol.json": bundle.protocol.model_dump_json().encode(),
    }
    path = directory.with_name("forged.zip")
    path.write_bytes(pack_bundle(members, bundle.answers, read_keys(key_paths)))
    return path


@pytest.mark.parametrize("access", ["text", "top_logprobs", "logprobs"])
def test_verify_reproduces_results_and_leaves_ledger_unchanged(
    cli, audit, start_toy_server, ash, birch, tmp_path, access
):
    results = audit(start_toy_server(make_memorizing_model(ash.release), access=access), ash, birch)
    ledger_bytes = ash.ledger.read_bytes()
    owner_options = ["--key", ash.key.parent, "--ledger", ash.ledger, birch.ledger]
    status, stdout, stderr = cli("verify", tmp_path / "out/bundle.zip", *owner_options, "--json")
    assert status == 0, stderr
    output = json.loads(stdout)
    unchecked = output.pop("unchecked")
    assert len(unchecked) == 5
    assert output == results | {"audits": {"Ash": 1, "Birch": 1}, "seals": []}
    assert ash.ledger.read_bytes() == ledger_bytes


def flip_bit(data, index, bit=0):
    """Return `data` with `bit` of the byte at `index` inverted."""
    modified_data = bytearray(data)
    modified_data[index] ^= 1 << bit
    return bytes(modified_data)


def test_any_changed_byte_fails_verification(audit, start_toy_server, ash, tmp_path):
    audit(start_toy_server(make_memorizing_model(ash.release)), ash)
    data = (tmp_path / "out/bundle.zip").read_bytes()
    changed_path = tmp_path / "changed.zip"
    indexes = [*Random(0).sample(range(len(data)), 100), *range(40), *range(-130, 0)]
    flipped_copies = [flip_bit(data, index) for index in indexes]
    for changed_data in (*flipped_copies, data + b" ", data[:-1], b""):
        changed_path.write_bytes(changed_data)
        with pytest.raises(WatershedError, match="was changed"):
            watershed.verify(changed_path, ash.key, ash.ledger)


def test_re_signed_bundle_with_modified_content_fails_verification(
    audit, start_toy_server, ash, birch, tmp_path
):
    earlier_ledger = shutil.copy(ash.ledger, tmp_path / "earlier.ledger")
    for _ in range(2):
        audit(start_toy_server(make_memorizing_model(ash.originals)), ash)

    def forge_last_bundle(change, keys=(ash.key,)):
        return forge_bundle(tmp_path / "out", change, keys)

    def reset_audit_number(bundle):
        bundle.protocol.owners[0] = bundle.protocol.owners[0].model_copy(update={"number": 1})

    for change, message in [
        (lambda bundle: bundle.results["owners"][0].update(verdict="detected"), "do not match the results"),
        (lambda bundle: bundle.answers.responses.pop(0), "do not match the queries"),
        (lambda bundle: bundle.answers.responses.pop(), "positive controls"),
        (lambda bundle: bundle.results["royalties"][0].update(share=1.0), "do not match the results"),
        (lambda bundle: bundle.results["royalties"][0].update(high=1.0), "do not match the results"),
        (
            lambda bundle: bundle.members.update({"report.html": b"Guilty"}),
            "does not match the report regenerated",
        ),
        (lambda bundle: bundle.members.update({"summary.html": b"Guilty"}), "was changed"),
        (
            lambda bundle: bundle.answers.reference.append(PairLogprobs()),
            r"protocol\.json in .* is invalid",
        ),
        (reset_audit_number, "no record of this audit"),
    ]:
        with pytest.raises(WatershedError, match=message):
            watershed.verify(forge_last_bundle(change), ash.key, ash.ledger)
    damaged_ledger = shutil.copy(ash.ledger, tmp_path / "damaged")
    execute_sql(damaged_ledger, "UPDATE passages SET logprobs = '['")
    for bundle, key, ledger, message in [
        (tmp_path / "out", ash.key, damaged_ledger, "is corrupt"),
        (forge_last_bundle(lambda _: None, [birch.key]), ash.key, ash.ledger, "was changed"),
        (tmp_path / "out", birch.key, birch.ledger, "a key for 'Ash'"),
        (tmp_path / "out", ash.key, [], "Pass it with --ledger"),
        (tmp_path / "out", ash.key, earlier_ledger, "no record of this audit"),
    ]:
        with pytest.raises(WatershedError, match=message):
            watershed.verify(bundle, key, ledger)


def test_sealed_audit_must_match_its_commitment(cli, audit, start_toy_server, tmp_path):
    endpoint = start_toy_server(make_memorizing_model([]))
    owner = make_owner(tmp_path, "Ash", sealed_for=f"toy@{endpoint.url}")
    endpoint.model = make_memorizing_model(owner.release)
    results = audit(endpoint, owner, max_queries=None)
    assert get_verdicts(results) == ["detected"]
    assert get_test_names(results) == ["twin_text"]
    assert results["owners"][0]["sealed"] is True
    (seal,) = watershed.verify(tmp_path / "out", owner.key, owner.ledger).seals
    args = ["verify", tmp_path / "out", "--key", owner.key, "--ledger", owner.ledger, "--commitment"]
    _, stdout, _ = cli(*args, seal["commitment"])
    assert seal["value"] in stdout
    _, _, stderr = cli(*args, "0" * 64)
    assert "exactly these commitments" in stderr
    sampling_endpoint = start_toy_server(endpoint.model, access="chat")
    sampling_endpoint.fault = lambda body: "temperature" in body and (400, {})
    for unsealed_endpoint, options in [(endpoint, {}), (sampling_endpoint, {"max_queries": None})]:
        (row,) = audit(unsealed_endpoint, owner, out=tmp_path / "unsealed", **options)["owners"]
        assert row["sealed"] is False
        assert row["note"].startswith("Not sealed")
    for statement in [
        "UPDATE passages SET rewrites = '[]' WHERE rowid = 1",
        "UPDATE passages SET nonce = 'chosen' WHERE rowid = 1",
        "UPDATE passages SET seal = NULL WHERE rowid = 1",
        f"UPDATE seals SET beacon = '{'1' * 64}'",
        "UPDATE seals SET statement = replace(statement, 'round 7', 'round 8')",
    ]:
        edited_ledger = shutil.copy(owner.ledger, tmp_path / "edited.ledger")
        execute_sql(edited_ledger, statement)
        with pytest.raises(WatershedError, match="does not match the commitment"):
            watershed.verify(tmp_path / "out", owner.key, edited_ledger)


@pytest.fixture
def sealed_audit(audit, start_toy_server, tmp_path):
    """Run a sealed audit of a non-member model, and return the owner (two seals) and the endpoint."""
    endpoint = start_toy_server(make_memorizing_model([]), access="logprobs")
    owner = make_owner(tmp_path, "Ash", 40, sealed_for=f"toy@{endpoint.url}")
    owner.mark_more(20, suspects=[])
    endpoint.model = make_memorizing_model(owner.originals)
    assert get_verdicts(audit(endpoint, owner, max_queries=None)) == ["not_detected"]
    return owner, endpoint


def test_non_quicknet_seal_requires_supplied_beacon_value(cli, sealed_audit, tmp_path):
    owner, _ = sealed_audit
    arguments = "verify", tmp_path / "out", "--key", owner.key, "--ledger", owner.ledger
    values = [seal["value"] for seal in json.loads(cli(*arguments, "--json")[1])["seals"]]
    assert ", sealed" not in cli(*arguments)[1]
    assert ", sealed" not in cli(*arguments, "--beacon", values[0])[1]
    assert ", sealed" in cli(*arguments, "--beacon", *values)[1]
    assert "has this beacon value" in cli(*arguments, "--beacon", "0" * 64)[2]


def test_seal_applies_to_unnamed_suspect_with_larger_correction(
    audit, start_toy_server, sealed_audit, tmp_path
):
    owner, _ = sealed_audit
    unnamed_endpoint = start_toy_server(make_memorizing_model(owner.release), access="logprobs")
    (row,) = audit(unnamed_endpoint, owner, max_queries=None, alpha=0.05)["owners"]
    assert row["verdict"] == "detected"
    assert row["sealed"] is True
    # Two windows, the second audit, two shares for suspects, the unnamed ones, 16 methods and five slopes.
    expected_correction = 2 * 6 * 2 * 1_000_000 * 16 * 5
    assert row["p_value"] / min(test["p_value"] for test in row["tests"]) == pytest.approx(
        expected_correction
    )
    assert "does not name" in " ".join(watershed.verify(tmp_path / "out", owner.key, owner.ledger).unchecked)


def test_failed_queries_under_a_seal_count_against_the_owner(audit, sealed_audit):
    owner, endpoint = sealed_audit

    def count_kept_words(text):
        return max(sum(map(str.__eq__, text.split(), original.split())) for original in owner.originals)

    failing_twins = sorted(owner.private_twins, key=count_kept_words)[-25:]
    complete_row = audit(endpoint, owner, max_queries=None)["owners"][0]
    endpoint.fault = lambda body: (400, {}) if body["prompt"] in failing_twins else None
    row = audit(endpoint, owner, max_queries=None)["owners"][0]
    assert row["counted_against"] == 25
    for test, complete_test in zip(row["tests"], complete_row["tests"], strict=True):
        assert test["z"] <= complete_test["z"]


def test_rows_missing_from_sqlite_index_are_still_sampled(audit, sealed_audit, tmp_path):
    owner, endpoint = sealed_audit
    expected = read_bundle(tmp_path / "out").results["owners"][0]["tests"]
    # Give the table the pages of an index that lacks half of its rows.
    execute_sql(
        owner.ledger,
        "CREATE INDEX partial_index ON passages (id) WHERE rowid % 2",
        "PRAGMA writable_schema = ON",
        "UPDATE sqlite_schema SET rootpage = (SELECT rootpage FROM sqlite_schema "
        "WHERE name = 'partial_index') "
        "WHERE name = 'sqlite_autoindex_passages_1'",
        "DELETE FROM sqlite_schema WHERE name = 'partial_index'",
    )
    with closing(sqlite3.connect(owner.ledger)) as connection:
        assert len(connection.execute("SELECT id FROM passages ORDER BY id").fetchall()) == 30
    assert audit(endpoint, owner, max_queries=None)["owners"][0]["tests"] == expected
    assert get_verdicts(watershed.verify(tmp_path / "out", owner.key, owner.ledger).results) == [
        "not_detected"
    ]


def test_sealed_audit_is_independent_of_release_order_and_batches(audit, sealed_audit, tmp_path):
    owner, endpoint = sealed_audit
    expected = read_bundle(tmp_path / "out").results["owners"][0]["tests"]
    execute_sql(
        owner.ledger,
        "UPDATE releases SET rowid = -rowid, batch = passage",
        "UPDATE passages SET rowid = -rowid",
    )
    assert audit(endpoint, owner, max_queries=None)["owners"][0]["tests"] == expected


def assert_fails_or_keeps_its_verdict(bundle, owner, ledger, expected):
    try:
        rows = watershed.verify(bundle, owner.key, ledger).results["owners"]
    except WatershedError:
        return
    (row,) = rows
    assert row["verdict"] == expected["verdict"]
    assert row["p_value"] == expected["p_value"]


def test_any_edit_to_a_sealed_ledger_fails_or_keeps_the_verdict(sealed_audit, tmp_path):
    owner, _ = sealed_audit
    (expected,) = read_bundle(tmp_path / "out").results["owners"]
    ledger_bytes = owner.ledger.read_bytes()
    with closing(sqlite3.connect(owner.ledger)) as connection:
        columns = connection.execute(
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND t.sql NOT LIKE '%WITHOUT ROWID'"
        ).fetchall()
    values = [
        "NULL",
        "0",
        "1",
        "-1",
        "''",
        "'[]'",
        "'{}'",
        "x'ff'",
        "CAST(x'ff' AS TEXT)",
        "replace(COLUMN, '1', '2')",
    ]
    edited_ledger = tmp_path / "edited.ledger"

    @given(st.sampled_from(columns), st.sampled_from([*values, "DELETE"]), st.sampled_from([1, 2, 50]))
    def check_cell_edit(column, value, rowid):
        table, name = column
        edited_ledger.write_bytes(ledger_bytes)
        if value == "DELETE":
            statement = f"DELETE FROM {table}"
        else:
            expression = value.replace("COLUMN", name)
            statement = f"UPDATE OR IGNORE {table} SET {name} = {expression}"
        execute_sql(edited_ledger, f"{statement} WHERE rowid = {rowid}")
        assert_fails_or_keeps_its_verdict(tmp_path / "out", owner, edited_ledger, expected)

    @given(st.sampled_from([index for index, byte in enumerate(ledger_bytes) if byte]), st.integers(0, 7))
    def check_bit_flip(index, bit):
        edited_ledger.write_bytes(flip_bit(ledger_bytes, index, bit))
        assert_fails_or_keeps_its_verdict(tmp_path / "out", owner, edited_ledger, expected)

    check_cell_edit()
    check_bit_flip()


def iter_json_paths(value, path=()):
    """Yield the path of every value within the JSON `value`."""
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list):
        children = enumerate(value)
    else:
        return
    for key, child in children:
        yield (*path, key)
        yield from iter_json_paths(child, (*path, key))


def test_any_edit_to_a_bundle_by_its_owner_fails_or_keeps_the_verdict(sealed_audit, tmp_path):
    """The test re-signs the edited bundle, and updates the ledger's audit record to match it."""
    owner, _ = sealed_audit
    bundle = read_bundle(tmp_path / "out")
    (expected,) = bundle.results["owners"]
    documents = {name: json.loads(bundle.members[name]) for name in ("protocol.json", "results.json")}
    keys = read_keys([owner.key])

    @given(
        st.sampled_from([path for path in iter_json_paths(documents) if len(path) > 1]),
        st.sampled_from([None, False, 0, 1, 10**6, 1e-30, "", "detected", [], {}]),
    )
    def check_edit(path, value):
        edited = deepcopy(documents)
        reduce(getitem, path[:-1], edited)[path[-1]] = value
        members = bundle.members | {name: json.dumps(content).encode() for name, content in edited.items()}
        ledger = shutil.copyfile(owner.ledger, tmp_path / "edited.ledger")
        try:
            (tmp_path / "edited.zip").write_bytes(pack_bundle(members, bundle.answers, keys))
            plan = json.dumps(edited["protocol.json"]["owners"][0])
        except (ValueError, IndexError):
            return
        with closing(sqlite3.connect(ledger)) as connection, connection:
            connection.execute("UPDATE audits SET terms = ?", [plan])
        assert_fails_or_keeps_its_verdict(tmp_path / "edited.zip", owner, ledger, expected)

    check_edit()


def test_changed_report_beside_bundle_fails_verification(audit, start_toy_server, ash, tmp_path):
    audit(start_toy_server(make_memorizing_model(ash.originals)), ash)
    (tmp_path / "out/report.html").write_text("Guilty")
    with pytest.raises(WatershedError, match=r"report\.html differs"):
        watershed.verify(tmp_path / "out", ash.key, ash.ledger)


def test_earlier_bundle_is_verified(audit, start_toy_server, ash, tmp_path):
    endpoint = start_toy_server(make_memorizing_model(ash.originals))
    audit(endpoint, ash)
    forged_path = forge_bundle(
        tmp_path / "out", lambda bundle: bundle.results["owners"][0].update(verdict="detected"), [ash.key]
    )
    with pytest.raises(WatershedError, match="do not match the results"):
        audit(endpoint, ash, before=forged_path)
    with mock.patch("watershed.auditing.verification.check_bundle"):
        audit(endpoint, ash, before=forged_path)
    with pytest.raises(WatershedError, match=r"results in before\.zip in .* do not match the results"):
        watershed.verify(tmp_path / "out", ash.key, ash.ledger)


def test_key_with_changed_owner_is_rejected(tmp_path):
    """The fingerprint of key format version 1 does not cover the owner."""
    directory = shutil.copytree(Path(__file__).parents[1] / "stored/v1/audit", tmp_path / "stored")
    (directory / "key.json").write_text((directory / "key.json").read_text().replace("Ash", "Birch"))
    with pytest.raises(WatershedError, match="requires a different key, of owner 'Ash'"):
        watershed.export_prompts(directory / "key.json", directory / "Ash.ledger", tmp_path / "prompts.csv")
    with pytest.raises(WatershedError, match="a key for 'Ash'"):
        watershed.verify(directory / "text.zip", directory / "key.json", directory / "Ash.ledger")


def test_new_statement_field_with_default_preserves_commitments(sealed_audit, tmp_path, monkeypatch):
    class ExtendedStatement(seals.SealStatement):
        new_field: int = 0

    owner, _ = sealed_audit
    monkeypatch.setattr(seals, "SealStatement", ExtendedStatement)
    assert len(watershed.verify(tmp_path / "out", owner.key, owner.ledger).seals) == 2
