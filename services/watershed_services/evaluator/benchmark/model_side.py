"""Model-side metrics: detection of the watermark in responses, attribution, membership and utility."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from watershed.common.digests import digest_file
from watershed.contracts.v1.tables_pb2 import Likelihood, TaskScores
from watershed_services.evaluator.benchmark.cell_data import CellData, Json
from watershed_services.evaluator.metrics import Estimate, Sample, average_estimates, bootstrap_mean
from watershed_services.evaluator.royalties import compute_royalty_shares

_MEMBERSHIP_SCORES = ("loss", "min_k", "min_k_pp", "zlib_ratio")
# The utility of each model is compared with that of these models.
_UTILITY_BASELINES = ("base", "clean")


def get_control_model(cell: CellData) -> str:
    """Return the name of the model in `cell` whose responses are the primary negatives."""
    return "clean" if any(model.name == "clean" for model in cell.params.models) else "base"


def iter_response_attacks(cell: CellData) -> Iterator[tuple[str, str]]:
    """Yield the label and the input directory of each attack on responses in `cell`."""
    for attack in cell.spec["attacks"]:
        if attack["target"] != "release":
            label = attack["label"] or attack["name"]
            yield label, f"responses/{label}"


def measure_detection(cell: CellData) -> Json:
    """Record in `cell` the detection metrics of the trained model's responses, and return the ROCs.

    The positives are its responses to the members' held-out prompts. Each kind of negative has one ROC.
    """
    trained = cell.read_held_out_scores("models/trained", cell.members)
    control_model = get_control_model(cell)
    negatives = {
        model: cell.read_held_out_scores(f"models/{model}", cell.members).get_owner_key_scores()
        for model in (control_model, "base")
    }
    negatives["wrong_keys"] = trained.get_wrong_key_scores()
    results = {}
    for name, negative_scores in negatives.items():
        roc = cell.estimate_roc(trained.get_owner_key_scores(), negative_scores)
        results[name] = roc.to_json() if roc else None
        cell.add_auroc("model_auroc", name, roc, "models/trained", f"models/{name}")
        if roc and name == control_model:
            for fpr, tpr in roc.tpr_at_fpr.items():
                cell.add_measure("model_tpr", f"{fpr:.0%}", tpr, "models/trained", f"models/{name}")
    for label, directory in iter_response_attacks(cell):
        attacked_scores = cell.read_held_out_scores(directory, cell.members).get_owner_key_scores()
        roc = cell.estimate_roc(attacked_scores, negatives[control_model])
        cell.add_auroc("response_auroc", label, roc, directory, f"models/{control_model}")
    return results


def measure_attribution(cell: CellData, detected_owners: Container[str]) -> Json | None:
    """Attribute each member's held-out responses to the key with the highest mean score.

    Record the accuracy in `cell`. Return the predictions with the royalty shares of `detected_owners`, or
    None if there are no held-out responses.
    """
    owners = list(cell.params.owners)
    scores = cell.read_held_out_scores("models/trained", owners)
    if not len(scores.z):
        return None
    mean_z = scores.average_by_owner()
    members = set(cell.members)
    predictions = {
        owner: owners[int(mean_z[index].argmax())] for index, owner in enumerate(owners) if owner in members
    }
    is_correct = np.array([owner == prediction for owner, prediction in predictions.items()], float)
    accuracy = bootstrap_mean(Sample(is_correct, list(predictions)), cell.params.seed)
    cell.add_measure("attribution", "accuracy", accuracy, "models/trained")
    is_detected = np.array([owner in detected_owners for owner in owners], float)
    shares = compute_royalty_shares(scores.z.sum(axis=0), is_detected)
    return {
        "accuracy": is_correct.mean(),
        "predicted": predictions,
        "mean_z": mean_z.tolist(),
        "royalties": dict(zip(owners, shares.tolist(), strict=True)),
    }


def measure_membership(cell: CellData) -> None:
    """Record in `cell` the AUROC of each membership inference score for each model.

    The positives are the originals of the members' released passages, and the negatives are their held-out
    passages. The two sets are sampled from one distribution, so their lengths match.
    """
    for model in cell.params.models:
        train_directory = f"models/{model.name}/train"
        held_out_directory = f"models/{model.name}/held_out"
        train_rows = _read_member_likelihoods(cell, train_directory)
        held_out_rows = _read_member_likelihoods(cell, held_out_directory)
        for score_name in _MEMBERSHIP_SCORES:
            roc = cell.estimate_roc(
                _make_sample(train_rows, score_name), _make_sample(held_out_rows, score_name)
            )
            cell.add_auroc("membership", score_name, roc, train_directory, held_out_directory, row=model.name)


def _read_member_likelihoods(cell: CellData, directory: str) -> list[Likelihood]:
    members = set(cell.members)
    return [row for row in cell.read_rows(directory, Likelihood) if row.tokens and row.owner in members]


def _make_sample(rows: Sequence[Likelihood], score_name: str) -> Sample:
    return Sample(np.array([getattr(row, score_name) for row in rows]), [row.owner for row in rows])


def measure_utility(cell: CellData) -> None:
    """Record in `cell` each model's score on each task, its mean, and its differences from the baselines."""
    models = [model.name for model in cell.params.models]
    # The baselines come first, so that their means are known when the other models are compared with them.
    baselines = [model for model in _UTILITY_BASELINES if model in models]
    means: dict[str, Estimate] = {}
    for model in baselines + [model for model in models if model not in baselines]:
        directory = f"models/{model}/utility"
        columns = list(_estimate_task_scores(cell, directory))
        if not columns:
            continue
        means[model] = average_estimates([estimate for _, estimate in columns])
        columns.append(("mean", means[model]))
        for baseline in baselines:
            if baseline in means and baseline != model:
                columns.append((f"vs_{baseline}", means[model] - means[baseline]))
        model_id = _get_model_id(cell, model)
        for column, estimate in columns:
            cell.add_measure("utility", column, estimate, directory, row=model, source=model_id)


def _estimate_task_scores(cell: CellData, directory: str) -> Iterator[tuple[str, Estimate]]:
    """Yield the name and the mean score of each task in `directory` that has any scores."""
    for task_index, task in enumerate(cell.read_rows(directory, TaskScores)):
        sample = Sample(np.array(task.scores), np.zeros(len(task.scores)))
        # A task has the same seed for all models, so that their differences are paired by example.
        estimate = bootstrap_mean(sample, seed=task_index)
        if estimate:
            yield task.task, estimate


def _get_model_id(cell: CellData, model: str) -> str:
    """Return a string that identifies `model`, so that two models with equal scores keep separate rows."""
    steps_path = cell.input_directory / "models" / model / "steps.parquet"
    if steps_path.exists():
        return digest_file(steps_path)
    return f"{model} {cell.spec['train']['model']}"
