"""An on-disk index of edits by the words around them."""

import json
import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

# A run of equal words is a copy if it has at least this many words and is
# a whole sentence of both texts,
_MIN_SENTENCE_WORDS = 5
# a whole sentence or a truncated excerpt of the copy,
_MIN_EXCERPT_WORDS = 8
# or in any position.
_MIN_RUN_WORDS = 12
# The number of words that are stored on each side of an edit.
_CONTEXT_WORDS = 24
# The number of occurrences in other records that are compared for each n-gram, which keeps the time linear.
_MAX_CANDIDATES = 16

# A slug or a URL's query is one word.
_WORD = re.compile(r"[^\W_]++(?:[-'\u2019/+%=&_][^\W_]++)*+")
_SENTENCE_END = re.compile(r"[.!?\u2026]|\n[^\S\n]*+\n")
_SCHEMA = """
CREATE TABLE occurrences (id INTEGER PRIMARY KEY, content TEXT);
CREATE TABLE ngrams (
    hash INTEGER, record_index INTEGER, occurrence_id INTEGER, word_index INTEGER,
    PRIMARY KEY (hash, record_index, occurrence_id, word_index)
) WITHOUT ROWID;
"""
_CANDIDATES_QUERY = f"""
SELECT * FROM (
    SELECT occurrence_id, word_index FROM ngrams WHERE hash = :hash AND record_index = :record_index
    LIMIT {_MAX_CANDIDATES}
) UNION SELECT * FROM (
    SELECT occurrence_id, word_index FROM ngrams WHERE hash = :hash LIMIT {_MAX_CANDIDATES}
)
"""


class Words:
    """The words of `text`, without regard to letter case or punctuation."""

    def __init__(self, text: str) -> None:
        self.text = text
        spans = [match.span() for match in _WORD.finditer(text)]
        self.starts = [start for start, _ in spans]
        self.ends = [end for _, end in spans]
        self.keys = [text[start:end].casefold().replace("\u2019", "'") for start, end in spans]

    def is_boundary(self, index: int) -> bool:
        """Return whether a sentence starts or ends before the word `index`."""
        if index <= 0 or index >= len(self.keys):
            return True
        return bool(_SENTENCE_END.search(self.text, self.ends[index - 1], self.starts[index]))


class Occurrence(NamedTuple):
    """A span of a document, with its context and the text that the release has there."""

    record_index: int
    # The keys of the words of the span and its context.
    keys: list[str]
    # The indices of `keys` at which a sentence starts or ends.
    boundaries: list[int]
    # The range of `keys` that the span overlaps.
    first_index: int
    end_index: int
    # The span's offsets, relative to the start of its first word and to the end of its last word.
    start_delta: int
    end_delta: int
    old_text: str
    # None if the document is not edited here.
    new_text: str | None
    is_quoted: bool


class Match(NamedTuple):
    """A run of words in a text that is a copy of an occurrence's context."""

    occurrence: Occurrence
    # The range of the text's words that equal words of the occurrence's span.
    first_index: int
    end_index: int
    word_count: int
    # Whether the run contains the whole span, with an equal word or a sentence boundary on each side.
    is_complete: bool


def make_occurrence(
    record_index: int,
    words: Words,
    word_range: range,
    span: tuple[int, int],
    new_text: str | None,
    is_quoted: bool,
) -> Occurrence:
    """Return the occurrence of `span` in `words.text`, which overlaps the words in `word_range`."""
    start = max(word_range.start - _CONTEXT_WORDS, 0)
    keys = words.keys[start : word_range.stop + _CONTEXT_WORDS]
    return Occurrence(
        record_index=record_index,
        keys=keys,
        boundaries=[index for index in range(len(keys) + 1) if words.is_boundary(start + index)],
        first_index=word_range.start - start,
        end_index=word_range.stop - start,
        start_delta=span[0] - words.starts[word_range.start],
        end_delta=span[1] - words.ends[word_range.stop - 1],
        old_text=words.text[span[0] : span[1]],
        new_text=new_text,
        is_quoted=is_quoted,
    )


class OccurrenceIndex:
    """Stores occurrences in `database`. Its hashes are valid only within this process."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def add_occurrence(self, occurrence: Occurrence) -> None:
        """Index `occurrence` by the n-grams that overlap its span."""
        cursor = self._database.execute(
            "INSERT INTO occurrences (content) VALUES (?)", [json.dumps(occurrence)]
        )
        keys = occurrence.keys
        rows = []
        # The longer n-grams distinguish occurrences whose shorter n-grams are common phrases.
        for size, step in ((_MIN_SENTENCE_WORDS, 1), (_MIN_RUN_WORDS, _MIN_SENTENCE_WORDS)):
            stop = min(occurrence.end_index, len(keys) - size + 1)
            for index in range(max(occurrence.first_index - size + 1, 0), stop, step):
                ngram_hash = hash(tuple(keys[index : index + size]))
                rows.append((ngram_hash, occurrence.record_index, cursor.lastrowid, index))
        self._database.executemany("INSERT INTO ngrams VALUES (?, ?, ?, ?)", rows)

    def find_matches(self, words: Words, record_index: int) -> Iterator[Match]:
        """Yield the copies of occurrences in `words`, which belong to the record `record_index`."""
        alignments = set()
        for index, ngram_hash in self._find_indexed_ngrams(words.keys):
            parameters = {"hash": ngram_hash, "record_index": record_index}
            for occurrence_id, word_index in self._database.execute(_CANDIDATES_QUERY, parameters).fetchall():
                shift = index - word_index
                if (occurrence_id, shift) in alignments:
                    continue
                query = "SELECT content FROM occurrences WHERE id = ?"
                (content,) = self._database.execute(query, [occurrence_id]).fetchone()
                match = _extend_match(Occurrence(*json.loads(content)), words, word_index, shift)
                if match:
                    alignments.add((occurrence_id, shift))
                    yield match

    def _find_indexed_ngrams(self, keys: list[str]) -> Iterator[tuple[int, int]]:
        """Yield the word index and the hash of each n-gram of `keys` that is in the index."""
        query = "SELECT key, value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM ngrams WHERE hash = value)"
        for size in (_MIN_SENTENCE_WORDS, _MIN_RUN_WORDS):
            hashes = list(map(hash, zip(*(keys[offset:] for offset in range(size)), strict=False)))
            rows = self._database.execute(query, [json.dumps(hashes)]).fetchall() if hashes else []
            if not rows:
                return
            yield from rows


def _extend_match(occurrence: Occurrence, words: Words, seed_index: int, shift: int) -> Match | None:
    """Return the run of equal words around `occurrence.keys[seed_index]`, if it is a copy.

    Adding `shift` converts an index of `occurrence.keys` to an index of `words`.
    """
    keys = occurrence.keys
    start = seed_index
    end = seed_index
    while start > max(0, -shift) and keys[start - 1] == words.keys[start - 1 + shift]:
        start -= 1
    while end < min(len(keys), len(words.keys) - shift) and keys[end] == words.keys[end + shift]:
        end += 1
    first_index = max(start, occurrence.first_index)
    end_index = min(end, occurrence.end_index)
    # An excerpt may end inside a word.
    is_truncated = end < len(keys) and end + shift < len(words.keys) and words.is_boundary(end + shift + 1)
    is_truncated = is_truncated and keys[end].startswith(words.keys[end + shift])
    if first_index >= end_index or not _is_copy(occurrence, words, range(start, end), shift, is_truncated):
        return None
    has_entire_span = (first_index, end_index) == (occurrence.first_index, occurrence.end_index)
    # A text that has only a part of an edited phrase does not have the original wording.
    if not has_entire_span and end_index - first_index < _MIN_SENTENCE_WORDS:
        return None
    has_left_context = start < first_index or words.is_boundary(start + shift)
    has_right_context = end > end_index or words.is_boundary(end + shift) or is_truncated
    is_complete = has_entire_span and has_left_context and has_right_context
    return Match(occurrence, first_index + shift, end_index + shift, end - start, is_complete)


def _is_copy(occurrence: Occurrence, words: Words, run: range, shift: int, is_truncated: bool) -> bool:
    """Return whether the equal words in `run` are too many to be a coincidence."""
    if len(run) >= _MIN_RUN_WORDS:
        return True
    boundaries = [index for index in range(run.start, run.stop + 1) if words.is_boundary(index + shift)]
    if is_truncated:
        boundaries.append(run.stop)
    starts = [index for index in boundaries if index <= occurrence.first_index]
    ends = [index for index in boundaries if index >= min(occurrence.end_index, run.stop)]
    for start in starts:
        for end in ends:
            is_sentence = start in occurrence.boundaries and end in occurrence.boundaries
            if end - start >= (_MIN_SENTENCE_WORDS if is_sentence else _MIN_EXCERPT_WORDS):
                return True
    return False
