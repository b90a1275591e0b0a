"""Stand-ins for hosted APIs that imitate OpenAI's: Gemini, OpenRouter, Mistral, Together and a gateway."""

from typing import Any

from tests.support.providers.base import ApiError
from tests.support.providers.generation import Generation, split_tokens
from tests.support.providers.openai_compatible import OpenAICompatible, ends_with_assistant

_COMMON_FIELDS = frozenset({"model", "messages", "max_tokens", "temperature", "top_p", "n", "stop", "stream"})


class Gemini(OpenAICompatible):
    """Lists `models/NAME`, rejects `seed`, reasons by default, and wraps each error in a list."""

    model_name = "gemini-2.5-flash"
    base_path = "/v1beta/openai"
    url_suffix = "/"
    accepted_fields = _COMMON_FIELDS | {"max_completion_tokens", "reasoning_effort", "presence_penalty"}

    def list_model_names(self) -> list[str]:
        return ["models/gemini-2.5-pro", f"models/{self.model_name}"]

    def has_reasoning(self, body: Any) -> bool:
        return body.get("reasoning_effort") != "none"

    def check_request(self, body: Any) -> None:
        violations = [
            f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
            for name in sorted(body.keys() - self.accepted_fields)
        ]
        if violations:
            raise self.make_error(400, "\n".join(violations))

    def format_message(self, generation: Generation) -> dict[str, Any]:
        return {"content": generation.answer} if generation.answer else {}

    def make_error(self, status: int, message: str, **fields: Any) -> ApiError:
        status_name = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}[status]
        error = {
            "code": status,
            "message": message,
            "status": status_name,
            "details": fields.get("details", []),
        }
        return ApiError(status, [{"error": error}])

    def make_transient_error(self) -> ApiError:
        # A limit for one minute has the same message as OpenAI's spent quota.
        message = "You exceeded your current quota, please check your plan and billing details."
        violation = {"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}
        details = [
            {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
            {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.005s"},
        ]
        return self.make_error(429, message, details=details)


class OpenRouter(OpenAICompatible):
    """Does not list `:nitro` names, templates /completions, and reports upstream errors with status 200."""

    model_name = "meta-llama/llama-3.3-70b-instruct:nitro"
    base_path = "/api/v1"
    has_completion_route = True

    def list_model_names(self) -> list[str]:
        return ["openai/gpt-4.1", self.get_served_name()]

    def get_served_name(self) -> str:
        return self.model_name.removesuffix(":nitro")

    def is_prefill(self, body: Any) -> bool:
        return ends_with_assistant(body)

    def generate_completion(self, body: Any) -> Generation:
        return self.generate_answer(body["prompt"], self.get_decoding(body, 4096), is_new_turn=True)

    def make_error(self, status: int, message: str, **fields: str | None) -> ApiError:
        return ApiError(status, {"error": {"code": status, "message": message}})

    def make_transient_error(self) -> ApiError:
        error = {"code": 502, "message": "Provider returned error"}
        if not any(previous_error.status == 200 for previous_error in self.errors):
            return ApiError(200, {"error": error})
        message = {"role": "assistant", "content": ""}
        choice = {"index": 0, "message": message, "finish_reason": "error", "error": error}
        return ApiError(200, {"model": self.get_served_name(), "choices": [choice]})


class Mistral(OpenAICompatible):
    """Rejects unknown fields with 422, needs `prefix` for prefill, and returns `content` as chunks."""

    model_name = "magistral-medium-latest"
    accepted_fields = _COMMON_FIELDS | {"random_seed", "presence_penalty", "frequency_penalty", "prompt_mode"}

    def has_reasoning(self, body: Any) -> bool:
        return True

    def is_prefill(self, body: Any) -> bool:
        return ends_with_assistant(body)

    def check_request(self, body: Any) -> None:
        violations = [
            {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}
            for name in sorted(body.keys() - self.accepted_fields)
        ]
        if violations:
            raise self.make_error(422, {"detail": violations})
        if ends_with_assistant(body) and not body["messages"][-1].get("prefix"):
            message = (
                "Expected last role User or Tool (or Assistant with prefix True) for serving "
                "but got assistant"
            )
            raise self.make_error(400, message)
        if body.get("temperature") == 0 and body.get("top_p", 1) != 1:
            raise self.make_error(400, "top_p must be 1 when using greedy sampling.")

    def create_chat_completion(self, body: Any) -> dict[str, Any]:
        response = super().create_chat_completion(body)
        message = response["choices"][0]["message"]
        reasoning = message.pop("reasoning")
        # The response repeats a prefix.
        prefix = body["messages"][-1]["content"] if self.is_prefill(body) else ""
        text = prefix + message["content"]
        chunks = (
            [{"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}] if reasoning else []
        )
        message["content"] = chunks + ([{"type": "text", "text": text}] if text else [])
        return response

    def format_message(self, generation: Generation) -> dict[str, Any]:
        return {"content": generation.answer, "reasoning": generation.reasoning}

    def make_error(self, status: int, message: Any, **fields: str | None) -> ApiError:
        body = {"object": "error", "message": message, "type": "invalid_request_error", "param": None}
        return ApiError(status, body)

    def make_route_error(self, route: str) -> ApiError:
        return ApiError(404, {"message": "no Route matched with those values"})


class Together(OpenAICompatible):
    """Lists models as a bare array, and returns a prompt's log-probabilities under `prompt`."""

    model_name = "meta-llama/Meta-Llama-3.1-8B"
    has_completion_route = True
    has_top_logprobs = True
    has_prompt_logprobs = True

    def route_request(self, route: str, request: Any) -> object:
        response = super().route_request(route, request)
        return response["data"] if route == "/models" else response

    def add_echo(self, response: Any, prompt: str) -> None:
        logprobs = {"tokens": split_tokens(prompt), "token_logprobs": self.score_prompt(prompt)}
        has_logprobs = response["choices"][0]["logprobs"] is not None
        response["prompt"] = [{"text": prompt, "logprobs": logprobs if has_logprobs else None}]


class Gateway(OpenAICompatible):
    """Translates a chat to OpenAI's Responses API, whose minimum token limit is 16."""

    min_token_limit = 16

    def make_token_limit_error(self, token_limit: int) -> ApiError:
        message = (
            "Invalid 'max_output_tokens': integer below minimum value. "
            f"Expected a value >= 16, but got {token_limit} instead."
        )
        return self.make_error(400, message, param="max_output_tokens", code="integer_below_min_value")
