"""Effect sizes of the twin tests: estimates, upper bounds, and the values to expect.

An effect is the share of pairs in which a model would have to prefer the published twin to give the same
evidence in a plain sign test. 0.5 is no effect. Bundles of format version 2 are recomputed from these values.
"""

import math
from typing import NamedTuple

BOUND_CONFIDENCE = 0.95
# The one-sided normal quantile of `BOUND_CONFIDENCE`, and the one that shares its error between two bounds.
_BOUND_Z = 1.645
_SHARED_BOUND_Z = 1.96
_HUBBLE = "Hubble (Wei et al., 2025)"
_BENCHMARK = "Watershed's power benchmark"


class ExpectedEffect(NamedTuple):
    """The effect that was measured after training in `setting`, at the access level `access`."""

    setting: str
    access: str
    effect: float
    source: str


EXPECTED_EFFECTS = (
    ExpectedEffect("8B model, 500B tokens of pre-training, one copy", "logprobs", 0.505, _HUBBLE),
    ExpectedEffect("8B model, 100B tokens of pre-training, one copy", "logprobs", 0.53, _HUBBLE),
    ExpectedEffect("8B model, 500B tokens of pre-training, 4 copies", "logprobs", 0.546, _HUBBLE),
    ExpectedEffect("8B model, 100B tokens of pre-training, 4 copies", "logprobs", 0.596, _HUBBLE),
    ExpectedEffect("8B model, 500B tokens of pre-training, 16 copies", "logprobs", 0.611, _HUBBLE),
    ExpectedEffect("8B model, 100B tokens of pre-training, 16 copies", "logprobs", 0.783, _HUBBLE),
    ExpectedEffect("135M model, one epoch of fine-tuning on substitutions", "logprobs", 0.7, _BENCHMARK),
    ExpectedEffect("135M model, one epoch of fine-tuning on substitutions", "top_logprobs", 0.62, _BENCHMARK),
    ExpectedEffect("135M model, one epoch of fine-tuning on rewrites", "logprobs", 0.94, _BENCHMARK),
    ExpectedEffect("135M model, one epoch of fine-tuning on rewrites", "top_logprobs", 0.85, _BENCHMARK),
    ExpectedEffect("135M model, one epoch of fine-tuning on rewrites", "text", 0.76, _BENCHMARK),
)


def estimate_effect(z: float, pair_count: int) -> float:
    """Return the effect that gives `z` on average over `pair_count` pairs, clipped to the range 0 to 1."""
    return min(max(0.5 + z / (2 * math.sqrt(pair_count)), 0.0), 1.0)


def compute_expected_z(effect: float, pair_count: float) -> float:
    """Return the mean z of a test of `pair_count` pairs under `effect`."""
    return (2 * effect - 1) * math.sqrt(pair_count)


def bound_effect(z: float, pair_count: int, *, has_check: bool = False) -> float:
    """Return the upper confidence bound on the effect, given `z` over `pair_count` pairs.

    This is a normal approximation. A negative `z` counts as 0, so that chance cannot tighten the bound.
    `has_check` specifies that the audit could end either at a futility check or after all its pairs.
    """
    return estimate_effect(max(z, 0) + (_SHARED_BOUND_Z if has_check else _BOUND_Z), pair_count)
