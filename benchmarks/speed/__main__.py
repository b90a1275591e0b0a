"""Runs the parts of `make bench`. Each part is a module of this package that defines `run_benchmark`."""

import subprocess
import sys
from importlib import import_module

from benchmarks.speed.timing import record_rows
from watershed.common.process import tune_process

PARTS = [
    "marking",
    "quantised",
    "guessing",
    "beams",
    "share",
    "training",
    "membership",
    "scoring",
    "million",
    "scale",
    "commands",
    "substitution",
    "marking_memory",
    "demo",
    "gpu",
    "gpu_training",
]


def main(parts: list[str]) -> int:
    """Run `parts` and record their rows. Return 1 if any part exits with an error."""
    if len(parts) == 1:
        record_rows(import_module(f"benchmarks.speed.{parts[0]}").run_benchmark())
        return 0
    # Each part runs in a separate process, so that it inherits no models or memory from another.
    exit_codes = [subprocess.call([sys.executable, "-m", __package__, part]) for part in parts]
    return 1 if any(exit_codes) else 0


if __name__ == "__main__":
    tune_process()
    sys.exit(main(sys.argv[1:] or PARTS))
