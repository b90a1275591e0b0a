"""Describes how a suspect is queried, and decides whether a seal permits that method."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from watershed.common.queries import ANTHROPIC_REASONING_OFF_FIELDS, OPENAI_REASONING_OFF_FIELDS
from watershed.contracts.v1.tables_pb2 import Access

_SEALED_REASONING_FIELDS = ({}, *OPENAI_REASONING_OFF_FIELDS, *ANTHROPIC_REASONING_OFF_FIELDS)


class _DecodingSettings(BaseModel):
    """The part of `Access.request_settings_json` that can change which words a suspect writes."""

    omitted_fields: list[str] = []
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    reasoning_fields: dict[str, Any] = {}
    reasoning_tokens: int = 0


def get_prompt_form(access: Access) -> str:
    """Return the prompt form of `access`. Format version 1 does not store it, and has no prefill."""
    return access.prompt_form or ("instruction" if access.chat else "completion")


def describe_method(access: Access, request_fields: Sequence[str]) -> list[str]:
    """Return the features of `access`, and the added `request_fields`, that affect the power of a test."""
    features = [get_prompt_form(access)]
    if access.sampled:
        features.append("sampled")
    if access.reasoning:
        features.append(f"reasoning {access.reasoning}")
    return [*features, *request_fields]


def find_method_breach(access: Access, request_fields: Sequence[str]) -> str:
    """Return why a seal does not permit queries with `access` and `request_fields`, or "" if it does."""
    try:
        settings = _DecodingSettings.model_validate_json(access.request_settings_json or "{}")
    except ValidationError:
        return "the request settings are invalid"
    if access.sampled or "temperature" in settings.omitted_fields:
        return "the suspect refuses greedy decoding, so an owner could ask until the answers were favourable"
    if settings.reasoning_tokens:
        return "the suspect's reasoning varies, so an owner could ask until the answers were favourable"
    if request_fields or settings.reasoning_fields not in _SEALED_REASONING_FIELDS:
        return "the commitment allows no added request fields or headers"
    return ""
