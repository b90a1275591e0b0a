"""The canary test, which counts the answers that name the value that the coins drew."""

from collections.abc import Sequence

from watershed.canaries.answers import find_named_value
from watershed.canaries.entities import draw_value_index
from watershed.canaries.statistics import compute_log_p, compute_z
from watershed.contracts.v1.tables_pb2 import CanaryFact, Response, TestResult
from watershed.watermark.key import Key


def run_canary_test(
    key: Key, facts: Sequence[CanaryFact], responses: Sequence[Response], penalize_missing: bool
) -> TestResult:
    """Return the test of the `facts` of `key` on `responses`. Each fact counts once, with its first response.

    With `penalize_missing`, a fact with no answer counts as a wrong answer.
    """
    text_by_id = {row.id: "" if row.failure else row.text for row in reversed(responses)}
    distinct_facts = {fact.id: fact for fact in facts}.values()
    result = TestResult(owner=key.owner, name="canary", access="text", exact=True)
    for fact in distinct_facts:
        text = text_by_id.get(fact.id, "")
        named_index = find_named_value(fact.values, text)
        result.tried += bool(text.strip())
        result.evidence += named_index is not None
        result.correct += named_index == draw_value_index(key, fact.nonce, fact.id)
    adaptive = any(fact.adaptive for fact in facts)
    trial_count = result.evidence + (len(distinct_facts) - result.tried if penalize_missing else 0)
    result.log_p = compute_log_p(result.correct, trial_count, adaptive=adaptive)
    result.z = compute_z(result.correct, trial_count)
    result.log_p_without_missing = compute_log_p(result.correct, result.evidence, adaptive=adaptive)
    result.z_without_missing = compute_z(result.correct, result.evidence)
    return result
