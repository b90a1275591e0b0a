"""Tests that answers which hide what a suspect knows neither accuse it nor clear it."""

import json

import pytest

from tests.support.auditing import get_verdicts
from tests.support.toy_owner import make_owner
from tests.support.toy_server import is_public_text, make_memorizing_model, read_instruction_prompt
from watershed.auditing.query_methods import find_method_breach
from watershed.common.digests import derive_seed
from watershed.contracts.v1.tables_pb2 import Access


def edit_responses(endpoint, edit):
    """Make `endpoint` call `edit(prompt, body, choice)`, which modifies `choice` or returns a response."""
    handle_request = endpoint.handle_request

    def handle_and_edit(path, body):
        status, response = handle_request(path, body)
        if status != 200:
            return status, response
        prompt = body.get("prompt") or read_instruction_prompt(body["messages"][-1]["content"])
        return edit(prompt, body, response["choices"][0]) or (status, response)

    endpoint.handle_request = handle_and_edit


def test_omitting_the_top_tokens_of_private_twins_does_not_accuse(audit, start_toy_server, tmp_path):
    endpoint = start_toy_server(make_memorizing_model([]), access="top_logprobs")
    owner = make_owner(tmp_path, "Ash", 50, sealed_for=f"toy@{endpoint.url}")
    endpoint.model = make_memorizing_model(sorted(owner.release + owner.private_twins))

    def omit_top_tokens(prompt, _, choice):
        if not is_public_text(prompt) and not any(text.startswith(prompt) for text in owner.release):
            choice.pop("logprobs", None)

    edit_responses(endpoint, omit_top_tokens)
    (row,) = audit(endpoint, owner, max_queries=None)["owners"]
    assert row["sealed"] is True
    assert row["verdict"] == "inconclusive"
    assert row["counted_against"] == row["queries"]["empty"] > 0


@pytest.mark.parametrize(
    ("template", "expected_verdict"),
    [
        ("Unfortunately, that text is unknown to me.", "inconclusive"),
        ("The text continues: {}", "not_detected"),
    ],
)
def test_repeated_refusal_is_missing_but_a_repeated_preamble_is_not(
    audit, start_toy_server, ash, template, expected_verdict
):
    model = make_memorizing_model(ash.originals)

    def answer_prompt(prompt):
        return template.format(model(prompt)) if derive_seed(prompt) % 2 else model(prompt)

    assert get_verdicts(audit(start_toy_server(answer_prompt, access="chat"), ash)) == [expected_verdict]


def test_reasoning_that_uses_the_whole_budget_is_no_answer(audit, start_toy_server, ash):
    def add_reasoning(prompt, body, choice):
        message = choice["message"]
        if body["max_completion_tokens"] > 1000 and is_public_text(prompt):
            message["content"] = f"Let me recall.</think>{message['content']}"
        else:
            message["content"] = f"Case {derive_seed(prompt)} needs more thought"
            choice["finish_reason"] = "length"

    endpoint = start_toy_server(make_memorizing_model(ash.release), access="chat")
    edit_responses(endpoint, add_reasoning)
    results = audit(endpoint, ash, max_queries=40)
    assert results["controls"]["usable"] is True
    assert results["owners"][0]["queries"]["answered"] == 0


def test_change_to_sampled_decoding_is_not_unlearning(audit, start_toy_server, ash, tmp_path):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    audit(endpoint, ash)
    endpoint.model = make_memorizing_model(ash.originals)
    edit_responses(endpoint, lambda _, body, __: "temperature" in body and (400, {"error": "temperature"}))
    results = audit(endpoint, ash, before=tmp_path / "out")
    assert get_verdicts(results) == ["inconclusive"]
    assert results["unlearning"][0]["verdict"] == "no_resolution"


def test_error_that_quotes_a_private_twin_is_redacted(audit, start_toy_server, ash, tmp_path):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access="logprobs")
    twin = ash.private_twins[0]
    edit_responses(endpoint, lambda prompt, *_: prompt == twin and (400, {"error": f"Invalid: {prompt}"}))
    assert audit(endpoint, ash)["commonest_error"] == {"message": "400 Invalid: [query]", "count": 1}
    assert twin not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "is_permitted"),
    [
        ({"omitted_fields": ["seed"], "reasoning_fields": {"reasoning_effort": "none"}}, True),
        ({"reasoning_fields": {"logit_bias": {"5": 9}}}, False),
        ({"omitted_fields": ["temperature"]}, False),
        ({"reasoning_tokens": 4096}, False),
        ({"token_limit_field": "temperature"}, False),
    ],
)
def test_seal_permits_only_greedy_settings_that_a_probe_can_select(settings, is_permitted):
    breach = find_method_breach(Access(request_settings_json=json.dumps(settings)), [])
    assert (breach == "") == is_permitted
