"""Stores a key's ledger id and that ledger's counters in state files, to detect rollbacks.

A ledger whose counters are lower than the stored ones was restored from a backup. The state is stored in the
key's directory, or in the ledger's if the key's is read-only, and also in the user's state directory.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from watershed.common.atomic_files import create_private_file, replace_file
from watershed.common.tokenizer import KeyTokenizer
from watershed.errors import WatershedError
from watershed.watermark.key_file import find_keys


class Correction(NamedTuple):
    """An entry in a ledger's log of reverts and withdrawals. `ledger.corrections` defines its values."""

    id: str
    kind: str
    target: str


@dataclass(frozen=True)
class KeyState:
    """The content of a `.ledger-id` file: the id on one line, and the other fields as JSON on the next."""

    # Empty if only a benchmark run has used the key.
    ledger_id: str
    audit_count: int = 0
    # Passages and canaries.
    released_count: int = 0
    # Whether marked text that is not in the release may have reached a model.
    twins_sent: bool = False
    # A copy of the ledger's log, so that a rollback cannot undo a revert or a withdrawal.
    corrections: tuple[Correction, ...] = ()


@dataclass(frozen=True)
class KeyStateFiles:
    """Reads and writes the redundant `.ledger-id` files of the key with `fingerprint`."""

    fingerprint: str
    key_path: Path | None = None
    ledger_path: Path | None = None

    def _get_local_paths(self) -> list[Path]:
        paths = [self.key_path.with_name(f"{self.key_path.name}.ledger-id")] if self.key_path else []
        if self.ledger_path:
            paths.append(self.ledger_path.with_name(f"{self.fingerprint}.ledger-id"))
        return paths

    def _get_user_path(self) -> Path:
        root = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        return Path(root, "watershed", f"{self.fingerprint}.ledger-id")

    def read(self) -> list[KeyState]:
        """Return the `KeyState` of each existing state file."""
        paths = [*self._get_local_paths(), self._get_user_path()]
        return [_read_state(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113

    def write(self, state: KeyState) -> None:
        """Save `state` to the first writable local path, and to the user's state directory if writable."""
        for candidates in (self._get_local_paths(), [self._get_user_path()]):
            for path in candidates:
                with suppress(OSError):
                    _write_state(path, state)
                    break


def _write_state(path: Path, state: KeyState) -> None:
    """Write `state` to `path`, unless the existing file belongs to another ledger."""
    fields = dict(vars(state))
    ledger_id = fields.pop("ledger_id")
    data = f"{ledger_id}\n{json.dumps(fields)}\n".encode()
    if create_private_file(path, data):
        return
    if _read_state(path).ledger_id in ("", ledger_id):
        replace_file(path, data, mode=0o600)


def _read_state(path: Path) -> KeyState:
    try:
        ledger_id, _, counters = path.read_text().partition("\n")
        state = KeyState(ledger_id.strip(), **json.loads(counters.strip() or "{}"))
        corrections = tuple(Correction(*map(str, entry)) for entry in state.corrections)
        return KeyState(
            state.ledger_id, int(state.audit_count), int(state.released_count), state.twins_sent, corrections
        )
    except (ValueError, TypeError) as error:
        raise WatershedError(
            f"The key state file {path} is corrupt. Delete it, and use the key's current ledger."
        ) from error


def merge_states(ledger_id: str, states: Iterable[KeyState]) -> KeyState:
    """Return a `KeyState` with the maximum of each counter in `states` for the ledger `ledger_id`."""
    states = list(states)
    matching_states = [state for state in states if state.ledger_id == ledger_id]
    # Any other use of the key may have disclosed marked text.
    used_elsewhere = len(matching_states) < len(states)
    return KeyState(
        ledger_id,
        audit_count=max((state.audit_count for state in matching_states), default=0),
        released_count=max((state.released_count for state in matching_states), default=0),
        twins_sent=used_elsewhere or any(state.twins_sent for state in matching_states),
        corrections=tuple(dict.fromkeys(entry for state in matching_states for entry in state.corrections)),
    )


def record_benchmark_use(fingerprints: Mapping[str, str], key_paths: Sequence[Path] = ()) -> None:
    """Record that a run uses the keys in `fingerprints`, which maps each to its owner.

    A run marks and sends text without a ledger, so `WatershedError` is raised if a key is bound to a ledger.
    `key_paths` are searched for the key files.
    """
    keys = find_keys(key_paths, fingerprints.keys(), KeyTokenizer("", b""))
    all_files = [KeyStateFiles(name, keys[name].path if name in keys else None) for name in fingerprints]
    for files in all_files:
        if any(state.ledger_id for state in files.read()):
            raise WatershedError(
                f"The key of {fingerprints[files.fingerprint]!r} in watermark.keys has a ledger, which a run "
                "would bypass. Use `watershed audit` with that ledger, or generate a new key for the run."
            )
    for files in all_files:
        files.write(KeyState("", twins_sent=True))
