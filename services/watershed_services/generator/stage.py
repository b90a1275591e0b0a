"""The generator stage's entry point, which dispatches on the job in its parameters."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pkgutil import resolve_name

from watershed.common.digests import derive_seed
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Access, Pair, PairLogprobs, Prompt, Response
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext
from watershed_services.generator.backends.base import Model

# Each is imported on first use, because their dependencies are slow to import.
_OPERATION_BY_JOB = {
    "embed": "operations.similarity:embed_texts",
    "review": "operations.similarity:review_attack",
    "likelihood": "operations.membership:score_membership",
    "judge": "operations.judge:judge_rewrites",
    "propose": "operations.proposer:propose_substitutions",
    "utility": "operations.utility:run_utility_tasks",
}


def run(params: GenerateParams, context: StageContext) -> Summary:
    """Run the job that `params` selects on the inputs of `context`. By default, answer `prompts.parquet`."""
    job = params.WhichOneof("job")
    if job in _OPERATION_BY_JOB:
        operation = resolve_name(f"{__package__}.{_OPERATION_BY_JOB[job]}")
        summary: Summary = operation(params, context)
        return summary
    with _open_model(params, context) as model:
        if job == "probe":
            write_rows(context.outputs / "access.parquet", Access, [model.probe_access()])
            return Summary()
        if job == "score_pairs":
            pairs = read_rows(context.inputs / "pairs.parquet", Pair)
            return _score_pairs(model, pairs, context)
        prompts = read_rows(context.inputs / "prompts.parquet", Prompt)
        return _answer_prompts(model, prompts, params.seed, context)


def _open_model(params: GenerateParams, context: StageContext) -> AbstractContextManager[Model]:
    """Return the backend that `params` selects. Only that backend is imported."""
    if params.server.HasField("foreign"):
        from watershed_services.generator.backends.foreign import open_foreign_model

        return open_foreign_model(params, context)
    if params.HasField("server"):
        from watershed_services.generator.backends.served import open_served_model

        return open_served_model(params, context)
    from watershed_services.generator.backends.local import LocalModel

    return nullcontext(LocalModel(params, context.inputs / "weights"))


def _answer_prompts(model: Model, prompts: Sequence[Prompt], seed: int, context: StageContext) -> Summary:
    """Write the response of `model` to each of `prompts`. Duplicate prompts are sent only once."""
    seed_by_prompt = {row.prompt: derive_seed(seed, "response", row.id) for row in prompts}
    unique_prompts = list(seed_by_prompt)
    completion_by_prompt = {}
    for index, completion in model.complete_prompts(unique_prompts, list(seed_by_prompt.values())):
        completion_by_prompt[unique_prompts[index]] = completion
        context.progress(len(completion_by_prompt) / len(unique_prompts))

    responses = []
    for row in prompts:
        response = Response(
            id=row.id, owner=row.owner, held_out=row.held_out, prompt=row.prompt, marked=row.marked
        )
        response.MergeFrom(completion_by_prompt[row.prompt])
        responses.append(response)
    write_rows(context.outputs / "responses.parquet", Response, responses)
    empty_count = sum(1 for response in responses if not response.text.strip())
    return Summary(counts={"responses": len(responses), "empty": empty_count})


def _score_pairs(model: Model, pairs: Sequence[Pair], context: StageContext) -> Summary:
    """Write the token log-probabilities of both twins in each of `pairs`."""
    texts = [text for pair in pairs for text in (pair.first, pair.second)]
    text_logprobs = model.compute_logprobs(texts)
    rows = []
    for pair in pairs:
        first_logprobs = next(text_logprobs)
        second_logprobs = next(text_logprobs)
        error = model.get_error(pair.first) or model.get_error(pair.second)
        rows.append(
            PairLogprobs(
                id=pair.id, owner=pair.owner, first=first_logprobs, second=second_logprobs, error=error
            )
        )
        context.progress(len(rows) / len(pairs))
    write_rows(context.outputs / "logprobs.parquet", PairLogprobs, rows)
    return Summary(counts={"pairs": len(rows)})
