"""`mark --cluster` and `audit --cluster`, on the tests' local stack."""

import shutil
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import watershed
from deploy.local.stack import wait_until
from deploy.local.views import iter_kafka_messages, open_tenant_client
from tests.cluster.integration.conftest import API_KEY, AUDITOR_TENANT
from tests.support.auditing import get_sent_prompts, get_verdicts
from tests.support.cluster_runs import iter_object_keys
from tests.support.memory_cluster import seed_client_randomness
from tests.support.stub_gate import make_seeded_owner, use_stub_gate
from tests.support.substitution import SiteOwner, make_articles, make_ngram_model, make_site_owner
from tests.support.toy_server import run_toy_server
from watershed.contracts.v1.messages_pb2 import Assignment
from watershed.watermark.key_file import read_keys

ARTICLES = make_articles(40)


@pytest.fixture
def auditor_client(stack, default_tenant_environment, monkeypatch):
    """A client of the tenant that has the API key. Commands with `cluster=True` use the same token."""
    with open_tenant_client(stack, AUDITOR_TENANT) as client:
        token_path = stack.directory / "coordinator/tokens" / AUDITOR_TENANT
        monkeypatch.setenv("WATERSHED_TOKEN", token_path.read_text())
        yield client


@pytest.fixture
def endpoint(stack):
    with run_toy_server(make_ngram_model([]), port=stack.get_local_port("suspect", 8080)) as endpoint:
        endpoint.url = endpoint.url.replace("127.0.0.1", "localhost")
        yield endpoint


def run_audit(owner, endpoint, **options):
    options |= endpoint.suspect | {"out": owner.directory / "out", "quiet": True}
    return watershed.audit(owner.key, owner.ledger, **options)


def test_cluster_gives_the_same_release_and_verdict_and_receives_no_coin(
    stack, auditor_client, s3_client, endpoint, model_directory, tmp_path, monkeypatch
):
    key_path = make_site_owner(tmp_path, model_directory).key
    releases = []
    audits = []
    for options in ({}, {"cluster": True}):
        directory = tmp_path / f"owner-{len(audits)}"
        owner = SiteOwner(directory, shutil.copytree(key_path.parent, directory / "keys") / key_path.name)
        monkeypatch.setenv("XDG_STATE_HOME", str(directory / "state"))
        seed_client_randomness(monkeypatch)
        owner.mark(ARTICLES, **options)
        releases.append(owner.release_path.read_bytes())
        endpoint.model = make_ngram_model(owner.read_release())
        audits.append(run_audit(owner, endpoint, **options, api_key_variable="TOY_KEY" if options else None))
    assert releases[1] == releases[0]
    assert get_verdicts(audits[0].results) == ["detected"]
    assert audits[1].results["owners"] == audits[0].results["owners"]
    assert f"Bearer {API_KEY}" in endpoint.authorizations
    monkeypatch.delenv("WATERSHED_URL")
    assert watershed.verify(audits[1].out, owner.key, owner.ledger).results == audits[1].results

    messages = list(iter_kafka_messages(stack))
    assignments = [
        Assignment.FromString(message.value)
        for message in messages
        if AUDITOR_TENANT.encode() in (message.value or b"")
    ]
    assert {assignment.task.stage for assignment in assignments} == {"watermarker", "generator"}
    generator_shelves = {
        artifact.shelf
        for assignment in assignments
        for artifact in assignment.task.inputs.values()
        if assignment.task.stage == "generator"
    }
    assert generator_shelves == {"prompts"}
    assert not list(s3_client.list_objects(f"ledger/{AUDITOR_TENANT}/"))

    def list_tenant_keys():
        return [key for key in iter_object_keys(s3_client) if f"/{AUDITOR_TENANT}/" in key]

    contents = [
        *(message.value or b"" for message in messages),
        *(s3_client.read_object(key) or b"" for key in list_tenant_keys()),
        *(path.read_bytes() for path in (stack.directory / "logs").iterdir()),
    ]
    (key,) = read_keys([key_path])
    for secret in (API_KEY.encode(), key.secret, key.secret.hex().encode()):
        assert not any(secret in content for content in contents)

    auditor_client.gc(erase_owner=key.owner)
    assert list_tenant_keys() == []


@pytest.mark.usefixtures("auditor_client")
def test_killed_generator_repeats_only_the_query_in_flight(stack, endpoint, tmp_path):
    owner = make_seeded_owner(tmp_path)
    with use_stub_gate():
        owner.mark(ARTICLES)
    endpoint.model = make_ngram_model(owner.read_release())
    unanswered_requests = []

    def hang_after_some_answers(body):
        if len(get_sent_prompts(endpoint)) < 30:
            return None
        unanswered_requests.append(body)
        return "hang"

    endpoint.fault = hang_after_some_answers

    def kill_generator():
        # The worker saves its answers while the first of these requests is in flight.
        wait_until(lambda: len(unanswered_requests) > 1, "a retry")
        stack.stop("generator", stop_signal=signal.SIGKILL)
        endpoint.fault = lambda _: None
        stack.start("generator")

    with ThreadPoolExecutor(1) as pool:
        fault = pool.submit(kill_generator)
        audit = run_audit(owner, endpoint, cluster=True, concurrency=1)
        fault.result()
    assert get_verdicts(audit.results) == ["detected"]
    assert set(Counter(get_sent_prompts(endpoint)).values()) == {1}
