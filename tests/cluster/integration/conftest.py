"""Runs the rendered chart's commands against real Kafka, MinIO and MLflow, which `make test` installs."""

import base64
import sys
from uuid import uuid4

import pytest
import torch

import watershed
from deploy.local.stack import Stack
from deploy.local.views import open_tenant_client, read_pod_settings
from tests.support import tiny
from tests.support.runs import run_untracked
from watershed.cluster.s3 import S3Client

# The stack replaces this address with the local port of the pod name "suspect".
SUSPECT_URL = "http://local-suspect.default.svc:8080/v1"
AUDITOR_TENANT = "auditor"
API_KEY = "an-api-key-of-the-auditor"
CHART_VALUES = {
    "env": {
        "OMP_NUM_THREADS": 1,
        "WATERSHED_PARTITIONS": 4,
        "WATERSHED_LEASE_SECONDS": 3,
        "WATERSHED_KAFKA_MAX_POLL_INTERVAL_MS": 3000,
        "WATERSHED_BACKOFF_SECONDS": 0.1,
        "WATERSHED_CHECKPOINT_SECONDS": 0.5,
    },
    "stages": {"trainer": {"replicas": 2}, "attacker": {"replicas": 2}},
    "allow": {"modelUploads": True, "endpoints": [SUSPECT_URL]},
    "networkPolicy": {"egress": [{}]},
    "tgi": {"enabled": True, "launcher": [sys.executable, str(tiny.ROOT / "tests/support/tgi.py")]},
    "exportsClaim": "exports",
    "secrets": {
        "keys": {"default": "owners"},
        "apiKeys": {AUDITOR_TENANT: {"TOY_KEY": {"secret": "toy-key", "url": SUSPECT_URL}}},
    },
}
# Kafka runs too briefly to benefit from the optimizing compiler or a concurrent garbage collector.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def make_secret_manifest(name, paths):
    """Return the Kubernetes Secret `name`, with an entry for each file in `paths`."""
    data = {path.name: base64.b64encode(path.read_bytes()).decode() for path in paths}
    return {"kind": "Secret", "metadata": {"name": name}, "data": data}


def run_embedded(spec_path, keys=()):
    """Run `spec_path` in this process with the key files `keys`, and return the output directory.

    It uses the workers' thread count, because the last bits of a floating-point sum depend on that.
    """
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return run_untracked(spec_path, spec_path.parent / "out", keys=keys).out
    finally:
        torch.set_num_threads(thread_count)


@pytest.fixture(scope="package")
def owner_key_paths(tmp_path_factory, model_directory):
    """The key files that are mounted for the tenant "default"."""
    key_directory = tmp_path_factory.mktemp("owners") / "keys"
    return watershed.keygen(tiny.OWNERS, key_directory, scheme="kgw", model=str(model_directory))


@pytest.fixture(scope="package")
def _shared_stack(tmp_path_factory, owner_key_paths):
    api_key_path = tmp_path_factory.mktemp("api-key") / "key"
    api_key_path.write_text(API_KEY)
    secrets = [
        make_secret_manifest("owners", owner_key_paths),
        make_secret_manifest("toy-key", [api_key_path]),
    ]
    stack = Stack(tmp_path_factory.mktemp("stack"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", JAVA_OPTIONS)
        try:
            stack.apply(CHART_VALUES, secrets)
            yield stack
        finally:
            stack.stop_all()


@pytest.fixture
def stack(_shared_stack):
    """The shared stack. A pod that is down after the test is restarted, and the test fails."""
    expected_pods = set(_shared_stack.running_pods)
    yield _shared_stack
    stopped_pods = expected_pods - set(_shared_stack.running_pods)
    if stopped_pods:
        _shared_stack.apply(CHART_VALUES)
    assert not stopped_pods


@pytest.fixture
def tenant():
    return uuid4().hex[:8]


@pytest.fixture
def client(stack, tenant):
    with open_tenant_client(stack, tenant) as client:
        yield client


@pytest.fixture
def s3_client(stack):
    """A client with the administrator's credentials."""
    return S3Client(read_pod_settings(stack, "provision"))


@pytest.fixture
def default_tenant_environment(stack, monkeypatch):
    for name, value in stack.get_client_environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="package")
def spec_path(tmp_path_factory, write_spec):
    return write_spec(tmp_path_factory.mktemp("spec"))


@pytest.fixture(scope="package")
def small_spec_path(tmp_path_factory, write_small_spec):
    return write_small_spec(tmp_path_factory.mktemp("small-spec"))


@pytest.fixture(scope="package")
def embedded_output(spec_path):
    """The output directory of `watershed run` for `spec_path`."""
    return run_embedded(spec_path)
