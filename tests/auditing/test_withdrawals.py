"""Audits and verification of a ledger with withdrawn documents."""

import json
from unittest import mock

import pytest

import watershed
from tests.support.stub_gate import make_seeded_owner, use_stub_gate
from tests.support.substitution import make_articles, make_ngram_model
from tests.support.toy_server import run_toy_server
from watershed import WatershedError
from watershed.auditing import test_selection
from watershed.ledger.audit_log import list_unanswered_exports
from watershed.ledger.database import open_ledger
from watershed.watching import workflow as watch_workflow
from watershed.watermark.key_file import read_keys

BEACON_VALUE = "ab" * 16


@pytest.fixture
def owner(tmp_path):
    with use_stub_gate():
        yield make_seeded_owner(tmp_path)


@pytest.fixture
def endpoint(owner):
    """A server whose model has learned the release of `owner`."""
    owner.mark(make_articles(28))
    with run_toy_server(make_ngram_model(owner.read_release())) as member_endpoint:
        yield member_endpoint


def withdraw_first(owner, count):
    labels = [f"corpus.jsonl:{number}" for number in range(1, count + 1)]
    watershed.withdraw(owner.key, owner.ledger, labels=labels)


def run_audit(owner, endpoint, name="audit", **options):
    endpoint.answered.clear()
    output_directory = owner.directory / name
    return watershed.audit(
        owner.key, owner.ledger, out=output_directory, quiet=True, **endpoint.suspect, **options
    )


def get_row(audit):
    return audit.results["owners"][0]


def has_sent_first_article(endpoint):
    return any("district 0 " in prompt for prompt, _ in endpoint.answered)


@pytest.mark.parametrize("access", ["logprobs", "text"])
def test_withdrawn_pairs_are_not_sent_and_count_against_the_owner(owner, endpoint, access):
    endpoint.access = access
    earlier_audit = run_audit(owner, endpoint, "earlier")
    assert has_sent_first_article(endpoint)
    withdraw_first(owner, 2)
    audit = run_audit(owner, endpoint)
    row = get_row(audit)
    assert not has_sent_first_article(endpoint)
    assert row["verdict"] == "detected"
    assert row["counted_against"] == 2
    assert row["note"].startswith("2 pairs of withdrawn documents")
    # Leaving two pairs out would multiply the test's p-value by 4.
    assert row["tests"][0]["p_value"] > 100 * get_row(earlier_audit)["tests"][0]["p_value"]
    assert "2 withdrawn pairs" in " ".join(watershed.verify(audit.out, owner.key, owner.ledger).unchecked)
    assert watershed.verify(earlier_audit.out, owner.key, owner.ledger).results == earlier_audit.results


def test_withdrawal_gives_neither_not_detected_nor_removed(owner, endpoint):
    earlier_audit = run_audit(owner, endpoint, "earlier")
    endpoint.model = make_ngram_model(make_articles(28))
    withdraw_first(owner, 1)
    audit = run_audit(owner, endpoint, before=earlier_audit.out)
    assert not has_sent_first_article(endpoint)
    assert audit.results["unlearning"][0]["verdict"] == "no_resolution"
    assert watershed.verify(audit.out, owner.key, owner.ledger).results == audit.results
    withdraw_first(owner, 11)
    assert "Over a quarter of the pairs" in get_row(run_audit(owner, endpoint))["note"]
    withdraw_first(owner, 28)
    assert get_row(run_audit(owner, endpoint))["verdict"] == "inconclusive"


def test_sealed_audit_counts_withdrawn_pairs_and_verifies(owner):
    owner.mark(make_articles(5), seal="a lottery draw")
    owner.mark(beacon=BEACON_VALUE)
    withdraw_first(owner, 1)
    with run_toy_server(make_ngram_model(owner.read_release())) as sealed_endpoint:
        audit = run_audit(owner, sealed_endpoint)
    (row,) = watershed.verify(audit.out, owner.key, owner.ledger, beacons=[BEACON_VALUE]).results["owners"]
    assert not has_sent_first_article(sealed_endpoint)
    assert row["sealed"]
    assert row["counted_against"] == 1


def test_withdrawal_after_an_export_counts_by_hand_and_does_not_reset_the_exports(owner, endpoint, tmp_path):
    watershed.export_prompts(owner.key, owner.ledger, tmp_path / "first.jsonl")
    withdraw_first(owner, 1)
    run_audit(owner, endpoint)
    watershed.export_prompts(owner.key, owner.ledger, tmp_path / "prompts.jsonl")
    withdraw_first(owner, 2)
    with open_ledger(owner.ledger, read_keys([owner.key])[0], writing=False) as ledger:
        assert len(list_unanswered_exports(ledger)) == 2
    rows = map(json.loads, (tmp_path / "prompts.jsonl").read_text().splitlines())
    responses_path = tmp_path / "responses.jsonl"
    responses_path.write_text(
        "\n".join(json.dumps(row | {"response": endpoint.model(row["prompt"])}) for row in rows)
    )
    audit = watershed.audit(
        owner.key, owner.ledger, out=tmp_path / "out", responses=responses_path, quiet=True
    )
    (row,) = watershed.verify(audit.out, owner.key, owner.ledger).results["owners"]
    assert row["counted_against"] == 2
    assert row["queries"]["answered"] == 26


def test_watch_withholds_pairs_that_were_withdrawn_after_a_detection(owner, endpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(watch_workflow, "log_metrics", lambda *_: None)
    spec = {
        "keys": str(owner.key),
        "ledgers": str(owner.ledger),
        "out": "watch",
        "endpoints": [endpoint.suspect],
        "max_age_days": 0,
    }
    (tmp_path / "watch.yaml").write_text(json.dumps(spec))
    list(watershed.watch(tmp_path / "watch.yaml", once=True, quiet=True))
    withdraw_first(owner, 1)
    endpoint.answered.clear()
    ((row,),) = watershed.watch(tmp_path / "watch.yaml", once=True, quiet=True)
    assert row["verdict"] == "detected"
    assert not has_sent_first_article(endpoint)


def test_unfinished_audit_does_not_resume_with_withdrawn_pairs(owner, endpoint):
    endpoint.fault = lambda body: (400, {}) if "district" in body["prompt"] else None
    assert not get_row(run_audit(owner, endpoint))["complete"]
    endpoint.fault = lambda _: None
    withdraw_first(owner, 1)
    assert get_row(run_audit(owner, endpoint))["counted_against"] == 1
    assert not has_sent_first_article(endpoint)


def test_verify_refuses_a_plan_that_hides_its_withdrawals(owner, endpoint):
    withdraw_first(owner, 2)
    withhold_pairs = test_selection.withhold_pairs

    def hide_withdrawals(snapshot, plan):
        return withhold_pairs(snapshot, plan).model_copy(update={"withdrawn_count": 0})

    with mock.patch.object(test_selection, "withhold_pairs", hide_withdrawals):
        audit = run_audit(owner, endpoint)
    assert get_row(audit)["counted_against"] == 2
    with pytest.raises(WatershedError, match="`withheld` or `withdrawn_count`"):
        watershed.verify(audit.out, owner.key, owner.ledger)
