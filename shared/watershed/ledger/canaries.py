"""Reads and writes a ledger's canaries.

A canary is added, given a nonce and released, in that order. Its values follow from the key and the nonce,
and are not stored. The file is untrusted input, so queries do not use its SQLite indexes.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from watershed.canaries.entities import DocumentTemplate, Entity, Fact
from watershed.common.digests import digest_json
from watershed.ledger.database import Ledger, get_timestamp, make_damage_error

# The rejection of a passage that names a canary. Its queries could reveal the canary's values.
NAMES_A_CANARY = "names a canary"

_WORD_PATTERN = re.compile(r"[^\W\d_]+")


class CanaryRecord(NamedTuple):
    """A row of the `canaries` table, without its documents."""

    entity: Entity
    # The digest of the stored entity, which a seal commits to.
    digest: str
    # The commitment of its seal, if it has one.
    seal: str | None
    # None until its seal is opened.
    nonce: str | None
    # The time at which its documents were first written.
    released: str | None


def read_canaries(ledger: Ledger) -> list[CanaryRecord]:
    """Return the canaries of `ledger`, oldest first."""
    rows = ledger.connection.execute(
        "SELECT entity, seal, nonce, released FROM canaries NOT INDEXED ORDER BY rowid"
    )
    records = []
    try:
        for stored_entity, *fields in rows:
            if not all(isinstance(value, str | None) for value in fields):
                raise TypeError("A column of `canaries` is not text.")
            records.append(
                CanaryRecord(Entity.model_validate_json(stored_entity), digest_json(stored_entity), *fields)
            )
    except (ValueError, TypeError):
        raise make_damage_error(ledger.path, "a canary is invalid") from None
    fact_ids = [fact.id for fact, _ in iter_facts(records)]
    if len(set(fact_ids)) < len(fact_ids):
        raise make_damage_error(ledger.path, "a canary is duplicated")
    return records


def iter_facts(records: Iterable[CanaryRecord]) -> Iterator[tuple[Fact, CanaryRecord]]:
    """Yield each fact of `records` in order, with its record."""
    for record in records:
        for fact in record.entity.facts:
            yield fact, record


def read_documents(ledger: Ledger, name: str) -> list[DocumentTemplate]:
    """Return the documents of the canary `name` in `ledger`."""
    row = ledger.connection.execute("SELECT documents FROM canaries WHERE name = ?", [name]).fetchone()
    try:
        return [DocumentTemplate(str(title), str(text)) for title, text in json.loads(row[0])]
    except (ValueError, TypeError):
        raise make_damage_error(ledger.path, "the documents of a canary are invalid") from None


def add_canary(
    ledger: Ledger, entity: Entity, documents: Sequence[DocumentTemplate], nonce: str | None
) -> None:
    """Store `entity` and `documents` in `ledger`. `nonce` is None if a seal follows. The caller commits."""
    ledger.connection.execute(
        "INSERT INTO canaries (name, entity, documents, nonce) VALUES (?, ?, ?, ?)",
        [entity.name, entity.model_dump_json(), json.dumps(documents), nonce],
    )


def assign_seal(ledger: Ledger, commitment: str) -> None:
    """Put the canaries of `ledger` that have no nonce under the seal `commitment`. The caller commits."""
    ledger.connection.execute("UPDATE canaries SET seal = ? WHERE nonce IS NULL", [commitment])


def assign_nonce(ledger: Ledger, commitment: str, nonce: str) -> None:
    """Give `nonce` to the canaries of the seal `commitment` in `ledger`. The caller commits."""
    ledger.connection.execute("UPDATE canaries SET nonce = ? WHERE seal = ?", [nonce, commitment])


def record_release(ledger: Ledger) -> None:
    """Record that the documents of all canaries in `ledger` have been written, and commit."""
    ledger.connection.execute("UPDATE canaries SET released = ? WHERE released IS NULL", [get_timestamp()])
    ledger.commit(save_state=True)


def read_names(ledger: Ledger) -> set[str]:
    """Return the case-folded names of the canaries in `ledger`."""
    return {name.casefold() for (name,) in ledger.connection.execute("SELECT name FROM canaries")}


def contains_name(names: set[str], texts: Iterable[str]) -> bool:
    """Return whether any of `texts` has one of the case-folded `names` as a word."""
    return any(not names.isdisjoint(_WORD_PATTERN.findall(text.casefold())) for text in texts)


def has_canary_passage(ledger: Ledger) -> bool:
    """Return whether `mark` has found a passage in `ledger` that names a canary."""
    query = "SELECT 1 FROM passages WHERE rejections = ?"
    return bool(ledger.connection.execute(query, [json.dumps([NAMES_A_CANARY])]).fetchone())
