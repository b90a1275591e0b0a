"""The backend for a server that loads exported models. It verifies the served model around each task."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    retry_if_result,
    stop_after_delay,
    wait_fixed,
)

from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Access, Response
from watershed.errors import TransientError, WatershedError
from watershed.execution.stage import StageContext
from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.base import Model
from watershed_services.generator.backends.client import ServerClient
from watershed_services.generator.backends.exports import ExpectedModel, export_model
from watershed_services.generator.backends.probing import probe_server
from watershed_services.generator.backends.servers import open_client
from watershed_services.generator.backends.tgi_client import TGIClient

_POLL_INTERVAL_SECONDS = 0.5

log = logging.getLogger(__name__)


class ServedModel(Model):
    """A model that is queried concurrently through `client`."""

    def __init__(self, client: ServerClient) -> None:
        self._client = client

    def probe_access(self) -> Access:
        return probe_server(self._client)

    def complete_prompts(
        self, prompts: Sequence[str], seeds: Sequence[int]
    ) -> Iterator[tuple[int, Response]]:
        fetch_completion = partial(self._client.endpoint.call_with_retries, self._client.fetch_completion)
        completions = self._client.thread_pool.map(fetch_completion, prompts, seeds)
        return enumerate(completion.response for completion in completions)

    def compute_logprobs(self, texts: Sequence[str]) -> Iterator[list[float]]:
        fetch_logprobs = partial(self._client.endpoint.call_with_retries, self._client.fetch_logprobs)
        return self._client.thread_pool.map(fetch_logprobs, texts)


@contextmanager
def open_served_model(params: GenerateParams, context: StageContext) -> Iterator[ServedModel]:
    """Export the model in `params` to `context.exports`, and yield it once `params.server` serves it.

    On exit, this raises `TransientError` if the server has changed to another model.
    """
    if context.exports is None:
        raise WatershedError(
            "The worker has no export directory configured. Set WATERSHED_EXPORTS to a directory that is "
            "shared with the model server."
        )
    context.exports.mkdir(parents=True, exist_ok=True)
    with _lock_exports(context.exports, context), open_client(params) as client:
        expected = export_model(params, context.inputs, context.exports)
        _wait_for_model(client, expected, context)
        yield ServedModel(client)
        mismatch = client.endpoint.call_with_retries(_select_model, client, expected)
        if mismatch:
            raise TransientError(f"{client.url} changed its model during the task: it now {mismatch}.")


@contextmanager
def _lock_exports(export_directory: Path, context: StageContext) -> Iterator[None]:
    """Hold the lock on `export_directory`, so that tasks have exclusive access to the model server."""
    lock = FileLock(export_directory / "lock")
    # `context.progress` raises if the task is cancelled while it waits.
    retrying = Retrying(retry=retry_if_exception_type(Timeout), before=lambda _: context.progress(0))
    with retrying(lock.acquire, timeout=_POLL_INTERVAL_SECONDS):
        yield


def _select_model(client: ServerClient, expected: ExpectedModel) -> str | None:
    """Configure `client` to query `expected`, and return None.

    If the server does not serve `expected`, return a description of the mismatch, such as "serves 'gpt2'".
    """
    base_model_names = (expected.model, client.params.server.name)
    if isinstance(client, APIClient):
        return _select_openai_model(client, expected, base_model_names)
    assert isinstance(client, TGIClient)
    return _select_tgi_model(client, expected, base_model_names)


def _select_openai_model(
    client: APIClient, expected: ExpectedModel, base_model_names: Sequence[str]
) -> str | None:
    model_names = client.list_models()
    if expected.weights_id:
        matching_names = [name for name in model_names if expected.weights_id in name]
    else:
        matching_names = [name for name in model_names if name in base_model_names]
    if not matching_names:
        return f"serves {', '.join(map(repr, model_names)) or 'no model'}"
    client.model_name = matching_names[0]
    client.expected_model_name = matching_names[0]
    return None


def _select_tgi_model(
    client: TGIClient, expected: ExpectedModel, base_model_names: Sequence[str]
) -> str | None:
    info = client.fetch_info()
    model_id = info["model_id"].rstrip("/")
    if expected.weights_id and not expected.adapter:
        # The server may mount the exports at another path, but a directory's name is its content's digest.
        is_expected_model = model_id.endswith(expected.weights_id)
    else:
        is_expected_model = model_id in base_model_names
    if not is_expected_model:
        return f"serves {model_id!r}"
    revision = info.get("model_sha")
    if model_id == expected.model and expected.revision and revision not in (None, expected.revision):
        return f"serves the revision {revision!r}"
    if expected.adapter and client.ignores_adapter(expected.weights_id):
        return "returns identical output with and without the adapter, so the adapter is not loaded"
    client.model_name = expected.weights_id if expected.adapter else ""
    return None


def _wait_for_model(client: ServerClient, expected: ExpectedModel, context: StageContext) -> None:
    """Poll the server until it serves `expected`, and raise an error after `server.wait_seconds`."""
    instructions = _format_start_instructions(client.params.server.api, expected)
    logged_mismatch = None

    def try_select_model() -> str | None:
        try:
            return client.endpoint.call_with_retries(_select_model, client, expected, max_attempts=1)
        except TransientError:
            return "is not responding"

    def report_waiting(state: RetryCallState) -> None:
        nonlocal logged_mismatch
        assert state.outcome is not None
        mismatch = state.outcome.result()
        if mismatch != logged_mismatch:
            log.warning("Waiting for %s, which %s. %s", client.url, mismatch, instructions)
            logged_mismatch = mismatch
        context.progress(0)

    def raise_timeout(state: RetryCallState) -> NoReturn:
        assert state.outcome is not None
        raise WatershedError(f"{client.url} {state.outcome.result()}. {instructions}")

    retrying = Retrying(
        retry=retry_if_result(lambda mismatch: mismatch is not None),
        wait=wait_fixed(_POLL_INTERVAL_SECONDS),
        before_sleep=report_waiting,
        stop=stop_after_delay(client.params.server.wait_seconds),
        retry_error_callback=raise_timeout,
    )
    retrying(try_select_model)


def _format_start_instructions(api: str, expected: ExpectedModel) -> str:
    """Return the instructions for starting a server of type `api` with the model `expected`."""
    settings = " ".join(expected.format_launcher_settings())
    if api == "tgi":
        return f"Start it with {settings}."
    name = f"a name containing {expected.weights_id}" if expected.weights_id else f"the name {expected.model}"
    return f"Start it with {settings}, or the equivalent options, under {name}."
