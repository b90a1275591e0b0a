"""Reads and updates a ledger's passages for `mark`.

A passage is added, drafted, given a coin and released, in that order. It is immutable once it has a coin.
"""

import json
import secrets
from array import array
from collections.abc import Iterable, Iterator, Sequence, Set
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from pydantic import TypeAdapter

from watershed.common.digests import digest_json
from watershed.contracts.v1.tables_pb2 import Drafts, Passage
from watershed.ledger import canaries
from watershed.ledger.database import Ledger, get_timestamp, make_damage_error

# A passage's start and end in its document, and its id.
PassageSpan = tuple[int, int, str]
REJECTED_IN_REVIEW = "rejected in review"


class ReviewState(IntEnum):
    """The values of the column `in_review`."""

    NONE = 0
    # The passage is in a review file that has not been applied.
    WRITTEN = 1
    # An editor has accepted the passage, and other passages still await review.
    ACCEPTED = 2


class PassageRecord(NamedTuple):
    """A drafted passage."""

    id: str
    original: str
    # Zero, one or two rewrites, in sorted order.
    rewrites: list[str]
    similarities: list[float]
    rejections: list[str]
    # The log-probability of each token of both twins, under the rewriting model.
    logprobs: list[list[float]]
    nonce: str | None
    # The index of the rewrite that the coin chose. None if there is no rewrite, or no coin yet.
    published: int | None

    @property
    def released_text(self) -> str:
        """The passage's text in the release. The passage's coin must have been flipped."""
        return self.original if self.published is None else self.rewrites[self.published]


RECORD_COLUMNS = ", ".join(PassageRecord._fields)
_RECORD_ADAPTER = TypeAdapter(PassageRecord)
_IN_CORPUS = "id IN (SELECT id FROM temp.corpus_passages)"


def parse_record(ledger: Ledger, row: Sequence[str]) -> PassageRecord:
    """Validate `row`, which has the `RECORD_COLUMNS` of `ledger`, and return it as a `PassageRecord`."""
    passage_id, original, *json_columns, nonce, published = row
    try:
        record = _RECORD_ADAPTER.validate_python(
            (passage_id, original, *map(json.loads, json_columns), nonce, published)
        )
    except (ValueError, TypeError):
        record = None  # The cause would quote private text.
    if (
        record is None
        or len(record.rewrites) > 2
        or (len(record.rewrites) == 2 and len(record.logprobs) != 2)
        or record.published not in (None, *range(len(record.rewrites)))
    ):
        raise make_damage_error(ledger.path, f"the passage {passage_id!r:.40} is invalid")
    return record


def compute_passage_id(text: str) -> str:
    """Return the id of the passage `text`. Equal texts have the same id, and therefore the same coin."""
    return digest_json(text)[:24]


class PassageTable:
    """Accesses the passages of `ledger`. Only the selected passages are processed."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._execute = ledger.connection.execute
        self._execute("CREATE TEMP TABLE IF NOT EXISTS corpus_passages (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def get_spans(self, document_digest: str) -> list[PassageSpan] | None:
        """Return the stored passages of the document `document_digest`, or None if it is new.

        Storing them means that a later change to passage extraction does not affect the document.
        """
        row = self._execute("SELECT passages FROM documents WHERE digest = ?", [document_digest]).fetchone()
        if not row:
            return None
        return [(start, end, passage_id) for start, end, passage_id in json.loads(row[0])]

    def add_document(self, document_digest: str, passages: Iterable[tuple[int, int, str]]) -> None:
        """Store the start, end and text of each of a document's `passages`, and select the document."""
        spans = []
        for start, end, text in passages:
            passage_id = compute_passage_id(text)
            spans.append((start, end, passage_id))
            self.add_passage(passage_id, text)
            self.link_passage(document_digest, passage_id, has_context=True)
        self._execute("INSERT INTO documents VALUES (?, ?)", [document_digest, json.dumps(spans)])
        self.select_document(spans)

    def add_passage(self, passage_id: str, text: str) -> None:
        """Store the original `text` under `passage_id`, unless that id exists."""
        self._execute("INSERT OR IGNORE INTO passages (id, original) VALUES (?, ?)", [passage_id, text])

    def link_passage(self, document_digest: str, passage_id: str, *, has_context: bool) -> None:
        """Record that `document_digest` has `passage_id`, and whether it has the pair's whole text."""
        self._execute(
            "INSERT INTO document_passages VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET has_context = 1 WHERE excluded.has_context > has_context",
            [document_digest, passage_id, has_context],
        )

    def select_passage(self, passage_id: str) -> None:
        """Record that the passage `passage_id` is in the corpus that is being marked."""
        self._execute("INSERT OR IGNORE INTO temp.corpus_passages VALUES (?)", [passage_id])

    def select_document(self, spans: Iterable[PassageSpan]) -> None:
        """Record that the passages in `spans` are in the corpus that is being marked."""
        for _, _, passage_id in spans:
            self.select_passage(passage_id)

    def exclude_passages(self, passage_ids: Set[str]) -> None:
        """Deselect the passages with `passage_ids`, so that they get no rewrite, no coin and no query."""
        for passage_id in passage_ids:
            self._execute("DELETE FROM temp.corpus_passages WHERE id = ?", [passage_id])

    def _iter_selected_rows(self, columns: str, condition: str) -> Iterator[Sequence[str]]:
        """Yield the `columns` of the selected passages that match the SQL `condition`, oldest first.

        The caller may write between rows. The time depends only on the number of selected passages.
        """
        rowid_query = f"SELECT rowid FROM passages WHERE {_IN_CORPUS} AND {condition} ORDER BY rowid"
        rowids = array("q", (rowid for (rowid,) in self._execute(rowid_query)))
        for rowid in rowids:
            yield self._execute(f"SELECT {columns} FROM passages WHERE rowid = ?", [rowid]).fetchone()

    def iter_undrafted(self, batch_size: int) -> Iterator[list[Passage]]:
        """Yield the undrafted passages in batches of `batch_size`. The caller may write between batches."""
        rows = self._iter_selected_rows("id, original", "rewrites IS NULL")
        owner = self.ledger.key.owner
        while batch := list(islice(rows, batch_size)):
            yield [Passage(id=passage_id, owner=owner, text=text) for passage_id, text in batch]

    def iter_rewrites(self) -> Iterator[tuple[str, list[str]]]:
        """Yield the original and the rewrites of every passage in the ledger that has any."""
        rows = self._execute("SELECT original, rewrites FROM passages WHERE rewrites != '[]'")
        for original, rewrites in rows:
            yield original, json.loads(rewrites)

    def save_drafts(self, drafts: Sequence[Drafts]) -> None:
        """Store and commit `drafts`. A passage that names a canary is rejected."""
        canary_names = canaries.read_names(self.ledger)
        for row in drafts:
            if canary_names and canaries.contains_name(canary_names, self._list_texts(row)):
                row = Drafts(id=row.id, rejections=[canaries.NAMES_A_CANARY])
            twin_logprobs = (row.first_logprobs, row.second_logprobs)
            logprobs = [[round(value, 3) for value in twin] for twin in twin_logprobs]
            columns = [list(row.rewrites), list(row.similarities), list(row.rejections), logprobs]
            self._execute(
                "UPDATE passages SET rewrites = ?, similarities = ?, rejections = ?, logprobs = ? "
                "WHERE id = ? AND rewrites IS NULL",
                [*map(json.dumps, columns), row.id],
            )
        self.ledger.commit()

    def _list_texts(self, drafts: Drafts) -> list[str]:
        """Return the original and the rewrites of the passage of `drafts`."""
        (original,) = self._execute("SELECT original FROM passages WHERE id = ?", [drafts.id]).fetchone()
        return [original, *drafts.rewrites]

    def query_records(self, condition: str, *values: object) -> list[PassageRecord]:
        """Return the drafted passages that match the SQL `condition` with parameters `values`."""
        query = (
            f"SELECT {RECORD_COLUMNS} FROM passages WHERE rewrites IS NOT NULL AND {condition} ORDER BY rowid"
        )
        return [parse_record(self.ledger, row) for row in self._execute(query, values)]

    def iter_selected(self, condition: str = "TRUE") -> Iterator[PassageRecord]:
        """Yield the corpus's drafted passages that match the SQL `condition`."""
        for row in self._iter_selected_rows(RECORD_COLUMNS, f"rewrites IS NOT NULL AND {condition}"):
            yield parse_record(self.ledger, row)

    def iter_pending(self) -> Iterator[PassageRecord]:
        """Yield the corpus's drafted passages that have no coin."""
        return self.iter_selected("nonce IS NULL")

    def has_coins(self) -> bool:
        """Return whether any passage has a coin."""
        return bool(self._execute("SELECT 1 FROM passages WHERE nonce IS NOT NULL").fetchone())

    def reject_records(self, records: Iterable[PassageRecord], reason: str) -> None:
        """Drop the rewrites of `records`, which have no coin, and add `reason` to their rejections."""
        for record in records:
            self._execute(
                "UPDATE passages SET rewrites = '[]', similarities = '[]', logprobs = '[]', rejections = ? "
                "WHERE id = ?",
                [json.dumps([*record.rejections, reason]), record.id],
            )

    def set_review_state(self, passage_ids: Iterable[str], state: ReviewState) -> None:
        """Set the review state of `passage_ids` to `state`. The caller commits."""
        for passage_id in passage_ids:
            self._execute("UPDATE passages SET in_review = ? WHERE id = ?", [state.value, passage_id])

    def is_in_review(self) -> bool:
        """Return whether any passage awaits review."""
        return bool(self._execute("SELECT 1 FROM passages WHERE in_review AND nonce IS NULL").fetchone())

    def end_review(self) -> None:
        """Record that no passage is in review. The caller commits, with the coins or the seal."""
        self._execute("UPDATE passages SET in_review = 0 WHERE in_review")

    def flip_coins(self, records: Iterable[PassageRecord], nonce: str) -> None:
        """Flip the coins of `records` with `nonce`, and commit.

        `nonce` must be unpredictable until the rewrites are final.
        """
        for record in records:
            published = self.ledger.key.choose_rewrite(nonce, record.id, len(record.rewrites))
            self._execute(
                "UPDATE passages SET nonce = ?, published = ? WHERE id = ?", [nonce, published, record.id]
            )
        self.ledger.commit()

    def record_release(self) -> None:
        """Record that the corpus's passages have been written to a release, and commit."""
        self._execute(
            "INSERT OR IGNORE INTO releases SELECT id, ?, ? FROM passages "
            f"WHERE nonce IS NOT NULL AND {_IN_CORPUS} ORDER BY rowid",
            [secrets.token_hex(8), get_timestamp()],
        )
        self.ledger.commit(save_state=True)

    def record_output(self, digest: str) -> None:
        """Record the `digest` of a marked document, or of a whole release."""
        self._execute("INSERT OR IGNORE INTO written VALUES (?)", [digest])

    def is_output(self, digest: str) -> bool:
        """Return whether `digest` was stored by `record_output`."""
        return bool(self._execute("SELECT 1 FROM written WHERE digest = ?", [digest]).fetchone())
