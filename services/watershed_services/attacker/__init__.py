"""The attacker stage, which perturbs a corpus or a set of responses."""

from watershed.contracts.v1.stages_pb2 import AttackParams
from watershed.execution.stage import Stage

STAGE = Stage(
    name="attacker",
    version=3,
    params=AttackParams,
    function="watershed_services.attacker.stage:run",
    reads=("public", "answers", "adopted", "uploads"),
    writes={"texts.parquet": "attacked"},
    requires=("torch", "transformers", "wn"),
)
