"""Validates JSON against the types in the official SDKs, which are generated from the published schemas."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter


@cache
def _get_adapter(schema: type) -> TypeAdapter:
    return TypeAdapter(schema)


def get_field_names(request_schema: type) -> frozenset[str]:
    """Return the top-level fields of the TypedDict `request_schema`."""
    return frozenset(request_schema.__annotations__)


def validate_json(schema: type, body: Any) -> None:
    """Raise pydantic's ValidationError unless `body` matches `schema`. Unknown fields are ignored."""
    value = _get_adapter(schema).validate_python(body)
    if isinstance(value, dict):
        # Pydantic validates an Iterable only when it is consumed.
        list(value.get("messages", ()))
