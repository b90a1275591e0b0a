"""Converts pydantic's validation errors into messages that name each field."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from watershed.common.config import Config
from watershed.errors import WatershedError

# The field names and list indices that lead to a value in a spec.
FieldPath = tuple[str | int, ...]

_ConfigT = TypeVar("_ConfigT", bound=Config)

# Pydantic adds the name of a union's member to an error's location. That name is not a field of the spec.
_UNION_MEMBER_PATTERN = re.compile(r"\[|^constrained-")


class SpecValidationError(WatershedError):
    """One or more invalid fields. `field_errors` has the path and the message of each, without duplicates."""

    def __init__(self, field_errors: Iterable[tuple[FieldPath, str]]) -> None:
        self.field_errors = list(dict.fromkeys(field_errors))
        lines = (f"{format_field_path(field_path)}: {message}" for field_path, message in self.field_errors)
        super().__init__("\n".join(lines))


def validate_options(config_type: type[_ConfigT], values: object) -> _ConfigT:
    """Validate a command's option `values` as `config_type`, or raise `SpecValidationError`.

    An option whose value is None takes its default, and a `Path` is converted to a string.
    """
    if isinstance(values, dict):
        values = {
            name: str(value) if isinstance(value, Path) else value
            for name, value in values.items()
            if value is not None
        }
    try:
        return config_type.model_validate(values)
    except ValidationError as error:
        field_errors = [(details["loc"] or ("options",), details["msg"]) for details in error.errors()]
        raise SpecValidationError(field_errors) from error


def format_field_path(field_path: FieldPath) -> str:
    """Return `field_path` in dotted notation, or "spec" if it is empty."""
    components = (name for name in map(str, field_path) if not _UNION_MEMBER_PATTERN.search(name))
    return ".".join(components) or "spec"
