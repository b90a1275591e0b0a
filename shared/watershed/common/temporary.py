"""Temporary directories for private text, which are removed even if the process is killed."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "watershed-private-"
_LOCK_NAME = "owner.lock"
# A newer directory may belong to a process that has not acquired its lock yet.
_MIN_ORPHAN_AGE_SECONDS = 60
# `read` returns when the parent closes the pipe, which the kernel does when the parent dies.
_CLEANUP_SCRIPT = 'read -r _; rm -rf -- "$1"'


@contextmanager
def private_temporary_directory() -> Iterator[Path]:
    """Yield a new directory of mode 0700.

    A child process removes it after SIGKILL. If that child dies too, the next call removes it.
    """
    _remove_orphans()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, FileLock(Path(name, _LOCK_NAME)):
        command = ["/bin/sh", "-c", _CLEANUP_SCRIPT, "sh", name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as cleaner:
            try:
                yield Path(name)
            finally:
                cleaner.kill()


def _remove_orphans() -> None:
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # filelock's Timeout is an OSError.
        with suppress(OSError):
            status = directory.lstat()
            age_seconds = time.time() - status.st_mtime
            if status.st_uid == os.getuid() and age_seconds > _MIN_ORPHAN_AGE_SECONDS:
                with FileLock(directory / _LOCK_NAME, blocking=False):
                    shutil.rmtree(directory)
