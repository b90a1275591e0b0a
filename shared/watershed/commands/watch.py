"""`watershed watch`: audits endpoints on a schedule, and reports verdict changes."""

from collections.abc import Iterator
from pathlib import Path

from watershed.common.atomic_files import PathLike
from watershed.watching.state import Row
from watershed.watching.workflow import run_watch


def watch(
    spec: PathLike, *, once: bool = False, cluster: bool = False, quiet: bool = False
) -> Iterator[list[Row]]:
    """Run the watch that the YAML file `spec` describes, and yield the rows of each round.

    With `once`, a single round runs immediately, for use with an external scheduler such as cron. `quiet`
    disables progress output. With `cluster`, the cluster at WATERSHED_URL sends the queries.
    """
    yield from run_watch(Path(spec), once=once, cluster=cluster, quiet=quiet)
