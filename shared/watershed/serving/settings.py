"""The limits and the bearer token of the marking service."""

import os
import re
from pathlib import Path

from pydantic import Field

from watershed.common.config import Config
from watershed.common.defaults import (
    DEFAULT_DRAIN_SECONDS,
    DEFAULT_MAX_BODY_BYTES,
    DEFAULT_MAX_PENDING,
    MARKER_TOKEN_VARIABLE,
)
from watershed.errors import WatershedError

_MIN_TOKEN_LENGTH = 16
_MAX_TOKEN_LENGTH = 1024
_TOKEN_PATTERN = re.compile(rf"[!-~]{{{_MIN_TOKEN_LENGTH},{_MAX_TOKEN_LENGTH}}}")


class Limits(Config):
    """The bounds on the memory and the time that requests may use."""

    max_body_bytes: int = Field(DEFAULT_MAX_BODY_BYTES, ge=1)
    # The number of requests that are being read, waiting or being marked. Each may occupy a thread.
    max_pending: int = Field(DEFAULT_MAX_PENDING, ge=1, le=32)
    body_timeout_seconds: float = Field(30, gt=0)
    # The time that pending requests have to finish after SIGTERM.
    drain_seconds: int = Field(DEFAULT_DRAIN_SECONDS, ge=1)


def read_token(token_path: Path | None) -> str:
    """Return the bearer token from the file at `token_path` or, if that is None, from the environment."""
    if token_path:
        token = token_path.read_text(errors="replace").strip()
    else:
        token = os.environ.get(MARKER_TOKEN_VARIABLE, "").strip()
    if not _TOKEN_PATTERN.fullmatch(token):
        raise WatershedError(
            f"{token_path or MARKER_TOKEN_VARIABLE} must contain a bearer token of {_MIN_TOKEN_LENGTH} to "
            f"{_MAX_TOKEN_LENGTH} printable ASCII characters with no space. Generate one with `openssl rand "
            f"-hex 32`, and set {MARKER_TOKEN_VARIABLE} or pass --token-file."
        )
    return token
