"""The logic that the clients of OpenAI's and Anthropic's APIs share."""

from abc import abstractmethod
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import httpx2

from watershed.common.queries import build_chat_messages, get_max_answer_tokens, get_prompt_form
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.watermark.answers import strip_reasoning
from watershed_services.generator.backends.client import Completion, ServerClient
from watershed_services.generator.backends.request_settings import MIN_PORTABLE_TOKEN_LIMIT, PrefillStyle
from watershed_services.generator.backends.server_errors import QueryRejectedError, raise_for_embedded_error

# This bounds a value that an untrusted server returns.
_MAX_MODEL_NAME_LENGTH = 200


class APIClient(ServerClient):
    """A client for an API that has a chat route, and whose accepted request fields vary by model."""

    # Alternative sets of request fields that disable reasoning, and that shorten it.
    reasoning_off_fields: ClassVar[tuple[dict[str, Any], ...]]
    short_reasoning_fields: ClassVar[tuple[dict[str, Any], ...]]
    prefill_styles: ClassVar[tuple[PrefillStyle, ...]]

    def __init__(
        self, params: GenerateParams, http_client: httpx2.Client, thread_pool: ThreadPoolExecutor
    ) -> None:
        super().__init__(params, http_client, thread_pool)
        self.system_instruction = ""
        # The model name in the most recent response.
        self.last_model_name = ""
        self._headers = self._build_api_headers()

    @property
    def is_sampled(self) -> bool:
        """Whether a request for greedy decoding is sent without a temperature of 0."""
        return bool(self._finish_fields({"temperature": 0}).get("temperature", 1))

    @property
    def is_reproducible(self) -> bool:
        if self.is_sampled or self._get_reasoning_tokens():
            return False
        # Hosted chat APIs honour a seed only approximately.
        has_seed = not self.params.chat and "seed" not in self.settings.omitted_fields
        return has_seed or not self.params.sampling.temperature

    @abstractmethod
    def list_models(self) -> list[str]:
        """Return the names of the models that the server lists."""

    @abstractmethod
    def build_sampling_fields(self, seed: int) -> dict[str, Any]:
        """Return every field that sets `params.sampling` and `seed`, including those that are omitted."""

    @abstractmethod
    def _build_api_headers(self) -> dict[str, str]:
        """Return the headers that the API requires, and the user's. Their names are in lower case."""

    def _get_reasoning_tokens(self) -> int:
        is_new_turn = get_prompt_form(self.params) in {"instruction", "question"}
        return self.settings.reasoning_tokens if is_new_turn else 0

    def _build_generation_fields(self, prompt: str, seed: int) -> dict[str, Any]:
        """Return the fields of a request for `prompt`, except the prompt itself and the user's fields."""
        settings = self.settings
        answer_tokens = get_max_answer_tokens(
            prompt, self.params.max_new_tokens, get_prompt_form(self.params)
        )
        min_token_limit = MIN_PORTABLE_TOKEN_LIMIT if self.params.chat else settings.min_token_limit
        token_limit = max(answer_tokens + self._get_reasoning_tokens(), min_token_limit)
        fields = self.build_sampling_fields(seed) | {settings.token_limit_field: token_limit}
        return fields | settings.reasoning_fields

    def _finish_fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return `fields` less those that the server rejects, plus the user's. Null removes a field."""
        accepted_fields = {name: fields[name] for name in fields if name not in self.settings.omitted_fields}
        return {
            name: value for name, value in (accepted_fields | self.extra_body).items() if value is not None
        }

    def _build_messages(self, prompt: str) -> list[Any]:
        return build_chat_messages(prompt, get_prompt_form(self.params))

    def _parse_response(self, response: httpx2.Response) -> Any:
        """Return the JSON body of `response`, after checking it for an error and for the expected model."""
        body = response.json()
        raise_for_embedded_error(response, body)
        reported_name = self._sanitize_text(str(body.get("model", self.model_name)))[:_MAX_MODEL_NAME_LENGTH]
        self.last_model_name = reported_name
        if self.expected_model_name and reported_name != self.expected_model_name:
            raise QueryRejectedError(
                f"{self.url} reported the model {reported_name!r}, expected {self.expected_model_name!r}. "
                "Configure the server to serve the expected model.",
                f"response from another model: {reported_name}",
            )
        return body

    def _build_chat_completion(
        self,
        prompt: str,
        content: str | list[Any] | None,
        *,
        has_reasoning: bool = False,
        is_truncated: bool,
    ) -> Completion:
        """Return the completion of `prompt` in a message's `content`, which is text or a list of chunks."""
        chunks: list[Any] = (
            content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
        )
        full_text = ""
        for chunk in chunks:
            if chunk["type"] == "text":
                full_text += chunk["text"]
            else:
                has_reasoning |= "thinking" in chunk["type"]
        text = strip_reasoning(full_text)
        # If the opening tag is in the chat template, reasoning that uses the whole budget has no tag at all.
        if is_truncated and self._get_reasoning_tokens() and not has_reasoning and text == full_text:
            text = ""
        # Hidden reasoning is visible only as tokens that produce no text.
        has_reasoning |= text != full_text or (is_truncated and not text)
        if get_prompt_form(self.params) == "prefill":
            # Mistral and llama.cpp repeat the prefill.
            text = text.removeprefix(prompt.rstrip())
        return Completion(self._build_response(text), has_reasoning, is_truncated)
