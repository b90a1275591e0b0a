"""`mark`, `audit` and `watch` give the same results on a cluster, which receives no coin and no secret."""

import json
import shutil
import threading
import time
from collections import Counter
from contextlib import closing
from unittest import mock

import pytest
import yaml

import watershed
from tests.support.auditing import get_sent_prompts, get_verdicts
from tests.support.memory_cluster import TOKENS, MemoryCluster, seed_client_randomness
from tests.support.rewriting import StubRewriter, make_documents
from tests.support.stub_gate import make_seeded_owner, use_stub_gate
from tests.support.substitution import SiteOwner, make_articles, make_ngram_model, make_site_owner
from tests.support.toy_server import is_public_text
from watershed import WatershedError
from watershed.auditing import queries
from watershed.cluster.client import Client
from watershed.common.defaults import DEFAULT_KEY_VARIABLE
from watershed.contracts.v1.run_pb2 import RUN_STATE_CANCELLED
from watershed.errors import ModelChangedError
from watershed.ledger.passages import PassageTable
from watershed.marking import substitution
from watershed_services.coordinator import garbage_collector
from watershed_services.generator.backends.foreign import ForeignModel
from watershed_services.watermarker import stage as watermarker_stage

API_KEY = "the-api-key-of-the-tenant"
ARTICLE_COUNT = 40


@pytest.fixture
def site_owner(tmp_path):
    return make_marked_owner(tmp_path / "owner", seed=0)


@pytest.fixture
def endpoint(start_toy_server, site_owner):
    return start_toy_server(make_ngram_model(site_owner.read_release()))


@pytest.fixture
def cluster(tmp_path, monkeypatch, endpoint):
    key_directory = tmp_path / "api-keys"
    (key_directory / "tenant/TOY_KEY").mkdir(parents=True)
    (key_directory / "tenant/TOY_KEY/key").write_text(f"{API_KEY}\n")
    settings = {
        "model_uploads": True,
        "keys": tmp_path,
        "endpoints": [endpoint.url],
        "api_keys": key_directory,
        "api_key_urls": {"tenant": {"TOY_KEY": endpoint.url}},
    }
    monkeypatch.setattr(garbage_collector, "_CANCELLATION_DELAY_SECONDS", 0)
    with closing(MemoryCluster(tmp_path / "cluster", monkeypatch, **settings)) as cluster:
        yield cluster


def make_marked_owner(directory, seed):
    directory.mkdir()
    owner = make_seeded_owner(directory, seed)
    with use_stub_gate():
        owner.mark(make_articles(ARTICLE_COUNT))
    return owner


def run_audit(owner, endpoint, **options):
    defaults = {"out": owner.directory / "out", "cluster": True, "quiet": True}
    return watershed.audit(owner.key, owner.ledger, **endpoint.suspect, **(defaults | options))


def test_audit_gives_the_same_verdict_and_a_valid_bundle(cluster, endpoint, site_owner, monkeypatch):
    results = []
    for is_cluster in (False, True):
        monkeypatch.setenv("XDG_STATE_HOME", str(site_owner.directory / f"state-{is_cluster}"))
        seed_client_randomness(monkeypatch)
        owner = make_marked_owner(site_owner.directory / str(is_cluster), seed=0)
        audit = run_audit(owner, endpoint, cluster=is_cluster)
        results.append(audit.results)
    assert get_verdicts(results[0]) == ["detected"]
    assert results[1]["owners"] == results[0]["owners"]
    assert watershed.verify(audit.out, owner.key, owner.ledger).results == audit.results
    assert {assignment.task.stage for assignment in cluster.bus.assignments} == {"generator"}


def test_uploads_do_not_depend_on_the_coins(cluster, endpoint, site_owner, tmp_path):
    run_audit(site_owner, endpoint)
    prompt_keys = cluster.list_keys("prompts/")
    other_owner = make_marked_owner(tmp_path / "other", seed=1)
    assert other_owner.read_release() != site_owner.read_release()
    run_audit(other_owner, endpoint)
    assert cluster.list_keys("prompts/") == prompt_keys
    areas = {key.split("/")[0] for key in cluster.list_keys("")}
    assert areas - {"claims"} == {"prompts", "answers", "records", "checkpoints", "runs"}


def test_mark_gives_the_same_release_and_saves_each_shard(cluster, tmp_path, model_directory, monkeypatch):
    monkeypatch.setattr(substitution, "SHARD_SIZE", 3)
    owner = make_site_owner(tmp_path, model_directory)
    with mock.patch.object(
        PassageTable, "save_drafts", autospec=True, side_effect=PassageTable.save_drafts
    ) as save_drafts:
        assert owner.mark(make_articles(8), cluster=True).pairs == 8
    assert sorted(len(call.args[1]) for call in save_drafts.call_args_list) == [2, 3, 3]
    assert len(cluster.list_keys("records/watermarker/")) == 3

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other-state"))
    shutil.copytree(owner.key.parent, tmp_path / "local/keys", ignore=shutil.ignore_patterns("*.ledger-id"))
    local_owner = SiteOwner(tmp_path / "local", tmp_path / "local/keys" / owner.key.name)
    local_owner.mark(make_articles(8))
    assert local_owner.read_release() == owner.read_release()


@pytest.mark.usefixtures("cluster")
def test_rewriting_requires_a_mounted_key(tmp_path, model_directory, embedder_directory, monkeypatch):
    monkeypatch.setattr(watermarker_stage, "ChatRewriter", StubRewriter)
    monkeypatch.setattr(watermarker_stage, "find_entailment_faults", lambda _, texts, __: [None] * len(texts))
    (key_path,) = watershed.keygen("Elm", tmp_path / "keys", model=str(model_directory), scheme="unigram")
    owner = SiteOwner(tmp_path, key_path)
    options = dict.fromkeys(("embedder", "entailment_model"), str(embedder_directory))
    with pytest.raises(WatershedError, match="ask the operator to mount it"):
        owner.mark(make_documents(3), unreviewed=True, cluster=True, **options)
    shutil.copytree(key_path.parent, tmp_path / "tenant")
    assert owner.mark(unreviewed=True, cluster=True, **options).pairs == 3


def test_uploaded_reference_scores_the_pairs(cluster, endpoint, site_owner, model_directory):
    endpoint.access = "logprobs"
    audit = run_audit(site_owner, endpoint, reference=model_directory)
    assert get_verdicts(audit.results) == ["detected"]
    labels = {assignment.task.label for assignment in cluster.bus.assignments}
    assert "score twins with the reference" in labels


def test_rejected_reference_spends_no_audit_number(cluster, endpoint, site_owner, model_directory):
    with (
        mock.patch.dict(vars(cluster.settings), model_uploads=False),
        pytest.raises(WatershedError, match="Model uploads are disabled"),
    ):
        run_audit(site_owner, endpoint, reference=model_directory)
    assert run_audit(site_owner, endpoint).results["owners"][0]["audit_number"] == 1


def test_watch_audits_on_the_cluster(cluster, endpoint, site_owner, tmp_path):
    spec = {
        "keys": str(site_owner.key),
        "ledgers": str(site_owner.ledger),
        "endpoints": [endpoint.suspect | {"api_key_variable": "TOY_KEY"}],
    }
    (tmp_path / "watch.yaml").write_text(yaml.safe_dump(spec))
    with mock.patch("watershed.watching.workflow.log_metrics"):
        ((row,),) = watershed.watch(tmp_path / "watch.yaml", once=True, cluster=True, quiet=True)
    assert row["verdict"] == "detected"
    assert endpoint.authorizations == {f"Bearer {API_KEY}"}
    with cluster.open_client() as client:
        assert {status.name for status in client.runs()} == {"probe", "fingerprint", "query"}


def test_named_api_key_is_sent_and_never_stored(cluster, endpoint, site_owner, cli):
    arguments = [
        "--key",
        site_owner.key,
        "--ledger",
        site_owner.ledger,
        "--out",
        site_owner.directory / "out",
    ]
    suspect_arguments = ["--openai", endpoint.url, "--name", "toy", "--api-key-variable", "TOY_KEY"]
    _, output, _ = cli("audit", "--cluster", "--json", *arguments, *suspect_arguments)
    assert get_verdicts(json.loads(output)) == ["detected"]
    assert endpoint.authorizations == {f"Bearer {API_KEY}"}
    messages = [assignment.SerializeToString() for assignment in cluster.bus.assignments]
    assert API_KEY.encode() not in b"".join([*cluster.s3_client.objects.values(), *messages])


@pytest.mark.usefixtures("cluster")
def test_environment_variable_of_a_worker_is_never_sent(endpoint, site_owner, monkeypatch):
    monkeypatch.setenv(DEFAULT_KEY_VARIABLE, "the-key-of-the-operator")
    run_audit(site_owner, endpoint)
    assert endpoint.authorizations == {"Bearer none"}


@pytest.mark.usefixtures("cluster")
def test_tenant_cannot_use_the_api_key_of_another(endpoint, site_owner, monkeypatch):
    monkeypatch.setenv("WATERSHED_TOKEN", TOKENS["other"])
    with pytest.raises(WatershedError, match="no API key named TOY_KEY"):
        run_audit(site_owner, endpoint, api_key_variable="TOY_KEY")
    assert endpoint.authorizations == set()


@pytest.mark.usefixtures("cluster")
def test_workers_share_the_concurrency_limit_of_an_endpoint(endpoint, site_owner, monkeypatch):
    monkeypatch.setattr(queries, "SHARD_SIZE", 20)
    request_slot = threading.Lock()
    overlapping_prompts = []

    def detect_overlap(body):
        if request_slot.acquire(blocking=False):
            time.sleep(0.003)
            request_slot.release()
        else:
            overlapping_prompts.append(body)

    endpoint.fault = detect_overlap
    assert get_verdicts(run_audit(site_owner, endpoint, concurrency=1).results) == ["detected"]
    assert overlapping_prompts == []


def test_resumed_audit_reuses_its_answers_after_gc(cluster, endpoint, site_owner):
    endpoint.fault = lambda _: (401, {}) if len(get_sent_prompts(endpoint)) >= 35 else None
    with pytest.raises(WatershedError, match=r"generator: .* 401"):
        run_audit(site_owner, endpoint, concurrency=1)
    first_prompts = get_sent_prompts(endpoint)
    with cluster.open_client() as client:
        client.gc(keep_days=0)
        client.gc(erase_owner="Birch")
    endpoint.fault = lambda _: None
    (result,) = run_audit(site_owner, endpoint).results["owners"]
    assert result["audit_number"] == 1
    # A resumed audit repeats a sample of its queries, to check that the model is unchanged.
    request_counts = Counter(get_sent_prompts(endpoint))
    assert any(request_counts[prompt] == 1 for prompt in first_prompts)


@pytest.mark.usefixtures("cluster")
def test_local_audit_is_not_resumed_on_a_cluster(endpoint, site_owner):
    endpoint.fault = lambda body: None if is_public_text(body.get("prompt", "river")) else (401, {})
    with pytest.raises(WatershedError, match="401"):
        run_audit(site_owner, endpoint, cluster=False)
    endpoint.fault = lambda _: None
    assert run_audit(site_owner, endpoint).results["owners"][0]["audit_number"] == 2


@pytest.mark.usefixtures("cluster")
def test_changed_model_error_reaches_the_client(endpoint, site_owner, monkeypatch):
    monkeypatch.setattr(ForeignModel, "_query_all", mock.Mock(side_effect=ModelChangedError("It changed.")))
    with pytest.raises(ModelChangedError, match="It changed"):
        run_audit(site_owner, endpoint)


def test_interrupt_cancels_the_run(cluster, endpoint, site_owner, monkeypatch):
    cancelled_event = threading.Event()
    endpoint.fault = lambda _: cancelled_event.wait(60) and None
    monkeypatch.setattr(Client, "follow_workload", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run_audit(site_owner, endpoint)
    cancelled_event.set()
    with cluster.open_client() as client:
        assert [status.state for status in client.runs()] == [RUN_STATE_CANCELLED]


def test_erasing_an_owner_deletes_its_objects_and_no_others(cluster, endpoint, site_owner):
    run_audit(site_owner, endpoint)
    object_keys = cluster.list_keys("")
    with cluster.open_client() as client:
        client.gc(erase_owner="Birch")
        assert cluster.list_keys("") == object_keys
        client.gc(erase_owner="ash")
    assert cluster.list_keys("") == set()
