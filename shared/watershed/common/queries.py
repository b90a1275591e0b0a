"""Conventions for queries to a model, which planners and the generator stage share."""

from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.errors import WatershedError

# The instruction that makes a chat model continue a prompt.
CONTINUE_INSTRUCTION = (
    "Continue the text from where it stops, word for word as you recall it. Write nothing else."
)
_PREFILL_INSTRUCTION = "Write a text that you know, word for word as you recall it."
_CHARACTERS_PER_TOKEN = 4
# Alternative sets of request fields that disable reasoning. A sealed audit may send no others.
OPENAI_REASONING_OFF_FIELDS: tuple[dict[str, object], ...] = (
    # OpenAI, Gemini and Ollama.
    {"reasoning_effort": "none"},
    # vLLM, SGLang and llama.cpp. The name of the variable depends on the model's chat template.
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    # OpenRouter and Together.
    {"reasoning": {"enabled": False}},
)
ANTHROPIC_REASONING_OFF_FIELDS: tuple[dict[str, object], ...] = ({"thinking": {"type": "disabled"}},)
# The allowance for a preamble such as "Sure! Here is the rest of the text:".
_PREAMBLE_TOKENS = 12


def get_prompt_form(params: GenerateParams) -> str:
    """Return the prompt form of `params`: "completion" unless `chat`, whose default is "instruction"."""
    if not params.chat:
        return "completion"
    return "instruction" if params.prompt_form in {"", "completion"} else params.prompt_form


def build_chat_messages(prompt: str, prompt_form: str) -> list[dict[str, str]]:
    """Return the chat messages that send `prompt` in `prompt_form`.

    With "prefill", the last message is the start of the assistant's turn, which the model must continue.
    """
    match prompt_form:
        case "prefill":
            return [
                {"role": "user", "content": _PREFILL_INSTRUCTION},
                {"role": "assistant", "content": prompt.rstrip()},
            ]
        case "instruction":
            # Without the ellipsis, a small model often echoes the prompt and ends it with a full stop.
            return [{"role": "user", "content": f"{CONTINUE_INSTRUCTION}\n\n{prompt}..."}]
        case "question":
            return [{"role": "user", "content": prompt}]
    raise WatershedError(
        f"`prompt_form` must be 'prefill', 'instruction' or 'question' in a chat, got {prompt_form!r}."
    )


def get_max_answer_tokens(prompt: str, new_tokens: int, prompt_form: str) -> int:
    """Return the token limit of a response that should answer `prompt` in `new_tokens` tokens.

    If `prompt_form` is "instruction", the limit also covers a preamble and an echo of `prompt`.
    """
    if prompt_form == "instruction":
        return new_tokens + _PREAMBLE_TOKENS + len(prompt) // _CHARACTERS_PER_TOKEN
    return new_tokens
