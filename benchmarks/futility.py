"""Measures the queries that the futility check saves, the power that it loses, and the bound's coverage.

Score differences are simulated as normal, with a mean that gives each effect. The tests and the stopping rule
are the product's own.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from benchmarks.results import save_results
from watershed.common.defaults import DEFAULT_ALPHA, DEFAULT_QUERIES, DEFAULT_SMALLEST_EFFECT
from watershed.contracts.v1.tables_pb2 import TestResult
from watershed.statistics.effects import bound_effect, estimate_effect
from watershed.statistics.futility import choose_interim_share, is_futile
from watershed.statistics.sign_flip import SignFlip
from watershed.statistics.verdict import compute_repeat_correction

TRIAL_COUNT = 1000
# With weights of sqrt(|d|), z for each pair is this multiple of a small normal shift:
# E|d|^1.5 / sqrt(E|d|), for a standard normal d.
_Z_PER_SHIFT = norm.expect(lambda value: abs(value) ** 1.5) / math.sqrt(norm.expect(abs))


class Outcome(NamedTuple):
    """The averages over many audits of `pair_count` pairs under `effect`."""

    pair_count: int
    effect: float
    # The mean of the effects that the full audits estimate, as a check on the simulation.
    estimated_effect: float
    query_share: float
    power_without_check: float
    power: float
    # The share of audits whose bound is at least `effect`, or that detect.
    coverage: float


def simulate_audits(pair_count: int, effect: float, smallest_effect: float, trial_count: int) -> Outcome:
    """Simulate `trial_count` first audits of `pair_count` pairs under `effect`, against `smallest_effect`."""
    rng = np.random.default_rng(0)
    interim_share = choose_interim_share(pair_count, smallest_effect)
    interim_count = math.ceil((interim_share or 1) * pair_count)
    log_level = math.log(DEFAULT_ALPHA / compute_repeat_correction(1))
    trials = []
    for _ in range(trial_count):
        coins = rng.random(pair_count) < 0.5
        differences = rng.normal((2 * coins - 1) * (2 * effect - 1) / _Z_PER_SHIFT)
        log_p, z = SignFlip(differences).compute_log_p_and_z(coins)
        _, interim_z = SignFlip(differences[:interim_count]).compute_log_p_and_z(coins[:interim_count])
        interim_test = TestResult(z=interim_z, tried=interim_count)
        is_stopped = bool(interim_share) and is_futile([interim_test], smallest_effect, interim_share)
        is_detected = log_p <= log_level and not is_stopped
        final_z, final_count = (interim_z, interim_count) if is_stopped else (z, pair_count)
        bound = bound_effect(final_z, final_count, has_check=bool(interim_share))
        query_share = interim_count / pair_count if is_stopped else 1
        is_covered = is_detected or bound >= effect
        trials.append(
            (estimate_effect(z, pair_count), query_share, log_p <= log_level, is_detected, is_covered)
        )
    return Outcome(pair_count, effect, *np.mean(trials, axis=0).tolist())


def main() -> None:
    """Print and save the outcomes for the default budget, and for half of it."""
    outcomes = []
    for pair_count in (DEFAULT_QUERIES // 2, DEFAULT_QUERIES // 4):
        for effect in (0.5, 0.52, 0.525, DEFAULT_SMALLEST_EFFECT):
            outcome = simulate_audits(pair_count, effect, DEFAULT_SMALLEST_EFFECT, TRIAL_COUNT)
            print(", ".join(f"{name} {value:.4g}" for name, value in outcome._asdict().items()), flush=True)
            outcomes.append(outcome._asdict())
    save_results("bench-futility", {"outcomes": outcomes})


if __name__ == "__main__":
    main()
