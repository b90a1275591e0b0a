"""The generator stage, which queries models for completions, log-probabilities, embeddings and scores."""

from collections.abc import Mapping

from watershed.common.digests import digest_json
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.execution.stage import Stage


def _get_saved_answers_id(params: GenerateParams, inputs: Mapping[str, Artifact]) -> str | None:
    """Return the id of the checkpoint that stores a foreign server's answers, or None for any other model.

    Every attempt at one audit shares this checkpoint.
    """
    if not params.server.HasField("foreign"):
        return None
    query_files = [name for name in ("prompts.parquet", "pairs.parquet") if name in inputs]
    return digest_json(params.audit_id, {name: inputs[name].digest for name in query_files})


STAGE = Stage(
    name="generator",
    version=3,
    params=GenerateParams,
    function="watershed_services.generator.stage:run",
    reads=("prompts", "pairs", "weights", "uploads", "public", "originals", "adopted"),
    writes={
        "responses.parquet": "answers",
        "logprobs.parquet": "answers",
        "access.parquet": "answers",
        "vectors.parquet": "answers",
        "texts.parquet": "attacked",
        "reviews.parquet": "measures",
        "likelihoods.parquet": "measures",
        "judgements.parquet": "measures",
        "utility.parquet": "measures",
    },
    get_shared_checkpoint_id=_get_saved_answers_id,
    requires=("torch", "transformers", "peft", "sentence_transformers", "lm_eval"),
)
