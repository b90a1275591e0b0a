"""The state, fault injection and HTTP server that all provider stand-ins share."""

import json
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from tests.support.providers import generation
from tests.support.providers.generation import Decoding, Generation
from tests.support.toy_server import Model, _Handler, _Server, add_public_knowledge

# The ordinals of the valid requests that get the provider's transient error: in the probe, and after it.
_TRANSIENT_ERROR_ORDINALS = (2, 60)


class ApiError(Exception):
    """An error response, with its HTTP status, JSON body and headers."""

    def __init__(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body
        self.headers = headers or {}


@dataclass(frozen=True)
class Request:
    """An HTTP request. Header names are in lower case, and `body` is None for a GET."""

    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Any


@dataclass(frozen=True)
class BilledQuery:
    """A request that the model answered."""

    passage: str
    decoding: Decoding


class Provider:
    """A provider that serves the toy `model`, extended to pass the positive controls."""

    # The option of `watershed.audit` that takes the URL.
    url_option = "openai"
    base_path = "/v1"
    # What a user appends to the base URL.
    url_suffix = ""
    model_name = "toy"
    # Whether chat answers have preambles, quotation marks and echoes.
    is_verbose = True

    def __init__(self, model: Model) -> None:
        self.model = cache(add_public_knowledge(model))
        self.url = ""
        # Maps a passage to the text that replaces the model's answer, or to None.
        self.override_answer: Callable[[str], str | None] = lambda _: None
        # The number of billed queries at which the quota is spent.
        self.quota = float("inf")
        self.requests: list[Request] = []
        self.billed_queries: list[BilledQuery] = []
        self.errors: list[ApiError] = []
        # Tracebacks of faults in the stand-in, such as a response that violates the schema.
        self.internal_errors: list[str] = []
        self._valid_request_count = 0
        self._lock = threading.Lock()

    @property
    def suspect(self) -> dict[str, str]:
        """The options of `watershed.audit` that select this provider."""
        return {self.url_option: self.url, "name": self.model_name}

    def route_request(self, route: str, request: Request) -> object:
        """Return the JSON response to `request`, or raise ApiError. `route` is relative to `base_path`."""
        raise NotImplementedError

    def make_error(self, status: int, message: str) -> ApiError:
        """Return an error in the provider's format."""
        raise NotImplementedError

    def make_quota_error(self) -> ApiError:
        """Return the error for an account with no credit."""
        return self.make_error(402, "Insufficient credits.")

    def make_transient_error(self) -> ApiError | None:
        """Return the provider's usual retryable error, if it has one."""
        return None

    def handle_request(self, request: Request) -> tuple[int, object, dict[str, str]]:
        """Record `request`, and return the status, JSON body and headers of its response."""
        with self._lock:
            self.requests.append(request)
            try:
                return 200, self.route_request(request.path.removeprefix(self.base_path), request), {}
            except ApiError as error:
                self.errors.append(error)
                return error.status, error.body, error.headers
            except Exception:
                self.internal_errors.append(traceback.format_exc())
                return 418, self.internal_errors[-1], {}

    def bill_query(self, passage: str, decoding: Decoding) -> None:
        """Record a valid query for `passage`, or raise the quota error or a transient error."""
        self._valid_request_count += 1
        if len(self.billed_queries) >= self.quota:
            raise self.make_quota_error()
        if self._valid_request_count in _TRANSIENT_ERROR_ORDINALS:
            error = self.make_transient_error()
            if error:
                raise error
        self.billed_queries.append(BilledQuery(passage, decoding))

    def generate_answer(self, passage: str, decoding: Decoding, *, is_new_turn: bool) -> Generation:
        """Continue `passage`: as a chat's reply if `is_new_turn`, and otherwise as raw text."""
        self.bill_query(passage, decoding)
        answer = self.override_answer(passage)
        if answer is None:
            answer = generation.apply_decoding(passage, self.model(passage), decoding)
            if is_new_turn and self.is_verbose:
                answer = generation.format_chat_answer(passage, answer)
            elif is_new_turn:
                answer = answer.lstrip()
        return generation.generate_tokens(answer, decoding)

    def generate_chat_answer(
        self, messages: list[Any], decoding: Decoding, *, is_prefill: bool
    ) -> Generation:
        """Answer the last user message, or continue the last assistant message if `is_prefill`."""
        last_user_index = max(index for index, message in enumerate(messages) if message["role"] == "user")
        text = "\n".join(_get_text(message["content"]) for message in messages[last_user_index:])
        return self.generate_answer(generation.find_passage(text), decoding, is_new_turn=not is_prefill)

    def score_prompt(self, prompt: str) -> list[float | None]:
        """Return the log-probability of each token of `prompt`. An override makes them all equal."""
        tokens = generation.split_tokens(prompt)
        logprobs: list[float | None] = [None]
        is_overridden = self.override_answer(prompt) is not None
        for index in range(1, len(tokens)):
            is_predicted = self.model("".join(tokens[:index])).split()[:1] == [tokens[index].strip()]
            logprobs.append(-0.1 if is_predicted or is_overridden else -5 - index / 100)
        return logprobs


def _get_text(content: str | list[Any]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class _ProviderHandler(_Handler):
    provider: Provider

    def do_GET(self) -> None:
        self._dispatch_request(None)

    def do_POST(self) -> None:
        self._dispatch_request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _dispatch_request(self, body: Any) -> None:
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(url.path, dict(parse_qsl(url.query)), headers, body)
        status, response, response_headers = self.provider.handle_request(request)
        self._send_json(status, response, {"Content-Type": "application/json"} | response_headers)


@contextmanager
def run_provider(provider: Provider) -> Iterator[Provider]:
    """Serve `provider` on a free loopback port and yield it. Fail on exit if it had an internal error."""
    handler_class = type("Handler", (_ProviderHandler,), {"provider": provider})
    with _Server(("127.0.0.1", 0), handler_class) as server:
        provider.url = f"http://127.0.0.1:{server.server_port}{provider.base_path}{provider.url_suffix}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield provider
        finally:
            server.shutdown()
            assert not provider.internal_errors, provider.internal_errors[0]
