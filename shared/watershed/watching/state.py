"""The state that one round of a watch passes to the next."""

from typing import Any, Literal

from pydantic import Field

from watershed.common.config import Config
from watershed.watching.fingerprint import Fingerprint

# The number of rounds for which each owner's verdicts on each endpoint are kept, for the status page.
HISTORY_LENGTH = 12

Row = dict[str, Any]
RetryCondition = Literal["next_round", "new_release"]


class LastAudit(Config):
    """An owner's latest audit of an endpoint, and the conditions under which its verdict stays valid."""

    row: Row
    fingerprint_id: str | None = None
    settings_digest: str = ""
    # When an inconclusive audit is repeated, even if the model is unchanged.
    retry: RetryCondition | None = None
    released_count: int = 0


class OwnerState(Config):
    """The state of one owner on one endpoint."""

    last_audit: LastAudit | None = None
    # The verdicts of the latest rounds, oldest first.
    verdicts: list[str] = Field(default_factory=list)
    # The end of the round that first gave `detected`, unless a later round gave `not_detected`.
    detected_since: str | None = None
    total_queries: int = 0

    @property
    def detected_in(self) -> int | None:
        """The number of the audit whose pairs the next audit repeats."""
        return self.last_audit.row["detected_in"] if self.last_audit else None


class EndpointState(Config):
    """The state of one endpoint."""

    fingerprint: Fingerprint | None = None
    # The next two fields describe the latest round. `error` says why the endpoint could not be audited.
    error: str = ""
    fingerprint_queries: int = 0
    # By owner name.
    owners: dict[str, OwnerState] = Field(default_factory=dict)


class WatchState(Config):
    """The state of a watch at the end of a round."""

    # The timestamps of that round, or None before the first.
    started: str | None = None
    finished: str | None = None
    # By label. An endpoint or an owner that leaves the spec keeps its state.
    endpoints: dict[str, EndpointState] = Field(default_factory=dict)
    # See `OwnerSet`.
    ledger_owners: dict[str, str] = Field(default_factory=dict)
