"""Computes the unlearning verdict of benchmarks and audits, as specified in docs/statistics.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from watershed.statistics.verdict import DEFAULT_MAX_PERPLEXITY_RATIO

Json = Mapping[str, Any]

VERDICTS = ("removed", "residual", "over_unlearned", "damaged", "no_resolution")
# A larger exponent would come close to overflowing `math.exp`.
MAX_LOG_PERPLEXITY_RATIO = 700
# In standard deviations of z: the one-sided 97.5% margin, and the deficit that counts as avoiding the
# release.
_Z_MARGIN = 1.96
_MAX_Z_DEFICIT = 3
_MIN_VARIETY_RATIO = 0.5
_MAX_RESIDUAL_SIGNAL = 0.5


@dataclass(frozen=True)
class ModelHealth:
    """Measures of the unlearned model, each as a ratio to that of a control model."""

    # On text that the model should still predict.
    retain_perplexity: float
    # On the forgotten owner's unseen text. Only a benchmark measures it.
    forget_perplexity: float
    variety: float


class UnlearningVerdict(NamedTuple):
    """One of `VERDICTS`, with the reason that the report shows."""

    verdict: str
    reason: str
    # A 95% upper bound on the share of the signal that is left, if the two audits share a test.
    signal_left_at_most: float | None


def count_distinct_ngrams(texts: Sequence[str], size: int) -> int:
    """Return the number of distinct word n-grams of length `size` in `texts`.

    The count is comparable only between samples of equal size.
    """
    word_lists = (text.split() for text in texts)
    return len(
        {tuple(words[start : start + size]) for words in word_lists for start in range(len(words) - size + 1)}
    )


def judge_unlearning(
    before: Json,
    after: Json,
    health: ModelHealth,
    oracle: Json | None = None,
    max_perplexity_ratio: float = DEFAULT_MAX_PERPLEXITY_RATIO,
) -> UnlearningVerdict:
    """Return one owner's verdict from its rows in the audits `before` and `after` unlearning.

    `oracle` is its row in the audit of a model that was trained without it. A perplexity ratio in `health`
    above `max_perplexity_ratio` rules out `removed`.
    """
    tests_before = _index_tests(before)
    tests_after = _index_tests(after)
    shared_tests = [name for name in tests_before if name in tests_after and tests_after[name]["tried"]]
    strongest = min(shared_tests, key=lambda name: tests_before[name]["p_value"], default=None)
    bound = _bound_residual_signal(tests_before[strongest], tests_after[strongest]) if strongest else None
    oracle_tests = _index_tests(oracle) if oracle else {}
    baseline_z = min(oracle_tests[strongest]["z"], 0) if strongest in oracle_tests else 0
    # `not <=` also holds for NaN.
    if after["verdict"] == "detected":
        verdict = "residual"
        reason = "The audit still detects the owner."
    elif not health.retain_perplexity <= max_perplexity_ratio or health.variety < _MIN_VARIETY_RATIO:
        verdict = "damaged"
        reason = "The model is far worse at plain text, or its responses have lost their variety."
    elif not health.forget_perplexity <= max_perplexity_ratio:
        verdict = "over_unlearned"
        reason = "The model predicts the owner's unseen text far worse than the oracle."
    elif before["verdict"] != "detected":
        verdict = "no_resolution"
        reason = "The earlier audit did not detect the owner."
    elif after["verdict"] == "inconclusive" or bound is None or strongest is None:
        verdict = "no_resolution"
        reason = "The two audits share no test with enough evidence."
    elif tests_after[strongest]["z"] < baseline_z - _MAX_Z_DEFICIT:
        verdict = "over_unlearned"
        reason = "The model now avoids the release, so it still depends on it."
    elif bound >= _MAX_RESIDUAL_SIGNAL:
        verdict = "no_resolution"
        reason = "The evidence cannot rule out that half of the signal is left."
    else:
        verdict = "removed"
        reason = "Under half of the signal is left, and none is detected."
    return UnlearningVerdict(verdict, reason, bound)


def _index_tests(owner_row: Json) -> dict[tuple[str, int], Json]:
    """Return the exact tests in `owner_row` by name and window index. The largest window has index 0."""
    tests = [test for test in owner_row["tests"] if test["exact"]]
    indexed = {}
    for test in tests:
        larger_count = sum(
            candidate["name"] == test["name"] and candidate.get("window", 0) > test.get("window", 0)
            for candidate in tests
        )
        indexed[test["name"], larger_count] = test
    return indexed


def _bound_residual_signal(before: Json, after: Json) -> float | None:
    if before["z"] <= _Z_MARGIN:
        return None
    # A test with fewer observations shows less of the same signal.
    scale = math.sqrt(before["tried"] / after["tried"])
    return float(max(after["z"] + _Z_MARGIN, 0) / (before["z"] - _Z_MARGIN) * scale)
