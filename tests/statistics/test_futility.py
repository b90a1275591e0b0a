"""Tests the futility rule and the effect's bound against their stated error rates."""

import pytest

from benchmarks.futility import simulate_audits
from watershed.contracts.v1 import tables_pb2
from watershed.statistics.effects import bound_effect, compute_expected_z, estimate_effect
from watershed.statistics.futility import choose_interim_share, is_futile


def test_estimate_inverts_the_expected_z_and_a_negative_z_does_not_tighten_the_bound():
    assert estimate_effect(compute_expected_z(0.53, 5100), 5100) == pytest.approx(0.53)
    assert bound_effect(0, 10_000) == pytest.approx(0.5082, abs=1e-4)
    assert bound_effect(-3, 10_000) == bound_effect(0, 10_000)


@pytest.mark.parametrize(
    ("pair_count", "smallest_effect"), [(500, 0.53), (100_000, 0.5), (90, 0.99), (0, 0.6)]
)
def test_no_check_is_planned_where_it_cannot_save_queries(pair_count, smallest_effect):
    assert choose_interim_share(pair_count, smallest_effect) == 0


def test_signal_in_the_oldest_window_prevents_a_stop():
    largest_window_test = tables_pb2.TestResult(window=10_000, tried=3400, z=0.5)
    assert is_futile([tables_pb2.TestResult(window=100, tried=34, z=0), largest_window_test], 0.53, 0.34)
    assert not is_futile([tables_pb2.TestResult(window=100, tried=34, z=2), largest_window_test], 0.53, 0.34)


def test_check_halves_a_non_members_queries():
    assert simulate_audits(10_000, 0.5, 0.53, trial_count=200).query_share < 0.5


def test_check_loses_little_power_and_the_bound_covers_the_smallest_effect():
    outcome = simulate_audits(10_000, 0.53, 0.53, trial_count=300)
    assert outcome.estimated_effect == pytest.approx(0.53, abs=0.001)
    assert outcome.power_without_check - outcome.power <= 0.02
    assert outcome.coverage >= 0.95
