"""Tests that `not_detected` requires a suspect that passes the positive controls throughout the audit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import watershed
from tests.support.auditing import get_sent_prompts, get_verdicts
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed.auditing.queries import mix_controls
from watershed.contracts.v1.tables_pb2 import Prompt
from watershed.watermark.controls import CONTROLS, Control


@given(st.lists(st.text("abc", min_size=1), min_size=1, max_size=200))
def test_controls_divide_the_queries_into_equal_parts(query_ids):
    mixed_queries = mix_controls(
        [Prompt(id=query_id, owner="Ash") for query_id in query_ids], Control.make_prompt
    )
    assert [row.id for row in mixed_queries if row.owner] == sorted(query_ids)
    assert [row.id for row in mixed_queries if not row.owner] == [control.id for control in CONTROLS]
    parts = "".join("q" if row.owner else " " for row in mixed_queries).split(" ")[:-1]
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_failed_control_stops_before_the_ledger_changes_unless_skipped(audit, start_toy_server, ash, birch):
    endpoint = start_toy_server(make_memorizing_model(ash.release), has_public_knowledge=False)
    ledger_bytes = ash.ledger.read_bytes()
    with pytest.raises(WatershedError, match="control"):
        audit(endpoint, ash)
    assert ash.ledger.read_bytes() == ledger_bytes
    assert get_sent_prompts(endpoint) == []
    assert get_verdicts(audit(endpoint, ash, birch, skip_control=True)) == ["detected", "inconclusive"]


@pytest.mark.parametrize("access", ["text", "logprobs"])
def test_change_of_behaviour_in_mid_audit_is_inconclusive(audit, start_toy_server, ash, tmp_path, access):
    endpoint = start_toy_server(make_memorizing_model(ash.originals), access=access)

    def lose_public_knowledge(_):
        endpoint.has_public_knowledge = len(get_sent_prompts(endpoint)) < 90

    endpoint.fault = lose_public_knowledge
    results = audit(endpoint, ash, concurrency=1)
    assert get_verdicts(results) == ["inconclusive"]
    assert results["controls"]["usable"] is False
    assert results["owners"][0]["bound"] is None
    assert watershed.verify(tmp_path / "out", ash.key, ash.ledger).results == results


def test_results_name_the_commonest_error(audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.originals), access="logprobs")
    status_by_twin = dict.fromkeys(ash.private_twins[:5], 413) | dict.fromkeys(ash.private_twins[5:7], 400)
    endpoint.fault = lambda body: body["prompt"] in status_by_twin and (status_by_twin[body["prompt"]], {})
    error = audit(endpoint, ash)["commonest_error"]
    assert "413" in error["message"]
    assert error["count"] == 5
