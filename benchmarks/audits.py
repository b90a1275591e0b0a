"""Measures `audit` throughput against a fixed-latency server, relative to the concurrency-bound maximum."""

import subprocess
import sys
import time
from itertools import dropwhile

from benchmarks.results import save_results
from tests.support.toy_owner import make_owner, open_isolated_directory
from tests.support.toy_server import is_public_text, run_toy_server

LATENCY_SECONDS = 0.2
CONCURRENCY_LEVELS = (4, 16, 64)


def measure_throughput(concurrency: int) -> dict[str, float]:
    """Run one audit with `concurrency` requests in flight, and return its row of the results."""
    with (
        open_isolated_directory() as directory,
        run_toy_server(lambda _: " bab", latency=LATENCY_SECONDS) as endpoint,
    ):
        owner = make_owner(directory, "Ash", 600)
        start_time = time.monotonic()
        options = {
            "key": owner.key,
            "ledger": owner.ledger,
            "out": directory / "out",
            "concurrency": concurrency,
            **endpoint.suspect,
            "max-queries": min(100 * concurrency, 4000),
        }
        arguments = [f"--{option}={value}" for option, value in options.items()]
        command = [sys.executable, "-m", "watershed", "audit", "--quiet", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        # The probe has only public text, and ends before the first query about the owner's.
        audit_queries = dropwhile(lambda query: is_public_text(query[0]), endpoint.answered)
        timestamps = [timestamp for _, timestamp in audit_queries]
        queries_per_second = len(timestamps) / (max(timestamps) - min(timestamps) + LATENCY_SECONDS)
        return {
            "concurrency": concurrency,
            "queries": len(timestamps),
            "share": queries_per_second * LATENCY_SECONDS / concurrency,
            "seconds": time.monotonic() - start_time,
        }


def main() -> None:
    """Measure each of `CONCURRENCY_LEVELS`, and save the results."""
    results = []
    for concurrency in CONCURRENCY_LEVELS:
        result = measure_throughput(concurrency)
        print(result, flush=True)
        results.append(result)
    save_results("bench-audits", results)


if __name__ == "__main__":
    main()
