"""A mutable string that records each character's source offsets, and the reason why it is protected."""

import re
from array import array
from collections.abc import Iterable

from watershed.corpus.prose.annotation import TAG_MASK
from watershed.corpus.prose.paragraph import NO_OFFSET, Paragraph

# A start and an end offset.
Span = tuple[int, int]

WORD = re.compile(r"\w\S*")

_INVISIBLE_CHARACTERS = f"{TAG_MASK}\u00ad\u200b\u2060\ufeff"
# Matches each run of whitespace and invisible characters, except a single space.
_IRREGULAR_WHITESPACE = re.compile(rf"[\s{_INVISIBLE_CHARACTERS}]{{2,}}|[^\S ]|[{_INVISIBLE_CHARACTERS}]")
_HARD_BREAK = re.compile(r"\n[^\S\n]*+\n|[\v\f\x1c-\x1e\x85\u2028\u2029]")


class LocatedText:
    """Text with one entry per character in `starts`, `ends` and `reasons`. None is an editable character."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self.starts = array("i")
        self.ends = array("i")
        self.reasons: list[str | None] = []

    @property
    def text(self) -> str:
        """The characters appended so far."""
        if len(self._parts) != 1:
            self._parts = ["".join(self._parts)]
        return self._parts[0]

    def append_text(
        self, text: str, starts: Iterable[int], ends: Iterable[int], reasons: Iterable[str | None]
    ) -> None:
        """Append `text`. The other parameters have one item for each of its characters."""
        self._parts.append(text)
        self.starts.extend(starts)
        self.ends.extend(ends)
        self.reasons.extend(reasons)

    def append_protected(self, text: str, reason: str) -> None:
        """Append `text`, which has no source offsets and is protected for `reason`."""
        offsets = [NO_OFFSET] * len(text)
        self.append_text(text, offsets, offsets, [reason] * len(text))

    def append_slice(self, other: "LocatedText", start: int, end: int) -> None:
        """Append the characters of `other` from `start` to `end`."""
        span = slice(start, end)
        self.append_text(other.text[span], other.starts[span], other.ends[span], other.reasons[span])

    def protect_span(self, start: int, end: int, reason: str) -> None:
        """Protect the characters from `start` to `end`. Those already protected keep their reason."""
        self.reasons[start:end] = [existing or reason for existing in self.reasons[start:end]]

    def normalize_span(self, start: int, end: int) -> "LocatedText":
        """Return a stripped copy from `start` to `end`, with single spaces and no invisible characters."""
        text = self.text
        while start < end and (text[start].isspace() or text[start] in _INVISIBLE_CHARACTERS):
            start += 1
        while start < end and (text[end - 1].isspace() or text[end - 1] in _INVISIBLE_CHARACTERS):
            end -= 1
        normalized = LocatedText()
        for match in _IRREGULAR_WHITESPACE.finditer(text, start, end):
            normalized.append_slice(self, start, match.start())
            start = match.end()
            if self._is_editable_whitespace(match):
                normalized.append_text(" ", [self.starts[match.start()]], [self.ends[start - 1]], [None])
            elif match[0].strip(_INVISIBLE_CHARACTERS):
                normalized.append_protected(" ", "markup")
        normalized.append_slice(self, start, end)
        return normalized

    def build_paragraph(self) -> Paragraph:
        """Return this text as a `Paragraph`."""
        starts = self.starts
        if any(self.reasons):
            pairs = zip(starts, self.reasons, strict=True)
            starts = array("i", [NO_OFFSET if reason else offset for offset, reason in pairs])
        return Paragraph(self.text, starts, self.ends)

    def _is_editable_whitespace(self, match: re.Match[str]) -> bool:
        start, end = match.span()
        if not match[0].isspace() or _HARD_BREAK.search(match[0]) or any(self.reasons[start:end]):
            return False
        return self.starts[start + 1 : end] == self.ends[start : end - 1]
