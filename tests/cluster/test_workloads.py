"""The coordinator rejects a workload that names a path, a variable, or anything of another tenant."""

from contextlib import closing
from dataclasses import fields
from unittest import mock

import pytest
from google.protobuf.json_format import ParseDict

from tests.support.memory_cluster import MemoryCluster
from tests.support.memory_s3 import MemoryS3Client, make_settings
from watershed import WatershedError
from watershed.auditing.planner import ScoreWorkload
from watershed.cluster.s3_store import S3Store
from watershed.cluster.workloads import MAX_WORKLOAD_SHARDS, encode_workload
from watershed.common import hub
from watershed.common.digests import digest_json
from watershed.contracts.v1 import workloads_pb2 as pb
from watershed.contracts.v1.coordinator_pb2 import SubmitWorkloadRequest
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.contracts.v1.task_pb2 import Artifact, Task
from watershed.execution.task import TaskEnvironment, _restore_checkpoint
from watershed.ledger.protocol import QueryConfig
from watershed_services.coordinator.workload_admission import _CLASS_BY_KIND, admit_workload

URL = "https://vendor.example/v1"
OTHER_URL = "https://other.example/v1"
HUB_MODEL = {"name": "org/model", "revision": "c" * 40}
SETTINGS = make_settings(
    models=["org/*"],
    model_uploads=True,
    servers=["https://benchmarks.example"],
    endpoints=[URL, OTHER_URL],
    api_key_urls={"tenant": {"VENDOR_KEY": URL}},
)
TENANT_DIGEST = "a" * 64
OTHER_DIGEST = "b" * 64


@pytest.fixture
def admit(monkeypatch):
    """A function that admits a request for "tenant", who has `TENANT_DIGEST` on every shelf."""
    monkeypatch.setattr(hub, "pin_hub_model", lambda _: ModelRef(**HUB_MODEL))
    s3_client = MemoryS3Client()
    for shelf in ("prompts", "pairs", "originals", "public", "uploads", "ledger"):
        s3_client.write_object(f"{shelf}/tenant/{TENANT_DIGEST}", b"")
        s3_client.write_object(f"{shelf}/other/{OTHER_DIGEST}", b"")

    def admit_request(workload, uploads=None):
        request = ParseDict({"workload": workload, "uploads": uploads}, SubmitWorkloadRequest())
        return admit_workload(request, S3Store(s3_client, "tenant"), SETTINGS)

    return admit_request


def make_artifact(shelf, digest=TENANT_DIGEST):
    return {"shelf": shelf, "digest": digest}


def make_query(params=(), server=(), foreign=(), **workload_fields):
    foreign = {"concurrency": 1, "timeout_seconds": 1, "key_variable": "VENDOR_KEY"} | dict(foreign)
    server = {"api": "openai", "url": URL, "foreign": foreign} | dict(server)
    suspect = {"params": {"server": server} | dict(params)}
    defaults = {"suspect": suspect, "query_config": {}, "twin_prompts": [make_artifact("prompts")]}
    return {"query": defaults | workload_fields}


def make_draft(params=(), key=(), files=()):
    key = {"owner": "Ash", "scheme": "substitution", "params_json": "{}"} | dict(key)
    files = {"tokenizer.json": make_artifact("public"), "sites.parquet": make_artifact("originals")} | dict(
        files
    )
    params = {"gate_sites": {}, "model": HUB_MODEL, "keys": [key]} | dict(params)
    return {"draft": {"params": params, "shards": [{"files": files}]}}


def make_rewrite(params=(), key=()):
    params = {"gate_sites": None, "draft": {}, "embedder": HUB_MODEL} | dict(params)
    files = {"tokenizer.json": make_artifact("public"), "passages.parquet": make_artifact("originals")}
    workload = make_draft(params, {"scheme": "kgw", "fingerprint": "f" * 32} | dict(key))
    workload["draft"]["shards"] = [{"files": files}]
    return workload


@pytest.mark.parametrize("kind", pb.Workload.DESCRIPTOR.fields_by_name)
def test_each_message_has_the_fields_of_its_dataclass(kind):
    descriptor = pb.Workload.DESCRIPTOR.fields_by_name[kind].message_type
    assert descriptor.name == _CLASS_BY_KIND[kind].__name__
    assert set(descriptor.fields_by_name) == {field.name for field in fields(_CLASS_BY_KIND[kind])}


def test_query_config_message_has_the_fields_of_its_class():
    assert set(pb.QueryConfig.DESCRIPTOR.fields_by_name) == set(QueryConfig.model_fields)


def test_scoring_has_no_message():
    assert encode_workload(ScoreWorkload([])) is None


@pytest.mark.parametrize(
    "workload",
    [
        make_draft(),
        make_rewrite(),
        make_query(reference={"params": {"model": HUB_MODEL}}),
        make_query(foreign={"headers": {"api-key": "{api_key}", "X-Title": "a"}, "extra_body_json": "{}"}),
    ],
)
def test_valid_workload_is_admitted(admit, workload):
    assert admit(workload).sources.inputs


INVALID_WORKLOADS = [
    ({}, "does not support this workload"),
    ({"probe": {}}, "`suspect` must be set"),
    (make_query(twin_prompts=[make_artifact("prompts", OTHER_DIGEST)]), "not been uploaded"),
    (make_query(twin_prompts=[make_artifact("prompts", f"../other/{OTHER_DIGEST}")]), "not been uploaded"),
    (make_query(twin_prompts=[make_artifact("ledger")]), "shelf 'prompts'"),
    (make_query(pairs=[make_artifact("ledger")]), "shelf 'pairs'"),
    (make_query(pairs=[make_artifact("pairs")] * MAX_WORKLOAD_SHARDS), "exceeds the limit"),
    (make_query(query_config={"key_new_tokens": 10**6}), "at most 1,024"),
    (make_query(query_config={"key_temperature": "NaN"}), "temperature"),
    (make_query({"utility": {"tasks": ["a"]}}), "utility` must not be set"),
    (make_query({"judge": {"url": OTHER_URL}}), "judge` must not be set"),
    (make_query({"audit_id": "../x"}), "hex digits"),
    (make_query(server={"url": "https://benchmarks.example"}), "endpoint allowlist"),
    (make_query(server={"url": OTHER_URL}), "no API key named VENDOR_KEY"),
    (make_query(server={"foreign": None}), "concurrency"),
    (make_query(foreign={"key_variable": "WATERSHED_S3_SECRET_KEY"}), "no API key named"),
    (make_query(foreign={"key_file": "/mnt/apikeys/other/KEY/key"}), "key_file"),
    (make_query(foreign={"headers": {"Host": "other.example"}}), "set by the HTTP client"),
    (make_query(foreign={"headers": {"Host": "{api_key}"}}), "set by the HTTP client"),
    (make_query(foreign={"concurrency": 10**6}), "concurrency"),
    (make_query(foreign={"request_settings_json": "["}), "request_settings_json"),
    (make_query(reference={"params": {"model": {"name": "/mnt/keys"}}}), "model allowlist"),
    (make_query(reference={"params": {"model": HUB_MODEL, "weights_id": OTHER_DIGEST}}), "weights_id"),
    (make_draft({"model": {"name": "org/../keys"}}), "model allowlist"),
    (make_draft({"model": HUB_MODEL | {"revision": "refs/pr/1"}}), "another commit"),
    (make_draft({"model": {"name": "upload", "revision": OTHER_DIGEST}}), "must be in `uploads`"),
    (make_draft(files={"../sites.parquet": make_artifact("originals")}), "each shard must have"),
    (make_draft(key={"params_json": '{"lexicon": "../x"}'}), "lexicon"),
    (make_draft(key={"scheme": "markllm:KGW"}), "not allowed on a cluster"),
    (make_rewrite({"draft": None}), "must be `draft` or `gate_sites`"),
    (make_rewrite({"nonce": "a"}), "nonce` must not be set"),
    (make_rewrite({"language": "python"}), "language` must not be set"),
    (make_rewrite({"embedder": {"name": "/mnt/keys"}}), "model allowlist"),
]


@pytest.mark.parametrize(("workload", "expected_message"), INVALID_WORKLOADS)
def test_invalid_workload_is_rejected(admit, workload, expected_message):
    with pytest.raises(WatershedError, match=expected_message):
        admit(workload)


def test_revision_of_an_uploaded_model_must_be_the_digest_of_its_files(admit):
    def admit_model(revision):
        workload = make_draft({"model": {"name": "upload", "revision": revision}})
        return admit(workload, {f"uploads/{revision}/config.json": make_artifact("uploads")})

    assert admit_model(digest_json({"config.json": TENANT_DIGEST})).sources.uploads
    with pytest.raises(WatershedError, match="digest of its files"):
        admit_model(OTHER_DIGEST)


def test_transfers_are_limited_to_the_tenant_and_to_shelves_without_coins(tmp_path, monkeypatch):
    path = tmp_path / "file"
    path.write_text("twins")
    with (
        closing(MemoryCluster(tmp_path / "cluster", monkeypatch)) as cluster,
        cluster.open_client() as client,
        cluster.open_client("other") as other_client,
    ):
        artifact = client.upload_artifact(path, "pairs")
        with pytest.raises(WatershedError, match="`shelf` must be one of"):
            client.upload_artifact(path, "ledger")
        with pytest.raises(WatershedError, match="missing or corrupt"):
            other_client.download_artifact(artifact, tmp_path / "copy")
        for shelf, digest in [("ledger", artifact.digest), ("pairs", f"../tenant/{artifact.digest}")]:
            with pytest.raises(WatershedError, match="must have a digest, and a shelf"):
                other_client.download_artifact(Artifact(shelf=shelf, digest=digest), tmp_path / "copy")
        client.download_artifact(artifact, tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == "twins"


def test_checkpoint_that_grows_during_its_upload_is_restored(tmp_path):
    s3_client = MemoryS3Client()
    environment = TaskEnvironment(S3Store(s3_client, "tenant"), tmp_path)
    task = Task(id="answers", stage="generator")
    checkpoint = _restore_checkpoint(task, environment, tmp_path / "first", is_appended=True)
    checkpoint.path.write_text("one answer")

    def append_and_upload(*args):
        checkpoint.path.write_text("one answer, and another")
        MemoryS3Client.upload_file(s3_client, *args)

    with mock.patch.object(s3_client, "upload_file", append_and_upload):
        checkpoint.save()
    restored = _restore_checkpoint(task, environment, tmp_path / "second", is_appended=True)
    assert restored.path.read_text() == "one answer"
