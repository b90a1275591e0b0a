"""Tests audits of a ledger with multiple releases, and comparisons between two audits."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import watershed
from tests.support.auditing import execute_sql, get_sent_prompts, get_verdicts
from tests.support.toy import WORDS
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed.auditing.windows import plan_strata
from watershed.common.digests import derive_seed
from watershed.ledger.snapshot import PassageSummary, Release


@pytest.mark.parametrize("access", ["text", "logprobs"])
def test_newer_passages_do_not_dilute_detection_of_older_release(
    audit, start_toy_server, ash, tmp_path, access
):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access=access)
    ash.mark_more(1500)
    results = audit(endpoint, ash)
    (row,) = results["owners"]
    assert row["verdict"] == "detected"
    assert [test["window"] for test in row["tests"]] == [80, 1580]
    # Two windows, and the first audit's half of alpha.
    assert row["p_value"] / row["tests"][0]["p_value"] == pytest.approx(4)
    assert len(get_sent_prompts(endpoint)) <= 170
    assert watershed.verify(tmp_path / "out", ash.key, ash.ledger).results == results


@given(st.lists(st.integers(1, 400), min_size=1, max_size=30), st.integers(2, 5000))
def test_strata_end_at_batch_boundaries_and_respect_the_budget(batch_sizes, queries):
    pair = PassageSummary("", 2, 0, 0)
    releases = [
        Release(pair, str(batch), None) for batch, size in enumerate(batch_sizes) for _ in range(size)
    ]
    strata = plan_strata(releases, queries, 2)
    ends = [stratum.end for stratum in strata]
    batch_ends = [sum(batch_sizes[: index + 1]) for index in range(len(batch_sizes))]
    assert ends == sorted(set(ends) & set(batch_ends))
    assert ends[-1] == len(releases)
    assert sum(stratum.queries for stratum in strata) == min(queries, 2 * len(releases))
    if queries >= 1000:
        for previous_end, end in pairwise(ends):
            assert all(batch_end <= 2 * previous_end for batch_end in batch_ends if batch_end < end)


def test_published_before_excludes_newer_passages(audit, start_toy_server, ash):
    execute_sql(ash.ledger, "UPDATE releases SET released = '2025-06-30T23:59:59+00:00'")
    older_count = len(ash.release)
    ash.mark_more(100)
    endpoint = start_toy_server(make_memorizing_model(ash.release), access="logprobs")
    (row,) = audit(endpoint, ash, published_before="2025-07-01")["owners"]
    assert [test["window"] for test in row["tests"]] == [older_count]
    assert not set(get_sent_prompts(endpoint)) & set(ash.release[older_count:])
    with pytest.raises(WatershedError, match="has no release before"):
        audit(endpoint, ash, published_before="2025-06-30")


def test_comparison_repeats_earlier_pairs_after_ledger_grows(audit, start_toy_server, ash, tmp_path):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    audit(endpoint, ash)
    prompts = set(get_sent_prompts(endpoint))
    ash.mark_more(800)
    results = audit(endpoint, ash, before=tmp_path / "out", max_queries=None)
    assert results["unlearning"][0]["verdict"] == "residual"
    assert set(get_sent_prompts(endpoint)) == prompts
    assert watershed.verify(tmp_path / "out", ash.key, ash.ledger).results == results


def test_comparison_requires_same_suspect_and_test(audit, start_toy_server, ash, tmp_path):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access="logprobs")
    audit(endpoint, ash)
    ledger_bytes = ash.ledger.read_bytes()
    with pytest.raises(WatershedError, match="requires the same model name"):
        audit(start_toy_server(make_memorizing_model(ash.originals)), ash, before=tmp_path / "out")
    with pytest.raises(WatershedError, match="increase or omit --max-queries"):
        audit(endpoint, ash, before=tmp_path / "out", max_queries=50)
    endpoint.access = "text"
    with pytest.raises(WatershedError, match="no longer allows twin_logprob"):
        audit(endpoint, ash, before=tmp_path / "out")
    assert ash.ledger.read_bytes() == ledger_bytes


def test_larger_budget_does_not_cause_damaged_verdict(audit, start_toy_server, tmp_path):
    def keep_first_word(model):
        return lambda prompt: " " + model(prompt).split()[0]

    owner = make_owner(tmp_path, "Ash", 400)
    endpoint = start_toy_server(keep_first_word(make_memorizing_model(owner.release)))
    audit(endpoint, owner, max_queries=200)
    endpoint.model = keep_first_word(make_memorizing_model(owner.originals))
    results = audit(endpoint, owner, max_queries=4000, before=tmp_path / "out")
    assert results["unlearning"][0]["verdict"] == "removed"


@pytest.mark.parametrize("tests", [[], ["key"], ["key", "twin_text"]])
def test_answers_that_fill_few_gaps_are_inconclusive(audit, start_toy_server, ash, tests):
    original_model = make_memorizing_model(ash.originals)

    def complete_prompt(prompt):
        noise = " ".join(WORDS[derive_seed(prompt, index) % len(WORDS)] for index in range(40))
        return original_model(prompt) if derive_seed(prompt) % 40 == 0 else noise

    results = audit(start_toy_server(complete_prompt), ash, tests=tests)
    assert get_verdicts(results) == ["inconclusive"]
    assert all(test["evidence"] < 11 for test in results["owners"][0]["tests"] if test["name"] != "key")
