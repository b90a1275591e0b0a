"""File writes that are atomic under a crash."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from watershed.errors import WatershedError

PathLike = str | os.PathLike[str]


def to_path_list(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """Convert `paths`, which is one path or a sequence of paths, to a list."""
    if isinstance(paths, str | os.PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths]


def fsync_file(path: Path) -> None:
    """Flush the content of the file at `path` to disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield an unused path on the file system of `path`, and delete it on exit if it exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as directory:
        yield Path(directory) / path.name


@contextmanager
def lock_scratch_directory(root: Path) -> Iterator[Path]:
    """Lock the directory `root`, and yield an empty scratch directory inside it.

    The kernel releases the lock if the process dies. Raise `WatershedError` if another process holds it.
    """
    try:
        lock = FileLock(root / "lock").acquire(blocking=False)
    except Timeout as error:
        raise WatershedError(
            f"Another run holds the lock on {root}. Wait for it to finish, or use a different output "
            "directory."
        ) from error
    with lock:
        scratch_directory = root / "scratch"
        shutil.rmtree(scratch_directory, ignore_errors=True)
        scratch_directory.mkdir(0o700)
        yield scratch_directory


def replace_file(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Atomically create or replace the file at `path` with `data`. The umask applies to `mode`."""
    with reserve_temporary_path(path) as temporary_path:
        temporary_path.touch(mode)
        temporary_path.write_bytes(data)
        fsync_file(temporary_path)
        temporary_path.replace(path)


def create_private_file(path: Path, data: bytes) -> bool:
    """Atomically create the file at `path` with `data` and mode 0600, and return True.

    If the file exists, leave it unchanged and return False.
    """
    with reserve_temporary_path(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(data)
        fsync_file(temporary_path)
        try:
            os.link(temporary_path, path)
        except FileExistsError:
            return False
    return True
