"""Tests the signatures and the delivery of a watch's webhooks."""

import base64
import hmac
import time

import pytest

from watershed import WatershedError
from watershed.watching import webhook
from watershed.watching.history import History
from watershed.watching.spec import WatchSpec, WebhookSettings
from watershed.watching.state import WatchState

SIGNING_KEYS = (b"a" * 32, b"b" * 24)


def make_spec(**fields):
    return WatchSpec(keys="keys", ledgers=".", endpoints=[{"model": "unused"}], **fields)


@pytest.fixture
def history(tmp_path):
    """A history with one round, in which Ash and Birch were detected."""
    fields = {"suspect": "toy", "verdict": "detected", "started": "2027-01-01T00:00:00+00:00"}
    history = History(tmp_path)
    history.finish_round(1, [fields | {"owner": name} for name in ("Ash", "Birch")], WatchState())
    return history


def test_request_is_signed_with_each_secret(webhook_server, history, tmp_path):
    (tmp_path / "secret").write_bytes(b"\n".join(b"whsec_" + base64.b64encode(key) for key in SIGNING_KEYS))
    webhook.send_verdict_changes(
        history, make_spec(webhook_variable="HOOK", webhook_secret_file="secret"), tmp_path
    )
    ((_, headers, body),) = webhook_server.requests
    content = b".".join([headers["webhook-id"].encode(), headers["webhook-timestamp"].encode(), body])
    signatures = [base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in SIGNING_KEYS]
    assert headers["webhook-signature"] == f"v1,{signatures[0]} v1,{signatures[1]}"
    assert int(headers["webhook-timestamp"]) == pytest.approx(time.time(), abs=300)


@pytest.mark.parametrize("secret", ["whsec_c2hvcnQ=", "whsec_not*base64", "é" * 40, " "])
def test_invalid_secret_is_rejected_without_being_quoted(monkeypatch, tmp_path, secret):
    monkeypatch.setenv("SECRET", secret)
    settings = WebhookSettings(webhook="http://127.0.0.1/unused", webhook_secret_variable="SECRET")
    with pytest.raises(WatershedError, match=r"^The webhook secret in SECRET must be whsec_ and 24 to 64"):
        webhook.load_webhook(settings, tmp_path)


def test_failed_webhook_stops_no_other_and_is_resent_with_the_same_id(webhook_server, history, tmp_path):
    owners = {name: {"webhook": f"{webhook_server.url}/{name}"} for name in ("Ash", "Birch")}
    spec = make_spec(owners=owners | {"Cedar": {"webhook_variable": "UNSET_VARIABLE"}})
    webhook_server.failing_paths = {"/Ash"}
    errors = webhook.send_verdict_changes(history, spec, tmp_path)
    assert [error.split(":")[0] for error in errors] == ["owners.Cedar", "owners.Ash"]
    webhook_server.failing_paths = set()
    webhook.send_verdict_changes(history, spec, tmp_path)
    assert [request.path for request in webhook_server.requests] == ["/Birch", "/Ash"]
    failed_ids = [request.headers["webhook-id"] for request in webhook_server.failed_requests]
    assert failed_ids == [webhook_server.requests[1].headers["webhook-id"]] * 3


def test_failed_webhook_is_retried_twice_with_backoff(webhook_server, history, tmp_path, monkeypatch):
    monkeypatch.setattr(webhook, "_RETRY_DELAYS_SECONDS", (1, 4))
    webhook_server.failing_paths = {"/secret"}
    sleep_durations = []
    monkeypatch.setattr(time, "sleep", sleep_durations.append)
    (error,) = webhook.send_verdict_changes(history, make_spec(webhook_variable="HOOK"), tmp_path)
    assert error.startswith("The webhook failed with 503")
    assert sleep_durations == [1, 4]
