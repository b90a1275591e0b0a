"""Runs every calibration scenario at full size, with and without injected faults."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from benchmarks.calibration import (
    canaries,
    daily_audits,
    end_to_end,
    endpoints,
    evidence,
    fixed_text,
    substitution,
)
from benchmarks.calibration.cells import FAMILYWISE_LEVEL, Cell, compute_familywise_p
from benchmarks.results import save_results
from tests.support.inputs import SCHEMES, SMALL_CHAT_MODEL, load_key_tokenizer

FIXED_TEXT_KEY_COUNT = 200_000
END_TO_END_KEY_COUNT = 2_000
FAULT_KEY_COUNT = 1_000
ENDPOINT_KEY_COUNT = 100
YEAR_COUNT = 10_000
SCENARIO_KEY_COUNT = 100
PLANTED_SCENARIO_KEY_COUNT = 20
GROWTH_KEY_COUNT = 40
SUBSTITUTION_KEY_COUNT = 30
CANARY_KEY_COUNT = 100
_CONTROL_SUFFIX = " (control)"


def report_cells(cells: Iterable[Cell], suffix: str = "") -> list[Cell]:
    """Print the rate of each of `cells`, with `suffix` after its name, and return the cells as a list."""
    cells = list(cells)
    for cell in cells:
        print(f"{cell.name + suffix:60} alpha {cell.alpha:<6g} rate {cell.rate:.5f}", flush=True)
    return cells


def measure_statistical_tests() -> list[Cell]:
    """Return the cells of the key and twin tests, on fixed text and end to end."""
    tokenizer = load_key_tokenizer(SMALL_CHAT_MODEL)
    cells = []
    for variant in fixed_text.VARIANTS:
        cells += report_cells(fixed_text.measure_key_test(variant, FIXED_TEXT_KEY_COUNT, tokenizer))
    cells += report_cells(fixed_text.measure_twin_tests(FIXED_TEXT_KEY_COUNT, tokenizer))
    for scheme in SCHEMES:
        cells_by_class = end_to_end.measure_audits({end_to_end.Audit: END_TO_END_KEY_COUNT}, scheme)
        cells += report_cells(cells_by_class[end_to_end.Audit])
    return cells


def measure_planted_faults(null_cells: list[Cell]) -> dict[str, dict[str, Any]]:
    """Return each injected fault's cells, and whether they and `null_cells` fail the familywise test."""
    cells_by_class = end_to_end.measure_audits(dict.fromkeys(end_to_end.FAULTS, FAULT_KEY_COUNT), "kgw")
    cells_by_fault = {fault.__name__: cells for fault, cells in cells_by_class.items()}
    for scenario in evidence.SCENARIOS:
        cells_by_fault[scenario.name] = scenario.measure_false_positives(
            PLANTED_SCENARIO_KEY_COUNT, planted=True
        )
    cells_by_fault |= substitution.measure_planted_faults(PLANTED_SCENARIO_KEY_COUNT)
    cells_by_fault |= canaries.measure_planted_faults(PLANTED_SCENARIO_KEY_COUNT)
    faults = {}
    for name, fault_cells in cells_by_fault.items():
        report_cells(fault_cells, f", planted: {name}")
        is_caught = compute_familywise_p(null_cells + fault_cells) <= FAMILYWISE_LEVEL
        faults[name] = {"caught": is_caught, "cells": [asdict(cell) for cell in fault_cells]}
    return faults


def main() -> int:
    """Run the calibration, and return the exit code.

    It is 1 if a false-positive rate exceeds its alpha, an injected fault is not detected, or ledger growth
    reduces power.
    """
    null_cells = measure_statistical_tests()
    control_cells = []

    endpoint_cells, trained_cells = endpoints.measure_endpoints(ENDPOINT_KEY_COUNT)
    null_cells += report_cells(endpoint_cells)
    control_cells += report_cells(trained_cells, _CONTROL_SUFFIX)

    corrected_cells, uncorrected_cells, switch_cells = daily_audits.simulate_years(YEAR_COUNT)
    null_cells += report_cells(corrected_cells)
    control_cells += report_cells(uncorrected_cells + switch_cells, _CONTROL_SUFFIX)

    for scenario in evidence.SCENARIOS:
        null_cells += report_cells(scenario.measure_false_positives(SCENARIO_KEY_COUNT))

    null_cells += report_cells(substitution.measure_false_positives(SUBSTITUTION_KEY_COUNT))
    control_cells += report_cells(substitution.measure_control(PLANTED_SCENARIO_KEY_COUNT), _CONTROL_SUFFIX)

    null_cells += report_cells(canaries.measure_false_positives(CANARY_KEY_COUNT))
    member_cells = canaries.measure_rejections(canaries.MEMBER, PLANTED_SCENARIO_KEY_COUNT)
    control_cells += report_cells(member_cells, _CONTROL_SUFFIX)

    innocent_cells, growth_cells = evidence.measure_growth(GROWTH_KEY_COUNT)
    null_cells += report_cells(innocent_cells)
    control_cells += report_cells(growth_cells, _CONTROL_SUFFIX)
    before_growth, after_growth, _ = growth_cells
    loses_detections = after_growth.rate < before_growth.rate

    p_value = compute_familywise_p(null_cells)
    print(f"Familywise p over {len(null_cells)} cells: {p_value:.3f}")
    faults = measure_planted_faults(null_cells)
    missed_faults = [name for name, fault in faults.items() if not fault["caught"]]
    print(f"Planted faults missed: {', '.join(missed_faults) or 'none'}")
    results = {
        "familywise_p": p_value,
        "cells": [asdict(cell) for cell in null_cells],
        "controls": [asdict(cell) for cell in control_cells],
        "faults": faults,
    }
    save_results("calibration", results)
    return 1 if p_value <= FAMILYWISE_LEVEL or missed_faults or loses_detections else 0


if __name__ == "__main__":
    # Each planted rollback would log a warning.
    logging.getLogger("watershed.ledger").setLevel(logging.ERROR)
    sys.exit(main())
