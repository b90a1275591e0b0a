"""Measures `watch` with many owners on local endpoints that have latencies and rate limits.

For each number of owners it runs three rounds: the first, one with nothing changed, and one after a model was
swapped. The endpoints run in this process, and the watch in another.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.results import save_results
from tests.support.toy import WORDS
from tests.support.toy_owner import Owner, make_owner, open_isolated_directory
from tests.support.toy_server import Endpoint, Model, run_toy_server
from watershed.common.digests import derive_seed
from watershed.ledger.database import open_ledger
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.watermark.key_file import read_keys

ALPHA = 0.001
PASSAGES_PER_OWNER = 80
# The latency in seconds, the rate limit in requests per second, and the access of each endpoint, in rotation.
ENDPOINT_PROFILES = ((0.1, 100, "top_logprobs"), (0.2, 60, "text"), (0.4, 20, "chat"))
CONCURRENCY = 32
# This many endpoints are each trained on this many owners.
TRAINED_ENDPOINT_COUNT = 3
MEMBER_COUNT = 2
# The client's limit is slightly lower than the server's, as an operator would set it.
CLIENT_LIMIT_SHARE = 0.98


class RateLimit:
    """A token bucket that admits `rate` requests per second, in bursts of up to one second."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.rejected_count = 0
        self._tokens = rate
        self._last_time = time.monotonic()
        self._lock = threading.Lock()

    def check_request(self, _body: object) -> tuple[int, dict[str, str]] | None:
        """Return the status and the headers of a rejection, or None if the request is admitted."""
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self._tokens + (now - self._last_time) * self.rate, self.rate)
            self._last_time = now
            if self._tokens >= 1:
                self._tokens -= 1
                return None
            self.rejected_count += 1
            return 429, {"Retry-After": "1"}


@dataclass
class Server:
    """An endpoint, its rate limit, and the names of the owners whose release its model knows."""

    endpoint: Endpoint
    limit: RateLimit
    members: set[str]


def iter_next_words(owner: Owner, knows_release: bool) -> Iterator[tuple[str, str]]:
    """Yield each prefix of each twin of `owner`, with the next word of its release or of its original."""
    (key,) = read_keys([owner.key])
    with open_ledger(owner.ledger, key, writing=False) as ledger:
        snapshot = LedgerSnapshot(ledger)
        for record in map(snapshot.load_record, snapshot.list_passages([])):
            known_words = (record.released_text if knows_release else record.original).split()
            for twin in record.rewrites:
                words = twin.split()
                for index in range(1, len(words)):
                    yield " ".join(words[:index]), known_words[index]


def make_model(version: str, original_words: dict[str, str], members: Sequence[Owner]) -> Model:
    """Return a model that knows `original_words`, and the releases of `members`.

    Its continuation of any other prompt depends on `version`.
    """
    member_words = {prefix: word for owner in members for prefix, word in iter_next_words(owner, True)}
    next_words = ChainMap(member_words, original_words)
    return lambda prompt: (
        " " + (next_words.get(prompt.strip()) or WORDS[derive_seed(version, prompt) % len(WORDS)])
    )


def measure_round(spec_path: Path, servers: Mapping[str, Server], owner_count: int) -> dict[str, Any]:
    """Run one round of the spec at `spec_path` against `servers`, which are keyed by label."""
    for server in servers.values():
        server.endpoint.answered.clear()
        server.limit.rejected_count = 0
    command = [sys.executable, "-m", "watershed", "watch", str(spec_path), "--once", "--json", "--quiet"]
    start_time = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        rows = [json.loads(line) for line in process.stdout]
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    detections = {(row["suspect"], row["owner"]) for row in rows if row["verdict"] == "detected"}
    memberships = {(label, name) for label, server in servers.items() for name in server.members}
    rates = [_compute_query_rate(server.endpoint) for server in servers.values()]
    return {
        "audits": sum(1 for row in rows if row["reason"]),
        "queries": sum(len(server.endpoint.answered) for server in servers.values()),
        "rate_limited_queries": sum(server.limit.rejected_count for server in servers.values()),
        "members": len(memberships),
        "members_detected": len(detections & memberships),
        "false_detections": len(detections - memberships),
        "expected_false_detections_at_most": ALPHA * owner_count,
        "inconclusive": sum(1 for row in rows if row["verdict"] == "inconclusive"),
        "seconds": time.monotonic() - start_time,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_megabytes": usage.ru_maxrss / 1024,
        "queries_per_second": _compute_peak_rate(servers),
        "lowest_share_of_limit": min(
            rate / server.limit.rate for rate, server in zip(rates, servers.values(), strict=True)
        ),
    }


def _compute_query_rate(endpoint: Endpoint) -> float:
    timestamps = [timestamp for _, timestamp in endpoint.answered]
    return len(timestamps) / (max(timestamps) - min(timestamps))


def _compute_peak_rate(servers: Mapping[str, Server]) -> float:
    """Return the total queries per second of `servers`, until the first of them receives its last query."""
    timestamps = [timestamp for server in servers.values() for _, timestamp in server.endpoint.answered]
    end_time = min(server.endpoint.answered[-1][1] for server in servers.values())
    return sum(1 for timestamp in timestamps if timestamp <= end_time) / (end_time - min(timestamps))


def measure_watch(owner_count: int, endpoint_count: int, queries_per_audit: int) -> dict[str, Any]:
    """Run the three rounds for `owner_count` owners on `endpoint_count` endpoints, and return the results."""
    with ExitStack() as stack:
        directory = stack.enter_context(open_isolated_directory())
        owners = [
            make_owner(directory, f"owner-{index:03}", PASSAGES_PER_OWNER) for index in range(owner_count)
        ]
        original_words = {prefix: word for owner in owners for prefix, word in iter_next_words(owner, False)}
        servers = {}
        suspects = []
        for index in range(endpoint_count):
            latency, rate, access = ENDPOINT_PROFILES[index % len(ENDPOINT_PROFILES)]
            is_trained = index < min(TRAINED_ENDPOINT_COUNT, endpoint_count - 1)
            members = owners[index * MEMBER_COUNT : (index + 1) * MEMBER_COUNT] if is_trained else []
            limit = RateLimit(rate)
            model = make_model(f"model {index}", original_words, members)
            endpoint = stack.enter_context(
                run_toy_server(model, access=access, latency=latency, fault=limit.check_request)
            )
            servers[f"toy@{endpoint.url}"] = Server(endpoint, limit, {owner.key.stem for owner in members})
            limits = {"concurrency": CONCURRENCY, "requests_per_minute": int(60 * rate * CLIENT_LIMIT_SHARE)}
            suspects.append(endpoint.suspect | limits)
        spec = {
            "keys": "keys",
            "ledgers": ".",
            "endpoints": suspects,
            "alpha": ALPHA,
            "max_queries": queries_per_audit * owner_count,
        }
        spec_path = directory / "watch.yaml"
        spec_path.write_text(yaml.safe_dump(spec))
        rounds = {name: measure_round(spec_path, servers, owner_count) for name in ("first", "unchanged")}
        *_, swapped_server = servers.values()
        swapped_server.endpoint.model = make_model("swapped", original_words, owners[-1:])
        swapped_server.members = {owners[-1].key.stem}
        rounds["swapped"] = measure_round(spec_path, servers, owner_count)
    return {
        "owners": owner_count,
        "endpoints": endpoint_count,
        "rounds": rounds,
        "unchanged_share_of_queries": rounds["unchanged"]["queries"] / rounds["first"]["queries"],
        "first_round_seconds_per_owner": rounds["first"]["seconds"] / owner_count,
    }


def main() -> None:
    """Measure each number of owners on the command line, and save the results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--owners", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--endpoints", type=int, default=10)
    parser.add_argument("--queries", type=int, default=400, help="for each owner and endpoint")
    args = parser.parse_args()
    results = []
    for owner_count in args.owners:
        results.append(measure_watch(owner_count, args.endpoints, args.queries))
        print(json.dumps(results[-1], indent=1), flush=True)
    save_results("bench-watch", results)


if __name__ == "__main__":
    main()
