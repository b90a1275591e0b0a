"""`watershed verify`: recomputes a bundle's verdicts from the disclosed keys and ledgers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watershed.auditing.bundle import check_loose_copies, locate_bundle, read_bundle
from watershed.auditing.owners import read_owners
from watershed.auditing.seal_confirmation import confirm_seals
from watershed.auditing.verification import check_bundle
from watershed.common.atomic_files import PathLike, to_path_list
from watershed.execution.local_executor import open_local_executor


@dataclass(frozen=True)
class Verification:
    """The outcome of `verify`."""

    # The results of the bundle, except that an owner is `sealed` only if every beacon value was confirmed.
    results: dict[str, Any]
    # By owner: the number of audits in the ledger.
    audits: dict[str, int]
    # Each seal's owner, commitment, beacon, value and `confirmed_by`, to compare with the public record.
    seals: list[dict[str, str]]
    # The assumptions behind the verdicts that could not be checked.
    unchecked: list[str]


def verify(
    bundle: PathLike,
    keys: PathLike | Sequence[PathLike],
    ledgers: PathLike | Sequence[PathLike] = (),
    *,
    commitments: Sequence[str] = (),
    beacons: Sequence[str] = (),
    before: PathLike | None = None,
) -> Verification:
    """Raise `WatershedError` unless `bundle` matches the results recomputed from `keys` and `ledgers`.

    Verification runs offline. `commitments` and `beacons` are the published values to check the seals
    against. `before` is the bundle of the audit before unlearning, which a bundle of format version 1 does
    not contain.
    """
    bundle_path = locate_bundle(Path(bundle))
    parsed_bundle = read_bundle(bundle_path)
    key_paths = to_path_list(keys)
    owners = read_owners(key_paths, to_path_list(ledgers))
    with open_local_executor(None, key_paths, quiet=True) as executor:
        earlier_bundle = read_bundle(Path(before)) if before else None
        checked_bundle = check_bundle(executor, parsed_bundle, owners, earlier_bundle)
    check_loose_copies(bundle_path, parsed_bundle)
    seals = confirm_seals(checked_bundle, bundle_path, commitments, beacons)
    return Verification(checked_bundle.results, checked_bundle.audit_counts, seals, checked_bundle.unchecked)
