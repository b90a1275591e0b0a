"""Runs a single stage without an executor."""

from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import Message

from watershed import plugins
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext
from watershed.watermark.key import Key


def run_stage(name: str, params: Message, directory: Path, keys: Sequence[Key] = ()) -> Summary:
    """Run the stage `name` with `params` and `keys`. It reads `directory/in` and writes `directory/out`."""
    (directory / "out").mkdir()
    context = StageContext(directory / "in", directory / "out", keys)
    return plugins.load("stages", name).run(params, context)
