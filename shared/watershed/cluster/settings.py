"""A service's settings, which are read from the environment."""

import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    DirectoryPath,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from watershed.common.fields import ApiUrl, Url
from watershed.common.hub import DEFAULT_EMBEDDER, DEFAULT_GATE_MODEL, DEFAULT_REWRITER
from watershed.errors import WatershedError
from watershed.execution.task import CHECKPOINT_SECONDS


class Settings(BaseSettings):
    """Service settings, read from WATERSHED_<FIELD> environment variables. See docs/operating.md."""

    model_config = SettingsConfigDict(env_prefix="WATERSHED_", env_ignore_empty=True, frozen=True)

    # The prefix of the name of each topic, consumer group and bucket.
    prefix: str = Field("watershed", pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")
    ca_file: FilePath | None = None
    scratch: Path | None = None
    health_address: str = "127.0.0.1:0"
    metrics_address: str = "127.0.0.1:0"

    kafka_servers: str
    kafka_protocol: Literal["SASL_SSL", "SSL", "SASL_PLAINTEXT", "PLAINTEXT"] = "SASL_SSL"
    kafka_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    kafka_user: str = "watershed"
    kafka_password: SecretStr | None = None
    kafka_max_poll_interval_ms: int = Field(300_000, ge=2000)
    # The default is divisible by many replica counts.
    partitions: int = Field(24, ge=1)

    s3_url: Url
    s3_region: str = "us-east-1"
    # Without these two, the credentials come from the sources in s3_credentials.py.
    s3_access_key: str | None = None
    s3_secret_key: SecretStr | None = None

    # The names of external implementations, by stage. The coordinator and the workers need the same value.
    implementations: dict[str, str] = Field(default_factory=dict)
    # The allowlist of model servers that a spec may name.
    servers: list[Url] = Field(default_factory=list)
    # The allowlist of endpoints that an audit may query.
    endpoints: list[ApiUrl] = Field(default_factory=list)
    # The only endpoint that may receive each API key, by tenant and key name.
    api_key_urls: dict[str, dict[str, ApiUrl]] = Field(default_factory=dict)

    keys: DirectoryPath | None = None
    # The directory with a file TENANT/NAME/key for each entry of `api_key_urls`.
    api_keys: DirectoryPath | None = None
    exports: Path | None = None
    replacement: str | None = None
    # The number of GPUs that the worker was given. It does not start with fewer.
    gpus: int = Field(0, ge=0)
    max_attempts: int = Field(5, ge=1)
    backoff_seconds: float = Field(5, ge=0)
    lease_seconds: float = Field(30, ge=2)
    checkpoint_seconds: float = Field(CHECKPOINT_SECONDS, ge=0)

    api_address: str = "127.0.0.1:50051"
    tls_cert_file: FilePath | None = None
    tls_key_file: FilePath | None = None
    plaintext: bool = False
    tokens: DirectoryPath | None = None
    models: list[str] = Field([DEFAULT_REWRITER, DEFAULT_GATE_MODEL, DEFAULT_EMBEDDER])
    datasets: list[str] = Field(default_factory=list)
    utility_tasks: list[str] = Field(default_factory=list)
    model_uploads: bool = False
    max_upload_bytes: int = Field(20 << 30, ge=1)
    max_running_runs: int = Field(1000, ge=1)
    redispatch_seconds: float = Field(600, gt=0)

    @field_validator("s3_secret_key")
    @classmethod
    def _check_key_pair(cls, secret_key: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if bool(secret_key) != bool(info.data.get("s3_access_key")):
            raise ValueError("it must be set together with WATERSHED_S3_ACCESS_KEY")
        return secret_key

    @classmethod
    def from_environment(cls) -> Self:
        """Return the settings in the environment, or raise a `WatershedError` that lists the invalid ones."""
        try:
            return cls()
        except SettingsError as error:
            raise WatershedError(f"{error}. Encode list and mapping values as JSON.") from None
        except ValidationError as error:
            # The error's own message is not used, because it contains every value, including passwords.
            lines = []
            for field_error in error.errors():
                field_name = str(field_error["loc"][0])
                lines.append(f"WATERSHED_{field_name.upper()}: {field_error['msg']}.")
            lines.append("Set these variables in the environment.")
            raise WatershedError("\n".join(lines)) from None

    def create_tls_context(self) -> ssl.SSLContext:
        """Return a client context that trusts the system's certificate authorities and `ca_file`."""
        context = ssl.create_default_context()
        if self.ca_file:
            context.load_verify_locations(self.ca_file)
        return context


def is_loopback(address: str) -> bool:
    """Return whether `address`, of the form HOST:PORT, names a loopback interface."""
    host, _, _ = address.rpartition(":")
    host = host.strip("[]")
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
