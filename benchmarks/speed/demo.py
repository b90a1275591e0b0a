"""Measures the demo's run time, including process startup, and its verdict accuracy under three seeds."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.timing import Row, measure_seconds

SEEDS = (1, 2, 3)
MAX_MEMBER_P_VALUE = 1e-6


def _run_demo(seed: int) -> tuple[dict[str, Any], float]:
    """Run the demo with `seed`, and return its results and its duration in seconds."""
    with tempfile.TemporaryDirectory() as output_directory:
        options = ["--seed", str(seed), "--out", output_directory]
        command = [sys.executable, "-m", "watershed", "run", "examples/demo.yaml", *options]
        seconds = measure_seconds(partial(subprocess.check_call, command))
        return json.loads(Path(output_directory, "results.json").read_bytes()), seconds


def _evaluate_verdicts(seed: int, audits: list[dict[str, Any]]) -> Row:
    """Return the row with the fraction of correct verdicts in `audits`, and the members' largest p-values."""
    members = []
    non_members = []
    for audit in audits:
        for owner in audit["owners"]:
            if owner["owner"] in audit["trained_on"]:
                members.append(owner)
            else:
                non_members.append(owner)
    true_positive_count = sum(owner["p_value"] <= MAX_MEMBER_P_VALUE for owner in members)
    true_negative_count = sum(owner["verdict"] == "not_detected" for owner in non_members)
    accuracy = (true_positive_count + true_negative_count) / (len(members) + len(non_members))
    text_tests = [test for owner in members for test in owner["tests"] if test["name"] == "twin_text"]
    p_values = {
        "corrected": max(owner["p_value"] for owner in members),
        "text alone": max(test["p_value"] for test in text_tests),
    }
    name = f"the demo with seed {seed}, verdicts that are right"
    return Row(name, accuracy, 1, p_values, "the weakest member's p")


def run_benchmark() -> Iterator[Row]:
    """Yield the run time and the verdict accuracy of the demo for each of `SEEDS`."""
    for seed in SEEDS:
        results, seconds = _run_demo(seed)
        measurements = {
            "seconds": seconds,
            "share_marked": results["marking"]["share_marked"],
            "mean_similarity": results["marking"]["mean_similarity"],
        }
        yield Row(f"the demo with seed {seed}, against 5 minutes", 300 / seconds, 1, measurements, "")
        yield _evaluate_verdicts(seed, results["audits"])
