"""Runs the watermarker on shards of a ledger's passages or sites."""

from collections.abc import Callable, Iterable

from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import Drafts
from watershed.contracts.v1.task_pb2 import Record
from watershed.execution.executor import Executor
from watershed.execution.task_graph import Files
from watershed.marking.planner import DraftWorkload
from watershed.watermark.key import Key

# The number of passages or sites in one task, which bounds the work that a crash can lose.
SHARD_SIZE = 256


def run_draft_tasks(
    executor: Executor,
    key: Key,
    params: WatermarkParams,
    shards: Iterable[Files],
    on_drafts: Callable[[list[Drafts]], None],
) -> None:
    """Run a task with `key` and `params` for each of `shards`, and pass its drafts to `on_drafts`."""
    tokenizer = {"tokenizer.json": executor.upload_bytes(key.tokenizer.data, "public")}

    def download_drafts(record: Record) -> None:
        on_drafts(executor.download_rows(Drafts, [record.outputs["drafts.parquet"]]))

    executor.run(DraftWorkload(params, [tokenizer | shard for shard in shards]), download_drafts)
