"""Splits a block into paragraphs where line breaks, not tags, delimit them."""

import re
from collections.abc import Iterator

from watershed.corpus.prose.located_text import LocatedText, Span

_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_LINE_BREAK = re.compile(r"\n\s*+")
_SENTENCE_PUNCTUATION = re.compile(r"[.!?\u2026\u3002](?!\w)")
_CLOSING_PUNCTUATION = "\"'\u201d\u2019\u00bb)]"
_FINAL_PUNCTUATION = tuple(".!?:\u2026\u3002")
# Matches the end of a line that was wrapped before a name or a number.
_CONTINUATION = re.compile(r"(?:[,;]|\b(?:a|an|and|as|at|by|for|from|in|of|on|or|the|to|with))\Z")


def split_at_blank_lines(block: LocatedText) -> Iterator[Span]:
    """Yield the spans of `block` between blank lines, as WordPress does for text outside `<p>` elements."""
    _protect_line_breaks(block)
    start = 0
    for separator in _BLANK_LINE.finditer(block.text):
        yield start, separator.start()
        start = separator.end()
    yield start, len(block.text)


def split_plain_text(block: LocatedText, is_last_block: bool) -> Iterator[Span]:
    """Yield the paragraphs and headings of a plain-text `block`, and protect the headings.

    The block may be one wrapped paragraph, or have one paragraph on each line. No rule uses a line's length,
    which an edit changes. A heading precedes other text, so the last line of the last block is not one.
    """
    text = block.text
    paragraph_start = 0
    line_start = 0
    for line_end in [*_protect_line_breaks(block), len(text)]:
        line = text[line_start:line_end].rstrip()
        is_last_line = line_end == len(text)
        is_complete = line.rstrip(_CLOSING_PUNCTUATION).endswith(_FINAL_PUNCTUATION)
        is_heading = (
            line_start == paragraph_start
            and not (is_complete or (is_last_block and is_last_line))
            and not _SENTENCE_PUNCTUATION.search(line)
        )
        continuation = _CONTINUATION.search(line) if is_heading and not is_last_line else None
        if continuation:
            is_heading = False
            # Replacing this word would make the line a heading.
            block.protect_span(line_start + continuation.start(), line_end, "markup")
        if is_heading:
            block.reasons[line_start:line_end] = ["heading"] * (line_end - line_start)
        if is_heading or is_complete or is_last_line:
            yield paragraph_start, line_end
            paragraph_start = line_end
        line_start = line_end


def _protect_line_breaks(block: LocatedText) -> list[int]:
    """Protect the line breaks of `block` that no lowercase letter follows, and return their offsets."""
    text = block.text
    offsets = [
        match.start()
        for match in _LINE_BREAK.finditer(text)
        if match.end() < len(text) and not text[match.end()].islower()
    ]
    for offset in offsets:
        block.protect_span(offset, offset + 1, "markup")
    return offsets
