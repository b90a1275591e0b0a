"""The life cycle of runs on the local stack: submission, failure, resumption, tracking and deletion."""

import json
import re
import shutil
import signal
import time
import urllib.request

import pytest
from mlflow import MlflowClient

from deploy.local.stack import wait_until
from deploy.local.views import iter_kafka_messages, list_replicas, open_tenant_client, read_log_records
from tests.cluster.integration.conftest import CHART_VALUES, SUSPECT_URL, make_secret_manifest, run_embedded
from tests.execution.test_store import check_first_writer_wins
from tests.support import tiny
from tests.support.cluster_runs import (
    assert_same_results,
    iter_object_keys,
    read_log_messages,
    run_to_completion,
    wait_until_ended,
    wait_until_finished,
)
from tests.support.docs import run_python_example
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model, run_toy_server
from watershed import WatershedError, plugins
from watershed.benchmark.tracking import Tracker
from watershed.cluster.s3_store import S3Store
from watershed.contracts.v1.messages_pb2 import DeadLetter
from watershed.contracts.v1.run_pb2 import RUN_STATE_CANCELLED, RUN_STATE_FAILED

LONG_TRAINING = {"epochs": 60, "clean_control": False}


def read_dead_letters(stack, run_id):
    dead_letters = [
        DeadLetter.FromString(message.value)
        for message in iter_kafka_messages(stack)
        if "dead-letters" in message.topic
    ]
    return [dead_letter for dead_letter in dead_letters if dead_letter.run_id == run_id]


def open_mlflow_client(stack):
    uri = f"http://localhost:{stack.get_local_port('mlflow', 5000)}"
    return MlflowClient(tracking_uri=uri, registry_uri=uri)


def wait_until_tracked(client, run_id):
    """Wait until MLflow has the run `run_id`, and return its status."""
    wait_until(lambda: client.status(run_id).mlflow_run_id, "MLflow")
    return client.status(run_id)


def list_tenant_keys(s3_client, tenant):
    return {key for key in iter_object_keys(s3_client) if f"/{tenant}/" in key}


@pytest.mark.usefixtures("default_tenant_environment")
def test_submitted_spec_gives_the_same_bytes_as_embedded(stack, cli, spec_path, embedded_output, tmp_path):
    exit_code, stdout, stderr = cli("submit", spec_path, "--out", tmp_path)
    assert exit_code == 0, stderr
    assert_same_results(tmp_path, embedded_output)
    run_id = stdout.split()[0]
    for stage_name in plugins.list_plugin_names("stages"):
        assert "done" in read_log_messages(stack, stage_name, run_id), stage_name
    _, stdout, _ = cli("status")
    assert re.match(f"{run_id}  finished .* tiny\n", stdout)

    _, stdout, _ = cli("submit", spec_path, "--detach")
    repeated_run_id = stdout.strip()
    exit_code, _, _ = cli("status", repeated_run_id, "--out", tmp_path)
    assert exit_code == 0
    _, stdout, _ = cli("status", repeated_run_id, "--json")
    assert all(job["cached"] == job["tasks"] for job in json.loads(stdout)["jobs"])

    (tmp_path / "results.json").write_text("edited")
    _, _, stderr = cli("status", run_id, "--out", tmp_path)
    assert "exists with different contents" in stderr
    assert (tmp_path / "results.json").read_text() == "edited"

    # This is the pod of `helm test`.
    stack.run_job("test")
    assert run_id in stack.get_log_path("test").read_text()


@pytest.mark.usefixtures("default_tenant_environment")
def test_python_client_example_in_the_docs_fetches_a_report(small_spec_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_example("docs/cluster.md", {"examples/tiny.yaml": str(small_spec_path)})
    assert (tmp_path / "runs/mine/report.html").exists()


def test_grid_with_unlearning_gives_the_same_bytes_as_embedded(
    stack, client, tenant, write_spec, embedded_output, model_directory, tmp_path
):
    extended_setting = {
        "start": {
            "release": str(embedded_output / "release.jsonl"),
            "weights": str(embedded_output / "models/trained"),
        },
        "attacks": [{"name": "paraphrase", "params": {"model": str(model_directory)}, "target": "responses"}],
        "unlearn": {"methods": [{"name": "npo", "params": {"steps": 2, "batch_size": 4}}]},
        "membership": True,
    }
    spec_path = write_spec(tmp_path, grid={"setting": {"plain": {}, "extended": extended_setting}})
    run_id = client.submit(spec_path).id
    # The embedded run reuses the tasks of the cell "plain".
    shutil.copytree(embedded_output / "store", tmp_path / "out/store")
    expected_directory = run_embedded(spec_path)
    wait_until_finished(client, run_id)
    actual_directory = client.fetch(run_id, tmp_path / "fetched")
    for cell_path in ("cells/plain", "cells/extended"):
        assert_same_results(actual_directory / cell_path, expected_directory / cell_path)
    expected_report = (expected_directory / "report.html").read_bytes()
    assert (actual_directory / "report.html").read_bytes() == expected_report
    wait_until_tracked(client, run_id)
    model_versions = open_mlflow_client(stack).search_model_versions(f"name = 'watershed-{tenant}.tiny.npo'")
    assert len(model_versions) == 1


def test_spec_with_hub_models_runs(client, tmp_path):
    run_id = run_to_completion(client, tiny.ROOT / "examples/tiny.yaml").id
    results = json.loads((client.fetch(run_id, tmp_path) / "results.json").read_bytes())
    assert results["marking"]["mean_similarity"] > 0.7


def test_first_writer_of_a_record_wins_in_s3(s3_client, tenant):
    check_first_writer_wins(S3Store(s3_client, tenant))


@pytest.mark.usefixtures("default_tenant_environment")
def test_failed_run_reports_stage_task_and_cause(stack, cli, write_spec, tmp_path):
    exit_code, stdout, stderr = cli("submit", write_spec(tmp_path, splits={"train": 500}))
    run_id = stdout.strip()
    (dead_letter,) = read_dead_letters(stack, run_id)
    task_id_prefix = dead_letter.task_id[:8]
    assert exit_code == 1
    assert f"failed in the owner-partitioner, task {task_id_prefix}: The owner 'Ash' has 40" in stderr
    assert read_log_messages(stack, "owner-partitioner", run_id).count("started") == 1


def test_transient_error_is_retried_up_to_max_attempts(stack, client, write_spec, tmp_path):
    corrupt_model_directory = tiny.save_model(tmp_path / "corrupt")
    (corrupt_model_directory / "model.safetensors").write_bytes(b"not weights")
    spec_path = write_spec(tmp_path, watermark={"model": str(corrupt_model_directory)}, shard_size=99)
    status = wait_until_ended(client, client.submit(spec_path).id)
    assert status.state == RUN_STATE_FAILED
    assert status.failure.stage == "watermarker"
    assert "Cannot load the model" in status.failure.cause
    assert read_log_messages(stack, "watermarker", status.id).count("started") == 5
    dead_task_ids = {dead_letter.task_id for dead_letter in read_dead_letters(stack, status.id)}
    assert dead_task_ids == {status.failure.task_id}


def test_corrupt_upload_fails_the_run_and_resubmitting_repairs_it(
    stack, client, s3_client, tenant, small_spec_path
):
    (partitioner_process,) = stack.list_processes("owner-partitioner")
    partitioner_process.suspend()
    try:
        run_id = client.submit(small_spec_path).id
        (corpus_object,) = s3_client.list_objects(f"corpus/{tenant}/")
        corpus_key = corpus_object.object_name
        s3_client.write_object(corpus_key, s3_client.read_object(corpus_key).replace(b"Ash", b"Elm"))
    finally:
        partitioner_process.resume()
    assert "missing or corrupt. Submit the spec again" in wait_until_ended(client, run_id).failure.cause
    run_to_completion(client, small_spec_path)


def test_cancel_stops_a_running_task(stack, client, write_spec, tmp_path):
    run_id = client.submit(write_spec(tmp_path, train=LONG_TRAINING | {"epochs": 1000})).id
    jobs = (job for status in client.follow(run_id) for job in status.jobs)
    assert any(job.stage == "trainer" and job.running for job in jobs)
    assert client.cancel(run_id).state == RUN_STATE_CANCELLED
    wait_until(lambda: "stopped" in read_log_messages(stack, "trainer", run_id), "the trainer to stop", 30)
    assert "done" not in read_log_messages(stack, "trainer", run_id)
    with pytest.raises(WatershedError, match="no results"):
        client.fetch(run_id, tmp_path / "out")


@pytest.fixture(scope="module")
def long_training_run(tmp_path_factory, write_spec):
    """The path of a spec that trains long enough to checkpoint, and the output of its embedded run."""
    directory = tmp_path_factory.mktemp("long")
    # GPT-2 has dropout, so resuming must also restore the state of the random number generator.
    gpt2_directory = tiny.save_model(directory / "gpt2", "gpt2")
    spec_path = write_spec(directory, train=LONG_TRAINING | {"model": str(gpt2_directory)})
    return spec_path, run_embedded(spec_path)


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_training_resumes_on_another_worker(
    stack, client, s3_client, tenant, long_training_run, tmp_path, stop_signal
):
    spec_path, expected_directory = long_training_run
    run_id = client.submit(spec_path).id
    checkpoint_prefix = f"checkpoints/trainer/{tenant}/"
    wait_until(lambda: list(s3_client.list_objects(checkpoint_prefix)), "a checkpoint")
    (busy_pod_name,) = [
        pod_name
        for pod_name in list_replicas(stack, "trainer")
        if "started" in str(read_log_records(stack, pod_name, run_id))
    ]
    stack.stop(busy_pod_name, stop_signal=stop_signal)
    has_drained = "Drained" in stack.get_log_path(busy_pod_name).read_text().splitlines()[-1]
    wait_until_finished(client, run_id)
    stack.start(busy_pod_name)
    assert has_drained == (stop_signal == signal.SIGTERM)
    log_messages = read_log_messages(stack, "trainer", run_id)
    resume_messages = [message for message in log_messages if message.startswith("Resuming after step")]
    assert len(resume_messages) == 1
    assert_same_results(client.fetch(run_id, tmp_path), expected_directory)
    assert not list(s3_client.list_objects(checkpoint_prefix))


def test_run_is_logged_to_mlflow_after_an_outage(
    stack, client, s3_client, tenant, spec_path, embedded_output, tmp_path
):
    stack.stop("mlflow", stop_signal=signal.SIGKILL)
    run_id = run_to_completion(client, spec_path).id
    assert_same_results(client.fetch(run_id, tmp_path), embedded_output)
    stack.stop("coordinator", stop_signal=signal.SIGKILL)
    stack.start("mlflow", "coordinator")
    wait_until(lambda: wait_until_ended(client, run_id).mlflow_run_id, "MLflow")

    mlflow_client = open_mlflow_client(stack)
    experiment = mlflow_client.get_experiment_by_name(f"watershed-{tenant}")
    cell_run, parent_run = mlflow_client.search_runs([experiment.experiment_id])
    parent_run_id = parent_run.info.run_id
    assert cell_run.data.tags["mlflow.parentRunId"] == parent_run_id
    assert client.status(run_id).mlflow_run_id == parent_run_id
    assert cell_run.data.metrics["p_value.trained.Ash"] < 1e-3
    report_path = next(stack.directory.glob(f"mlflow/data/artifacts/*/{parent_run_id}/artifacts/report.html"))
    assert report_path.read_bytes() == (embedded_output / "report.html").read_bytes()

    model_version = mlflow_client.get_model_version(f"watershed-{tenant}.tiny.trained", "1")
    assert model_version.run_id == cell_run.info.run_id
    assert model_version.tags["members"] == '["Ash", "Birch"]'
    weights_key = model_version.source.removeprefix("s3://watershed-private/") + "/model.safetensors"
    assert (
        s3_client.read_object(weights_key)
        == (embedded_output / "models/trained/model.safetensors").read_bytes()
    )


def test_logs_are_json_with_ids_and_metrics_count_tasks(stack, client, small_spec_path):
    run_id = run_to_completion(client, small_spec_path).id
    for stage_name in plugins.list_plugin_names("stages"):
        records = [json.loads(line) for line in stack.get_log_path(stage_name).read_text().splitlines()]
        assert all(len(record["task_id"]) == 64 for record in records if record.get("run_id") == run_id)
    metrics_by_pod = {"scorer": 'tasks_total{outcome="done"}', "coordinator": "dispatched_tasks_total"}
    for pod_name, metric in metrics_by_pod.items():
        with urllib.request.urlopen(
            f"http://127.0.0.1:{stack.get_local_port(pod_name, 9090)}/metrics"
        ) as response:
            assert re.search(rf"^watershed_{metric}\S* [1-9]", response.read().decode(), re.MULTILINE)


def test_gc_deletes_old_runs_and_retains_shared_artifacts(
    stack, client, s3_client, tenant, small_spec_path, write_small_spec, tmp_path
):
    def run_and_track(path):
        return wait_until_tracked(client, run_to_completion(client, path).id)

    old_run = run_and_track(write_small_spec(tmp_path, train={"epochs": 2}))
    new_run = run_and_track(small_spec_path)
    keys_before_gc = list_tenant_keys(s3_client, tenant)
    assert client.gc(keep_days=1).objects == 0
    assert client.gc(keep_days=0, dry_run=True).run_ids == sorted([old_run.id, new_run.id])
    assert list_tenant_keys(s3_client, tenant) == keys_before_gc

    new_run_age_days = (time.time() - new_run.submitted) / 86_400
    assert client.gc(keep_days=new_run_age_days).run_ids == [old_run.id]
    assert [status.id for status in client.runs()] == [new_run.id]
    repeated_run = run_and_track(small_spec_path)
    assert all(job.cached == job.tasks for job in repeated_run.jobs)

    client.gc(keep_days=0)
    assert list_tenant_keys(s3_client, tenant) == set()
    assert not list(stack.directory.glob(f"mlflow/data/artifacts/*/{old_run.mlflow_run_id}/artifacts/*"))
    assert not open_mlflow_client(stack).search_model_versions(f"name = 'watershed-{tenant}.tiny.trained'")


def test_erasing_an_owner_deletes_every_run_with_its_text(
    stack, client, s3_client, tenant, small_spec_path, write_spec, write_small_spec, tmp_path
):
    unrelated_spec = write_small_spec(tmp_path / "unrelated", names=("Elm", "Fir"))
    unreadable_spec = write_small_spec(
        tmp_path / "unreadable", names=("Elm", "Fir"), owners={"column": "author"}
    )
    # Cedar is not an owner in this spec, but its text is in the corpus and in the background split.
    background_spec = write_small_spec(
        tmp_path / "background",
        owners={"names": ["Ash", "Birch"], "non_members": 0},
        splits={"background": 9},
    )
    with open_tenant_client(stack, tenant + "-2") as other_client:
        other_tenant_run = run_to_completion(other_client, small_spec_path)
        unrelated_run = run_to_completion(client, unrelated_spec)
        wait_until_tracked(client, unrelated_run.id)
        expected_keys = list_tenant_keys(s3_client, tenant)

        failed_run = wait_until_ended(client, client.submit(unreadable_spec).id)
        assert client.gc(erase_owner="Nobody").run_ids == [failed_run.id]

        background_run = run_to_completion(client, background_spec)
        assert client.gc(erase_owner="cedar", dry_run=True).run_ids == [background_run.id]

        active_run = client.submit(write_spec(tmp_path / "running", train={"epochs": 1000}))
        wait_until(lambda: "started" in read_log_messages(stack, "trainer", active_run.id), "training")
        assert client.gc(erase_owner="Cedar").run_ids == sorted([background_run.id, active_run.id])
        assert list_tenant_keys(s3_client, tenant) == expected_keys
        assert other_client.fetch(other_tenant_run.id, tmp_path / "other-tenant").is_dir()


def test_watch_cron_job_audits_an_endpoint_and_logs_to_mlflow(stack, tmp_path):
    owner = make_owner(tmp_path, "Ash")
    volume_directory = stack.directory / "watch/watch"
    volume_directory.mkdir(parents=True)
    for path in [owner.ledger, *owner.key.parent.glob("tokenizer-*")]:
        shutil.copy(path, volume_directory)
    with run_toy_server(make_memorizing_model(owner.release), port=stack.get_local_port("suspect", 8080)):
        endpoints = [{"openai": SUSPECT_URL, "name": "toy"}]
        watch_spec = {"name": "daily", "ledgers": ["Ash.ledger"], "endpoints": endpoints, "max_queries": 170}
        watch_values = {"enabled": True, "keysSecret": "watched", "claim": "ledgers", "spec": watch_spec}
        watch_values["tenant"] = "default"
        stack.apply(CHART_VALUES | {"watch": watch_values}, [make_secret_manifest("watched", [owner.key])])
        stack.run_job("watch")
    tracking_uri = stack.get_pod_environment("watch")["MLFLOW_TRACKING_URI"]
    stack.apply(CHART_VALUES)
    tracker = Tracker(tracking_uri, "watershed.daily")
    (mlflow_run,) = tracker._client.search_runs([tracker._experiment_id])
    assert mlflow_run.data.metrics["verdict.Ash"] == 1
