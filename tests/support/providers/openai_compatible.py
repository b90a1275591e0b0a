"""The routes of the OpenAI API, with a hook for each deviation that a provider has."""

from typing import Any

from openai.types import Completion, Model, completion_create_params
from openai.types.chat import ChatCompletion
from openai.types.chat import completion_create_params as chat_create_params
from pydantic import ValidationError

from tests.support.providers.base import ApiError, Provider, Request
from tests.support.providers.generation import Decoding, Generation, get_top_logprobs, split_tokens
from tests.support.providers.schemas import validate_json

CHAT_REQUEST_SCHEMA = chat_create_params.CompletionCreateParamsNonStreaming
_COMPLETION_REQUEST_SCHEMA = completion_create_params.CompletionCreateParamsNonStreaming
_DEFAULT_COMPLETION_TOKENS = 16
_DEFAULT_CHAT_TOKENS = 4096
_MAX_TOP_LOGPROBS = 20


class OpenAICompatible(Provider):
    """A chat-only server that ignores unknown fields, and starts a new turn after an assistant message."""

    has_completion_route = False
    has_top_logprobs = False
    has_prompt_logprobs = False
    min_token_limit = 1

    def list_model_names(self) -> list[str]:
        """Return the names that /models lists."""
        return ["another-model", self.model_name]

    def get_served_name(self) -> str:
        """Return the `model` of a response."""
        return self.model_name

    def check_request(self, body: Any) -> None:
        """Raise ApiError if the provider rejects `body`, which matches OpenAI's schema."""

    def is_prefill(self, body: Any) -> bool:
        """Return whether the model continues the last message of `body`."""
        return False

    def has_reasoning(self, body: Any) -> bool:
        """Return whether the model reasons before it answers `body`."""
        return False

    def get_token_limit(self, body: Any) -> int | None:
        """Return the token limit that `body` sets."""
        return body.get("max_completion_tokens", body.get("max_tokens"))

    def get_repetition_penalty(self, body: Any) -> float:
        """Return the repetition penalty that applies to `body`."""
        return 1

    def format_message(self, generation: Generation) -> dict[str, Any]:
        """Return the fields of the assistant's message."""
        return {"content": generation.answer}

    def validate_chat_response(self, response: Any) -> None:
        """Raise ValidationError if `response` violates the provider's schema."""
        validate_json(ChatCompletion, response)

    def make_error(self, status: int, message: str, **fields: str | None) -> ApiError:
        error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
        return ApiError(status, {"error": error | fields})

    def make_token_limit_error(self, token_limit: int) -> ApiError:
        """Return the error for a `token_limit` below `min_token_limit`."""
        message = (
            "Invalid 'max_tokens': integer below minimum value. "
            f"Expected a value >= {self.min_token_limit}, but got {token_limit} instead."
        )
        return self.make_error(400, message, param="max_tokens", code="integer_below_min_value")

    def make_route_error(self, route: str) -> ApiError:
        """Return the error for a `route` that does not serve the model."""
        return self.make_error(404, "Not Found")

    def route_request(self, route: str, request: Request) -> object:
        if route == "/models" and request.body is None:
            return self._list_models()
        if route == "/chat/completions" and request.body:
            self._validate_request(CHAT_REQUEST_SCHEMA, request.body)
            return self.create_chat_completion(request.body)
        if route == "/completions" and request.body and self.has_completion_route:
            self._validate_request(_COMPLETION_REQUEST_SCHEMA, request.body)
            return self.create_completion(request.body)
        raise self.make_route_error(route)

    def create_chat_completion(self, body: Any) -> dict[str, Any]:
        """Return the response of /chat/completions."""
        is_prefill = self.is_prefill(body)
        has_reasoning = self.has_reasoning(body) and not is_prefill
        decoding = self.get_decoding(body, _DEFAULT_CHAT_TOKENS, has_reasoning=has_reasoning)
        generation = self.generate_chat_answer(body["messages"], decoding, is_prefill=is_prefill)
        message = {"role": "assistant"} | self.format_message(generation)
        choice = {"message": message, "logprobs": None}
        if self.has_top_logprobs and body.get("logprobs"):
            tokens = split_tokens(message["content"] or "")
            top_count = body.get("top_logprobs") or 0
            choice["logprobs"] = {"content": [_format_token_logprobs(token, top_count) for token in tokens]}
        response = self._format_response("chat.completion", choice, generation, str(body["messages"]))
        self.validate_chat_response(response)
        return response

    def create_completion(self, body: Any) -> dict[str, Any]:
        """Return the response of /completions."""
        prompt = body["prompt"]
        generation = self.generate_completion(body)
        choice = {"text": generation.answer, "logprobs": None}
        if self.has_top_logprobs and body.get("logprobs") is not None:
            tokens = generation.answer_tokens
            choice["logprobs"] = {
                "tokens": tokens,
                "token_logprobs": [-0.1] * len(tokens),
                "top_logprobs": [get_top_logprobs(token, body["logprobs"]) for token in tokens],
            }
        response = self._format_response("text_completion", choice, generation, prompt)
        # The schema omits the null that every server returns for the first token of an echoed prompt.
        validate_json(Completion, response)
        if self.has_prompt_logprobs and body.get("echo"):
            self.add_echo(response, prompt)
        return response

    def generate_completion(self, body: Any) -> Generation:
        """Continue the prompt of a request to /completions."""
        decoding = self.get_decoding(body, _DEFAULT_COMPLETION_TOKENS)
        return self.generate_answer(body["prompt"], decoding, is_new_turn=False)

    def add_echo(self, response: Any, prompt: str) -> None:
        """Prepend `prompt` and its log-probabilities to the generated ones in `response`."""
        (choice,) = response["choices"]
        choice["text"] = prompt + choice["text"]
        logprobs = choice["logprobs"]
        if logprobs:
            prompt_tokens = split_tokens(prompt)
            tokens = prompt_tokens + logprobs["tokens"]
            logprobs["tokens"] = tokens
            logprobs["token_logprobs"][:0] = self.score_prompt(prompt)
            logprobs["top_logprobs"][:0] = [None] * len(prompt_tokens)
            logprobs["text_offset"] = [len("".join(tokens[:index])) for index in range(len(tokens))]

    def get_decoding(self, body: Any, default_token_limit: int, *, has_reasoning: bool = False) -> Decoding:
        """Return the settings of `body`, with the server's defaults."""
        token_limit = self.get_token_limit(body)
        return Decoding(
            max_tokens=default_token_limit if token_limit is None else token_limit,
            is_greedy=body.get("temperature") == 0,
            repetition_penalty=self.get_repetition_penalty(body),
            has_reasoning=has_reasoning,
        )

    def _list_models(self) -> object:
        models = [
            {"id": name, "object": "model", "created": 1, "owned_by": "system"}
            for name in self.list_model_names()
        ]
        for model in models:
            validate_json(Model, model)
        return {"object": "list", "data": models}

    def _validate_request(self, schema: type, body: Any) -> None:
        try:
            validate_json(schema, body)
        except ValidationError as error:
            raise self.make_error(400, str(error)) from error
        if body["model"] != self.model_name:
            raise self.make_error(404, f"The model `{body['model']}` does not exist.")
        self.check_request(body)
        if (body.get("top_logprobs") or 0) > _MAX_TOP_LOGPROBS:
            raise self.make_error(400, "Invalid value for 'top_logprobs': must be less than or equal to 20.")
        token_limit = self.get_token_limit(body)
        if token_limit is not None and token_limit < self.min_token_limit:
            raise self.make_token_limit_error(token_limit)

    def _format_response(self, kind: str, choice: Any, generation: Generation, prompt: str) -> dict[str, Any]:
        prompt_token_count = len(split_tokens(prompt))
        finish_reason = "length" if generation.is_truncated else "stop"
        return {
            "id": f"cmpl-{len(self.requests)}",
            "object": kind,
            "created": 1,
            "model": self.get_served_name(),
            "choices": [choice | {"index": 0, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": prompt_token_count,
                "completion_tokens": generation.token_count,
                "total_tokens": prompt_token_count + generation.token_count,
            },
        }


def _format_token_logprobs(token: str, top_count: int) -> dict[str, Any]:
    top_logprobs = [
        {"token": alternative, "logprob": logprob, "bytes": None}
        for alternative, logprob in get_top_logprobs(token, top_count).items()
    ]
    return {"token": token, "logprob": -0.1, "bytes": None, "top_logprobs": top_logprobs}


def ends_with_assistant(body: Any) -> bool:
    """Return whether the last message of `body` is the assistant's."""
    return "messages" in body and body["messages"][-1]["role"] == "assistant"
