"""Finds new passages that reuse a ledger's own rewrites.

Such a passage depends on the key and on a coin, so no query may be derived from it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from watershed.contracts.v1.tables_pb2 import Passage

_SHINGLE_WORDS = 8
# Four overlapping shingles span 11 words, which independent texts rarely share.
_MIN_SHARED_SHINGLES = 4


def find_reused_passages(passages: Iterable[Passage], drafted: Iterable[tuple[str, list[str]]]) -> set[str]:
    """Return the ids of the `passages` that quote a rewrite, including words absent from its original.

    `drafted` yields each of the ledger's originals with its rewrites.
    """
    index: dict[int, list[str]] | None = None
    reused_ids: set[str] = set()
    for original, rewrites in drafted:
        if index is None:
            index = _index_passages(passages)
        if not index:
            break
        for rewrite in rewrites:
            reused_ids.update(_find_quoting_passages(index, original, rewrite))
    return reused_ids


def _find_quoting_passages(index: dict[int, list[str]], original: str, rewrite: str) -> set[str]:
    """Return the ids in `index` that share enough shingles with `rewrite`, unless all are in `original`."""
    shared_shingles = index.keys() & _compute_shingles(rewrite)
    if len(shared_shingles) < _MIN_SHARED_SHINGLES:
        return set()
    shingle_counts = Counter(passage_id for shingle in shared_shingles for passage_id in index[shingle])
    return {
        passage_id
        for shingle in shared_shingles - _compute_shingles(original)
        for passage_id in index[shingle]
        if shingle_counts[passage_id] >= _MIN_SHARED_SHINGLES
    }


def _index_passages(passages: Iterable[Passage]) -> dict[int, list[str]]:
    index = defaultdict(list)
    for passage in passages:
        for shingle in _compute_shingles(passage.text):
            index[shingle].append(passage.id)
    return index


def _compute_shingles(text: str) -> set[int]:
    """Return a hash of each word n-gram in `text`, ignoring case and punctuation."""
    words = re.findall(r"\w+", text.casefold())
    return {
        hash(tuple(words[start : start + _SHINGLE_WORDS])) for start in range(len(words) - _SHINGLE_WORDS + 1)
    }
