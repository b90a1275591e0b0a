"""The trainer stage, which fine-tunes a model in full or with LoRA, or runs an unlearning method on it."""

from watershed.contracts.v1.stages_pb2 import TrainParams
from watershed.execution.stage import Stage

STAGE = Stage(
    name="trainer",
    version=1,
    params=TrainParams,
    function="watershed_services.trainer.stage:run",
    reads=("public", "originals", "uploads", "attacked"),
    writes={"weights": "weights", "steps.parquet": "measures"},
    checkpoints=True,
    requires=("torch", "transformers", "peft"),
)
