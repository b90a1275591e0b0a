"""Judges the positive controls that were mixed into an audit's queries."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from watershed.canaries.answers import QUESTION_CONTROLS
from watershed.contracts.v1.tables_pb2 import PairLogprobs, Response
from watershed.ledger.protocol import AuditProtocol
from watershed.watermark.controls import CONTROLS

# This many consecutive controls span a quarter of the queries.
_MAX_CONSECUTIVE_FAILURES = len(CONTROLS) // 4
_CONTROL_BY_ID = {control.id: control for control in CONTROLS}
_QUESTION_CONTROL_BY_ID = {control.id: control for control in QUESTION_CONTROLS}


def judge_controls(
    protocol: AuditProtocol, responses: Sequence[Response], logprobs: Sequence[PairLogprobs]
) -> dict[str, Any]:
    """Return how many controls in `responses` and `logprobs` were asked and passed, and if that suffices.

    `usable` also requires that the suspect passed the control of any probe in `protocol.access`.
    """
    response_rows = [row for row in responses if not row.owner and row.id in _CONTROL_BY_ID]
    logprob_rows = [row for row in logprobs if not row.owner and row.id in _CONTROL_BY_ID]
    # A query that failed shows nothing about the model's behaviour.
    outcomes_by_table = [
        [_CONTROL_BY_ID[row.id].is_passed_by(row) for row in response_rows if row.failure != "error"],
        [_CONTROL_BY_ID[row.id].is_passed_by(row) for row in logprob_rows if row.first and row.second],
    ]
    return _summarize_outcomes(protocol, outcomes_by_table, [len(response_rows), len(logprob_rows)])


def judge_canary_controls(protocol: AuditProtocol, responses: Sequence[Response]) -> dict[str, Any]:
    """Return the fields of `judge_controls` under `protocol` for the canary controls in `responses`."""
    rows = [row for row in responses if not row.owner and row.id in _QUESTION_CONTROL_BY_ID]
    outcomes = [
        _QUESTION_CONTROL_BY_ID[row.id].is_passed_by(row.text) for row in rows if row.failure != "error"
    ]
    return _summarize_outcomes(protocol, [outcomes], [len(rows)])


def merge_controls(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the total of `summaries`, which is usable if all those with a control are, and there is one."""
    asked_summaries = [summary for summary in summaries if summary["asked"]]
    return {
        "asked": sum(summary["asked"] for summary in summaries),
        "passed": sum(summary["passed"] for summary in summaries),
        "usable": bool(asked_summaries) and all(summary["usable"] for summary in asked_summaries),
    }


def _summarize_outcomes(
    protocol: AuditProtocol, outcomes_by_table: Sequence[Sequence[bool]], asked_counts: Sequence[int]
) -> dict[str, Any]:
    passed_probe = not protocol.access or bool(protocol.access.get("passed_control"))
    is_usable = all(map(_is_usable, outcomes_by_table, asked_counts))
    return {
        "asked": sum(asked_counts),
        "passed": sum(map(sum, outcomes_by_table)),
        "usable": passed_probe and any(asked_counts) and is_usable,
    }


def _is_usable(outcomes: Sequence[bool], asked_count: int) -> bool:
    """Return whether half of `asked_count` controls passed, with no long run of failures in `outcomes`."""
    run_lengths = (len(list(run)) for is_passed, run in groupby(outcomes) if not is_passed)
    return 2 * sum(outcomes) >= asked_count and max(run_lengths, default=0) < _MAX_CONSECUTIVE_FAILURES
