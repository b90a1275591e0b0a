"""Combines each owner's tests into a verdict, corrected for all the tests of the audit."""

import math
import sys
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any

from watershed.contracts.v1.tables_pb2 import TestResult

DEFAULT_MAX_PERPLEXITY_RATIO = 1.5
# With fewer distinct tokens, a key test has too little power to support `not_detected`.
MIN_KEY_TOKENS = 200
MIN_P_VALUE = sys.float_info.min
# The number of possible values of a canary's fact. It is a power of 2, because coins draw the value.
CANARY_VALUE_COUNT = 8


def compute_p_value(log_p: float) -> float:
    """Return exp(`log_p`), clipped to at most 1. A value that would underflow is rounded up, never to 0."""
    return min(max(math.exp(log_p), MIN_P_VALUE), 1.0)


def compute_min_log_p(test: TestResult, marked_owners: Container[str]) -> float:
    """Return the minimum log p-value that `test` can reach with `test.evidence` observations.

    A key test has power only if its owner is in `marked_owners`.
    """
    if test.name == "key":
        return -math.inf if test.evidence >= MIN_KEY_TOKENS and test.owner in marked_owners else 0
    if test.name == "key_decoys":
        return -math.log1p(test.evidence) if test.owner in marked_owners else 0
    if test.name == "canary":
        return -test.tried * math.log(CANARY_VALUE_COUNT)
    return -test.evidence * math.log(2)


def compute_repeat_correction(audit_number: int) -> int:
    """Return the factor by which audit `audit_number` of a ledger divides alpha.

    Audit t spends alpha / (t (t + 1)), and these shares sum to alpha.
    """
    return audit_number * (audit_number + 1)


def judge_tests(
    tests: Sequence[TestResult], alpha: float, marked_owners: Container[str], factors: Mapping[str, int] = {}
) -> dict[str, Any]:
    """Return each owner's verdict at level `alpha`, with a Bonferroni correction over all exact `tests`.

    `marked_owners` holds the owners whose release passes their key test. It only separates `not_detected`
    from `inconclusive`. `factors` maps an owner to an additional correction factor.
    """
    exact_count = max(sum(test.exact for test in tests), 1)
    tests_by_owner = defaultdict(list)
    for test in tests:
        tests_by_owner[test.owner].append(test)
    owner_rows = []
    for owner, owner_tests in tests_by_owner.items():
        exact_tests = [test for test in owner_tests if test.exact]
        log_correction = math.log(exact_count * factors.get(owner, 1))
        corrected_p = compute_p_value(min((test.log_p for test in exact_tests), default=0.0) + log_correction)
        could_detect = any(
            compute_min_log_p(test, marked_owners) + log_correction <= math.log(alpha) for test in exact_tests
        )
        if corrected_p <= alpha:
            verdict = "detected"
        elif could_detect:
            verdict = "not_detected"
        else:
            verdict = "inconclusive"
        owner_rows.append(
            {
                "owner": owner,
                "verdict": verdict,
                "p_value": corrected_p,
                "tests": [_serialize_test(test) for test in owner_tests],
            }
        )
    return {"alpha": alpha, "owners": owner_rows}


def _serialize_test(test: TestResult) -> dict[str, Any]:
    fields = {
        "name": test.name,
        "access": test.access,
        "exact": test.exact,
        "p_value": compute_p_value(test.log_p),
        "z": test.z,
        "evidence": test.evidence,
        "tried": test.tried,
    }
    if test.name == "canary":
        fields["correct"] = test.correct
    if test.window:
        fields["window"] = test.window
    return fields
