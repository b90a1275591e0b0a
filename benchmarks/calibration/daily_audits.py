"""Calibration of a year of daily audits under one key. The model changes daily, which is the worst case."""

import numpy as np

from benchmarks.calibration.cells import Cell, count_rejections
from tests.support import toy
from tests.support.inputs import make_keys
from watershed.contracts.v1.tables_pb2 import TestResult
from watershed.statistics.sign_flip import SignFlip
from watershed.statistics.verdict import compute_repeat_correction, judge_tests

ALPHAS = (0.05, 0.001)
DAY_COUNT = 365
SWITCH_DAY = 300
PAIR_COUNT = 200


def _correct_p_value(log_p: float, day: int) -> float:
    """Return the p-value of `log_p` after the correction for audit number `day`, which counts from 1."""
    test = TestResult(owner="", name="twin_text", exact=True, log_p=log_p, evidence=PAIR_COUNT)
    return judge_tests([test], ALPHAS[0], (), {"": compute_repeat_correction(day)})["owners"][0]["p_value"]


def simulate_years(year_count: int) -> tuple[list[Cell], list[Cell], list[Cell]]:
    """Simulate `year_count` years, each under a new key, and return three lists of cells.

    They count the years with a false positive under alpha spending, the years with one if every audit uses
    the full alpha, and the detections when a trained model is deployed on `SWITCH_DAY`. That model prefers
    the published twin in 84% of the pairs.
    """
    rng = np.random.default_rng(0)
    daily_nulls = [SignFlip(rng.normal(size=PAIR_COUNT)) for _ in range(DAY_COUNT)]
    corrected_p_values = []
    uncorrected_p_values = []
    switch_p_values = []
    for key in make_keys(year_count, "kgw", toy.TOKENIZER):
        coins = np.array([key.publishes_first("nonce", str(index)) for index in range(PAIR_COUNT)])
        daily_log_p = np.array([null.compute_log_p_and_z(coins)[0] for null in daily_nulls])
        # The correction only increases a p-value, so the remaining days cannot be significant.
        significant_indices = np.flatnonzero(daily_log_p <= np.log(ALPHAS[0]))
        candidates = [_correct_p_value(daily_log_p[index], index + 1) for index in significant_indices]
        corrected_p_values.append(min(candidates, default=1))
        uncorrected_p_values.append(np.exp(daily_log_p.min()))
        trained_log_p = SignFlip(rng.normal(2 * coins - 1)).compute_log_p_and_z(coins)[0]
        switch_p_values.append(_correct_p_value(trained_log_p, SWITCH_DAY))
    return (
        count_rejections("a year of daily audits", corrected_p_values, ALPHAS),
        count_rejections("the same, with alpha for each day", uncorrected_p_values, ALPHAS),
        count_rejections(f"a trained model on day {SWITCH_DAY}", switch_p_values, ALPHAS),
    )
