"""Selects and loads the canary facts that an audit asks about, independently of their values."""

from datetime import date

from watershed.canaries.entities import Fact
from watershed.contracts.v1.tables_pb2 import CanaryFact
from watershed.errors import WatershedError
from watershed.ledger.canaries import CanaryRecord, iter_facts
from watershed.ledger.protocol import OwnerTestPlan
from watershed.ledger.seals import Seal
from watershed.ledger.snapshot import LedgerSnapshot


def count_released_facts(snapshot: LedgerSnapshot, published_before: date | None) -> int:
    """Return how many of the oldest facts in `snapshot` were released before any `published_before`."""
    fact_count = 0
    for record in snapshot.canaries:
        # A timestamp on the day itself sorts after the bare date.
        if not record.released or (published_before and record.released >= published_before.isoformat()):
            break
        fact_count += len(record.entity.facts)
    return fact_count


def find_covering_seals(snapshot: LedgerSnapshot, fact_count: int) -> set[str]:
    """Return the commitments of the seals of the oldest `fact_count` facts in `snapshot`."""
    return {record.seal for _, record in _list_facts(snapshot, fact_count) if record.seal}


def count_sealed_facts(snapshot: LedgerSnapshot, seals: list[Seal]) -> int:
    """Return the number of facts in `snapshot` that `seals` commit to."""
    commitments = {seal.commitment for seal in seals}
    return sum(len(record.entity.facts) for record in snapshot.canaries if record.seal in commitments)


def load_canary_facts(snapshot: LedgerSnapshot, plan: OwnerTestPlan) -> list[CanaryFact]:
    """Return the facts in `snapshot` that `plan` asks about."""
    facts = _list_facts(snapshot, plan.canary_facts)
    if len(facts) != plan.canary_facts or not all(record.nonce for _, record in facts):
        raise WatershedError(
            f"The audit covers {plan.canary_facts:,} canary facts, which {snapshot.ledger.path} lacks. "
            "Use the latest copy of the ledger."
        )
    return [
        CanaryFact(
            id=fact.id,
            owner=plan.owner,
            prompt=fact.question if plan.asks_questions else fact.prefix,
            values=fact.values,
            nonce=record.nonce,
            adaptive=bool(plan.seals) and record.seal != snapshot.canaries[0].seal,
        )
        for fact, record in facts
    ]


def _list_facts(snapshot: LedgerSnapshot, fact_count: int) -> list[tuple[Fact, CanaryRecord]]:
    return list(iter_facts(snapshot.canaries))[:fact_count] if fact_count else []
