"""Plans every measurement of a cell, and arranges the results as the evaluator's inputs."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from google.protobuf.json_format import MessageToDict

from watershed.benchmark.planner.data_side import DataPlanner
from watershed.benchmark.planner.model_side import ModelPlanner
from watershed.benchmark.spec import Cell
from watershed.benchmark.spec.marking import AttackSpec
from watershed.contracts.v1.run_pb2 import Outcome
from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.contracts.v1.task_pb2 import Record
from watershed.execution.task_graph import (
    Files,
    Shards,
    TaskGraph,
    collect_output_shards,
    gather_steps,
    make_table_inputs,
)

# A step requests some tasks, and returns their outputs as inputs of the evaluator. Steps are deferred
# calls, so that one unfinished task does not keep the other steps from requesting theirs.
_Step = Callable[[], Files]
# The models that were not trained on any release.
_CONTROL_ROLES = ("base", "clean")


class CellResult(NamedTuple):
    """The outcome of a finished cell, and the record of its evaluator task."""

    outcome: Outcome
    record: Record


def plan_cell(graph: TaskGraph, cell: Cell, reference_json: str) -> CellResult:
    """Request every task of `cell` from `graph`. `reference_json` has published figures for the report."""
    data = DataPlanner(graph, cell)
    models = ModelPlanner(data)
    attack_titles = [attack.title for attack in cell.attacks if attack.target != "responses"]
    params = EvaluateParams(
        spec_json=cell.model_dump_json(),
        partition_json=json.dumps(MessageToDict(data.partition.summary), sort_keys=True),
        owners=[key.owner for key in data.keys],
        models=[
            {"name": role, "trained_on": [] if role in _CONTROL_ROLES else models.list_training_owners(role)}
            for role in models.roles
        ],
        attacks=attack_titles,
        forget=models.forgotten_owners,
        unlearners=list(models.unlearners),
        alpha=cell.audit.alpha,
        seed=cell.seed,
        reference_json=reference_json,
    )
    inputs: Files = {}
    for files in gather_steps([*_iter_data_steps(data, attack_titles), *_iter_model_steps(models)]):
        inputs |= files
    record = graph.request_task("evaluator", "judge and report", params, inputs)
    outcome = Outcome(
        id=record.task_id,
        files=select_exported_files(record),
        release=data.plan_texts("release"),
        responses=models.plan_responses("trained"),
        models=[models.trained_models[role] for role in models.roles if role in models.trained_models],
        keys=data.keys,
        tokenizer=data.tokenizer["tokenizer.json"],
    )
    return CellResult(outcome, record)


def select_exported_files(record: Record) -> Files:
    """Return the outputs in the evaluator's `record` that are exported to the user."""
    return {name: artifact for name, artifact in record.outputs.items() if name != "measures.parquet"}


def _make_shards_step(directory: str, plan_shards: Callable[..., Shards], *args: object) -> _Step:
    """Return a step that maps the shards from `plan_shards(*args)` to input paths under `directory`."""
    return lambda: make_table_inputs(directory, plan_shards(*args))


def _make_record_step(directory: str, plan_task: Callable[..., Record | None], *args: object) -> _Step:
    """Return a step that maps the output tables of `plan_task(*args)` to input paths under `directory`."""
    return lambda: _select_output_tables(directory, plan_task(*args))


def _select_output_tables(directory: str, record: Record | None) -> Files:
    if record is None:
        return {}
    return {
        f"{directory}/{name}": artifact
        for name, artifact in record.outputs.items()
        if name.endswith(".parquet")
    }


def _iter_data_steps(data: DataPlanner, attack_titles: list[str]) -> Iterator[_Step]:
    fidelity = data.cell.fidelity
    yield _make_shards_step("originals", data.plan_texts, "original")
    yield _make_shards_step("release", data.plan_texts, "release")
    yield _make_shards_step("markings", data.plan_watermarker_table, "markings")
    if data.cell.watermark.run_tests:
        yield _make_shards_step("checks", data.plan_watermarker_table, "checks")
    for title in attack_titles:
        yield _make_shards_step(f"data/attack-{title}/reviews", data.plan_attacked_release, title, "reviews")
    for text_set in ["original", "release", *(f"attack-{title}" for title in attack_titles)]:
        yield _make_record_step(f"data/{text_set}", _plan_text_scores, data, text_set)
        if fidelity.perplexity_model:
            yield _make_shards_step(
                f"data/{text_set}/likelihoods", data.plan_perplexities, fidelity.perplexity_model, text_set
            )
    if fidelity.judge:
        yield _make_shards_step("judgements", data.plan_judgements, fidelity.judge)


def _plan_text_scores(data: DataPlanner, text_set: str) -> Record:
    return data.plan_scores(
        f"{text_set} text", make_table_inputs("texts", data.plan_texts(text_set)), ["release"]
    )


def _iter_model_steps(models: ModelPlanner) -> Iterator[_Step]:
    cell = models.cell
    for role in models.roles:
        directory = f"models/{role}"
        yield _make_record_step(directory, models.plan_training, role)
        yield _make_record_step(directory, models.plan_audit, role)
        if cell.membership and role in ("trained", *_CONTROL_ROLES) and models.has_weights(role):
            yield _make_shards_step(f"{directory}/train", models.plan_likelihoods, role, "train")
            yield _make_shards_step(f"{directory}/held_out", models.plan_likelihoods, role, "held_out")
        if cell.unlearn and role not in _CONTROL_ROLES:
            plan_all_likelihoods = partial(models.plan_likelihoods, all_rows=True)
            yield _make_shards_step(f"{directory}/unseen", plan_all_likelihoods, role, "held_out")
            yield _make_shards_step(f"{directory}/responses", models.plan_responses, role)
        if cell.utility and models.has_weights(role):
            yield _make_shards_step(f"{directory}/utility", models.plan_utility, role, cell.utility)
    for attack in cell.attacks:
        if attack.target != "release":
            yield partial(_plan_response_attack, models, attack)


def _plan_response_attack(models: ModelPlanner, attack: AttackSpec) -> Files:
    """Apply `attack` to the trained model's responses, and return the reviews and scores of the result."""
    review_records = models.data.plan_attack(attack, "responses", models.plan_responses("trained"))
    responses = make_table_inputs("responses", collect_output_shards(review_records, "texts"))
    score_record = models.data.plan_scores(f"responses after {attack.title}", responses, ["key"])
    directory = f"responses/{attack.title}"
    reviews = make_table_inputs(f"{directory}/reviews", collect_output_shards(review_records, "reviews"))
    return reviews | _select_output_tables(directory, score_record)
