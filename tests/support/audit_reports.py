"""Builds the protocol and the results of an audit without running one, and renders their report."""

from watershed.ledger.protocol import AuditProtocol, OwnerTestPlan, Work
from watershed.statistics.effects import EXPECTED_EFFECTS
from watershed_services.evaluator.report.rendering import render_page

WORKS = [
    Work(label="Harbour dredging is delayed", released="2026-03-02T09:00:00+00:00", pair_count=1400),
    Work(label="https://planet.example/budget", released="2026-11-30T23:59:00+00:00", pair_count=1100),
]


def make_test(name="twin_logprob", p_value=0.4, **fields):
    """Return an item of an owner's `tests`, with `fields` overriding the defaults."""
    defaults = {"exact": True, "z": 0.2, "evidence": 2480, "tried": 2500}
    return {"name": name, "p_value": p_value} | defaults | fields


def make_bound(test="twin_logprob", at_most=0.518):
    """Return the `bound` of an owner whose twin test is `test`."""
    return {"test": test, "pairs": 2500, "effect": 0.502, "at_most": at_most, "confidence": 0.95}


def make_owner(verdict, owner="Daily Planet", plan=None, **fields):
    """Return an owner's plan and its row of the results. `plan` and `fields` override their defaults."""
    plan_defaults = {"owner": owner, "key": "k", "twin_test": "twin_logprob", "uses_sites": True, "number": 1}
    test_plan = OwnerTestPlan(**plan_defaults | (plan or {}))
    p_value = 3.4e-7 if verdict == "detected" else 0.8
    row = {
        "owner": owner,
        "verdict": verdict,
        "p_value": p_value,
        "tests": [make_test(test_plan.twin_test, p_value / 2, window=2500)] if test_plan.twin_test else [],
        "note": "",
        "sealed": bool(test_plan.seals),
        "audit_number": test_plan.number,
        "audits_left": 1_000_000,
        "queries": {"answered": 5000, "error": 0, "refusal": 0, "empty": 0},
        "counted_against": 0,
        "complete": True,
        "stopped_early": False,
        "bound": make_bound(test_plan.twin_test)
        if verdict == "not_detected" and test_plan.twin_test
        else None,
    }
    return test_plan, row | fields


def render_report(*owners, protocol=None, **fields):
    """Return the HTML report of `owners` from `make_owner`. `protocol` and `fields` override the defaults."""
    protocol_defaults = {
        "format_version": 2,
        "id": "5f0c1d2e3a4b5c6d7e8f90a1b2c3d4e5",
        "started": "2027-01-09T14:05:00+00:00",
        "suspect": "model@http://localhost:8080/v1",
        "alpha": 0.001,
        "access": {"logprobs": True, "prompt_form": "completion", "passed_control": True},
        "owners": [plan for plan, _ in owners],
        "works": {plan.owner: WORKS for plan, _ in owners if plan.twin_test},
    }
    audit_protocol = AuditProtocol(**protocol_defaults | (protocol or {}))
    detected_names = [row["owner"] for _, row in owners if row["verdict"] == "detected"]
    results = {
        **audit_protocol.model_dump(include={"id", "started", "suspect", "alpha", "access"}),
        "owners": [row for _, row in owners],
        "attribution": detected_names[0] if detected_names else None,
        "royalties": [],
        "unlearning": [],
        "controls": {"asked": 16, "passed": 15, "usable": True},
        "commonest_error": None,
        "expected_effects": [effect._asdict() for effect in EXPECTED_EFFECTS],
    }
    return render_page("audit-v2", results | fields, "", {}, protocol=audit_protocol)
