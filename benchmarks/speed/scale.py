"""Benchmarks the model-free stages at the paper's size (10,000 articles, 10 owners) and at 10x that size."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import Row, measure_seconds, run_in_subprocess
from tests.support.inputs import SMALL_CHAT_MODEL, load_key_tokenizer, load_paragraphs
from tests.support.stages import run_stage
from watershed.benchmark.spec import Cell
from watershed.common.parquet import list_shards, write_rows
from watershed.contracts.v1 import tables_pb2 as tables
from watershed.contracts.v1.stages_pb2 import AttackParams, EvaluateParams, PartitionParams

OWNERS = [f"owner-{index}" for index in range(10)]
ATTACKS = ["token_drop", "synonyms"]
# The article counts at the paper's size, which is scale 1.
TRAIN_ARTICLES_PER_OWNER = 1000
HELD_OUT_ARTICLES_PER_OWNER = 30
# The mean z-score of an owner's texts under that owner's key, for each simulated input of the evaluator.
_MEAN_Z_SCORES = {
    "data/original": 0,
    "data/release": 6,
    "models/trained": 1,
    "models/base": 0,
    **{f"data/attack-{attack}": 4 for attack in ATTACKS},
}


def _write_corpus(input_directory: Path, scale: int) -> None:
    """Write the partitioner's inputs. Each article has five random paragraphs, or about 350 words."""
    texts = load_paragraphs(25, 150)
    rng = np.random.default_rng(0)
    (input_directory / "corpus").mkdir(parents=True)
    (input_directory / "tokenizer.json").write_bytes(load_key_tokenizer(SMALL_CHAT_MODEL).data)
    articles_per_owner = (TRAIN_ARTICLES_PER_OWNER + HELD_OUT_ARTICLES_PER_OWNER) * scale
    with (input_directory / "corpus/articles.jsonl").open("w") as file:
        for owner in OWNERS * articles_per_owner:
            article = " ".join(texts[index] for index in rng.integers(len(texts), size=5))
            file.write(json.dumps({"owner": owner, "text": article}) + "\n")


def _write_scorer_outputs(
    directory: Path, rng: np.random.Generator, mean_z: int, is_model: bool, scale: int
) -> None:
    """Write simulated scores and test results to `directory`, for a model if `is_model` or else a dataset."""
    rows_per_owner = HELD_OUT_ARTICLES_PER_OWNER if is_model else TRAIN_ARTICLES_PER_OWNER
    owner_indices = np.arange(len(OWNERS) * rows_per_owner * scale) % len(OWNERS)
    z_scores = (
        rng.normal(size=(len(owner_indices), len(OWNERS))) + mean_z * np.eye(len(OWNERS))[owner_indices]
    )
    scores = (
        tables.Score(owner=OWNERS[owner_index], held_out=is_model, tokens_scored=200, z=z_row)
        for owner_index, z_row in zip(owner_indices, z_scores, strict=True)
    )
    write_rows(directory / "scores.parquet", tables.Score, scores)
    tests = (
        tables.TestResult(
            owner=owner,
            name="key" if is_model else "release",
            access="text",
            exact=True,
            log_p=-30 * mean_z,
            evidence=9999,
            tried=9999,
        )
        for owner in OWNERS
    )
    write_rows(directory / "tests.parquet", tables.TestResult, tests)


def _write_evaluator_inputs(input_directory: Path, scale: int) -> None:
    """Write simulated outputs of marking, attacks and scoring to the evaluator's `input_directory`."""
    rng = np.random.default_rng(0)
    for path, mean_z in _MEAN_Z_SCORES.items():
        _write_scorer_outputs(input_directory / path, rng, mean_z, path.startswith("models"), scale)
    article_owners = OWNERS * (TRAIN_ARTICLES_PER_OWNER * scale)
    markings = [
        tables.Marking(id=str(index), owner=owner, similarity=rng.beta(9, 1), rewrites_kept=1)
        for index, owner in enumerate(article_owners)
    ]
    write_rows(input_directory / "markings/0.parquet", tables.Marking, markings)
    for attack in ATTACKS:
        reviews = [
            tables.Review(id=str(index), owner=owner, similarity=rng.beta(9, 1))
            for index, owner in enumerate(article_owners)
        ]
        write_rows(input_directory / f"data/attack-{attack}/reviews/0.parquet", tables.Review, reviews)


def _time_partitioner(root: Path, scale: int) -> float:
    params = PartitionParams(
        corpus={"text_column": "text", "min_words": 1, "max_words": 2500},
        owners={"by": "column", "column": "owner", "names": OWNERS, "count": len(OWNERS)},
        splits={"train": TRAIN_ARTICLES_PER_OWNER * scale, "held_out": HELD_OUT_ARTICLES_PER_OWNER * scale},
        audit_prompts=300,
        prompt_tokens=50,
        shard_size=256,
    )
    return measure_seconds(lambda: run_stage("owner-partitioner", params, root / "partition"))


def _time_attacks(root: Path) -> float:
    seconds = 0.0
    task_directory = root / "attack"
    for shard_path in list_shards(root / "partition/out/train"):
        for attack in ATTACKS:
            (task_directory / "in").mkdir(parents=True)
            (task_directory / "in/texts.parquet").symlink_to(shard_path)
            params = AttackParams(name=attack, params_json="{}")
            seconds += measure_seconds(partial(run_stage, "attacker", params, task_directory))
            shutil.rmtree(task_directory)
    return seconds


def _time_evaluator(root: Path) -> float:
    model = {"model": SMALL_CHAT_MODEL}
    cell = Cell.model_validate(
        {"corpus": {"path": "articles.jsonl"}, "watermark": model, "train": model, "attacks": ATTACKS}
    )
    params = EvaluateParams(
        spec_json=cell.model_dump_json(),
        partition_json=json.dumps({"owners": [{"name": owner, "member": True} for owner in OWNERS]}),
        owners=OWNERS,
        models=[{"name": "trained", "trained_on": OWNERS}, {"name": "base"}],
        attacks=ATTACKS,
        alpha=0.001,
        reference_json="{}",
    )
    return measure_seconds(lambda: run_stage("evaluator", params, root / "evaluate"))


def _measure_stages(scale: int) -> tuple[dict[str, tuple[float, float]], float]:
    """Return each stage's seconds and peak GB at `scale` times the paper's size, and the report's MB."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        _write_corpus(root / "partition/in", scale)
        _write_evaluator_inputs(root / "evaluate/in", scale)
        for table in ("originals", "release"):
            (root / "evaluate/in" / table).symlink_to(root / "partition/out/train")
        costs = {
            "partitioning": run_in_subprocess(partial(_time_partitioner, root, scale)),
            "two attacks": run_in_subprocess(partial(_time_attacks, root)),
            "metrics and the report": run_in_subprocess(partial(_time_evaluator, root)),
        }
        return costs, (root / "evaluate/out/report.html").stat().st_size / 1e6


def run_benchmark() -> Iterator[Row]:
    """Yield each stage's scaling efficiency from scale 1 to scale 10, and the report's size at scale 10."""
    base_costs, _ = _measure_stages(1)
    scaled_costs, report_megabytes = _measure_stages(10)
    for stage, (base_seconds, base_gigabytes) in base_costs.items():
        scaled_seconds, scaled_gigabytes = scaled_costs[stage]
        measurements = {
            "seconds": base_seconds,
            "GB": base_gigabytes,
            "seconds at ten times": scaled_seconds,
            "GB at ten times": scaled_gigabytes,
        }
        efficiency = 10 * base_seconds / scaled_seconds
        yield Row(f"{stage} at ten times the paper's size", efficiency, 10 / 12, measurements, "")
    name = "the report at ten times the paper's size, against 10 MB"
    yield Row(name, 10 / report_megabytes, 1, {"size": report_megabytes}, "MB")
