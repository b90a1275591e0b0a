"""Stores the rounds of a watch on disk. A round has one row for each endpoint and owner."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from watershed.common.atomic_files import create_private_file, replace_file
from watershed.common.digests import digest_json
from watershed.errors import WatershedError, check_format_version
from watershed.ledger.database import get_timestamp
from watershed.watching.fingerprint import Fingerprint
from watershed.watching.state import HISTORY_LENGTH, EndpointState, LastAudit, OwnerState, Row, WatchState
from watershed.watermark.key_file import get_key_path

FORMAT_VERSION = 2


@dataclass(frozen=True)
class History:
    """The rounds in `root`, the output directory of a watch. Round numbers start at 1."""

    root: Path

    def get_round_directory(self, round_number: int) -> Path:
        """Return the directory that holds the files of round `round_number`."""
        return self.root / "rounds" / f"{round_number:06}"

    def get_owner_directory(self, owner_name: str) -> Path:
        """Return the directory that holds the audits of `owner_name`, and nothing of any other owner."""
        return get_key_path(self.root / "owners", owner_name).with_suffix("")

    def _get_state_path(self, round_number: int) -> Path:
        return self.get_round_directory(round_number) / "state.json"

    def _get_fingerprint_path(self, round_number: int, suspect: str) -> Path:
        return self.get_round_directory(round_number) / f"fingerprint-{digest_json(suspect)[:16]}.json"

    def _get_rows_path(self, round_number: int) -> Path:
        return self.get_round_directory(round_number) / "round.json"

    def find_last_round_number(self) -> int:
        """Return the number of the last finished round, or 0 if no round has finished."""
        paths = self.root.glob("rounds/[0-9]*/round.json")
        return max((int(path.parent.name) for path in paths), default=0)

    def start_round(self, round_number: int) -> tuple[str, str]:
        """Return the random token and the start timestamp of round `round_number`.

        The first call stores them, so an interrupted round resumes with the same values.
        """
        path = self.get_round_directory(round_number) / "begun"
        create_private_file(path, f"{secrets.token_hex(16)} {get_timestamp()}".encode())
        round_token, start_timestamp = path.read_text().split()
        return round_token, start_timestamp

    def save_fingerprint(self, round_number: int, suspect: str, fingerprint: Fingerprint) -> None:
        """Store `fingerprint` as the model version of `suspect` for all audits of round `round_number`."""
        path = self._get_fingerprint_path(round_number, suspect)
        replace_file(path, fingerprint.model_dump_json().encode())

    def read_fingerprint(self, round_number: int, suspect: str) -> Fingerprint | None:
        """Return the fingerprint of `suspect` that an earlier attempt at round `round_number` saved."""
        path = self._get_fingerprint_path(round_number, suspect)
        return Fingerprint.model_validate_json(path.read_bytes()) if path.exists() else None

    def finish_round(self, round_number: int, rows: Sequence[Row], state: WatchState) -> None:
        """Store `rows` and `state` as the result of round `round_number`."""
        replace_file(self._get_state_path(round_number), state.model_dump_json().encode())
        content = {"format_version": FORMAT_VERSION, "rows": rows}
        replace_file(self._get_rows_path(round_number), json.dumps(content, indent=1).encode())

    def read_rows(self, round_number: int) -> list[Row]:
        """Return the rows of the finished round `round_number`."""
        path = self._get_rows_path(round_number)
        content = json.loads(path.read_bytes())
        check_format_version(str(path), content["format_version"], FORMAT_VERSION)
        return list(content["rows"])

    def iter_rounds_after(self, round_number: int) -> Iterator[tuple[int, list[Row]]]:
        """Yield the number and the rows of each round after `round_number`, skipping deleted rounds."""
        for later_number in range(round_number + 1, self.find_last_round_number() + 1):
            if self._get_rows_path(later_number).exists():
                yield later_number, self.read_rows(later_number)

    def read_state(self, round_number: int) -> WatchState:
        """Return the state after the finished round `round_number`, or the initial state for round 0."""
        path = self._get_state_path(round_number)
        if not path.exists():
            return self._rebuild_state(round_number)
        try:
            return WatchState.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise WatershedError(
                f"{path} is corrupt, or is from a later version. Upgrade Watershed, or delete the file to "
                "audit every endpoint again."
            ) from error

    def _rebuild_state(self, round_number: int) -> WatchState:
        """Return the state that the stored rows imply. Format version 1 has no state file."""
        endpoints: dict[str, EndpointState] = {}
        start_timestamp = None
        for _, rows in self.iter_rounds_after(max(round_number - HISTORY_LENGTH, 0)):
            for row in rows:
                start_timestamp = row["started"]
                owners = endpoints.setdefault(row["suspect"], EndpointState()).owners
                earlier_state = owners.get(row["owner"], OwnerState())
                is_detected = row["verdict"] == "detected"
                # Format version 1 has no `detected_in`.
                defaults = {"detected_in": row["audit_number"] if is_detected else None}
                owners[row["owner"]] = OwnerState(
                    last_audit=LastAudit(row=defaults | row),
                    verdicts=[*earlier_state.verdicts, row["verdict"]],
                    detected_since=(earlier_state.detected_since or row["started"]) if is_detected else None,
                )
        return WatchState(started=start_timestamp, finished=start_timestamp, endpoints=endpoints)
