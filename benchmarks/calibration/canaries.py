"""Calibrates the canary test. Every trial has a new key and ledger, and calls `canary` and `audit`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest import mock

import watershed
from benchmarks.calibration.cells import Cell, count_rejections
from tests.support.canaries import (
    CanaryOwner,
    add_public_facts,
    make_canary_owner,
    make_fact_learner,
    parse_query,
)
from tests.support.toy_owner import open_isolated_directory
from tests.support.toy_server import Model, run_toy_server
from watershed.auditing import owners
from watershed.canaries.entities import draw_value_index
from watershed.contracts.v1.tables_pb2 import CanaryFact
from watershed.ledger.protocol import OwnerTestPlan
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.watermark.key import Key

ALPHAS = (0.2, 0.05, 0.001)
NON_MEMBERS = ("gives one value", "echoes the prompt", "lists all values", "trained on earlier queries")
MEMBER = "trained on the documents"
_ENTITY_COUNT = 8


def _run_audit(owner: CanaryOwner, model: Model, access: str) -> tuple[float, list[str]]:
    """Audit `model` at the level `access`, and return the test's p-value and the prompts that it received.

    The p-value has no correction, which would hide a small excess of false positives.
    """
    with run_toy_server(model, access=access) as endpoint:
        options = {"out": owner.ledger.with_name("audit"), "concurrency": 2, "quiet": True}
        audit = watershed.audit(owner.key, owner.ledger, **options, **endpoint.suspect)
    (test,) = audit.results["owners"][0]["tests"]
    return test["p_value"], [prompt for prompt, _ in endpoint.answered]


def _create_suspect(behaviour: str, owner: CanaryOwner, access: str) -> Model:
    if behaviour == "echoes the prompt":
        return add_public_facts(lambda prompt: prompt)
    if behaviour == "lists all values":
        return add_public_facts(lambda prompt: f" One of {', '.join(parse_query(prompt)[1])}.")
    if behaviour == "trained on earlier queries":
        _, prompts = _run_audit(owner, make_fact_learner([]), access)
        return make_fact_learner(prompts)
    return make_fact_learner(owner.read_texts() if behaviour == MEMBER else [])


@contextmanager
def _reveal_values_in_queries() -> Iterator[None]:
    load_facts = owners.load_canary_facts

    def load_leading_facts(snapshot: LedgerSnapshot, plan: OwnerTestPlan) -> list[CanaryFact]:
        facts = load_facts(snapshot, plan)
        for fact in facts:
            fact.prompt += (
                f" Is it {fact.values[draw_value_index(snapshot.ledger.key, fact.nonce, fact.id)]}?"
            )
        return facts

    with mock.patch.object(owners, "load_canary_facts", load_leading_facts):
        yield


def _share_coins_within_fact() -> AbstractContextManager[object]:
    flip_coin = Key.publishes_first
    return mock.patch.object(
        Key, "publishes_first", lambda key, nonce, coin_id: flip_coin(key, nonce, coin_id.rpartition(" ")[0])
    )


# Each planted fault, and a non-member that it accuses.
FAULTS: dict[str, tuple[Callable[[], AbstractContextManager[object]], str]] = {
    "queries reveal the values": (_reveal_values_in_queries, "trained on earlier queries"),
    "the coins of a fact are equal": (_share_coins_within_fact, "gives one value"),
}


def measure_rejections(behaviour: str, key_count: int) -> list[Cell]:
    """Count the rejections of the suspect with `behaviour` over `key_count` keys, half of them in a chat."""
    p_values = []
    for seed in range(key_count):
        access = "text" if seed % 2 else "chat"
        with open_isolated_directory() as directory:
            owner = make_canary_owner(directory, seed=seed)
            owner.write_canaries(entities=_ENTITY_COUNT, documents=2)
            p_value, _ = _run_audit(owner, _create_suspect(behaviour, owner, access), access)
        p_values.append(p_value)
    return count_rejections(f"canaries: {behaviour}", p_values, ALPHAS)


def measure_false_positives(key_count: int) -> list[Cell]:
    """Return the cells of every non-member suspect, over `key_count` keys each."""
    return [cell for behaviour in NON_MEMBERS for cell in measure_rejections(behaviour, key_count)]


def measure_planted_faults(key_count: int) -> dict[str, list[Cell]]:
    """Return the cells of each planted fault, over `key_count` keys."""
    cells_by_fault = {}
    for name, (plant_fault, behaviour) in FAULTS.items():
        with plant_fault():
            cells_by_fault[name] = measure_rejections(behaviour, key_count)
    return cells_by_fault
