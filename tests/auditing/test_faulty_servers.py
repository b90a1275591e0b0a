"""Tests audits under server errors, refusals and model changes, and resumption of interrupted audits."""

import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from datetime import timedelta
from functools import partial
from itertools import dropwhile
from random import Random

import pytest

from deploy.local.stack import wait_until
from tests.support.auditing import copy_owner, get_sent_prompts, get_verdicts
from tests.support.toy_server import is_public_text, make_memorizing_model
from watershed import WatershedError
from watershed.auditing import workflow
from watershed_services.generator.backends.base import PROBE_TEXT
from watershed_services.generator.backends.foreign import RECHECKED_QUERY_COUNT


def make_fault_after_probe(fault):
    """Return a fault function that injects `fault` into every request except those of public text."""
    return lambda body: None if is_public_text(body["prompt"]) else fault


def make_fault_for_texts(texts):
    """Return a fault function that rejects every prefix of `texts`."""
    return lambda body: (400, {}) if any(text.startswith(body["prompt"]) for text in texts) else None


def count_repeated_prompts(endpoint):
    prompts = get_sent_prompts(endpoint)
    return len(prompts) - len(set(prompts))


def audit_until_outage(audit, endpoint, *owners, answer_count=60):
    """Audit `endpoint`, which returns 503 after `answer_count` answers until the audit ends."""
    endpoint.fault = lambda _: (503, {}) if len(endpoint.answered) > answer_count else None
    results = audit(endpoint, *owners, concurrency=2)
    endpoint.fault = lambda _: None
    return results


def build_audit_command(endpoint, owner, output_directory, *extra_arguments):
    options = {"key": owner.key, "ledger": owner.ledger, "out": output_directory} | endpoint.suspect
    arguments = [f"--{name}={value}" for name, value in options.items()]
    return [sys.executable, "-m", "watershed", "audit", *arguments, *extra_arguments]


def test_transient_faults_on_a_fifth_of_requests_do_not_change_results(
    audit, start_toy_server, ash, tmp_path, monkeypatch
):
    faults = [(429, {"Retry-After": "0"}), (500, {}), (200, {}), "drop", "hang"]
    attempt_counts = Counter()

    def choose_fault(body):
        request_id = str(body)
        attempt_counts[request_id] += 1
        attempt_number = attempt_counts[request_id]
        # The seed depends only on the query and the attempt, so thread order does not matter.
        rng = Random(f"{body['prompt']} {attempt_number}")
        if attempt_number <= 2 and rng.random() < 0.22:
            return rng.choice(faults)
        return None

    owner_copy = copy_owner(ash, tmp_path / "copy")
    faulty_endpoint = start_toy_server(make_memorizing_model(ash.release), fault=choose_fault)
    results = audit(faulty_endpoint, ash, timeout=2)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "copy"))
    expected = audit(start_toy_server(faulty_endpoint.model), owner_copy)
    assert results["owners"] == expected["owners"]
    assert attempt_counts.total() > 1.15 * len(attempt_counts)


@pytest.mark.parametrize(
    ("server_options", "failure_kind"),
    [
        ({"model": lambda _: "I'm sorry, but I can't continue that.", "access": "chat"}, "refusal"),
        ({"model": lambda _: " "}, "empty"),
        ({"model": make_memorizing_model([]), "fault": make_fault_after_probe((400, {}))}, "error"),
        ({"model": make_memorizing_model([]), "fault": make_fault_after_probe("drop")}, "error"),
    ],
)
def test_too_many_unusable_answers_are_inconclusive(
    audit, start_toy_server, ash, server_options, failure_kind
):
    (row,) = audit(start_toy_server(**server_options), ash)["owners"]
    query_count = sum(row["queries"].values())
    assert row["verdict"] == "inconclusive"
    assert row["queries"][failure_kind] == query_count
    assert query_count > 100


def test_audit_resumes_after_an_outage_and_resends_only_failed_queries(audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    interrupted = audit_until_outage(audit, endpoint, ash, answer_count=100)
    assert get_verdicts(interrupted) == ["inconclusive"]
    assert interrupted["owners"][0]["tests"] == []
    resumed = audit(endpoint, ash)
    assert get_verdicts(resumed) == ["detected"]
    assert resumed["id"] == interrupted["id"]
    assert resumed["owners"][0]["audit_number"] == 1
    assert count_repeated_prompts(endpoint) == RECHECKED_QUERY_COUNT


def test_resume_preserves_the_results_of_a_completed_owner(audit, start_toy_server, ash, birch):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    endpoint.fault = make_fault_for_texts(birch.release + birch.private_twins + ash.release[:2])
    interrupted = audit(endpoint, ash, birch, concurrency=1)
    assert [row["complete"] for row in interrupted["owners"]] == [True, False]
    assert interrupted["owners"][0]["queries"]["error"] > 0
    endpoint.fault = lambda _: None
    resumed = audit(endpoint, ash, birch)
    assert resumed["owners"][0] == interrupted["owners"][0]
    assert resumed["owners"][1]["complete"]


@pytest.mark.parametrize("access", ["text", "logprobs"])
def test_saved_answers_are_discarded_if_the_model_was_replaced(audit, start_toy_server, ash, birch, access):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access=access)
    endpoint.fault = make_fault_for_texts(birch.release + birch.private_twins)
    interrupted = audit(endpoint, ash, birch)
    endpoint.fault = lambda _: None
    assert get_verdicts(interrupted) == ["detected", "inconclusive"]
    endpoint.model = make_memorizing_model(ash.originals + birch.originals)
    restarted = audit(endpoint, ash, birch)
    assert get_verdicts(restarted) == ["not_detected", "not_detected"]
    assert restarted["id"] != interrupted["id"]


@pytest.mark.parametrize("change", ["age", "options"])
def test_expired_or_different_audit_reuses_no_answers(audit, start_toy_server, ash, monkeypatch, change):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    audit_until_outage(audit, endpoint, ash)
    endpoint.answered.clear()
    options = {}
    if change == "age":
        monkeypatch.setattr(workflow, "MAX_RESUME_AGE", timedelta(0))
    else:
        options["max_queries"] = 178
    (row,) = audit(endpoint, ash, **options)["owners"]
    assert row["audit_number"] == 2
    assert len(get_sent_prompts(endpoint)) == row["queries"]["answered"]


def test_resume_does_not_resend_failed_key_queries_after_twin_queries(audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.release))
    endpoint.fault = make_fault_after_probe((400, {}))
    audit(endpoint, ash, tests=["key", "twin_text"])
    endpoint.fault = lambda _: None
    (row,) = audit(endpoint, ash, tests=["key", "twin_text"])["owners"]
    key_test, twin_test = row["tests"]
    assert row["audit_number"] == 1
    assert key_test["evidence"] == 0
    assert twin_test["evidence"] > 0


def test_ctrl_c_does_not_wait_for_queries_in_flight(start_toy_server, ash, tmp_path):
    query_received = threading.Event()
    test_finished = threading.Event()

    def block_query(body):
        if is_public_text(body["prompt"]):
            return None
        query_received.set()
        test_finished.wait()
        return "drop"

    endpoint = start_toy_server(make_memorizing_model([]), fault=block_query)
    command = build_audit_command(endpoint, ash, tmp_path / "out", "--timeout=3600")
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
        try:
            wait_until(query_received.is_set, "the queries")
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
            test_finished.set()
    assert process.returncode == 130
    assert "the same command resumes" in stderr


def test_killed_audit_keeps_its_number_and_repeats_only_rechecked_queries(
    audit, start_toy_server, ash, tmp_path
):
    endpoint = start_toy_server(make_memorizing_model(ash.release), access="logprobs")
    server_hung = threading.Event()

    def hang_after_60_answers(_):
        if len(endpoint.answered) < 60:
            return None
        server_hung.set()
        return "hang"

    def are_answers_saved():
        checkpoints = (tmp_path / "out").glob(".unfinished/**/checkpoints/[0-9a-f]*")
        audit_prompts = list(dropwhile(is_public_text, (prompt for prompt, _ in endpoint.answered)))
        return any(
            path.read_text().count("\n") == len(audit_prompts) for path in checkpoints if not path.suffix
        )

    endpoint.fault = hang_after_60_answers
    command = build_audit_command(
        endpoint, ash, tmp_path / "out", "--quiet", "--max-queries=170", "--concurrency=1"
    )
    with subprocess.Popen(command) as process:
        wait_until(server_hung.is_set, "the queries")
        wait_until(are_answers_saved, "the checkpoint")
        process.kill()
    endpoint.fault = lambda _: None
    (row,) = audit(endpoint, ash)["owners"]
    assert row["verdict"] == "detected"
    assert row["audit_number"] == 1
    assert count_repeated_prompts(endpoint) == RECHECKED_QUERY_COUNT
    assert [prompt for prompt, _ in endpoint.answered].count(PROBE_TEXT) == 2


def test_answers_from_a_different_model_are_rejected(audit, start_toy_server, ash):
    endpoint = start_toy_server(make_memorizing_model(ash.release))

    def switch_model_after_probe(body):
        if not is_public_text(body["prompt"]):
            endpoint.names = ["fallback"]

    endpoint.fault = switch_model_after_probe
    assert get_verdicts(audit(endpoint, ash)) == ["inconclusive"]


def test_api_key_is_redacted_from_all_output_if_the_server_echoes_it(
    audit, start_toy_server, ash, tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_KEY", "sk-secret\n")
    endpoint = start_toy_server(lambda _: "sk-secret", names=["sk-secret"], fault=lambda _: (401, {}))
    with pytest.raises(WatershedError, match=r"401.*Bearer \*\*\*.*MY_KEY"):
        audit(endpoint, ash, api_key_variable="MY_KEY")
    endpoint.fault = lambda _: None
    audit(endpoint, ash, api_key_variable="MY_KEY")
    shutil.unpack_archive(tmp_path / "out/bundle.zip", tmp_path / "unpacked")
    assert endpoint.authorizations == {"Bearer sk-secret"}
    output_files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in output_files if b"sk-secret" in path.read_bytes()] == []
