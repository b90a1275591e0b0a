"""The view of a finished round that the status page and the Prometheus metrics share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from watershed.watching.spec import WatchSpec
from watershed.watching.state import EndpointState, OwnerState, Row, WatchState

VERDICTS = ("detected", "inconclusive", "not_detected")


@dataclass(frozen=True)
class EndpointSummary:
    """The endpoint `label` with its `state`, and its `rows` in one round."""

    label: str
    state: EndpointState
    rows: Sequence[Row]

    @cached_property
    def verdict_counts(self) -> Counter[str]:
        """The number of owners with each verdict."""
        return Counter(row["verdict"] for row in self.rows)

    @property
    def audit_count(self) -> int:
        """The number of owners that were audited in this round, and not carried over."""
        return sum(1 for row in self.rows if row.get("reason"))

    @property
    def query_count(self) -> int:
        """The number of queries in this round for the fingerprint and from the owners' text."""
        return self.state.fingerprint_queries + sum(int(row.get("queries", 0)) for row in self.rows)


@dataclass(frozen=True)
class RoundSummary:
    """Round `number` of `spec` with its `rows`, the `state` after it, and its configuration `errors`."""

    spec: WatchSpec
    number: int
    rows: Sequence[Row]
    state: WatchState
    errors: Sequence[str]

    @cached_property
    def endpoints(self) -> list[EndpointSummary]:
        """The endpoints that have rows, in the order of the spec."""
        rows_by_label = defaultdict(list)
        for row in self.rows:
            rows_by_label[row["suspect"]].append(row)
        return [
            EndpointSummary(label, self.state.endpoints[label], rows) for label, rows in rows_by_label.items()
        ]

    @property
    def detections(self) -> list[Row]:
        """The rows whose verdict is `detected`."""
        return [row for row in self.rows if row["verdict"] == "detected"]

    def get_owner_state(self, row: Row) -> OwnerState:
        """Return the state of the owner and the endpoint of `row`."""
        return self.state.endpoints[row["suspect"]].owners[row["owner"]]
