"""The result types of prose extraction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

# The source offset of a character that must not be edited.
NO_OFFSET = -1


@dataclass(frozen=True)
class Paragraph:
    """One paragraph of body prose.

    `text` has no tags or emphasis markers. Its character references are decoded, and each run of whitespace
    is one space. It includes link text, quotations and inline code, so a plain-text copy has the same `text`.
    """

    text: str
    # The start and end source offsets of each character of `text`.
    _starts: Sequence[int] = field(repr=False)
    _ends: Sequence[int] = field(repr=False)

    def locate_span(self, start: int, end: int) -> tuple[int, int] | None:
        """Return the source offsets of `text[start:end]`, or None if that span must not be edited.

        A span is editable if it is not empty, has no protected character and crosses no tag or marker.
        """
        if not 0 <= start < end <= len(self.text):
            return None
        if NO_OFFSET in self._starts[start:end]:
            return None
        if self._starts[start + 1 : end] != self._ends[start : end - 1]:
            return None
        return self._starts[start], self._ends[end - 1]


@dataclass(frozen=True)
class Prose:
    """A document's body paragraphs in reading order, and the count of uneditable words for each reason."""

    paragraphs: list[Paragraph]
    skipped_words: Counter[str]
