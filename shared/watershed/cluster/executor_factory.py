"""Opens the executor that a command's `cluster` option selects. Importing this module needs no extra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from watershed.execution.executor import Executor
from watershed.execution.local_executor import open_local_executor
from watershed.execution.stage import require_modules


@contextmanager
def open_executor(
    directory: Path | None, key_paths: Sequence[Path], quiet: bool, *, cluster: bool, owners: Sequence[str]
) -> Iterator[Executor]:
    """Yield a `ClusterExecutor` for the text of `owners` if `cluster` is set, or else a `LocalExecutor`.

    `directory`, `key_paths` and `quiet` are the arguments of `open_local_executor`.
    """
    with open_local_executor(directory, key_paths, quiet) as local_executor:
        if not cluster:
            yield local_executor
            return
        require_modules(("grpc", "pydantic_settings"), "cluster", "--cluster")
        from watershed.cluster.client import Client
        from watershed.cluster.executor import ClusterExecutor

        with Client() as client:
            yield ClusterExecutor(client, local_executor, owners)
