"""`watershed serve-marker`, on a socket of this process."""

import json
import logging
import os
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict

import httpx2
import pytest

import watershed
from deploy.local.stack import wait_until
from tests.support.serving import AUTHORIZATION, TOKEN, run_marker_service
from tests.support.substitution import make_article, make_articles, make_site_owner
from watershed.ledger import database
from watershed.serving import server

ARTICLE = "\n\n".join(make_articles(30))


@pytest.fixture(scope="module")
def shared_marker(tmp_path_factory, model_directory):
    """A marker for the tests that do not depend on the content of its ledger."""
    owner = make_site_owner(tmp_path_factory.mktemp("owner"), model_directory)
    return watershed.Marker(owner.key, owner.ledger)


@pytest.fixture
def blocked_marking(monkeypatch):
    """Two events. `Marker.mark` sets the first when it starts, and then waits for the second."""
    started = threading.Event()
    unblocked = threading.Event()
    mark = watershed.Marker.mark

    def mark_when_unblocked(*args, **options):
        started.set()
        assert unblocked.wait(60)
        return mark(*args, **options)

    monkeypatch.setattr(watershed.Marker, "mark", mark_when_unblocked)
    return started, unblocked


def create_client(port, scheme="http", verify=False):
    return httpx2.Client(
        base_url=f"{scheme}://127.0.0.1:{port}",
        headers=AUTHORIZATION,
        verify=verify,
        trust_env=False,
        timeout=60,
    )


@contextmanager
def open_client(marker, **limits):
    with run_marker_service(marker, **limits) as port, create_client(port) as client:
        yield client


def post_article(client, text=ARTICLE, **fields):
    return client.post("/v1/mark", json={"text": text, **fields})


def send_incomplete_request(port, headers, body=b""):
    """Send `headers` and the start of a `body` to `port`, and return the status of the response."""
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(f"POST /v1/mark HTTP/1.1\r\nHost: test\r\n{header_lines}\r\n".encode() + body)
        return int(connection.recv(1024).split()[1])


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def test_response_equals_the_result_of_the_marker_and_is_idempotent(shared_marker):
    with open_client(shared_marker) as client:
        response = post_article(client, markup="markdown", title="Open days")
        assert post_article(client, markup="markdown").json() == response.json()
    assert response.json()["pairs"] == 30
    assert response.json() == asdict(shared_marker.mark(ARTICLE, markup="markdown"))


def test_only_the_probes_are_public_and_the_token_is_checked_before_the_body(marker):
    with open_client(marker) as client:
        for value in ("", "Bearer", f"Bearer {TOKEN}0", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
            headers = {"Authorization": value, "Content-Length": 100}
            assert send_incomplete_request(client.base_url.port, headers) == 401
        del client.headers["Authorization"]
        assert client.get("/openapi.json").headers["WWW-Authenticate"] == "Bearer"
        assert client.get("/healthz").status_code == 200
        assert client.get("/readyz").status_code == 200
        marker.ledger_path.unlink()
        assert client.get("/readyz").status_code == 503


def test_openapi_spec_declares_the_token_and_there_is_no_docs_page(shared_marker):
    with open_client(shared_marker) as client:
        operation = client.get("/openapi.json").json()["paths"]["/v1/mark"]["post"]
        assert client.get("/docs").status_code == 404
        assert client.get("/redoc").status_code == 404
    assert operation["security"] == [{"HTTPBearer": []}]
    assert {"200", "401", "409", "413", "422", "429", "503"} <= set(operation["responses"])


def test_body_limits_apply_before_the_body_is_complete(shared_marker):
    chunked_headers = AUTHORIZATION | {"Transfer-Encoding": "chunked"}
    chunk = b"10\r\n" + b"a" * 16 + b"\r\n"
    with open_client(shared_marker, max_body_bytes=20, body_timeout_seconds=0.5) as client:
        port = client.base_url.port
        assert send_incomplete_request(port, AUTHORIZATION | {"Content-Length": 21}) == 413
        assert send_incomplete_request(port, chunked_headers, chunk * 2) == 413
        assert send_incomplete_request(port, chunked_headers, chunk) == 408
        response = client.post("/v1/mark", json={"text": "a" * 9})
    assert response.request.headers["Content-Length"] == "20"
    assert response.status_code == 200


def test_invalid_bodies_are_client_errors(shared_marker):
    bodies = [
        b"",
        b"{",
        b"[]",
        b"\xff",
        b'{"text": 1}',
        b'{"text": "\\ud800"}',
        b'{"text": "", "\\ud800": 1}',
    ]
    with open_client(shared_marker) as client:
        for body in bodies:
            response = client.post("/v1/mark", content=body, headers={"Content-Type": "application/json"})
            assert response.status_code in (400, 422), body
        assert "body.markup" in post_article(client, markup="rtf").json()["detail"]


def test_full_queue_is_rejected_while_probes_succeed(shared_marker, blocked_marking):
    started, unblocked = blocked_marking
    with open_client(shared_marker, max_pending=1) as client, ThreadPoolExecutor(1) as pool:
        pending_response = pool.submit(post_article, client)
        assert started.wait(60)
        rejection = post_article(client)
        readiness = client.get("/readyz")
        unblocked.set()
        assert pending_response.result().status_code == 200
        assert post_article(client).status_code == 200
    assert rejection.status_code == 429
    assert rejection.headers["Retry-After"] == "2"
    assert readiness.status_code == 200


def test_busy_ledger_is_retryable_and_sealed_ledger_is_a_conflict(owner, marker, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.01)
    with open_client(marker) as client:
        with closing(sqlite3.connect(owner.ledger)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            busy_response = post_article(client)
        owner.mark([make_article(0)], seal="lottery")
        assert post_article(client).status_code == 409
    assert busy_response.status_code == 503
    assert busy_response.headers["Retry-After"] == "2"


def test_revert_and_withdrawal_apply_without_a_restart(owner, marker, caplog):
    with open_client(marker) as client:
        edits = post_article(client, ARTICLE, title="Open days").json()["edits"]
        watershed.revert(owner.key, owner.ledger, ids=edits[0]["site"])
        assert post_article(client, ARTICLE, title="Open days").json()["edits"] == edits[1:]
        watershed.withdraw(owner.key, owner.ledger, labels="Open days")
        assert post_article(client, ARTICLE, title="Open days").status_code == 409
    assert "Open days" not in caplog.text


def test_logs_contain_no_article_text(shared_marker, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "watershed")
    # The value is not a literal, because a stack trace quotes source lines.
    secret = "embargo".upper()

    def raise_with_text(text, **_):
        raise ValueError(text)

    with open_client(shared_marker) as client:
        post_article(client, f"{secret} {ARTICLE}", title=secret)
        post_article(client, secret, markup=secret)
        client.get(f"/{secret}?text={secret}")
        monkeypatch.setattr(shared_marker, "mark", raise_with_text)
        failure = post_article(client, secret)
    assert [record.status for record in caplog.records if record.msg == "Request"] == [200, 422, 404, 500]
    assert secret not in repr([vars(record) for record in caplog.records])
    assert secret not in failure.text


def test_tls_directory_enables_https(shared_marker, tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    with pytest.raises(watershed.WatershedError, match="must contain a PEM certificate"):
        server.create_server(shared_marker, TOKEN, server.Limits(), tmp_path)
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(cafile=tmp_path / "tls.crt")
    with run_marker_service(shared_marker, tmp_path) as port, create_client(port, "https", context) as client:
        assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize("token", ["", "short", "has a space in the middle"])
def test_command_requires_a_valid_token(cli, monkeypatch, token):
    monkeypatch.setenv("WATERSHED_MARKER_TOKEN", token)
    status, _, error_output = cli("serve-marker", "--key", "owner.key", "--ledger", "owner.ledger")
    assert status == 1
    assert "WATERSHED_MARKER_TOKEN must contain a bearer token" in error_output


@pytest.fixture
def _restored_process_state(monkeypatch):
    """Restore the signal handlers, the exception hooks and the logging that the command replaces."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    levels = {name: logging.getLogger(name).level for name in ("watershed", "watershed_services")}
    yield
    logging.captureWarnings(False)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("_restored_process_state")
def test_command_listens_on_loopback_logs_json_and_drains_on_sigterm(owner, cli, blocked_marking):
    started, unblocked = blocked_marking
    token_path = owner.directory / "token"
    token_path.write_text(f"{TOKEN}\n")
    with server.open_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]

    def post_across_sigterm():
        wait_until(lambda: is_listening(port), "the service", 60)
        with create_client(port) as client:
            response = pool.submit(post_article, client)
            started.wait(60)
            os.kill(os.getpid(), signal.SIGTERM)
            wait_until(lambda: not is_listening(port), "the drain", 60)
            unblocked.set()
            return response.result()

    with ThreadPoolExecutor(2) as pool:
        response = pool.submit(post_across_sigterm)
        status, _, log_output = cli(
            "serve-marker",
            "--key",
            owner.key,
            "--ledger",
            owner.ledger,
            "--token-file",
            token_path,
            "--port",
            port,
        )
    records = {record["message"]: record for record in map(json.loads, log_output.splitlines())}
    assert response.result().json()["pairs"] == 30
    assert status == 0
    assert records["Listening"]["host"] == "127.0.0.1"
    assert list(records)[-1] == "Drained"
