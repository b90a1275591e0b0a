"""Tests `watershed audit` on toy models: verdicts, royalties, budgets and validation errors."""

import json
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest

import watershed
from tests.support.auditing import copy_owner, execute_sql, get_sent_prompts, get_test_names, get_verdicts
from tests.support.inputs import make_keys
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model, make_non_member_models
from watershed import WatershedError
from watershed.auditing.power import estimate_sample_sizes


@pytest.mark.parametrize(
    ("access", "expected_test"),
    [
        ("logprobs", "twin_logprob"),
        ("top_logprobs", "twin_top"),
        ("text", "twin_text"),
        ("chat", "twin_text"),
    ],
)
def test_strongest_supported_test_detects_only_the_member(
    audit, start_toy_server, ash, birch, access, expected_test
):
    endpoint = start_toy_server(make_memorizing_model(ash.release + birch.originals), access=access)
    results = audit(endpoint, ash, birch)
    assert get_verdicts(results) == ["detected", "not_detected"]
    assert get_test_names(results) == [expected_test]
    assert len(get_sent_prompts(endpoint)) <= 340
    assert results["attribution"] == "Ash"
    assert [(row["low"], row["share"], row["high"]) for row in results["royalties"]] == [(1, 1, 1), (0, 0, 0)]


def test_royalty_shares_follow_training_data_and_are_zero_without_detection(
    audit, start_toy_server, ash, birch
):
    model = make_memorizing_model(ash.release + birch.release[:50] + birch.originals[50:])
    results = audit(start_toy_server(model, access="logprobs"), ash, birch, alpha=0.05)
    ash_royalty, birch_royalty = results["royalties"]
    assert birch_royalty["low"] > 0
    assert birch_royalty["low"] < birch_royalty["share"]
    assert birch_royalty["share"] < birch_royalty["high"]
    assert birch_royalty["high"] < ash_royalty["share"]
    assert ash_royalty["share"] == pytest.approx(1 - birch_royalty["share"])

    results = audit(start_toy_server(make_memorizing_model(ash.originals)), ash, birch)
    assert results["attribution"] is None
    assert [row["high"] for row in results["royalties"]] == [0, 0]


def test_correction_grows_with_each_audit_and_sent_twins_disable_key_test(
    audit, start_toy_server, ash, tmp_path
):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    audit(endpoint, ash, tests=["key"])
    expected_prompts = {" ".join(text.split()[:6]) for text in ash.originals}
    assert set(get_sent_prompts(endpoint)) == expected_prompts
    for audit_number, expected_tests in [(2, ["key", "twin_text"]), (3, ["twin_text"])]:
        results = audit(endpoint, ash, tests=["key", "twin_text"])
        (row,) = results["owners"]
        assert row["audit_number"] == audit_number
        assert get_test_names(results) == expected_tests
        expected_correction = len(expected_tests) * audit_number * (audit_number + 1)
        assert row["p_value"] / row["tests"][-1]["p_value"] == pytest.approx(expected_correction)
    with pytest.raises(WatershedError, match="sent marked text to a suspect"):
        audit(endpoint, ash, tests=["key"])
    with closing(sqlite3.connect(ash.ledger)) as ledger:
        assert ledger.execute("SELECT DISTINCT recipient FROM sent").fetchall() == [(f"toy@{endpoint.url}",)]
    assert len(list((tmp_path / "out/earlier").iterdir())) == 2


def test_queries_are_independent_of_coins_and_originals_are_sent_first(
    audit, start_toy_server, ash, tmp_path, monkeypatch
):
    flipped_owner = copy_owner(ash, tmp_path / "flipped")
    execute_sql(
        flipped_owner.ledger,
        "UPDATE passages SET published = 1 - published WHERE json_array_length(rewrites) = 2",
    )
    first_endpoint = start_toy_server(make_memorizing_model([]))
    second_endpoint = start_toy_server(make_memorizing_model([]))
    audit(first_endpoint, ash, concurrency=1, tests=["key", "twin_text"])
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "flipped"))
    with pytest.raises(WatershedError, match="was changed"):
        audit(second_endpoint, flipped_owner, concurrency=1, tests=["key", "twin_text"])
    prompts = [prompt for prompt, _ in first_endpoint.answered]
    assert prompts == [prompt for prompt, _ in second_endpoint.answered]
    for prompt in get_sent_prompts(first_endpoint)[:8]:
        assert any(text.startswith(prompt) for text in ash.originals)


def test_verdict_is_inconclusive_once_no_audits_remain(audit, start_toy_server, tmp_path):
    owner = make_owner(tmp_path, "Ash", passage_count=15)
    endpoint = start_toy_server(make_memorizing_model(owner.originals), access="logprobs")
    rows = [audit(endpoint, owner, tests=["twin_logprob"])["owners"][0] for _ in range(6)]
    remaining_count = rows[0]["audits_left"]
    assert 0 < remaining_count < 5
    assert [row["audits_left"] for row in rows] == [max(remaining_count - index, 0) for index in range(6)]
    expected_verdicts = ["not_detected"] * (remaining_count + 1) + ["inconclusive"] * (5 - remaining_count)
    assert [row["verdict"] for row in rows] == expected_verdicts


def test_dry_run_sends_nothing_and_predicts_query_cost(cli, audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    ledger_bytes = ash.ledger.read_bytes()
    owner_options = ["--key", ash.key, "--ledger", ash.ledger]
    args = ["audit", *owner_options, "--openai", endpoint.url, "--name", "toy", "--dry-run"]
    _, stdout, _ = cli(*args)
    assert "unpublished" in stdout
    assert "9 times in 10" in stdout
    _, stdout, _ = cli(*args, "--max-queries", 170, "--json")
    costs = {cost["access"]: cost for cost in json.loads(stdout)["costs"]}
    assert endpoint.answered == []
    assert ash.ledger.read_bytes() == ledger_bytes

    audit(endpoint, ash)
    sent_prompts = get_sent_prompts(endpoint)
    assert costs["text"]["queries"] == len(sent_prompts)
    assert costs["text"]["prompt_tokens"] == len(" ".join(sent_prompts).split())


@pytest.mark.parametrize(
    ("unlearned_model", "expected_verdict"),
    [
        ("release", "residual"),
        ("originals", "removed"),
        ("one word", "damaged"),
        ("private twins", "over_unlearned"),
    ],
)
def test_unlearning_is_judged_against_an_earlier_bundle(
    audit, start_toy_server, ash, tmp_path, unlearned_model, expected_verdict
):
    with closing(sqlite3.connect(ash.ledger)) as ledger:
        rows = ledger.execute("SELECT rewrites FROM passages").fetchall()
    twins = [text for (rewrites_json,) in rows for text in json.loads(rewrites_json)]
    models = {
        "release": make_memorizing_model(ash.release),
        "originals": make_memorizing_model(ash.originals),
        "one word": make_non_member_models([])["repeats one word"],
        "private twins": make_memorizing_model(sorted(set(twins) - set(ash.release))),
    }
    endpoint = start_toy_server(models["release"])
    audit(endpoint, ash, max_queries=500)
    endpoint.model = models[unlearned_model]
    (row,) = audit(endpoint, ash, max_queries=500, before=tmp_path / "out")["unlearning"]
    assert row["verdict"] == expected_verdict
    if unlearned_model == "one word":
        # Its answers are boilerplate, so no pair is left to bound the signal.
        assert row["signal_left_at_most"] is None
    else:
        assert (row["signal_left_at_most"] >= 1) == (unlearned_model == "release")


def test_names_are_escaped_and_outputs_contain_no_private_data(cli, start_toy_server, tmp_path):
    owner = make_owner(tmp_path, "<script>\x1b[2J")
    endpoint = start_toy_server(make_memorizing_model(owner.release), names=["<img src=x>"])
    owner_options = ["--key", owner.key, "--ledger", owner.ledger]
    suspect_options = ["--openai", endpoint.url.removesuffix("/v1"), "--name", "<b>"]
    status, stdout, _ = cli(
        "audit", *owner_options, *suspect_options, "--out", tmp_path / "out", "--max-queries", 200
    )
    assert status == 0
    assert "\x1b" not in stdout
    assert "detected" in stdout.split()
    report = (tmp_path / "out/report.html").read_text()
    for markup in ("<script", "<img", "<b>@"):
        assert markup not in report
    for original in owner.originals:
        assert original[:20] not in report
    for expected_text in ("&lt;script&gt;", "&lt;img", "retrieves the text", "honest owner"):
        assert expected_text in report
    with zipfile.ZipFile(tmp_path / "out/bundle.zip") as bundle:
        secret = json.loads(owner.key.read_text())["secret"].encode()
        assert not any(secret in bundle.read(name) for name in bundle.namelist())


def test_invalid_options_raise_errors_and_leave_ledger_unchanged(
    audit, start_toy_server, ash, birch, tmp_path
):
    endpoint = start_toy_server(make_memorizing_model([]), names=["a", "b"])
    ledger_bytes = ash.ledger.read_bytes()
    (tmp_path / "existing").mkdir()
    (tmp_path / "existing/report.html").touch()
    for owner, options, message in [
        (ash, {}, "lists no model 'toy'"),
        (ash, {"name": "a", "tests": ["twin_logprob"]}, "does not support the test"),
        (ash, {"max_queries": 1}, "must be at least 2, got 1"),
        (ash, {"tgi": endpoint.url}, "specify exactly one of"),
        (ash, {"openai": "http://me:password@127.0.0.1/v1"}, "with no password"),
        (ash, {"published_before": "01/02/2026"}, "must be a date as YYYY-MM-DD"),
        (ash, {"name": "a", "published_before": "2020-01-01"}, "has no release before 2020-01-01"),
        (ash, {"smallest_effect": 0.4}, "smallest_effect: should be greater than or equal to 0.5"),
        (ash, {"alpha": 2}, "alpha: should be less than 1"),
        (ash, {"api_key_variable": "UNSET_VARIABLE"}, "is not set"),
        (ash, {"out": tmp_path / "existing"}, "would replace"),
        (replace(ash, ledger=birch.ledger), {}, r"Birch\.ledger requires a different key"),
        (replace(ash, ledger=ash.key), {}, r"Ash\.key cannot be used as a ledger"),
        (replace(ash, ledger=tmp_path / "none"), {}, "There is no ledger"),
    ]:
        with pytest.raises(WatershedError, match=message):
            audit(None, owner, **(endpoint.suspect | options))
    with pytest.raises(WatershedError, match="Pass it with --ledger"):
        watershed.audit(ash.key, out=tmp_path / "out", **endpoint.suspect)
    assert ash.ledger.read_bytes() == ledger_bytes


def test_required_pairs_grow_with_less_access_and_with_audit_number(key_tokenizer):
    def estimate_pairs(audit_number):
        rows = estimate_sample_sizes(make_keys(1, "kgw", key_tokenizer), 0.001, audit_number=audit_number)
        return [row["pairs"] for row in rows if row["training"] == "one epoch"]

    first_counts = estimate_pairs(1)
    assert first_counts == sorted(set(first_counts))
    for first_count, later_count in zip(first_counts, estimate_pairs(300), strict=True):
        assert first_count < later_count
