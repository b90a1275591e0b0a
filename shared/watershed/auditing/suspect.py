"""The validated description of the model to audit, and its client."""

import json
import os
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import quote, urlsplit

from pydantic import Field, model_validator

from watershed.auditing.request_fields import ExtraBody, HeaderName, Headers
from watershed.benchmark.planner.queries import ModelClient
from watershed.common import hub
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_CONCURRENCY, DEFAULT_KEY_VARIABLE, DEFAULT_TIMEOUT_SECONDS
from watershed.common.digests import digest_json
from watershed.common.fields import API_KEY_PLACEHOLDER, ApiUrl, Name, Url, require_pattern
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.errors import WatershedError
from watershed.execution.executor import Executor
from watershed.execution.stage import require_modules

EnvironmentVariableName = Annotated[
    str,
    require_pattern(r"[A-Z_][A-Z0-9_]*", "must be the name of an environment variable, not its value."),
]


class Suspect(Config):
    """The model to audit. Exactly one of `model`, `tgi`, `openai`, `anthropic` and `responses` is set."""

    # A model or an adapter that runs locally, as a Hub id or a directory.
    model: Name | None = None
    tgi: Url | None = None
    openai: ApiUrl | None = None
    anthropic: Url | None = None
    # A file of prompts and responses that were collected manually.
    responses: Name | None = None
    # The model's name, with `openai`, `anthropic` or `responses`.
    name: Name | None = None
    # The adapter's id, with `tgi`.
    adapter: Name | None = None
    # Whether to send chat messages, even if the model can complete text.
    chat: bool = False
    concurrency: int = Field(DEFAULT_CONCURRENCY, ge=1, le=256)
    # In seconds, for each attempt at a request.
    timeout: float = Field(DEFAULT_TIMEOUT_SECONDS, gt=0, le=3600)
    # If None, requests are limited only by `concurrency` and by the server.
    requests_per_minute: float | None = Field(None, ge=0.1)
    # On a cluster, the name of one of the tenant's API keys. If None, no API key is sent.
    api_key_variable: EnvironmentVariableName | None = None
    # The header that carries the API key. If None, it is the API's usual one.
    api_key_header: HeaderName | None = None
    # Added to each request. Both are stored in task parameters, so they cannot hold credentials.
    headers: Headers = {}
    extra_body: ExtraBody = {}

    @property
    def api(self) -> str:
        """The server's protocol, or an empty string if the suspect is not a server."""
        return next((api for api in ("tgi", "openai", "anthropic") if getattr(self, api)), "")

    @property
    def request_fields(self) -> list[str]:
        """The sorted names of the body fields and headers that the user added."""
        return sorted([*self.extra_body, *self.headers])

    @property
    def url(self) -> str:
        """The base URL of the server's API, or an empty string if the suspect is not a server."""
        if self.anthropic:
            return self.anthropic.removesuffix("/messages").removesuffix("/v1")
        if not self.openai:
            return self.tgi or ""
        url = urlsplit(self.openai)
        default_path = f"/openai/deployments/{quote(self.name or '', safe='')}" if url.query else "/v1"
        return url._replace(path=url.path.removesuffix("/chat/completions") or default_path).geturl()

    @property
    def label(self) -> str:
        """The name that identifies the suspect in ledgers and reports."""
        if self.responses:
            return self.name or Path(self.responses).name
        if self.model:
            return self.model.rstrip("/")
        unversioned_url = (self.openai or "").partition("?")[0]
        components = (self.name, self.adapter, unversioned_url, self.anthropic, self.tgi)
        return "@".join(component for component in components if component).rstrip("/")

    @model_validator(mode="after")
    def _check_field_combination(self) -> Self:
        source_count = sum(map(bool, (self.model, self.tgi, self.openai, self.anthropic, self.responses)))
        if source_count != 1:
            raise ValueError(
                f"specify exactly one of model, tgi, openai, anthropic and responses, got {source_count}."
            )
        is_hosted_api = self.openai or self.anthropic
        if is_hosted_api and not self.name:
            raise ValueError(f"`{self.api}` requires `name`. Set `name` to the model's name on the server.")
        has_invalid_name = self.name and (self.model or self.tgi)
        has_invalid_adapter = self.adapter and not self.tgi
        if has_invalid_name or has_invalid_adapter:
            raise ValueError(
                "name requires openai, anthropic or responses, and adapter requires tgi. Pass a local "
                "adapter as model."
            )
        if self.chat and not (self.model or is_hosted_api):
            raise ValueError("chat requires model or openai. For TGI's chat API, pass its URL as openai.")
        if (self.extra_body or self.api_key_header) and not is_hosted_api:
            raise ValueError("extra_body and api_key_header require openai or anthropic. Remove them.")
        if (self.headers or self.requests_per_minute) and not self.api:
            raise ValueError("headers and requests_per_minute require tgi, openai or anthropic. Remove them.")
        return self


def create_model_client(executor: Executor, suspect: Suspect) -> ModelClient:
    """Return the client of `suspect`. A local adapter is uploaded to `executor`."""
    if suspect.model:
        if not executor.is_remote:
            require_modules(("torch", "transformers", "peft"), "engine", "A model in this process")
        base, files = hub.pin_model_with_adapter(suspect.model)
        weights = {f"weights/{name}": executor.upload_file(path, "uploads") for name, path in files.items()}
        weights_id = (
            digest_json({name: artifact.digest for name, artifact in weights.items()}) if weights else ""
        )
        return ModelClient(GenerateParams(model=base, weights_id=weights_id, chat=suspect.chat), weights)
    variable = suspect.api_key_variable
    if (
        variable
        and variable != DEFAULT_KEY_VARIABLE
        and not os.environ.get(variable)
        and not executor.is_remote
    ):
        raise WatershedError(f"The environment variable {variable} is not set. Set it to the API key.")
    key_header = {suspect.api_key_header: API_KEY_PLACEHOLDER} if suspect.api_key_header else {}
    server = GenerateParams.Server(
        api=suspect.api,
        url=suspect.url,
        name=suspect.name or suspect.adapter,
        foreign={
            "concurrency": suspect.concurrency,
            "timeout_seconds": suspect.timeout,
            "key_variable": variable,
            "requests_per_minute": suspect.requests_per_minute,
            "headers": suspect.headers | key_header,
            "extra_body_json": json.dumps(suspect.extra_body, sort_keys=True) if suspect.extra_body else "",
        },
    )
    return ModelClient(GenerateParams(server=server, chat=suspect.chat or bool(suspect.anthropic)))
