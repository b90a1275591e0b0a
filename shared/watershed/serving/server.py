"""Runs the marking service on a socket, and drains it on SIGTERM."""

import logging
import signal
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn

from watershed.common.json_logging import configure_json_logging
from watershed.errors import WatershedError
from watershed.marking.marker import Marker
from watershed.serving.app import create_app
from watershed.serving.settings import Limits

logger = logging.getLogger(__name__)


def create_server(marker: Marker, token: str, limits: Limits, tls_directory: Path | None) -> uvicorn.Server:
    """Return a server for `marker` that requires `token` and enforces `limits`.

    It uses TLS if `tls_directory` is set, which must contain `tls.crt` and `tls.key`.
    """
    config = uvicorn.Config(
        create_app(marker, token, limits),
        ws="none",
        lifespan="off",
        log_config=None,
        # The access log would contain query strings.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=limits.drain_seconds,
        ssl_certfile=tls_directory and tls_directory / "tls.crt",
        ssl_keyfile=tls_directory and tls_directory / "tls.key",
    )
    try:
        config.load()
    except (ssl.SSLError, FileNotFoundError) as error:
        raise WatershedError(
            f"--tls-directory {tls_directory} must contain a PEM certificate `tls.crt` and its key "
            f"`tls.key`: {error}."
        ) from error
    return uvicorn.Server(config)


def open_listener(host: str, port: int) -> socket.socket:
    """Return a TCP socket that listens on `host` and `port`. Port 0 selects a free port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise WatershedError(
            f"Cannot listen on {host}:{port}: {error}. Pass another --host or --port."
        ) from error


def run_service(
    load_marker: Callable[[], Marker],
    token: str,
    limits: Limits,
    address: tuple[str, int],
    tls_directory: Path | None,
) -> None:
    """Serve the result of `load_marker` on `address` until SIGTERM or SIGINT, then finish pending requests.

    It replaces the process's logging and signal handlers. `create_server` documents the other parameters.
    """
    configure_json_logging({"service": "marker"})
    stop_event = threading.Event()
    # A container's first process ignores a SIGTERM that has no handler. Uvicorn installs its own handlers
    # while it runs, and raises the signal again after the drain.
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    logger.info("Loading the models")
    server = create_server(load_marker(), token, limits, tls_directory)
    signal.signal(signal.SIGINT, lambda *_: stop_event.set())
    with open_listener(*address) as listener:
        host, port, *_ = listener.getsockname()
        if not stop_event.is_set():
            logger.info("Listening", extra={"host": host, "port": port})
            server.run([listener])
    logger.info("Drained")
