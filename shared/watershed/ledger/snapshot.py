"""Reads a ledger's passages in one scan, so that every check and every sample uses the same rows.

The file is untrusted input, so queries do not use its SQLite indexes.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from watershed.ledger.canaries import CanaryRecord
from watershed.ledger.corrections import find_withdrawn_passages
from watershed.ledger.database import Ledger, make_damage_error
from watershed.ledger.passages import RECORD_COLUMNS, PassageRecord, parse_record
from watershed.ledger.seals import (
    Seal,
    combine_passage_digests,
    digest_passage,
    make_mismatch_error,
    read_all_seals,
    read_verified_canaries,
)


class PassageSummary(NamedTuple):
    """The id, rewrite count and row reference of a passage that has a coin, used for sampling.

    Summaries sort by id, which is independent of the key and the coins.
    """

    id: str
    rewrite_count: int
    rowid: int
    # The hash of the row at the time of the scan.
    row_hash: int


class Release(NamedTuple):
    """The first release of a passage."""

    passage: PassageSummary
    batch: str
    # None in a ledger of format version 1.
    timestamp: str | None


class LedgerSnapshot:
    """The passages of `ledger` that have coins, verified against its seals. Text is loaded on demand."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        # The seals of passages and of canaries, oldest first.
        self.all_seals = read_all_seals(ledger)
        # Only the seals of passages whose beacon value is known.
        self.seals = [seal for seal in self.all_seals if seal.value and seal.statement.subject == "passages"]
        self.sealed_passages: dict[str, list[PassageSummary]] = defaultdict(list)
        try:
            passages = self._scan_passages()
            rows = ledger.connection.execute(
                "SELECT passage, batch, released FROM releases NOT INDEXED ORDER BY rowid"
            )
            self.releases = [
                Release(passages.pop(passage_id), batch, timestamp) for passage_id, batch, timestamp in rows
            ]
        except (ValueError, TypeError, KeyError) as error:
            raise make_damage_error(ledger.path, "a passage is invalid, missing or duplicated") from error
        if not all(isinstance(release.timestamp, str | None) for release in self.releases):
            raise make_damage_error(ledger.path, "the time of a release is invalid")
        self.unreleased_ids = set(passages)

    @cached_property
    def withdrawn_ids(self) -> set[str]:
        """The ids of the passages that are withdrawn now. Verification uses an audit's own plan instead."""
        return find_withdrawn_passages(self.ledger)

    @cached_property
    def canaries(self) -> list[CanaryRecord]:
        """The ledger's canaries, verified against its seals, oldest first."""
        return read_verified_canaries(self.ledger)

    def _scan_passages(self) -> dict[str, PassageSummary]:
        passages: dict[str, PassageSummary] = {}
        nonces = {seal.commitment: seal.nonce for seal in self.seals}
        digests = defaultdict(list)
        query = f"SELECT rowid, seal, {RECORD_COLUMNS} FROM passages NOT INDEXED"
        for rowid, commitment, *row in self.ledger.connection.execute(query):
            passage_id, original, stored_rewrites, _, _, stored_logprobs, nonce, _ = row
            if commitment in nonces and nonce != nonces[commitment]:
                raise make_mismatch_error(self.ledger, commitment)
            if nonce is None:
                continue
            if passage_id in passages or not isinstance(passage_id, str):
                raise ValueError(f"Invalid or duplicate passage id in row {rowid}.")
            rewrites = json.loads(stored_rewrites)
            passages[passage_id] = PassageSummary(passage_id, len(rewrites), rowid, hash(tuple(row)))
            if commitment in nonces:
                self.sealed_passages[commitment].append(passages[passage_id])
                digests[commitment].append(
                    digest_passage(passage_id, original, rewrites, json.loads(stored_logprobs))
                )
        for seal in self.seals:
            if combine_passage_digests(digests[seal.commitment]) != seal.statement.passages:
                raise make_mismatch_error(self.ledger, seal.commitment)
        return passages

    def get_seals(self, commitments: Sequence[str]) -> list[Seal]:
        """Return the seals with `commitments`, which must be a prefix of the ledger's commitments."""
        seals = self.all_seals[: len(commitments)]
        if [seal.commitment for seal in seals if seal.value] != list(commitments):
            raise make_mismatch_error(self.ledger, ", ".join(commitments))
        return seals

    def list_passages(self, commitments: Sequence[str]) -> list[PassageSummary]:
        """Return the passages of the seals with `commitments`, oldest first.

        If `commitments` is empty, return the released passages.
        """
        if not commitments:
            return [release.passage for release in self.releases]
        return [
            passage
            for seal in self.get_seals(commitments)
            for passage in self.sealed_passages[seal.commitment]
        ]

    def load_record(self, passage: PassageSummary) -> PassageRecord:
        """Return the full record of `passage`. Raise `WatershedError` if its row changed since the scan."""
        query = f"SELECT {RECORD_COLUMNS} FROM passages WHERE rowid = ?"
        row = self.ledger.connection.execute(query, [passage.rowid]).fetchone()
        if hash(row) != passage.row_hash:
            raise make_damage_error(
                self.ledger.path, f"the passage in row {passage.rowid} changed between reads"
            )
        return parse_record(self.ledger, row)


def sample_passages(
    passages: Sequence[PassageSummary], count: int, min_rewrites: int
) -> list[PassageSummary]:
    """Return the `count` passages with the smallest ids among those with at least `min_rewrites` rewrites."""
    return sorted(passage for passage in passages if passage.rewrite_count >= min_rewrites)[:count]
