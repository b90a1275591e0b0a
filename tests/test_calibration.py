"""A small, seeded version of `make calibration`."""

import pytest

from benchmarks.calibration import daily_audits, end_to_end, endpoints, evidence, fixed_text
from benchmarks.calibration.cells import FAMILYWISE_LEVEL, compute_familywise_p
from tests.support import toy
from tests.support.inputs import SCHEMES, SMALL_CHAT_MODEL, load_key_tokenizer, make_keys

# With few keys, a fault is detected first at a larger alpha.
ALPHAS = (0.05, 0.01, 0.001)
# These faults inflate the false-positive rate least, so they need more keys.
SUBTLE_FAULTS = (end_to_end.EachCopyOfAPairCounted, end_to_end.TokensCountedOnceInEachShard)


def test_false_positive_rates_do_not_exceed_alpha():
    tokenizer = load_key_tokenizer(SMALL_CHAT_MODEL)
    cells = []
    for variant in fixed_text.VARIANTS:
        cells += fixed_text.measure_key_test(variant, 20_000, tokenizer)
    cells += fixed_text.measure_twin_tests(5_000, tokenizer)
    for scheme in SCHEMES:
        cells += end_to_end.measure_audits({end_to_end.Audit: 50}, scheme, ALPHAS)[end_to_end.Audit]
    assert compute_familywise_p(cells) > FAMILYWISE_LEVEL


@pytest.fixture(scope="module")
def cells_by_fault():
    key_counts = {fault: 600 if fault in SUBTLE_FAULTS else 100 for fault in end_to_end.FAULTS}
    return end_to_end.measure_audits(key_counts, "kgw", ALPHAS, stop_on_failure=True)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("fault", end_to_end.FAULTS)
def test_planted_fault_fails_calibration(cells_by_fault, fault):
    assert compute_familywise_p(cells_by_fault[fault]) <= FAMILYWISE_LEVEL


@pytest.mark.parametrize("scheme", SCHEMES)
def test_end_to_end_audit_detects_model_trained_on_release(scheme):
    (key,) = make_keys(1, scheme, toy.TOKENIZER)
    audit = end_to_end.Audit(key)
    assert audit.compute_p_value(audit.published.release) < 1e-9


def test_audit_detects_trained_endpoint_but_not_degenerate_innocent_endpoints():
    innocent_cells, control_cells = endpoints.measure_endpoints(6)
    assert compute_familywise_p(innocent_cells) > FAMILYWISE_LEVEL
    assert [cell.rate for cell in control_cells] == [1, 1]


def test_alpha_spending_bounds_false_alarms_over_a_year_and_detects_trained_model():
    corrected_cells, uncorrected_cells, switch_cells = daily_audits.simulate_years(300)
    assert compute_familywise_p(corrected_cells) > FAMILYWISE_LEVEL
    assert compute_familywise_p(uncorrected_cells) <= FAMILYWISE_LEVEL
    assert min(cell.rate for cell in switch_cells) > 0.99


@pytest.mark.parametrize("scenario", evidence.SCENARIOS, ids=lambda scenario: scenario.name)
def test_safeguard_prevents_false_positives(scenario):
    assert compute_familywise_p(scenario.measure_false_positives(3, planted=True)) <= FAMILYWISE_LEVEL
    assert compute_familywise_p(scenario.measure_false_positives(3)) > FAMILYWISE_LEVEL


def test_ledger_growth_does_not_reduce_detection_rate():
    innocent_cells, trained_cells = evidence.measure_growth(2, batch_sizes=(60, 600), max_queries=200)
    before_growth, after_growth, single_window = trained_cells
    assert compute_familywise_p(innocent_cells) > FAMILYWISE_LEVEL
    assert before_growth.rate == 1
    assert after_growth.rate == 1
    assert single_window.rate < 1
