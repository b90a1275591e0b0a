"""Fixtures for running a watch against toy servers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
import yaml

import watershed
from watershed.watching import webhook, workflow


class WebhookRequest(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def payload(self):
        return json.loads(self.body)


@pytest.fixture
def webhook_server(monkeypatch):
    """Start a server at `url`, which $HOOK extends. It records `requests`, and fails at `failing_paths`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            is_failing = self.path in server.failing_paths
            requests = server.failed_requests if is_failing else server.requests
            requests.append(WebhookRequest(self.path, dict(self.headers), body))
            self.send_response(503 if is_failing else 200)
            self.end_headers()

        do_PUT = do_POST

        def log_message(self, *_):
            pass

    monkeypatch.setattr(webhook, "_RETRY_DELAYS_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.failed_requests = []
        server.failing_paths = set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HOOK", f"{server.url}/secret")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def write_watch_spec(tmp_path, ash):
    """Return a function that writes a watch spec for `endpoints` with `fields`, and returns its path."""

    def write_file(*endpoints, **fields):
        spec = {
            "keys": "keys",
            "ledgers": "Ash.ledger",
            "max_queries": 100,
            "endpoints": [endpoint.suspect for endpoint in endpoints],
        }
        (tmp_path / "watch.yaml").write_text(yaml.safe_dump(spec | fields))
        return tmp_path / "watch.yaml"

    return write_file


@pytest.fixture
def start_watch(monkeypatch):
    """Return a function that returns an iterator over the rounds of a spec, without MLflow or delays."""
    monkeypatch.setattr(workflow, "log_metrics", lambda *_: None)
    monkeypatch.setattr(workflow, "sleep", lambda _: None)
    return lambda spec, **options: watershed.watch(spec, quiet=True, **options)


@pytest.fixture
def run_once(start_watch):
    """Return a function that runs one round of a spec, and returns its rows."""
    return lambda spec: next(start_watch(spec, once=True))
