"""Finds S3 credentials in the settings, or in the sources that the AWS SDKs use."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import urllib3
from minio.credentials.credentials import Credentials
from minio.credentials.providers import (
    AWSConfigProvider,
    EnvAWSProvider,
    IamAwsProvider,
    Provider,
    StaticProvider,
)
from minio.error import MinioException

from watershed.cluster.settings import Settings
from watershed.errors import WatershedError

_REFRESH_MARGIN = timedelta(minutes=10)
_MIN_REFRESH_INTERVAL_SECONDS = 30
_REQUEST_TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


class CredentialsUnavailableError(MinioException):
    """A credential service failed. Services treat this as an outage of S3, and retry."""


class _RefreshingProvider(Provider):
    """Caches the temporary credentials of `create_provider()`, and refreshes them before they expire.

    `variable_name` is the environment variable that selected the source. Error messages name it.
    """

    def __init__(self, variable_name: str, create_provider: Callable[[], Provider]) -> None:
        self._variable_name = variable_name
        self._create_provider = create_provider
        self._lock = threading.Lock()
        self._credentials: Credentials | None = None
        self._next_refresh_time = 0.0

    def retrieve(self) -> Credentials:
        with self._lock:
            if self._credentials is None or self._credentials.is_expired():
                self._credentials = self._request_credentials()
            elif _expires_soon(self._credentials) and time.monotonic() >= self._next_refresh_time:
                self._next_refresh_time = time.monotonic() + _MIN_REFRESH_INTERVAL_SECONDS
                try:
                    self._credentials = self._request_credentials()
                except CredentialsUnavailableError as error:
                    log.warning("%s The current credentials are still valid.", error)
            return self._credentials

    def _request_credentials(self) -> Credentials:
        try:
            # A provider has its own cache, which lasts until 10 s before the expiry, so none is reused.
            return self._create_provider().retrieve()
        except (ValueError, KeyError, SyntaxError, OSError, urllib3.exceptions.HTTPError) as error:
            # The message may contain a URL with the identity token, so only its HTTP status is propagated.
            _, separator, status = str(error).rpartition("HTTP status code ")
            cause = f"status {status}" if separator else type(error).__name__
            raise CredentialsUnavailableError(
                f"Requesting S3 credentials through {self._variable_name} failed ({cause}). Check the "
                "role's trust policy, and that the network policy allows the request."
            ) from None


def create_credentials_provider(settings: Settings) -> Provider:
    """Return the provider for the first configured source of credentials, or raise `WatershedError`.

    The order is `settings`, AWS_ACCESS_KEY_ID, a web identity token, the shared credentials file, a
    container's credential service, and the instance metadata service. This sends no request.
    """
    if settings.s3_access_key and settings.s3_secret_key:
        return StaticProvider(settings.s3_access_key, settings.s3_secret_key.get_secret_value())
    if _has_credentials(EnvAWSProvider()):
        return EnvAWSProvider()
    if os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
        sts_url = os.environ.get("AWS_ENDPOINT_URL_STS")
        return _create_role_provider(settings, "AWS_WEB_IDENTITY_TOKEN_FILE", sts_url)
    if _has_credentials(AWSConfigProvider()):
        return AWSConfigProvider()
    for variable_name in ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        if os.environ.get(variable_name):
            return _create_role_provider(settings, variable_name, endpoint_url=None)
    # This source has no default address, because all stages on a node would silently share the node's role.
    metadata_url = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    if metadata_url:
        return _create_role_provider(settings, "AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata_url.rstrip("/"))
    raise WatershedError(
        "No S3 credentials were found. Set WATERSHED_S3_ACCESS_KEY and WATERSHED_S3_SECRET_KEY, or configure "
        "one of the sources under 'S3 credentials' in docs/operating.md."
    )


def _create_role_provider(settings: Settings, variable_name: str, endpoint_url: str | None) -> Provider:
    # urllib3 logs the URL of each retry, and that of a web identity request contains the token.
    http_client = urllib3.PoolManager(
        retries=False, timeout=_REQUEST_TIMEOUT_SECONDS, ssl_context=settings.create_tls_context()
    )
    create_provider = partial(
        IamAwsProvider, custom_endpoint=endpoint_url, http_client=http_client, region=settings.s3_region
    )
    return _RefreshingProvider(variable_name, create_provider)


def _has_credentials(provider: Provider) -> bool:
    with suppress(ValueError):
        provider.retrieve()
        return True
    return False


def _expires_soon(credentials: Credentials) -> bool:
    expiration = credentials.expiration
    return expiration is not None and expiration.replace(tzinfo=UTC) - datetime.now(UTC) < _REFRESH_MARGIN
