"""The tokenizer that a key is bound to, and packed arrays of token ids."""

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from watershed.errors import WatershedError
from watershed.jit import Ints

_ENCODE_BATCH_SIZE = 2048


@dataclass(frozen=True)
class Tokens:
    """The concatenated token ids of several texts. Text i is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Ints
    offsets: Ints

    @classmethod
    def pack(cls, sequences: Sequence[Sequence[int]]) -> "Tokens":
        """Concatenate `sequences`, each of which has the token ids of one text."""
        offsets = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
        ids = np.fromiter(chain.from_iterable(sequences), np.int64, int(offsets[-1]))
        return cls(ids, offsets)

    def take(self, text_indices: Sequence[int]) -> "Tokens":
        """Return the texts at `text_indices`, in that order."""
        sequences = [self.ids[self.offsets[index] : self.offsets[index + 1]] for index in text_indices]
        offsets = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
        # The empty slice makes the call valid when `text_indices` is empty.
        ids = np.concatenate([self.ids[:0], *sequences], dtype=np.int64)
        return Tokens(ids, offsets)


class TokenBuffer:
    """A growable buffer of tokenized texts. It stores each token id once, in four bytes."""

    def __init__(self) -> None:
        self._ids = array("i")
        self._offsets = array("q", [0])

    def add(self, tokens: Tokens) -> None:
        """Append the texts of `tokens`."""
        self._offsets.extend((tokens.offsets[1:] + len(self._ids)).tolist())
        self._ids.frombytes(tokens.ids.astype(np.int32).tobytes())

    def to_tokens(self) -> Tokens:
        """Return all appended texts, as a view of the buffer."""
        return Tokens(np.asarray(self._ids), np.asarray(self._offsets))


@dataclass(frozen=True)
class KeyTokenizer:
    """The bytes of a `tokenizer.json`, identified by their SHA-256 and parsed on first use."""

    digest: str
    data: bytes = field(repr=False, compare=False)

    @classmethod
    def read(cls, path: Path) -> "KeyTokenizer":
        """Read the `tokenizer.json` at `path`, without parsing it."""
        data = path.read_bytes()
        return cls(hashlib.sha256(data).hexdigest(), data)

    @cached_property
    def _backend(self) -> Tokenizer:
        try:
            backend = Tokenizer.from_buffer(self.data)
        except ValueError as error:
            raise WatershedError(
                f"The model's tokenizer.json is corrupt: {error}. Download it again."
            ) from error
        backend.no_truncation()
        backend.no_padding()
        # Text that spells a special token is tokenized as ordinary text.
        backend.encode_special_tokens = True
        return backend

    def encode(self, texts: Sequence[str]) -> Tokens:
        """Return the token ids of `texts`, without special tokens."""
        batch_ids = [np.empty(0, np.int64)]
        # The leading zero becomes the first offset.
        batch_lengths = [np.zeros(1, np.int64)]
        # Batching bounds the memory of the `Encoding` objects, which are far larger than their ids.
        for start in range(0, len(texts), _ENCODE_BATCH_SIZE):
            batch = list(texts[start : start + _ENCODE_BATCH_SIZE])
            encodings = self._backend.encode_batch_fast(batch, add_special_tokens=False)
            tokens = Tokens.pack([encoding.ids for encoding in encodings])
            batch_ids.append(tokens.ids)
            batch_lengths.append(np.diff(tokens.offsets))
        return Tokens(np.concatenate(batch_ids), np.cumsum(np.concatenate(batch_lengths)))

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[int]]:
        """Return the token ids of `text`, and the character offset at which each token starts."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        return encoding.ids, [start for start, _ in encoding.offsets]

    def take_prefix(self, text: str, max_tokens: int) -> str:
        """Return the first `max_tokens` tokens of `text`, but at most half its tokens and at least one."""
        spans = self._backend.encode(text, add_special_tokens=False).offsets
        if not spans:
            return text
        token_count = max(min(max_tokens, len(spans) // 2), 1)
        _, end = spans[token_count - 1]
        return text[:end]
