"""`watershed serve-marker`: an HTTP service that marks one article for each request."""

from functools import partial
from pathlib import Path

from watershed.common.atomic_files import PathLike
from watershed.common.defaults import DEFAULT_MARKER_HOST, DEFAULT_MARKER_PORT, DEFAULT_PRECISION
from watershed.common.validation import validate_options
from watershed.execution.stage import require_modules
from watershed.marking.marker import Marker
from watershed.serving.settings import Limits, read_token


def serve_marker(
    key: PathLike,
    ledger: PathLike,
    *,
    glossary: PathLike | None = None,
    model: str | None = None,
    precision: str = DEFAULT_PRECISION,
    host: str = DEFAULT_MARKER_HOST,
    port: int = DEFAULT_MARKER_PORT,
    token_file: PathLike | None = None,
    tls_directory: PathLike | None = None,
    **limits: float,
) -> None:
    """Serve a `Marker` of `key`, `ledger`, `glossary`, `model` and `precision` until SIGTERM or SIGINT.

    It listens on `host` and `port`, with TLS if `tls_directory` has `tls.crt` and `tls.key`. The bearer token
    is in `token_file`, or else in the environment. `limits` are the fields of `Limits`.
    """
    require_modules(("fastapi", "uvicorn", "pythonjsonlogger"), "marker", "serve-marker")
    from watershed.serving.server import run_service

    run_service(
        partial(Marker, key, ledger, glossary=glossary, model=model, precision=precision),
        read_token(Path(token_file) if token_file else None),
        validate_options(Limits, limits),
        (host, port),
        Path(tls_directory) if tls_directory else None,
    )
