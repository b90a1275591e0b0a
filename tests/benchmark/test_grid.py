"""One tiny grid through every attack, metric, membership score and unlearner."""

import csv
import json
import re
from collections import Counter

import pytest
from mlflow import MlflowClient

import watershed
from tests.support import tiny
from watershed import plugins
from watershed.benchmark.table_titles import TABLE_TITLES

OWNER_NAMES = ("=Ash & $1", "Birch", "Cedar")
WEAK_UNLEARNING_PARAMS = {"steps": 4, "batch_size": 8, "learning_rate": 1e-4}
DESTRUCTIVE_UNLEARNING_PARAMS = {"steps": 30, "batch_size": 8, "learning_rate": 0.05, "retain_weight": 0}


@pytest.fixture(scope="module")
def spec(tmp_path_factory, write_spec, model_directory):
    directory = tmp_path_factory.mktemp("grid")
    t5_path = str(tiny.save_seq2seq(directory / "t5", "t5"))
    pegasus_path = str(tiny.save_seq2seq(directory / "pegasus", "pegasus"))
    all_features = {
        "attacks": [
            {"name": "token_drop", "target": "both"},
            "synonyms",
            "normalize",
            {"name": "paraphrase", "params": {"model": str(model_directory)}},
            {"name": "dipper", "params": {"model": t5_path, "tokenizer": t5_path}},
            {"name": "pegasus", "params": {"model": pegasus_path, "beams": 2}},
        ],
        "fidelity": {
            "judge": {"model": str(tiny.save_model(directory / "judge", max_position_embeddings=999))},
            "perplexity_model": str(model_directory),
            "passages": 12,
        },
        "utility": {"tasks": ["next_word"], "folder": str(tiny.write_task(directory / "tasks"))},
        "unlearn": {
            "forget": [OWNER_NAMES[0]],
            "methods": [
                {"name": "gradient_difference", "params": DESTRUCTIVE_UNLEARNING_PARAMS},
                {"name": "npo", "params": WEAK_UNLEARNING_PARAMS},
            ],
        },
    }
    grid = {"setting": {"kgw": all_features, "gumbel": {"watermark.scheme": "gumbel"}}, "seed": [0, 1]}
    reference = {"data_auroc": {"columns": ["release", "token_drop"], "rows": {"gumbel": [0.25, None]}}}
    return write_spec(
        directory,
        names=OWNER_NAMES,
        corpus={"max_words": 30},
        splits={"train": 24, "held_out": 12},
        shard_size=999,
        membership=True,
        grid=grid,
        reference=reference,
    )


@pytest.fixture(scope="module")
def estimate(spec):
    return watershed.dry_run(spec, spec.parent / "out")


@pytest.fixture(scope="module")
def run(spec, estimate):
    assert not (spec.parent / "out").exists()
    return watershed.run(spec, spec.parent / "out", quiet=True)


def get_table_rows(run, table_name):
    """Return the rows of the result table `table_name`, keyed by their grid labels and row name."""
    table = next(table for table in run.results["tables"] if table["name"] == table_name)
    return {(*row["labels"].values(), row["row"]): row for row in table["rows"]}


def test_all_tables_are_exported_with_every_attack_score_and_unlearner(run):
    columns = {table["name"]: table["columns"] for table in run.results["tables"]}
    assert list(columns) == list(TABLE_TITLES)
    expected_filenames = {f"{name}.{extension}" for name in TABLE_TITLES for extension in ("csv", "tex")}
    assert {path.name for path in (run.out / "tables").iterdir()} == expected_filenames
    assert set(columns["data_auroc"]) == {"release", *plugins.list_plugin_names("attacks")}
    assert set(columns["unlearning_forget"]) == {
        "trained",
        "oracle",
        *plugins.list_plugin_names("unlearners"),
    }
    assert columns["membership"] == ["loss", "min_k", "min_k_pp", "zlib_ratio"]
    assert {"similarity", "unreadable", "perplexity_ratio"} <= set(columns["fidelity"])
    assert set(columns["utility"]) == {"next_word", "mean", "vs_base", "vs_clean"}


def test_rows_pool_seeds_and_list_shared_models_once(run):
    cell_aurocs = []
    for seed in (0, 1):
        cell_results = json.loads((run.out / f"cells/gumbel-{seed}/results.json").read_bytes())
        cell_aurocs.append(cell_results["data_side"]["release"]["auroc"]["value"])
    rows = get_table_rows(run, "data_auroc")
    figure = rows["gumbel", ""]["figures"]["release"]
    assert rows["gumbel", ""]["seeds"] == 2
    assert figure["reference"] == 0.25
    assert figure["low"] <= figure["value"]
    assert figure["value"] == pytest.approx(sum(cell_aurocs) / 2)
    assert "reference" not in rows["kgw", ""]["figures"]["release"]
    expected_keys = {("base",), ("clean",), ("kgw", "trained"), ("gumbel", "trained")}
    assert set(get_table_rows(run, "membership")) == expected_keys


def test_membership_inference_detects_only_verbatim_text(run):
    rows = get_table_rows(run, "membership")
    aurocs = {labels[-1]: row["figures"]["loss"]["value"] for labels, row in rows.items()}
    assert aurocs["clean"] > 0.9
    assert abs(aurocs["base"] - 0.5) < 0.2
    assert abs(aurocs["trained"] - 0.5) < 0.2


def test_failed_attack_does_not_reduce_auroc(run):
    """The paraphrase attack fails, because a model with random weights never generates an end token."""
    assert get_table_rows(run, "attacks")["kgw", "paraphrase"]["figures"]["failed"]["value"] > 0.8
    figures = get_table_rows(run, "data_auroc")["kgw", ""]["figures"]
    assert figures["paraphrase"]["value"] > figures["release"]["value"] - 0.08


def test_destructive_unlearning_is_damaged_and_weak_unlearning_is_residual(run):
    verdicts = {(row["method"], row["verdict"]) for row in run.results["unlearning"]}
    assert verdicts == {("gradient_difference", "damaged"), ("npo", "residual")}
    oracle_audits = [audit for audit in run.results["audits"] if audit["model"] == "oracle"]
    for audit in oracle_audits:
        assert audit["trained_on"] == ["Birch"]
        assert [row["owner"] for row in audit["owners"] if row["verdict"] == "detected"] == ["Birch"]


def test_dry_run_predicts_tasks_and_later_reports_them_cached(run, estimate, spec, cli):
    records = [json.loads(path.read_bytes()) for path in (run.out / "store/records").iterdir()]
    estimated_counts = Counter()
    for job in estimate.jobs:
        estimated_counts[job.stage] += job.tasks
    actual_counts = Counter(record["stage"] for record in records)
    # For each seed: two trained models, the clean model that they share, two unlearned models and an oracle.
    assert estimated_counts["trainer"] == 12
    assert actual_counts["trainer"] == 12
    assert estimated_counts["watermarker"] == 4
    assert actual_counts["watermarker"] == 4
    assert estimated_counts.total() >= actual_counts.total()
    assert estimated_counts.total() < 1.1 * actual_counts.total()

    weight_bytes = sum(
        int(artifact["sizeBytes"])
        for record in records
        for name, artifact in record["outputs"].items()
        if name.endswith("safetensors")
    )
    estimated_bytes = sum(job.cost.disk_bytes for job in estimate.jobs if job.stage == "trainer")
    assert estimated_bytes == pytest.approx(weight_bytes, rel=0.05)
    trainer_records = [record for record in records if record["stage"] == "trainer"]
    trained_tokens = sum(int(record["summary"]["counts"]["tokens"]) for record in trainer_records)
    assert estimate.cost.trained > trained_tokens / 2
    assert estimate.cost.trained < trained_tokens * 2

    exit_code, stdout, _ = cli("run", spec, "--out", run.out, "--dry-run")
    assert exit_code == 0
    assert f"Tasks: {len(records)}, of which {len(records)} are cached" in stdout


def test_html_csv_and_latex_exports_escape_owner_names(run):
    html = (run.out / "report.html").read_text()
    assert "=Ash &amp; $1" in html
    assert "published 0.250" in html
    for link in re.findall(r'href="([^"]*)', html):
        assert (run.out / link).is_file()
    with (run.out / "tables/volume.csv").open(newline="") as file:
        assert [row["row"] for row in csv.DictReader(file)] == ["'=Ash & $1", "Birch", "Cedar"]
    assert r"=Ash \& \$1 & $40$ \\" in (run.out / "tables/volume.tex").read_text()


def test_mlflow_has_child_run_per_cell_and_registers_each_model_once(run):
    uri = f"sqlite:///{run.out}/mlflow.db"
    client = MlflowClient(uri, uri)
    mlflow_runs = client.search_runs([client.get_experiment_by_name("watershed").experiment_id])
    run_names = {mlflow_run.info.run_name for mlflow_run in mlflow_runs}
    assert run_names == {"tiny", "kgw-0", "kgw-1", "gumbel-0", "gumbel-1"}
    assert len(client.search_model_versions("name = 'watershed.tiny.clean'")) == 2
