"""Plans the task graphs of `watershed mark` and `watershed propose`."""

from collections.abc import Sequence
from dataclasses import dataclass

from watershed.contracts.v1.stages_pb2 import GenerateParams, WatermarkParams
from watershed.execution.task_graph import Files, Shards, TaskGraph, collect_output_shards


@dataclass(frozen=True)
class DraftWorkload:
    """A workload that rewrites or gates each of `shards` under `params`, without flipping coins."""

    params: WatermarkParams
    shards: Sequence[Files]

    def plan(self, graph: TaskGraph) -> Shards:
        """Add a watermarker task for each shard to `graph`, and return the tasks' tables of `Drafts`."""
        label = f"mark with {self.params.keys[0].scheme}"
        records = graph.request_tasks("watermarker", label, self.params, self.shards)
        return collect_output_shards(records, "drafts")


@dataclass(frozen=True)
class ProposalWorkload:
    """A workload that sends each of `shards` of paragraphs to the chat model in `params`."""

    params: GenerateParams
    shards: Sequence[Files]

    def plan(self, graph: TaskGraph) -> Shards:
        """Add a generator task for each shard to `graph`, and return the tasks' tables of `Response`."""
        records = graph.request_tasks("generator", "propose sites", self.params, self.shards)
        return collect_output_shards(records, "responses")
