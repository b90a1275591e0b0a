"""Tests of the scorer stage, the key test and the twin tests."""

import numpy as np
import pytest

from benchmarks.calibration.end_to_end import Audit
from tests.support import toy
from tests.support.inputs import make_keys
from tests.support.stages import run_stage
from watershed import WatershedError
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Pair, PairLogprobs, Passage, Response, Score
from watershed.contracts.v1.tables_pb2 import TestResult as Result
from watershed.watermark.cloze import Gap, find_pair_gaps, select_gap_prompts
from watershed_services.owner_partitioner.prompts import make_twin_prompts
from watershed_services.scorer import stage
from watershed_services.scorer.audit import Evidence, run_tests
from watershed_services.scorer.twin_tests import regress_out_reference

KEY, OTHER_KEY = make_keys(2, "kgw", toy.TOKENIZER)


@pytest.fixture(scope="module")
def published():
    return Audit(KEY).published


def make_evidence(responses=(), **fields):
    tokens = toy.TOKENIZER.encode([row.text for row in responses])
    prompts = toy.TOKENIZER.encode([row.prompt for row in responses])
    return Evidence([row.owner for row in responses], tokens, prompts=prompts, **fields)


def run_scorer(directory, responses):
    write_rows(directory / "in/responses/0.parquet", Response, responses)
    run_stage("scorer", ScoreParams(tests=["key"]), directory, [KEY, OTHER_KEY])
    results = read_rows(directory / "out/tests.parquet", Result)
    scores = read_rows(directory / "out/scores.parquet", Score)
    return results, scores


def run_single_test(test_name, evidence):
    (result,) = run_tests([KEY], ScoreParams(tests=[test_name]), evidence)
    return result


def test_duplicate_responses_add_no_evidence(published):
    responses = [Response(owner=KEY.owner, text=published.release[0].text)]
    expected = run_single_test("key", make_evidence(responses))
    assert run_single_test("key", make_evidence(responses * 100)) == expected


def test_key_test_scores_only_responses_to_the_owners_audit_prompts(published, tmp_path):
    marked_text = " ".join(row.text for row in published.release)
    assert run_single_test("key", make_evidence([Response(owner=KEY.owner, text=marked_text)])).log_p < -20
    excluded_responses = [
        Response(owner=KEY.owner, prompt=marked_text),
        Response(owner=KEY.owner, text=marked_text, held_out=True),
        Response(owner=KEY.owner, text=marked_text, marked=True),
        Response(owner=OTHER_KEY.owner, text=marked_text),
    ]
    (result, _), _ = run_scorer(tmp_path, excluded_responses)
    assert result.evidence == 0
    assert result.log_p == 0


def test_results_are_independent_of_batch_size_and_count_each_token_once(published, tmp_path, monkeypatch):
    responses = [Response(id=row.id, owner=KEY.owner, text=row.text) for row in published.release] * 2
    results, scores = run_scorer(tmp_path / "single_batch", responses)
    monkeypatch.setattr(stage, "_MAX_BATCH_TEXTS", 7)
    batched_results, batched_scores = run_scorer(tmp_path / "batches", responses)
    assert batched_results == results
    assert batched_scores == scores
    assert results[0] == run_single_test("key", make_evidence(responses[: len(published.release)]))
    assert len(scores) == len(responses)


def test_gaps_are_words_absent_from_the_other_twin_in_ranked_order():
    words = toy.WORDS[:9]
    pair = Pair(first=" ".join(words[:6]), second=" ".join([*words[:3], *words[6:]]))
    rewriter = PairLogprobs(first=[-3, -3, -9, -3, -1], second=[-3, -3, -3, -8, -0.1])
    ((first, second),) = find_pair_gaps([pair], [rewriter], toy.TOKENIZER)
    assert [gap.word for gap in first + second] == [words[index] for index in (4, 5, 3, 6, 8, 7)]
    prompt, word, probability = first[0]
    assert prompt == " ".join(words[:4])
    assert word == words[4]
    assert probability == pytest.approx(np.exp(-3))
    assert select_gap_prompts([(first, second)] * 2, 5) == [
        (index, gap.prompt) for index in (0, 1) for gap in (second[0], first[0])
    ]


@pytest.mark.parametrize(
    ("answer", "expected_match"),
    [
        (" bridge", True),
        (" bri", True),
        ('"Bridge, and', True),
        ("The old bridge", True),
        ("It was by the old bridge", True),
        ("Bridge, I think: the old road", False),
        ("The old", False),
        (" br", False),
        (" bridges", False),
        (" a bridge", False),
        ("", False),
    ],
)
def test_version_1_matches_a_gap_against_the_first_word(answer, expected_match):
    assert Gap("The old", "bridge", 0.1).is_filled_in_version_1(answer) == expected_match


def test_regression_removes_only_the_component_shared_with_the_reference():
    expected = np.array([1.0, -1, 1, -1, 5])
    residuals = np.array([1.0, 1, -1, -1, np.nan])
    assert regress_out_reference(residuals + 3 * expected, expected) == pytest.approx(residuals, nan_ok=True)
    # Nothing is subtracted if the slope is negative, or if the suspect equals the reference.
    anticorrelated = residuals - expected
    assert regress_out_reference(anticorrelated, expected) == pytest.approx(anticorrelated, nan_ok=True)
    assert regress_out_reference(expected, expected) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("side", "min_log_p", "max_log_p"), [("published", -np.inf, -20), ("private", -1e-3, 0)]
)
def test_twin_tests_detect_only_training_on_the_published_twins(published, side, min_log_p, max_log_p):
    training_passages = []
    for entry in published.ledger:
        uses_first = entry.first_published if side == "published" else not entry.first_published
        training_passages.append(Passage(id=entry.id, text=entry.first if uses_first else entry.second))
    suspect = toy.Suspect(training_passages)
    rewriter = list(map(toy.compute_rewriter_logprobs, published.pairs))
    responses = list(
        map(suspect.answer_prompt, make_twin_prompts(published.pairs, rewriter, toy.TOKENIZER, 1000))
    )
    for row in responses:
        row.top_tokens.append(row.text.removeprefix(row.prompt).split()[0])
        row.top_logprobs.append(-1)
    evidence = make_evidence(
        ledger=published.ledger,
        twin_responses=responses,
        logprobs=list(map(suspect.score_pair, published.pairs)),
        rewriter=rewriter,
    )
    for test_name in ("twin_text", "twin_top", "twin_logprob"):
        assert min_log_p <= run_single_test(test_name, evidence).log_p <= max_log_p, test_name


def test_echo_of_a_marked_prompt_is_not_scored(published):
    echoes = [Response(prompt=row.text, text=row.text) for row in published.release]
    assert run_single_test("key_marked", make_evidence(echoes)).evidence == 0
    result = run_single_test("key_marked", make_evidence([Response(text=row.text) for row in echoes]))
    assert result.log_p < -20
    assert not result.exact


def test_ledger_with_a_changed_coin_or_key_fingerprint_is_rejected(published):
    changes = {"first_published": not published.ledger[0].first_published, "key_fingerprint": ""}
    for field, value in changes.items():
        entry = LedgerEntry()
        entry.CopyFrom(published.ledger[0])
        setattr(entry, field, value)
        with pytest.raises(WatershedError, match="was changed"):
            run_single_test("twin_text", make_evidence(ledger=[entry]))


def test_missing_pair_logprobs_raise_an_error(published):
    logprobs = list(map(toy.Suspect(published.release).score_pair, published.pairs))
    with pytest.raises(WatershedError, match="needs every pair"):
        run_single_test("twin_logprob", make_evidence(ledger=published.ledger, logprobs=logprobs[1:]))
