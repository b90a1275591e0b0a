"""Creates and opens seals: commitments to pairs or canaries, whose coins come from a future beacon value."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from watershed.canaries.entities import UNSEALED_CANARY_NONCE
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_QUERIES
from watershed.common.digests import digest_json
from watershed.errors import WatershedError
from watershed.ledger import beacon as quicknet
from watershed.ledger import canaries
from watershed.ledger.database import Ledger, make_damage_error
from watershed.ledger.passages import PassageTable
from watershed.ledger.protocol import QueryConfig

SealSubject = Literal["passages", "canaries"]


class SealStatement(Config):
    """The fields that a seal's commitment covers."""

    ledger: str
    key: str
    # A digest of the passages, with their rewrites and those rewrites' log-probabilities, or of the canaries.
    passages: str
    # Names a public random value that does not exist yet.
    beacon: str
    # An audit of any other model has a larger correction.
    suspects: list[str]
    queries: int
    asking: QueryConfig
    # Format version 1 has no such field.
    subject: SealSubject = "passages"


class Seal(NamedTuple):
    """A stored seal, whose statement matches its commitment."""

    commitment: str
    statement: SealStatement
    # The public value once it is known, and its signature if it is a round of drand quicknet.
    value: str | None
    signature: str | None

    @property
    def nonce(self) -> str:
        """The nonce of the seal's coins."""
        return digest_json(self.commitment, self.value)


def make_mismatch_error(ledger: Ledger, commitment: str) -> WatershedError:
    """Return the error for a `ledger` that does not match `commitment`."""
    return WatershedError(
        f"The ledger of {ledger.key.owner} does not match the commitment {commitment}. "
        "It was changed after it was sealed. Use an unmodified copy of the ledger."
    )


def read_seals(ledger: Ledger, subject: SealSubject = "passages") -> list[Seal]:
    """Return the seals of `ledger` that commit to `subject`, oldest first."""
    return [seal for seal in read_all_seals(ledger) if seal.statement.subject == subject]


def read_all_seals(ledger: Ledger) -> list[Seal]:
    """Return the seals of `ledger`, of both subjects, oldest first."""
    signatures = dict(ledger.connection.execute("SELECT commitment, signature FROM beacon_signatures"))
    seals: list[Seal] = []
    rows = ledger.connection.execute(
        "SELECT commitment, statement, beacon FROM seals NOT INDEXED ORDER BY rowid"
    )
    for commitment, stored_statement, value in rows:
        try:
            fields = json.loads(stored_statement)
            statement = SealStatement.model_validate(fields)
        except (ValueError, TypeError) as error:
            raise make_damage_error(ledger.path, "a seal is invalid") from error
        # Hash the stored fields, so that a field added to the model later changes no commitment.
        if (
            digest_json(fields) != commitment
            or statement.ledger != ledger.id
            or statement.key != ledger.key.fingerprint
        ):
            raise make_mismatch_error(ledger, commitment)
        if not isinstance(value, str | None) or any(seal.commitment == commitment for seal in seals):
            raise make_damage_error(ledger.path, "a seal is invalid")
        seals.append(Seal(commitment, statement, value, signatures.get(commitment)))
    return seals


def digest_passage(passage_id: str, original: str, rewrites: object, logprobs: object) -> str:
    """Return the digest that commits to `passage_id`, its `original`, its `rewrites` and their `logprobs`."""
    return digest_json(passage_id, original, rewrites, logprobs)


def combine_passage_digests(digests: Iterable[str]) -> str:
    """Return the field `passages` of a statement, which does not depend on the order of `digests`."""
    return digest_json(sorted(digests))


def check_beacon_is_future(beacon: str) -> None:
    """Raise `WatershedError` if `beacon` specifies a drand quicknet round that is already published."""
    round_number = quicknet.parse_round(beacon)
    if round_number and round_number <= quicknet.get_current_round():
        raise WatershedError(
            f"--seal specifies round {round_number}, which was published on "
            f"{quicknet.get_round_time(round_number)}. Specify a round after the current round, "
            f"{quicknet.get_current_round()}. There are 28,800 rounds per day."
        )


def create_seal(passages: PassageTable, beacon: str, suspects: Sequence[str]) -> str:
    """Commit to the pending `passages`, to `beacon` and to `suspects`, and return the commitment."""
    ledger = passages.ledger
    digests = (
        digest_passage(record.id, record.original, record.rewrites, record.logprobs)
        for record in passages.iter_pending()
    )
    commitment = _insert_seal(ledger, "passages", digests, beacon, suspects)
    ledger.connection.executemany(
        "UPDATE passages SET seal = ? WHERE id = ?",
        ((commitment, record.id) for record in passages.iter_pending()),
    )
    ledger.commit()
    return commitment


def create_canary_seal(ledger: Ledger, beacon: str, suspects: Sequence[str]) -> None:
    """Commit to the canaries of `ledger` that have no nonce, to `beacon` and to `suspects`."""
    digests = [record.digest for record in canaries.read_canaries(ledger) if not record.nonce]
    canaries.assign_seal(ledger, _insert_seal(ledger, "canaries", digests, beacon, suspects))
    ledger.commit()


def read_verified_canaries(ledger: Ledger) -> list[canaries.CanaryRecord]:
    """Return the canaries of `ledger`, oldest first, after checking them against its seals."""
    records = canaries.read_canaries(ledger)
    seals = read_seals(ledger, "canaries")
    sealed_count = 0
    for seal in seals:
        sealed_records = [record for record in records if record.seal == seal.commitment]
        expected_nonce = seal.nonce if seal.value else None
        if (
            combine_passage_digests(record.digest for record in sealed_records) != seal.statement.passages
            or any(record.nonce != expected_nonce for record in sealed_records)
            or sealed_records != records[sealed_count : sealed_count + len(sealed_records)]
        ):
            raise make_mismatch_error(ledger, seal.commitment)
        sealed_count += len(sealed_records)
    if any(
        seals or record.seal or record.nonce != UNSEALED_CANARY_NONCE for record in records[sealed_count:]
    ):
        raise make_damage_error(ledger.path, "a canary has an invalid seal or nonce")
    return records


def _insert_seal(
    ledger: Ledger, subject: SealSubject, digests: Iterable[str], beacon: str, suspects: Sequence[str]
) -> str:
    """Store a seal of `subject` that commits to `digests`, and return its commitment. The caller commits."""
    check_beacon_is_future(beacon)
    if any(seal.statement.beacon == beacon for seal in read_all_seals(ledger)):
        raise WatershedError(f"--seal {beacon!r} is the beacon of an earlier seal. Specify a later one.")
    statement = SealStatement(
        ledger=ledger.id,
        key=ledger.key.fingerprint,
        passages=combine_passage_digests(digests),
        beacon=beacon,
        suspects=sorted(set(suspects)),
        queries=DEFAULT_QUERIES,
        asking=QueryConfig(),
        subject=subject,
    ).model_dump_json()
    commitment = digest_json(json.loads(statement))
    ledger.connection.execute("INSERT INTO seals VALUES (?, ?, NULL)", [commitment, statement])
    return commitment


def open_seal(passages: PassageTable, value: str) -> None:
    """Flip the newest seal's coins with the public `value`, which for drand quicknet may be the signature."""
    seal = _store_beacon_value(passages.ledger, "passages", value)
    if seal:
        passages.flip_coins(passages.query_records("seal = ?", seal.commitment), seal.nonce)
    passages.ledger.commit()


def open_canary_seal(ledger: Ledger, value: str) -> None:
    """Give the canaries of the newest seal of canaries in `ledger` their nonce, from the public `value`."""
    seal = _store_beacon_value(ledger, "canaries", value)
    if seal:
        canaries.assign_nonce(ledger, seal.commitment, seal.nonce)
    ledger.commit()


def _store_beacon_value(ledger: Ledger, subject: SealSubject, value: str) -> Seal | None:
    """Store `value` for the newest seal of `subject`, and return that seal unless it was already open."""
    # Each further spelling of a value would be another set of coins to choose from.
    value = value.strip().lower()
    if not re.fullmatch("[0-9a-f]{32,128}", value):
        raise WatershedError(
            f"--beacon must be 32 to 128 hexadecimal digits, got {value[:40]!r} ({len(value)} characters). "
            "Pass the complete public value."
        )
    seals = read_seals(ledger, subject)
    if not seals:
        raise WatershedError(
            f"--beacon requires a seal, but the ledger {ledger.path} has none. Run with --seal first, and "
            "publish the commitment."
        )
    seal = seals[-1]
    if value == seal.value:
        return None
    round_number = quicknet.parse_round(seal.statement.beacon)
    if round_number and len(value) != quicknet.RANDOMNESS_DIGITS:
        signature = value
        value = quicknet.verify_signature(round_number, signature) or ""
        if not value:
            raise WatershedError(
                f"--beacon is not the signature of quicknet round {round_number}. Pass the published "
                "signature of that round."
            )
        ledger.connection.execute(
            "INSERT OR REPLACE INTO beacon_signatures VALUES (?, ?)", [seal.commitment, signature]
        )
    if seal.value is None:
        if any(value == earlier_seal.value for earlier_seal in read_all_seals(ledger)):
            raise WatershedError(
                f"--beacon {value} opened an earlier seal, so it was known before this seal. Pass the value "
                f"of {seal.statement.beacon!r}."
            )
        ledger.connection.execute(
            "UPDATE seals SET beacon = ? WHERE commitment = ?", [value, seal.commitment]
        )
        return seal._replace(value=value)
    if seal.value != value:
        raise WatershedError(
            f"--beacon {value} does not match the beacon {seal.value} that opened this seal, and its coins "
            "cannot be drawn again. Pass the original value, or omit --beacon."
        )
    return None
