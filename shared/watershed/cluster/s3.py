"""A client of the two S3 buckets. Keys are `AREA/TENANT/...`, and only the area "public" is public."""

import io
import shutil
from collections.abc import Iterator
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import urllib3
from minio import Minio, S3Error
from minio.commonconfig import CopySource
from minio.datatypes import Object

from watershed.cluster.s3_credentials import create_credentials_provider
from watershed.cluster.settings import Settings
from watershed.errors import TransientError

TENANT_PATTERN = r"[a-z0-9][a-z0-9_-]{0,62}"
_MIN_PART_BYTES = 32 << 20
# S3 accepts at most 10,000 parts in one upload.
_MAX_PART_COUNT = 9_000
_DOWNLOAD_BUFFER_BYTES = 1 << 20
# About ten minutes, so that a restart of the server does not fail a task that ran for hours.
_DEFAULT_MAX_RETRIES = 300


def build_s3_options(settings: Settings, max_retries: int) -> dict[str, Any]:
    """Return the keyword arguments of a MinIO client for `settings` that retries `max_retries` times."""
    url_parts = urlsplit(settings.s3_url)
    retry_policy = urllib3.Retry(
        max_retries,
        backoff_factor=0.1,
        backoff_max=2,
        status_forcelist=(500, 502, 503, 504),
        allowed_methods=None,
        other=1,
    )
    timeout = urllib3.Timeout(connect=5, read=120)
    return {
        "endpoint": url_parts.netloc,
        "secure": url_parts.scheme == "https",
        "region": settings.s3_region,
        "credentials": create_credentials_provider(settings),
        "http_client": urllib3.PoolManager(
            maxsize=32, retries=retry_policy, timeout=timeout, ssl_context=settings.create_tls_context()
        ),
    }


def list_bucket_names(settings: Settings) -> tuple[str, str]:
    """Return the names of the public and the private bucket of `settings`."""
    return f"{settings.prefix}-public", f"{settings.prefix}-private"


def get_bucket_name(settings: Settings, key: str) -> str:
    """Return the name of the bucket of `settings` that `key` maps to."""
    public_bucket, private_bucket = list_bucket_names(settings)
    return public_bucket if key.startswith("public/") else private_bucket


class S3Client:
    """Reads and writes objects by key in the buckets of `settings`, with `max_retries` for each request."""

    def __init__(self, settings: Settings, max_retries: int = _DEFAULT_MAX_RETRIES) -> None:
        options = build_s3_options(settings, max_retries)
        self._settings = settings
        self._http_client = options["http_client"]
        self._minio = Minio(**options)

    def get_uri(self, key: str) -> str:
        """Return the s3:// URI of `key`."""
        return f"s3://{self._get_bucket(key)}/{key}"

    def read_object(self, key: str) -> bytes | None:
        """Return the contents of the object `key`, or None if it does not exist."""
        response = self._open_object(key)
        return None if response is None else response.data

    def download_file(self, key: str, destination_path: Path) -> str | None:
        """Write the object `key` to `destination_path`, and return the digest in its metadata.

        Return "" if the object has no digest, and None if it does not exist.
        """
        response = self._open_object(key)
        if response is None:
            return None
        with response, destination_path.open("wb") as file:
            shutil.copyfileobj(response, file, _DOWNLOAD_BUFFER_BYTES)
        return response.headers.get("x-amz-meta-sha256", "")

    def get_size(self, key: str) -> int | None:
        """Return the size of the object `key` in bytes, or None if it does not exist."""
        try:
            return self._minio.stat_object(self._get_bucket(key), key).size
        except S3Error as error:
            if error.code == "NoSuchKey":
                return None
            raise

    def write_object(self, key: str, data: bytes) -> None:
        """Store `data` as the object `key`, replacing any existing object."""
        self._minio.put_object(self._get_bucket(key), key, io.BytesIO(data), len(data))

    def upload_file(self, key: str, source_path: Path, digest: str) -> None:
        """Store the file at `source_path` as the object `key`, with `digest` in its metadata."""
        part_bytes = max(_MIN_PART_BYTES, source_path.stat().st_size // _MAX_PART_COUNT)
        self._minio.fput_object(
            self._get_bucket(key), key, str(source_path), metadata={"sha256": digest}, part_size=part_bytes
        )

    def create_if_absent(self, key: str, data: bytes) -> bool:
        """Atomically store `data` as the object `key`. Return False if the object exists."""
        # The MinIO client has no conditional write, but a request to a presigned URL can be conditional.
        url = self._minio.presigned_put_object(self._get_bucket(key), key, timedelta(hours=1))
        try:
            status = self._http_client.request("PUT", url, body=data, headers={"If-None-Match": "*"}).status
        except urllib3.exceptions.HTTPError:
            # The error's message contains the signed URL, so it is not propagated.
            status = 0
        if status == HTTPStatus.OK:
            return True
        if status in (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED):
            return False
        raise TransientError(
            f"Writing {key} to S3 failed (status {status}). Check the S3 server and the IAM policy."
        )

    def copy_object(self, source_key: str, destination_key: str) -> None:
        """Copy the object `source_key` to `destination_key` on the server."""
        source = CopySource(self._get_bucket(source_key), source_key)
        self._minio.copy_object(self._get_bucket(destination_key), destination_key, source)

    def delete_object(self, key: str) -> None:
        """Delete the object `key`, if it exists."""
        self._minio.remove_object(self._get_bucket(key), key)

    def list_objects(self, prefix: str) -> Iterator[Object]:
        """Yield the objects whose keys start with `prefix`, from the bucket that `prefix` maps to."""
        yield from self._minio.list_objects(self._get_bucket(prefix), prefix, recursive=True)

    def _get_bucket(self, key: str) -> str:
        return get_bucket_name(self._settings, key)

    def _open_object(self, key: str) -> urllib3.BaseHTTPResponse | None:
        try:
            return self._minio.get_object(self._get_bucket(key), key)
        except S3Error as error:
            if error.code == "NoSuchKey":
                return None
            raise
