"""Tests the help text of the command line."""

import subprocess
import sys


def test_help_imports_neither_numpy_nor_pydantic():
    command = [sys.executable, "-X", "importtime", "-m", "watershed", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip() for line in import_log.splitlines()}
    assert "watershed.common.defaults" in modules
    assert "numpy" not in modules
    assert "pydantic" not in modules
