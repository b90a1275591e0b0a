"""Stand-ins for OpenAI's models, at OpenAI and at Azure."""

from typing import Any

from openai.types import ErrorObject

from tests.support.providers.base import ApiError, Request
from tests.support.providers.generation import Decoding, is_toy_text
from tests.support.providers.openai_compatible import CHAT_REQUEST_SCHEMA, OpenAICompatible
from tests.support.providers.schemas import get_field_names, validate_json
from watershed.common.digests import derive_seed

# Azure's content filter rejects one passage of toy text in this many.
_CONTENT_FILTER_PERIOD = 40


class OpenAIChat(OpenAICompatible):
    """Rejects unknown fields, and has top log-probabilities. The model writes only the continuation."""

    model_name = "gpt-4.1"
    has_top_logprobs = True
    is_verbose = False

    def get_served_name(self) -> str:
        return f"{self.model_name}-2025-04-14"

    def check_request(self, body: Any) -> None:
        unknown_fields = sorted(body.keys() - get_field_names(CHAT_REQUEST_SCHEMA))
        if unknown_fields:
            noun = "argument" if len(unknown_fields) == 1 else "arguments"
            raise self.make_error(400, f"Unrecognized request {noun} supplied: {', '.join(unknown_fields)}")
        if "top_logprobs" in body and not body.get("logprobs"):
            message = "The 'top_logprobs' parameter is only allowed when 'logprobs' is enabled."
            raise self.make_error(400, message, param="top_logprobs")
        self.check_model_parameters(body)

    def check_model_parameters(self, body: Any) -> None:
        """Raise ApiError if `body` has a field of the schema that this model does not support."""
        if "reasoning_effort" in body:
            raise self.make_error(400, "Unrecognized request argument supplied: reasoning_effort")

    def make_error(self, status: int, message: str, **fields: str | None) -> ApiError:
        error = super().make_error(status, message, **fields)
        validate_json(ErrorObject, error.body["error"])
        return error

    def make_route_error(self, route: str) -> ApiError:
        message = (
            "This is a chat model and not supported in the v1/completions endpoint. "
            "Did you mean to use v1/chat/completions?"
        )
        return self.make_error(404, message if route == "/completions" else "Invalid URL", param="model")

    def make_quota_error(self) -> ApiError:
        message = "You exceeded your current quota, please check your plan and billing details."
        return self.make_error(429, message, type="insufficient_quota", code="insufficient_quota")

    def make_transient_error(self) -> ApiError:
        message = f"Rate limit reached for {self.model_name} on requests per min (RPM): Limit 500, Used 500."
        error = self.make_error(429, message, type="requests", code="rate_limit_exceeded")
        error.headers = {"retry-after-ms": "5", "Retry-After": "3600"}
        return error


class OpenAIReasoning(OpenAIChat):
    """Rejects `max_tokens` and sampling settings, and always reasons within `max_completion_tokens`."""

    model_name = "o4-mini"
    is_verbose = True
    reasoning_efforts = ("low", "medium", "high")

    def has_reasoning(self, body: Any) -> bool:
        return body.get("reasoning_effort") != "none"

    def check_model_parameters(self, body: Any) -> None:
        if "max_tokens" in body:
            raise self._make_parameter_error("max_tokens", " Use 'max_completion_tokens' instead.")
        if body.get("reasoning_effort", "medium") not in self.reasoning_efforts:
            supported_values = ", ".join(map(repr, self.reasoning_efforts))
            raise self._make_value_error(
                body, "reasoning_effort", f"Supported values are: {supported_values}."
            )
        if not self.has_reasoning(body):
            return
        if body.get("temperature", 1) != 1:
            raise self._make_value_error(body, "temperature", "Only the default (1) value is supported.")
        for name in ("top_p", "logprobs", "presence_penalty", "frequency_penalty", "stop"):
            if name in body:
                raise self._make_parameter_error(name)

    def _make_parameter_error(self, name: str, advice: str = "") -> ApiError:
        message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
        return self.make_error(400, message, param=name, code="unsupported_parameter")

    def _make_value_error(self, body: Any, name: str, advice: str) -> ApiError:
        message = f"Unsupported value: '{name}' does not support {body[name]!r} with this model. {advice}"
        return self.make_error(400, message, param=name, code="unsupported_value")


class OpenAIOptionalReasoning(OpenAIReasoning):
    """With `reasoning_effort` "none", accepts a temperature and returns top log-probabilities."""

    model_name = "gpt-5.5"
    is_verbose = False
    reasoning_efforts = ("none", "low", "medium", "high")


class Azure(OpenAIChat):
    """Has the deployment in the URL, requires `api-version`, and filters some prompts."""

    model_name = "my-deployment"
    base_path = ""
    url_suffix = "?api-version=2024-10-21"
    is_verbose = True

    def get_served_name(self) -> str:
        return "gpt-4o-2024-11-20"

    def route_request(self, route: str, request: Request) -> object:
        deployment_route = route.removeprefix(f"/openai/deployments/{self.model_name}")
        if deployment_route in {route, "/models"} or "api-version" not in request.query:
            raise ApiError(404, {"error": {"code": "404", "message": "Resource not found"}})
        return super().route_request(deployment_route, request)

    def make_route_error(self, route: str) -> ApiError:
        message = "The completion operation does not work with the specified model, gpt-4o."
        return ApiError(400, {"error": {"code": "OperationNotSupported", "message": message}})

    def bill_query(self, passage: str, decoding: Decoding) -> None:
        if is_toy_text(passage) and derive_seed(passage, "filter") % _CONTENT_FILTER_PERIOD == 0:
            message = (
                "The response was filtered due to the prompt triggering Azure OpenAI's content management "
                "policy. Please modify your prompt and retry."
            )
            raise self.make_error(400, message, param="prompt", code="content_filter")
        super().bill_query(passage, decoding)


class AzureV1(OpenAIChat):
    """Azure's versionless API, whose /models lists base models and no deployment."""

    model_name = "my-deployment"
    base_path = "/openai/v1"

    def list_model_names(self) -> list[str]:
        return ["gpt-4o", "gpt-4.1"]

    def get_served_name(self) -> str:
        return "gpt-4.1-2025-04-14"
