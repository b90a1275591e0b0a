"""Tests the schedule, the history, the webhook and the metrics of `watershed watch`."""

import json
import threading
from unittest import mock

import pytest

import watershed
from tests.support.auditing import get_sent_prompts
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed.benchmark.tracking import open_tracker
from watershed.watching import endpoint_audits, workflow


def test_each_verdict_change_is_posted_once_despite_restarts_and_outages(
    cli, start_toy_server, ash, webhook_server, write_watch_spec, tmp_path
):
    stable_endpoint = start_toy_server(make_memorizing_model(ash.originals))
    switching_endpoint = start_toy_server(make_memorizing_model(ash.originals))
    spec = write_watch_spec(stable_endpoint, switching_endpoint, webhook_variable="HOOK")

    def run_round(expected_status=0):
        status, stdout, stderr = cli("watch", spec, "--once", "--json", "--quiet")
        assert status == expected_status, stderr
        assert "secret" not in stderr
        return [json.loads(line) for line in stdout.splitlines()]

    assert [row["verdict"] for row in run_round()] == ["not_detected"] * 2
    assert webhook_server.requests == []

    trained_model = make_memorizing_model(ash.release)
    switching_endpoint.model = lambda prompt: trained_model(prompt) + " more"
    webhook_server.failing_paths = {"/secret"}
    _, row = run_round(expected_status=1)
    audit_directory = tmp_path / "runs/watch" / row["folder"]
    (verified_row,) = watershed.verify(audit_directory, ash.key, ash.ledger).results["owners"]
    assert row["verdict"] == "detected"
    # The correction for the ledger's second audit, divided between two endpoints.
    assert row["p_value"] / verified_row["tests"][0]["p_value"] == pytest.approx(2 * 3 * 2)

    webhook_server.failing_paths = set()
    stable_endpoint.fault = lambda _: "drop"
    assert [row["verdict"] for row in run_round()] == ["inconclusive", "detected"]
    changes = [
        (request.payload["round"], change["previous"], change["verdict"])
        for request in webhook_server.requests
        for change in request.payload["changes"]
    ]
    assert changes == [(2, "not_detected", "detected"), (3, "not_detected", "inconclusive")]

    tracker = open_tracker(tmp_path / "runs/watch", "watershed.watch")
    run_ids = {
        run.info.run_name: run.info.run_id for run in tracker._client.search_runs([tracker._experiment_id])
    }
    points = tracker._client.get_metric_history(run_ids[row["suspect"]], "verdict.Ash")
    assert sorted((point.step, point.value) for point in points) == [(1, 0), (2, 1), (3, 1)]


def test_rounds_follow_the_schedule_and_interrupted_round_is_resumed(
    start_toy_server, ash, write_watch_spec, monkeypatch
):
    first_endpoint = start_toy_server(make_memorizing_model([]))
    second_endpoint = start_toy_server(make_memorizing_model([]))
    spec = write_watch_spec(first_endpoint, second_endpoint, every_hours=2, max_age_days=0)
    sleep_durations = []
    run_audit = endpoint_audits.run_audit
    monkeypatch.setattr(workflow, "log_metrics", mock.Mock(side_effect=RuntimeError("MLflow is unavailable")))
    monkeypatch.setattr(workflow, "sleep", sleep_durations.append)

    first_audit_finished = threading.Event()

    def interrupt_second_audit(request, *args, **options):
        if request.suspect.url == second_endpoint.url:
            first_audit_finished.wait(60)
            raise KeyboardInterrupt
        results = run_audit(request, *args, **options)
        first_audit_finished.set()
        return results

    with monkeypatch.context() as patch:
        patch.setattr(endpoint_audits, "run_audit", interrupt_second_audit)
        with pytest.raises(KeyboardInterrupt):
            next(watershed.watch(spec, quiet=True))
    query_count = len(get_sent_prompts(first_endpoint))
    iterator = watershed.watch(spec, quiet=True)
    assert [row["audit_number"] for row in next(iterator)] == [1, 1]
    assert len(get_sent_prompts(first_endpoint)) == query_count
    assert sleep_durations == []
    with pytest.raises(WatershedError, match="Another run"):
        next(watershed.watch(spec))
    assert [row["audit_number"] for row in next(iterator)] == [2, 2]
    assert sleep_durations == [pytest.approx(7200, abs=400)]


def test_spec_error_includes_line_number(cli, write_watch_spec):
    spec = write_watch_spec(endpoints=[{"tgi": "http://127.0.0.1:1", "adaptor": "a"}])
    _, _, stderr = cli("watch", spec)
    assert "watch.yaml:2: endpoints.0.adaptor: unknown field. Did you mean 'adapter'?" in stderr


def test_watch_repeats_detected_pairs_until_not_detected(start_toy_server, ash, write_watch_spec, run_once):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    spec = write_watch_spec(endpoint, max_age_days=0)
    run_once(spec)
    detected_prompts = set(get_sent_prompts(endpoint))
    ash.mark_more(400)
    endpoint.fault = lambda _: (401, {})
    assert run_once(spec)[0]["verdict"] == "inconclusive"
    endpoint.fault = lambda _: None
    assert run_once(spec)[0]["verdict"] == "detected"
    endpoint.model = make_memorizing_model(ash.originals)
    assert run_once(spec)[0]["verdict"] == "not_detected"
    assert set(get_sent_prompts(endpoint)) == detected_prompts
    run_once(spec)
    assert set(get_sent_prompts(endpoint)) > detected_prompts


def test_repeated_detection_with_insufficient_alpha_is_inconclusive(
    start_toy_server, ash, write_watch_spec, run_once
):
    endpoint = start_toy_server(
        make_memorizing_model(ash.release[:40] + ash.originals[40:]), access="logprobs"
    )
    (first_row,) = run_once(write_watch_spec(endpoint, alpha=0.5, max_queries=180))
    assert first_row["verdict"] == "detected"
    (second_row,) = run_once(write_watch_spec(endpoint, alpha=first_row["p_value"] * 2, max_queries=180))
    assert second_row["verdict"] == "inconclusive"


def test_api_key_is_sent_only_to_the_endpoint_that_configures_it(
    start_toy_server, ash, write_watch_spec, run_once, monkeypatch
):
    monkeypatch.setenv("WATERSHED_SERVER_API_KEY", "sk-secret")
    keyed_endpoint = start_toy_server(make_memorizing_model([]))
    keyless_endpoint = start_toy_server(make_memorizing_model([]))
    keyed_suspect = keyed_endpoint.suspect | {"api_key_variable": "WATERSHED_SERVER_API_KEY"}
    run_once(write_watch_spec(endpoints=[keyed_suspect, keyless_endpoint.suspect], max_age_days=0))
    assert keyed_endpoint.authorizations == {"Bearer sk-secret"}
    assert keyless_endpoint.authorizations == {"Bearer none"}


def test_future_start_time_does_not_delay_next_round(
    start_toy_server, ash, write_watch_spec, run_once, tmp_path, monkeypatch
):
    spec = write_watch_spec(start_toy_server(make_memorizing_model([])), max_age_days=0)
    (row,) = run_once(spec)
    path = tmp_path / "runs/watch/rounds/000001/state.json"
    path.write_text(path.read_text().replace(row["started"], "2099-01-01T00:00:00+00:00"))
    sleep_durations = []
    monkeypatch.setattr(workflow, "sleep", sleep_durations.append)
    next(watershed.watch(spec, quiet=True))
    assert sleep_durations == [0]
