"""Interprets the error responses of model servers."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import httpx2

from watershed.errors import TransientError, WatershedError

_MAX_SUMMARY_LENGTH = 200
_RETRYABLE_CLIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.FAILED_DEPENDENCY)
# Gemini's limit for a minute has the message of OpenAI's spent quota, so only their codes distinguish them.
_SPENT_QUOTA_PATTERN = re.compile(
    r"insufficient_quota|billing_(?:hard_limit_reached|not_active|error)|spend_limit_exceeded"
    r"|credit_balance_exhausted"
    r"|credit balance is too low|reached your specified (?:workspace )?API usage limits|Key limit exceeded"
    r'|"quotaId":\s*"\w*PerDay'
)
_BODY_DELAY_PATTERN = re.compile(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"')
# An id or a time is a long word with a digit. Any other number may be a count or a delay.
_UNIQUE_PART_PATTERN = re.compile(r"(?=[\w-]*\d)[\w-]{8,}|\d+(?:[.,:]\d+)*")


class QueryError(WatershedError):
    """The failure of one query. `summary` is the same for all failures with the same cause."""

    def __init__(self, message: str, summary: str = "") -> None:
        super().__init__(message)
        self.summary = summary or message


class QueryRejectedError(QueryError):
    """Raised if a query fails permanently. Other queries to the same server may still succeed.

    `response` is the server's error response, if it sent one.
    """

    def __init__(self, message: str, summary: str = "", response: httpx2.Response | None = None) -> None:
        super().__init__(message, summary)
        self.response = response


class RetriesExhaustedError(QueryError, TransientError):
    """Raised if the last attempt of a query fails with a retryable error."""


class ServerUnreachableError(RetriesExhaustedError):
    """Raised if the last attempt of a query receives no HTTP response."""


class QuotaError(WatershedError):
    """Raised if a server will accept no query until its quota is raised or renewed."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(
            f"The quota at {url} is spent: {cause}. Raise the quota or wait until it renews, and then run "
            "the same command. An audit keeps its answers for 24 hours, and resumes from them."
        )


def get_response(error: BaseException) -> httpx2.Response | None:
    """Return the HTTP response of `error`, or of its cause if the Hub's client wrapped it."""
    return getattr(error, "response", None) or getattr(error.__cause__, "response", None)


def is_rate_limit(response: httpx2.Response) -> bool:
    """Return whether `response` asks for fewer requests. OpenAI also sends 429 for one oversized request."""
    return response.status_code == HTTPStatus.TOO_MANY_REQUESTS and "Request too large" not in response.text


def is_spent_quota(response: httpx2.Response) -> bool:
    """Return whether `response` says that the account has no credit, or has reached a daily limit."""
    if response.status_code == HTTPStatus.PAYMENT_REQUIRED:
        return True
    return response.is_client_error and bool(_SPENT_QUOTA_PATTERN.search(response.text))


def is_retryable(response: httpx2.Response) -> bool:
    """Return whether the request of `response` may succeed if it is repeated."""
    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return response.status_code != HTTPStatus.NOT_IMPLEMENTED
    return response.status_code in _RETRYABLE_CLIENT_STATUSES or is_rate_limit(response)


def parse_retry_delay(response: httpx2.Response) -> float | None:
    """Return the delay in seconds that `response` requests, if any.

    The sources, by priority, are `retry-after-ms`, `Retry-After` as a number or a date, and Gemini's body.
    """
    with suppress(ValueError):
        return max(0, float(response.headers.get("retry-after-ms", "")) / 1000)
    header = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    match = _BODY_DELAY_PATTERN.search(response.text)
    return float(match[1]) if match else None


def find_error_message(response: httpx2.Response) -> str:
    """Return the message in the JSON body of `response`, or else the whole body."""
    with suppress(ValueError, RecursionError):
        value = response.json()
        if isinstance(value, list) and value:
            value = value[0]
        for name in ("error", "message", "detail"):
            if isinstance(value, dict):
                value = value.get(name, value)
        if isinstance(value, str):
            return value
    return response.text


def summarize_error(status: int, message: str) -> str:
    """Return `status` and the start of `message`, with each id and number replaced by `#`."""
    text = " ".join(message[: 5 * _MAX_SUMMARY_LENGTH].split())
    summary = f"{status} {_UNIQUE_PART_PATTERN.sub('#', text)}"[:_MAX_SUMMARY_LENGTH]
    return summary.strip().encode(errors="replace").decode()


def redact_query(summary: str, query: str) -> str:
    """Return the error `summary` up to its first 3 consecutive words that are also in `query`.

    A summary appears in the report, and a query may be unpublished text.
    """
    query_words = re.findall(r"\w+", query)
    query_trigrams = set(zip(query_words, query_words[1:], query_words[2:], strict=False))
    matches = list(re.finditer(r"\w+", summary))
    for first, second, third in zip(matches, matches[1:], matches[2:], strict=False):
        if (first[0], second[0], third[0]) in query_trigrams:
            return f"{summary[: first.start()]}[query]"
    return summary


def raise_for_embedded_error(response: httpx2.Response, body: Any) -> None:
    """Raise `HTTPStatusError` if the JSON `body` of the successful `response` reports an upstream error."""
    choice = (body.get("choices") or [{}])[0]
    error = body.get("error") or choice.get("error")
    if not error and choice.get("finish_reason") != "error":
        return
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and code >= HTTPStatus.BAD_REQUEST else HTTPStatus.BAD_GATEWAY
    error_response = httpx2.Response(status, json={"error": error or "The finish reason is 'error'."})
    raise httpx2.HTTPStatusError("Upstream error", request=response.request, response=error_response)
