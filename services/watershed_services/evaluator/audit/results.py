"""Builds the results of an owner's audit, and renders its report."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from watershed.common.parquet import read_rows
from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.contracts.v1.tables_pb2 import PairLogprobs, Response, TestResult
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext
from watershed.ledger.protocol import AuditProtocol, OwnerTestPlan
from watershed.statistics.effects import EXPECTED_EFFECTS
from watershed.watermark.cloze import is_answered
from watershed_services.evaluator.audit.controls import judge_canary_controls, judge_controls, merge_controls
from watershed_services.evaluator.audit.verdicts import Json, QueryOutcomes, judge_owners
from watershed_services.evaluator.report.rendering import render_page
from watershed_services.evaluator.royalties import compute_royalty_shares
from watershed_services.evaluator.unlearning import (
    MAX_LOG_PERPLEXITY_RATIO,
    ModelHealth,
    UnlearningVerdict,
    count_distinct_ngrams,
    judge_unlearning,
)

_ROYALTY_DRAW_COUNT = 2000

_ResponsesByOwner = Mapping[str, Sequence[Response]]


def run(params: EvaluateParams, context: StageContext) -> Summary:
    """Write results.json and report.html to `context.outputs`.

    If `params.render_audit` is set, only the report is rendered, from the results in `context.inputs`.
    """
    protocol = AuditProtocol.model_validate_json(params.protocol_json)
    if params.HasField("render_audit"):
        results = json.loads((context.inputs / "results.json").read_bytes())
    else:
        results = _compute_results(protocol, context.inputs)
        text = json.dumps(results, indent=1, ensure_ascii=False, allow_nan=False)
        (context.outputs / "results.json").write_text(text + "\n", encoding="utf-8")
    # The stored fields, so that a field added to the model later changes no report.
    settings = {name: value for name, value in json.loads(params.protocol_json).items() if name != "before"}
    template = f"audit-v{protocol.format_version}"
    page = render_page(template, results, f"audit of {protocol.suspect}", settings, protocol=protocol)
    (context.outputs / "report.html").write_text(page, encoding="utf-8")
    return Summary(counts=Counter(row["verdict"] for row in results["owners"]))


def _compute_results(protocol: AuditProtocol, inputs: Path) -> Json:
    responses = _read_responses(inputs / "responses")
    outcomes = _count_outcomes(responses, protocol.format_version)
    logprobs = read_rows(inputs / "logprobs", PairLogprobs)
    for pair in logprobs:
        outcomes[pair.owner].update("answered" if values else "error" for values in (pair.first, pair.second))
    controls = judge_controls(protocol, responses[""], logprobs)
    canary_responses = _read_responses(inputs / "canary_responses")
    canary_controls = judge_canary_controls(protocol, canary_responses[""])
    owners = judge_owners(
        protocol,
        read_rows(inputs / "tests", TestResult),
        QueryOutcomes(outcomes, controls["usable"]),
        QueryOutcomes(_count_outcomes(canary_responses, protocol.format_version), canary_controls["usable"]),
    )
    if protocol.format_version == 1:
        for row in owners:
            texts = [response.text for response in responses[row["owner"]] if response.marked]
            texts = texts or [protocol.access.get("sample", "")]
            row["variety"] = count_distinct_ngrams(texts, size=1) / len(texts)
    detected = [row for row in owners if row["verdict"] == "detected"]
    earlier_responses = _read_responses(inputs / "earlier_responses")
    results = {
        "format_version": protocol.format_version,
        **protocol.model_dump(include={"id", "started", "suspect", "alpha", "access"}),
        "owners": owners,
        "attribution": max(detected, key=_compute_signal)["owner"] if detected else None,
        "royalties": _compute_royalties(owners, protocol.owners),
        "unlearning": list(_judge_unlearning(protocol, owners, responses, earlier_responses)),
    }
    if protocol.format_version >= 2:
        errors = [row.error for rows in responses.values() for row in rows] + [row.error for row in logprobs]
        errors += [row.error for rows in canary_responses.values() for row in rows]
        results["controls"] = merge_controls([controls, canary_controls])
        results["commonest_error"] = _find_commonest_error(errors)
        results["expected_effects"] = [effect._asdict() for effect in EXPECTED_EFFECTS]
    return results


def _find_commonest_error(errors: Sequence[str]) -> Json | None:
    """Return the most frequent of `errors` with its count, or None if all are empty."""
    counts = Counter(filter(None, errors))
    if not counts:
        return None
    [(message, count)] = counts.most_common(1)
    return {"message": message, "count": count}


def _read_responses(path: Path) -> _ResponsesByOwner:
    responses = defaultdict(list)
    for row in read_rows(path, Response):
        responses[row.owner].append(row)
    return responses


def _count_outcomes(responses: _ResponsesByOwner, format_version: int) -> dict[str, Counter[str]]:
    outcomes = defaultdict[str, Counter[str]](Counter)
    for owner, rows in responses.items():
        outcomes[owner].update(_get_outcome(row, format_version) for row in rows)
    return outcomes


def _get_outcome(response: Response, format_version: int) -> str:
    answered = bool(response.text.strip()) if format_version == 1 else is_answered(response)
    return response.failure or ("answered" if answered else "empty")


def _judge_unlearning(
    protocol: AuditProtocol,
    owners: Sequence[Json],
    responses: _ResponsesByOwner,
    earlier_responses: _ResponsesByOwner,
) -> Iterator[Json]:
    if not protocol.before:
        return
    earlier_rows = {row["owner"]: row for row in protocol.before["owners"]}
    withdrawing_owners = {plan.owner for plan in protocol.owners if plan.withdrawn_count}
    earlier_access = protocol.before["access"]
    logprob_before = earlier_access.get("sample_logprob", 0)
    logprob_after = protocol.access.get("sample_logprob", 0)
    perplexity_ratio = 1.0
    if logprob_before and logprob_after:
        perplexity_ratio = math.exp(min(logprob_before - logprob_after, MAX_LOG_PERPLEXITY_RATIO))
    for row in owners:
        owner = row["owner"]
        if owner not in earlier_rows:
            continue
        if protocol.format_version == 1:
            variety_before = earlier_rows[owner]["variety"]
            variety_after = row["variety"]
        else:
            text_pairs = _pair_responses(earlier_responses[owner], responses[owner])
            if not text_pairs:
                text_pairs = [(earlier_access.get("sample", ""), protocol.access.get("sample", ""))]
            variety_before = count_distinct_ngrams([text for text, _ in text_pairs], size=1)
            variety_after = count_distinct_ngrams([text for _, text in text_pairs], size=1)
        health = ModelHealth(perplexity_ratio, 1, variety_after / variety_before if variety_before else 1)
        verdict = judge_unlearning(earlier_rows[owner], row, health)
        # A withdrawn pair lowers z, which would pass for unlearning.
        if owner in withdrawing_owners and verdict.verdict not in ("residual", "damaged"):
            reason = "Withdrawn pairs count against the owner, so the signal left cannot be bounded."
            verdict = UnlearningVerdict("no_resolution", reason, None)
        if verdict.verdict == "removed" and _lacks_earned_test(earlier_rows[owner], row, protocol.alpha):
            reason = "A test that found the signal in the earlier audit has too little evidence in this one."
            verdict = UnlearningVerdict("no_resolution", reason, None)
        yield {"owner": owner, **verdict._asdict()}


def _lacks_earned_test(earlier_row: Json, row: Json, alpha: float) -> bool:
    """Return whether `row` has canaries, and no bound for a test of `earlier_row` that had p <= `alpha`."""
    return any(test["name"] == "canary" for test in row["tests"]) and any(
        test["p_value"] <= alpha and not row["canary_bound" if test["name"] == "canary" else "bound"]
        for test in earlier_row["tests"]
    )


def _pair_responses(earlier: Sequence[Response], later: Sequence[Response]) -> list[tuple[str, str]]:
    """Return the response texts in `earlier` and `later` for each twin prompt that succeeded in both."""
    earlier_texts = {row.prompt: row.text for row in earlier if row.marked and not row.failure}
    return [
        (earlier_texts[row.prompt], row.text)
        for row in later
        if row.marked and not row.failure and row.prompt in earlier_texts
    ]


def _get_strongest_test(owner_row: Json) -> Mapping[str, Any]:
    exact_tests = (test for test in owner_row["tests"] if test["exact"])
    return min(exact_tests, key=lambda test: (test["p_value"], -test["z"]), default={"z": 0, "tried": 0})


def _compute_signal(owner_row: Json) -> float:
    """Return the effect size of the strongest test in `owner_row`. It does not scale with query count."""
    test = _get_strongest_test(owner_row)
    return float(test["z"] / math.sqrt(max(test["tried"], 1)))


def _compute_royalties(owners: Sequence[Json], plans: Sequence[OwnerTestPlan]) -> list[Json]:
    """Return the royalty shares of `owners`, proportional to signal times tested passage count.

    Each interval is computed by sampling z with a standard deviation of 1.
    """
    tests = [_get_strongest_test(row) for row in owners]
    signals = np.array([_compute_signal(row) for row in owners])
    sizes = np.array(
        [
            test.get("window", plan.passages or plan.canary_facts)
            for test, plan in zip(tests, plans, strict=True)
        ]
    )
    deviations = np.array([1 / math.sqrt(max(test["tried"], 1)) for test in tests])
    detected = np.array([row["verdict"] == "detected" for row in owners], float)
    draws = np.random.default_rng(0).normal(signals, deviations, (_ROYALTY_DRAW_COUNT, len(owners)))
    low, high = np.quantile(compute_royalty_shares(draws * sizes, detected), [0.025, 0.975], axis=0).tolist()
    shares = compute_royalty_shares(signals * sizes, detected).tolist()
    return [
        {"owner": row["owner"], "share": shares[index], "low": low[index], "high": high[index]}
        for index, row in enumerate(owners)
    ]
