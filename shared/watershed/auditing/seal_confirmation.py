"""Compares the seals of a verified bundle with published commitments and beacon values."""

from collections.abc import Sequence, Set
from itertools import pairwise
from pathlib import Path

from watershed.auditing.verification import CheckedBundle
from watershed.errors import WatershedError
from watershed.ledger import beacon as quicknet
from watershed.ledger.seals import Seal


def confirm_seals(
    checked_bundle: CheckedBundle, bundle_path: Path, commitments: Sequence[str], beacons: Sequence[str]
) -> list[dict[str, str]]:
    """Check the seals of `checked_bundle` against `commitments` and `beacons`, and describe each seal.

    A supplied value that does not match raises an error that names `bundle_path`. `checked_bundle` is updated
    in place: each seal problem is appended to `unchecked`, and its owner's `sealed` flag is cleared.
    """
    all_seals = [seal for seals in checked_bundle.seals.values() for seal in seals]
    if commitments and _normalize_hex_values(commitments) != {seal.commitment for seal in all_seals}:
        raise WatershedError(
            f"The seals in {bundle_path} do not match exactly these commitments: {commitments}. "
            "Check the values of --commitment."
        )
    beacon_values = _normalize_hex_values(beacons)
    for value in beacon_values:
        if not any(_matches_beacon_value(seal, value) for seal in all_seals):
            raise WatershedError(f"Invalid --beacon {value}: no seal in {bundle_path} has this beacon value.")
    all_descriptions = []
    for row in checked_bundle.results["owners"]:
        seals = checked_bundle.seals.get(row["owner"], [])
        descriptions = [_describe_seal(row["owner"], seal, beacon_values) for seal in seals]
        problems = _list_seal_problems(row["owner"], seals, descriptions)
        all_descriptions.extend(descriptions)
        checked_bundle.unchecked.extend(problems)
        if problems or row["owner"] in checked_bundle.disputed_owners:
            row["sealed"] = False
    return all_descriptions


def _normalize_hex_values(values: Sequence[str]) -> set[str]:
    if isinstance(values, str):
        values = [values]
    return {value.strip().lower() for value in values}


def _is_beacon_signature(seal: Seal, signature: str) -> bool:
    """Return whether `signature` is valid for the quicknet round of `seal`, and yields its beacon value."""
    round_number = quicknet.parse_round(seal.statement.beacon)
    return round_number is not None and quicknet.verify_signature(round_number, signature) == seal.value


def _matches_beacon_value(seal: Seal, value: str) -> bool:
    return value == seal.value or _is_beacon_signature(seal, value)


def _describe_seal(owner: str, seal: Seal, beacon_values: Set[str]) -> dict[str, str]:
    if any(_is_beacon_signature(seal, signature) for signature in (seal.signature or "", *beacon_values)):
        confirmed_by = "signature"
    elif seal.value in beacon_values:
        confirmed_by = "caller"
    else:
        confirmed_by = ""
    round_number = quicknet.parse_round(seal.statement.beacon)
    return {
        "owner": owner,
        "commitment": seal.commitment,
        "beacon": seal.statement.beacon,
        "value": seal.value or "",
        "published": quicknet.get_round_time(round_number).isoformat() if round_number else "",
        "confirmed_by": confirmed_by,
    }


def _list_seal_problems(
    owner: str, seals: Sequence[Seal], descriptions: Sequence[dict[str, str]]
) -> list[str]:
    problems = [
        f"That {description['value']} is the value of {description['beacon']}. "
        f"Until the public value is given with --beacon, the audit of {owner} is not sealed."
        for description in descriptions
        if not description["confirmed_by"]
    ]
    round_numbers = filter(None, (quicknet.parse_round(seal.statement.beacon) for seal in seals))
    if any(later <= earlier for earlier, later in pairwise(round_numbers)):
        problems.append(
            f"That {owner} did not reorder its seals, whose rounds do not increase. The audit is not sealed."
        )
    return problems
