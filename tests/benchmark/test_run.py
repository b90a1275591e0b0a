"""End-to-end runs on tiny models."""

import json
import re
import shutil
from collections import Counter

import pytest
import transformers
from filelock import FileLock
from mlflow import MlflowClient

import watershed
from tests.support import tiny
from watershed import WatershedError
from watershed.watermark.key_file import read_keys

OWNER_NAMES = ("Ash", "<script>$\\Birch$ [/b]", "Cédar/杉")
MEMBER_NAMES = list(OWNER_NAMES[:2])
NONE_DETECTED = dict.fromkeys(OWNER_NAMES, "not_detected")
MEMBERS_DETECTED = NONE_DETECTED | dict.fromkeys(MEMBER_NAMES, "detected")


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, write_spec):
    directory = tmp_path_factory.mktemp("run")
    return watershed.run(write_spec(directory, names=OWNER_NAMES), directory / "out", quiet=True)


@pytest.fixture
def rerun_spec(finished_run, tmp_path, write_spec, cli):
    """Run a changed spec in a copy of the finished run. Return the results, and the task count by stage."""
    output_directory = shutil.copytree(finished_run.out, tmp_path / "out")

    def run_spec(**changes):
        spec = write_spec(tmp_path, names=OWNER_NAMES, **changes)
        exit_code, _, stderr = cli("run", spec, "--out", output_directory)
        assert exit_code == 0, stderr
        task_counts = Counter(re.findall(r"^started \w+ ([\w-]+):", stderr, re.MULTILINE))
        return json.loads((output_directory / "results.json").read_bytes()), task_counts

    return run_spec


def test_only_members_are_detected(finished_run):
    expected_verdicts = {"trained": MEMBERS_DETECTED, "base": NONE_DETECTED, "clean": NONE_DETECTED}
    assert tiny.get_verdicts_by_model(finished_run.results) == expected_verdicts
    audit = finished_run.results["audits"][0]
    assert audit["trained_on"] == MEMBER_NAMES
    assert audit["alpha"] == 0.001
    assert [(test["name"], test["access"], test["exact"]) for test in audit["owners"][0]["tests"]] == [
        ("key", "text", True),
        ("twin_text", "text", True),
        ("twin_logprob", "logprobs", True),
    ]


def test_metrics_reflect_watermark_and_attack(finished_run):
    data_side = finished_run.results["data_side"]
    release_auroc = data_side["release"]["auroc"]["value"]
    attacked_auroc = data_side["attacks"]["token_drop"]["auroc"]["value"]
    assert release_auroc > 0.8
    assert attacked_auroc < release_auroc
    assert attacked_auroc > 0.6
    assert data_side["separability"]["auroc"]["value"] > 0.8
    assert set(finished_run.results["model_side"]) == {"base", "clean", "wrong_keys"}
    assert list(finished_run.results["attribution"]["predicted"]) == MEMBER_NAMES


def test_report_is_self_contained_starts_with_verdicts_and_escapes_html(finished_run):
    html = (finished_run.out / "report.html").read_text()
    assert html.index("trained on the text released by <b>Ash</b> and <b>&lt;script&gt;") < html.index("<img")
    assert "<script" not in html
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:"}
    assert html.count("<img") == 10
    assert "Passages before and after" in html


def test_exports_load_in_detect_and_transformers(finished_run):
    detection = watershed.detect(finished_run.out / "release.jsonl", finished_run.out / "keys")
    assert detection.z.shape == (96, 3)
    assert detection.z.max(axis=1).mean() > 1.5
    model = transformers.AutoModelForCausalLM.from_pretrained(finished_run.out / "models/trained")
    assert model.num_parameters()


def test_mlflow_has_parameters_metrics_models_and_report(finished_run):
    uri = f"sqlite:///{finished_run.out}/mlflow.db"
    client = MlflowClient(uri, uri)
    child_run, parent_run = client.search_runs([client.get_experiment_by_name("watershed").experiment_id])
    assert parent_run.info.status == "FINISHED"
    assert parent_run.data.params["watermark.scheme"] == "kgw"
    assert child_run.data.tags["mlflow.parentRunId"] == parent_run.info.run_id
    expected_p_value = finished_run.results["audits"][0]["owners"][0]["p_value"]
    assert child_run.data.metrics["p_value.trained.Ash"] == expected_p_value
    model_names = {model.name for model in client.search_registered_models()}
    assert model_names == {"watershed.tiny.trained", "watershed.tiny.clean"}
    assert len(list((finished_run.out / "mlflow").rglob("report.html"))) == 1


def test_secrets_appear_only_in_key_files(finished_run):
    keys = read_keys([finished_run.out / "keys"])
    secrets = []
    for key in keys:
        secrets.extend([key.secret, key.secret.hex().encode(), key.siphash_key.tobytes()])

    def contains_secret(path):
        content = path.read_bytes()
        return any(secret in content for secret in secrets)

    paths_with_secret = [
        path for path in finished_run.out.rglob("*") if path.is_file() and contains_secret(path)
    ]
    assert [path.suffix for path in paths_with_secret] == [".key"] * 3
    assert all(key.benchmark for key in keys)


def test_files_that_quote_originals_are_private(finished_run):
    for name in ("responses.jsonl", "results.json", "report.html", "mlflow", "store"):
        assert (finished_run.out / name).stat().st_mode & 0o077 == 0, name
    assert (finished_run.out / "release.jsonl").stat().st_mode & 0o044


def test_rerun_of_finished_run_executes_no_task(finished_run, rerun_spec):
    results, task_counts = rerun_spec()
    assert results == finished_run.results
    assert task_counts == {}


@pytest.mark.parametrize(
    ("changes", "expected_task_counts"),
    [
        ({"audit": {"alpha": 0.01}}, {"evaluator": 1}),
        ({"train": {"method": "lora"}}, {"trainer": 2, "generator": 12, "scorer": 2, "evaluator": 1}),
        ({"train": {"attack": "token_drop"}}, {"trainer": 1, "generator": 6, "scorer": 1, "evaluator": 1}),
    ],
)
def test_spec_change_reruns_only_dependent_tasks(rerun_spec, changes, expected_task_counts):
    _, task_counts = rerun_spec(**changes)
    assert task_counts == expected_task_counts


def test_changed_scheme_or_model_content_invalidates_cache(rerun_spec, tmp_path):
    results, task_counts = rerun_spec(watermark={"params": {"delta": 3}})
    assert task_counts["watermarker"] == 2
    assert tiny.get_verdicts_by_model(results)["trained"] == MEMBERS_DETECTED
    for initializer_range in (0.1, 0.05):
        model = tiny.save_model(tmp_path / "base_model", "gpt2", initializer_range=initializer_range)
        _, task_counts = rerun_spec(train={"model": str(model), "clean_control": False})
        assert task_counts["trainer"] == 1


def test_run_without_twins_uses_only_key_test(rerun_spec):
    results, _ = rerun_spec(watermark={"twins": False, "scheme": "unigram"}, splits={"held_out": 0})
    assert results["marking"]["pairs"] == 0
    assert {test["name"] for row in results["audits"][0]["owners"] for test in row["tests"]} == {"key"}
    assert tiny.get_verdicts_by_model(results)["base"] == NONE_DETECTED


def test_unmarked_release_is_inconclusive(rerun_spec):
    results, _ = rerun_spec(watermark={"gate": {"min_similarity": 1, "max_attempts": 2}})
    assert results["marking"]["share_marked"] == 0
    assert tiny.get_verdicts_by_model(results)["trained"] == dict.fromkeys(OWNER_NAMES, "inconclusive")


def test_mlflow_failure_does_not_lose_results(finished_run, rerun_spec, monkeypatch, tmp_path):
    (tmp_path / "broken.db").write_text("This is not a database.")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/broken.db")
    results, _ = rerun_spec()
    assert results == finished_run.results


def test_run_does_not_overwrite_user_files(tmp_path, write_spec, model_directory):
    (key_path,) = watershed.keygen("Ash", tmp_path / "out/keys", scheme="kgw", model=str(model_directory))
    with pytest.raises(WatershedError, match="contains keys"):
        watershed.run(write_spec(tmp_path), tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == [key_path.parent]


def test_concurrent_runs_cannot_share_output_directory(finished_run):
    with FileLock(finished_run.out / "store/lock"), pytest.raises(WatershedError, match="Another run"):
        watershed.run(finished_run.out.parent / "spec.yaml", finished_run.out)
