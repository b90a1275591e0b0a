"""The credentials, rate limit and retry policy of a model server."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NoReturn, TypeVar

import httpx2
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from watershed.common.defaults import DEFAULT_KEY_VARIABLE
from watershed.common.fields import API_KEY_PLACEHOLDER
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.errors import TaskStopped, WatershedError
from watershed_services.generator.backends import server_errors
from watershed_services.generator.backends.rate_limits import get_rate_limiter
from watershed_services.generator.backends.server_errors import (
    QueryRejectedError,
    QuotaError,
    RetriesExhaustedError,
    ServerUnreachableError,
)

_MAX_ATTEMPTS = 7
_INITIAL_RETRY_DELAY_SECONDS = 0.25
_MAX_BACKOFF_DOUBLINGS = 7
_MAX_RETRY_DELAY_SECONDS = 900
# This many pauses with no answer between them last over 5 minutes.
_MAX_CONSECUTIVE_PAUSES = 16
# A proxy may corrupt a single response, so a malformed one is retried until there have been this many.
_MAX_MALFORMED_RESPONSES = 3
_MAX_ERROR_BODY_LENGTH = 300
_MISSING_API_KEY = "none"
# A query raises these when it parses a malformed response.
_PARSE_ERRORS = (KeyError, IndexError, TypeError, ValueError, AttributeError)

_Result = TypeVar("_Result")


@dataclass
class _Failures:
    """The failed attempts of one query. Responses that report a rate limit are not counted."""

    max_count: int
    count: int = 0
    malformed_count: int = 0


class Endpoint:
    """Sends queries to `server`. `client_errors` are the exceptions of a client library's failed requests."""

    def __init__(self, server: GenerateParams.Server, client_errors: tuple[type[Exception], ...]) -> None:
        self.url = server.url
        self._server = server
        self._request_errors: tuple[type[Exception], ...] = (httpx2.HTTPError, *client_errors)
        self._is_foreign = server.HasField("foreign")
        self._api_key_variable = server.foreign.key_variable if self._is_foreign else DEFAULT_KEY_VARIABLE
        key_file = server.foreign.key_file
        api_key = Path(key_file).read_text() if key_file else os.environ.get(self._api_key_variable, "")
        # It is never empty, because a client library would then send a key from its own variable.
        self.api_key = api_key.strip() or _MISSING_API_KEY
        self._rate_limiter = get_rate_limiter(server.url, server.name, key_file)
        requests_per_minute = server.foreign.requests_per_minute
        self._request_interval_seconds = 60 / requests_per_minute if requests_per_minute else 0
        self._closed = threading.Event()
        self._fatal_error: WatershedError | None = None

    def build_headers(self, default_key_header: str) -> dict[str, str]:
        """Return the user's headers and the API key, which is in `default_key_header` if they name none."""
        headers = {name.lower(): value for name, value in self._server.foreign.headers.items()}
        key_headers = [name for name, value in headers.items() if value == API_KEY_PLACEHOLDER]
        for name in key_headers or [default_key_header]:
            headers[name] = f"Bearer {self.api_key}" if name == "authorization" else self.api_key
        return headers

    def redact_api_key(self, text: str) -> str:
        """Return `text` with the API key, which a server may echo, replaced by `***`.

        Keys under 5 characters are not redacted: they are not secret, and would match ordinary words.
        """
        if len(self.api_key) <= len(_MISSING_API_KEY):
            return text
        return text.replace(self.api_key, "***")

    def close(self) -> None:
        """Interrupt every delay, and prevent further attempts."""
        self._closed.set()

    def call_with_retries(
        self, query: Callable[..., _Result], *args: object, max_attempts: int = _MAX_ATTEMPTS
    ) -> _Result:
        """Return `query(*args)`, which may fail up to `max_attempts` times.

        Connection failures, timeouts, server errors and malformed responses are retried. A rate limit pauses
        every query to the endpoint, and does not count as a failure.

        Raises:
            QueryRejectedError: The server refused this query, or its responses are malformed.
            RetriesExhaustedError: The last attempt failed with a retryable error.
            WatershedError: The server refused the credentials, or its quota is spent. Every other query
                then raises the same error.
            TaskStopped: The endpoint was closed before an attempt.
        """
        retrying = Retrying(
            before=self._wait_for_rate_limiter,
            retry=retry_if_exception_type(self._request_errors + _PARSE_ERRORS),
            wait=partial(self._handle_failure, _Failures(max_attempts)),
            sleep=self._sleep_unless_closed,
        )
        result = retrying(query, *args)
        self._rate_limiter.reset_backoff()
        return result

    def _wait_for_rate_limiter(self, _: RetryCallState) -> None:
        self._raise_if_closed()
        while delay := self._rate_limiter.try_acquire(self._request_interval_seconds):
            self._sleep_unless_closed(delay)

    def _sleep_unless_closed(self, seconds: float) -> None:
        self._closed.wait(seconds)
        self._raise_if_closed()

    def _raise_if_closed(self) -> None:
        if self._closed.is_set():
            raise self._fatal_error or TaskStopped

    def _abort_queries(self, error: WatershedError) -> NoReturn:
        """Raise `error`, in this thread and in place of every other thread's next attempt."""
        self._fatal_error = error
        self.close()
        raise error

    def _handle_failure(self, failures: _Failures, state: RetryCallState) -> float:
        """Return the delay in seconds after the failed attempt in `state`, or raise the query's error."""
        error = state.outcome.exception() if state.outcome else None
        assert error is not None
        if not isinstance(error, self._request_errors):
            return self._handle_malformed_response(failures)
        response = server_errors.get_response(error)
        requested_delay = None
        if response is not None:
            self._raise_if_permanent(response)
            requested_delay = server_errors.parse_retry_delay(response)
            if requested_delay and requested_delay > _MAX_RETRY_DELAY_SECONDS:
                cause = f"it requires a retry delay of {requested_delay:,.0f} s"
                self._abort_queries(QuotaError(self.url, cause))
            if server_errors.is_rate_limit(response):
                self._rate_limiter.pause(partial(self._get_pause_seconds, response, requested_delay))
                return 0
        failures.count += 1
        if failures.count < failures.max_count:
            return max(requested_delay or 0, _get_backoff_seconds(failures.count - 1))
        prefix = f"{self.url} failed {failures.count} times, last with"
        if response is None:
            cause = type(error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error).__name__
            raise ServerUnreachableError(f"{prefix} {cause}. Check the server.", cause)
        message = f"{prefix} {self._describe_response(response)}. Check the server."
        raise RetriesExhaustedError(message, self._summarize_response(response))

    def _handle_malformed_response(self, failures: _Failures) -> float:
        failures.count += 1
        failures.malformed_count += 1
        if failures.malformed_count == _MAX_MALFORMED_RESPONSES or failures.count >= failures.max_count:
            raise QueryRejectedError(
                f"{self.url} returned a malformed response for the API {self._server.api!r}. Check the API "
                "type and the URL.",
                "malformed response",
            )
        return _INITIAL_RETRY_DELAY_SECONDS  # A malformed response does not indicate overload.

    def _raise_if_permanent(self, response: httpx2.Response) -> None:
        if server_errors.is_spent_quota(response):
            self._abort_queries(QuotaError(self.url, self._describe_response(response)))
        if server_errors.is_retryable(response):
            return
        credentials = self._api_key_variable or "whether it requires api_key_variable"
        if self._server.foreign.key_file:
            credentials = "the API key that the cluster's operator mounted"
        cause = self._describe_response(response)
        message = f"{self.url} rejected a query: {cause}."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            message += f" Check {credentials}."
        else:
            message += " Check the URL, the model's name and the server's request limits."
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            self._abort_queries(WatershedError(message))
        raise QueryRejectedError(message, self._summarize_response(response), response)

    def _get_pause_seconds(
        self, response: httpx2.Response, requested_delay: float | None, pause_index: int
    ) -> float:
        """Return the duration of the pause after the rate limit in `response`."""
        if pause_index >= _MAX_CONSECUTIVE_PAUSES:
            self._rate_limiter.reset_backoff()
            cause = f"{self._describe_response(response)}, after {pause_index} consecutive pauses"
            if self._is_foreign:
                self._abort_queries(QuotaError(self.url, cause))
            self._abort_queries(
                RetriesExhaustedError(f"{self.url} is overloaded: {cause}. Check the server.")
            )
        if requested_delay is not None and pause_index == 0:
            return requested_delay
        return max(requested_delay or 0, _get_backoff_seconds(pause_index))

    def _describe_response(self, response: httpx2.Response) -> str:
        """Return the status and the start of the redacted body of `response`."""
        body = self.redact_api_key(response.text)[:_MAX_ERROR_BODY_LENGTH]
        return f"{response.status_code} {' '.join(body.split())}"

    def _summarize_response(self, response: httpx2.Response) -> str:
        message = self.redact_api_key(server_errors.find_error_message(response))
        return server_errors.summarize_error(response.status_code, message)


def _get_backoff_seconds(retry_index: int) -> float:
    return _INITIAL_RETRY_DELAY_SECONDS * 2.0 ** min(retry_index, _MAX_BACKOFF_DOUBLINGS)
