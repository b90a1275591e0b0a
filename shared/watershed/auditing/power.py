"""Estimates required sample sizes, from published effects of pre-training and from needs.json.

`make bench-power` generates needs.json.
"""

import json
import math
from collections.abc import Iterable, Iterator
from importlib.resources import files
from statistics import NormalDist
from typing import Any

from watershed.statistics.effects import EXPECTED_EFFECTS, compute_expected_z
from watershed.statistics.verdict import compute_repeat_correction
from watershed.watermark.key import Key

_POWER = 0.9
_LOGPROB_QUERIES_PER_PAIR = 2


def get_marking_method(key: Key) -> str:
    """Return the marking method of `key`, which is "substitution" or "rewriting"."""
    return "substitution" if key.uses_sites else "rewriting"


def estimate_sample_sizes(
    keys: Iterable[Key], alpha: float, test_count: int = 1, audit_number: int = 1
) -> list[dict[str, Any]]:
    """Return the pair and query counts required for 90% power, per training setting and access level.

    A row's `suspect` is "pre-trained", "fine-tuned" or "chat", in that order. Pre-trained rows have the
    `method` "any", an `effect` and a `source`. The others are those of the marking methods of `keys`.
    The significance level is `alpha`, corrected for `test_count` tests and for the audit `audit_number`.
    """
    corrected_alpha = alpha / (test_count * compute_repeat_correction(audit_number))
    required_z = NormalDist().inv_cdf(_POWER) - NormalDist().inv_cdf(corrected_alpha)
    methods = set(map(get_marking_method, keys))
    estimates = []
    for measurement in [*_iter_pre_training_measurements(), *_read_benchmark_measurements(methods)]:
        pair_count = _round_to_two_digits(required_z**2 / measurement.pop("z_squared"))
        query_count = _round_to_two_digits(pair_count * measurement.pop("queries"))
        estimates.append(measurement | {"pairs": math.ceil(pair_count), "queries": int(query_count)})
    return estimates


def _iter_pre_training_measurements() -> Iterator[dict[str, Any]]:
    """Yield the published effects of pre-training, with the fields of a row of needs.json."""
    for expected in EXPECTED_EFFECTS:
        if "pre-training" in expected.setting:
            yield {
                "suspect": "pre-trained",
                "method": "any",
                "training": expected.setting,
                "access": expected.access,
                "effect": expected.effect,
                "source": expected.source,
                "z_squared": compute_expected_z(expected.effect, pair_count=1) ** 2,
                "queries": _LOGPROB_QUERIES_PER_PAIR,
            }


def _read_benchmark_measurements(methods: set[str]) -> list[dict[str, Any]]:
    """Return the rows of needs.json for `methods`, with those that were measured through a chat last."""
    rows = [
        {"suspect": "chat" if row["access"].startswith("chat") else "fine-tuned"} | row
        for row in json.loads(files(__package__).joinpath("needs.json").read_bytes())
        if row["method"] in methods
    ]
    return sorted(rows, key=lambda row: row["suspect"] == "chat")


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")
