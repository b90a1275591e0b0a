"""ASGI middleware that logs, authenticates and bounds requests before the application sees them."""

import asyncio
import hashlib
import hmac
import logging
import time
import traceback
from collections.abc import Set
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from watershed.serving.settings import Limits

_RETRY_AFTER_SECONDS = 2
_RETRY_HEADERS = {"Retry-After": str(_RETRY_AFTER_SECONDS)}
_HEADERS_BY_STATUS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
    HTTPStatus.TOO_MANY_REQUESTS: _RETRY_HEADERS,
    HTTPStatus.SERVICE_UNAVAILABLE: _RETRY_HEADERS,
}

logger = logging.getLogger(__name__)


def make_error_response(status: int, detail: str) -> JSONResponse:
    """Return a response with `status`, the headers that it requires, and the message `detail`."""
    return JSONResponse({"detail": detail}, status, _HEADERS_BY_STATUS.get(status))


class LoggingMiddleware:
    """Logs each request to `app` unless its path is in `probe_paths`, and converts exceptions to status 500.

    A path that is not in `known_paths` and the message of an exception may contain article text, so neither
    is logged.
    """

    def __init__(self, app: ASGIApp, known_paths: Set[str], probe_paths: Set[str]) -> None:
        self._app = app
        self._known_paths = known_paths
        self._probe_paths = probe_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.monotonic()
        # None if the client disconnects before the response.
        status = None

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record_status)
        except Exception as error:
            stack = "".join(traceback.format_tb(error.__traceback__))
            logger.error("Request failed", extra={"exception": type(error).__name__, "stack": stack})
            if status is None:
                response = make_error_response(
                    HTTPStatus.INTERNAL_SERVER_ERROR, "Internal error. The service's log has the stack trace."
                )
                await response(scope, receive, send_and_record_status)
        if scope["path"] not in self._probe_paths:
            path = scope["path"] if scope["path"] in self._known_paths else None
            seconds = round(time.monotonic() - start_time, 3)
            logger.info("Request", extra={"path": path, "status": status, "seconds": seconds})


class TokenMiddleware:
    """Requires the bearer `token` for each request to `app` whose path is not in `public_paths`."""

    def __init__(self, app: ASGIApp, token: str, public_paths: Set[str]) -> None:
        self._app = app
        self._token_digest = _digest_token(token)
        self._public_paths = public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in self._public_paths or self._is_authorized(Headers(scope=scope)):
            await self._app(scope, receive, send)
            return
        response = make_error_response(
            HTTPStatus.UNAUTHORIZED, "The token is missing or invalid. Send `Authorization: Bearer TOKEN`."
        )
        await response(scope, receive, send)

    def _is_authorized(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_match = hmac.compare_digest(_digest_token(token.strip()), self._token_digest)
        return is_match and scheme.lower() == "bearer"


def _digest_token(token: str) -> bytes:
    """Return a digest of `token`, so that the time of a comparison does not depend on its length."""
    return hashlib.sha256(token.encode()).digest()


class LimitMiddleware:
    """Enforces `limits` on the requests to `path` of `app`."""

    def __init__(self, app: ASGIApp, limits: Limits, path: str) -> None:
        self._app = app
        self._limits = limits
        self._path = path
        # Only the event loop's thread accesses it.
        self._pending_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != self._path:
            await self._app(scope, receive, send)
            return
        if self._pending_count >= self._limits.max_pending:
            response = make_error_response(
                HTTPStatus.TOO_MANY_REQUESTS,
                f"The limit of {self._limits.max_pending} pending requests is reached. Retry later.",
            )
            await response(scope, receive, send)
            return
        self._pending_count += 1
        try:
            await self._forward_request(scope, receive, send)
        except ClientDisconnect:
            pass
        finally:
            self._pending_count -= 1

    async def _forward_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await self._read_body(Request(scope, receive))
        if isinstance(body, JSONResponse):
            await body(scope, receive, send)
            return
        messages: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return messages.pop() if messages else await receive()

        await self._app(scope, replay_body, send)

    async def _read_body(self, request: Request) -> bytes | JSONResponse:
        """Return the body of `request`, or an error response as soon as it exceeds a limit."""
        max_bytes = self._limits.max_body_bytes
        if int(request.headers.get("content-length", 0)) > max_bytes:
            return _make_size_error_response(max_bytes)
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.body_timeout_seconds):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > max_bytes:
                        return _make_size_error_response(max_bytes)
        except TimeoutError:
            return make_error_response(
                HTTPStatus.REQUEST_TIMEOUT,
                f"The body was not complete after {self._limits.body_timeout_seconds:g} s. Send it again.",
            )
        return bytes(body)


def _make_size_error_response(max_bytes: int) -> JSONResponse:
    return make_error_response(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"The body exceeds the limit of {max_bytes:,} bytes. Split the article, or raise --max-body-bytes.",
    )
