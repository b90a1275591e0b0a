"""Recognizes edited versions of a document by bottom-k sketches of its word n-grams (Broder, 1997)."""

import re
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable

from watershed.corpus.prose import extract_prose

_NGRAM_WORDS = 4
_SKETCH_SIZE = 64
# The Jaccard similarity from which two documents are versions of each other.
_MIN_SIMILARITY = 0.5
_HASH_FORMAT = struct.Struct("<I")


def compute_sketch(text: str, markup: str) -> bytes:
    """Return the sketch of the document `text` in `markup`. It covers the body prose, and no template."""
    prose = " ".join(paragraph.text for paragraph in extract_prose(text, markup).paragraphs)
    words = re.findall(r"\w+", prose.casefold())
    ngrams = zip(*(words[offset:] for offset in range(_NGRAM_WORDS)), strict=False)
    hashes = {zlib.crc32(" ".join(ngram).encode()) for ngram in ngrams}
    return b"".join(map(_HASH_FORMAT.pack, sorted(hashes)[:_SKETCH_SIZE]))


def _unpack_hashes(sketch: bytes) -> set[int]:
    return {value for (value,) in _HASH_FORMAT.iter_unpack(sketch)}


def are_versions(first_sketch: bytes, second_sketch: bytes) -> bool:
    """Return whether the documents of `first_sketch` and `second_sketch` share most of their text."""
    first_hashes = _unpack_hashes(first_sketch)
    second_hashes = _unpack_hashes(second_sketch)
    sample = sorted(first_hashes | second_hashes)[:_SKETCH_SIZE]
    shared_count = len(first_hashes.intersection(second_hashes, sample))
    return shared_count > 0 and shared_count >= _MIN_SIMILARITY * len(sample)


class SketchIndex:
    """An inverted index of `sketches`."""

    def __init__(self, sketches: Iterable[bytes]) -> None:
        self._sketches_by_hash: dict[int, list[bytes]] = defaultdict(list)
        for sketch in set(sketches):
            for value in _unpack_hashes(sketch):
                self._sketches_by_hash[value].append(sketch)

    def find_versions(self, sketch: bytes) -> list[bytes]:
        """Return the indexed sketches whose documents are versions of the document of `sketch`."""
        hashes = _unpack_hashes(sketch)
        shared_counts = Counter(
            candidate for value in hashes for candidate in self._sketches_by_hash.get(value, ())
        )
        return [
            candidate
            for candidate, shared_count in shared_counts.items()
            if shared_count >= _MIN_SIMILARITY * len(hashes) and are_versions(sketch, candidate)
        ]
