"""Orders an audit's queries, mixes the positive controls into them, and sends them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from watershed.auditing.owners import OwnerAuditData
from watershed.auditing.planner import SHARD_SIZE, CanaryWorkload, QueryWorkload
from watershed.auditing.steps import Answers, list_scored_pairs, make_prompts, run_tests
from watershed.benchmark.planner.queries import ModelClient
from watershed.canaries.answers import QUESTION_CONTROLS
from watershed.contracts.v1.tables_pb2 import Pair, PairLogprobs, Prompt, Response
from watershed.execution.executor import Executor
from watershed.execution.task_graph import Shards
from watershed.ledger.protocol import QueryConfig
from watershed.statistics.futility import is_futile
from watershed.watermark.controls import CONTROLS, Control

# With a larger share of failed queries before the futility check, the audit continues without a check.
_MAX_INTERIM_ERROR_SHARE = 0.1

_Query = TypeVar("_Query", bound=Prompt | Pair)


def mix_controls(queries: Sequence[_Query], make_query: Callable[[Control], _Query]) -> list[_Query]:
    """Return `queries` with the positive controls, which `make_query` builds, mixed in."""
    return _interleave_controls(queries, [make_query(control) for control in CONTROLS])


def list_canary_queries(owners: Sequence[OwnerAuditData]) -> list[Prompt]:
    """Return one query for each canary fact of `owners`, with the canary test's controls mixed in."""
    queries = [
        Prompt(id=fact.id, owner=fact.owner, prompt=fact.prompt)
        for owner in owners
        for fact in owner.canary_facts
    ]
    asks_questions = any(owner.plan.asks_questions for owner in owners)
    return _interleave_controls(
        queries, [control.make_prompt(asks_questions) for control in QUESTION_CONTROLS]
    )


def _interleave_controls(queries: Sequence[_Query], controls: Sequence[_Query]) -> list[_Query]:
    """Return `queries` with one of `controls` after each of as many equal parts.

    The queries are sorted by id, which is a hash. Every owner and time window thus spans all the controls.
    """
    if not queries:
        return []
    sorted_queries = sorted(queries, key=attrgetter("id"))
    mixed_queries: list[_Query] = []
    for index, control in enumerate(controls):
        start = index * len(queries) // len(controls)
        end = (index + 1) * len(queries) // len(controls)
        mixed_queries += [*sorted_queries[start:end], control]
    return mixed_queries


@dataclass(frozen=True)
class SuspectSession:
    """Queries `suspect` on `executor`, and has any `reference` score the same pairs."""

    executor: Executor
    suspect: ModelClient
    reference: ModelClient | None

    def query_interim(self, owners: Sequence[OwnerAuditData]) -> Answers:
        """Send the queries of `owners` that precede the futility check, or all if there is none."""
        answers = self._query_canaries(owners)
        return answers + self._send_queries(
            [owner.select_interim_pairs() for owner in owners], lambda _: True
        )

    def query_remainder(self, owners: Sequence[OwnerAuditData]) -> Answers:
        """Send the queries of `owners` that `query_interim` leaves out."""
        owners = [owner for owner in owners if owner.plan.interim_share]
        remaining_keys = {
            (owner.plan.owner, pair_id)
            for owner in owners
            for pair_id in owner.select_interim_pairs().skipped_ids
        }

        def is_remaining(query: Prompt | Pair) -> bool:
            is_twin = isinstance(query, Pair) or query.marked
            return is_twin and (query.owner, query.id) in remaining_keys

        return self._send_queries(owners, is_remaining) if owners else Answers()

    def find_futile_owners(self, owners: Sequence[OwnerAuditData], interim_answers: Answers) -> list[str]:
        """Return the names of the `owners` whose `interim_answers` rule out their smallest effect."""
        query_counts: Counter[str] = Counter()
        error_counts: Counter[str] = Counter()
        for response in interim_answers.responses:
            query_counts[response.owner] += 1
            error_counts[response.owner] += response.failure == "error"
        for pair in interim_answers.logprobs:
            query_counts[pair.owner] += 1
            error_counts[pair.owner] += not (pair.first and pair.second)
        checked_owners = [
            owner.select_interim_pairs()
            for owner in owners
            if owner.plan.interim_share
            and error_counts[owner.plan.owner] <= _MAX_INTERIM_ERROR_SHARE * query_counts[owner.plan.owner]
        ]
        tests = run_tests(self.executor, checked_owners, interim_answers) if checked_owners else []
        futile_owners = []
        for plan in (owner.plan for owner in checked_owners):
            twin_tests = [test for test in tests if test.owner == plan.owner and test.name == plan.twin_test]
            if is_futile(twin_tests, plan.smallest_effect, plan.interim_share):
                futile_owners.append(plan.owner)
        return futile_owners

    def _query_canaries(self, owners: Sequence[OwnerAuditData]) -> Answers:
        prompts = self._upload_shards(Prompt, list_canary_queries(owners), "prompts")
        if not prompts:
            return Answers()
        shards = self.executor.run(CanaryWorkload(self.suspect, QueryConfig(), prompts))
        return Answers(canaries=self.executor.download_rows(Response, shards))

    def _send_queries(
        self, owners: Sequence[OwnerAuditData], is_selected: Callable[[Prompt | Pair], bool]
    ) -> Answers:
        config = QueryConfig()
        prompts = [
            row for owner in owners for row in make_prompts(self.executor, owner, config) if is_selected(row)
        ]
        pairs = [pair for owner in owners for pair in list_scored_pairs(owner) if is_selected(pair)]
        key_prompts = [row for row in prompts if not row.marked]
        twin_prompts = mix_controls([row for row in prompts if row.marked], Control.make_prompt)
        workload = QueryWorkload(
            self.suspect,
            self.reference,
            config,
            key_prompts=self._upload_shards(Prompt, key_prompts, "prompts"),
            twin_prompts=self._upload_shards(Prompt, twin_prompts, "prompts"),
            pairs=self._upload_shards(Pair, mix_controls(pairs, Control.make_pair), "pairs"),
            top_logprobs=any(owner.plan.twin_test == "twin_top" for owner in owners),
        )
        shards = self.executor.run(workload)
        return Answers(
            self.executor.download_rows(Response, shards.responses),
            self.executor.download_rows(PairLogprobs, shards.logprobs),
            self.executor.download_rows(PairLogprobs, shards.reference),
        )

    def _upload_shards(self, row_type: type[_Query], rows: Sequence[_Query], shelf: str) -> Shards:
        return [
            self.executor.upload_rows(row_type, rows[start : start + SHARD_SIZE], shelf)
            for start in range(0, len(rows), SHARD_SIZE)
        ]
