"""Scores all texts under all keys in one compiled, multithreaded pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import types

from watershed.common.tokenizer import Tokens
from watershed.hashing import compute_grams, siphash
from watershed.jit import Floats, Ints, Words, compiled, run_on_all_cores
from watershed.schemes.base import TOTAL_SIGNATURE, Scheme, Total
from watershed.statistics.nulls import Null
from watershed.watermark.key import Key

_GRAM_BATCH_SIZE = 512
_KEY_BLOCK_SIZE = 64


@dataclass(frozen=True)
class Grams:
    """The (context, token) pairs of several texts. Text i has `values[offsets[i]:offsets[i + 1]]`."""

    values: Words
    offsets: Ints

    @classmethod
    def from_tokens(cls, tokens: Tokens, context_width: int, *, distinct: bool = True) -> "Grams":
        """Return the grams of `tokens`, each with a context of `context_width` tokens.

        With `distinct`, a gram that recurs in a text is included once.
        """
        values, offsets = compute_grams(tokens.ids, tokens.offsets, context_width, distinct)
        return cls(values, offsets)

    def __getitem__(self, text_index: int) -> Words:
        return self.values[self.offsets[text_index] : self.offsets[text_index + 1]]

    def pool_texts(self, text_indices: Sequence[int]) -> "Grams":
        """Return the distinct grams of the texts at `text_indices`, as the grams of a single text."""
        # The empty slice makes the call valid when `text_indices` is empty.
        return Grams.pool_values(np.concatenate([self.values[:0], *(self[index] for index in text_indices)]))

    @classmethod
    def pool_values(cls, values: Words) -> "Grams":
        """Return the distinct `values` in ascending order, as the grams of a single text."""
        # Sorting and comparing neighbours is many times faster than `np.unique`.
        sorted_values = np.sort(values)
        differs_from_previous = sorted_values[1:] != sorted_values[:-1]
        distinct_values = np.append(sorted_values[:1], sorted_values[1:][differs_from_previous])
        return cls(distinct_values, np.array([0, len(distinct_values)]))


@dataclass(frozen=True)
class Scores:
    """A native scheme's scores for a batch of texts under each key."""

    # The sum of the token scores: [texts, keys].
    totals: Floats
    # The number of scored tokens: [texts].
    counts: Ints
    # The distribution of a total in text that is independent of the key.
    null: Null

    def z(self) -> Floats:
        """Return the z-score of each total: [texts, keys]."""
        return self.null.z(self.totals, self.counts)

    def log_p(self) -> Floats:
        """Return the log p-value of each total: [texts, keys]. It is valid only for distinct grams."""
        return self.null.log_p(self.totals, self.counts)


class Detector:
    """Scores texts under `keys`, which must share a native scheme, its parameters and a tokenizer."""

    def __init__(self, keys: Sequence[Key]) -> None:
        assert isinstance(keys[0].scheme, Scheme)
        self.scheme = keys[0].scheme
        self.tokenizer = keys[0].tokenizer
        if len(group_compatible_keys(keys)) > 1:
            raise ValueError("`keys` differ in scheme or tokenizer. Split them with `group_compatible_keys`.")
        self._siphash_keys = np.array([key.siphash_key for key in keys])

    def score_grams(self, grams: Grams) -> Scores:
        """Return the scores of each text of `grams` under each key."""
        text_count = len(grams.offsets) - 1
        key_count = len(self._siphash_keys)
        totals = np.empty((text_count, key_count))
        hash_count = len(grams.values) * key_count
        score_kernel, constants = self.scheme.kernel()
        run_on_all_cores(
            _sum_scores,
            hash_count,
            score_kernel,
            constants,
            self._siphash_keys,
            grams.values,
            grams.offsets,
            totals,
        )
        return Scores(totals, np.diff(grams.offsets), self.scheme.null())

    def score_texts(self, texts: Sequence[str]) -> Scores:
        """Return the scores of each of `texts` under each key."""
        return self.score_grams(self._extract_grams(texts))

    def score_pooled_texts(self, texts: Sequence[str]) -> Scores:
        """Return the scores of `texts` as a single text, in which each gram counts once."""
        return self.score_grams(Grams.pool_values(self._extract_grams(texts).values))

    def _extract_grams(self, texts: Sequence[str]) -> Grams:
        return Grams.from_tokens(self.tokenizer.encode(texts), self.scheme.context_width)


def group_compatible_keys(keys: Sequence[Key]) -> list[list[int]]:
    """Return the indices of `keys`, grouped by scheme, parameters and tokenizer."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key.scheme, key.tokenizer].append(index)
    return list(groups.values())


@compiled(
    types.void(
        types.FunctionType(TOTAL_SIGNATURE),
        types.float64[::1],
        types.uint64[:, ::1],
        types.uint64[::1],
        types.int64[::1],
        types.float64[:, ::1],
        types.int64,
        types.int64,
    )
)
def _sum_scores(
    score_kernel: Total,
    constants: Floats,
    siphash_keys: Words,
    grams: Words,
    offsets: Ints,
    totals: Floats,
    worker_index: int,
    worker_count: int,
) -> None:
    """Fill this worker's tiles of `totals` [texts, keys]. A tile is one text under one block of keys."""
    hashes = np.empty(_GRAM_BATCH_SIZE, np.uint64)
    batch = np.zeros(_GRAM_BATCH_SIZE, np.uint64)
    block_count = (len(siphash_keys) + _KEY_BLOCK_SIZE - 1) // _KEY_BLOCK_SIZE
    for tile_index in range(worker_index, len(totals) * block_count, worker_count):
        text_index, block_index = divmod(tile_index, block_count)
        key_start = block_index * _KEY_BLOCK_SIZE
        key_end = min(key_start + _KEY_BLOCK_SIZE, len(siphash_keys))
        totals[text_index, key_start:key_end] = 0.0
        for gram_start in range(offsets[text_index], offsets[text_index + 1], _GRAM_BATCH_SIZE):
            gram_count = min(_GRAM_BATCH_SIZE, offsets[text_index + 1] - gram_start)
            for index in range(gram_count):
                batch[index] = grams[gram_start + index]
            valid_hashes = hashes[:gram_count]
            for key_index in range(key_start, key_end):
                k0 = siphash_keys[key_index, 0]
                k1 = siphash_keys[key_index, 1]
                # Rounded up to a multiple of 8: unused SIMD lanes cost less than a scalar remainder loop.
                for index in range((gram_count + 7) & ~7):
                    hashes[index] = siphash(k0, k1, batch[index])
                totals[text_index, key_index] += score_kernel(valid_hashes, constants)
