"""The schema of a watch's spec file."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from watershed.auditing.options import AuditOptions
from watershed.auditing.suspect import EnvironmentVariableName, Suspect
from watershed.common.config import Config
from watershed.common.fields import Name, Names, RunName, Url, require_pattern

WebhookUrl = Annotated[str, require_pattern(r"https?://\S+", "must be an http or https URL.")]
ListenAddress = Annotated[
    str, require_pattern(r"[\w.-]+:\d{1,5}", "must be HOST:PORT, such as 127.0.0.1:9464.")
]


class WebhookSettings(Config):
    """The URL of a webhook, and the source of its signing secret."""

    webhook: WebhookUrl | None = None
    # The environment variable that holds the webhook's URL, for a URL that is a secret.
    webhook_variable: EnvironmentVariableName | None = None
    # The environment variable or the file that holds the signing secret. Without one, requests are unsigned.
    webhook_secret_variable: EnvironmentVariableName | None = None
    webhook_secret_file: Name | None = None

    @model_validator(mode="after")
    def _check_single_secret(self) -> Self:
        if self.webhook_secret_variable and self.webhook_secret_file:
            raise ValueError("specify either `webhook_secret_variable` or `webhook_secret_file`, got both.")
        return self


class OwnerSettings(WebhookSettings):
    """One owner's webhook, and its overrides of the watch's audit options."""

    alpha: float | None = Field(None, gt=0, lt=1)
    # For each endpoint.
    max_queries: int | None = Field(None, ge=2, lt=2**31)


class WatchSpec(AuditOptions, WebhookSettings):
    """The audit options, owners, endpoints and schedule of a watch. Paths are relative to the spec file."""

    name: RunName = "watch"
    keys: Names = Field(min_length=1)
    ledgers: Names = Field(min_length=1)
    endpoints: list[Suspect] = Field(min_length=1, max_length=1000)
    every_hours: float = Field(24, gt=0, le=24 * 366)
    # A verdict is carried over for at most this long. With 0, every round audits every owner.
    max_age_days: float = Field(30, ge=0, le=3660)
    # By owner name.
    owners: dict[Name, OwnerSettings] = Field(default_factory=dict)
    # The output directory. The default is runs/NAME.
    out: Name | None = None
    # The address at which to serve Prometheus metrics, and the URL of a Pushgateway to send them to.
    metrics_address: ListenAddress | None = None
    pushgateway: Url | None = None

    def get_owner_options(self, owner_name: str) -> AuditOptions:
        """Return the audit options of `owner_name`, before the watch's `max_queries` is divided."""
        overrides = self.owners.get(owner_name, OwnerSettings())
        return AuditOptions(
            **self.model_dump(include={*AuditOptions.model_fields})
            | overrides.model_dump(include={*AuditOptions.model_fields}, exclude_none=True)
        )

    @model_validator(mode="after")
    def _check_endpoints(self) -> Self:
        labels = set()
        for endpoint in self.endpoints:
            if endpoint.responses:
                raise ValueError(
                    f"`endpoints` cannot contain a file of responses, got {endpoint.responses!r}. "
                    "Use `watershed audit`."
                )
            if endpoint.label in labels:
                raise ValueError(f"`endpoints` lists {endpoint.label!r} twice. Remove the duplicate.")
            labels.add(endpoint.label)
        return self


def resolve_path(base_directory: Path, name: str) -> Path:
    """Return the path that `name` denotes in a spec file in `base_directory`."""
    return base_directory / Path(name).expanduser()
