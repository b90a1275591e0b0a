"""Plans the tasks that query a model, in benchmarks and audits. The ledger is never an input."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from watershed.contracts.v1.stages_pb2 import GenerateParams, PartitionParams
from watershed.execution.task_graph import Files, Shards, TaskGraph, collect_output_shards, get_output_shards


@dataclass(frozen=True)
class ModelClient:
    """Requests generator tasks for the model that `params` and the input files `weights` identify."""

    params: GenerateParams
    weights: Files = field(default_factory=dict)

    def merge_params(self, params: GenerateParams) -> "ModelClient":
        """Return a client for the same model that also sends `params` with every query."""
        merged_params = GenerateParams()
        merged_params.MergeFrom(params)
        merged_params.MergeFrom(self.params)
        return replace(self, params=merged_params)

    def request_tables(
        self, graph: TaskGraph, label: str, shards: Sequence[Files], output: str, **settings: Any
    ) -> Shards:
        """Request a generator task with `settings` for each of `shards`, and return the tables `output`."""
        params = GenerateParams(**settings)
        params.MergeFrom(self.params)
        inputs = [self.weights | shard for shard in shards]
        return collect_output_shards(graph.request_tasks("generator", label, params, inputs), output)

    def score_pairs(self, graph: TaskGraph, label: str, shards: Sequence[Files]) -> Shards:
        """Return the log-probabilities of the twins in the table `pairs` of each of `shards`."""
        return self.request_tables(graph, label, shards, "logprobs", score_pairs={})

    def fill_gaps(
        self,
        graph: TaskGraph,
        label: str,
        shards: Sequence[Files],
        max_new_tokens: int,
        top_logprobs: bool = False,
    ) -> Shards:
        """Return greedy responses of up to `max_new_tokens` to the twin prompts in `shards`.

        With `top_logprobs`, each response also lists its most likely first tokens.
        """
        return self.request_tables(
            graph,
            label,
            shards,
            "responses",
            max_new_tokens=max_new_tokens,
            sampling={"top_p": 1},
            top_logprobs=top_logprobs,
        )


def plan_twin_prompts(
    graph: TaskGraph,
    inputs: Files,
    max_prompts: int,
    shard_size: int,
    withheld: Sequence[str] = (),
    *,
    are_sites: bool = False,
) -> Shards:
    """Return up to `max_prompts` prompts for each owner, none of them from the pairs in `withheld`.

    `inputs` has the tokenizer and the tables `pairs` and `rewriter`. A shard has up to `shard_size` prompts.
    `are_sites` specifies that the pairs are from the substitution scheme.
    """
    params = PartitionParams(audit_prompts=max_prompts, shard_size=shard_size, withheld=withheld)
    operation = params.prompt_sites if are_sites else params.prompt_pairs
    operation.SetInParent()
    return get_output_shards(
        graph.request_task("owner-partitioner", "prompts from pairs", params, inputs), "prompts"
    )
