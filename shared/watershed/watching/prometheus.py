"""Exports the latest round of a watch as Prometheus metrics: to a file, over HTTP and to a Pushgateway."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest, push_to_gateway, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from watershed.common.atomic_files import replace_file
from watershed.errors import WatershedError
from watershed.watching.rounds import SECONDS_PER_HOUR
from watershed.watching.summary import VERDICTS, RoundSummary

# By name without its prefix: the help text, and the labels other than `watch`.
_GAUGES = {
    "round": ("The number of the last finished round.", []),
    "last_round_timestamp_seconds": ("When the last round finished, or else when the watch started.", []),
    "round_interval_seconds": ("The configured time from one round to the next.", []),
    "errors": ("Invalid keys, ledgers and spec edits, and failed webhooks, in the last round.", []),
    "endpoint_up": ("Whether the endpoint could be audited in the last round.", ["suspect"]),
    "round_audits": ("Audits in the last round, without carried-over verdicts.", ["suspect"]),
    "round_queries": ("Queries in the last round, without the probe and the controls.", ["suspect"]),
    "verdicts": ("Owners with each verdict in the last round.", ["suspect", "verdict"]),
    "detection_timestamp_seconds": ("When a current detection was first reported.", ["suspect", "owner"]),
}


class WatchMetrics(Collector):
    """The metrics of `summary`, which the watch replaces after each round."""

    def __init__(self, summary: RoundSummary) -> None:
        self.summary = summary
        self._start_time = time.time()
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> list[GaugeMetricFamily]:
        """Return the current value of every metric."""
        summary = self.summary
        families = {
            name: GaugeMetricFamily(f"watershed_watch_{name}", description, labels=["watch", *labels])
            for name, (description, labels) in _GAUGES.items()
        }
        for name, labels, value in self._iter_samples(summary):
            families[name].add_metric([summary.spec.name, *labels], value)
        return list(families.values())

    def _iter_samples(self, summary: RoundSummary) -> Iterator[tuple[str, list[str], float]]:
        finished = summary.state.finished
        yield "round", [], summary.number
        yield "last_round_timestamp_seconds", [], _to_unix_time(finished) if finished else self._start_time
        yield "round_interval_seconds", [], SECONDS_PER_HOUR * summary.spec.every_hours
        yield "errors", [], len(summary.errors)
        for endpoint in summary.endpoints:
            yield "endpoint_up", [endpoint.label], not endpoint.state.error
            yield "round_audits", [endpoint.label], endpoint.audit_count
            yield "round_queries", [endpoint.label], endpoint.query_count
            for verdict in VERDICTS:
                yield "verdicts", [endpoint.label, verdict], endpoint.verdict_counts[verdict]
        for row in summary.rows:
            detected_since = summary.get_owner_state(row).detected_since
            if detected_since:
                labels = [row["suspect"], row["owner"]]
                yield "detection_timestamp_seconds", labels, _to_unix_time(detected_since)

    def export_metrics(self, path: Path) -> None:
        """Write the metrics to `path`, and send them to the spec's Pushgateway if it has one."""
        replace_file(path, generate_latest(self._registry))
        spec = self.summary.spec
        if spec.pushgateway:
            push_to_gateway(spec.pushgateway, "watershed-watch", self._registry, {"watch": spec.name})

    @contextmanager
    def serve_metrics(self, address: str) -> Iterator[None]:
        """Serve the metrics over HTTP at `address`, which is HOST:PORT."""
        host, _, port = address.rpartition(":")
        try:
            server, _ = start_http_server(int(port), host, self._registry)
        except (OSError, OverflowError) as error:
            raise WatershedError(
                f"Cannot listen on the `metrics_address` {address}: {error}. Specify another address."
            ) from error
        with server:
            try:
                yield
            finally:
                server.shutdown()


def _to_unix_time(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
