"""The client for Anthropic's Messages API."""

from functools import cached_property
from itertools import islice
from typing import Any

import anthropic
import httpx2

from watershed.common.queries import ANTHROPIC_REASONING_OFF_FIELDS
from watershed.contracts.v1.tables_pb2 import Response
from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.client import Completion

# The version of the response format that this client parses.
_API_VERSION = "2023-06-01"
# The SDK reads this header back from a request, to decide whether to parse its response.
_RAW_RESPONSE_HEADER = "x-stainless-raw-response"
_MAX_LISTED_MODELS = 200
_TRUNCATION_REASONS = ("max_tokens", "model_context_window_exceeded")


class AnthropicClient(APIClient):
    """A client for the Messages API, which has only chats and no log-probabilities."""

    request_errors = (anthropic.APIError,)
    reasoning_off_fields = ANTHROPIC_REASONING_OFF_FIELDS
    short_reasoning_fields = ({"output_config": {"effort": "low"}},)
    prefill_styles = ("unmarked",)

    @cached_property
    def _sdk(self) -> anthropic.Anthropic:
        self.http_client.event_hooks["request"] = [self._replace_headers]
        return anthropic.Anthropic(
            api_key=self.endpoint.api_key,
            base_url=self.url,
            http_client=self.http_client,
            timeout=self.http_client.timeout,
            max_retries=0,
            open_telemetry=False,
        )

    def list_models(self) -> list[str]:
        return [str(model.id) for model in islice(self._sdk.models.list(), _MAX_LISTED_MODELS)]

    def build_sampling_fields(self, seed: int) -> dict[str, Any]:
        # The API has no seed, and rejects `top_p` beside `temperature`.
        return {"temperature": self.params.sampling.temperature}

    def fetch_completion(self, prompt: str, seed: int) -> Completion:
        fields = self._build_generation_fields(prompt, seed)
        fields["system"] = self.system_instruction or None
        raw_response = self._sdk.messages.with_raw_response.create(
            model=self.model_name,
            messages=self._build_messages(prompt),
            max_tokens=fields["max_tokens"],
            extra_body=self._finish_fields(fields),
        )
        message = self._parse_response(raw_response.http_response)
        if message.get("stop_reason") == "refusal":
            return Completion(Response(failure="refusal"))
        is_truncated = message.get("stop_reason") in _TRUNCATION_REASONS
        return self._build_chat_completion(prompt, message["content"], is_truncated=is_truncated)

    def fetch_logprobs(self, text: str) -> list[float]:
        return self._validate_logprobs([], "Use a server that scores prompts, such as vLLM")

    def _replace_headers(self, request: httpx2.Request) -> None:
        """Remove the headers that the SDK adds from its environment variables, which may be credentials."""
        headers = {"host": request.url.netloc.decode(), **self.http_client.headers, **self._headers}
        if _RAW_RESPONSE_HEADER in request.headers:
            headers[_RAW_RESPONSE_HEADER] = request.headers[_RAW_RESPONSE_HEADER]
        if request.content:
            headers["content-length"] = str(len(request.content))
        request.headers = httpx2.Headers(headers)

    def _build_api_headers(self) -> dict[str, str]:
        headers = {"anthropic-version": _API_VERSION, "content-type": "application/json"}
        return headers | self.endpoint.build_headers("x-api-key")
