"""The base class of the clients that send single queries to a model server."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple

import httpx2

from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Response
from watershed_services.generator.backends.endpoint import Endpoint
from watershed_services.generator.backends.request_settings import RequestSettings
from watershed_services.generator.backends.server_errors import QueryRejectedError

# These bound the values that an untrusted server returns.
_MAX_RESPONSE_LENGTH = 20_000
_MIN_LOGPROB = -1e4


class Completion(NamedTuple):
    """A response, with the metadata that a probe needs."""

    response: Response
    has_reasoning: bool = False
    # Whether generation stopped at the token limit.
    is_truncated: bool = False


class ServerClient(ABC):
    """A client for `params.server`. Its methods do not retry: pass them to `endpoint.call_with_retries`."""

    # The exceptions that the client's library raises if a request fails, besides those of httpx2.
    request_errors: ClassVar[tuple[type[Exception], ...]] = ()

    def __init__(
        self, params: GenerateParams, http_client: httpx2.Client, thread_pool: ThreadPoolExecutor
    ) -> None:
        self.params = params
        self.url = params.server.url
        self.http_client = http_client
        self.thread_pool = thread_pool
        self.endpoint = Endpoint(params.server, self.request_errors)
        foreign = params.server.foreign
        self.settings = RequestSettings.model_validate_json(foreign.request_settings_json or "{}")
        self.extra_body: dict[str, Any] = json.loads(foreign.extra_body_json or "{}")
        # The model or adapter to request.
        self.model_name = ""
        # The model name that the server must report. If it is empty, any name is accepted.
        self.expected_model_name = ""

    @property
    def is_reproducible(self) -> bool:
        """Whether the same model normally repeats its completion of a prompt."""
        return True

    @abstractmethod
    def fetch_completion(self, prompt: str, seed: int) -> Completion:
        """Return the server's completion of `prompt`, sampled with `seed`."""

    @abstractmethod
    def fetch_logprobs(self, text: str) -> list[float]:
        """Return the log-probability of every token of `text` except the first."""

    def _build_response(self, text: str, top_logprobs: Iterable[tuple[str, float | None]] = ()) -> Response:
        """Return a response with the sanitized `text` and the finite entries of `top_logprobs`."""
        logprob_by_token = {
            self._sanitize_text(token): logprob
            for token, logprob in top_logprobs
            if logprob is not None and math.isfinite(logprob)
        }
        return Response(
            text=self._sanitize_text(text),
            top_tokens=logprob_by_token.keys(),
            top_logprobs=logprob_by_token.values(),
        )

    def _sanitize_text(self, text: str) -> str:
        """Return `text` truncated to the length limit, with the API key and lone surrogates replaced."""
        truncated_text = self.endpoint.redact_api_key(text)[:_MAX_RESPONSE_LENGTH]
        return truncated_text.encode(errors="replace").decode()

    def _validate_logprobs(self, logprobs: Sequence[float | None], hint: str) -> list[float]:
        """Return `logprobs` without the first token's, clamped to the range from `_MIN_LOGPROB` to 0.

        A server that cannot score a prompt returns a successful response that omits the values. In that case
        this raises an error that includes `hint`.
        """
        if len(logprobs) < 2 or None in logprobs[1:]:
            raise QueryRejectedError(
                f"{self.url} returned a response without prompt log-probabilities. "
                f"{hint}, or set `logprobs: false` for this server.",
                "response without prompt log-probabilities",
            )
        return [max(_MIN_LOGPROB, min(0.0, logprob)) for logprob in logprobs[1:] if logprob is not None]
