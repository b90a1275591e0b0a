"""Runs in which an external program replaces a stage, or a model server answers the generator's queries."""

import json
import time

import pytest
from filelock import FileLock

from deploy.local.stack import wait_until
from deploy.local.views import read_pod_settings
from tests.cluster.integration.conftest import CHART_VALUES
from tests.support import tiny
from tests.support.cluster_runs import read_log_messages, run_to_completion, wait_until_finished


@pytest.fixture
def upgrade_stack(stack):
    """A function that overrides chart values until the test ends."""
    yield lambda **overrides: stack.apply(CHART_VALUES | overrides)
    stack.apply(CHART_VALUES)


def fetch_results(client, run_id, output_directory):
    client.fetch(run_id, output_directory)
    return json.loads((output_directory / "results.json").read_bytes())


def get_token_drop_auroc(results):
    return results["data_side"]["attacks"]["token_drop"]["auroc"]["value"]


def test_javascript_stage_conforms_and_executes_tasks(
    stack, client, cli, spec_path, small_spec_path, upgrade_stack, tmp_path
):
    standard_status = run_to_completion(client, spec_path)
    standard_results = fetch_results(client, standard_status.id, tmp_path / "standard")
    attacker_values = {"replicas": 2, "replacement": "js-attacker:1"}
    upgrade_stack(stages=CHART_VALUES["stages"] | {"attacker": attacker_values})
    address = read_pod_settings(stack, "attacker").replacement
    exit_code, stdout, _ = cli("conform", "attacker", "--at", address, "--spec", small_spec_path)
    assert exit_code == 0
    assert stdout == "passed  token_drop on the release\npassed  refuse unreadable inputs\n"

    replaced_status = run_to_completion(client, spec_path)
    replaced_results = fetch_results(client, replaced_status.id, tmp_path / "replaced")
    executed_stages = [job.stage for job in replaced_status.jobs if not job.cached]
    assert executed_stages == ["attacker", "generator", "scorer", "evaluator"]
    assert replaced_results["audits"] == standard_results["audits"]
    auroc_difference = get_token_drop_auroc(replaced_results) - get_token_drop_auroc(standard_results)
    assert 0 < abs(auroc_difference) < 0.1


def test_tgi_serves_each_model_and_a_task_may_exceed_the_poll_interval(stack, client, write_spec, tmp_path):
    server = {"api": "tgi", "url": read_pod_settings(stack, "generator").servers[0], "wait_seconds": 120}
    audit = {"servers": {"base": server, "trained": server}, "prompts": 8, "twin_prompts": 16}
    train = {"method": "lora", "epochs": 12, "clean_control": False}
    # The generator's first task blocks while this lock is held.
    with FileLock(stack.directory / "exports/lock"):
        run_id = client.submit(write_spec(tmp_path, audit=audit, train=train, shard_size=99)).id
        wait_until(lambda: "started" in read_log_messages(stack, "generator", run_id), "the generator")
        time.sleep(2 * CHART_VALUES["env"]["WATERSHED_KAFKA_MAX_POLL_INTERVAL_MS"] / 1000)
    status = wait_until_finished(client, run_id)
    task_count = sum(job.tasks for job in status.jobs if job.stage == "generator")
    assert read_log_messages(stack, "generator", run_id).count("started") == task_count
    assert tiny.get_verdicts_by_model(fetch_results(client, run_id, tmp_path / "out")) == {
        "trained": {"Ash": "detected", "Birch": "detected", "Cedar": "not_detected"},
        "base": dict.fromkeys(tiny.OWNERS, "not_detected"),
    }
