"""Tests the credential chain and the check of conditional writes against a stand-in on loopback."""

import os
import threading
import traceback
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3

from tests.support.memory_s3 import make_settings
from watershed import WatershedError
from watershed.cluster import provision
from watershed.cluster.s3 import S3Client
from watershed.cluster.s3_credentials import create_credentials_provider
from watershed.cluster.service import OUTAGE_ERRORS

IDENTITY_TOKEN = "identity-token"


class StandInServer(ThreadingHTTPServer):
    """Responds as STS, a container's credential service, the instance metadata service and S3."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lifetime = timedelta(hours=1)
        self.issue_count = 0
        self.is_sts_available = True
        # "supported", "ignored" or "rejected".
        self.conditional_writes = "supported"
        self.objects = {}
        self.session_tokens = []

    def issue_credentials(self, source_name):
        self.issue_count += 1
        return {
            "AccessKeyId": f"{source_name}-{self.issue_count}",
            "SecretAccessKey": "secret",
            "SessionToken": "session",
            "Token": "session",
            "Expiration": f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}",
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        query = parse_qs(urlsplit(self.path).query)
        if not self.server.is_sts_available or query["WebIdentityToken"] != [IDENTITY_TOKEN]:
            return self._send_response(403)
        fields = "".join(
            f"<{name}>{value}</{name}>" for name, value in self._issue_credentials("sts").items()
        )
        tag = "AssumeRoleWithWebIdentityResult"
        body = f"<Response><{tag}><Credentials>{fields}</Credentials></{tag}></Response>"
        return self._send_response(200, body.encode())

    def do_GET(self):
        if self.path == "/container":
            return self._send_response(200, dumps(self._issue_credentials("container")).encode())
        if self.path.endswith("/security-credentials/"):
            return self._send_response(200, b"role")
        if self.path.endswith("/security-credentials/role"):
            return self._send_response(200, dumps(self._issue_credentials("instance")).encode())
        self.server.session_tokens.append(self.headers["X-Amz-Security-Token"])
        return self._send_response(200, self.server.objects[self.path])

    def do_PUT(self):
        if self.path == "/latest/api/token":
            return self._send_response(200, b"metadata-token")
        url = urlsplit(self.path)
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.session_tokens += parse_qs(url.query).get("X-Amz-Security-Token", [])
        if self.server.conditional_writes == "rejected":
            return self._send_response(501)
        is_conditional = self.headers["If-None-Match"] == "*" and self.server.conditional_writes != "ignored"
        if is_conditional and url.path in self.server.objects:
            return self._send_response(412)
        self.server.objects[url.path] = data
        return self._send_response(200)

    def do_DELETE(self):
        self.server.objects.pop(self.path, None)
        self._send_response(204)

    def log_message(self, *_):
        pass

    def _issue_credentials(self, source_name):
        return self.server.issue_credentials(source_name)

    def _send_response(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """The stand-in. AWS variables are cleared, and a request to any other server fails before it connects."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    open_url = urllib3.PoolManager.urlopen
    with StandInServer() as server:

        def open_stand_in_url(pool, method, url, **options):
            assert urlsplit(url).netloc == urlsplit(server.url).netloc
            return open_url(pool, method, url, **options)

        monkeypatch.setattr(urllib3.PoolManager, "urlopen", open_stand_in_url)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def keyless_settings(server):
    return make_settings(s3_url=server.url, s3_access_key=None, s3_secret_key=None)


@pytest.fixture
def enable_source(server, monkeypatch, tmp_path):
    """A function that sets the variables of one source of credentials."""
    (tmp_path / "token").write_text(IDENTITY_TOKEN)
    (tmp_path / "profiles").write_text("[default]\naws_access_key_id=file\naws_secret_access_key=secret\n")
    variables_by_source = {
        "environment": {"AWS_ACCESS_KEY_ID": "environment", "AWS_SECRET_ACCESS_KEY": "secret"},
        "sts": {
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
            "AWS_ROLE_ARN": "role",
            "AWS_ENDPOINT_URL_STS": server.url,
        },
        "file": {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "profiles")},
        "container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{server.url}/container"},
        "instance": {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{server.url}/"},
    }

    def set_variables(source_name):
        for name, value in variables_by_source[source_name].items():
            monkeypatch.setenv(name, value)

    return set_variables


def test_each_source_overrides_the_later_ones(keyless_settings, enable_source):
    for source_name in ("instance", "container", "file", "sts", "environment"):
        enable_source(source_name)
        assert create_credentials_provider(keyless_settings).retrieve().access_key.startswith(source_name)
    assert create_credentials_provider(make_settings()).retrieve().access_key == "access"


def test_missing_credentials_are_reported_without_a_request(keyless_settings):
    with pytest.raises(WatershedError, match="No S3 credentials"):
        S3Client(keyless_settings)


def test_temporary_credentials_are_cached_and_sign_every_request(server, keyless_settings, enable_source):
    enable_source("sts")
    provision.check_conditional_writes(S3Client(keyless_settings, max_retries=0))
    assert server.session_tokens == ["session"] * 3
    assert server.issue_count == 1
    assert server.objects == {}


@pytest.mark.parametrize(("is_sts_available", "expected_key"), [(True, "sts-2"), (False, "sts-1")])
def test_credentials_are_refreshed_early_and_kept_if_that_fails(
    server, keyless_settings, enable_source, is_sts_available, expected_key
):
    enable_source("sts")
    server.lifetime = timedelta(minutes=5)
    provider = create_credentials_provider(keyless_settings)
    provider.retrieve()
    server.is_sts_available = is_sts_available
    assert [provider.retrieve().access_key for _ in range(3)] == [expected_key] * 3


def test_sts_failure_is_an_outage_that_does_not_disclose_the_token(server, keyless_settings, enable_source):
    enable_source("sts")
    server.is_sts_available = False
    with pytest.raises(OUTAGE_ERRORS, match="status 403") as error_info:
        S3Client(keyless_settings).read_object("key")
    assert IDENTITY_TOKEN not in "".join(traceback.format_exception(error_info.value))


@pytest.mark.parametrize("conditional_writes", ["ignored", "rejected"])
def test_provision_fails_without_conditional_writes(server, monkeypatch, conditional_writes):
    server.conditional_writes = conditional_writes
    run_service = mock.MagicMock()
    run_service.return_value.__enter__.return_value.retry_until_available = lambda operation: operation()
    monkeypatch.setattr(provision, "run_service", run_service)
    monkeypatch.setattr(provision, "_create_buckets_and_users", mock.Mock())
    monkeypatch.setattr(provision, "_create_topics", mock.Mock())
    with pytest.raises(WatershedError, match="need conditional writes"):
        provision.provision_cluster(make_settings(s3_url=server.url), None)
    assert server.objects == {}
