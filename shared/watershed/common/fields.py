"""Field types that several sections of a spec share."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from watershed.common.config import Config

# In the headers of a task's parameters, the value that a worker replaces with the API key.
API_KEY_PLACEHOLDER = "{api_key}"


def require_pattern(pattern: str, message: str) -> AfterValidator:
    """Return a validator that rejects a string with `message`, unless all of it matches `pattern`.

    The error does not quote the string, which may be a secret that was put in the wrong field.
    """

    def validate_string(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(message)
        return text

    return AfterValidator(validate_string)


def _expand_string_to_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _expand_bool_to_section(value: object) -> object:
    if not isinstance(value, bool):
        return value
    return {} if value else None


def _expand_name_to_section(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


TrainingPrecision = Literal["auto", "float32", "bfloat16"]
Precision = Literal[TrainingPrecision, "int8"]
Count = Annotated[int, Field(ge=0, lt=2**31)]
PositiveInt = Annotated[int, Field(ge=1, lt=2**31)]
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
RunName = Annotated[
    str, require_pattern(r"\w[\w.-]{0,99}", "use up to 100 letters, digits, dots and dashes.")
]
Fingerprint = Annotated[
    str,
    require_pattern("[0-9a-f]{32}", "must be the key file's fingerprint (32 hex digits), never its secret."),
]
Url = Annotated[
    str,
    require_pattern(r"https?://[^\s@?#]+", "must be an http or https URL with no password or query."),
    AfterValidator(lambda url: url.rstrip("/")),
]
# The base URL of a model API. Azure's has a version in its query.
ApiUrl = Annotated[
    str,
    require_pattern(
        r"https?://[^\s@?#]+(\?api-version=[\w.-]+)?",
        "must be an http or https URL with no password, and no query except `?api-version=`.",
    ),
    AfterValidator(lambda url: "?".join(part.rstrip("/") for part in url.split("?"))),
]
Names = Annotated[list[Name], BeforeValidator(_expand_string_to_list)]
# Accepts `true` for a section with its default values, and `false` for no section.
BOOL_AS_SECTION = BeforeValidator(_expand_bool_to_section)
# Accepts a plugin's name for a section that sets only the field `name`.
NAME_AS_SECTION = BeforeValidator(_expand_name_to_section)


class Sampling(Config):
    """The parameters for sampling tokens. A `top_k` of 0 keeps every token."""

    temperature: float = Field(1.0, ge=0, le=10)
    top_k: Count = 50
    top_p: float = Field(1.0, gt=0, le=1)
