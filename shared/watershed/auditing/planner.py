"""An audit's workloads: pure functions from uploaded inputs to tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from watershed.benchmark.planner.queries import ModelClient, plan_twin_prompts
from watershed.common.digests import derive_seed
from watershed.contracts.v1.stages_pb2 import EvaluateParams, GenerateParams, PartitionParams, ScoreParams
from watershed.contracts.v1.tables_pb2 import Access
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.execution.task_graph import (
    Files,
    Shards,
    TaskGraph,
    collect_output_shards,
    gather_steps,
    get_output_shards,
    make_table_inputs,
    zip_shards,
)
from watershed.ledger.protocol import OwnerTestPlan, QueryConfig

# In rows. This bounds the work of a local model that a crash can lose.
SHARD_SIZE = 2048
_PROBE_TOKENS = 32


def configure_suspect(suspect: ModelClient, access: Access, audit_id: str, resume_count: int) -> ModelClient:
    """Return `suspect` for the audit `audit_id`, with the settings that the probe found in `access`.

    `resume_count` is the number of times that the audit has been resumed.
    """
    params = GenerateParams()
    params.CopyFrom(suspect.params)
    params.chat = access.chat
    params.prompt_form = access.prompt_form
    params.audit_id = audit_id
    params.seed = derive_seed(audit_id)
    if params.HasField("server"):
        foreign = params.server.foreign
        foreign.request_settings_json = access.request_settings_json
        foreign.served = access.served
        foreign.concurrency = min(foreign.concurrency, access.concurrency or foreign.concurrency)
        foreign.resume_count = resume_count
    return replace(suspect, params=params)


@dataclass(frozen=True)
class ProbeWorkload:
    """Detects the capabilities of `suspect` for the audit `audit_id`, as a table of one `Access` row."""

    suspect: ModelClient
    audit_id: str
    # Whether to return the access of a suspect that fails the positive control.
    allow_failed_control: bool = False
    # If not empty, the only prompt form to try.
    prompt_form: str = ""

    def plan(self, graph: TaskGraph) -> Shards:
        """Request the probe task from `graph`, and return its table."""
        settings = {
            "probe": {"allow_failed_control": self.allow_failed_control},
            "prompt_form": self.prompt_form,
            "max_new_tokens": _PROBE_TOKENS,
            "sampling": {"top_p": 1},
        }
        return self.suspect.request_tables(
            graph, "probe the suspect", [{}], "access", audit_id=self.audit_id, **settings
        )


@dataclass(frozen=True)
class PromptWorkload:
    """Builds one owner's prompts. Its inputs are independent of the coins."""

    test_plan: OwnerTestPlan
    query_config: QueryConfig
    tokenizer: Files
    # Empty if there is no key test.
    originals: Files
    # Each stratum's query budget and its tables `pairs` and `rewriter`. Empty if the test needs no prompts.
    strata: Sequence[tuple[int, Files]]
    # Whether the pairs are from the substitution scheme.
    are_sites: bool

    def plan(self, graph: TaskGraph) -> Shards:
        """Request all prompts from `graph`, and return their shards, with prompts from originals first."""
        return self._plan_key_prompts(graph) + self._plan_twin_prompts(graph)

    def _plan_key_prompts(self, graph: TaskGraph) -> Shards:
        if not self.originals:
            return []
        params = PartitionParams(
            prompt_originals={}, prompt_tokens=self.query_config.key_prompt_tokens, shard_size=SHARD_SIZE
        )
        record = graph.request_task(
            "owner-partitioner", "prompts from originals", params, self.originals | self.tokenizer
        )
        return get_output_shards(record, "prompts")

    def _plan_twin_prompts(self, graph: TaskGraph) -> Shards:
        steps = (
            partial(
                plan_twin_prompts,
                graph,
                tables | self.tokenizer,
                queries,
                SHARD_SIZE,
                self.test_plan.withheld,
                are_sites=self.are_sites,
            )
            for queries, tables in self.strata
        )
        return [shard for shards in gather_steps(steps) for shard in shards]


@dataclass(frozen=True)
class AnswerShards:
    """The tables that `QueryWorkload` produces."""

    responses: Shards
    logprobs: Shards
    reference: Shards


@dataclass(frozen=True)
class QueryWorkload:
    """Sends queries to `suspect`, and the pairs among them to any `reference`."""

    suspect: ModelClient
    reference: ModelClient | None
    query_config: QueryConfig
    # Prefixes of originals, prefixes of twins, and the pairs whose log-probabilities are requested.
    key_prompts: Shards
    twin_prompts: Shards
    pairs: Shards
    # Whether to request the top tokens after each of `twin_prompts`.
    top_logprobs: bool

    def plan(self, graph: TaskGraph) -> AnswerShards:
        """Request the query tasks from `graph`, and return the shards of their answers."""
        key_responses = self._plan_key_responses(graph)
        # A server may learn the watermark from twins, so every task that sends twins waits for the key test.
        dependencies = make_table_inputs("after", key_responses)
        pair_shards = zip_shards(pairs=self.pairs)
        reference, logprobs, twin_responses = gather_steps(
            [
                lambda: self._plan_reference(graph, pair_shards),
                lambda: self.suspect.score_pairs(
                    graph, "score twins", [shard | dependencies for shard in pair_shards]
                ),
                lambda: self._plan_twin_responses(graph, dependencies),
            ]
        )
        return AnswerShards(key_responses + twin_responses, logprobs, reference)

    def _plan_reference(self, graph: TaskGraph, pair_shards: Sequence[Files]) -> Shards:
        if not self.reference:
            return []
        return self.reference.score_pairs(graph, "score twins with the reference", pair_shards)

    def _plan_key_responses(self, graph: TaskGraph) -> Shards:
        settings: dict[str, Any] = {
            "max_new_tokens": self.query_config.key_new_tokens,
            "sampling": {"temperature": self.query_config.key_temperature, "top_k": 50, "top_p": 1},
        }
        if self.suspect.params.HasField("server") and (self.twin_prompts or self.pairs):
            # A resumed audit would otherwise send the failed key queries again, after the twins.
            settings["server"] = {"foreign": {"failures_are_final": True}}
        shards = zip_shards(prompts=self.key_prompts)
        return self.suspect.request_tables(graph, "continue originals", shards, "responses", **settings)

    def _plan_twin_responses(self, graph: TaskGraph, dependencies: Files) -> Shards:
        config = self.query_config
        return self.suspect.fill_gaps(
            graph,
            "continue twins",
            [{"prompts.parquet": shard} | dependencies for shard in self.twin_prompts],
            max_new_tokens=config.chat_new_tokens if self.suspect.params.chat else config.twin_new_tokens,
            top_logprobs=self.top_logprobs,
        )


@dataclass(frozen=True)
class CanaryWorkload:
    """Sends the canary queries in `prompts` to `suspect`: as questions in a chat, or else to be completed."""

    suspect: ModelClient
    query_config: QueryConfig
    prompts: Shards

    def plan(self, graph: TaskGraph) -> Shards:
        """Request the query tasks from `graph`, and return the shards of their responses."""
        params = GenerateParams()
        params.CopyFrom(self.suspect.params)
        max_new_tokens = self.query_config.canary_new_tokens
        if params.chat:
            params.prompt_form = "question"
            max_new_tokens = self.query_config.question_new_tokens
        client = replace(self.suspect, params=params)
        shards = [{"prompts.parquet": shard} for shard in self.prompts]
        return client.fill_gaps(graph, "ask about canaries", shards, max_new_tokens)


@dataclass(frozen=True)
class ScoreWorkload:
    """Runs the tests. Each of `jobs` has the parameters and the inputs of one scorer task."""

    jobs: Sequence[tuple[ScoreParams, Files]]

    def plan(self, graph: TaskGraph) -> Shards:
        """Request the scorer tasks from `graph`, and return their tables of `TestResult`."""
        records = gather_steps(
            partial(graph.request_task, "scorer", "run the tests", params, inputs)
            for params, inputs in self.jobs
        )
        return collect_output_shards(records, "tests")


@dataclass(frozen=True)
class VerdictWorkload:
    """Runs the tests, computes the verdicts, and outputs results.json and report.html."""

    protocol_json: str
    scoring: ScoreWorkload
    answers: Files

    def plan(self, graph: TaskGraph) -> Files:
        """Request the scorer and evaluator tasks from `graph`, and return the files of the evaluator."""
        inputs = self.answers | make_table_inputs("tests", self.scoring.plan(graph))
        params = EvaluateParams(judge_audit={}, protocol_json=self.protocol_json)
        return dict(graph.request_task("evaluator", "judge and report", params, inputs).outputs)


@dataclass(frozen=True)
class ReportWorkload:
    """Renders the report of `results`."""

    protocol_json: str
    results: Artifact

    def plan(self, graph: TaskGraph) -> Artifact:
        """Request the rendering task from `graph`, and return report.html."""
        params = EvaluateParams(protocol_json=self.protocol_json, render_audit={})
        record = graph.request_task("evaluator", "render the report", params, {"results.json": self.results})
        return record.outputs["report.html"]
