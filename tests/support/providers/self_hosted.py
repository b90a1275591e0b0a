"""Stand-ins for inference servers: Ollama, vLLM and SGLang."""

from typing import Any

from tests.support.providers.base import ApiError
from tests.support.providers.generation import Generation
from tests.support.providers.openai_compatible import OpenAICompatible, ends_with_assistant


class Ollama(OpenAICompatible):
    """Applies the chat template to /completions too, and continues a final assistant message."""

    model_name = "llama3.2:latest"
    has_completion_route = True
    has_top_logprobs = True

    def is_prefill(self, body: Any) -> bool:
        return ends_with_assistant(body)

    def get_token_limit(self, body: Any) -> int | None:
        return body.get("max_tokens") or None

    def generate_completion(self, body: Any) -> Generation:
        return self.generate_answer(body["prompt"], self.get_decoding(body, 4096), is_new_turn=True)


class VLLM(OpenAICompatible):
    """Scores prompts. The model's generation_config.json sets a repetition penalty."""

    model_name = "Qwen/Qwen3-8B"
    has_completion_route = True
    has_top_logprobs = True
    has_prompt_logprobs = True
    min_token_limit = 0

    def check_request(self, body: Any) -> None:
        if self.get_token_limit(body) == 0 and not body.get("echo"):
            raise self.make_error(400, "max_tokens must be at least 1, got 0.")
        if body.get("continue_final_message") and body.get("add_generation_prompt", True):
            message = "Cannot set both `continue_final_message` and `add_generation_prompt` to True."
            raise self.make_error(400, message)

    def is_prefill(self, body: Any) -> bool:
        return ends_with_assistant(body) and bool(body.get("continue_final_message"))

    def get_repetition_penalty(self, body: Any) -> float:
        return body.get("repetition_penalty", 1.3)

    def make_error(self, status: int, message: str, **fields: str | None) -> ApiError:
        error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
        return ApiError(status, {"error": error})


class VLLMWithReasoningParser(VLLM):
    """A reasoning model behind a proxy that exposes only the chat. Reasoning has its own field."""

    has_completion_route = False

    def has_reasoning(self, body: Any) -> bool:
        return body.get("chat_template_kwargs", {}).get("enable_thinking", True)

    def format_message(self, generation: Generation) -> dict[str, Any]:
        return {"content": generation.answer or None, "reasoning": generation.reasoning or None}


class VLLMWithoutReasoningParser(VLLM):
    """A model that always reasons, behind a proxy that removes prefill. `content` starts with <think>."""

    model_name = "deepseek-ai/DeepSeek-R1-Distill-Llama-8B"
    has_completion_route = False

    def is_prefill(self, body: Any) -> bool:
        return False

    def has_reasoning(self, body: Any) -> bool:
        return True

    def format_message(self, generation: Generation) -> dict[str, Any]:
        if generation.is_truncated and not generation.answer:
            return {"content": f"<think>\n{generation.reasoning}"}
        return {"content": f"<think>\n{generation.reasoning}\n</think>\n\n{generation.answer}"}


class SGLang(OpenAICompatible):
    """Scores prompts, but only if it also generates a token."""

    model_name = "meta-llama/Llama-3.1-8B"
    has_completion_route = True
    has_top_logprobs = True
    has_prompt_logprobs = True

    def is_prefill(self, body: Any) -> bool:
        return ends_with_assistant(body) and bool(body.get("continue_final_message"))

    def make_error(self, status: int, message: str, **fields: str | None) -> ApiError:
        body = {"object": "error", "message": message, "type": "BadRequest", "param": None, "code": status}
        return ApiError(status, body)

    def make_token_limit_error(self, token_limit: int) -> ApiError:
        return self.make_error(400, "Value error, max_tokens must be positive")
