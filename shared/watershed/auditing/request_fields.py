"""Validates the headers and body fields that a user adds to each request to a suspect.

No error quotes a value, because it may be a secret.
"""

import json
import re
from typing import Annotated, NoReturn

from pydantic import AfterValidator, BeforeValidator, JsonValue

_MAX_JSON_LENGTH = 16_384
_HEADER_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")
_HEADER_VALUE_PATTERN = re.compile(r"[!-~](?:[ -~]{0,1000}[!-~])?")
_CREDENTIAL_NAME_PATTERN = re.compile(
    r"(?i)authoriz|authentic|apikey|secret|password|credential|cookie|(?:^|[-_])(?:auth|key|token|jwt)$"
)
_CREDENTIAL_VALUE_PATTERN = re.compile(r"(?i)(?:bearer|basic) |sk-")
# These have the name of a credential, but are public fields of OpenAI's API.
_PUBLIC_BODY_FIELDS = ("prompt_cache_key",)
# These define a query or the format of its response.
_RESERVED_BODY_FIELDS = ("model", "prompt", "messages", "stream", "n", "echo")
_RESERVED_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection")


def _raise_credential_error(name: str) -> NoReturn:
    raise ValueError(
        f"{name} appears to hold a credential, which would be stored with the audit's tasks. Put the key in "
        "the environment variable api_key_variable, and name its header with api_key_header."
    )


def _validate_header_name(name: str) -> str:
    if not _HEADER_NAME_PATTERN.fullmatch(name):
        raise ValueError("a header's name must consist of letters, digits and dashes, such as X-Title.")
    if name.lower() in _RESERVED_HEADERS:
        raise ValueError(f"the header {name} is set by the HTTP client. Remove it.")
    return name


def _parse_headers(value: object) -> dict[str, str]:
    """Return the validated headers in `value`, which is a mapping or a list of "NAME: VALUE"."""
    if isinstance(value, list) and all(isinstance(line, str) and ":" in line for line in value):
        value = {name.strip(): text.strip() for name, text in (line.split(":", 1) for line in value)}
    if not isinstance(value, dict):
        raise ValueError("must be a mapping, or on the command line have the form 'NAME: VALUE'.")
    for name, text in value.items():
        _validate_header_name(str(name))
        if not (isinstance(text, str) and _HEADER_VALUE_PATTERN.fullmatch(text)):
            raise ValueError(
                f"the value of {name} must be a string of 1 to 1,000 printable ASCII characters."
            )
        if _CREDENTIAL_NAME_PATTERN.search(name) or _CREDENTIAL_VALUE_PATTERN.match(text):
            _raise_credential_error(name)
    return value


def _parse_body(value: object) -> object:
    """Return the validated fields in `value`, which is a mapping or the text of a JSON object."""
    try:
        text = value if isinstance(value, str) else json.dumps(value)
        fields = json.loads(text) if len(text) <= _MAX_JSON_LENGTH else None
        json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError(
            f"must be a JSON object of up to {_MAX_JSON_LENGTH:,} characters, such as "
            '{"reasoning_effort": "low"}.'
        )
    for name in fields:
        if name in _RESERVED_BODY_FIELDS:
            raise ValueError(f"the field {name} is set by the audit. Remove it.")
        if _CREDENTIAL_NAME_PATTERN.search(name) and name not in _PUBLIC_BODY_FIELDS:
            _raise_credential_error(name)
    return fields


HeaderName = Annotated[str, AfterValidator(_validate_header_name)]
Headers = Annotated[dict[str, str], BeforeValidator(_parse_headers)]
ExtraBody = Annotated[dict[str, JsonValue], BeforeValidator(_parse_body)]
