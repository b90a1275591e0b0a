"""Tests the cleanup of private temporary directories."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from deploy.local.stack import wait_until
from watershed.common.temporary import private_temporary_directory

CHILD_SCRIPT = """
import time
from watershed.common.temporary import private_temporary_directory
with private_temporary_directory() as directory:
    (directory / "original.txt").write_text("private")
    print(directory, flush=True)
    time.sleep(60)
"""


def test_directory_is_removed_after_sigkill():
    command = [sys.executable, "-c", CHILD_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        directory = Path(process.stdout.readline().strip())
        assert directory.stat().st_mode & 0o777 == 0o700
        process.kill()
    wait_until(lambda: not directory.exists(), "the cleanup")


def test_orphaned_directory_is_removed_and_locked_directory_is_retained(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    orphaned_directory = tmp_path / "watershed-private-orphan"
    orphaned_directory.mkdir()
    with private_temporary_directory() as locked_directory:
        for directory in (orphaned_directory, locked_directory):
            os.utime(directory, (0, 0))
        with private_temporary_directory():
            assert locked_directory.exists()
            assert not orphaned_directory.exists()
    assert list(tmp_path.iterdir()) == []
