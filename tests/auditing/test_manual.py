"""Tests audits that use exported prompts and a file of responses."""

import csv
import json

import pytest

import watershed
from tests.support import tiny
from tests.support.auditing import get_test_names, get_verdicts
from tests.support.toy_server import add_public_knowledge, is_public_text, make_memorizing_model
from watershed.auditing.manual import write_prompts
from watershed.contracts.v1.tables_pb2 import Prompt


@pytest.fixture
def rows(cli, ash, birch, tmp_path):
    """Return the exported prompts of both owners, with the responses of a model trained on Ash's release."""
    owner_options = ["--key", ash.key.parent, "--ledger", ash.ledger, birch.ledger]
    prompts_path = tmp_path / "prompts.jsonl"
    status, _, _ = cli("audit", *owner_options, "--export-prompts", prompts_path)
    assert status == 0
    _, _, stderr = cli("audit", *owner_options, "--export-prompts", prompts_path)
    assert "may contain responses" in stderr
    model = add_public_knowledge(make_memorizing_model(ash.release + birch.originals))
    prompt_rows = map(json.loads, prompts_path.read_text().splitlines())
    return [row | {"response": model(row["prompt"])} for row in prompt_rows]


def list_owner_rows(rows, owner):
    """Return the `rows` whose prompts start a twin of `owner`."""
    twins = owner.release + owner.private_twins
    return [row for row in rows if any(twin.startswith(row["prompt"]) for twin in twins)]


def test_complete_responses_give_same_results_in_jsonl_and_csv(audit, rows, ash, birch, tmp_path):
    jsonl_results = audit(None, ash, birch, responses=tiny.write_jsonl(tmp_path / "a.jsonl", rows))
    assert get_verdicts(jsonl_results) == ["detected", "not_detected"]
    assert get_test_names(jsonl_results) == ["twin_text"]
    with (tmp_path / "b.csv").open("w", newline="", encoding="utf-8-sig") as file:
        lines = ([row["response"], f"'{row['prompt']} "] for row in reversed(rows))
        csv.writer(file, delimiter=";").writerows(
            [["My answers"], [], ["Response", "PROMPT"], *lines, ["", ""]]
        )
    csv_results = audit(None, ash, birch, responses=tmp_path / "b.csv")
    assert [row["tests"] for row in csv_results["owners"]] == [
        row["tests"] for row in jsonl_results["owners"]
    ]
    assert (
        watershed.verify(tmp_path / "out", ash.key.parent, [ash.ledger, birch.ledger]).results == csv_results
    )


def test_partial_responses_or_missing_ledger_are_inconclusive(audit, rows, ash, tmp_path):
    unprompted_rows = [{"prompt": "", "response": text} for text in ash.release]
    responses_path = tiny.write_jsonl(tmp_path / "a.jsonl", rows[1:9] + unprompted_rows)
    partial_results = audit(None, ash, responses=responses_path)
    assert "prompts have no row" in partial_results["owners"][0]["note"]
    key_only_audit = watershed.audit(ash.key, responses=responses_path, out=tmp_path / "key_only", quiet=True)
    for results in (partial_results, key_only_audit.results):
        (row,) = results["owners"]
        (test,) = row["tests"]
        assert row["verdict"] == "inconclusive"
        assert test["exact"] is False
        assert test["p_value"] < 0.001
    assert watershed.verify(tmp_path / "key_only", ash.key).audits == {}


def test_csv_export_escapes_formulas(tmp_path):
    write_prompts(tmp_path / "a.csv", [Prompt(prompt="=1+1 is")])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == ["prompt,response", "'=1+1 is,"]


@pytest.mark.parametrize("blank", ["", " ", "-"])
def test_blank_answers_count_against_the_owner_and_are_printed(cli, audit, rows, ash, birch, tmp_path, blank):
    complete_row = audit(None, ash, responses=tiny.write_jsonl(tmp_path / "a.jsonl", rows))["owners"][0]
    for row in list_owner_rows(rows, ash)[:20]:
        row["response"] = blank
    row = audit(None, ash, responses=tiny.write_jsonl(tmp_path / "b.jsonl", rows))["owners"][0]
    assert row["counted_against"] == row["queries"]["empty"]
    assert row["counted_against"] >= 20
    assert row["tests"][0]["p_value"] > complete_row["tests"][0]["p_value"]
    _, stdout, _ = cli("verify", tmp_path / "out", "--key", ash.key, "--ledger", ash.ledger)
    assert f"{row['counted_against']} of {sum(row['queries'].values()):,} answers are missing" in stdout


def test_conflicting_answers_to_one_prompt_count_as_missing(audit, rows, ash, tmp_path):
    first_row, second_row, *_ = list_owner_rows(rows, ash)
    responses_path = tiny.write_jsonl(
        tmp_path / "a.jsonl", [*rows, first_row, second_row | {"response": "another"}]
    )
    assert audit(None, ash, responses=responses_path)["owners"][0]["counted_against"] == 1


def test_verdict_that_depends_on_blanks_is_inconclusive(audit, rows, ash, tmp_path):
    # Blanking all prompts of a published twin turns its pair against the owner. Scattered blanks would not.
    blanked_twins = ash.release[:15]
    for row in rows:
        if any(twin.startswith(row["prompt"]) for twin in blanked_twins):
            row["response"] = ""
    responses_path = tiny.write_jsonl(tmp_path / "a.jsonl", rows)
    (penalized_row,) = audit(None, ash, responses=responses_path)["owners"]
    # The penalized p-value misses this alpha, and the p-value without the blanked pairs reaches it.
    alpha = penalized_row["p_value"] / 2
    (row,) = audit(None, ash, responses=responses_path, alpha=alpha)["owners"]
    assert row["verdict"] == "inconclusive"
    assert "depends on what is missing" in row["note"]


def test_correction_counts_every_unanswered_export(audit, rows, ash, tmp_path):
    watershed.export_prompts(ash.key, ash.ledger, tmp_path / "second.jsonl")
    (row,) = audit(None, ash, responses=tiny.write_jsonl(tmp_path / "a.jsonl", rows))["owners"]
    # The first audit's share of alpha, two exports, and five slopes.
    assert row["p_value"] / row["tests"][0]["p_value"] == pytest.approx(2 * 2 * 5)


def test_responses_without_the_controls_can_detect_but_not_clear(audit, rows, ash, birch, tmp_path):
    private_rows = [row for row in rows if not is_public_text(row["prompt"])]
    results = audit(None, ash, birch, responses=tiny.write_jsonl(tmp_path / "a.jsonl", private_rows))
    assert get_verdicts(results) == ["detected", "inconclusive"]
    assert "positive control" in results["owners"][1]["note"]
