"""Stand-ins for Anthropic's Messages API."""

from typing import Any

from anthropic.types import ErrorResponse, Message, ModelInfo
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from pydantic import ValidationError

from tests.support.providers.base import ApiError, Provider, Request
from tests.support.providers.generation import Decoding, split_tokens
from tests.support.providers.openai_compatible import ends_with_assistant
from tests.support.providers.schemas import get_field_names, validate_json

# The SDK no longer has these fields, but the API accepts them for older models.
_SAMPLING_FIELDS = ("temperature", "top_p", "top_k")
_ERROR_TYPES = {400: "invalid_request_error", 404: "not_found_error", 529: "overloaded_error"}
# The server may return fewer models than `limit`. The suspect is on the second page.
_MAX_PAGE_SIZE = 2


class Anthropic(Provider):
    """An older model, which accepts prefill, and either `temperature` or `top_p`."""

    url_option = "anthropic"
    base_path = ""
    model_name = "claude-sonnet-4-5-20250929"

    def check_model_parameters(self, body: Any) -> None:
        """Raise ApiError if this model does not support `body`."""
        if "temperature" in body and "top_p" in body:
            message = (
                "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
            )
            raise self.make_error(400, message)
        if ends_with_assistant(body) and str(body["messages"][-1]["content"])[-1:].isspace():
            raise self.make_error(
                400, "messages: final assistant content cannot end with trailing whitespace"
            )

    def has_reasoning(self, body: Any) -> bool:
        """Return whether the model thinks before it answers `body`."""
        return body.get("thinking", {}).get("type") == "enabled"

    def make_error(self, status: int, message: str) -> ApiError:
        body = {"type": "error", "error": {"type": _ERROR_TYPES[status], "message": message}}
        validate_json(ErrorResponse, body)
        return ApiError(status, body)

    def make_quota_error(self) -> ApiError:
        message = (
            "Your credit balance is too low to access the Anthropic API. "
            "Please go to Plans & Billing to upgrade or purchase credits."
        )
        return self.make_error(400, message)

    def make_transient_error(self) -> ApiError:
        return self.make_error(529, "Overloaded")

    def route_request(self, route: str, request: Request) -> object:
        if "anthropic-version" not in request.headers:
            raise self.make_error(400, "anthropic-version: header is required")
        if route == "/v1/models":
            return self._list_models(request.query.get("after_id"))
        if route == f"/v1/models/{self.model_name}":
            return _describe_model(self.model_name)
        if route == "/v1/messages" and request.body:
            self._validate_request(request.body)
            return self._create_message(request.body)
        raise self.make_error(404, "Not found")

    def _list_models(self, after_id: str | None) -> object:
        names = ["claude-a", "claude-b", self.model_name]
        start_index = names.index(after_id) + 1 if after_id else 0
        page = names[start_index : start_index + _MAX_PAGE_SIZE]
        models = list(map(_describe_model, page))
        return {"data": models, "first_id": page[0], "last_id": page[-1], "has_more": page[-1] != names[-1]}

    def _validate_request(self, body: Any) -> None:
        try:
            validate_json(MessageCreateParamsNonStreaming, body)
        except ValidationError as error:
            raise self.make_error(400, str(error)) from error
        unknown_fields = body.keys() - get_field_names(MessageCreateParamsNonStreaming) - {*_SAMPLING_FIELDS}
        if unknown_fields:
            raise self.make_error(400, f"{min(unknown_fields)}: Extra inputs are not permitted")
        if body["model"] != self.model_name:
            raise self.make_error(404, f"model: {body['model']}")
        if body["messages"][0]["role"] == "system":
            message = (
                'messages: Unexpected role "system". The Messages API accepts a top-level `system` parameter.'
            )
            raise self.make_error(400, message)
        self.check_model_parameters(body)

    def _create_message(self, body: Any) -> object:
        is_greedy = body.get("temperature") == 0
        decoding = Decoding(body["max_tokens"], is_greedy, has_reasoning=self.has_reasoning(body))
        generation = self.generate_chat_answer(
            body["messages"], decoding, is_prefill=ends_with_assistant(body)
        )
        content = []
        if generation.reasoning:
            content.append({"type": "thinking", "thinking": generation.reasoning, "signature": "c2ln"})
        if generation.answer:
            content.append({"type": "text", "text": generation.answer})
        input_token_count = len(split_tokens(str(body["messages"])))
        response = {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": self.model_name,
            "content": content,
            "stop_reason": "max_tokens" if generation.is_truncated else "end_turn",
            "usage": {"input_tokens": input_token_count, "output_tokens": generation.token_count},
        }
        validate_json(Message, response)
        return response


class AnthropicNewest(Anthropic):
    """A model that rejects sampling settings and prefill, and always thinks within `max_tokens`."""

    model_name = "claude-newest"

    def has_reasoning(self, body: Any) -> bool:
        return True

    def check_model_parameters(self, body: Any) -> None:
        for name in _SAMPLING_FIELDS:
            if name in body:
                raise self.make_error(400, f"`{name}` is deprecated for this model.")
        thinking_type = body.get("thinking", {}).get("type", "adaptive")
        if thinking_type != "adaptive":
            raise self.make_error(400, f'"thinking.type.{thinking_type}" is not supported for this model.')
        if ends_with_assistant(body):
            message = (
                "This model does not support assistant message prefill. "
                "The conversation must end with a user message."
            )
            raise self.make_error(400, message)


def _describe_model(name: str) -> object:
    model = {
        "id": name,
        "type": "model",
        "display_name": name,
        "created_at": "2025-09-29T00:00:00Z",
        "lifecycle": "active",
    }
    validate_json(ModelInfo, model)
    return model
