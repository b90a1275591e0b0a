"""Decides whether a round audits an owner on an endpoint, or carries the last verdict over.

Until an endpoint is detected, this decision must not depend on the coins. Otherwise an owner's audit numbers,
and thus its shares of alpha, would be assigned to model versions by their scores.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from watershed.auditing import bundle
from watershed.watching.owners import WatchedOwner
from watershed.watching.state import LastAudit, RetryCondition

_MAX_UNUSABLE_SHARE = 0.25


def find_audit_reason(
    owner: WatchedOwner,
    last_audit: LastAudit | None,
    fingerprint_id: str | None,
    start_timestamp: str,
    max_age_days: float,
    output_directory: Path,
) -> str | None:
    """Return why `owner` must be audited again after `last_audit`, or None if its verdict is still valid.

    `fingerprint_id` identifies the endpoint's model in the round that starts at `start_timestamp`.
    `output_directory` is that of the watch.
    """
    if not last_audit:
        return "new"
    age = datetime.fromisoformat(start_timestamp) - datetime.fromisoformat(last_audit.row["started"])
    if not timedelta(0) <= age < timedelta(days=max_age_days) or not last_audit.fingerprint_id:
        return "expired"
    if fingerprint_id != last_audit.fingerprint_id:
        return "model_changed"
    if owner.settings_digest != last_audit.settings_digest:
        return "settings_changed"
    if not (output_directory / last_audit.row["folder"] / bundle.FILE_NAME).exists():
        return "bundle_deleted"
    if last_audit.retry == "next_round":
        return "retry"
    has_new_release = owner.ledger_state and owner.ledger_state.released_count > last_audit.released_count
    if last_audit.retry == "new_release" and has_new_release:
        return "new_release"
    return None


def choose_retry_condition(results: Mapping[str, Any], skip_control: bool) -> RetryCondition | None:
    """Return when to repeat the single-owner audit with `results` on an unchanged model, if at all.

    With `skip_control`, a failed positive control is expected, and is no reason to repeat the audit.
    """
    (result,) = results["owners"]
    if result["verdict"] == "detected":
        return None
    query_count = sum(result["queries"].values())
    unusable_count = query_count - result["queries"]["answered"]
    has_failed_control = not (skip_control or results["controls"]["usable"])
    if unusable_count > _MAX_UNUSABLE_SHARE * query_count or has_failed_control:
        return "next_round"
    # If answers count against the owner, the coins decide between `inconclusive` and `not_detected`.
    if result["verdict"] == "inconclusive" and not result["counted_against"]:
        return "new_release"
    return None
