"""Decoded text that maps edits back to its source, so that the source changes only inside each edit."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from itertools import accumulate, takewhile
from typing import NamedTuple

from watershed.corpus.edits import Replacement, apply_replacements
from watershed.errors import WatershedError

_TOKEN = re.compile(r"\s+|\S+")


class UnmappableEditError(WatershedError):
    """Raised when an edit cannot be written to its source. The message gives the reason."""


class PieceKind(Enum):
    """The relation of a `Piece` to its source span."""

    LITERAL = auto()
    # The decoded form of an escape sequence, which can only be replaced as a whole.
    ESCAPE = auto()
    # Text that has no source, or that must not be edited.
    READ_ONLY = auto()


class Piece(NamedTuple):
    """Decoded `text`, and the offsets of its source."""

    text: str
    start: int
    end: int
    kind: PieceKind = PieceKind.LITERAL
    # Whether the source is in an XML CDATA section.
    is_in_cdata: bool = False


def split_escapes(
    source: str, pattern: re.Pattern[str], decode: Callable[[str], str], start: int, end: int
) -> Iterator[Piece]:
    """Yield the pieces of `source[start:end]`, in which `decode` decodes each match of `pattern`."""
    for match in pattern.finditer(source, start, end):
        yield Piece(source[start : match.start()], start, match.start())
        decoded_text = decode(match[0])
        kind = PieceKind.LITERAL if decoded_text == match[0] else PieceKind.ESCAPE
        yield Piece(decoded_text, *match.span(), kind)
        start = match.end()
    yield Piece(source[start:end], start, end)


class MappedText:
    """The concatenation of `pieces`.

    `encode` escapes new text for the source of a piece. `measure` returns the source length of literal text.
    """

    def __init__(
        self,
        pieces: Iterable[Piece],
        encode: Callable[[str, Piece], str] = lambda text, _: text,
        measure: Callable[[str], int] = len,
    ) -> None:
        self._pieces = [piece for piece in pieces if piece.text]
        self._offsets = [0, *accumulate(len(piece.text) for piece in self._pieces)]
        self._encode = encode
        self._measure = measure
        self.text = "".join(piece.text for piece in self._pieces)

    def find_offset(self, source_offset: int, *, is_end: bool = False) -> int:
        """Return the offset in `text` of `source_offset`, which ends a span if `is_end` is set."""
        index = bisect_right(self._pieces, source_offset - is_end, key=lambda piece: piece.start) - 1
        if index < 0:
            return 0
        piece = self._pieces[index]
        if source_offset >= piece.end:
            return self._offsets[index + 1]
        return self._offsets[index] + min(source_offset - piece.start, len(piece.text))

    def map_replacements(self, replacements: Iterable[Replacement]) -> list[Replacement]:
        """Return the replacements of the source that are equivalent to `replacements` of `text`.

        If a replacement spans several pieces, the first piece receives its text, and the source between the
        pieces is preserved.
        """
        source_replacements = []
        for replacement in replacements:
            start, end, new_text = trim_replacement(self.text, replacement)
            if start == end and not new_text:
                continue
            for index in self._find_piece_indices(start, end):
                offset = self._offsets[index]
                piece = self._pieces[index]
                local = Replacement(max(start - offset, 0), min(end - offset, len(piece.text)), new_text)
                source_replacements.append(self._map_within_piece(piece, local))
                new_text = ""
        return source_replacements

    def _find_piece_indices(self, start: int, end: int) -> range:
        if not self._pieces:
            raise UnmappableEditError("the text is empty")
        first_index = bisect_right(self._offsets, start) - 1
        if start < end:
            return range(first_index, bisect_right(self._offsets, end - 1))
        if first_index == len(self._pieces):
            first_index -= 1
        elif start and start == self._offsets[first_index]:
            # An insertion between two pieces extends the first, unless that is read-only.
            first_index -= self._pieces[first_index - 1].kind is not PieceKind.READ_ONLY
        return range(first_index, first_index + 1)

    def _map_within_piece(self, piece: Piece, replacement: Replacement) -> Replacement:
        if piece.kind is PieceKind.READ_ONLY:
            raise UnmappableEditError("the edit overlaps markup or protected text")
        if piece.kind is PieceKind.ESCAPE:
            new_text = apply_replacements(piece.text, [replacement])
            return Replacement(piece.start, piece.end, self._encode(new_text, piece))
        return Replacement(
            piece.start + self._measure(piece.text[: replacement.start]),
            piece.start + self._measure(piece.text[: replacement.end]),
            self._encode(replacement.text, piece),
        )


def trim_replacement(text: str, replacement: Replacement) -> Replacement:
    """Return `replacement` of `text` without the leading and trailing words that it leaves unchanged."""
    start, end, new_text = replacement
    old_tokens = _TOKEN.findall(text, start, end)
    new_tokens = _TOKEN.findall(new_text)
    prefix = _find_common_prefix(old_tokens, new_tokens)
    suffix = _find_common_prefix(old_tokens[len(prefix) :][::-1], new_tokens[len(prefix) :][::-1])
    prefix_length = sum(map(len, prefix))
    suffix_length = sum(map(len, suffix))
    return Replacement(
        start + prefix_length, end - suffix_length, new_text[prefix_length : len(new_text) - suffix_length]
    )


def _find_common_prefix(first: list[str], second: list[str]) -> list[str]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return [token for token, _ in pairs]
