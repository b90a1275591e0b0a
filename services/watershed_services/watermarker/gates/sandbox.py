"""Runs code against its tests under bubblewrap, with resource limits and no network or user files."""

import secrets
import shutil
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

from watershed.errors import WatershedError

TIMEOUT_SECONDS = 10
MAX_MEMORY_BYTES = 1 << 30
MAX_FILE_BYTES = 16 << 20
MAX_PROCESSES = 64

_SYSTEM_LIBRARY_DIRECTORIES = ("/usr/lib", "/usr/share/nodejs", "/lib", "/lib64")
# MBJSP's tests use only `isEqual` from lodash, which treats 0 and -0 as equal.
_LODASH_STUB = """
const normalize = (x) => (Array.isArray(x) ? Array.from(x, normalize) : x === 0 ? 0 : x);
exports.isEqual = (a, b) => require("util").isDeepStrictEqual(normalize(a), normalize(b));
"""


class Sandbox:
    """Runs untrusted programs in `language`, which is "python" or "javascript".

    `passes_tests(code, tests)` returns whether `code` followed by `tests` runs to completion within the
    resource limits. Its results are cached.
    """

    def __init__(self, language: str) -> None:
        self._is_python = language == "python"
        interpreter = sys.executable if self._is_python else _find_executable("node", "Node.js")
        self._interpreter = Path(interpreter).resolve()
        self._bwrap = _find_executable("bwrap", "bubblewrap")
        self._prlimit = Path(_find_executable("prlimit", "util-linux")).resolve()
        self.passes_tests = lru_cache(maxsize=None)(self._run_tests)
        # A broken sandbox would otherwise be reported as a test failure of every rewrite.
        if not self.passes_tests("", ""):
            raise WatershedError(
                "The sandbox cannot run an empty program on this host. Enable unprivileged user namespaces, "
                "or set `watermark.run_tests` to false."
            )

    def _run_tests(self, code: str, tests: str) -> bool:
        # The last statement prints a random sentinel, so that code which exits early does not pass.
        sentinel = secrets.token_hex(8)
        print_sentinel = f"print('{sentinel}')" if self._is_python else f";console.log('{sentinel}')"
        with tempfile.TemporaryDirectory() as task_directory, tempfile.TemporaryFile() as stdout_file:
            Path(task_directory, "main").write_text(f"{code}\n{tests}\n{print_sentinel}\n", encoding="utf-8")
            Path(task_directory, "node_modules").mkdir()
            Path(task_directory, "node_modules/lodash.js").write_text(_LODASH_STUB)
            try:
                process = subprocess.run(
                    self._build_command(task_directory),
                    stdin=subprocess.DEVNULL,
                    stdout=stdout_file,
                    stderr=subprocess.DEVNULL,
                    env={},
                    timeout=TIMEOUT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                return False
            stdout_file.seek(0)
            return process.returncode == 0 and sentinel.encode() in stdout_file.read()

    def _build_command(self, task_directory: str) -> list[str]:
        """Return the command that runs `task_directory`/main through bwrap, prlimit and the interpreter."""
        library_directory = self._interpreter.parent.parent / "lib"
        command = [self._bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        command += ["--size", str(MAX_FILE_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp", "--dev", "/dev"]
        for path in (*_SYSTEM_LIBRARY_DIRECTORIES, library_directory, self._interpreter, self._prlimit):
            command += ["--ro-bind-try", str(path), str(path)]
        command += ["--ro-bind", task_directory, "/task", "--remount-ro", "/dev", "--remount-ro", "/"]
        command += ["--setenv", "PYTHONHASHSEED", "0", "--setenv", "LD_LIBRARY_PATH", str(library_directory)]
        command += [str(self._prlimit), f"--data={MAX_MEMORY_BYTES}", f"--fsize={MAX_FILE_BYTES}"]
        command += [f"--nproc={MAX_PROCESSES}", "--core=0"]
        command.append(str(self._interpreter))
        if self._is_python:
            command.append("-S")
        command.append("/task/main")
        return command


def _find_executable(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise WatershedError(f"`watermark.run_tests` requires {name} on PATH. Install {package}.")
    return path
