"""The evaluator stage, which computes metrics and verdicts from scores and renders the report."""

from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.execution.stage import Stage

STAGE = Stage(
    name="evaluator",
    version=3,
    params=EvaluateParams,
    function="watershed_services.evaluator.stage:run",
    reads=("public", "originals", "measures", "answers"),
    writes={
        "results.json": "results",
        "report.html": "results",
        "tables": "results",
        "measures.parquet": "results",
    },
    requires=("sklearn", "matplotlib"),
)
