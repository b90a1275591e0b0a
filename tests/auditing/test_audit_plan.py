"""`audit --dry-run` counts the probe and the controls, and prices each access level and prompt form."""

import pytest

import watershed
from tests.support.canaries import make_canary_owner
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model
from watershed.canaries.answers import QUESTION_CONTROLS
from watershed.errors import WatershedError
from watershed.ledger.protocol import MAX_PROBE_QUERIES
from watershed.watermark.controls import CONTROLS


@pytest.fixture
def owner(tmp_path, seeded_audits):
    return make_owner(tmp_path, "Ash", passage_count=24)


def test_totals_add_the_probe_and_the_controls_and_have_prices(owner):
    plan = watershed.audit_plan(owner.key, owner.ledger, input_price=2, output_price=10)
    assert [(total.access, total.prompt_form) for total in plan.totals] == [
        ("logprobs", "completion"),
        ("top_logprobs", "completion"),
        ("text", "completion"),
        ("chat", "prefill"),
        ("chat", "instruction"),
    ]
    for total, cost in zip(plan.totals, plan.costs, strict=True):
        control_queries = len(CONTROLS) * (2 if cost.whole_twins else 1)
        assert total.queries == cost.queries + control_queries + MAX_PROBE_QUERIES
        assert total.price == pytest.approx((2 * total.prompt_tokens + 10 * total.completion_tokens) / 1e6)
    text, prefill, instruction = plan.costs[2:]
    assert text.prompt_tokens < prefill.prompt_tokens
    assert prefill.completion_tokens < instruction.completion_tokens


def test_total_covers_the_queries_that_the_audit_sends(owner, audit, start_toy_server):
    endpoint = start_toy_server(make_memorizing_model(owner.release))
    plan = watershed.audit_plan(owner.key, owner.ledger, max_queries=100, **endpoint.suspect)
    audit(endpoint, owner, max_queries=100)
    total = next(total for total in plan.totals if total.access == "text")
    assert total.queries - MAX_PROBE_QUERIES < len(endpoint.answered) <= total.queries


def test_futility_check_is_announced_and_doubles_the_controls(tmp_path, seeded_audits):
    owner = make_owner(tmp_path, "Ash", passage_count=200)
    plan = watershed.audit_plan(owner.key, owner.ledger, tests=["twin_logprob"], smallest_effect=0.7)
    (cost,) = plan.costs
    assert 0 < cost.interim_pairs < cost.pairs
    assert plan.totals[0].queries == cost.queries + 4 * len(CONTROLS) + MAX_PROBE_QUERIES
    assert plan.totals[0].price is None


def test_canary_queries_and_their_controls_are_counted(tmp_path):
    owner = make_canary_owner(tmp_path)
    owner.write_canaries()
    plan = watershed.audit_plan(owner.key, owner.ledger, max_queries=30)
    assert {(cost.canary_facts, cost.queries) for cost in plan.costs} == {(30, 30)}
    assert {total.queries for total in plan.totals} == {30 + len(QUESTION_CONTROLS) + MAX_PROBE_QUERIES}


def test_command_prints_prices_and_warns_of_reasoning(cli, owner):
    arguments = ["--key", owner.key, "--ledger", owner.ledger, "--input-price", 1e6, "--output-price", 0]
    _, stdout, _ = cli("audit", *arguments, "--dry-run")
    line = next(line for line in stdout.splitlines() if line.startswith("With chat access, by prefill"))
    token_count = line.split(" tokens in")[0].split()[-1]
    assert line.endswith(f"Price: about {token_count}.00")
    assert "Reasoning tokens come on top" in stdout


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"input_price": 1}, "specify both input_price and output_price"),
        ({"input_price": -1, "output_price": 1}, "input_price: should be greater than or equal to 0"),
        ({"input_price": 1, "output_price": float("nan")}, "output_price: should be"),
    ],
)
def test_invalid_prices_are_refused(prices, message):
    with pytest.raises(WatershedError, match=message):
        watershed.audit_plan("keys", "ledger", **prices)
