"""Tests of the benchmark's metrics, their bootstrap intervals, and the tables built from them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watershed.contracts.v1.tables_pb2 import Measure
from watershed_services.evaluator.benchmark.grid_tables import build_tables
from watershed_services.evaluator.benchmark.score_table import ScoreTable
from watershed_services.evaluator.metrics import Estimate, Sample, bootstrap_mean, bootstrap_roc, pool_seeds
from watershed_services.evaluator.royalties import compute_royalty_shares

SCORE_ARRAYS = st.lists(st.integers(0, 12), min_size=1, max_size=120).map(
    lambda values: np.array(values, float)
)


def make_single_owner_sample(values):
    return Sample(np.array(values, float), np.zeros(len(values)))


def compute_roc(positives, negatives):
    roc = bootstrap_roc(make_single_owner_sample(positives), make_single_owner_sample(negatives), seed=0)
    return roc.to_json() if roc else None


def make_cell(scheme, rate, source):
    measure = Measure(table="attribution", column="accuracy", value=1, source=source)
    return {"scheme": scheme, "rate": rate}, [measure]


@settings(max_examples=15)
@given(SCORE_ARRAYS, SCORE_ARRAYS)
def test_auroc_and_tpr_match_their_definitions_with_ties(positives, negatives):
    roc = compute_roc(positives, negatives)
    assert roc["auroc"]["value"] == pytest.approx((np.sign(positives[:, None] - negatives).mean() + 1) / 2)
    assert list(roc["tpr_at_fpr"]) == ["0.01", "0.05", "0.1"]
    for fpr, estimate in roc["tpr_at_fpr"].items():
        thresholds = [threshold for threshold in range(14) if (negatives >= threshold).mean() <= float(fpr)]
        expected_tpr = max((positives >= threshold).mean() for threshold in thresholds)
        assert estimate["value"] == pytest.approx(expected_tpr)


def test_auroc_interval_width_matches_theory():
    positives, negatives = np.random.default_rng(0).normal(size=(2, 400))
    auroc = compute_roc(positives, negatives)["auroc"]
    assert auroc["high"] - auroc["low"] == pytest.approx(2 * 1.96 * np.sqrt(1 / (6 * 400)), rel=0.2)


def test_roc_is_none_without_positives():
    assert compute_roc([], [1, 1]) is None


def test_score_table_separates_owner_key_from_wrong_keys():
    table = ScoreTable(np.arange(9.0).reshape(3, 3), np.array([2, 0, 2]), np.ones(3, bool), np.ones(3))
    assert table.get_owner_key_scores().values.tolist() == [2, 3, 8]
    assert table.get_wrong_key_scores().values.tolist() == [[0, 1], [4, 5], [6, 7]]
    assert table.average_by_owner().tolist() == [[3, 4, 5], [0, 0, 0], [3, 4, 5]]


def test_roc_matches_worked_example():
    roc = compute_roc([4, 2, 1], [3, 2, 1, 0])
    # The positives exceed 4, 2 and 1 negatives, and two ties count a half each: 8 of the 12 pairs.
    assert roc["auroc"]["value"] == pytest.approx(8 / 12)
    # Only the positive 4 exceeds every negative.
    assert roc["tpr_at_fpr"]["0.1"]["value"] == pytest.approx(1 / 3)


def test_bootstrap_includes_variance_between_owners():
    values = np.repeat([0.0, 1.0] * 8, 50)
    single_owner = bootstrap_mean(Sample(values, np.zeros(800)), seed=0)
    sixteen_owners = bootstrap_mean(Sample(values, np.arange(800) // 50), seed=0)
    assert single_owner.draws.std() == pytest.approx(0.5 / 800**0.5, rel=0.15)
    assert sixteen_owners.draws.std() == pytest.approx(0.5 / 16**0.5, rel=0.15)


def test_pooling_includes_variance_between_seeds():
    pooled = pool_seeds([Estimate(value, np.full(300, value)) for value in (0.0, 1.0) * 2])
    assert pooled.value == pytest.approx(0.5, rel=0.05)
    assert pooled.draws.std() == pytest.approx(0.25, rel=0.05)


def test_royalty_share_is_zero_for_negative_totals_and_undetected_owners():
    shares = compute_royalty_shares(np.array([3.0, 1.0, -2.0, 5.0]), np.array([1, 1, 1, 0]))
    assert shares.tolist() == [0.75, 0.25, 0, 0]
    assert compute_royalty_shares(np.array([3.0, 1.0]), np.zeros(2)).tolist() == [0, 0]


def test_equal_values_from_different_sources_keep_separate_rows():
    cells = [
        make_cell("a", "1", "x"),
        make_cell("a", "2", "x"),
        make_cell("b", "1", "y"),
        make_cell("b", "2", "z"),
    ]
    (table,) = build_tables(cells, {})
    assert [list(row["labels"].values()) for row in table["rows"]] == [["a"], ["b", "1"], ["b", "2"]]


def test_settings_with_the_same_source_share_a_row():
    cells = [make_cell("a", "1", "x"), make_cell("b", "1", "x"), make_cell("c", "1", "y")]
    (table,) = build_tables(cells, {})
    assert [row["labels"]["scheme"] for row in table["rows"]] == ["a; b", "c"]
