"""Opens the client for a model server's API."""

import ssl
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pkgutil import resolve_name

import httpx2

from watershed.common.defaults import DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT_SECONDS
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed_services.generator.backends.client import ServerClient
from watershed_services.generator.backends.tgi_client import isolate_from_hub

# Each is imported on first use, because Anthropic's SDK is slow to import.
_CLIENT_BY_API = {
    "tgi": "tgi_client:TGIClient",
    "openai": "openai_client:OpenAIClient",
    "anthropic": "anthropic_client:AnthropicClient",
}


@contextmanager
def open_client(params: GenerateParams) -> Iterator[ServerClient]:
    """Yield a client for `params.server`. On exit, its pending queries and retries are cancelled."""
    concurrency = params.server.foreign.concurrency or DEFAULT_CONCURRENCY
    timeout = params.server.foreign.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    limits = httpx2.Limits(max_connections=concurrency, max_keepalive_connections=concurrency)
    client_class = resolve_name(f"{__package__}.{_CLIENT_BY_API[params.server.api]}")
    # Loading the CA certificates is slow, and plain HTTP needs none. An empty context trusts no certificate.
    is_plain_http = params.server.url.startswith("http://")
    verify: ssl.SSLContext | bool = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain_http else True
    with (
        isolate_from_hub(params.server.url) if params.server.api == "tgi" else nullcontext(),
        httpx2.Client(timeout=timeout, limits=limits, verify=verify, follow_redirects=False) as http_client,
    ):
        client: ServerClient = client_class(params, http_client, ThreadPoolExecutor(concurrency))
        is_interrupted = False
        try:
            yield client
        except KeyboardInterrupt:
            is_interrupted = True
            raise
        finally:
            client.endpoint.close()
            # After Ctrl-C, waiting for a query in flight could delay the exit by its full timeout.
            client.thread_pool.shutdown(wait=not is_interrupted, cancel_futures=True)
