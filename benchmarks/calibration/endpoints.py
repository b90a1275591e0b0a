"""Calibrates `watershed.audit` over HTTP, against non-member models with degenerate behaviour."""

from collections import defaultdict

import watershed
from benchmarks.calibration.cells import Cell, count_rejections
from tests.support.toy_owner import make_owner, open_isolated_directory
from tests.support.toy_server import make_memorizing_model, make_non_member_models, run_toy_server

ALPHAS = (0.05, 0.001)
TRAINED = "trained on the release"


def _audit_model(behaviour: str, seed: int) -> float:
    """Return the p-value of the model with `behaviour`, under a new key and ledger derived from `seed`."""
    with open_isolated_directory() as directory:
        owner = make_owner(directory, "Ash", 60, seed)
        models = make_non_member_models(owner.originals) | {TRAINED: make_memorizing_model(owner.release)}
        with run_toy_server(models[behaviour]) as endpoint:
            options = {"max_queries": 100, "concurrency": 2, "out": directory / "out", "quiet": True}
            audit = watershed.audit(owner.key, owner.ledger, **options, **endpoint.suspect)
    return audit.results["owners"][0]["p_value"]


def measure_endpoints(key_count: int) -> tuple[list[Cell], list[Cell]]:
    """Return the cells of the non-member models and of the trained control, over `key_count` keys.

    Every trial is the first audit of its ledger.
    """
    p_values = defaultdict(list)
    for seed in range(key_count):
        for behaviour in (*make_non_member_models([]), TRAINED):
            p_values[behaviour].append(_audit_model(behaviour, seed))
    control_cells = count_rejections(TRAINED, p_values.pop(TRAINED), ALPHAS)
    innocent_cells = []
    for behaviour, values in p_values.items():
        innocent_cells += count_rejections(f"a model that {behaviour}", values, ALPHAS)
    return innocent_cells, control_cells
