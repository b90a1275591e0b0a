"""Runs the marking service in a thread, on a free port of loopback."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from watershed.marking.marker import Marker
from watershed.serving.server import create_server, open_listener
from watershed.serving.settings import Limits

TOKEN = "0123456789abcdef"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}


@contextmanager
def run_marker_service(marker: Marker, tls_directory: Path | None = None, **limits: float) -> Iterator[int]:
    """Serve `marker` with `TOKEN`, `limits` and any certificate in `tls_directory`, and yield the port."""
    server = create_server(marker, TOKEN, Limits(**limits), tls_directory)
    with open_listener("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
