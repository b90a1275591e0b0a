"""The command line's entry point. Results go to standard output, progress and errors to standard error."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence

import watershed
from watershed.cli import (
    audit_commands,
    benchmark_commands,
    canary_commands,
    cluster_commands,
    correction_commands,
    marking_commands,
    service_commands,
)
from watershed.common.process import tune_process
from watershed.errors import WatershedError

# 128 + SIGINT, as shells report it.
_INTERRUPTED_EXIT_CODE = 130
_GC_ALLOCATION_THRESHOLD = 20_000


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Each command sets `handler` to the function that runs it."""
    parser = argparse.ArgumentParser(prog="watershed", description=watershed.__doc__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    benchmark_commands.add_commands(subparsers.add_parser)
    marking_commands.add_commands(subparsers.add_parser)
    canary_commands.add_commands(subparsers.add_parser)
    correction_commands.add_commands(subparsers.add_parser)
    service_commands.add_commands(subparsers.add_parser)
    audit_commands.add_commands(subparsers.add_parser)
    cluster_commands.add_commands(subparsers.add_parser)
    return parser


def _tune_garbage_collector() -> None:
    """Reduce garbage collection during imports and at exit, where it costs a third of a short run's time."""
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    # Torch's extension modules would report the uncollected objects as leaks.
    if "torch" not in sys.modules:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit code.

    If `argv` is None, the arguments come from `sys.argv` and the command runs as the main program: it changes
    process-wide settings, and exits immediately on an interrupt.
    """
    owns_process = argv is None
    if owns_process:
        _tune_garbage_collector()
        tune_process()
    args = build_parser().parse_args(argv)
    try:
        args.handler(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. The redirection keeps the flush at exit from failing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except WatershedError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error}. Check the path, its permissions and the free disk space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Finished tasks are kept, and the same command resumes.", file=sys.stderr)
        if owns_process:
            # A normal exit would join the threads whose queries are still in flight.
            sys.stdout.flush()
            os._exit(_INTERRUPTED_EXIT_CODE)
        return _INTERRUPTED_EXIT_CODE
    return 0
