"""The scorer stage, which computes scores and p-values from texts, responses and the ledger."""

from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.execution.stage import Stage

STAGE = Stage(
    name="scorer",
    version=4,
    params=ScoreParams,
    function="watershed_services.scorer.stage:run",
    reads=("public", "originals", "answers", "ledger", "attacked", "adopted"),
    writes={"scores.parquet": "measures", "tests.parquet": "measures"},
    needs_keys=True,
)
