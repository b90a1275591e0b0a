"""The client for Hugging Face's Text Generation Inference."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import httpx2
from huggingface_hub import InferenceClient, get_session
from huggingface_hub.errors import InferenceTimeoutError, TextGenerationError

from watershed_services.generator.backends.base import PROBE_TEXT, TOP_TOKEN_COUNT
from watershed_services.generator.backends.client import Completion, ServerClient

# These bound the values that an untrusted server reports.
_MAX_MODEL_NAME_LENGTH = 300
_MAX_CONCURRENCY = 10_000
# Batching changes the last digits of a log-probability.
_LOGPROB_TOLERANCE = 1e-3


class TGIIdentity(NamedTuple):
    """The metadata that a TGI server reports."""

    # The model's id, with its revision if it has one.
    model_name: str
    max_concurrent_requests: int


class TGIClient(ServerClient):
    """A client for TGI's own routes, which complete and score raw text."""

    request_errors = (TextGenerationError, InferenceTimeoutError)

    def fetch_info(self) -> Any:
        """Return the JSON response of the server's `/info` route."""
        headers = self.endpoint.build_headers("authorization")
        return self.http_client.get(f"{self.url}/info", headers=headers).raise_for_status().json()

    def fetch_identity(self) -> TGIIdentity:
        """Return the model name and the concurrency limit that the server reports."""
        info = self.fetch_info()
        name_parts = [part for part in (info["model_id"], info.get("model_sha")) if part]
        model_name = self.endpoint.redact_api_key(" at ".join(name_parts))
        concurrency = int(info.get("max_concurrent_requests", 0))
        return TGIIdentity(model_name[:_MAX_MODEL_NAME_LENGTH], min(concurrency, _MAX_CONCURRENCY))

    def ignores_adapter(self, adapter_id: str) -> bool:
        """Return whether the server generates the same tokens with `adapter_id` as with the base model.

        TGI silently uses the base model for an adapter that it has not loaded.
        """
        adapter_tokens = self._generate_probe_tokens(adapter_id)
        base_tokens = self._generate_probe_tokens("")
        if len(adapter_tokens) != len(base_tokens):
            return False
        return all(
            adapter_token.id == base_token.id
            and abs(adapter_token.logprob - base_token.logprob) < _LOGPROB_TOLERANCE
            for adapter_token, base_token in zip(adapter_tokens, base_tokens, strict=True)
        )

    def fetch_completion(self, prompt: str, seed: int) -> Completion:
        output = self._generate_text(prompt, self.model_name, **self._build_sampling_settings(seed))
        top_logprobs = []
        if output.details and output.details.top_tokens:
            top_logprobs = [(token["text"], token["logprob"]) for token in output.details.top_tokens[0]]
        return Completion(self._build_response(output.generated_text, top_logprobs))

    def fetch_logprobs(self, text: str) -> list[float]:
        output = self._generate_text(text, self.model_name, max_new_tokens=1, decoder_input_details=True)
        logprobs = [token.logprob for token in output.details.prefill or ()]
        return self._validate_logprobs(logprobs, "Start it with --enable-prefill-logprobs")

    def _build_sampling_settings(self, seed: int) -> dict[str, object]:
        sampling = self.params.sampling
        settings: dict[str, object] = {}
        if sampling.temperature:
            # TGI rejects the neutral values, which it uses when a setting is absent.
            settings = {
                "do_sample": True,
                "temperature": sampling.temperature,
                "top_k": sampling.top_k or None,
                "top_p": sampling.top_p if sampling.top_p < 1 else None,
                "seed": seed or 1,
            }
        settings["max_new_tokens"] = self.params.max_new_tokens
        if self.params.top_logprobs:
            settings["top_n_tokens"] = TOP_TOKEN_COUNT
        return settings

    def _generate_probe_tokens(self, adapter_id: str) -> list[Any]:
        return list(self._generate_text(PROBE_TEXT, adapter_id, max_new_tokens=4).details.tokens)

    def _generate_text(self, prompt: str, adapter_id: str, **settings: Any) -> Any:
        timeout = self.http_client.timeout.read
        headers = dict(self.params.server.foreign.headers)
        with InferenceClient(
            self.url, token=self.endpoint.api_key, timeout=timeout, headers=headers
        ) as inference_client:
            return inference_client.text_generation(
                prompt, details=True, return_full_text=False, adapter_id=adapter_id or None, **settings
            )


class _ServerRequestHooks:
    """Hooks of the Hub's process-wide HTTP session, for the requests that it sends to `server_urls`."""

    def __init__(self, session: httpx2.Client) -> None:
        # One entry for each open client.
        self.server_urls: list[str] = []
        self._hub_hooks = session.event_hooks["request"]
        session.event_hooks["request"] = [self._prepare_request]
        session.event_hooks["response"].append(self._remove_redirect)

    def _is_for_server(self, request: httpx2.Request) -> bool:
        return str(request.url).startswith(tuple(self.server_urls))

    def _prepare_request(self, request: httpx2.Request) -> None:
        if self._is_for_server(request):
            request.headers.pop("cookie", None)
            return
        for hook in self._hub_hooks:
            hook(request)

    def _remove_redirect(self, response: httpx2.Response) -> None:
        if self._is_for_server(response.request):
            response.headers.pop("location", None)


_hooks_by_session: WeakKeyDictionary[httpx2.Client, _ServerRequestHooks] = WeakKeyDictionary()
_hooks_lock = threading.Lock()


@contextmanager
def isolate_from_hub(url: str) -> Iterator[None]:
    """Make the Hub's HTTP session send requests to `url` with no cookies, redirects or hooks of the Hub's.

    In offline mode those hooks reject every address. The session's cookies are shared by all tenants.
    """
    session = get_session()
    with _hooks_lock:
        if session not in _hooks_by_session:
            _hooks_by_session[session] = _ServerRequestHooks(session)
        hooks = _hooks_by_session[session]
    hooks.server_urls.append(url)
    try:
        yield
    finally:
        hooks.server_urls.remove(url)
