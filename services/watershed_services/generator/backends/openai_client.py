"""The client for OpenAI's API, and for the servers and providers that imitate it."""

import re
from http import HTTPStatus
from typing import Any

import httpx2

from watershed.common.queries import OPENAI_REASONING_OFF_FIELDS, get_prompt_form
from watershed.contracts.v1.tables_pb2 import Response
from watershed.watermark.answers import find_next_word
from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.base import TOP_TOKEN_COUNT
from watershed_services.generator.backends.client import Completion

# The codes with which Azure and OpenAI reject a prompt for its content.
_CONTENT_FILTER_PATTERN = re.compile(r'"code":\s*"(?:content_filter|invalid_prompt)"')


class OpenAIClient(APIClient):
    """A client for the routes /completions and /chat/completions.

    It does not use OpenAI's SDK, which would add about 60% to the CPU time of each query.
    """

    reasoning_off_fields = OPENAI_REASONING_OFF_FIELDS
    short_reasoning_fields = ({"reasoning_effort": "minimal"}, {"reasoning_effort": "low"})
    prefill_styles = ("continue_final_message", "unmarked", "prefix")

    def list_models(self) -> list[str]:
        body = self._send_request("/models").json()
        # Together returns a bare array, and Gemini prefixes each name.
        models = body if isinstance(body, list) else body["data"]
        names = [str(model["id"]) for model in models]
        return names if self.model_name in names else [name.removeprefix("models/") for name in names]

    def build_sampling_fields(self, seed: int) -> dict[str, Any]:
        sampling = self.params.sampling
        return {
            "seed": seed % 2**31,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "presence_penalty": 0,
            "frequency_penalty": 0,
            # The defaults of llama.cpp are not neutral, and vLLM reads its defaults from the model's config.
            "top_k": sampling.top_k,
            "min_p": 0,
            "repeat_penalty": 1,
            "repetition_penalty": 1,
            "samplers": ["temperature", "top_k", "top_p"],
        }

    def fetch_completion(self, prompt: str, seed: int) -> Completion:
        fields = self._build_generation_fields(prompt, seed)
        try:
            body = self._post_chat(prompt, fields) if self.params.chat else self._post_prompt(prompt, fields)
        except httpx2.HTTPStatusError as error:
            is_bad_request = error.response.status_code == HTTPStatus.BAD_REQUEST
            if not (is_bad_request and _CONTENT_FILTER_PATTERN.search(error.response.text)):
                raise
            return Completion(Response(failure="refusal"))
        choice = body["choices"][0]
        if choice.get("finish_reason") == "content_filter" or (choice.get("message") or {}).get("refusal"):
            return Completion(Response(failure="refusal"))
        top_logprobs = _parse_top_logprobs(choice) if self.params.top_logprobs else []
        if not self.params.chat:
            return Completion(self._build_response(choice["text"] or "", top_logprobs))
        completion = self._build_chat_completion(
            prompt,
            choice["message"].get("content"),
            has_reasoning=_reports_reasoning(body),
            is_truncated=choice.get("finish_reason") == "length",
        )
        text = completion.response.text
        if top_logprobs and not completion.has_reasoning and self._starts_with_answer(prompt, text):
            return completion._replace(response=self._build_response(text, top_logprobs))
        return completion

    def fetch_logprobs(self, text: str) -> list[float]:
        token_limit = self.settings.scoring_token_limit
        fields = self._finish_fields({}) | {"max_tokens": token_limit, "echo": True, "logprobs": 1}
        logprobs = _parse_prompt_logprobs(self._post_completion(text, fields), text, token_limit)
        return self._validate_logprobs(logprobs, "Use a server that honours `echo`, such as vLLM")

    def _build_api_headers(self) -> dict[str, str]:
        is_azure = "?api-version=" in self.url
        return self.endpoint.build_headers("api-key" if is_azure else "authorization")

    def _post_prompt(self, prompt: str, fields: dict[str, Any]) -> Any:
        if self.params.top_logprobs:
            fields["logprobs"] = TOP_TOKEN_COUNT
        return self._post_completion(prompt, self._finish_fields(fields))

    def _post_completion(self, prompt: str, fields: dict[str, Any]) -> Any:
        body = {"model": self.model_name, "prompt": prompt, **fields}
        return self._parse_response(self._send_request("/completions", body))

    def _post_chat(self, prompt: str, fields: dict[str, Any]) -> Any:
        messages = self._build_messages(prompt)
        if self.system_instruction:
            messages.insert(0, {"role": "system", "content": self.system_instruction})
        prefill_style = self.settings.prefill_style if get_prompt_form(self.params) == "prefill" else None
        if prefill_style == "continue_final_message":
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        elif prefill_style == "prefix":
            messages[-1]["prefix"] = True
        if self.params.top_logprobs:
            fields |= {"logprobs": True, "top_logprobs": TOP_TOKEN_COUNT}
        body = {"model": self.model_name, "messages": messages, **self._finish_fields(fields)}
        return self._parse_response(self._send_request("/chat/completions", body))

    def _send_request(self, path: str, body: object = None) -> httpx2.Response:
        """Return the successful response to a POST of `body` to `path`, or to a GET if there is no body."""
        base_url, separator, query = self.url.partition("?")
        url = f"{base_url}{path}{separator}{query}"
        method = "POST" if body else "GET"
        return self.http_client.request(method, url, json=body, headers=self._headers).raise_for_status()

    def _starts_with_answer(self, prompt: str, text: str) -> bool:
        """Return whether the first token of `text` continues `prompt`, with no preamble or echo."""
        if get_prompt_form(self.params) == "prefill":
            return True
        next_word = find_next_word(prompt, text)
        return bool(next_word) and text.lstrip().casefold().startswith(next_word)


def _reports_reasoning(body: Any) -> bool:
    """Return whether the chat completion `body` has reasoning in a field of its own or in its usage."""
    message = body["choices"][0]["message"]
    token_counts = (body.get("usage") or {}).get("completion_tokens_details") or {}
    return bool(
        message.get("reasoning") or message.get("reasoning_content") or token_counts.get("reasoning_tokens")
    )


def _parse_prompt_logprobs(body: Any, text: str, token_limit: int) -> list[float | None]:
    """Return the log-probabilities of the prompt `text` in `body`, less up to `token_limit` new tokens."""
    # Together returns the prompt separately.
    is_separate = isinstance(body.get("prompt"), list) and body["prompt"]
    echo = body["prompt"][0] if is_separate else body["choices"][0]
    logprobs = (echo.get("logprobs") or {}).get("token_logprobs") or []
    if is_separate or not token_limit:
        return logprobs if echo["text"].strip() == text.strip() else []
    generated_count = (body.get("usage") or {}).get("completion_tokens", token_limit)
    return logprobs[: len(logprobs) - generated_count] if echo["text"].startswith(text) else []


def _parse_top_logprobs(choice: Any) -> list[tuple[str, float]]:
    """Return the most likely tokens at the first position of `choice`, with their log-probabilities."""
    logprobs = choice.get("logprobs") or {}
    # llama.cpp uses the chat format for completions too.
    chat_positions = logprobs.get("content")
    if chat_positions:
        return [(entry["token"], entry["logprob"]) for entry in chat_positions[0].get("top_logprobs") or ()]
    positions = logprobs.get("top_logprobs")
    if not positions or not positions[0]:
        return []
    return list(positions[0].items())
