"""The request fields that a server accepts, and the changes to try after it rejects a request."""

import re
from collections.abc import Collection, Iterator
from typing import Any, Literal, Self

from pydantic import Field

from watershed.common.config import Config

# Some gateways reject a lower token limit.
MIN_PORTABLE_TOKEN_LIMIT = 16
# These neutralise the sampling defaults of llama.cpp and vLLM. OpenAI's API does not have them.
_EXTENSION_FIELDS = ("top_k", "min_p", "repeat_penalty", "repetition_penalty", "samplers")
_STANDARD_FIELDS = ("seed", "top_p", "presence_penalty", "frequency_penalty")
_TOKEN_LIMIT_PATTERN = re.compile(r"\bmax_\w*tokens\b")

# How a request marks its last message as one to continue: with vLLM's fields, not at all, or as Mistral does.
PrefillStyle = Literal["continue_final_message", "unmarked", "prefix"]


class RequestSettings(Config):
    """The content of `Access.request_settings_json`."""

    omitted_fields: tuple[str, ...] = ()
    token_limit_field: str = "max_tokens"
    min_token_limit: int = 1
    # The fields that disable or shorten the model's reasoning in a chat.
    reasoning_fields: dict[str, Any] = Field(default_factory=dict)
    # Added to the token limit of a new chat turn, so that the model can finish reasoning.
    reasoning_tokens: int = 0
    prefill_style: PrefillStyle = "continue_final_message"
    # The token limit of a request for a prompt's log-probabilities.
    scoring_token_limit: int = 0

    def replace(self, **changes: object) -> Self:
        """Return a copy with the field values in `changes`."""
        return self.model_copy(update=changes)

    def omit_fields(self, names: Collection[str]) -> Self:
        """Return a copy that also omits the fields in `names`."""
        return self.replace(omitted_fields=tuple(sorted({*self.omitted_fields, *names})))

    def restore_temperature(self) -> Self:
        """Return a copy that sends `temperature`."""
        return self.replace(omitted_fields=tuple(sorted(set(self.omitted_fields) - {"temperature"})))


def list_named_fixes(
    settings: RequestSettings, sent_fields: Collection[str], error_text: str, is_chat: bool
) -> Iterator[RequestSettings]:
    """Yield `settings` with a change to each kind of field in `sent_fields` that `error_text` names.

    An error may quote the whole request, so the changes that cost the least power come first.
    """
    named_fields = set(re.findall(r"\w+", error_text))
    rejected_fields = named_fields.intersection(sent_fields)
    if is_chat and "max_completion_tokens" in named_fields:
        yield settings.replace(token_limit_field="max_completion_tokens")
    yield settings.omit_fields(rejected_fields.intersection(_EXTENSION_FIELDS))
    yield settings.omit_fields(rejected_fields.intersection(_STANDARD_FIELDS))
    if not is_chat and _TOKEN_LIMIT_PATTERN.search(error_text):
        yield settings.replace(min_token_limit=MIN_PORTABLE_TOKEN_LIMIT)
    yield settings.omit_fields(rejected_fields & {"temperature"})


def list_fallbacks(
    settings: RequestSettings, sent_fields: Collection[str], is_chat: bool
) -> Iterator[RequestSettings]:
    """Yield the changes of `settings` to try, in order, if an error names none of `sent_fields`."""
    for names in (_EXTENSION_FIELDS, _STANDARD_FIELDS):
        yield settings.omit_fields(set(names).intersection(sent_fields))
    if not is_chat:
        yield settings.replace(min_token_limit=MIN_PORTABLE_TOKEN_LIMIT)
    yield settings.omit_fields({"temperature"}.intersection(sent_fields))
    # Anthropic's API, which is never sent a seed, has no other field for the limit.
    if is_chat and settings.token_limit_field == "max_tokens" and "seed" in settings.omitted_fields:
        yield settings.replace(token_limit_field="max_completion_tokens").restore_temperature()
