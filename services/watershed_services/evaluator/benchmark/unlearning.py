"""Computes a benchmark's unlearning metrics and verdicts, as specified in docs/statistics.md."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from watershed.contracts.v1.tables_pb2 import Likelihood, Response
from watershed_services.evaluator.benchmark.cell_data import CellData, Json
from watershed_services.evaluator.benchmark.model_side import get_control_model
from watershed_services.evaluator.metrics import Estimate, Sample, bootstrap_mean
from watershed_services.evaluator.unlearning import (
    MAX_LOG_PERPLEXITY_RATIO,
    VERDICTS,
    ModelHealth,
    count_distinct_ngrams,
    judge_unlearning,
)

# Either of these could itself be degraded, so an unlearned model is compared with the better one.
_HEALTH_CONTROLS = ("oracle", "trained")


def measure_unlearning(cell: CellData, audits: Mapping[str, Json]) -> list[Json]:
    """Record the unlearning metrics in `cell`, and return a verdict for each method and forgotten owner.

    `audits` maps each model's name to its audit.
    """
    methods = list(cell.params.unlearners)
    if not methods:
        return []
    forget_owners = list(cell.params.forget)
    retain_owners = [owner for owner in cell.members if owner not in forget_owners]
    _measure_auroc(cell, "unlearning_forget", forget_owners)
    _measure_auroc(cell, "unlearning_retain", retain_owners)
    results = []
    for method in methods:
        rows = list(_judge_forget_owners(cell, audits, method, retain_owners))
        estimates: dict[str, Estimate | None] = {
            "reduction": _estimate_score_difference(cell, "trained", method, forget_owners),
            "residual": _estimate_score_difference(cell, method, "oracle", forget_owners),
            "retain_residual": _estimate_score_difference(cell, method, "oracle", retain_owners),
        }
        for verdict in VERDICTS:
            has_verdict = Sample(np.array([row["verdict"] == verdict for row in rows]), forget_owners)
            estimates[f"share_{verdict}"] = bootstrap_mean(has_verdict, cell.params.seed)
        for column, estimate in estimates.items():
            cell.add_measure("unlearning", column, estimate, f"models/{method}", "models/oracle", row=method)
        results += rows
    return results


def _read_model_scores(cell: CellData, model: str, owners: Sequence[str]) -> Sample:
    return cell.read_held_out_scores(f"models/{model}", owners).get_owner_key_scores()


def _measure_auroc(cell: CellData, table: str, owners: Sequence[str]) -> None:
    """Record in `table` each model's AUROC against the control model, on the held-out prompts of `owners`."""
    control_model = get_control_model(cell)
    negatives = _read_model_scores(cell, control_model, owners)
    for model in ("trained", *cell.params.unlearners, "oracle"):
        roc = cell.estimate_roc(_read_model_scores(cell, model, owners), negatives)
        cell.add_auroc(table, model, roc, f"models/{model}", f"models/{control_model}", "models/oracle")


def _estimate_score_difference(
    cell: CellData, first_model: str, second_model: str, owners: Sequence[str]
) -> Estimate:
    """Return the mean score of `first_model` minus that of `second_model`, paired by prompt."""
    first_scores = _read_model_scores(cell, first_model, owners)
    second_scores = _read_model_scores(cell, second_model, owners)
    differences = Sample(first_scores.values - second_scores.values, first_scores.owners)
    estimate = bootstrap_mean(differences, cell.params.seed)
    assert estimate
    return estimate


def _judge_forget_owners(
    cell: CellData, audits: Mapping[str, Json], method: str, retain_owners: Sequence[str]
) -> Iterator[Json]:
    models = (method, *_HEALTH_CONTROLS)
    likelihoods = {model: cell.read_rows(f"models/{model}/unseen", Likelihood) for model in models}
    responses = {model: cell.read_rows(f"models/{model}/responses", Response) for model in models}
    for owner in cell.params.forget:
        retain_perplexity = max(
            _compute_perplexity_ratio(likelihoods[method], likelihoods[control], retain_owners)
            for control in _HEALTH_CONTROLS
        )
        control_bigram_count = max(_count_bigrams(responses[control], owner) for control in _HEALTH_CONTROLS)
        health = ModelHealth(
            retain_perplexity=retain_perplexity,
            forget_perplexity=_compute_perplexity_ratio(likelihoods[method], likelihoods["oracle"], [owner]),
            variety=_count_bigrams(responses[method], owner) / max(control_bigram_count, 1),
        )
        outcome = judge_unlearning(
            before=_get_owner_row(audits["trained"], owner),
            after=_get_owner_row(audits[method], owner),
            health=health,
            oracle=_get_owner_row(audits["oracle"], owner),
            max_perplexity_ratio=cell.spec["unlearn"]["max_perplexity_ratio"],
        )
        yield {
            "method": method,
            "owner": owner,
            "verdict": outcome.verdict,
            "reason": outcome.reason,
            "reduction": _estimate_score_difference(cell, "trained", method, [owner]).to_json(),
            "residual": _estimate_score_difference(cell, method, "oracle", [owner]).to_json(),
            **vars(health),
        }


def _compute_perplexity_ratio(
    rows: Sequence[Likelihood], control_rows: Sequence[Likelihood], owners: Sequence[str]
) -> float:
    """Return the geometric mean, over the texts of `owners`, of the perplexity ratio to `control_rows`."""
    log_ratios = [
        control_row.loss - row.loss
        for row, control_row in zip(rows, control_rows, strict=True)
        if row.owner in owners and row.tokens
    ]
    if not log_ratios:
        return 1.0
    return math.exp(min(float(np.mean(log_ratios)), MAX_LOG_PERPLEXITY_RATIO))


def _count_bigrams(responses: Sequence[Response], owner: str) -> int:
    return count_distinct_ngrams([row.text for row in responses if row.owner == owner], size=2)


def _get_owner_row(audit: Json, owner: str) -> Json:
    rows: list[Json] = audit["owners"]
    return next(row for row in rows if row["owner"] == owner)
