"""Computes each owner's verdict in an audit. The rules of a bundle's format version are immutable."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from watershed.canaries.statistics import bound_correct_share
from watershed.contracts.v1.tables_pb2 import TestResult
from watershed.ledger.protocol import AuditProtocol, OwnerTestPlan, TwinTest
from watershed.statistics.effects import BOUND_CONFIDENCE, bound_effect, estimate_effect
from watershed.statistics.futility import is_futile
from watershed.statistics.verdict import compute_min_log_p, compute_repeat_correction, judge_tests

Json = dict[str, Any]

_MAX_UNUSABLE_SHARE = 0.25
_MAX_REMAINING_AUDITS = 1_000_000
# A first audit with this many answers has 97% power if the model knows a quarter and guesses the rest.
MIN_CANARY_ANSWERS = 96


class QueryOutcomes(NamedTuple):
    """The outcomes of the queries about passages, or of those about canaries."""

    # Each owner's number of queries with each outcome.
    counts: Mapping[str, Counter[str]]
    passed_controls: bool


def judge_owners(
    protocol: AuditProtocol,
    results: Sequence[TestResult],
    outcomes: QueryOutcomes,
    canary_outcomes: QueryOutcomes,
) -> list[Json]:
    """Return a row of results.json for each owner.

    From format version 2, a test gives `not_detected` only if the controls in its `outcomes` or
    `canary_outcomes` passed.
    """
    tests = [_discard_interim_p_value(test, protocol) for test in results if test.name != "release"]
    # From format version 2 the release is not tested, so a key test never supports `not_detected`.
    marked_owners = {
        test.owner for test in results if test.name == "release" and test.log_p <= math.log(protocol.alpha)
    }
    factors = {plan.owner: plan.correction for plan in protocol.owners}
    rows = {row["owner"]: row for row in judge_tests(tests, protocol.alpha, marked_owners, factors)["owners"]}
    test_count = max(sum(test.exact for test in tests), 1)
    for plan in protocol.owners:
        row = rows[plan.owner]
        counts = outcomes.counts.get(plan.owner, Counter())
        total_counts = counts + canary_outcomes.counts.get(plan.owner, Counter())
        owner_tests = [test for test in tests if test.exact and test.owner == plan.owner]
        log_level = math.log(protocol.alpha / (test_count * plan.choice_count))
        detectable_owners = marked_owners if protocol.format_version == 1 else {plan.owner}
        row |= {
            "note": "",
            "sealed": bool(plan.seals),
            "audit_number": plan.number,
            "audits_left": _count_remaining_audits(plan, owner_tests, log_level, detectable_owners),
            "queries": {name: total_counts[name] for name in ("answered", "error", "refusal", "empty")},
        }
        notes = [plan.note]
        if protocol.format_version == 1:
            notes.append(_check_evidence(row, plan, counts))
        else:
            row |= {
                "counted_against": len(plan.withheld)
                + (_count_missing(total_counts) if plan.penalize_missing else 0),
                "complete": total_counts["error"] <= _MAX_UNUSABLE_SHARE * total_counts.total(),
                "stopped_early": plan.owner in protocol.stopped_owners,
                "bound": None,
                "canary_bound": None,
            }
            if row["complete"]:
                notes += _judge_passage_tests(row, plan, outcomes, owner_tests, log_level)
                notes += _judge_canary_test(row, plan, canary_outcomes, owner_tests, log_level)
                notes += _check_repetition(row, plan)
            else:
                # Testing now and again after a resume would be two tests for one share of alpha.
                row |= {"verdict": "inconclusive", "p_value": 1.0, "tests": [], "audits_left": 0}
                notes.append(
                    f"{total_counts['error']:,} of {total_counts.total():,} queries failed, "
                    "so no test was run."
                )
        row["note"] = " ".join(dict.fromkeys(filter(None, notes)))
    return [rows[plan.owner] for plan in protocol.owners]


def _discard_interim_p_value(test: TestResult, protocol: AuditProtocol) -> TestResult:
    """Return `test`, with p = 1 if it is a twin test that stopped for futility, so that it cannot detect."""
    if test.owner not in protocol.stopped_owners or test.name not in get_args(TwinTest):
        return test
    stopped_test = deepcopy(test)
    stopped_test.log_p = 0
    return stopped_test


def _count_missing(counts: Counter[str]) -> int:
    return counts.total() - counts["answered"]


def _judge_passage_tests(
    row: Json, plan: OwnerTestPlan, outcomes: QueryOutcomes, tests: Sequence[TestResult], log_level: float
) -> list[str]:
    """Make `row` inconclusive if its twin test does not earn `not_detected`, and return its notes."""
    passage_tests = [test for test in tests if test.name != "canary"]
    if plan.canary_facts and row["verdict"] != "detected":
        min_log_p_values = [compute_min_log_p(test, ()) for test in passage_tests]
        if not _is_significant(min_log_p_values or [0], log_level, plan.effective_number):
            row["verdict"] = "inconclusive"
    if plan.canary_facts and not plan.twin_test:
        return []
    notes = _apply_current_rules(
        row, plan, outcomes.counts.get(plan.owner, Counter()), passage_tests, log_level
    )
    return notes + _check_non_detection(row, plan, passage_tests, outcomes.passed_controls)


def _judge_canary_test(
    row: Json, plan: OwnerTestPlan, outcomes: QueryOutcomes, tests: Sequence[TestResult], log_level: float
) -> list[str]:
    """Make `row` `not_detected`, with its `canary_bound`, if its canary test earns that. Return its notes."""
    if not plan.canary_facts:
        return []
    (test,) = (test for test in tests if test.name == "canary")
    missing_count = plan.canary_facts - test.tried
    notes = []
    if plan.penalize_missing and missing_count:
        notes.append(f"{missing_count:,} answers about canaries are missing, and count as wrong.")
    if row["verdict"] == "detected":
        return notes
    near_detection = _describe_near_detection(row, plan, tests, log_level)
    if near_detection:
        row |= {"verdict": "inconclusive", "bound": None}
        return [*notes, near_detection]
    if missing_count > _MAX_UNUSABLE_SHARE * plan.canary_facts:
        return [
            *notes,
            f"{missing_count:,} of {plan.canary_facts:,} queries about canaries got an error, a refusal "
            "or no text.",
        ]
    if not outcomes.passed_controls:
        return [
            *notes,
            "The suspect failed the positive control of the canary test, which asks about public facts.",
        ]
    if test.tried < MIN_CANARY_ANSWERS:
        return [
            *notes,
            f"The canary test needs {MIN_CANARY_ANSWERS} answers to give not_detected, and had "
            f"{test.tried:,}. Add canaries, or allow more queries.",
        ]
    if plan.twin_test and row["verdict"] != "not_detected":
        notes.append("The verdict rests on the canaries alone.")
    row["verdict"] = "not_detected"
    row["canary_bound"] = {
        "facts": test.tried,
        "share": test.correct / test.tried,
        "at_most": bound_correct_share(test.correct, test.tried),
        "confidence": BOUND_CONFIDENCE,
    }
    return notes


def _check_repetition(row: Json, plan: OwnerTestPlan) -> list[str]:
    """Make `row` inconclusive if it is `not_detected` on weaker grounds than the audit that it follows up.

    Return its notes.
    """
    if row["verdict"] != "not_detected":
        return []
    lacks_bound = (plan.twin_test and not row["bound"]) or (plan.canary_facts and not row["canary_bound"])
    if plan.has_changed_method:
        note = "The suspect was not queried as in the earlier audit, which could hide what that one found."
    elif plan.repeats_audit and lacks_bound:
        note = "One of the earlier audit's tests could not be repeated with enough usable answers."
    else:
        return []
    row |= {"verdict": "inconclusive", "bound": None, "canary_bound": None}
    return [note]


def _check_non_detection(
    row: Json, plan: OwnerTestPlan, tests: Sequence[TestResult], passed_controls: bool
) -> list[str]:
    """Give `row` its `bound`, or make it inconclusive if `not_detected` is unearned. Return its notes."""
    if row["verdict"] != "not_detected":
        return []
    if not passed_controls:
        row["verdict"] = "inconclusive"
        return ["The suspect failed the positive control, so it might not show text that it knows."]
    twin_tests = [test for test in tests if test.name == plan.twin_test]
    if row["stopped_early"] and not is_futile(twin_tests, plan.smallest_effect, plan.interim_share):
        row["verdict"] = "inconclusive"
        return ["The audit stopped early, but its answers do not rule out the smallest effect."]
    test = max(twin_tests, key=attrgetter("window"))
    row["bound"] = {
        "test": test.name,
        "pairs": test.tried,
        "effect": estimate_effect(test.z_without_missing, test.tried),
        "at_most": bound_effect(test.z_without_missing, test.tried, has_check=bool(plan.interim_share)),
        "confidence": BOUND_CONFIDENCE,
    }
    return []


def _check_evidence(row: Json, plan: OwnerTestPlan, counts: Counter[str]) -> str:
    """Mark `row` as inconclusive if `counts` has too many unusable responses.

    Return the cause of the inconclusive verdict, if any.
    """
    unusable_count = _count_missing(counts)
    if row["verdict"] != "detected" and unusable_count > _MAX_UNUSABLE_SHARE * counts.total():
        row["verdict"] = "inconclusive"
        return f"{unusable_count:,} of {counts.total():,} queries got an error, a refusal or no text."
    if row["verdict"] == "inconclusive" and plan.tests:
        return "No answers could have reached alpha with so little evidence."
    return ""


def _apply_current_rules(
    row: Json, plan: OwnerTestPlan, counts: Counter[str], tests: Sequence[TestResult], log_level: float
) -> list[str]:
    """Update `row` by the rules of format version 2, and return its notes.

    `log_level` is the log of alpha after every correction but the one for repeated audits.
    """
    missing_count = _count_missing(counts)
    notes = [_check_evidence(row, plan, counts)]
    if row["verdict"] == "inconclusive" and plan.tests == ["key"]:
        notes = ["The key test alone has too little power to give not_detected. Leave out --tests."]
    if row["verdict"] == "inconclusive" and plan.twin_test == "twin_top" and counts["empty"]:
        notes.append("An answer without top tokens counts as no text. Try --tests twin_text.")
    unreleased_count = len(plan.withheld) - plan.withdrawn_count
    if unreleased_count or (plan.penalize_missing and missing_count):
        notes.append(
            f"{missing_count:,} of {counts.total():,} answers are missing, and count against the owner."
        )
    if unreleased_count:
        notes.append(f"So do {unreleased_count:,} sealed pairs that were never released.")
    if plan.withdrawn_count:
        notes.append(
            f"{plan.withdrawn_count:,} pairs of withdrawn documents were left out of the queries, and count "
            "against the owner."
        )
    if row["verdict"] != "not_detected":
        return notes
    pair_count = plan.withdrawn_count + max(test.tried for test in tests)
    near_detection = _describe_near_detection(row, plan, tests, log_level)
    if plan.withdrawn_count > _MAX_UNUSABLE_SHARE * pair_count:
        row["verdict"] = "inconclusive"
        notes.append("Over a quarter of the pairs are withdrawn.")
    elif near_detection:
        row["verdict"] = "inconclusive"
        notes.append(near_detection)
    elif pair_count < plan.min_pairs:
        row["verdict"] = "inconclusive"
        notes.append(
            f"{plan.twin_test} needs at least {plan.min_pairs:,} sites to give not_detected, and had "
            f"{pair_count:,}. Mark more text, or use stronger access or more queries."
        )
    return notes


def _describe_near_detection(
    row: Json, plan: OwnerTestPlan, tests: Sequence[TestResult], log_level: float
) -> str:
    """Return a note if `tests` would detect but for the missing answers or the spent alpha, or else ""."""
    log_p_values = [test.log_p_without_missing for test in tests]
    if row["counted_against"] and _is_significant(log_p_values, log_level, plan.effective_number):
        return "The verdict depends on what is missing."
    if plan.repeats_audit and _is_significant([test.log_p for test in tests], log_level, plan.repeats_audit):
        return f"This evidence would have sufficed in audit {plan.repeats_audit:,}, which had more of alpha."
    return ""


def _is_significant(log_p_values: Sequence[float], log_level: float, audit_number: int) -> bool:
    return min(log_p_values) + math.log(compute_repeat_correction(audit_number)) <= log_level


def _count_remaining_audits(
    plan: OwnerTestPlan, tests: Sequence[TestResult], log_level: float, detectable_owners: Container[str]
) -> int:
    """Return the number of further audits that could detect the owner at the sample sizes of `tests`."""
    min_log_p_values = [
        compute_min_log_p(test, detectable_owners)
        for test in tests
        if test.name in (plan.twin_test or "key", "canary")
    ]
    if not min_log_p_values:
        return 0
    # The largest t with t (t + 1) <= exp(margin).
    margin = log_level - min(min_log_p_values)
    last_number = int(math.sqrt(math.exp(min(margin, 100)) + 0.25) - 0.5)
    return min(max(last_number - plan.number, 0), _MAX_REMAINING_AUDITS)
