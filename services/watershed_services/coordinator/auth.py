"""Authenticates API calls by bearer token."""

import hmac
import re
from pathlib import Path

from watershed.cluster.s3 import TENANT_PATTERN
from watershed.errors import WatershedError

MIN_TOKEN_CHARACTERS = 16


class TokenAuthenticator:
    """Maps tokens to tenants. `tokens_directory` has a file named after each tenant, with its token.

    The files are read at each call, so that a token can be added or revoked without a restart.
    """

    def __init__(self, tokens_directory: Path | None) -> None:
        tokens_by_tenant = _read_tokens(tokens_directory) if tokens_directory else {}
        if not tokens_directory or not tokens_by_tenant:
            raise WatershedError(
                "The API needs tokens, but no token file was found. Set WATERSHED_TOKENS to a directory "
                "with a token file for each tenant."
            )
        tokens = list(tokens_by_tenant.values())
        for tenant, token in tokens_by_tenant.items():
            if not _is_valid_entry(tenant, token) or tokens.count(token) > 1:
                raise WatershedError(
                    f"Invalid token file {tokens_directory / tenant}. Its name must consist of lowercase "
                    "letters, digits and hyphens, and it must contain a unique token of at least "
                    f"{MIN_TOKEN_CHARACTERS} characters."
                )
        self._tokens_directory = tokens_directory

    def find_tenant(self, authorization_header: str) -> str | None:
        """Return the tenant whose token is in `authorization_header`, or None unless exactly one matches."""
        presented_token = authorization_header.removeprefix("Bearer ").encode()
        matching_tenants = [
            tenant
            for tenant, token in _read_tokens(self._tokens_directory).items()
            if hmac.compare_digest(token, presented_token) and _is_valid_entry(tenant, token)
        ]
        return matching_tenants[0] if len(matching_tenants) == 1 else None


def _read_tokens(directory: Path) -> dict[str, bytes]:
    # Kubernetes adds files whose names start with a dot to a mounted Secret.
    return {path.name: path.read_bytes().strip() for path in directory.glob("[!.]*") if path.is_file()}


def _is_valid_entry(tenant: str, token: bytes) -> bool:
    return bool(re.fullmatch(TENANT_PATTERN, tenant)) and len(token) >= MIN_TOKEN_CHARACTERS
