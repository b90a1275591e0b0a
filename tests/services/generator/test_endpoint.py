"""Tests rate limits, quotas, error summaries and saved answers, with no server."""

import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from huggingface_hub import get_session

from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.errors import TaskStopped
from watershed.execution.stage import Checkpoint
from watershed_services.generator.backends import endpoint as endpoint_module
from watershed_services.generator.backends.endpoint import Endpoint
from watershed_services.generator.backends.rate_limits import LocalRateLimiter, get_rate_limiter
from watershed_services.generator.backends.saved_answers import open_saved_answers
from watershed_services.generator.backends.server_errors import (
    QueryRejectedError,
    QuotaError,
    parse_retry_delay,
)
from watershed_services.generator.backends.tgi_client import isolate_from_hub

URL = "http://127.0.0.1/v1"


@pytest.fixture
def clock(monkeypatch):
    """Provide a list whose only item is a simulated time, which every delay of an endpoint advances."""
    now = [0.0]
    rate_limiter = LocalRateLimiter(lambda: now[0])

    def advance_clock(_, seconds):
        now[0] += seconds

    monkeypatch.setattr(endpoint_module, "get_rate_limiter", lambda *_: rate_limiter)
    monkeypatch.setattr(Endpoint, "_sleep_unless_closed", advance_clock)
    return now


def make_endpoint(**foreign):
    return Endpoint(GenerateParams.Server(api="openai", url=URL, foreign=foreign), ())


def raise_status(status, body=None, headers=None):
    httpx2.Response(
        status, json=body, headers=headers, request=httpx2.Request("POST", URL)
    ).raise_for_status()


@pytest.mark.parametrize(
    ("headers", "body", "expected_delay"),
    [
        ({"Retry-After": "120"}, {}, 120),
        ({"Retry-After": "120", "retry-after-ms": "250"}, {}, 0.25),
        ({}, [{"error": {"details": [{"retryDelay": "37.5s"}]}}], 37.5),
        ({"Retry-After": "soon"}, {}, None),
    ],
)
def test_retry_delay_is_read_from_headers_and_body(headers, body, expected_delay):
    assert parse_retry_delay(httpx2.Response(429, headers=headers, json=body)) == expected_delay


def test_retry_after_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 120, usegmt=True)}
    assert parse_retry_delay(httpx2.Response(429, headers=headers)) == pytest.approx(120, abs=30)


def test_query_outlasts_a_one_minute_window(clock):
    make_endpoint().call_with_retries(lambda: raise_status(429 if clock[0] < 61 else 200))
    assert 61 <= clock[0] < 100


def test_rate_limit_pauses_the_queries_of_another_task(clock):
    first_endpoint = make_endpoint()

    def close_and_fail():
        first_endpoint.close()
        raise_status(429, headers={"Retry-After": "120"})

    with pytest.raises(TaskStopped):
        first_endpoint.call_with_retries(close_and_fail)
    assert make_endpoint().call_with_retries(lambda: clock[0]) == 120


def test_requests_per_minute_spaces_the_queries_of_all_tasks(clock):
    endpoints = [make_endpoint(requests_per_minute=30) for _ in range(3)]
    assert [endpoint.call_with_retries(lambda: clock[0]) for endpoint in endpoints] == [0, 2, 4]


def test_each_model_at_a_url_has_one_rate_limiter():
    assert get_rate_limiter(URL, "first") is get_rate_limiter(URL, "first")
    assert get_rate_limiter(URL, "first") is not get_rate_limiter(URL, "second")


def test_endless_rate_limit_is_a_spent_quota_after_five_minutes(clock):
    with pytest.raises(QuotaError, match="same command"):
        make_endpoint().call_with_retries(raise_status, 429)
    assert 300 < clock[0] < 400


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (429, {"error": {"code": "insufficient_quota"}}, {}),
        (429, [{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}}], {}),
        (429, {}, {"Retry-After": "3600"}),
        (402, {}, {}),
    ],
)
def test_spent_quota_stops_every_query_at_once(clock, status, body, headers):
    endpoint = make_endpoint()
    with pytest.raises(QuotaError):
        endpoint.call_with_retries(raise_status, status, body, headers)
    with pytest.raises(QuotaError):
        endpoint.call_with_retries(pytest.fail)
    assert clock == [0]


@pytest.mark.parametrize("details", ["req_8f3a9c21d4 has 4,117", "req_00b1e7aa52 has 9"])
def test_error_summary_has_no_id_number_or_api_key(clock, monkeypatch, details):
    monkeypatch.setenv("MY_KEY", "private-key")
    body = {"error": {"message": f"Request {details} tokens for private-key."}, "id": details}
    with pytest.raises(QueryRejectedError) as error:
        make_endpoint(key_variable="MY_KEY").call_with_retries(raise_status, 400, body)
    assert error.value.summary == "400 Request # has # tokens for ***."


def test_answers_do_not_wait_for_a_save_and_are_all_saved_on_interrupt(tmp_path):
    path = tmp_path / "checkpoint"
    disk_ready = threading.Event()
    saved_contents = []

    def save_checkpoint():
        content = path.read_bytes()
        assert disk_ready.wait(30)
        saved_contents.append(content)

    def add_answers_and_interrupt():
        with open_saved_answers(Checkpoint(path, save=save_checkpoint)) as saved_answers:
            for index in range(500):
                saved_answers.add_answer(str(index), [index])
            disk_ready.set()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add_answers_and_interrupt()
    assert len(saved_contents) <= 2
    path.write_bytes(saved_contents[-1])
    with open_saved_answers(Checkpoint(path)) as saved_answers:
        assert saved_answers.answers == {str(index): [index] for index in range(500)}


def test_hub_session_follows_no_redirect_of_a_server_and_sends_it_no_cookie():
    cookies = []

    class RedirectingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.send_header("Set-Cookie", "tenant=first")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), RedirectingHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with isolate_from_hub(url):
            statuses = [get_session().get(url).status_code for _ in range(2)]
        server.shutdown()
    get_session().cookies.clear()
    assert statuses == [307, 307]
    assert cookies == [None, None]
