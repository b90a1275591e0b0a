"""Opens, locks and migrates a ledger's SQLite file, and validates it against its key."""

import logging
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from watershed.common.atomic_files import create_private_file
from watershed.errors import LedgerBusyError, WatershedError, check_format_version
from watershed.ledger.key_state import Correction, KeyState, KeyStateFiles, merge_states
from watershed.ledger.migrations import FORMAT_VERSION, SCHEMA_VERSION_1, migrate_ledger
from watershed.watermark.key import Key

LOCK_TIMEOUT_SECONDS = 10
# The `round` of an audit row that stands for history which a restored ledger had lost.
RECOVERED_ROUND = "recovered"

logger = logging.getLogger(__name__)


class LedgerHeader(NamedTuple):
    """Ledger metadata, stored as the single row of the `about` table."""

    format_version: int
    id: str
    owner: str
    key_fingerprint: str


@dataclass
class Ledger:
    """An open SQLite connection to a ledger, with the ledger's path, id and key."""

    connection: sqlite3.Connection
    path: Path
    id: str
    key: Key
    # For a reader, the history that the ledger has lost. A writer adds it to the ledger instead.
    lost_history: KeyState | None = None

    @property
    def state_files(self) -> KeyStateFiles:
        """The `.ledger-id` files that store this ledger's `KeyState`."""
        return KeyStateFiles(self.key.fingerprint, self.key.path, self.path)

    def compute_state(self) -> KeyState:
        """Return the ledger's current `KeyState`, whose counters are used to detect a rollback."""
        audit_count, twins_sent = self.connection.execute(
            "SELECT coalesce(max(number), 0), coalesce(max(sends_twins), 0) FROM audits"
        ).fetchone()
        if not isinstance(audit_count, int):
            raise make_damage_error(self.path, "an audit number is invalid")
        # The table is append-only, so its last rowid is its row count. count(*) would read every page.
        (released_count,) = self.connection.execute("SELECT coalesce(max(rowid), 0) FROM releases").fetchone()
        released_count += self.connection.execute("SELECT count(released) FROM canaries").fetchone()[0]
        return KeyState(self.id, audit_count, released_count, bool(twins_sent), self.read_corrections())

    def read_corrections(self) -> tuple[Correction, ...]:
        """Return the log of reverts and withdrawals, oldest first."""
        rows = self.connection.execute("SELECT id, kind, target FROM corrections ORDER BY rowid")
        return tuple(map(Correction._make, rows))

    def append_corrections(self, corrections: Iterable[Correction]) -> int:
        """Append those of `corrections` that the log lacks, and return their count. The caller commits."""
        statement = "INSERT OR IGNORE INTO corrections VALUES (?, ?, ?)"
        return self.connection.executemany(statement, corrections).rowcount

    def commit(self, *, save_state: bool = False) -> None:
        """Commit the transaction. Pass `save_state` after a change to the audits or the releases."""
        self.connection.commit()
        if save_state:
            self.state_files.write(self.compute_state())


def get_timestamp() -> str:
    """Return the current time in UTC, as ledgers, bundles and watch rounds store it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def make_damage_error(path: Path, cause: object) -> WatershedError:
    """Return the error for a ledger at `path` whose content is invalid because of `cause`."""
    return WatershedError(
        f"{path} cannot be used as a ledger. It is corrupt or has another file format: {cause}. Check the "
        "path, or restore the latest backup."
    )


def _translate_sqlite_error(path: Path, error: Exception) -> WatershedError:
    # Errors from Python's own sqlite3 code, such as for invalid UTF-8, have no name and quote private text.
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return LedgerBusyError(
            f"Another command holds the lock on the ledger {path}. Retry after it finishes."
        )
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return WatershedError(
            f"Cannot write or read the ledger {path}: {error}. Keep this file: its committed data is intact. "
            "Check the free disk space and the permissions, and rerun the command."
        )
    return make_damage_error(path, error if name else "it has a value of the wrong type or encoding")


@contextmanager
def _open_connection(path: Path, writing: bool) -> Iterator[tuple[sqlite3.Connection, LedgerHeader]]:
    if not path.is_file():
        raise WatershedError(f"There is no ledger at {path}. Check the path.")
    try:
        # Even a reader may have to roll back a killed writer's transaction, so the mode is not read-only.
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            connection.execute("PRAGMA temp_store = MEMORY")
            if writing:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE" if writing else "BEGIN")
            row = connection.execute(f"SELECT {', '.join(LedgerHeader._fields)} FROM about").fetchone()
            if not row or [type(value) for value in row] != [int, str, str, str]:
                raise make_damage_error(path, "the table `about` is invalid")
            header = LedgerHeader(*row)
            check_format_version(f"The ledger {path}", header.format_version, FORMAT_VERSION)
            yield connection, header
    # UnicodeDecodeError is raised when SQLite's error message quotes a damaged schema.
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise _translate_sqlite_error(path, error) from None


def read_header(path: Path) -> LedgerHeader:
    """Return the header of the ledger at `path`."""
    with _open_connection(path, writing=False) as (_, header):
        return header


@contextmanager
def open_ledger(
    path: Path, key: Key, *, writing: bool = True, exclusive_to_key: bool = False
) -> Iterator[Ledger]:
    """Open the ledger of `key` at `path`. Changes that are not committed are discarded.

    With `writing`, it is locked against every other process, and migrated. With `exclusive_to_key`,
    `WatershedError` is raised if `key` is bound to another ledger.
    """
    with _open_connection(path, writing) as (connection, header):
        if (header.key_fingerprint, header.owner) != (key.fingerprint, key.owner):
            raise WatershedError(
                f"The ledger {path} requires a different key, of owner {header.owner!r}: its fingerprint or "
                f"owner does not match the key {key.fingerprint}. Pass the matching key or a new ledger path."
            )
        ledger = Ledger(connection, path, header.id, key)
        states = ledger.state_files.read()
        if exclusive_to_key:
            _check_binding(states, ledger.id, key, path)
        migrate_ledger(connection, header.format_version, persistent=writing)
        recorded_state = merge_states(ledger.id, states)
        ledger.lost_history = _find_lost_history(ledger, recorded_state)
        if writing:
            _recover_corrections(ledger, recorded_state.corrections)
            _recover_history(ledger)
        yield ledger


def _find_lost_history(ledger: Ledger, recorded_state: KeyState) -> KeyState | None:
    actual_state = ledger.compute_state()
    # Released text that the ledger has lost could return as new input, unrecognised.
    twins_sent = recorded_state.twins_sent or recorded_state.released_count > actual_state.released_count
    if (
        recorded_state.audit_count > actual_state.audit_count
        or recorded_state.released_count > actual_state.released_count
        or (twins_sent and not actual_state.twins_sent)
    ):
        return KeyState(ledger.id, recorded_state.audit_count, recorded_state.released_count, twins_sent)
    return None


def _recover_corrections(ledger: Ledger, recorded_corrections: Sequence[Correction]) -> None:
    lost_count = ledger.append_corrections(recorded_corrections)
    if lost_count > 0:
        logger.warning(
            "The ledger %s lacked %d reverts or withdrawals, as after a restore from a backup. They have "
            "been applied again.",
            ledger.path,
            lost_count,
        )


def _recover_history(ledger: Ledger) -> None:
    lost_state = ledger.lost_history
    if lost_state:
        ledger.connection.execute(
            "INSERT INTO audits VALUES (?, ?, ?, ?, '', ?, '{}')",
            [
                secrets.token_hex(16),
                RECOVERED_ROUND,
                lost_state.audit_count,
                get_timestamp(),
                lost_state.twins_sent,
            ],
        )
        logger.warning(
            "The ledger %s lacks part of its key's history, as after a restore from a backup or a use of the "
            "key elsewhere. Counting on from %d audits%s. If a newer copy exists, use it instead.",
            ledger.path,
            ledger.compute_state().audit_count,
            ", with no key test" if lost_state.twins_sent else "",
        )
    ledger.lost_history = None
    ledger.commit(save_state=bool(lost_state))


@contextmanager
def open_or_create_ledger(path: Path, key: Key) -> Iterator[Ledger]:
    """Open the ledger of `key` at `path` for writing, and create it if `key` has no ledger.

    A key is bound to one ledger, because a second ledger would allow resampling rewrites under the same key.
    """
    if not path.exists():
        _check_binding(KeyStateFiles(key.fingerprint, key.path, path).read(), "", key, path)
        _create_ledger(path, key)
    with open_ledger(path, key, exclusive_to_key=True) as ledger:
        ledger.commit(save_state=True)
        # Another process may have bound the key at the same time.
        _check_binding(ledger.state_files.read(), ledger.id, key, path)
        yield ledger


def _check_binding(states: list[KeyState], ledger_id: str, key: Key, path: Path) -> None:
    if any(state.ledger_id not in ("", ledger_id) for state in states):
        raise WatershedError(
            f"The key {key.path} already has a ledger, whose id does not match {path}. Pass the existing "
            "ledger to --ledger, or generate a new key."
        )


def _create_ledger(path: Path, key: Key) -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SCHEMA_VERSION_1)
        header = LedgerHeader(1, secrets.token_hex(16), key.owner, key.fingerprint)
        connection.execute("INSERT INTO about VALUES (?, ?, ?, ?)", header)
        migrate_ledger(connection, header.format_version, persistent=True)
        connection.commit()
        create_private_file(path, connection.serialize())
