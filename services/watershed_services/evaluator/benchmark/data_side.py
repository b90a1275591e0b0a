"""Data-side metrics: detection of the watermark in the release, and the fidelity of marking and attacks."""

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from watershed.contracts.v1.tables_pb2 import CodeCheck, Judgement, Likelihood, Marking, Review
from watershed_services.evaluator.benchmark.cell_data import CellData, Json, compute_histogram
from watershed_services.evaluator.metrics import Estimate

# The soft fidelity of each label that the judge can give.
_FIDELITY_BY_LABEL = {"faithful": 1, "partial": 0.5, "unfaithful": 0}


def measure_detection(cell: CellData, markings: Sequence[Marking]) -> Json:
    """Record in `cell` the detection metrics of released against original passages, and return the ROCs.

    `markings` has one row for each released passage.
    """
    release = cell.read_scores("data/release")
    original_scores = cell.read_scores("data/original").get_owner_key_scores()
    directories = {"release": "data/release"} | {name: f"data/attack-{name}" for name in cell.params.attacks}
    rocs = {}
    for name, directory in directories.items():
        roc = cell.estimate_roc(cell.read_scores(directory).get_owner_key_scores(), original_scores)
        if roc is None:
            continue
        rocs[name] = roc
        cell.add_auroc("data_auroc", name, roc, directory, "data/original")
        for fpr, tpr in roc.tpr_at_fpr.items():
            cell.add_measure(f"data_tpr_{100 * fpr:g}", name, tpr, directory, "data/original")
    is_marked = np.array([row.rewrites_kept > 0 for row in markings])
    marked_roc = cell.estimate_roc(release.select_rows(is_marked).get_owner_key_scores(), original_scores)
    release_scores = release.get_owner_key_scores()
    separability_roc = cell.estimate_roc(release_scores, release.get_wrong_key_scores())
    cell.add_auroc("separability", "auroc", separability_roc, "data/release")
    return {
        "release": rocs["release"].to_json(),
        "marked": marked_roc.to_json() if marked_roc else None,
        "attacks": {name: rocs[name].to_json() for name in cell.params.attacks},
        "separability": separability_roc.to_json() if separability_roc else None,
        "mean_z": release.average_by_owner().tolist(),
        "z": {
            "release": compute_histogram(release_scores.values),
            "original": compute_histogram(original_scores.values),
        },
    }


def measure_fidelity(cell: CellData, markings: Sequence[Marking]) -> None:
    """Record in `cell` the fidelity of the released passages in `markings` to their originals."""

    def add_column(column: str, estimate: Estimate | None, *paths: str) -> None:
        cell.add_measure("fidelity", column, estimate, "markings", *paths)

    marked_rows = [row for row in markings if row.rewrites_kept]
    add_column("marked", cell.estimate_mean(markings, lambda row: row.rewrites_kept > 0))
    add_column("similarity", cell.estimate_mean(marked_rows, lambda row: row.similarity))

    judgements = cell.read_rows("judgements", Judgement)
    readable_judgements = [row for row in judgements if row.label in _FIDELITY_BY_LABEL]
    for label in _FIDELITY_BY_LABEL:
        add_column(label, _estimate_label_share(cell, readable_judgements, label), "judgements")
    soft_fidelity = cell.estimate_mean(readable_judgements, lambda row: _FIDELITY_BY_LABEL[row.label])
    add_column("soft_fidelity", soft_fidelity, "judgements")
    unreadable_share = cell.estimate_mean(judgements, lambda row: row.label not in _FIDELITY_BY_LABEL)
    add_column("unreadable", unreadable_share, "judgements")

    perplexity_ratio = _estimate_perplexity_ratio(cell, "data/original", "data/release")
    add_column("perplexity_ratio", perplexity_ratio, "data/release/likelihoods")

    checks = cell.read_rows("checks", CodeCheck)
    marked_ids = {row.id for row in marked_rows}
    marked_checks = [row for row in checks if row.id in marked_ids]
    add_column("originals_pass", cell.estimate_mean(checks, lambda row: row.original_passes), "checks")
    add_column("rewrites_pass", cell.estimate_mean(marked_checks, lambda row: row.release_passes), "checks")


def measure_attack_fidelity(cell: CellData, attack_name: str, directory: str) -> dict[str, int]:
    """Record in `cell` the fidelity of the attack `attack_name`, whose results are in `directory`.

    Fidelity covers the texts on which the attack did not fail. Return the number of failures by cause.
    """

    def add_column(column: str, estimate: Estimate | None) -> None:
        paths = (f"{directory}/reviews", f"{directory}/likelihoods")
        cell.add_measure("attacks", column, estimate, *paths, row=attack_name)

    reviews = cell.read_rows(f"{directory}/reviews", Review)
    successes = [row for row in reviews if not row.failure]
    failures = [row for row in reviews if row.failure]
    add_column("failed", cell.estimate_mean(reviews, lambda row: bool(row.failure)))
    add_column("similarity", cell.estimate_mean(successes, lambda row: row.similarity))
    if directory.startswith("data/"):
        similarity_to_original = cell.estimate_mean(successes, lambda row: row.similarity_to_original)
        add_column("similarity_to_original", similarity_to_original)
        failed_ids = {row.id for row in failures}
        add_column(
            "perplexity_ratio", _estimate_perplexity_ratio(cell, "data/release", directory, failed_ids)
        )
    return dict(Counter(row.failure for row in failures).most_common())


def _estimate_label_share(cell: CellData, judgements: Sequence[Judgement], label: str) -> Estimate | None:
    return cell.estimate_mean(judgements, lambda row: row.label == label)


def _estimate_perplexity_ratio(
    cell: CellData, baseline_directory: str, directory: str, excluded_ids: Container[str] = ()
) -> Estimate | None:
    """Return the geometric mean over texts of the perplexity in `directory` divided by the baseline's."""
    # `Likelihood.loss` is the negated loss, so a higher value means a lower perplexity.
    baseline_rows = cell.read_rows(f"{baseline_directory}/likelihoods", Likelihood)
    baseline_scores = {row.id: row.loss for row in baseline_rows if row.tokens}
    rows = [
        row
        for row in cell.read_rows(f"{directory}/likelihoods", Likelihood)
        if row.tokens and row.id in baseline_scores and row.id not in excluded_ids
    ]
    log_ratio = cell.estimate_mean(rows, lambda row: baseline_scores[row.id] - row.loss)
    return log_ratio.transform(np.exp) if log_ratio else None
