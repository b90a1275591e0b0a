"""Reads a corpus, assigns owners, splits it, and chooses the audit's prompts."""

from watershed.contracts.v1.stages_pb2 import PartitionParams
from watershed.execution.stage import Stage

STAGE = Stage(
    name="owner-partitioner",
    version=3,
    params=PartitionParams,
    function="watershed_services.owner_partitioner.stage:run",
    reads=("corpus", "public", "pairs", "answers"),
    writes={
        "train": "originals",
        "held_out": "originals",
        "background": "originals",
        "tests": "originals",
        "prompts": "prompts",
        "adopted": "adopted",
    },
    requires=("datasets",),
)
