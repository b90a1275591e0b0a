"""Tests of the null distributions, the sign-flip test and the verdict."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from watershed.contracts.v1 import tables_pb2
from watershed.schemes.synthid import SynthID
from watershed.schemes.waterfall import Waterfall
from watershed.statistics import sign_flip
from watershed.statistics.nulls import Binomial, Exponential
from watershed.statistics.sign_flip import SignFlip
from watershed.statistics.verdict import judge_tests


def compute_log_p(null, totals, count):
    return null.log_p(np.array([totals], float), np.array([count]))[0]


def compute_sign_flip_log_p(null, coins):
    log_p, _ = null.compute_log_p_and_z(coins)
    return log_p


@given(st.integers(1, 900), st.floats(0.01, 0.99), st.lists(st.floats(0, 1), min_size=1, max_size=5))
def test_binomial_tails_match_scipy(count, probability, fractions):
    totals = np.round(np.array(fractions) * count)
    log_pmf = stats.binom.logpmf(np.arange(count + 1), count, probability)
    expected = np.logaddexp.accumulate(log_pmf[::-1])[::-1][totals.astype(int)]
    assert compute_log_p(Binomial(1, probability), totals, count) == pytest.approx(
        expected, rel=1e-8, abs=1e-8
    )


@given(st.integers(1, 200_000), st.floats(-5, 25))
def test_gamma_tails_match_scipy(count, z):
    total = max(count + z * math.sqrt(count), 1e-3)
    expected = stats.gamma.logsf(total, count)
    assert compute_log_p(Exponential(), [total], count) == pytest.approx(expected, rel=1e-7, abs=1e-7)


def test_extreme_tails_do_not_underflow():
    assert compute_log_p(Binomial(1, 0.25), [1e6], 10**6) == pytest.approx(1e6 * math.log(0.25))
    assert -1e6 < compute_log_p(Exponential(), [1e6], 1000).item() < -9e5


@pytest.mark.parametrize("scheme", [Waterfall(), SynthID(weighted=True)])
@pytest.mark.parametrize("count", [1, 3, 40])
def test_chernoff_bounds_are_valid_and_not_vacuous(scheme, count):
    hashes = np.random.default_rng(0).integers(2**64, size=(50_000, count), dtype=np.uint64)
    p_values = np.exp(compute_log_p(scheme.null(), scheme.token_scores(hashes).sum(axis=1), count))
    for alpha in (0.3, 0.1, 0.01, 0.001):
        assert (p_values <= alpha).mean() <= alpha
    assert p_values.min() < 0.05


@given(st.integers(1, 5000), st.floats(0, 0.95))
def test_waterfall_bound_is_as_tight_as_the_published_bound(count, mean_score):
    assert compute_log_p(Waterfall().null(), [mean_score * count], count) <= -count * mean_score**2 + 1e-4


@given(st.lists(st.floats(allow_nan=True, allow_infinity=True, width=32), max_size=9))
def test_sign_flip_is_exact_over_all_coins(differences):
    null = SignFlip(np.array(differences, float))
    all_coins = product((0, 1), repeat=len(differences))
    p_values = np.exp([compute_sign_flip_log_p(null, np.array(coins, bool)) for coins in all_coins])
    for p_value in set(p_values):
        assert (p_values <= p_value * (1 + 1e-9)).mean() == pytest.approx(p_value)


def test_sign_flip_is_one_sided():
    null = SignFlip(np.arange(1.0, 31))
    assert compute_sign_flip_log_p(null, np.ones(30, bool)) == pytest.approx(-30 * math.log(2))
    assert compute_sign_flip_log_p(null, np.zeros(30, bool)) == pytest.approx(0)


@pytest.mark.parametrize("first_published_share", [0.4, 0.55, 0.7, 1.0])
def test_sign_flip_chernoff_bound_is_slightly_above_the_exact_tail(monkeypatch, first_published_share):
    rng = np.random.default_rng(0)
    differences = rng.exponential(size=600)
    coins = rng.random(600) < first_published_share
    exact_log_p = compute_sign_flip_log_p(SignFlip(differences), coins)
    monkeypatch.setattr(sign_flip, "MAX_ENUMERATED_PAIRS", 0)
    bound = compute_sign_flip_log_p(SignFlip(differences), coins)
    assert bound >= exact_log_p - 1e-9
    assert bound <= 0.98 * exact_log_p + 4


def make_result(owner, name="key", p=0.5, evidence=1000, exact=True):
    return tables_pb2.TestResult(owner=owner, name=name, exact=exact, log_p=math.log(p), evidence=evidence)


def test_verdict_is_corrected_for_all_owners_and_tests():
    tests = [
        make_result("a", p=2e-4),
        make_result("a", "twin_text"),
        make_result("b", p=3e-4),
        make_result("b", "twin_text"),
    ]
    row_a, row_b = judge_tests(tests, 0.001, {"a", "b"})["owners"]
    assert row_a["verdict"] == "detected"
    assert row_a["p_value"] == pytest.approx(8e-4)
    assert row_b["verdict"] == "not_detected"
    assert row_b["p_value"] == pytest.approx(1.2e-3)


@pytest.mark.parametrize(
    ("test", "marked_owners"),
    [
        (make_result("a", evidence=12), {"a"}),
        (make_result("a"), set()),
        (make_result("a", "twin_logprob", evidence=9), {"a"}),
        (make_result("a", p=1e-30, exact=False), {"a"}),
    ],
    ids=["few tokens", "unmarked release", "few pairs", "approximate test"],
)
def test_insufficient_exact_evidence_is_inconclusive(test, marked_owners):
    assert judge_tests([test], 0.001, marked_owners)["owners"][0]["verdict"] == "inconclusive"


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=40), st.data())
def test_p_value_with_bounded_differences_is_monotonic(differences, data):
    """Monotonicity is what makes it valid to replace missing answers with the worst ones."""
    penalties = data.draw(st.lists(st.floats(0, 5), min_size=len(differences), max_size=len(differences)))
    coins = np.ones(len(differences), bool)
    complete = SignFlip(np.array(differences), 4)
    penalized = SignFlip(np.subtract(differences, penalties), 4)
    assert compute_sign_flip_log_p(penalized, coins) >= compute_sign_flip_log_p(complete, coins) - 1e-9
    assert penalized.compute_martingale_log_p(coins) >= complete.compute_martingale_log_p(coins) - 1e-9


def test_martingale_bound_is_valid_under_optional_stopping():
    rng = np.random.default_rng(0)
    tests = {size: SignFlip(np.ones(size), 1) for size in range(10, 400, 10)}
    trials = rng.random((300, 400)) < 0.5
    fixed_size_log_p = [
        min(compute_sign_flip_log_p(test, coins[:size]) for size, test in tests.items()) for coins in trials
    ]
    martingale_log_p = [
        min(test.compute_martingale_log_p(coins[:size]) for size, test in tests.items()) for coins in trials
    ]
    assert np.mean(np.exp(fixed_size_log_p) <= 0.05) > 0.1
    assert np.mean(np.exp(martingale_log_p) <= 0.05) <= 0.05
