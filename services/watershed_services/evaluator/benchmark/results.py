"""Computes one cell's results. They omit timestamps and paths, so the output is reproducible."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from google.protobuf.json_format import Parse

from watershed.common.digests import digest_json
from watershed.common.parquet import stream_rows
from watershed.contracts.v1.tables_pb2 import Marking, Measure, Passage, TestResult, TrainingStep
from watershed.contracts.v1.task_pb2 import Summary
from watershed.statistics.verdict import compute_p_value, judge_tests
from watershed_services.evaluator.benchmark import data_side, model_side
from watershed_services.evaluator.benchmark.cell_data import CellData, Json, compute_histogram
from watershed_services.evaluator.benchmark.unlearning import measure_unlearning
from watershed_services.evaluator.metrics import Estimate

_MAX_SAMPLES_PER_OWNER = 2
_MAX_SAMPLES = 12
_MAX_SAMPLE_CHARACTERS = 2000
_MAX_LOSS_POINTS = 500


def compute_cell_results(cell: CellData) -> Json:
    """Return the sections of results.json for `cell`, and record its measures in `cell.measures`."""
    markings = cell.read_rows("markings", Marking)
    release_tests = cell.read_rows("data/release/tests.parquet", TestResult)
    audits = _audit_models(cell, release_tests)
    detected_owners = {row["owner"] for row in audits["trained"]["owners"] if row["verdict"] == "detected"}
    partition = Parse(cell.params.partition_json, Summary())
    loss_curves = {model: _read_loss_curve(cell, model) for model in audits}
    results = {
        "audits": list(audits.values()),
        "unlearning": measure_unlearning(cell, audits),
        "partition": _summarize_partition(partition),
        "marking": _summarize_marking(markings, release_tests),
        "data_side": data_side.measure_detection(cell, markings),
        "attack_failures": _measure_attacks(cell),
        "training": {model: curve for model, curve in loss_curves.items() if curve},
        "responses": {
            model: compute_histogram(cell.read_scores(f"models/{model}").token_counts) for model in audits
        },
        "model_side": model_side.measure_detection(cell),
        "attribution": model_side.measure_attribution(cell, detected_owners),
        "samples": _select_samples(cell, markings),
    }
    data_side.measure_fidelity(cell, markings)
    model_side.measure_membership(cell)
    model_side.measure_utility(cell)
    _add_stage_measures(cell)
    _add_volume_measures(cell, partition)
    return results


def _audit_models(cell: CellData, release_tests: Sequence[TestResult]) -> dict[str, Json]:
    """Return the audit of each model, by name."""
    alpha = cell.params.alpha
    marked_owners = {test.owner for test in release_tests if test.log_p <= math.log(alpha)}
    audits = {}
    for model in cell.params.models:
        tests = cell.read_rows(f"models/{model.name}/tests.parquet", TestResult)
        audits[model.name] = {
            "model": model.name,
            "trained_on": list(model.trained_on),
            **judge_tests(tests, alpha, marked_owners),
        }
    return audits


def _measure_attacks(cell: CellData) -> dict[str, dict[str, int]]:
    """Record the fidelity of every attack, and return each attack's number of failures by cause."""
    directories = {name: f"data/attack-{name}" for name in cell.params.attacks}
    for label, directory in model_side.iter_response_attacks(cell):
        directories[f"{label} on responses"] = directory
    return {
        name: data_side.measure_attack_fidelity(cell, name, directory)
        for name, directory in directories.items()
    }


def _add_stage_measures(cell: CellData) -> None:
    """Copy the lowest AUROC at each stage of the pipeline to the table "stages"."""
    response_attacks = [label for label, _ in model_side.iter_response_attacks(cell)]
    # The table and the columns that hold each stage's AUROCs.
    stages = {
        "release": ("data_auroc", ["release"]),
        "attacked_release": ("data_auroc", cell.params.attacks),
        "responses": ("model_auroc", [model_side.get_control_model(cell)]),
        "attacked_responses": ("response_auroc", response_attacks),
    }
    for stage, (table, columns) in stages.items():
        aurocs = [
            measure for measure in cell.measures if measure.table == table and measure.column in columns
        ]
        if not aurocs:
            continue
        lowest = min(aurocs, key=lambda measure: measure.value)
        cell.measures.append(
            Measure(
                table="stages", column=stage, value=lowest.value, draws=lowest.draws, source=lowest.source
            )
        )


def _add_volume_measures(cell: CellData, partition: Summary) -> None:
    """Record the number of documents of each owner in `partition.volumes`, largest first."""
    source = digest_json(dict(partition.volumes))
    for owner in sorted(partition.volumes, key=lambda owner: (-partition.volumes[owner], owner)):
        document_count = Estimate(partition.volumes[owner], np.empty(0))
        cell.add_measure("volume", "documents", document_count, row=owner, source=source)


def _summarize_partition(partition: Summary) -> Json:
    owners = [
        {
            "owner": owner.name,
            "member": owner.member,
            "train": owner.train_passages,
            "held_out": owner.held_out_passages,
        }
        for owner in partition.owners
    ]
    return {"owners": owners, "counts": dict(sorted(partition.counts.items()))}


def _summarize_marking(markings: Sequence[Marking], release_tests: Sequence[TestResult]) -> Json:
    markings_by_owner: dict[str, list[Marking]] = {}
    for row in markings:
        markings_by_owner.setdefault(row.owner, []).append(row)
    return {
        **_summarize_passages(markings),
        "owners": [
            {
                "owner": test.owner,
                **_summarize_passages(markings_by_owner[test.owner]),
                "z": test.z,
                "p_value": compute_p_value(test.log_p),
            }
            for test in release_tests
        ],
        "rejections": dict(Counter(reason for row in markings for reason in row.rejections).most_common()),
        "similarity": compute_histogram(np.array([row.similarity for row in markings if row.rewrites_kept])),
    }


def _summarize_passages(markings: Sequence[Marking]) -> Json:
    similarities = [row.similarity for row in markings if row.rewrites_kept]
    return {
        "passages": len(markings),
        "marked": len(similarities),
        "pairs": _count_pairs(markings),
        "share_marked": len(similarities) / len(markings),
        "mean_similarity": float(np.mean(similarities)) if similarities else None,
    }


def _count_pairs(markings: Sequence[Marking]) -> int:
    """Return the number of passages with twins plus the number of distinct sites in `markings`."""
    sites = {(row.owner, site_id) for row in markings for site_id in row.site_ids}
    return len(sites) + sum(row.rewrites_kept == 2 and not row.site_ids for row in markings)


def _read_loss_curve(cell: CellData, model: str) -> list[Json]:
    """Return at most `_MAX_LOSS_POINTS` evenly spaced training steps of `model`, including the last."""
    steps = cell.read_rows(f"models/{model}/steps.parquet", TrainingStep)
    stride = max(math.ceil(len(steps) / _MAX_LOSS_POINTS), 1)
    return [{"step": step.step, "loss": step.loss} for step in reversed(steps[::-stride])]


def _select_samples(cell: CellData, markings: Sequence[Marking]) -> list[Json]:
    """Return each owner's first marked passages in `markings`. Their order is independent of quality."""
    samples: list[Json] = []
    sample_counts: Counter[str] = Counter()
    rows = zip(
        markings,
        stream_rows(cell.input_directory / "originals", Passage),
        stream_rows(cell.input_directory / "release", Passage),
        strict=True,
    )
    for marking, original, published in rows:
        if (
            marking.rewrites_kept
            and sample_counts[marking.owner] < _MAX_SAMPLES_PER_OWNER
            and len(samples) < _MAX_SAMPLES
        ):
            sample_counts[marking.owner] += 1
            samples.append(
                {
                    "owner": marking.owner,
                    "similarity": marking.similarity,
                    "original": original.text[:_MAX_SAMPLE_CHARACTERS],
                    "published": published.text[:_MAX_SAMPLE_CHARACTERS],
                }
            )
    return samples
