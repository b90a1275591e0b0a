"""Computes power as a function of the query budget, and the budget that reaches 90% power."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm

from benchmarks.power.methods import Method
from watershed.jit import Floats

ALPHA = 0.001
TARGET_POWER = 0.9
_PERMUTATION_COUNT = 5
_RESAMPLE_COUNT = 1000
# The ratio between consecutive query budgets.
_BUDGET_RATIO = 1.25


def _interpolate_required_cost(power: Floats, costs: Floats) -> float:
    """Return the lowest cost beyond which `power` is at least `TARGET_POWER`, or infinity if none exists.

    `power` and `costs` have shape [budgets].
    """
    if power[-1] < TARGET_POWER:
        return np.inf
    underpowered_indices = np.flatnonzero(power < TARGET_POWER)
    if len(underpowered_indices) == 0:
        return costs[0]
    start = underpowered_indices[-1]
    return np.interp(TARGET_POWER, power[start : start + 2], costs[start : start + 2])


def _estimate_required_cost(detection_rates: Floats, costs: Floats) -> list[float | None]:
    """Return the cost that reaches `TARGET_POWER`, then the bounds of its 95% interval. None means infinite.

    `detection_rates` has shape [members, budgets]. The interval is bootstrapped over members.
    """
    member_count = len(detection_rates)
    resamples = np.random.default_rng(0).integers(member_count, size=(_RESAMPLE_COUNT, member_count))
    resampled_costs = [
        _interpolate_required_cost(detection_rates[indices].mean(axis=0), costs) for indices in resamples
    ]
    estimate = _interpolate_required_cost(detection_rates.mean(axis=0), costs)
    low, high = np.quantile(resampled_costs, [0.025, 0.975], method="nearest")
    return [round(value) if np.isfinite(value) else None for value in (estimate, low, high)]


def _list_budgets(max_queries: int) -> list[int]:
    """Return even query budgets from 4 to about `max_queries`, in geometric progression."""
    budgets = {2 * round(max_queries / 2 / _BUDGET_RATIO**step) for step in range(40)}
    return sorted(budgets - {0, 2})


def _run_trials(method: Method, budgets: Sequence[int]) -> list[list[tuple[float, int]]]:
    """Return the p-value and billed tokens of `method` for each random item order and each of `budgets`."""
    trials = []
    for _ in range(_PERMUTATION_COUNT):
        order = method.rng.permutation(method.item_count)
        trials.append([method.run_trial(order, min(budget, method.max_queries)) for budget in budgets])
    return trials


def measure_power_curve(member_methods: Sequence[Method]) -> dict[str, object]:
    """Return a test's power curve, required budget and false positives.

    `member_methods` has one instance of the test for each member.
    """
    budgets = _list_budgets(max(method.max_queries for method in member_methods))
    # The shape is [members, permutations, budgets, 2].
    trials = np.array([_run_trials(method, budgets) for method in member_methods])
    p_values = trials[..., 0]
    mean_tokens = trials[..., 1].mean(axis=(0, 1))
    mean_queries = np.minimum(budgets, [[method.max_queries] for method in member_methods]).mean(axis=0)
    detection_rates = (p_values <= ALPHA).mean(axis=1)
    full_budget_p_values = p_values[:, 0, -1]
    decoy_p_values = np.concatenate([method.compute_decoy_p_values() for method in member_methods])
    return {
        "access": member_methods[0].access,
        "queries": _estimate_required_cost(detection_rates, mean_queries),
        "tokens": _estimate_required_cost(detection_rates, mean_tokens),
        "curve": {
            "queries": mean_queries.tolist(),
            "tokens": mean_tokens.tolist(),
            "power": detection_rates.mean(axis=0).tolist(),
        },
        "p_values": sorted(full_budget_p_values.tolist()),
        "median_z": float(norm.isf(np.median(full_budget_p_values))),
        "decoys": len(decoy_p_values),
        "false_positives": int((decoy_p_values <= ALPHA).sum()),
    }
